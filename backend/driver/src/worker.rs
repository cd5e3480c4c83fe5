//! The worker process: loads the driver, then turns pipelines into binaries.
//!
//! An archive records only some of the features that its program enabled, and a driver's keys may
//! depend on others: RADV's do on `smoothLines`. So each pipeline's key is taken with all of the
//! others on and with all of them off, and it is compiled once for each key that comes up.

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use wavesmith_core::Error;
use wavesmith_fossilize::{Application, Archive, Id};
use wavesmith_worker::child::{Library, serve_library};

use crate::driver::LIBRARY_VARIABLE;
use crate::job::{Answer, Job, Measured, Replayed, Variant};
use crate::replay::{Device, Entry, Features, Purpose, Replay};

/// Mesa's stand-in for the kernel driver never gets its address space back, and crashes after about
/// 500 pipelines.
const MOST_PIPELINES: usize = 300;
const MOST_DEVICES: usize = 8;

/// The `main` of a worker that [`crate::Description::worker`] started.
pub fn serve() -> ExitCode {
    serve_library(|| {
        let library = std::env::var_os(LIBRARY_VARIABLE).unwrap_or_default();
        Replayer { entry: Entry::of_driver(Path::new(&library)), devices: Vec::new(), pipelines: 0 }
    })
}

struct Replayer {
    entry: Result<Entry, Error>,
    devices: Vec<((Application, Features, Purpose), Device)>,
    pipelines: usize,
}

impl Library for Replayer {
    type Job = Job;
    type Report = Result<Answer, Error>;

    fn run(&mut self, job: Job) -> Self::Report {
        match job {
            Job::Probe => {
                let device =
                    self.device(&Application::default(), Features::All, Purpose::Binaries)?;
                device.describe().map(Answer::Probed)
            }
            Job::Replay(bytes) => self.replay(&Archive::from_bytes(bytes)?).map(Answer::Replayed),
            Job::Measure(bytes) => self.measure(&Archive::from_bytes(bytes)?).map(Answer::Measured),
        }
    }

    fn is_worn_out(&self) -> bool {
        self.pipelines > MOST_PIPELINES || self.devices.len() > MOST_DEVICES
    }
}

impl Replayer {
    fn replay(&mut self, archive: &Archive) -> Result<Replayed, Error> {
        let (pipeline, pipelines, applications) = contents(archive)?;
        let mut replayed = Replayed { variants: Vec::new(), elapsed: Default::default() };
        for application in &applications {
            for features in [Features::All, Features::Recorded] {
                self.pipelines += pipelines;
                let device = self.device(application, features, Purpose::Binaries)?;
                let variant = add_variant(device, archive, pipeline, &mut replayed)?;
                let names = (application.name.clone(), application.engine.clone());
                if let Some(variant) = variant.filter(|v| !v.applications.contains(&names)) {
                    variant.applications.push(names);
                }
            }
        }
        Ok(replayed)
    }

    fn measure(&mut self, archive: &Archive) -> Result<Measured, Error> {
        let (pipeline, pipelines, applications) = contents(archive)?;
        self.pipelines += 2 * pipelines;
        // Other features add code that the program never asked for, such as for smooth lines.
        let device = self.device(&applications[0], Features::Recorded, Purpose::Statistics)?;
        let mut replay = Replay::new(device, archive);
        let prepared = replay.prepare(pipeline)?;
        // Statistics take time to gather, and their compile warms the CPU's caches for the timed one.
        let executables = replay.executables(prepared)?;
        Ok(Measured { elapsed: replay.create(prepared)?.elapsed, executables })
    }

    fn device(
        &mut self,
        application: &Application,
        features: Features,
        purpose: Purpose,
    ) -> Result<&Device, Error> {
        let wanted = (application.clone(), features, purpose);
        let known = self.devices.iter().position(|(made_for, _)| *made_for == wanted);
        if known.is_none() {
            let entry = self.entry.as_ref().map_err(Clone::clone)?;
            self.devices.push((wanted, Device::newest(entry, application, features, purpose)?));
        }
        Ok(&self.devices[known.unwrap_or(self.devices.len() - 1)].1)
    }
}

/// The last pipeline, the number of pipelines that go into it, and at least one application.
fn contents(archive: &Archive) -> Result<(Id, usize, Vec<Application>), Error> {
    let pipeline = archive.pipelines().last();
    let pipeline = pipeline.ok_or_else(|| Error::invalid("the archive holds no pipeline"))?;
    let pipelines = archive.closure(pipeline)?.iter().filter(|id| id.tag.is_pipeline()).count();
    let applications = archive.applications_of(pipeline).into_iter();
    let mut applications =
        applications.map(|hash| archive.application(hash)).collect::<Result<Vec<_>, _>>()?;
    if applications.is_empty() {
        applications.push(Application::default());
    }
    Ok((pipeline, pipelines, applications))
}

/// Returns the variant for this device's keys, and compiles it if it is new.
fn add_variant<'a>(
    device: &Device,
    archive: &Archive,
    pipeline: Id,
    Replayed { variants, elapsed }: &'a mut Replayed,
) -> Result<Option<&'a mut Variant>, Error> {
    let mut replay = Replay::new(device, archive);
    let prepared = replay.prepare(pipeline)?;
    let Some(keys) = replay.keys(prepared)? else { return Ok(None) };
    let [global_key, pipeline_key] = keys.map(|key| key.as_bytes().to_vec());
    let is_same = |v: &Variant| v.global_key == global_key && v.pipeline_key == pipeline_key;
    if let Some(index) = variants.iter().position(is_same) {
        return Ok(variants.get_mut(index));
    }
    let started = Instant::now();
    let binaries = replay.capture(prepared)?;
    *elapsed = started.elapsed().max(*elapsed);
    if binaries.is_empty() {
        return Ok(None);
    }
    variants.push(Variant { global_key, pipeline_key, binaries, applications: Vec::new() });
    Ok(variants.last_mut())
}
