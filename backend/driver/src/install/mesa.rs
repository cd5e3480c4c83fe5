//! Finds the parts of a Mesa build that let RADV run with no GPU. Other drivers need a description
//! written by hand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wavesmith_core::Error;

use crate::Description;
use crate::driver::GPU_MARK;

const RADV: &str = "libvulkan_radeon.so";
const KERNEL_STAND_IN: &str = "libamdgpu_noop_drm_shim.so";

/// The ways in which the build at `path` might run, best first.
pub fn descriptions(path: &Path) -> Result<Vec<Description>, Error> {
    let library = if path.is_dir() { find(path, RADV) } else { Some(path.to_owned()) };
    let library =
        library.ok_or_else(|| Error::invalid(format!("{} holds no {RADV}", path.display())))?;
    let beside = library.parent().unwrap_or(path);
    // The folder that holds lib/ and share/, and the root of the system around it.
    let is_lib = |folder: &&Path| folder.ends_with("lib") || folder.ends_with("lib64");
    let prefix = beside.ancestors().find(is_lib).and_then(Path::parent).unwrap_or(beside);
    let root = prefix.parent().filter(|_| prefix.ends_with("usr")).unwrap_or(prefix);

    let linker_name = match std::env::consts::ARCH {
        "x86_64" => "ld-linux-x86-64.so.2".to_owned(),
        other => format!("ld-linux-{other}.so.1"),
    };
    let linker = find(root, &linker_name).filter(|_| root != Path::new("/"));
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut folders = vec![text(beside)];
    folders.extend(linker.as_deref().and_then(Path::parent).map(text));
    folders.dedup();
    if let Some(folder) = folders.iter().find(|folder| folder.contains([':', ';'])) {
        return Err(Error::invalid(format!(
            "a dynamic linker cannot search {folder}, for its ':' or ';'"
        )));
    }
    let settings = prefix.join("share/drirc.d");
    let env = BTreeMap::from([
        ("LD_LIBRARY_PATH".to_owned(), folders.join(":")),
        ("DRIRC_CONFIGDIR".to_owned(), text(&settings)),
    ]);
    let with = |more: &[(&str, &str)]| {
        let mut env = env.clone();
        env.extend(more.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        let (library, linker, readable) = (library.clone(), linker.clone(), vec![settings.clone()]);
        Description { library, linker, readable, env, ..Default::default() }
    };
    // The preload goes by name, since the list splits paths at spaces.
    let stand_in = with(&[("LD_PRELOAD", KERNEL_STAND_IN), ("AMDGPU_GPU_ID", GPU_MARK)]);
    // Until Mesa 26, RADV could pretend by itself.
    let built_in = with(&[("RADV_FORCE_FAMILY", GPU_MARK)]);
    let has_stand_in = beside.join(KERNEL_STAND_IN).exists();
    Ok(has_stand_in.then_some(stand_in).into_iter().chain([built_in]).collect())
}

fn find(root: &Path, file: &str) -> Option<PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders =
        ["usr", ""].map(|top| [&multiarch, "lib64", "lib", ""].map(|lib| root.join(top).join(lib)));
    // An unpacked system's absolute links lead back to this one.
    let is_inside = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real.starts_with(root));
    folders.as_flattened().iter().map(|folder| folder.join(file)).find(is_inside)
}
