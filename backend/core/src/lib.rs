//! What every Wavesmith compiler shares: the job it is given, the code object it returns, and the
//! ways it can fail.
//!
//! Nothing here knows of tokio, protobuf or the cache.

mod code_object;
pub mod elf;
mod error;
mod gpu;
mod job;
mod number;
pub mod pipeline;

pub use code_object::{
    Abi, CodeObject, Kernel, Relocation, RelocationKind, RelocationTarget, Stage, StageKind,
};
pub use error::{Cause, Error, Position};
pub use gpu::{Generation, Gpu, WaveSize};
pub use job::{ADDRESS32_HI, Compiler, Job, Options, Outcome, Report, Values, is_bitcode};
pub use number::parse_u32;
