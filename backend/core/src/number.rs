//! Numbers as people write them.

use crate::Error;

/// Reads a 32-bit number, in decimal or after `0x`. A negative one stands for its bit pattern,
/// which is how C's `%d` prints `0xffff8000`.
pub fn parse_u32(text: &str) -> Result<u32, Error> {
    let digits = text.trim().replace('_', "").to_ascii_lowercase();
    let parsed = match digits.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => digits.parse().or_else(|_| digits.parse().map(i32::cast_unsigned)),
    };
    parsed
        .map_err(|_| Error::invalid(format!("{text:?} is not a 32-bit number, such as 32 or 0x20")))
}
