fn main() {
    // The worker's build ID is part of every cache key, so it must exist and hash the whole file.
    println!("cargo::rustc-link-arg-bin=wavesmith-llvm-worker=-Wl,--build-id=sha1");

    // Lets tests say `#[cfg_attr(not(has_corpus), ignore)]`, and so be reported as skipped.
    println!("cargo::rustc-check-cfg=cfg(has_corpus)");
    println!("cargo::rerun-if-env-changed=WAVESMITH_CORPUS");
    if std::env::var_os("WAVESMITH_CORPUS").is_some_and(|folder| !folder.is_empty()) {
        println!("cargo::rustc-cfg=has_corpus");
    }
}
