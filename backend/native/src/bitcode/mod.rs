//! Reads LLVM bitcode, as written by LLVM 15 to 22, into flat tables.
//!
//! Instructions and constants stay records: `translate` decodes each when it gets there, in the order
//! of the shader's structure. Everything that does not affect code is skipped unread.

mod attributes;
pub mod codes;
mod stream;
mod types;

use std::fmt::Display;
use std::ops::Range;

pub use attributes::Attributes;
pub use types::{Type, TypeId, Types, pointer_bits};
use wavesmith_core::Error;

use crate::Result;
use crate::budget::{Budget, limit};
use codes::{block, inst};
use stream::{Entry, Stream};

const MAX_SOURCE_BYTES: usize = 64 << 20;
const MAX_OPERANDS: usize = 32 << 20;

pub fn malformed(reason: impl Display) -> Error {
    Error::invalid(format!("invalid bitcode: {reason}"))
}

#[derive(Clone, Debug)]
pub struct Record {
    pub code: u32,
    operands: Range<u32>,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub record: Record,
    /// The number that its result has or would have. Operands count back from it.
    pub number: u32,
    /// The `!fpmath` node, which allows a less accurate result.
    pub accuracy: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: Range<usize>,
    pub ty: TypeId,
    pub calling_convention: u64,
    pub attributes: u64,
    pub is_defined: bool,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: Range<usize>,
    pub ty: TypeId,
    pub space: u32,
    pub is_constant: bool,
    pub initializer: Option<u32>,
    pub alignment: Option<u32>,
}

/// What a value's number stands for, unless it is an argument or an instruction.
#[derive(Clone, Debug)]
pub enum Definition {
    Function(Function),
    Variable(Variable),
    Constant(TypeId, Record),
    Alias,
}

#[derive(Clone, Debug)]
pub enum Metadata {
    String(Range<usize>),
    Value(u32),
    /// A node, by its first operand.
    Node(Option<u32>),
    Other,
}

/// A function's body. Its values are the module's, its arguments, its constants, then its results.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub function: u32,
    pub constants: Range<usize>,
    pub metadata: Range<usize>,
    pub instructions: Range<usize>,
    pub value_count: u32,
}

#[derive(Default)]
pub struct Module {
    pub triple: String,
    pub types: Types,
    pub attributes: Attributes,
    /// The module's own come first, then each body's.
    pub definitions: Vec<Definition>,
    pub global_count: usize,
    pub bodies: Vec<Body>,
    pub instructions: Vec<Instruction>,
    pub sync_scopes: Vec<String>,
    metadata: Vec<Metadata>,
    global_metadata_count: usize,
    metadata_text: Vec<u8>,
    names: Vec<u8>,
    operands: Vec<u64>,
}

pub fn text(operands: &[u64]) -> String {
    operands.iter().map(|&byte| char::from(byte as u8)).collect()
}

impl Module {
    pub fn operands(&self, record: &Record) -> &[u64] {
        &self.operands[record.operands.start as usize..record.operands.end as usize]
    }

    pub fn name(&self, range: &Range<usize>) -> Result<&str> {
        let name = self.names.get(range.clone()).and_then(|bytes| str::from_utf8(bytes).ok());
        name.ok_or_else(|| Error::unsupported("a symbol's name is missing or not UTF-8"))
    }

    /// The first operand of a metadata node.
    pub fn first_of_node(&self, body: &Body, node: u32) -> Option<&Metadata> {
        let get = |number: u32| match (number as usize).checked_sub(self.global_metadata_count) {
            Some(local) => self.metadata[body.metadata.clone()].get(local),
            None => self.metadata.get(number as usize),
        };
        if let Metadata::Node(first) = get(node)? { get((*first)?) } else { None }
    }

    pub fn metadata_string(&self, range: &Range<usize>) -> Option<&str> {
        str::from_utf8(self.metadata_text.get(range.clone())?).ok()
    }

    /// Replaces the contents with those of `source`.
    pub fn read(&mut self, source: &[u8], budget: &Budget) -> Result<()> {
        limit(source.len(), MAX_SOURCE_BYTES, "bytes of bitcode")?;
        self.clear();
        let (mut stream, mut top) = Stream::open(source, budget)?;
        let mut modules = 0;
        // Less than a block's header is padding.
        while stream.bits_left() > 64 {
            match stream.next(&mut top, &mut Vec::new())? {
                Entry::Block(block::MODULE) if modules == 0 => {
                    modules += 1;
                    self.read_module(&mut stream, budget)?;
                }
                Entry::Block(block::MODULE) => return Err(malformed("it holds several modules")),
                Entry::Block(id @ block::STRING_TABLE) => {
                    stream.read_records(id, |_, _, blob| {
                        blob.clone_into(&mut self.names);
                        Ok(())
                    })?;
                }
                Entry::Block(_) => stream.skip_block(),
                Entry::End | Entry::Record(_) => break,
            }
        }
        if modules == 0 || self.names.is_empty() && self.global_count > 0 {
            return Err(malformed("it is cut short"));
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.triple.clear();
        self.types.clear();
        self.attributes.clear();
        self.definitions.clear();
        self.bodies.clear();
        self.instructions.clear();
        self.sync_scopes.clear();
        self.metadata.clear();
        self.metadata_text.clear();
        self.names.clear();
        self.operands.clear();
        (self.global_count, self.global_metadata_count) = (0, 0);
    }

    fn read_module(&mut self, stream: &mut Stream<'_>, budget: &Budget) -> Result<()> {
        let (mut module, mut operands) = (stream.enter(block::MODULE)?, Vec::new());
        loop {
            if self.bodies.is_empty() {
                self.global_count = self.definitions.len();
                self.global_metadata_count = self.metadata.len();
            }
            operands.clear();
            match stream.next(&mut module, &mut operands)? {
                Entry::End => return Ok(()),
                Entry::Record(code) => self.read_module_record(code, &operands)?,
                Entry::Block(id @ block::TYPES) => {
                    stream
                        .read_records(id, |code, record, _| self.types.read_record(code, record))?;
                }
                Entry::Block(id @ block::ATTRIBUTE_GROUPS) => {
                    stream.read_records(id, |_, record, _| self.attributes.read_group(record))?;
                }
                Entry::Block(id @ block::ATTRIBUTE_LISTS) => {
                    stream.read_records(id, |_, record, _| self.attributes.read_list(record))?;
                }
                Entry::Block(id @ block::SYNC_SCOPES) => {
                    stream.read_records(id, |_, name, _| {
                        self.sync_scopes.push(text(name));
                        Ok(())
                    })?
                }
                Entry::Block(block::CONSTANTS) => self.read_constants(stream)?,
                Entry::Block(block::METADATA) => self.read_metadata(stream, budget)?,
                Entry::Block(block::FUNCTION) => self.read_body(stream, budget)?,
                Entry::Block(_) => stream.skip_block(),
            }
        }
    }

    fn read_module_record(&mut self, code: u32, operands: &[u64]) -> Result<()> {
        use codes::module::*;
        let name = |start: u64, size: u64| start as usize..start.saturating_add(size) as usize;
        match (code, operands) {
            (VERSION, [2]) => {}
            (VERSION, _) => return Err(Error::unsupported("bitcode from before LLVM 5")),
            (TRIPLE, _) => self.triple = text(operands),
            (ASSEMBLY, [_, ..]) => return Err(crate::lacks("module-level assembly")),
            (VARIABLE, &[start, size, ty, flags, initializer, _, alignment @ ..=32, ..]) => {
                self.definitions.push(Definition::Variable(Variable {
                    name: name(start, size),
                    ty: self.types.id(ty)?,
                    space: (flags >> 2) as u32,
                    is_constant: flags & 1 != 0,
                    initializer: (initializer as u32).checked_sub(1),
                    alignment: alignment.checked_sub(1).map(|power| 1 << power),
                }));
            }
            (FUNCTION, &[start, size, ty, calling_convention, declared, _, attributes, ..]) => {
                self.definitions.push(Definition::Function(Function {
                    name: name(start, size),
                    ty: self.types.id(ty)?,
                    calling_convention,
                    attributes,
                    is_defined: declared == 0,
                }));
            }
            (VARIABLE | FUNCTION, _) => return Err(malformed("a symbol's record is incomplete")),
            (ALIAS | INDIRECT_FUNCTION, _) => self.definitions.push(Definition::Alias),
            _ => {}
        }
        Ok(())
    }

    fn read_constants(&mut self, stream: &mut Stream<'_>) -> Result<()> {
        let mut ty = None;
        stream.read_records(block::CONSTANTS, |code, operands, _| {
            if let (codes::constant::SET_TYPE, &[number]) = (code, operands) {
                ty = Some(self.types.id(number)?);
                return Ok(());
            }
            let start = self.operands.len() as u32;
            self.operands.extend_from_slice(operands);
            let record = Record { code, operands: start..self.operands.len() as u32 };
            let ty = ty.ok_or_else(|| malformed("a constant has no type"))?;
            self.definitions.push(Definition::Constant(ty, record));
            limit(self.operands.len(), MAX_OPERANDS, "operands")
        })
    }

    fn read_metadata(&mut self, stream: &mut Stream<'_>, budget: &Budget) -> Result<()> {
        use codes::metadata::*;
        stream.read_records(block::METADATA, |code, operands, blob| {
            let entry = match (code, operands) {
                (STRINGS, &[count, offset])
                    if offset <= blob.len() as u64 && count <= 2 * offset =>
                {
                    let (lengths, characters) = blob.split_at(offset as usize);
                    let (mut lengths, mut end) =
                        (Stream::over(lengths, budget), self.metadata_text.len());
                    self.metadata_text.extend_from_slice(characters);
                    self.metadata.extend((0..count).map(|_| {
                        let start = end;
                        end = end.saturating_add(lengths.variable(6) as usize);
                        Metadata::String(start..end)
                    }));
                    return budget.spend(blob.len());
                }
                (VALUE, &[_, value]) => Metadata::Value(value as u32),
                (NODE | DISTINCT_NODE, &[first, ..]) => {
                    Metadata::Node((first as u32).checked_sub(1))
                }
                _ if UNNUMBERED.contains(&code) => return Ok(()),
                _ => Metadata::Other,
            };
            self.metadata.push(entry);
            Ok(())
        })
    }

    fn read_body(&mut self, stream: &mut Stream<'_>, budget: &Budget) -> Result<()> {
        let after = self.bodies.last().map_or(0, |body| body.function as usize + 1);
        let owner = (after..self.global_count).find_map(|index| match &self.definitions[index] {
            Definition::Function(function) if function.is_defined => Some((index, function.ty)),
            _ => None,
        });
        let (function, ty) = owner.ok_or_else(|| malformed("a body has no function"))?;
        let mut number = (self.global_count + self.types.signature(ty)?.1.len()) as u32;
        let (constants, metadata) = (self.definitions.len(), self.metadata.len());
        let first = self.instructions.len();
        let mut body = stream.enter(block::FUNCTION)?;
        loop {
            let start = self.operands.len();
            match stream.next(&mut body, &mut self.operands)? {
                Entry::End => break,
                Entry::Record(code) if inst::IGNORED.contains(&code) => {
                    self.operands.truncate(start)
                }
                Entry::Record(code) => {
                    limit(self.operands.len() + self.instructions.len(), MAX_OPERANDS, "operands")?;
                    let record =
                        Record { code, operands: start as u32..self.operands.len() as u32 };
                    let has_result = self.has_result(&record)?;
                    self.instructions.push(Instruction { record, number, accuracy: None });
                    number += u32::from(has_result);
                }
                Entry::Block(block::CONSTANTS) if self.instructions.len() == first => {
                    let before = self.definitions.len();
                    self.read_constants(stream)?;
                    number += (self.definitions.len() - before) as u32;
                }
                Entry::Block(block::METADATA) => self.read_metadata(stream, budget)?,
                Entry::Block(block::ATTACHMENTS) => self.read_attachments(stream, first)?,
                Entry::Block(_) => stream.skip_block(),
            }
        }
        self.bodies.push(Body {
            function: function as u32,
            constants: constants..self.definitions.len(),
            metadata: metadata..self.metadata.len(),
            instructions: first..self.instructions.len(),
            value_count: number,
        });
        Ok(())
    }

    fn has_result(&self, record: &Record) -> Result<bool> {
        if record.code != inst::CALL {
            return Ok(!inst::WITHOUT_RESULT.contains(&record.code));
        }
        let ty = match *self.operands(record) {
            [_, flags, _, ty, ..] if flags & inst::CALL_HAS_FAST_MATH != 0 => ty,
            [_, _, ty, ..] => ty,
            _ => return Err(malformed("a call is incomplete")),
        };
        Ok(self.types[self.types.signature(self.types.id(ty)?)?.0] != Type::Void)
    }

    fn read_attachments(&mut self, stream: &mut Stream<'_>, first: usize) -> Result<()> {
        const FPMATH: u64 = 3;
        stream.read_records(block::ATTACHMENTS, |_, operands, _| {
            // A record of even length belongs to the function itself.
            if let [index, pairs @ ..] = operands
                && let (pairs, []) = pairs.as_chunks()
                && let Some([_, node]) = pairs.iter().find(|[kind, _]| *kind == FPMATH)
                && let Some(instruction) = self.instructions[first..].get_mut(*index as usize)
            {
                instruction.accuracy = Some(*node as u32);
            }
            Ok(())
        })
    }
}
