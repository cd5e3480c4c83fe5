//! Casts, and the instructions that only rearrange the parts of vectors and aggregates.

use super::Translator;
use super::memory::space;
use super::operands::{Cursor, Kind, Operand, Shape, mismatch, require};
use crate::bitcode::Type as LlvmType;
use crate::ir::{Compare, Float, Op, Value, Wide, narrow};
use crate::{Result, lacks};

const TRUNCATE: u64 = 0;
const ZERO_EXTEND: u64 = 1;
const SIGN_EXTEND: u64 = 2;
pub const TO_UNSIGNED: u64 = 3;
pub const TO_SIGNED: u64 = 4;
const FROM_UNSIGNED: u64 = 5;
const FROM_SIGNED: u64 = 6;
const FLOAT_TRUNCATE: u64 = 7;
const FLOAT_EXTEND: u64 = 8;
const POINTER_TO_INTEGER: u64 = 9;
const INTEGER_TO_POINTER: u64 = 10;
pub const BITCAST: u64 = 11;
const CHANGE_SPACE: u64 = 12;

pub fn format_of(shape: Shape) -> Result<Float> {
    match (shape.kind, shape.bits) {
        (Kind::Float, 16) => Ok(Float::Half),
        (Kind::Float, 32) => Ok(Float::Single),
        (Kind::Float, 64) => Ok(Float::Double),
        _ => Err(mismatch()),
    }
}

impl Translator<'_> {
    pub(super) fn cast(&mut self, opcode: u64, from: Operand, to: Shape) -> Result<Operand> {
        if opcode == BITCAST {
            require(from.shape.total_bits() == to.total_bits())?;
            if from.shape.bits == to.bits {
                return Ok(Operand { shape: to, ..from });
            }
            let dwords = self.pack(from)?;
            return self.unpack(dwords, to);
        }
        require(from.shape.count == to.count)?;
        match opcode {
            TRUNCATE | ZERO_EXTEND | SIGN_EXTEND | POINTER_TO_INTEGER | INTEGER_TO_POINTER => {
                self.resize(from, to, opcode == SIGN_EXTEND)
            }
            CHANGE_SPACE => self.change_space(from, to),
            TO_UNSIGNED..=FLOAT_EXTEND => {
                self.map(to, |t, i| t.convert(opcode, from.element(i), to))
            }
            _ => Err(lacks(format_args!("the LLVM cast with code {opcode}"))),
        }
    }

    /// Truncates or extends integers.
    pub(super) fn resize(&mut self, from: Operand, to: Shape, signed: bool) -> Result<Operand> {
        let (old, new) = (from.shape.bits, to.bits);
        if new <= old && new > 1 && (to.count == 1 || to.stride() == from.shape.stride()) {
            return Ok(Operand { shape: to, ..from });
        }
        if new > old && old > 32 && old % 32 != 0 {
            return Err(lacks(format_args!("arithmetic on {old} bits")));
        }
        self.build(to, |t| {
            for element in (0..to.count.into()).map(|index| from.element(index)) {
                let mut last = Value::ZERO;
                for index in 0..to.stride() {
                    let part = t.part(element, index);
                    last = match index < element.len() {
                        true if new == 1 => {
                            let bit = t.b.with(Op::And, part, 1);
                            t.b.compare(Compare::Ne, bit, Value::ZERO)
                        }
                        true if new > old => t.b.extend(part, old.into(), signed),
                        true => part,
                        false => t.b.widen(last, signed)[1],
                    };
                    t.parts.push(last);
                }
            }
            Ok(())
        })
    }

    fn convert(&mut self, opcode: u64, from: Operand, to: Shape) -> Result<Wide> {
        let (old, new) = (from.shape.bits, to.bits);
        let result = match opcode {
            TO_UNSIGNED | TO_SIGNED if new > 1 => {
                let (format, value) = (format_of(from.shape)?, self.float(from, 0));
                return Ok(self.b.float_to_integer(value, format, new.into(), opcode == TO_SIGNED));
            }
            FROM_UNSIGNED | FROM_SIGNED if old <= 32 || old == 64 => self.b.integer_to_float(
                self.wide(from, 0),
                old.into(),
                opcode == FROM_SIGNED,
                format_of(to)?,
            ),
            FLOAT_TRUNCATE | FLOAT_EXTEND => {
                let value = self.float(from, 0);
                self.b.convert_float(value, format_of(from.shape)?, format_of(to)?)
            }
            _ => return Err(lacks(format_args!("this conversion from {old} to {new} bits"))),
        };
        Ok(self.b.split(result))
    }

    /// An element as one value, which is a pair for 64 bits.
    pub(super) fn float(&mut self, operand: Operand, index: usize) -> Value {
        let halves = self.wide(operand, index);
        if operand.shape.bits == 64 { self.b.collect(&halves) } else { halves[0] }
    }

    fn change_space(&mut self, from: Operand, to: Shape) -> Result<Operand> {
        use space::*;
        let (Kind::Pointer(old), Kind::Pointer(new)) = (from.shape.kind, to.kind) else {
            return Err(mismatch());
        };
        match (old, new) {
            (FLAT | GLOBAL | CONSTANT, FLAT | GLOBAL | CONSTANT | CONSTANT32) => {
                self.resize(from, to, false)
            }
            (CONSTANT32, FLAT | GLOBAL | CONSTANT) => {
                let high = self.address32_hi();
                self.map(to, |t, index| Ok([t.part(from, index), high]))
            }
            (DESCRIPTOR, BUFFER) => self.build(to, |t| {
                t.parts.push(Value::ZERO);
                t.parts.extend_from_within(from.range());
                Ok(())
            }),
            _ => Err(lacks(format_args!("casts from address space {old} to {new}"))),
        }
    }

    /// An operand's bits as dwords.
    pub(super) fn pack(&mut self, from: Operand) -> Result<Operand> {
        let Shape { bits, count, .. } = from.shape;
        let dwords =
            Shape { count: from.shape.total_bits().div_ceil(32) as u16, ..Shape::integer(32) };
        if bits % 32 == 0 || count == 1 && bits > 1 {
            return Ok(Operand { shape: dwords, ..from });
        }
        if ![8, 16].contains(&bits) {
            return Err(lacks(format_args!("the bits of a vector of {bits}-bit elements")));
        }
        self.map(dwords, |t, index| {
            let halves = [2 * index, 2 * index + 1].map(|half| {
                if bits == 16 {
                    return t.part(from, half);
                }
                let (low, high) = (t.part(from, 2 * half), t.part(from, 2 * half + 1));
                if high == Value::UNDEF { low } else { t.b.join(&[low, high], 8) }
            });
            Ok(narrow(t.b.op(Op::Pack, &halves)))
        })
    }

    /// The inverse of `pack`.
    pub(super) fn unpack(&mut self, dwords: Operand, to: Shape) -> Result<Operand> {
        require(to.total_bits().div_ceil(32) == dwords.len())?;
        let bits = usize::from(to.bits);
        if bits % 32 == 0 || to.count == 1 && bits > 1 {
            return Ok(Operand { shape: to, ..dwords });
        }
        if ![8, 16].contains(&bits) {
            return Err(lacks(format_args!("the bits of a vector of {bits}-bit elements")));
        }
        self.map(to, |t, index| {
            let dword = t.part(dwords, index * bits / 32);
            Ok(narrow(t.b.with(Op::LShr, dword, (index * bits % 32) as u32)))
        })
    }

    pub(super) fn freeze(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        let operand = self.typed(cursor)?;
        self.build(operand.shape, |t| {
            for index in operand.range() {
                let part = t.parts[index];
                t.parts.push(if part == Value::UNDEF { Value::ZERO } else { part });
            }
            Ok(())
        })
    }

    fn is_index(&mut self, index: Value, bits: u16, number: usize) -> Value {
        let index = self.b.extend(index, bits.into(), false);
        self.b.equals(index, number as u32)
    }

    pub(super) fn extract_element(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        let (vector, index) = (self.typed(cursor)?, self.typed(cursor)?);
        require(vector.len() > 0)?;
        let (count, number) = (usize::from(vector.shape.count), self.part(index, 0));
        if let Some(number) = self.b.shader.constant(number) {
            return Ok(vector.element((number as usize).min(count - 1)));
        }
        (1..count).try_fold(vector.element(0), |earlier, candidate| {
            let condition = self.is_index(number, index.shape.bits, candidate);
            let condition = self.of_parts(Shape::integer(1), &[condition])?;
            self.select(condition, vector.element(candidate), earlier)
        })
    }

    pub(super) fn insert_element(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        let (vector, element) = (self.typed(cursor)?, self.untyped(cursor)?);
        let index = self.typed(cursor)?;
        require(element.shape == vector.shape.element())?;
        let (number, stride) = (self.part(index, 0), element.len());
        let known = self.b.shader.constant(number);
        self.build(vector.shape, |t| {
            for at in 0..vector.len() {
                let (old, new) = (t.part(vector, at), t.part(element, at % stride));
                let part = match known {
                    Some(number) if number as usize == at / stride => new,
                    Some(_) => old,
                    None => {
                        let condition = t.is_index(number, index.shape.bits, at / stride);
                        t.b.op(Op::Select, &[condition, new, old])
                    }
                };
                t.parts.push(part);
            }
            Ok(())
        })
    }

    pub(super) fn shuffle(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        let (a, b, mask) = (self.typed(cursor)?, self.untyped(cursor)?, self.untyped(cursor)?);
        require(a.shape == b.shape)?;
        let count = usize::from(a.shape.count);
        self.build(Shape { count: mask.shape.count, ..a.shape }, |t| {
            for index in 0..mask.len() {
                match t.b.shader.constant(t.part(mask, index)).map(|at| at as usize) {
                    Some(at) if at < 2 * count => {
                        t.parts.extend_from_within([a, b][at / count].element(at % count).range());
                    }
                    _ => t.push_filled(a.shape.element(), Value::UNDEF)?,
                }
            }
            Ok(())
        })
    }

    /// The member of an aggregate that these indices select.
    fn member(&self, mut whole: Operand, indices: &[u64]) -> Result<Operand> {
        let types = &self.module.types;
        for &index in indices {
            let (shape, before) = match (whole.shape.kind, index) {
                (Kind::Exchange, 0) => (Shape::integer(32 * (whole.shape.count - 1)), 0),
                (Kind::Exchange, 1) => (Shape::integer(1), whole.len() - 1),
                (Kind::Aggregate(ty), _) => {
                    if let LlvmType::Array(count, _) = types[ty] {
                        require(index < count)?;
                    }
                    let shape_of = |index| self.shape(types.member(ty, index)?.0);
                    let shape = shape_of(index)?;
                    (shape, (0..index).map(|i| Ok(shape_of(i)?.parts())).sum::<Result<usize>>()?)
                }
                _ => return Err(mismatch()),
            };
            whole = Operand { shape, start: whole.start + before as u32 };
        }
        Ok(whole)
    }

    pub(super) fn extract_value(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        let whole = self.typed(cursor)?;
        self.member(whole, cursor.rest)
    }

    pub(super) fn insert_value(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        let (whole, new) = (self.typed(cursor)?, self.typed(cursor)?);
        let old = self.member(whole, cursor.rest)?.range();
        self.build(whole.shape, |t| {
            for range in [whole.range().start..old.start, new.range(), old.end..whole.range().end] {
                t.parts.extend_from_within(range);
            }
            Ok(())
        })
    }
}
