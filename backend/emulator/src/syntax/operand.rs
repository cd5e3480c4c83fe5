//! Reads one operand: registers, a constant, a relocated symbol or a bare name.

use super::{Decoded, Site};
use crate::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::wave::{EXEC, FLAT_SCRATCH, GENERAL_SGPRS, M0, TTMP, VCC};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Registers {
    pub first: usize,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Place {
    Scalar(Registers),
    Vector(Registers),
    /// `v1.l` or `v1.h`.
    Half {
        register: usize,
        high: bool,
    },
    /// `[v1, v5, v[2:3]]`.
    Scattered(Vec<usize>),
    /// Written in decimal, as LLVM does for inline constants.
    Integer(i64),
    /// Written in hexadecimal, or relocated. How it widens to 64 bits depends on the operand's type.
    Literal(i64),
    Float(f64),
    Scc,
    Null,
    Off,
    Name(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub place: Place,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
}

impl Operand {
    pub fn plain(place: Place) -> Operand {
        Operand { place, negate: false, absolute: false, sign_extend: false }
    }

    pub(super) fn parse(text: &str, site: &Site) -> Decoded<Operand> {
        let inside = |open: &str, close: &str| text.strip_prefix(open)?.strip_suffix(close);
        let negated_register =
            text.strip_prefix('-').filter(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
        Ok(if let Some(inner) = negated_register.or(inside("neg(", ")")) {
            Operand { negate: true, ..Operand::parse(inner, site)? }
        } else if let Some(inner) = inside("|", "|").or(inside("abs(", ")")) {
            Operand { absolute: true, ..Operand::parse(inner, site)? }
        } else if let Some(inner) = inside("sext(", ")") {
            Operand { sign_extend: true, ..Operand::parse(inner, site)? }
        } else {
            Operand::plain(Place::parse(inside("lit(", ")").unwrap_or(text), site)?)
        })
    }
}

impl Place {
    fn parse(text: &str, site: &Site) -> Decoded<Place> {
        if let Some(place) = named(text).or_else(|| numbered(text)).or_else(|| constant(text)) {
            return Ok(place);
        }
        if let Some(list) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let registers = list.split(',').map(|item| match numbered(item.trim()) {
                Some(place @ Place::Vector(_)) => Ok(place.vector_registers()),
                _ => Err(format!("`{item}` is not a vector register")),
            });
            return Ok(Place::Scattered(registers.collect::<Decoded<Vec<_>>>()?.concat()));
        }
        match text.split_once('@') {
            Some((symbol, relocation)) => relocate(symbol.trim_matches('"'), relocation, site),
            None => Ok(Place::Name(text.into())),
        }
    }

    /// Every vector register that it covers, in order.
    pub fn vector_registers(&self) -> Vec<usize> {
        match self {
            Place::Vector(range) => (range.first..range.first + range.count).collect(),
            Place::Half { register, .. } => vec![*register],
            Place::Scattered(registers) => registers.clone(),
            _ => Vec::new(),
        }
    }
}

fn named(text: &str) -> Option<Place> {
    let scalar = |first, count| Place::Scalar(Registers { first, count });
    for (name, first) in [("vcc", VCC), ("exec", EXEC), ("flat_scratch", FLAT_SCRATCH)] {
        match text.strip_prefix(name) {
            Some("") => return Some(scalar(first, 2)),
            Some("_lo") => return Some(scalar(first, 1)),
            Some("_hi") => return Some(scalar(first + 1, 1)),
            _ => {}
        }
    }
    Some(match text {
        "m0" => scalar(M0, 1),
        "scc" | "src_scc" => Place::Scc,
        "null" => Place::Null,
        "off" => Place::Off,
        "src_shared_base" => Place::Integer((SHARED_APERTURE << 32) as i64),
        "src_private_base" => Place::Integer((PRIVATE_APERTURE << 32) as i64),
        _ => return None,
    })
}

fn numbered(text: &str) -> Option<Place> {
    let range = |prefix: &str, base: usize, limit: usize| {
        let numbers = text.strip_prefix(prefix)?.trim_matches(['[', ']']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        let (first, last) = (first.parse::<usize>().ok()?, last.parse::<usize>().ok()?);
        (first <= last && last < limit)
            .then(|| Registers { first: base + first, count: last - first + 1 })
    };
    if let Some((whole, half @ ("l" | "h"))) = text.split_once('.') {
        let Place::Vector(Registers { first, count: 1 }) = numbered(whole)? else { return None };
        return Some(Place::Half { register: first, high: half == "h" });
    }
    let scalar = range("s", 0, GENERAL_SGPRS).or(range("ttmp", TTMP, 16));
    scalar.map(Place::Scalar).or(range("v", 0, 256).map(Place::Vector))
}

fn constant(text: &str) -> Option<Place> {
    if !text.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    match parse_integer(text) {
        Some(number) if text.contains("0x") => Some(Place::Literal(number)),
        Some(number) => Some(Place::Integer(number)),
        None => text.parse().ok().map(Place::Float),
    }
}

pub(crate) fn parse_integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let magnitude = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    Some((magnitude.ok()? as i64).wrapping_mul(sign))
}

/// Resolves the likes of `table@abs32@lo` and `table@rel32@hi+12`.
fn relocate(symbol: &str, relocation: &str, site: &Site) -> Decoded<Place> {
    let (kind, addend) =
        relocation.split_at(relocation.find(['+', '-']).unwrap_or(relocation.len()));
    let addend =
        if addend.is_empty() { Some(0) } else { parse_integer(addend.trim_start_matches('+')) };
    let value =
        site.symbols.get(symbol).ok_or_else(|| format!("the symbol `{symbol}` has no value"))?;
    let absolute = value.wrapping_add_signed(addend.ok_or("the addend is not a number")?);
    let relative = absolute.wrapping_sub(site.address + 4);
    let bits = match kind {
        "abs32@lo" => absolute,
        "abs32@hi" => absolute >> 32,
        "rel32@lo" => relative,
        "rel32@hi" => relative >> 32,
        _ => return Err(format!("unknown relocation `{kind}`")),
    };
    Ok(Place::Literal(i64::from(bits as u32)))
}
