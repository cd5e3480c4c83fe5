//! All the inputs of one dispatch or draw, and what it leaves behind. Formats keep Vulkan's numbers.

use serde::{Deserialize, Serialize};
use wavesmith_core::pipeline::DescriptorKind;

/// The width and height of every attachment.
pub const FRAME_SIZE: u32 = 16;
/// What a fragment leaves in the stencil attachment unless it exports its own value. All attachments start as 0.
pub const STENCIL_REFERENCE: u8 = 0xa7;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scene {
    pub buffers: Vec<Buffer>,
    pub images: Vec<Image>,
    pub bindings: Vec<Bound>,
    pub push_constants: Buffer,
    /// The size of the dispatch, unless there is a draw.
    pub groups: [u32; 3],
    pub draw: Option<Draw>,
}

/// What the shader takes some bytes for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Unused,
    /// Each with its size in bytes.
    Integer(u32),
    Float(u32),
    Address,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Buffer {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// For each byte, the value that starts there.
    #[serde(skip)]
    pub kinds: Vec<Kind>,
    /// Of a texel buffer.
    pub format: Option<u32>,
    pub is_writable: bool,
    /// Each offset at which the device address of another of the scene's buffers goes.
    pub addresses: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    Line,
    Plane,
    Volume,
    Cube,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub shape: Shape,
    pub is_array: bool,
    pub format: u32,
    /// Width, height, and the depth of a volume or else the count of layers or faces.
    pub size: [u32; 3],
    pub levels: u32,
    /// Vulkan cannot copy samples, so with several each starts as the first texel, and none is read back.
    pub samples: u32,
    pub is_storage: bool,
    /// Level after level, with no gaps.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampler {
    /// A `VkSamplerAddressMode`, from 0 to 3. The border is transparent black.
    pub wrap: u32,
    pub is_linear: bool,
    pub blends_levels: bool,
    /// A `VkCompareOp`.
    pub comparison: Option<u32>,
}

/// Indices into the scene's lists. With nothing, it is a null descriptor.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Descriptor {
    pub buffer: Option<usize>,
    pub image: Option<usize>,
    pub sampler: Option<Sampler>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bound {
    pub set: u32,
    pub binding: u32,
    /// What the shader sees: never a dynamic, inline or mutable kind.
    pub kind: DescriptorKind,
    pub elements: Vec<Descriptor>,
}

/// See [`wavesmith_emulator::Draw`] for the state that is fixed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Draw {
    pub vertices: u32,
    pub instances: u32,
    pub first_vertex: u32,
    pub first_instance: u32,
    pub are_points: bool,
    pub attributes: Vec<Attribute>,
    /// By location.
    pub targets: Vec<Target>,
    /// The first attachment gets the product of the two blend sources.
    pub multiplies_sources: bool,
    /// 1 or 4. Colours are resolved by their mean, and everything else by sample 0.
    pub samples: u32,
    pub layers: u32,
    pub view_mask: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attribute {
    pub location: u32,
    pub format: u32,
    /// `None` steps by vertex.
    pub divisor: Option<u32>,
    pub offset: u32,
    pub stride: u32,
    pub buffer: usize,
}

/// Both sides keep 32 bits of each channel. The format says how much of that an attachment would.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Target {
    pub format: u32,
    /// Those that the shader declares and that writing or blending needs, red in bit 0.
    pub channels: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// As in the scene, but empty where nothing can be written. Device addresses read as 0.
    pub buffers: Vec<serde_bytes::ByteBuf>,
    pub images: Vec<serde_bytes::ByteBuf>,
    /// By location, and then like the others by layer, row and column.
    pub colors: Vec<Vec<[u32; 4]>>,
    pub depth: Vec<f32>,
    pub stencil: Vec<u8>,
}

impl Buffer {
    /// The bytes, with the addresses that a device gave to the scene's buffers.
    pub fn with_addresses(&self, address_of: impl Fn(usize) -> u64) -> Vec<u8> {
        self.patched(&self.bytes, address_of)
    }

    /// What a run left in the buffer, in the form that [`Results`] holds.
    pub fn result(&self, bytes: &[u8]) -> serde_bytes::ByteBuf {
        if self.is_writable { self.patched(bytes, |_| 0) } else { Vec::new() }.into()
    }

    fn patched(&self, bytes: &[u8], address_of: impl Fn(usize) -> u64) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for &(offset, buffer) in &self.addresses {
            bytes[offset..offset + 8].copy_from_slice(&address_of(buffer).to_le_bytes());
        }
        bytes
    }
}

impl Image {
    pub fn level_size(&self, level: u32) -> [u32; 3] {
        let shrinks = [true, true, self.shape == Shape::Volume];
        [0, 1, 2].map(|axis| (self.size[axis] >> (level * u32::from(shrinks[axis]))).max(1))
    }

    pub fn texel_size(&self) -> usize {
        crate::formats::texel(self.format).size()
    }

    /// The channels of the first texel, as a shader would read them.
    pub fn first_texel(&self) -> [u32; 4] {
        crate::formats::texel(self.format).decode(&self.bytes)
    }

    pub fn is_read_back(&self) -> bool {
        self.is_storage && self.samples == 1
    }
}

impl Target {
    /// The format of four 32-bit channels that holds the same kind of number.
    pub fn wide_format(self) -> u32 {
        crate::formats::wide(crate::formats::describe(self.format).number, 4)
    }
}

impl Scene {
    /// The index of the buffer at a binding of set 0. Panics if there is none.
    pub fn buffer_at(&self, binding: u32) -> usize {
        let bound = self.bindings.iter().find(|bound| (bound.set, bound.binding) == (0, binding));
        bound.and_then(|bound| bound.elements[0].buffer).expect("no buffer is bound there")
    }
}
