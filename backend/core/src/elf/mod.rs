//! Reads and finishes AMDGPU ELF files.
//!
//! A file offset doubles as an address in the loaded image, so edits never move code or data: they
//! overwrite bytes in place or append.

mod append;
mod relocate;
mod shared_object;
mod summary;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, SymbolTable};
use object::{SectionIndex, SymbolIndex};

pub use append::add_section;
pub use relocate::{relocations, resolve};
pub use shared_object::make_shared_object;
pub use summary::Summary;

use crate::{Error, Gpu};

type Header = FileHeader64<LE>;

fn malformed(reason: impl std::fmt::Display) -> Error {
    Error::internal(format!("malformed code object: {reason}"))
}

/// A parsed AMDGPU ELF file.
pub struct Elf<'a> {
    bytes: &'a [u8],
    header: &'a Header,
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
}

/// A symbol that the file defines.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub offset: u64,
    pub size: u64,
}

impl<'a> Elf<'a> {
    /// Checks the file's header and that every section lies inside it.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let header = Header::parse(bytes).map_err(malformed)?;
        if !header.is_little_endian() || header.e_machine(LE) != elf::EM_AMDGPU {
            return Err(malformed("not an AMDGPU ELF file"));
        }
        let sections = header.sections(LE, bytes).map_err(malformed)?;
        let is_inside =
            |(offset, size): (u64, u64)| offset.saturating_add(size) <= bytes.len() as u64;
        if sections.is_empty() || !sections.iter().filter_map(|s| s.file_range(LE)).all(is_inside) {
            return Err(malformed("its sections are missing or outside the file"));
        }
        let symbols = sections.symbols(LE, bytes, elf::SHT_SYMTAB).map_err(malformed)?;
        Ok(Self { bytes, header, sections, symbols })
    }

    pub fn gpu(&self) -> Option<Gpu> {
        Gpu::from_elf_flags(self.header.e_flags(LE).0)
    }

    /// A section's offset and contents.
    pub fn section(&self, name: &str) -> Option<(u64, &'a [u8])> {
        let (_, section) = self.sections.section_by_name(LE, name.as_bytes())?;
        Some((section.sh_offset(LE), section.data(LE, self.bytes).ok()?))
    }

    /// The contents of the first note with this owner and type.
    pub fn note(&self, owner: &str, kind: u32) -> Option<&'a [u8]> {
        let notes =
            self.sections.iter().filter_map(|section| section.notes(LE, self.bytes).ok()?);
        notes
            .flat_map(|notes| notes.map_while(Result::ok))
            .find(|note| note.name() == owner.as_bytes() && note.n_type(LE).0 == kind)
            .map(|note| note.desc())
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'a>> + '_ {
        self.symbols.enumerate().filter_map(|(index, symbol)| {
            Some(Symbol {
                name: self.symbols.symbol_name(LE, symbol).ok()?,
                offset: self.symbol_offset(index, symbol)?,
                size: symbol.st_size.get(LE),
            })
        })
    }

    /// How many of the file's first bytes the GPU needs.
    pub fn image_size(&self) -> u64 {
        let ends =
            self.loaded_sections().map(|section| section.sh_offset(LE) + section.sh_size(LE));
        ends.max().unwrap_or(0)
    }

    /// The alignment that the image's address must have.
    pub fn image_alignment(&self) -> u64 {
        self.loaded_sections().map(|section| section.sh_addralign(LE)).max().unwrap_or(1)
    }

    fn loaded_sections(&self) -> impl Iterator<Item = &'a SectionHeader64<LE>> {
        self.sections.iter().filter(|s| is_allocated(s) && s.sh_type(LE) == elf::SHT_PROGBITS)
    }

    fn is_shared_object(&self) -> bool {
        self.header.e_type(LE) == elf::ET_DYN
    }

    /// The file offset of `value` in a section. A shared object's values are file offsets already.
    fn offset_in(&self, section: SectionIndex, value: u64) -> Option<u64> {
        if self.is_shared_object() {
            return Some(value);
        }
        self.sections.section(section).ok()?.sh_offset(LE).checked_add(value)
    }

    fn symbol_offset(&self, index: SymbolIndex, symbol: &Sym64<LE>) -> Option<u64> {
        let section = self.symbols.symbol_section(LE, symbol, index).ok()??;
        self.offset_in(section, symbol.st_value.get(LE))
    }
}

fn is_allocated(section: &SectionHeader64<LE>) -> bool {
    section.sh_flags(LE).contains(elf::SHF_ALLOC)
}
