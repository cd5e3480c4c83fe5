//! The cache's tiers, and the entries that they hold.

mod disk;
mod entry;
mod ledger;
mod memory;

use std::sync::Arc;

use metrics::counter;
use wavesmith_proto::v1::Origin;

pub use entry::{Content, Entry, Key, Reads};

use crate::config;
use crate::telemetry::CACHE_READS;
use disk::Disk;
use memory::Memory;

/// A tier that fails only costs hits: no method here returns an error.
pub struct Cache {
    memory: Memory,
    disk: Option<Arc<Disk>>,
}

impl Cache {
    pub fn open(config: &config::Cache) -> Self {
        let size = config.disk_size.as_u64();
        let disk =
            config.folder().filter(|_| size > 0).map(|folder| Arc::new(Disk::open(&folder, size)));
        Self { memory: Memory::new(config.memory_size.as_u64()), disk }
    }

    pub fn in_memory(&self, key: &Key) -> Option<Arc<Entry>> {
        counted("memory", self.memory.get(key))
    }

    /// Asks the slower tiers for every key at once, and keeps what they find in memory.
    pub async fn beyond_memory(&self, keys: Vec<Key>) -> Vec<Option<(Arc<Entry>, Origin)>> {
        let mut found = vec![None; keys.len()];
        if let Some(disk) = self.disk.clone() {
            let wanted = keys.clone();
            let read = move || wanted.iter().map(|key| counted("disk", disk.get(key))).collect();
            let entries: Vec<_> = tokio::task::spawn_blocking(read).await.unwrap_or_default();
            for (slot, entry) in found.iter_mut().zip(entries) {
                *slot = entry.map(|entry| (Arc::new(entry), Origin::Disk));
            }
        }
        for (key, slot) in keys.into_iter().zip(&mut found) {
            match slot {
                Some((entry, _)) => self.memory.insert(key, entry.clone()),
                // A compile may have finished since the caller looked there.
                None => *slot = self.memory.get(&key).map(|entry| (entry, Origin::Memory)),
            }
        }
        found
    }

    pub fn keep_in_memory(&self, key: Key, entry: Arc<Entry>) {
        self.memory.insert(key, entry);
    }

    /// Writes to the slower tiers.
    pub async fn persist(&self, key: Key, entry: Arc<Entry>) {
        if let Some(disk) = self.disk.clone() {
            let _ = tokio::task::spawn_blocking(move || disk.put(&key, &entry)).await;
        }
    }
}

fn counted<T>(tier: &'static str, found: Option<T>) -> Option<T> {
    let result = if found.is_some() { "hit" } else { "miss" };
    counter!(CACHE_READS, "tier" => tier, "result" => result).increment(1);
    found
}
