//! The `wavesmith` command. `docs/architecture.md` is the map.

mod access;
mod cache;
mod cli;
mod config;
mod engine;
mod pipelines;
mod rpc;
mod scheduler;
mod telemetry;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
