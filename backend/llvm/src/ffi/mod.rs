//! The boundary with LLVM. All of the crate's `unsafe` is here.
//!
//! Handles borrow their module, which rules out use after it is freed. They do not track erased
//! values: the few methods that erase take the handle, and callers keep no copy.
#![allow(unsafe_code, reason = "calls LLVM")]

mod bridge;
mod builder;
mod machine;
mod module;
mod value;

pub use bridge::{Hooks, ParseError, Uniformity, initialize};
pub use builder::Builder;
pub use llvm_sys::LLVMOpcode as Opcode;
pub use machine::{Emitted, Format, Machine};
pub use module::{Context, Module};
pub use value::Value;
