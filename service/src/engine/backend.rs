//! The back ends for LLVM IR and SPIR-V, and which compiler each of them runs.

use std::sync::{Arc, OnceLock};

use anyhow::Context;
use metrics::{counter, histogram};
use wavesmith_core::{Cause, Error, Outcome, Report};
use wavesmith_native::StageCache;
use wavesmith_proto::v1;
use wavesmith_worker::{Limits, Program};

use super::runners::{LlvmWorkers, NativeCompiler, Work};
use crate::access::Tenant;
use crate::config::Config;
use crate::scheduler::{Demand, Scheduler, Urgency};
use crate::telemetry::{COMPILE_SECONDS, FALLBACKS};

const LLVM_WORKER: &str = "wavesmith-llvm-worker";
/// For the stages that pipelines have in common.
const STAGE_CACHE_BYTES: u64 = 32 << 20;

pub struct Backend {
    pub kind: v1::Backend,
    /// Changes whenever the compiler's code does.
    pub build: String,
    /// Whether a compile takes longer than a read from the shared store.
    pub is_worth_sharing: bool,
    compilers: Arc<Compilers>,
}

/// Each compiler has its own threads, so a native compile never waits behind LLVM.
struct Compilers {
    program: Arc<Program>,
    limits: Limits,
    threads: usize,
    llvm: Scheduler<LlvmWorkers>,
    /// Started by its first compile.
    native: OnceLock<Scheduler<NativeCompiler>>,
}

impl Backend {
    pub fn start_all(config: &Config, stay_warm: bool) -> anyhow::Result<[Arc<Self>; 3]> {
        let path = std::env::current_exe()?.with_file_name(LLVM_WORKER);
        let program = Arc::new(Program::open(&path).with_context(|| {
            format!("cannot use {}, which must be installed beside wavesmith", path.display())
        })?);
        let llvm_build = format!("llvm-22-{}", hex::encode(program.build_id()));
        // LLVM reads IR text for the native compiler, and stands in for it.
        let native_build = format!("native-{:.16}+{llvm_build}", wavesmith_native::BUILD);

        let (workers, threads) = (&config.workers, config.workers.count.get());
        let limits = Limits { time: workers.time_limit, memory: workers.memory_limit.as_u64() };
        let runners = (0..threads).map(|_| LlvmWorkers::new(program.clone(), limits)).collect();
        let llvm = Scheduler::start(runners, stay_warm);
        let compilers =
            Arc::new(Compilers { program, limits, threads, llvm, native: OnceLock::new() });
        use v1::Backend::{Fastest, Llvm, Native};
        Ok([(Llvm, llvm_build), (Native, native_build.clone()), (Fastest, native_build)].map(
            |(kind, build)| {
                Arc::new(Self {
                    kind,
                    build,
                    is_worth_sharing: kind == Llvm,
                    compilers: compilers.clone(),
                })
            },
        ))
    }

    /// Also says which compiler had the last word.
    pub async fn run(
        &self,
        work: Work,
        demand: Arc<Demand>,
    ) -> Result<(Report, v1::Backend), Error> {
        let gpu = work.options.gpu;
        let (report, compiler) = match self.kind {
            v1::Backend::Llvm => (self.compilers.llvm.run(work, demand).await?, self.kind),
            _ => {
                let native = self.compilers.native().run(work.clone(), demand.clone()).await?;
                match &native.result {
                    Err(error)
                        if self.kind == v1::Backend::Fastest
                            && error.cause != Cause::Unavailable =>
                    {
                        counter!(FALLBACKS, "cause" => error.cause.name(), "gpu" => gpu.name())
                            .increment(1);
                        let llvm = self.compilers.llvm.run(work, demand).await?;
                        (
                            Report { elapsed: native.elapsed + llvm.elapsed, ..llvm },
                            v1::Backend::Llvm,
                        )
                    }
                    _ => (native, v1::Backend::Native),
                }
            }
        };
        if matches!(report.result, Ok(Outcome::Code(_))) {
            histogram!(COMPILE_SECONDS, "backend" => compiler.name(), "gpu" => gpu.name())
                .record(report.elapsed);
        }
        Ok((report, compiler))
    }

    /// Fails if the first queue that a source of this size would meet is full.
    pub fn check_room(&self, tenant: &Tenant, urgency: Urgency, bytes: usize) -> Result<(), Error> {
        match (self.kind, self.compilers.native.get()) {
            (v1::Backend::Llvm, _) => self.compilers.llvm.check_room(tenant, urgency, bytes),
            (_, native) => {
                native.map_or(Ok(()), |native| native.check_room(tenant, urgency, bytes))
            }
        }
    }

    pub fn drop_abandoned(&self) {
        self.compilers.llvm.drop_abandoned();
        self.compilers.native.get().into_iter().for_each(Scheduler::drop_abandoned);
    }

    /// Starts one worker to see that it runs, and returns what its sandbox lacks.
    pub fn sandbox_gaps(&self) -> anyhow::Result<Vec<String>> {
        Ok(self.compilers.workers().for_tenant(String::new()).sandbox_gaps()?)
    }
}

impl Compilers {
    fn workers(&self) -> LlvmWorkers {
        LlvmWorkers::new(self.program.clone(), self.limits)
    }

    fn native(&self) -> &Scheduler<NativeCompiler> {
        self.native.get_or_init(|| {
            let stages = Arc::new(StageCache::new(STAGE_CACHE_BYTES));
            let runner = |_| NativeCompiler::new(self.workers(), stages.clone());
            Scheduler::start((0..self.threads).map(runner).collect(), false)
        })
    }
}
