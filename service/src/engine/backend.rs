//! The compilers that this service runs, each with its own workers.

use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use metrics::counter;
use tracing::{debug, warn};
use wavesmith_core::{Compiler, Job, Options, Report, Values};
use wavesmith_proto::v1;
use wavesmith_worker::{Limits, Program, Restart, Worker};

use crate::config::Config;
use crate::scheduler::{Kept, Runner, Scheduler};
use crate::telemetry::WORKER_RESTARTS;

const LLVM_WORKER: &str = "wavesmith-llvm-worker";

pub struct Backend {
    pub kind: v1::Backend,
    /// Changes whenever the compiler's code does.
    pub build: String,
    /// Whether a compile takes longer than a read from the shared store.
    pub is_worth_sharing: bool,
    pub scheduler: Scheduler<Compilers>,
    probe: Box<dyn Fn() -> Worker + Send + Sync>,
}

impl Backend {
    pub fn llvm(config: &Config, stay_warm: bool) -> anyhow::Result<Self> {
        let path = std::env::current_exe()?.with_file_name(LLVM_WORKER);
        let program = Program::open(&path).with_context(|| {
            format!("cannot use {}, which must be installed beside wavesmith", path.display())
        })?;
        let build = format!("llvm-22-{}", hex::encode(program.build_id()));
        let program = Arc::new(program);
        let workers = &config.workers;
        let limits = Limits { time: workers.time_limit, memory: workers.memory_limit.as_u64() };
        let worker = move || Worker::new(program.clone(), limits, note_restart);

        let compilers = |_| {
            let worker = worker.clone();
            Compilers {
                make: Box::new(move || Box::new(worker())),
                unused: None,
                kept: Kept::new(),
            }
        };
        let scheduler =
            Scheduler::start((0..workers.count.get()).map(compilers).collect(), stay_warm);
        Ok(Self {
            kind: v1::Backend::Llvm,
            build,
            is_worth_sharing: true,
            scheduler,
            probe: Box::new(worker),
        })
    }

    /// Starts one worker to see that it runs, and returns what its sandbox lacks.
    pub fn sandbox_gaps(&self) -> anyhow::Result<Vec<String>> {
        Ok((self.probe)().sandbox_gaps()?)
    }
}

/// A [`Job`] that owns its source.
pub struct Work {
    pub tenant: String,
    pub source: Bytes,
    pub options: Options,
    pub values: Values,
}

/// One scheduler thread's compilers. Each serves one tenant only, so an input that takes a worker
/// over can neither see nor change another tenant's code.
pub struct Compilers {
    make: Box<dyn Fn() -> Box<dyn Compiler> + Send>,
    /// Warmed up for whichever tenant comes first.
    unused: Option<Box<dyn Compiler>>,
    kept: Kept<String, Box<dyn Compiler>>,
}

impl Runner for Compilers {
    type Work = Work;
    type Report = Report;

    fn size(work: &Work) -> usize {
        work.source.len()
    }

    fn warm_up(&mut self) {
        self.kept
            .last_used()
            .unwrap_or_else(|| self.unused.get_or_insert_with(&self.make))
            .warm_up();
    }

    fn run(&mut self, Work { tenant, source, options, values }: Work) -> Report {
        let compiler =
            self.kept.get_or_make(tenant, |_| self.unused.take().unwrap_or_else(&self.make));
        compiler.compile(&Job { source: &source, options, values })
    }
}

pub fn note_restart(reason: Restart) {
    counter!(WORKER_RESTARTS, "reason" => reason.name()).increment(1);
    match reason {
        Restart::Retired => debug!(reason = reason.name(), "replacing a worker"),
        _ => warn!(reason = reason.name(), "replacing a worker"),
    }
}
