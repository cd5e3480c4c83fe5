//! SPIR-V's types, and where their scalars lie in each kind of memory.

use spirv::{Decoration, Dim, ImageFormat, Op, StorageClass};

use super::Translator;
use super::module::{Decorated, Id, WHOLE, malformed, misplaced};
use super::values::Entry;
use crate::budget::limit;
use crate::{Result, lacks};

const MAX_DEPTH: usize = 64;
/// A handle is the address of a table and an offset in it. An image's also says if it is coherent.
pub const IMAGE_PARTS: u32 = 3;
pub const SAMPLER_PARTS: u32 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TypeId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageType {
    pub dimension: Dim,
    pub is_arrayed: bool,
    pub is_multisampled: bool,
    pub is_storage: bool,
    pub format: ImageFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Void,
    Scalar,
    Vector,
    Matrix,
    /// One whose length is left to run time has a count of 0.
    Array,
    Struct,
    Pointer(StorageClass),
    Image(ImageType),
    Sampler,
    SampledImage,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Type {
    pub kind: Kind,
    /// Of the scalars in a scalar, a vector or a matrix. A boolean has 1.
    pub bits: u32,
    pub is_float: bool,
    pub is_signed: bool,
    /// Components, columns, elements or members.
    pub count: u32,
    /// Those, what a pointer points to, or the image of a sampled image.
    pub element: TypeId,
    /// How many IR values it takes.
    pub parts: u32,
    pub has_booleans: bool,
    pub stride: u32,
    /// Where nothing states a layout.
    pub size: u32,
    pub alignment: u32,
    pub id: Id,
    first_member: u32,
    depth: u8,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MatrixLayout {
    stride: u32,
    is_row_major: bool,
}

/// The bits of a member's or a pointer's qualifiers.
pub mod qualifiers {
    pub const READ_ONLY: u8 = 1;
    pub const COHERENT: u8 = 2;
    pub const VOLATILE: u8 = 4;
    pub const ALIASED: u8 = 8;
    /// Its descriptor is valid even where the program would not use it.
    pub const ALWAYS_BOUND: u8 = 16;
    /// Barriers may bring it what others have written.
    pub const SHARED: u8 = 32;

    pub fn of(decoration: spirv::Decoration) -> u8 {
        use spirv::Decoration::*;
        match decoration {
            NonWritable => READ_ONLY,
            Coherent => COHERENT,
            Volatile => COHERENT | VOLATILE,
            Aliased => ALIASED,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Member {
    ty: TypeId,
    /// For each [`Packing`].
    offsets: [u32; 3],
    matrix: MatrixLayout,
    qualifiers: u8,
}

/// How a kind of memory lays out a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// By the module's decorations.
    Explicit,
    /// Each scalar at the next multiple of its size.
    Natural,
    /// Four bytes for each IR value.
    Parts,
}

/// One step into a composite.
#[derive(Clone, Copy)]
pub struct Step {
    pub ty: TypeId,
    /// A member's offset, or the distance between elements.
    pub bytes: u32,
    pub matrix: MatrixLayout,
    pub qualifiers: u8,
}

/// One IR value's place in memory.
#[derive(Clone, Copy)]
pub struct Leaf {
    pub offset: u32,
    pub bits: u32,
}

#[derive(Default)]
pub struct Types {
    types: Vec<Type>,
    members: Vec<Member>,
}

impl std::ops::Index<TypeId> for Types {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types[id.0 as usize]
    }
}

impl Type {
    /// The IR values in one scalar.
    pub fn width(&self) -> usize {
        1 + usize::from(self.bits == 64)
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.kind, Kind::Scalar | Kind::Vector)
    }

    /// How many scalars a scalar, a vector or a matrix has.
    pub fn scalars(&self) -> usize {
        self.parts as usize / self.width()
    }

    fn scalar_size(&self, packing: Packing) -> u32 {
        if self.bits == 1 || packing == Packing::Parts {
            4 * self.width() as u32
        } else {
            self.bits / 8
        }
    }
}

impl Types {
    pub fn clear(&mut self) {
        self.types.clear();
        self.types.push(Type::default());
        self.members.clear();
    }

    /// `index` matters for a struct only.
    pub fn step(
        &self,
        ty: TypeId,
        index: u32,
        packing: Packing,
        matrix: MatrixLayout,
    ) -> Result<Step> {
        let (outer, inner) = (&self[ty], &self[self[ty].element]);
        let is_stated = packing == Packing::Explicit && matrix.stride != 0;
        let bytes = match (outer.kind, packing) {
            (Kind::Struct, _) if index < outer.count => {
                let Member { ty, offsets, matrix, qualifiers } =
                    self.members[(outer.first_member + index) as usize];
                return Ok(Step { ty, bytes: offsets[packing as usize], matrix, qualifiers });
            }
            (Kind::Vector | Kind::Matrix, _) if is_stated => {
                let is_major = matrix.is_row_major == (outer.kind == Kind::Vector);
                if is_major { matrix.stride } else { outer.scalar_size(packing) }
            }
            (Kind::Array, Packing::Explicit) => outer.stride,
            (Kind::Vector | Kind::Matrix | Kind::Array, Packing::Parts) => {
                inner.parts.saturating_mul(4)
            }
            (Kind::Vector | Kind::Matrix | Kind::Array, _) => inner.size,
            _ => return Err(malformed("an index selects nothing of its type")),
        };
        Ok(Step { ty: outer.element, bytes, matrix, qualifiers: 0 })
    }

    /// A member or an element, with the number of its first part.
    pub fn part_of(&self, ty: TypeId, index: u32) -> Result<(TypeId, u32)> {
        let step = self.step(ty, index, Packing::Parts, MatrixLayout::default())?;
        match self[ty].kind {
            Kind::Struct => Ok((step.ty, step.bytes / 4)),
            _ if index < self[ty].count => Ok((step.ty, index.saturating_mul(step.bytes / 4))),
            _ => Err(malformed("an index is past the end of its composite")),
        }
    }

    /// Adds a leaf for each part of a value at `offset`. Its type must be small enough to be a value.
    pub fn leaves(
        &self,
        ty: TypeId,
        offset: u32,
        layout: (Packing, MatrixLayout),
        out: &mut Vec<Leaf>,
    ) -> Result<()> {
        let own = &self[ty];
        if !matches!(own.kind, Kind::Vector | Kind::Matrix | Kind::Array | Kind::Struct) {
            let bits = if own.kind == Kind::Scalar { own.bits.min(32) } else { 32 };
            out.extend(
                (0..own.parts).map(|part| Leaf { offset: offset.wrapping_add(4 * part), bits }),
            );
            return Ok(());
        }
        (0..own.count.min(own.parts.saturating_mul(1024))).try_for_each(|index| {
            let step = self.step(ty, index, layout.0, layout.1)?;
            let distance =
                if own.kind == Kind::Struct { step.bytes } else { step.bytes.wrapping_mul(index) };
            self.leaves(step.ty, offset.wrapping_add(distance), (layout.0, step.matrix), out)
        })
    }

    /// Where a type with a stated layout ends.
    pub fn explicit_size(&self, ty: TypeId) -> u32 {
        let own = &self[ty];
        let members = &self.members[own.first_member as usize..];
        match (own.kind, members.get(..own.count as usize).unwrap_or_default()) {
            (Kind::Struct, members)
                if let Some(last) = members.iter().max_by_key(|m| m.offsets[0]) =>
            {
                let lines = self[last.ty].count.max(self[self[last.ty].element].count);
                let size =
                    self.explicit_size(last.ty).max(last.matrix.stride.saturating_mul(lines));
                last.offsets[0].saturating_add(size)
            }
            (Kind::Array, _) => own.stride.saturating_mul(own.count),
            _ => own.size,
        }
    }

    /// What is left of a type without its arrays, and how many of those it has.
    pub fn innermost(&self, mut ty: TypeId) -> (TypeId, u32) {
        let mut count = 1u32;
        while self[ty].kind == Kind::Array {
            (count, ty) = (count.saturating_mul(self[ty].count), self[ty].element);
        }
        (ty, count)
    }
}

fn scalar(bits: u32, is_float: bool, is_signed: bool) -> Type {
    let mut ty =
        Type { kind: Kind::Scalar, bits, is_float, is_signed, count: 1, ..Type::default() };
    (ty.size, ty.alignment) = (ty.scalar_size(Packing::Natural), ty.scalar_size(Packing::Natural));
    Type { parts: ty.width() as u32, has_booleans: bits == 1, ..ty }
}

fn opaque(kind: Kind, element: TypeId, parts: u32) -> Type {
    Type { kind, element, parts, size: 4 * parts, alignment: 4, ..Type::default() }
}

fn pointer(class: u32, element: TypeId) -> Result<Type> {
    let class =
        StorageClass::from_u32(class).ok_or_else(|| malformed("there is no such storage class"))?;
    let parts = match class {
        StorageClass::Workgroup => 1,
        StorageClass::PhysicalStorageBuffer => 2,
        StorageClass::StorageBuffer => 3,
        _ => 0,
    };
    Ok(opaque(Kind::Pointer(class), element, parts))
}

impl Translator<'_> {
    pub(super) fn declare_type(&mut self, op: Op, id: Id, args: &[u32]) -> Result<()> {
        let mut ty = match (op, args) {
            (Op::TypeVoid | Op::TypeFunction, _) => Type::default(),
            (Op::TypeBool, []) => scalar(1, false, false),
            (Op::TypeInt, &[bits @ (8 | 16 | 32 | 64), signed]) => scalar(bits, false, signed != 0),
            (Op::TypeFloat, &[bits @ (16 | 32 | 64)]) => scalar(bits, true, true),
            (Op::TypeVector, &[element, count @ 2..=4]) => {
                self.row(Kind::Vector, element, count)?
            }
            (Op::TypeMatrix, &[element, count @ 2..=4]) => {
                self.row(Kind::Matrix, element, count)?
            }
            (Op::TypeArray, &[element, length]) => {
                let length = self.literal(length)?;
                self.row(Kind::Array, element, length)?
            }
            (Op::TypeRuntimeArray, &[element]) => self.row(Kind::Array, element, 0)?,
            (Op::TypeStruct, _) => self.structure(id, args)?,
            (Op::TypeForwardPointer, &[class]) => pointer(class, TypeId::default())?,
            (Op::TypePointer, &[class, element]) => pointer(class, self.type_id(element)?)?,
            (Op::TypeImage, &[texel, dimension, _, arrayed, multisampled, sampled, format, ..]) => {
                let image = ImageType {
                    dimension: Dim::from_u32(dimension).ok_or_else(|| misplaced(op))?,
                    is_arrayed: arrayed != 0,
                    is_multisampled: multisampled != 0,
                    is_storage: sampled == 2,
                    format: ImageFormat::from_u32(format).ok_or_else(|| misplaced(op))?,
                };
                opaque(Kind::Image(image), self.type_id(texel)?, IMAGE_PARTS)
            }
            (Op::TypeSampler, []) => opaque(Kind::Sampler, TypeId::default(), SAMPLER_PARTS),
            (Op::TypeSampledImage, &[image]) => {
                opaque(Kind::SampledImage, self.type_id(image)?, IMAGE_PARTS + SAMPLER_PARTS)
            }
            (Op::TypeAccelerationStructureKHR, _) => return Err(lacks("ray tracing")),
            _ => return Err(misplaced(op)),
        };
        limit(ty.depth.into(), MAX_DEPTH, "levels of nested types")?;
        (ty.id, ty.stride) = (id, self.module.decoration(id, Decoration::ArrayStride).unwrap_or(0));
        // A pointer that was announced keeps the place that others refer to.
        match (self.type_id(id), ty.kind) {
            (Ok(known), Kind::Pointer(_)) if self.types[known].kind == ty.kind => {
                self.types.types[known.0 as usize] = ty
            }
            (Ok(_), _) => return Err(malformed(format_args!("%{id} is defined twice"))),
            (Err(_), _) => {
                self.define(id, Entry::Type(TypeId(self.types.types.len() as u32)))?;
                self.types.types.push(ty);
            }
        }
        Ok(())
    }

    /// `count` of one type.
    fn row(&self, kind: Kind, element: Id, count: u32) -> Result<Type> {
        let element = self.type_id(element)?;
        let inner = self.types[element];
        if !matches!(
            (kind, inner.kind),
            (Kind::Array, _) | (Kind::Vector, Kind::Scalar) | (Kind::Matrix, Kind::Vector)
        ) {
            return Err(malformed("a vector must be of scalars, and a matrix of vectors"));
        }
        let [parts, size] = [inner.parts, inner.size].map(|each| each.saturating_mul(count));
        Ok(Type { kind, element, count, parts, size, depth: inner.depth + 1, ..inner })
    }

    fn structure(&mut self, id: Id, members: &[Id]) -> Result<Type> {
        let first_member = self.types.members.len() as u32;
        let mut ty = Type {
            kind: Kind::Struct,
            count: members.len() as u32,
            first_member,
            alignment: 1,
            ..Type::default()
        };
        let rounded =
            |size: u32, to: u32| size.checked_next_multiple_of(to.max(1)).unwrap_or(u32::MAX);
        for &member in members {
            let member = self.type_id(member)?;
            let inner = self.types[member];
            let offsets = [0, rounded(ty.size, inner.alignment), ty.parts.saturating_mul(4)];
            self.types.members.push(Member { ty: member, offsets, ..Member::default() });
            (ty.size, ty.parts) =
                (offsets[1].saturating_add(inner.size), ty.parts.saturating_add(inner.parts));
            (ty.alignment, ty.depth) =
                (ty.alignment.max(inner.alignment), ty.depth.max(inner.depth + 1));
            ty.has_booleans |= inner.has_booleans;
        }
        for Decorated { member, kind, value, .. } in
            self.module.decorations(id).filter(|each| each.member != WHOLE)
        {
            let Some(own) = self.types.members[first_member as usize..].get(member as usize) else {
                return Err(malformed(format_args!(
                    "a decoration names a member that %{id} lacks"
                )));
            };
            let is_matrix = self.types[self.types.innermost(own.ty).0].kind == Kind::Matrix;
            let own = &mut self.types.members[(first_member + member) as usize];
            match kind {
                Decoration::Offset => own.offsets[Packing::Explicit as usize] = value,
                Decoration::MatrixStride if is_matrix => own.matrix.stride = value,
                Decoration::RowMajor => own.matrix.is_row_major = true,
                _ => own.qualifiers |= qualifiers::of(kind),
            }
        }
        Ok(Type { size: rounded(ty.size, ty.alignment), ..ty })
    }
}
