//! For each application and driver, the list of pipelines to prefetch.
//!
//! This is the one kind of entry that changes, and nodes share no lock. So a list only grows, and a
//! write is the union of every tier's copy. A node whose write lost a race sees so when it looks
//! again, and writes again. A key that is still lost costs one lookup at a program's start.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;

use crate::cache::{Cache, Content, Entry, Identity, Key};

const MAX_PIPELINES: usize = 1 << 18;
/// How long new keys are gathered before a write.
const WRITE_DELAY: Duration = Duration::from_secs(1);
const MOST_WRITES: usize = 4;
/// How long a node trusts its own copy, before it looks for other nodes' additions.
const FRESH_FOR: Duration = Duration::from_secs(5);
const REMEMBERED_LISTS: usize = 4096;

#[derive(Clone, PartialEq, Message)]
pub struct Index {
    /// Sorted.
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pipeline_keys: Vec<Bytes>,
}

pub struct Indexes {
    cache: Arc<Cache>,
    unwritten: Mutex<HashMap<Key, (Identity, BTreeSet<Bytes>)>>,
    merged_at: quick_cache::sync::Cache<Key, Instant>,
    /// A merge holds the lock that its key's first byte picks.
    merging: [tokio::sync::Mutex<()>; 256],
}

fn keys_of(entry: &Entry) -> &[Bytes] {
    if let Some(Content::Index(index)) = &entry.content { &index.pipeline_keys } else { &[] }
}

impl Indexes {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self {
            cache,
            unwritten: Mutex::default(),
            merged_at: quick_cache::sync::Cache::new(REMEMBERED_LISTS),
            merging: std::array::from_fn(|_| Default::default()),
        }
    }

    pub fn add(self: &Arc<Self>, list: Identity, pipeline_key: &[u8]) {
        let mut unwritten = self.unwritten.lock();
        let (_, keys) =
            unwritten.entry(list.key()).or_insert_with(|| (list.clone(), BTreeSet::new()));
        if keys.is_empty() {
            tokio::spawn(self.clone().write_soon(list));
        }
        keys.insert(Bytes::copy_from_slice(pipeline_key));
    }

    /// The first `count` keys that sort after `last`.
    pub async fn after(&self, list: Identity, last: &[u8], count: usize) -> Vec<Bytes> {
        let key = list.key();
        let is_fresh = self.merged_at.get(&key).is_some_and(|when| when.elapsed() < FRESH_FOR)
            && !self.unwritten.lock().contains_key(&key);
        let entry = match self.cache.in_memory(&key).filter(|_| is_fresh || !last.is_empty()) {
            Some(entry) => entry,
            None => self.merge(list).await.0,
        };
        let keys = keys_of(&entry);
        keys[keys.partition_point(|key| **key <= *last)..].iter().take(count).cloned().collect()
    }

    pub async fn finish(&self) {
        let lists: Vec<_> = self.unwritten.lock().values().map(|(list, _)| list.clone()).collect();
        for list in lists {
            self.merge(list).await;
        }
        for merge in &self.merging {
            drop(merge.lock().await);
        }
    }

    async fn write_soon(self: Arc<Self>, list: Identity) {
        for _ in 0..MOST_WRITES {
            // Chance keeps two nodes from losing the same race again.
            tokio::time::sleep(WRITE_DELAY.mul_f64(0.5 + fastrand::f64())).await;
            let (_, was_written) = self.merge(list.clone()).await;
            if !was_written || self.unwritten.lock().contains_key(&list.key()) {
                return;
            }
        }
    }

    /// Returns the whole list, and whether some tier lacked part of it.
    async fn merge(&self, list: Identity) -> (Arc<Entry>, bool) {
        let key = list.key();
        let _merging = self.merging[usize::from(key.as_bytes()[0])].lock().await;
        let copies = self.cache.in_each_tier(&key).await;
        let mut keys: BTreeSet<_> =
            copies.iter().flatten().flat_map(|copy| keys_of(copy)).cloned().collect();
        let added = self.unwritten.lock().remove(&key).into_iter().flat_map(|(_, added)| added);
        keys.extend(added.take(MAX_PIPELINES.saturating_sub(keys.len())));
        let is_short = |copy: &Option<Arc<Entry>>| {
            copy.as_deref().map_or(0, |c| keys_of(c).len()) < keys.len()
        };
        // The memory tier is last, and its lack alone is no reason to write.
        let must_write = copies.iter().rev().skip(1).any(is_short);
        let index = Index { pipeline_keys: keys.into_iter().collect() };
        let entry = Arc::new(Entry::new(list, Content::Index(index)));
        if !keys_of(&entry).is_empty() {
            self.cache.keep_in_memory(key, entry.clone());
            self.merged_at.insert(key, Instant::now());
        }
        if must_write {
            self.cache.persist(key, entry.clone(), true).await;
        }
        (entry, must_write)
    }
}
