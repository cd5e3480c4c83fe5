//! 64-bit integers and doubles: what the hardware has only in parts.

use super::{Builder, Compare, Float, Op, Type, Value, Wide, float_compare, narrow};

const DOUBLE: u32 = Float::Double as u32;

impl Builder {
    pub(super) fn wide_integer(&mut self, op: Op, signed: bool, x: Wide, y: Wide) -> Option<Wide> {
        use Op::*;
        Some(match op {
            And | Or | Xor => [0, 1].map(|half| self.op(op, &[x[half], y[half]])),
            IAdd => self.wide_sum(Add64, x, y),
            ISub => self.wide_sum(Sub64, x, y),
            IMul => self.wide_product(x, y),
            Shl => self.wide_shift(Shl64, x, y[0]),
            LShr => self.wide_shift(LShr64, x, y[0]),
            AShr => self.wide_shift(AShr64, x, y[0]),
            SMin | SMax | UMin | UMax => {
                let is_less =
                    self.wide_compare(if signed { Compare::SLt } else { Compare::ULt }, x, y);
                let (x, y) = if matches!(op, SMin | UMin) { (x, y) } else { (y, x) };
                self.wide_select(is_less, x, y)
            }
            UAddSat | USubSat => {
                let result = self.wide_sum(if op == UAddSat { Add64 } else { Sub64 }, x, y);
                let wraps =
                    self.wide_compare(Compare::ULt, if op == UAddSat { result } else { x }, y);
                let bound = self.wide_constant(if op == UAddSat { u64::MAX } else { 0 });
                self.wide_select(wraps, bound, result)
            }
            SAddSat | SSubSat => {
                let result = self.wide_sum(if op == SAddSat { Add64 } else { Sub64 }, x, y);
                let fell = self.wide_compare(Compare::SLt, result, x);
                let direction = if op == SAddSat { Compare::SLt } else { Compare::SGt };
                let should_fall = self.wide_compare(direction, y, [Value::ZERO; 2]);
                let wraps = self.op(Xor, &[fell, should_fall]);
                let sign = self.with(AShr, result[1], 31);
                let bound = [sign, self.with(Xor, sign, 1 << 31)];
                self.wide_select(wraps, bound, result)
            }
            _ => return None,
        })
    }

    /// `sign` is 0 or -1.
    fn wide_negate_if(&mut self, x: Wide, sign: Value) -> Wide {
        let flipped = x.map(|half| self.op(Op::Xor, &[half, sign]));
        self.wide_sum(Op::Sub64, flipped, [sign; 2])
    }

    /// The quotient and the remainder of integers of any width, rounded towards zero.
    pub fn divide_integers(&mut self, bits: u32, a: Wide, b: Wide, signed: bool) -> [Wide; 2] {
        if bits < 64 {
            let [a, b] = [a, b].map(|number| self.extend(number[0], bits, signed));
            return self.divide(a, b, signed).map(narrow);
        } else if [a[1], b[1]] == [Value::ZERO; 2] {
            return self.divide(a[0], b[0], false).map(|low| [low, Value::ZERO]);
        } else if !signed {
            return self.long_division(a, b);
        }
        let signs = [a, b].map(|number| self.with(Op::AShr, number[1], 31));
        let (a, b) = (self.wide_negate_if(a, signs[0]), self.wide_negate_if(b, signs[1]));
        let ([quotient, remainder], sign) =
            (self.divide_integers(64, a, b, false), self.op(Op::Xor, &signs));
        [self.wide_negate_if(quotient, sign), self.wide_negate_if(remainder, signs[0])]
    }

    /// One bit at a time: the dividend moves out into the remainder, and the quotient moves in.
    fn long_division(&mut self, a: Wide, b: Wide) -> [Wide; 2] {
        match (self.shader.known_wide(a), self.shader.known_wide(b)) {
            (Some(a), Some(b @ 1..)) => return [a / b, a % b].map(|bits| self.wide_constant(bits)),
            (_, Some(b)) if b.is_power_of_two() => {
                let (shift, mask) = (self.constant(b.ilog2()), self.wide_constant(b - 1));
                let remainder = [0, 1].map(|half| self.op(Op::And, &[a[half], mask[half]]));
                return [self.wide_shift(Op::LShr64, a, shift), remainder];
            }
            _ => {}
        }
        let (one, rounds) = (self.constant(1), self.constant(64));
        let first = [a[0], a[1], Value::ZERO, Value::ZERO, rounds];
        let last = self.repeat_until(&first, |s, state| {
            let mut quotient = s.wide_shift(Op::Shl64, [state[0], state[1]], one);
            let mut remainder = s.wide_shift(Op::Shl64, [state[2], state[3]], one);
            let next_bit = s.with(Op::LShr, state[1], 31);
            remainder[0] = s.op(Op::Or, &[remainder[0], next_bit]);
            let fits = s.wide_compare(Compare::UGe, remainder, b);
            let (reduced, bit) = (s.wide_sum(Op::Sub64, remainder, b), s.extend(fits, 1, false));
            remainder = s.wide_select(fits, reduced, remainder);
            quotient[0] = s.op(Op::Or, &[quotient[0], bit]);
            let left = s.with(Op::ISub, state[4], 1);
            (vec![quotient[0], quotient[1], remainder[0], remainder[1], left], s.equals(left, 0))
        });
        [[last[0], last[1]], [last[2], last[3]]]
    }

    /// Rounds an integer of any width to the nearest float.
    pub fn integer_to_float(&mut self, x: Wide, bits: u32, signed: bool, to: Float) -> Value {
        let op = if signed { Op::FromSigned } else { Op::FromUnsigned };
        let low = self.extend(x[0], bits, signed);
        let single = match (bits, to) {
            (64, Float::Double) => {
                let high = self.double(op, &[x[1]]);
                let args = [
                    high,
                    self.double_constant(2f64.powi(32)),
                    self.double(Op::FromUnsigned, &[low]),
                ];
                return self.double(Op::Fma, &args);
            }
            (_, Float::Double) => return self.double(op, &[low]),
            (64, _) => {
                let sign = if signed { self.with(Op::AShr, x[1], 31) } else { Value::ZERO };
                let size = self.wide_negate_if(x, sign);
                let zeros = self.op(Op::LeadingZeros, &[size[1]]);
                let shift = self.with(Op::UMin, zeros, 32);
                // Whatever is below the top dword only breaks ties.
                let [rest, top] = self.wide_shift(Op::Shl64, size, shift);
                let sticky = self.with(Op::UMin, rest, 1);
                let (top, all) = (self.op(Op::Or, &[top, sticky]), self.constant(32));
                let args = [self.op(Op::FromUnsigned, &[top]), self.op(Op::ISub, &[all, shift])];
                let args = [self.op(Op::Ldexp, &args), self.with(Op::And, sign, 1 << 31)];
                self.op(Op::Or, &args)
            }
            _ => self.op(op, &[low]),
        };
        // A single holds every integer exactly that does not overflow a half.
        self.convert_float(single, Float::Single, to)
    }

    /// Rounds towards zero.
    pub fn float_to_integer(&mut self, x: Value, from: Float, bits: u32, signed: bool) -> Wide {
        let op = if signed { Op::ToSigned } else { Op::ToUnsigned };
        let format =
            if bits == 64 || from == Float::Double { Float::Double } else { Float::Single };
        let x = self.convert_float(x, from, format);
        if bits < 64 {
            return [self.emit(op, Type::DWORD, &[x], format as u32), Value::UNDEF];
        }
        let (whole, scale) = (self.double(Op::Trunc, &[x]), self.double_constant(0.5f64.powi(32)));
        let scaled = self.double(Op::FMul, &[whole, scale]);
        let (high, back) =
            (self.double(Op::Floor, &[scaled]), self.double_constant(-2f64.powi(32)));
        let low = self.double(Op::Fma, &[high, back, whole]);
        [(Op::ToUnsigned, low), (op, high)]
            .map(|(op, half)| self.emit(op, Type::DWORD, &[half], DOUBLE))
    }

    /// Rounds a double towards zero, and sets the last bit if any was lost. Rounding that single to a
    /// half gives what rounding the double would.
    pub fn single_rounded_to_odd(&mut self, x: Value) -> Value {
        use float_compare::{GREATER, LESS};
        let nearest = self.convert_float(x, Float::Double, Float::Single);
        let back = self.convert_float(nearest, Float::Single, Float::Double);
        let sizes = [back, x].map(|value| self.double(Op::FAbs, &[value]));
        let [grew, is_inexact] = [GREATER, GREATER | LESS].map(|outcomes| {
            let holds = self.emit(Op::FCmp, Type::BOOL, &sizes, DOUBLE | outcomes);
            self.extend(holds, 1, false)
        });
        let cut = self.op(Op::ISub, &[nearest, grew]);
        self.op(Op::Or, &[cut, is_inexact])
    }

    pub fn double_constant(&mut self, value: f64) -> Value {
        let halves = self.wide_constant(value.to_bits());
        self.collect(&halves)
    }

    fn double(&mut self, op: Op, args: &[Value]) -> Value {
        self.emit(op, Type::PAIR, args, DOUBLE)
    }

    /// `c - a * b`.
    fn residual(&mut self, a: Value, b: Value, c: Value) -> Value {
        let negated = self.double(Op::FNeg, &[a]);
        self.double(Op::Fma, &[negated, b, c])
    }

    /// Refining turns zeros and infinities into NaNs, and for those the estimate was exact.
    fn refined_or(&mut self, refined: Value, estimate: Value) -> Value {
        let failed =
            self.emit(Op::FCmp, Type::BOOL, &[refined; 2], DOUBLE | float_compare::UNORDERED);
        let [estimate, refined] = [estimate, refined].map(|value| self.halves(value));
        let halves = self.wide_select(failed, estimate, refined);
        self.collect(&halves)
    }

    /// Within one unit in the last place, by Newton's steps from the hardware's rough reciprocal.
    pub fn double_quotient(&mut self, a: Value, b: Value) -> Value {
        let (one, rough) = (self.double_constant(1.0), self.double(Op::Rcp, &[b]));
        let mut inverse = rough;
        for _ in 0..2 {
            let error = self.residual(b, inverse, one);
            inverse = self.double(Op::Fma, &[inverse, error, inverse]);
        }
        let quotient = self.double(Op::FMul, &[a, inverse]);
        let error = self.residual(b, quotient, a);
        let refined = self.double(Op::Fma, &[error, inverse, quotient]);
        let estimate = self.double(Op::FMul, &[a, rough]);
        self.refined_or(refined, estimate)
    }

    pub fn double_root(&mut self, x: Value) -> Value {
        let (half, rough) = (self.double_constant(0.5), self.double(Op::Rsq, &[x]));
        let mut root = self.double(Op::FMul, &[x, rough]);
        let mut slope = self.double(Op::FMul, &[rough, half]);
        let error = self.residual(root, slope, half);
        [root, slope] = [root, slope].map(|value| self.double(Op::Fma, &[value, error, value]));
        let error = self.residual(root, root, x);
        let refined = self.double(Op::Fma, &[error, slope, root]);
        let estimate = self.double(Op::Sqrt, &[x]);
        self.refined_or(refined, estimate)
    }
}
