//! An index of a SPIR-V module. It expects a valid one, as lavapipe does, and panics on others.

use std::collections::HashMap;

use spirv::{Decoration, Op};
use wavesmith_core::pipeline::Shader;

/// An opcode with the words that follow it.
pub type Instruction<'a> = (Op, &'a [u32]);

pub struct Module<'a> {
    pub instructions: Vec<Instruction<'a>>,
    /// Each type, without its id.
    types: HashMap<u32, Instruction<'a>>,
    /// The low dword of each scalar constant, after specialisation.
    pub constants: HashMap<u32, u32>,
    /// By id and member, the first operand or 0.
    decorations: HashMap<(u32, Option<u32>, u32), u32>,
}

pub fn words(code: &[u8]) -> Vec<u32> {
    code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// Splits the words after the header.
pub fn instructions(mut body: &[u32]) -> impl Iterator<Item = &[u32]> {
    std::iter::from_fn(move || body.split_off(..*body.first()? as usize >> 16))
}

impl<'a> Module<'a> {
    pub fn new(words: &'a [u32], shader: &Shader) -> Self {
        let (types, constants, decorations) = Default::default();
        let mut module = Self { instructions: Vec::new(), types, constants, decorations };
        for own in instructions(&words[5..]) {
            let (op, operands) = (Op::from_u32(own[0] & 0xffff).unwrap_or(Op::Nop), &own[1..]);
            let operand = |at: usize| operands.get(at).copied().unwrap_or(0);
            match op {
                Op::Decorate => drop(module.decorations.insert((own[1], None, own[2]), operand(2))),
                Op::MemberDecorate => {
                    module.decorations.insert((own[1], Some(own[2]), own[3]), operand(3));
                }
                Op::Constant | Op::SpecConstant => {
                    let id = module.decoration(own[2], Decoration::SpecId);
                    let given = shader.specialization.iter().find(|entry| Some(entry.0) == id);
                    module.constants.insert(own[2], given.map_or(own[3], |entry| entry.1 as u32));
                }
                _ if (Op::TypeVoid as u32..=Op::TypePointer as u32).contains(&(op as u32)) => {
                    module.types.insert(own[1], (op, &own[2..]));
                }
                _ => {}
            }
            module.instructions.push((op, operands));
        }
        module
    }

    pub fn all(&self, wanted: Op) -> impl Iterator<Item = &'a [u32]> {
        self.instructions.iter().filter(move |entry| entry.0 == wanted).map(|entry| entry.1)
    }

    pub fn type_of(&self, id: u32) -> Instruction<'a> {
        self.types.get(&id).copied().unwrap_or((Op::Nop, &[]))
    }

    /// What a pointer type points at.
    pub fn pointee(&self, pointer: u32) -> u32 {
        self.type_of(pointer).1.get(1).copied().unwrap_or(0)
    }

    /// The scalar type of a type that is made of one, and how many a vector or a column has.
    pub fn scalar(&self, id: u32) -> (Instruction<'a>, u32) {
        match self.type_of(id) {
            (Op::TypeVector, &[element, count]) => (self.type_of(element), count),
            (Op::TypeMatrix | Op::TypeArray, &[element, _]) => self.scalar(element),
            other => (other, 1),
        }
    }

    /// A length that specialisation computes is taken to be small.
    pub fn length(&self, constant: u32) -> u32 {
        self.constants.get(&constant).copied().unwrap_or(4)
    }

    pub fn decoration(&self, id: u32, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&(id, None, decoration as u32)).copied()
    }

    pub fn member(&self, id: u32, member: u32, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&(id, Some(member), decoration as u32)).copied()
    }
}
