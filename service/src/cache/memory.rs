//! The memory tier: sharded, bounded in bytes, and resistant to a farm job's one-time scan.

use std::sync::Arc;

use metrics::{counter, gauge};
use prost::Message;
use quick_cache::{DefaultHashBuilder, Lifecycle, OptionsBuilder, Weighter};

use super::{Entry, Key};
use crate::telemetry::{CACHE_BYTES, CACHE_EVICTIONS};

const TYPICAL_ENTRY_SIZE: u64 = 8 << 10;
/// The key, the index and the decoded structures.
const ENTRY_OVERHEAD: u64 = 1 << 10;
/// An entry must fit in one shard.
const LEAST_SHARD_SIZE: u64 = 32 << 20;

pub struct Memory(
    quick_cache::sync::Cache<Key, Arc<Entry>, Accounting, DefaultHashBuilder, Accounting>,
);

impl Memory {
    pub fn new(size: u64) -> Self {
        let options = OptionsBuilder::new()
            .weight_capacity(size)
            .estimated_items_capacity((size / TYPICAL_ENTRY_SIZE) as usize)
            .shards(1 << (size / LEAST_SHARD_SIZE).clamp(1, 64).ilog2())
            .build()
            .expect("both capacities are set");
        Self(quick_cache::sync::Cache::with_options(
            options,
            Accounting,
            Default::default(),
            Accounting,
        ))
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Entry>> {
        self.0.get(key)
    }

    pub fn entries(&self) -> Vec<(Key, Arc<Entry>)> {
        self.0.iter().collect()
    }

    /// Returns whether it was there.
    pub fn remove(&self, key: &Key) -> bool {
        let was_there = self.0.remove(key).is_some();
        self.publish_size();
        was_there
    }

    pub fn insert(&self, key: Key, entry: Arc<Entry>) {
        self.0.insert(key, entry);
        self.publish_size();
    }

    fn publish_size(&self) {
        gauge!(CACHE_BYTES, "tier" => "memory").set(self.0.weight() as f64);
    }
}

#[derive(Clone)]
struct Accounting;

impl Weighter<Key, Arc<Entry>> for Accounting {
    fn weight(&self, _: &Key, entry: &Arc<Entry>) -> u64 {
        entry.encoded_len() as u64 + ENTRY_OVERHEAD
    }
}

impl Lifecycle<Key, Arc<Entry>> for Accounting {
    type RequestState = ();

    fn on_evict(&self, (): &mut (), _: Key, _: Arc<Entry>) {
        counter!(CACHE_EVICTIONS, "tier" => "memory").increment(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::entry::tests::sample;

    #[test]
    fn holds_no_more_than_its_size() {
        let memory = Memory::new(100_000);
        for (key, entry) in (0..100).map(|number| sample(number, 9_000)) {
            memory.insert(key, Arc::new(entry));
        }
        let held = (0..100).filter(|&number| memory.get(&sample(number, 0).0).is_some()).count();
        assert!((5..=10).contains(&held), "{held}");
    }
}
