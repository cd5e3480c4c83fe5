//! Runs a compiler in a confined child process, so that a crash or a hang costs one request.
//!
//! [`Worker`] is the parent's side and [`child`] the other. They talk over a socket pair, one job
//! at a time.

pub mod child;
pub mod frame;
mod host;
mod parent;
mod program;
mod sandbox;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use host::Host;
pub use parent::{Restart, Worker};
pub use program::{Program, build_id};

/// What one worker may use.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Wall time for one job.
    pub time: Duration,
    /// Bytes of writable memory.
    pub memory: u64,
}

/// The parent's first message.
#[derive(Serialize, Deserialize)]
struct Terms {
    limits: Limits,
    /// See [`Host::readable`].
    readable: Vec<PathBuf>,
}

/// The child's first message, sent once it is confined.
#[derive(Serialize, Deserialize)]
struct Hello {
    /// The parts of the sandbox that this kernel could not provide.
    sandbox_gaps: Vec<String>,
}

/// What a sealed worker is to do with a job.
#[derive(Serialize, Deserialize)]
enum Task {
    Compile,
    Assemble,
}

#[derive(Serialize, Deserialize)]
struct Reply<R> {
    report: R,
    /// The child exits after this reply.
    is_last: bool,
}

const EXIT_OUT_OF_MEMORY: i32 = 12;
