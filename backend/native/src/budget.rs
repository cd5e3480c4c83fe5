//! Bounds the work of one compile.
//!
//! Work is counted in steps and not in time, so a module passes or fails the same way everywhere.

use std::cell::Cell;

use wavesmith_core::Error;

use crate::Result;

/// A step is a few nanoseconds: one pass's look at one instruction, or one byte of output.
pub struct Budget {
    limit: u64,
    spent: Cell<u64>,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        Self { limit, spent: Cell::new(0) }
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }

    #[inline]
    pub fn spend(&self, steps: usize) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(steps as u64));
        if self.spent.get() > self.limit {
            return Err(Error::too_large(format!(
                "the module needs more than {} steps of the native compiler",
                self.limit
            )));
        }
        Ok(())
    }
}

/// Refuses a count of `what` above `max`.
#[inline]
pub fn limit(count: usize, max: usize, what: &str) -> Result<()> {
    if count > max { Err(Error::too_large(format!("more than {max} {what}"))) } else { Ok(()) }
}
