//! Finds descriptors and push constants through the layout and the user SGPRs.
//!
//! A descriptor is loaded where it is used. If its index differs between lanes, selection sees that
//! for itself, so `NonUniform` is never needed.

use spirv::{Decoration, Dim, StorageClass};
use wavesmith_core::Error;
use wavesmith_core::pipeline::{Binding, DescriptorKind, UserData};

use super::Translator;
use super::module::{Id, malformed};
use super::pointers::{Handle, Place, Pointer};
use super::types::{Kind, TypeId, qualifiers};
use super::values::{Entry, Operand, mismatch};
use crate::Result;
use crate::ir::{Access, Address, Op, Source, Space, Type, Value};

const MAX_SETS: u32 = 32;
/// The sets from this number on are found through a table.
const DIRECT_SETS: u32 = 6;
/// PAL numbers this many dwords of push constants.
const MAX_INLINE_DWORD: u32 = 64;
/// The index and the set of a binding that the layout lacks. Its table is zero.
const MISSING: u32 = u32::MAX;
/// What reflection makes of an array whose length is left to run time.
const UNSIZED_COUNT: u32 = 4096;

/// Push constants get the user SGPRs that nothing else can need, in the order of their first use.
#[derive(Default)]
pub struct InlinePushConstants {
    room: u32,
    taken: u64,
}

impl Translator<'_> {
    pub(super) fn user_data(&mut self, kind: UserData) -> Value {
        self.b.input(Source::User(kind), 0)
    }

    /// `reserved` counts the stage's own user data, and `total` all that the hardware has.
    pub(super) fn reserve_user_data(&mut self, reserved: u32, total: u32) {
        let bindings = &self.layout.bindings;
        let sets =
            bindings.iter().fold(0u32, |sets, binding| sets | 1 << binding.set.min(DIRECT_SETS));
        let has_dynamic = bindings.iter().any(|binding| binding.kind.is_dynamic());
        self.inline.room = total - reserved - sets.count_ones() - u32::from(has_dynamic) - 1;
    }

    pub(super) fn inline_push_constant(&mut self, dword: u32) -> Option<Value> {
        let InlinePushConstants { room, taken } = &mut self.inline;
        let wanted = *taken | 1u64.checked_shl(dword).filter(|_| dword < MAX_INLINE_DWORD)?;
        *taken = Some(wanted).filter(|wanted| wanted.count_ones() <= *room)?;
        Some(self.user_data(UserData::PushConstant(dword as u8)))
    }

    pub(super) fn address32(&mut self, low: Value) -> Value {
        let high = self.b.constant(self.layout.address32_hi);
        self.b.collect(&[low, high])
    }

    /// Dwords of a table that the driver fills.
    pub(super) fn load_table(&mut self, [table, offset]: Handle, dwords: u8) -> Value {
        if table == Value::ZERO {
            return self.b.collect(&[Value::ZERO; 8][..dwords.into()]);
        }
        let speculable = self.b.shader.constant(offset).is_some();
        let access =
            Access { constant: true, speculable, ..Access::new(Space::Global, 4 * dwords) };
        let address = Address::new(self.address32(table), offset);
        self.b.memory(Op::Load, Type(dwords), access, address, None)
    }

    pub(super) fn load_from(&mut self, table: UserData, offset: u32, dwords: u8) -> Value {
        let handle = [self.user_data(table), self.b.constant(offset)];
        self.load_table(handle, dwords)
    }

    pub(super) fn binding(&self, index: u32) -> Binding {
        let missing = || Binding::new(MISSING, 0, DescriptorKind::Mutable, 1);
        self.layout.bindings.get(index as usize).copied().unwrap_or_else(missing)
    }

    /// What a variable's type asks of its binding.
    fn wanted_kind(&self, class: StorageClass, ty: TypeId) -> Result<DescriptorKind> {
        use DescriptorKind::*;
        let own = self.types[self.types.innermost(ty).0];
        let inner =
            if own.kind == Kind::SampledImage { self.types[own.element].kind } else { own.kind };
        Ok(match inner {
            Kind::Image(image) if image.dimension == Dim::DimBuffer => {
                if image.is_storage {
                    StorageTexelBuffer
                } else {
                    UniformTexelBuffer
                }
            }
            Kind::Image(_) if own.kind == Kind::SampledImage => CombinedImageSampler,
            Kind::Image(image) if image.dimension == Dim::DimSubpassData => InputAttachment,
            Kind::Image(image) if image.is_storage => StorageImage,
            Kind::Image(_) => SampledImage,
            Kind::Sampler => Sampler,
            Kind::Struct if class == StorageClass::StorageBuffer => StorageBuffer,
            Kind::Struct if self.module.decoration(own.id, Decoration::BufferBlock).is_some() => {
                StorageBuffer
            }
            Kind::Struct if class == StorageClass::Uniform => UniformBuffer,
            _ => return Err(malformed("a resource is neither a block, an image nor a sampler")),
        })
    }

    /// The binding that a variable would have in a layout of its own.
    fn own_binding(&self, id: Id, class: StorageClass, ty: TypeId) -> Result<Binding> {
        let [set, binding] = [Decoration::DescriptorSet, Decoration::Binding]
            .map(|kind| self.module.decoration(id, kind));
        let binding =
            binding.ok_or_else(|| malformed(format_args!("the resource %{id} has no binding")))?;
        crate::budget::limit(set.unwrap_or(0) as usize + 1, MAX_SETS as usize, "descriptor sets")?;
        let count =
            Some(self.types.innermost(ty).1).filter(|&count| count != 0).unwrap_or(UNSIZED_COUNT);
        Ok(Binding::new(set.unwrap_or(0), binding, self.wanted_kind(class, ty)?, count))
    }

    /// Adds every resource that the module declares. Variables may share a binding.
    pub(super) fn reflect(
        &self,
        bindings: &mut std::collections::BTreeMap<(u32, u32), Binding>,
    ) -> Result<()> {
        use DescriptorKind::*;
        for (id, entry) in (0..).zip(self.entries.iter()) {
            let &Entry::Unplaced(ty) = entry else { continue };
            let (class, ty) = self.pointee(ty)?;
            if self.module.decoration(id, Decoration::Binding).is_none() {
                continue;
            }
            let own = self.own_binding(id, class, ty)?;
            let known = bindings.entry((own.set, own.binding)).or_insert(own);
            let kind = match [known.kind, own.kind] {
                [a, b] if a == b => a,
                both if both.iter().any(|kind| matches!(kind, Sampler | CombinedImageSampler)) => {
                    CombinedImageSampler
                }
                _ => Mutable,
            };
            *known = Binding::new(own.set, own.binding, kind, known.count.max(own.count));
        }
        Ok(())
    }

    pub(super) fn place_descriptors(
        &mut self,
        id: Id,
        class: StorageClass,
        ty: TypeId,
    ) -> Result<Pointer> {
        use DescriptorKind::*;
        let Binding { set, binding, kind: wanted, .. } = self.own_binding(id, class, ty)?;
        let fault = |what: String| {
            Error::invalid(format!(
                "the layout does not fit the shader, which wants a {wanted:?} at set {set} binding {binding}: {what}"
            ))
        };
        if self.pipeline.null_missing_bindings && self.layout.find(set, binding).is_none() {
            return Ok(Pointer::new(Place::Descriptors(MISSING), ty));
        }
        let index = self
            .layout
            .position(set, binding)
            .ok_or_else(|| fault("it has nothing there".into()))? as u32;
        let found = self.binding(index);
        let fits = match (wanted, found.kind) {
            (UniformBuffer, UniformBufferDynamic | InlineUniformBlock)
            | (StorageBuffer, StorageBufferDynamic) => true,
            (Sampler | SampledImage, CombinedImageSampler) => true,
            (_, Mutable) => wanted != CombinedImageSampler,
            _ => wanted == found.kind,
        };
        if !fits {
            return Err(fault(format!("it has a {:?} there", found.kind)));
        }
        let read_only = if wanted == UniformBuffer { qualifiers::READ_ONLY } else { 0 };
        let bound = if found.is_partially_bound { 0 } else { qualifiers::ALWAYS_BOUND };
        Ok(Pointer {
            offset: found.offset,
            qualifiers: read_only | bound,
            ..Pointer::new(Place::Descriptors(index), ty)
        })
    }

    fn handle(&mut self, pointer: Pointer, binding: Binding) -> Handle {
        let table = match binding.set {
            MISSING => Value::ZERO,
            _ if binding.kind.is_dynamic() => self.user_data(UserData::DynamicBuffers),
            set @ ..DIRECT_SETS => self.user_data(UserData::Set(set as u8)),
            set => self.load_from(UserData::SetTable, 4 * set, 1),
        };
        [table, self.whole_offset(pointer)]
    }

    /// Turns a pointer to a block's descriptor into one to its contents, and leaves any other alone.
    pub(super) fn enter_buffer(&mut self, pointer: Pointer) -> Result<Pointer> {
        let (Place::Descriptors(index), Kind::Struct) =
            (pointer.place, self.types[pointer.ty].kind)
        else {
            return Ok(pointer);
        };
        let (binding, mut qualifiers) = (self.binding(index), pointer.qualifiers);
        let handle = self.handle(pointer, binding);
        if pointer.step != 0 {
            qualifiers &= !qualifiers::ALWAYS_BOUND;
        }
        let (place, offset) = match binding.kind {
            DescriptorKind::InlineUniformBlock => (Place::Table(handle[0]), binding.offset),
            _ => (Place::Buffer(handle), 0),
        };
        Ok(Pointer { offset, qualifiers, ..Pointer::new(place, pointer.ty) })
    }

    /// An image, a sampler, both, or an array of those.
    pub(super) fn load_handles(&mut self, pointer: Pointer, index: u32) -> Result<Operand> {
        let (binding, (element, count)) = (self.binding(index), self.types.innermost(pointer.ty));
        let is_coherent = self.b.constant((pointer.qualifiers & qualifiers::COHERENT != 0).into());
        self.build(pointer.ty, |t| {
            (0..count).try_for_each(|number| {
                let offset = pointer.offset.wrapping_add(number.wrapping_mul(binding.stride));
                let [table, image] = t.handle(Pointer { offset, ..pointer }, binding);
                let all = [
                    table,
                    image,
                    is_coherent,
                    table,
                    t.b.with(Op::IAdd, image, binding.sampler_offset),
                ];
                t.parts.extend_from_slice(match t.types[element].kind {
                    Kind::Image(_) => &all[..3],
                    Kind::Sampler => &all[3..],
                    Kind::SampledImage => &all,
                    _ => return Err(mismatch()),
                });
                Ok(())
            })
        })
    }
}
