//! Describes memory and image instructions.

use super::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// `base` is a 64-bit address, and `offset` is added without sign.
    Global,
    /// `base` is a 64-bit address of any kind of memory.
    Flat,
    /// `base` is a descriptor.
    Buffer,
    Lds,
    Gds,
    Private,
}

/// The first four arguments of a load, a store or an atomic. Data follows them.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Value,
    pub index: Value,
    pub offset: Value,
    /// A buffer's second offset, which bounds checks may ignore.
    pub scalar_offset: Value,
}

impl Address {
    pub const ARGUMENTS: usize = 4;

    pub fn new(base: Value, offset: Value) -> Self {
        Self { base, index: Value::UNDEF, offset, scalar_offset: Value::ZERO }
    }

    pub fn from_args(args: &[Value]) -> Self {
        Self { base: args[0], index: args[1], offset: args[2], scalar_offset: args[3] }
    }

    pub fn to_args(self) -> [Value; 4] {
        [self.base, self.index, self.offset, self.scalar_offset]
    }
}

/// In the order of the opcode table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Swap,
    /// The data is the new value, then the one to compare with.
    CompareSwap,
    Add,
    Sub,
    SMin,
    UMin,
    SMax,
    UMax,
    And,
    Or,
    Xor,
    Increment,
    Decrement,
    FAdd,
    FMin,
    FMax,
    /// For transform feedback on gfx12, in global memory only. It is not in the table.
    OrderedAdd,
}

impl Atomic {
    pub const COUNT: usize = 16;
    pub const ALL: [Self; Self::COUNT + 1] = {
        use Atomic::*;
        [
            Swap,
            CompareSwap,
            Add,
            Sub,
            SMin,
            UMin,
            SMax,
            UMax,
            And,
            Or,
            Xor,
            Increment,
            Decrement,
            FAdd,
            FMin,
            FMax,
            OrderedAdd,
        ]
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// 1, 2 or whole dwords; a short load fills up with zeros. With a format, a count of components.
    pub size: u8,
    /// Added to the address.
    pub offset: i32,
    /// The generation's own cache policy bits.
    pub policy: u8,
    /// Nothing writes the memory while the shader runs, and the address is a multiple of four.
    pub constant: bool,
    /// It must happen exactly as written.
    pub volatile: bool,
    /// It cannot fault even where the program would not have run it.
    pub speculable: bool,
    /// It does run there, so its offset may lie just before the buffer.
    pub speculated: bool,
    /// Adding `offset` to the rest of the address does not wrap around.
    pub no_wrap: bool,
    pub indexed: bool,
    /// Converts by the descriptor's format, or by `format` if that is not zero.
    pub formatted: bool,
    pub format: u8,
    /// Formatted components have 16 bits, two to a dword.
    pub halves: bool,
    /// A second dword, this many bytes after the first. Only LDS has such pairs.
    pub second: Option<u16>,
    pub atomic: Atomic,
    /// One more dword of the result is not zero if the memory is not resident.
    pub sparse: bool,
}

impl Access {
    pub fn new(space: Space, size: u8) -> Self {
        Self {
            space,
            size,
            offset: 0,
            policy: 0,
            constant: false,
            volatile: false,
            speculable: false,
            speculated: false,
            no_wrap: false,
            indexed: false,
            formatted: false,
            format: 0,
            halves: false,
            second: None,
            atomic: Atomic::Swap,
            sparse: false,
        }
    }
}

/// The dwords of an array that an access may reach: `first + index * stride`, for an index below `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Elements {
    pub array: u32,
    pub first: u32,
    pub stride: u32,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageKind {
    Load,
    Store,
    Atomic(Atomic),
    Size,
    Sample,
    Gather,
    Lod,
}

/// The arguments are the image, the sampler, the data, then the address in the hardware's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub kind: ImageKind,
    /// The hardware's number for 1D, 2D, cube and so on.
    pub dimension: u8,
    pub components: u8,
    pub policy: u8,
    pub unnormalized: bool,
    pub half_address: bool,
    pub half_gradients: bool,
    pub half_data: bool,
    pub compare: bool,
    pub offset: bool,
    pub clamp: bool,
    pub bias: bool,
    pub gradients: bool,
    pub level: bool,
    pub level_zero: bool,
    /// One more dword of the result is not zero if a texel is not resident.
    pub sparse: bool,
    /// Nothing writes the image while the shader runs.
    pub constant: bool,
}

impl Image {
    pub const FIXED_ARGUMENTS: usize = 3;

    pub fn new(kind: ImageKind, dimension: u8) -> Self {
        Self {
            kind,
            dimension,
            components: 0,
            policy: 0,
            unnormalized: false,
            half_address: false,
            half_gradients: false,
            half_data: false,
            compare: false,
            offset: false,
            clamp: false,
            bias: false,
            gradients: false,
            level: false,
            level_zero: false,
            sparse: false,
            constant: false,
        }
    }

    pub fn has_sampler(&self) -> bool {
        matches!(self.kind, ImageKind::Sample | ImageKind::Gather | ImageKind::Lod)
    }

    pub fn writes(&self) -> bool {
        matches!(self.kind, ImageKind::Store | ImageKind::Atomic(_))
    }

    /// Whether the level of detail comes from the coordinates of the other pixels in the quad.
    pub fn needs_helpers(&self) -> bool {
        self.has_sampler() && !(self.gradients || self.level || self.level_zero)
    }
}

/// Who must see the effect of a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Wave,
    Workgroup,
    Device,
    System,
}

#[derive(Clone, Copy, Debug)]
pub struct Fence {
    pub scope: Scope,
    pub acquire: bool,
    pub release: bool,
}

impl Fence {
    pub fn to_imm(self) -> u32 {
        (self.scope as u32) << 2 | u32::from(self.acquire) << 1 | u32::from(self.release)
    }

    pub fn from_imm(imm: u32) -> Self {
        let scopes = [Scope::Wave, Scope::Workgroup, Scope::Device, Scope::System];
        Self { scope: scopes[imm as usize >> 2 & 3], acquire: imm & 2 != 0, release: imm & 1 != 0 }
    }
}

/// The kinds of work in flight that `Op::Drain` can wait for, as bits.
pub mod counters {
    pub const LOAD: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const STORE: u32 = 4;
    pub const LDS: u32 = 8;
    pub const SCALAR: u32 = 16;
    pub const EXPORT: u32 = 32;
    /// Every access that a vector instruction makes.
    pub const VECTOR_MEMORY: u32 = LOAD | SAMPLE | STORE | LDS;
}
