//! A target machine with its pass pipelines, built once and run on many modules.

use std::ffi::{CString, c_void};

use llvm_sys::target_machine::*;

use super::Module;
use super::bridge::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Object,
    Assembly,
}

pub struct Emitted {
    pub bytes: Vec<u8>,
    pub resources: Resources,
}

pub struct Machine {
    raw: LLVMTargetMachineRef,
    optimizer: *mut c_void,
    /// By format, made on first use.
    emitters: [Option<*mut c_void>; 2],
}

impl Machine {
    pub fn new(triple: &str, gpu: &str, optimizations: &str) -> Self {
        let [triple, gpu] = [triple, gpu].map(|name| CString::new(name).expect("our own names"));
        // SAFETY: the target is initialised, and LLVM copies the strings.
        unsafe {
            let raw = LLVMCreateTargetMachine(
                amdgpu(),
                triple.as_ptr(),
                gpu.as_ptr(),
                c"".as_ptr(),
                LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault,
                LLVMRelocMode::LLVMRelocDefault,
                LLVMCodeModel::LLVMCodeModelDefault,
            );
            let optimizer = wavesmith_optimizer_new(raw, Text::new(optimizations));
            Self { raw, optimizer, emitters: [None; 2] }
        }
    }

    /// Whether the GPU has a feature by default, or `None` if LLVM knows no such feature.
    pub fn has_feature(&self, name: &str) -> Option<bool> {
        // SAFETY: the machine is alive.
        let answer = unsafe { wavesmith_has_feature(self.raw, Text::new(name)) };
        (answer >= 0).then_some(answer > 0)
    }

    pub fn optimize(&mut self, module: &Module<'_>) {
        // SAFETY: the optimizer and the module are alive.
        unsafe { wavesmith_optimizer_run(self.optimizer, module.raw()) }
    }

    /// Drops the code generation pipelines, and all that they remember of earlier modules.
    pub fn forget_emitters(&mut self) {
        for emitter in self.emitters.iter_mut().filter_map(Option::take) {
            // SAFETY: it was just taken out of the machine, so it is freed once.
            unsafe { wavesmith_emitter_free(emitter) }
        }
    }

    /// Generates code, which leaves the module unfit for another run. An error does not return.
    pub fn emit(&mut self, module: &Module<'_>, format: Format) -> Emitted {
        // SAFETY: the machine and the module are alive, and the output is copied before the next run.
        let bytes = unsafe {
            let emitter = *self.emitters[format as usize]
                .get_or_insert_with(|| wavesmith_emitter_new(self.raw, format == Format::Assembly));
            wavesmith_emitter_run(emitter, module.raw()).bytes().to_vec()
        };
        Emitted { bytes, resources: RESOURCES.take() }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.forget_emitters();
        // SAFETY: each is freed once, and the pipeline before the machine that it refers to.
        unsafe {
            wavesmith_optimizer_free(self.optimizer);
            LLVMDisposeTargetMachine(self.raw);
        }
    }
}
