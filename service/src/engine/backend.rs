//! The compilers that this service runs, each with its own workers.

use std::sync::Arc;

use anyhow::Context;
use metrics::counter;
use tracing::{debug, warn};
use wavesmith_core::Compiler;
use wavesmith_proto::v1;
use wavesmith_worker::{Limits, Program, Restart, Worker};

use crate::config::Config;
use crate::scheduler::Scheduler;
use crate::telemetry::WORKER_RESTARTS;

const LLVM_WORKER: &str = "wavesmith-llvm-worker";

pub struct Backend {
    pub kind: v1::Backend,
    /// Changes whenever the compiler's code does.
    pub build: String,
    /// Whether a compile takes longer than a read from the shared store.
    pub is_worth_sharing: bool,
    pub scheduler: Scheduler,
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

        let compilers = (0..workers.count.get()).map(|_| Box::new(worker()) as Box<dyn Compiler>);
        let scheduler = Scheduler::start(compilers.collect(), stay_warm);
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

pub fn note_restart(reason: Restart) {
    counter!(WORKER_RESTARTS, "reason" => reason.name()).increment(1);
    match reason {
        Restart::Retired => debug!(reason = reason.name(), "replacing a worker"),
        _ => warn!(reason = reason.name(), "replacing a worker"),
    }
}
