//! The floating-point operations of both the scalar and the vector unit.
//!
//! They compute in `f64` and round once more to their own type. That is exact for sums, products, quotients and
//! roots of narrower types; only the 32-bit fused multiply-add needs its own function.
//! Transcendentals are correctly rounded here, and approximate on a GPU.

use std::f64::consts::TAU;

use super::operation::types::*;
use super::operation::{Flag, Type};
use super::table::Table;
use crate::float16;
use crate::value::sign_extend;

pub(super) fn fill(table: &mut Table) {
    for t in [F16, F32, F64] {
        arithmetic(table, t);
        extremes(table, t);
        rounding_and_transcendentals(table, t);
    }
    multiply_adds(table);
    division(table);
    conversions(table);
    table.real("v_cubeid_f32", &[F32; 4], |x, y, z| cube(x, y, z).face);
    table.real("v_cubesc_f32", &[F32; 4], |x, y, z| cube(x, y, z).s);
    table.real("v_cubetc_f32", &[F32; 4], |x, y, z| cube(x, y, z).t);
    table.real("v_cubema_f32", &[F32; 4], |x, y, z| 2.0 * cube(x, y, z).major);
}

/// The power of two that scales a number's magnitude into 0.5..1, or 0 if there is none.
fn exponent(number: f64) -> f64 {
    if number.is_subnormal() {
        return exponent(number * 2f64.powi(64)) - 64.0;
    }
    if number.is_normal() { (number.to_bits() >> 52 & 0x7ff) as f64 - 1022.0 } else { 0.0 }
}

/// Scales in three steps, since the power itself may be out of range when the result is not.
fn scale(number: f64, power: f64) -> f64 {
    let power = power.clamp(-2200.0, 2200.0) as i32;
    number * 2f64.powi(power / 3) * 2f64.powi(power / 3) * 2f64.powi(power - power / 3 * 2)
}

fn arithmetic(table: &mut Table, t: Type) {
    let whole = if t == F16 { I16 } else { I32 };
    table.real("*_add_{}", &[t; 3], |a, b, _| a + b);
    table.real("*_sub_{}", &[t; 3], |a, b, _| a - b);
    table.real("v_subrev_{}", &[t; 3], |a, b, _| b - a);
    table.real("*_mul_{}", &[t; 3], |a, b, _| a * b);
    table.real("v_ldexp_{}", &[t, t, whole], |a, power, _| scale(a, power));
    table.real("v_frexp_mant_{}", &[t; 2], |a, _, _| scale(a, -exponent(a)));
    table.real(&format!("v_frexp_exp_{{}}_{}", t.name()), &[whole, t], |a, _, _| exponent(a));
}

/// Ignores a NaN, and puts -0 below +0.
fn min(a: f64, b: f64) -> f64 {
    if a.is_nan() || (!b.is_nan() && b.total_cmp(&a).is_lt()) { b } else { a }
}

fn max(a: f64, b: f64) -> f64 {
    -min(-a, -b)
}

fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { min(a, b) }
}

fn maximum(a: f64, b: f64) -> f64 {
    -minimum(-a, -b)
}

fn median(a: f64, b: f64, c: f64) -> f64 {
    if [a, b, c].iter().any(|n| n.is_nan()) {
        min(min(a, b), c)
    } else {
        max(min(a, b), min(max(a, b), c))
    }
}

fn extremes(table: &mut Table, t: Type) {
    table.real("*_min_{}", &[t; 3], |a, b, _| min(a, b));
    table.real("*_max_{}", &[t; 3], |a, b, _| max(a, b));
    table.real("*_minimum_{}", &[t; 3], |a, b, _| minimum(a, b));
    table.real("*_maximum_{}", &[t; 3], |a, b, _| maximum(a, b));
    table.real("v_min3_{}", &[t; 4], |a, b, c| min(min(a, b), c));
    table.real("v_max3_{}", &[t; 4], |a, b, c| max(max(a, b), c));
    table.real("v_minmax_{}", &[t; 4], |a, b, c| max(min(a, b), c));
    table.real("v_maxmin_{}", &[t; 4], |a, b, c| min(max(a, b), c));
    table.real("v_med3_{}", &[t; 4], median);
    if t == F32 {
        // These are plain selects, and unlike the other legacy operations have nothing to do with zero.
        table.real("v_min_dx9_zero_f32", &[t; 3], |a, b, _| if a < b { a } else { b });
        table.real("v_max_dx9_zero_f32", &[t; 3], |a, b, _| if a > b { a } else { b });
    }
}

/// The fractional part, kept below 1 in a type with `DIGITS` bits of precision.
fn fraction<const DIGITS: i32>(number: f64, _: f64, _: f64) -> f64 {
    minimum(number - number.floor(), 1.0 - 2f64.powi(-DIGITS))
}

fn rounding_and_transcendentals(table: &mut Table, t: Type) {
    table.real("*_floor_{}", &[t; 2], |a, _, _| a.floor());
    table.real("*_ceil_{}", &[t; 2], |a, _, _| a.ceil());
    table.real("*_trunc_{}", &[t; 2], |a, _, _| a.trunc());
    table.real("*_rndne_{}", &[t; 2], |a, _, _| a.round_ties_even());
    let fraction = match t.width {
        16 => fraction::<11>,
        32 => fraction::<24>,
        _ => fraction::<53>,
    };
    table.real("v_fract_{}", &[t; 2], fraction);
    table.real("v_rcp_{} v_rcp_iflag_{}", &[t; 2], |a, _, _| a.recip()).flushes_singles();
    table.real("v_sqrt_{}", &[t; 2], |a, _, _| a.sqrt()).flushes_singles();
    table.real("v_rsq_{}", &[t; 2], |a, _, _| a.sqrt().recip()).flushes_singles();
    table.real("v_exp_{}", &[t; 2], |a, _, _| a.exp2()).flushes_singles();
    table.real("v_log_{}", &[t; 2], |a, _, _| a.log2()).flushes_singles();
    // The angle is in whole turns.
    table.real("v_sin_{}", &[t; 2], |a, _, _| (a.fract() * TAU).sin());
    table.real("v_cos_{}", &[t; 2], |a, _, _| (a.fract() * TAU).cos());
}

fn fused(a: f64, b: f64, c: f64) -> f64 {
    (a as f32).mul_add(b as f32, c as f32).into()
}

/// Rounds the product, and flushes denormals whatever the mode says.
fn unfused(a: f64, b: f64, c: f64) -> f64 {
    let flush = |number: f32| if number.is_subnormal() { 0f32.copysign(number) } else { number };
    flush(flush(flush(a as f32) * flush(b as f32)) + flush(c as f32)).into()
}

fn multiply_adds(table: &mut Table) {
    // The forms with a constant print it in its place among the three sources.
    for (t, function) in
        [(F16, f64::mul_add as fn(f64, f64, f64) -> f64), (F32, fused), (F64, f64::mul_add)]
    {
        table.real("v_fma_{} *_fmaak_{} *_fmamk_{} v_div_fmas_{}", &[t; 4], function);
        table.real("*_fmac_{}", &[t; 4], function).accumulates();
    }
    let unfused_half = |a: f64, b: f64, c: f64| F16.to_real(F16.encode(a * b)) + c;
    for (t, function) in [(F16, unfused_half as fn(f64, f64, f64) -> f64), (F32, unfused)] {
        table.real("v_mad_{} v_madak_{} v_madmk_{}", &[t; 4], function);
        table.real("v_mac_{}", &[t; 4], function).accumulates();
    }
    let zero_wins = |a, b, c| if a == 0.0 || b == 0.0 { c } else { fused(a, b, c) };
    table.real(
        "v_mul_dx9_zero_f32",
        &[F32; 3],
        |a, b, _| if a == 0.0 || b == 0.0 { 0.0 } else { a * b },
    );
    table.real("v_fma_dx9_zero_f32", &[F32; 4], zero_wins);
    table.real("v_fmac_dx9_zero_f32", &[F32; 4], zero_wins).accumulates();
}

/// Trusts the refined `quotient` unless the operands are beyond 2 to the power of `SAFE` either way.
fn fix_quotient<const SAFE: i32>(quotient: f64, denominator: f64, numerator: f64) -> f64 {
    let is_tame = |number: f64| number.is_normal() && exponent(number).abs() < f64::from(SAFE);
    let exact = numerator / denominator;
    if is_tame(denominator) && is_tame(numerator) { quotient.copysign(exact) } else { exact }
}

/// A GPU rescales extreme operands of a division. Here nothing is scaled, and the last step divides those exactly.
fn division(table: &mut Table) {
    for t in [F32, F64] {
        table.real("v_div_scale_{}", &[t; 4], |chosen, _, _| chosen).flag(Flag::Overflow);
    }
    table.real("v_div_fixup_f16 v_div_fixup_dx9_zero_f16", &[F16; 4], fix_quotient::<20>);
    table.real("v_div_fixup_f32", &[F32; 4], fix_quotient::<48>);
    table.real("v_div_fixup_f64", &[F64; 4], fix_quotient::<384>);
}

fn conversions(table: &mut Table) {
    for (a, b) in [
        (F32, I32),
        (F32, U32),
        (F32, F16),
        (F32, F64),
        (F64, I32),
        (F64, U32),
        (F16, I16),
        (F16, U16),
    ] {
        for (to, from) in [(a, b), (b, a)] {
            table.real(&format!("*_cvt_{{}}_{}", from.name()), &[to, from], |number, _, _| number);
        }
    }
    table.real("v_cvt_floor_i32_f32 v_cvt_flr_i32_f32", &[I32, F32], |a, _, _| a.floor());
    table.real("v_cvt_nearest_i32_f32 v_cvt_rpi_i32_f32", &[I32, F32], |a, _, _| (a + 0.5).floor());
    table.real("v_cvt_off_f32_i4", &[F32, control(4)], |a, _, _| {
        sign_extend(a as u64, 4) as f64 / 16.0
    });
    // `ports::implied_shift` moves the byte or half that these name into place.
    table.real(
        "v_cvt_f32_ubyte0 v_cvt_f32_ubyte1 v_cvt_f32_ubyte2 v_cvt_f32_ubyte3",
        &[F32, U8],
        |a, _, _| a,
    );
    table.real("s_cvt_hi_f32_f16", &[F32, F16], |a, _, _| a);

    table.packing("*_cvt_pk_rtz_f16_f32", &[B32, F32, F32], float16::toward_zero);
    table.packing("v_pack_b32_f16", &[B32, F16, F16], float16::nearest);
    for t in [F16, F32] {
        let (unsigned, signed) =
            (format!("v_cvt_pk_norm_u16_{}", t.name()), format!("v_cvt_pk_norm_i16_{}", t.name()));
        table.packing(&unsigned, &[B32, t, t], |a| {
            (a.clamp(0.0, 1.0) * 65535.0).round_ties_even() as u64
        });
        table.packing(&signed, &[B32, t, t], |a| {
            (a.clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i64 as u64
        });
    }
}

struct CubePoint {
    face: f64,
    s: f64,
    t: f64,
    major: f64,
}

/// Projects a direction on a cube. Ties go to z, then to y.
fn cube(x: f64, y: f64, z: f64) -> CubePoint {
    let (major, faces) = if z.abs() >= x.abs() && z.abs() >= y.abs() {
        (z, [(4.0, x, -y), (5.0, -x, -y)])
    } else if y.abs() >= x.abs() {
        (y, [(2.0, x, z), (3.0, x, -z)])
    } else {
        (x, [(0.0, -z, -y), (1.0, z, -y)])
    };
    let (face, s, t) = faces[usize::from(major < 0.0)];
    CubePoint { face, s, t, major }
}
