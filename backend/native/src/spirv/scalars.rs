//! Applies a function to each scalar of a vector or a matrix.

use super::Translator;
use super::math::Math;
use super::module::Id;
use super::types::TypeId;
use super::values::{Operand, require};
use crate::ir::{Float, Op, Value, Wide, narrow};
use crate::{Result, lacks};

/// Scalars of a vector or a matrix, each as one value. Those past its end are undefined.
pub type Reals = [Value; 16];

impl Translator<'_> {
    pub(super) fn math(&mut self, format: Float) -> Math<'_> {
        Math { b: self.b, format, is_exact: self.is_exact }
    }

    pub(super) fn format_of(&self, ty: TypeId) -> Result<Float> {
        require(self.types[ty].is_float).map(|()| Float::of_width(self.types[ty].bits))
    }

    /// A float component as one value, which is a pair for a double.
    pub(super) fn real(&mut self, operand: Operand, index: usize) -> Value {
        let halves = self.component(operand, index);
        if self.types[operand.ty].bits == 64 { self.b.collect(&halves) } else { halves[0] }
    }

    /// An operand of floats in this format, and how many it has.
    pub(super) fn reals(&mut self, id: Id, format: Float) -> Result<(Reals, usize)> {
        let operand = self.numbers(id)?;
        require(self.format_of(operand.ty)? == format)?;
        let (mut reals, count) = ([Value::UNDEF; 16], self.types[operand.ty].scalars());
        (0..count).for_each(|index| reals[index] = self.real(operand, index));
        Ok((reals, count))
    }

    /// Computes each float of a result.
    pub(super) fn map_reals(
        &mut self,
        ty: TypeId,
        mut real: impl FnMut(&mut Math<'_>, usize) -> Value,
    ) -> Result<Operand> {
        let format = self.format_of(ty)?;
        self.map(ty, |t, index| {
            let value = real(&mut t.math(format), index);
            Ok(t.b.split(value))
        })
    }

    /// Operands with as many scalars as the result, or with one for all.
    pub(super) fn alike<const N: usize>(
        &mut self,
        ty: TypeId,
        ids: [Id; N],
    ) -> Result<[Operand; N]> {
        let mut operands = [Operand::default(); N];
        for (operand, id) in operands.iter_mut().zip(ids) {
            *operand = self.numbers(id)?;
            let count = self.types[operand.ty].scalars();
            require(count == 1 || count == self.types[ty].scalars())?;
        }
        Ok(operands)
    }

    /// A function of floats in the result's format, scalar by scalar.
    pub(super) fn each_real<const N: usize>(
        &mut self,
        ty: TypeId,
        ids: [Id; N],
        function: impl Fn(&mut Math<'_>, [Value; N]) -> Value,
    ) -> Result<Operand> {
        let (operands, format) = (self.alike(ty, ids)?, self.format_of(ty)?);
        require(operands.iter().all(|operand| self.format_of(operand.ty) == Ok(format)))?;
        self.map(ty, |t, index| {
            let args = operands.map(|operand| t.real(operand, index));
            let value = function(&mut t.math(format), args);
            Ok(t.b.split(value))
        })
    }

    /// An instruction that also has a form for two halves at once.
    pub(super) fn packable<const N: usize>(
        &mut self,
        op: Op,
        ty: TypeId,
        ids: [Id; N],
    ) -> Result<Operand> {
        if self.format_of(ty)? != Float::Half || self.types[ty].parts % 2 == 1 {
            return self.each_real(ty, ids, |m, args| m.op(op, &args));
        }
        let (operands, mut pair) = (self.alike(ty, ids)?, Value::UNDEF);
        self.map(ty, |t, index| {
            if index % 2 == 1 {
                return Ok(narrow(t.b.with(Op::LShr, pair, 16)));
            }
            let args = operands.map(|operand| {
                t.b.op(Op::Pack, &[index, index + 1].map(|at| t.component(operand, at)[0]))
            });
            pair = t.math(Float::Halves).op(op, &args);
            Ok(narrow(pair))
        })
    }

    /// A function of integers or booleans, which gets the width of the first.
    pub(super) fn each_integer<const N: usize>(
        &mut self,
        ty: TypeId,
        ids: [Id; N],
        function: impl Fn(&mut Self, u32, [Wide; N]) -> Result<Wide>,
    ) -> Result<Operand> {
        let operands = self.alike(ty, ids)?;
        require(operands.iter().all(|operand| !self.types[operand.ty].is_float))?;
        let bits = self.types[operands[0].ty].bits;
        self.map(ty, |t, index| {
            let args = operands.map(|operand| t.component(operand, index));
            function(t, bits, args)
        })
    }

    pub(super) fn integer(&mut self, op: Op, bits: u32, x: Wide, y: Wide) -> Result<Wide> {
        self.b.integer(op, bits, x, y).ok_or_else(|| lacks(format_args!("{op:?} of {bits} bits")))
    }

    /// Extends or cuts an integer.
    pub(super) fn resized(&mut self, x: Wide, [from, to]: [u32; 2], signed: bool) -> Wide {
        if to <= from {
            return x;
        }
        let low = self.b.extend(x[0], from, signed);
        if to == 64 { self.b.widen(low, signed) } else { narrow(low) }
    }
}
