//! Conversions between kinds and widths of numbers.

use spirv::{Decoration, FPRoundingMode, Op as Spv};

use super::Translator;
use super::module::Id;
use super::types::TypeId;
use super::values::{Operand, require};
use crate::ir::float_compare::{ALL, LESS};
use crate::ir::{Float, Op, Value};
use crate::{Result, lacks};

impl Translator<'_> {
    pub(super) fn convert(&mut self, op: Spv, ty: TypeId, id: Id, source: Id) -> Result<Operand> {
        let ([from], bits) = (self.alike(ty, [source])?, self.types[ty].bits);
        let old = self.types[from.ty].bits;
        require(old > 1 && bits > 1)?;
        let rounding =
            (bits == 16).then(|| self.module.decoration(id, Decoration::FPRoundingMode)).flatten();
        let wants_nearest =
            op == Spv::QuantizeToF16 || rounding == Some(FPRoundingMode::RTE as u32);
        if wants_nearest && self.b.shader.interface.truncates(Float::Half) {
            return Err(lacks("rounding to the nearest half under RoundingModeRTZ"));
        }
        self.map(ty, |t, index| {
            let x = t.component(from, index);
            let real = match op {
                Spv::UConvert | Spv::SConvert => {
                    return Ok(t.resized(x, [old, bits], op == Spv::SConvert));
                }
                Spv::ConvertFToU | Spv::ConvertFToS => {
                    let x = t.real(from, index);
                    return Ok(t.b.float_to_integer(
                        x,
                        t.format_of(from.ty)?,
                        bits,
                        op == Spv::ConvertFToS,
                    ));
                }
                Spv::ConvertUToF | Spv::ConvertSToF => {
                    t.b.integer_to_float(x, old, op == Spv::ConvertSToF, t.format_of(ty)?)
                }
                Spv::QuantizeToF16 => {
                    let half = t.b.convert_float(x[0], Float::Single, Float::Half);
                    let rounded = t.b.convert_float(half, Float::Half, Float::Single);
                    let (mut m, smallest) = (t.math(Float::Single), 0.5f64.powi(14));
                    let (size, zero) = (m.abs(rounded), m.copy_sign(Value::ZERO, x[0]));
                    let is_normal = m.compare_with(ALL & !LESS, size, smallest);
                    m.select(is_normal, rounded, zero)
                }
                _ => {
                    let (x, format) = (t.real(from, index), t.format_of(from.ty)?);
                    if rounding == Some(FPRoundingMode::RTZ as u32) {
                        let single = match format {
                            Float::Double => t.b.single_rounded_to_odd(x),
                            _ => x,
                        };
                        t.b.op(Op::PackHalves, &[single, Value::ZERO])
                    } else {
                        t.b.convert_float(x, format, t.format_of(ty)?)
                    }
                }
            };
            Ok(t.b.split(real))
        })
    }
}
