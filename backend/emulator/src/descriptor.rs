//! Buffer descriptors: where an index and an offset land, and whether they are in range.

use crate::format::Format;
use crate::memory::SCRATCH_ADDRESS;
use crate::{Generation, Target};

/// The four dwords that describe a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferDescriptor(pub [u32; 4]);

/// The parts of one lane's buffer address.
#[derive(Clone, Copy)]
pub(crate) struct BufferAccess {
    pub lane: usize,
    pub index: Option<u32>,
    /// The register and immediate offsets. They are swizzled, and the scalar offset is not.
    pub offset: u32,
    pub scalar_offset: u32,
}

const CHECK_INDEX_AND_OFFSET: u32 = 0;
const CHECK_INDEX: u32 = 1;
const CHECK_NOT_EMPTY: u32 = 2;
const CHECK_RAW: u32 = 3;

/// The low 12 bits of a buffer's or an image's fourth dword.
pub(crate) fn pack_selects(selects: [u32; 4]) -> u32 {
    selects.iter().rfold(0, |bits, select| bits << 3 | select)
}

impl BufferDescriptor {
    /// A buffer of `size` bytes, as drivers describe storage buffers.
    pub fn raw(target: Target, address: u64, size: u32) -> Self {
        Self::new(target, address, 0, size, CHECK_RAW)
    }

    /// A buffer of `records` elements, as drivers describe vertex buffers.
    pub fn structured(target: Target, address: u64, stride: u32, records: u32) -> Self {
        Self::new(target, address, stride, records, CHECK_INDEX)
    }

    /// The workgroup's scratch, in which the dwords of a wave's lanes are interleaved.
    pub fn scratch(target: Target) -> Self {
        let Self([low, mut high, records, mut flags]) =
            Self::raw(target, SCRATCH_ADDRESS, u32::MAX);
        high |= if target.generation >= Generation::Gfx11 { 1 << 30 } else { 1 << 31 };
        flags |= 1 << 23 | (target.wave_size.ilog2() - 3) << 21;
        match target.generation {
            Generation::Gfx6 => flags |= 1 << 19,
            // With the lane added to the index, the data format's bits extend the stride.
            Generation::Gfx9 => flags &= !(15 << 15),
            _ => {}
        }
        Self([low, high, records, flags])
    }

    /// Sets the format, named as LLVM does without its prefix: `8_8_8_8_UNORM`. `None` if the GPU lacks it.
    pub fn with_format(mut self, target: Target, name: &str) -> Option<Self> {
        self.0[3] = self.0[3] & !(0x7f << 12) | Format::named(name)?.code(target.generation)? << 12;
        Some(self)
    }

    /// Sets what a formatted load puts in each channel: 0 and 1 are constants, and 4 to 7 pick x to w.
    pub fn with_selects(mut self, selects: [u32; 4]) -> Self {
        self.0[3] = self.0[3] & !0xfff | pack_selects(selects);
        self
    }

    /// The attribute ring of gfx11 and later, with no stride yet: 16-byte elements in rows of 32.
    pub fn attribute_ring(target: Target, address: u64, size: u32) -> Self {
        let mut ring = Self::new(target, address, 0, size, CHECK_INDEX_AND_OFFSET);
        ring.0[1] |= 3 << 30;
        ring.0[3] |= 2 << 21;
        ring
    }

    fn new(target: Target, address: u64, stride: u32, records: u32, check: u32) -> Self {
        let identity_swizzle = pack_selects([4, 5, 6, 7]);
        let flags = match target.generation {
            Generation::Gfx6 | Generation::Gfx9 => 0,
            Generation::Gfx10 => check << 28 | 1 << 24,
            Generation::Gfx11 | Generation::Gfx12 => check << 28,
        };
        Self([
            address as u32,
            (address >> 32) as u32 & 0xffff | stride << 16,
            records,
            flags | identity_swizzle,
        ])
        .with_format(target, "32_FLOAT")
        .expect("every generation has this format")
    }

    pub(crate) fn base(self) -> u64 {
        u64::from(self.0[1] & 0xffff) << 32 | u64::from(self.0[0])
    }

    fn stride(self) -> u64 {
        u64::from(self.0[1] >> 16 & 0x3fff)
    }

    /// The size against which scalar loads are checked.
    pub(crate) fn size(self) -> u64 {
        u64::from(self.0[2]) * self.stride().max(1)
    }

    pub(crate) fn format_code(self, generation: Generation) -> u32 {
        self.0[3] >> 12 & if generation >= Generation::Gfx11 { 0x3f } else { 0x7f }
    }

    /// What a formatted load puts in a channel: 0 and 1 are constants, and 4 to 7 pick x to w.
    pub(crate) fn channel_select(self, channel: usize) -> usize {
        (self.0[3] >> (3 * channel) & 7) as usize
    }

    fn swizzle_element_size(self, generation: Generation) -> Option<u64> {
        match generation {
            Generation::Gfx6 => (self.0[1] >> 31 != 0).then_some(2 << (self.0[3] >> 19 & 3)),
            Generation::Gfx9 | Generation::Gfx10 => (self.0[1] >> 31 != 0).then_some(4),
            Generation::Gfx11 | Generation::Gfx12 => {
                (self.0[1] >> 30 != 0).then_some(2 << (self.0[1] >> 30))
            }
        }
    }

    /// The address of `size` bytes, or `None` if the range check rejects them.
    pub(crate) fn locate(
        self,
        generation: Generation,
        access: BufferAccess,
        size: usize,
    ) -> Option<u64> {
        let adds_lane = self.0[3] >> 23 & 1 != 0;
        let index =
            u64::from(access.index.unwrap_or(0)) + if adds_lane { access.lane as u64 } else { 0 };
        let (offset, stride, records) =
            (u64::from(access.offset), self.stride(), u64::from(self.0[2]));
        let element_size = self.swizzle_element_size(generation);
        let position = match element_size {
            None => index * stride + offset,
            Some(element) => {
                let rows = 8 << (self.0[3] >> 21 & 3);
                (index / rows * stride + offset / element * element) * rows
                    + index % rows * element
                    + offset % element
            }
        };

        let check = match generation {
            Generation::Gfx6 if stride != 0 => CHECK_INDEX,
            Generation::Gfx9 if stride != 0 && (access.index.is_some() || adds_lane) => CHECK_INDEX,
            Generation::Gfx6 | Generation::Gfx9 => CHECK_RAW,
            _ => self.0[3] >> 28 & 3,
        };
        // From gfx11 the last byte must be in range; before, the first.
        let reach = if generation >= Generation::Gfx11 { size as u64 } else { 1 };
        let in_record = index < records && offset + reach <= stride;
        // gfx6 forgets the scalar offset when it checks.
        let checked_scalar =
            if generation == Generation::Gfx6 { 0 } else { u64::from(access.scalar_offset) };
        let in_range = match check {
            CHECK_INDEX_AND_OFFSET => in_record,
            CHECK_INDEX => index < records,
            CHECK_NOT_EMPTY => records != 0,
            _ if element_size.is_some() && generation < Generation::Gfx11 => position < records,
            _ if element_size.is_some() && stride != 0 => in_record,
            _ => checked_scalar + offset + reach <= records,
        };
        in_range.then(|| self.base() + u64::from(access.scalar_offset) + position)
    }
}
