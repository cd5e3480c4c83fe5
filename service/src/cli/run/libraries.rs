//! The libraries that `wavesmith run` loads into a program.
//!
//! `cargo install` installs only programs, so they travel inside this one. To add one, make its
//! crate a dependency, list it in `build.rs` and below, and write its `Setup` method.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use rustix::fs::StatVfsMountFlags;

#[allow(unsafe_code, reason = "the boundary with the linker")]
// SAFETY: `build.rs` defines each of these, and nothing writes to them.
unsafe extern "C" {
    safe static EMBEDDED_WAVESMITH_MESA_SHIM: Embedded;
    safe static EMBEDDED_WAVESMITH_VULKAN_LAYER: Embedded;
}

const LAYER_NAME: &str = "VK_LAYER_WAVESMITH_pipelines";
const LAYER_MANIFEST: &str = include_str!("../../../../client/vulkan-layer/VkLayer_wavesmith.json");

#[repr(C)]
struct Embedded {
    start: *const u8,
    length: usize,
}

impl Embedded {
    #[allow(unsafe_code, reason = "the boundary with the linker")]
    fn as_slice(&self) -> &'static [u8] {
        // SAFETY: only `build.rs` makes these, each for data in this program that never changes.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}

/// Unpacks libraries into a folder, and sets a command up to load them.
pub struct Setup<'a> {
    pub folder: &'a Path,
    pub command: &'a mut Command,
}

impl Setup<'_> {
    pub fn add_mesa_shim(&mut self) -> anyhow::Result<()> {
        let path = self.unpack("libwavesmith_mesa_shim.so", &EMBEDDED_WAVESMITH_MESA_SHIM)?;
        ensure!(
            !path.to_string_lossy().contains([' ', ':']),
            "LD_PRELOAD cannot name {}; set TMPDIR to a path without a space or colon",
            path.display()
        );
        self.add_to_list("LD_PRELOAD", ":", path);
        Ok(())
    }

    pub fn add_vulkan_layer(&mut self) -> anyhow::Result<()> {
        self.unpack("libwavesmith_vulkan_layer.so", &EMBEDDED_WAVESMITH_VULKAN_LAYER)?;
        std::fs::write(self.folder.join("VkLayer_wavesmith.json"), LAYER_MANIFEST)?;
        // The loader ignores the added path when the whole path is given.
        let is_whole = users_list("VK_LAYER_PATH").is_some();
        let path = if is_whole { "VK_LAYER_PATH" } else { "VK_ADD_LAYER_PATH" };
        // First, so that the user's layers see what reaches the driver.
        for (variable, item) in
            [(path, self.folder.into()), ("VK_INSTANCE_LAYERS", LAYER_NAME.into())]
        {
            let items: Vec<OsString> = [item].into_iter().chain(users_list(variable)).collect();
            self.command.env(variable, items.join(":".as_ref()));
        }
        Ok(())
    }

    /// Appends to a variable that holds a list, keeping what the user put there.
    pub fn add_to_list(&mut self, variable: &str, separator: &str, item: impl Into<OsString>) {
        let items: Vec<_> = users_list(variable).into_iter().chain([item.into()]).collect();
        self.command.env(variable, items.join(separator.as_ref()));
    }

    fn unpack(&self, name: &str, library: &Embedded) -> anyhow::Result<PathBuf> {
        let path = self.folder.join(name);
        std::fs::write(&path, library.as_slice())
            .with_context(|| format!("cannot write {}", path.display()))?;
        ensure!(
            !rustix::fs::statvfs(&path)?.f_flag.contains(StatVfsMountFlags::NOEXEC),
            "{} is mounted noexec; set TMPDIR to a folder that can hold a library",
            self.folder.display()
        );
        Ok(path)
    }
}

fn users_list(variable: &str) -> Option<OsString> {
    std::env::var_os(variable).filter(|list| !list.is_empty())
}
