//! Replays recorded pipelines in a real Vulkan driver that has no GPU, to get their binaries.
//!
//! The service uses [`Driver`] to describe a build and start a worker on it, and sends that worker
//! [`Job`]s. Only the worker, through [`serve`] and [`play`], ever loads a driver.

mod driver;
pub mod install;
mod job;
pub mod play;
mod replay;
mod worker;

pub use driver::{Description, Driver};
pub use job::{Binary, Executable, Job, Measured, Probed, Replayed, Variant};
pub use worker::serve;
