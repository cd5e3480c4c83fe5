//! What a node spends on requests past its limits.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, ensure};
use prost::Message;
use prost::bytes::{BufMut, Bytes};
use tonic::codec::{Codec, EncodeBuf, Encoder};
use tonic_prost::{ProstCodec, ProstDecoder};
use wavesmith_client::v1::*;
use wavesmith_client::{Cause, Client};
use wavesmith_loadtest::wavesmith_program;
use wavesmith_proto::MAX_LAYOUT_ENTRIES;

use crate::Args;
use crate::results::{Results, Sample};
use crate::shaders::{GPU, Shaders};

/// Bytes of writable memory for the node, and for each of its workers.
const MEMORY_CAP: u64 = 1 << 30;
const COMPILE: &str = "/wavesmith.v1.CompileService/Compile";
const LOOKUP: &str = "/wavesmith.v1.CompileService/Lookup";
const LOOKUP_PIPELINES: &str = "/wavesmith.v1.PipelineService/LookupPipelines";
const REPLAY: &str = "/wavesmith.v1.PipelineService/ReplayPipeline";

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &Args, _: Shaders) -> anyhow::Result<Results> {
    let mut capped = Command::new("prlimit");
    capped.arg(format!("--data={MEMORY_CAP}")).arg(wavesmith_program()?);
    let node = args.node_through(capped, "workers.count = 1")?;
    let client = Client::new(node.config())?;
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
    let source = |bytes| CompileRequest::new(vec![b' '; bytes], GPU);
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
        (
            "layout",
            COMPILE,
            CompileRequest { layout, ..CompileRequest::new("", GPU) }.encode_to_vec(),
        ),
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
