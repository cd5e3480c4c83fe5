//! LLVM's values as lists of IR values, and how records refer to them.

use super::Translator;
use crate::bitcode::{Instruction, Module, Type, TypeId, malformed, pointer_bits};
use crate::budget::limit;
use crate::ir::{self, Value, Wide, narrow};
use crate::{Result, lacks};

/// The most IR values that one LLVM value may become.
const MAX_PARTS: usize = 256;
const MAX_TYPE_DEPTH: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Float,
    Pointer(u8),
    /// A struct or an array: its members' parts in a row.
    Aggregate(TypeId),
    /// The result of `cmpxchg`: the old value, then whether it matched.
    Exchange,
}

/// A scalar is a vector of one element. An element takes a value for every 32 bits, or a boolean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub kind: Kind,
    pub bits: u16,
    pub count: u16,
}

impl Shape {
    pub const fn integer(bits: u16) -> Self {
        Self { kind: Kind::Integer, bits, count: 1 }
    }

    pub fn stride(self) -> usize {
        usize::from(self.bits.div_ceil(32))
    }

    pub fn parts(self) -> usize {
        self.stride() * usize::from(self.count)
    }

    pub fn total_bits(self) -> usize {
        usize::from(self.bits) * usize::from(self.count)
    }

    pub fn element(self) -> Self {
        Self { count: 1, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub shape: Shape,
    /// Where its parts start. There are always `shape.parts()` of them.
    pub start: u32,
}

impl Operand {
    pub fn len(self) -> usize {
        self.shape.parts()
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.start as usize + self.len()
    }

    pub fn element(self, index: usize) -> Self {
        Self {
            shape: self.shape.element(),
            start: self.start + (index * self.shape.stride()) as u32,
        }
    }
}

pub fn mismatch() -> wavesmith_core::Error {
    malformed("an operand has the wrong type")
}

pub fn require(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(mismatch()) }
}

/// The operands of an instruction that are still to be read.
pub struct Cursor<'a> {
    pub rest: &'a [u64],
    pub number: u32,
}

impl<'a> Cursor<'a> {
    pub fn new(module: &'a Module, instruction: &Instruction) -> Self {
        Self { rest: module.operands(&instruction.record), number: instruction.number }
    }

    pub fn next(&mut self) -> Result<u64> {
        self.rest.split_off_first().copied().ok_or_else(|| malformed("a record is incomplete"))
    }

    pub fn value_number(&mut self) -> Result<u32> {
        Ok(self.number.wrapping_sub(self.next()? as u32))
    }

    /// A value that is defined further down the file is followed by its type.
    pub fn typed_value_number(&mut self) -> Result<u32> {
        let number = self.value_number()?;
        if number >= self.number {
            self.next()?;
        }
        Ok(number)
    }
}

impl Translator<'_> {
    pub(super) fn typed(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        self.operand(cursor.typed_value_number()?)
    }

    pub(super) fn untyped(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        self.operand(cursor.value_number()?)
    }

    pub(super) fn operand(&mut self, number: u32) -> Result<Operand> {
        match self.values.get(number as usize) {
            Some(&Some(operand)) => Ok(operand),
            _ => self.constant(number),
        }
    }

    pub(super) fn shape_at(&self, cursor: &mut Cursor<'_>) -> Result<Shape> {
        self.shape(self.module.types.id(cursor.next()?)?)
    }

    pub(super) fn shape(&self, ty: TypeId) -> Result<Shape> {
        let shape = match self.module.types[ty] {
            Type::Integer(bits) => Shape::integer(bits as u16),
            Type::Float(bits) => Shape { kind: Kind::Float, bits: bits as u16, count: 1 },
            Type::Pointer(space @ ..=8) => Shape {
                kind: Kind::Pointer(space as u8),
                bits: pointer_bits(space) as u16,
                count: 1,
            },
            Type::Pointer(space) => return Err(lacks(format_args!("address space {space}"))),
            Type::Vector(count, element) => match self.module.types[element] {
                Type::Vector(..) | Type::Array(..) | Type::Struct { .. } => return Err(mismatch()),
                _ => Shape { count: count as u16, ..self.shape(element)? },
            },
            Type::Struct { .. } | Type::Array(..) => {
                let mut count = 0;
                self.for_each_leaf(ty, 0, &mut |leaf| count += leaf.parts())?;
                Shape {
                    kind: Kind::Aggregate(ty),
                    bits: 32,
                    count: count.min(MAX_PARTS + 1) as u16,
                }
            }
            _ => return Err(lacks("a type that is no integer, pointer, half, float or double")),
        };
        limit(shape.parts(), MAX_PARTS, "dwords in one value")?;
        Ok(shape)
    }

    /// Visits the scalars and vectors that a type is made of.
    pub(super) fn for_each_leaf(
        &self,
        ty: TypeId,
        depth: u32,
        visit: &mut dyn FnMut(Shape),
    ) -> Result<()> {
        limit(depth as usize, MAX_TYPE_DEPTH as usize, "levels of nested types")?;
        self.budget.spend(1)?;
        let types = &self.module.types;
        match &types[ty] {
            Type::Struct { members, .. } => (types.members(members).iter())
                .try_for_each(|&member| self.for_each_leaf(member, depth + 1, visit)),
            &Type::Array(count, element) => {
                limit(count as usize, MAX_PARTS, "elements in one value")?;
                (0..count).try_for_each(|_| self.for_each_leaf(element, depth + 1, visit))
            }
            _ => self.shape(ty).map(visit),
        }
    }

    pub(super) fn part(&self, operand: Operand, index: usize) -> Value {
        self.parts[operand.range()].get(index).copied().unwrap_or(Value::UNDEF)
    }

    /// The one part of a boolean or of a number of up to 32 bits.
    pub(super) fn single(&self, operand: Operand) -> Result<Value> {
        require(operand.len() == 1).map(|()| self.part(operand, 0))
    }

    /// An element of up to 64 bits. The high half of a narrower one is undefined.
    pub(super) fn wide(&self, operand: Operand, index: usize) -> Wide {
        let element = operand.element(if operand.shape.count == 1 { 0 } else { index });
        [self.part(element, 0), self.part(element, 1)]
    }

    /// An integer operand that must be a constant.
    pub(super) fn immediate(&self, operand: Operand) -> Result<u32> {
        self.b.shader.constant(self.part(operand, 0)).ok_or_else(mismatch)
    }

    /// Makes an operand of the parts that `fill` pushes.
    pub(super) fn build(
        &mut self,
        shape: Shape,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Operand> {
        let operand = Operand { shape, start: self.parts.len() as u32 };
        fill(self)?;
        require(self.parts.len() == operand.range().end).map(|()| operand)
    }

    pub(super) fn of_parts(&mut self, shape: Shape, parts: &[Value]) -> Result<Operand> {
        self.build(shape, |t| {
            t.parts.extend_from_slice(parts);
            Ok(())
        })
    }

    /// Computes each element, of up to 64 bits, from its index.
    pub(super) fn map(
        &mut self,
        shape: Shape,
        mut element: impl FnMut(&mut Self, usize) -> Result<Wide>,
    ) -> Result<Operand> {
        if shape.bits > 32 && shape.bits != 64 {
            return Err(lacks(format_args!("arithmetic on {} bits", shape.bits)));
        }
        self.build(shape, |t| {
            (0..shape.count.into()).try_for_each(|index| {
                let halves = element(t, index)?;
                t.parts.extend_from_slice(&halves[..shape.stride()]);
                Ok(())
            })
        })
    }

    /// Pushes the parts of a value in which each is `dword`, or false.
    pub(super) fn push_filled(&mut self, shape: Shape, dword: Value) -> Result<()> {
        let mut leaves = Vec::new();
        let leaves = match shape.kind {
            Kind::Aggregate(ty) => {
                self.for_each_leaf(ty, 0, &mut |leaf| leaves.push(leaf))?;
                &leaves[..]
            }
            _ => &[shape],
        };
        for leaf in leaves {
            let part = if leaf.bits == 1 { Value::FALSE } else { dword };
            self.parts.extend(std::iter::repeat_n(part, leaf.parts()));
        }
        Ok(())
    }

    /// The operand's bits, packed into one value of whole dwords.
    pub(super) fn tuple(&mut self, operand: Operand) -> Result<Value> {
        let dwords = self.pack(operand)?;
        limit(dwords.len(), 16, "dwords in one operand")?;
        require(dwords.len() > 0)?;
        Ok(self.b.collect(&self.parts[dwords.range()]))
    }

    /// The inverse of `tuple`.
    pub(super) fn unpack_tuple(&mut self, tuple: Value, shape: Shape) -> Result<Operand> {
        let count = self.b.shader[tuple].ty.0;
        let dwords = self
            .map(Shape { count: count.into(), ..Shape::integer(32) }, |t, index| {
                Ok(narrow(t.b.extract(tuple, index)))
            })?;
        self.unpack(dwords, shape)
    }
}

/// The type of a tuple that holds a value's bits.
pub fn tuple_type(shape: Shape) -> Result<ir::Type> {
    let dwords = shape.total_bits().div_ceil(32);
    require((1..=16).contains(&dwords)).map(|()| ir::Type(dwords as u8))
}
