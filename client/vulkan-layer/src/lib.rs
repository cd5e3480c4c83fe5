//! A Vulkan layer that creates pipelines from binaries that Wavesmith holds, and otherwise leaves
//! them to the driver. `docs/pipelines.md` is its manual.
//!
//! It turns `VK_KHR_pipeline_binary` on beneath the program. On a device without that extension it
//! takes no part in any call but the device's destruction.

#[allow(unsafe_code, reason = "calls Vulkan")]
mod create;
#[allow(unsafe_code, reason = "the boundary with Vulkan")]
mod device;
mod farm;
#[allow(unsafe_code, reason = "the boundary with Vulkan")]
mod instance;
#[allow(unsafe_code, reason = "the boundary with the Vulkan loader")]
mod loader;
#[allow(unsafe_code, reason = "signal masks are only reached through the C library")]
mod thread;
#[allow(unsafe_code, reason = "calls Vulkan")]
mod validation;
