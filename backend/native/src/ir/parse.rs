//! Reads the text that `text.rs` prints, exactly as it stands: nothing is folded or numbered anew.
//!
//! Values and regions may have any names, and `;` starts a comment. The text has no symbols.

use std::collections::HashMap;

use wavesmith_core::parse_u32;

use super::fields::{Record, named};
use super::{
    Access, Class, Compare, Image, Interface, Op, Region, RegionData, Shader, Type, Value,
};

type Result<T> = std::result::Result<T, String>;

#[derive(Default)]
struct Parser<'a> {
    shader: Shader,
    ops: HashMap<String, Op>,
    values: HashMap<&'a str, Value>,
    regions: HashMap<&'a str, Region>,
    current: Option<Region>,
    /// For each region, a loop's opener or the last jump to any other. Its arguments type the phis.
    models: Vec<Value>,
}

/// The shader has passed the verifier.
pub fn parse(text: &str) -> Result<Shader> {
    let ops = Op::ALL.iter().map(|&op| (format!("{op:?}"), op)).collect();
    let mut parser = Parser { ops, ..Parser::default() };
    parser.shader.clear();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split(';').next().unwrap_or_default().trim();
        if !line.is_empty() {
            parser.line(line).map_err(|fault| format!("line {number}: {fault}"))?;
        }
    }
    if parser.shader.regions.is_empty() {
        return Err("the shader has no block".into());
    }
    super::verify(&parser.shader).map(|()| parser.shader)
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ' ']).filter(|word| !word.is_empty())
}

impl<'a> Parser<'a> {
    fn line(&mut self, line: &'a str) -> Result<()> {
        let (line, record) =
            line.strip_suffix('}').and_then(|line| line.split_once('{')).unwrap_or((line, ""));
        if line.trim() == "Shader" {
            self.shader.interface = Interface::parse(record)?;
            return Ok(());
        }
        let (line, phis) = line.split_once("->").unwrap_or((line, ""));
        let (result, line) = line.split_once('=').unwrap_or(("", line));
        let (name, ty) = match result.trim().split_once(':') {
            None if result.is_empty() => ("", Type::VOID),
            None => (result.trim(), Type::DWORD),
            Some((name, "bool")) => (name, Type::BOOL),
            Some((name, dwords)) => match dwords.parse() {
                Ok(dwords @ 1..=16) => (name, Type(dwords)),
                _ => return Err(format!("`{dwords}` is no type")),
            },
        };
        let mut words = list(line);
        let word = words.next().unwrap_or_default();
        let op = self.ops.get(word).filter(|op| !matches!(op, Op::Const | Op::Undef | Op::Phi));
        let op = *op.ok_or_else(|| format!("`{word}` is no operation"))?;
        let (mut args, mut imm, mut region_name) = (Vec::new(), 0, "");
        for word in words {
            match word.split_at_checked(1) {
                Some(("@", _)) => region_name = word,
                Some(("#", text)) => {
                    let compare =
                        || named((0..10).map(Compare::of), text).map(|found| found as u32);
                    imm = parse_u32(text).or_else(|fault| compare().ok_or(fault.to_string()))?;
                }
                _ => args.push(self.operand(word)?),
            }
        }
        let opens = matches!(op, Op::If | Op::Block | Op::Loop);
        if self.current.is_none() && (op != Op::Block || !self.shader.regions.is_empty()) {
            return Err("the whole shader must be one block".into());
        } else if opens {
            self.regions.insert(region_name, Region(self.shader.regions.len() as u32));
        }
        match op {
            _ if op.class() == Class::Control || op == Op::Keep => {
                let region = self.regions.get(region_name);
                imm = region.ok_or_else(|| format!("`{region_name}` is no region"))?.0;
            }
            Op::Load | Op::Store | Op::Atomic => {
                imm = self.shader.accesses.len() as u32;
                self.shader.accesses.push(Access::parse(record)?);
            }
            Op::Image => {
                imm = self.shader.images.len() as u32;
                self.shader.images.push(Image::parse(record)?);
            }
            Op::Input if imm as usize >= self.shader.interface.arguments.len() => {
                return Err(format!("the shader has no argument {imm}"));
            }
            Op::ICmp if imm > Compare::SLe as u32 => return Err(format!("{imm} is no comparison")),
            Op::Symbol | Op::ElementLoad | Op::ElementStore | Op::Varying | Op::Shuffle => {
                return Err(format!("`{word}` needs tables or passes that text does not have"));
            }
            _ => {}
        }
        let value = self.shader.create(op, ty, &args, imm);
        self.shader.order.push(value);
        self.values.insert(name, value);
        if op.class() == Class::Control { self.control(value, phis) } else { Ok(()) }
    }

    fn operand(&mut self, word: &str) -> Result<Value> {
        Ok(match word {
            "undef" => Value::UNDEF,
            "false" => Value::FALSE,
            "true" => Value::TRUE,
            _ if word.starts_with('%') => {
                *self.values.get(word).ok_or_else(|| format!("`{word}` is not defined"))?
            }
            _ => {
                let single = word.parse().ok().filter(|_| word.contains('.')).map(f32::to_bits);
                let bits = single.or(word.parse().ok().map(i32::cast_unsigned));
                match bits.map_or_else(|| parse_u32(word), Ok).map_err(|fault| fault.to_string())? {
                    0 => Value::ZERO,
                    bits => self.shader.create(Op::Const, Type::DWORD, &[], bits),
                }
            }
        })
    }

    fn control(&mut self, value: Value, phis: &'a str) -> Result<()> {
        let (op, region) = (self.shader[value].op, Region(self.shader[value].imm));
        if matches!(op, Op::If | Op::Block | Op::Loop) {
            let parent = self.current.replace(region).unwrap_or(Region::ROOT);
            self.shader.regions.push(RegionData {
                opener: value,
                parent,
                first_phi: 0,
                phi_count: 0,
                unroll: super::Unroll::IfSmall,
            });
            self.models.push(value);
        }
        let is_loop = self.shader.is_loop(region);
        match op {
            Op::Jump if !is_loop => self.models[region.index()] = value,
            Op::End => {
                self.current = (region != Region::ROOT).then(|| self.shader.region(region).parent)
            }
            _ => {}
        }
        if op != if is_loop { Op::Loop } else { Op::End } {
            return Ok(());
        }
        let first_phi = self.shader.value_count() as u32;
        for (index, name) in list(phis).enumerate() {
            let passed = self.shader.args(self.models[region.index()]).get(index);
            let ty =
                self.shader[*passed.ok_or_else(|| format!("nothing is passed to `{name}`"))?].ty;
            self.values.insert(name, self.shader.create(Op::Phi, ty, &[], region.0));
        }
        let phi_count = self.shader.value_count() as u32 - first_phi;
        let data = &mut self.shader.regions[region.index()];
        (data.first_phi, data.phi_count) = (first_phi, phi_count);
        Ok(())
    }
}
