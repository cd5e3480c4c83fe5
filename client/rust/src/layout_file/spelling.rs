//! Numbers and names in a layout file, in every way that people write them.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, Visitor};
use wavesmith_proto::v1::DescriptorKind;

/// A number, or a string that holds one: JSON has no other way to write hex.
#[derive(Clone, Copy, Default)]
pub struct Number(pub u32);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberVisitor)
    }
}

struct NumberVisitor;

impl Visitor<'_> for NumberVisitor {
    type Value = Number;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number, such as 32 or \"0x20\"")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Number, E> {
        if text.trim_start().starts_with('-') {
            return Err(E::custom(format!("{text} is negative")));
        }
        wavesmith_core::parse_u32(text).map(Number).map_err(E::custom)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Number, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Number, E> {
        self.visit_str(&number.to_string())
    }
}

pub struct Kind(pub DescriptorKind);

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let name = text.to_ascii_lowercase();
        let name = name.trim().trim_start_matches("vk_descriptor_type_").trim_end_matches("_khr");
        choose("kind", name, DescriptorKind::all().map(|kind| (kind.name(), Self(kind))))
    }
}

/// Finds a name among `known`, without regard to letter case or to what separates its words.
pub fn choose<T, E: Error>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = (String, T)>,
) -> Result<T, E> {
    let letters = |name: &str| name.to_ascii_lowercase().replace(['_', '-', ' '], "");
    let mut names = Vec::new();
    for (candidate, value) in known {
        if letters(&candidate) == letters(name) {
            return Ok(value);
        }
        names.push(candidate);
    }
    Err(E::custom(format!("unknown {what} {name:?}; choose from {}", names.join(", "))))
}
