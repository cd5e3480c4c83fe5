//! What a node spends on requests past its limits, and on very large ones within them.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use prost::Message;
use prost::bytes::{BufMut, Bytes};
use serde_json::json;
use tonic::codec::{Codec, EncodeBuf, Encoder};
use tonic_prost::{ProstCodec, ProstDecoder};
use wavesmith_client::v1::*;
use wavesmith_client::{Cause, Client};
use wavesmith_fossilize::{Hash, Id, Tag, Writer};
use wavesmith_loadtest::{median, run, wavesmith_program};
use wavesmith_proto::MAX_LAYOUT_ENTRIES;

use crate::Args;
use crate::node::{Node, peak_mib};
use crate::results::{Results, Sample, time};
use crate::shaders::{Shaders, pixel_shader};

const MEMORY_CAP: u64 = 1 << 30;
const COMPILE: &str = "/wavesmith.v1.CompileService/Compile";
const LOOKUP: &str = "/wavesmith.v1.CompileService/Lookup";
const LOOKUP_PIPELINES: &str = "/wavesmith.v1.PipelineService/LookupPipelines";
const REPLAY: &str = "/wavesmith.v1.PipelineService/ReplayPipeline";
const SCALES: [usize; 3] = [1, 3, 10];
const ROUNDS: usize = 3;
/// In IR text, as in the largest real shaders.
const BYTES_FOR_EACH_OPERATION: usize = 60;

#[tokio::main(flavor = "current_thread")]
pub async fn over_limit(args: &Args, _: Shaders) -> anyhow::Result<Results> {
    let node = Node::with_memory_cap(args, "workers.count = 1", MEMORY_CAP)?;
    let client = Client::new(node.config()?)?;
    let cases = cases(client.capabilities().await?.limits.unwrap_or_default());
    let (mut results, start) = (Results::default(), Instant::now());
    while results.samples.is_empty() || start.elapsed() < args.length() {
        for &(class, path, ref message) in &cases {
            let mut grpc = tonic::client::Grpc::new(client.channel());
            grpc.ready().await?;
            let (due, request) = (start.elapsed(), client.request(message.clone(), None));
            let status = grpc.unary(request, path.parse()?, Encoded).await.err();
            let latency = start.elapsed() - due;
            let error = client.explain(&status.with_context(|| format!("{class} was let in"))?);
            ensure!(error.cause == Cause::TooLarge, "{class}: {error}");
            results.samples.push(Sample { class, due, latency, ..Sample::default() });
        }
    }
    let peak = node.peak_mib()?;
    results.notes.push(format!("Times include the upload. The node held {peak:.0} MiB at most."));
    Ok(results)
}

/// A name, a call and a message for each way to pass a limit.
fn cases(limits: Limits) -> Vec<(&'static str, &'static str, Bytes)> {
    let (source_bytes, batch) = (limits.max_source_bytes as usize, limits.max_batch_size as usize);
    let source = |bytes| CompileRequest { source: vec![b' '; bytes].into(), ..on_a_gpu("") };
    let features = |features| CompileRequest {
        options: Some(Options { features, ..Options::default() }),
        ..CompileRequest::default()
    };
    let values = (0..=MAX_LAYOUT_ENTRIES).map(|name| (name.to_string(), 0)).collect();
    let layout = Some(Layout { values, ..Layout::default() });
    let queries = |count| LookupRequest { queries: vec![Query::default(); count] };
    let keys = |count| LookupPipelinesRequest {
        pipeline_keys: vec![Bytes::new(); count],
        ..LookupPipelinesRequest::default()
    };
    let archive = vec![0; source_bytes + 1].into();
    // Messages that follow each other are one message, whose lists are joined.
    let repeated = |message: Vec<u8>| message.repeat(source_bytes / message.len());
    [
        ("source", COMPILE, source(source_bytes + 1).encode_to_vec()),
        ("message", COMPILE, source(2 * source_bytes).encode_to_vec()),
        ("options", COMPILE, features(vec!["+".repeat(1 << 20)]).encode_to_vec()),
        ("layout", COMPILE, CompileRequest { layout, ..on_a_gpu("") }.encode_to_vec()),
        ("batch", LOOKUP, queries(batch + 1).encode_to_vec()),
        ("batch of keys", LOOKUP_PIPELINES, keys(batch + 1).encode_to_vec()),
        (
            "archive",
            REPLAY,
            ReplayPipelineRequest { archive, ..Default::default() }.encode_to_vec(),
        ),
        ("most queries", LOOKUP, queries(2 * MAX_LAYOUT_ENTRIES).encode_to_vec()),
        ("most keys", LOOKUP_PIPELINES, keys(8 * MAX_LAYOUT_ENTRIES).encode_to_vec()),
        ("empty queries", LOOKUP, repeated(queries(1).encode_to_vec())),
        ("empty keys", LOOKUP_PIPELINES, repeated(keys(1).encode_to_vec())),
        ("empty features", COMPILE, repeated(features(vec![String::new(); 60]).encode_to_vec())),
    ]
    .map(|(class, path, message)| (class, path, message.into()))
    .into()
}

fn on_a_gpu(source: impl Into<Bytes>) -> CompileRequest {
    let options = Some(Options { gpu: "gfx1030".to_owned(), ..Options::default() });
    CompileRequest { source: source.into(), options, ..CompileRequest::default() }
}

/// Sends a message that is bytes already, and ignores what a reply holds.
struct Encoded;

impl Codec for Encoded {
    type Encode = Bytes;
    type Decode = ();
    type Encoder = Self;
    type Decoder = ProstDecoder<()>;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstCodec::<(), ()>::new().decoder()
    }
}

impl Encoder for Encoded {
    type Item = Bytes;
    type Error = tonic::Status;

    fn encode(&mut self, message: Bytes, out: &mut EncodeBuf<'_>) -> Result<(), Self::Error> {
        out.put(message);
        Ok(())
    }
}

/// Seconds, and MiB.
type Cost = [f64; 2];
/// Takes an input's size in bytes.
type Measure = fn(&Args, usize) -> anyhow::Result<Cost>;

pub fn large_inputs(args: &Args, _: Shaders) -> anyhow::Result<Results> {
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
    let (reply, [seconds, mib]) = first_large_request(args, on_a_gpu(source))?;
    Ok([seconds - reply.compile_us as f64 / 1e6, mib])
}

/// From bitcode, so that LLVM takes no part.
fn native(args: &Args, bytes: usize) -> anyhow::Result<Cost> {
    let text = tempfile::NamedTempFile::new()?;
    let operations = bytes / BYTES_FOR_EACH_OPERATION;
    std::fs::write(&text, pixel_shader(operations, &mut fastrand::Rng::with_seed(5)))?;
    let bitcode = run(Command::new("llvm-as-22").arg(text.path()).arg("-o=-"))?;
    let request = CompileRequest { backend: Backend::Native.into(), ..on_a_gpu(bitcode) };
    Ok(first_large_request(args, request)?.1)
}

/// The time of a miss on a fresh node, and what it adds to the node's peak memory.
#[tokio::main(flavor = "current_thread")]
async fn first_large_request(
    args: &Args,
    request: CompileRequest,
) -> anyhow::Result<(CompileResponse, Cost)> {
    let node = Node::start(args, "workers.count = 1")?;
    let client = Client::new(node.config()?)?;
    let small = on_a_gpu(pixel_shader(20, &mut fastrand::Rng::with_seed(6)));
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
