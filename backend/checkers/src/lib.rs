//! Judges of AMD GPU code. They read LLVM's disassembly and know nothing of the compiler that made
//! the code, so they are calibrated on LLVM's own.

pub mod differential;
mod loaded;
pub mod waits;

pub use loaded::Loaded;
