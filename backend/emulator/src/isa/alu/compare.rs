//! The comparisons of both the scalar and the vector unit.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::operation::Type;
use super::operation::types::*;
use super::table::Table;

pub(super) fn fill(table: &mut Table) {
    for t in [U16, I16, U32, I32, U64, I64] {
        table.integer("*_cmp_eq_{}", &[FLAG, t, t], |a, b, _| (a == b).into());
        table.integer("v_cmp_ne_{} s_cmp_lg_{}", &[FLAG, t, t], |a, b, _| (a != b).into());
        table.integer("*_cmp_lt_{}", &[FLAG, t, t], |a, b, _| (a < b).into());
        table.integer("*_cmp_le_{}", &[FLAG, t, t], |a, b, _| (a <= b).into());
        table.integer("*_cmp_gt_{}", &[FLAG, t, t], |a, b, _| (a > b).into());
        table.integer("*_cmp_ge_{}", &[FLAG, t, t], |a, b, _| (a >= b).into());
    }
    for t in [B32, B64] {
        let bit = control(t.width.ilog2());
        table.routed("s_bitcmp0_{}", &[FLAG, t, bit], |a, bit, _| !a >> bit & 1);
        table.routed("s_bitcmp1_{}", &[FLAG, t, bit], |a, bit, _| a >> bit & 1);
    }
    for t in [F16, F32, F64] {
        for (name, test) in FLOAT_TESTS {
            table.real(&format!("*_cmp_{name}_{{}}"), &[FLAG, t, t], test);
        }
    }
    table.integer("v_cmp_class_{}", &[FLAG, F16, control(10)], |a, classes, _| {
        classes >> class(F16, a) & 1
    });
    table.integer("v_cmp_class_{}", &[FLAG, F32, control(10)], |a, classes, _| {
        classes >> class(F32, a) & 1
    });
    table.integer("v_cmp_class_{}", &[FLAG, F64, control(10)], |a, classes, _| {
        classes >> class(F64, a) & 1
    });
}

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

type FloatTest = fn(f64, f64, f64) -> f64;

const FLOAT_TESTS: [(&str, FloatTest); 14] = [
    ("lt", is::<LESS>),
    ("eq", is::<EQUAL>),
    ("gt", is::<GREATER>),
    ("le", is::<{ LESS | EQUAL }>),
    ("ge", is::<{ GREATER | EQUAL }>),
    ("lg", is::<{ LESS | GREATER }>),
    ("o", is::<{ !UNORDERED }>),
    ("u", is::<UNORDERED>),
    ("nlt", is::<{ !LESS }>),
    ("neq", is::<{ !EQUAL }>),
    ("ngt", is::<{ !GREATER }>),
    ("nle", is::<{ GREATER | UNORDERED }>),
    ("nge", is::<{ LESS | UNORDERED }>),
    ("nlg", is::<{ EQUAL | UNORDERED }>),
];

fn is<const ACCEPTED: u8>(a: f64, b: f64, _: f64) -> f64 {
    let relation = match a.partial_cmp(&b) {
        Some(Less) => LESS,
        Some(Equal) => EQUAL,
        Some(Greater) => GREATER,
        None => UNORDERED,
    };
    (relation & ACCEPTED != 0).into()
}

/// Classes 0 and 1 are signalling and quiet NaNs. The rest run from negative to positive infinity.
fn class(t: Type, bits: i128) -> u32 {
    let (sign, infinity) = (1 << (t.width - 1), t.exponent_mask());
    let magnitude = bits as u64 & !sign;
    if magnitude > infinity {
        return (magnitude & !infinity & infinity >> 1 != 0).into();
    }
    let distance_from_zero = match magnitude {
        0 => 0,
        _ if magnitude & infinity == 0 => 1,
        _ if magnitude < infinity => 2,
        _ => 3,
    };
    if bits as u64 & sign != 0 { 5 - distance_from_zero } else { 6 + distance_from_zero }
}
