//! What differs between GPUs. Other modules ask for a property, never for a generation.

use wavesmith_core::{Error, Generation, Gpu, WaveSize};

use crate::Result;

/// A set of instruction encodings, and a column of the opcode table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Gfx10,
    Gfx11,
    Gfx12,
}

#[derive(Debug)]
pub struct Facts {
    pub encoding: Encoding,
    /// Attributes are loaded from LDS to VGPRs, and interpolated from there.
    pub interpolates_in_registers: bool,
    /// Scratch instructions find their own base. Without it, scratch is a swizzled buffer.
    pub architected_scratch: bool,
    /// Workgroup and wave ids are in trap registers.
    pub ids_in_trap_registers: bool,
    /// The three local ids share v0, ten bits each.
    pub packed_local_ids: bool,
    pub has_gds: bool,
    pub has_scalar_floats: bool,
    /// The atomics on floats that not every GPU has. Bounds are the minimum and the maximum.
    pub has_memory_float_add: bool,
    pub has_memory_double_bounds: bool,
    pub has_image_float_add: bool,
    pub has_image_float_bounds: bool,
    pub has_compressed_exports: bool,
    /// The shader's cycle counter has two halves of 32 bits.
    pub has_wide_cycle_counter: bool,
    /// Each kind of memory has its own counter and wait instruction.
    pub split_counters: bool,
    /// Cache policies name a scope, and so do invalidations.
    pub scoped_caches: bool,
    /// `ds_cmpstore` takes the new value before the one to compare with.
    pub lds_swap_value_first: bool,
    /// A buffer's scalar offset may be an inline constant.
    pub constant_buffer_offsets: bool,
    /// RSRC1 has the IEEE and DX10 clamp bits.
    pub has_mode_bits: bool,
    /// How many separate address operands an image instruction has, without and with a sampler.
    pub image_addresses: [usize; 2],
    pub max_buffer_offset: i32,
    pub max_global_offset: i32,
    /// The cache policy that makes a load see other workgroups' stores.
    pub coherent_load: u8,
    pub coherent_store: u8,
    /// The same for what only this GPU must see: for loads, and for stores and atomics.
    pub device_load: u8,
    pub device_store: u8,
    /// The cache policy bit that asks an atomic for the old value.
    pub atomic_return: u8,
    /// The bit of an intrinsic's cache policy that marks a swizzled buffer.
    pub swizzle_policy: u32,
    pub scratch_granule: u32,
    /// The export target of a pixel shader that has no colour.
    pub null_export: u32,
    pub hazards: Hazards,
    /// A vertex shader stores its parameters to a ring in memory, and sends no allocation request.
    pub has_attribute_ring: bool,
    /// Those stores must have finished before the position is exported.
    pub waits_for_attribute_ring: bool,
    /// The VGPRs of an NGG shader's vertex id and instance id.
    pub vertex_id_registers: [u8; 2],
    /// `v_permlane64` exchanges the halves of a wave.
    pub swaps_halves: bool,
    /// `ds_bpermute` reaches both halves of a wave.
    pub gathers_across_halves: bool,
    /// A dot product may have one signed and one unsigned side.
    pub has_mixed_dot: bool,
    /// Once depth is exported, the alpha for coverage goes with it.
    pub alpha_goes_with_depth: bool,
    /// Two blend sources are exported with their lanes shuffled.
    pub shuffles_dual_sources: bool,
    /// The buffer formats 10_11_11_FLOAT, 2_10_10_10_UNORM and 8_8_8_8_UNORM.
    pub packed_formats: [u8; 3],
    /// The start and width of LAST_LEVEL in an image descriptor's fourth dword.
    pub last_level_field: [u32; 2],
}

/// The catalogue is in `finish/hazards.rs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hazards {
    pub lds_direct: bool,
    pub trans_use: bool,
    pub partial_forwarding: bool,
    pub mask_write: bool,
    pub sgpr_read: bool,
}

pub const NO_HAZARDS: Hazards = Hazards {
    lds_direct: false,
    trans_use: false,
    partial_forwarding: false,
    mask_write: false,
    sgpr_read: false,
};

const GFX10_3: Facts = Facts {
    encoding: Encoding::Gfx10,
    interpolates_in_registers: false,
    architected_scratch: false,
    ids_in_trap_registers: false,
    packed_local_ids: false,
    has_gds: true,
    has_scalar_floats: false,
    has_memory_float_add: false,
    has_memory_double_bounds: true,
    has_image_float_add: false,
    has_image_float_bounds: true,
    has_compressed_exports: true,
    has_wide_cycle_counter: false,
    split_counters: false,
    scoped_caches: false,
    lds_swap_value_first: false,
    constant_buffer_offsets: true,
    has_mode_bits: true,
    image_addresses: [13, 13],
    max_buffer_offset: 4095,
    max_global_offset: 2047,
    coherent_load: 0b101,
    coherent_store: 0,
    device_load: 0b101,
    device_store: 0,
    atomic_return: 1,
    swizzle_policy: 8,
    scratch_granule: 1024,
    null_export: 9,
    hazards: NO_HAZARDS,
    has_attribute_ring: false,
    waits_for_attribute_ring: false,
    vertex_id_registers: [5, 8],
    swaps_halves: false,
    gathers_across_halves: false,
    has_mixed_dot: false,
    alpha_goes_with_depth: false,
    shuffles_dual_sources: false,
    packed_formats: [36, 50, 56],
    last_level_field: [16, 4],
};

const GFX11: Facts = Facts {
    encoding: Encoding::Gfx11,
    interpolates_in_registers: true,
    architected_scratch: true,
    packed_local_ids: true,
    has_memory_float_add: true,
    has_memory_double_bounds: false,
    has_image_float_bounds: false,
    has_compressed_exports: false,
    lds_swap_value_first: true,
    image_addresses: [5, 5],
    max_global_offset: 4095,
    coherent_load: 1,
    scratch_granule: 256,
    null_export: 0,
    hazards: Hazards {
        lds_direct: true,
        trans_use: true,
        partial_forwarding: true,
        mask_write: true,
        sgpr_read: false,
    },
    device_load: 1,
    has_attribute_ring: true,
    waits_for_attribute_ring: true,
    swaps_halves: true,
    has_mixed_dot: true,
    alpha_goes_with_depth: true,
    shuffles_dual_sources: true,
    packed_formats: [30, 36, 42],
    ..GFX10_3
};

const GFX12: Facts = Facts {
    encoding: Encoding::Gfx12,
    ids_in_trap_registers: true,
    has_gds: false,
    has_image_float_add: true,
    has_image_float_bounds: true,
    has_scalar_floats: true,
    has_wide_cycle_counter: true,
    split_counters: true,
    scoped_caches: true,
    constant_buffer_offsets: false,
    has_mode_bits: false,
    image_addresses: [5, 4],
    max_buffer_offset: 0x7f_ffff,
    max_global_offset: 0x7f_ffff,
    coherent_load: 3 << 3,
    coherent_store: 3 << 3,
    swizzle_policy: 64,
    hazards: Hazards { lds_direct: true, sgpr_read: true, ..NO_HAZARDS },
    device_load: 2 << 3,
    device_store: 2 << 3,
    waits_for_attribute_ring: false,
    vertex_id_registers: [3, 4],
    gathers_across_halves: true,
    last_level_field: [15, 5],
    ..GFX11
};

const LARGE_REGISTER_FILES: [&str; 5] = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"];

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub gpu: Gpu,
    pub wave_size: WaveSize,
    /// A workgroup stays on one compute unit, so its waves share a first-level cache.
    pub cu_mode: bool,
    facts: &'static Facts,
}

impl std::ops::Deref for Target {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        self.facts
    }
}

impl Target {
    pub fn new(gpu: Gpu, wave_size: WaveSize, cu_mode: bool) -> Result<Self> {
        let facts = match gpu.generation() {
            Generation::Gfx10_3 => &GFX10_3,
            Generation::Gfx11 => &GFX11,
            Generation::Gfx12 => &GFX12,
            _ => {
                return Err(Error::unsupported(format!(
                    "the native compiler covers gfx10.3, gfx11 and gfx12, not {gpu}"
                )));
            }
        };
        Ok(Self { gpu, wave_size, cu_mode, facts })
    }

    pub fn lanes(&self) -> u32 {
        self.wave_size as u32
    }

    /// How many SGPRs hold a bit for each lane.
    pub fn mask_width(&self) -> u8 {
        (self.lanes() / 32) as u8
    }

    /// gfx11.5 needs its wave's priority changed around exports.
    pub fn needs_export_priority(&self) -> bool {
        self.gpu.name().starts_with("gfx115")
    }

    /// These chips start a wave32 kernel wrongly unless it has 16 SGPRs of input.
    pub fn needs_16_input_sgprs(&self) -> bool {
        self.lanes() == 32 && ["gfx1100", "gfx1102"].contains(&self.gpu.name())
    }

    /// The unit in which RSRC1 counts VGPRs.
    pub fn vgpr_granule(&self) -> u32 {
        256 / self.lanes()
    }

    pub fn waves_per_simd(&self, vgprs: u32) -> u32 {
        let is_large = LARGE_REGISTER_FILES.contains(&self.gpu.name());
        let block = if is_large { 3 } else { 2 } * self.vgpr_granule();
        (64 / vgprs.max(1).div_ceil(block)).min(16)
    }

    /// The most VGPRs with which a workgroup of this size still fits on the GPU.
    pub fn max_vgprs(&self, workgroup_size: u32) -> u32 {
        let simds = if self.cu_mode { 2 } else { 4 };
        self.vgprs_for(workgroup_size.div_ceil(self.lanes()).div_ceil(simds))
    }

    /// The most VGPRs with which this many waves fit on a SIMD.
    pub fn vgprs_for(&self, waves: u32) -> u32 {
        (1..=64).rev().map(|n| n * 4).find(|&n| self.waves_per_simd(n) >= waves).unwrap_or(4)
    }
}
