//! Hashes the compiler's sources, so that a cache never serves one build's code as another's.

use std::io;

fn main() -> io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    for folder in ["src", "../core/src"] {
        println!("cargo::rerun-if-changed={folder}");
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                hasher.update(blake3::hash(&std::fs::read(entry.path())?).as_bytes());
            }
        }
    }
    println!("cargo::rustc-env=NATIVE_BUILD={}", &hasher.finalize().to_hex()[..32]);
    println!("cargo::rerun-if-env-changed=WAVESMITH_CORPUS");
    println!("cargo::rustc-check-cfg=cfg(has_corpus)");
    if std::env::var_os("WAVESMITH_CORPUS").is_some() {
        println!("cargo::rustc-cfg=has_corpus");
    }
    Ok(())
}
