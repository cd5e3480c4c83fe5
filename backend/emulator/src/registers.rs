//! The hardware registers that a driver writes for a stage.

use crate::{Error, Generation};

/// A register's name, and its byte address before gfx12 and on it. 0 means that it does not exist.
#[derive(Clone, Copy)]
pub(crate) struct Register(pub &'static str, u32, u32);

macro_rules! registers {
    ($($name:ident $before:literal $gfx12:literal,)*) => {
        $(pub(crate) const $name: Register = Register(stringify!($name), $before, $gfx12);)*
    };
}

registers! {
    COMPUTE_NUM_THREAD_X 0xb81c 0xb81c,
    COMPUTE_PGM_RSRC1 0xb848 0xb848,
    SPI_SHADER_PGM_RSRC1_PS 0xb028 0xb028,
    SPI_SHADER_PGM_RSRC1_GS 0xb228 0xb228,
    SPI_SHADER_GS_OUT_CONFIG_PS 0 0xb0c4,
    SPI_VS_OUT_CONFIG 0x286c4 0,
    VGT_SHADER_STAGES_EN 0x28b54 0x28a98,
    VGT_GS_ONCHIP_CNTL 0x28a44 0,
    GE_CNTL 0x3096c 0x3096c,
    GE_MAX_OUTPUT_PER_SUBGROUP 0x287fc 0x287fc,
    GE_NGG_SUBGRP_CNTL 0x28b4c 0x28b4c,
    SPI_SHADER_IDX_FORMAT 0x28708 0x28648,
    SPI_SHADER_POS_FORMAT 0x2870c 0x2864c,
    PA_CL_VS_OUT_CNTL 0x2881c 0x28818,
    SPI_PS_INPUT_ENA 0x286cc 0x2865c,
    SPI_PS_INPUT_ADDR 0x286d0 0x28660,
    SPI_PS_IN_CONTROL 0x286d8 0x28640,
    SPI_PS_INPUT_CNTL_0 0x28644 0x28664,
    SPI_BARYC_CNTL 0x286e0 0x28658,
    SPI_SHADER_Z_FORMAT 0x28710 0x28650,
    SPI_SHADER_COL_FORMAT 0x28714 0x28654,
    CB_SHADER_MASK 0x2823c 0x28854,
    DB_SHADER_CONTROL 0x2880c 0x2806c,
}

impl Register {
    /// The register `count` places further on.
    pub fn plus(self, count: u32) -> Register {
        Register(self.0, self.1 + 4 * count, self.2 + 4 * count)
    }
}

/// Byte addresses with their values.
#[derive(Clone, Debug, Default)]
pub struct Registers(pub Vec<(u32, u32)>);

impl Registers {
    /// A register that nobody wrote holds what the last pipeline left, so reading one is an error.
    pub(crate) fn get(&self, generation: Generation, register: Register) -> Result<u32, Error> {
        let Register(name, before, gfx12) = register;
        let address = if generation >= Generation::Gfx12 { gfx12 } else { before };
        let found = self.0.iter().find(|entry| entry.0 == address).map(|entry| entry.1);
        found
            .ok_or_else(|| Error::Launch(format!("{address:#x}, {name} or next to it, is not set")))
    }
}

/// `width` bits of a register or a descriptor's dword.
pub(crate) fn field(word: u32, shift: u32, width: u32) -> u32 {
    word >> shift & ((1 << width) - 1)
}
