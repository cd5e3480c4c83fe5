//! Constants, constant expressions and the addresses of global variables.

use super::Translator;
use super::arithmetic::Leeway;
use super::memory::space;
use super::operands::{Kind, Operand, Shape, require};
use crate::bitcode::codes::constant::*;
use crate::bitcode::{Definition, Record, Type, TypeId, Variable, malformed};
use crate::budget::limit;
use crate::ir::{self, Op, Symbol, Value};
use crate::{Result, lacks};

const MAX_DEPTH: usize = 32;
const MAX_TABLE_BYTES: usize = 16 << 20;
const LDS_BYTES: u32 = 64 << 10;

/// Bitcode keeps a number's sign in its lowest bit.
pub fn signed(encoded: u64) -> u64 {
    match encoded {
        1 => 1 << 63,
        _ if encoded & 1 == 0 => encoded >> 1,
        _ => (encoded >> 1).wrapping_neg(),
    }
}

impl<'a> Translator<'a> {
    pub(super) fn definition(&self, number: u32) -> Option<&'a Definition> {
        let (module, number) = (self.module, number as usize);
        if number < module.global_count {
            return module.definitions.get(number);
        }
        let local = number.checked_sub(module.global_count + self.entry.parameters.len())?;
        module.definitions[self.body.constants.clone()].get(local)
    }

    pub(super) fn constant(&mut self, number: u32) -> Result<Operand> {
        self.constant_depth += 1;
        limit(self.constant_depth as usize, MAX_DEPTH, "levels of nested constants")?;
        self.budget.spend(8)?;
        let operand = match self.definition(number) {
            Some(Definition::Constant(ty, record)) => self.evaluate(*ty, record)?,
            Some(Definition::Variable(variable)) => self.address_of(number, variable)?,
            Some(_) => return Err(lacks("the address of a function or an alias")),
            None => return Err(malformed("a value is used before it is defined")),
        };
        self.constant_depth -= 1;
        // An address may take instructions, which only the rest of this arm can see.
        let is_free = |&part: &Value| matches!(self.b.shader[part].op, Op::Const | Op::Undef);
        if self.parts[operand.range()].iter().all(is_free) {
            self.define(number, operand)?;
        }
        Ok(operand)
    }

    fn evaluate(&mut self, ty: TypeId, record: &Record) -> Result<Operand> {
        let (shape, operands) = (self.shape(ty)?, self.module.operands(record));
        match (record.code, operands) {
            (NULL, _) => self.build(shape, |t| t.push_filled(shape, Value::ZERO)),
            (UNDEF | POISON, _) => self.build(shape, |t| t.push_filled(shape, Value::UNDEF)),
            (INTEGER, &[bits]) => self.map(shape, |t, _| Ok(t.number(signed(bits), shape))),
            (FLOAT, &[bits]) => self.map(shape, |t, _| Ok(t.number(bits, shape))),
            (DATA, _) if !matches!(shape.kind, Kind::Aggregate(_)) => {
                require(operands.len() == usize::from(shape.count))?;
                self.map(shape, |t, index| Ok(t.number(operands[index], shape)))
            }
            (WIDE_INTEGER, _) => {
                let words = operands.iter().map(|&word| signed(word)).chain(std::iter::repeat(0));
                let dwords = words.flat_map(|word| [word as u32, (word >> 32) as u32]);
                let parts: Vec<_> =
                    dwords.take(shape.parts()).map(|d| self.b.constant(d)).collect();
                self.of_parts(shape, &parts)
            }
            (AGGREGATE, _) => {
                let mut parts = Vec::new();
                for &member in operands {
                    let member = self.operand(member as u32)?;
                    parts.extend_from_slice(&self.parts[member.range()]);
                }
                self.of_parts(shape, &parts)
            }
            (CAST, &[opcode, _, operand]) => {
                let operand = self.operand(operand as u32)?;
                self.cast(opcode, operand, shape)
            }
            (EXTRACT_ELEMENT, &[_, vector, _, index]) => {
                let (vector, index) = (self.operand(vector as u32)?, self.operand(index as u32)?);
                let index = self.immediate(index)? as usize;
                require(index < vector.shape.count.into()).map(|()| vector.element(index))
            }
            (BINARY, &[opcode, a, b, ..]) => {
                let (a, b) = (self.operand(a as u32)?, self.operand(b as u32)?);
                self.binary(opcode, a, b, Leeway::default())
            }
            (OLD_GEP | OLD_INBOUNDS_GEP, [source, _, base, indices @ ..])
            | (GEP, [source, _, _, base, indices @ ..]) => {
                let base = self.operand(*base as u32)?;
                let mut indices = indices.iter().skip(1).step_by(2);
                let next = |t: &mut Self| indices.next().map(|&n| t.operand(n as u32)).transpose();
                self.index_pointer(base, self.module.types.id(*source)?, next)
            }
            (code, _) => Err(lacks(format_args!("the LLVM constant with code {code}"))),
        }
    }

    fn number(&mut self, bits: u64, shape: Shape) -> ir::Wide {
        match shape.bits {
            1 => [self.b.boolean(bits & 1 != 0), Value::UNDEF],
            width @ ..=32 => {
                [self.b.constant(bits as u32 & u32::MAX >> (32 - width)), Value::UNDEF]
            }
            _ => self.b.wide_constant(bits),
        }
    }

    fn address_of(&mut self, number: u32, variable: &Variable) -> Result<Operand> {
        let name = self.module.name(&variable.name)?;
        let layout = self.module.types.layout(variable.ty);
        let alignment = variable.alignment.unwrap_or(layout.alignment.min(256) as u32);
        let initializer = variable.initializer.map(|number| (number, self.definition(number)));
        let pointer = |bits| Shape { kind: Kind::Pointer(variable.space as u8), bits, count: 1 };
        match (u8::try_from(variable.space), initializer) {
            (Ok(space::LDS), None) => {
                limit(layout.size as usize, LDS_BYTES as usize, "bytes of LDS")?;
                let size = layout.size as u32;
                let index =
                    self.symbol(name, |_| Ok(Symbol::Lds { name: name.into(), alignment, size }))?;
                // Mesa aligns its block to the whole of LDS, so it can be in one place only.
                let address =
                    if alignment >= LDS_BYTES { Value::ZERO } else { self.symbol_half(index, 0) };
                self.of_parts(pointer(32), &[address])
            }
            (Ok(space::LDS), Some((_, Some(Definition::Constant(_, record)))))
                if matches!(record.code, UNDEF | POISON) =>
            {
                let address = self.place_in_lds(number, layout.size, alignment)?;
                let address = self.b.constant(address);
                self.of_parts(pointer(32), &[address])
            }
            (Ok(space::CONSTANT | space::GLOBAL), Some((initializer, _)))
                if variable.is_constant =>
            {
                let index = self.symbol(name, |t| {
                    limit(layout.size as usize, MAX_TABLE_BYTES, "bytes in a constant table")?;
                    limit(alignment as usize, 4096, "bytes of alignment")?;
                    t.budget.spend(layout.size as usize)?;
                    let mut bytes = vec![0; layout.size as usize];
                    t.write_constant(initializer, &mut bytes, 0)?;
                    Ok(Symbol::Table { name: name.into(), alignment, bytes })
                })?;
                let halves = [self.symbol_half(index, 0), self.symbol_half(index, 1)];
                self.of_parts(pointer(64), &halves)
            }
            _ => Err(lacks(format_args!(
                "the global `{name}` in address space {}: it has constant tables in 1 and 4, and LDS",
                variable.space
            ))),
        }
    }

    fn place_in_lds(&mut self, number: u32, size: u64, alignment: u32) -> Result<u32> {
        self.budget.spend(self.lds_addresses.len())?;
        if let Some(&(_, address)) = self.lds_addresses.iter().find(|entry| entry.0 == number) {
            return Ok(address);
        }
        let used = &mut self.b.shader.interface.lds_size;
        let address = u64::from(*used).next_multiple_of(alignment.into());
        limit((address + size) as usize, LDS_BYTES as usize, "bytes of LDS")?;
        *used = (address + size) as u32;
        self.lds_addresses.push((number, address as u32));
        Ok(address as u32)
    }

    /// The index of the symbol with this name, which `make` describes the first time.
    pub(super) fn symbol(
        &mut self,
        name: &str,
        make: impl FnOnce(&Self) -> Result<Symbol>,
    ) -> Result<u32> {
        if name.is_empty() || name.contains('\0') {
            return Err(lacks("symbols without a plain name"));
        }
        let symbols = &self.b.shader.interface.symbols;
        limit(symbols.len(), 1024, "symbols")?;
        self.budget.spend(symbols.len())?;
        let index =
            symbols.iter().position(|symbol| symbol.name() == name).unwrap_or(symbols.len());
        if index == symbols.len() {
            let symbol = make(self)?;
            self.b.shader.interface.symbols.push(symbol);
        }
        Ok(index as u32)
    }

    pub(super) fn symbol_half(&mut self, index: u32, half: u32) -> Value {
        self.b.emit(Op::Symbol, ir::Type::DWORD, &[], 2 * index + half)
    }

    /// Writes a constant at the start of `bytes`, which are zeros.
    fn write_constant(&self, number: u32, bytes: &mut [u8], depth: usize) -> Result<()> {
        limit(depth, MAX_DEPTH, "levels of nested constants")?;
        let Some(Definition::Constant(ty, record)) = self.definition(number) else {
            return Err(lacks("addresses inside constant tables"));
        };
        let (types, operands) = (&self.module.types, self.module.operands(record));
        self.budget.spend(1 + operands.len())?;
        let write = |bytes: &mut [u8], ty: TypeId, bits: u64| {
            let (Type::Integer(width @ (8 | 16 | 32 | 64)) | Type::Float(width)) = types[ty] else {
                return Err(lacks("constant tables of this element type"));
            };
            bytes
                .iter_mut()
                .zip(&bits.to_le_bytes()[..width as usize / 8])
                .for_each(|(a, b)| *a = *b);
            Ok(())
        };
        match (record.code, operands) {
            (NULL | UNDEF | POISON, _) => Ok(()),
            (INTEGER, &[bits]) => write(bytes, *ty, signed(bits)),
            (FLOAT, &[bits]) => write(bytes, *ty, bits),
            (STRING | C_STRING | DATA | AGGREGATE, _) => {
                (0..).zip(operands).try_for_each(|(index, &item)| {
                    let (member, offset) = types.member(*ty, index)?;
                    let rest = bytes.get_mut(offset as usize..).unwrap_or_default();
                    match record.code {
                        AGGREGATE => self.write_constant(item as u32, rest, depth + 1),
                        _ => write(rest, member, item),
                    }
                })
            }
            _ => Err(lacks("expressions inside constant tables")),
        }
    }
}
