//! Whole pipelines from SPIR-V, taking turns with RADV and its compiler, ACO.

mod fixed_state;
mod plot;
mod report;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use wavesmith_client::Client;
use wavesmith_client::v1::{CompileRequest, Origin, SpirvPipeline, Stage};
use wavesmith_core::{Error, WaveSize};
use wavesmith_driver::{Driver, Executable, Job};
use wavesmith_fossilize::{Archive, Id};
use wavesmith_loadtest::{Server, micros};
use wavesmith_worker::{Limits, Program, Worker};

#[derive(clap::Args)]
pub struct Args {
    /// Fossilize archives [default: those in the corpus's folder foz]
    archives: Vec<PathBuf>,
    #[arg(long, value_delimiter = ',', default_value = "navi21,navi31,gfx1201")]
    gpu: Vec<String>,
    /// The folder that `wavesmith driver add` registered Mesa in
    #[arg(long, env = "WAVESMITH_DRIVERS_DIR", value_name = "DIR")]
    drivers: PathBuf,
    /// Keep each pipeline's best of this many turns
    #[arg(long, default_value_t = 2)]
    rounds: usize,
    /// Plot the first GPU's times in this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Write a line of JSON for each pipeline to this file
    #[arg(long, value_name = "FILE")]
    jsonl: Option<PathBuf>,
}

/// A pipeline that both sides compile. Times are in microseconds.
struct Sample {
    name: String,
    radv: f64,
    ours: f64,
    /// As the client sees it, with nothing reused or stored.
    through_socket: f64,
    /// A lookup and then an upload, on a server that has stored every earlier pipeline.
    first_request: Option<f64>,
    stages: Vec<(Stage, Executable)>,
}

/// One GPU's results.
struct Run {
    gpu: String,
    samples: Vec<Sample>,
    /// How many pipelines were left out, by who refused them and why.
    refusals: BTreeMap<String, usize>,
}

struct Sides {
    radv: Worker,
    client: Client,
    gpu: String,
    rounds: usize,
}

pub async fn run(corpus: &Path, every: usize, args: Args) -> anyhow::Result<()> {
    let mut paths = args.archives;
    if paths.is_empty() {
        let folder = corpus.join("foz");
        let entries = std::fs::read_dir(&folder).with_context(|| folder.display().to_string())?;
        paths = entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
        paths.sort();
    }
    let archives: Vec<_> =
        paths.iter().map(|path| Archive::open(path)).collect::<Result<_, _>>()?;
    let (drivers, mut runs, mut about) = (Driver::read_all(&args.drivers).0, Vec::new(), "");
    for gpu in args.gpu {
        let (driver, known_as) = Driver::choose(&drivers, "", &gpu)?;
        about = &driver.description.about;
        let server = Server::start("workers.count = 1")?;
        let (radv, client) = (radv_worker(driver, known_as)?, Client::new(server.config())?);
        let mut sides = Sides { radv, client, gpu: gpu.clone(), rounds: args.rounds };
        let mut run = Run { gpu, samples: Vec::new(), refusals: BTreeMap::new() };
        let pipelines = archives.iter().flat_map(|each| each.pipelines().map(move |id| (each, id)));
        for (archive, id) in pipelines.step_by(every) {
            match sides.compare(archive, id).await {
                Ok(sample) => run.samples.push(sample),
                Err(error) => *run.refusals.entry(error.message).or_default() += 1,
            }
        }
        anyhow::ensure!(!run.samples.is_empty(), "nothing compiled: {:?}", run.refusals);
        runs.push(run);
    }
    print!("{}", report::markdown(&runs, about));
    if let Some(path) = args.jsonl {
        std::fs::write(path, report::json_lines(&runs))?;
    }
    args.plot.map_or(Ok(()), |path| plot::draw(&runs[0], about, &path))
}

fn radv_worker(driver: &Driver, gpu: &str) -> anyhow::Result<Worker> {
    let mut description = driver.description.clone();
    // RADV would add culling to vertex shaders, which is work and code that ours lack.
    description.env.insert("RADV_DEBUG".into(), "nonggc".into());
    let program = Program::beside_this_one("wavesmith-driver-worker")?;
    let limits = Limits { time: Duration::from_secs(120), memory: 4 << 30 };
    Ok(description.worker(gpu, program, limits, |_| ()))
}

impl Sides {
    async fn compare(&mut self, archive: &Archive, id: Id) -> Result<Sample, Error> {
        let alone = archive.extract_with(id, Some(&fixed_state::of(archive, id)?))?;
        let mut pipeline = Archive::from_bytes(alone.clone())?.describe(id)?;
        let mut measure = || {
            // Without the object that it blames, so that like refusals are counted together.
            let by_radv = |error: Error| {
                let reason = error.message.rsplit(": ").next().unwrap_or_default();
                Error::new(error.cause, format!("RADV: {reason}"))
            };
            Job::measure(&mut self.radv, alone.clone()).map_err(by_radv)
        };
        let first = measure()?;
        let mut executables = Vec::new();
        pipeline.shaders.sort_by_key(|shader| shader.stage);
        for shader in &mut pipeline.shaders {
            let flag = shader.stage.map_or(0, |stage| stage as u32);
            let theirs = first.executables.iter().find(|each| each.stages == flag);
            shader.subgroup_size = WaveSize::from_lanes(theirs.map_or(0, |it| it.subgroup_size))?;
            executables.push(theirs.cloned());
        }
        let (pipeline, layout) = SpirvPipeline::split(pipeline);
        let request =
            CompileRequest { layout, ..CompileRequest::new(pipeline.into_source(), &self.gpu) };

        let started = Instant::now();
        let reply = self.client.compile(request.clone()).await?;
        let first_request = (reply.origin() == Origin::Miss).then(|| micros(started.elapsed()));
        let stages = reply.code.unwrap_or_default().stages.into_iter().zip(executables);
        let mut sample = Sample {
            name: id.hash.to_string(),
            radv: micros(first.elapsed),
            ours: f64::MAX,
            through_socket: f64::MAX,
            first_request,
            stages: stages.filter_map(|(ours, theirs)| Some((ours, theirs?))).collect(),
        };
        for round in 0..self.rounds {
            if round > 0 {
                sample.radv = sample.radv.min(micros(measure()?.elapsed));
            }
            // Like RADV, twice in a row.
            for _ in 0..2 {
                let afresh = CompileRequest { bypass_cache: true, ..request.clone() };
                let started = Instant::now();
                let reply = self.client.upload(afresh).await?;
                sample.through_socket = sample.through_socket.min(micros(started.elapsed()));
                sample.ours = sample.ours.min(reply.compile_us as f64);
            }
        }
        Ok(sample)
    }
}
