//! Wavesmith's own compiler, from SPIR-V pipelines and from the LLVM bitcode that Mesa emits to
//! AMDGPU code objects for gfx10.3, gfx11 and gfx12. `compile.rs` has the order of the passes.
//!
//! What it cannot compile rightly it refuses as unsupported, by name. Bad input is an error, so a
//! panic is always a fault of the compiler; a [`Native`] may be used again after one.

#![forbid(unsafe_code)]

mod bitcode;
mod budget;
mod compile;
mod finish;
mod ir;
pub mod ir_text;
mod machine;
mod object;
mod passes;
mod regalloc;
mod select;
mod spirv;
mod stage_cache;
mod structure;
mod target;
mod translate;

use std::time::Instant;

use budget::Budget;
use compile::{Context, Dumps, Session};
pub use spirv::specialization::{ConstantType, specialization_types};
pub use stage_cache::StageCache;
use wavesmith_core::pipeline::Pipeline;
use wavesmith_core::{CodeObject, Compiler, Error, Job, Options, Outcome, Report};

/// A hash of the compiler's sources, for cache keys.
pub const BUILD: &str = env!("NATIVE_BUILD");

type Result<T> = std::result::Result<T, Error>;

fn lacks(feature: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("the native compiler lacks {feature}"))
}

/// All but `max_steps` are for tests and for hunting faults.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The work after which a compile fails as too large.
    pub max_steps: u64,
    /// Whether to run the passes that only improve the code.
    pub optimize: bool,
    pub max_sgprs: u32,
    pub max_vgprs: u32,
    /// Whether to verify the optimised IR and to check the register allocation.
    pub check: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_steps: 400_000_000,
            optimize: true,
            max_sgprs: u32::MAX,
            max_vgprs: u32::MAX,
            check: cfg!(debug_assertions),
        }
    }
}

/// One for each thread. It keeps its buffers, and nothing else, from one compile to the next.
#[derive(Default)]
pub struct Native {
    settings: Settings,
    context: Context,
}

impl Native {
    pub fn new(settings: Settings) -> Self {
        Self { settings, context: Context::default() }
    }

    /// Compiles, and appends the program's text after each stage to `dumps`.
    pub fn compile_with_dumps(&mut self, job: &Job<'_>, dumps: &mut String) -> Result<Outcome> {
        self.run(
            job.source.len(),
            Extras { dumps: Some(dumps), stages: None },
            |context, session| context.compile(job, session),
        )
    }

    pub fn compile_pipeline(
        &mut self,
        pipeline: &Pipeline,
        options: &Options,
    ) -> Result<CodeObject> {
        self.compile_pipeline_with(pipeline, options, Extras::default())
    }

    pub fn compile_pipeline_with(
        &mut self,
        pipeline: &Pipeline,
        options: &Options,
        extras: Extras<'_>,
    ) -> Result<CodeObject> {
        let size = pipeline.shaders.iter().map(|shader| shader.code.len()).sum();
        self.run(size, extras, |context, session| {
            context.compile_pipeline(pipeline, options, session)
        })
    }

    fn run<T>(
        &mut self,
        source_size: usize,
        Extras { dumps, stages }: Extras<'_>,
        compile: impl FnOnce(&mut Context, &mut Session<'_>) -> Result<T>,
    ) -> Result<T> {
        const MAX_KEPT_SOURCE: usize = 1 << 20;
        const MAX_KEPT_STEPS: u64 = 20_000_000;
        // A panic drops the buffers with whatever it left in them, and so does a huge module.
        let (mut context, budget) =
            (std::mem::take(&mut self.context), Budget::new(self.settings.max_steps));
        let result = compile(
            &mut context,
            &mut Session { settings: &self.settings, budget: &budget, dumps: Dumps(dumps), stages },
        );
        if source_size <= MAX_KEPT_SOURCE && budget.spent() <= MAX_KEPT_STEPS && result.is_ok() {
            self.context = context;
        }
        result
    }
}

/// What a caller may add to a compile. Neither changes the code.
#[derive(Default)]
pub struct Extras<'a> {
    /// Gets the program's text after each stage.
    pub dumps: Option<&'a mut String>,
    /// Where to reuse stages from, and the namespace within it.
    pub stages: Option<(&'a StageCache, &'a str)>,
}

impl Compiler for Native {
    fn warm_up(&mut self) {}

    fn compile(&mut self, job: &Job<'_>) -> Report {
        let start = Instant::now();
        let result = self.run(job.source.len(), Extras::default(), |context, session| {
            context.compile(job, session)
        });
        Report { result, elapsed: start.elapsed() }
    }
}
