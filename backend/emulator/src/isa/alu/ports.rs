//! Connects operands to operations: which bits of which registers are read and written, and how they are changed.

use super::operation::types::{B32, B64, F16, F32, FLAG};
use super::operation::{Kind, OutputModifiers, Type};
use crate::Target;
use crate::syntax::{Decoded, Operand, Place, Registers, Statement};
use crate::value::Value;
use crate::wave::Wave;

#[derive(Clone, Copy)]
enum Origin {
    Constant(u64),
    Scalar(Registers),
    Vector(Registers),
    Scc,
}

/// Some bits of a register.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Field {
    pub shift: u32,
    pub width: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Source {
    origin: Origin,
    pub value_type: Type,
    pub field: Field,
    pub negate: bool,
    pub absolute: bool,
    sign_extend: bool,
    /// Each lane reads its own bit.
    is_mask: bool,
}

impl Source {
    pub fn new(operand: Operand, value_type: Type) -> Decoded<Source> {
        let mut field = Field { shift: 0, width: value_type.width };
        let origin = match operand.place {
            Place::Scalar(range) if range.count == value_type.registers() => Origin::Scalar(range),
            Place::Vector(range) if range.count == value_type.registers() => Origin::Vector(range),
            Place::Half { register, high } => {
                field.shift = 16 * u32::from(high);
                Origin::Vector(Registers { first: register, count: 1 })
            }
            Place::Scc => Origin::Scc,
            Place::Null => Origin::Constant(0),
            Place::Integer(number) => Origin::Constant(number as u64),
            Place::Literal(number) => Origin::Constant(widen_literal(number as u64, value_type)),
            Place::Float(number) if value_type == F16 => Origin::Constant(F16.encode(number)),
            Place::Float(number) if value_type.width == 64 => Origin::Constant(number.to_bits()),
            Place::Float(number) => Origin::Constant(F32.encode(number)),
            other => return Err(format!("{other:?} is not a {}-bit source", value_type.width)),
        };
        let Operand { negate, absolute, sign_extend, .. } = operand;
        if (negate || absolute) && !matches!(value_type.kind, Kind::Float | Kind::Bits) {
            return Err("an integer source takes no sign modifier".into());
        }
        Ok(Source { origin, value_type, field, negate, absolute, sign_extend, is_mask: false })
    }

    /// Takes the next operand, which must be the same in every lane.
    pub fn uniform(statement: &mut Statement, value_type: Type) -> Decoded<Source> {
        match Source::new(statement.operand()?, value_type)? {
            Source { origin: Origin::Vector(_), .. } => Err("expected a scalar source".into()),
            source => Ok(source),
        }
    }

    /// Takes the next operand as a mask, of which each lane reads its own bit.
    pub fn mask(statement: &mut Statement, target: Target) -> Decoded<Source> {
        let whole = Source::uniform(statement, if target.wave_size == 64 { B64 } else { B32 })?;
        Ok(Source { value_type: FLAG, is_mask: true, ..whole })
    }

    pub fn read(&self, wave: &Wave, lane: usize) -> Value {
        self.shape(self.fetch(wave, lane), lane)
    }

    pub fn fetch(&self, wave: &Wave, lane: usize) -> Value {
        match self.origin {
            Origin::Constant(bits) => Value::known(bits),
            Origin::Scalar(range) => wave.scalar(range.first, range.count),
            Origin::Vector(range) => wave.vector(range.first, range.count, lane),
            Origin::Scc => wave.scc,
        }
    }

    /// Applies the selection and the modifiers to what was fetched.
    pub fn shape(&self, fetched: Value, lane: usize) -> Value {
        if self.is_mask {
            return fetched.field(lane as u32, 1);
        }
        let mut value = fetched.field(self.field.shift, self.field.width);
        if self.sign_extend {
            value = value.sign_extended(self.field.width);
        }
        let width = self.value_type.width;
        if self.absolute {
            value = value.with_field(width - 1, 1, Value::ZERO);
        }
        value.bits ^= u64::from(self.negate) << (width - 1);
        value.field(0, width)
    }
}

/// A 32-bit literal is the high half of a double, and the low half of an integer.
fn widen_literal(bits: u64, value_type: Type) -> u64 {
    match value_type.kind {
        _ if value_type.width != 64 || bits >> 32 != 0 => bits,
        Kind::Float => bits << 32,
        Kind::Signed => bits as i32 as u64,
        _ => bits,
    }
}

/// Where the source lies within its register, for mnemonics that name a byte or a half.
pub(super) fn implied_shift(name: &str) -> u32 {
    match name {
        "v_cvt_f32_ubyte1" => 8,
        "v_cvt_f32_ubyte2" | "s_cvt_hi_f32_f16" => 16,
        "v_cvt_f32_ubyte3" => 24,
        _ => 0,
    }
}

/// What becomes of the bits of a destination register that are outside the written field.
#[derive(Clone, Copy)]
pub(crate) enum Rest {
    Preserve,
    Zero,
    SignExtend,
}

#[derive(Clone, Copy)]
pub(crate) struct Destination {
    pub registers: Registers,
    pub field: Field,
    pub rest: Rest,
}

impl Destination {
    pub fn new(place: &Place, value_type: Type) -> Decoded<Destination> {
        let (registers, shift) = match *place {
            Place::Vector(range) if range.count == value_type.registers() => (range, 0),
            Place::Half { register, high } if value_type.width == 16 => {
                (Registers { first: register, count: 1 }, 16 * u32::from(high))
            }
            ref other => {
                return Err(format!("{other:?} is not a {}-bit destination", value_type.width));
            }
        };
        Ok(Destination {
            registers,
            field: Field { shift, width: value_type.width },
            rest: Rest::Preserve,
        })
    }

    pub fn write(&self, wave: &mut Wave, lane: usize, value: Value) {
        let (Registers { first, count }, Field { shift, width }) = (self.registers, self.field);
        let merged = match self.rest {
            Rest::Preserve => wave.vector(first, count, lane).with_field(shift, width, value),
            Rest::Zero => Value::ZERO.with_field(shift, width, value),
            Rest::SignExtend => {
                Value::ZERO.with_field(shift, width, value).sign_extended(shift + width)
            }
        };
        wave.set_vector(first, count, lane, merged);
    }
}

pub(super) fn output_modifiers(statement: &mut Statement) -> Decoded<OutputModifiers> {
    let (multiplier, divisor) = (statement.number("mul")?, statement.number("div")?);
    let scale =
        multiplier.map(|factor| factor as f64).or(divisor.map(|divisor| 1.0 / divisor as f64));
    Ok(OutputModifiers { clamp: statement.flag("clamp"), scale })
}

/// Takes an SDWA selector such as `src0_sel:BYTE_2`.
pub(super) fn selected_field(statement: &mut Statement, name: &str) -> Decoded<Option<Field>> {
    let Some(selector) = statement.modifier(name) else { return Ok(None) };
    let (index, width) =
        match selector.split_once('_').map(|(unit, index)| (unit, index.parse::<u32>())) {
            None if selector == "DWORD" => (0, 32),
            Some(("WORD", Ok(index @ 0..2))) => (index, 16),
            Some(("BYTE", Ok(index @ 0..4))) => (index, 8),
            _ => return Err(format!("unknown selector `{selector}`")),
        };
    Ok(Some(Field { shift: index * width, width }))
}
