//! Runs a compiler in a confined child process, so that a crash or a hang costs one request.
//!
//! [`Worker`] is the parent's side and [`child`] the other. They talk over a socket pair, one job
//! at a time.

pub mod child;
mod frame;
mod parent;
mod program;
mod sandbox;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wavesmith_core::Report;

pub use parent::{Restart, Worker};
pub use program::Program;

/// What one worker may use.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Wall time for one job.
    pub time: Duration,
    /// Bytes of writable memory.
    pub memory: u64,
}

/// The child's first message, sent once it is confined.
#[derive(Serialize, Deserialize)]
struct Hello {
    /// The parts of the sandbox that this kernel could not provide.
    sandbox_gaps: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    report: Report,
    /// The child exits after this reply.
    is_last: bool,
}

const EXIT_OUT_OF_MEMORY: i32 = 12;
