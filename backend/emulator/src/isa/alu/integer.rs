//! The integer and bit operations of both the scalar and the vector unit.

use super::operation::Flag::{NonZero, Overflow, Test};
use super::operation::types::*;
use super::operation::{Flow, Function};
use super::table::Table;
use crate::value::{low_bits, set_bits, sign_extend};
use crate::wave::whole_quads;

const COUNT: super::operation::Type = control(5);

pub(super) fn fill(table: &mut Table) {
    logic(table);
    shifts(table);
    fields(table);
    counting(table);
    sums(table);
    products(table);
    extremes(table);
    dot_products(table);
}

fn logic(table: &mut Table) {
    for t in [B16, B32, B64] {
        table.routed("*_mov_{}", &[t, t], |a, _, _| a);
        table.routed("*_not_{}", &[t, t], |a, _, _| !a).flag(NonZero);
        table.routed("*_and_{}", &[t, t, t], |a, b, _| a & b).flag(NonZero);
        table.routed("*_or_{}", &[t, t, t], |a, b, _| a | b).flag(NonZero);
        table.routed("*_xor_{}", &[t, t, t], |a, b, _| a ^ b).flag(NonZero);
        table.routed("*_xnor_{}", &[t, t, t], |a, b, _| !(a ^ b)).flag(NonZero);
        table.add(
            "v_cndmask_{}",
            &[t, t, t, FLAG],
            Flow::Select,
            Function::Integer(|a, b, c| if c != 0 { b } else { a }),
        );
    }
    for t in [B32, B64] {
        table.routed("s_nand_{}", &[t, t, t], |a, b, _| !(a & b)).flag(NonZero);
        table.routed("s_nor_{}", &[t, t, t], |a, b, _| !(a | b)).flag(NonZero);
        table.routed("s_and_not0_{}", &[t, t, t], |a, b, _| !a & b).flag(NonZero);
        table.routed("s_and_not1_{}", &[t, t, t], |a, b, _| a & !b).flag(NonZero);
        table.routed("s_or_not0_{}", &[t, t, t], |a, b, _| !a | b).flag(NonZero);
        table.routed("s_or_not1_{}", &[t, t, t], |a, b, _| a | !b).flag(NonZero);
        table.routed("s_cselect_{}", &[t, t, t, FLAG], |a, b, c| if c != 0 { a } else { b });
        // These two depend on four bits each, but only ever by OR, so filling with ones and zeros is still exact.
        table.routed("s_wqm_{}", &[t, t], |a, _, _| whole_quads(a as u64).into()).flag(NonZero);
        table
            .routed("s_quadmask_{}", &[t, t], |a, _, _| {
                set_bits(a as u64).fold(0, |m, bit| m | 1 << (bit / 4))
            })
            .flag(NonZero);
    }
    table.routed("v_bfi_b32", &[B32; 4], |mask, a, b| mask & a | !mask & b);
    table.routed("v_and_or_b32", &[B32; 4], |a, b, c| a & b | c);
    table.routed("v_or3_b32", &[B32; 4], |a, b, c| a | b | c);
    table.routed("v_xor3_b32", &[B32; 4], |a, b, c| a ^ b ^ c);
}

fn shifts(table: &mut Table) {
    for (t, signed) in [(B16, I16), (B32, I32), (B64, I64)] {
        let count = control(t.width.ilog2());
        table.routed("*_lshl_{}", &[t, t, count], |a, n, _| a << n).flag(NonZero);
        table.routed("*_lshr_{}", &[t, t, count], |a, n, _| a >> n).flag(NonZero);
        table.routed("*_ashr_{}", &[signed, signed, count], |a, n, _| a >> n).flag(NonZero);
        table.routed("v_lshlrev_{}", &[t, count, t], |n, a, _| a << n);
        table.routed("v_lshrrev_{}", &[t, count, t], |n, a, _| a >> n);
        table.routed("v_ashrrev_{}", &[signed, count, signed], |n, a, _| a >> n);
    }
    table.routed("v_lshl_or_b32", &[B32, B32, COUNT, B32], |a, n, b| a << n | b);
    table.routed("v_alignbit_b32", &[B32, B32, B32, COUNT], |high, low, n| (high << 32 | low) >> n);
    table.routed("v_alignbyte_b32", &[B32, B32, B32, control(2)], |high, low, n| {
        (high << 32 | low) >> (8 * n)
    });
}

fn unsigned_field(number: i128, offset: i128, width: i128) -> i128 {
    number >> offset & i128::from(low_bits(width as u32))
}

fn signed_field(number: i128, offset: i128, width: i128) -> i128 {
    if width == 0 { 0 } else { sign_extend((number >> offset) as u64, width.min(64) as u32).into() }
}

fn permute_bytes(high: i128, low: i128, selectors: i128) -> i128 {
    let bytes = high << 32 | low;
    let pick = |selector| match selector {
        0..8 => bytes >> (8 * selector) & 0xff,
        8..12 => (bytes >> (16 * (selector - 8) + 15) & 1) * 0xff,
        12 => 0,
        _ => 0xff,
    };
    (0..4).map(|byte| pick(selectors >> (8 * byte) & 0xff) << (8 * byte)).sum()
}

fn fields(table: &mut Table) {
    let both = control(23);
    table.routed("v_bfe_u32", &[U32, U32, COUNT, COUNT], unsigned_field);
    table.routed("v_bfe_i32", &[I32, I32, COUNT, COUNT], signed_field);
    table
        .routed("s_bfe_u32", &[U32, U32, both], |a, b, _| unsigned_field(a, b & 31, b >> 16))
        .flag(NonZero);
    table
        .routed("s_bfe_i32", &[I32, I32, both], |a, b, _| signed_field(a, b & 31, b >> 16))
        .flag(NonZero);
    table
        .routed("s_bfe_u64", &[U64, U64, both], |a, b, _| unsigned_field(a, b & 63, b >> 16))
        .flag(NonZero);
    table
        .routed("s_bfe_i64", &[I64, I64, both], |a, b, _| signed_field(a, b & 63, b >> 16))
        .flag(NonZero);
    for t in [B32, B64] {
        let count = control(t.width.ilog2());
        table.integer("*_bfm_{}", &[t, count, count], |width, offset, _| {
            ((1 << width) - 1) << offset
        });
        table.routed("s_bitset0_{}", &[t, count, t], |bit, old, _| old & !(1 << bit)).accumulates();
        table.routed("s_bitset1_{}", &[t, count, t], |bit, old, _| old | 1 << bit).accumulates();
    }
    table.routed("v_perm_b32", &[B32, B32, B32, control(32)], permute_bytes);
    table.routed("s_brev_b32 v_bfrev_b32", &[B32, B32], |a, _, _| (a as u32).reverse_bits().into());
    table.routed("s_brev_b64", &[B64, B64], |a, _, _| (a as u64).reverse_bits().into());
    table.routed("s_sext_i32_i8", &[I32, I8], |a, _, _| a);
    table.routed("s_sext_i32_i16 v_cvt_i32_i16", &[I32, I16], |a, _, _| a);
    table.routed("v_cvt_u32_u16", &[U32, U16], |a, _, _| a);
    table.routed("s_pack_ll_b32_b16", &[B32; 3], |a, b, _| a & 0xffff | b << 16);
    table.routed("s_pack_lh_b32_b16", &[B32; 3], |a, b, _| a & 0xffff | b >> 16 << 16);
    table.routed("s_pack_hl_b32_b16", &[B32; 3], |a, b, _| a >> 16 | b << 16);
    table.routed("s_pack_hh_b32_b16", &[B32; 3], |a, b, _| a >> 16 | b >> 16 << 16);
    table.packing("v_cvt_pk_u16_u32", &[B32, U32, U32], |a| U16.encode(a));
    table.packing("v_cvt_pk_i16_i32", &[B32, I32, I32], |a| I16.encode(a));
}

/// How many zeros come before the highest set bit of a `width`-bit number, or -1 if there is none.
fn leading_zeros(number: i128, width: u32) -> i128 {
    if number == 0 { -1 } else { (number.leading_zeros() + width - 128).into() }
}

fn counting(table: &mut Table) {
    let trailing_zeros = |a: i128, _, _| if a == 0 { -1 } else { a.trailing_zeros().into() };
    table.integer("*_ctz_i32_b32 s_ff1_i32_b32 v_ffbl_b32", &[B32, B32], trailing_zeros);
    table.integer("s_ctz_i32_b64 s_ff1_i32_b64", &[B32, B64], trailing_zeros);
    table.integer("*_clz_i32_u32 s_flbit_i32_b32 v_ffbh_u32", &[B32, B32], |a, _, _| {
        leading_zeros(a, 32)
    });
    table.integer("s_clz_i32_u64 s_flbit_i32_b64", &[B32, B64], |a, _, _| leading_zeros(a, 64));
    table.integer("*_cls_i32 s_flbit_i32 v_ffbh_i32", &[B32, I32], |a, _, _| {
        leading_zeros(a.max(!a), 32)
    });
    table.integer("s_bcnt1_i32_b32", &[B32, B32], |a, _, _| a.count_ones().into()).flag(NonZero);
    table.integer("s_bcnt1_i32_b64", &[B32, B64], |a, _, _| a.count_ones().into()).flag(NonZero);
    table.integer("v_bcnt_u32_b32", &[B32; 3], |a, b, _| i128::from(a.count_ones()) + b);
}

/// Sums the distances between bytes. With `masked`, a zero in the second number skips its byte.
fn byte_distances(a: i128, b: i128, masked: bool) -> i128 {
    let pairs = (0..4).map(|byte| (a >> (8 * byte) & 0xff, b >> (8 * byte) & 0xff));
    pairs.filter(|&(_, b)| !masked || b != 0).map(|(a, b)| (a - b).abs()).sum()
}

fn sums(table: &mut Table) {
    for t in [U16, I16, U32, I32] {
        table.upward("v_add_{}", &[t, t, t], |a, b, _| a + b);
        table.upward("v_sub_{}", &[t, t, t], |a, b, _| a - b);
        table.upward("v_subrev_{}", &[t, t, t], |a, b, _| b - a);
    }
    for t in [U32, I32] {
        table.upward("s_add_{} *_add_co_{}", &[t, t, t], |a, b, _| a + b).flag(Overflow);
        table.upward("s_sub_{} *_sub_co_{}", &[t, t, t], |a, b, _| a - b).flag(Overflow);
    }
    let with_carry = [U32, U32, U32, FLAG];
    table.upward("v_subrev_co_u32", &[U32; 3], |a, b, _| b - a).flag(Overflow);
    table
        .upward("*_add_co_ci_u32 *_addc_u32 v_addc_co_u32", &with_carry, |a, b, c| a + b + c)
        .flag(Overflow);
    table
        .upward("*_sub_co_ci_u32 *_subb_u32 v_subb_co_u32", &with_carry, |a, b, c| a - b - c)
        .flag(Overflow);
    table
        .upward("v_subrev_co_ci_u32 v_subbrev_u32 v_subbrev_co_u32", &with_carry, |a, b, c| {
            b - a - c
        })
        .flag(Overflow);
    table.upward("s_add_u64", &[U64; 3], |a, b, _| a + b);
    table.upward("s_sub_u64", &[U64; 3], |a, b, _| a - b);
    table.upward("s_lshl1_add_u32", &[U32; 3], |a, b, _| (a << 1) + b).flag(Overflow);
    table.upward("s_lshl2_add_u32", &[U32; 3], |a, b, _| (a << 2) + b).flag(Overflow);
    table.upward("s_lshl3_add_u32", &[U32; 3], |a, b, _| (a << 3) + b).flag(Overflow);
    table.upward("s_lshl4_add_u32", &[U32; 3], |a, b, _| (a << 4) + b).flag(Overflow);
    table.upward("v_add3_u32", &[U32; 4], |a, b, c| a + b + c);
    table.upward("v_xad_u32", &[U32; 4], |a, b, c| (a ^ b) + c);
    table.upward("v_lshl_add_u32", &[U32, U32, COUNT, U32], |a, n, b| (a << n) + b);
    table.upward("v_add_lshl_u32", &[U32, U32, U32, COUNT], |a, b, n| (a + b) << n);
    table.integer("s_abs_i32", &[I32; 2], |a, _, _| a.abs()).flag(NonZero);
    table
        .integer("s_absdiff_i32", &[I32; 3], |a, b, _| i128::from((a - b) as i32).abs())
        .flag(NonZero);
    table.integer("v_sad_u32", &[U32; 4], |a, b, c| (a - b).abs() + c);
    table.integer("v_sad_u8", &[U32; 4], |a, b, c| byte_distances(a, b, false) + c);
    table.integer("v_msad_u8", &[U32; 4], |a, b, c| byte_distances(a, b, true) + c);
}

fn products(table: &mut Table) {
    for t in [U16, U32, I32] {
        table.upward("v_mul_lo_{}", &[t, t, t], |a, b, _| a * b);
    }
    table.upward("s_mul_i32", &[I32; 3], |a, b, _| a * b);
    table.upward("s_mul_u64", &[U64; 3], |a, b, _| a.wrapping_mul(b));
    for (long, t, short, half) in [(U64, U32, U24, U16), (I64, I32, I24, I16)] {
        let (name, short_name, half_name) = (t.name(), short.name(), half.name());
        table.integer("*_mul_hi_{}", &[t, t, t], |a, b, _| (a * b) >> 32);
        table.integer(&format!("v_mul_hi_{name}_{short_name}"), &[t, short, short], |a, b, _| {
            (a * b) >> 32
        });
        table.upward(&format!("v_mul_{name}_{short_name}"), &[t, short, short], |a, b, _| a * b);
        table.upward(&format!("v_mad_{name}_{short_name}"), &[t, short, short, t], |a, b, c| {
            a * b + c
        });
        table
            .upward(&format!("v_mad_{name}_{half_name}"), &[t, half, half, t], |a, b, c| a * b + c);
        table.upward("v_mad_{} v_mad_dx9_zero_{}", &[half; 4], |a, b, c| a * b + c);
        let names = format!("v_mad_{{}}_{name} v_mad_co_{{}}_{name}");
        table.upward(&names, &[long, t, t, long], |a, b, c| a * b + c).flag(Overflow);
    }
}

fn extremes(table: &mut Table) {
    for t in [U16, I16, U32, I32] {
        table.integer("*_min_{}", &[t; 3], |a, b, _| a.min(b)).flag(Test(|a, b| a < b));
        table.integer("*_max_{}", &[t; 3], |a, b, _| a.max(b)).flag(Test(|a, b| a >= b));
        table.integer("v_min3_{}", &[t; 4], |a, b, c| a.min(b).min(c));
        table.integer("v_max3_{}", &[t; 4], |a, b, c| a.max(b).max(c));
        table.integer("v_med3_{}", &[t; 4], |a, b, c| c.clamp(a.min(b), a.max(b)));
        table.integer("v_minmax_{}", &[t; 4], |a, b, c| a.min(b).max(c));
        table.integer("v_maxmin_{}", &[t; 4], |a, b, c| a.max(b).min(c));
    }
}

fn dot<const WIDTH: i128, const A_SIGNED: bool, const B_SIGNED: bool>(
    a: i128,
    b: i128,
    sum: i128,
) -> i128 {
    let element = |signed, number, index| if signed { signed_field } else { unsigned_field }(number, index * WIDTH, WIDTH);
    sum + (0..32 / WIDTH)
        .map(|index| element(A_SIGNED, a, index) * element(B_SIGNED, b, index))
        .sum::<i128>()
}

fn dot_products(table: &mut Table) {
    let (signed, unsigned) = ([I32, B32, B32, I32], [U32, B32, B32, U32]);
    table.integer("v_dot2_u32_u16", &unsigned, dot::<16, false, false>);
    table.integer("v_dot2_i32_i16", &signed, dot::<16, true, true>);
    table.integer("v_dot4_u32_u8", &unsigned, dot::<8, false, false>);
    table.integer("v_dot4c_i32_i8", &signed, dot::<8, true, true>).accumulates();
    table.integer("v_dot8_u32_u4", &unsigned, dot::<4, false, false>);
    table.integer("v_dot8_i32_i4", &signed, dot::<4, true, true>);
    // `v_dot4_i32_iu8` becomes one of these, by the mask of signed sources in its `neg_lo`.
    table.integer("v_dot4_i32_iu8/0", &signed, dot::<8, false, false>);
    table.integer("v_dot4_i32_iu8/1", &signed, dot::<8, true, false>);
    table.integer("v_dot4_i32_iu8/2", &signed, dot::<8, false, true>);
    table.integer("v_dot4_i32_iu8/3 v_dot4_i32_i8", &signed, dot::<8, true, true>);
}
