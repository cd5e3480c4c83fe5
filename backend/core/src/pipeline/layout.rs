//! Where a pipeline's descriptors are.

use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Sorted by set and binding.
    pub bindings: Vec<Binding>,
    pub address32_hi: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub set: u32,
    pub binding: u32,
    pub kind: DescriptorKind,
    /// The length of the array, or the bytes of an inline uniform block.
    pub count: u32,
    /// From the start of the set, or for a dynamic buffer from that of the table of those.
    pub offset: u32,
    pub stride: u32,
    /// From the start of a combined image and sampler to its sampler.
    pub sampler_offset: u32,
    /// A descriptor may be invalid as long as no shader reaches a use of it.
    pub is_partially_bound: bool,
}

/// The discriminants are those of the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DescriptorKind {
    Sampler = 1,
    CombinedImageSampler,
    SampledImage,
    StorageImage,
    UniformTexelBuffer,
    StorageTexelBuffer,
    UniformBuffer,
    StorageBuffer,
    InputAttachment,
    InlineUniformBlock,
    AccelerationStructure,
    UniformBufferDynamic,
    StorageBufferDynamic,
    Mutable,
}

/// Each kind with its `VkDescriptorType`.
const KINDS: [(DescriptorKind, u32); 14] = {
    use DescriptorKind::*;
    [
        (Sampler, 0),
        (CombinedImageSampler, 1),
        (SampledImage, 2),
        (StorageImage, 3),
        (UniformTexelBuffer, 4),
        (StorageTexelBuffer, 5),
        (UniformBuffer, 6),
        (StorageBuffer, 7),
        (InputAttachment, 10),
        (InlineUniformBlock, 1_000_138_000),
        (AccelerationStructure, 1_000_150_000),
        (UniformBufferDynamic, 8),
        (StorageBufferDynamic, 9),
        (Mutable, 1_000_351_000),
    ]
};

impl DescriptorKind {
    pub const IMAGE_SIZE: u32 = 32;
    const SAMPLER_SIZE: u32 = 16;

    pub fn from_number(number: i32) -> Option<Self> {
        KINDS.iter().map(|entry| entry.0).find(|&kind| kind as i32 == number)
    }

    pub fn from_vulkan(number: u32) -> Option<Self> {
        KINDS.iter().find(|entry| entry.1 == number).map(|entry| entry.0)
    }

    pub fn to_vulkan(self) -> u32 {
        KINDS[self as usize - 1].1
    }

    pub fn is_dynamic(self) -> bool {
        matches!(self, Self::UniformBufferDynamic | Self::StorageBufferDynamic)
    }

    /// The bytes of one element that the hardware reads.
    pub fn element_size(self, count: u32, sampler_offset: u32) -> u32 {
        use DescriptorKind::*;
        match self {
            CombinedImageSampler => sampler_offset.saturating_add(Self::SAMPLER_SIZE),
            SampledImage | StorageImage | InputAttachment | Mutable => Self::IMAGE_SIZE,
            InlineUniformBlock => count.max(1),
            AccelerationStructure => 8,
            _ => 16,
        }
    }
}

impl Binding {
    /// One that [`Layout::packed`] has yet to place.
    pub fn new(set: u32, binding: u32, kind: DescriptorKind, count: u32) -> Self {
        let is_combined = kind == DescriptorKind::CombinedImageSampler;
        let sampler_offset = if is_combined { DescriptorKind::IMAGE_SIZE } else { 0 };
        let (offset, stride, is_partially_bound) = (0, 0, false);
        Self { set, binding, kind, count, offset, stride, sampler_offset, is_partially_bound }
    }

    /// The number of array elements.
    pub fn elements(&self) -> u32 {
        if self.kind == DescriptorKind::InlineUniformBlock { 1 } else { self.count.max(1) }
    }
}

impl Layout {
    /// Where Linux's amdgpu driver puts its 32-bit address range.
    pub const USUAL_ADDRESS32_HI: u32 = 0xffff_8000;

    /// In binding order, each descriptor at the hardware's size and a multiple of 16 bytes.
    pub fn packed(mut bindings: Vec<Binding>) -> Result<Self, Error> {
        bindings.sort_by_key(|binding| (binding.set, binding.binding));
        let mut dynamic_end = 0;
        for set in bindings.chunk_by_mut(|a, b| a.set == b.set) {
            let mut set_end = 0;
            for binding in set {
                let end = if binding.kind.is_dynamic() { &mut dynamic_end } else { &mut set_end };
                let size = binding.kind.element_size(binding.count, binding.sampler_offset);
                let stride = u64::from(size).next_multiple_of(16);
                let next = u32::try_from(u64::from(*end) + stride * u64::from(binding.elements()));
                let too_large = |_| Error::too_large(format!("set {} is past 4 GiB", binding.set));
                let next = next.map_err(too_large)?;
                (binding.offset, binding.stride, *end) = (*end, stride as u32, next);
            }
        }
        Ok(Self { bindings, address32_hi: Self::USUAL_ADDRESS32_HI })
    }

    pub fn position(&self, set: u32, binding: u32) -> Option<usize> {
        self.bindings.binary_search_by_key(&(set, binding), |b| (b.set, b.binding)).ok()
    }

    pub fn find(&self, set: u32, binding: u32) -> Option<&Binding> {
        self.position(set, binding).map(|at| &self.bindings[at])
    }
}
