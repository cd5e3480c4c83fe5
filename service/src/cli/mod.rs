//! The command line.

mod archives;
mod batch;
mod cache;
mod compile;
mod driver;
mod explain;
mod export_file;
mod inputs;
mod inspect;
mod lookups;
mod progress;
mod run;
mod serve;
mod session;
mod shader_args;
mod specialization;
mod warm;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::runtime::Builder;

use crate::telemetry;

/// A just-in-time shader compile service for AMD graphics drivers.
#[derive(Parser)]
#[command(name = "wavesmith", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve(serve::Args),
    /// Compile shaders, through a server or inside this process
    Compile(compile::Args),
    /// Show a code object's launch data, descriptors, relocations and disassembly
    Inspect(inspect::Args),
    /// Run a program whose graphics driver then compiles through the service
    Run(run::Args),
    /// Fill the cache ahead of need, at farm priority
    Warm(warm::Args),
    /// Count, verify, purge, export and import cache entries
    Cache(cache::Args),
    /// Say which part of the key makes a request miss
    Explain(explain::Args),
    /// Register the Vulkan drivers that compile archives, and try them
    Driver(driver::Args),
}

impl Command {
    /// Whether it has one thing to wait for at a time. Starting a thread for each core would then
    /// take longer than the work.
    fn is_serial(&self) -> bool {
        match self {
            Self::Compile(args) => args.is_one_shader(),
            Self::Inspect(_) | Self::Driver(_) => true,
            Self::Serve(_) | Self::Run(_) | Self::Warm(_) | Self::Cache(_) | Self::Explain(_) => {
                false
            }
        }
    }
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let log_level = if matches!(command, Command::Serve(_)) { "info" } else { "warn" };
    // The last spans need a thread to send them while this one waits.
    let mut runtime = match command.is_serial() && !telemetry::has_collector() {
        true => Builder::new_current_thread(),
        false => Builder::new_multi_thread(),
    };
    wavesmith_client::install_cryptography();
    let result = runtime.enable_all().build().map_err(Into::into).and_then(|runtime| {
        runtime.block_on(async {
            let _tracing = telemetry::start(log_level)?;
            match command {
                Command::Serve(args) => serve::run(args).await,
                Command::Compile(args) => compile::run(args).await,
                Command::Inspect(args) => inspect::run(args).await,
                Command::Run(args) => run::run(args).await,
                Command::Warm(args) => warm::run(args).await,
                Command::Cache(args) => cache::run(args).await,
                Command::Explain(args) => explain::run(args).await,
                Command::Driver(args) => driver::run(args),
            }
        })
    });
    result.unwrap_or_else(|error| {
        let io_error = error.downcast_ref::<std::io::Error>();
        // The reader, such as `head`, has seen enough.
        if io_error.is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe) {
            say_by_name(format_args!("{error:#}"));
        }
        ExitCode::FAILURE
    })
}

/// Writes a line to standard error. A closed one must not change the exit status.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{}", printable(&line.to_string()));
}

fn say_by_name(line: impl std::fmt::Display) {
    say(format_args!("wavesmith: {line}"));
}

/// Escapes what a terminal would obey. File names, symbols and messages come from strangers.
fn printable(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' | '\t' => c.to_string(),
        _ if c.is_control() => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
