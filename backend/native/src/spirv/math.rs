//! Float arithmetic in one format, and the functions that the hardware has no instruction for.
//!
//! Each is at least as precise as Vulkan's table asks. The polynomials are from Abramowitz and
//! Stegun's *Handbook of Mathematical Functions*, section 4.4.

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, PI, TAU};

use crate::ir::float_compare::{EQUAL, GREATER, LESS};
use crate::ir::{Builder, EXACT, Float, Op, Type, Value};

pub struct Math<'a> {
    pub b: &'a mut Builder,
    pub format: Float,
    /// Products and sums must be rounded one by one.
    pub is_exact: bool,
}

impl Math<'_> {
    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        let is_kept = self.is_exact && !matches!(op, Op::FNeg | Op::FAbs);
        self.b.emit(
            op,
            self.format.ty(),
            args,
            self.format as u32 | if is_kept { EXACT } else { 0 },
        )
    }

    pub fn number(&mut self, value: f64) -> Value {
        match self.format {
            Float::Double => self.b.double_constant(value),
            Float::Single => self.b.float(value as f32),
            _ => self.b.constant(half::f16::from_f64(value).to_bits().into()),
        }
    }

    /// An operation on a float and a number.
    pub fn with(&mut self, op: Op, x: Value, number: f64) -> Value {
        let number = self.number(number);
        self.op(op, &[x, number])
    }

    pub fn mul(&mut self, a: Value, b: Value) -> Value {
        self.op(Op::FMul, &[a, b])
    }

    pub fn sub(&mut self, a: Value, b: Value) -> Value {
        self.op(Op::FSub, &[a, b])
    }

    pub fn neg(&mut self, x: Value) -> Value {
        self.op(Op::FNeg, &[x])
    }

    pub fn abs(&mut self, x: Value) -> Value {
        self.op(Op::FAbs, &[x])
    }

    /// `FNeg` or `FAbs` as a shader's own instruction, which its denormal mode applies to.
    pub fn flushing(&mut self, op: Op, x: Value) -> Value {
        let signed = self.op(op, &[x]);
        self.b.flushed(signed, self.format)
    }

    /// `a * b + c`, fused wherever that is allowed, so that it is the same in every pipeline.
    pub fn mad(&mut self, a: Value, b: Value, c: Value) -> Value {
        if self.is_exact {
            let product = self.mul(a, b);
            return self.op(Op::FAdd, &[product, c]);
        }
        self.op(Op::Fma, &[a, b, c])
    }

    /// `c - a * b`.
    pub fn less_product(&mut self, c: Value, a: Value, b: Value) -> Value {
        let negated = self.neg(a);
        self.mad(negated, b, c)
    }

    pub fn dot(&mut self, pairs: impl IntoIterator<Item = (Value, Value)>) -> Value {
        let term = |sum: Option<Value>, (a, b)| match sum {
            Some(sum) => Some(self.mad(a, b, sum)),
            None => Some(self.mul(a, b)),
        };
        pairs.into_iter().fold(None, term).unwrap_or(Value::UNDEF)
    }

    pub fn div(&mut self, a: Value, b: Value) -> Value {
        if self.format == Float::Double {
            return self.b.double_quotient(a, b);
        }
        let inverse = self.op(Op::Rcp, &[b]);
        self.mul(a, inverse)
    }

    pub fn inverse(&mut self, x: Value) -> Value {
        let one = self.number(1.0);
        self.div(one, x)
    }

    pub fn sqrt(&mut self, x: Value) -> Value {
        if self.format == Float::Double { self.b.double_root(x) } else { self.op(Op::Sqrt, &[x]) }
    }

    pub fn inverse_sqrt(&mut self, x: Value) -> Value {
        if self.format != Float::Double {
            return self.op(Op::Rsq, &[x]);
        }
        let root = self.sqrt(x);
        self.inverse(root)
    }

    /// `outcomes` are those of [`crate::ir::float_compare`].
    pub fn compare(&mut self, outcomes: u32, a: Value, b: Value) -> Value {
        self.b.emit(Op::FCmp, Type::BOOL, &[a, b], self.format as u32 | outcomes)
    }

    pub fn compare_with(&mut self, outcomes: u32, x: Value, number: f64) -> Value {
        let number = self.number(number);
        self.compare(outcomes, x, number)
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        if self.format != Float::Double {
            return self.b.op(Op::Select, &[condition, a, b]);
        }
        let [a, b] = [a, b].map(|value| self.b.halves(value));
        let halves = self.b.wide_select(condition, a, b);
        self.b.collect(&halves)
    }

    pub fn clamp(&mut self, x: Value, low: Value, high: Value) -> Value {
        let raised = self.op(Op::FMax, &[x, low]);
        self.op(Op::FMin, &[raised, high])
    }

    pub fn clamp_between(&mut self, x: Value, bounds: [f64; 2]) -> Value {
        let [low, high] = bounds.map(|bound| self.number(bound));
        self.clamp(x, low, high)
    }

    /// Of singles.
    pub fn copy_sign(&mut self, size: Value, sign: Value) -> Value {
        let mask = self.b.constant(i32::MAX as u32);
        self.b.op(Op::BitSelect, &[mask, size, sign])
    }

    pub fn sign(&mut self, x: Value) -> Value {
        let [one, minus_one] = [1.0, -1.0].map(|number| self.number(number));
        let is_positive = self.compare_with(GREATER, x, 0.0);
        let limited = self.select(is_positive, one, x);
        let is_negative = self.compare_with(LESS, limited, 0.0);
        self.select(is_negative, minus_one, limited)
    }

    /// `rounding` is `Floor` or `Trunc`.
    pub fn remainder(&mut self, a: Value, b: Value, rounding: Op) -> Value {
        let quotient = self.div(a, b);
        let whole = self.op(rounding, &[quotient]);
        self.less_product(a, whole, b)
    }

    /// Exact at both ends.
    pub fn mix(&mut self, x: Value, y: Value, share: Value) -> Value {
        if let [Some(_), Some(_)] = [x, y].map(|end| self.b.shader.constant(end)) {
            let span = self.sub(y, x);
            return self.mad(share, span, x);
        }
        let rest = self.less_product(x, share, x);
        self.mad(share, y, rest)
    }

    pub fn smooth_step(&mut self, low: Value, high: Value, x: Value) -> Value {
        let (above, span) = (self.sub(x, low), self.sub(high, low));
        let share = self.div(above, span);
        let share = self.clamp_between(share, [0.0, 1.0]);
        let (square, slope) = (self.mul(share, share), self.polynomial(share, &[3.0, -2.0]));
        self.mul(square, slope)
    }

    /// The constant term comes first.
    fn polynomial(&mut self, x: Value, coefficients: &[f64]) -> Value {
        let highest = self.number(coefficients[coefficients.len() - 1]);
        coefficients.iter().rev().skip(1).fold(highest, |sum, &coefficient| {
            let coefficient = self.number(coefficient);
            self.mad(sum, x, coefficient)
        })
    }

    /// `op` is `Sin` or `Cos`.
    pub fn circular(&mut self, op: Op, radians: Value) -> Value {
        let turns = self.with(Op::FMul, radians, TAU.recip());
        self.op(op, &[turns])
    }

    pub fn exp(&mut self, x: Value) -> Value {
        let exponent = self.with(Op::FMul, x, LOG2_E);
        self.op(Op::Exp2, &[exponent])
    }

    pub fn log(&mut self, x: Value) -> Value {
        let binary = self.op(Op::Log2, &[x]);
        self.with(Op::FMul, binary, LN_2)
    }

    /// Of singles. Vulkan leaves `pow(0, 0)` open, and shaders count on 1.
    pub fn pow(&mut self, x: Value, y: Value) -> Value {
        let logarithm = self.op(Op::Log2, &[x]);
        let is_plain = self
            .b
            .shader
            .constant(y)
            .or(self.b.shader.constant(logarithm))
            .is_some_and(|bits| bits << 1 != 0);
        let exponent = self.op(if is_plain { Op::FMul } else { Op::MulLegacy }, &[logarithm, y]);
        self.op(Op::Exp2, &[exponent])
    }

    /// Of singles.
    pub fn atan2(&mut self, y: Value, x: Value) -> Value {
        let (height, width) = (self.abs(y), self.abs(x));
        let (smaller, larger) =
            (self.op(Op::FMin, &[height, width]), self.op(Op::FMax, &[height, width]));
        // The origin gets an angle of zero, where a plain product would give a NaN.
        let inverse = self.op(Op::Rcp, &[larger]);
        let slope = self.op(Op::MulLegacy, &[smaller, inverse]);
        let square = self.mul(slope, slope);
        let ratio =
            self.polynomial(square, &[0.999_866, -0.330_299_5, 0.180_141, -0.085_133, 0.020_835_1]);
        let mut angle = self.mul(slope, ratio);
        let mirrors = [
            (self.compare(GREATER, height, width), FRAC_PI_2),
            (self.compare_with(LESS, x, 0.0), PI),
        ];
        for (is_mirrored, axis) in mirrors {
            let axis = self.number(axis);
            let mirrored = self.sub(axis, angle);
            angle = self.select(is_mirrored, mirrored, angle);
        }
        self.copy_sign(angle, y)
    }

    pub fn asin(&mut self, x: Value) -> Value {
        let one = self.number(1.0);
        let square = self.less_product(one, x, x);
        let cosine = self.sqrt(square);
        let cosine = self.abs(cosine);
        self.atan2(x, cosine)
    }

    pub fn acos(&mut self, x: Value) -> Value {
        let (size, one, half_turn) = (self.abs(x), self.number(1.0), self.number(PI));
        let ratio = self.polynomial(size, &[1.570_728_8, -0.212_114_4, 0.074_261, -0.018_729_3]);
        let gap = self.sub(one, size);
        let root = self.sqrt(gap);
        let angle = self.mul(root, ratio);
        let (mirrored, is_positive) =
            (self.sub(half_turn, angle), self.compare_with(GREATER | EQUAL, x, 0.0));
        self.select(is_positive, angle, mirrored)
    }

    /// `FSub` gives the hyperbolic sine, and `FAdd` the cosine.
    pub fn hyperbolic(&mut self, op: Op, x: Value) -> Value {
        let both = [x, self.neg(x)].map(|exponent| self.exp(exponent));
        let twice = self.op(op, &both);
        self.with(Op::FMul, twice, 0.5)
    }

    pub fn tanh(&mut self, x: Value) -> Value {
        // Beyond this the result is 1, and the exponential would overflow.
        let limited = self.with(Op::FMin, x, 10.0);
        let twice = self.with(Op::FMul, limited, 2.0);
        let power = self.exp(twice);
        let [less, more] = [-1.0, 1.0].map(|one| self.with(Op::FAdd, power, one));
        self.div(less, more)
    }

    /// `log(x + sqrt(x * x + offset))`.
    pub fn area(&mut self, x: Value, offset: f64) -> Value {
        let offset = self.number(offset);
        let square = self.mad(x, x, offset);
        let root = self.sqrt(square);
        let sum = self.op(Op::FAdd, &[x, root]);
        self.log(sum)
    }

    pub fn atanh(&mut self, x: Value) -> Value {
        let one = self.number(1.0);
        let (more, less) = (self.op(Op::FAdd, &[one, x]), self.sub(one, x));
        let ratio = self.div(more, less);
        let twice = self.log(ratio);
        self.with(Op::FMul, twice, 0.5)
    }

    /// Of the square matrix `all` with `size` rows, without the rows and columns that the masks lack.
    pub fn determinant(&mut self, all: &[Value], size: usize, [columns, rows]: [u32; 2]) -> Value {
        let column = columns.trailing_zeros() as usize;
        if columns.count_ones() == 1 {
            return all[column * size + rows.trailing_zeros() as usize];
        }
        let mut terms = Vec::new();
        for row in (0..size).filter(|row| rows >> row & 1 != 0) {
            let minor = self.determinant(all, size, [columns & !(1 << column), rows & !(1 << row)]);
            let own = all[column * size + row];
            terms.push((if terms.len() % 2 == 0 { own } else { self.neg(own) }, minor));
        }
        self.dot(terms)
    }
}
