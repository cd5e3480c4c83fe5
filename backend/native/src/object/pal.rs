//! The launch data of PAL's ABI: hardware registers, and the note that carries them in the ELF.
//!
//! `docs/spirv-abi.md` is the contract.

use std::collections::BTreeMap;

use rmp::encode::{ByteBuf, write_array_len, write_map_len, write_str, write_uint};
use wavesmith_core::pipeline::UserData;
use wavesmith_core::{Stage, StageKind};

use crate::ir::Interface;
use crate::select::Inputs;
use crate::target::{Encoding, Target};

pub const GRAPHICS_USER_SGPRS: u32 = 32;
/// In the ring table.
pub const ATTRIBUTE_RING_OFFSET: u32 = 16;
pub const SAMPLE_POSITIONS_OFFSET: u32 = 32;

#[derive(Clone, Copy, Debug)]
pub enum Register {
    /// `COMPUTE_NUM_THREAD_X`, `Y` and `Z`.
    ThreadCount(u32),
    /// `VGT_SHADER_STAGES_EN`.
    Stages,
    /// `GE_CNTL`, `GE_MAX_OUTPUT_PER_SUBGROUP`, `GE_NGG_SUBGRP_CNTL` and `VGT_GS_ONCHIP_CNTL`.
    GroupControl,
    GroupOutputs,
    GroupAmplification,
    GroupOnChip,
    /// `SPI_VS_OUT_CONFIG`, or `SPI_SHADER_GS_OUT_CONFIG_PS`.
    ParameterCounts,
    /// `SPI_SHADER_IDX_FORMAT`, `POS_FORMAT`, `Z_FORMAT` and `COL_FORMAT`.
    IndexFormat,
    PositionFormat,
    DepthFormat,
    ColorFormat,
    /// `PA_CL_VS_OUT_CNTL`.
    VertexOutputControl,
    /// `SPI_PS_INPUT_ENA`, `SPI_PS_INPUT_ADDR`, `SPI_PS_IN_CONTROL` and `SPI_PS_INPUT_CNTL_n`.
    InputsEnabled,
    InputsAddressed,
    PixelControl,
    InputControl(u32),
    /// `SPI_BARYC_CNTL`, `CB_SHADER_MASK` and `DB_SHADER_CONTROL`.
    BarycentricControl,
    ColorMask,
    DepthControl,
}

impl Register {
    pub fn address(self, target: &Target) -> u32 {
        let before_and_since_gfx12 = match self {
            Self::ThreadCount(axis) => [0xb81c + 4 * axis; 2],
            Self::Stages => [0x28b54, 0x28a98],
            Self::GroupControl => [0x3096c; 2],
            Self::GroupOutputs => [0x287fc; 2],
            Self::GroupAmplification => [0x28b4c; 2],
            Self::GroupOnChip => [0x28a44; 2],
            Self::ParameterCounts => [0x286c4, 0xb0c4],
            Self::IndexFormat => [0x28708, 0x28648],
            Self::PositionFormat => [0x2870c, 0x2864c],
            Self::DepthFormat => [0x28710, 0x28650],
            Self::ColorFormat => [0x28714, 0x28654],
            Self::VertexOutputControl => [0x2881c, 0x28818],
            Self::InputsEnabled => [0x286cc, 0x2865c],
            Self::InputsAddressed => [0x286d0, 0x28660],
            Self::PixelControl => [0x286d8, 0x28640],
            Self::InputControl(index) => [0x28644, 0x28664].map(|first| first + 4 * index),
            Self::BarycentricControl => [0x286e0, 0x28658],
            Self::ColorMask => [0x2823c, 0x28854],
            Self::DepthControl => [0x2880c, 0x2806c],
        };
        before_and_since_gfx12[usize::from(target.encoding == Encoding::Gfx12)]
    }
}

/// Sets up NGG to pass primitives through, in workgroups of `size` vertices and as many primitives.
pub fn pass_through(size: u32, parameters: u32, target: &Target) -> Vec<(Register, u32)> {
    // The vertex shader runs as the export stage of the primitive generator, which needs no message
    // where it has an attribute ring.
    const GENERATOR: u32 = 2 << 3 | 1 << 13 | 2 << 15 | 1 << 25;
    const NO_MESSAGE: u32 = 1 << 26;
    let (last, has_none) = (parameters.saturating_sub(1), u32::from(parameters == 0));
    let (stages, grouping, counts) = match target.encoding {
        Encoding::Gfx10 => (GENERATOR, 0, last << 1 | has_none << 7),
        Encoding::Gfx11 => (GENERATOR | NO_MESSAGE, 252 << 21, last << 1 | has_none << 7),
        Encoding::Gfx12 => (NO_MESSAGE, 256 << 21 | 1 << 31, last | has_none << 10),
    };
    let mut registers = vec![
        (Register::Stages, stages | u32::from(target.lanes() == 32) << 22),
        (Register::GroupControl, size | size << 9 | grouping),
        (Register::GroupOutputs, size),
        (Register::GroupAmplification, 1),
        (Register::IndexFormat, 1),
        (Register::ParameterCounts, counts),
    ];
    registers.extend(
        (target.encoding == Encoding::Gfx10)
            .then_some((Register::GroupOnChip, size | size << 11 | size << 22)),
    );
    registers
}

/// Tells the hardware a pixel shader's wave size and its count of attributes.
pub fn pixel_inputs(attributes: u32, target: &Target) -> Vec<(Register, u32)> {
    let narrow = u32::from(target.lanes() == 32) << 15;
    match target.encoding {
        Encoding::Gfx12 => {
            vec![(Register::PixelControl, narrow), (Register::ParameterCounts, attributes << 11)]
        }
        _ => vec![(Register::PixelControl, narrow | attributes)],
    }
}

/// The addresses of a stage's RSRC1, which RSRC2 follows, and of its first user data register.
fn first_registers(kind: StageKind) -> [u32; 2] {
    match kind {
        StageKind::Cs => [0xb848, 0xb900],
        StageKind::Ps => [0xb028, 0xb030],
        _ => [0xb228, 0xb230],
    }
}

/// Replaces what Mesa's ABI leaves half done with complete registers.
pub fn complete(stage: &mut Stage, interface: &Interface, inputs: &Inputs, target: &Target) {
    const COMPUTE_PGM_RSRC3: u32 = 0xb8a0;
    let count = inputs.user_data.len() as u32;
    let mut rsrc1 = stage.rsrc1 & 63
        | u32::from(interface.float_mode) << 12
        | u32::from(target.has_mode_bits) << 21;
    let mut rsrc2 = u32::from(stage.scratch_size > 0) | (count & 31) << 1;
    stage.registers.clear();
    if stage.kind == StageKind::Cs {
        rsrc1 = stage.rsrc1;
        let workgroup_ids = if target.ids_in_trap_registers { 7 } else { inputs.system_enabled };
        // Ids that share a register are still loaded only if they are asked for.
        let last_axis = match target.packed_local_ids {
            true => interface.workgroup_size.iter().rposition(|&size| size > 1).unwrap_or(0) as u32,
            false => u32::from(inputs.vgprs.max(1)) - 1,
        };
        rsrc2 |= workgroup_ids << 7 | last_axis << 11 | stage.lds_size.div_ceil(512) << 15;
        stage.registers.push((COMPUTE_PGM_RSRC3, 0));
    } else {
        const MEMORY_ORDERED: u32 = 1 << 25;
        rsrc1 |= if target.has_mode_bits { MEMORY_ORDERED } else { 0 };
        rsrc2 |= (count >> 5) << 27;
    }
    if stage.kind == StageKind::Gs {
        rsrc2 |=
            u32::from(inputs.vgprs.saturating_sub(u16::from(target.vertex_id_registers[0]) + 1))
                << 16;
    } else if stage.kind == StageKind::Ps {
        let own = [
            (Register::InputsEnabled, inputs.pixel_enabled),
            (Register::InputsAddressed, inputs.pixel_addressed),
        ];
        stage.registers.extend(own.map(|(register, value)| (register.address(target), value)));
    }
    let [first, _] = first_registers(stage.kind);
    stage.registers.splice(..0, [(first, rsrc1), (first + 4, rsrc2)]);
    (stage.rsrc1, stage.rsrc2, stage.user_data) = (rsrc1, rsrc2, inputs.user_data.clone());
}

/// A user data entry of ours, or one of PAL's `UserDataMapping`.
fn mapping(kind: UserData) -> u32 {
    const SPECIAL: u32 = 0x1000_0000;
    match kind {
        UserData::Set(set) => set.into(),
        UserData::SetTable => 32,
        UserData::DynamicBuffers => 33,
        UserData::PushConstants => 34,
        UserData::WorkgroupCount(axis) => 35 + u32::from(axis),
        UserData::InstanceRates => 38,
        UserData::PushConstant(dword) => 64 + u32::from(dword),
        UserData::Rings => SPECIAL,
        UserData::BaseVertex => SPECIAL + 3,
        UserData::BaseInstance => SPECIAL + 4,
        UserData::DrawIndex => SPECIAL + 5,
        UserData::ViewIndex => SPECIAL + 0xb,
        UserData::VertexAttributes => SPECIAL + 0xf,
    }
}

/// Writes MessagePack to memory, which cannot fail.
#[derive(Default)]
struct Writer(ByteBuf);

impl Writer {
    fn map(&mut self, entries: usize) -> &mut Self {
        let Ok(_) = write_map_len(&mut self.0, entries as u32);
        self
    }

    fn array(&mut self, items: u32) -> &mut Self {
        let Ok(_) = write_array_len(&mut self.0, items);
        self
    }

    fn text(&mut self, text: &str) -> &mut Self {
        let Ok(()) = write_str(&mut self.0, text);
        self
    }

    fn number(&mut self, number: u32) -> &mut Self {
        let Ok(_) = write_uint(&mut self.0, number.into());
        self
    }
}

/// The contents of the `NT_AMDGPU_METADATA` note.
pub fn metadata(stages: &[Stage]) -> Vec<u8> {
    let names = |stage: &Stage| match stage.kind {
        StageKind::Cs => [".cs", ".compute"],
        StageKind::Ps => [".ps", ".pixel"],
        _ => [".gs", ".vertex"],
    };
    let mut registers = BTreeMap::<u32, u32>::new();
    for stage in stages {
        let user_data = (first_registers(stage.kind)[1]..)
            .step_by(4)
            .zip(stage.user_data.iter().map(|&kind| mapping(kind)));
        for (address, value) in stage.registers.iter().copied().chain(user_data) {
            *registers.entry(address / 4).or_default() |= value;
        }
    }
    let entries = stages.iter().flat_map(|stage| &stage.user_data).map(|&kind| mapping(kind));
    let mut out = Writer::default();
    out.map(2)
        .text("amdpal.version")
        .array(2)
        .number(2)
        .number(6)
        .text("amdpal.pipelines")
        .array(1)
        .map(7);
    out.text(".api")
        .text("Vulkan")
        .text(".type")
        .text(if stages.iter().any(|stage| stage.kind == StageKind::Cs) { "Cs" } else { "Ngg" });
    out.text(".user_data_limit")
        .number(entries.filter(|&entry| entry < 128).map(|entry| entry + 1).max().unwrap_or(0));
    out.text(".spill_threshold").number(u16::MAX.into());
    out.text(".shaders").map(stages.len());
    for [hardware, api] in stages.iter().map(names) {
        out.text(api).map(1).text(".hardware_mapping").array(1).text(hardware);
    }
    out.text(".hardware_stages").map(stages.len());
    for stage in stages {
        let numbers = [
            (".sgpr_count", stage.sgprs),
            (".vgpr_count", stage.vgprs),
            (".wavefront_size", stage.wave_size as u32),
            (".lds_size", stage.lds_size),
            (".scratch_memory_size", stage.scratch_size),
        ];
        out.text(names(stage)[0])
            .map(1 + numbers.len())
            .text(".entry_point")
            .text(&stage.entry_point);
        numbers.into_iter().for_each(|(key, number)| _ = out.text(key).number(number));
    }
    out.text(".registers").map(registers.len());
    registers.into_iter().for_each(|(address, value)| _ = out.number(address).number(value));
    out.0.into_vec()
}
