//! Compiles a share of hits again, to catch a store that was tampered with or a compiler that does
//! not repeat itself.
//!
//! The cache keeps no sources. So a lookup that is drawn for audit is answered as a miss, and the
//! source that its client then sends is answered from the cache and compiled in the background.

use std::sync::Arc;

use metrics::counter;
use tracing::error;
use wavesmith_proto::v1::Priority;

use super::order::{Compile, Order};
use crate::cache::{Cache, Entry, Key};
use crate::telemetry::AUDITS;

const MOST_AWAITED: usize = 1024;

pub struct Audit {
    share: f64,
    cache: Arc<Cache>,
    awaited: quick_cache::sync::Cache<Key, ()>,
}

impl Audit {
    pub fn new(share: f64, cache: Arc<Cache>) -> Self {
        Self { share, cache, awaited: quick_cache::sync::Cache::new(MOST_AWAITED) }
    }

    /// Whether to withhold a lookup's hit, to get its source. Never twice in a row for one key.
    pub fn wants_source(&self, key: &Key) -> bool {
        let is_drawn = self.draw() && !self.awaited.contains_key(key);
        if is_drawn {
            self.awaited.insert(*key, ());
        }
        is_drawn
    }

    /// Sees a hit whose source is at hand. Bytes that differ are replaced by the fresh ones.
    pub fn consider(&self, key: Key, stored: &Arc<Entry>, order: impl FnOnce() -> Order) {
        if self.share == 0.0 || self.awaited.remove(&key).is_none() && !self.draw() {
            return;
        }
        let order = Order { is_afresh: true, ..order() };
        let (stored, cache) = (stored.clone(), self.cache.clone());
        tokio::spawn(async move {
            let is_worth_sharing = order.backend.is_worth_sharing;
            let fresh = match order.compile_alone(Priority::Farm).await.entry {
                Err(error) if !error.cause.is_permanent() => return,
                fresh => fresh.ok(),
            };
            let is_same = fresh.as_ref().is_some_and(|fresh| fresh.content == stored.content);
            if !is_same {
                error!(%key, "a cached entry differs from a fresh compile");
                if let Some(fresh) = fresh {
                    cache.keep_in_memory(key, fresh.clone());
                    cache.persist(key, fresh, is_worth_sharing).await;
                }
            }
            counter!(AUDITS, "result" => if is_same { "same" } else { "different" }).increment(1);
        });
    }

    fn draw(&self) -> bool {
        self.share > 0.0 && fastrand::f64() < self.share
    }
}
