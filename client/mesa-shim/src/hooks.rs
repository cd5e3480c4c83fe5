//! Follows the driver's use of LLVM, and takes over code generation.
//!
//! A pass manager does not tell which GPU it is for or where its output goes. But Mesa makes a
//! target machine, then an output stream, then a pass manager right behind that stream in memory,
//! and RADV keeps all three on one thread. Only that exact pattern is taken over.
#![allow(unsafe_code, reason = "the boundary with the driver's LLVM")]

use std::cell::RefCell;
use std::ffi::CStr;

use wavesmith_client::Error;
use wavesmith_embedded::contain;

use crate::REPORTER;
use crate::interpose::{Address, Call, interpose};
use crate::llvm::Llvm;

/// radeonsi uses `amdgcn--`, for shader parts that it pastes together.
const RADV_TRIPLE: &str = "amdgcn-mesa-mesa3d";
/// More than the size of Mesa's stream in any LLVM.
const MAX_STREAM_SIZE: usize = 128;

interpose! {
    "LLVMCreateTargetMachine" => on_create_target_machine;
    "_ZN4llvm11raw_ostream16SetBufferAndModeEPcmNS0_10BufferKindE" => on_set_stream_buffer;
    "_ZN4llvm6legacy11PassManagerC1Ev" => on_create_pass_manager;
    "_ZN4llvm6legacy11PassManagerD1Ev" => on_destroy_pass_manager;
    "_ZN4llvm6legacy11PassManager3runERNS_6ModuleE" => on_run_pass_manager;
}

#[derive(Clone)]
struct Generator {
    gpu: String,
    /// Or why the shim cannot stand in for it.
    llvm: Result<Llvm, Error>,
    stream: Address,
}

#[derive(Default)]
struct Thread {
    /// A target machine that has no pass manager yet.
    unfinished: Option<Generator>,
    by_pass_manager: Vec<(Address, Generator)>,
}

thread_local!(static THREAD: RefCell<Thread> = RefCell::default());

/// Does nothing once the thread has begun to exit.
fn with_thread<T>(work: impl FnOnce(&mut Thread) -> Option<T>) -> Option<T> {
    THREAD.try_with(|thread| work(&mut thread.borrow_mut())).ok()?
}

unsafe fn on_create_target_machine(call: &mut Call, real: Address) -> Address {
    let [_target, triple, gpu, ..] = call.arguments;
    // SAFETY: both are C strings, or null.
    let [triple, gpu] = [triple, gpu].map(|text| unsafe {
        text.as_ref().map(|_| CStr::from_ptr(text.cast()).to_string_lossy()).unwrap_or_default()
    });
    let generator = triple.starts_with("amdgcn").then(|| Generator {
        gpu: gpu.into_owned(),
        llvm: match &*triple {
            RADV_TRIPLE => Llvm::holding(real),
            _ => Err(Error::unsupported(format!("the shim serves RADV, not the triple {triple}"))),
        },
        stream: std::ptr::null_mut(),
    });
    with_thread(|thread| std::mem::replace(&mut thread.unfinished, generator));
    real
}

unsafe fn on_set_stream_buffer(call: &mut Call, real: Address) -> Address {
    let [stream, buffer, ..] = call.arguments;
    // A buffered stream would keep part of the ELF back.
    let stream = if buffer.is_null() { stream } else { std::ptr::null_mut() };
    with_thread(|thread| thread.unfinished.as_mut().map(|generator| generator.stream = stream));
    real
}

unsafe fn on_create_pass_manager(call: &mut Call, real: Address) -> Address {
    let pass_manager = call.arguments[0];
    forget(pass_manager);
    with_thread(|thread| {
        let mut generator = thread.unfinished.take()?;
        let distance = pass_manager.addr().wrapping_sub(generator.stream.addr());
        if generator.llvm.is_ok() && !(1..=MAX_STREAM_SIZE).contains(&distance) {
            generator.llvm =
                Err(Error::unsupported("LLVM is not set up the way Mesa 25.0 does it"));
        }
        thread.by_pass_manager.push((pass_manager, generator));
        Some(())
    });
    real
}

unsafe fn on_destroy_pass_manager(call: &mut Call, real: Address) -> Address {
    forget(call.arguments[0]);
    real
}

fn forget(pass_manager: Address) {
    with_thread(|thread| {
        let index = thread.by_pass_manager.iter().position(|entry| entry.0 == pass_manager)?;
        Some(thread.by_pass_manager.swap_remove(index))
    });
}

unsafe fn on_run_pass_manager(call: &mut Call, real: Address) -> Address {
    extern "C" fn module_is_unchanged() -> bool {
        false
    }

    let [pass_manager, module, ..] = call.arguments;
    let generator = with_thread(|thread| {
        Some(thread.by_pass_manager.iter().find(|entry| entry.0 == pass_manager)?.1.clone())
    });
    let Some(Generator { gpu, llvm, stream }) = generator else { return real };
    let served = contain(|| {
        let llvm = llvm?;
        // SAFETY: the driver lends the module for this call.
        let (elf, origin) = crate::compile(&gpu, || unsafe { llvm.bitcode(module) })?;
        // SAFETY: the stream lives as long as the pass manager that writes to it.
        unsafe { llvm.write(stream, &elf) };
        Ok(origin)
    });
    match served {
        Ok(origin) => {
            REPORTER.served(origin);
            module_is_unchanged as Address
        }
        Err(error) => {
            REPORTER.left_to_driver(&error);
            real
        }
    }
}
