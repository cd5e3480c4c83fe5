//! The registered drivers, and the workers that run them.

use std::path::PathBuf;
use std::sync::Arc;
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

/// One driver on one of its GPUs, for one tenant: what an archive does to a process stays with its
/// own tenant.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub driver: Driver,
    pub gpu: String,
    tenant: String,
    program: Arc<Program>,
}

impl Target {
    /// Changes with the driver, and with the worker that feeds it.
    pub fn build(&self) -> String {
        let both = blake3::keyed_hash(self.driver.identity.as_bytes(), self.program.build_id());
        format!("replay-{}-{}", self.driver.name, &both.to_hex()[..32])
    }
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
    scheduler: Scheduler<Processes>,
}

impl Drivers {
    pub fn new(config: &Config) -> Self {
        let limits = config.workers.limits();
        let processes = move || Processes { limits, kept: Kept::new() };
        Self {
            folder: config.drivers.folder(),
            scan: Mutex::default(),
            program: Program::beside_this_one(WORKER),
            scheduler: Scheduler::new(config.workers.count.get(), processes),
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
        Ok(Target {
            driver: driver.clone(),
            gpu: gpu.to_owned(),
            tenant: tenant.to_owned(),
            program: self.program.clone()?,
        })
    }

    pub async fn run(
        &self,
        target: Target,
        archive: Bytes,
        demand: Arc<Demand>,
    ) -> Result<Replayed, Error> {
        self.scheduler.run((target, archive), demand).await?
    }

    pub fn drop_abandoned(&self) {
        self.scheduler.drop_abandoned();
    }
}

/// One scheduler thread's workers.
struct Processes {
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
        let worker = self.kept.get_or_make(target, |Target { driver, gpu, program, .. }| {
            driver.description.worker(gpu, program.clone(), self.limits, note_restart)
        });
        Job::replay(worker, archive.into())
    }
}
