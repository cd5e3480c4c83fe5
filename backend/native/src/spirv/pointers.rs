//! Pointers, which exist only while translating: a kind of memory, and an offset in it.

use spirv::{Decoration, StorageClass};

use super::Translator;
use super::module::{Id, flags, malformed};
use super::types::{Kind, MatrixLayout, Packing, TypeId, qualifiers};
use super::values::{Entry, Operand, mismatch, require};
use crate::budget::limit;
use crate::ir::{Op, Value, Variable, Wide};
use crate::{Result, lacks};

/// The address of a table of descriptors, and an offset in it.
pub type Handle = [Value; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Private, and only ever indexed by constants.
    Variables(Variable),
    /// Private, in one of the shader's arrays.
    Array(u32),
    Lds(Packing),
    PushConstants,
    /// Among the descriptors of this binding of the layout.
    Descriptors(u32),
    Buffer(Handle),
    /// In an inline uniform block of the table at this address.
    Table(Value),
    Address(Wide),
    /// An image, and the coordinates and sample of one of its texels.
    Texel([Operand; 3]),
}

#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    pub place: Place,
    /// What it points to.
    pub ty: TypeId,
    /// The offset in bytes is `offset + index * step`. Without an index, the step is 0.
    pub offset: u32,
    pub index: Value,
    pub step: u32,
    /// The most that `index * step` can be while every index is in range.
    pub reach: u32,
    pub matrix: MatrixLayout,
    pub qualifiers: u8,
}

impl Pointer {
    pub fn new(place: Place, ty: TypeId) -> Self {
        Self {
            place,
            ty,
            offset: 0,
            index: Value::ZERO,
            step: 0,
            reach: 0,
            matrix: MatrixLayout::default(),
            qualifiers: 0,
        }
    }

    pub fn packing(&self) -> Packing {
        match self.place {
            Place::Variables(_) | Place::Array(_) => Packing::Parts,
            Place::Lds(packing) => packing,
            _ => Packing::Explicit,
        }
    }
}

fn common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

impl Translator<'_> {
    /// A pointer type's storage class, and what it points to.
    pub(super) fn pointee(&self, ty: TypeId) -> Result<(StorageClass, TypeId)> {
        let Kind::Pointer(class) = self.types[ty].kind else { return Err(mismatch()) };
        Ok((class, self.types[ty].element))
    }

    pub(super) fn define_pointer(&mut self, id: Id, ty: TypeId, pointer: Pointer) -> Result<()> {
        self.pointers.push(pointer);
        limit(self.pointers.len(), crate::ir::MAX_VALUES, "pointers")?;
        self.define(id, Entry::Pointer(ty, self.pointers.len() as u32 - 1))
    }

    pub(super) fn pointer(&mut self, id: Id) -> Result<Pointer> {
        match self.entry(id) {
            Entry::Pointer(_, index) => Ok(self.pointers[index as usize]),
            Entry::Unplaced(ty) => {
                let pointer = self.place_global(id, ty)?;
                self.define_pointer(id, ty, pointer).map(|()| pointer)
            }
            _ => {
                let value = self.value(id)?;
                let ((class, ty), [a, b, c]) =
                    (self.pointee(value.ty)?, [0, 1, 2].map(|index| self.part(value, index)));
                let (place, index) = match class {
                    StorageClass::PhysicalStorageBuffer => {
                        return Ok(Pointer::new(Place::Address([a, b]), ty));
                    }
                    StorageClass::StorageBuffer => (Place::Buffer([a, b]), c),
                    StorageClass::Workgroup => (Place::Lds(self.lds_packing), a),
                    _ => return Err(mismatch()),
                };
                // Nothing is known of where it came from.
                Ok(Pointer {
                    index,
                    step: 1,
                    qualifiers: qualifiers::COHERENT,
                    ..Pointer::new(place, ty)
                })
            }
        }
    }

    /// For a pointer that is chosen, stored or converted.
    pub(super) fn pointer_as_value(&mut self, ty: TypeId, id: Id) -> Result<Operand> {
        let pointer = self.pointer(id)?;
        let pointer = self.enter_buffer(pointer)?;
        let offset = self.whole_offset(pointer);
        match pointer.place {
            Place::Address(base) => {
                let address = self.b.wide_sum(Op::Add64, base, [offset, Value::ZERO]);
                self.of_parts(ty, &address)
            }
            Place::Buffer([table, descriptor]) if self.types[ty].parts == 3 => {
                self.of_parts(ty, &[table, descriptor, offset])
            }
            Place::Lds(_) => self.of_parts(ty, &[offset]),
            _ => {
                Err(lacks("variable pointers to anything but storage buffers and workgroup memory"))
            }
        }
    }

    pub(super) fn varying_offset(&mut self, pointer: Pointer) -> Value {
        if pointer.step == 0 {
            Value::ZERO
        } else {
            self.b.with(Op::IMul, pointer.index, pointer.step)
        }
    }

    pub(super) fn whole_offset(&mut self, pointer: Pointer) -> Value {
        let varying = self.varying_offset(pointer);
        self.b.with(Op::IAdd, varying, pointer.offset)
    }

    /// Room for a variable that belongs to one invocation.
    pub(super) fn allocate(&mut self, ty: TypeId, is_indexed: bool) -> Result<Pointer> {
        if !is_indexed {
            return Ok(Pointer::new(Place::Variables(self.declare_variables(ty)?), ty));
        }
        self.check_size(ty)?;
        self.b.shader.arrays.push(self.types[ty].parts);
        Ok(Pointer::new(Place::Array(self.b.shader.arrays.len() as u32 - 1), ty))
    }

    pub(super) fn private_variable(
        &mut self,
        id: Id,
        ty: TypeId,
        initializer: &[Id],
    ) -> Result<Pointer> {
        let pointer = self.allocate(self.pointee(ty)?.1, self.module.has(id, flags::INDEXED))?;
        if let &[initializer] = initializer {
            let value = self.value(initializer)?;
            self.store(pointer, value)?;
        }
        self.define_pointer(id, ty, pointer).map(|()| pointer)
    }

    fn place_global(&mut self, id: Id, ty: TypeId) -> Result<Pointer> {
        let (class, ty) = self.pointee(ty)?;
        let pointer = match class {
            StorageClass::PushConstant => Pointer::new(Place::PushConstants, ty),
            StorageClass::Workgroup => self.place_in_lds(ty)?,
            StorageClass::Uniform | StorageClass::StorageBuffer | StorageClass::UniformConstant => {
                self.place_descriptors(id, class, ty)?
            }
            StorageClass::Input | StorageClass::Output => {
                return Err(malformed(format_args!("%{id} is not in the entry point's interface")));
            }
            _ => return Err(lacks(format_args!("variables in {class:?} storage"))),
        };
        let own = self.module.decorations(id).fold(0, |all, each| all | qualifiers::of(each.kind));
        Ok(Pointer { qualifiers: pointer.qualifiers | own, ..pointer })
    }

    /// Blocks have a stated layout, and all of them share the same bytes.
    fn place_in_lds(&mut self, ty: TypeId) -> Result<Pointer> {
        let is_block = self.module.decoration(self.types[ty].id, Decoration::Block).is_some();
        let used = &mut self.b.shader.interface.lds_size;
        let (offset, size) = match is_block {
            true => (0, self.types.explicit_size(ty)),
            false => (
                used.next_multiple_of(if self.types[ty].size < 16 { 8 } else { 16 }),
                self.types[ty].size,
            ),
        };
        *used = (*used).max(offset.saturating_add(size));
        limit(*used as usize, self.target.gpu.lds_size() as usize, "bytes of workgroup memory")?;
        self.lds_packing = if is_block { Packing::Explicit } else { Packing::Natural };
        Ok(Pointer { offset, ..Pointer::new(Place::Lds(self.lds_packing), ty) })
    }

    /// Moves a pointer by `index` times `bytes`, where the index is below `count` if that is not 0.
    fn advance(
        &mut self,
        pointer: &mut Pointer,
        index: Operand,
        bytes: u32,
        count: u32,
    ) -> Result<()> {
        require(self.types[index.ty].kind == Kind::Scalar)?;
        let low = self.extended(index, 0);
        match (&mut pointer.place, self.b.shader.constant(low)) {
            (Place::Address(base), known)
                if known.is_none_or(|small| small >= 1 << 12)
                    || self.types[index.ty].bits == 64 =>
            {
                let wide = if self.types[index.ty].bits == 64 {
                    self.component(index, 0)
                } else {
                    self.b.widen(low, true)
                };
                let size = self.b.wide_constant(bytes.into());
                let distance = self.b.wide_product(wide, size);
                *base = self.b.wide_sum(Op::Add64, *base, distance);
            }
            // Out of range, it may be any element but no other variable.
            (Place::Variables(_) | Place::Array(_), Some(known)) => {
                pointer.offset = pointer
                    .offset
                    .wrapping_add(known.min(count.saturating_sub(1)).wrapping_mul(bytes));
            }
            (_, Some(known)) => {
                pointer.offset = pointer.offset.wrapping_add(known.wrapping_mul(bytes))
            }
            (Place::Variables(_), None) => {
                return Err(malformed("a constant index is not constant"));
            }
            (_, None) if bytes == 0 => {}
            (_, None) => {
                let is_private = matches!(pointer.place, Place::Array(_));
                let low = if is_private {
                    self.b.emit(Op::InRange, crate::ir::Type::DWORD, &[low], count.max(1))
                } else {
                    low
                };
                let step = common_divisor(pointer.step, bytes);
                let terms = [
                    self.b.with(Op::IMul, pointer.index, pointer.step / step),
                    self.b.with(Op::IMul, low, bytes / step),
                ];
                (pointer.index, pointer.step) = (self.b.op(Op::IAdd, &terms), step);
                pointer.reach =
                    pointer.reach.saturating_add(count.saturating_sub(1).saturating_mul(bytes));
            }
        }
        Ok(())
    }

    /// With `element`, the chain starts by treating its base as the first of an array.
    pub(super) fn access_chain(
        &mut self,
        base: Id,
        element: Option<Id>,
        indices: &[Id],
    ) -> Result<Pointer> {
        let mut pointer = self.pointer(base)?;
        if let Some(element) = element {
            let (Entry::Pointer(ty, _) | Entry::Value(Operand { ty, .. })) = self.entry(base)
            else {
                return Err(mismatch());
            };
            let stated = Some(self.types[ty].stride).filter(|&stride| stride != 0);
            let stride = match pointer.place {
                Place::Descriptors(binding) => self.binding(binding).stride,
                Place::Variables(_) | Place::Array(_) => return Err(mismatch()),
                _ => stated.unwrap_or(self.types[pointer.ty].size),
            };
            let element = self.value(element)?;
            self.advance(&mut pointer, element, stride, 0)?;
        }
        for &index in indices {
            pointer = self.enter_buffer(pointer)?;
            let outer = self.types[pointer.ty];
            let member = if outer.kind == Kind::Struct { self.literal(index)? } else { 0 };
            let mut step =
                self.types.step(pointer.ty, member, pointer.packing(), pointer.matrix)?;
            if let Place::Descriptors(binding) = pointer.place {
                step.bytes =
                    self.binding(binding).stride.wrapping_mul(self.types.innermost(step.ty).1);
            }
            if outer.kind == Kind::Struct {
                pointer.offset = pointer.offset.wrapping_add(step.bytes);
            } else {
                let index = self.value(index)?;
                self.advance(&mut pointer, index, step.bytes, outer.count)?;
            }
            pointer = Pointer {
                ty: step.ty,
                matrix: step.matrix,
                qualifiers: pointer.qualifiers | step.qualifiers,
                ..pointer
            };
        }
        Ok(pointer)
    }
}
