//! SPIR-V's values as lists of IR values, and the instructions that only rearrange those.

use spirv::Op;

use super::Translator;
use super::module::{Id, malformed, misplaced};
use super::types::{Kind, MatrixLayout, Packing, Type, TypeId};
use crate::Result;
use crate::budget::limit;
use crate::ir::{self, Value, Wide};

/// The most IR values that one SPIR-V value may become.
const MAX_PARTS: usize = 1 << 16;

/// What an id stands for.
#[derive(Clone, Copy, Debug, Default)]
pub enum Entry {
    #[default]
    Nothing,
    Type(TypeId),
    Value(Operand),
    /// A pointer's type, and its place in the list of pointers.
    Pointer(TypeId, u32),
    /// A global variable that gets its place when it is first used.
    Unplaced(TypeId),
    GlslInstructions,
    IgnoredInstructions,
    /// Where the name of an instruction set is.
    UnknownInstructions(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operand {
    pub ty: TypeId,
    /// Where its parts start. Its type says how many there are.
    pub start: u32,
}

pub fn mismatch() -> wavesmith_core::Error {
    malformed("an operand has the wrong type")
}

pub fn require(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(mismatch()) }
}

impl Translator<'_> {
    pub(super) fn entry(&self, id: Id) -> Entry {
        self.entries.get(id as usize).copied().unwrap_or_default()
    }

    pub(super) fn define(&mut self, id: Id, entry: Entry) -> Result<()> {
        let slot = self.entries.get_mut(id as usize);
        *slot.ok_or_else(|| malformed(format_args!("%{id} is past the id bound")))? = entry;
        Ok(())
    }

    pub(super) fn type_id(&self, id: Id) -> Result<TypeId> {
        match self.entry(id) {
            Entry::Type(ty) => Ok(ty),
            _ => Err(malformed(format_args!("%{id} is not a type"))),
        }
    }

    pub(super) fn type_of(&self, operand: Operand) -> Type {
        self.types[operand.ty]
    }

    pub(super) fn value(&mut self, id: Id) -> Result<Operand> {
        match self.entry(id) {
            Entry::Value(operand) => Ok(operand),
            Entry::Pointer(ty, _) | Entry::Unplaced(ty) => self.pointer_as_value(ty, id),
            _ => Err(malformed(format_args!(
                "%{id} is not a value, or is used before it is defined"
            ))),
        }
    }

    /// A scalar, a vector or a matrix.
    pub(super) fn numbers(&mut self, id: Id) -> Result<Operand> {
        let operand = self.value(id)?;
        let ty = &self.types[operand.ty];
        require(ty.is_numeric() || ty.kind == Kind::Matrix).map(|()| operand)
    }

    /// An integer or a boolean as one value, with all of its bits specified.
    pub(super) fn scalar(&mut self, id: Id) -> Result<Value> {
        let operand = self.value(id)?;
        require(self.types[operand.ty].kind == Kind::Scalar)?;
        Ok(if self.types[operand.ty].bits == 1 {
            self.part(operand, 0)
        } else {
            self.extended(operand, 0)
        })
    }

    /// An id that must be an integer constant.
    pub(super) fn literal(&mut self, id: Id) -> Result<u32> {
        let value = self.scalar(id)?;
        self.b
            .shader
            .constant(value)
            .ok_or_else(|| malformed(format_args!("%{id} is not a constant")))
    }

    pub(super) fn range(&self, operand: Operand) -> std::ops::Range<usize> {
        operand.start as usize..operand.start as usize + self.types[operand.ty].parts as usize
    }

    pub(super) fn part(&self, operand: Operand, index: usize) -> Value {
        self.parts[self.range(operand)].get(index).copied().unwrap_or(Value::UNDEF)
    }

    /// A scalar of a vector or a matrix. A lone scalar stands for all.
    pub(super) fn component(&self, operand: Operand, index: usize) -> Wide {
        let ty = &self.types[operand.ty];
        let first = if ty.kind == Kind::Scalar { 0 } else { index * ty.width() };
        [
            self.part(operand, first),
            if ty.bits == 64 { self.part(operand, first + 1) } else { Value::UNDEF },
        ]
    }

    /// The low dword of a component, extended as its type says.
    pub(super) fn extended(&mut self, operand: Operand, index: usize) -> Value {
        let ty = &self.types[operand.ty];
        self.b.extend(self.component(operand, index)[0], ty.bits, ty.is_signed)
    }

    /// Makes an operand of the parts that `fill` pushes.
    pub(super) fn build(
        &mut self,
        ty: TypeId,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Operand> {
        self.check_size(ty)?;
        let operand = Operand { ty, start: self.parts.len() as u32 };
        fill(self)?;
        require(self.parts.len() == self.range(operand).end).map(|()| operand)
    }

    pub(super) fn check_size(&self, ty: TypeId) -> Result<()> {
        let parts = self.types[ty].parts as usize;
        limit(parts, MAX_PARTS, "dwords in one value or private variable")?;
        self.budget.spend(4 * parts)
    }

    pub(super) fn of_parts(&mut self, ty: TypeId, parts: &[Value]) -> Result<Operand> {
        self.build(ty, |t| {
            t.parts.extend_from_slice(parts);
            Ok(())
        })
    }

    /// Computes each scalar of a scalar, a vector or a matrix from its index.
    pub(super) fn map(
        &mut self,
        ty: TypeId,
        mut scalar: impl FnMut(&mut Self, usize) -> Result<Wide>,
    ) -> Result<Operand> {
        let own = &self.types[ty];
        require(own.is_numeric() || own.kind == Kind::Matrix)?;
        let (count, width) = (own.scalars(), own.width());
        self.build(ty, |t| {
            (0..count).try_for_each(|index| {
                let halves = scalar(t, index)?;
                t.parts.extend_from_slice(&halves[..width]);
                Ok(())
            })
        })
    }

    /// A value in which every part is `dword`, or false.
    pub(super) fn filled(&mut self, ty: TypeId, dword: Value) -> Result<Operand> {
        self.build(ty, |t| {
            if !t.types[ty].has_booleans {
                t.parts.extend(std::iter::repeat_n(dword, t.types[ty].parts as usize));
                return Ok(());
            }
            t.leaves.clear();
            t.types.leaves(ty, 0, (Packing::Parts, MatrixLayout::default()), t.leaves)?;
            t.parts.extend(
                t.leaves.iter().map(|leaf| if leaf.bits == 1 { Value::FALSE } else { dword }),
            );
            Ok(())
        })
    }

    /// The same parts as another type.
    pub(super) fn retyped(&self, operand: Operand, ty: TypeId) -> Result<Operand> {
        require(self.types[ty].parts == self.types[operand.ty].parts)
            .map(|()| Operand { ty, ..operand })
    }

    pub(super) fn member(&self, whole: Operand, indices: &[u32]) -> Result<Operand> {
        indices.iter().try_fold(whole, |whole, &index| {
            let (ty, first) = self.types.part_of(whole.ty, index)?;
            Ok(Operand { ty, start: whole.start + first })
        })
    }

    pub(super) fn joined(&mut self, ty: TypeId, members: &[Operand]) -> Result<Operand> {
        self.build(ty, |t| {
            let size: usize = members.iter().map(|&member| t.range(member).len()).sum();
            require(size == t.types[ty].parts as usize)?;
            members.iter().for_each(|&member| t.parts.extend_from_within(t.range(member)));
            Ok(())
        })
    }

    /// Part by part, where `condition` gives the boolean for each.
    fn choose(
        &mut self,
        a: Operand,
        b: Operand,
        mut condition: impl FnMut(&mut Self, usize) -> Value,
    ) -> Result<Operand> {
        self.retyped(b, a.ty)?;
        self.build(a.ty, |t| {
            for index in 0..t.range(a).len() {
                let args = [condition(t, index), t.part(a, index), t.part(b, index)];
                let chosen = t.b.op(ir::Op::Select, &args);
                t.parts.push(chosen);
            }
            Ok(())
        })
    }

    pub(super) fn rearrange(&mut self, op: Op, ty: TypeId, args: &[u32]) -> Result<Operand> {
        let result = match (op, args) {
            (Op::Undef, []) => self.filled(ty, Value::UNDEF)?,
            (Op::CopyLogical, &[id]) | (Op::ExpectKHR, &[id, _]) => self.value(id)?,
            (Op::CompositeConstruct | Op::SampledImage, _) => {
                let members = args.iter().map(|&id| self.value(id)).collect::<Result<Vec<_>>>()?;
                self.joined(ty, &members)?
            }
            (Op::CompositeConstructReplicateEXT, &[id]) => {
                self.check_size(ty)?;
                let members =
                    vec![self.value(id)?; self.types[ty].count.min(self.types[ty].parts) as usize];
                self.joined(ty, &members)?
            }
            (Op::Image, &[id]) => {
                let both = self.value(id)?;
                require(
                    self.types[both.ty].kind == Kind::SampledImage
                        && self.types[ty].parts < self.types[both.ty].parts,
                )?;
                Operand { ty, ..both }
            }
            (Op::CompositeExtract, &[id, ref indices @ ..]) => {
                let whole = self.value(id)?;
                self.member(whole, indices)?
            }
            (Op::CompositeInsert, &[new, id, ref indices @ ..]) => {
                let (new, whole) = (self.value(new)?, self.value(id)?);
                let (old, all) = (self.range(self.member(whole, indices)?), self.range(whole));
                self.build(ty, |t| {
                    for range in [all.start..old.start, t.range(new), old.end..all.end] {
                        t.parts.extend_from_within(range);
                    }
                    Ok(())
                })?
            }
            (Op::VectorShuffle, &[a, b, ref picks @ ..]) => {
                let (a, b) = (self.numbers(a)?, self.numbers(b)?);
                let (first, second) = (self.type_of(a).count, self.type_of(b).count);
                let unset = if self.types[ty].has_booleans { Value::FALSE } else { Value::UNDEF };
                self.map(ty, |t, index| match picks.get(index) {
                    Some(&u32::MAX) => Ok([unset; 2]),
                    Some(&pick) if pick < first => Ok(t.component(a, pick as usize)),
                    Some(&pick) if pick - first < second => {
                        Ok(t.component(b, (pick - first) as usize))
                    }
                    _ => Err(mismatch()),
                })?
            }
            (Op::VectorExtractDynamic, &[vector, index]) => {
                let (vector, index) = (self.numbers(vector)?, self.scalar(index)?);
                let first = self.member(vector, &[0])?;
                (1..self.type_of(vector).count).try_fold(first, |earlier, candidate| {
                    let own = self.member(vector, &[candidate])?;
                    self.choose(own, earlier, |t, _| t.b.equals(index, candidate))
                })?
            }
            (Op::VectorInsertDynamic, &[vector, new, index]) => {
                let (vector, new, index) =
                    (self.numbers(vector)?, self.numbers(new)?, self.scalar(index)?);
                let (all, width) =
                    (self.map(ty, |t, _| Ok(t.component(new, 0)))?, self.types[ty].width());
                self.choose(all, vector, |t, part| t.b.equals(index, (part / width) as u32))?
            }
            (Op::Select, &[condition, a, b]) => {
                let (condition, a, b) = (self.numbers(condition)?, self.value(a)?, self.value(b)?);
                require(self.type_of(condition).bits == 1)?;
                let width = self.types[ty].width();
                self.choose(a, b, |t, part| t.component(condition, part / width)[0])?
            }
            (Op::Transpose, &[matrix]) => {
                let matrix = self.numbers(matrix)?;
                let (columns, rows) =
                    (self.type_of(matrix).count as usize, self.types[ty].count as usize);
                self.map(ty, |t, index| {
                    Ok(t.component(matrix, index % columns * rows + index / columns))
                })?
            }
            (Op::Bitcast | Op::ConvertUToPtr | Op::ConvertPtrToU, &[id]) => {
                let from = self.value(id)?;
                self.reinterpret(op, from, ty)?
            }
            _ => return Err(misplaced(op)),
        };
        self.retyped(result, ty)
    }

    fn reinterpret(&mut self, op: Op, from: Operand, ty: TypeId) -> Result<Operand> {
        let [old, new] = [from.ty, ty]
            .map(|ty| if self.types[ty].is_numeric() { self.types[ty].bits.min(32) } else { 32 });
        require(old > 1 && new > 1)?;
        if op != Op::Bitcast {
            let halves = [self.b.extend(self.part(from, 0), old, false), self.part(from, 1)];
            let high = if self.range(from).len() == 2 { halves[1] } else { Value::ZERO };
            return self.of_parts(ty, &[halves[0], high][..self.types[ty].parts.min(2) as usize]);
        } else if old == new {
            return Ok(from);
        }
        require(old * self.type_of(from).parts == new.saturating_mul(self.types[ty].parts))?;
        self.build(ty, |t| {
            for bit in (0..t.types[ty].parts).map(|part| part * new) {
                let first = from.start as usize + (bit / old) as usize;
                let part = match new > old {
                    true => t.b.join(&t.parts[first..][..(new / old) as usize], old),
                    false => t.b.with(ir::Op::LShr, t.parts[first], bit % old),
                };
                t.parts.push(part);
            }
            Ok(())
        })
    }
}
