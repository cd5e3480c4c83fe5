//! Operations that the hardware lacks, in terms of those that it has. Every front end needs them.

use super::{Builder, Compare, Float, Op, Region, Type, Value, float_compare};

/// The low and high half of a 64-bit number.
pub type Wide = [Value; 2];

/// A number of up to 32 bits, where one of any width may stand.
pub fn narrow(value: Value) -> Wide {
    [value, Value::UNDEF]
}

impl Builder {
    pub fn wide_constant(&mut self, bits: u64) -> Wide {
        [self.constant(bits as u32), self.constant((bits >> 32) as u32)]
    }

    /// The halves of a pair, or else a narrow number.
    pub fn split(&mut self, value: Value) -> Wide {
        if self.shader[value].ty == Type::PAIR { self.halves(value) } else { narrow(value) }
    }

    /// A loop that runs at least once. `step` gives the next state, and whether that is the last.
    pub(super) fn repeat_until(
        &mut self,
        first: &[Value],
        step: impl FnOnce(&mut Self, &[Value]) -> (Vec<Value>, Value),
    ) -> Vec<Value> {
        let (done, again) = (self.begin(Op::Block, &[]), self.begin(Op::Loop, first));
        let phis: Vec<_> = self.shader.region(again).phis().collect();
        let (mut state, is_last) = step(self, &phis);
        self.begin(Op::If, &[is_last]);
        self.jump(done, &state);
        self.begin_else();
        self.jump(again, &state);
        (0..3).for_each(|_| self.end(&mut state));
        state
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
            (_, Some(count)) if let Some(bits) = self.shader.known_wide(a) => {
                self.wide_constant(match op {
                    Op::Shl64 => bits << count,
                    Op::LShr64 => bits >> count,
                    _ => (bits as i64 >> count) as u64,
                })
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

    /// The position of the lowest bit that is set, or -1.
    pub fn lowest_bit(&mut self, halves: Wide) -> Value {
        let [low, high] = halves.map(|half| self.op(Op::TrailingZeros, &[half]));
        let high = self.with(Op::Or, high, 32);
        self.op(Op::UMin, &[low, high])
    }

    pub fn wide_select(&mut self, condition: Value, a: Wide, b: Wide) -> Wide {
        [0, 1].map(|half| self.op(Op::Select, &[condition, a[half], b[half]]))
    }

    /// The quotient and the remainder, rounded towards zero.
    pub fn divide(&mut self, a: Value, b: Value, signed: bool) -> [Value; 2] {
        if signed && self.shader.possible_bits(a) | self.shader.possible_bits(b) >= 1 << 31 {
            let signs = [a, b].map(|value| self.with(Op::AShr, value, 31));
            let (a, b) = (self.negate_if(a, signs[0]), self.negate_if(b, signs[1]));
            let ([quotient, remainder], sign) =
                (self.divide(a, b, false), self.op(Op::Xor, &signs));
            return [self.negate_if(quotient, sign), self.negate_if(remainder, signs[0])];
        }
        if let Some(divisor) = self.shader.constant(b).filter(|bits| bits.is_power_of_two()) {
            return [self.with(Op::LShr, a, divisor.ilog2()), self.with(Op::And, a, divisor - 1)];
        }
        if let Some(divisor) = self.shader.constant(b).filter(|&bits| bits != 0) {
            let quotient = self.constant_quotient(a, divisor);
            let product = self.op(Op::IMul, &[quotient, b]);
            return [quotient, self.op(Op::ISub, &[a, product])];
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

    /// Multiplies by a rounded-up reciprocal, after Granlund and Montgomery (PLDI 1994).
    fn constant_quotient(&mut self, a: Value, divisor: u32) -> Value {
        let (largest, wide) = (u128::from(self.shader.possible_bits(a)), u128::from(divisor));
        let reciprocal = |shift: u32| (1u128 << (32 + shift)).div_ceil(wide);
        let is_exact = |&shift: &u32| {
            (reciprocal(shift) * wide - (1 << (32 + shift))) * largest < 1 << (32 + shift)
        };
        if let Some(shift) = (0..=divisor.ilog2()).find(is_exact) {
            let high = self.with(Op::UMulHi, a, reciprocal(shift) as u32);
            return self.with(Op::LShr, high, shift);
        }
        // The reciprocal needs 33 bits, and its top one adds `a` itself.
        let high = self.with(Op::UMulHi, a, reciprocal(divisor.ilog2() + 1) as u32);
        let difference = self.op(Op::ISub, &[a, high]);
        let half = self.with(Op::LShr, difference, 1);
        let mean = self.op(Op::IAdd, &[half, high]);
        self.with(Op::LShr, mean, divisor.ilog2())
    }

    /// A killed lane leaves at once. A demoted one helps its quad, but must not keep a loop going
    /// once the whole quad is demoted.
    pub fn demote(&mut self, stays: Value, kills: bool) {
        if stays == Value::TRUE {
            return;
        }
        self.effect(Op::Demote, &[stays], 0);
        let stays = match (kills, self.is_in_loop()) {
            (true, _) => stays,
            (false, true) => self.emit(Op::IsQuadLive, Type::BOOL, &[], 0),
            (false, false) => return,
        };
        let leaves = self.op(Op::Not, &[stays]);
        let region = self.begin(Op::If, &[leaves]);
        self.leave_shader();
        self.begin_else();
        self.jump(region, &[]);
        self.end(&mut Vec::new());
    }

    pub fn leave_shader(&mut self) {
        self.jump(Region::ROOT, &vec![Value::UNDEF; self.shader.interface.results.len()]);
    }

    /// A two-operand operation on integers of any width. `None` if that width lacks it.
    pub fn integer(&mut self, op: Op, bits: u32, x: Wide, y: Wide) -> Option<Wide> {
        use Op::*;
        let signed = matches!(op, AShr | SMin | SMax | SAddSat | SSubSat);
        let low = match (op, bits) {
            (IAdd | ISub, 1) => self.op(Xor, &[x[0], y[0]]),
            (IMul, 1) => self.op(And, &[x[0], y[0]]),
            (_, 64) => return self.wide_integer(op, signed, x, y),
            (And | Or | Xor | IAdd | ISub | IMul, _) | (_, 32) => self.op(op, &[x[0], y[0]]),
            (UAddSat | USubSat | SAddSat | SSubSat, 2..32) => {
                let raised = [x[0], y[0]].map(|value| self.with(Shl, value, 32 - bits));
                let result = self.op(op, &raised);
                self.with(LShr, result, 32 - bits)
            }
            (_, 2..32) => {
                let x = if op == Shl { x[0] } else { self.extend(x[0], bits, signed) };
                let y = self.extend(y[0], bits, signed);
                self.op(op, &[x, y])
            }
            _ => return None,
        };
        Some(narrow(low))
    }

    pub fn compare_integers(&mut self, compare: Compare, bits: u32, x: Wide, y: Wide) -> Value {
        if bits == 64 {
            return self.wide_compare(compare, x, y);
        }
        let signed = compare as u32 >= Compare::SLt as u32;
        let [x, y] = [x, y].map(|number| self.extend(number[0], bits, signed));
        self.compare(compare, x, y)
    }

    /// Puts numbers of 8 or 16 bits side by side, the first lowest.
    pub fn join(&mut self, numbers: &[Value], bits: u32) -> Value {
        match *numbers {
            [low, high] if bits == 8 => {
                let both = [self.with(Op::And, low, 0xff), self.with(Op::Shl, high, 8)];
                if self
                    .shader
                    .matches(high, Op::LShr)
                    .is_some_and(|[of, by]| of == low && self.shader.constant(by) == Some(8))
                {
                    return low;
                }
                self.op(Op::Or, &both)
            }
            [low, high] => self.op(Op::Pack, &[low, high]),
            [a, b, c, d] => {
                let halves = [self.join(&[a, b], 8), self.join(&[c, d], 8)];
                self.op(Op::Pack, &halves)
            }
            _ => numbers[0],
        }
    }

    /// Changes a float's format, through a single.
    pub fn convert_float(&mut self, mut value: Value, from: Float, to: Float) -> Value {
        if (from, to) == (Float::Double, Float::Half) {
            value = self.single_rounded_to_odd(value);
        } else if from != to && from != Float::Single {
            value = self.emit(Op::ToSingle, Type::DWORD, &[value], from as u32);
        }
        if from != to && to != Float::Single {
            value = self.emit(Op::FromSingle, to.ty(), &[value], to as u32);
        }
        value
    }

    /// `x` times two to the power of an integer of `bits` bits, which has been extended.
    pub fn ldexp(&mut self, x: Value, mut power: Value, bits: u32, imm: u32) -> Value {
        // The instruction for halves reads only 16 bits of the power.
        if Float::of(imm) == Float::Half && bits > 16 {
            power = self.with(Op::SMin, power, 64);
            power = self.with(Op::SMax, power, 64u32.wrapping_neg());
        }
        self.emit(Op::Ldexp, Float::of(imm).ty(), &[x, power], imm)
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
        let bound = self.float(bound);
        self.emit(Op::FCmp, Type::BOOL, &[x, bound], Float::Single as u32 | condition)
    }

    fn adjust_if(&mut self, condition: Value, x: Value, (op, by): (Op, f32)) -> Value {
        let adjusted = self.with(op, x, by.to_bits());
        self.op(Op::Select, &[condition, adjusted, x])
    }
}
