//! Compiles many files at once and reports on each, for `compile` and `warm`.

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use wavesmith_core::Error;
use wavesmith_proto::v1::{CompileRequest, CompileResponse, Stage};

use super::progress::Progress;
use super::session::Session;
use super::{inputs, session};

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
}

pub struct Item {
    pub file: PathBuf,
    pub gpu: Result<String, Error>,
    pub output: Option<PathBuf>,
}

/// Goes on after a failed item, and fails at the end.
pub async fn run(
    items: Vec<Item>,
    template: CompileRequest,
    args: Args,
    service: session::Args,
) -> anyhow::Result<ExitCode> {
    let session = Arc::new(service.open(args.jobs, items.len())?);
    let jobs = args.jobs.map(NonZeroUsize::get).or(session.workers()).unwrap_or(JOBS_WITH_A_SERVER);
    let mut progress = Progress::new(items.len());
    let work = stream::iter(items).enumerate().map(|(index, item)| {
        let (session, template) = (session.clone(), template.clone());
        tokio::spawn(async move { (index, compile(&session, item, template).await) })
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
                Ok(reply) => progress.succeeded(reply.origin()),
                Err(error) => progress.failed(&outcome.input, error),
            }
        }
    }
    session.finish().await;
    Ok(progress.finish())
}

struct Outcome {
    input: String,
    latency: Duration,
    /// Without its ELF, which is written out or dropped at once.
    result: Result<CompileResponse, Error>,
}

async fn compile(session: &Session, item: Item, mut request: CompileRequest) -> Outcome {
    let (input, mut latency) = (item.file.display().to_string(), Duration::ZERO);
    let result = async {
        request.options.get_or_insert_default().gpu = item.gpu?;
        let request =
            CompileRequest { source: inputs::read(&item.file)?, label: input.clone(), ..request };
        let started = Instant::now();
        let reply = session.compile(request).await;
        latency = started.elapsed();
        let mut reply = reply?;
        let elf = std::mem::take(&mut reply.code.get_or_insert_default().elf);
        if let Some(path) = item.output {
            let unwritten =
                |error| Error::internal(format!("cannot write {}: {error}", path.display()));
            std::fs::write(&path, elf).map_err(unwritten)?;
        }
        Ok(reply)
    };
    let result = result.await;
    Outcome { input, latency, result }
}

impl Outcome {
    fn to_json(&self) -> Value {
        let latency_us = self.latency.as_micros() as u64;
        match &self.result {
            Ok(reply) => json!({
                "input": self.input,
                "gpu": reply.code.as_ref().map(|code| &code.gpu),
                "status": "ok",
                "key": hex::encode(&reply.key),
                "backend": reply.backend().name(),
                "cache": reply.origin().name(),
                "compile_us": reply.compile_us,
                "latency_us": latency_us,
                "stages": reply.code.iter().flat_map(|code| &code.stages).map(stage_json).collect::<Value>(),
            }),
            Err(error) => json!({
                "input": self.input,
                "status": error.cause.name(),
                "error": error.to_string(),
                "latency_us": latency_us,
            }),
        }
    }
}

fn stage_json(stage: &Stage) -> Value {
    json!({
        "stage": stage.kind().name(),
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
    })
}
