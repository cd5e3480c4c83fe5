//! Resident memory while the corpus goes round a cache too small for it.

use wavesmith_client::Client;
use wavesmith_client::v1::Origin;
use wavesmith_corpus::Corpus;
use wavesmith_loadtest::{Server, requests};

const PASSES: usize = 10;

pub async fn run(corpus: &Corpus) -> anyhow::Result<()> {
    let server = Server::start("cache = { memory_size = '1 MiB', disk_size = '1 MiB' }")?;
    let client = Client::new(server.config())?;
    let megabytes = || server.resident_mib_with_workers().map(|mib| mib * 1.048_576);
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let workers = client.capabilities().await?.limits.unwrap_or_default().workers;
    println!("| With {workers} workers | Resident |\n|---|---|");
    println!("| Idle, after the start | {:.0} MB |", megabytes()?);
    let (mut least, mut most, mut compiled) = (f64::MAX, 0f64, 0);
    for _ in 0..PASSES {
        for reply in client.compile_batch(requests(corpus)?).await? {
            compiled += usize::from(reply?.origin() == Origin::Miss);
        }
        let now = megabytes()?;
        (least, most) = (least.min(now), most.max(now));
    }
    println!("| Over {PASSES} passes, with {compiled} compiles | {least:.0} to {most:.0} MB |");
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    println!("| Idle again, after three seconds | {:.0} MB |", megabytes()?);
    Ok(())
}
