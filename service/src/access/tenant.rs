//! A namespace in the cache, with its quotas.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use wavesmith_core::Error;

use crate::config::{Limits, Quotas};
use crate::scheduler::Load;

pub struct Tenant {
    /// Empty for the default tenant.
    pub name: String,
    /// For each priority.
    pub queue_limit: Load,
    shaders: Option<(DefaultDirectRateLimiter, NonZeroU32)>,
    stored_kib: Option<DefaultDirectRateLimiter>,
    held_bytes: AtomicUsize,
    held_limit: usize,
}

impl Tenant {
    pub fn new(name: &str, quotas: &Quotas, limits: &Limits) -> Self {
        let kib = |size: bytesize::ByteSize| (size.as_u64() >> 10).try_into().unwrap_or(u32::MAX);
        let stored_kib = quotas
            .stored_per_hour
            .map(|size| NonZeroU32::new(kib(size)).unwrap_or(NonZeroU32::MIN));
        Self {
            name: name.to_owned(),
            queue_limit: Load {
                compiles: quotas.queue_length.unwrap_or(limits.queue_length),
                source_bytes: limits.queue_size.as_u64() as usize,
            },
            shaders: (quotas.shaders_per_second)
                .map(|rate| (RateLimiter::direct(Quota::per_second(rate)), rate)),
            stored_kib: stored_kib.map(|kib| RateLimiter::direct(Quota::per_hour(kib))),
            held_bytes: AtomicUsize::new(0),
            held_limit: limits.requests_size.as_u64() as usize,
        }
    }

    /// Counts one shader, asked for in any way, against the rate limit.
    pub fn admit_shader(&self) -> Result<(), Error> {
        match &self.shaders {
            Some((limiter, rate)) if limiter.check().is_err() => Err(Error::unavailable(format!(
                "past the limit of {rate} shaders a second; try again"
            ))),
            _ => Ok(()),
        }
    }

    /// Whether this many more bytes may go into the cache, where they push out other tenants'.
    pub fn may_store(&self, bytes: usize) -> bool {
        let kib = NonZeroU32::MIN.saturating_add((bytes >> 10) as u32);
        self.stored_kib.as_ref().is_none_or(|limiter| matches!(limiter.check_n(kib), Ok(Ok(()))))
    }
}

/// Request bytes that a tenant has in the server's memory, counted until this is dropped.
pub struct Held {
    tenant: Arc<Tenant>,
    bytes: usize,
}

impl Held {
    pub fn new(tenant: Arc<Tenant>) -> Self {
        Self { tenant, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn grow(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes;
        let limit = self.tenant.held_limit;
        if self.tenant.held_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > limit {
            return Err(Error::unavailable(format!(
                "past the limit of {limit} bytes of requests under way; try again"
            )));
        }
        Ok(())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.tenant.held_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
