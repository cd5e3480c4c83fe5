//! Wavesmith's own compiler, from the LLVM bitcode that Mesa emits to AMDGPU code objects for
//! gfx10.3, gfx11 and gfx12. `compile.rs` has the order of the passes.
//!
//! What it cannot compile rightly it refuses as unsupported, by name. Bad input is an error, so a
//! panic is always a fault of the compiler; a [`Native`] may be used again after one.

#![forbid(unsafe_code)]

mod bitcode;
mod budget;
mod compile;
mod finish;
mod ir;
mod machine;
mod object;
mod passes;
mod regalloc;
mod select;
mod structure;
mod target;
mod translate;

use std::time::Instant;

use wavesmith_core::{Compiler, Error, Job, Outcome, Report};

/// A hash of the compiler's sources, for cache keys.
pub const BUILD: &str = env!("NATIVE_BUILD");

type Result<T> = std::result::Result<T, Error>;

fn lacks(feature: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("the native compiler lacks {feature}"))
}

/// All but `max_steps` change the code, and are for tests and for hunting faults.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The work after which a compile fails as too large.
    pub max_steps: u64,
    /// Whether to run the passes that only improve the code.
    pub optimize: bool,
    pub max_sgprs: u32,
    pub max_vgprs: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_steps: 400_000_000, optimize: true, max_sgprs: u32::MAX, max_vgprs: u32::MAX }
    }
}

/// One for each thread. It keeps its buffers, and nothing else, from one compile to the next.
#[derive(Default)]
pub struct Native {
    settings: Settings,
    context: compile::Context,
}

impl Native {
    pub fn new(settings: Settings) -> Self {
        Self { settings, context: compile::Context::default() }
    }

    /// Compiles, and appends the program's text after each stage to `dumps`.
    pub fn compile_with_dumps(&mut self, job: &Job<'_>, dumps: &mut String) -> Result<Outcome> {
        self.run(job, Some(dumps))
    }

    fn run(&mut self, job: &Job<'_>, dumps: Option<&mut String>) -> Result<Outcome> {
        const MAX_KEPT_SOURCE: usize = 1 << 20;
        // A panic drops the buffers with whatever it left in them, and so does a huge module.
        let mut context = std::mem::take(&mut self.context);
        let result = context.compile(job, &self.settings, dumps);
        if job.source.len() <= MAX_KEPT_SOURCE && result.is_ok() {
            self.context = context;
        }
        result
    }
}

impl Compiler for Native {
    fn warm_up(&mut self) {}

    fn compile(&mut self, job: &Job<'_>) -> Report {
        let start = Instant::now();
        Report { result: self.run(job, None), elapsed: start.elapsed() }
    }
}
