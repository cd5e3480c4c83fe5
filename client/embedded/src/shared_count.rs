//! A count that several processes keep in one small file, at no system call's cost.
#![allow(unsafe_code, reason = "maps a file")]

use std::fs::OpenOptions;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::AtomicU64;

const SIZE: usize = size_of::<AtomicU64>();

/// Makes the file if need be. The mapping lasts as long as the process, and needs no descriptor.
pub fn open(path: &Path) -> Option<&'static AtomicU64> {
    let file =
        OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path).ok()?;
    let (descriptor, access) = (file.as_raw_fd(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: the file is given its space first, so that a full disk cannot fault a later write. A
    // mapping is aligned to a page, and this one is never removed.
    unsafe {
        if libc::posix_fallocate(descriptor, 0, SIZE as _) != 0 {
            return None;
        }
        let page = libc::mmap(std::ptr::null_mut(), SIZE, access, libc::MAP_SHARED, descriptor, 0);
        (page != libc::MAP_FAILED).then(|| AtomicU64::from_ptr(page.cast()))
    }
}

pub fn read(path: &Path) -> Option<u64> {
    Some(u64::from_ne_bytes(std::fs::read(path).ok()?.try_into().ok()?))
}
