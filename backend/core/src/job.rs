//! What a compiler is asked, and what it answers.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CodeObject, Error, Gpu, WaveSize};

/// The name of the layout value that holds the high half of 32-bit addresses.
pub const ADDRESS32_HI: &str = "address32_hi";

/// Whether a source is LLVM bitcode, bare or in its wrapper, as opposed to IR text.
pub fn is_bitcode(source: &[u8]) -> bool {
    [b"BC\xc0\xde", b"\xde\xc0\x17\x0b"].iter().any(|magic| source.starts_with(*magic))
}

/// Layout values by name, such as `doff_0_1_b`.
pub type Values = BTreeMap<String, u32>;

/// Everything besides the source and the layout that can change the code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    pub gpu: Gpu,
    /// When absent, the IR's choice or else the GPU's default.
    pub wave_size: Option<WaveSize>,
    /// LLVM target features, such as `+cumode`.
    pub features: Vec<String>,
    /// Leave layout values as relocations, to be patched for each layout.
    pub relocatable: bool,
    /// Also return assembly text.
    pub listing: bool,
}

impl Options {
    pub fn new(gpu: Gpu) -> Self {
        Self { gpu, wave_size: None, features: Vec::new(), relocatable: false, listing: false }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Job<'a> {
    #[serde(with = "serde_bytes")]
    pub source: &'a [u8],
    pub options: Options,
    /// Only the values that the compiler asked for with [`Outcome::Reads`]. It never sees the rest
    /// of the layout, so nothing outside the cache key can reach the code.
    pub values: Values,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Code(CodeObject),
    /// The shader reads these layout values, sorted by name. Ask again with all of them.
    Reads(Vec<String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Report<T = Outcome> {
    pub result: Result<T, Error>,
    /// From the input's bytes to the finished code object, as measured by the compiler itself.
    pub elapsed: Duration,
}

/// A back end, as one scheduler thread sees it.
pub trait Compiler: Send {
    /// Does whatever makes the next compile start at once.
    fn warm_up(&mut self);

    fn compile(&mut self, job: &Job<'_>) -> Report;
}
