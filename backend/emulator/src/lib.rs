//! Runs one workgroup of AMD GPU code on the CPU, as the judge of a compiler's output.
//!
//! A [`Program`] is decoded from LLVM's text, a [`Launch`] says what the hardware allocates, and [`run`]
//! executes it against a [`World`]. Whatever the launch does not set is undefined, bit by bit, and an undefined
//! bit that reaches an address, a branch, a store or an export is an error. [`dispatch`] and [`draw`]
//! add the fixed-function hardware around the workgroups, set up by [`Registers`] alone.
//!
//! This crate must never depend on another Wavesmith crate: a judge shares no logic with what it judges.

mod descriptor;
mod doubts;
mod draw;
mod error;
pub mod float16;
mod format;
mod image;
mod imagined;
mod isa;
mod launch;
pub mod llvm;
mod machine;
mod memory;
mod program;
mod registers;
mod syntax;
mod target;
mod texture;
mod value;
mod wave;
mod workgroup;

pub use descriptor::BufferDescriptor;
pub use doubts::Doubts;
pub use draw::{Draw, Frame, Pixel, Shader, dispatch, draw};
pub use error::{Error, Fault, Sink};
pub use format::Format;
pub use image::{Images, Lookup, LookupKind};
pub use imagined::Imagined;
pub use launch::{Arguments, Attribute, FixedFunction, Launch, Stage};
pub use memory::{Memory, SCRATCH_ADDRESS};
pub use program::Program;
pub use registers::Registers;
pub use target::{Generation, Target};
pub use texture::{Dimension, ImageDescriptor, SamplerDescriptor, Wrap};
pub use workgroup::{Export, Message, Outcome, World, run};
