//! Keeps a write to a closed socket from killing the host.
//!
//! Rust programs ignore SIGPIPE, so the transport relies on that, but C programs do not. The
//! host's handler is not ours to change; the calling thread's mask is, for the length of a call.
#![allow(unsafe_code, reason = "signal masks are only reached through the C library")]

use std::ptr::null_mut;

/// While this lives, SIGPIPE is blocked on this thread. Any that was raised is then discarded.
pub struct Muted(libc::sigset_t);

impl Muted {
    /// `None` if the host blocks the signal already, and so deals with it itself.
    pub fn new() -> Option<Self> {
        // SAFETY: zeros are a valid signal set, and every pointer is to a local.
        unsafe {
            let (mut pipe, mut before) = std::mem::zeroed();
            libc::sigemptyset(&mut pipe);
            libc::sigaddset(&mut pipe, libc::SIGPIPE);
            libc::pthread_sigmask(libc::SIG_BLOCK, &pipe, &mut before);
            (libc::sigismember(&before, libc::SIGPIPE) == 0).then(|| Self(pipe))
        }
    }
}

impl Drop for Muted {
    fn drop(&mut self) {
        // SAFETY: both calls take a valid set, and allow null for what they would report.
        unsafe {
            libc::sigtimedwait(&self.0, null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &self.0, null_mut());
        }
    }
}
