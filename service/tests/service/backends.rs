//! Choosing between LLVM and the native compiler.

use wavesmith_client::Cause;
use wavesmith_client::v1::{Backend, CompileRequest, Origin};

use crate::inputs::{assert_says, bitcode};
use crate::support::{Server, request, shader};

fn on(backend: Backend, source: impl Into<Vec<u8>>, gpu: &str) -> CompileRequest {
    CompileRequest { backend: backend.into(), ..request(source.into(), gpu) }
}

#[test]
fn the_native_compiler_takes_text_or_bitcode_under_keys_of_its_own() {
    let server = Server::start();
    let client = server.client();
    let llvm = client.compile(request(shader(0), "gfx1100")).unwrap();
    let [text, binary] = [shader(0).into_bytes(), bitcode(&shader(0))]
        .map(|source| client.compile(on(Backend::Native, source, "gfx1100")).unwrap());
    assert_eq!(
        (llvm.backend(), text.backend(), text.origin()),
        (Backend::Llvm, Backend::Native, Origin::Miss)
    );
    assert_eq!(text.code, binary.code);
    assert_eq!(server.metric("wavesmith_compile_seconds_count", "native"), 2.0);

    let mistyped = client.compile(on(Backend::Native, "\njunk", "gfx1100")).unwrap_err();
    assert_eq!((mistyped.cause, mistyped.position.unwrap().line), (Cause::Invalid, 2));
}

#[test]
fn fastest_falls_back_to_llvm_and_counts_why() {
    let server = Server::start();
    let client = server.client();
    let refusal = client.compile(on(Backend::Native, shader(0), "gfx900")).unwrap_err();
    assert_says(&refusal, Cause::Unsupported, "gfx900");
    // Once as a miss and once as a hit.
    for _ in 0..2 {
        for (gpu, compiler) in [("gfx900", Backend::Llvm), ("gfx1030", Backend::Native)] {
            assert_eq!(
                client.compile(on(Backend::Fastest, shader(0), gpu)).unwrap().backend(),
                compiler
            );
        }
    }
    assert_eq!(server.metric("wavesmith_fallbacks_total", ""), 1.0);
    assert_eq!(server.metric("wavesmith_fallbacks_total", "cause=\"unsupported\""), 1.0);
}
