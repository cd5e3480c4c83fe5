//! How many bytes each folder of the disk tier holds, shared by every process that uses it.
//!
//! The file is 64-bit counts, one for each folder. It is only an estimate that errs upwards: room
//! is booked before a write, and a folder's count is corrected whenever eviction lists it. So a
//! crash can cost some hits but cannot make the cache outgrow its size.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use metrics::gauge;

use crate::telemetry::CACHE_BYTES;

pub const FOLDERS: usize = 256;
const COUNTS_SIZE: usize = FOLDERS * 8;

/// Holds the file's lock, which the kernel releases if the process dies.
pub struct Ledger {
    file: File,
    pub counts: [u64; FOLDERS],
}

impl Ledger {
    /// Waits for the lock. If the file is new or damaged, `measure` gives each folder's count.
    pub fn lock(path: &Path, measure: impl Fn(usize) -> u64) -> io::Result<Self> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.lock()?;
        let mut bytes = [0; COUNTS_SIZE + blake3::OUT_LEN];
        let is_whole = file.read_exact_at(&mut bytes, 0).is_ok()
            && blake3::hash(&bytes[..COUNTS_SIZE]) == bytes[COUNTS_SIZE..];
        let stored = |folder| u64::from_le_bytes(bytes.as_chunks().0[folder]);
        let counts =
            std::array::from_fn(|folder| if is_whole { stored(folder) } else { measure(folder) });
        Ok(Self { file, counts })
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn save(&self) -> io::Result<()> {
        gauge!(CACHE_BYTES, "tier" => "disk").set(self.total() as f64);
        let mut bytes = self.counts.map(u64::to_le_bytes).concat();
        bytes.extend(blake3::hash(&bytes).as_bytes());
        self.file.write_all_at(&bytes, 0)
    }
}
