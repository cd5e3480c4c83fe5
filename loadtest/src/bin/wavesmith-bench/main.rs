//! The parts of `scripts/benchmark` that need our own crates: the benchmarks on a corpus, which
//! print Markdown, and the tools for its other sections.

mod calls;
mod cold;
mod hot;
mod inputs;
mod layouts;
mod memory;
mod peers;
mod radv;

use std::path::PathBuf;

use anyhow::Context;
use clap::{Parser, Subcommand};
use wavesmith_corpus::Corpus;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Benchmarks the `wavesmith` that was built beside this program.
#[derive(Parser)]
struct Cli {
    /// The folder that holds llvm-ir.tar.xz, and archives in foz
    #[arg(long, env = "WAVESMITH_CORPUS", value_name = "DIR")]
    corpus: Option<PathBuf>,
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
    /// Memory hits, beside a health check
    Hot,
    /// One relocatable shader under a thousand layouts
    Layouts,
    /// Resident memory when idle, and over ten passes with a small cache
    Memory,
    /// Time the Rust client's calls to $WAVESMITH_SERVER
    Calls(calls::Args),
    /// Time a health check on $WAVESMITH_SERVER
    EmptyCall,
    /// Time Mesa's way of calling LLVM on each file of IR text
    MesaWay { files: Vec<PathBuf> },
    /// Write an archive of SPIR-V modules from loadtest/shaders
    Pack { archive: PathBuf, modules: Vec<PathBuf> },
    /// Print IR text that also reads its layout
    ReadingLayout { file: PathBuf },
}

fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    let folder = || cli.corpus.as_deref().context("this needs --corpus or WAVESMITH_CORPUS");
    let corpus = || anyhow::Ok(Corpus::open(folder()?, cli.every)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match cli.benchmark {
        Benchmark::Radv(args) => runtime.block_on(radv::run(folder()?, cli.every.max(1), args)),
        Benchmark::Cold { rounds } => runtime.block_on(cold::run(&corpus()?, rounds)),
        Benchmark::Hot => runtime.block_on(hot::run(&corpus()?)),
        Benchmark::Layouts => runtime.block_on(layouts::run(&corpus()?)),
        Benchmark::Memory => runtime.block_on(memory::run(&corpus()?)),
        Benchmark::Calls(args) => calls::run(args),
        Benchmark::EmptyCall => runtime.block_on(calls::run_empty()),
        Benchmark::MesaWay { files } => peers::time_mesa_way(files),
        Benchmark::Pack { archive, modules } => inputs::pack(&archive, &modules),
        Benchmark::ReadingLayout { file } => {
            print!("{}", layouts::reading_layout_values(&std::fs::read_to_string(file)?)?);
            Ok(())
        }
    }
}
