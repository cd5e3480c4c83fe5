//! Compiles many files at once and reports on each, for `compile` and `warm`.

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use wavesmith_core::Error;
use wavesmith_proto::is_spirv_source;
use wavesmith_proto::v1::{Backend, CompileRequest, Origin, Stage, StageKind};

use super::progress::Progress;
use super::session::Session;
use super::shader_args::Template;
use super::{archives, inputs, session};

/// Keeps a server's workers busy, and hides the round trips of its hits.
const JOBS_WITH_A_SERVER: usize = 32;

#[derive(clap::Args)]
#[group(id = "batch")]
pub struct Args {
    /// Print one line of JSON for each shader
    #[arg(long)]
    json: bool,
    /// How many shaders to work on at once [default: one for each core, or 32 with --server]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The registered driver for --backend driver [default: the newest that has the GPU]
    #[arg(long, value_name = "NAME")]
    driver: Option<String>,
}

#[derive(Clone)]
pub struct Item {
    pub file: PathBuf,
    pub gpu: Result<String, Error>,
    pub output: Option<PathBuf>,
    /// Which part of `file` this is, if that is an archive.
    pub pipeline: Option<archives::Pipeline>,
}

/// What every back end reports of a success.
pub struct Done {
    pub gpu: String,
    pub key: Bytes,
    pub backend: Backend,
    pub origin: Origin,
    pub compile_us: u64,
    /// More members for the line of JSON.
    pub details: Value,
    /// Written out or dropped at once.
    pub output: Option<Bytes>,
}

pub struct Ended {
    pub status: ExitCode,
    /// To a cache inside this process.
    pub failed_writes: usize,
}

/// Goes on after a failed item, and fails at the end.
pub async fn run(
    items: Vec<Item>,
    mut template: Template,
    args: Args,
    service: session::Args,
) -> anyhow::Result<Ended> {
    if args.driver.is_some() && template.request.backend() == Backend::Unspecified {
        template.request.set_backend(Backend::Driver);
    }
    let items = archives::expand(items, template.request.backend());
    let session = Arc::new(service.open(args.jobs, items.len())?);
    let jobs = args.jobs.map(NonZeroUsize::get).or(session.workers()).unwrap_or(JOBS_WITH_A_SERVER);
    let has_many_gpus = items.iter().any(|item| item.gpu != items[0].gpu);
    let mut progress = Progress::new(items.len());
    let work = stream::iter(items).enumerate().map(|(index, item)| {
        let (session, template) = (session.clone(), template.clone());
        let driver = args.driver.clone().unwrap_or_default();
        tokio::spawn(async move { (index, compile(&session, item, template, driver).await) })
    });
    // Shaders finish in any order, and are reported in the order given.
    let (mut work, mut finished, mut next) = (work.buffer_unordered(jobs), HashMap::new(), 0);
    while let Some(done) = work.next().await {
        let (index, outcome) = done?;
        finished.insert(index, outcome);
        while let Some(outcome) = finished.remove(&next) {
            next += 1;
            if args.json {
                progress.above(|| writeln!(std::io::stdout(), "{}", outcome.to_json()))?;
            }
            match &outcome.result {
                Ok(done) => progress.succeeded(done.origin),
                Err(error) => progress.failed(&outcome.name(has_many_gpus), error),
            }
        }
    }
    Ok(Ended { failed_writes: session.finish().await, status: progress.finish() })
}

struct Outcome {
    input: String,
    pipeline: Option<String>,
    gpu: Option<String>,
    latency: Duration,
    result: Result<Done, Error>,
}

async fn compile(session: &Session, item: Item, template: Template, driver: String) -> Outcome {
    let Item { file, gpu, output, pipeline } = item;
    let (input, mut latency) = (file.display().to_string(), Duration::ZERO);
    let result = async {
        let gpu = gpu.clone()?;
        let source = if pipeline.is_some() { Bytes::new() } else { inputs::read(&file)? };
        let request = CompileRequest { label: input.clone(), ..template.with_source(source, gpu)? };
        let mut done = match &pipeline {
            Some(pipeline) if request.backend() == Backend::Driver => {
                pipeline.replay(session, request, driver, output.is_some(), &mut latency).await?
            }
            Some(pipeline) => {
                compile_shader(session, pipeline.complete(request)?, &mut latency).await?
            }
            None => compile_shader(session, request, &mut latency).await?,
        };
        if let Some((bytes, path)) = done.output.take().zip(output) {
            let unwritten =
                |error| Error::internal(format!("cannot write {}: {error}", path.display()));
            std::fs::write(&path, bytes).map_err(unwritten)?;
        }
        Ok(done)
    };
    let result = result.await;
    let pipeline = pipeline.map(|pipeline| pipeline.id.hash.to_string());
    Outcome { input, pipeline, gpu: gpu.ok(), latency, result }
}

async fn compile_shader(
    session: &Session,
    request: CompileRequest,
    latency: &mut Duration,
) -> Result<Done, Error> {
    let (is_spirv, started) = (is_spirv_source(&request.source), Instant::now());
    let reply = session.compile(request).await;
    *latency = started.elapsed();
    let reply = reply?;
    let (backend, origin, code) = (reply.backend(), reply.origin(), reply.code.unwrap_or_default());
    Ok(Done {
        details: json!({"stages": code.stages.iter().map(|stage| stage_json(stage, is_spirv)).collect::<Value>()}),
        gpu: code.gpu,
        key: reply.key,
        backend,
        origin,
        compile_us: reply.compile_us,
        output: Some(code.elf),
    })
}

impl Outcome {
    fn name(&self, has_many_gpus: bool) -> String {
        match (&self.pipeline, &self.gpu) {
            (Some(pipeline), Some(gpu)) => format!("{}, pipeline {pipeline} on {gpu}", self.input),
            (None, Some(gpu)) if has_many_gpus => format!("on {gpu}, {}", self.input),
            _ => self.input.clone(),
        }
    }

    fn to_json(&self) -> Value {
        let latency_us = self.latency.as_micros() as u64;
        let (common, details) = match &self.result {
            Ok(done) => (
                json!({
                    "gpu": done.gpu,
                    "status": "ok",
                    "key": hex::encode(&done.key),
                    "backend": done.backend.name(),
                    "cache": done.origin.name(),
                    "compile_us": done.compile_us,
                    "latency_us": latency_us,
                }),
                &done.details,
            ),
            Err(error) => (
                json!({
                    "gpu": self.gpu,
                    "status": error.cause.name(),
                    "error": error.to_string(),
                    "latency_us": latency_us,
                }),
                &Value::Null,
            ),
        };
        let names = json!({"input": self.input, "pipeline": self.pipeline});
        let members = [&names, &common, details].into_iter().filter_map(Value::as_object).flatten();
        members
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, value.clone()))
            .collect()
    }
}

fn stage_json(stage: &Stage, is_spirv: bool) -> Value {
    // SPIR-V's stages go by Vulkan's names, as a driver's do.
    let name = match stage.kind() {
        StageKind::Gs if is_spirv => "vs".to_owned(),
        StageKind::Ps if is_spirv => "fs".to_owned(),
        kind => kind.name(),
    };
    json!({
        "stage": name,
        "wave_size": stage.wave_size,
        "vgprs": stage.vgprs,
        "sgprs": stage.sgprs,
        "instructions": stage.instructions,
        "code_size": stage.code_size,
        "lds_size": stage.lds_size,
        "scratch_size": stage.scratch_size,
        "spilled_vgprs": stage.spilled_vgprs,
        "spilled_sgprs": stage.spilled_sgprs,
        "waves_per_simd": stage.waves_per_simd,
        "entry_point": stage.entry_point,
        "rsrc1": stage.rsrc1,
        "rsrc2": stage.rsrc2,
        "rsrc3": stage.rsrc3,
        "user_data": stage.user_data.iter().map(ToString::to_string).collect::<Value>(),
    })
}
