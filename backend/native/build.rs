//! Hashes the compiler's sources, so that a cache never serves one build's code as another's.

#[path = "../corpus/has_corpus.rs"]
mod has_corpus;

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
    has_corpus::main();
    Ok(())
}
