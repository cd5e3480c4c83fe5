//! A preloaded library that has the service generate an unmodified RADV's code.
//!
//! RADV calls the shared LLVM through symbols that a preloaded library can stand in for. `hooks`
//! watches it set up a code generator, and answers in LLVM's place when it runs one. On any failure
//! the call goes on to LLVM, with the module untouched.
#![cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]

mod hooks;
mod interpose;
mod llvm;
mod loader;

use std::sync::LazyLock;

use wavesmith_client::Error;
use wavesmith_client::v1::{Backend, CompileRequest, Options, Origin};
use wavesmith_embedded::report::Reporter;
use wavesmith_embedded::{Service, backend_from_env, config_for, is_switched_on};

static REPORTER: LazyLock<Reporter> = LazyLock::new(|| Reporter::from_env("shaders"));

/// Made for the first shader, so a program that compiles none is left alone.
static SHIM: LazyLock<Result<Shim, Error>> = LazyLock::new(|| {
    Ok(Shim {
        service: Service::new(config_for(None)?)?,
        backend: backend_from_env()?,
        wants_listing: is_switched_on("WAVESMITH_LISTING")?,
    })
});

struct Shim {
    service: Service,
    backend: Backend,
    wants_listing: bool,
}

/// Returns an ELF that RADV can load. `bitcode` is not called while the service is known to be away.
fn compile(gpu: &str, bitcode: impl FnOnce() -> Vec<u8>) -> Result<(Vec<u8>, Origin), Error> {
    let shim = SHIM.as_ref().map_err(Error::clone)?;
    let options = Options { gpu: gpu.into(), listing: shim.wants_listing, ..Options::default() };
    let reply = shim.service.call(async |client| {
        let request = CompileRequest {
            source: bitcode().into(),
            options: Some(options),
            backend: shim.backend.into(),
            label: "mesa-shim".into(),
            ..CompileRequest::default()
        };
        client.compile(request).await
    })?;
    let (origin, backend) = (reply.origin(), reply.backend());
    Ok((loader::adapt(&reply.code.unwrap_or_default(), backend, gpu)?, origin))
}
