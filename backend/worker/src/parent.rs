//! The service's side: start a worker, hand it jobs, and explain its death.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use wavesmith_core::{Compiler, Error, Job, Report};

use crate::{EXIT_OUT_OF_MEMORY, Hello, Host, Limits, Program, Reply, Task, Terms, frame};

const START_TIME_LIMIT: Duration = Duration::from_secs(30);

/// How many workers a job may lose to outside kills, which are no fault of its own.
const MAX_ATTEMPTS: usize = 8;

/// Why a worker process had to be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// It left in good order, after a fatal compiler error or a very large job.
    Retired,
    Crashed,
    TimedOut,
    OutOfMemory,
    /// Someone else ended it.
    Killed,
}

impl Restart {
    pub fn name(self) -> &'static str {
        match self {
            Self::Retired => "retired",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed_out",
            Self::OutOfMemory => "out_of_memory",
            Self::Killed => "killed",
        }
    }
}

/// A compiler behind a process boundary, started on demand and replaced when it dies.
///
/// The kernel ends the process when the thread that started it exits.
pub struct Worker {
    program: Arc<Program>,
    host: Host,
    limits: Limits,
    on_restart: fn(Restart),
    process: Option<Process>,
}

impl Worker {
    pub fn new(program: Arc<Program>, limits: Limits, on_restart: fn(Restart)) -> Self {
        Self { program, host: Host::default(), limits, on_restart, process: None }
    }

    /// For a program that calls [`crate::child::serve_library`].
    pub fn hosting(self, host: Host) -> Self {
        Self { host, ..self }
    }

    /// Starts the process, and returns the parts of its sandbox that the kernel lacks.
    pub fn sandbox_gaps(&mut self) -> Result<Vec<String>, Error> {
        let mut process = self.take_process()?;
        match process.wait_for_hello() {
            Ok(()) => {
                Ok(self.process.insert(process).sandbox_gaps.iter().flatten().cloned().collect())
            }
            Err(error) => Err(process.explain(&error, self.limits).1),
        }
    }

    fn take_process(&mut self) -> Result<Process, Error> {
        let start = || Process::start(&self.program, &self.host, self.limits);
        self.process.take().map_or_else(start, Ok).map_err(|error| {
            Error::unavailable(format!("cannot start a compiler process: {error}"))
        })
    }

    /// Turns a job's IR text into bitcode.
    pub fn assemble(&mut self, job: &Job<'_>) -> Result<Vec<u8>, Error> {
        self.run::<Report<Vec<u8>>>(&(Task::Assemble, job))?.result
    }

    /// Hands over one job of the program's own kind. An error is the process's death or absence.
    pub fn run<R: DeserializeOwned>(&mut self, job: &impl Serialize) -> Result<R, Error> {
        for _ in 0..MAX_ATTEMPTS {
            let mut process = self.take_process()?;
            match process.exchange(job, self.limits.time) {
                Ok(Reply { report, is_last: false }) => {
                    self.process = Some(process);
                    return Ok(report);
                }
                Ok(Reply { report, is_last: true }) => {
                    (self.on_restart)(Restart::Retired);
                    return Ok(report);
                }
                Err(error) => {
                    let (restart, error) = process.explain(&error, self.limits);
                    (self.on_restart)(restart);
                    if restart != Restart::Killed {
                        return Err(error);
                    }
                }
            }
        }
        Err(Error::unavailable(format!("{MAX_ATTEMPTS} compiler processes in a row were killed")))
    }
}

impl Compiler for Worker {
    fn warm_up(&mut self) {
        // A failure to start comes back, with its reason, at the next job.
        self.process = self.take_process().ok();
    }

    fn compile(&mut self, job: &Job<'_>) -> Report {
        let started = Instant::now();
        self.run(&(Task::Compile, job))
            .unwrap_or_else(|error| Report { result: Err(error), elapsed: started.elapsed() })
    }
}

struct Process {
    child: Child,
    socket: UnixStream,
    stderr: UnixStream,
    /// Known once the child has said hello.
    sandbox_gaps: Option<Vec<String>>,
}

impl Process {
    fn start(program: &Program, host: &Host, limits: Limits) -> io::Result<Self> {
        let (socket, child_socket) = UnixStream::pair()?;
        let (stderr, child_stderr) = UnixStream::pair()?;
        stderr.set_nonblocking(true)?;
        socket.set_write_timeout(Some(START_TIME_LIMIT))?;
        frame::send(&socket, &Terms { limits, readable: host.readable.clone() })?;
        // A library's chatter is lost once the socket is full, and does not stall the job.
        child_stderr.set_nonblocking(true)?;
        let child = host
            .command(program)?
            // mimalloc's usual 1 GiB reservation would count against the memory limit.
            .env("MIMALLOC_ARENA_RESERVE", "64MiB")
            // Ctrl-C is for the service, which lets running compiles finish.
            .process_group(0)
            .stdin(OwnedFd::from(child_socket))
            .stderr(OwnedFd::from(child_stderr))
            .spawn()?;
        Ok(Self { child, socket, stderr, sandbox_gaps: None })
    }

    fn wait_for_hello(&mut self) -> io::Result<()> {
        if self.sandbox_gaps.is_none() {
            self.sandbox_gaps = Some(self.receive::<Hello>(START_TIME_LIMIT)?.sandbox_gaps);
        }
        Ok(())
    }

    fn exchange<R: DeserializeOwned>(
        &mut self,
        job: &impl Serialize,
        time_limit: Duration,
    ) -> io::Result<Reply<R>> {
        self.wait_for_hello()?;
        frame::send(&self.socket, job)?;
        let reply = self.receive(time_limit)?;
        // This job's warnings must neither fill the socket nor explain a later job's crash.
        self.drain_stderr();
        Ok(reply)
    }

    fn receive<T: DeserializeOwned>(&self, time_limit: Duration) -> io::Result<T> {
        let deadline = Instant::now() + time_limit;
        frame::receive(Until { socket: &self.socket, deadline }, &mut Vec::new())
    }

    fn drain_stderr(&self) -> String {
        let mut bytes = Vec::new();
        // Ends with `WouldBlock` when the child is alive; what was read is kept.
        let _ = (&self.stderr).take(1 << 20).read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn explain(mut self, error: &io::Error, limits: Limits) -> (Restart, Error) {
        use io::ErrorKind::{InvalidData, TimedOut, WouldBlock};
        if matches!(error.kind(), TimedOut | WouldBlock) {
            let message = format!("the compile ran past the time limit of {:?}", limits.time);
            return (Restart::TimedOut, Error::timeout(message));
        }
        if error.kind() == InvalidData {
            return (Restart::Crashed, Error::internal(format!("the compiler sent junk: {error}")));
        }
        // The socket closes after the exit status is set, so this kill cannot replace that status.
        let _ = self.child.kill();
        let status = self.child.wait().unwrap_or_default();
        if status.code() == Some(EXIT_OUT_OF_MEMORY) {
            let limit = limits.memory >> 20;
            let message = format!("the compile ran past the memory limit of {limit} MiB");
            return (Restart::OutOfMemory, Error::too_large(message));
        }
        let restart = if was_killed(status) { Restart::Killed } else { Restart::Crashed };
        let place = last_words(&self.drain_stderr());
        (restart, Error::internal(format!("the compiler crashed, {status}{place}")))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn was_killed(status: ExitStatus) -> bool {
    matches!(status.signal(), Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP))
}

/// The last line of a crash report, which for LLVM names the pass and the function.
fn last_words(stderr: &str) -> String {
    let is_boilerplate = |line: &str| line.is_empty() || line.starts_with("PLEASE submit");
    let line = stderr.lines().rfind(|line| !is_boilerplate(line));
    line.map_or(String::new(), |line| format!(": {}", line.rsplit('\t').next().unwrap_or(line)))
}

/// Reads against one deadline, so that a trickle of bytes cannot stretch it.
struct Until<'a> {
    socket: &'a UnixStream,
    deadline: Instant,
}

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.socket.set_read_timeout(Some(left))?;
        self.socket.read(buffer)
    }
}
