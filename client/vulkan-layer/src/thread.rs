//! Threads that the host's signals never land on.

/// Returns whether the thread started.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> bool {
    // A new thread inherits its maker's mask, so there is no moment in which it could take a signal.
    // SAFETY: zeros are a valid signal set, and every pointer is to a local.
    let before = unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let started = std::thread::Builder::new().name("wavesmith".into()).spawn(work);
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    started.is_ok()
}
