//! Image and sampler descriptors of gfx10.3 and later.
//!
//! The fields are the hardware's. The layout of texels is not: no shader can see tiling, so levels, layers,
//! rows and samples simply follow each other, as in a Vulkan copy to a buffer.

use crate::descriptor::pack_selects;
use crate::registers::field;
use crate::{Format, Generation};

/// In the order of the descriptor's types, which start at 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Line,
    Plane,
    Volume,
    Cube,
    LineArray,
    PlaneArray,
    Multisampled,
    MultisampledArray,
}
use Dimension::*;

impl Dimension {
    /// How many coordinates come before a layer, a face or a sample.
    pub(super) fn axes(self) -> usize {
        match self {
            Line | LineArray => 1,
            Volume => 3,
            _ => 2,
        }
    }

    pub(super) fn is_multisampled(self) -> bool {
        matches!(self, Multisampled | MultisampledArray)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageDescriptor {
    /// A multiple of 256.
    pub address: u64,
    pub dimension: Dimension,
    pub format: Format,
    /// Width, height, and the depth of a volume or else the count of layers or faces.
    pub size: [u32; 3],
    pub levels: u32,
    pub samples: u32,
    /// 0 and 1 are constants, and 4 to 7 pick x to w.
    pub selects: [u32; 4],
}

/// Where the format and the last level start, in dwords 1 and 3.
fn moving_fields(generation: Generation) -> (u32, u32) {
    if generation >= Generation::Gfx12 { (17, 15) } else { (20, 16) }
}

impl ImageDescriptor {
    /// `None` if the GPU lacks the format.
    pub fn encode(&self, generation: Generation) -> Option<[u32; 8]> {
        let (format_at, last_level_at) = moving_fields(generation);
        let [width, height, depth] = self.size.map(|size| size - 1);
        let last_level = (self.levels - 1).max(self.samples.ilog2());
        let mut words = [0; 8];
        words[0] = (self.address >> 8) as u32;
        words[1] = (self.address >> 40) as u32 & 0xff
            | self.format.code(generation)? << format_at
            | width << 30;
        words[2] = width >> 2 | height << 14 | u32::from(generation == Generation::Gfx10) << 31;
        words[3] = pack_selects(self.selects)
            | last_level << last_level_at
            | (8 + self.dimension as u32) << 28;
        words[4] = depth;
        Some(words)
    }

    /// `None` for a null descriptor, or any other that describes no image.
    pub(super) fn decode(words: [u32; 8], generation: Generation) -> Option<Self> {
        let (format_at, last_level_at) = moving_fields(generation);
        let dimensions =
            [Line, Plane, Volume, Cube, LineArray, PlaneArray, Multisampled, MultisampledArray];
        let dimension = dimensions[(words[3] as usize >> 28).checked_sub(8)?];
        let last_level = field(words[3], last_level_at, 4);
        let is_multisampled = dimension.is_multisampled();
        let width = words[1] >> 30 | field(words[2], 0, 12) << 2;
        Some(Self {
            address: u64::from(words[1] & 0xff) << 40 | u64::from(words[0]) << 8,
            dimension,
            format: Format::from_code(generation, field(words[1], format_at, 8))?,
            size: [width, field(words[2], 14, 14), field(words[4], 0, 13)].map(|size| size + 1),
            levels: if is_multisampled { 1 } else { last_level + 1 },
            samples: if is_multisampled { 1 << last_level } else { 1 },
            selects: [0, 3, 6, 9].map(|shift| field(words[3], shift, 3)),
        })
    }

    pub fn level_size(&self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.size.map(|size| (size >> level.min(31)).max(1));
        [width, height, if self.dimension == Volume { depth } else { self.size[2] }]
    }

    /// `None` outside the image. The third coordinate is a slice, a layer or a face.
    pub(super) fn locate(&self, level: u32, texel: [u32; 3], sample: u32) -> Option<u64> {
        let size = self.level_size(level);
        if level >= self.levels || sample >= self.samples || (0..3).any(|at| texel[at] >= size[at])
        {
            return None;
        }
        let before: u32 = (0..level).map(|at| self.level_size(at).iter().product::<u32>()).sum();
        let index = before + (texel[2] * size[1] + texel[1]) * size[0] + texel[0];
        Some(self.address + u64::from(index * self.samples + sample) * self.format.size() as u64)
    }
}

/// The discriminants are the hardware's. The border is transparent black.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrap {
    Repeat = 0,
    Mirror = 1,
    Edge = 2,
    Border = 6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SamplerDescriptor {
    pub wrap: Wrap,
    /// Within a level, for both magnification and minification.
    pub is_linear: bool,
    pub blends_levels: bool,
    /// Bits for less, equal and greater, as in `VkCompareOp`.
    pub comparison: u32,
}

impl SamplerDescriptor {
    pub fn encode(&self, generation: Generation) -> [u32; 4] {
        let (wrap, filter) = (self.wrap as u32, u32::from(self.is_linear));
        let max_level = (15 << 8) << if generation >= Generation::Gfx12 { 13 } else { 12 };
        [
            wrap | wrap << 3 | wrap << 6 | self.comparison << 12,
            max_level,
            filter << 20 | filter << 22 | (1 + u32::from(self.blends_levels)) << 26,
            0,
        ]
    }

    /// `None` unless [`Self::encode`] could have made it, so that any other four dwords are caught.
    pub(super) fn decode(words: [u32; 4], generation: Generation) -> Option<Self> {
        let wraps = [Wrap::Repeat, Wrap::Mirror, Wrap::Edge, Wrap::Border];
        let sampler = Self {
            wrap: wraps.into_iter().find(|&wrap| wrap as u32 == field(words[0], 0, 3))?,
            is_linear: field(words[2], 20, 2) == 1,
            blends_levels: field(words[2], 26, 2) == 2,
            comparison: field(words[0], 12, 3),
        };
        (sampler.encode(generation) == words).then_some(sampler)
    }
}
