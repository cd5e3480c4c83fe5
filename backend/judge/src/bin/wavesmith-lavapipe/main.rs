//! Reads a pipeline and then any number of scenes from standard input, runs each scene on lavapipe, and writes
//! its results to standard output. Any failure is a panic, which the parent reports.
//!
//! The process serves one pipeline, so only memory is freed between scenes.
//!
//! # Safety
//! Every `unsafe fn` asks that its handles are the device's, and that the scene suits the pipeline.
#![allow(unsafe_code, reason = "calls Vulkan")]
#![allow(unsafe_op_in_unsafe_fn, reason = "each such function is a run of Vulkan calls")]

/// Calls a Vulkan command by name.
macro_rules! call {
    ($gpu:expr, $pfn:ident($($argument:expr),* $(,)?)) => {
        wavesmith_vulkan::command!($gpu.look_up, $gpu.instance, $pfn).expect(stringify!($pfn))($($argument),*)
    };
}

/// Calls a `vkCreate` command of the device, and gives the new object.
macro_rules! create {
    ($gpu:expr, $pfn:ident, $info:expr) => {{
        let mut object = Default::default();
        let result = call!($gpu, $pfn($gpu.device, &$info, std::ptr::null(), &mut object));
        wavesmith_vulkan::check(result).expect(stringify!($pfn));
        object
    }};
}

mod device;
mod pipeline;
mod resources;
mod run;

use std::io::{Write, stdin, stdout};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use wavesmith_core::pipeline::Pipeline;
use wavesmith_judge::Scene;
use wavesmith_worker::frame;

/// Seconds of CPU time, which a busy machine does not use up. The first scene's include the compile.
const FIRST_LIMIT: u64 = 10;
const LATER_LIMIT: u64 = 1;

/// The kernel ends the process, with no core file, once it has run for between `seconds` and one more.
fn limit_time(seconds: u64) -> std::io::Result<()> {
    let used = clock_gettime(ClockId::ProcessCPUTime).tv_sec as u64;
    for (resource, limit) in [(Resource::Core, 0), (Resource::Cpu, used + 1 + seconds)] {
        setrlimit(resource, Rlimit { current: Some(limit), ..getrlimit(resource) })?;
    }
    Ok(())
}

fn main() -> std::io::Result<()> {
    let description: Pipeline = frame::receive(stdin(), &mut Vec::new())?;
    // SAFETY: the parent names Mesa's library. A scene that does not suit the pipeline harms only this process.
    unsafe {
        let gpu = device::Gpu::open();
        let mut compiled = None;
        while let Ok(scene) = frame::receive::<Scene>(stdin(), &mut Vec::new()) {
            limit_time(if compiled.is_none() { FIRST_LIMIT } else { LATER_LIMIT })?;
            let compiled =
                compiled.get_or_insert_with(|| pipeline::compile(&gpu, &description, &scene));
            frame::send(stdout(), &run::run(&gpu, compiled, &scene))?;
            stdout().flush()?;
        }
    }
    Ok(())
}
