//! LLVM's types, with their sizes under the AMDGPU data layout.

use std::ops::Range;

use super::malformed;
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Void,
    Metadata,
    Integer(u32),
    Float(u32),
    /// Its address space.
    Pointer(u32),
    Vector(u32, TypeId),
    Array(u64, TypeId),
    Struct {
        members: Range<usize>,
        packed: bool,
    },
    /// The result, then the parameters.
    Function(Range<usize>),
    /// One that no shader needs, such as a label or `bfloat`.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The distance between array elements.
    pub size: u64,
    pub alignment: u64,
}

#[derive(Default)]
pub struct Types {
    types: Vec<(Type, Layout)>,
    members: Vec<TypeId>,
}

pub fn pointer_bits(space: u32) -> u32 {
    match space {
        2 | 3 | 5 | 6 => 32,
        7 => 160,
        8 => 128,
        9 => 192,
        _ => 64,
    }
}

impl std::ops::Index<TypeId> for Types {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types[id.0 as usize].0
    }
}

impl Types {
    pub fn clear(&mut self) {
        self.types.clear();
        self.members.clear();
    }

    /// The only way from a number in the file to a type, so every `TypeId` is in range.
    pub fn id(&self, number: u64) -> Result<TypeId> {
        if number < self.types.len() as u64 {
            Ok(TypeId(number as u32))
        } else {
            Err(malformed("a type is used before it is defined"))
        }
    }

    pub fn layout(&self, id: TypeId) -> Layout {
        self.types[id.0 as usize].1
    }

    pub fn members(&self, range: &Range<usize>) -> &[TypeId] {
        &self.members[range.clone()]
    }

    /// The result and the parameters of a function type.
    pub fn signature(&self, id: TypeId) -> Result<(TypeId, &[TypeId])> {
        let parts = if let Type::Function(range) = &self[id] { self.members(range) } else { &[] };
        let (result, parameters) =
            parts.split_first().ok_or_else(|| malformed("not a function"))?;
        Ok((*result, parameters))
    }

    /// The type and byte offset of an element or a member.
    pub fn member(&self, id: TypeId, index: u64) -> Result<(TypeId, u64)> {
        match &self[id] {
            Type::Vector(_, element) | Type::Array(_, element) => {
                Ok((*element, self.layout(*element).size.wrapping_mul(index)))
            }
            Type::Struct { members, packed } if index < members.len() as u64 => {
                let members = &self.members(members)[..=index as usize];
                let member = members[index as usize];
                Ok((member, self.pack(members, *packed).size - self.layout(member).size))
            }
            _ => Err(malformed("an index selects nothing of its type")),
        }
    }

    /// The end of the last member, and the largest alignment.
    fn pack(&self, members: &[TypeId], packed: bool) -> Layout {
        members.iter().fold(Layout { size: 0, alignment: 1 }, |before, &member| {
            let Layout { size, alignment } = self.layout(member);
            let alignment = if packed { 1 } else { alignment };
            let size = before.size.next_multiple_of(alignment) + size;
            Layout { size, alignment: before.alignment.max(alignment) }
        })
    }

    pub fn read_record(&mut self, code: u32, operands: &[u64]) -> Result<()> {
        const MAX_SIZE: u64 = 1 << 40;
        const MAX_MEMBERS: usize = 1024;
        let ty = match (code, operands) {
            (1 | 19, _) => return Ok(()), // The count of types, and a struct's name.
            (2, _) => Type::Void,
            (3, _) => Type::Float(32),
            (4, _) => Type::Float(64),
            (10, _) => Type::Float(16),
            (16, _) => Type::Metadata,
            (7, &[bits @ 1..=1024, ..]) => Type::Integer(bits as u32),
            (8, &[_, space, ..]) | (25, &[space, ..]) => Type::Pointer(space as u32),
            (11, &[count, element, ..]) => Type::Array(count, self.id(element)?),
            (12, &[count @ 1..=1024, element]) => Type::Vector(count as u32, self.id(element)?),
            (18 | 20 | 21, [flag, members @ ..]) if members.len() <= MAX_MEMBERS => {
                let start = self.members.len();
                for &member in members {
                    self.members.push(self.id(member)?);
                }
                let members = start..self.members.len();
                match code {
                    21 => Type::Function(members),
                    _ => Type::Struct { members, packed: *flag != 0 },
                }
            }
            _ => Type::Other,
        };
        let natural = |bits: u64, max: u64| {
            let size = bits.div_ceil(8);
            Layout { size, alignment: size.next_power_of_two().min(max) }
        };
        let Layout { size, alignment } = match &ty {
            Type::Integer(bits) | Type::Float(bits) => natural((*bits).into(), 8),
            Type::Pointer(space) => natural(pointer_bits(*space).into(), 32),
            Type::Vector(count, element) => {
                natural(u64::from(*count) * self.layout(*element).size * 8, MAX_SIZE)
            }
            Type::Array(count, element) => {
                let element = self.layout(*element);
                Layout { size: element.size.saturating_mul(*count), ..element }
            }
            Type::Struct { members, packed } => self.pack(self.members(members), *packed),
            _ => natural(0, 1),
        };
        let size = size.min(MAX_SIZE).next_multiple_of(alignment);
        self.types.push((ty, Layout { size, alignment }));
        Ok(())
    }
}
