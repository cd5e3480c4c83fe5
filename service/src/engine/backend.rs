//! The back ends for LLVM IR and SPIR-V, and which compiler each of them runs.

use std::sync::Arc;

use metrics::{counter, histogram};
use wavesmith_core::{Cause, Error, Outcome, Report};
use wavesmith_native::StageCache;
use wavesmith_proto::v1;
use wavesmith_worker::{Limits, Program, Worker};

use super::runners::{LlvmWorkers, NativeCompiler, Work, note_restart};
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
    llvm: Scheduler<LlvmWorkers>,
    native: Scheduler<NativeCompiler>,
}

impl Backend {
    pub fn start_all(config: &Config, stay_warm: bool) -> anyhow::Result<[Arc<Self>; 3]> {
        let program = Program::beside_this_one(LLVM_WORKER)?;
        let llvm_build = format!("llvm-22-{}", hex::encode(program.build_id()));
        // LLVM reads IR text for the native compiler, and stands in for it.
        let native_build = format!("native-{:.16}+{llvm_build}", wavesmith_native::BUILD);

        let (limits, threads) = (config.workers.limits(), config.workers.count.get());
        let shared = program.clone();
        let workers = move || LlvmWorkers::new(shared.clone(), limits);
        let stages = Arc::new(StageCache::new(STAGE_CACHE_BYTES));
        let compilers = Arc::new(Compilers {
            program,
            llvm: Scheduler::new(threads, workers.clone()),
            native: Scheduler::new(threads, move || NativeCompiler::new(workers(), stages.clone())),
        });
        if stay_warm {
            compilers.llvm.stay_warm()?;
        }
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
                let native = self.compilers.native.run(work.clone(), demand.clone()).await?;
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
        match self.kind {
            v1::Backend::Llvm => self.compilers.llvm.check_room(tenant, urgency, bytes),
            _ => self.compilers.native.check_room(tenant, urgency, bytes),
        }
    }

    pub fn drop_abandoned(&self) {
        self.compilers.llvm.drop_abandoned();
        self.compilers.native.drop_abandoned();
    }

    /// Starts one worker to see that it runs, and returns what its sandbox lacks on this kernel.
    pub fn sandbox_gaps(&self, limits: Limits) -> Result<Vec<String>, Error> {
        Worker::new(self.compilers.program.clone(), limits, note_restart).sandbox_gaps()
    }
}
