//! Integer, boolean and float arithmetic, comparisons, and products of matrices.

use spirv::Op as Spv;

use super::Translator;
use super::math::Math;
use super::module::{Id, misplaced};
use super::types::{Kind, TypeId};
use super::values::{Operand, require};
use crate::ir::float_compare::{EQUAL, GREATER, LESS, UNORDERED};
use crate::ir::{CLAMP, Compare, Op, Type, Value, Wide, narrow};
use crate::{Result, lacks};

fn integer_op(op: Spv) -> Option<Op> {
    Some(match op {
        Spv::IAdd => Op::IAdd,
        Spv::ISub => Op::ISub,
        Spv::IMul => Op::IMul,
        Spv::ShiftLeftLogical => Op::Shl,
        Spv::ShiftRightLogical => Op::LShr,
        Spv::ShiftRightArithmetic => Op::AShr,
        Spv::BitwiseAnd | Spv::LogicalAnd => Op::And,
        Spv::BitwiseOr | Spv::LogicalOr => Op::Or,
        Spv::BitwiseXor | Spv::LogicalNotEqual => Op::Xor,
        _ => return None,
    })
}

fn integer_compare(op: Spv) -> Option<Compare> {
    Some(match op {
        Spv::IEqual | Spv::PtrEqual => Compare::Eq,
        Spv::INotEqual | Spv::PtrNotEqual => Compare::Ne,
        Spv::ULessThan => Compare::ULt,
        Spv::ULessThanEqual => Compare::ULe,
        Spv::UGreaterThan => Compare::UGt,
        Spv::UGreaterThanEqual => Compare::UGe,
        Spv::SLessThan => Compare::SLt,
        Spv::SLessThanEqual => Compare::SLe,
        Spv::SGreaterThan => Compare::SGt,
        Spv::SGreaterThanEqual => Compare::SGe,
        _ => return None,
    })
}

/// Each ordered comparison is followed by its unordered twin.
fn float_outcomes(op: Spv) -> Option<u32> {
    let index = (op as usize).checked_sub(Spv::FOrdEqual as usize)?;
    let ordered =
        [EQUAL, LESS | GREATER, LESS, GREATER, LESS | EQUAL, GREATER | EQUAL].get(index / 2)?;
    Some(ordered | if index % 2 == 1 { UNORDERED } else { 0 })
}

impl Translator<'_> {
    pub(super) fn arithmetic(&mut self, op: Spv, ty: TypeId, args: &[u32]) -> Result<Operand> {
        let ones = |t: &mut Self, bits| {
            if bits == 1 { narrow(Value::TRUE) } else { t.b.wide_constant(u64::MAX) }
        };
        match (op, args) {
            (Spv::FAdd, &[a, b]) => self.packable(Op::FAdd, ty, [a, b]),
            (Spv::FMul | Spv::VectorTimesScalar | Spv::MatrixTimesScalar, &[a, b]) => {
                self.packable(Op::FMul, ty, [a, b])
            }
            (Spv::FSub, &[a, b]) => self.each_real(ty, [a, b], |m, [a, b]| m.sub(a, b)),
            (Spv::FDiv, &[a, b]) => self.each_real(ty, [a, b], |m, [a, b]| m.div(a, b)),
            (Spv::FNegate, &[a]) => self.each_real(ty, [a], |m, [a]| m.flushing(Op::FNeg, a)),
            (Spv::FMod, &[a, b]) => {
                self.each_real(ty, [a, b], |m, [a, b]| m.remainder(a, b, Op::Floor))
            }
            (Spv::FRem, &[a, b]) => {
                self.each_real(ty, [a, b], |m, [a, b]| m.remainder(a, b, Op::Trunc))
            }
            (_, &[a, b]) if let Some(op) = integer_op(op) => {
                self.each_integer(ty, [a, b], |t, bits, [x, y]| t.integer(op, bits, x, y))
            }
            (Spv::PtrEqual | Spv::PtrNotEqual, &[a, b]) => {
                let (a, b) = (self.value(a)?, self.value(b)?);
                let all = (0..self.range(a).len()).fold(Value::TRUE, |so_far, index| {
                    let same =
                        self.b.compare(Compare::Eq, self.part(a, index), self.part(b, index));
                    self.b.op(Op::And, &[so_far, same])
                });
                let result = if op == Spv::PtrEqual { all } else { self.b.op(Op::Not, &[all]) };
                self.of_parts(ty, &[result])
            }
            (_, &[a, b]) if let Some(compare) = integer_compare(op) => {
                self.each_integer(ty, [a, b], |t, bits, [x, y]| {
                    Ok(narrow(t.b.compare_integers(compare, bits, x, y)))
                })
            }
            (_, &[a, b]) if let Some(outcomes) = float_outcomes(op) => {
                self.float_test(ty, [a, b], |m, [a, b]| m.compare(outcomes, a, b))
            }
            (Spv::IsNan, &[a]) => self.float_test(ty, [a], |m, [a]| m.compare(UNORDERED, a, a)),
            (Spv::IsInf, &[a]) => self.float_test(ty, [a], |m, [a]| {
                let size = m.abs(a);
                m.compare_with(EQUAL, size, f64::INFINITY)
            }),
            (Spv::Not | Spv::LogicalNot, &[a]) => self.each_integer(ty, [a], |t, bits, [x]| {
                let ones = ones(t, bits);
                t.integer(Op::Xor, bits, x, ones)
            }),
            (Spv::LogicalEqual, &[a, b]) => self.each_integer(ty, [a, b], |t, _, [x, y]| {
                let differ = t.b.op(Op::Xor, &[x[0], y[0]]);
                Ok(narrow(t.b.op(Op::Not, &[differ])))
            }),
            (Spv::SNegate, &[a]) => self.each_integer(ty, [a], |t, bits, [x]| {
                t.integer(Op::ISub, bits, [Value::ZERO; 2], x)
            }),
            (Spv::UDiv | Spv::SDiv | Spv::UMod | Spv::SRem | Spv::SMod, &[a, b]) => {
                self.each_integer(ty, [a, b], |t, bits, [x, y]| t.division(op, bits, x, y))
            }
            (Spv::Any | Spv::All, &[a]) => {
                let all = self.numbers(a)?;
                let join = if op == Spv::Any { Op::Or } else { Op::And };
                let result = (1..self.range(all).len()).fold(self.part(all, 0), |so_far, index| {
                    self.b.op(join, &[so_far, self.part(all, index)])
                });
                self.of_parts(ty, &[result])
            }
            (Spv::IAddCarry | Spv::ISubBorrow | Spv::UMulExtended | Spv::SMulExtended, &[a, b]) => {
                self.with_overflow(op, ty, [a, b])
            }
            (Spv::BitCount, &[a]) => self.each_integer(ty, [a], |t, bits, [x]| {
                let counts =
                    t.resized(x, [bits, 64], false).map(|half| t.b.op(Op::BitCount, &[half]));
                Ok([t.b.op(Op::IAdd, &counts), Value::ZERO])
            }),
            (Spv::BitReverse, &[a]) => self.each_integer(ty, [a], |t, bits, [x]| {
                let top = t.b.with(Op::Shl, x[0], 32u32.saturating_sub(bits));
                let reversed = t.b.op(Op::BitReverse, &[top]);
                Ok(if bits == 64 {
                    [t.b.op(Op::BitReverse, &[x[1]]), reversed]
                } else {
                    narrow(reversed)
                })
            }),
            (
                Spv::BitFieldInsert | Spv::BitFieldUExtract | Spv::BitFieldSExtract,
                &[ref values @ .., offset, count],
            ) => {
                let field = [self.scalar(offset)?, self.scalar(count)?];
                self.bit_field(op, ty, values, field)
            }
            (
                Spv::Dot
                | Spv::MatrixTimesVector
                | Spv::VectorTimesMatrix
                | Spv::MatrixTimesMatrix
                | Spv::OuterProduct,
                &[a, b],
            ) => self.product(op, ty, a, b),
            (Spv::SDot | Spv::UDot | Spv::SUDot, &[a, b, ..]) => {
                self.integer_dot(op, ty, [a, b], None)
            }
            (Spv::SDotAccSat | Spv::UDotAccSat | Spv::SUDotAccSat, &[a, b, sum, ..]) => {
                self.integer_dot(op, ty, [a, b], Some(sum))
            }
            _ => self.rearrange(op, ty, args),
        }
    }

    fn float_test<const N: usize>(
        &mut self,
        ty: TypeId,
        ids: [Id; N],
        test: impl Fn(&mut Math<'_>, [Value; N]) -> Value,
    ) -> Result<Operand> {
        let operands = self.alike(ty, ids)?;
        let format = self.format_of(operands[0].ty)?;
        self.map(ty, |t, index| {
            let args = operands.map(|operand| t.real(operand, index));
            Ok(narrow(test(&mut t.math(format), args)))
        })
    }

    fn division(&mut self, op: Spv, bits: u32, x: Wide, y: Wide) -> Result<Wide> {
        require(bits > 1)?;
        let divisor = self.b.shader.constant(y[0]).filter(|_| bits == 32);
        if op == Spv::SMod
            && let Some(power @ ..0x8000_0000) = divisor.filter(|bits| bits.is_power_of_two())
        {
            return Ok(narrow(self.b.with(Op::And, x[0], power - 1)));
        }
        let [quotient, remainder] =
            self.b.divide_integers(bits, x, y, !matches!(op, Spv::UDiv | Spv::UMod));
        if op != Spv::SMod {
            return Ok(if matches!(op, Spv::UDiv | Spv::SDiv) { quotient } else { remainder });
        }
        // The result takes the divisor's sign.
        let (zero, signs) = ([Value::ZERO; 2], self.integer(Op::Xor, bits, remainder, y)?);
        let tests = [(Compare::SLt, signs), (Compare::Ne, remainder)]
            .map(|(test, value)| self.b.compare_integers(test, bits, value, zero));
        let (is_opposite, moved) =
            (self.b.op(Op::And, &tests), self.integer(Op::IAdd, bits, remainder, y)?);
        Ok(self.b.wide_select(is_opposite, moved, remainder))
    }

    /// A struct of the low halves and then the high ones.
    fn with_overflow(&mut self, op: Spv, ty: TypeId, ids: [Id; 2]) -> Result<Operand> {
        let half = self.types.part_of(ty, 0)?.0;
        let basic = match op {
            Spv::IAddCarry => Op::IAdd,
            Spv::ISubBorrow => Op::ISub,
            _ => Op::IMul,
        };
        let low = self.each_integer(half, ids, |t, bits, [x, y]| t.integer(basic, bits, x, y))?;
        let high = self.each_integer(half, ids, |t, bits, [x, y]| {
            let (left, right) = match (basic, bits) {
                (Op::IAdd, _) => (t.integer(basic, bits, x, y)?, y),
                (Op::ISub, _) => (x, y),
                (_, 64) => return Err(lacks("128-bit products")),
                _ => {
                    let [x, y] =
                        [x, y].map(|factor| t.resized(factor, [bits, 64], op == Spv::SMulExtended));
                    let (product, shift) = (t.b.wide_product(x, y), t.b.constant(bits));
                    return Ok(t.b.wide_shift(Op::LShr64, product, shift));
                }
            };
            let wrapped = t.b.compare_integers(Compare::ULt, bits, left, right);
            Ok([t.b.extend(wrapped, 1, false), Value::ZERO])
        })?;
        self.joined(ty, &[low, high])
    }

    /// The hardware takes a count modulo 32, and SPIR-V allows 32 itself.
    fn bit_field(
        &mut self,
        op: Spv,
        ty: TypeId,
        values: &[Id],
        [offset, count]: [Value; 2],
    ) -> Result<Operand> {
        if self.types[ty].bits == 64 {
            return Err(lacks("bit fields of 64-bit numbers"));
        }
        let all = self.b.constant(32);
        let is_whole = self.b.compare(Compare::UGe, count, all);
        match (op, values) {
            (Spv::BitFieldInsert, &[base, insert]) => {
                self.each_integer(ty, [base, insert], |t, _, [base, insert]| {
                    let ones = t.b.constant(u32::MAX);
                    let low = t.b.op(Op::UBfe, &[ones, Value::ZERO, count]);
                    let [mask, moved] =
                        [low, insert[0]].map(|value| t.b.op(Op::Shl, &[value, offset]));
                    let merged = t.b.op(Op::BitSelect, &[mask, moved, base[0]]);
                    Ok(narrow(t.b.op(Op::Select, &[is_whole, insert[0], merged])))
                })
            }
            (Spv::BitFieldUExtract | Spv::BitFieldSExtract, &[base]) => {
                self.each_integer(ty, [base], |t, _, [base]| {
                    let field = t.b.op(
                        if op == Spv::BitFieldUExtract { Op::UBfe } else { Op::SBfe },
                        &[base[0], offset, count],
                    );
                    Ok(narrow(t.b.op(Op::Select, &[is_whole, base[0], field])))
                })
            }
            _ => Err(misplaced(op)),
        }
    }

    /// Every product is one of two matrices in column order, of which either may be a row or a column.
    fn product(&mut self, op: Spv, ty: TypeId, a: Id, b: Id) -> Result<Operand> {
        let format = self.format_of(ty)?;
        let ((left, left_count), (right, right_count)) =
            (self.reals(a, format)?, self.reals(b, format)?);
        let rows = match (op, self.types[ty].kind) {
            (Spv::Dot | Spv::VectorTimesMatrix, _) => 1,
            (_, Kind::Matrix) => self.types[self.types[ty].element].count as usize,
            _ => self.types[ty].count as usize,
        };
        let inner = left_count / rows.max(1);
        require(
            inner * rows == left_count && inner * self.types[ty].scalars() == right_count * rows,
        )?;
        self.map_reals(ty, |m, index| {
            let (column, row) = (index / rows, index % rows);
            m.dot((0..inner).map(|k| (left[k * rows + row], right[column * inner + k])))
        })
    }

    fn integer_dot(
        &mut self,
        op: Spv,
        ty: TypeId,
        ids: [Id; 2],
        sum: Option<Id>,
    ) -> Result<Operand> {
        let signs =
            [!matches!(op, Spv::UDot | Spv::UDotAccSat), matches!(op, Spv::SDot | Spv::SDotAccSat)];
        let (operands, bits) =
            ([self.numbers(ids[0])?, self.numbers(ids[1])?], self.types[ty].bits);
        let sum = sum.map(|id| self.numbers(id).map(|sum| self.component(sum, 0))).transpose()?;
        let own = self.type_of(operands[0]);
        let (is_packed, zero) = (own.kind == Kind::Scalar, [Value::ZERO; 2]);
        let (width, count) = if is_packed { (8, 4) } else { (own.bits, own.count as usize) };
        require(width > 1 && bits > 1)?;
        let total = if (width, count, bits) == (8, 4, 32)
            && (signs[0] == signs[1] || self.target.has_mixed_dot)
        {
            let [a, b] = operands.map(|operand| self.b.join(&self.parts[self.range(operand)], 8));
            let imm = u32::from(signs[0])
                | u32::from(signs[1]) << 1
                | if sum.is_some() { CLAMP } else { 0 };
            narrow(self.b.emit(Op::Dot4, Type::DWORD, &[a, b, sum.unwrap_or(zero)[0]], imm))
        } else {
            let dot = (0..count).try_fold(zero, |so_far, index| {
                let [x, y] = [0, 1].map(|side| {
                    let mut factor = self.component(operands[side], index);
                    factor[0] = self.b.with(
                        Op::LShr,
                        factor[0],
                        if is_packed { 8 * index as u32 } else { 0 },
                    );
                    self.resized(factor, [width, bits], signs[side])
                });
                let product = self.integer(Op::IMul, bits, x, y)?;
                self.integer(Op::IAdd, bits, so_far, product)
            })?;
            sum.map_or(Ok(dot), |sum| {
                self.integer(if signs[0] { Op::SAddSat } else { Op::UAddSat }, bits, dot, sum)
            })?
        };
        self.map(ty, |_, _| Ok(total))
    }
}
