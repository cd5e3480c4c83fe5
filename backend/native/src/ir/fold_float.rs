//! Simplifies float instructions as they are built.
//!
//! Without relaxed floats, a rule must give the same result for every input.

use half::f16;

use super::{Builder, CLAMP, EXACT, Float, Op, Type, Value, float_compare};

const ONE: u32 = 1f32.to_bits();
const MINUS_ONE: u32 = (-1f32).to_bits();

/// Declines where a denormal or a NaN is involved, since those depend on the shader's mode.
pub(super) fn evaluate_float(op: Op, imm: u32, args: [u32; 3]) -> Option<u32> {
    let format = Float::of(imm);
    let is_plain = |x: &f32| !(x.is_nan() || x.is_subnormal());
    let to_half = |x: f32| {
        let half = f16::from_f32(x);
        (half.is_normal() || x == 0.0).then_some(u32::from(half.to_bits()))
    };
    let (sign, from_half) = match format {
        _ if imm & CLAMP != 0 => return None,
        Float::Single => (1 << 31, false),
        Float::Half => (1 << 15, op != Op::FromSingle),
        Float::Halves | Float::Double => return None,
    };
    let read = |index: usize| match f16::from_bits(args[index] as u16) {
        half if from_half => (half.is_normal() || half == f16::ZERO).then(|| half.to_f32()),
        _ => Some(f32::from_bits(args[index])).filter(is_plain),
    };
    let result = match op {
        Op::FNeg => return Some(args[0] ^ sign),
        Op::FAbs => return Some(args[0] & !sign),
        Op::FromSigned => args[0] as i32 as f32,
        Op::FromUnsigned => args[0] as f32,
        Op::ToSigned => return Some(read(0)? as i32 as u32),
        Op::ToUnsigned => return Some(read(0)? as u32),
        Op::ToSingle => return Some(read(0)?.to_bits()),
        Op::FromSingle => read(0)?,
        Op::PackHalves => {
            let exact = |x: f32| to_half(x).filter(|_| f16::from_f32(x).to_f32() == x);
            return Some(exact(read(0)?)? | exact(read(1)?)? << 16);
        }
        Op::FCmp => {
            let outcomes = [float_compare::LESS, float_compare::EQUAL, float_compare::GREATER];
            let outcome = outcomes[(read(0)?.partial_cmp(&read(1)?)? as i32 + 1) as usize];
            return Some((imm & outcome != 0).into());
        }
        Op::FAdd => read(0)? + read(1)?,
        Op::FSub => read(0)? - read(1)?,
        Op::FMul => read(0)? * read(1)?,
        Op::Fma if !from_half => read(0)?.mul_add(read(1)?, read(2)?),
        Op::FMin => std::cmp::min_by(read(0)?, read(1)?, f32::total_cmp),
        Op::FMax => std::cmp::max_by(read(0)?, read(1)?, f32::total_cmp),
        Op::Floor => read(0)?.floor(),
        Op::Ceil => read(0)?.ceil(),
        Op::Trunc => read(0)?.trunc(),
        Op::Round => read(0)?.round_ties_even(),
        Op::Fract => Some(read(0)? - read(0)?.floor()).filter(|fraction| *fraction < 1.0)?,
        Op::Rcp => read(0)?.recip(),
        Op::Sqrt => read(0)?.sqrt(),
        Op::Rsq => f64::from(read(0)?).sqrt().recip() as f32,
        // The system's own functions differ between machines, and the code must not.
        Op::Exp2 => libm::exp2f(read(0)?),
        Op::Log2 => libm::log2f(read(0)?),
        Op::Sin => libm::sin(f64::from(read(0)?).fract() * std::f64::consts::TAU) as f32,
        Op::Cos => libm::cos(f64::from(read(0)?).fract() * std::f64::consts::TAU) as f32,
        _ => return None,
    };
    let result = Some(result).filter(is_plain)?;
    if format == Float::Half { to_half(result) } else { Some(result.to_bits()) }
}

impl Builder {
    pub(super) fn fold_float(
        &mut self,
        op: Op,
        ty: Type,
        args: &[Value],
        imm: u32,
        constants: [Option<u32>; 3],
    ) -> Option<Value> {
        if self.shader.interface.must_flush
            && let Some(args) = self.without_flushes(op, args, imm)
        {
            return Some(self.emit(op, ty, &args, imm));
        }
        let (format, a) = (Float::of(imm), args[0]);
        let has_format = Float::of(self.shader[a].imm) == format;
        let inner = |op| self.shader.matches(a, op).filter(|_| has_format);
        let is_relaxed = self.shader.interface.relaxed_floats && imm & (EXACT | CLAMP) == 0;
        match (op, constants[1]) {
            (Op::FNeg, _) => inner(Op::FNeg).map(|[original]| original),
            (Op::FAbs, _) => {
                let [original] = inner(Op::FNeg).or(inner(Op::FAbs))?;
                Some(self.emit(op, ty, &[original], imm))
            }
            // A single holds every half, and not every double.
            (Op::FromSingle, _) if is_relaxed && format == Float::Half => {
                inner(Op::ToSingle).map(|[original]| self.flushed(original, format))
            }
            _ if format != Float::Single => None,
            (Op::FMul, Some(ONE)) => Some(self.flushed(a, format)),
            (Op::FMin | Op::FMax, _) if is_relaxed && args[1] == a => Some(self.flushed(a, format)),
            (Op::Floor | Op::Ceil | Op::Trunc | Op::Round, _) if self.is_whole(a) => Some(a),
            (Op::ToSigned | Op::ToUnsigned, _) if let Some([x]) = inner(Op::Trunc) => {
                Some(self.emit(op, ty, &[x], imm))
            }
            _ if let Some(pushed) = self.push_into_choice(op, ty, args, imm, constants) => {
                Some(pushed)
            }
            _ if is_relaxed => {
                let folded = self.fold_relaxed(op, args, imm, constants)?;
                Some(self.flushed(folded, format))
            }
            _ => None,
        }
    }

    /// Makes a denormal zero where the shader demands it, unless arithmetic has done so already.
    pub fn flushed(&mut self, x: Value, format: Float) -> Value {
        use Op::*;
        let inst = self.shader[x];
        let is_arithmetic = matches!(inst.op, FAdd | FSub | FMul | Fma | FMin | FMax | Rsq | Sqrt);
        if !self.shader.interface.must_flush || is_arithmetic && Float::of(inst.imm) == format {
            return x;
        }
        self.emit(FMax, format.ty(), &[x, x], format as u32 | EXACT)
    }

    /// Arithmetic flushes its own arguments. `None` if `flushed` made none of these.
    fn without_flushes(&self, op: Op, args: &[Value], imm: u32) -> Option<Vec<Value>> {
        let flush = Float::of(imm) as u32 | EXACT;
        let bare = |(&arg, &letter): (&Value, &u8)| match self.shader.matches(arg, Op::FMax) {
            Some([x, y]) if x == y && letter == b'f' && self.shader[arg].imm == flush => x,
            _ => arg,
        };
        let bare: Vec<_> = args.iter().zip(op.signature()).map(bare).collect();
        (bare != args && !matches!(op, Op::FNeg | Op::FAbs | Op::FClass)).then_some(bare)
    }

    fn is_whole(&self, value: Value) -> bool {
        use Op::*;
        let inst = self.shader[value];
        matches!(inst.op, Floor | Ceil | Trunc | Round | FromSigned | FromUnsigned)
            && Float::of(inst.imm) == Float::Single
    }

    /// An operation on constants and a choice of two constants is a choice of two results.
    fn push_into_choice(
        &mut self,
        op: Op,
        ty: Type,
        args: &[Value],
        imm: u32,
        constants: [Option<u32>; 3],
    ) -> Option<Value> {
        let [condition, x, y] = self.shader.matches(args[0], Op::Select)?;
        let result = |arm| {
            evaluate_float(op, imm, [self.shader.constant(arm)?, constants[1]?, constants[2]?])
        };
        let arms = [result(x)?, result(y)?].map(|bits| self.typed_constant(ty, bits));
        Some(self.op(Op::Select, &[condition, arms[0], arms[1]]))
    }

    /// Rules for singles that ignore zero's sign, infinities, NaNs and the last bit.
    fn fold_relaxed(
        &mut self,
        op: Op,
        args: &[Value],
        imm: u32,
        constants: [Option<u32>; 3],
    ) -> Option<Value> {
        let [_, second, third] =
            constants.map(|bits| bits.map(|bits| if bits << 1 == 0 { 0 } else { bits }));
        let a = args[0];
        let plain = |op| self.shader.matches::<1>(a, op).filter(|_| self.shader[a].imm == 0);
        Some(match (op, args, second) {
            (Op::FAdd | Op::FSub, _, Some(0)) => a,
            (Op::FSub, &[Value::ZERO, b], _) => self.op(Op::FNeg, &[b]),
            (Op::FSub, &[_, b], None) if a == b => Value::ZERO,
            (Op::FSub, _, Some(bits)) => self.with(Op::FAdd, a, bits ^ 1 << 31),
            (Op::FMul, _, Some(0)) => Value::ZERO,
            (Op::FMul, _, Some(MINUS_ONE)) => self.op(Op::FNeg, &[a]),
            (Op::FMul, _, Some(bits)) if let Some([x]) = plain(Op::FNeg) => {
                self.with(Op::FMul, x, bits ^ 1 << 31)
            }
            (Op::FMul, _, Some(bits)) => {
                let [x, first] = self.shader.matches(a, op).filter(|_| self.shader[a].imm == 0)?;
                let product = evaluate_float(op, imm, [self.shader.constant(first)?, bits, 0]);
                self.with(op, x, product.filter(|&bits| f32::from_bits(bits).is_normal())?)
            }
            (Op::Fma, &[_, _, c], Some(0)) => c,
            (Op::Fma, &[_, b, c], _)
                if third == Some(0)
                    || matches!(second, Some(ONE | MINUS_ONE))
                    || constants[0].and(second).is_some() =>
            {
                let product = self.op(Op::FMul, &[a, b]);
                self.op(Op::FAdd, &[product, c])
            }
            (Op::Rcp, ..) if let Some([x]) = plain(Op::Rcp) => x,
            (Op::Rcp, ..) if let Some([x]) = plain(Op::Sqrt) => self.op(Op::Rsq, &[x]),
            (Op::Rcp, ..) if let Some([x]) = plain(Op::Rsq) => self.op(Op::Sqrt, &[x]),
            (Op::Log2, ..) => plain(Op::Exp2)?[0],
            (Op::Exp2, ..) => self.small_power(a)?,
            _ => return None,
        })
    }

    /// `exp2(log2(x) * n)`, for the few `n` that products do better.
    fn small_power(&mut self, exponent: Value) -> Option<Value> {
        let (logarithm, power) = match self.shader.matches(exponent, Op::FMul) {
            Some([logarithm, power]) => (logarithm, f32::from_bits(self.shader.constant(power)?)),
            None => (exponent, 1.0),
        };
        let [x] = self.shader.matches(logarithm, Op::Log2)?;
        if power == 0.5 {
            return Some(self.op(Op::Sqrt, &[x]));
        }
        let power = (1..=5u32).chain([8]).find(|&whole| whole as f32 == power)?;
        let mut result = x;
        for bit in (0..power.ilog2()).rev() {
            result = self.op(Op::FMul, &[result, result]);
            if power >> bit & 1 != 0 {
                result = self.op(Op::FMul, &[result, x]);
            }
        }
        Some(result)
    }
}
