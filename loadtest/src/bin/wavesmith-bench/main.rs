//! Wavesmith's benchmarks. Each times the service beside its peer in one run, and prints ratios.

mod cold;
mod hot;
mod layouts;
mod memory;
mod peers;
mod radv;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use wavesmith_corpus::Corpus;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Benchmarks the `wavesmith` that was built beside this program.
#[derive(Parser)]
struct Cli {
    /// The folder that holds llvm-ir.tar.xz, and archives in foz
    #[arg(long, env = "WAVESMITH_CORPUS", value_name = "DIR")]
    corpus: PathBuf,
    /// Use one module in N, for a quick look
    #[arg(long, default_value_t = 1, value_name = "N")]
    every: usize,
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Pipelines from SPIR-V, beside RADV with ACO
    Radv(radv::Args),
    /// Misses, beside `opt` with `llc` and beside Mesa's way of calling LLVM
    Cold {
        /// Keep each module's best of this many compiles
        #[arg(long, default_value_t = 3)]
        rounds: usize,
    },
    /// Memory hits, beside a health check and Mesa's disk cache
    Hot {
        /// A program that prints the microseconds of a hit in Mesa's disk cache, with its arguments
        #[arg(last = true, value_name = "PEER")]
        mesa: Vec<String>,
    },
    /// One relocatable shader under a thousand layouts
    Layouts,
    /// Resident memory when idle, and over ten passes with a small cache
    Memory,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    let corpus = || Corpus::open(&cli.corpus, cli.every);
    match cli.benchmark {
        Benchmark::Radv(args) => radv::run(&cli.corpus, cli.every.max(1), args).await,
        Benchmark::Cold { rounds } => cold::run(&corpus()?, rounds).await,
        Benchmark::Hot { mesa } => hot::run(&corpus()?, &mesa).await,
        Benchmark::Layouts => layouts::run(&corpus()?).await,
        Benchmark::Memory => memory::run(&corpus()?).await,
    }
}
