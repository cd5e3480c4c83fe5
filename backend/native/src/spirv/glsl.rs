//! The GLSL.std.450 instructions.

use spirv::GlslStd450Op as Glsl;

use super::Translator;
use super::math::Math;
use super::module::{Id, malformed};
use super::types::TypeId;
use super::values::{Operand, require};
use crate::Result;
use crate::ir::float_compare::LESS;
use crate::ir::{Compare, Float, Op, Type, Value, narrow};

fn wrong(op: Glsl) -> wavesmith_core::Error {
    malformed(format_args!("{op:?} has the wrong operands"))
}

/// The functions of one float that are computed in single precision.
fn transcendental(op: Glsl) -> Option<fn(&mut Math<'_>, Value) -> Value> {
    Some(match op {
        Glsl::Sin => |m, x| m.circular(Op::Sin, x),
        Glsl::Cos => |m, x| m.circular(Op::Cos, x),
        Glsl::Tan => |m, x| {
            let [sine, cosine] = [Op::Sin, Op::Cos].map(|op| m.circular(op, x));
            m.div(sine, cosine)
        },
        Glsl::Asin => |m, x| m.asin(x),
        Glsl::Acos => |m, x| m.acos(x),
        Glsl::Atan => |m, x| {
            let one = m.number(1.0);
            m.atan2(x, one)
        },
        Glsl::Sinh => |m, x| m.hyperbolic(Op::FSub, x),
        Glsl::Cosh => |m, x| m.hyperbolic(Op::FAdd, x),
        Glsl::Tanh => |m, x| m.tanh(x),
        Glsl::Asinh => |m, x| {
            let size = m.abs(x);
            let area = m.area(size, 1.0);
            m.copy_sign(area, x)
        },
        Glsl::Acosh => |m, x| m.area(x, -1.0),
        Glsl::Atanh => |m, x| m.atanh(x),
        Glsl::Exp => |m, x| m.exp(x),
        Glsl::Log => |m, x| m.log(x),
        Glsl::Exp2 => |m, x| m.op(Op::Exp2, &[x]),
        Glsl::Log2 => |m, x| m.op(Op::Log2, &[x]),
        _ => return None,
    })
}

/// Those that keep their format.
fn elementary(op: Glsl) -> Option<fn(&mut Math<'_>, Value) -> Value> {
    Some(match op {
        Glsl::Round | Glsl::RoundEven => |m, x| m.op(Op::Round, &[x]),
        Glsl::Trunc => |m, x| m.op(Op::Trunc, &[x]),
        Glsl::Floor => |m, x| m.op(Op::Floor, &[x]),
        Glsl::Ceil => |m, x| m.op(Op::Ceil, &[x]),
        Glsl::Fract => |m, x| m.op(Op::Fract, &[x]),
        Glsl::FAbs => |m, x| m.flushing(Op::FAbs, x),
        Glsl::FSign => |m, x| m.sign(x),
        Glsl::Sqrt => |m, x| m.sqrt(x),
        Glsl::InverseSqrt => |m, x| m.inverse_sqrt(x),
        Glsl::Radians => |m, x| m.with(Op::FMul, x, 1f64.to_radians()),
        Glsl::Degrees => |m, x| m.with(Op::FMul, x, 1f64.to_degrees()),
        _ => return None,
    })
}

/// How many numbers share a dword, and whether they have a sign.
fn normalized(op: Glsl) -> Option<(u32, bool)> {
    match op {
        Glsl::PackSnorm4x8 | Glsl::UnpackSnorm4x8 => Some((4, true)),
        Glsl::PackUnorm4x8 | Glsl::UnpackUnorm4x8 => Some((4, false)),
        Glsl::PackSnorm2x16 | Glsl::UnpackSnorm2x16 => Some((2, true)),
        Glsl::PackUnorm2x16 | Glsl::UnpackUnorm2x16 => Some((2, false)),
        _ => None,
    }
}

impl Translator<'_> {
    fn in_singles<const N: usize>(
        &mut self,
        ty: TypeId,
        ids: [Id; N],
        function: impl Fn(&mut Math<'_>, [Value; N]) -> Value,
    ) -> Result<Operand> {
        self.each_real(ty, ids, |m, args| {
            let format = std::mem::replace(&mut m.format, Float::Single);
            let singles = args.map(|arg| m.b.convert_float(arg, format, Float::Single));
            let single = function(m, singles);
            m.b.convert_float(single, Float::Single, format)
        })
    }

    pub(super) fn glsl(&mut self, number: u32, ty: TypeId, args: &[Id]) -> Result<Operand> {
        let op = Glsl::from_u32(number)
            .ok_or_else(|| malformed(format_args!("GLSL.std.450 has no instruction {number}")))?;
        self.b.shader.interface.bounds_ignore_nans |=
            matches!(op, Glsl::NMin | Glsl::NMax | Glsl::NClamp);
        let bound = |t: &mut Self, op, a, b| {
            t.each_integer(ty, [a, b], |t, bits, [x, y]| t.integer(op, bits, x, y))
        };
        match (op, args) {
            (_, &[x]) if let Some(function) = elementary(op) => {
                self.each_real(ty, [x], |m, [x]| function(m, x))
            }
            (_, &[x]) if let Some(function) = transcendental(op) => {
                self.in_singles(ty, [x], |m, [x]| function(m, x))
            }
            (Glsl::Pow, &[x, y]) => self.in_singles(ty, [x, y], |m, [x, y]| m.pow(x, y)),
            (Glsl::Atan2, &[y, x]) => self.in_singles(ty, [y, x], |m, [y, x]| m.atan2(y, x)),
            (Glsl::FMin | Glsl::NMin, &[a, b]) => self.packable(Op::FMin, ty, [a, b]),
            (Glsl::FMax | Glsl::NMax, &[a, b]) => self.packable(Op::FMax, ty, [a, b]),
            (Glsl::Fma, &[a, b, c]) => self.packable(Op::Fma, ty, [a, b, c]),
            (Glsl::FClamp | Glsl::NClamp, &[x, low, high]) => {
                self.each_real(ty, [x, low, high], |m, [x, low, high]| m.clamp(x, low, high))
            }
            (Glsl::FMix, &[x, y, share]) => {
                self.each_real(ty, [x, y, share], |m, [x, y, share]| m.mix(x, y, share))
            }
            (Glsl::SmoothStep, &[low, high, x]) => {
                self.each_real(ty, [low, high, x], |m, [low, high, x]| m.smooth_step(low, high, x))
            }
            (Glsl::Step, &[edge, x]) => self.each_real(ty, [edge, x], |m, [edge, x]| {
                let (is_below, zero, one) =
                    (m.compare(LESS, x, edge), m.number(0.0), m.number(1.0));
                m.select(is_below, zero, one)
            }),
            (Glsl::UMin, &[a, b]) => bound(self, Op::UMin, a, b),
            (Glsl::SMin, &[a, b]) => bound(self, Op::SMin, a, b),
            (Glsl::UMax, &[a, b]) => bound(self, Op::UMax, a, b),
            (Glsl::SMax, &[a, b]) => bound(self, Op::SMax, a, b),
            (Glsl::UClamp | Glsl::SClamp, &[x, low, high]) => {
                self.each_integer(ty, [x, low, high], |t, bits, [x, low, high]| {
                    let [most, least] = if op == Glsl::UClamp {
                        [Op::UMax, Op::UMin]
                    } else {
                        [Op::SMax, Op::SMin]
                    };
                    let raised = t.integer(most, bits, x, low)?;
                    t.integer(least, bits, raised, high)
                })
            }
            (Glsl::SAbs, &[x]) => self.each_integer(ty, [x], |t, bits, [x]| {
                let negated = t.integer(Op::ISub, bits, [Value::ZERO; 2], x)?;
                t.integer(Op::SMax, bits, x, negated)
            }),
            (Glsl::SSign, &[x]) => self.each_integer(ty, [x], |t, bits, [x]| {
                let [low, high] = [u64::MAX, 1].map(|bits| t.b.wide_constant(bits));
                let raised = t.integer(Op::SMax, bits, x, low)?;
                t.integer(Op::SMin, bits, raised, high)
            }),
            (Glsl::FindILsb | Glsl::FindUMsb | Glsl::FindSMsb, &[x]) => {
                self.each_integer(ty, [x], |t, bits, [x]| {
                    let signed = op == Glsl::FindSMsb;
                    let found = match (op, bits) {
                        (Glsl::FindILsb, _) => {
                            let wide = t.resized(x, [bits, 64], false);
                            t.b.lowest_bit(wide)
                        }
                        (_, 64) => {
                            let sign =
                                if signed { t.b.with(Op::AShr, x[1], 31) } else { Value::ZERO };
                            let differing = x.map(|half| t.b.op(Op::Xor, &[half, sign]));
                            t.highest_bit(differing)
                        }
                        _ => {
                            let x = t.b.extend(x[0], bits, signed);
                            t.counted_from_top(
                                if signed { Op::LeadingSigns } else { Op::LeadingZeros },
                                x,
                                31,
                            )
                        }
                    };
                    Ok(t.b.widen(found, true))
                })
            }
            (Glsl::Ldexp, &[x, exponent]) => {
                let ([x, exponent], format) = (self.alike(ty, [x, exponent])?, self.format_of(ty)?);
                self.map(ty, |t, index| {
                    let bits = t.types[exponent.ty].bits;
                    let (power, x) =
                        (t.b.extend(t.component(exponent, index)[0], bits, true), t.real(x, index));
                    let scaled = t.b.ldexp(x, power, bits, format as u32);
                    Ok(t.b.split(scaled))
                })
            }
            (Glsl::Modf | Glsl::Frexp, &[x, pointer]) => {
                let pointer = self.pointer(pointer)?;
                let [first, second] = self.taken_apart(op == Glsl::Modf, [ty, pointer.ty], x)?;
                self.store(pointer, second).map(|()| first)
            }
            (Glsl::ModfStruct | Glsl::FrexpStruct, &[x]) => {
                let types = [self.types.part_of(ty, 0)?.0, self.types.part_of(ty, 1)?.0];
                let both = self.taken_apart(op == Glsl::ModfStruct, types, x)?;
                self.joined(ty, &both)
            }
            (Glsl::PackDouble2x32 | Glsl::UnpackDouble2x32, &[x]) => {
                self.value(x).and_then(|x| self.retyped(x, ty))
            }
            (Glsl::PackHalf2x16, &[x]) => {
                let (singles, _) = self.reals(x, Float::Single)?;
                let halves = [0, 1]
                    .map(|index| self.b.convert_float(singles[index], Float::Single, Float::Half));
                let packed = self.b.op(Op::Pack, &halves);
                self.of_parts(ty, &[packed])
            }
            (Glsl::UnpackHalf2x16, &[x]) => {
                let packed = self.scalar(x)?;
                self.map_reals(ty, |m, index| {
                    let half = m.b.with(Op::LShr, packed, 16 * index as u32);
                    m.b.convert_float(half, Float::Half, Float::Single)
                })
            }
            (_, &[x]) if let Some((count, signed)) = normalized(op) => {
                self.normalized(ty, x, count, signed)
            }
            (
                Glsl::InterpolateAtCentroid | Glsl::InterpolateAtSample | Glsl::InterpolateAtOffset,
                &[pointer, ref at @ ..],
            ) => self.interpolate_at(op, pointer, at).and_then(|value| self.retyped(value, ty)),
            _ => self.geometric(op, ty, args),
        }
    }

    /// `top` less a count of leading bits, or -1 if `op` finds no end to them.
    fn counted_from_top(&mut self, op: Op, x: Value, top: u32) -> Value {
        let (leading, none) = (self.b.op(op, &[x]), self.b.constant(u32::MAX));
        let (position, is_missing) =
            (self.b.with(Op::Xor, leading, top), self.b.compare(Compare::Eq, leading, none));
        self.b.op(Op::Select, &[is_missing, leading, position])
    }

    pub(super) fn highest_bit(&mut self, [low, high]: [Value; 2]) -> Value {
        let both = [
            self.counted_from_top(Op::LeadingZeros, low, 31),
            self.counted_from_top(Op::LeadingZeros, high, 63),
        ];
        if high == Value::ZERO { both[0] } else { self.b.op(Op::SMax, &both) }
    }

    /// A fraction and a whole number, or else a mantissa and an exponent.
    fn taken_apart(&mut self, is_modf: bool, types: [TypeId; 2], x: Id) -> Result<[Operand; 2]> {
        if is_modf {
            let fraction = self.each_real(types[0], [x], |m, [x]| {
                let whole = m.op(Op::Trunc, &[x]);
                m.sub(x, whole)
            })?;
            return Ok([fraction, self.each_real(types[1], [x], |m, [x]| m.op(Op::Trunc, &[x]))?]);
        }
        let mantissa = self.each_real(types[0], [x], |m, [x]| m.op(Op::Mantissa, &[x]))?;
        let (x, format) = (self.numbers(x)?, self.format_of(types[0])?);
        let exponent = self.map(types[1], |t, index| {
            let x = t.real(x, index);
            let exponent = t.b.emit(Op::Exponent, Type::DWORD, &[x], format as u32);
            Ok(t.resized(narrow(exponent), [t.types[types[0]].bits.min(32), 64], true))
        })?;
        Ok([mantissa, exponent])
    }

    fn normalized(&mut self, ty: TypeId, x: Id, count: u32, signed: bool) -> Result<Operand> {
        let bits = 32 / count;
        let scale = f64::from((1u32 << (bits - u32::from(signed))) - 1);
        if self.types[ty].is_float {
            let packed = self.scalar(x)?;
            return self.map_reals(ty, |m, index| {
                let field = m.b.field(
                    if signed { Op::SBfe } else { Op::UBfe },
                    packed,
                    bits * index as u32,
                    bits,
                );
                let whole =
                    m.b.op(if signed { Op::FromSigned } else { Op::FromUnsigned }, &[field]);
                let scaled = m.with(Op::FMul, whole, scale.recip());
                if signed { m.with(Op::FMax, scaled, -1.0) } else { scaled }
            });
        }
        let (reals, _) = self.reals(x, Float::Single)?;
        let packed = if count == 2 {
            self.b.op(if signed { Op::PackSnorm } else { Op::PackUnorm }, &reals[..2])
        } else {
            let mut m = self.math(Float::Single);
            let bytes = [0, 1, 2, 3].map(|index| {
                let limited = m.clamp_between(reals[index], [if signed { -1.0 } else { 0.0 }, 1.0]);
                let scaled = m.with(Op::FMul, limited, scale);
                let rounded = m.op(Op::Round, &[scaled]);
                m.b.op(Op::ToSigned, &[rounded])
            });
            self.b.join(&bytes, 8)
        };
        self.of_parts(ty, &[packed])
    }

    /// The functions of whole vectors and matrices.
    fn geometric(&mut self, op: Glsl, ty: TypeId, ids: &[Id]) -> Result<Operand> {
        let format = self.format_of(ty)?;
        let (mut all, mut count) = ([[Value::UNDEF; 16]; 3], 0);
        for (index, &id) in ids.iter().take(3).enumerate().rev() {
            (all[index], count) = self.reals(id, format)?;
        }
        let ([mut a, b, c], size, mut m) = (all, count.isqrt(), self.math(format));
        let dot = |m: &mut Math<'_>, x: [Value; 16], y: [Value; 16]| {
            m.dot(x.into_iter().zip(y).take(count))
        };
        let every = (1 << size) - 1;
        match (op, ids.len()) {
            (Glsl::Length, 1) | (Glsl::Distance, 2) => {
                (0..count)
                    .filter(|_| op == Glsl::Distance)
                    .for_each(|index| a[index] = m.sub(a[index], b[index]));
                let square = dot(&mut m, a, a);
                self.map_reals(ty, |m, _| {
                    if count == 1 { m.flushing(Op::FAbs, a[0]) } else { m.sqrt(square) }
                })
            }
            (Glsl::Normalize, 1) => {
                let square = dot(&mut m, a, a);
                let scale = m.inverse_sqrt(square);
                self.map_reals(ty, |m, index| m.mul(a[index], scale))
            }
            (Glsl::Cross, 2) => self.map_reals(ty, |m, index| {
                let [next, last] = [1, 2].map(|step| (index + step) % 3);
                let forward = m.mul(a[next], b[last]);
                m.less_product(forward, a[last], b[next])
            }),
            (Glsl::FaceForward, 3) => {
                let cosine = dot(&mut m, c, b);
                let faces = m.compare_with(LESS, cosine, 0.0);
                self.map_reals(ty, |m, index| {
                    let turned = m.neg(a[index]);
                    let chosen = m.select(faces, a[index], turned);
                    m.b.flushed(chosen, format)
                })
            }
            (Glsl::Reflect, 2) => {
                let cosine = dot(&mut m, b, a);
                let twice = m.with(Op::FMul, cosine, 2.0);
                self.map_reals(ty, |m, index| m.less_product(a[index], twice, b[index]))
            }
            (Glsl::Refract, 3) => {
                let (cosine, ratio, one, zero) =
                    (dot(&mut m, b, a), c[0], m.number(1.0), m.number(0.0));
                let (sine_squared, ratio_squared) =
                    (m.less_product(one, cosine, cosine), m.mul(ratio, ratio));
                let square = m.less_product(one, ratio_squared, sine_squared);
                let (root, is_trapped) = (m.sqrt(square), m.compare_with(LESS, square, 0.0));
                let along_normal = m.mad(ratio, cosine, root);
                self.map_reals(ty, |m, index| {
                    let bent = m.mul(ratio, a[index]);
                    let refracted = m.less_product(bent, along_normal, b[index]);
                    m.select(is_trapped, zero, refracted)
                })
            }
            (Glsl::Determinant | Glsl::MatrixInverse, 1) if size >= 2 && size * size == count => {
                let determinant = m.determinant(&a, size, [every; 2]);
                if op == Glsl::Determinant {
                    return self.map_reals(ty, |_, _| determinant);
                }
                let scale = m.inverse(determinant);
                require(self.types[ty].scalars() == count)?;
                self.map_reals(ty, |m, index| {
                    let (column, row) = (index / size, index % size);
                    let minor =
                        m.determinant(&a, size, [every & !(1 << row), every & !(1 << column)]);
                    let signed = if (column + row) % 2 == 0 { minor } else { m.neg(minor) };
                    m.mul(signed, scale)
                })
            }
            _ => Err(wrong(op)),
        }
    }
}
