//! Judges of AMD GPU code. They read LLVM's disassembly and know nothing of the compiler that made
//! the code, so they are calibrated on LLVM's own.

pub mod differential;
pub mod hazards;
mod listing;
mod loaded;
pub mod waits;

pub use loaded::Loaded;
