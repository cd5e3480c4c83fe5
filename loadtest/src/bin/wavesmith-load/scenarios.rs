//! The traffic that a farm meets. Each scenario runs against `--server`, or a node of its own.

use std::time::{Duration, Instant};

use wavesmith_client::Config;
use wavesmith_client::v1::Origin;
use wavesmith_loadtest::Server;

use crate::Args;
use crate::generator::{Call, Generator, Manner, arrivals, skewed};
use crate::results::{Results, Sample, Times, time};
use crate::shaders::Shaders;

/// Numbers from here on are shaders that no game has.
const NEW: u64 = 1 << 32;
const SHADERS_FOR_EACH_PLAYER: u32 = 40;
const FRAME: Duration = Duration::from_micros(16_667);
/// Seldom enough that one rarely queues behind another.
const MISS_INTERVAL: Duration = Duration::from_millis(500);

/// The node, if there is one, lives as long as the result.
fn connect(
    args: &Args,
    shaders: Shaders,
    settings: &str,
) -> anyhow::Result<(Generator, Option<Server>)> {
    if let Some(server) = &args.server {
        return Ok((Generator::new(args, Config::for_server(server)?, shaders)?, None));
    }
    let node = args.node(settings)?;
    Ok((Generator::new(args, node.config(), shaders)?, Some(node)))
}

pub fn game_start(args: &Args, shaders: Shaders) -> anyhow::Result<Results> {
    let (generator, _node) = connect(args, shaders, "")?;
    let client = generator.warm(0..0)?;
    for (class, share) in [("first start", 0.9), ("second start", 0.1)] {
        let call = Call::new(class, &client, Manner::Player);
        let due = |shader| args.length().mul_f64(share * shader as f64 / args.shaders as f64);
        generator.open_loop((0..args.shaders).map(|shader| (due(shader), call.of(shader))));
    }
    Ok(generator.results())
}

pub fn patch_day(args: &Args, shaders: Shaders) -> anyhow::Result<Results> {
    let (generator, _node) = connect(args, shaders, "")?;
    let is_patched = |shader: u64| shader % 5 == 1;
    let (mut calls, mut wanted) = (Vec::new(), skewed(args.shaders));
    for player in 0..args.players {
        let (client, arrival) = (generator.client()?, args.length() * player / args.players);
        for (frame, shader) in (0..SHADERS_FOR_EACH_PLAYER).zip(&mut wanted) {
            let class = if is_patched(shader) { "patched shader" } else { "unchanged shader" };
            calls.push((
                arrival + FRAME * frame,
                Call::new(class, &client, Manner::Player).of(shader),
            ));
        }
    }
    calls.sort_by_key(|(due, _)| *due);
    let patched = calls.iter().map(|(_, call)| call.shader).filter(|&shader| is_patched(shader));
    let patched = patched.collect::<std::collections::HashSet<_>>().len();
    generator.warm((0..args.shaders).filter(|&shader| !is_patched(shader)))?;
    // Players stay connected to the end.
    generator.open_loop(calls.iter().cloned());
    let mut results = generator.results();
    let (players, compiles) = (args.players, results.compiles());
    results.notes.push(format!(
        "{players} players met {patched} new shaders, and caused {compiles} compiles."
    ));
    Ok(results)
}

pub fn nightly(args: &Args, shaders: Shaders) -> anyhow::Result<Results> {
    let (generator, _node) =
        connect(args, shaders, &format!("workers.niceness = {}", args.niceness))?;
    let (client, half) = (generator.warm(0..args.shaders)?, args.length() / 2);
    let hits = |class| {
        let call = Call::new(class, &client, Manner::Player);
        arrivals(args.rate.into(), half)
            .zip(skewed(args.shaders).map(move |shader| call.of(shader)))
    };
    generator.open_loop(hits("hit, idle"));

    let miss = Call::new("interactive miss", &client, Manner::Player);
    let misses = (1..).map(|number| (MISS_INTERVAL * number, miss.of(NEW + u64::from(number))));
    let mut calls: Vec<_> =
        misses.take_while(|(due, _)| *due < half).chain(hits("hit, busy")).collect();
    calls.sort_by_key(|(due, _)| *due);
    let workers =
        generator.runtime.block_on(client.capabilities())?.limits.unwrap_or_default().workers;
    let end = Instant::now() + half;
    let work = (2 * NEW..).take_while(move |_| Instant::now() < end);
    let job = generator.farm_job("farm job", 16 * workers as usize, work)?;
    generator.open_loop(calls);
    anyhow::ensure!(job.join().is_ok(), "the farm job panicked");

    let mut results = generator.results();
    let p99 = |class| Times::latencies(results.of(class)).within(0.99);
    let compile_time = |sample: &Sample| sample.compile_us as f64 / 1e6;
    let waits =
        Times::new(results.of(miss.class).map(|s| s.latency.as_secs_f64() - compile_time(s)));
    let compiles = Times::new(results.of("farm job").map(compile_time));
    let spread = |times: Times| {
        format!("{} at p50 and {} at most", time(times.within(0.5)), time(times.within(1.0)))
    };
    results.notes = vec![
        format!(
            "Under the farm job, the p99 of hits is {:.2} times its idle value.",
            p99("hit, busy") / p99("hit, idle")
        ),
        format!("Besides its own compile, an interactive miss takes {}.", spread(waits)),
        format!("A farm compile takes {}.", spread(compiles)),
    ];
    Ok(results)
}

pub fn soak(args: &Args, shaders: Shaders) -> anyhow::Result<Results> {
    // No entry is as small as 2 KiB.
    let (generator, node) =
        connect(args, shaders, &format!("cache.memory_size = {}", args.shaders << 11))?;
    let client = generator.warm(0..args.shaders)?;
    let [known, new] =
        ["known shader", "new shader"].map(|class| Call::new(class, &client, Manner::Player));
    let calls = (1..).zip(skewed(args.shaders)).map(|(number, shader): (u64, _)| {
        if number.is_multiple_of(500) { new.of(NEW + number / 500) } else { known.of(shader) }
    });
    let calls = arrivals(args.rate.into(), args.length()).zip(calls);
    let memory = open_loop_watching_memory(&generator, node.as_ref(), calls)?;
    let mut results = generator.results();
    let from_memory = results.samples.iter().filter(|s| s.origin == Some(Origin::Memory)).count();
    let share = 100.0 * from_memory as f64 / results.samples.len() as f64;
    results.notes.push(format!("Memory answered {share:.1}% of the requests."));
    note_memory(&mut results, memory);
    Ok(results)
}

pub fn capacity(args: &Args, shaders: Shaders) -> anyhow::Result<Results> {
    let (generator, _node) = connect(args, shaders, "")?;
    let (client, half) = (generator.warm(0..args.shaders)?, args.length() / 2);
    let hits = generator.peak_rate(
        &Call::new("hit", &client, Manner::Player),
        64,
        (0..args.shaders).cycle(),
        half,
    )?;
    let compiles =
        generator.peak_rate(&Call::new("compile", &client, Manner::Farm), 32, NEW.., half)?;
    let mut results = generator.results();
    let bytes =
        results.of("hit").map(|s| s.elf_bytes).sum::<usize>() / results.of("hit").count().max(1);
    results.notes.push(format!("{hits:.0} hits a second, of {bytes} bytes of ELF on average; {compiles:.1} compiles a second."));
    Ok(results)
}

/// Returns the node's resident MiB by the second, for as long as calls start.
pub fn open_loop_watching_memory(
    generator: &Generator,
    node: Option<&Server>,
    calls: impl Iterator<Item = (Duration, Call)>,
) -> anyhow::Result<Vec<(f64, f64)>> {
    let (mut readings, mut next) = (Vec::new(), Duration::ZERO);
    generator.open_loop(calls.inspect(|(due, _)| {
        if let Some(node) = node.filter(|_| *due >= next) {
            next = *due + Duration::from_millis(250);
            readings.push(node.resident_mib().map(|mib| (generator.now().as_secs_f64(), mib)));
        }
    }));
    readings.into_iter().collect()
}

/// The first quarter is left out, since caches and queues fill in it.
pub fn note_memory(results: &mut Results, readings: Vec<(f64, f64)>) {
    if readings.is_empty() {
        return;
    }
    let quarter = |number: usize| {
        let readings = &readings[readings.len() * (number - 1) / 4..readings.len() * number / 4];
        wavesmith_loadtest::median(readings.iter().map(|(_, mib)| *mib))
    };
    let (second, last) = (quarter(2), quarter(4));
    results.notes.push(format!(
        "The node holds {second:.1} MiB in the second quarter, and {last:.1} MiB in the last."
    ));
    results.gauges.push(("The node's resident memory, in MiB".to_owned(), readings));
}
