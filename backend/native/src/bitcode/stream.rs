//! LLVM's bitstream container: blocks of records, some of them packed by abbreviations.

use std::ops::Range;

use super::malformed;
use crate::Result;
use crate::budget::{Budget, limit};

const MAX_ABBREVIATIONS: usize = 4096;
const BLOCK_INFO: u32 = 0;

#[derive(Clone, Copy)]
enum Field {
    Literal(u64),
    Fixed(u8),
    Variable(u8),
    Array,
    Char6,
    Blob,
}

pub enum Entry {
    End,
    Block(u32),
    /// The operands were appended to the caller's list.
    Record(u32),
}

/// The state of an open block.
pub struct Block {
    id_width: u8,
    abbreviations: Vec<Range<usize>>,
}

pub struct Stream<'a> {
    bytes: &'a [u8],
    position: usize,
    budget: &'a Budget,
    fields: Vec<Field>,
    /// The abbreviations that every block with some id starts with.
    shared: Vec<(u32, Range<usize>)>,
    /// The blob of the last record that had one.
    pub blob: &'a [u8],
}

impl<'a> Stream<'a> {
    pub fn open(source: &'a [u8], budget: &'a Budget) -> Result<(Self, Block)> {
        let word = |at: usize| Some(u32::from_le_bytes(*source.get(at..)?.first_chunk()?) as usize);
        let bytes = match source {
            [0xde, 0xc0, 0x17, 0x0b, ..] => {
                word(8).zip(word(12)).and_then(|(start, size)| source.get(start..)?.get(..size))
            }
            _ => Some(source),
        };
        let bytes = bytes.filter(|bytes| bytes.starts_with(b"BC\xc0\xde"));
        let bytes = bytes.ok_or_else(|| malformed("it does not start with LLVM's magic number"))?;
        let stream =
            Self { bytes, position: 32, budget, fields: Vec::new(), shared: Vec::new(), blob: &[] };
        Ok((stream, Block { id_width: 2, abbreviations: Vec::new() }))
    }

    /// A stream of bare fields.
    pub fn over(bytes: &'a [u8], budget: &'a Budget) -> Self {
        Self { bytes, position: 0, budget, fields: Vec::new(), shared: Vec::new(), blob: &[] }
    }

    pub fn bits_left(&self) -> usize {
        (self.bytes.len() * 8).saturating_sub(self.position)
    }

    /// Up to 32 bits. Past the end they are zeros, which `next` notices once per record.
    #[inline]
    fn fixed(&mut self, width: u8) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(chunk) => u64::from_le_bytes(*chunk),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let value = word >> (self.position % 8) & ((1 << width) - 1);
        self.position += usize::from(width);
        value
    }

    #[inline]
    pub fn variable(&mut self, width: u8) -> u64 {
        let more = 1 << (width - 1);
        let (mut value, mut shift) = (0, 0);
        loop {
            let chunk = self.fixed(width);
            value |= (chunk & (more - 1)) << shift;
            shift += width - 1;
            if chunk & more == 0 || shift >= 64 {
                return value;
            }
        }
    }

    fn length(&mut self) -> Result<usize> {
        let length = self.variable(6);
        if length > self.bits_left() as u64 {
            return Err(malformed("a record is longer than the file"));
        }
        self.budget.spend(length as usize)?;
        Ok(length as usize)
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }

    fn block_header(&mut self) -> (u64, usize) {
        let id_width = self.variable(4);
        self.align();
        (id_width, self.fixed(32) as usize * 32)
    }

    pub fn skip_block(&mut self) {
        self.position += self.block_header().1;
    }

    pub fn enter(&mut self, id: u32) -> Result<Block> {
        let id_width @ 2..=32 = self.block_header().0 else {
            return Err(malformed("a block's abbreviations have an impossible width"));
        };
        self.budget.spend(self.shared.len())?;
        let shared = self.shared.iter().filter(|entry| entry.0 == id);
        Ok(Block { id_width: id_width as u8, abbreviations: shared.map(|e| e.1.clone()).collect() })
    }

    pub fn next(&mut self, block: &mut Block, operands: &mut Vec<u64>) -> Result<Entry> {
        loop {
            let entry = match self.fixed(block.id_width) {
                0 => {
                    self.align();
                    Entry::End
                }
                1 => match self.variable(8) as u32 {
                    BLOCK_INFO => {
                        self.read_block_info()?;
                        continue;
                    }
                    id => Entry::Block(id),
                },
                2 => {
                    block.abbreviations.push(self.read_abbreviation()?);
                    continue;
                }
                3 => Entry::Record(self.read_plain(operands)?),
                id => match block.abbreviations.get(id as usize - 4) {
                    Some(fields) => Entry::Record(self.read_packed(fields.clone(), operands)?),
                    None => return Err(malformed("a record uses an unknown abbreviation")),
                },
            };
            if self.position > self.bytes.len() * 8 {
                return Err(malformed("it is cut short"));
            }
            return Ok(entry);
        }
    }

    /// Calls `visit` with each record's code, operands and blob. Inner blocks are skipped.
    pub fn read_records(
        &mut self,
        id: u32,
        mut visit: impl FnMut(u32, &[u64], &'a [u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut block, mut operands) = (self.enter(id)?, Vec::with_capacity(64));
        loop {
            operands.clear();
            match self.next(&mut block, &mut operands)? {
                Entry::End => return Ok(()),
                Entry::Block(_) => self.skip_block(),
                Entry::Record(code) => visit(code, &operands, self.blob)?,
            }
        }
    }

    fn read_plain(&mut self, operands: &mut Vec<u64>) -> Result<u32> {
        let code = self.variable(6) as u32;
        let length = self.length()?;
        operands.extend((0..length).map(|_| self.variable(6)));
        Ok(code)
    }

    #[inline]
    fn scalar(&mut self, field: Field) -> u64 {
        const CHAR6: &[u8; 64] =
            b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match field {
            Field::Literal(value) => value,
            Field::Fixed(width) => self.fixed(width),
            Field::Variable(width) => self.variable(width),
            Field::Char6 => CHAR6[self.fixed(6) as usize].into(),
            Field::Array | Field::Blob => 0,
        }
    }

    fn read_packed(&mut self, fields: Range<usize>, operands: &mut Vec<u64>) -> Result<u32> {
        self.budget.spend(fields.len())?;
        let code = self.scalar(self.fields[fields.start]) as u32;
        for index in fields.start + 1..fields.end {
            match self.fields[index] {
                Field::Array => {
                    let (element, length) = (self.fields[fields.end - 1], self.length()?);
                    operands.extend((0..length).map(|_| self.scalar(element)));
                    break;
                }
                Field::Blob => {
                    let length = self.length()?;
                    self.align();
                    let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
                    self.blob = rest.get(..length).unwrap_or_default();
                    self.position += length * 8;
                    self.align();
                }
                field => operands.push(self.scalar(field)),
            }
        }
        Ok(code)
    }

    fn read_abbreviation(&mut self) -> Result<Range<usize>> {
        let (start, count) = (self.fields.len(), self.variable(5));
        let impossible = || Err(malformed("an abbreviation is impossible"));
        if !(1..=64).contains(&count) {
            return impossible();
        }
        limit(start, 16 * MAX_ABBREVIATIONS, "abbreviation fields")?;
        for _ in 0..count {
            let field = if self.fixed(1) == 1 {
                Field::Literal(self.variable(8))
            } else {
                match self.fixed(3) {
                    kind @ (1 | 2) => match (kind, self.variable(5)) {
                        (_, 0) => Field::Literal(0),
                        (1, width @ ..=32) => Field::Fixed(width as u8),
                        (2, width @ 2..=32) => Field::Variable(width as u8),
                        _ => return impossible(),
                    },
                    3 => Field::Array,
                    4 => Field::Char6,
                    5 => Field::Blob,
                    _ => return impossible(),
                }
            };
            self.fields.push(field);
        }
        Ok(start..self.fields.len())
    }

    fn read_block_info(&mut self) -> Result<()> {
        const SET_BLOCK: u32 = 1;
        let (block, mut described) = (self.enter(BLOCK_INFO)?, BLOCK_INFO);
        loop {
            match self.fixed(block.id_width) {
                0 => {
                    self.align();
                    return limit(self.shared.len(), MAX_ABBREVIATIONS, "shared abbreviations");
                }
                2 => {
                    let fields = self.read_abbreviation()?;
                    self.shared.push((described, fields));
                }
                3 => {
                    let mut operands = Vec::new();
                    if let (SET_BLOCK, [id, ..]) = (self.read_plain(&mut operands)?, &operands[..])
                    {
                        described = *id as u32;
                    }
                }
                _ => return Err(malformed("the block of abbreviations holds something else")),
            }
        }
    }
}
