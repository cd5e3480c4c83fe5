//! The process in which a Vulkan driver runs. `wavesmith` starts it, and loads no driver itself.
//!
//! It must not link mimalloc, which starts by calling `mmap`. A stand-in for the kernel driver
//! answers that by calling `malloc`.

use std::process::ExitCode;

use wavesmith_driver::play;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match &arguments[..] {
        [command, script] if command == play::COMMAND => play::main(&script.to_string_lossy()),
        _ => wavesmith_driver::serve(),
    }
}
