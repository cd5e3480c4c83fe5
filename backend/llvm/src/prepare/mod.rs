//! Everything that is checked or changed in a module before LLVM generates code for it.

mod constant32;
mod divergence;
mod entry_points;
mod features;
mod survey;

pub use constant32::widen_constant32;
pub use divergence::guard_divergent_operands;
pub use entry_points::{EntryPoint, bind_target};
pub use survey::{survey, unknown_intrinsic};

/// AMDGPU's address spaces.
mod space {
    pub const FLAT: u32 = 0;
    pub const GDS: u32 = 2;
    pub const LDS: u32 = 3;
    pub const CONSTANT: u32 = 4;
    pub const CONSTANT32: u32 = 6;
}
