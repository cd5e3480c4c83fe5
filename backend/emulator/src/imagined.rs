//! A made-up world, for comparing two compilations of a shader whose real inputs are unknown.
//!
//! Every address holds something, and any four dwords describe a buffer of their own.

use std::collections::BTreeMap;

use crate::value::Value;
use crate::{BufferDescriptor, SCRATCH_ADDRESS, Target};

/// Stands in for all unmapped global memory, and for the whole of LDS and GDS.
pub struct Imagined {
    initial: Box<dyn Fn(u64) -> u32>,
    /// Every byte that the program has stored, by address.
    pub written: BTreeMap<u64, u8>,
}

impl Imagined {
    /// Where LDS and GDS appear, beyond the 48 bits of global addresses.
    pub const LDS: u64 = 1 << 60;
    pub const GDS: u64 = 1 << 61;

    /// `initial` gives the dword at each multiple of four.
    pub fn new(initial: impl Fn(u64) -> u32 + 'static) -> Self {
        Self { initial: Box::new(initial), written: BTreeMap::new() }
    }

    pub(crate) fn read(&self, address: u64, count: usize) -> Value {
        let byte = |at: u64| {
            let initial = || ((self.initial)(at & !3) >> (8 * (at % 4))) as u8;
            u64::from(self.written.get(&at).copied().unwrap_or_else(initial))
        };
        Value::known((0..count as u64).map(|index| byte(address + index) << (8 * index)).sum())
    }

    pub(crate) fn write(&mut self, address: u64, count: usize, value: Value) {
        self.written.extend((address..).zip(value.bits.to_le_bytes()).take(count));
    }

    pub(crate) fn buffer(target: Target, given: BufferDescriptor) -> BufferDescriptor {
        const STRIDE: u32 = 256;
        const NEVER_OUT_OF_RANGE: u32 = 2 << 28;
        if given.base() >> 32 == SCRATCH_ADDRESS >> 32 {
            return given;
        }
        let hash = given
            .0
            .iter()
            .fold(0u32, |hash, word| (hash ^ word).wrapping_mul(0x9e37_79b1).rotate_left(13));
        let address = 0x1000_0000_0000 | u64::from(hash) << 12;
        let buffer = BufferDescriptor::structured(target, address, STRIDE, u32::MAX);
        let mut buffer = buffer.with_format(target, "32_32_32_32_FLOAT").unwrap_or(buffer);
        buffer.0[3] = buffer.0[3] & !(3 << 28) | NEVER_OUT_OF_RANGE;
        buffer
    }
}
