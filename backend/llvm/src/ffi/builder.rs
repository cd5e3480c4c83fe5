//! Makes new instructions and constants.

use std::marker::PhantomData;
use std::ptr::null_mut;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMInlineAsmDialect, LLVMTypeKind};

use super::{Opcode, Value};

const UNNAMED: *const std::ffi::c_char = c"".as_ptr();

/// Inserts before one instruction. Constant operands fold, and then nothing is inserted.
pub struct Builder<'m> {
    raw: LLVMBuilderRef,
    context: LLVMContextRef,
    module: PhantomData<Value<'m>>,
}

fn built<'m>(raw: LLVMValueRef) -> Value<'m> {
    Value::new(raw).expect("LLVM's builder returns a value")
}

impl<'m> Builder<'m> {
    pub fn before(instruction: Value<'m>) -> Self {
        assert!(instruction.is_instruction());
        // SAFETY: it is an instruction, and so has a place in a block.
        unsafe {
            let context = LLVMGetValueContext(instruction.raw());
            let raw = LLVMCreateBuilderInContext(context);
            LLVMPositionBuilderBefore(raw, instruction.raw());
            Self { raw, context, module: PhantomData }
        }
    }

    pub fn u32(&self, value: u32) -> Value<'m> {
        // SAFETY: the context is alive.
        built(unsafe { LLVMConstInt(LLVMInt32TypeInContext(self.context), value.into(), 0) })
    }

    /// Casts a pointer, or a vector of pointers, to another address space.
    pub fn cast(&self, pointer: Value<'m>, address_space: u32) -> Value<'m> {
        let kind = self.in_address_space(pointer, address_space);
        // SAFETY: both types are pointers of one shape.
        built(unsafe { LLVMBuildAddrSpaceCast(self.raw, pointer.raw(), kind, UNNAMED) })
    }

    /// Clears bits of a 64-bit pointer, or of each in a vector.
    pub fn mask(&self, pointer: Value<'m>, keep: u64) -> Value<'m> {
        assert!(pointer.address_space().is_some());
        // SAFETY: the integers and the mask have the pointers' shape.
        built(unsafe {
            let kind = LLVMTypeOf(pointer.raw());
            let element = LLVMInt64TypeInContext(self.context);
            let (integer, mut mask) = (shaped_like(kind, element), LLVMConstInt(element, keep, 0));
            if integer != element {
                let length = LLVMGetVectorSize(integer);
                mask = LLVMConstVector(vec![mask; length as usize].as_mut_ptr(), length);
            }
            let bits = LLVMBuildPtrToInt(self.raw, pointer.raw(), integer, UNNAMED);
            let kept = LLVMBuildAnd(self.raw, bits, mask, UNNAMED);
            LLVMBuildIntToPtr(self.raw, kept, kind, UNNAMED)
        })
    }

    /// Repeats a `getelementptr` on another base, with each index passed through `map_index`.
    pub fn rebase(
        &self,
        step: Value<'m>,
        base: Value<'m>,
        map_index: impl Fn(Value<'m>) -> Value<'m>,
    ) -> Value<'m> {
        assert_eq!(step.opcode(), Some(Opcode::LLVMGetElementPtr));
        let mut indices: Vec<_> = step.operands().skip(1).map(|i| map_index(i).raw()).collect();
        // SAFETY: the indices fit the element type, as they did before.
        built(unsafe {
            let (element, flags) =
                (LLVMGetGEPSourceElementType(step.raw()), LLVMGEPGetNoWrapFlags(step.raw()));
            let (list, count) = (indices.as_mut_ptr(), indices.len() as u32);
            LLVMBuildGEPWithNoWrapFlags(self.raw, element, base.raw(), list, count, UNNAMED, flags)
        })
    }

    /// Widens a 32-bit integer with zeros. Any other value has no such form.
    pub fn zero_extend_u32(&self, value: Value<'m>) -> Option<Value<'m>> {
        // SAFETY: only a 32-bit integer is extended.
        unsafe {
            let wide = LLVMInt64TypeInContext(self.context);
            let is_u32 = LLVMTypeOf(value.raw()) == LLVMInt32TypeInContext(self.context);
            is_u32.then(|| built(LLVMBuildZExt(self.raw, value.raw(), wide, UNNAMED)))
        }
    }

    pub fn select(&self, condition: Value<'m>, then: Value<'m>, or: Value<'m>) -> Value<'m> {
        // SAFETY: the operands are alive.
        built(unsafe { LLVMBuildSelect(self.raw, condition.raw(), then.raw(), or.raw(), UNNAMED) })
    }

    /// A phi with the edges of `phi`, for pointers to another address space. Its inputs are poison.
    pub fn phi_like(&self, phi: Value<'m>, address_space: u32) -> Value<'m> {
        assert_eq!(phi.opcode(), Some(Opcode::LLVMPHI));
        let kind = self.in_address_space(phi, address_space);
        // SAFETY: both are phis, and the index stays below the count of edges.
        built(unsafe {
            let new = LLVMBuildPhi(self.raw, kind, UNNAMED);
            for edge in 0..LLVMCountIncoming(phi.raw()) {
                LLVMAddIncoming(
                    new,
                    &mut LLVMGetPoison(kind),
                    &mut LLVMGetIncomingBlock(phi.raw(), edge),
                    1,
                );
            }
            new
        })
    }

    /// A copy of `value` in a vector register, which LLVM must assume to differ by lane.
    pub fn in_vector_register(&self, value: Value<'m>) -> Value<'m> {
        let constraints = "=v,0";
        // SAFETY: the call fits the assembly's type, and LLVM copies the strings.
        built(unsafe {
            let mut kind = LLVMTypeOf(value.raw());
            let signature = LLVMFunctionType(kind, &mut kind, 1, 0);
            let dialect = LLVMInlineAsmDialect::LLVMInlineAsmDialectATT;
            let (text, size) = (constraints.as_ptr().cast(), constraints.len());
            let assembly = LLVMGetInlineAsm(signature, null_mut(), 0, text, size, 0, 0, dialect, 0);
            LLVMBuildCall2(self.raw, signature, assembly, &mut value.raw(), 1, UNNAMED)
        })
    }

    fn in_address_space(&self, pointer: Value<'m>, address_space: u32) -> LLVMTypeRef {
        assert!(pointer.address_space().is_some());
        // SAFETY: the value and the context are alive.
        unsafe {
            shaped_like(
                LLVMTypeOf(pointer.raw()),
                LLVMPointerTypeInContext(self.context, address_space),
            )
        }
    }
}

/// `element`, in a vector as long as `model` if that is one.
fn shaped_like(model: LLVMTypeRef, element: LLVMTypeRef) -> LLVMTypeRef {
    // SAFETY: both types come from a live context, and only a vector is asked for its length.
    unsafe {
        match LLVMGetTypeKind(model) {
            LLVMTypeKind::LLVMVectorTypeKind => LLVMVectorType(element, LLVMGetVectorSize(model)),
            _ => element,
        }
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        // SAFETY: the builder is freed once.
        unsafe { LLVMDisposeBuilder(self.raw) }
    }
}
