//! Reads a stage's hardware registers from wherever its ABI keeps them.

use std::collections::HashMap;

use wavesmith_core::elf::{Elf, Symbol};
use wavesmith_core::{Error, Generation, Gpu, Kernel, Stage, StageKind};

use crate::target::Triple;

type Registers = Vec<(u32, u32)>;

const COMPUTE_PGM_RSRC1: u32 = 0xb848;
const COMPUTE_PGM_RSRC2: u32 = 0xb84c;
const COMPUTE_PGM_RSRC3: u32 = 0xb8a0;

/// `.AMDGPU.config` ends each function with two made-up registers that count its spills.
const CONFIG_SPILLED_SGPRS: u32 = 4;
const CONFIG_SPILLED_VGPRS: u32 = 8;

const NT_AMD_PAL_METADATA: u32 = 12;
const NT_AMDGPU_METADATA: u32 = 32;

/// The size of `amd_kernel_code_t`, which Mesa's kernels start with.
const KERNEL_HEADER_SIZE: u32 = 256;

pub fn read(
    stage: &mut Stage,
    order: Option<usize>,
    elf: &Elf<'_>,
    file: &[u8],
    triple: Triple,
    symbols: &HashMap<&[u8], Symbol<'_>>,
) -> Result<(), Error> {
    let missing = || Error::internal(format!("no registers for `{}`", stage.entry_point));
    let word = |offset: u64| file.get(offset as usize..).and_then(|rest| words(rest).next());
    match triple {
        Triple::Pal => stage.registers = pal_registers(elf)?,
        Triple::Hsa => {
            let descriptor = symbols.get(format!("{}.kd", stage.entry_point).as_bytes());
            let descriptor_offset = descriptor.ok_or_else(missing)?.offset;
            let field = |offset| word(descriptor_offset + offset).ok_or_else(missing);
            let (code_properties, kernarg_size) = (field(56)? & 0xffff, field(8)?);
            stage.registers = vec![
                (COMPUTE_PGM_RSRC1, field(48)?),
                (COMPUTE_PGM_RSRC2, field(52)?),
                (COMPUTE_PGM_RSRC3, field(44)?),
            ];
            stage.kernel = Some(Kernel { descriptor_offset, code_properties, kernarg_size });
        }
        Triple::Mesa | Triple::Bare => {
            stage.registers =
                order.and_then(|order| config_registers(elf, order)).ok_or_else(missing)?;
            if triple == Triple::Mesa && stage.kind == StageKind::Kernel {
                let descriptor_offset = stage.entry_offset;
                let field = |offset| word(descriptor_offset + offset).ok_or_else(missing);
                let (code_properties, kernarg_size) = (field(56)? & 0xffff, field(72)?);
                stage.kernel = Some(Kernel { descriptor_offset, code_properties, kernarg_size });
                stage.entry_offset += u64::from(KERNEL_HEADER_SIZE);
                stage.code_size -= KERNEL_HEADER_SIZE;
            }
        }
    }
    let value = |address| stage.registers.iter().find(|(at, _)| *at == address).map_or(0, |r| r.1);
    [stage.rsrc1, stage.rsrc2, stage.rsrc3] = rsrc_addresses(stage.kind).map(value);
    Ok(())
}

/// For a graphics stage `.AMDGPU.config` has only register counts, since Mesa knows the rest. Adds
/// what the code relies on, for a driver that does not.
pub fn complete_graphics_stage(stage: &mut Stage, float_modes: u32, gpu: Gpu) {
    let memory_ordered = match stage.kind {
        StageKind::Cs | StageKind::Kernel => return,
        _ if gpu.generation() < Generation::Gfx10 => 0,
        StageKind::Ps | StageKind::Gs => 1 << 25,
        StageKind::Vs => 1 << 27,
        StageKind::Hs => 1 << 24,
        StageKind::Ls | StageKind::Es => 0,
    };
    stage.rsrc1 |= float_modes | memory_ordered;
    stage.rsrc2 |= u32::from(stage.scratch_size > 0);
}

fn rsrc_addresses(kind: StageKind) -> [u32; 3] {
    let block = match kind {
        StageKind::Ps => 0xb000,
        StageKind::Vs => 0xb100,
        StageKind::Gs => 0xb200,
        StageKind::Es => 0xb300,
        StageKind::Hs => 0xb400,
        StageKind::Ls => 0xb500,
        StageKind::Cs | StageKind::Kernel => {
            return [COMPUTE_PGM_RSRC1, COMPUTE_PGM_RSRC2, COMPUTE_PGM_RSRC3];
        }
    };
    [block + 0x28, block + 0x2c, block + if kind == StageKind::Vs { 0x18 } else { 0x1c }]
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

fn pairs(bytes: &[u8]) -> Registers {
    words(bytes).step_by(2).zip(words(bytes).skip(1).step_by(2)).collect()
}

/// The section has one run of registers for each function, in the order that they were emitted.
fn config_registers(elf: &Elf<'_>, order: usize) -> Option<Registers> {
    let all = pairs(elf.section(".AMDGPU.config")?.1);
    let run = all.split_inclusive(|(address, _)| *address == CONFIG_SPILLED_VGPRS).nth(order)?;
    let is_real =
        |(address, _): &(u32, u32)| ![CONFIG_SPILLED_SGPRS, CONFIG_SPILLED_VGPRS].contains(address);
    Some(run.iter().copied().filter(is_real).collect())
}

/// PAL keeps one list for the whole pipeline, by dword address.
fn pal_registers(elf: &Elf<'_>) -> Result<Registers, Error> {
    const FIRST_MADE_UP_REGISTER: u32 = 0x1000_0000;
    let from_msgpack = |mut note: &[u8]| -> Option<Registers> {
        let metadata = rmpv::decode::read_value(&mut note).ok()?;
        let number = |value: &rmpv::Value| value.as_u64().map(|value| value as u32);
        let entries = metadata["amdpal.pipelines"][0][".registers"].as_map()?;
        entries.iter().map(|(address, value)| number(address).zip(number(value))).collect()
    };
    let registers = match elf.note("AMDGPU", NT_AMDGPU_METADATA) {
        Some(note) => from_msgpack(note),
        None => elf.note("AMD", NT_AMD_PAL_METADATA).map(pairs),
    };
    let registers = registers.filter(|list| !list.is_empty()).ok_or_else(|| {
        Error::unsupported("PAL metadata of version 3 has no register values; use version 2")
    })?;
    let real = registers.into_iter().filter(|(address, _)| *address < FIRST_MADE_UP_REGISTER);
    Ok(real.map(|(address, value)| (address * 4, value)).collect())
}
