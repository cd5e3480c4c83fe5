//! Keeps operands that differ per lane out of scalar instructions.
//!
//! LLVM wraps vector memory instructions in a loop over the distinct descriptors. For a scalar
//! buffer load it takes the first lane's descriptor instead, and says nothing.
//!
//! This runs after the last IR pass: any earlier, and sinking a load out of a loop could still make
//! its descriptor differ per lane.

use crate::ffi::{Builder, Uniformity, Value};

const DESCRIPTOR: u32 = 0;
const OFFSET: u32 = 1;

pub fn guard_divergent_operands(function: Value<'_>, uniformity: &Uniformity) {
    for load in function.instructions().filter(|&each| is_scalar_buffer_load(each)) {
        if uniformity.is_divergent_operand(load, DESCRIPTOR) {
            // An offset that differs per lane makes LLVM pick a vector load, of whatever width.
            load.set_operand(
                OFFSET,
                Builder::before(load).in_vector_register(load.operand(OFFSET)),
            );
        }
    }
}

fn is_scalar_buffer_load(instruction: Value<'_>) -> bool {
    instruction
        .callee()
        .is_some_and(|callee| callee.name().starts_with("llvm.amdgcn.s.buffer.load"))
}
