//! Compiles that wait for a worker.
//!
//! Each tenant has a lane. The next compile is the most urgent of the lane that has used the least
//! worker time, with a head start for urgent work.
//!
//! Urgency changes as callers come and go, so it is read when needed and not filed away. A lane is
//! short enough that a scan costs far less than the compile that it picks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use metrics::gauge;
use tracing::{info, warn};
use wavesmith_core::Error;

use super::{Demand, Urgency};
use crate::access::Tenant;
use crate::telemetry::QUEUE_DEPTH;

/// How much more worker time one tenant's interactive work may use than another's farm work, before
/// the farm work gets a turn.
const HEAD_START: Duration = Duration::from_secs(2);

/// An amount of waiting work.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub compiles: usize,
    pub source_bytes: usize,
}

impl Load {
    /// One compile is always let in, however large.
    fn exceeds(self, limit: Self) -> bool {
        self.compiles > 1
            && (self.compiles > limit.compiles || self.source_bytes > limit.source_bytes)
    }
}

struct Waiting<T> {
    demand: Arc<Demand>,
    source_bytes: usize,
    work: T,
}

struct Lane<T> {
    waiting: VecDeque<Waiting<T>>,
    used: Duration,
    is_shedding: bool,
    /// What this lane has added to the gauges, by urgency.
    published: [usize; 3],
}

pub struct Queue<T> {
    lanes: BTreeMap<String, Lane<T>>,
    /// The usage of the lane that went last. An idle tenant saves up no time beyond it.
    clock: Duration,
}

impl<T> Queue<T> {
    pub fn new() -> Self {
        Self { lanes: BTreeMap::new(), clock: Duration::ZERO }
    }

    /// Refuses at once when the tenant has its limit waiting at this urgency.
    pub fn push(&mut self, demand: Arc<Demand>, source_bytes: usize, work: T) -> Result<(), Error> {
        let (tenant, urgency) = (demand.tenant.clone(), demand.urgency());
        let lane = self.lanes.entry(tenant.name.clone()).or_insert_with(Lane::new);
        if lane.waiting.is_empty() {
            lane.used = lane.used.max(self.clock);
        }
        let mut loads = lane.loads();
        lane.trim_abandoned(&mut loads[Urgency::Abandoned as usize], tenant.queue_limit);
        lane.add(&mut loads[urgency as usize], source_bytes, &tenant, urgency)?;
        lane.waiting.push_back(Waiting { demand, source_bytes, work });
        lane.publish(loads);
        Ok(())
    }

    /// Fails as [`Self::push`] would.
    pub fn check_room(
        &mut self,
        tenant: &Tenant,
        urgency: Urgency,
        source_bytes: usize,
    ) -> Result<(), Error> {
        let Some(lane) = self.lanes.get_mut(&tenant.name) else { return Ok(()) };
        lane.add(&mut lane.loads()[urgency as usize], source_bytes, tenant, urgency)
    }

    pub fn pop(&mut self) -> Option<(T, Arc<Demand>)> {
        let candidates = self.lanes.values_mut().filter_map(|lane| {
            let (index, urgency) = lane.most_urgent()?;
            let handicap =
                if urgency == Urgency::Interactive { Duration::ZERO } else { HEAD_START };
            Some(((urgency == Urgency::Abandoned, lane.used + handicap), index, lane))
        });
        let (_, index, lane) = candidates.min_by_key(|(rank, ..)| *rank)?;
        let Waiting { demand, work, .. } = lane.waiting.remove(index)?;
        self.clock = self.clock.max(lane.used);
        lane.publish(lane.loads());
        if lane.waiting.is_empty() && std::mem::take(&mut lane.is_shedding) {
            info!(tenant = demand.tenant.name, "a full compile queue has drained");
        }
        Some((work, demand))
    }

    /// Counts a finished compile towards its tenant's share.
    pub fn charge(&mut self, tenant: &Tenant, time: Duration) {
        if let Some(lane) = self.lanes.get_mut(&tenant.name) {
            lane.used += time;
        }
    }

    /// Drops the work that nobody waits for.
    pub fn drop_abandoned(&mut self) {
        for lane in self.lanes.values_mut() {
            lane.waiting.retain(|waiting| waiting.demand.urgency() != Urgency::Abandoned);
        }
    }
}

impl<T> Lane<T> {
    fn new() -> Self {
        Self {
            waiting: VecDeque::new(),
            used: Duration::ZERO,
            is_shedding: false,
            published: [0; 3],
        }
    }

    /// Adds one compile to `load`, and fails if that is past the tenant's limit.
    fn add(
        &mut self,
        load: &mut Load,
        source_bytes: usize,
        tenant: &Tenant,
        urgency: Urgency,
    ) -> Result<(), Error> {
        load.compiles += 1;
        load.source_bytes += source_bytes;
        if !load.exceeds(tenant.queue_limit) {
            return Ok(());
        }
        if !std::mem::replace(&mut self.is_shedding, true) {
            warn!(tenant = tenant.name, priority = urgency.name(), "a compile queue is full");
        }
        let Load { compiles, source_bytes } = tenant.queue_limit;
        Err(Error::unavailable(format!(
            "the {} compile queue is at its limit of {compiles} compiles or {source_bytes} bytes; try again",
            urgency.name()
        )))
    }

    /// The oldest of the most urgent.
    fn most_urgent(&self) -> Option<(usize, Urgency)> {
        let urgencies = self.waiting.iter().map(|waiting| waiting.demand.urgency());
        urgencies.enumerate().rev().max_by_key(|(_, urgency)| *urgency)
    }

    fn loads(&self) -> [Load; 3] {
        let mut loads = [Load::default(); 3];
        for waiting in &self.waiting {
            let load = &mut loads[waiting.demand.urgency() as usize];
            load.compiles += 1;
            load.source_bytes += waiting.source_bytes;
        }
        loads
    }

    /// Drops abandoned work past the limit, oldest first.
    fn trim_abandoned(&mut self, abandoned: &mut Load, limit: Load) {
        self.waiting.retain(|waiting| {
            let is_dropped =
                abandoned.exceeds(limit) && waiting.demand.urgency() == Urgency::Abandoned;
            if is_dropped {
                abandoned.compiles -= 1;
                abandoned.source_bytes =
                    abandoned.source_bytes.saturating_sub(waiting.source_bytes);
            }
            !is_dropped
        });
    }

    fn publish(&mut self, loads: [Load; 3]) {
        for ((urgency, load), published) in
            Urgency::ALL.into_iter().zip(loads).zip(&mut self.published)
        {
            let change = load.compiles as f64 - std::mem::replace(published, load.compiles) as f64;
            gauge!(QUEUE_DEPTH, "priority" => urgency.name()).increment(change);
        }
    }
}

#[cfg(test)]
mod tests {
    use bytesize::ByteSize;
    use wavesmith_core::Cause;
    use wavesmith_proto::v1::Priority::{self, Farm, Interactive};

    use super::*;
    use crate::config::Limits;
    use crate::scheduler::demand::Interest;

    type Pushed = Result<(Arc<Demand>, Interest), Error>;

    fn tenant(name: &str, queue_length: usize) -> Arc<Tenant> {
        let limits = Limits { queue_length, queue_size: ByteSize::b(100), ..Limits::default() };
        Arc::new(Tenant::new(name, &Default::default(), &limits))
    }

    fn push(
        queue: &mut Queue<char>,
        tenant: &Arc<Tenant>,
        name: char,
        at: Priority,
        bytes: usize,
    ) -> Pushed {
        let demand = Demand::new(tenant.clone());
        let interest = demand.join(at);
        queue.push(demand.clone(), bytes, name).map(|()| (demand, interest))
    }

    /// Runs every compile, for a second each.
    fn drain(queue: &mut Queue<char>) -> String {
        let run = || {
            queue.pop().inspect(|(_, demand)| queue.charge(&demand.tenant, Duration::from_secs(1)))
        };
        std::iter::from_fn(run).map(|(name, _)| name).collect()
    }

    #[test]
    fn a_waiting_draw_goes_first_and_raises_what_it_joins() {
        let (queue, tenant) = (&mut Queue::new(), &tenant("", 8));
        let priorities =
            [('a', Interactive), ('b', Farm), ('c', Farm), ('d', Interactive), ('e', Farm)];
        let mut callers: Vec<_> =
            priorities.map(|(name, at)| push(queue, tenant, name, at, 1).unwrap()).into();
        let _joined = callers[2].0.join(Interactive);
        callers.remove(0);
        assert_eq!(drain(queue), "cdbea");
    }

    #[test]
    fn each_tenant_and_priority_has_its_own_bounds() {
        let (queue, ours, theirs) = (&mut Queue::new(), &tenant("ours", 2), &tenant("theirs", 2));
        let _callers = [('a', Farm, 1), ('b', Farm, 1), ('c', Interactive, 60)]
            .map(|(name, at, bytes)| push(queue, ours, name, at, bytes).unwrap());
        assert_eq!(push(queue, ours, 'd', Farm, 1).err().unwrap().cause, Cause::Unavailable);
        assert_eq!(
            push(queue, ours, 'e', Interactive, 60).err().unwrap().cause,
            Cause::Unavailable
        );
        assert!(queue.check_room(ours, Urgency::Farm, 1).is_err());
        assert!(queue.check_room(ours, Urgency::Interactive, 1).is_ok());
        let _other = push(queue, theirs, 'f', Farm, 1).unwrap();
        assert_eq!(drain(queue), "cfab");
    }

    #[test]
    fn abandoned_work_does_not_pile_up() {
        let (queue, tenant) = (&mut Queue::new(), &tenant("", 2));
        for name in 'a'..='z' {
            push(queue, tenant, name, Interactive, 1).unwrap();
        }
        assert_eq!(drain(queue), "xyz");
    }

    #[test]
    fn a_flood_starves_no_other_tenant() {
        for (priority, order) in [(Interactive, "ababaaaa"), (Farm, "aaababaa")] {
            let (queue, flooder, other) = (&mut Queue::new(), &tenant("a", 8), &tenant("b", 8));
            let _flood = [(); 6].map(|()| push(queue, flooder, 'a', Interactive, 1).unwrap());
            let _few = [(); 2].map(|()| push(queue, other, 'b', priority, 1).unwrap());
            assert_eq!(drain(queue), order);
        }
    }
}
