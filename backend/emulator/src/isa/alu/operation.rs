//! One arithmetic operation: its types, its function, and how undefined bits pass through it.

use crate::float16;
use crate::value::{Value, low_bits, sign_extend};
use crate::wave::FloatMode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bits,
    Unsigned,
    Signed,
    Float,
    /// A shift count or selector: if any of it is undefined, so is the whole result.
    Control,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub kind: Kind,
    pub width: u32,
}

pub(crate) mod types {
    use super::{Kind, Type};

    /// SCC, or a lane's bit of a mask.
    pub const FLAG: Type = Type { kind: Kind::Bits, width: 1 };
    pub const B16: Type = Type { kind: Kind::Bits, width: 16 };
    pub const B32: Type = Type { kind: Kind::Bits, width: 32 };
    pub const B64: Type = Type { kind: Kind::Bits, width: 64 };
    pub const U8: Type = Type { kind: Kind::Unsigned, width: 8 };
    pub const U16: Type = Type { kind: Kind::Unsigned, width: 16 };
    pub const U24: Type = Type { kind: Kind::Unsigned, width: 24 };
    pub const U32: Type = Type { kind: Kind::Unsigned, width: 32 };
    pub const U64: Type = Type { kind: Kind::Unsigned, width: 64 };
    pub const I8: Type = Type { kind: Kind::Signed, width: 8 };
    pub const I16: Type = Type { kind: Kind::Signed, width: 16 };
    pub const I24: Type = Type { kind: Kind::Signed, width: 24 };
    pub const I32: Type = Type { kind: Kind::Signed, width: 32 };
    pub const I64: Type = Type { kind: Kind::Signed, width: 64 };
    pub const F16: Type = Type { kind: Kind::Float, width: 16 };
    pub const F32: Type = Type { kind: Kind::Float, width: 32 };
    pub const F64: Type = Type { kind: Kind::Float, width: 64 };

    /// A control operand of which only the lowest `width` bits are read.
    pub const fn control(width: u32) -> Type {
        Type { kind: Kind::Control, width }
    }
}

impl Type {
    pub fn registers(self) -> usize {
        self.width.div_ceil(32) as usize
    }

    /// As it appears in mnemonics: `u32`.
    pub fn name(self) -> String {
        let letter = match self.kind {
            Kind::Bits | Kind::Control => 'b',
            Kind::Unsigned => 'u',
            Kind::Signed => 'i',
            Kind::Float => 'f',
        };
        format!("{letter}{}", self.width)
    }

    pub fn to_integer(self, bits: u64) -> i128 {
        if self.kind == Kind::Signed { sign_extend(bits, self.width).into() } else { bits.into() }
    }

    fn saturate(self, number: i128) -> i128 {
        let max = i128::from(low_bits(self.width));
        if self.kind == Kind::Signed {
            number.clamp(-(max / 2) - 1, max / 2)
        } else {
            number.clamp(0, max)
        }
    }

    pub fn to_real(self, bits: u64) -> f64 {
        match (self.kind, self.width) {
            (Kind::Float, 16) => float16::decode(bits),
            (Kind::Float, 32) => f32::from_bits(bits as u32).into(),
            (Kind::Float, _) => f64::from_bits(bits),
            _ => self.to_integer(bits) as f64,
        }
    }

    /// Rounds to a float type, or truncates and saturates to an integer one.
    pub fn encode(self, real: f64) -> u64 {
        match (self.kind, self.width) {
            (Kind::Float, 16) => float16::nearest(real),
            (Kind::Float, 32) => (real as f32).to_bits().into(),
            (Kind::Float, _) => real.to_bits(),
            _ => self.saturate(real as i128) as u64,
        }
    }

    /// The bits of a float's exponent field.
    pub fn exponent_mask(self) -> u64 {
        self.encode(f64::INFINITY)
    }

    fn flush_if(self, flush: bool, bits: u64) -> u64 {
        let is_tiny = flush && self.kind == Kind::Float && bits & self.exponent_mask() == 0;
        if is_tiny { bits & 1 << (self.width - 1) } else { bits }
    }
}

/// Which bits of the result an undefined input bit spoils.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    All,
    /// Those at and above its own position, as in addition and multiplication.
    Upward,
    /// Exactly those that depend on it. Each result bit must depend on at most one bit of each source.
    Routed,
    /// Source 0 spoils the low half and source 1 the high half.
    Halves,
    /// The third source, a flag, picks the second if set and the first if clear.
    Select,
}

#[derive(Clone, Copy)]
pub(crate) enum Function {
    /// Sources are extended by their types, and floats arrive as bits. The result is exact, and then cut to size.
    Integer(fn(i128, i128, i128) -> i128),
    /// Sources and result are converted by their types.
    Real(fn(f64, f64, f64) -> f64),
    /// Converts each of two sources to 16 bits.
    Packing(fn(f64) -> u64),
}

/// The flag that an operation gives besides its result.
#[derive(Clone, Copy)]
pub(crate) enum Flag {
    None,
    /// Scalar forms set SCC if the result is not zero. Vector forms have no flag.
    NonZero,
    /// Scalar forms set SCC if the test of the sources holds. Vector forms have no flag.
    Test(fn(i128, i128) -> bool),
    /// The exact result does not fit its type. Vector forms write this to a mask.
    Overflow,
}

#[derive(Clone)]
pub(crate) struct Operation {
    pub result: Type,
    pub sources: Vec<Type>,
    pub flow: Flow,
    pub function: Function,
    pub flag: Flag,
    /// The last source is the destination, and is not written in the text.
    pub accumulates: bool,
    /// Denormal sources and results become zero whatever the mode says.
    pub always_flushes: bool,
}

/// `clamp`, and `mul:2`, `mul:4` or `div:2`.
#[derive(Clone, Copy, Default)]
pub(crate) struct OutputModifiers {
    pub clamp: bool,
    pub scale: Option<f64>,
}

impl Operation {
    /// Gives the result and the flag. Missing sources must be zero.
    pub fn apply(
        &self,
        inputs: [Value; 3],
        mode: FloatMode,
        output: OutputModifiers,
    ) -> (Value, Value) {
        if self.flow == Flow::Select {
            return (inputs[2].select(inputs[1], inputs[0]), Value::ZERO);
        }
        let evaluate = |bits| self.evaluate(bits, mode, output);
        let (bits, overflow) = evaluate(inputs.map(|input| input.bits));
        let spoiled = inputs.iter().fold(0, |spoiled, input| spoiled | input.undefined);
        let lacks_control = self
            .sources
            .iter()
            .zip(inputs)
            .any(|(source, input)| source.kind == Kind::Control && input.undefined != 0);
        let undefined = match self.flow {
            // Doubles are computed on the host, which only rounds to the nearest.
            _ if self.result == types::F64 && mode.truncates(64) => u64::MAX,
            _ if spoiled == 0 => 0,
            _ if lacks_control || output.clamp => u64::MAX,
            Flow::Upward => u64::MAX << spoiled.trailing_zeros(),
            Flow::Halves => (0..2)
                .filter(|&half| inputs[half].undefined != 0)
                .map(|half| 0xffff << (16 * half))
                .sum(),
            Flow::Routed => (0..8).fold(0, |differing, fills: usize| {
                let filled = [0, 1, 2].map(|index| {
                    let Value { bits, undefined } = inputs[index];
                    if fills >> index & 1 != 0 { bits | undefined } else { bits & !undefined }
                });
                differing | evaluate(filled).0 ^ bits
            }),
            Flow::All | Flow::Select => u64::MAX,
        };
        let result = Value { bits, undefined }.field(0, self.result.width);
        let flag = match self.flag {
            Flag::None => Value::ZERO,
            Flag::NonZero => result.any(),
            Flag::Overflow => Value::flag(overflow, &inputs),
            Flag::Test(test) => {
                let [first, second] =
                    [0, 1].map(|index| self.sources[index].to_integer(inputs[index].bits));
                Value::flag(test(first, second), &inputs)
            }
        };
        (result, flag)
    }

    /// Whether a result is an infinity or a NaN.
    pub fn is_not_finite(&self, result: Value) -> bool {
        self.result.kind == Kind::Float
            && result.get().is_some_and(|bits| !self.result.to_real(bits).is_finite())
    }

    fn evaluate(&self, bits: [u64; 3], mode: FloatMode, output: OutputModifiers) -> (u64, bool) {
        let real = |index: usize| {
            let convert = |source: &Type| {
                let flushes = self.always_flushes || mode.flushes_inputs(source.width);
                source.to_real(source.flush_if(flushes, bits[index]))
            };
            self.sources.get(index).map_or(0.0, convert)
        };
        let integer = |index: usize| {
            self.sources.get(index).map_or(0, |source| source.to_integer(bits[index]))
        };
        match self.function {
            Function::Integer(function) => {
                let exact = function(integer(0), integer(1), integer(2));
                let saturated = self.result.saturate(exact);
                (if output.clamp { saturated } else { exact } as u64, saturated != exact)
            }
            Function::Real(function) => {
                let mut number = function(real(0), real(1), real(2)) * output.scale.unwrap_or(1.0);
                if output.clamp && self.result.kind == Kind::Float {
                    number = if number > 0.0 { number.min(1.0) } else { 0.0 };
                }
                let bits = match self.result {
                    types::F16 if mode.truncates(16) => float16::toward_zero(number),
                    _ => self.result.encode(number),
                };
                let flushes = self.always_flushes || mode.flushes_outputs(self.result.width);
                (self.result.flush_if(flushes, bits), false)
            }
            Function::Packing(convert) => {
                (convert(real(0)) & 0xffff | convert(real(1)) << 16, false)
            }
        }
    }
}
