//! Judges code compiled from SPIR-V by what it computes. `docs/spirv-judge.md` has the method.
//!
//! A [`Scene`] holds all the inputs of a small dispatch or draw. [`Lavapipe`] runs it with the pipeline's SPIR-V,
//! a [`Loaded`] code object runs it in the emulator, and [`judge`] compares the two [`Results`].
//!
//! Only tests use this crate, and it must never depend on the compiler that it judges.

mod compare;
mod driver;
mod formats;
mod invent;
mod lavapipe;
mod pin;
mod reflect;
pub mod scene;
mod tables;
mod verdict;

pub use compare::{Tolerance, compare};
pub use driver::{Emulated, Loaded};
pub use invent::Style;
pub use lavapipe::{LIBRARY_VARIABLE, Lavapipe, Session};
pub use pin::{pin_derivatives, pin_hashes, pin_undefined_values};
pub use reflect::Interface;
pub use scene::{Results, Scene};
pub use verdict::{Doubt, Verdict, judge};
