//! What the pure operations compute in one lane. Halves are left out.

use crate::ir::{CLAMP, Float, NEGATE_ADDEND, NEGATE_PRODUCT, Op, float_compare};

/// The result may have bits beyond its type.
pub fn compute(op: Op, imm: u32, args: [u64; 4], float_mode: u8) -> Option<u64> {
    let [a, b, c, d] = args;
    let [x, y] = [a, b].map(|number| i64::from(number as i32));
    let saturate = |number: i64| number.clamp(i32::MIN.into(), i32::MAX.into()) as u64;
    let or_none = |count: u32| if count == 32 { u64::MAX } else { count.into() };
    let (field, byte) =
        ((1 << (c % 32)) - 1, |number: u64, index: u32| (number >> (8 * index)) as u8);
    let difference = |index| u64::from(byte(a, index).abs_diff(byte(b, index)));
    Some(match op {
        Op::Select if a != 0 => b,
        Op::Select => c,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::BitSelect => a & b | !a & c,
        Op::Not => a ^ 1,
        Op::ICmp => {
            let outcomes =
                [a == b, a != b, a < b, a >= b, a > b, a <= b, x < y, x >= y, x > y, x <= y];
            outcomes[imm as usize].into()
        }
        Op::IAdd => a + b,
        Op::ISub => a.wrapping_sub(b),
        Op::IMul => a * b,
        Op::UMulHi => (a * b) >> 32,
        Op::SMulHi => ((x * y) >> 32) as u64,
        Op::Shl => a << (b % 32),
        Op::LShr => a >> (b % 32),
        Op::AShr => (x >> (b % 32)) as u64,
        Op::SMin => x.min(y) as u64,
        Op::SMax => x.max(y) as u64,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::UAddSat => (a + b).min(u32::MAX.into()),
        Op::USubSat => a.saturating_sub(b),
        Op::SAddSat => saturate(x + y),
        Op::SSubSat => saturate(x - y),
        Op::UBfe => a >> (b % 32) & field,
        Op::SBfe => {
            let (bits, sign) = ((x >> (b % 32)) as u64 & field, field ^ field >> 1);
            (bits ^ sign).wrapping_sub(sign)
        }
        Op::BitCount => a.count_ones().into(),
        Op::BitReverse => a.reverse_bits() >> 32,
        Op::TrailingZeros => or_none((a as u32).trailing_zeros()),
        Op::LeadingZeros => or_none((a as u32).leading_zeros()),
        Op::LeadingSigns => or_none(((x ^ x >> 32) as u32).leading_zeros()),
        Op::AlignBit => (a << 32 | b) >> (c % 32),
        Op::AlignByte => (a << 32 | b) >> (c % 4 * 8),
        Op::Sad => c + (0..4).map(difference).sum::<u64>(),
        Op::MaskedSad => c + (0..4).filter(|&i| byte(b, i) != 0).map(difference).sum::<u64>(),
        Op::Pack => b << 16 | a & 0xffff,
        Op::Add64 => (b << 32 | a).wrapping_add(d << 32 | c),
        Op::Sub64 => (b << 32 | a).wrapping_sub(d << 32 | c),
        Op::Shl64 => a << (b % 64),
        Op::LShr64 => a >> (b % 64),
        Op::AShr64 => (a as i64 >> (b % 64)) as u64,
        Op::Add3 => a + b + c,
        Op::ShlAdd => (a << (b % 32)) + c,
        Op::AddShl => (a + b) << (c % 32),
        Op::ShlOr => a << (b % 32) | c,
        Op::AndOr => a & b | c,
        Op::Or3 => a | b | c,
        Op::Mad24 => (a & 0xff_ffff) * (b & 0xff_ffff) + c,
        _ => return float(op, imm, [a, b, c], float_mode),
    })
}

/// Singles or doubles, and whether their denormals are kept.
#[derive(Clone, Copy)]
struct Format {
    is_double: bool,
    keeps_denormals: bool,
}

impl Format {
    fn sign(self) -> u64 {
        if self.is_double { 1 << 63 } else { 1 << 31 }
    }

    fn flush(self, bits: u64) -> u64 {
        let is_denormal = match self.is_double {
            true => f64::from_bits(bits).is_subnormal(),
            false => f32::from_bits(bits as u32).is_subnormal(),
        };
        if is_denormal && !self.keeps_denormals { bits & self.sign() } else { bits }
    }

    fn read(self, bits: u64) -> f64 {
        let bits = self.flush(bits);
        if self.is_double { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
    }

    fn write(self, number: f64) -> u64 {
        self.flush(if self.is_double { number.to_bits() } else { (number as f32).to_bits().into() })
    }
}

/// A double has enough bits for a single's sum, product, quotient or root to round only once.
fn float(op: Op, imm: u32, args: [u64; 3], float_mode: u8) -> Option<u64> {
    let single = Format { is_double: false, keeps_denormals: float_mode & 0x30 != 0 };
    let format = match Float::of(imm) {
        Float::Single => single,
        Float::Double => Format { is_double: true, keeps_denormals: float_mode & 0xc0 != 0 },
        Float::Half | Float::Halves => return None,
    };
    let [a, b, c] = args.map(|bits| format.read(bits));
    let negate_if =
        |flag, number: f64| if op == Op::Fma && imm & flag != 0 { -number } else { number };
    let (a, c) = (negate_if(NEGATE_PRODUCT, a), negate_if(NEGATE_ADDEND, c));
    // Minus zero is the smaller zero.
    let min = |a: f64, b: f64| {
        if a == b && a.is_sign_negative() {
            a
        } else if a == b {
            b
        } else {
            a.min(b)
        }
    };
    let max = |a: f64, b: f64| -min(-a, -b);
    let result = match op {
        Op::FNeg => return Some(args[0] ^ format.sign()),
        Op::FAbs => return Some(args[0] & !format.sign()),
        Op::FCmp => {
            use float_compare::*;
            let outcome =
                a.partial_cmp(&b).map(|order| [LESS, EQUAL, GREATER][(order as i8 + 1) as usize]);
            return Some((imm & outcome.unwrap_or(UNORDERED) != 0).into());
        }
        Op::ToSigned => return Some(a as i32 as u64),
        Op::ToUnsigned => return Some((a as u32).into()),
        Op::ToSingle => return Some(single.write(a)),
        Op::FromSingle => single.read(args[0]),
        Op::FromSigned => (args[0] as i32).into(),
        Op::FromUnsigned => args[0] as f64,
        Op::FAdd => a + b,
        Op::FSub => a - b,
        Op::FMul => a * b,
        Op::MulLegacy if a == 0.0 || b == 0.0 => 0.0,
        Op::MulLegacy => a * b,
        Op::Fma if format.is_double => a.mul_add(b, c),
        Op::Fma => (a as f32).mul_add(b as f32, c as f32).into(),
        Op::FMin => min(a, b),
        Op::FMax => max(a, b),
        Op::FMin3 => min(min(a, b), c),
        Op::FMax3 => max(max(a, b), c),
        Op::Floor => a.floor(),
        Op::Ceil => a.ceil(),
        Op::Trunc => a.trunc(),
        Op::Round => a.round_ties_even(),
        Op::Rcp => a.recip(),
        Op::Sqrt => a.sqrt(),
        Op::Rsq => a.sqrt().recip(),
        Op::Exp2 => a.exp2(),
        Op::Log2 => a.log2(),
        _ => return None,
    };
    Some(format.write(if imm & CLAMP == 0 { result } else { min(max(result, 0.0), 1.0) }))
}
