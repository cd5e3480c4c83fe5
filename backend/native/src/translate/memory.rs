//! Pointers, private arrays, loads and stores.

use super::Translator;
use super::atomics::Ordering;
use super::operands::{Cursor, Kind, Operand, Shape, mismatch, require};
use crate::bitcode::codes::inst;
use crate::bitcode::{Instruction, Type as LlvmType, TypeId, malformed};
use crate::budget::limit;
use crate::ir::{Access, Address, Op, Space, Type, Value, Wide};
use crate::{Result, lacks};

/// LLVM's address spaces.
pub mod space {
    pub const FLAT: u8 = 0;
    pub const GLOBAL: u8 = 1;
    pub const GDS: u8 = 2;
    pub const LDS: u8 = 3;
    pub const CONSTANT: u8 = 4;
    pub const PRIVATE: u8 = 5;
    pub const CONSTANT32: u8 = 6;
    /// A 32-bit offset, then a descriptor.
    pub const BUFFER: u8 = 7;
    pub const DESCRIPTOR: u8 = 8;
}

/// An access at an unknown index costs a select for each dword of the frame.
const MAX_FRAME_IN_REGISTERS: u64 = 128;

/// The function's private arrays, one after the other.
#[derive(Default)]
pub struct Frame {
    /// The value of each dword at this point of the program. Empty if the frame is in memory.
    pub registers: Vec<Value>,
    pub must_be_in_memory: bool,
}

/// Where an access goes.
#[derive(Clone, Copy)]
pub struct Place {
    pub access: Access,
    pub address: Address,
    alignment: usize,
}

fn alignment(encoded: u64) -> usize {
    1 << encoded.clamp(1, 7).saturating_sub(1)
}

impl Translator<'_> {
    pub(super) fn lay_out_frame(&mut self, in_registers: bool) -> Result<()> {
        let mut size = 0u64;
        let instructions = self.module.instructions[self.body.instructions.clone()].iter();
        let entry_block = instructions.take_while(|i| !inst::TERMINATORS.contains(&i.record.code));
        for alloca in entry_block.filter(|i| i.record.code == inst::ALLOCA) {
            let &[ty, _, count, _, ref space @ ..] = self.module.operands(&alloca.record) else {
                return Err(malformed("an alloca is incomplete"));
            };
            require(space.iter().all(|&space| space == u64::from(space::PRIVATE)))?;
            let count = self.operand(count as u32).and_then(|count| self.immediate(count));
            let count = count.map_err(|_| lacks("an alloca of variable size"))?;
            let layout = self.module.types.layout(self.module.types.id(ty)?);
            let address = self.b.constant(size as u32);
            size = size.saturating_add(layout.size.saturating_mul(count.into()));
            limit(size as usize, crate::ir::MAX_PRIVATE_BYTES, "bytes of private arrays")?;
            size = size.next_multiple_of(4);
            let pointer = Shape { kind: Kind::Pointer(space::PRIVATE), bits: 32, count: 1 };
            let pointer = self.of_parts(pointer, &[address])?;
            self.define(alloca.number, pointer)?;
        }
        if in_registers && size <= MAX_FRAME_IN_REGISTERS {
            self.frame.registers = vec![Value::UNDEF; size as usize / 4];
        } else {
            self.b.shader.interface.private_size = size as u32;
        }
        Ok(())
    }

    pub(super) fn check_alloca(&self, alloca: &Instruction) -> Result<()> {
        let placed = self.values.get(alloca.number as usize).copied().flatten();
        placed.map(drop).ok_or_else(|| lacks("an alloca outside the entry block"))
    }

    pub(super) fn element_pointer(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        let (_flags, source) = (cursor.next()?, self.module.types.id(cursor.next()?)?);
        let (base, start) = (self.typed(cursor)?, cursor.rest);
        let mut count = base.shape.count;
        let mut pointer_at = |t: &mut Self, element: usize, count: &mut u16| {
            let own = |operand: Operand| {
                operand.element(element.min(operand.shape.count.max(1) as usize - 1))
            };
            cursor.rest = start;
            t.index_pointer(own(base), source, |t| {
                let index = (!cursor.rest.is_empty()).then(|| t.typed(cursor)).transpose()?;
                *count = index.map_or(*count, |index| index.shape.count.max(*count));
                Ok(index.map(own))
            })
        };
        let first = pointer_at(self, 0, &mut count)?;
        if count == 1 {
            return Ok(first);
        }
        // If any operand is a vector, so is the result.
        let mut parts = Vec::new();
        for element in 0..count.into() {
            let pointer = pointer_at(self, element, &mut count)?;
            parts.extend_from_slice(&self.parts[pointer.range()]);
        }
        self.of_parts(Shape { count, ..base.shape }, &parts)
    }

    pub(super) fn index_pointer(
        &mut self,
        base: Operand,
        source: TypeId,
        mut next_index: impl FnMut(&mut Self) -> Result<Option<Operand>>,
    ) -> Result<Operand> {
        require(matches!(base.shape.kind, Kind::Pointer(space) if space != space::DESCRIPTOR))?;
        let (types, is_wide) = (&self.module.types, base.shape.bits == 64);
        let (mut sum, mut constant, mut ty) = (self.wide(base, 0), 0u64, None);
        while let Some(index) = next_index(self)? {
            if index.shape.count != 1 || base.shape.count != 1 {
                return Err(lacks("vectors of pointers"));
            }
            if let Some(outer) = ty.filter(|&outer| matches!(types[outer], LlvmType::Struct { .. }))
            {
                let (member, offset) = types.member(outer, self.immediate(index)?.into())?;
                (ty, constant) = (Some(member), constant.wrapping_add(offset));
                continue;
            }
            let (element, size) =
                ty.map_or(Ok((source, types.layout(source).size)), |ty| types.member(ty, 1))?;
            ty = Some(element);
            let index = self.resize(index, Shape::integer(if is_wide { 64 } else { 32 }), true)?;
            let (index, size) = (self.wide(index, 0), self.b.wide_constant(size));
            if is_wide {
                let offset = self.b.wide_product(index, size);
                sum = self.b.wide_sum(Op::Add64, sum, offset);
            } else {
                let offset = self.b.op(Op::IMul, &[index[0], size[0]]);
                sum[0] = self.b.op(Op::IAdd, &[sum[0], offset]);
            }
        }
        let constant = self.b.wide_constant(constant);
        self.with_address(base, sum, constant)
    }

    pub(super) fn offset_pointer(&mut self, pointer: Operand, offset: Wide) -> Result<Operand> {
        require(matches!(pointer.shape.kind, Kind::Pointer(_)) && pointer.shape.count == 1)?;
        self.with_address(pointer, self.wide(pointer, 0), offset)
    }

    /// A pointer like `model` to the sum of two addresses.
    fn with_address(&mut self, model: Operand, a: Wide, b: Wide) -> Result<Operand> {
        if model.shape.bits == 64 {
            let sum = self.b.wide_sum(Op::Add64, a, b);
            return self.of_parts(model.shape, &sum);
        }
        let offset = self.b.op(Op::IAdd, &[a[0], b[0]]);
        self.build(model.shape, |t| {
            t.parts.push(offset);
            t.parts.extend_from_within(model.range().start + 1..model.range().end);
            Ok(())
        })
    }

    pub(super) fn place(&mut self, pointer: Operand, alignment: usize) -> Result<Place> {
        let (Kind::Pointer(space), 1) = (pointer.shape.kind, pointer.shape.count) else {
            return Err(mismatch());
        };
        let (low, nothing) = (self.part(pointer, 0), Value::UNDEF);
        let (kind, base, offset) = match space {
            space::FLAT => (Space::Flat, self.tuple(pointer)?, Value::ZERO),
            space::GLOBAL | space::CONSTANT => (Space::Global, self.tuple(pointer)?, Value::ZERO),
            space::CONSTANT32 => {
                let high = self.address32_hi();
                (Space::Global, self.b.collect(&[low, high]), Value::ZERO)
            }
            space::BUFFER => {
                (Space::Buffer, self.b.collect(&self.parts[pointer.range()][1..]), low)
            }
            space::LDS => (Space::Lds, nothing, low),
            space::GDS if self.target.has_gds => (Space::Gds, nothing, low),
            space::GDS => {
                let (gpu, name) = (self.target.gpu, self.entry.name);
                return Err(wavesmith_core::Error::unsupported(format!(
                    "{gpu} has no GDS, and `{name}` uses address space 2"
                )));
            }
            space::PRIVATE => (Space::Private, nothing, low),
            _ => return Err(mismatch()),
        };
        let constant = matches!(space, space::CONSTANT | space::CONSTANT32) && alignment >= 4;
        let access = Access { constant, ..Access::new(kind, 0) };
        Ok(Place { access, address: Address::new(base, offset), alignment })
    }

    /// The next access to make, of `bytes` that start at `done`.
    fn piece(&self, place: Place, done: usize, bytes: usize) -> Access {
        let (left, alignment) = (bytes - done, 1 << (place.alignment | done).trailing_zeros());
        let widest = match place.access.space {
            _ if alignment < 4 => alignment,
            Space::Lds | Space::Gds => alignment.min(16),
            Space::Private if !self.target.architected_scratch || self.frame_is_in_registers() => 4,
            _ if place.access.constant => 64,
            _ => 16,
        };
        let size = match left.min(widest) {
            3 => 2,
            size @ 4.. => size & !3,
            size => size,
        };
        let constant = place.access.constant && size >= 4;
        Access { size: size as u8, offset: done as i32, constant, ..place.access }
    }

    fn frame_is_in_registers(&self) -> bool {
        !self.frame.registers.is_empty()
    }

    /// The size in memory of a value that can be loaded or stored.
    fn bytes_of(shape: Shape) -> Result<usize> {
        if matches!(shape.kind, Kind::Aggregate(_) | Kind::Exchange)
            || !shape.bits.is_multiple_of(8)
        {
            return Err(lacks("loads and stores of structs, arrays or parts of bytes"));
        }
        Ok(shape.total_bits() / 8)
    }

    /// Reads the flags that end a load or a store.
    fn qualify(
        &self,
        cursor: &mut Cursor<'_>,
        place: &mut Place,
        coherent: u8,
    ) -> Result<Option<Ordering>> {
        let volatile = cursor.next()? != 0;
        let ordering = (!cursor.rest.is_empty()).then(|| self.ordering(cursor)).transpose()?;
        if volatile || ordering.is_some() {
            place.access =
                Access { volatile: true, constant: false, policy: coherent, ..place.access };
        }
        Ok(ordering)
    }

    pub(super) fn load(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        let (pointer, shape) = (self.typed(cursor)?, self.shape_at(cursor)?);
        let mut place = self.place(pointer, alignment(cursor.next()?))?;
        let ordering = self.qualify(cursor, &mut place, self.target.coherent_load)?;
        self.load_from(place, shape, ordering)
    }

    pub(super) fn load_from(
        &mut self,
        place: Place,
        shape: Shape,
        ordering: Option<Ordering>,
    ) -> Result<Operand> {
        let bytes = Self::bytes_of(shape)?;
        let dwords = Shape { count: bytes.div_ceil(4) as u16, ..Shape::integer(32) };
        let dwords = self.ordered(ordering, place, |t| {
            t.build(dwords, |t| {
                let mut done = 0;
                while done < bytes {
                    let access = t.piece(place, done, bytes);
                    let loaded = t.access(Op::Load, access, place.address, None);
                    if done % 4 == 0 {
                        for index in 0..access.size.div_ceil(4) {
                            let dword = t.b.extract(loaded, index.into());
                            t.parts.push(dword);
                        }
                    } else if let Some(low) = t.parts.last_mut() {
                        let high = t.b.with(Op::Shl, loaded, 8 * (done as u32 % 4));
                        *low = t.b.op(Op::Or, &[*low, high]);
                    }
                    done += usize::from(access.size);
                }
                Ok(())
            })
        })?;
        self.unpack(dwords, shape)
    }

    pub(super) fn store(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let (pointer, value) = (self.typed(cursor)?, self.typed(cursor)?);
        let mut place = self.place(pointer, alignment(cursor.next()?))?;
        let ordering = self.qualify(cursor, &mut place, self.target.coherent_store)?;
        self.store_to(place, value, ordering)
    }

    pub(super) fn store_to(
        &mut self,
        mut place: Place,
        value: Operand,
        ordering: Option<Ordering>,
    ) -> Result<()> {
        place.access.constant = false;
        let (bytes, dwords) = (Self::bytes_of(value.shape)?, self.pack(value)?);
        self.ordered(ordering, place, |t| {
            let mut done = 0;
            while done < bytes {
                let access = t.piece(place, done, bytes);
                let data = &t.parts[dwords.range()][done / 4..][..access.size.div_ceil(4).into()];
                if data.iter().any(|&dword| dword != Value::UNDEF) {
                    let mut data = t.b.collect(data);
                    if done % 4 != 0 {
                        data = t.b.with(Op::LShr, data, 8 * (done as u32 % 4));
                    }
                    t.access(Op::Store, access, place.address, Some(data));
                }
                done += usize::from(access.size);
            }
            Ok(())
        })
    }

    fn access(&mut self, op: Op, access: Access, address: Address, data: Option<Value>) -> Value {
        if access.space != Space::Private || !self.frame_is_in_registers() {
            let ty = if op == Op::Load { Type(access.size.div_ceil(4)) } else { Type::VOID };
            return self.b.memory(op, ty, access, address, data);
        }
        self.frame.must_be_in_memory |= access.size != 4;
        let offset = self.b.with(Op::IAdd, address.offset, access.offset as u32);
        let mut loaded = Value::UNDEF;
        for (index, register) in (0..).zip(&mut self.frame.registers) {
            let is_hit = self.b.equals(offset, 4 * index);
            match data {
                Some(data) => *register = self.b.op(Op::Select, &[is_hit, data, *register]),
                None => loaded = self.b.op(Op::Select, &[is_hit, *register, loaded]),
            }
        }
        loaded
    }
}
