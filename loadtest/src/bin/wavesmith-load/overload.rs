//! A node with ten times the work that it can do.

use anyhow::{Context, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use wavesmith_loadtest::Server;

use crate::Args;
use crate::generator::{Call, Generator, Manner, arrivals};
use crate::results::Results;
use crate::scenarios::{note_memory, open_loop_watching_memory};
use crate::shaders::Shaders;

/// The memory cache is small, so that its filling cannot hide a leak.
const SETTINGS: &str = "workers.count = 1\ncache.memory_size = '1 MiB'\nlimits.queue_length = 128";

/// The node gets a core to itself, and pays for its refusals there. The generator has the others.
pub fn run(args: &Args, shaders: Shaders) -> anyhow::Result<Results> {
    let all = sched_getaffinity(None)?;
    ensure!(all.count() > 1, "it needs two cores");
    let first = (0..CpuSet::MAX_CPU).find(|&core| all.is_set(core)).context("there is no core")?;
    let (mut one, mut others) = (CpuSet::new(), all);
    one.set(first);
    others.unset(first);
    sched_setaffinity(None, &one)?;
    let node = args.node(SETTINGS)?;
    sched_setaffinity(None, &others)?;
    let results = measure(args, &node, shaders.typical());
    sched_setaffinity(None, &all)?;
    results
}

fn measure(args: &Args, node: &Server, shaders: Shaders) -> anyhow::Result<Results> {
    let generator = Generator::new(args, node.config(), shaders)?;
    let client = generator.warm(0..4)?;
    let [at_peak, flood] = ["compile at peak", "compile in overload"]
        .map(|class| Call::new(class, &client, Manner::NoRetry));
    let peak_rate = |first: u64| generator.peak_rate(&at_peak, 4, first.., args.length() / 4);
    let before = peak_rate(1 << 32)?;
    let (start, length) = (generator.now(), args.length());
    let calls = arrivals(10.0 * before, length).zip((2 << 32..).map(|shader| flood.of(shader)));
    let memory = open_loop_watching_memory(&generator, Some(node), calls)?;
    let peak = before.midpoint(peak_rate(3 << 32)?);

    let mut results = generator.results();
    let in_time =
        results.of(flood.class).filter(|s| !s.has_failed && s.due + s.latency < start + length);
    let rate = in_time.count() as f64 / length.as_secs_f64();
    results.notes.push(format!(
        "Offered {:.0} compiles a second, it completes {rate:.1}, which is {:.1}% of its peak of {peak:.1}.",
        10.0 * before,
        100.0 * rate / peak
    ));
    note_memory(&mut results, memory);
    Ok(results)
}
