//! Adds sections to the end of an ELF file.

use object::LittleEndian as LE;
use object::elf::{self, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{U32, U64, pod};

use super::{Elf, Header, malformed};
use crate::Error;

/// Appends a section that is not part of the load image.
pub fn add_section(file: &mut Vec<u8>, name: &str, data: &[u8]) -> Result<(), Error> {
    let mut appender = Appender::open(file)?;
    appender.add(name, elf::SHT_PROGBITS, data);
    appender.finish();
    Ok(())
}

/// A file whose headers are lifted out for editing, until [`Appender::finish`] puts them back.
pub(super) struct Appender<'a> {
    pub file: &'a mut Vec<u8>,
    pub header: Header,
    pub sections: Vec<SectionHeader64<LE>>,
    names: Vec<u8>,
    names_index: usize,
}

impl<'a> Appender<'a> {
    pub fn open(file: &'a mut Vec<u8>) -> Result<Self, Error> {
        let elf = Elf::parse(file)?;
        let header = *elf.header;
        let sections: Vec<_> = elf.sections.iter().copied().collect();
        let names_index = header.shstrndx(LE, elf.bytes).map_err(malformed)? as usize;
        let names = sections[names_index].data(LE, elf.bytes).map_err(malformed)?.to_vec();
        let mut appender = Self { file, header, sections, names, names_index };
        // The old tables are dead once new ones are written, and usually end the file.
        appender.drop_if_last(header.e_shoff(LE), size_of_val(&appender.sections[..]));
        appender.drop_if_last(appender.sections[names_index].sh_offset(LE), appender.names.len());
        Ok(appender)
    }

    fn drop_if_last(&mut self, offset: u64, size: usize) {
        let is_later = |s: &SectionHeader64<LE>| s.sh_offset(LE) > offset && s.sh_size(LE) > 0;
        let reaches_end = (offset as usize).saturating_add(size + 7) >= self.file.len();
        if reaches_end
            && offset as usize >= size_of::<Header>()
            && !self.sections.iter().any(is_later)
        {
            self.file.truncate(offset as usize);
        }
    }

    /// Appends bytes at the next multiple of 8, and returns their offset.
    pub fn append(&mut self, data: &[u8]) -> u64 {
        let offset = self.file.len().next_multiple_of(8);
        self.file.resize(offset, 0);
        self.file.extend_from_slice(data);
        offset as u64
    }

    /// Appends a section and returns its index.
    pub fn add(&mut self, name: &str, kind: elf::SectionType, data: &[u8]) -> usize {
        let offset = self.append(data);
        self.sections.push(SectionHeader64 {
            sh_name: U32::new(LE, self.names.len() as u32),
            sh_type: U32::new(LE, kind),
            sh_offset: U64::new(LE, offset),
            sh_size: U64::new(LE, data.len() as u64),
            sh_addralign: U64::new(LE, 8),
            ..self.sections[0]
        });
        self.names.extend(name.bytes().chain([0]));
        self.sections.len() - 1
    }

    pub fn finish(mut self) {
        let names = std::mem::take(&mut self.names);
        let names_offset = self.append(&names);
        let mut sections = std::mem::take(&mut self.sections);
        sections[self.names_index].sh_offset.set(LE, names_offset);
        sections[self.names_index].sh_size.set(LE, names.len() as u64);
        let table_offset = self.append(pod::bytes_of_slice(&sections));
        self.header.e_shoff.set(LE, table_offset);
        self.header.e_shnum.set(LE, sections.len() as u16);
        self.file[..size_of::<Header>()].copy_from_slice(pod::bytes_of(&self.header));
    }
}
