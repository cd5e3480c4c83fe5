//! Reads a SPIR-V module once, to index its blocks and to learn what its variables are used for.
//!
//! Instructions stay words: the translator decodes each when it gets there.

use std::fmt::Display;
use std::ops::Range;

use spirv::{Decoration, ExecutionModel, FPFastMathMode, Op, StorageClass};
use wavesmith_core::Error;

use super::capabilities::Features;
use crate::Result;
use crate::budget::{Budget, limit};

const MAX_BYTES: usize = 64 << 20;
/// The specification's own limit.
const MAX_IDS: usize = 4_194_304;
const HEADER_WORDS: usize = 5;
pub const WHOLE: u32 = u32::MAX;

pub type Id = u32;

const MALFORMED: &str = "invalid SPIR-V";

/// An error that `at_word` has yet to place.
pub fn malformed(reason: impl Display) -> Error {
    Error::invalid(format!("{MALFORMED}: {reason}"))
}

/// Says where a module is malformed, and leaves any other error as it is.
pub fn at_word(word: usize, error: Error) -> Error {
    match error.message.strip_prefix(MALFORMED) {
        Some(reason) => Error::invalid(format!("{MALFORMED} at word {word}{reason}")),
        None => error,
    }
}

pub fn misplaced(op: Op) -> Error {
    malformed(format_args!("Op{op:?} is out of place, or has the wrong operands"))
}

/// The bits of [`Facts::flags`].
pub mod flags {
    pub const CONSTANT: u8 = 1;
    /// Of a variable or a parameter: something stores through it, or indexes it by a variable.
    pub const WRITTEN: u8 = 2;
    pub const INDEXED: u8 = 4;
    /// A variable outside all functions that belongs to one invocation, or one that is a buffer.
    pub const PRIVATE: u8 = 8;
    pub const BUFFER: u8 = 16;
    pub const NO_CONTRACTION: u8 = 32;
    pub const LABEL: u8 = 64;
    pub const FUNCTION: u8 = 128;
}

#[derive(Clone, Copy, Default)]
struct Facts {
    flags: u8,
    /// It is a 64-bit integer.
    is_wide: bool,
    /// The variable or parameter that a pointer comes from, or a block's or a function's number.
    link: u32,
    /// One more than the index of its last decoration.
    decorations: u32,
}

#[derive(Clone, Copy)]
pub struct Decorated {
    pub member: u32,
    pub kind: Decoration,
    pub value: u32,
    previous: u32,
}

pub struct EntryPoint {
    pub model: ExecutionModel,
    pub function: Id,
    pub name: String,
    pub interface: Range<usize>,
}

/// Places are counted in words.
#[derive(Clone, Default)]
pub struct Block {
    pub start: usize,
    pub merge: Option<usize>,
    pub terminator: usize,
    pub phis: Range<usize>,
    pub writes: Range<usize>,
}

#[derive(Clone, Default)]
pub struct Function {
    pub result: Id,
    pub parameters: Range<usize>,
    pub entry: Id,
    pub phis: Range<usize>,
    pub writes: Range<usize>,
}

#[derive(Default)]
pub struct Module {
    pub words: Vec<u32>,
    pub features: Features,
    pub entry_points: Vec<EntryPoint>,
    /// Where the execution modes are, and the types, constants and global variables.
    pub modes: Vec<usize>,
    pub globals: Vec<usize>,
    pub blocks: Vec<Block>,
    pub functions: Vec<Function>,
    pub parameters: Vec<Id>,
    pub phis: Vec<usize>,
    /// The variables and parameters that blocks store to, and the functions that they call.
    pub writes: Vec<Id>,
    pub has_loops: bool,
    pub has_invariants: bool,
    /// Something is declared to alias. An address does not remember which variable held it.
    pub has_aliases: bool,
    pub writes_memory: bool,
    facts: Vec<Facts>,
    decorations: Vec<Decorated>,
    calls: Vec<usize>,
    /// The types of 64-bit integers.
    wide_types: Vec<Id>,
}

/// A string and the words after it.
pub fn split_string(words: &[u32]) -> Result<(String, &[u32])> {
    let last = words.iter().position(|word| word >> 24 == 0);
    let (own, rest) = words.split_at(last.ok_or_else(|| malformed("a string has no end"))? + 1);
    let bytes = own.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
    Ok((String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned(), rest))
}

impl Module {
    /// Replaces the contents with those of `code`.
    pub fn read(&mut self, code: &[u8], budget: &Budget) -> Result<()> {
        limit(code.len(), MAX_BYTES, "bytes of SPIR-V")?;
        self.clear();
        let (words, rest) = code.as_chunks();
        let is_swapped = code.starts_with(&spirv::MAGIC_NUMBER.to_be_bytes());
        self.words.extend(words.iter().map(|&word| u32::from_le_bytes(word)));
        self.words.iter_mut().filter(|_| is_swapped).for_each(|word| *word = word.swap_bytes());
        let &[spirv::MAGIC_NUMBER, version, _, bound, _, ..] = &self.words[..] else {
            return Err(at_word(0, malformed("there is no SPIR-V header")));
        };
        if !rest.is_empty() {
            return Err(at_word(words.len(), malformed("the last word is cut short")));
        } else if version >> 16 != 1 || version >> 8 & 255 > 6 {
            return Err(crate::lacks(format_args!(
                "SPIR-V {}.{}",
                version >> 16,
                version >> 8 & 255
            )));
        }
        limit(bound as usize, MAX_IDS, "ids")?;
        budget.spend(words.len() + bound as usize)?;
        self.facts.resize(bound as usize, Facts::default());
        let words = std::mem::take(&mut self.words);
        let (mut at, mut state) = (HEADER_WORDS, State::Outside);
        while at < words.len() {
            let scanned = decode(&words, at).and_then(|(op, args)| {
                state = self.scan(state, at, op, args)?;
                Ok(args.len() + 1)
            });
            at += scanned.map_err(|error| at_word(at, error))?;
        }
        self.words = words;
        if state != State::Outside {
            return Err(at_word(at, malformed("the module ends inside a function")));
        }
        self.follow_calls(budget)
    }

    fn clear(&mut self) {
        self.words.clear();
        self.entry_points.clear();
        self.modes.clear();
        self.globals.clear();
        self.blocks.clear();
        self.functions.clear();
        self.parameters.clear();
        self.phis.clear();
        self.writes.clear();
        self.facts.clear();
        self.decorations.clear();
        self.calls.clear();
        self.wide_types.clear();
        (
            self.features,
            self.has_loops,
            self.has_invariants,
            self.has_aliases,
            self.writes_memory,
        ) = Default::default();
    }

    fn facts_mut(&mut self, id: Id) -> Result<&mut Facts> {
        self.facts
            .get_mut(id as usize)
            .ok_or_else(|| malformed(format_args!("%{id} is past the id bound")))
    }

    fn mark(&mut self, id: Id, flags: u8, link: u32) -> Result<()> {
        let facts = self.facts_mut(id)?;
        if facts.link != 0 || facts.flags & (flags::LABEL | flags::FUNCTION) != 0 {
            return Err(malformed(format_args!("%{id} is defined twice")));
        }
        (facts.flags, facts.link) = (facts.flags | flags, link);
        Ok(())
    }

    /// The variable or parameter that a pointer comes from, or 0.
    fn root(&self, pointer: Id) -> Id {
        let facts = self.facts.get(pointer as usize);
        facts
            .filter(|facts| facts.flags & (flags::LABEL | flags::FUNCTION) == 0)
            .map_or(0, |facts| facts.link)
    }

    fn note_write(&mut self, pointer: Id) -> Result<()> {
        let root = self.root(pointer);
        self.writes.push(root);
        self.facts_mut(root).map(|facts| facts.flags |= flags::WRITTEN)
    }

    fn decorate(&mut self, id: Id, member: u32, kind: u32, value: &[u32]) -> Result<()> {
        let Some(kind) = Decoration::from_u32(kind) else { return Ok(()) };
        self.has_invariants |= kind == Decoration::Invariant;
        self.has_aliases |= matches!(kind, Decoration::Aliased | Decoration::AliasedPointer);
        // What relaxed floats take for granted.
        let relaxed = FPFastMathMode::NOT_NAN
            | FPFastMathMode::NOT_INF
            | FPFastMathMode::NSZ
            | FPFastMathMode::ALLOW_CONTRACT
            | FPFastMathMode::ALLOW_REASSOC;
        let is_exact = match (kind, value) {
            (Decoration::FPFastMathMode, &[mode]) => {
                !FPFastMathMode::from_bits_truncate(mode).contains(relaxed)
            }
            _ => kind == Decoration::NoContraction,
        };
        let next = self.decorations.len() as u32 + 1;
        let facts = self.facts_mut(id)?;
        facts.flags |= if is_exact { flags::NO_CONTRACTION } else { 0 };
        let previous = std::mem::replace(&mut facts.decorations, next);
        self.decorations.push(Decorated {
            member,
            kind,
            value: value.first().copied().unwrap_or(0),
            previous,
        });
        limit(self.decorations.len(), MAX_IDS, "decorations")
    }

    fn decorate_from_group(&mut self, group: Id, id: Id, member: u32) -> Result<()> {
        let shared: Vec<_> = self.decorations(group).collect();
        shared
            .iter()
            .try_for_each(|each| self.decorate(id, member, each.kind as u32, &[each.value]))
    }

    /// Only an instruction with a result can start with a type that is already declared.
    fn note_width(&mut self, op: Op, args: &[u32]) {
        match (op, args) {
            (Op::TypeInt, &[id, 64, _]) if self.wide_types.len() < 2 => self.wide_types.push(id),
            (_, &[ty, id, ..]) if self.wide_types.contains(&ty) => {
                self.facts.get_mut(id as usize).into_iter().for_each(|facts| facts.is_wide = true);
            }
            _ => {}
        }
    }

    fn scan(&mut self, state: State, at: usize, op: Op, args: &[u32]) -> Result<State> {
        let (phis, writes, parameters) =
            (self.phis.len(), self.writes.len(), self.parameters.len());
        self.note_width(op, args);
        match (state, op, args) {
            (_, Op::Line | Op::NoLine | Op::Nop, _) => {}
            (State::Inside, ..) => return self.scan_block(at, op, args),
            (State::Outside, Op::Function, &[result, id, _, _]) => {
                self.mark(id, flags::FUNCTION, self.functions.len() as u32)?;
                let (parameters, phis, writes) =
                    (parameters..parameters, phis..phis, writes..writes);
                self.functions.push(Function { result, parameters, entry: 0, phis, writes });
                return Ok(State::Between);
            }
            (State::Outside, ..) => self.scan_global(at, op, args)?,
            (_, Op::FunctionParameter, &[_, id]) => {
                self.mark(id, 0, id)?;
                self.parameters.push(id);
            }
            (_, Op::Label, &[id]) => {
                self.mark(id, flags::LABEL, self.blocks.len() as u32)?;
                self.blocks.push(Block {
                    start: at + 2,
                    phis: phis..phis,
                    writes: writes..writes,
                    ..Block::default()
                });
                self.functions
                    .last_mut()
                    .into_iter()
                    .filter(|f| f.entry == 0)
                    .for_each(|f| f.entry = id);
                return Ok(State::Inside);
            }
            (_, Op::FunctionEnd, _) => {
                let function = self.functions.last_mut().expect("a function is open");
                (function.parameters.end, function.phis.end, function.writes.end) =
                    (parameters, phis, writes);
                return Ok(State::Outside);
            }
            (_, Op::ExtInst | Op::ExtInstWithForwardRefsKHR, _) => {}
            _ => return Err(misplaced(op)),
        }
        Ok(state)
    }

    fn scan_global(&mut self, at: usize, op: Op, args: &[u32]) -> Result<()> {
        match (op, args) {
            (Op::Capability, &[capability]) => self.features.add(capability)?,
            (Op::EntryPoint, &[model, function, ref rest @ ..]) => {
                let (name, interface) = split_string(rest)?;
                let model = ExecutionModel::from_u32(model).ok_or_else(|| misplaced(op))?;
                let end = at + 1 + args.len();
                self.entry_points.push(EntryPoint {
                    model,
                    function,
                    name,
                    interface: end - interface.len()..end,
                });
            }
            (Op::ExecutionMode | Op::ExecutionModeId, _) => self.modes.push(at),
            (Op::Decorate | Op::DecorateId, &[id, kind, ref value @ ..]) => {
                self.decorate(id, WHOLE, kind, value)?
            }
            (Op::MemberDecorate, &[id, member, kind, ref value @ ..]) => {
                self.decorate(id, member, kind, value)?
            }
            (Op::GroupDecorate, &[group, ref ids @ ..]) => {
                ids.iter().try_for_each(|&id| self.decorate_from_group(group, id, WHOLE))?
            }
            (Op::GroupMemberDecorate, &[group, ref pairs @ ..]) => (pairs.as_chunks().0.iter())
                .try_for_each(|&[id, member]| self.decorate_from_group(group, id, member))?,
            (Op::Extension | Op::MemoryModel | Op::ExtInst | Op::ExtInstWithForwardRefsKHR, _) => {}
            (Op::DecorationGroup | Op::DecorateString | Op::MemberDecorateString, _) => {}
            _ if op.is_debug() => {}
            _ => {
                match (op, args) {
                    (Op::Variable, &[_, id, class, ..]) => {
                        use StorageClass::*;
                        let flags = match StorageClass::from_u32(class) {
                            Some(Private | Output) => flags::PRIVATE,
                            Some(Uniform | StorageBuffer) => flags::BUFFER,
                            _ => 0,
                        };
                        self.mark(id, flags, id)?
                    }
                    (_, &[_, id, ..]) if op.is_constant() => self.mark(id, flags::CONSTANT, 0)?,
                    _ => {}
                }
                self.globals.push(at);
            }
        }
        Ok(())
    }

    fn scan_block(&mut self, at: usize, op: Op, args: &[u32]) -> Result<State> {
        const MODF: u32 = spirv::GlslStd450Op::Modf as u32;
        const FREXP: u32 = spirv::GlslStd450Op::Frexp as u32;
        let last = self.blocks.len() - 1;
        match (op, args) {
            (Op::Variable, &[_, id, ..]) => self.mark(id, 0, id)?,
            (
                Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain | Op::CopyObject,
                &[_, id, base, ref indices @ ..],
            ) => {
                let root = self.root(base);
                self.mark(id, 0, root)?;
                if !indices.iter().all(|&index| self.has(index, flags::CONSTANT)) {
                    self.facts_mut(root)?.flags |= flags::INDEXED;
                }
            }
            (Op::Store | Op::CopyMemory | Op::AtomicStore, &[pointer, ..])
            | (Op::ExtInst, &[_, _, _, MODF | FREXP, _, pointer]) => self.note_write(pointer)?,
            (Op::FunctionCall, &[_, _, callee, ref arguments @ ..]) => {
                self.calls.push(at);
                self.writes.push(callee);
                // `follow_calls` clears those that the callee only reads.
                self.writes.extend(arguments);
                self.calls.push(self.writes.len() - arguments.len());
            }
            (Op::ImageWrite, _) => self.writes_memory = true,
            (Op::Phi, _) => self.phis.push(at),
            (Op::SelectionMerge | Op::LoopMerge, _) => {
                self.has_loops |= op == Op::LoopMerge;
                self.blocks[last].merge = Some(at);
            }
            (
                Op::Branch
                | Op::BranchConditional
                | Op::Switch
                | Op::Return
                | Op::ReturnValue
                | Op::Kill
                | Op::Unreachable
                | Op::TerminateInvocation,
                _,
            ) => {
                let block = &mut self.blocks[last];
                (block.terminator, block.phis.end, block.writes.end) =
                    (at, self.phis.len(), self.writes.len());
                return Ok(State::Between);
            }
            (Op::Label | Op::FunctionEnd, _) => return Err(malformed("a block has no terminator")),
            (_, &[_, _, pointer, ..]) if super::atomics::operation(op).is_some() => {
                self.note_write(pointer)?
            }
            _ => {}
        }
        Ok(State::Inside)
    }

    /// Makes what a function does to its parameters hold for the variables that it is called with.
    fn follow_calls(&mut self, budget: &Budget) -> Result<()> {
        let mut edges = Vec::new();
        for &[at, first_write] in self.calls.as_chunks().0 {
            let args = self.instruction(at).1;
            let callee = self.function(args[2]).map_err(|error| at_word(at, error))?;
            let pairs = self.parameters[callee.parameters.clone()].iter().zip(&args[3..]);
            edges.extend(
                (first_write..)
                    .zip(pairs)
                    .map(|(write, (&from, &to))| (write, from, self.root(to))),
            );
        }
        let mut is_settled = false;
        while !std::mem::replace(&mut is_settled, true) {
            budget.spend(edges.len())?;
            for &(write, parameter, root) in &edges {
                let passed =
                    self.facts[parameter as usize].flags & (flags::WRITTEN | flags::INDEXED);
                let own = &mut self.facts[root as usize].flags;
                is_settled &= passed & !*own == 0;
                *own |= passed;
                self.writes[write] = if passed & flags::WRITTEN != 0 { root } else { 0 };
            }
        }
        // A pointer from nowhere is an address, a texel or a choice between buffers.
        self.writes_memory |= self.has(0, flags::WRITTEN)
            || self.writes.iter().any(|&root| self.has(root, flags::BUFFER));
        Ok(())
    }

    pub fn id_bound(&self) -> usize {
        self.facts.len()
    }

    /// How many words each literal of a switch on this selector takes.
    pub fn literal_words(&self, selector: Id) -> usize {
        1 + usize::from(self.facts.get(selector as usize).is_some_and(|facts| facts.is_wide))
    }

    pub fn has(&self, id: Id, flag: u8) -> bool {
        self.facts.get(id as usize).is_some_and(|facts| facts.flags & flag != 0)
    }

    /// The instruction at a place that the scan has seen one at.
    pub fn instruction(&self, at: usize) -> (Op, &[u32]) {
        decode(&self.words, at).unwrap_or((Op::Nop, &[]))
    }

    /// The number of a block or a function.
    pub fn number(&self, id: Id, flag: u8) -> Result<usize> {
        let what = if flag == flags::LABEL { "block" } else { "function" };
        let number = self.has(id, flag).then(|| self.facts[id as usize].link as usize);
        number.ok_or_else(|| malformed(format_args!("%{id} is not a {what}")))
    }

    pub fn block(&self, id: Id) -> Result<&Block> {
        Ok(&self.blocks[self.number(id, flags::LABEL)?])
    }

    pub fn function(&self, id: Id) -> Result<&Function> {
        Ok(&self.functions[self.number(id, flags::FUNCTION)?])
    }

    /// Those of the id and of its members, last first.
    pub fn decorations(&self, id: Id) -> impl Iterator<Item = Decorated> {
        let get = |link: u32| self.decorations.get((link as usize).wrapping_sub(1)).copied();
        let last = self.facts.get(id as usize).and_then(|facts| get(facts.decorations));
        std::iter::successors(last, move |each| get(each.previous))
    }

    pub fn decoration(&self, id: Id, kind: Decoration) -> Option<u32> {
        self.decorations(id)
            .find(|each| each.kind == kind && each.member == WHOLE)
            .map(|each| each.value)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Outside,
    /// In a function, and not in one of its blocks.
    Between,
    Inside,
}

#[inline]
fn decode(words: &[u32], at: usize) -> Result<(Op, &[u32])> {
    let (count, opcode) = ((words[at] >> 16) as usize, words[at] & 0xffff);
    let args = words
        .get(at + 1..at + count)
        .ok_or_else(|| malformed("an instruction has a bad length"))?;
    let op = Op::from_u32(opcode)
        .ok_or_else(|| malformed(format_args!("there is no opcode {opcode}")))?;
    Ok((op, args))
}
