//! Writes the ELF container. Its layout is fixed, so a stage's offset is known before the file is.

use wavesmith_core::{Abi, Gpu, RelocationKind};

/// Where the code starts in the file.
pub const TEXT_OFFSET: usize = 256;

/// The indexes of the sections, which are always the same.
const STRINGS: u16 = 1;
const TEXT: u16 = 2;
const SYMBOLS: u16 = 3;
const TABLES: u16 = 6;
const SHN_AMDGPU_LDS: u16 = 0xff00;

#[derive(Clone, Copy)]
pub enum Section {
    Undefined,
    Text,
    Kernel,
    Tables,
    Lds,
}

pub struct Definition {
    pub name: String,
    pub section: Section,
    /// An offset in the section, or the alignment of LDS.
    pub value: usize,
    pub size: usize,
}

#[derive(Default)]
pub struct File {
    pub text: Vec<u8>,
    pub tables: Vec<u8>,
    pub table_alignment: usize,
    pub symbols: Vec<Definition>,
    /// An offset in the code, an index in `symbols`, and what to put there.
    pub relocations: Vec<(usize, usize, RelocationKind)>,
}

/// Appends little-endian fields, each a value and its size in bytes.
fn put(out: &mut Vec<u8>, fields: &[(usize, usize)]) {
    fields
        .iter()
        .for_each(|&(value, size)| out.extend_from_slice(&(value as u64).to_le_bytes()[..size]));
}

impl File {
    /// `launch_data` is `.AMDGPU.config` in Mesa's ABI, and the metadata in PAL's.
    pub fn write(&self, gpu: Gpu, abi: Abi, mut launch_data: Vec<u8>) -> Vec<u8> {
        const NAMES: &[u8] = b"\0.strtab\0.rel.text\0.symtab\0.AMDGPU.config\0.rodata\0.note\0";
        let (mut os_abi, mut launch_name, mut launch_type) = (0x42, 27, 1);
        if abi == Abi::Pal {
            const NT_AMDGPU_METADATA: usize = 32;
            let mut note = Vec::new();
            put(&mut note, &[(7, 4), (launch_data.len(), 4), (NT_AMDGPU_METADATA, 4)]);
            launch_data.resize(launch_data.len().next_multiple_of(4), 0);
            launch_data = [&note, &b"AMDGPU\0\0"[..], &launch_data].concat();
            (os_abi, launch_name, launch_type) = (0x41, 50, 7);
        }
        const GLOBAL: usize = 1 << 4;
        let (mut strings, mut symbols, mut relocations) = (NAMES.to_vec(), vec![0; 24], Vec::new());
        for symbol in &self.symbols {
            let (kind, index) = match symbol.section {
                Section::Undefined => (0, 0),
                Section::Text => (2, TEXT),
                Section::Kernel => (10, TEXT),
                Section::Tables => (1, TABLES),
                Section::Lds => (1, SHN_AMDGPU_LDS),
            };
            put(
                &mut symbols,
                &[
                    (strings.len(), 4),
                    (GLOBAL | kind, 2),
                    (index.into(), 2),
                    (symbol.value, 8),
                    (symbol.size, 8),
                ],
            );
            strings.extend(symbol.name.bytes().chain([0]));
        }
        for &(offset, symbol, kind) in &self.relocations {
            put(&mut relocations, &[(offset, 8), (kind as usize, 4), (symbol + 1, 4)]);
        }

        // Each section's index, name, type, flags, link, info, alignment and size of an entry.
        let sections: [(u16, [usize; 7], &[u8]); 6] = [
            (TEXT, [13, 1, 6, 0, 0, TEXT_OFFSET, 0], &self.text),
            (TABLES, [42, 1, 2, 0, 0, self.table_alignment.max(4), 0], &self.tables),
            (4, [launch_name, launch_type, 0, 0, 0, 4, 0], &launch_data),
            (SYMBOLS, [19, 2, 0, STRINGS.into(), 1, 8, 24], &symbols),
            (5, [9, 9, 0x40, SYMBOLS.into(), TEXT.into(), 8, 16], &relocations),
            (STRINGS, [1, 3, 0, 0, 0, 1, 0], &strings),
        ];
        let mut out = Vec::with_capacity(self.text.len() + self.tables.len() + 2048);
        out.resize(64, 0);
        let mut headers = [const { Vec::new() }; 7];
        headers[0] = vec![0; 64];
        for (index, [name, kind, flags, link, info, alignment, entry], bytes) in sections {
            out.resize(out.len().next_multiple_of(alignment), 0);
            let header = &mut headers[usize::from(index)];
            put(
                header,
                &[(name, 4), (kind, 4), (flags, 8), (0, 8), (out.len(), 8), (bytes.len(), 8)],
            );
            put(header, &[(link, 4), (info, 4), (alignment, 8), (entry, 8)]);
            out.extend_from_slice(bytes);
        }
        out.resize(out.len().next_multiple_of(8), 0);

        let flags =
            (0..=255).find(|&flags| Gpu::from_elf_flags(flags as u32) == Some(gpu)).unwrap_or(0);
        const RELOCATABLE: usize = 1;
        const EM_AMDGPU: usize = 224;
        // 64 bits, little-endian, version 1.
        let mut header = b"\x7fELF\x02\x01\x01".to_vec();
        put(&mut header, &[(os_abi, 1), (0, 8)]);
        put(
            &mut header,
            &[(RELOCATABLE, 2), (EM_AMDGPU, 2), (1, 4), (0, 8), (0, 8), (out.len(), 8)],
        );
        put(
            &mut header,
            &[(flags, 4), (64, 2), (0, 4), (64, 2), (headers.len(), 2), (STRINGS.into(), 2)],
        );
        out[..64].copy_from_slice(&header);
        out.extend(headers.concat());
        out
    }
}
