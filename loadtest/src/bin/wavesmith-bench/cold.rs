//! Compiles from bitcode, one module at a time, taking turns with the peers.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, ensure};
use wavesmith_client::v1::{Backend, CompileRequest, Origin};
use wavesmith_client::{Cause, Client};
use wavesmith_core::elf::Elf;
use wavesmith_corpus::{Corpus, Module};
use wavesmith_loadtest::{Server, geometric_mean, median, micros};

use crate::peers::{self, MesaWay};

/// Times are in microseconds.
struct Sample<'a> {
    module: &'a Module,
    request: CompileRequest,
    processes: f64,
    mesa: f64,
    ours: f64,
    /// If the native compiler takes the module.
    native: Option<f64>,
    is_same_code: bool,
}

pub async fn run(corpus: &Corpus, rounds: usize) -> anyhow::Result<()> {
    let server = Server::start("workers.count = 1")?;
    let client = Client::new(server.config())?;
    let mut mesa = MesaWay::build(server.folder.path())?;

    let mut samples = Vec::new();
    for module in &corpus.modules {
        if let Some(processes) = peers::opt_and_llc(module, server.folder.path())? {
            let request = CompileRequest::new(std::fs::read(module.bitcode()?)?, &module.gpu);
            samples.push(Sample {
                module,
                request,
                processes,
                mesa: f64::MAX,
                ours: f64::MAX,
                native: None,
                is_same_code: false,
            });
        }
    }
    for _ in 0..rounds {
        for sample in &mut samples {
            let (time, object) = mesa.compile(sample.module)?;
            let afresh = CompileRequest { bypass_cache: true, ..sample.request.clone() };
            let reply = client.compile(afresh.clone()).await?;
            match client.compile(CompileRequest { backend: Backend::Native.into(), ..afresh }).await
            {
                Ok(native) => {
                    sample.native =
                        Some(sample.native.unwrap_or(f64::MAX).min(native.compile_us as f64))
                }
                Err(error) => ensure!(error.cause == Cause::Unsupported, error),
            }
            sample.mesa = sample.mesa.min(time);
            sample.ours = sample.ours.min(reply.compile_us as f64);
            sample.is_same_code =
                text_of(&object)? == text_of(&reply.code.unwrap_or_default().elf)?;
        }
    }
    // True misses, through the queue, the worker, the client's checks and the cache. Every other
    // one is looked up first, as a client does that expects a hit.
    let (mut inside, mut added) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (sample, looks_up) in samples.iter().zip([false, true].into_iter().cycle()) {
        let (request, started) = (sample.request.clone(), Instant::now());
        let reply =
            if looks_up { client.compile(request).await } else { client.upload(request).await }?;
        if reply.origin() == Origin::Miss {
            added[usize::from(looks_up)].push(micros(started.elapsed()) - reply.compile_us as f64);
            inside.push(reply.compile_us as f64);
        }
    }
    ensure!(!inside.is_empty(), "stock LLVM compiled no module");

    let mean = |time: fn(&Sample<'_>) -> f64| {
        samples.iter().map(time).sum::<f64>() / samples.len() as f64 / 1e3
    };
    let (ours, mesa, processes) = (mean(|s| s.ours), mean(|s| s.mesa), mean(|s| s.processes));
    let same = samples.iter().filter(|sample| sample.is_same_code).count();
    let inside = median(inside);
    let count = samples.len();
    println!("| {count} modules | Mean time | Over our LLVM back end's |\n|---|---|---|");
    for (name, time) in [
        ("Our LLVM back end".to_owned(), ours),
        (format!("Mesa's way, with the same code for {same}"), mesa),
        ("An `opt` and an `llc` process".to_owned(), processes),
    ] {
        println!("| {name} | {time:.1} ms | {:.2} |", time / ours);
    }

    println!(
        "\n| A miss over a Unix socket | Adds | To the median compile of {:.1} ms |",
        inside / 1e3
    );
    println!("|---|---|---|");
    for (how, added) in ["Sent at once", "Looked up first"].into_iter().zip(added.map(median)) {
        println!("| {how} | {added:.0} µs | {:.1}% |", 100.0 * added / inside);
    }

    let mut by_gpu = BTreeMap::<_, Vec<_>>::new();
    for Sample { module, native, ours, .. } in &samples {
        native.inspect(|&native| {
            by_gpu.entry(&module.gpu).or_default().push((native, ours / native))
        });
    }
    println!(
        "\n| The native compiler | Modules | Time | Times as fast as our LLVM back end | At worst |"
    );
    println!("|---|---|---|---|---|");
    for (gpu, pairs) in by_gpu {
        let (times, gains): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let (count, least) = (gains.len(), gains.iter().copied().fold(f64::MAX, f64::min));
        let (time, gain) = (geometric_mean(times), geometric_mean(gains));
        println!("| {gpu} | {count} | {time:.0} µs | {gain:.0} | {least:.0} |");
    }
    Ok(())
}

fn text_of(object: &[u8]) -> anyhow::Result<&[u8]> {
    Ok(Elf::parse(object)?.section(".text").context("the object has no code")?.1)
}
