//! A handle on any IR value. Each method says which kind of value it is for, and checks.

use std::borrow::Cow;
use std::iter::successors;
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::{LLVMGetModuleDataLayout, LLVMStoreSizeOfType};
use llvm_sys::{
    LLVMAttributeFunctionIndex, LLVMLinkage, LLVMTypeKind, LLVMValue, LLVMValueKind, LLVMVisibility,
};

use super::Opcode;
use super::bridge::*;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value<'m>(NonNull<LLVMValue>, PhantomData<&'m ()>);

impl<'m> Value<'m> {
    pub(super) fn new(raw: LLVMValueRef) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self(raw, PhantomData))
    }

    pub(super) fn raw(self) -> LLVMValueRef {
        self.0.as_ptr()
    }

    fn kind(self) -> LLVMValueKind {
        // SAFETY: takes any value.
        unsafe { LLVMGetValueKind(self.raw()) }
    }

    /// Takes one of LLVM's `LLVMIsA...` tests.
    fn is_a(self, test: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef) -> bool {
        // SAFETY: the tests take any value.
        !unsafe { test(self.raw()) }.is_null()
    }

    /// The raw handle, for a function that takes only one kind of value.
    fn checked(self, test: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef) -> LLVMValueRef {
        assert!(self.is_a(test), "wrong kind of value: {:?}", self.kind());
        self.raw()
    }

    pub fn name(self) -> Cow<'m, str> {
        let mut size = 0;
        // SAFETY: the name belongs to the value.
        unsafe { Text::from_raw(LLVMGetValueName2(self.raw(), &mut size), size).string() }
    }

    pub fn is_instruction(self) -> bool {
        self.is_a(LLVMIsAInstruction)
    }

    pub fn is_undefined(self) -> bool {
        self.is_a(LLVMIsAUndefValue)
    }

    /// Whether it is a constant made of other constants: an expression or an aggregate.
    pub fn is_compound_constant(self) -> bool {
        use LLVMValueKind::*;
        matches!(
            self.kind(),
            LLVMConstantExprValueKind
                | LLVMConstantArrayValueKind
                | LLVMConstantStructValueKind
                | LLVMConstantVectorValueKind
        )
    }

    /// The opcode of an instruction or a constant expression.
    pub fn opcode(self) -> Option<Opcode> {
        // SAFETY: each function gets its kind of value.
        unsafe {
            match self.kind() {
                LLVMValueKind::LLVMInstructionValueKind => {
                    Some(LLVMGetInstructionOpcode(self.raw()))
                }
                LLVMValueKind::LLVMConstantExprValueKind => Some(LLVMGetConstOpcode(self.raw())),
                _ => None,
            }
        }
    }

    /// The address space of a pointer, or of a vector of pointers.
    pub fn address_space(self) -> Option<u32> {
        // SAFETY: each type is asked only what its kind can answer.
        unsafe {
            let mut kind = LLVMTypeOf(self.raw());
            if LLVMGetTypeKind(kind) == LLVMTypeKind::LLVMVectorTypeKind {
                kind = LLVMGetElementType(kind);
            }
            let is_pointer = LLVMGetTypeKind(kind) == LLVMTypeKind::LLVMPointerTypeKind;
            is_pointer.then(|| LLVMGetPointerAddressSpace(kind))
        }
    }

    /// The value of an integer constant of up to 64 bits.
    pub fn integer(self) -> Option<i64> {
        // SAFETY: it is an integer constant, and then one that fits.
        unsafe {
            let fits =
                self.is_a(LLVMIsAConstantInt) && LLVMGetIntTypeWidth(LLVMTypeOf(self.raw())) <= 64;
            fits.then(|| LLVMConstIntGetSExtValue(self.raw()))
        }
    }

    /// The string in a metadata argument of the form `!{!"string"}`.
    pub fn metadata_string(self) -> Option<Cow<'m, str>> {
        // SAFETY: it is a node with exactly one operand, and the string belongs to the context.
        unsafe {
            if !self.is_a(LLVMIsAMDNode) || LLVMGetMDNodeNumOperands(self.raw()) != 1 {
                return None;
            }
            let (mut operand, mut size) = (null_mut(), 0);
            LLVMGetMDNodeOperands(self.raw(), &mut operand);
            let data = LLVMGetMDString(Self::new(operand)?.raw(), &mut size);
            (!data.is_null()).then(|| Text::from_raw(data, size as usize).string())
        }
    }

    pub fn users(self) -> impl Iterator<Item = Self> {
        // SAFETY: each use comes from the value's list of uses.
        unsafe {
            let first = NonNull::new(LLVMGetFirstUse(self.raw()));
            successors(first, |each| NonNull::new(LLVMGetNextUse(each.as_ptr())))
                .filter_map(|each| Self::new(LLVMGetUser(each.as_ptr())))
        }
    }

    pub fn is_used(self) -> bool {
        self.users().next().is_some()
    }

    pub fn operands(self) -> impl Iterator<Item = Self> {
        // SAFETY: it has operands, and the indices stay below their count.
        unsafe {
            let count = LLVMGetNumOperands(self.checked(LLVMIsAUser)) as u32;
            (0..count).filter_map(move |index| Self::new(LLVMGetOperand(self.raw(), index)))
        }
    }

    pub(super) fn operand_use(self, index: u32) -> LLVMUseRef {
        // SAFETY: it has operands, and the index is checked against their count.
        unsafe {
            assert!(index < LLVMGetNumOperands(self.checked(LLVMIsAUser)) as u32);
            LLVMGetOperandUse(self.raw(), index)
        }
    }

    pub fn operand(self, index: u32) -> Self {
        // SAFETY: the use is one of this value's.
        Self::new(unsafe { LLVMGetUsedValue(self.operand_use(index)) }).expect("an operand")
    }

    pub fn set_operand(self, index: u32, value: Self) {
        self.operand_use(index);
        // SAFETY: the index was just checked, and an instruction's operands may change.
        unsafe { LLVMSetOperand(self.checked(LLVMIsAInstruction), index, value.raw()) }
    }

    /// Turns the constant expressions that use this constant into instructions.
    pub fn expand_constant_users(self) {
        // SAFETY: it is a constant.
        unsafe { wavesmith_expand_users(self.checked(LLVMIsAConstant)) }
    }

    pub fn replace_uses(self, with: Self) {
        // SAFETY: LLVM needs only that the types match.
        unsafe {
            assert_eq!(LLVMTypeOf(self.raw()), LLVMTypeOf(with.raw()));
            LLVMReplaceAllUsesWith(self.raw(), with.raw());
        }
    }

    /// Erases an instruction or a variable that has no uses.
    pub fn erase(self) {
        assert!(!self.is_used());
        // SAFETY: nothing in the module refers to it.
        unsafe {
            if self.is_instruction() {
                LLVMInstructionEraseFromParent(self.raw());
            } else {
                LLVMDeleteGlobal(self.checked(LLVMIsAGlobalVariable));
            }
        }
    }
}

/// Instructions.
impl<'m> Value<'m> {
    /// The function that a direct call calls.
    pub fn callee(self) -> Option<Self> {
        // SAFETY: it is a call.
        let called = self.is_a(LLVMIsACallInst).then(|| unsafe { LLVMGetCalledValue(self.raw()) });
        Self::new(called?).filter(|callee| callee.is_a(LLVMIsAFunction))
    }

    /// The text of the inline assembly that a call runs.
    pub fn assembly(self) -> Option<Cow<'m, str>> {
        let mut size = 0;
        // SAFETY: it is a call, and then one of inline assembly, whose text belongs to the context.
        unsafe {
            let is_call = matches!(
                self.opcode()?,
                Opcode::LLVMCall | Opcode::LLVMCallBr | Opcode::LLVMInvoke
            );
            let called = Self::new(is_call.then(|| LLVMGetCalledValue(self.raw()))?)?;
            let text = called
                .is_a(LLVMIsAInlineAsm)
                .then(|| LLVMGetInlineAsmAsmString(called.raw(), &mut size))?;
            Some(Text::from_raw(text, size).string())
        }
    }

    /// Whether it is a load of whole, aligned dwords that is neither volatile nor atomic.
    pub fn is_plain_dword_load(self) -> bool {
        // SAFETY: it is a load, and so has a sized type and a place in a module.
        self.is_a(LLVMIsALoadInst)
            && unsafe {
                let module = LLVMGetGlobalParent(LLVMGetBasicBlockParent(
                    LLVMGetInstructionParent(self.raw()),
                ));
                let kind = LLVMTypeOf(self.raw());
                let is_aggregate = matches!(
                    LLVMGetTypeKind(kind),
                    LLVMTypeKind::LLVMStructTypeKind | LLVMTypeKind::LLVMArrayTypeKind
                );
                !is_aggregate
                    && LLVMStoreSizeOfType(LLVMGetModuleDataLayout(module), kind).is_multiple_of(4)
                    && LLVMGetAlignment(self.raw()) >= 4
                    && LLVMGetVolatile(self.raw()) == 0
                    && LLVMGetOrdering(self.raw())
                        == llvm_sys::LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic
            }
    }

    pub fn clear_metadata(self, kinds: &[u32]) {
        // SAFETY: it is an instruction, and null removes an attachment.
        unsafe {
            if LLVMHasMetadata(self.checked(LLVMIsAInstruction)) != 0 {
                kinds.iter().for_each(|&kind| LLVMSetMetadata(self.raw(), kind, null_mut()));
            }
        }
    }

    /// For a `getelementptr`: whether it promises no signed, and no unsigned, wrap-around.
    pub fn no_wrap_flags(self) -> (bool, bool) {
        assert_eq!(self.opcode(), Some(Opcode::LLVMGetElementPtr));
        // SAFETY: it is a `getelementptr`.
        let flags = unsafe { LLVMGEPGetNoWrapFlags(self.raw()) };
        (flags & llvm_sys::LLVMGEPFlagNUSW != 0, flags & llvm_sys::LLVMGEPFlagNUW != 0)
    }

    /// After an intrinsic call's arguments changed type, picks the overload that fits them.
    pub fn retarget_intrinsic(self) -> bool {
        // SAFETY: it is a call of an intrinsic.
        unsafe { wavesmith_retarget_intrinsic(self.checked(LLVMIsAIntrinsicInst)) }
    }
}

/// Functions and global variables.
impl<'m> Value<'m> {
    pub fn is_declaration(self) -> bool {
        // SAFETY: it is a global.
        unsafe { LLVMIsDeclaration(self.checked(LLVMIsAGlobalValue)) != 0 }
    }

    /// Binds references to the symbol inside the code object, which has no dynamic linker to fill
    /// a table of addresses.
    pub fn bind_locally(self) {
        // SAFETY: it is a global.
        unsafe {
            let global = self.checked(LLVMIsAGlobalValue);
            if LLVMGetLinkage(global) == LLVMLinkage::LLVMCommonLinkage {
                LLVMSetLinkage(global, LLVMLinkage::LLVMExternalLinkage);
            }
            match LLVMGetLinkage(global) {
                LLVMLinkage::LLVMPrivateLinkage | LLVMLinkage::LLVMInternalLinkage => {}
                _ if LLVMGetVisibility(global) != LLVMVisibility::LLVMDefaultVisibility => {}
                _ => LLVMSetVisibility(global, LLVMVisibility::LLVMProtectedVisibility),
            }
        }
    }

    /// Puts a function or a variable in its usual section, whatever section or COMDAT group the IR asks for.
    pub fn clear_section(self) {
        // SAFETY: it is a function or a variable.
        unsafe {
            LLVMSetSection(self.checked(LLVMIsAGlobalObject), c"".as_ptr());
            llvm_sys::comdat::LLVMSetComdat(self.raw(), null_mut());
        }
    }

    /// Also makes it internal, so that its body goes once it is inlined.
    pub fn force_inlining(self) {
        let (function, index) = (self.checked(LLVMIsAFunction), LLVMAttributeFunctionIndex);
        // SAFETY: it is a function, and each user is checked to be a call.
        unsafe {
            let kind =
                |name: &str| LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len());
            for forbids in ["noinline", "optnone"].map(kind) {
                LLVMRemoveEnumAttributeAtIndex(function, index, forbids);
                let calls = self.users().filter(|user| user.callee() == Some(self));
                calls.for_each(|call| LLVMRemoveCallSiteEnumAttribute(call.raw(), index, forbids));
            }
            let always =
                LLVMCreateEnumAttribute(LLVMGetValueContext(function), kind("alwaysinline"), 0);
            LLVMAddAttributeAtIndex(function, index, always);
            LLVMSetLinkage(function, LLVMLinkage::LLVMInternalLinkage);
        }
    }

    pub fn is_known_intrinsic(self) -> bool {
        // SAFETY: it is a function.
        unsafe { LLVMGetIntrinsicID(self.checked(LLVMIsAFunction)) != 0 }
    }

    pub fn calling_convention(self) -> u32 {
        // SAFETY: it is a function.
        unsafe { LLVMGetFunctionCallConv(self.checked(LLVMIsAFunction)) }
    }

    pub fn attribute(self, name: &str) -> Option<Cow<'m, str>> {
        let (key, key_size, mut size) = (name.as_ptr().cast(), name.len() as u32, 0);
        let function = self.checked(LLVMIsAFunction);
        // SAFETY: it is a function, and attribute strings belong to the context.
        unsafe {
            let found =
                LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, key, key_size);
            let data = LLVMGetStringAttributeValue(NonNull::new(found)?.as_ptr(), &mut size);
            Some(Text::from_raw(data, size as usize).string())
        }
    }

    pub fn set_attribute(self, name: &str, value: &str) {
        let function = self.checked(LLVMIsAFunction);
        // SAFETY: it is a function, and LLVM copies both strings.
        unsafe {
            let attribute = LLVMCreateStringAttribute(
                LLVMGetValueContext(function),
                name.as_ptr().cast(),
                name.len() as u32,
                value.as_ptr().cast(),
                value.len() as u32,
            );
            LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute);
        }
    }

    pub fn instructions(self) -> impl Iterator<Item = Self> {
        // SAFETY: it is a function, and each block and instruction comes from its parent's list.
        unsafe {
            let first = NonNull::new(LLVMGetFirstBasicBlock(self.checked(LLVMIsAFunction)));
            successors(first, |block| NonNull::new(LLVMGetNextBasicBlock(block.as_ptr()))).flat_map(
                |block| {
                    let first = Self::new(LLVMGetFirstInstruction(block.as_ptr()));
                    successors(first, |each| Self::new(LLVMGetNextInstruction(each.raw())))
                },
            )
        }
    }
}
