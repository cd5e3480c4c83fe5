//! `--specialize`: turns each value into the bits of its constant's own type.

use std::str::FromStr;

use wavesmith_core::{Error, parse_u32};
use wavesmith_native::{ConstantType, specialization_types};
use wavesmith_proto::v1::SpecializationConstant;

#[derive(Clone)]
pub struct Setting {
    id: u32,
    value: String,
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (id, value) = text.split_once('=').ok_or("it is not ID=VALUE")?;
        let id = parse_u32(id).map_err(|error| error.to_string())?;
        Ok(Self { id, value: value.trim().to_ascii_lowercase() })
    }
}

pub fn resolve(settings: &[Setting], module: &[u8]) -> Result<Vec<SpecializationConstant>, Error> {
    if settings.is_empty() {
        return Ok(Vec::new());
    }
    let types = specialization_types(module)?;
    let resolve = |Setting { id, value }: &Setting| {
        let ty = types.get(id).ok_or_else(|| {
            let known: Vec<_> = types.keys().collect();
            Error::invalid(format!(
                "the module has no specialisation constant {id}; it has {known:?}"
            ))
        })?;
        let bits = bits_of(value, *ty).ok_or_else(|| {
            Error::invalid(format!("constant {id} takes {}, not {value:?}", describe(*ty)))
        })?;
        Ok(SpecializationConstant { id: *id, bits })
    };
    settings.iter().map(resolve).collect()
}

fn bits_of(value: &str, ty: ConstantType) -> Option<u64> {
    let (ConstantType::Integer(width) | ConstantType::Float(width)) = ty else {
        return match value {
            "true" | "1" => Some(1),
            "false" | "0" => Some(0),
            _ => None,
        };
    };
    let all = u64::MAX >> (64 - width);
    if let Some(digits) = value.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().filter(|&bits| bits <= all);
    }
    match ty {
        ConstantType::Float(32) => Some(value.parse::<f32>().ok()?.to_bits().into()),
        ConstantType::Float(64) => Some(value.parse::<f64>().ok()?.to_bits()),
        ConstantType::Integer(_) => {
            let number: i128 = value.parse().ok()?;
            (-1 << (width - 1)..=all.into()).contains(&number).then_some(number as u64 & all)
        }
        _ => None,
    }
}

fn describe(ty: ConstantType) -> String {
    match ty {
        ConstantType::Boolean => "true or false".to_owned(),
        ConstantType::Integer(width) => format!("an integer of {width} bits"),
        ConstantType::Float(32 | 64) => "a number".to_owned(),
        ConstantType::Float(width) => format!("the {width} bits of a float, as 0x…"),
    }
}

#[cfg(test)]
mod tests {
    use super::ConstantType::*;
    use super::*;

    #[test]
    fn a_value_takes_its_constants_type_or_is_refused() {
        for (value, ty, bits) in [
            ("4", Float(32), Some(0x4080_0000)),
            ("0.5", Float(64), Some(0x3fe0 << 48)),
            ("0x3c00", Float(16), Some(0x3c00)),
            ("0x13c00", Float(16), None),
            ("1", Float(16), None),
            ("4", Integer(32), Some(4)),
            ("-128", Integer(8), Some(0x80)),
            ("-129", Integer(8), None),
            ("256", Integer(8), None),
            ("-1", Integer(64), Some(u64::MAX)),
            ("0.5", Integer(32), None),
            ("true", Integer(32), None),
            ("true", Boolean, Some(1)),
            ("2", Boolean, None),
        ] {
            assert_eq!(bits_of(value, ty), bits, "{value} as {ty:?}");
        }
    }
}
