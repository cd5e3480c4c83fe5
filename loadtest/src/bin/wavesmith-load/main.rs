//! An open-loop load generator. `docs/operations.md` describes its scenarios and has its figures.

mod bad_clients;
mod big_disk;
mod generator;
mod html;
mod large_inputs;
mod over_limit;
mod overload;
mod results;
mod scenarios;
mod shaders;
mod warm_scaling;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Parser, ValueEnum, value_parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wavesmith_loadtest::{Server, wavesmith_program};

use shaders::Shaders;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Puts a Wavesmith node or farm under load. Fails on a failed request, a wrong byte or a leak.
#[derive(Parser)]
#[command(name = "wavesmith-load", version)]
struct Args {
    #[arg(value_name = "SCENARIO", default_values = ["game-start", "patch-day", "nightly", "soak"])]
    scenarios: Vec<Scenario>,
    /// HOST:PORT, https://HOST:PORT or unix:PATH [default: start a node for each scenario]
    #[arg(long, value_name = "ADDRESS")]
    server: Option<String>,
    /// A folder whose llvm-ir.tar.xz has IR text in a folder for each GPU [default: generated shaders]
    #[arg(long, value_name = "DIR")]
    corpus: Option<PathBuf>,
    /// The length of each scenario
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// Requests a second, in nightly, soak and bad-clients
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    rate: u32,
    /// Shaders in the game
    #[arg(long, default_value_t = 300, value_parser = value_parser!(u64).range(1..=10_000_000))]
    shaders: u64,
    /// Players in patch-day, each with a connection
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000))]
    players: u32,
    /// Entries in the larger cache of big-disk, 4 KiB each
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1000..))]
    entries: u64,
    /// Where big-disk keeps its caches for another run [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Where large-inputs starts, in kB of IR text. Its archives are twice as large
    #[arg(long, default_value_t = 1250, value_parser = value_parser!(u64).range(1..=3000))]
    largest: u64,
    /// The node's workers.niceness in nightly, by default that of a farm's node
    #[arg(long, default_value_t = 19)]
    niceness: u8,
    /// The generator's threads
    #[arg(long, default_value = "1")]
    threads: std::num::NonZeroUsize,
    /// The HTML report to write
    #[arg(long, value_name = "FILE", default_value = "wavesmith-load.html")]
    report: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// One player starts a game that nobody has played, and then starts it again
    GameStart,
    /// Players arrive after a patch that changed a fifth of the shaders
    PatchDay,
    /// Players look shaders up, first alone and then beside a farm job that fills every worker
    Nightly,
    /// A skewed working set that is larger than the memory cache, with a trickle of new shaders
    Soak,
    /// Hits as fast as they are answered, and then compiles
    Capacity,
    /// A node on one core gets ten times the compiles that it can do
    Overload,
    /// `wavesmith warm` with one worker and with two
    WarmScaling,
    /// Lookups in a small disk cache and in a very large one
    BigDisk,
    /// Slow readers, idle connections and abandoned streams beside a player
    BadClients,
    /// Requests past each limit, to a node that may have 1 GiB of memory
    OverLimit,
    /// Inputs from the size of the largest real ones to ten times that
    LargeInputs,
}

impl Args {
    fn length(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    /// Starts a node for one scenario. Takes the text of its configuration.
    fn node(&self, settings: &str) -> anyhow::Result<Server> {
        self.node_through(Command::new(wavesmith_program()?), settings)
    }

    fn node_through(&self, command: Command, settings: &str) -> anyhow::Result<Server> {
        ensure!(self.server.is_none(), "it starts nodes of its own, so it takes no --server");
        Server::on_loopback(command, settings)
    }
}

fn main() -> anyhow::Result<ExitCode> {
    let args = Args::parse();
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let unwritable = || format!("cannot write {}", args.report.display());
    std::fs::write(&args.report, "").with_context(unwritable)?;
    let shaders = Shaders::open(args.corpus.as_deref(), args.shaders)?;
    let mut all = Vec::new();
    for scenario in &args.scenarios {
        let run = match scenario {
            Scenario::GameStart => scenarios::game_start,
            Scenario::PatchDay => scenarios::patch_day,
            Scenario::Nightly => scenarios::nightly,
            Scenario::Soak => scenarios::soak,
            Scenario::Capacity => scenarios::capacity,
            Scenario::Overload => overload::run,
            Scenario::WarmScaling => warm_scaling::run,
            Scenario::BigDisk => big_disk::run,
            Scenario::BadClients => bad_clients::run,
            Scenario::OverLimit => over_limit::run,
            Scenario::LargeInputs => large_inputs::run,
        };
        let about = scenario.to_possible_value().context("a scenario has no name")?;
        let title = format!("{}: {}", about.get_name(), about.get_help().unwrap_or_default());
        println!("{title}");
        let results = run(&args, shaders.unseen()).context(about.get_name().to_owned())?;
        println!("{results}");
        all.push((title, results));
        std::fs::write(&args.report, html::page(&all)?).with_context(unwritable)?;
    }
    println!("The report is in {}", args.report.display());
    let is_sound = all.iter().all(|(_, results)| results.faults.is_empty());
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
