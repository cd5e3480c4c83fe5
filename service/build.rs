#[path = "../backend/corpus/has_corpus.rs"]
mod has_corpus;

use std::path::PathBuf;

/// The shared libraries that travel inside `wavesmith`, for `wavesmith run`.
const EMBEDDED_LIBRARIES: [&str; 2] = ["wavesmith_mesa_shim", "wavesmith_vulkan_layer"];

fn main() {
    embed_libraries();

    // A worker's build ID is part of its cache keys, so it must exist and hash the whole file.
    for worker in ["llvm", "driver"] {
        println!("cargo::rustc-link-arg-bin=wavesmith-{worker}-worker=-Wl,--build-id=sha1");
    }

    // So that the kernel can map their code with huge pages.
    for program in ["wavesmith", "wavesmith-llvm-worker"] {
        println!("cargo::rustc-link-arg-bin={program}=-Wl,-z,max-page-size=0x200000");
    }

    has_corpus::main();
}

/// Each library is an ordinary dependency, so it shares every compiled crate with the service. It
/// does not exist yet, and never does under `cargo check`, so it is read as late as can be: by an
/// assembly file that the C compiler assembles while it links. Marked writable, it lies after the
/// code, where a server's huge pages do not load it.
fn embed_libraries() {
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let profile = out.ancestors().nth(3).expect("OUT_DIR is PROFILE/build/PACKAGE/out");
    let mut assembly = String::from(".section .note.GNU-stack, \"\", %progbits\n");
    for name in EMBEDDED_LIBRARIES {
        let file = profile.join(format!("deps/lib{name}.so"));
        let file = file.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
        let symbol = format!("EMBEDDED_{}", name.to_ascii_uppercase());
        assembly += &format!(
            ".section .embedded, \"aw\"\n1: .incbin \"{file}\"\n2:\n\
             .section .data.rel.ro, \"aw\"\n.balign 8\n.globl {symbol}\n{symbol}: .dc.a 1b, 2b - 1b\n"
        );
    }
    let path = out.join("embedded_libraries.s");
    std::fs::write(&path, assembly).expect("OUT_DIR is writable");
    println!("cargo::rustc-link-arg-bin=wavesmith={}", path.display());
}
