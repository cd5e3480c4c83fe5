//! Lets tests on the corpus be reported as skipped when there is none.

fn main() {
    println!("cargo::rerun-if-env-changed=WAVESMITH_CORPUS");
    println!("cargo::rustc-check-cfg=cfg(has_corpus)");
    if std::env::var_os("WAVESMITH_CORPUS").is_some() {
        println!("cargo::rustc-cfg=has_corpus");
    }
}
