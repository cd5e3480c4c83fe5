//! A finished code object and the data to launch it.
//!
//! The ELF file is its own load image: every offset here counts from the file's first byte, and a
//! driver that copies the first [`CodeObject::image_size`] bytes to the GPU needs no ELF reader.

use serde::{Deserialize, Serialize};

use crate::pipeline::{Layout, UserData};
use crate::{Gpu, WaveSize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CodeObject {
    #[serde(with = "serde_bytes")]
    pub elf: Vec<u8>,
    pub gpu: Gpu,
    pub abi: Abi,
    pub image_size: u64,
    pub image_alignment: u64,
    pub stages: Vec<Stage>,
    /// What is left to do at load time.
    pub relocations: Vec<Relocation>,
    /// The layout values that the code uses, sorted.
    pub reads: Vec<String>,
    /// The high half of 32-bit addresses that is built into the code.
    pub address32_hi: Option<u32>,
    pub listing: Option<String>,
    /// The layout that reflection found, for SPIR-V that came without one.
    pub layout: Option<Layout>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Abi {
    Mesa,
    Pal,
    Hsa,
}

/// A hardware stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StageKind {
    Ls,
    Hs,
    Es,
    Gs,
    Vs,
    Ps,
    Cs,
    Kernel,
}

impl StageKind {
    /// By LLVM's numbers. `None` means a function that only other code can call.
    pub fn of_calling_convention(number: u64) -> Option<Self> {
        Some(match number {
            87 => Self::Vs,
            88 => Self::Gs,
            89 => Self::Ps,
            90 => Self::Cs,
            76 | 91 => Self::Kernel,
            93 => Self::Hs,
            95 => Self::Ls,
            96 => Self::Es,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub kind: StageKind,
    pub entry_point: String,
    pub entry_offset: u64,
    pub code_size: u32,
    pub instructions: u32,
    pub wave_size: WaveSize,
    pub vgprs: u32,
    pub sgprs: u32,
    pub spilled_vgprs: u32,
    pub spilled_sgprs: u32,
    /// Bytes a workgroup, without the LDS symbols that are listed as relocations.
    pub lds_size: u32,
    /// Bytes a lane.
    pub scratch_size: u32,
    pub waves_per_simd: u32,
    pub rsrc1: u32,
    pub rsrc2: u32,
    pub rsrc3: u32,
    /// Every register that the compiler sets, as byte address and value.
    pub registers: Vec<(u32, u32)>,
    pub kernel: Option<Kernel>,
    /// What each user SGPR holds, in code from SPIR-V.
    pub user_data: Vec<UserData>,
}

/// What a kernel's launch needs besides its stage's data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub descriptor_offset: u64,
    /// `kernel_code_properties`: which pointers the user SGPRs hold.
    pub code_properties: u32,
    pub kernarg_size: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relocation {
    pub offset: u64,
    pub kind: RelocationKind,
    pub symbol: String,
    pub target: RelocationTarget,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RelocationTarget {
    /// A place in this code object, such as a constant table.
    Image { offset: u64 },
    /// A symbol that someone else defines. In relocatable code, layout values are among these.
    External,
    /// A block of LDS that the driver places.
    Lds { size: u64, alignment: u64 },
}

/// The discriminants are the ELF's `R_AMDGPU_*` numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RelocationKind {
    Abs32Lo = 1,
    Abs32Hi = 2,
    Abs64 = 3,
    Rel32 = 4,
    Rel64 = 5,
    Abs32 = 6,
    Rel32Lo = 10,
    Rel32Hi = 11,
}

impl RelocationKind {
    pub fn from_number(number: u32) -> Option<Self> {
        use RelocationKind::*;
        let all = [Abs32Lo, Abs32Hi, Abs64, Rel32, Rel64, Abs32, Rel32Lo, Rel32Hi];
        all.into_iter().find(|&kind| kind as u32 == number)
    }

    pub fn is_pc_relative(self) -> bool {
        matches!(self, Self::Rel32 | Self::Rel64 | Self::Rel32Lo | Self::Rel32Hi)
    }

    /// The size in bytes of the field that it fills.
    pub fn width(self) -> usize {
        if matches!(self, Self::Abs64 | Self::Rel64) { 8 } else { 4 }
    }

    /// Makes the field at `offset` of an image loaded at `base` refer to the address `target`.
    /// Returns `None` if the field is outside the image or too narrow for the value.
    pub fn apply(self, image: &mut [u8], base: u64, offset: u64, target: u64) -> Option<()> {
        let place = if self.is_pc_relative() { base.wrapping_add(offset) } else { 0 };
        let value = target.wrapping_sub(place);
        let field = match self {
            Self::Abs32Hi | Self::Rel32Hi => value >> 32,
            Self::Abs32 => u32::try_from(value).ok()?.into(),
            Self::Rel32 => i32::try_from(value as i64).ok()? as u64,
            Self::Abs32Lo | Self::Rel32Lo | Self::Abs64 | Self::Rel64 => value,
        };
        let width = self.width();
        let bytes = image.get_mut(usize::try_from(offset).ok()?..)?.get_mut(..width)?;
        bytes.copy_from_slice(&field.to_le_bytes()[..width]);
        Some(())
    }
}
