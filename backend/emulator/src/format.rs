//! The formats of typed buffers and images: their names, their codes in a descriptor, and their conversions.

use std::sync::OnceLock;

use crate::value::{low_bits, sign_extend};
use crate::{Generation, float16};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
}
use Number::*;

/// Each with its name, and its code before gfx10.
const NUMBERS: [(Number, &str, u32); 7] = [
    (Unorm, "UNORM", 0),
    (Snorm, "SNORM", 1),
    (Uscaled, "USCALED", 2),
    (Sscaled, "SSCALED", 3),
    (Uint, "UINT", 4),
    (Sint, "SINT", 5),
    (Float, "FLOAT", 7),
];

/// Each layout's name and channel widths, x first. Packed layouts are named from the high bits down.
const LAYOUTS: [(&str, &[u32]); 14] = [
    ("8", &[8]),
    ("16", &[16]),
    ("8_8", &[8, 8]),
    ("32", &[32]),
    ("16_16", &[16, 16]),
    ("10_11_11", &[11, 11, 10]),
    ("11_11_10", &[10, 11, 11]),
    ("10_10_10_2", &[2, 10, 10, 10]),
    ("2_10_10_10", &[10, 10, 10, 2]),
    ("8_8_8_8", &[8, 8, 8, 8]),
    ("32_32", &[32, 32]),
    ("16_16_16_16", &[16, 16, 16, 16]),
    ("32_32_32", &[32, 32, 32]),
    ("32_32_32_32", &[32, 32, 32, 32]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    layout: usize,
    number: Number,
}

impl Format {
    /// Reads a name such as `16_16_SNORM`.
    pub fn named(name: &str) -> Option<Format> {
        let (layout, number) = name.rsplit_once('_')?;
        let layout = LAYOUTS.iter().position(|(known, _)| *known == layout)?;
        Some(Format { layout, number: NUMBERS.iter().find(|(_, known, _)| *known == number)?.0 })
    }

    pub fn from_code(generation: Generation, code: u32) -> Option<Format> {
        // Every lane of every typed access asks.
        static TABLES: [OnceLock<Vec<(Format, u32)>>; 5] = [const { OnceLock::new() }; 5];
        let table = TABLES[generation as usize].get_or_init(|| Self::all(generation).collect());
        table.binary_search_by_key(&code, |entry| entry.1).ok().map(|at| table[at].0)
    }

    pub fn code(self, generation: Generation) -> Option<u32> {
        Self::all(generation).find(|&(known, _)| known == self).map(|(_, code)| code)
    }

    /// From gfx10 the formats that exist are numbered in order. Before, a code has two fields.
    fn all(generation: Generation) -> impl Iterator<Item = (Format, u32)> {
        let pairs = (0..LAYOUTS.len()).flat_map(|layout| {
            NUMBERS.map(|(number, _, code)| {
                (Format { layout, number }, (layout as u32 + 1) << 3 | code)
            })
        });
        pairs.filter(move |(format, _)| format.exists(generation)).zip(1..).map(
            move |((format, fields), position)| {
                (format, if generation >= Generation::Gfx10 { position } else { fields })
            },
        )
    }

    fn exists(self, generation: Generation) -> bool {
        let trimmed = generation >= Generation::Gfx11;
        match self.widths() {
            [32, ..] => matches!(self.number, Uint | Sint | Float),
            [16, ..] => true,
            [_, 11, _] => !trimmed || self.number == Float,
            [2, ..] if trimmed => matches!(self.number, Unorm | Snorm | Uint | Sint),
            _ => self.number != Float,
        }
    }

    pub fn widths(self) -> &'static [u32] {
        LAYOUTS[self.layout].1
    }

    pub fn size(self) -> usize {
        self.widths().iter().sum::<u32>() as usize / 8
    }

    pub fn is_float(self) -> bool {
        self.number == Float
    }

    pub fn is_integer(self) -> bool {
        matches!(self.number, Uint | Sint)
    }

    /// What a missing alpha channel reads as.
    pub fn one(self) -> u32 {
        if self.is_integer() { 1 } else { 1f32.to_bits() }
    }

    /// Converts a channel in memory to its value in a register.
    pub fn unpack(self, bits: u64, width: u32) -> u32 {
        let signed = sign_extend(bits, width);
        let real = match self.number {
            Uint => return bits as u32,
            Sint => return signed as u32,
            Float if width == 32 => return bits as u32,
            Float if width == 16 => float16::decode(bits),
            Float => float16::magnitude(bits, width - 5),
            Unorm => bits as f64 / low_bits(width) as f64,
            Snorm => (signed as f64 / low_bits(width - 1) as f64).max(-1.0),
            Uscaled => bits as f64,
            Sscaled => signed as f64,
        };
        (real as f32).to_bits()
    }

    /// Converts a register to a channel in memory.
    fn pack(self, register: u32, width: u32) -> u64 {
        let real = f64::from(f32::from_bits(register));
        let (unsigned_max, signed_max) = (low_bits(width) as i64, low_bits(width - 1) as i64);
        let bits = match self.number {
            Uint => i64::from(register).min(unsigned_max),
            Sint => i64::from(register as i32).clamp(-signed_max - 1, signed_max),
            Float if width == 32 => register.into(),
            Float if width == 16 => float16::nearest(real) as i64,
            Float if real.is_nan() => unsigned_max,
            Float => float16::toward_zero(real.max(0.0).abs()) as i64 >> (15 - width),
            Unorm => (real.clamp(0.0, 1.0) * unsigned_max as f64).round_ties_even() as i64,
            Snorm => (real.clamp(-1.0, 1.0) * signed_max as f64).round_ties_even() as i64,
            Uscaled => (real as i64).clamp(0, unsigned_max),
            Sscaled => (real as i64).clamp(-signed_max - 1, signed_max),
        };
        bits as u64 & low_bits(width)
    }

    /// The bytes of an element.
    pub fn encode(self, channels: [u32; 4]) -> Vec<u8> {
        let fields = self.widths().iter().zip(channels).rev();
        let element = fields.fold(0u128, |element, (&width, channel)| {
            element << width | u128::from(self.pack(channel, width))
        });
        element.to_le_bytes()[..self.size()].to_vec()
    }

    /// The element at the start of `bytes`. Missing channels are 0, or 1 for alpha.
    pub fn decode(self, bytes: &[u8]) -> [u32; 4] {
        let mut element =
            bytes[..self.size()].iter().rfold(0u128, |bits, &byte| bits << 8 | u128::from(byte));
        let mut channels = [0, 0, 0, self.one()];
        for (channel, &width) in channels.iter_mut().zip(self.widths()) {
            *channel = self.unpack(element as u64 & low_bits(width), width);
            element >>= width;
        }
        channels
    }
}
