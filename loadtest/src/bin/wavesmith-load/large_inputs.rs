//! How time and memory grow with inputs that are very large, but within the limits.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::json;
use wavesmith_client::Client;
use wavesmith_client::v1::{Backend, CompileRequest, CompileResponse};
use wavesmith_fossilize::{Hash, Id, Tag, Writer};
use wavesmith_loadtest::{median, peak_mib, wavesmith_program};

use crate::Args;
use crate::results::{Results, time};
use crate::shaders::{GPU, Shaders, pixel_shader};

const SCALES: [usize; 3] = [1, 3, 10];
const ROUNDS: usize = 3;
/// In IR text, as in the largest real shaders.
const BYTES_FOR_EACH_OPERATION: usize = 60;

/// Seconds, and MiB.
type Cost = [f64; 2];
/// Takes an input's size in bytes.
type Measure = fn(&Args, usize) -> anyhow::Result<Cost>;

pub fn run(args: &Args, _: Shaders) -> anyhow::Result<Results> {
    let bytes = args.largest as usize * 1000;
    let subjects: [(_, Measure, _); 3] = [
        ("The service around LLVM", around_llvm, bytes),
        ("The native compiler", native, bytes),
        ("Reading an archive", read_archive, 2 * bytes),
    ];
    let mut results = Results::default();
    for (subject, measure, bytes) in subjects {
        let typical = |scale: &usize| {
            let rounds = (0..ROUNDS).map(|_| measure(args, scale * bytes));
            let rounds = rounds.collect::<anyhow::Result<Vec<_>>>().context(subject)?;
            Ok([0, 1].map(|part| median(rounds.iter().map(|cost| cost[part]))))
        };
        let costs = SCALES.iter().map(typical).collect::<anyhow::Result<Vec<Cost>>>()?;
        let each = SCALES.iter().zip(&costs).map(|(scale, [seconds, mib])| {
            format!("{} and {mib:.1} MiB for {} kB", time(*seconds), scale * bytes / 1000)
        });
        let [time, memory] = [0, 1].map(|part| costs[costs.len() - 1][part] / costs[0][part]);
        results.notes.push(format!(
            "{subject}: {}. That is {time:.1} times the time and {memory:.1} times the memory.",
            each.collect::<Vec<_>>().join(", ")
        ));
    }
    Ok(results)
}

/// A comment makes the size, since what LLVM does with it is left out anyway.
fn around_llvm(args: &Args, bytes: usize) -> anyhow::Result<Cost> {
    let source = pixel_shader(20, &mut fastrand::Rng::with_seed(5)) + &";".repeat(bytes);
    let (reply, [seconds, mib]) = first_large_request(args, CompileRequest::new(source, GPU))?;
    Ok([seconds - reply.compile_us as f64 / 1e6, mib])
}

/// From bitcode, so that LLVM takes no part.
fn native(args: &Args, bytes: usize) -> anyhow::Result<Cost> {
    let text = tempfile::NamedTempFile::new()?;
    let operations = bytes / BYTES_FOR_EACH_OPERATION;
    std::fs::write(&text, pixel_shader(operations, &mut fastrand::Rng::with_seed(5)))?;
    let bitcode = wavesmith_loadtest::run(Command::new("llvm-as-22").arg(text.path()).arg("-o=-"))?;
    let request =
        CompileRequest { backend: Backend::Native.into(), ..CompileRequest::new(bitcode, GPU) };
    Ok(first_large_request(args, request)?.1)
}

/// The time of a miss on a fresh node, and what it adds to the node's peak memory.
#[tokio::main(flavor = "current_thread")]
async fn first_large_request(
    args: &Args,
    request: CompileRequest,
) -> anyhow::Result<(CompileResponse, Cost)> {
    let node = args.node("workers.count = 1")?;
    let client = Client::new(node.config())?;
    let small = CompileRequest::new(pixel_shader(20, &mut fastrand::Rng::with_seed(6)), GPU);
    client.upload(CompileRequest { backend: request.backend, ..small }).await?;
    let (before, started) = (node.peak_mib()?, Instant::now());
    let reply = client.upload(request).await?;
    Ok((reply, [started.elapsed().as_secs_f64(), node.peak_mib()? - before]))
}

/// A whole `wavesmith compile`, which reads and cuts out every pipeline and finds no driver for it.
fn read_archive(_: &Args, bytes: usize) -> anyhow::Result<Cost> {
    // Random words take about five bytes each.
    const WORDS: usize = 1000;
    let (mut archive, mut random) = (Writer::new(), fastrand::Rng::with_seed(7));
    let count = bytes.div_ceil(5 * WORDS);
    for hash in (1..=count as u64).map(Hash) {
        archive.add_spirv(hash, &[(); WORDS].map(|()| random.u32(..)));
        let stage = json!({"module": hash.to_string(), "stage": 32, "name": "main"});
        archive.add(Id { tag: Tag::ComputePipeline, hash }, &json!({"stage": stage}));
    }
    let folder = tempfile::tempdir()?;
    let report = folder.path().join("report");
    std::fs::write(folder.path().join("large.foz"), archive.finish())?;
    let (started, mut mib) = (Instant::now(), 0.0);
    let mut process = Command::new(wavesmith_program()?)
        .args(["compile", "large.foz", "--backend", "driver", "--gpu", "navi21"])
        .args(["--no-cache", "--json"])
        .env("WAVESMITH_DRIVERS_DIR", folder.path())
        .current_dir(&folder)
        .stdout(std::fs::File::create(&report)?)
        .stderr(Stdio::null())
        .spawn()?;
    while process.try_wait()?.is_none() {
        mib = peak_mib(&process).unwrap_or(mib);
        std::thread::sleep(Duration::from_millis(1));
    }
    let (seconds, report) = (started.elapsed().as_secs_f64(), std::fs::read_to_string(report)?);
    let read = report.lines().filter(|line| line.contains("wavesmith driver add")).count();
    ensure!(read == count, "{read} of {count} pipelines were read: {report:.300}");
    Ok([seconds, mib])
}
