//! The cache's tiers, and the entries that they hold.

mod disk;
mod entry;
mod ledger;
mod memory;
mod shared;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::stream::{self, BoxStream, StreamExt};
use metrics::counter;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::task::TaskTracker;
use tracing::{Instrument, warn};
use wavesmith_core::Error;
use wavesmith_proto::v1::Origin;

pub use entry::{Content, Entry, Identity, Key, Reads, now};

use crate::config::Config;
use crate::telemetry::{CACHE_FAULTS, CACHE_READS};
use disk::Disk;
use memory::Memory;
use shared::Shared;

/// With more writes than this under way, a read from the shared store waits for its own.
const WRITES_BEHIND: usize = 256;

/// What a tier has under a key.
#[derive(Clone)]
pub enum Stored {
    Whole(Arc<Entry>),
    /// And now dropped.
    Damaged,
    Missing,
}

impl Stored {
    fn check(tier: Origin, key: &Key, bytes: Bytes) -> Self {
        Entry::unseal(key, bytes).map(Arc::new).map(Self::Whole).unwrap_or_else(|| {
            warn!(tier = tier.name(), %key, "dropping a damaged cache entry");
            count_fault(tier, "damaged");
            Self::Damaged
        })
    }

    pub fn entry(self) -> Option<Arc<Entry>> {
        if let Self::Whole(entry) = self { Some(entry) } else { None }
    }
}

pub struct Cache {
    memory: Memory,
    disk: Option<Arc<Disk>>,
    shared: Option<Arc<Shared>>,
    /// Writes that go on behind a reply.
    writes: TaskTracker,
    failed_writes: Arc<AtomicUsize>,
}

/// The way of a request. Here a tier that fails only costs hits, so nothing returns an error.
impl Cache {
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        let size = config.cache.disk_size.as_u64();
        let folder = config.cache.folder().filter(|_| size > 0);
        Ok(Self {
            memory: Memory::new(config.cache.memory_size.as_u64()),
            disk: folder.map(|folder| Arc::new(Disk::open(&folder, size))),
            shared: config.shared.as_ref().map(Shared::open).transpose()?.map(Arc::new),
            writes: TaskTracker::new(),
            failed_writes: Arc::default(),
        })
    }

    pub fn in_memory(&self, key: &Key) -> Option<Arc<Entry>> {
        counted(Origin::Memory, self.memory.get(key)).map(|(entry, _)| entry)
    }

    /// Asks the slower tiers for every key at once, and keeps what they find in the faster ones.
    /// Without `ask_shared`, stops at the disk: some compiles are quicker than the store.
    pub async fn beyond_memory(
        &self,
        keys: &[Key],
        ask_shared: bool,
    ) -> Vec<Option<(Arc<Entry>, Origin)>> {
        let mut found = Vec::new();
        if let Some(disk) = self.disk.clone() {
            // A miss is asked for twice, by digest and then with its source. The second time need
            // not wait for another thread.
            let is_known_miss = matches!(keys, [key] if disk.surely_lacks(key));
            let keys = keys.to_vec();
            let read = move || {
                keys.iter().map(|key| counted(Origin::Disk, disk.get(key).entry())).collect()
            };
            found = match is_known_miss {
                true => vec![counted(Origin::Disk, None)],
                false => spawn_blocking(read).await.unwrap_or_default(),
            };
        }
        found.resize(keys.len(), None);
        if let Some(shared) = self.shared.as_ref().filter(|_| ask_shared) {
            let missing = keys.iter().zip(&mut found).filter(|(_, slot)| slot.is_none());
            join_all(missing.map(async |(key, slot)| {
                *slot = counted(Origin::Shared, shared.get(key).await.entry())
            }))
            .await;
        }
        for (&key, slot) in keys.iter().zip(&mut found) {
            match slot {
                // Of many readers of one object, only the first keeps it.
                Some((entry, origin)) if self.memory.get(&key).is_none() => {
                    self.memory.insert(key, entry.clone());
                    if *origin == Origin::Shared
                        && let Some(write) = self.write_to_disk(key, entry.clone())
                        && self.writes.len() > WRITES_BEHIND
                    {
                        let _ = write.await;
                    }
                }
                Some(_) => {}
                // A compile may have finished since the caller looked there.
                None => *slot = self.memory.get(&key).map(|entry| (entry, Origin::Memory)),
            }
        }
        found
    }

    /// Each tier's own copy, the slowest first, for an entry that changes.
    pub async fn in_each_tier(&self, key: &Key) -> Vec<Option<Arc<Entry>>> {
        let mut copies = Vec::new();
        if let Some(shared) = &self.shared {
            copies.push(shared.get(key).await.entry());
        }
        if let Some((disk, key)) = self.disk.clone().zip(Some(*key)) {
            copies.push(spawn_blocking(move || disk.get(&key).entry()).await.unwrap_or_default());
        }
        copies.push(self.memory.get(key));
        copies
    }

    pub fn keep_in_memory(&self, key: Key, entry: Arc<Entry>) {
        self.memory.insert(key, entry);
    }

    /// Writes to the slower tiers, and waits only for the disk.
    pub async fn persist(&self, key: Key, entry: Arc<Entry>, also_shared: bool) {
        if let Some(shared) = self.shared.clone().filter(|_| also_shared) {
            let (entry, failed) = (entry.clone(), self.failed_writes.clone());
            let write = async move {
                failed.fetch_add(usize::from(!shared.put(&key, &entry).await), Ordering::Relaxed);
            };
            self.writes.spawn(write.in_current_span());
        }
        if let Some(write) = self.write_to_disk(key, entry) {
            let _ = write.await;
        }
    }

    /// Waits for the writes under way, and returns how many have failed since the start.
    pub async fn finish(&self) -> usize {
        self.writes.close();
        self.writes.wait().await;
        self.failed_writes.load(Ordering::Relaxed)
    }

    fn write_to_disk(&self, key: Key, entry: Arc<Entry>) -> Option<JoinHandle<()>> {
        let (disk, failed) = (self.disk.clone()?, self.failed_writes.clone());
        Some(self.writes.spawn_blocking(move || {
            failed.fetch_add(usize::from(!disk.put(&key, &entry)), Ordering::Relaxed);
        }))
    }
}

/// The way of an operator, who must hear of every failure.
impl Cache {
    /// The tiers in use, the slowest first.
    pub fn tiers(&self) -> impl Iterator<Item = Origin> + use<> {
        let shared = self.shared.as_ref().map(|_| Origin::Shared);
        shared.into_iter().chain(self.disk.as_ref().map(|_| Origin::Disk)).chain([Origin::Memory])
    }

    /// Reads and checks every entry of a tier.
    pub fn scan(&self, tier: Origin) -> BoxStream<'static, Result<(Key, Stored), Error>> {
        match (tier, self.disk.clone(), self.shared.clone()) {
            (Origin::Memory, ..) => stream::iter(self.memory.entries())
                .map(|(key, entry)| Ok((key, Stored::Whole(entry))))
                .boxed(),
            (Origin::Disk, Some(disk), _) => {
                let (sender, mut receiver) = tokio::sync::mpsc::channel(64);
                spawn_blocking(move || {
                    disk.scan()
                        .try_for_each(|item| sender.blocking_send(item.map_err(disk_failed)).ok())
                });
                stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
            }
            (Origin::Shared, _, Some(shared)) => shared.scan(),
            _ => {
                let problem = format!("the service's settings have no {} tier", tier.name());
                stream::iter([Err(Error::invalid(problem))]).boxed()
            }
        }
    }

    /// The entry in the fastest tier that has one. It is not copied to the others.
    pub async fn inspect(&self, key: Key) -> Result<Option<Arc<Entry>>, Error> {
        let mut entry = self.memory.get(&key);
        if let (None, Some(disk)) = (&entry, self.disk.clone()) {
            entry = on_disk(move || disk.inspect(&key).map(Stored::entry)).await?;
        }
        match (entry, &self.shared) {
            (None, Some(shared)) => Ok(shared.fetch(&key).await?.entry()),
            (entry, _) => Ok(entry),
        }
    }

    /// Returns whether the tier had it.
    pub async fn remove(&self, tier: Origin, key: Key) -> Result<bool, Error> {
        match (tier, self.disk.clone(), &self.shared) {
            (Origin::Disk, Some(disk), _) => on_disk(move || disk.remove(&key)).await,
            (Origin::Shared, _, Some(shared)) => shared.remove(&key).await,
            _ => Ok(self.memory.remove(&key)),
        }
    }

    /// Writes to every tier that outlasts the process.
    pub async fn store(&self, entry: Entry) -> Result<(), Error> {
        let key = entry.identity.key();
        if self.tiers().count() == 1 {
            return Err(Error::invalid("there is neither a disk tier nor a shared one"));
        }
        if let Some(shared) = &self.shared {
            shared.store(&key, &entry).await?;
        }
        if let Some(disk) = self.disk.clone() {
            on_disk(move || disk.write(&key, &entry.seal(&key))).await?;
        }
        self.memory.remove(&key);
        Ok(())
    }
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    spawn_blocking(work).await.map_err(Error::internal)?.map_err(disk_failed)
}

fn disk_failed(error: std::io::Error) -> Error {
    Error::internal(format!("the disk cache failed: {error}"))
}

fn counted(tier: Origin, found: Option<Arc<Entry>>) -> Option<(Arc<Entry>, Origin)> {
    let result = if found.is_some() { "hit" } else { "miss" };
    counter!(CACHE_READS, "tier" => tier.name(), "result" => result).increment(1);
    found.map(|entry| (entry, tier))
}

fn count_fault(tier: Origin, kind: &'static str) {
    counter!(CACHE_FAULTS, "tier" => tier.name(), "kind" => kind).increment(1);
}
