//! Clients that stall or vanish, and whether a node is the same afterwards.

use std::any::Any;
use std::collections::VecDeque;
use std::io::Write;
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use wavesmith_client::Client;
use wavesmith_client::v1::CompileStreamRequest;
use wavesmith_client::v1::compile_service_client::CompileServiceClient;
use wavesmith_loadtest::Server;

use crate::Args;
use crate::generator::{Call, Generator, Manner, arrivals};
use crate::results::Results;
use crate::scenarios::{note_memory, open_loop_watching_memory};
use crate::shaders::Shaders;

const SETTINGS: &str = "workers.count = 1\ncache.memory_size = '1 MiB'\nlimits.idle_time = '1s'";
const WAVE_INTERVAL: Duration = Duration::from_secs(1);
/// A wave's sockets stay open for so many more waves that it is the node which must close them.
const WAVES_HELD: usize = 8;
const CLIENTS_OF_EACH_KIND: u64 = 4;
const SETTLE_TIME_LIMIT: Duration = Duration::from_secs(60);
const COUNTS: [&str; 3] = ["connections", "tasks", "descriptors"];

pub fn run(args: &Args, shaders: Shaders) -> anyhow::Result<Results> {
    let (node, shaders) = (args.node(SETTINGS)?, shaders.typical());
    let generator = Generator::new(args, node.config(), shaders.clone())?;
    let player = Call::new("a player's hit", &generator.warm(0..1)?, Manner::Player);
    let at_rest = settle(&node, |[connections, ..]| connections == 0.0)?;
    generator.warm(0..0)?;

    let (mut held, mut readings) = (VecDeque::new(), Vec::new());
    let memory = std::thread::scope(|scope| {
        let calls = arrivals(args.rate.into(), args.length()).map(|due| (due, player.of(0)));
        let playing = scope.spawn(|| open_loop_watching_memory(&generator, Some(&node), calls));
        while !playing.is_finished() {
            held.push_front(wave(&node, &shaders.unseen(), &shaders)?);
            held.truncate(WAVES_HELD);
            readings.push((generator.now().as_secs_f64(), counts(&node)?));
            sleep(WAVE_INTERVAL);
        }
        playing.join().expect("the generator does not panic")
    })?;
    let after = settle(&node, |now| now.iter().zip(at_rest).all(|(now, before)| *now <= before))?;

    let mut results = generator.results();
    results
        .notes
        .push(format!("{} bad clients came.", readings.len() as u64 * CLIENTS_OF_EACH_KIND * 5));
    note_memory(&mut results, memory);
    for (index, name) in COUNTS.into_iter().enumerate() {
        let points: Vec<_> = readings.iter().map(|(time, counts)| (*time, counts[index])).collect();
        let most = points.iter().map(|(_, count)| *count).fold(0.0, f64::max);
        let (before, after) = (at_rest[index], after[index]);
        let list = if after > before { &mut results.faults } else { &mut results.notes };
        list.push(format!("Its {name}: {before} before, {most} at most, {after} after."));
        results.gauges.push((format!("The node's {name}"), points));
    }
    Ok(results)
}

fn counts(node: &Server) -> anyhow::Result<[f64; 3]> {
    Ok([node.gauge("wavesmith_connections")?, node.gauge("wavesmith_tasks")?, node.descriptors()?])
}

fn settle(node: &Server, is_settled: impl Fn([f64; 3]) -> bool) -> anyhow::Result<[f64; 3]> {
    let started = Instant::now();
    loop {
        sleep(Duration::from_millis(100));
        let counts = counts(node)?;
        if is_settled(counts) || started.elapsed() > SETTLE_TIME_LIMIT {
            return Ok(counts);
        }
    }
}

/// Starts five kinds of bad client, and returns what keeps their sockets open. Their runtime is
/// never run again, so to the node they are processes that froze.
fn wave(node: &Server, new: &Shaders, known: &Shaders) -> anyhow::Result<Vec<Box<dyn Any>>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut held: Vec<Box<dyn Any>> = Vec::new();
    let open_stream = async |shaders: &Shaders, shader, count| {
        let request = CompileStreamRequest { id: 0, request: Some(shaders.request(shader)) };
        let requests = stream::repeat(request).take(count).chain(stream::pending());
        let mut service = CompileServiceClient::new(Client::new(node.config())?.channel());
        anyhow::Ok((service.compile_stream(requests).await?, service))
    };
    runtime.block_on(async {
        let mut abandoned = Vec::new();
        for number in 0..CLIENTS_OF_EACH_KIND {
            // One says nothing, and one stops in the middle of HTTP/2's greeting.
            for greeting in ["", "PRI * HTTP/2.0\r\n"] {
                let mut socket = TcpStream::connect(node.address.to_string())?;
                socket.write_all(greeting.as_bytes())?;
                held.push(Box::new(socket));
            }
            // One opens a stream and sends nothing, and one asks for much and reads nothing.
            held.push(Box::new(open_stream(known, 0, 0).await?));
            held.push(Box::new(open_stream(known, 0, usize::MAX).await?));
            // One gives up while its shader waits or compiles.
            abandoned.push(open_stream(new, number, 1).await?);
        }
        drop(abandoned);
        tokio::time::sleep(Duration::from_millis(100)).await;
        anyhow::Ok(())
    })?;
    held.push(Box::new(runtime));
    Ok(held)
}
