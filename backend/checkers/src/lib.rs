//! Judges of AMD GPU code. They read LLVM's disassembly and know nothing of the compiler that made
//! the code, so they are calibrated on LLVM's own and on ACO's.

pub mod differential;
mod effects;
pub mod hazards;
mod listing;
mod loaded;
mod masks;
pub mod waits;

pub use loaded::Loaded;
