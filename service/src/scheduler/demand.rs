//! Who is waiting for a compile, which decides how urgent it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use wavesmith_proto::v1::Priority;

use crate::access::Tenant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Every caller has given up. It still fills the cache for next time, if a worker is idle.
    Abandoned,
    Farm,
    Interactive,
}

impl Urgency {
    pub const ALL: [Self; 3] = [Self::Abandoned, Self::Farm, Self::Interactive];

    pub fn name(self) -> &'static str {
        match self {
            Self::Abandoned => "abandoned",
            Self::Farm => "farm",
            Self::Interactive => "interactive",
        }
    }
}

impl From<Priority> for Urgency {
    fn from(priority: Priority) -> Self {
        if priority == Priority::Farm { Self::Farm } else { Self::Interactive }
    }
}

pub struct Demand {
    pub tenant: Arc<Tenant>,
    /// By urgency.
    callers: [AtomicUsize; 3],
}

impl Demand {
    pub fn new(tenant: Arc<Tenant>) -> Arc<Self> {
        Arc::new(Self { tenant, callers: Default::default() })
    }

    /// Counts a caller until the result is dropped.
    pub fn join(self: &Arc<Self>, priority: Priority) -> Interest {
        let urgency = Urgency::from(priority);
        self.callers[urgency as usize].fetch_add(1, Ordering::Relaxed);
        Interest(self.clone(), urgency)
    }

    /// That of the most urgent caller.
    pub fn urgency(&self) -> Urgency {
        let is_wanted =
            |urgency: &Urgency| self.callers[*urgency as usize].load(Ordering::Relaxed) > 0;
        Urgency::ALL.into_iter().rfind(is_wanted).unwrap_or(Urgency::Abandoned)
    }
}

pub struct Interest(Arc<Demand>, Urgency);

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.callers[self.1 as usize].fetch_sub(1, Ordering::Relaxed);
    }
}
