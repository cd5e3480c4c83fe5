//! Turns a relocatable object into the shared object that HSA runtimes load.

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, ProgramHeader64, Rela64, Sym64};
use object::read::elf::SectionHeader;
use object::{I64, U32, U64, pod};

use super::append::Appender;
use super::{Elf, is_allocated, malformed};
use crate::Error;

const PAGE_SIZE: u64 = 0x1000;

/// Gives every section its file offset as its address, and adds the dynamic tables and segments.
///
/// The dynamic symbols are a copy of the static ones, so relocations keep their symbol indices.
pub fn make_shared_object(file: &mut Vec<u8>) -> Result<(), Error> {
    let elf = Elf::parse(file)?;
    let static_index = elf.symbols.section().0;
    let strings = elf.sections.section(elf.symbols.string_section()).map_err(malformed)?;
    let strings = strings.data(LE, elf.bytes).map_err(malformed)?.to_vec();
    let symbols = placed_symbols(&elf);
    let (relocations, emptied) = placed_relocations(&elf)?;

    let mut out = Appender::open(file)?;
    let symbol_bytes = pod::bytes_of_slice(&symbols);
    let static_table = out.sections[static_index];
    let start = static_table.sh_offset(LE) as usize;
    out.file[start..][..symbol_bytes.len()].copy_from_slice(symbol_bytes);
    for index in emptied {
        out.sections[index].sh_size.set(LE, 0);
    }

    let mut add = |name, kind, data: &[u8], link: usize, entry_size: usize| {
        let index = out.add(name, kind, data);
        let section = &mut out.sections[index];
        section.sh_flags.set(LE, elf::SHF_ALLOC);
        section.sh_link.set(LE, link as u32);
        section.sh_entsize.set(LE, entry_size as u64);
        (index, section.sh_offset(LE))
    };
    let (symbol_size, relocation_size) = (size_of::<Sym64<LE>>(), size_of::<Rela64<LE>>());
    let relocations = pod::bytes_of_slice(&relocations);
    let (dynstr, strings_at) = add(".dynstr", elf::SHT_STRTAB, &strings, 0, 0);
    let (dynsym, symbols_at) = add(".dynsym", elf::SHT_DYNSYM, symbol_bytes, dynstr, symbol_size);
    let (_, hash_at) = add(".hash", elf::SHT_HASH, &hash_table(symbols.len() as u32), dynsym, 4);
    let (_, relocations_at) = add(".rela.dyn", elf::SHT_RELA, relocations, dynsym, relocation_size);
    let tags = [
        (elf::DT_STRTAB, strings_at),
        (elf::DT_STRSZ, strings.len() as u64),
        (elf::DT_SYMTAB, symbols_at),
        (elf::DT_SYMENT, symbol_size as u64),
        (elf::DT_HASH, hash_at),
        (elf::DT_RELA, relocations_at),
        (elf::DT_RELASZ, relocations.len() as u64),
        (elf::DT_RELAENT, relocation_size as u64),
        (elf::DT_NULL, 0),
    ]
    .map(|(tag, value)| Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) });
    let tags = pod::bytes_of_slice(&tags);
    let (_, tags_at) = add(".dynamic", elf::SHT_DYNAMIC, tags, dynstr, size_of::<Dyn64<LE>>());
    out.sections[dynsym].sh_info = static_table.sh_info;

    let everything = elf::PF_R | elf::PF_W | elf::PF_X;
    let mut segments = vec![
        segment(elf::PT_LOAD, everything, 0, out.file.len() as u64, PAGE_SIZE),
        segment(elf::PT_DYNAMIC, elf::PF_R, tags_at, tags.len() as u64, 8),
    ];
    for section in out.sections.iter_mut().filter(|section| is_allocated(section)) {
        section.sh_addr = section.sh_offset;
        if section.sh_type(LE) == elf::SHT_NOTE {
            let (offset, size) = (section.sh_offset(LE), section.sh_size(LE));
            segments.push(segment(elf::PT_NOTE, elf::PF_R, offset, size, 4));
        }
    }
    let segments_at = out.append(pod::bytes_of_slice(&segments));
    out.header.e_type.set(LE, elf::ET_DYN);
    out.header.e_phoff.set(LE, segments_at);
    out.header.e_phnum.set(LE, segments.len() as u16);
    out.header.e_phentsize.set(LE, size_of::<ProgramHeader64<LE>>() as u16);
    out.finish();
    Ok(())
}

fn placed_symbols(elf: &Elf<'_>) -> Vec<Sym64<LE>> {
    let place = |(index, symbol): (_, &Sym64<LE>)| {
        let value = elf.symbol_offset(index, symbol).unwrap_or(symbol.st_value.get(LE));
        Sym64 { st_value: U64::new(LE, value), ..*symbol }
    };
    elf.symbols.enumerate().map(place).collect()
}

/// The loaded sections' relocations at their addresses, and the sections that held them.
fn placed_relocations(elf: &Elf<'_>) -> Result<(Vec<Rela64<LE>>, Vec<usize>), Error> {
    let (mut placed, mut sources) = (Vec::new(), Vec::new());
    for (index, section) in elf.sections.enumerate() {
        let Some((entries, _)) = section.rela(LE, elf.bytes).map_err(malformed)? else { continue };
        let patched = elf.sections.section(section.info_link(LE)).map_err(malformed)?;
        if is_allocated(patched) {
            sources.push(index.0);
            placed.extend(entries.iter().map(|entry| Rela64 {
                r_offset: U64::new(LE, patched.sh_offset(LE) + entry.r_offset.get(LE)),
                ..*entry
            }));
        }
    }
    Ok((placed, sources))
}

/// A System V hash table with one bucket, whose chain runs from the last symbol to the first.
fn hash_table(symbols: u32) -> Vec<u8> {
    let chain = (0..symbols).map(|index| index.saturating_sub(1));
    let words = [1, symbols, symbols.saturating_sub(1)].into_iter().chain(chain);
    words.flat_map(u32::to_le_bytes).collect()
}

fn segment(
    kind: elf::ProgramType,
    flags: elf::ProgramFlags,
    offset: u64,
    size: u64,
    alignment: u64,
) -> ProgramHeader64<LE> {
    let (offset, size) = (U64::new(LE, offset), U64::new(LE, size));
    ProgramHeader64 {
        p_type: U32::new(LE, kind),
        p_flags: U32::new(LE, flags),
        p_offset: offset,
        p_vaddr: offset,
        p_paddr: offset,
        p_filesz: size,
        p_memsz: size,
        p_align: U64::new(LE, alignment),
    }
}
