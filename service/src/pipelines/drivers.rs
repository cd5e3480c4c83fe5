//! The registered drivers, and the workers that run them.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tracing::warn;
use wavesmith_core::Error;
use wavesmith_driver::{Driver, Job, Replayed};
use wavesmith_worker::{Limits, Program, Worker};

use crate::config::Config;
use crate::engine::note_restart;
use crate::scheduler::{Demand, Kept, Runner, Scheduler};

pub const WORKER: &str = "wavesmith-driver-worker";

/// How soon a running service sees a driver that was added or upgraded.
const RESCAN_AFTER: Duration = Duration::from_secs(1);

pub fn worker_program() -> Result<Arc<Program>, Error> {
    let path = std::env::current_exe().map_err(Error::internal)?.with_file_name(WORKER);
    Program::open(&path).map(Arc::new).map_err(|error| {
        let path = path.display();
        Error::internal(format!(
            "cannot use {path}, which must be installed beside wavesmith: {error}"
        ))
    })
}

/// One driver on one of its GPUs, for one tenant: what an archive does to a process stays with its
/// own tenant.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub driver: Driver,
    pub gpu: String,
    pub tenant: String,
}

#[derive(Default)]
struct Scan {
    when: Option<Instant>,
    drivers: Vec<Driver>,
    errors: Vec<Error>,
}

pub struct Drivers {
    folder: Option<PathBuf>,
    scan: Mutex<Scan>,
    program: Result<Arc<Program>, Error>,
    limits: Limits,
    threads: usize,
    /// Started by the first replay.
    scheduler: OnceLock<Scheduler<Processes>>,
}

impl Drivers {
    pub fn new(config: &Config) -> Self {
        let workers = &config.workers;
        Self {
            folder: config.drivers.folder(),
            scan: Mutex::default(),
            program: worker_program(),
            limits: Limits { time: workers.time_limit, memory: workers.memory_limit.as_u64() },
            threads: workers.count.get(),
            scheduler: OnceLock::new(),
        }
    }

    /// A request's names only ever select among what the operator registered.
    pub fn choose(&self, driver: &str, gpu: &str, tenant: &str) -> Result<Target, Error> {
        let mut scan = self.scan.lock();
        let is_fresh = scan.when.is_some_and(|when| when.elapsed() < RESCAN_AFTER)
            && Driver::choose(&scan.drivers, driver, gpu).is_ok();
        if let Some(folder) = self.folder.as_ref().filter(|_| !is_fresh) {
            let (drivers, errors) = Driver::read_all(folder);
            for error in errors.iter().filter(|error| !scan.errors.contains(error)) {
                warn!(error = error.message, "leaving a driver out");
            }
            *scan = Scan { when: Some(Instant::now()), drivers, errors };
        }
        let (driver, gpu) = Driver::choose(&scan.drivers, driver, gpu)?;
        Ok(Target { driver: driver.clone(), gpu: gpu.to_owned(), tenant: tenant.to_owned() })
    }

    /// Changes with the driver, and with the worker that feeds it.
    pub fn build(&self, driver: &Driver) -> Result<String, Error> {
        let worker = self.program.as_ref().map_err(Clone::clone)?.build_id();
        let both = blake3::keyed_hash(driver.identity.as_bytes(), worker);
        Ok(format!("replay-{}-{}", driver.name, &both.to_hex()[..32]))
    }

    pub async fn run(
        &self,
        target: Target,
        archive: Bytes,
        demand: Arc<Demand>,
    ) -> Result<Replayed, Error> {
        let program = self.program.clone()?;
        let runner =
            |_| Processes { program: program.clone(), limits: self.limits, kept: Kept::new() };
        let start = || Scheduler::start((0..self.threads).map(runner).collect(), false);
        self.scheduler.get_or_init(start).run((target, archive), demand).await?
    }

    pub fn drop_abandoned(&self) {
        self.scheduler.get().into_iter().for_each(Scheduler::drop_abandoned);
    }
}

/// One scheduler thread's workers.
struct Processes {
    program: Arc<Program>,
    limits: Limits,
    kept: Kept<Target, Worker>,
}

impl Runner for Processes {
    type Work = (Target, Bytes);
    type Report = Result<Replayed, Error>;

    fn size((_, archive): &Self::Work) -> usize {
        archive.len()
    }

    fn run(&mut self, (target, archive): Self::Work) -> Self::Report {
        let worker = self.kept.get_or_make(target, |Target { driver, gpu, .. }| {
            driver.description.worker(gpu, self.program.clone(), self.limits, note_restart)
        });
        Job::replay(worker, archive.into())
    }
}
