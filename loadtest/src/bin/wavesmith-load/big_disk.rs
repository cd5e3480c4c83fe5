//! How a start and a lookup scale with the entries on disk.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, ensure};
use futures_util::stream;
use wavesmith_client::Client;
use wavesmith_client::v1::cache_service_client::CacheServiceClient;
use wavesmith_client::v1::{
    CompileRequest, ExportRequest, ImportRequest, Origin, PurgeRequest, Query,
};
use wavesmith_loadtest::Server;

use crate::Args;
use crate::results::{Results, Sample, Times, time};
use crate::shaders::{GPU, Shaders};

const SMALL_CACHE: u64 = 1000;

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &Args, _: Shaders) -> anyhow::Result<Results> {
    let temporary = tempfile::tempdir()?;
    let folder = std::path::absolute(args.keep.as_deref().unwrap_or(temporary.path()))?;
    let (mut results, mut nodes) = (Results::default(), Vec::new());
    for (class, entries) in [("small cache", SMALL_CACHE), ("large cache", args.entries)] {
        let start = || start_on(args, &folder.join(entries.to_string()));
        let (filler, client) = start()?;
        fill(&client, entries).await?;
        drop(filler);
        let started = Instant::now();
        let (node, client) = start()?;
        ensure!(is_on_disk(&client, 0).await?, "an entry was lost");
        let ready = time(started.elapsed().as_secs_f64());
        results.notes.push(format!(
            "With {entries} entries, a node serves its first hit {ready} after its start."
        ));
        nodes.push((class, entries, client, node));
    }
    // The two take turns, so that both meet the same noise.
    let (mut random, started) = (fastrand::Rng::with_seed(4), Instant::now());
    while started.elapsed() < args.length() {
        for &(class, entries, ref client, _) in &nodes {
            let due = started.elapsed();
            ensure!(is_on_disk(client, random.u64(..entries)).await?, "an entry was lost");
            let (latency, origin) = (started.elapsed() - due, Some(Origin::Disk));
            results.samples.push(Sample { class, due, latency, origin, ..Sample::default() });
        }
    }
    let [small, large] = [0, 1].map(|index| Times::latencies(results.of(nodes[index].0)));
    let [p50, p99] = [0.5, 0.99].map(|share| large.within(share) / small.within(share));
    results.notes.push(format!(
        "A lookup in the large cache takes {p50:.2} times as long at p50, and {p99:.2} at p99."
    ));
    Ok(results)
}

fn start_on(args: &Args, folder: &Path) -> anyhow::Result<(Server, Client)> {
    let folder = serde_json::to_string(folder)?;
    let node = args.node(&format!(
        "cache = {{ dir = {folder}, memory_size = 0, disk_size = '1 TiB' }}\n\
         clients = [{{ anonymous = true, rights = ['lookup', 'compile', 'administer'] }}]"
    ))?;
    let client = Client::new(node.config())?;
    Ok((node, client))
}

fn digest(entry: u64) -> Vec<u8> {
    blake3::hash(&entry.to_le_bytes()).as_bytes().to_vec()
}

async fn is_on_disk(client: &Client, entry: u64) -> anyhow::Result<bool> {
    let query = Query { shader_digest: digest(entry).into(), ..Query::default() };
    Ok(client.lookup(&[query]).await?.remove(0)?.is_some_and(|hit| hit.origin() == Origin::Disk))
}

/// Imports one real entry under many digests, which is far quicker than as many compiles.
async fn fill(client: &Client, entries: u64) -> anyhow::Result<()> {
    if is_on_disk(client, entries - 1).await? {
        return Ok(());
    }
    let mut cache = CacheServiceClient::new(client.channel());
    let stale = PurgeRequest { min_age_seconds: Some(0), ..Default::default() };
    cache.purge(stale).await?;
    let request =
        CompileRequest::new("define amdgpu_ps float @main(float %x) { ret float %x }", GPU);
    // The write to the disk goes on behind the reply.
    while client.compile(request.clone()).await?.origin() != Origin::Disk {}
    let exported = cache.export(ExportRequest::default()).await?.into_inner().message().await?;
    let record = exported.context("the entry was not exported")?.record;
    let copy = move |entry| ImportRequest {
        record: with_digest(&record, &digest(entry)).into(),
        tenant: None,
    };
    cache.import(stream::iter((0..entries).map(copy))).await?;
    Ok(())
}

/// A record is a key, eight bytes that name the format, a checksum and a protobuf message, in which
/// a field that comes again replaces the first.
fn with_digest(record: &[u8], digest: &[u8]) -> Vec<u8> {
    const IDENTITY_WITH_A_SHADER_DIGEST: &[u8] = &[3 << 3 | 2, 34, 2 << 3 | 2, 32];
    let key = record.first_chunk().expect("a record starts with its key");
    let message = [&record[72..], IDENTITY_WITH_A_SHADER_DIGEST, digest].concat();
    [&record[..40], blake3::keyed_hash(key, &message).as_bytes(), &message].concat()
}
