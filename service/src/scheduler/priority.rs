//! Makes compiles give way to hits.
//!
//! A hit needs microseconds of a core, but among equals it waits milliseconds for a compile's turn
//! to end. A nicer compile gets fewer such turns. But at 19 it hardly runs on a machine that a game
//! keeps busy, so the operator chooses.
#![allow(unsafe_code, reason = "no library wraps sched_setattr")]

use std::io;

/// The longest there is. Since Linux 6.12, a waking thread with a shorter slice goes first.
const SLICE_NANOSECONDS: u64 = 100_000_000;

/// Applies to the calling thread, and to the workers that it starts from now on.
pub fn give_way(niceness: u8) -> io::Result<()> {
    let nice = rustix::process::nice(niceness.into())?;
    // SAFETY: the call has no preconditions.
    let policy = unsafe { libc::sched_getscheduler(0) };
    let settings = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: policy as u32,
        sched_flags: 0,
        sched_nice: nice,
        sched_priority: 0,
        sched_runtime: SLICE_NANOSECONDS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads `settings`, which states its own size.
    match unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const settings, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
