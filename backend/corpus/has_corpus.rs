//! A build script for packages with tests on the corpus. It lets them say
//! `#[cfg_attr(not(has_corpus), ignore)]`, and so be reported as skipped.

pub fn main() {
    println!("cargo::rustc-check-cfg=cfg(has_corpus)");
    println!("cargo::rerun-if-env-changed=WAVESMITH_CORPUS");
    if std::env::var_os("WAVESMITH_CORPUS").is_some_and(|folder| !folder.is_empty()) {
        println!("cargo::rustc-cfg=has_corpus");
    }
}
