//! Lists relocations, and applies those whose value is known.

use std::mem::offset_of;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Rel64, Rela64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{SectionIndex, SymbolIndex, pod};

use super::{Elf, is_allocated, malformed};
use crate::{Error, Relocation, RelocationKind, RelocationTarget};

const SHN_AMDGPU_LDS: u16 = 0xff00;

/// One relocation section, with what it takes to rewrite it.
struct Table {
    size_field: usize,
    bytes: Range<usize>,
    entry_size: usize,
    entries: Vec<Relocation>,
}

/// The relocations of the loaded sections.
pub fn relocations(elf: &Elf<'_>) -> Result<Vec<Relocation>, Error> {
    Ok(tables(elf)?.into_iter().flat_map(|table| table.entries).collect())
}

/// Applies every relocation for which `address_of` gives its symbol's value, as if the image were
/// loaded at address 0, and takes it out of the file so that no loader applies it again.
pub fn resolve(
    file: &mut [u8],
    mut address_of: impl FnMut(&Relocation) -> Option<u64>,
) -> Result<(), Error> {
    for table in tables(&Elf::parse(file)?)? {
        let mut kept_end = table.bytes.start;
        for (entry, start) in
            table.entries.iter().zip(table.bytes.clone().step_by(table.entry_size))
        {
            if let Some(address) = address_of(entry) {
                let target = address.wrapping_add_signed(entry.addend);
                let applied = entry.kind.apply(file, 0, entry.offset, target);
                applied.ok_or_else(|| malformed(format!("cannot relocate {}", entry.symbol)))?;
            } else {
                file.copy_within(start..start + table.entry_size, kept_end);
                kept_end += table.entry_size;
            }
        }
        // A dynamic section still counts these entries; zeros read as R_AMDGPU_NONE.
        file[kept_end..table.bytes.end].fill(0);
        let size = (kept_end - table.bytes.start) as u64;
        file[table.size_field..][..8].copy_from_slice(&size.to_le_bytes());
    }
    Ok(())
}

fn tables(elf: &Elf<'_>) -> Result<Vec<Table>, Error> {
    let mut tables = Vec::new();
    for (index, section) in elf.sections.enumerate() {
        let Some(entry_size) = entry_size(section) else { continue };
        let patched = section.info_link(LE);
        if !is_allocated(section) && !elf.sections.section(patched).is_ok_and(is_allocated) {
            continue;
        }
        let data = section.data(LE, elf.bytes).map_err(malformed)?;
        let entries = data.chunks_exact(entry_size).map(|entry| read_entry(elf, patched, entry));
        let start = section.sh_offset(LE) as usize;
        let header = elf.header.e_shoff(LE) as usize + index.0 * size_of_val(section);
        tables.push(Table {
            size_field: header + offset_of!(SectionHeader64<LE>, sh_size),
            bytes: start..start + data.len(),
            entry_size,
            entries: entries.collect::<Result<_, _>>()?,
        });
    }
    Ok(tables)
}

fn entry_size(section: &SectionHeader64<LE>) -> Option<usize> {
    match section.sh_type(LE) {
        elf::SHT_REL => Some(size_of::<Rel64<LE>>()),
        elf::SHT_RELA => Some(size_of::<Rela64<LE>>()),
        _ => None,
    }
}

fn read_entry(elf: &Elf<'_>, patched: SectionIndex, entry: &[u8]) -> Result<Relocation, Error> {
    let (rel, explicit_addend) =
        pod::from_bytes::<Rel64<LE>>(entry).map_err(|()| malformed("cut-off relocation"))?;
    let index = SymbolIndex(rel.r_sym(LE) as usize);
    let symbol = elf.symbols.symbol(index).map_err(malformed)?;
    let name = match elf.symbols.symbol_section(LE, symbol, index).map_err(malformed)? {
        Some(section) if symbol.st_type() == elf::STT_SECTION => {
            elf.sections.section(section).and_then(|s| elf.sections.section_name(LE, s))
        }
        _ => elf.symbols.symbol_name(LE, symbol),
    };
    let name = String::from_utf8_lossy(name.map_err(malformed)?).into_owned();

    let number = rel.r_type(LE).0;
    let kind = RelocationKind::from_number(number).ok_or_else(|| {
        Error::unsupported(format!(
            "`{name}` needs AMDGPU relocation {number}, which no driver applies"
        ))
    })?;
    let outside = || malformed(format!("a relocation of {name} is outside the file"));
    let offset = elf.offset_in(patched, rel.r_offset.get(LE)).ok_or_else(outside)?;
    let field = elf.bytes.get(offset as usize..).and_then(|rest| rest.get(..kind.width()));
    let addend = if explicit_addend.is_empty() { field } else { field.and(Some(explicit_addend)) };
    let target = match elf.symbol_offset(index, symbol) {
        _ if symbol.st_shndx.get(LE).0 == SHN_AMDGPU_LDS => RelocationTarget::Lds {
            size: symbol.st_size.get(LE),
            alignment: symbol.st_value.get(LE),
        },
        Some(offset) => RelocationTarget::Image { offset },
        None => RelocationTarget::External,
    };
    let addend = signed(addend.ok_or_else(outside)?);
    Ok(Relocation { offset, kind, symbol: name, target, addend })
}

/// Sign-extends a little-endian number of up to eight bytes.
fn signed(bytes: &[u8]) -> i64 {
    let mut wide = [0; 8];
    wide[8 - bytes.len()..].copy_from_slice(bytes);
    i64::from_le_bytes(wide) >> (64 - 8 * bytes.len())
}
