//! The declarations of `cpp/bridge.cpp`, and the functions that it calls back.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use llvm_sys::prelude::*;
use llvm_sys::target::*;
use llvm_sys::target_machine::{LLVMGetTargetFromName, LLVMTargetMachineRef, LLVMTargetRef};
use wavesmith_core::{Error, Position};

use super::Value;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text {
    data: *const u8,
    size: usize,
}

impl Text {
    pub fn new(bytes: &(impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { data: bytes.as_ref().as_ptr(), size: bytes.as_ref().len() }
    }

    pub fn from_raw(data: *const c_char, size: usize) -> Self {
        Self { data: data.cast(), size }
    }

    /// # Safety
    /// The bytes must live for `'a`.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: the caller's promise. Only an empty text may be null.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }

    /// # Safety
    /// The bytes must live for `'a`.
    pub unsafe fn string<'a>(self) -> Cow<'a, str> {
        // SAFETY: the caller's promise.
        String::from_utf8_lossy(unsafe { self.bytes() })
    }
}

unsafe extern "C" {
    fn wavesmith_prepare_target(target: LLVMTargetRef);
    fn wavesmith_is_divergent_use(uniformity: *const c_void, operand: LLVMUseRef) -> bool;
    pub fn wavesmith_handle_diagnostics(context: LLVMContextRef);
    pub fn wavesmith_parse_bitcode(context: LLVMContextRef, bytes: Text) -> LLVMModuleRef;
    pub fn wavesmith_parse_text(context: LLVMContextRef, source: Text) -> LLVMModuleRef;
    pub fn wavesmith_has_feature(machine: LLVMTargetMachineRef, name: Text) -> c_int;
    pub fn wavesmith_expand_users(constant: LLVMValueRef);
    pub fn wavesmith_retarget_intrinsic(call: LLVMValueRef) -> bool;
    pub fn wavesmith_optimizer_new(machine: LLVMTargetMachineRef, pipeline: Text) -> *mut c_void;
    pub fn wavesmith_optimizer_run(optimizer: *mut c_void, module: LLVMModuleRef);
    pub fn wavesmith_optimizer_free(optimizer: *mut c_void);
    pub fn wavesmith_emitter_new(machine: LLVMTargetMachineRef, assembly: bool) -> *mut c_void;
    pub fn wavesmith_emitter_run(emitter: *mut c_void, module: LLVMModuleRef) -> Text;
    pub fn wavesmith_emitter_free(emitter: *mut c_void);
}

pub struct Hooks {
    pub give_up: fn(Error) -> !,
    /// Sees each function after LLVM's last IR pass. It may add instructions, but no blocks.
    pub before_selection: fn(Value<'_>, &Uniformity),
}

pub struct ParseError {
    pub message: String,
    pub source_line: String,
    pub position: Option<Position>,
}

/// For each entry point, LLVM's resource counts by name.
pub type Resources = HashMap<String, HashMap<String, String>>;

static HOOKS: OnceLock<Hooks> = OnceLock::new();

thread_local! {
    pub static PARSE_ERROR: Cell<Option<ParseError>> = const { Cell::new(None) };
    pub static RESOURCES: RefCell<Resources> = RefCell::default();
}

pub fn initialize(hooks: Hooks) {
    HOOKS.get_or_init(|| {
        // SAFETY: runs once, before any other call into LLVM.
        unsafe {
            LLVMInitializeAMDGPUTargetInfo();
            LLVMInitializeAMDGPUTarget();
            LLVMInitializeAMDGPUTargetMC();
            LLVMInitializeAMDGPUAsmPrinter();
            LLVMInitializeAMDGPUAsmParser();
            wavesmith_prepare_target(amdgpu());
            llvm_sys::error_handling::LLVMInstallFatalErrorHandler(Some(on_fatal_error));
            // After a crash, this names the pass and the function on standard error.
            llvm_sys::error_handling::LLVMEnablePrettyStackTrace();
        }
        hooks
    });
}

pub fn amdgpu() -> LLVMTargetRef {
    // SAFETY: the name is a C string.
    unsafe { LLVMGetTargetFromName(c"amdgcn".as_ptr()) }
}

fn hooks() -> &'static Hooks {
    HOOKS.get().expect("LLVM calls back only after `initialize`")
}

/// LLVM's finding of which values are the same in every active lane.
pub struct Uniformity(*const c_void);

impl Uniformity {
    /// Also true of a value that is uniform in a loop, used after lanes left at different times.
    pub fn is_divergent_operand(&self, user: Value<'_>, index: u32) -> bool {
        // SAFETY: the analysis outlives the hook that was lent `self`.
        unsafe { wavesmith_is_divergent_use(self.0, user.operand_use(index)) }
    }
}

extern "C" fn on_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a C string that lives for the call.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    // The rest of a "Cannot select" message is a dump of the operands, with host addresses in it.
    let first_line = reason.lines().next().unwrap_or_default();
    (hooks().give_up)(match first_line.strip_prefix("Cannot select: ") {
        Some(node) => {
            let operation = node.split_once(": ").map_or(node, |(_address, operation)| operation);
            let words = operation.split(' ').filter(|word| !word.starts_with("0x"));
            let operation = words.collect::<Vec<_>>().join(" ");
            Error::unsupported(format!("this GPU has no instruction for: {operation}"))
        }
        None => Error::unsupported(format!("LLVM cannot compile this: {}", reason.trim())),
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavesmith_on_error(is_unsupported: bool, message: Text) -> ! {
    // SAFETY: the text lives for the call.
    let message = unsafe { message.string() };
    let make = if is_unsupported { Error::unsupported } else { Error::invalid };
    (hooks().give_up)(make(message.trim()))
}

#[unsafe(no_mangle)]
extern "C" fn wavesmith_on_parse_error(message: Text, text: Text, line: c_int, column: c_int) {
    // SAFETY: both texts live for the call.
    let (message, source_line) = unsafe { (message.string().into(), text.string().into()) };
    let position = (line > 0).then_some(Position { line: line as u32, column: column as u32 });
    PARSE_ERROR.set(Some(ParseError { message, source_line, position }));
}

#[unsafe(no_mangle)]
extern "C" fn wavesmith_on_resource(function: Text, key: Text, value: Text) {
    // SAFETY: the texts live for the call.
    let [function, key, value] = [function, key, value].map(|text| unsafe { text.string().into() });
    RESOURCES
        .with_borrow_mut(|resources| resources.entry(function).or_default().insert(key, value));
}

#[unsafe(no_mangle)]
extern "C" fn wavesmith_before_selection(function: LLVMValueRef, uniformity: *const c_void) {
    let function = Value::new(function).expect("a pass runs on a function");
    (hooks().before_selection)(function, &Uniformity(uniformity));
}
