//! What a shader shares with the hardware and the driver, besides its code.

use wavesmith_core::StageKind;
use wavesmith_core::pipeline::UserData;

use super::Float;

#[derive(Clone, Debug, Hash)]
pub struct Interface {
    pub name: String,
    pub kind: StageKind,
    pub symbols: Vec<Symbol>,
    /// What `Op::Input` reads, a dword each.
    pub arguments: Vec<Argument>,
    /// For each value that the shader hands to the code after it, whether it goes in a VGPR.
    pub results: Vec<bool>,
    pub max_workgroup_size: u32,
    /// RSRC1's `FLOAT_MODE`.
    pub float_mode: u8,
    /// The pixel inputs that keep their registers even when unused.
    pub reserved_pixel_inputs: u32,
    /// Whether the hardware expects an export even from a wave whose pixels are all discarded.
    pub exports_color: bool,
    pub exports_depth: bool,
    /// Bytes of LDS that the shader lays out itself, from address 0.
    pub lds_size: u32,
    pub gds_size: u32,
    /// Bytes of private arrays in scratch memory, for each lane.
    pub private_size: u32,
    pub kernarg_size: u32,
    /// In PAL's ABI, where only what is used gets a register: the high half of 32-bit addresses.
    pub pal_address32_hi: Option<u32>,
    /// Where in LDS the waves exchange what they shuffle.
    pub shuffle_area: Option<u32>,
    /// Zeros where only the driver knows it.
    pub workgroup_size: [u32; 3],
    /// Floats may be fused and regrouped, and zero's sign, infinities and NaNs need not survive.
    pub relaxed_floats: bool,
    /// Where `float_mode` flushes denormals, so must an operation that is folded away.
    pub must_flush: bool,
    /// The shader chose its denormal mode, so atomics on floats must follow it too.
    pub chose_denormals: bool,
    /// Its minima and maxima must ignore a NaN, even with relaxed floats.
    pub bounds_ignore_nans: bool,
    /// Helper lanes take part in every operation across lanes.
    pub keeps_helpers: bool,
    /// Each dword of a buffer must be in or out of bounds by its own offset, even one that wraps.
    pub exact_bounds: bool,
}

impl Default for Interface {
    fn default() -> Self {
        Self {
            name: String::new(),
            kind: StageKind::Cs,
            symbols: Vec::new(),
            lds_size: 0,
            arguments: Vec::new(),
            results: Vec::new(),
            max_workgroup_size: 1024,
            float_mode: 0xf0,
            reserved_pixel_inputs: 0,
            exports_color: true,
            exports_depth: true,
            gds_size: 0,
            private_size: 0,
            kernarg_size: 0,
            pal_address32_hi: None,
            shuffle_area: None,
            workgroup_size: [0; 3],
            relaxed_floats: false,
            must_flush: false,
            chose_denormals: false,
            bounds_ignore_nans: false,
            keeps_helpers: false,
            exact_bounds: false,
        }
    }
}

impl Interface {
    /// The bits of `float_mode` that round halves and doubles towards zero.
    pub const TRUNCATE_HALVES: u8 = 0x0c;

    /// Whether results in this format are rounded towards zero.
    pub fn truncates(&self, format: Float) -> bool {
        format != Float::Single && self.float_mode & Self::TRUNCATE_HALVES != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Argument {
    pub source: Source,
    /// The register within the source.
    pub index: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Sgpr,
    /// A user SGPR that the compiler places.
    User(UserData),
    /// SGPRs after all that the shader declares, which only the hardware fills.
    SystemSgpr,
    TrapRegister,
    Vgpr,
    /// A bit of `SPI_PS_INPUT_ADDR`. Unused inputs take no registers, so later ones move down.
    PixelInput(u8),
}

/// What `Op::Symbol` names: a number that is known only when the code is loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A constant table in the code object.
    Table { name: String, alignment: u32, bytes: Vec<u8> },
    /// LDS that the driver places.
    Lds { name: String, alignment: u32, size: u32 },
    /// A layout value.
    External { name: String },
}

impl Symbol {
    pub fn name(&self) -> &str {
        let (Self::Table { name, .. } | Self::Lds { name, .. } | Self::External { name }) = self;
        name
    }
}

impl Source {
    pub fn is_vector(self) -> bool {
        matches!(self, Self::Vgpr | Self::PixelInput(_))
    }
}
