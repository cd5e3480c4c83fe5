//! What the benchmarks and the load generator share: a server to measure, shaders, and statistics.

mod server;

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use wavesmith_client::v1::CompileRequest;
use wavesmith_corpus::Corpus;

pub use server::{Server, peak_mib, wavesmith_program};

/// Runs a program that must succeed, and returns its standard output.
pub fn run(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let output =
        command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// A request for each module's text.
pub fn requests(corpus: &Corpus) -> anyhow::Result<Vec<CompileRequest>> {
    corpus
        .modules
        .iter()
        .map(|module| Ok(CompileRequest::new(module.read()?, &module.gpu)))
        .collect()
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}

pub fn geometric_mean(samples: impl IntoIterator<Item = f64>) -> f64 {
    let logarithms: Vec<_> = samples.into_iter().map(f64::ln).collect();
    (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
