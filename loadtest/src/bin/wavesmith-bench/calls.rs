//! Times calls through the blocking Rust client. `calls.c` and `calls.py` in `loadtest/benchmark`
//! take the same arguments and print the same lines.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use wavesmith_client::v1::{Backend, CompileRequest, Options};
use wavesmith_client::{Client, Config, blocking};
use wavesmith_loadtest::{median, micros};

use crate::layouts::layout;

pub const GPU: &str = "gfx1030";
const EMPTY_CALLS: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    job: Job,
    /// Shaders in each call
    batch: NonZeroUsize,
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Job {
    Llvm,
    Native,
    /// Relocatable, with another layout for each file
    Patch,
}

/// Prints each shader's origin, and its share of its call's microseconds.
pub fn run(Args { job, batch, files }: Args) -> anyhow::Result<()> {
    let client = blocking::Client::new(Config::from_env()?)?;
    let request = |(number, file)| {
        let relocatable = job == Job::Patch;
        anyhow::Ok(CompileRequest {
            source: std::fs::read(file)?.into(),
            options: Some(Options { gpu: GPU.into(), relocatable, ..Options::default() }),
            layout: relocatable.then(|| layout(number)),
            backend: if job == Job::Native { Backend::Native } else { Backend::Llvm }.into(),
            ..CompileRequest::default()
        })
    };
    let mut requests = (0..).zip(&files).map(request).peekable();
    let mut lines = String::new();
    while requests.peek().is_some() {
        let mut requests = requests.by_ref().take(batch.get()).collect::<Result<Vec<_>, _>>()?;
        let started = Instant::now();
        let replies = match batch.get() {
            1 => vec![client.compile(requests.remove(0))],
            _ => client.compile_batch(requests)?,
        };
        let share = micros(started.elapsed()) / replies.len() as f64;
        for reply in replies {
            lines += &format!("{} {share}\n", reply?.origin().name());
        }
    }
    print!("{lines}");
    Ok(())
}

/// Prints the median microseconds of a health check, which is the least that any call takes.
pub async fn run_empty() -> anyhow::Result<()> {
    let mut health = HealthClient::new(Client::new(Config::from_env()?)?.channel());
    let mut times = Vec::new();
    for _ in 0..EMPTY_CALLS {
        let started = Instant::now();
        health.check(HealthCheckRequest::default()).await?;
        times.push(micros(started.elapsed()));
    }
    println!("{}", median(times));
    Ok(())
}
