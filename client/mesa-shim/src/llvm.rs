//! The few functions that the shim calls in the driver's own LLVM.
#![allow(unsafe_code, reason = "the boundary with the driver's LLVM")]

use std::ffi::CStr;
use std::mem::transmute_copy;

use wavesmith_client::Error;

use crate::interpose::{Address, Library};

/// The symbol versions of the LLVM builds that the shim is tested with.
const VERSIONS: [&CStr; 2] = [c"LLVM_15", c"LLVM_19.1"];

#[derive(Clone, Copy)]
pub struct Llvm {
    write_bitcode: unsafe extern "C" fn(module: Address) -> Address,
    buffer_start: unsafe extern "C" fn(buffer: Address) -> *const u8,
    buffer_size: unsafe extern "C" fn(buffer: Address) -> usize,
    dispose_buffer: unsafe extern "C" fn(buffer: Address),
    stream_write: unsafe extern "C" fn(stream: Address, *const u8, usize) -> Address,
}

impl Llvm {
    /// The LLVM that `function` belongs to.
    pub fn holding(function: Address) -> Result<Self, Error> {
        let is_known = |library: &Library| {
            VERSIONS.iter().any(|version| library.has_version(c"LLVMGetBufferSize", version))
        };
        // SAFETY: each field has the signature that its function has in those versions.
        let bind = |library| unsafe {
            Some(Self {
                write_bitcode: bind(library, c"LLVMWriteBitcodeToMemoryBuffer")?,
                buffer_start: bind(library, c"LLVMGetBufferStart")?,
                buffer_size: bind(library, c"LLVMGetBufferSize")?,
                dispose_buffer: bind(library, c"LLVMDisposeMemoryBuffer")?,
                stream_write: bind(library, c"_ZN4llvm11raw_ostream5writeEPKcm")?,
            })
        };
        let found = Library::holding(function).filter(is_known).and_then(bind);
        found.ok_or_else(|| Error::unsupported("the shim works only with a shared LLVM 15 or 19"))
    }

    /// # Safety
    /// `module` is a module of this LLVM that no other thread is using.
    pub unsafe fn bitcode(&self, module: Address) -> Vec<u8> {
        // SAFETY: the buffer is ours, and is read before it is freed.
        unsafe {
            let buffer = (self.write_bitcode)(module);
            let (start, size) = ((self.buffer_start)(buffer), (self.buffer_size)(buffer));
            let bitcode = std::slice::from_raw_parts(start, size).to_vec();
            (self.dispose_buffer)(buffer);
            bitcode
        }
    }

    /// # Safety
    /// `stream` is a `raw_ostream` of this LLVM that no other thread is using.
    pub unsafe fn write(&self, stream: Address, bytes: &[u8]) {
        // SAFETY: the caller vouches for the stream, and the slice for its own length.
        unsafe { (self.stream_write)(stream, bytes.as_ptr(), bytes.len()) };
    }
}

/// # Safety
/// `F` is a pointer to a function with the symbol's signature.
unsafe fn bind<F>(library: Library, name: &CStr) -> Option<F> {
    // SAFETY: as the caller promises.
    library.symbol(name).map(|address| unsafe { transmute_copy(&address) })
}
