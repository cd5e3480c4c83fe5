//! Integer and float arithmetic, comparisons and selects.

use super::Translator;
use super::cast::format_of;
use super::operands::{Kind, Operand, Shape, mismatch, require};
use crate::bitcode::codes::constant;
use crate::bitcode::{Definition, Instruction, Metadata};
use crate::ir::{Compare, Float, Op, Type, Value, float_compare, narrow};
use crate::{Result, lacks};

/// How far a float result may be from the correctly rounded one.
#[derive(Clone, Copy, Default)]
pub struct Leeway {
    /// The `afn` flag: whatever the hardware gives.
    pub approximate: bool,
    /// In units in the last place.
    pub error: f32,
}

impl Translator<'_> {
    pub(super) fn leeway(&self, flags: u64, instruction: &Instruction) -> Leeway {
        const APPROXIMATE: u64 = 1 << 6 | 1;
        let error = || {
            let &Metadata::Value(number) =
                self.module.first_of_node(self.body, instruction.accuracy?)?
            else {
                return None;
            };
            let Definition::Constant(_, record) = self.definition(number)? else { return None };
            let bits =
                self.module.operands(record).first().filter(|_| record.code == constant::FLOAT);
            Some(f32::from_bits(*bits? as u32))
        };
        Leeway { approximate: flags & APPROXIMATE != 0, error: error().unwrap_or(0.0) }
    }

    pub(super) fn keeps_denormals(&self) -> bool {
        self.b.shader.interface.float_mode & 0x30 != 0
    }

    pub(super) fn binary(
        &mut self,
        opcode: u64,
        a: Operand,
        b: Operand,
        leeway: Leeway,
    ) -> Result<Operand> {
        use Op::*;
        require(a.shape == b.shape)?;
        match (a.shape.kind, opcode) {
            (Kind::Float, 0..=2) => self.float_op([FAdd, FSub, FMul][opcode as usize], &[a, b]),
            (Kind::Float, 4) => self.float_quotient(a, b, leeway),
            (Kind::Float, _) => Err(lacks("frem")),
            (Kind::Integer, 0..=2) => self.integer_op([IAdd, ISub, IMul][opcode as usize], a, b),
            (Kind::Integer, 3..=6) if a.shape.bits == 1 => Err(lacks("division of booleans")),
            (Kind::Integer, 3..=6) => self.map(a.shape, |t, index| {
                let ([x, y], signed) =
                    ([a, b].map(|operand| t.wide(operand, index)), opcode.is_multiple_of(2));
                Ok(t.b.divide_integers(a.shape.bits.into(), x, y, signed)[usize::from(opcode > 4)])
            }),
            (Kind::Integer, 7..=12) => {
                self.integer_op([Shl, LShr, AShr, And, Or, Xor][opcode as usize - 7], a, b)
            }
            _ => Err(mismatch()),
        }
    }

    /// The low dword of an element, with all of its bits specified.
    pub(super) fn extended(&mut self, operand: Operand, index: usize, signed: bool) -> Value {
        self.b.extend(self.wide(operand, index)[0], operand.shape.bits.into(), signed)
    }

    pub(super) fn integer_op(&mut self, op: Op, a: Operand, b: Operand) -> Result<Operand> {
        require(a.shape == b.shape)?;
        let bits = a.shape.bits.into();
        self.map(a.shape, |t, index| {
            let result = t.b.integer(op, bits, t.wide(a, index), t.wide(b, index));
            result.ok_or_else(|| lacks(format_args!("{op:?} of {bits} bits")))
        })
    }

    /// An operation whose operands and result are floats of one shape.
    pub(super) fn float_op(&mut self, op: Op, operands: &[Operand]) -> Result<Operand> {
        require(operands.len() == op.signature().len())?;
        let shape = operands[0].shape;
        require(operands.iter().all(|operand| operand.shape == shape))?;
        let format = format_of(shape)?;
        let has_packed_form = matches!(op, Op::FAdd | Op::FMul | Op::Fma | Op::FMin | Op::FMax);
        let mut args = [Value::UNDEF; 3];
        let args = &mut args[..operands.len()];
        let mut pair = Value::UNDEF;
        self.map(shape, |t, index| {
            if format == Float::Half && has_packed_form && index | 1 < shape.count.into() {
                if index % 2 == 1 {
                    return Ok(narrow(t.b.with(Op::LShr, pair, 16)));
                }
                for (arg, &operand) in args.iter_mut().zip(operands) {
                    *arg = t.b.op(Op::Pack, &[t.part(operand, index), t.part(operand, index + 1)]);
                }
                pair = t.b.emit(op, Type::DWORD, args, Float::Halves as u32);
                return Ok(narrow(pair));
            }
            args.iter_mut()
                .zip(operands)
                .for_each(|(arg, &operand)| *arg = t.float(operand, index));
            let result = t.b.emit(op, format.ty(), args, format as u32);
            Ok(t.b.split(result))
        })
    }

    fn float_quotient(&mut self, a: Operand, b: Operand, leeway: Leeway) -> Result<Operand> {
        if leeway.approximate && a.shape.bits < 64 {
            let reciprocal = self.float_op(Op::Rcp, &[b])?;
            self.float_op(Op::FMul, &[a, reciprocal])
        } else if leeway.error >= 2.5 && a.shape.bits == 32 && !self.keeps_denormals() {
            self.map(a.shape, |t, i| Ok(narrow(t.b.quick_quotient(t.part(a, i), t.part(b, i)))))
        } else {
            self.through_doubles("fdiv", &[a, b], leeway)
        }
    }

    /// `fdiv` or `sqrt` within a double's last place, which rounds any narrower result correctly.
    pub(super) fn through_doubles(
        &mut self,
        name: &str,
        args: &[Operand],
        leeway: Leeway,
    ) -> Result<Operand> {
        let format = format_of(args[0].shape)?;
        if format == Float::Double && !leeway.approximate && leeway.error < 1.0 {
            return Err(lacks(format_args!("correctly rounded {name} of doubles")));
        }
        self.map(args[0].shape, |t, index| {
            let mut double = |operand| {
                let value = t.float(operand, index);
                t.b.convert_float(value, format, Float::Double)
            };
            let result = match (double(args[0]), args.get(1).map(|&divisor| double(divisor))) {
                (a, Some(b)) => t.b.double_quotient(a, b),
                (a, None) => t.b.double_root(a),
            };
            let result = t.b.convert_float(result, Float::Double, format);
            Ok(t.b.split(result))
        })
    }

    pub(super) fn compare(&mut self, predicate: u64, a: Operand, b: Operand) -> Result<Operand> {
        use Compare::*;
        require(a.shape == b.shape)?;
        self.map(Shape { count: a.shape.count, ..Shape::integer(1) }, |t, index| {
            Ok(narrow(match predicate {
                0 | 15 => t.b.boolean(predicate == 15),
                1..15 => {
                    use float_compare::*;
                    let outcomes = (0..).zip([EQUAL, GREATER, LESS, UNORDERED]);
                    let condition: u32 =
                        outcomes.map(|(bit, o)| (predicate >> bit & 1) as u32 * o).sum();
                    let args = [t.float(a, index), t.float(b, index)];
                    t.b.emit(Op::FCmp, Type::BOOL, &args, format_of(a.shape)? as u32 | condition)
                }
                32..=41 => {
                    let compare =
                        [Eq, Ne, UGt, UGe, ULt, ULe, SGt, SGe, SLt, SLe][predicate as usize - 32];
                    match a.shape.bits {
                        bits @ (..=32 | 64) => t.b.compare_integers(
                            compare,
                            bits.into(),
                            t.wide(a, index),
                            t.wide(b, index),
                        ),
                        bits => return Err(lacks(format_args!("comparisons of {bits} bits"))),
                    }
                }
                _ => return Err(mismatch()),
            }))
        })
    }

    pub(super) fn select(&mut self, condition: Operand, a: Operand, b: Operand) -> Result<Operand> {
        require(a.shape == b.shape && [1, a.shape.count].contains(&condition.shape.count))?;
        self.build(a.shape, |t| {
            for index in 0..a.len() {
                let condition = t.wide(condition, index / a.shape.stride())[0];
                let part = t.b.op(Op::Select, &[condition, t.part(a, index), t.part(b, index)]);
                t.parts.push(part);
            }
            Ok(())
        })
    }

    /// `ctpop`, `cttz`, `ctlz` or `bitreverse`.
    pub(super) fn bit_op(&mut self, op: Op, a: Operand, may_be_zero: bool) -> Result<Operand> {
        let bits = u32::from(a.shape.bits);
        require(bits > 1)?;
        self.map(a.shape, |t, index| {
            let [low, high] = t.wide(a, index);
            let spare = 32u32.saturating_sub(bits);
            let low = match op {
                Op::LeadingZeros | Op::BitReverse => t.b.with(Op::Shl, low, spare),
                _ => t.b.extend(low, bits, false),
            };
            let low = t.b.op(op, &[low]);
            let high = (bits == 64).then(|| t.b.op(op, &[high]));
            let count = match (op, high) {
                (Op::BitReverse, None) => return Ok(narrow(low)),
                (Op::BitReverse, Some(high)) => return Ok([high, low]),
                (Op::BitCount, _) => {
                    return Ok([
                        t.b.op(Op::IAdd, &[low, high.unwrap_or(Value::ZERO)]),
                        Value::ZERO,
                    ]);
                }
                (_, None) => low,
                (_, Some(high)) => {
                    let (near, far) =
                        if op == Op::TrailingZeros { (low, high) } else { (high, low) };
                    let far = t.b.with(Op::Or, far, 32);
                    t.b.op(Op::UMin, &[near, far])
                }
            };
            Ok([if may_be_zero { t.b.with(Op::UMin, count, bits) } else { count }, Value::ZERO])
        })
    }
}
