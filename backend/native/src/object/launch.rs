//! The hardware registers that launch a stage, as Mesa's ABI reports them.

use wavesmith_core::{Kernel, Stage, StageKind};

use crate::ir::Interface;
use crate::regalloc::Allocation;
use crate::select::Inputs;
use crate::target::Target;

const COMPUTE_PGM_RSRC1: u32 = 0xb848;
const COMPUTE_PGM_RSRC2: u32 = 0xb84c;
const COMPUTE_TMPRING_SIZE: u32 = 0xb860;
const SPI_SHADER_PGM_RSRC2_PS: u32 = 0xb02c;
const SPI_PS_INPUT_ENA: u32 = 0x286cc;
const SPI_PS_INPUT_ADDR: u32 = 0x286d0;
const SPI_TMPRING_SIZE: u32 = 0x286e8;

/// The size of `amd_kernel_code_t`, which a kernel's code follows.
pub const KERNEL_HEADER_SIZE: usize = 256;

/// A stage without its place in the file and the size of its code.
pub fn describe(
    interface: &Interface,
    inputs: &Inputs,
    allocation: &Allocation,
    target: &Target,
) -> Stage {
    let is_kernel = interface.kind == StageKind::Kernel;
    let vgprs = allocation.vgprs.max(inputs.vgprs.into()).max(1);
    let vgpr_blocks = vgprs.div_ceil(target.vgpr_granule()) - 1;
    let ring_size =
        (allocation.scratch_size * target.lanes()).div_ceil(target.scratch_granule) << 12;
    let lds_blocks = interface.lds_size.div_ceil(512);
    let (mut rsrc1, mut rsrc2) = (vgpr_blocks, 0);
    let registers = match interface.kind {
        StageKind::Cs | StageKind::Kernel => {
            const ORDERED_AND_PROGRESSING: u32 = 3 << 30;
            let modes = if target.has_mode_bits { 1 << 21 | u32::from(is_kernel) << 23 } else { 0 };
            rsrc1 |= u32::from(interface.float_mode) << 12
                | modes
                | u32::from(!target.cu_mode) << 29
                | ORDERED_AND_PROGRESSING;
            // A shader's driver decides what follows the ring's address.
            let user_sgprs = if is_kernel {
                inputs.user_sgprs.into()
            } else {
                u32::from(crate::translate::RING_SGPRS)
            };
            let workgroup_ids =
                if target.ids_in_trap_registers { 7 } else { (1 << inputs.system_sgprs) - 1 };
            let local_ids = if is_kernel { u32::from(inputs.vgprs.max(1)) - 1 } else { 0 };
            rsrc2 = u32::from(allocation.scratch_size > 0)
                | user_sgprs << 1
                | workgroup_ids << 7
                | local_ids << 11
                | lds_blocks << 15;
            vec![
                (COMPUTE_PGM_RSRC1, rsrc1),
                (COMPUTE_PGM_RSRC2, rsrc2),
                (COMPUTE_TMPRING_SIZE, ring_size),
            ]
        }
        StageKind::Ps => {
            rsrc2 =
                if target.interpolates_in_registers { lds_blocks.div_ceil(2) } else { lds_blocks }
                    << 8;
            vec![
                (0xb028, rsrc1),
                (SPI_TMPRING_SIZE, ring_size),
                (SPI_SHADER_PGM_RSRC2_PS, rsrc2),
                (SPI_PS_INPUT_ENA, inputs.pixel_enabled),
                (SPI_PS_INPUT_ADDR, inputs.pixel_addressed),
            ]
        }
        StageKind::Vs => vec![(0xb128, rsrc1), (SPI_TMPRING_SIZE, ring_size)],
        StageKind::Gs | StageKind::Es => vec![(0xb228, rsrc1), (SPI_TMPRING_SIZE, ring_size)],
        StageKind::Hs | StageKind::Ls => vec![(0xb428, rsrc1), (SPI_TMPRING_SIZE, ring_size)],
    };
    const SCRATCH_DESCRIPTOR: u32 = 1;
    const KERNARG_ADDRESS: u32 = 1 << 3;
    let code_properties = KERNARG_ADDRESS
        | if target.architected_scratch { 0 } else { SCRATCH_DESCRIPTOR }
        | u32::from(target.lanes() == 32) << 10;
    let mut stage = Stage {
        kind: interface.kind,
        entry_point: interface.name.clone(),
        entry_offset: 0,
        code_size: 0,
        instructions: 0,
        wave_size: target.wave_size,
        vgprs,
        sgprs: allocation.sgprs.max((inputs.user_sgprs + inputs.system_sgprs).into()),
        spilled_vgprs: allocation.spilled_vgprs,
        spilled_sgprs: allocation.spilled_sgprs,
        lds_size: interface.lds_size,
        scratch_size: allocation.scratch_size,
        waves_per_simd: target.waves_per_simd(vgprs),
        rsrc1,
        rsrc2,
        rsrc3: 0,
        registers,
        user_data: Vec::new(),
        kernel: is_kernel.then_some(Kernel {
            descriptor_offset: 0,
            code_properties,
            kernarg_size: interface.kernarg_size,
        }),
    };
    if interface.pal_address32_hi.is_some() {
        super::pal::complete(&mut stage, interface, inputs, target);
    }
    stage
}

/// A kernel's `amd_kernel_code_t`.
pub fn kernel_header(stage: &Stage, kernel: &Kernel, target: &Target) -> [u8; KERNEL_HEADER_SIZE] {
    const DWORD_ELEMENTS_AND_64_BIT_POINTERS: u32 = 1 << 17 | 1 << 19;
    let version = u32::from_str_radix(&target.gpu.name()[3..], 16).unwrap_or(0);
    let major = (version >> 12) * 10 + (version >> 8 & 15);
    let alignments = u32::from_le_bytes([4, 4, 4, target.lanes().ilog2() as u8]);
    let fields = [
        (0, 1),
        (4, 2),
        (8, major << 16 | 1),
        (12, (version & 15) << 16 | version >> 4 & 15),
        (16, KERNEL_HEADER_SIZE as u32),
        (48, stage.rsrc1),
        (52, stage.rsrc2),
        (56, kernel.code_properties | DWORD_ELEMENTS_AND_64_BIT_POINTERS),
        (60, stage.scratch_size),
        (64, stage.lds_size),
        (72, kernel.kernarg_size),
        (84, stage.vgprs << 16 | stage.sgprs),
        (100, alignments),
        (104, u32::MAX),
    ];
    let mut header = [0; KERNEL_HEADER_SIZE];
    for (offset, value) in fields {
        header[offset..][..4].copy_from_slice(&u32::to_le_bytes(value));
    }
    header
}
