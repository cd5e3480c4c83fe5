//! Stands in for a game: creates an archive's pipelines through the real Vulkan loader and whatever
//! layers are on, and says what the driver had to compile.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wavesmith_core::Error;
use wavesmith_fossilize::{Application, Archive, Hash, Id};

use crate::Binary;
use crate::driver::unusable;
use crate::replay::{Device, Entry, Features, Purpose, Replay, Timing};

/// The first argument that makes the worker's program play. The second is a [`Script`] as JSON.
pub const COMMAND: &str = "play";

#[derive(Serialize, Deserialize)]
pub struct Script {
    pub archive: PathBuf,
    /// Use the recorded Vulkan version and features, and no others.
    pub as_recorded: bool,
    /// Time only the driver's own calls for binaries, which are kept in this folder.
    pub bare: Option<PathBuf>,
    /// Between the device and the first pipeline.
    pub wait: Duration,
    /// From the start of one pipeline to the start of the next.
    pub pace: Duration,
    /// Play one pipeline in this many.
    pub every: NonZeroUsize,
}

/// Prints one line of JSON for each pipeline.
pub fn main(script: &str) -> ExitCode {
    let played =
        serde_json::from_str(script).map_err(Error::invalid).and_then(|script| play(&script));
    match played {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "wavesmith: {}", error.message.escape_debug());
            ExitCode::FAILURE
        }
    }
}

fn play(script: &Script) -> Result<bool, Error> {
    let archive = Archive::open(&script.archive).map_err(unusable(&script.archive))?;
    let entry = Entry::of_loader()?;
    let mut groups: Vec<(Option<Hash>, Vec<Id>)> = Vec::new();
    for pipeline in archive.pipelines().step_by(script.every.get()) {
        let maker = archive.applications_of(pipeline).first().copied();
        match groups.iter_mut().find(|group| group.0 == maker) {
            Some(group) => group.1.push(pipeline),
            None => groups.push((maker, vec![pipeline])),
        }
    }
    let mut is_all_well = true;
    for (maker, pipelines) in groups {
        let application =
            maker.map(|hash| archive.application(hash)).transpose()?.unwrap_or_default();
        let results = script.run(&entry, &archive, &application, &pipelines)?;
        for (pipeline, result) in pipelines.iter().zip(results) {
            is_all_well &= result.is_ok();
            match writeln!(std::io::stdout(), "{}", script.line(*pipeline, result)) {
                // The reader has seen enough.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(false),
                written => written.map_err(Error::internal)?,
            }
        }
    }
    Ok(is_all_well)
}

/// A later run finds the files, and so starts as cold as a game does: compiling leaves a warm heap.
fn load_or_capture(
    folder: &Path,
    device: &Device,
    archive: &Archive,
    pipelines: &[Id],
) -> Result<HashMap<Id, Vec<Binary>>, Error> {
    std::fs::create_dir_all(folder).map_err(unusable(folder))?;
    let (mut replay, mut stored) = (Replay::new(device, archive), HashMap::new());
    for &id in pipelines {
        let Ok(prepared) = replay.prepare(id) else { continue };
        let Some([global_key, key]) = replay.keys(prepared)? else { continue };
        let name = blake3::hash(&[global_key.as_bytes(), key.as_bytes()].concat());
        let path = folder.join(name.to_string());
        if !path.exists() {
            let bytes = postcard::to_stdvec(&replay.capture(prepared)?).map_err(Error::internal)?;
            std::fs::write(&path, bytes).map_err(unusable(&path))?;
        }
        let bytes = std::fs::read(&path).map_err(unusable(&path))?;
        stored.insert(id, postcard::from_bytes(&bytes).map_err(unusable(&path))?);
    }
    Ok(stored)
}

impl Script {
    fn run(
        &self,
        entry: &Entry,
        archive: &Archive,
        application: &Application,
        pipelines: &[Id],
    ) -> Result<Vec<Result<Timing, Error>>, Error> {
        let features = if self.as_recorded { Features::Recorded } else { Features::All };
        let (device, stored) = match &self.bare {
            Some(folder) => {
                let device = Device::newest(entry, application, features, Purpose::Binaries)?;
                let stored = load_or_capture(folder, &device, archive, pipelines)?;
                (device, stored)
            }
            None => (Device::plain(entry, application, features)?, HashMap::new()),
        };
        let mut replay = Replay::new(&device, archive);
        // Reading the archive stays out of the timed part, but a link must wait for its libraries.
        let links = |id| {
            archive.closure(id).is_ok_and(|all| all.iter().any(|o| o.tag == id.tag && *o != id))
        };
        let early: Vec<_> =
            pipelines.iter().map(|&id| (!links(id)).then(|| replay.prepare(id))).collect();
        sleep(self.wait);
        let create = |(&id, prepared): (&Id, Option<Result<_, Error>>)| {
            let started = Instant::now();
            let prepared = prepared.unwrap_or_else(|| replay.prepare(id))?;
            let timing = match stored.get(&id) {
                Some(binaries) => replay.create_from(prepared, binaries),
                None => replay.create(prepared),
            };
            sleep(self.pace.saturating_sub(started.elapsed()));
            timing
        };
        Ok(pipelines.iter().zip(early).map(create).collect())
    }

    fn line(&self, pipeline: Id, result: Result<Timing, Error>) -> Value {
        let (input, pipeline) = (self.archive.to_string_lossy(), pipeline.hash.to_string());
        let microseconds = |time: Duration| time.as_nanos() as f64 / 1000.0;
        match result {
            Ok(Timing { elapsed, feedback }) => json!({
                "input": input,
                "pipeline": pipeline,
                "status": "ok",
                "compiled": feedback.is_some(),
                "compile_us": microseconds(feedback.unwrap_or_default()),
                "latency_us": microseconds(elapsed),
            }),
            Err(error) => {
                json!({"input": input, "pipeline": pipeline, "status": error.cause.name(), "error": error.message})
            }
        }
    }
}
