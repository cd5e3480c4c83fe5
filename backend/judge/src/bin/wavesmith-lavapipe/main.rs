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

use wavesmith_core::pipeline::Pipeline;
use wavesmith_judge::Scene;
use wavesmith_worker::frame;

fn main() -> std::io::Result<()> {
    let description: Pipeline = frame::receive(stdin(), &mut Vec::new())?;
    // SAFETY: the parent names Mesa's library. A scene that does not suit the pipeline harms only this process.
    unsafe {
        let gpu = device::Gpu::open();
        let mut compiled = None;
        while let Ok(scene) = frame::receive::<Scene>(stdin(), &mut Vec::new()) {
            let compiled =
                compiled.get_or_insert_with(|| pipeline::compile(&gpu, &description, &scene));
            frame::send(stdout(), &run::run(&gpu, compiled, &scene))?;
            stdout().flush()?;
        }
    }
    Ok(())
}
