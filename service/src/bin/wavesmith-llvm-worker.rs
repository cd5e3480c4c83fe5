//! The process in which LLVM runs. `wavesmith` starts it, and links no LLVM itself.

use std::process::ExitCode;

use wavesmith_core::{Error, Job, Outcome};
use wavesmith_llvm::Llvm;
use wavesmith_worker::child;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

struct Compiler(Llvm);

impl child::Sealed for Compiler {
    fn compile(&mut self, job: &Job<'_>) -> Result<Outcome, Error> {
        self.0.compile(job)
    }

    fn assemble(&mut self, source: &[u8]) -> Result<Vec<u8>, Error> {
        self.0.assemble(source)
    }

    fn shrink(&mut self) {
        self.0.shrink();
    }
}

fn main() -> ExitCode {
    child::serve(|| Compiler(Llvm::start(child::give_up)))
}
