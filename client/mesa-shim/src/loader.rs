//! What RADV's loader needs of an ELF. It crashes on much of what it does not expect, so anything
//! else is refused here, and the driver compiles that shader itself.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use wavesmith_client::Error;
use wavesmith_client::v1::relocation::Target;
use wavesmith_client::v1::{Abi, Backend, CodeObject};
use wavesmith_core::elf::{Elf, add_section};

/// RADV fails a shader that lacks this section, though it only ever shows its text.
const DISASSEMBLY: &str = ".AMDGPU.disasm";
const NO_LISTING: &str = "Compiled by Wavesmith. Set WAVESMITH_LISTING=1 to see the assembly.\n";

/// Takes a verified code object, and returns the file to hand to the driver.
pub fn adapt(code: &CodeObject, backend: Backend, gpu: &str) -> Result<Vec<u8>, Error> {
    check(code, backend, gpu)
        .map_err(|why| Error::unsupported(format!("RADV cannot load the service's code: {why}")))?;
    let mut file = code.elf.to_vec();
    let listing = if code.listing.is_empty() { NO_LISTING } else { &code.listing };
    add_section(&mut file, DISASSEMBLY, listing.as_bytes())?;
    Ok(file)
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn check(code: &CodeObject, backend: Backend, gpu: &str) -> Result<(), &'static str> {
    let file = Elf::parse(&code.elf).or(Err("it is no ELF"))?;
    require(file.gpu().is_some_and(|made_for| made_for.name() == gpu), "it is for another GPU")?;
    let registers = file.section(".AMDGPU.config").map_or(0, |(_, data)| data.len());
    let is_for_mesa = code.abi() == Abi::Mesa && registers > 0 && registers.is_multiple_of(8);
    require(is_for_mesa, "it has no registers in Mesa's format")?;
    let (text_offset, text) = file.section(".text").ok_or("it has no .text")?;
    let starts_the_text = matches!(&code.stages[..], [only] if only.entry_offset == text_offset);
    require(starts_the_text && text.len().is_multiple_of(4), "its code does not start .text")?;

    let targets = || code.relocations.iter().map(|relocation| relocation.target);
    require(targets().all(|target| target.is_some()), "it needs an external symbol")?;
    // The loader moves sections apart, which breaks any distance that the service has built in.
    // For RADV's triple LLVM builds none in, but it does leave tables that the code never reads.
    let has_data = code.image_size > text_offset + text.len() as u64;
    let relocates_data = targets().any(|target| matches!(target, Some(Target::ImageOffset(_))));
    let can_move = !has_data || relocates_data || backend == Backend::Llvm;
    require(can_move, "it expects its data at a fixed distance")?;
    require(
        has_plain_sections(&code.elf) == Some(true),
        "it has a kind of section that RADV rejects",
    )
}

fn has_plain_sections(file: &[u8]) -> Option<bool> {
    let sections = FileHeader64::<LE>::parse(file).ok()?.sections(LE, file).ok()?;
    let is_loaded = |s: &elf::SectionHeader64<LE>| s.sh_flags(LE).contains(elf::SHF_ALLOC);
    Some(sections.iter().all(|section| {
        let is_plain = match section.sh_type(LE) {
            elf::SHT_RELA => false,
            elf::SHT_REL => sections.section(section.info_link(LE)).is_ok_and(is_loaded),
            elf::SHT_PROGBITS | elf::SHT_NOTE => !section.sh_flags(LE).contains(elf::SHF_WRITE),
            _ => !is_loaded(section),
        };
        is_plain && section.sh_addr(LE) == 0
    }))
}
