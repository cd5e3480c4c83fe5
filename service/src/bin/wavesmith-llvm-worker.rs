//! The process in which LLVM runs. `wavesmith` starts it, and links no LLVM itself.

use std::process::ExitCode;

use wavesmith_llvm::Llvm;
use wavesmith_worker::child;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    child::serve(|| {
        let mut llvm = Llvm::start(child::give_up);
        move |job| llvm.compile(job)
    })
}
