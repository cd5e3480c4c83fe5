//! Operations that the hardware lacks, in terms of those that it has. Every front end needs them.

use super::{Builder, Compare, Float, Op, Type, Value, float_compare};

/// The low and high half of a 64-bit number.
pub type Wide = [Value; 2];

impl Builder {
    pub fn wide_constant(&mut self, bits: u64) -> Wide {
        [self.constant(bits as u32), self.constant((bits >> 32) as u32)]
    }

    /// Gives the unspecified bits of a narrow number a meaning.
    pub fn extend(&mut self, value: Value, bits: u32, signed: bool) -> Value {
        match bits {
            1 => {
                let set = self.constant(if signed { u32::MAX } else { 1 });
                self.op(Op::Select, &[value, set, Value::ZERO])
            }
            ..32 => self.field(if signed { Op::SBfe } else { Op::UBfe }, value, 0, bits),
            _ => value,
        }
    }

    pub fn widen(&mut self, value: Value, signed: bool) -> Wide {
        [value, if signed { self.with(Op::AShr, value, 31) } else { Value::ZERO }]
    }

    /// `Add64` or `Sub64`.
    pub fn wide_sum(&mut self, op: Op, a: Wide, b: Wide) -> Wide {
        let sum = self.emit(op, Type::PAIR, &[a[0], a[1], b[0], b[1]], 0);
        self.halves(sum)
    }

    pub fn wide_product(&mut self, a: Wide, b: Wide) -> Wide {
        let is_extended = |[low, high]: Wide| {
            self.shader
                .matches(high, Op::AShr)
                .is_some_and(|[of, by]| of == low && self.shader.constant(by) == Some(31))
                || high == Value::ZERO && self.shader.possible_bits(low) < 1 << 31
        };
        if is_extended(a) && is_extended(b) && [a[1], b[1]] != [Value::ZERO; 2] {
            return [Op::IMul, Op::SMulHi].map(|op| self.op(op, &[a[0], b[0]]));
        }
        let mut high = self.op(Op::UMulHi, &[a[0], b[0]]);
        for pair in [[a[0], b[1]], [a[1], b[0]]] {
            let cross = self.op(Op::IMul, &pair);
            high = self.op(Op::IAdd, &[high, cross]);
        }
        [self.op(Op::IMul, &[a[0], b[0]]), high]
    }

    /// `Shl64`, `LShr64` or `AShr64`.
    pub fn wide_shift(&mut self, op: Op, a: Wide, amount: Value) -> Wide {
        let right = if op == Op::AShr64 { Op::AShr } else { Op::LShr };
        match (op, self.shader.constant(amount).map(|amount| amount % 64)) {
            (_, Some(0)) => a,
            (Op::Shl64, Some(count @ 32..)) => [Value::ZERO, self.with(Op::Shl, a[0], count - 32)],
            (_, Some(count @ 32..)) => {
                [self.with(right, a[1], count - 32), self.widen(a[1], op == Op::AShr64)[1]]
            }
            (Op::Shl64, Some(count)) if a[1] == Value::ZERO => {
                [self.with(Op::Shl, a[0], count), self.with(Op::LShr, a[0], 32 - count)]
            }
            _ => {
                let args = [self.collect(&a), amount];
                let shifted = self.emit(op, Type::PAIR, &args, 0);
                self.halves(shifted)
            }
        }
    }

    pub fn wide_compare(&mut self, compare: Compare, a: Wide, b: Wide) -> Value {
        use Compare::*;
        let unsigned = match compare {
            SLt | SGe | SGt | SLe => Compare::of(compare as u32 - (SLt as u32 - ULt as u32)),
            _ => compare,
        };
        let (low, high) = (self.compare(unsigned, a[0], b[0]), self.compare(compare, a[1], b[1]));
        match compare {
            Eq => self.op(Op::And, &[low, high]),
            Ne => self.op(Op::Or, &[low, high]),
            _ => {
                let tied = self.compare(Eq, a[1], b[1]);
                self.op(Op::Select, &[tied, low, high])
            }
        }
    }

    pub fn wide_select(&mut self, condition: Value, a: Wide, b: Wide) -> Wide {
        [0, 1].map(|half| self.op(Op::Select, &[condition, a[half], b[half]]))
    }

    /// The quotient and the remainder, rounded towards zero.
    pub fn divide(&mut self, a: Value, b: Value, signed: bool) -> [Value; 2] {
        if signed {
            let signs = [a, b].map(|value| self.with(Op::AShr, value, 31));
            let (a, b) = (self.negate_if(a, signs[0]), self.negate_if(b, signs[1]));
            let ([quotient, remainder], sign) =
                (self.divide(a, b, false), self.op(Op::Xor, &signs));
            return [self.negate_if(quotient, sign), self.negate_if(remainder, signs[0])];
        }
        if let Some(divisor) = self.shader.constant(b).filter(|bits| bits.is_power_of_two()) {
            return [self.with(Op::LShr, a, divisor.ilog2()), self.with(Op::And, a, divisor - 1)];
        }
        // An estimate of 2^32 / b from below, one Newton step, and two corrections of the quotient.
        let float = self.op(Op::FromUnsigned, &[b]);
        let reciprocal = self.op(Op::Rcp, &[float]);
        let scaled = self.with(Op::FMul, reciprocal, 4_294_966_784_f32.to_bits());
        let estimate = self.op(Op::ToUnsigned, &[scaled]);
        let negated = self.op(Op::ISub, &[Value::ZERO, b]);
        let error = self.op(Op::IMul, &[negated, estimate]);
        let step = self.op(Op::UMulHi, &[estimate, error]);
        let inverse = self.op(Op::IAdd, &[estimate, step]);
        let quotient = self.op(Op::UMulHi, &[a, inverse]);
        let product = self.op(Op::IMul, &[quotient, b]);
        let mut result = [quotient, self.op(Op::ISub, &[a, product])];
        for _ in 0..2 {
            let is_short = self.compare(Compare::UGe, result[1], b);
            let corrected = [self.with(Op::IAdd, result[0], 1), self.op(Op::ISub, &[result[1], b])];
            result = self.wide_select(is_short, corrected, result);
        }
        result
    }

    /// `sign` is 0 or -1.
    fn negate_if(&mut self, value: Value, sign: Value) -> Value {
        let flipped = self.op(Op::Xor, &[value, sign]);
        self.op(Op::ISub, &[flipped, sign])
    }

    /// `Exp2`, `Log2` or `Sqrt` of a single where denormals count. The hardware flushes them.
    pub fn with_denormals(&mut self, op: Op, x: Value) -> Value {
        let (bound, before, after) = match op {
            Op::Exp2 => (-126.0, (Op::FAdd, 64.0), (Op::FMul, 0.5f32.powi(64))),
            Op::Log2 => (f32::MIN_POSITIVE, (Op::FMul, 2f32.powi(32)), (Op::FAdd, -32.0)),
            _ => (f32::MIN_POSITIVE, (Op::FMul, 2f32.powi(32)), (Op::FMul, 0.5f32.powi(16))),
        };
        let is_small = self.single_compare(float_compare::LESS, x, bound);
        let scaled = self.adjust_if(is_small, x, before);
        let result = self.op(op, &[scaled]);
        self.adjust_if(is_small, result, after)
    }

    /// A quotient of singles within 2.5 units in the last place, where denormals are flushed.
    pub fn quick_quotient(&mut self, a: Value, b: Value) -> Value {
        let size = self.op(Op::FAbs, &[b]);
        let is_huge = self.single_compare(float_compare::GREATER, size, 2f32.powi(96));
        let shrink = (Op::FMul, 0.5f32.powi(32));
        let b = self.adjust_if(is_huge, b, shrink);
        let reciprocal = self.op(Op::Rcp, &[b]);
        let quotient = self.op(Op::FMul, &[a, reciprocal]);
        self.adjust_if(is_huge, quotient, shrink)
    }

    fn single_compare(&mut self, condition: u32, x: Value, bound: f32) -> Value {
        let bound = self.constant(bound.to_bits());
        self.emit(Op::FCmp, Type::BOOL, &[x, bound], Float::Single as u32 | condition)
    }

    fn adjust_if(&mut self, condition: Value, x: Value, (op, by): (Op, f32)) -> Value {
        let adjusted = self.with(op, x, by.to_bits());
        self.op(Op::Select, &[condition, adjusted, x])
    }
}
