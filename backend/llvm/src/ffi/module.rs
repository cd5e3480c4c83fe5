//! Contexts and modules.

use std::ffi::{CStr, CString};
use std::iter::successors;
use std::marker::PhantomData;

use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use wavesmith_core::Error;

use super::bridge::*;
use super::{ParseError, Value};

pub struct Context(LLVMContextRef);

impl Context {
    pub fn new() -> Self {
        // SAFETY: the handler is set on a context that was just made.
        unsafe {
            let raw = LLVMContextCreate();
            wavesmith_handle_diagnostics(raw);
            Self(raw)
        }
    }

    pub fn parse_bitcode(&self, bytes: &[u8]) -> Result<Module<'_>, ParseError> {
        // SAFETY: the whole module is read before the call returns, so it keeps no borrow.
        Self::parsed(unsafe {
            LLVMContextSetDiscardValueNames(self.0, 1);
            wavesmith_parse_bitcode(self.0, Text::new(bytes))
        })
    }

    pub fn parse_text(&self, text: &[u8]) -> Result<Module<'_>, ParseError> {
        let terminated = [text, &[0]].concat();
        // SAFETY: a NUL byte follows the text. Text needs its names only while it is parsed.
        Self::parsed(unsafe {
            let module = wavesmith_parse_text(self.0, Text::new(&terminated[..text.len()]));
            LLVMContextSetDiscardValueNames(self.0, 1);
            module
        })
    }

    fn parsed<'c>(raw: LLVMModuleRef) -> Result<Module<'c>, ParseError> {
        PARSE_ERROR.take().map_or_else(|| Ok(Module(raw, PhantomData)), Err)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: modules borrow the context, so none is left.
        unsafe { LLVMContextDispose(self.0) }
    }
}

pub struct Module<'c>(LLVMModuleRef, PhantomData<&'c Context>);

impl Module<'_> {
    pub(super) fn raw(&self) -> LLVMModuleRef {
        self.0
    }

    pub fn triple(&self) -> String {
        // SAFETY: the string belongs to the module, and is copied.
        unsafe { CStr::from_ptr(LLVMGetTarget(self.0)) }.to_string_lossy().into_owned()
    }

    pub fn set_triple(&self, triple: &str) {
        let triple = CString::new(triple).expect("our own name");
        // SAFETY: LLVM copies the string.
        unsafe { LLVMSetTarget(self.0, triple.as_ptr()) }
    }

    /// Keeps the name of the sender's file out of the code object.
    pub fn forget_file_name(&self) {
        // SAFETY: the string is empty.
        unsafe { LLVMSetSourceFileName(self.0, c"".as_ptr(), 0) }
    }

    /// Whether any assembly text, in the module or in a call, may hold a directive.
    pub fn has_assembler_directives(&self) -> bool {
        let mut size = 0;
        // SAFETY: the module is alive.
        unsafe { LLVMGetModuleInlineAsm(self.0, &mut size) };
        size > 0 || self.instructions().filter_map(Value::assembly).any(|text| text.contains('.'))
    }

    pub fn to_bitcode(&self) -> Vec<u8> {
        // SAFETY: the module is alive, and the buffer is copied before it is freed.
        unsafe {
            let buffer = llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer(self.0);
            let bytes = Text::from_raw(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer))
                .bytes()
                .to_vec();
            LLVMDisposeMemoryBuffer(buffer);
            bytes
        }
    }

    pub fn verify(&self) -> Result<(), Error> {
        let mut message = std::ptr::null_mut();
        // SAFETY: LLVM always sets the message, which is copied and then freed.
        let (is_broken, reason) = unsafe {
            let action = LLVMVerifierFailureAction::LLVMReturnStatusAction;
            let is_broken = LLVMVerifyModule(self.0, action, &mut message) != 0;
            let reason = CStr::from_ptr(message).to_string_lossy().into_owned();
            LLVMDisposeMessage(message);
            (is_broken, reason)
        };
        if is_broken {
            return Err(Error::invalid(format!("the IR fails LLVM's verifier: {}", reason.trim())));
        }
        Ok(())
    }

    pub fn functions(&self) -> impl Iterator<Item = Value<'_>> {
        // SAFETY: the module is alive, and each value comes from its list of functions.
        unsafe {
            let first = Value::new(LLVMGetFirstFunction(self.0));
            successors(first, |function| Value::new(LLVMGetNextFunction(function.raw())))
        }
    }

    pub fn variables(&self) -> impl Iterator<Item = Value<'_>> {
        // SAFETY: the module is alive, and each value comes from its list of variables.
        unsafe {
            let first = Value::new(LLVMGetFirstGlobal(self.0));
            successors(first, |variable| Value::new(LLVMGetNextGlobal(variable.raw())))
        }
    }

    pub fn aliases(&self) -> impl Iterator<Item = Value<'_>> {
        // SAFETY: the module is alive, and each value comes from its list of aliases.
        unsafe {
            let first = Value::new(LLVMGetFirstGlobalAlias(self.0));
            successors(first, |alias| Value::new(LLVMGetNextGlobalAlias(alias.raw())))
        }
    }

    pub fn instructions(&self) -> impl Iterator<Item = Value<'_>> {
        self.functions().flat_map(Value::instructions)
    }

    pub fn metadata_kind(&self, name: &str) -> u32 {
        // SAFETY: the pointer and the length describe `name`.
        unsafe {
            let context = LLVMGetModuleContext(self.0);
            LLVMGetMDKindIDInContext(context, name.as_ptr().cast(), name.len() as u32)
        }
    }

    /// Makes a constant that is like `variable` and takes its name, in another address space.
    pub fn copy_variable<'m>(&'m self, variable: Value<'m>, address_space: u32) -> Value<'m> {
        let (old, name) = (variable.raw(), variable.name().into_owned());
        // SAFETY: both are variables of this module, and LLVM copies the name.
        let new = unsafe {
            let kind = LLVMGlobalGetValueType(old);
            let new = LLVMAddGlobalInAddressSpace(self.0, kind, c"".as_ptr(), address_space);
            LLVMSetInitializer(new, LLVMGetInitializer(old));
            LLVMSetGlobalConstant(new, LLVMIsGlobalConstant(old));
            LLVMSetExternallyInitialized(new, LLVMIsExternallyInitialized(old));
            LLVMSetLinkage(new, LLVMGetLinkage(old));
            LLVMSetVisibility(new, LLVMGetVisibility(old));
            LLVMSetAlignment(new, LLVMGetAlignment(old));
            LLVMSetValueName2(old, c"".as_ptr(), 0);
            LLVMSetValueName2(new, name.as_ptr().cast(), name.len());
            new
        };
        Value::new(new).expect("a new variable")
    }
}

impl Clone for Module<'_> {
    fn clone(&self) -> Self {
        // SAFETY: the module is alive, and its copy belongs to the same context.
        Self(unsafe { LLVMCloneModule(self.0) }, PhantomData)
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        // SAFETY: values borrow the module, so none is left.
        unsafe { LLVMDisposeModule(self.0) }
    }
}
