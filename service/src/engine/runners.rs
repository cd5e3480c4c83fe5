//! What one scheduler thread compiles with.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use metrics::counter;
use tracing::{debug, warn};
use wavesmith_core::pipeline::Layout;
use wavesmith_core::{Compiler, Error, Job, Options, Outcome, Report, Values, is_bitcode};
use wavesmith_native::{Extras, Native, StageCache};
use wavesmith_proto::v1::SpirvPipeline;
use wavesmith_worker::{Limits, Program, Restart, Worker};

use crate::scheduler::{Kept, Runner};
use crate::telemetry::WORKER_RESTARTS;

/// A [`Job`] that owns its source.
#[derive(Clone)]
pub struct Work {
    pub tenant: String,
    pub source: Bytes,
    pub options: Options,
    pub values: Values,
    /// Set if, and only if, the source is SPIR-V.
    pub spirv_layout: Option<Layout>,
    pub is_afresh: bool,
}

/// Each worker serves one tenant only, so an input that takes it over can neither see nor change
/// another tenant's code.
pub struct LlvmWorkers {
    program: Arc<Program>,
    limits: Limits,
    /// Warmed up for whichever tenant comes first.
    unused: Option<Worker>,
    kept: Kept<String, Worker>,
}

impl LlvmWorkers {
    pub fn new(program: Arc<Program>, limits: Limits) -> Self {
        Self { program, limits, unused: None, kept: Kept::new() }
    }

    fn for_tenant(&mut self, tenant: String) -> &mut Worker {
        let make = || Worker::new(self.program.clone(), self.limits, note_restart);
        self.kept.get_or_make(tenant, |_| self.unused.take().unwrap_or_else(make))
    }
}

impl Runner for LlvmWorkers {
    type Work = Work;
    type Report = Report;

    fn size(work: &Work) -> usize {
        work.source.len()
    }

    fn warm_up(&mut self) {
        let make = || Worker::new(self.program.clone(), self.limits, note_restart);
        self.kept.last_used().unwrap_or_else(|| self.unused.get_or_insert_with(make)).warm_up();
    }

    fn run(&mut self, Work { tenant, source, options, values, .. }: Work) -> Report {
        self.for_tenant(tenant).compile(&Job { source: &source, options, values })
    }
}

/// Runs inside the service. Only IR text starts a worker, in which LLVM turns it into bitcode.
pub struct NativeCompiler {
    native: Native,
    assemblers: LlvmWorkers,
    stages: Arc<StageCache>,
}

impl NativeCompiler {
    pub fn new(assemblers: LlvmWorkers, stages: Arc<StageCache>) -> Self {
        Self { native: Native::default(), assemblers, stages }
    }

    fn compile(&mut self, work: Work) -> Result<Outcome, Error> {
        let Work { tenant, source, options, values, spirv_layout, is_afresh } = work;
        if spirv_layout.is_some() {
            let pipeline = SpirvPipeline::from_source(source)?.with_layout(spirv_layout)?;
            let stages = (!is_afresh).then_some((&*self.stages, &*tenant));
            let extras = Extras { stages, ..Extras::default() };
            return without_panic(|| {
                self.native.compile_pipeline_with(&pipeline, &options, extras)
            })
            .map(Outcome::Code);
        }
        let (mut job, bitcode);
        job = Job { source: &source, options, values };
        if !is_bitcode(&source) {
            bitcode = self.assemblers.for_tenant(tenant).assemble(&job)?;
            job.source = &bitcode;
        }
        without_panic(|| self.native.compile(&job).result)
    }
}

fn without_panic<T>(compile: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(compile))
        .unwrap_or_else(|_| Err(Error::internal("the native compiler met a fault of its own")))
}

impl Runner for NativeCompiler {
    type Work = Work;
    type Report = Report;

    fn size(work: &Work) -> usize {
        work.source.len()
    }

    fn run(&mut self, work: Work) -> Report {
        let started = Instant::now();
        Report { result: self.compile(work), elapsed: started.elapsed() }
    }
}

pub fn note_restart(reason: Restart) {
    counter!(WORKER_RESTARTS, "reason" => reason.name()).increment(1);
    match reason {
        Restart::Retired => debug!(reason = reason.name(), "replacing a worker"),
        _ => warn!(reason = reason.name(), "replacing a worker"),
    }
}
