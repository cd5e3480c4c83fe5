//! Compiles from bitcode, one module at a time, taking turns with the peers.

use std::time::Instant;

use anyhow::{Context, ensure};
use wavesmith_client::Client;
use wavesmith_client::v1::{CompileRequest, Origin};
use wavesmith_core::elf::Elf;
use wavesmith_corpus::{Corpus, Module};
use wavesmith_loadtest::{Server, median, micros};

use crate::peers::{self, MesaWay};

/// Times are in microseconds.
struct Sample<'a> {
    module: &'a Module,
    request: CompileRequest,
    processes: f64,
    mesa: f64,
    ours: f64,
    is_same_code: bool,
}

pub async fn run(corpus: &Corpus, rounds: usize) -> anyhow::Result<()> {
    let server = Server::start("workers.count = 1")?;
    let client = Client::new(server.config())?;
    let mut mesa = MesaWay::build(server.folder.path())?;

    let mut samples = Vec::new();
    for module in &corpus.modules {
        if let Some(processes) = peers::opt_and_llc(module, server.folder.path())? {
            let request = wavesmith_loadtest::request(module, std::fs::read(module.bitcode()?)?);
            samples.push(Sample {
                module,
                request,
                processes,
                mesa: f64::MAX,
                ours: f64::MAX,
                is_same_code: false,
            });
        }
    }
    for _ in 0..rounds {
        for sample in &mut samples {
            let (time, object) = mesa.compile(sample.module)?;
            let reply = client
                .compile(CompileRequest { bypass_cache: true, ..sample.request.clone() })
                .await?;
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
    println!("stock LLVM compiles {} of {} modules", samples.len(), corpus.modules.len());
    println!("Wavesmith      {ours:6.2} ms a module");
    println!(
        "Mesa's way     {mesa:6.2} ms, {:.2} times as long; the same code for {same} modules",
        mesa / ours
    );
    println!("opt and llc    {processes:6.2} ms, {:.2} times as long", processes / ours);
    for (how, added) in ["a miss", "with a lookup"].into_iter().zip(added.map(median)) {
        println!(
            "{how:14} {added:6.0} us more than the median compile of {inside:.0} us: {:.1}%",
            100.0 * added / inside
        );
    }
    samples
        .iter()
        .filter(|s| !s.is_same_code)
        .for_each(|s| println!("other code: {}", s.module.text.display()));
    Ok(())
}

fn text_of(object: &[u8]) -> anyhow::Result<&[u8]> {
    Ok(Elf::parse(object)?.section(".text").context("the object has no code")?.1)
}
