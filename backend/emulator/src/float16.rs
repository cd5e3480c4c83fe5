//! Half-precision numbers, which stable Rust lacks.

/// Decodes an unsigned float with a five-bit exponent: a half without its sign, or a packed 10 or 11-bit one.
pub(crate) fn magnitude(bits: u64, fraction_bits: u32) -> f64 {
    let fraction = (bits & ((1 << fraction_bits) - 1)) as f64 / f64::from(1 << fraction_bits);
    match (bits >> fraction_bits & 31) as i32 {
        0 => fraction * 2f64.powi(-14),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        exponent => (1.0 + fraction) * 2f64.powi(exponent - 15),
    }
}

pub fn decode(bits: u64) -> f64 {
    if bits & 0x8000 == 0 { magnitude(bits, 10) } else { -magnitude(bits, 10) }
}

pub fn nearest(number: f64) -> u64 {
    encode(number, f64::round_ties_even, 0x7c00)
}

pub(crate) fn toward_zero(number: f64) -> u64 {
    encode(number, f64::trunc, 0x7bff)
}

fn encode(number: f64, round: fn(f64) -> f64, on_overflow: u64) -> u64 {
    let sign = u64::from(number.is_sign_negative()) << 15;
    if !number.is_finite() {
        return sign | if number.is_nan() { 0x7e00 } else { 0x7c00 };
    }
    let exponent = ((number.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(-14);
    // The leading bit, and any carry out of rounding, add themselves to the exponent field.
    let significand = round(number.abs() * 2f64.powi(10 - exponent)) as u64;
    sign | ((((exponent + 14) as u64) << 10) + significand).min(on_overflow)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_survives_a_round_trip() {
        for bits in (0..=0xffff).filter(|&bits| !decode(bits).is_nan()) {
            assert_eq!((nearest(decode(bits)), toward_zero(decode(bits))), (bits, bits));
        }
    }

    #[test]
    fn rounding_differs_at_ties_and_at_overflow() {
        assert_eq!([nearest(1.0), nearest(2049.0), nearest(2051.0)], [0x3c00, 0x6800, 0x6802]);
        assert_eq!(
            [toward_zero(2051.0), toward_zero(1e9), nearest(65520.0)],
            [0x6801, 0x7bff, 0x7c00]
        );
    }
}
