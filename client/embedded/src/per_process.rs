//! A value that a forked child makes afresh.
//!
//! The child's copy of the parent's value shares its sockets, and may hold locks whose owners did
//! not come along. So it is never used or dropped, and finding that out takes no lock.
#![allow(unsafe_code, reason = "a lock here could be held across a fork")]

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};

pub struct PerProcess<T>(AtomicPtr<Owned<T>>, PhantomData<T>);

struct Owned<T> {
    process: u32,
    value: T,
}

impl<T: Send + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    /// Threads that race may each call `make`; one value is kept.
    pub fn get_or_try<E>(&self, make: impl Fn() -> Result<T, E>) -> Result<&T, E> {
        let process = std::process::id();
        loop {
            let seen = self.0.load(Ordering::Acquire);
            // SAFETY: a published pointer comes from a box that only `drop` frees.
            if let Some(owned) = unsafe { seen.as_ref() }.filter(|owned| owned.process == process) {
                return Ok(&owned.value);
            }
            let fresh = Box::into_raw(Box::new(Owned { process, value: make()? }));
            if self.0.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: this box was never published.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let owned = *self.0.get_mut();
        // SAFETY: the pointer is null or a live box, and `&mut self` rules out borrowers.
        unsafe {
            if owned.as_ref().is_some_and(|owned| owned.process == std::process::id()) {
                drop(Box::from_raw(owned));
            }
        }
    }
}
