//! Splits one instruction's text into a mnemonic, operands and modifiers.
//!
//! A decoder takes what it understands out of the [`Statement`]. Whatever is left is an error, which is how an
//! unknown modifier fails without a list of them.

mod operand;

use std::collections::{HashMap, VecDeque};

use crate::Target;
use crate::wave::GENERAL_SGPRS;
pub(crate) use operand::{Operand, Place, Registers, parse_integer};

/// The result of decoding, or the reason why the text cannot be decoded.
pub(crate) type Decoded<T> = Result<T, String>;

/// Where an instruction stands.
pub(crate) struct Site<'a> {
    pub target: Target,
    pub address: u64,
    pub end: u64,
    pub symbols: &'a HashMap<String, u64>,
}

pub(crate) struct Statement {
    pub mnemonic: String,
    pub operands: VecDeque<Operand>,
    /// Names with their values, which are empty for flags.
    modifiers: Vec<(String, String)>,
}

impl Statement {
    pub fn parse(text: &str, site: &Site) -> Decoded<Statement> {
        let mut words = split(text).into_iter();
        let mnemonic = words.next().ok_or("it is empty")?.0.to_owned();
        let mut statement =
            Statement { mnemonic, operands: VecDeque::new(), modifiers: Vec::new() };
        // No comma follows an export's target.
        let leading_operands = if matches!(&*statement.mnemonic, "exp" | "export") { 2 } else { 1 };
        for (position, (word, after_comma)) in words.enumerate() {
            let valued = word.split_once(':').filter(|(name, _)| !name.contains(['[', '(']));
            if valued.is_none() && (after_comma || position < leading_operands) {
                statement.operands.push_back(Operand::parse(word, site)?);
            } else {
                let (name, value) = valued.unwrap_or((word, ""));
                statement.modifiers.push((name.into(), value.into()));
            }
        }
        Ok(statement)
    }

    /// One more than the highest general SGPR and the highest VGPR that it names.
    pub fn registers_needed(&self) -> (usize, usize) {
        self.operands.iter().fold((0, 0), |(sgprs, vgprs), operand| match &operand.place {
            Place::Scalar(range) if range.first < GENERAL_SGPRS => {
                (sgprs.max(range.first + range.count), vgprs)
            }
            place => (
                sgprs,
                place
                    .vector_registers()
                    .into_iter()
                    .map(|register| register + 1)
                    .fold(vgprs, usize::max),
            ),
        })
    }

    pub fn operand(&mut self) -> Decoded<Operand> {
        self.operands.pop_front().ok_or_else(|| "an operand is missing".into())
    }

    /// Takes an operand that has no sign or absolute-value modifier.
    pub fn place(&mut self) -> Decoded<Place> {
        match self.operand()? {
            Operand { place, negate: false, absolute: false, sign_extend: false } => Ok(place),
            _ => Err("this operand takes no modifier".into()),
        }
    }

    /// Takes `count` vector registers, and gives the first.
    pub fn vgprs(&mut self, count: usize) -> Decoded<usize> {
        self.optional_vgprs(count)?.ok_or_else(|| "expected vector registers, not `off`".into())
    }

    pub fn optional_vgprs(&mut self, count: usize) -> Decoded<Option<usize>> {
        match self.place()? {
            Place::Vector(range) if range.count == count => Ok(Some(range.first)),
            Place::Off => Ok(None),
            other => Err(format!("expected {count} vector registers, not {other:?}")),
        }
    }

    /// Takes `count` scalar registers, and gives the first.
    pub fn sgprs(&mut self, count: usize) -> Decoded<usize> {
        self.optional_sgprs(count)?.ok_or_else(|| "expected scalar registers".into())
    }

    pub fn optional_sgprs(&mut self, count: usize) -> Decoded<Option<usize>> {
        match self.place()? {
            Place::Scalar(range) if range.count == count => Ok(Some(range.first)),
            Place::Off | Place::Null => Ok(None),
            other => Err(format!("expected {count} scalar registers, not {other:?}")),
        }
    }

    pub fn integer(&mut self) -> Decoded<i64> {
        match self.place()? {
            Place::Integer(number) | Place::Literal(number) => Ok(number),
            other => Err(format!("expected an integer, not {other:?}")),
        }
    }

    pub fn name(&mut self) -> Decoded<String> {
        match self.place()? {
            Place::Name(name) => Ok(name),
            Place::Null => Ok("null".into()),
            other => Err(format!("expected a name, not {other:?}")),
        }
    }

    pub fn modifier(&mut self, name: &str) -> Option<String> {
        let position = self.modifiers.iter().position(|(known, _)| known == name)?;
        Some(self.modifiers.remove(position).1)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.modifier(name).is_some_and(|value| value != "0")
    }

    pub fn number(&mut self, name: &str) -> Decoded<Option<i64>> {
        let parse = |value: String| {
            parse_integer(&value).ok_or_else(|| format!("`{name}:{value}` is not a number"))
        };
        self.modifier(name).map(parse).transpose()
    }

    /// Takes a modifier such as `op_sel:[0,1]`.
    pub fn list(&mut self, name: &str) -> Decoded<Option<Vec<usize>>> {
        let parse = |value: String| {
            let items = value.trim_matches(['[', ']']).split(',').map(|item| item.trim().parse());
            items.collect::<Result<_, _>>().map_err(|_| format!("`{name}:{value}` is not a list"))
        };
        self.modifier(name).map(parse).transpose()
    }

    /// Takes a list of zeros and ones as a mask, with the first item in the lowest bit.
    pub fn bit_list(&mut self, name: &str) -> Decoded<Option<usize>> {
        Ok(self
            .list(name)?
            .map(|items| items.iter().rev().fold(0, |mask, item| mask << 1 | item & 1)))
    }

    /// Takes modifiers that affect only timing or caches.
    pub fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|(name, _)| !names.contains(&name.as_str()));
    }

    pub fn ignore_everything(&mut self) {
        self.operands.clear();
        self.modifiers.clear();
    }

    pub fn finish(self) -> Decoded<()> {
        match (self.operands.front(), self.modifiers.first()) {
            (Some(operand), _) => Err(format!("unexpected operand {:?}", operand.place)),
            (_, Some((name, _))) => Err(format!("unknown modifier `{name}`")),
            _ => Ok(()),
        }
    }
}

/// Splits at spaces and commas outside brackets, and says of each word whether a comma came before it.
fn split(text: &str) -> Vec<(&str, bool)> {
    let mut words = Vec::new();
    let (mut start, mut depth, mut after_comma) = (0, 0, false);
    for (position, character) in text.char_indices().chain([(text.len(), ' ')]) {
        match character {
            '[' | '(' => depth += 1,
            ']' | ')' => depth -= 1,
            ' ' | '\t' | ',' if depth == 0 || position == text.len() => {
                if start < position {
                    words.push((&text[start..position], std::mem::take(&mut after_comma)));
                }
                after_comma |= character == ',';
                start = position + 1;
            }
            _ => {}
        }
    }
    words
}
