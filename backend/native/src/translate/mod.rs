//! The front end for LLVM IR: translates one entry point of a bitcode module into a shader.
//!
//! Each instruction is decoded once, in the order that `structure` plans, straight into the builder.
//! Vectors and wide numbers become lists of dwords, so most casts and shuffles cost nothing.

mod amdgpu;
mod arithmetic;
mod assembly;
mod atomics;
mod buffer;
mod bulk;
mod cast;
mod constants;
mod entry;
mod flow;
mod image;
mod intrinsics;
mod memory;
mod operands;

use std::collections::BTreeSet;

pub use entry::{EntryPoint, RING_SGPRS, entry_points};
use operands::{Cursor, Operand};
use wavesmith_core::Job;

use crate::bitcode::codes::inst;
use crate::bitcode::{Body, Instruction, Module, malformed};
use crate::budget::{Budget, limit};
use crate::ir::{self, Builder, Value};
use crate::target::Target;
use crate::{Result, lacks};

/// The layout values that a module uses.
#[derive(Default)]
pub struct Reads {
    pub all: BTreeSet<String>,
    /// Those that the code holds, and so must be in the job.
    pub needed: BTreeSet<String>,
    pub address32_hi: Option<u32>,
}

/// Memory that outlives a compile.
#[derive(Default)]
pub struct Buffers {
    values: Vec<Option<Operand>>,
    parts: Vec<Value>,
}

struct Translator<'a> {
    module: &'a Module,
    body: &'a Body,
    entry: &'a EntryPoint<'a>,
    target: Target,
    job: &'a Job<'a>,
    budget: &'a Budget,
    reads: &'a mut Reads,
    b: &'a mut Builder,
    /// By LLVM's value number.
    values: &'a mut Vec<Option<Operand>>,
    /// What operands point into.
    parts: &'a mut Vec<Value>,
    frame: memory::Frame,
    /// The addresses of LDS variables that the shader places itself, by value number.
    lds_addresses: Vec<(u32, u32)>,
    constant_depth: u32,
}

pub fn translate(
    module: &Module,
    entry: &EntryPoint<'_>,
    job: &Job<'_>,
    reads: &mut Reads,
    (builder, buffers): (&mut Builder, &mut Buffers),
    budget: &Budget,
) -> Result<()> {
    // Small private arrays start out in registers, until an access shows that they cannot be.
    for in_registers in [true, false] {
        let body = entry.body;
        budget.spend(body.value_count as usize)?;
        builder.start(body.instructions.len() / 2);
        buffers.parts.clear();
        buffers.values.clear();
        buffers.values.resize(body.value_count as usize, None);
        let mut translator = Translator {
            module,
            body,
            entry,
            target: entry.target,
            job,
            budget,
            reads,
            b: builder,
            values: &mut buffers.values,
            parts: &mut buffers.parts,
            frame: memory::Frame::default(),
            lds_addresses: Vec::new(),
            constant_depth: 0,
        };
        translator.describe_interface()?;
        translator.lay_out_frame(in_registers)?;
        translator.translate_body()?;
        if !translator.frame.must_be_in_memory {
            break;
        }
    }
    ir::verify(&builder.shader).map_err(malformed)
}

impl Translator<'_> {
    /// Any instruction but a phi or a terminator.
    fn translate_instruction(&mut self, instruction: &Instruction) -> Result<()> {
        let c = &mut Cursor::new(self.module, instruction);
        let result = match instruction.record.code {
            inst::CAST => {
                let (operand, shape) = (self.typed(c)?, self.shape_at(c)?);
                self.cast(c.next()?, operand, shape)?
            }
            inst::BINARY => {
                let (a, b) = (self.typed(c)?, self.untyped(c)?);
                self.binary(c.next()?, a, b, self.leeway(c.next().unwrap_or(0), instruction))?
            }
            inst::UNARY => {
                let operand = self.typed(c)?;
                self.float_op(ir::Op::FNeg, &[operand])?
            }
            inst::COMPARE => {
                let (a, b) = (self.typed(c)?, self.untyped(c)?);
                self.compare(c.next()?, a, b)?
            }
            inst::SELECT => {
                let (a, b) = (self.typed(c)?, self.untyped(c)?);
                let condition = self.typed(c)?;
                self.select(condition, a, b)?
            }
            inst::FREEZE => self.freeze(c)?,
            inst::EXTRACT_ELEMENT => self.extract_element(c)?,
            inst::INSERT_ELEMENT => self.insert_element(c)?,
            inst::SHUFFLE => self.shuffle(c)?,
            inst::EXTRACT_VALUE => self.extract_value(c)?,
            inst::INSERT_VALUE => self.insert_value(c)?,
            inst::GEP => self.element_pointer(c)?,
            inst::ALLOCA => return self.check_alloca(instruction),
            inst::LOAD | inst::ATOMIC_LOAD => self.load(c)?,
            inst::STORE | inst::ATOMIC_STORE => return self.store(c),
            inst::ATOMIC_UPDATE => self.atomic_update(c)?,
            inst::COMPARE_EXCHANGE => self.compare_exchange(c)?,
            inst::FENCE => return self.fence(c),
            inst::CALL => match self.call(c, instruction)? {
                Some(result) => result,
                None => return Ok(()),
            },
            code => return Err(lacks(format_args!("the LLVM instruction with code {code}"))),
        };
        self.define(instruction.number, result)
    }

    fn define(&mut self, number: u32, operand: Operand) -> Result<()> {
        self.budget.spend(8 + operand.len())?;
        limit(self.b.shader.value_count().max(self.parts.len() / 8), ir::MAX_VALUES, "values")?;
        let slot = self.values.get_mut(number as usize);
        *slot.ok_or_else(|| malformed("a value has no number"))? = Some(operand);
        Ok(())
    }
}
