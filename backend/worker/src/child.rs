//! The worker process's side: confine, then compile jobs until the parent hangs up.
#![allow(unsafe_code, reason = "calls the C library and the allocator")]

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::process::{Signal, set_parent_process_death_signal};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wavesmith_core::{Error, Job, Outcome, Report};

use crate::sandbox::{self, Policy};
use crate::{EXIT_OUT_OF_MEMORY, Hello, Reply, Task, Terms, frame};

/// A worker that once grew past this retires, which hands all of its memory back.
const RETIRE_LIBRARY_ABOVE_KIB: u64 = 256 << 10;
/// LLVM's heap creeps up to this through fragmentation, long after real shaders' needs are met.
const RETIRE_SEALED_ABOVE_KIB: u64 = 176 << 10;

unsafe extern "C" {
    fn mi_collect(force: bool);
}

static PARENT: OnceLock<File> = OnceLock::new();
/// Opened before the sandbox closes.
static OWN_STATUS: OnceLock<File> = OnceLock::new();

/// A compiler that needs nothing but memory.
pub trait Sealed {
    fn compile(&mut self, job: &Job<'_>) -> Result<Outcome, Error>;

    /// Turns IR text into bitcode.
    fn assemble(&mut self, source: &[u8]) -> Result<Vec<u8>, Error>;

    /// Frees what the next job is unlikely to need.
    fn shrink(&mut self);
}

/// On the wire, either of its two reports, with no tag: the parent knows what it asked for.
#[derive(Serialize)]
#[serde(untagged)]
enum Done {
    Compiled(Report),
    Assembled(Report<Vec<u8>>),
}

/// Runs the worker, whose allocator must be mimalloc. `start` builds the compiler, already inside
/// the sandbox.
pub fn serve<C: Sealed>(start: impl FnOnce() -> C) -> ExitCode {
    as_worker(|parent, terms| {
        exit_when_out_of_memory();
        ask_for_huge_code_pages();
        let sandbox_gaps = sandbox::confine(terms.limits.memory, Policy::Sealed);
        let mut compiler = start();
        answer_jobs(parent, sandbox_gaps, |buffer| {
            shrink_if_idle(parent, &mut compiler);
            let (task, job): (Task, Job<'_>) = frame::receive(parent, buffer)?;
            let report = match task {
                Task::Compile => Done::Compiled(timed(|| compiler.compile(&job))),
                Task::Assemble => Done::Assembled(timed(|| compiler.assemble(job.source))),
            };
            Ok(Reply { report, is_last: peak_memory_kib()? > RETIRE_SEALED_ABOVE_KIB })
        })
    })
}

fn timed<T>(work: impl FnOnce() -> Result<T, Error>) -> Report<T> {
    let started = Instant::now();
    Report { result: work(), elapsed: started.elapsed() }
}

/// Another project's compiler, loaded into a worker that the parent describes with a [`crate::Host`].
pub trait Library {
    type Job: DeserializeOwned;
    type Report: Serialize;

    fn run(&mut self, job: Self::Job) -> Self::Report;

    /// Whether the process should make way for a fresh one.
    fn is_worn_out(&self) -> bool;
}

/// Runs the worker. `load` runs before the sandbox closes, since no code can be loaded after that.
/// It must start no thread, and see nothing of a job.
pub fn serve_library<L: Library>(load: impl FnOnce() -> L) -> ExitCode {
    as_worker(|parent, terms| {
        let mut library = load();
        let policy = Policy::Library { readable: &terms.readable };
        let ended = answer_jobs(parent, sandbox::confine(terms.limits.memory, policy), |buffer| {
            let report = library.run(frame::receive(parent, buffer)?);
            let is_last = library.is_worn_out() || peak_memory_kib()? > RETIRE_LIBRARY_ABOVE_KIB;
            Ok(Reply { report, is_last })
        });
        // Ending the process frees everything, and cannot crash as the library's own clean-up might.
        std::mem::forget(library);
        ended
    })
}

fn as_worker(work: impl FnOnce(&File, Terms) -> io::Result<()>) -> ExitCode {
    if io::stdin().is_terminal() || std::env::args_os().len() > 1 {
        eprintln!("This program is started by `wavesmith`, and must stay in the same folder.");
        return ExitCode::FAILURE;
    }
    match meet_parent().and_then(|(parent, terms)| work(parent, terms)) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
            eprintln!("lost the service: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Answers the job in hand with `error` and exits, for a compiler that cannot go on.
pub fn give_up(error: Error) -> ! {
    let report: Report = Report { result: Err(error), elapsed: Duration::ZERO };
    let sent = PARENT.get().map(|parent| frame::send(parent, &Reply { report, is_last: true }));
    exit_now(if matches!(sent, Some(Ok(()))) { 0 } else { 1 })
}

fn meet_parent() -> io::Result<(&'static File, Terms)> {
    close_inherited_descriptors()?;
    let _ = OWN_STATUS.set(File::open("/proc/self/status")?);
    // A server does without huge pages, and its children inherit that. A compiler gains from them.
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let parent = PARENT.get_or_init(|| socket.into());
    // A worker in an endless loop would never notice its socket close.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok((parent, frame::receive(parent, &mut Vec::new())?))
}

/// Whatever the service's own parent left open would be a way past the sandbox. A descriptor marked
/// close-on-exec was opened in this process, perhaps by a preloaded library, and stays.
fn close_inherited_descriptors() -> io::Result<()> {
    let names = std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let descriptors: Vec<c_int> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for descriptor in descriptors.into_iter().filter(|&number| number > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns a descriptor that it inherited.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
    Ok(())
}

fn answer_jobs<R: Serialize>(
    parent: &File,
    sandbox_gaps: Vec<String>,
    mut answer_next: impl FnMut(&mut Vec<u8>) -> io::Result<Reply<R>>,
) -> io::Result<()> {
    frame::send(parent, &Hello { sandbox_gaps })?;
    let mut buffer = Vec::new();
    loop {
        let reply = answer_next(&mut buffer)?;
        frame::send(parent, &reply)?;
        if reply.is_last {
            return Ok(());
        }
    }
}

/// LLVM jumps about tens of megabytes of code, which small pages make a stream of TLB misses. The
/// huge pages are the file's own, so all of a program's processes share them. A kernel that cannot
/// do it refuses, as it does for a program that was not linked to be aligned for them.
pub fn ask_for_huge_code_pages() {
    const HUGE_PAGE: usize = 2 << 20;
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let start = (&raw const __executable_start).cast_mut();
    let size = (&raw const etext).addr() - start.addr();
    for offset in (start.align_offset(HUGE_PAGE)..size).step_by(HUGE_PAGE) {
        // SAFETY: the advice changes how memory is mapped, and nothing of what it holds.
        unsafe { libc::madvise(start.wrapping_add(offset).cast(), HUGE_PAGE, libc::MADV_COLLAPSE) };
    }
}

/// The allocator returns freed pages only while it is in use, so an idle worker would keep its peak.
fn shrink_if_idle(parent: &File, compiler: &mut impl Sealed) {
    let mut next_job = libc::pollfd { fd: parent.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let idle_after = libc::timespec { tv_sec: 1, tv_nsec: 0 };
    // SAFETY: both pointers are to live locals, and the allocator may collect at any time.
    unsafe {
        if libc::ppoll(&mut next_job, 1, &idle_after, std::ptr::null()) == 0 {
            compiler.shrink();
            mi_collect(true);
        }
    }
}

/// Rust and C++ share one allocator here, so one hook covers both.
///
/// mimalloc is the program's to link, since some libraries cannot live with it. Being inline, this
/// asks for it only in a program that calls [`serve`].
#[inline]
fn exit_when_out_of_memory() {
    unsafe extern "C" {
        fn mi_register_error(hook: extern "C" fn(c_int, *mut c_void), argument: *mut c_void);
    }
    extern "C" fn on_error(code: c_int, _: *mut c_void) {
        if code == libc::ENOMEM {
            exit_now(EXIT_OUT_OF_MEMORY);
        }
    }
    // SAFETY: the hook is a plain function that ignores its argument.
    unsafe { mi_register_error(on_error, std::ptr::null_mut()) };
}

/// The most that this process has had resident. `getrusage` will not do: its figure starts at the
/// parent's, so the workers of a large service would each retire after one job.
fn peak_memory_kib() -> io::Result<u64> {
    let (mut status, mut piece) = (Vec::new(), [0; 4096]);
    let file = OWN_STATUS.get().expect("the parent was met");
    while let length @ 1.. = file.read_at(&mut piece, status.len() as u64)? {
        status.extend(&piece[..length]);
    }
    let peak = |line: &str| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok();
    Ok(String::from_utf8_lossy(&status).lines().find_map(peak).unwrap_or(0))
}

/// Skips destructors, which a compiler that stopped half-way could not survive.
fn exit_now(code: c_int) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}
