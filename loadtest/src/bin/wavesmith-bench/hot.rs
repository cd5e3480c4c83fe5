//! Memory hits on objects of about 6 kB over a Unix socket, with the client's checks included.

use std::time::Instant;

use anyhow::ensure;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use wavesmith_client::v1::{Origin, Query};
use wavesmith_client::{Client, query_for};
use wavesmith_corpus::Corpus;
use wavesmith_loadtest::{Server, median, micros, requests};

const OBJECT_SIZE: usize = 6000;
const BATCH_SIZE: usize = 100;
const CALLS: usize = 20_000;

pub async fn run(corpus: &Corpus) -> anyhow::Result<()> {
    let server = Server::start("")?;
    let client = Client::new(server.config())?;
    let requests = requests(corpus)?;
    let mut objects = Vec::new();
    for (request, reply) in requests.iter().zip(client.compile_batch(requests.clone()).await?) {
        objects.push((reply?.code.unwrap_or_default().elf.len(), query_for(request)));
    }
    objects.sort_by_key(|(size, _)| size.abs_diff(OBJECT_SIZE));
    // As many above the size as below it, so that their mean is near it.
    let (larger, smaller): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|(size, _)| *size >= OBJECT_SIZE);
    let pairs = larger.into_iter().zip(smaller).flat_map(<[_; 2]>::from).take(BATCH_SIZE / 2);
    let (sizes, queries): (Vec<_>, Vec<_>) =
        pairs.collect::<Vec<_>>().into_iter().cycle().take(BATCH_SIZE).unzip();
    ensure!(!queries.is_empty(), "the corpus has no objects around {OBJECT_SIZE} bytes");

    let mut health = HealthClient::new(client.channel());
    let (mut checks, mut hits, mut batches) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..CALLS {
        let started = Instant::now();
        health.check(HealthCheckRequest::default()).await?;
        checks.push(micros(started.elapsed()));
        hits.push(time_hits(&client, &queries[..1]).await?);
    }
    for _ in 0..CALLS / 20 {
        batches.push(time_hits(&client, &queries).await? / BATCH_SIZE as f64);
    }
    let (check, hit, batched) = (median(checks), median(hits), median(batches));
    let (size, mean_size) = (sizes[0], sizes.iter().sum::<usize>() / BATCH_SIZE);
    println!("| | Time | Health checks |\n|---|---|---|");
    for (name, time) in [
        ("A health check".to_owned(), check),
        (format!("A memory hit on {size} bytes"), hit),
        (format!("One of {BATCH_SIZE} in a batch, on a mean of {mean_size} bytes"), batched),
    ] {
        println!("| {name} | {time:.1} µs | {:.2} |", time / check);
    }
    Ok(())
}

async fn time_hits(client: &Client, queries: &[Query]) -> anyhow::Result<f64> {
    let started = Instant::now();
    let found = client.lookup(queries).await?;
    let time = micros(started.elapsed());
    ensure!(
        found.iter().all(|found| matches!(found, Ok(Some(hit)) if hit.origin() == Origin::Memory)),
        "a miss"
    );
    Ok(time)
}
