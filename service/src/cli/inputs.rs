//! Finds and reads the shaders that a command line names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use bytes::Bytes;
use wavesmith_core::pipeline::is_spirv;
use wavesmith_core::{Error, is_bitcode};
use wavesmith_proto::MAX_MESSAGE_BYTES;

/// Replaces each folder by the shaders under it, sorted. Any other path stays, even a missing one:
/// it fails by itself when it is read.
pub fn expand(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        // Hidden files are editors' and archivers' litter, such as `._shader.ll`.
        let is_shown = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in
            walkdir::WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_shown)
        {
            let entry = entry?;
            if !entry.file_type().is_dir()
                && has_extension(entry.path(), &["ll", "bc", "spv", "foz"])
            {
                files.push(entry.into_path());
            }
        }
        ensure!(files.len() > before, "{} holds no .ll, .bc, .spv or .foz file", path.display());
    }
    Ok(files)
}

pub fn is_archive(file: &Path) -> bool {
    has_extension(file, &["foz"])
}

pub fn is_llvm_ir(file: &Path) -> bool {
    !has_extension(file, &["spv", "foz"])
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

pub fn read(path: &Path) -> Result<Bytes, Error> {
    let unreadable = |error| Error::invalid(format!("cannot read the file: {error}"));
    let too_large =
        || Error::too_large(format!("the file is past the limit of {MAX_MESSAGE_BYTES} bytes"));
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len() as usize;
    if size > MAX_MESSAGE_BYTES {
        return Err(too_large());
    }
    // A pipe states no size.
    let mut bytes = Vec::with_capacity(size);
    file.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > MAX_MESSAGE_BYTES {
        return Err(too_large());
    }
    mistake(path, &bytes).map_or(Ok(bytes.into()), |what| Err(Error::invalid(what)))
}

/// The files that people give by mistake, of which a compiler could only say that they are bad IR.
fn mistake(path: &Path, bytes: &[u8]) -> Option<&'static str> {
    const SOURCES: &[&str] = &[
        "glsl", "vert", "frag", "comp", "geom", "tesc", "tese", "mesh", "task", "hlsl", "slang",
        "wgsl",
    ];
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    let is_source = has_extension(path, SOURCES) && !is_spirv(bytes) && !is_bitcode(bytes);
    if text.is_empty() {
        Some("the file is empty")
    } else if wavesmith_fossilize::has_signature(bytes) {
        Some("this is a Fossilize archive, which only `compile` and `warm` take, as NAME.foz")
    } else if is_source || text.starts_with(b"#version") {
        Some("this is shader source; make SPIR-V of it first, as with `glslangValidator -V`")
    } else if text.starts_with(b"; SPIR-V") {
        Some("this is SPIR-V assembly; run `spirv-as` on it first")
    } else {
        None
    }
}
