//! The disk tier: one checksummed file for each entry, in a folder that processes may share.
//!
//! Opening reads nothing, and a lookup opens one file, so neither slows as the cache grows. A write
//! is a rename, with no `fsync`: what a power cut tears fails its checksum and is compiled again.
//! Eviction drops the least recently used of a sample of folders.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use metrics::counter;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use tracing::{info, warn};
use wavesmith_proto::v1::Origin;

use super::entry::FORMAT_VERSION;
use super::ledger::{FOLDERS, Ledger};
use super::{Entry, Key, Stored, count_fault};
use crate::telemetry::CACHE_EVICTIONS;

/// Sizes are counted in whole blocks, as a file system spends them.
const BLOCK_SIZE: u64 = 4096;
/// A hit renews a file's time at most this often.
const TOUCH_INTERVAL: Duration = Duration::from_secs(60);
/// Eviction lists folders until it has this many files, and drops the oldest tenth or so.
const SAMPLE_SIZE: usize = 64;

pub struct Disk {
    root: PathBuf,
    size: u64,
    /// So that a full or read-only disk is logged once, and not for every write.
    is_failing: AtomicBool,
}

struct Listed {
    path: PathBuf,
    folder: usize,
    size: u64,
    used: SystemTime,
}

impl Disk {
    pub fn open(folder: &Path, size: u64) -> Self {
        let root = folder.join(format!("v{FORMAT_VERSION}"));
        Self { root, size, is_failing: AtomicBool::new(false) }
    }

    pub fn get(&self, key: &Key) -> Stored {
        self.read(key, true).unwrap_or_else(|_| {
            count_fault(Origin::Disk, "read");
            Stored::Missing
        })
    }

    /// Unlike [`Disk::get`], tells of a failure, and does not count as a use.
    pub fn inspect(&self, key: &Key) -> io::Result<Stored> {
        self.read(key, false)
    }

    /// True only if the kernel can tell without touching the disk, as after a recent miss.
    pub fn surely_lacks(&self, key: &Key) -> bool {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        openat2(CWD, self.path(key), flags, Mode::empty(), ResolveFlags::CACHED).err()
            == Some(Errno::NOENT)
    }

    /// Every entry, without counting that as a use of it.
    pub fn scan(&self) -> impl Iterator<Item = io::Result<(Key, Stored)>> {
        let folders = (0..FOLDERS).map(|folder| self.list(folder));
        let files = folders.flat_map(|listed| match listed {
            Ok(files) => files.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        let read = |file: Listed| {
            let name = file.path.file_name().unwrap_or_default().as_encoded_bytes();
            Key::from_hex(name).ok().map(|key| Ok((key, self.inspect(&key)?))).transpose()
        };
        files.filter_map(move |file| file.and_then(read).transpose())
    }

    /// Returns whether it was there.
    pub fn remove(&self, key: &Key) -> io::Result<bool> {
        let path = self.path(key);
        let Ok(about) = path.metadata() else { return Ok(false) };
        let mut ledger = self.ledger()?;
        if if_there(fs::remove_file(&path))?.is_some() {
            let count = &mut ledger.counts[usize::from(key.as_bytes()[0])];
            *count = count.saturating_sub(blocks(about.len()));
            ledger.save()?;
        }
        Ok(true)
    }

    fn read(&self, key: &Key, is_use: bool) -> io::Result<Stored> {
        let Some(bytes) = if_there(read_file(&self.path(key), is_use))? else {
            return Ok(Stored::Missing);
        };
        let stored = Stored::check(Origin::Disk, key, bytes.into());
        if matches!(stored, Stored::Damaged) {
            let _ = self.remove(key);
        }
        Ok(stored)
    }

    fn ledger(&self) -> io::Result<Ledger> {
        let measure = |folder| self.list(folder).iter().flatten().map(|file| file.size).sum();
        Ledger::lock(&self.root.join("ledger"), measure)
    }

    /// Returns whether it was stored.
    pub fn put(&self, key: &Key, entry: &Entry) -> bool {
        let result = self.write(key, &entry.seal(key));
        let was_failing = self.is_failing.swap(result.is_err(), Ordering::Relaxed);
        let folder = self.root.display();
        match &result {
            Ok(()) if was_failing => info!(%folder, "the disk cache takes writes again"),
            Ok(()) => {}
            Err(error) => {
                count_fault(Origin::Disk, "write");
                if !was_failing {
                    warn!(%folder, %error, "cannot write to the disk cache; serving without it");
                }
            }
        }
        result.is_ok()
    }

    fn folder(&self, index: usize) -> PathBuf {
        self.root.join(format!("{index:02x}"))
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder(key.as_bytes()[0].into()).join(key.to_hex().as_str())
    }

    pub fn write(&self, key: &Key, bytes: &[u8]) -> io::Result<()> {
        let (index, size) = (usize::from(key.as_bytes()[0]), blocks(bytes.len() as u64));
        if size > self.size {
            return Ok(());
        }
        let folder = self.folder(index);
        if !folder.is_dir() {
            // Shaders may be private. To share a cache between users, make its folder first.
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(self.root.parent().unwrap_or(&self.root))?;
            fs::create_dir_all(&folder)?;
        }
        // The lock is held to the rename, or a recount in between would forget the booked room.
        let mut ledger = self.ledger()?;
        let mut next_folder = key.as_bytes()[1].into();
        while ledger.total() + size > self.size {
            self.evict_some(&mut ledger, &mut next_folder)?;
        }
        ledger.counts[index] += size;
        ledger.save()?;
        // A file that a crash leaves behind is listed, counted and evicted like any other.
        let ordinary = fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(ordinary).tempfile_in(folder)?;
        if let Err(error) = file.write_all(bytes) {
            ledger.counts[index] -= size;
            return ledger.save().and(Err(error));
        }
        file.persist(self.path(key))?;
        Ok(())
    }

    fn evict_some(&self, ledger: &mut Ledger, next_folder: &mut usize) -> io::Result<()> {
        let (booked, mut sample) = (ledger.total(), Vec::new());
        for _ in 0..FOLDERS {
            *next_folder = (*next_folder + 1) % FOLDERS;
            if ledger.counts[*next_folder] > 0 {
                let files = self.list(*next_folder).unwrap_or_default();
                ledger.counts[*next_folder] = files.iter().map(|file| file.size).sum();
                sample.extend(files);
            }
            if sample.len() >= SAMPLE_SIZE {
                break;
            }
        }
        if ledger.total() < booked {
            return Ok(());
        }
        sample.sort_unstable_by_key(|file| file.used);
        for file in &sample[..sample.len().div_ceil(10)] {
            if_there(fs::remove_file(&file.path))?;
            ledger.counts[file.folder] -= file.size;
            counter!(CACHE_EVICTIONS, "tier" => "disk").increment(1);
        }
        Ok(())
    }

    fn list(&self, folder: usize) -> io::Result<Vec<Listed>> {
        let describe = |file: io::Result<fs::DirEntry>| {
            let file = file.ok()?;
            let about = file.metadata().ok().filter(fs::Metadata::is_file)?;
            let size = blocks(about.len());
            Some(Listed { path: file.path(), folder, size, used: about.modified().ok()? })
        };
        let files = if_there(fs::read_dir(self.folder(folder)))?;
        Ok(files.into_iter().flatten().filter_map(describe).collect())
    }
}

fn read_file(path: &Path, is_use: bool) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let about = file.metadata()?;
    let size = about.len().min(wavesmith_proto::MAX_MESSAGE_BYTES as u64);
    let mut bytes = Vec::with_capacity(size as usize);
    (&file).take(size).read_to_end(&mut bytes)?;
    if is_use && about.modified()?.elapsed().is_ok_and(|age| age > TOUCH_INTERVAL) {
        // On a read-only disk this fails, and nothing is evicted either.
        let _ = file.set_modified(SystemTime::now());
    }
    Ok(bytes)
}

fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn blocks(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of(BLOCK_SIZE)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cache::entry::tests::sample;

    const SIZE: u64 = 50 * BLOCK_SIZE;

    fn bytes_held(disk: &Disk) -> u64 {
        (0..FOLDERS).flat_map(|folder| disk.list(folder).unwrap()).map(|file| file.size).sum()
    }

    fn fill(disk: &Disk, numbers: std::ops::Range<u32>) {
        assert!(
            numbers.map(|number| sample(number, 3000)).all(|(key, entry)| disk.put(&key, &entry))
        );
    }

    #[test]
    fn writers_that_share_a_folder_share_its_size() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Disk::open(folder.path(), SIZE);
        std::thread::scope(|scope| {
            scope.spawn(|| fill(&open(), 0..200));
            scope.spawn(|| fill(&open(), 200..400));
        });
        assert!((SIZE * 8 / 10..=SIZE).contains(&bytes_held(&open())));
    }

    #[test]
    fn a_damaged_ledger_is_measured_again() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk::open(folder.path(), SIZE);
        fill(&disk, 0..50);
        fs::write(disk.root.join("ledger"), [0; 3000]).unwrap();
        fill(&disk, 50..90);
        assert!((SIZE * 8 / 10..=SIZE).contains(&bytes_held(&disk)));
    }

    #[test]
    fn an_entry_in_use_outlives_older_ones() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk::open(folder.path(), SIZE);
        fill(&disk, 0..50);
        for number in 0..50 {
            let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(number.into());
            File::open(disk.path(&sample(number, 0).0)).unwrap().set_modified(long_ago).unwrap();
        }
        assert!(disk.get(&sample(0, 0).0).entry().is_some());
        fill(&disk, 50..60);
        assert!(disk.get(&sample(0, 0).0).entry().is_some());
        assert!(disk.get(&sample(1, 0).0).entry().is_none());
    }

    #[test]
    fn a_damaged_entry_is_a_miss_and_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let (disk, (key, entry)) = (Disk::open(folder.path(), SIZE), sample(7, 100));
        disk.put(&key, &entry);
        assert_eq!(disk.get(&key).entry(), Some(Arc::new(entry)));
        fs::write(disk.path(&key), b"WSMC").unwrap();
        assert!(matches!(disk.get(&key), Stored::Damaged));
        assert!(!disk.path(&key).exists());
    }
}
