//! Compiles the C++ that reaches the parts of LLVM which its C API lacks.

use std::process::Command;

fn main() {
    let llvm_config = std::env::var("DEP_LLVM_22_CONFIG_PATH")
        .expect("llvm-sys found no LLVM 22; on Debian, install llvm-22-dev");
    let output = Command::new(llvm_config).arg("--cxxflags").output().expect("llvm-config runs");
    let mut build = cc::Build::new();
    for flag in String::from_utf8_lossy(&output.stdout).split_whitespace() {
        match flag.strip_prefix("-I") {
            // As system headers, LLVM's own do not raise warnings.
            Some(folder) => build.flag("-isystem").flag(folder),
            None => build.flag(flag),
        };
    }
    build.cpp(true).define("NDEBUG", None).file("cpp/bridge.cpp").compile("wavesmith_bridge");
    println!("cargo::rerun-if-changed=cpp/bridge.cpp");
}
