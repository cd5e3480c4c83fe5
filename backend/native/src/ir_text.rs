//! Programs in the IR's own text form, for tests and for hunting faults.

use std::fmt;

use wavesmith_core::{CodeObject, Error, Gpu, WaveSize};

pub use crate::ir::{Memory, Wave};
use crate::target::Target;
use crate::{Result, Settings, compile, ir};

/// A shader as [`crate::Native::compile_with_dumps`] prints it.
pub struct IrText(ir::Shader);

impl IrText {
    pub fn parse(text: &str) -> Result<Self> {
        ir::parse(text).map(Self).map_err(Error::invalid)
    }

    /// Runs one wave in the interpreter.
    pub fn interpret(&self, wave: &Wave, memory: &mut Memory) -> std::result::Result<(), String> {
        ir::interpret(&self.0, wave, memory)
    }

    pub fn compile(
        mut self,
        gpu: Gpu,
        wave_size: WaveSize,
        settings: &Settings,
    ) -> Result<CodeObject> {
        self.0.interface.name = "main".into();
        compile::compile_shader(self.0, &Target::new(gpu, wave_size, false)?, settings)
    }
}

impl fmt::Display for IrText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
