//! Loads a code object as a driver would, and disassembles it.

use wavesmith_core::elf::{self, Elf, Summary};
use wavesmith_core::{RelocationTarget, Stage, StageKind, WaveSize};
use wavesmith_emulator::{Generation, Program, Target, World, llvm};

const LOAD_ADDRESS: u64 = 0x5a5a_c0de_0000;
/// Constant tables go to one address in every code object, so that addresses in them compare equal.
const TABLES_ADDRESS: u64 = 0x5b5b_0000_0000;

pub struct Loaded {
    pub target: Target,
    pub stages: Vec<Stage>,
    /// The output of `llvm-objdump -d`.
    pub disassembly: String,
    tables: Vec<u8>,
    text_address: u64,
}

impl Loaded {
    /// LDS symbols go to address 0. All stages must have one wave size.
    pub fn new(file: &[u8]) -> Result<Self, String> {
        let parsed = Elf::parse(file).map_err(|error| error.message)?;
        Self::with_stages(
            file,
            Summary::read(&parsed).ok_or("the code object has no summary")?.stages,
        )
    }

    /// Compiles a shader with plain `llc`, and reads its launch data from `.AMDGPU.config`.
    pub fn from_llc(target: Target, ir: &str) -> Result<Self, String> {
        let file = llvm::llc(target, ir, "obj").map_err(|error| error.to_string())?;
        let parsed = Elf::parse(&file).map_err(|error| error.message)?;
        let (_, config) = parsed.section(".AMDGPU.config").unwrap_or_default();
        let words: Vec<_> = config.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let registers: Vec<_> =
            words.as_chunks().0.iter().map(|&[address, value]| (address, value)).collect();
        let &(first, rsrc1) = registers.first().ok_or("llc wrote no registers")?;
        let ring = registers.iter().find(|entry| [0xb860, 0x286e8].contains(&entry.0));
        let granule = if target.generation >= Generation::Gfx11 { 256 } else { 1024 };
        let stage = Stage {
            kind: match first {
                0xb848 => StageKind::Cs,
                0xb028 => StageKind::Ps,
                _ => StageKind::Gs,
            },
            entry_point: String::new(),
            entry_offset: parsed.section(".text").unwrap_or_default().0,
            code_size: 0,
            instructions: 0,
            wave_size: if target.wave_size == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 },
            vgprs: 0,
            sgprs: 0,
            spilled_vgprs: 0,
            spilled_sgprs: 0,
            lds_size: 0,
            scratch_size: ring
                .map_or(0, |entry| (entry.1 >> 12) * granule / target.wave_size as u32),
            waves_per_simd: 0,
            rsrc1,
            rsrc2: 0,
            rsrc3: 0,
            registers,
            kernel: None,
            user_data: Vec::new(),
        };
        Self::with_stages(&file, vec![stage])
    }

    fn with_stages(file: &[u8], stages: Vec<Stage>) -> Result<Self, String> {
        let parsed = Elf::parse(file).map_err(|error| error.message)?;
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
        // A kernel's header is no code.
        let is_in_header = |line: &str| {
            let offset = crate::listing::parse(line).map(|line| text_offset + line.address);
            let headers = stages
                .iter()
                .filter_map(|stage| Some(stage.kernel?.descriptor_offset..stage.entry_offset));
            offset.is_some_and(|offset| headers.into_iter().any(|header| header.contains(&offset)))
        };
        let disassembly =
            disassembly.split_inclusive('\n').filter(|line| !is_in_header(line)).collect();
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

    /// Runs the wait checker and the hazard checker.
    pub fn check_timing(&self) -> Result<(), String> {
        crate::waits::check(&self.disassembly, self.target)?;
        crate::hazards::check(&self.disassembly, self.target)
    }

    pub fn map_tables(&self, world: &mut World) {
        world.memory.map_read_only(TABLES_ADDRESS, &self.tables);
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
