//! Gathers compiled stages into a relocatable ELF file in Mesa's ABI or in PAL's.

mod elf;
pub mod launch;
pub mod pal;

use wavesmith_core::elf::{Elf, Summary, relocations};
use wavesmith_core::pipeline::Layout;
use wavesmith_core::{Abi, CodeObject, Gpu, RelocationKind, Stage};

use crate::Result;
use crate::ir::Symbol;
use crate::machine::{Encoded, Opcode};
use crate::target::Target;
use elf::{Definition, Section};

const CODE_ALIGNMENT: usize = 256;
/// The instruction prefetcher may read this far past the last instruction.
const PREFETCH_BYTES: usize = 3 * 128;
/// `.AMDGPU.config` ends each stage with two made-up registers that count its spills.
const CONFIG_SPILLED_SGPRS: u32 = 4;
const CONFIG_SPILLED_VGPRS: u32 = 8;

#[derive(Default)]
pub struct Object {
    file: elf::File,
    stages: Vec<Stage>,
    padding: u32,
}

impl Object {
    fn pad_to(&mut self, length: usize) {
        while self.file.text.len() < length {
            self.file.text.extend(self.padding.to_le_bytes());
        }
    }

    pub fn add(&mut self, mut stage: Stage, code: &Encoded, symbols: &[Symbol], target: &Target) {
        self.padding = 0xbf80_0000 | Opcode::s_code_end.number(target.encoding).unwrap_or(0) << 16;
        self.pad_to(self.file.text.len().next_multiple_of(CODE_ALIGNMENT));
        let start = self.file.text.len();
        if let Some(mut kernel) = stage.kernel {
            kernel.descriptor_offset = (elf::TEXT_OFFSET + start) as u64;
            self.file.text.extend(launch::kernel_header(&stage, &kernel, target));
            stage.kernel = Some(kernel);
        }
        let entry = self.file.text.len();
        self.file.text.extend(code.words.iter().flat_map(|word| word.to_le_bytes()));
        stage.entry_offset = (elf::TEXT_OFFSET + entry) as u64;
        (stage.code_size, stage.instructions) = (4 * code.words.len() as u32, code.instructions);
        let section = if stage.kernel.is_some() { Section::Kernel } else { Section::Text };
        let size = self.file.text.len() - start;
        self.file.symbols.push(Definition {
            name: stage.entry_point.clone(),
            section,
            value: start,
            size,
        });

        let numbers: Vec<_> = symbols.iter().map(|symbol| self.define(symbol)).collect();
        for &(word, half) in &code.symbol_uses {
            let kind =
                if half % 2 == 0 { RelocationKind::Abs32Lo } else { RelocationKind::Abs32Hi };
            self.file.relocations.push((entry + 4 * word, numbers[half as usize / 2], kind));
        }
        self.stages.push(stage);
    }

    /// The symbol's index in the file. Stages share a symbol by its name.
    fn define(&mut self, symbol: &Symbol) -> usize {
        let file = &mut self.file;
        if let Some(index) = file.symbols.iter().position(|known| known.name == symbol.name()) {
            return index;
        }
        let (section, value, size) = match symbol {
            Symbol::Table { alignment, bytes, .. } => {
                let start = file.tables.len().next_multiple_of(*alignment as usize);
                file.table_alignment = file.table_alignment.max(*alignment as usize);
                file.tables.resize(start, 0);
                file.tables.extend_from_slice(bytes);
                (Section::Tables, start, bytes.len())
            }
            Symbol::Lds { alignment, size, .. } => {
                (Section::Lds, *alignment as usize, *size as usize)
            }
            Symbol::External { .. } => (Section::Undefined, 0, 0),
        };
        file.symbols.push(Definition { name: symbol.name().to_owned(), section, value, size });
        file.symbols.len() - 1
    }

    /// A stage that returns results has no padding: the driver's next part must follow it directly.
    pub fn finish(self, gpu: Gpu, reads: Vec<String>, runs_on: bool) -> Result<CodeObject> {
        let mut config = Vec::new();
        for stage in &self.stages {
            let spills = [
                (CONFIG_SPILLED_SGPRS, stage.spilled_sgprs),
                (CONFIG_SPILLED_VGPRS, stage.spilled_vgprs),
            ];
            let words = stage
                .registers
                .iter()
                .chain(&spills)
                .flat_map(|&(address, value)| [address, value]);
            config.extend(words.flat_map(u32::to_le_bytes));
        }
        self.write(gpu, (Abi::Mesa, config), (reads, None), runs_on)
    }

    pub fn finish_for_pal(self, gpu: Gpu, reflected: Option<Layout>) -> Result<CodeObject> {
        let metadata = pal::metadata(&self.stages);
        self.write(gpu, (Abi::Pal, metadata), (Vec::new(), reflected), false)
    }

    fn write(
        mut self,
        gpu: Gpu,
        (abi, launch_data): (Abi, Vec<u8>),
        (reads, layout): (Vec<String>, Option<Layout>),
        runs_on: bool,
    ) -> Result<CodeObject> {
        if !runs_on {
            self.pad_to(self.file.text.len().next_multiple_of(128) + PREFETCH_BYTES);
        }
        let mut bytes = self.file.write(gpu, abi, launch_data);
        let summary = Summary { stages: self.stages, reads, layout };
        summary.append_to(&mut bytes)?;
        let parsed = Elf::parse(&bytes)?;
        Ok(CodeObject {
            gpu,
            abi,
            image_size: parsed.image_size(),
            image_alignment: parsed.image_alignment(),
            relocations: relocations(&parsed)?,
            stages: summary.stages,
            reads: summary.reads,
            address32_hi: None,
            listing: None,
            layout: summary.layout,
            elf: bytes,
        })
    }
}
