//! What a new user does: install the package, and type the commands of the README and the manual.

#[allow(dead_code, reason = "only its registered driver is needed")]
#[path = "../pipelines/mesa.rs"]
mod mesa;
mod package;
mod pages;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;

/// The folder that Cargo built the workspace's programs in.
fn built() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_wavesmith")).parent().unwrap()
}
