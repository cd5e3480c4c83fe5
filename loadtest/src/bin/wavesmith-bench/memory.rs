//! Resident memory while the corpus goes round a cache too small for it.

use wavesmith_client::Client;
use wavesmith_client::v1::Origin;
use wavesmith_corpus::Corpus;
use wavesmith_loadtest::Server;

const PASSES: usize = 10;

pub async fn run(corpus: &Corpus) -> anyhow::Result<()> {
    let server = Server::start("cache = { memory_size = '1 MiB', disk_size = '1 MiB' }")?;
    let client = Client::new(server.config())?;
    let megabytes = || server.resident_bytes().map(|bytes| bytes as f64 / 1e6);
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let workers = client.capabilities().await?.limits.unwrap_or_default().workers;
    println!("idle with {workers} workers: {:.0} MB", megabytes()?);
    for pass in 1..=PASSES {
        let requests = corpus
            .modules
            .iter()
            .map(|module| Ok(wavesmith_loadtest::request(module, std::fs::read(&module.text)?)));
        let mut compiled = 0;
        for reply in client.compile_batch(requests.collect::<anyhow::Result<_>>()?).await? {
            compiled += usize::from(reply?.origin() == Origin::Miss);
        }
        println!(
            "pass {pass:2}: {:.0} MB, {compiled} of {} compiled",
            megabytes()?,
            corpus.modules.len()
        );
    }
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    println!("idle again: {:.0} MB", megabytes()?);
    Ok(())
}
