//! A Vulkan pipeline as a compiler needs it: SPIR-V stages, a layout, and the state that changes
//! code. Formats and stages keep Vulkan's numbers. `docs/spirv-abi.md` says how it is launched.

mod format;
mod layout;

pub use format::{Format, Number};
pub use layout::{Binding, DescriptorKind, Layout};

use serde::{Deserialize, Serialize};

use crate::{Error, WaveSize};

/// Whether a source is a bare SPIR-V module, in either byte order.
pub fn is_spirv(source: &[u8]) -> bool {
    [b"\x03\x02\x23\x07", b"\x07\x23\x02\x03"].iter().any(|magic| source.starts_with(*magic))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    pub shaders: Vec<Shader>,
    /// Without bindings here, the shaders' own are packed, unless missing ones are null.
    pub layout: Option<Layout>,
    pub graphics: Graphics,
    /// Vulkan's `robustBufferAccess2`. The plain `robustBufferAccess` always holds.
    pub exact_bounds: bool,
    /// A lone graphics stage will meet one that is compiled apart, so it keeps all its outputs.
    pub is_partial: bool,
    /// A resource that the layout lacks has a null descriptor, where it would be an error.
    pub null_missing_bindings: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shader {
    /// Without one, every entry point that has the name is a stage.
    pub stage: Option<ShaderStage>,
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    /// Empty matches any name.
    pub entry_point: String,
    /// Each constant's id and bits.
    pub specialization: Vec<(u32, u64)>,
    pub subgroup_size: Option<WaveSize>,
}

/// The discriminants are `VkShaderStageFlagBits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ShaderStage {
    Vertex = 1,
    Fragment = 16,
    Compute = 32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graphics {
    /// `None` leaves formats and rates to draw time.
    pub vertex_attributes: Option<Vec<VertexAttribute>>,
    /// By location. `None` exports every output in 32 bits, which suits any format.
    pub color_targets: Option<Vec<ColorTarget>>,
    /// Nothing is drawn as points, so the point size is dropped.
    pub never_points: bool,
    /// 0 leaves it to draw time.
    pub samples: u32,
    pub sample_shading: bool,
    /// It is on, or may be at draw time.
    pub alpha_to_coverage: bool,
    pub alpha_to_one: bool,
    pub multiview: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VertexAttribute {
    pub location: u32,
    /// A `VkFormat`.
    pub format: u32,
    /// How many instances share an element, where 0 means all of them. `None` steps by vertex.
    pub divisor: Option<u32>,
    /// Every element's address is a multiple of four, whatever the format alone demands.
    pub is_dword_aligned: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColorTarget {
    /// A `VkFormat`, or 0 where there is no attachment.
    pub format: u32,
    /// The channels that may be written, red in bit 0.
    pub write_mask: u32,
    /// Blending is on, or may be at draw time.
    pub blends: bool,
    /// The blend equation may read the shader's second source.
    pub dual_source: bool,
}

impl ShaderStage {
    pub fn from_flag(flag: u32) -> Result<Self, Error> {
        let lacking = match flag {
            1 => return Ok(Self::Vertex),
            16 => return Ok(Self::Fragment),
            32 => return Ok(Self::Compute),
            2 | 4 => "tessellation",
            8 => "geometry",
            64 | 128 => "mesh and task",
            256..=8192 if flag.is_power_of_two() => "ray tracing",
            _ => return Err(Error::invalid(format!("{flag:#x} is not a shader stage"))),
        };
        Err(Error::unsupported(format!("the native compiler lacks {lacking} shaders")))
    }
}

/// What a driver puts in a user SGPR. Addresses are the low halves of 32-bit addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UserData {
    /// The address of the table of the scratch ring, the attribute ring and the sample positions.
    Rings,
    /// The address of this descriptor set.
    Set(u8),
    /// The address of an array of every set's address.
    SetTable,
    /// The address of the descriptors of dynamic buffers.
    DynamicBuffers,
    /// The address of all the push constants.
    PushConstants,
    /// This dword of the push constants.
    PushConstant(u8),
    /// The address of a buffer descriptor for each vertex attribute's location.
    VertexAttributes,
    /// A bit for each location that steps by instance, where that is left to draw time.
    InstanceRates,
    BaseVertex,
    BaseInstance,
    DrawIndex,
    ViewIndex,
    /// The size of the dispatch along this axis.
    WorkgroupCount(u8),
}
