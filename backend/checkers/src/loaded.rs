//! Loads a code object as a driver would, and disassembles it.

use wavesmith_core::elf::{self, Elf, Summary};
use wavesmith_core::{RelocationTarget, Stage};
use wavesmith_emulator::{Program, Target, llvm};

const LOAD_ADDRESS: u64 = 0x5a5a_c0de_0000;
/// Constant tables go to one address in every code object, so that addresses in them compare equal.
pub const TABLES_ADDRESS: u64 = 0x5b5b_0000_0000;

pub struct Loaded {
    pub target: Target,
    pub stages: Vec<Stage>,
    /// The output of `llvm-objdump -d`.
    pub disassembly: String,
    pub tables: Vec<u8>,
    text_address: u64,
}

impl Loaded {
    /// LDS symbols go to address 0. All stages must have one wave size.
    pub fn new(file: &[u8]) -> Result<Self, String> {
        let parsed = Elf::parse(file).map_err(|error| error.message)?;
        let stages = Summary::read(&parsed).ok_or("the code object has no summary")?.stages;
        let gpu = parsed.gpu().ok_or("the code object names no GPU")?;
        let target =
            stages.first().and_then(|stage| Target::find(gpu.name(), stage.wave_size as usize));
        let target = target.ok_or_else(|| format!("the emulator lacks {gpu}"))?;
        let (text_offset, _) = parsed.section(".text").ok_or("the code object has no code")?;
        let (tables_offset, tables) = parsed.section(".rodata").unwrap_or_default();
        let mut relocated = file.to_vec();
        let resolved = elf::resolve(&mut relocated, |relocation| match relocation.target {
            RelocationTarget::Image { offset } => Some(TABLES_ADDRESS + offset - tables_offset),
            RelocationTarget::Lds { .. } => Some(0),
            RelocationTarget::External => None,
        });
        resolved.map_err(|error| error.message)?;
        let disassembly =
            llvm::disassemble(target, &relocated).map_err(|error| error.to_string())?;
        Ok(Self {
            target,
            stages,
            disassembly,
            tables: tables.to_vec(),
            text_address: LOAD_ADDRESS + text_offset,
        })
    }

    pub fn program(&self) -> Result<Program, String> {
        Program::from_disassembly(self.target, &self.disassembly, self.text_address)
            .map_err(|error| error.to_string())
    }

    pub fn entry(&self, stage: &Stage) -> u64 {
        LOAD_ADDRESS + stage.entry_offset
    }

    /// The instructions that do work: not those that only hint at timing, nor the padding.
    pub fn working_instructions(&self) -> usize {
        let lines = self.disassembly.lines().filter_map(|line| line.split_once("//"));
        let is_hint = |code: &str| {
            [
                "s_code_end",
                "s_delay_alu",
                "s_clause",
                "s_inst_prefetch",
                "s_set_inst_prefetch",
                "s_nop",
            ]
            .iter()
            .any(|name| code.starts_with(name))
        };
        lines.filter(|(code, _)| !is_hint(code.trim())).count()
    }
}
