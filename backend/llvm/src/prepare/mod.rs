//! Everything that is checked or changed in a module before LLVM generates code for it.

mod capabilities;
mod constant32;
mod divergence;
mod entry_points;
mod features;
mod survey;

use std::collections::HashSet;

pub use capabilities::check_capabilities;
pub use constant32::widen_constant32;
pub use divergence::guard_divergent_operands;
pub use entry_points::{EntryPoint, bind_target};
pub use survey::{survey, unknown_intrinsic};

use crate::ffi::Value;

/// AMDGPU's address spaces.
mod space {
    pub const FLAT: u32 = 0;
    pub const GDS: u32 = 2;
    pub const LDS: u32 = 3;
    pub const CONSTANT: u32 = 4;
    pub const PRIVATE: u32 = 5;
    pub const CONSTANT32: u32 = 6;
}

/// Whether `test` holds for a constant expression among the operands of `user`, at any depth, that
/// is not yet in `seen`.
fn any_constant_in<'m>(
    user: Value<'m>,
    seen: &mut HashSet<Value<'m>>,
    test: &mut impl FnMut(Value<'m>) -> bool,
) -> bool {
    let mut constants = user.operands().filter(|operand| operand.is_compound_constant());
    constants.any(|constant| {
        seen.insert(constant) && (test(constant) || any_constant_in(constant, seen, test))
    })
}
