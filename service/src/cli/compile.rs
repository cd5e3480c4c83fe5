//! `wavesmith compile`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use wavesmith_core::Error;
use wavesmith_proto::v1::{CompileRequest, CompileResponse, Stage};

use super::progress::Progress;
use super::session::Session;
use super::{inputs, session, shader_args};

#[derive(clap::Args)]
pub struct Args {
    /// LLVM IR as .ll or .bc files, or folders of them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// An LLVM name such as gfx1030, or a Mesa name such as navi21
    #[arg(long)]
    gpu: String,
    /// Write NAME.elf here for each input
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// Print one line of JSON for each input
    #[arg(long)]
    json: bool,
    /// Compile afresh, and store nothing
    #[arg(long)]
    no_cache: bool,
    #[command(flatten)]
    shader: shader_args::Args,
    #[command(flatten)]
    service: session::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let files = inputs::expand(&args.inputs)?;
    if let Some(folder) = &args.out_dir {
        check_output_names(&files)?;
        std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    }
    let mut template =
        CompileRequest { bypass_cache: args.no_cache, ..args.shader.into_template()? };
    template.options.get_or_insert_default().gpu = args.gpu;
    let (session, jobs) = args.service.open(files.len())?;
    let session = Arc::new(session);

    let mut progress = Progress::new(files.len());
    let work = stream::iter(files).enumerate().map(|(index, file)| {
        let (session, template, out_dir) =
            (session.clone(), template.clone(), args.out_dir.clone());
        tokio::spawn(async move { (index, compile_file(&session, file, template, out_dir).await) })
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
    result: Result<CompileResponse, Error>,
}

async fn compile_file(
    session: &Session,
    file: PathBuf,
    template: CompileRequest,
    out_dir: Option<PathBuf>,
) -> Outcome {
    let input = file.display().to_string();
    let source = inputs::read(&file);
    let started = Instant::now();
    let result = match source {
        Ok(source) => {
            session.compile(CompileRequest { source, label: input.clone(), ..template }).await
        }
        Err(error) => Err(error),
    };
    let latency = started.elapsed();
    let result = result.and_then(|mut reply| {
        let elf = std::mem::take(&mut reply.code.get_or_insert_default().elf);
        if let Some(path) = out_dir.map(|folder| folder.join(output_name(&file))) {
            let unwritten =
                |error| Error::internal(format!("cannot write {}: {error}", path.display()));
            std::fs::write(&path, elf).map_err(unwritten)?;
        }
        Ok(reply)
    });
    Outcome { input, latency, result }
}

fn output_name(file: &Path) -> OsString {
    let mut name = file.file_stem().unwrap_or_default().to_owned();
    name.push(".elf");
    name
}

/// One shader's code must not silently replace another's.
fn check_output_names(files: &[PathBuf]) -> anyhow::Result<()> {
    let mut writers = HashMap::new();
    for file in files {
        let name = output_name(file);
        if let Some(other) = writers.insert(name.clone(), file).filter(|other| *other != file) {
            bail!(
                "{} and {} would both be written as {}",
                other.display(),
                file.display(),
                name.display()
            );
        }
    }
    Ok(())
}

impl Outcome {
    fn to_json(&self) -> Value {
        let latency_us = self.latency.as_micros() as u64;
        match &self.result {
            Ok(reply) => json!({
                "input": self.input,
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
