//! `wavesmith driver`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use humantime_serde::re::humantime::parse_duration;
use wavesmith_driver::install::{Debian, Installer};
use wavesmith_driver::play::{self, Script};
use wavesmith_driver::{Description, Driver};
use wavesmith_worker::Program;

use super::{printable, say, say_by_name};
use crate::config::Config;
use crate::pipelines::WORKER;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The service's settings, which may name the drivers' folder
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Register a Vulkan driver; with no path, fetch Debian's newest Mesa
    Add(Add),
    /// Show the registered drivers and their GPUs, the newest first
    List,
    /// Create an archive's pipelines as a game would, with no GPU, and say which were compiled
    Play(Play),
}

#[derive(clap::Args)]
struct Add {
    /// A folder with Mesa in it, RADV's library, or a driver's description in TOML
    path: Option<PathBuf>,
    /// What requests call it [default: the driver's own name and version]
    #[arg(long)]
    name: Option<String>,
    /// The GPUs to register [default: all that it can pretend to have]
    #[arg(long, value_name = "GPU,...", value_delimiter = ',')]
    gpu: Vec<String>,
    /// The Debian release to fetch from
    #[arg(long, default_value = Debian::NEWEST_SUITE, conflicts_with = "path")]
    suite: String,
    /// The Debian mirror [default: the one that apt uses]
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    mirror: Option<String>,
    /// More Debian packages to unpack beside Mesa
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', conflicts_with = "path")]
    package: Vec<String>,
}

#[derive(clap::Args)]
struct Play {
    /// A Fossilize archive (.foz)
    archive: PathBuf,
    /// The GPU that the driver pretends to have, as `driver list` shows it
    #[arg(long)]
    gpu: String,
    /// The registered driver [default: the newest that has the GPU]
    #[arg(long, value_name = "NAME")]
    driver: Option<String>,
    /// Use only the recorded Vulkan version and features, instead of all that the GPU has
    #[arg(long)]
    as_recorded: bool,
    /// Wait this long between the device and the first pipeline
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    wait: Duration,
    /// Start one pipeline in each span of this length, such as 16ms
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    pace: Duration,
    /// Play only every Nth pipeline
    #[arg(long, value_name = "N", default_value = "1")]
    every: NonZeroUsize,
    /// Let Mesa use its own disk cache, in this folder
    #[arg(long, value_name = "DIR")]
    mesa_cache: Option<PathBuf>,
    /// Time only the driver's calls for binaries, which a first run leaves in this folder
    #[arg(long, value_name = "DIR")]
    bare: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let folder = Config::read(args.config.as_deref(), None)?.drivers.folder();
    let folder = folder.context("there is no home folder; set WAVESMITH_DRIVERS_DIR")?;
    match args.command {
        Command::Add(args) => add(&folder, args)?,
        Command::List => {
            let drivers = registered(&folder);
            if drivers.is_empty() {
                say(format_args!(
                    "{} holds no driver; run `wavesmith driver add`",
                    folder.display()
                ));
            }
            drivers.iter().try_for_each(|driver| show(&driver.name, &driver.description))?
        }
        Command::Play(args) => play(&folder, args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn add(folder: &Path, args: Add) -> anyhow::Result<()> {
    let Add { path, name, gpu: gpus, suite, mirror, package: packages } = args;
    let installer = Installer { folder, program: Program::beside_this_one(WORKER)?, name, gpus };
    let (name, description) = match path {
        Some(path) => installer.add(&path)?,
        None => {
            say(format_args!("fetching Mesa from Debian {suite}"));
            installer.fetch(&Debian { suite, mirror, packages })?
        }
    };
    Ok(show(&name, &description)?)
}

fn show(name: &str, Description { about, library, gpus, .. }: &Description) -> std::io::Result<()> {
    let text =
        format!("{name}: {about}\n  library: {}\n  GPUs: {}", library.display(), gpus.join(", "));
    writeln!(std::io::stdout(), "{}", printable(&text))
}

fn registered(folder: &Path) -> Vec<Driver> {
    let (drivers, errors) = Driver::read_all(folder);
    errors.iter().for_each(|error| say_by_name(&error.message));
    drivers
}

/// Becomes the worker's program, and so returns only on failure.
fn play(folder: &Path, args: Play) -> anyhow::Result<()> {
    let Play { archive, gpu, driver, as_recorded, wait, pace, every, mesa_cache, bare } = args;
    let drivers = registered(folder);
    let (driver, gpu) = Driver::choose(&drivers, &driver.unwrap_or_default(), &gpu)?;
    let program = std::env::current_exe()?.with_file_name(WORKER);
    let mut command = driver.command(gpu, &program);
    if let Some(cache) = mesa_cache {
        command.env_remove("MESA_SHADER_CACHE_DISABLE").env("MESA_SHADER_CACHE_DIR", cache);
    }
    let script = serde_json::to_string(&Script { archive, as_recorded, bare, wait, pace, every })?;
    Err(command.args([play::COMMAND, &script]).exec()).context("cannot start the player")
}
