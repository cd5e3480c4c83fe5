//! A code object on the wire: made from a compiler's, checked on arrival, and loaded.

use bytes::Bytes;
use wavesmith_core::elf::Elf;
use wavesmith_core::{self as core, Error, RelocationTarget};

use crate::v1::relocation::Target;
use crate::v1::{self, CodeObject};

impl CodeObject {
    /// Replaces the ELF and its digest together.
    pub fn set_elf(&mut self, elf: Vec<u8>) {
        self.elf_digest = Bytes::copy_from_slice(blake3::hash(&elf).as_bytes());
        self.elf = elf.into_boxed_slice().into();
    }

    /// Checks that the ELF is whole, is one, and holds what the launch data points at.
    pub fn verify(&self) -> Result<(), Error> {
        let damaged = |what| Error::unavailable(format!("the reply is damaged: {what}"));
        if blake3::hash(&self.elf) != *self.elf_digest {
            return Err(damaged("the ELF does not match its digest"));
        }
        let elf = Elf::parse(&self.elf).map_err(|_| damaged("it holds no AMDGPU ELF"))?;
        let is_inside = |offset: u64, size: u64| offset.saturating_add(size) <= self.image_size;
        let fits = self.image_size == elf.image_size()
            && self
                .stages
                .iter()
                .all(|stage| is_inside(stage.entry_offset, stage.code_size.into()))
            && self.relocations.iter().all(|relocation| is_inside(relocation.offset, 4));
        if self.stages.is_empty() || !fits {
            return Err(damaged("the launch data does not fit the ELF"));
        }
        Ok(())
    }

    /// The file with every relocation applied for an image at `base`. Its first `image_size` bytes
    /// go to the GPU. `address_of` places external symbols and blocks of LDS.
    pub fn load(
        &self,
        base: u64,
        address_of: &dyn Fn(&v1::Relocation) -> Option<u64>,
    ) -> Result<Vec<u8>, Error> {
        if !base.is_multiple_of(self.image_alignment) {
            let alignment = self.image_alignment;
            return Err(Error::invalid(format!(
                "load address {base:#x} is no multiple of {alignment}"
            )));
        }
        let mut image = self.elf.to_vec();
        for relocation in &self.relocations {
            let failed =
                |why| Error::invalid(format!("cannot relocate `{}`: {why}", relocation.symbol));
            let address = match relocation.target {
                Some(Target::ImageOffset(offset)) => base.wrapping_add(offset),
                _ => address_of(relocation).ok_or_else(|| failed("no address was given for it"))?,
            };
            core::RelocationKind::from_number(relocation.kind as u32)
                .ok_or_else(|| failed("its kind is newer than this client"))?
                .apply(
                    &mut image,
                    base,
                    relocation.offset,
                    address.wrapping_add_signed(relocation.addend),
                )
                .ok_or_else(|| failed("its address does not fit the field"))?;
        }
        Ok(image)
    }
}

impl v1::StageKind {
    /// The name used in JSON output, such as `ps`.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("STAGE_KIND_").to_ascii_lowercase()
    }
}

impl From<core::CodeObject> for CodeObject {
    fn from(code: core::CodeObject) -> Self {
        let abi = match code.abi {
            core::Abi::Mesa => v1::Abi::Mesa,
            core::Abi::Pal => v1::Abi::Pal,
            core::Abi::Hsa => v1::Abi::Hsa,
        };
        let mut wire = Self {
            elf: Bytes::new(),
            elf_digest: Bytes::new(),
            gpu: code.gpu.to_string(),
            abi: abi.into(),
            image_size: code.image_size,
            image_alignment: code.image_alignment,
            stages: code.stages.into_iter().map(Into::into).collect(),
            relocations: code.relocations.into_iter().map(Into::into).collect(),
            reads: code.reads,
            address32_hi: code.address32_hi,
            listing: code.listing.unwrap_or_default(),
            layout: code.layout.map(Into::into),
        };
        wire.set_elf(code.elf);
        wire
    }
}

impl From<core::Stage> for v1::Stage {
    fn from(stage: core::Stage) -> Self {
        let kind = match stage.kind {
            core::StageKind::Ls => v1::StageKind::Ls,
            core::StageKind::Hs => v1::StageKind::Hs,
            core::StageKind::Es => v1::StageKind::Es,
            core::StageKind::Gs => v1::StageKind::Gs,
            core::StageKind::Vs => v1::StageKind::Vs,
            core::StageKind::Ps => v1::StageKind::Ps,
            core::StageKind::Cs => v1::StageKind::Cs,
            core::StageKind::Kernel => v1::StageKind::Kernel,
        };
        let register = |(address, value)| v1::Register { address, value };
        Self {
            kind: kind.into(),
            entry_point: stage.entry_point,
            entry_offset: stage.entry_offset,
            code_size: stage.code_size,
            instructions: stage.instructions,
            wave_size: stage.wave_size as u32,
            vgprs: stage.vgprs,
            sgprs: stage.sgprs,
            spilled_vgprs: stage.spilled_vgprs,
            spilled_sgprs: stage.spilled_sgprs,
            lds_size: stage.lds_size,
            scratch_size: stage.scratch_size,
            waves_per_simd: stage.waves_per_simd,
            rsrc1: stage.rsrc1,
            rsrc2: stage.rsrc2,
            rsrc3: stage.rsrc3,
            registers: stage.registers.into_iter().map(register).collect(),
            kernel: stage.kernel.map(|kernel| v1::Kernel {
                descriptor_offset: kernel.descriptor_offset,
                code_properties: kernel.code_properties,
                kernarg_size: kernel.kernarg_size,
            }),
            user_data: stage.user_data.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<core::Relocation> for v1::Relocation {
    fn from(relocation: core::Relocation) -> Self {
        let core::Relocation { offset, kind, symbol, target, addend } = relocation;
        let target = match target {
            RelocationTarget::Image { offset } => Some(Target::ImageOffset(offset)),
            RelocationTarget::Lds { size, alignment } => {
                Some(Target::Lds(v1::LdsBlock { size, alignment }))
            }
            RelocationTarget::External => None,
        };
        Self { offset, kind: kind as i32, symbol, addend, target }
    }
}
