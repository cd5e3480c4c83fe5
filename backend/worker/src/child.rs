//! The worker process's side: confine, then compile jobs until the parent hangs up.
#![allow(unsafe_code, reason = "calls the C library and the allocator")]

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::process::{Signal, set_parent_process_death_signal};
use wavesmith_core::{Error, Job, Outcome, Report};

use crate::{EXIT_OUT_OF_MEMORY, Hello, Limits, Reply, frame, sandbox};

/// A worker that once grew past this retires, which hands all of its memory back.
const RETIRE_ABOVE_KIB: libc::c_long = 256 << 10;

static PARENT: OnceLock<File> = OnceLock::new();

/// Runs the worker. `start` builds the compiler, already inside the sandbox.
pub fn serve<C>(start: impl FnOnce() -> C) -> ExitCode
where
    C: FnMut(&Job<'_>) -> Result<Outcome, Error>,
{
    if io::stdin().is_terminal() || std::env::args_os().len() > 1 {
        eprintln!("This program is started by `wavesmith`, and must stay in the same folder.");
        return ExitCode::FAILURE;
    }
    match run(start) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
            eprintln!("lost the service: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Answers the job in hand with `error` and exits, for a compiler that cannot go on.
pub fn give_up(error: Error) -> ! {
    let report = Report { result: Err(error), elapsed: Duration::ZERO };
    let sent = PARENT.get().map(|parent| frame::send(parent, &Reply { report, is_last: true }));
    exit_now(if matches!(sent, Some(Ok(()))) { 0 } else { 1 })
}

fn run<C>(start: impl FnOnce() -> C) -> io::Result<()>
where
    C: FnMut(&Job<'_>) -> Result<Outcome, Error>,
{
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let parent = PARENT.get_or_init(|| socket.into());
    // A worker in an endless loop would never notice its socket close.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    exit_when_out_of_memory();

    let mut buffer = Vec::new();
    let limits: Limits = frame::receive(parent, &mut buffer)?;
    let sandbox_gaps = sandbox::confine(limits.memory);
    let mut compile = start();
    frame::send(parent, &Hello { sandbox_gaps })?;
    loop {
        let job: Job<'_> = frame::receive(parent, &mut buffer)?;
        let started = Instant::now();
        let result = compile(&job);
        let report = Report { result, elapsed: started.elapsed() };
        let is_last = peak_memory_kib() > RETIRE_ABOVE_KIB;
        frame::send(parent, &Reply { report, is_last })?;
        if is_last {
            return Ok(());
        }
    }
}

/// Rust and C++ share one allocator here, so one hook covers both.
fn exit_when_out_of_memory() {
    extern "C" fn on_error(code: c_int, _: *mut c_void) {
        if code == libc::ENOMEM {
            exit_now(EXIT_OUT_OF_MEMORY);
        }
    }
    // SAFETY: the hook is a plain function that ignores its argument.
    unsafe { mimalloc::sys::mi_register_error(Some(on_error), std::ptr::null_mut()) };
}

fn peak_memory_kib() -> libc::c_long {
    // SAFETY: `rusage` is plain integers, and the call only writes to it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_maxrss
    }
}

/// Skips destructors, which a compiler that stopped half-way could not survive.
fn exit_now(code: c_int) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}
