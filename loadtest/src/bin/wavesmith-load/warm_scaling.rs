//! How `wavesmith warm` scales with its workers.

use std::process::Command;
use std::time::Instant;

use anyhow::ensure;
use wavesmith_loadtest::{median, wavesmith_program};

use crate::Args;
use crate::results::{Results, time};
use crate::shaders::Shaders;

pub fn run(args: &Args, shaders: Shaders) -> anyhow::Result<Results> {
    ensure!(args.server.is_none(), "it compiles on this machine, so it takes no --server");
    let folder = tempfile::tempdir()?;
    for shader in 0..args.shaders {
        let request = shaders.request(shader);
        let gpu = folder.path().join(request.options.unwrap_or_default().gpu);
        std::fs::create_dir_all(&gpu)?;
        std::fs::write(gpu.join(format!("{shader}.ll")), request.source)?;
    }
    let seconds_with = |workers| {
        let (cache, started) = (tempfile::tempdir()?, Instant::now());
        let mut warm = Command::new(wavesmith_program()?);
        wavesmith_loadtest::run(
            warm.arg("warm")
                .arg(folder.path())
                .args(["--jobs", workers, "--cache-dir"])
                .arg(cache.path()),
        )?;
        anyhow::Ok(started.elapsed().as_secs_f64())
    };
    let (mut rounds, started) = (Vec::new(), Instant::now());
    while rounds.is_empty() || started.elapsed() < args.length() {
        rounds.push([seconds_with("1")?, seconds_with("2")?]);
    }
    let [one, two] = [0, 1].map(|index| time(median(rounds.iter().map(|round| round[index]))));
    let (ratio, count) = (median(rounds.iter().map(|[one, two]| one / two)), rounds.len());
    let note = format!(
        "{} shaders take {one} with one worker and {two} with two: {ratio:.2} times as fast, in the median of {count} rounds.",
        args.shaders
    );
    Ok(Results { notes: vec![note], ..Results::default() })
}
