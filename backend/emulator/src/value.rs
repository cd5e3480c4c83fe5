//! Up to 64 bits, each of which may be undefined.

use crate::{Fault, Sink};

/// A mask of the lowest `count` bits.
pub(crate) fn low_bits(count: u32) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

/// Reads the lowest `width` bits as a two's complement number.
pub(crate) fn sign_extend(bits: u64, width: u32) -> i64 {
    (bits << (64 - width)) as i64 >> (64 - width)
}

/// The positions of the set bits, lowest first.
pub(crate) fn set_bits(mask: u64) -> impl Iterator<Item = usize> {
    (0..64).filter(move |bit| mask >> bit & 1 != 0)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Value {
    /// Meaningless wherever `undefined` is set.
    pub bits: u64,
    pub undefined: u64,
}

impl Value {
    pub const ZERO: Value = Value::known(0);

    pub const fn known(bits: u64) -> Value {
        Value { bits, undefined: 0 }
    }

    pub fn of_bytes(bytes: &[u8]) -> Value {
        Value::known(bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    pub fn unknown(width: u32) -> Value {
        Value { bits: 0, undefined: low_bits(width) }
    }

    /// One bit that is defined only if all of `inputs` is.
    pub fn flag(set: bool, inputs: &[Value]) -> Value {
        Value {
            bits: set.into(),
            undefined: inputs.iter().any(|input| input.undefined != 0).into(),
        }
    }

    pub fn get(self) -> Option<u64> {
        (self.undefined == 0).then_some(self.bits)
    }

    pub fn require(self, sink: Sink) -> Result<u64, Fault> {
        self.get().ok_or(Fault::Undefined(sink))
    }

    pub fn field(self, shift: u32, width: u32) -> Value {
        Value {
            bits: self.bits >> shift & low_bits(width),
            undefined: self.undefined >> shift & low_bits(width),
        }
    }

    pub fn with_field(self, shift: u32, width: u32, field: Value) -> Value {
        let mask = low_bits(width) << shift;
        Value {
            bits: self.bits & !mask | field.bits << shift & mask,
            undefined: self.undefined & !mask | field.undefined << shift & mask,
        }
    }

    pub fn sign_extended(self, width: u32) -> Value {
        Value {
            bits: sign_extend(self.bits, width) as u64,
            undefined: sign_extend(self.undefined, width) as u64,
        }
    }

    /// Whether any bit is set. One defined set bit decides it, whatever the others hold.
    pub fn any(self) -> Value {
        if self.bits & !self.undefined != 0 { Value::known(1) } else { Value::flag(false, &[self]) }
    }

    /// Picks by a one-bit condition. Bits on which both sides agree do not depend on it.
    pub fn select(self, if_set: Value, if_clear: Value) -> Value {
        match self.get() {
            Some(0) => if_clear,
            Some(_) => if_set,
            None => Value {
                bits: if_set.bits,
                undefined: if_set.undefined | if_clear.undefined | (if_set.bits ^ if_clear.bits),
            },
        }
    }
}
