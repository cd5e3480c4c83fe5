//! The IR's operations.

/// How freely passes may treat an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A function of its arguments in each lane.
    Pure,
    /// It reads memory or other lanes, so it stays where it is, but may go if it is unused.
    Pinned,
    /// It changes something. Loads, stores and images refine this by their description.
    Effect,
    Control,
}

macro_rules! ops {
    ($($class:ident { $($(#[$doc:meta])* $name:ident $signature:literal)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($($(#[$doc])* $name,)*)*
        }

        impl Op {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            pub fn class(self) -> Class {
                match self {
                    $($(Self::$name)|* => Class::$class,)*
                }
            }

            /// A letter for each argument: `d` dword, `b` boolean, `p` pair, `f` float of the
            /// instruction's format, `r` the result's type, `t` any tuple. `*` leaves the rest open.
            pub fn signature(self) -> &'static [u8] {
                match self {
                    $($(Self::$name => $signature.as_bytes(),)*)*
                }
            }
        }
    };
}

ops! {
    Pure {
        Undef ""
        /// `imm` is its bits.
        Const ""
        /// `imm` indexes the interface's arguments.
        Input ""
        /// Half of a symbol's value: `imm` is twice the symbol's index, plus one for the high half.
        Symbol ""
        /// Dwords of a tuple, from the one at `imm`.
        Extract "t"
        /// A tuple of dwords.
        Collect "*"
        Select "brr"
        And "rr" Or "rr" Xor "rr"
        Not "b"
        /// `imm` is a [`Compare`].
        ICmp "dd"
        IAdd "dd" ISub "dd" IMul "dd" UMulHi "dd" SMulHi "dd"
        /// Shifts use the low five bits of their amount.
        Shl "dd" LShr "dd" AShr "dd"
        SMin "dd" SMax "dd" UMin "dd" UMax "dd"
        UAddSat "dd" USubSat "dd" SAddSat "dd" SSubSat "dd"
        /// A field of a value, by offset and width, each modulo 32.
        UBfe "ddd" SBfe "ddd"
        BitCount "d" BitReverse "d"
        /// These three give -1 when there is no such bit.
        TrailingZeros "d" LeadingZeros "d" LeadingSigns "d"
        AlignBit "ddd" AlignByte "ddd" PermuteBytes "ddd" Sad "ddd" MaskedSad "ddd"
        /// The bits of the second argument where the first has ones, and else those of the third.
        BitSelect "ddd"
        /// An index into an array that has no home yet. Unless it is below `imm`, it may be any.
        InRange "d"
        /// The low halves of two dwords.
        Pack "dd"
        /// Dot products. `imm` may have [`CLAMP`], and for `Dot4` bit 0 and 1 make an argument signed.
        Dot4 "ddd" UDot2 "ddd" SDot2 "ddd" FDot2 "ddd"
        /// The arguments are the low and high half of each number.
        Add64 "dddd" Sub64 "dddd"
        Shl64 "pd" LShr64 "pd" AShr64 "pd"
        /// In float arithmetic `imm` is a [`Float`], perhaps with [`CLAMP`].
        FAdd "ff" FSub "ff" FMul "ff" Fma "fff" FMin "ff" FMax "ff" FMed3 "fff"
        FNeg "f" FAbs "f" Floor "f" Ceil "f" Trunc "f" Round "f" Fract "f"
        Rcp "f" Rsq "f" Sqrt "f" Exp2 "f" Log2 "f"
        /// The argument is in turns.
        Sin "f" Cos "f"
        Ldexp "fd" Mantissa "f" Exponent "f"
        /// Zero times anything is zero.
        MulLegacy "ff" FmaLegacy "fff"
        CubeId "fff" CubeS "fff" CubeT "fff" CubeMajor "fff"
        /// `imm` also has a [`float_compare`] condition.
        FCmp "ff"
        FClass "fd"
        /// In conversions `imm` is the format that is not an integer or a single.
        FromSigned "d" FromUnsigned "d" ToSigned "f" ToUnsigned "f" FromSingle "d" ToSingle "f"
        PackHalves "dd" PackSnorm "dd" PackUnorm "dd" PackSigned "dd" PackUnsigned "dd"
        /// Adds the count of the mask's bits that belong to lower lanes.
        CountBelowLo "dd" CountBelowHi "dd"
        /// Each lane's own bit of a uniform mask, or with `imm` 1 whether its quad has any.
        InverseBallot "t"
        /// Whether the lane is below the seven-bit count that starts at bit `imm` of a uniform value.
        FirstLanes "d"
        /// A pixel input that is not linked yet, from its barycentrics. `imm` is its slot and [`FLAT`].
        Varying "dd"
        /// For interpolation, `imm` is four times the attribute plus the channel, and the last
        /// argument is the primitive mask. `InterpMove` has its vertex in bits 8 and up.
        InterpP1 "dd" InterpP2 "ddd" InterpMove "d" ParamLoad "d"
        /// Interpolation from the result of `ParamLoad`. These two and the two steps above read
        /// 16-bit attributes if `imm` has [`LOW_HALF`] or [`HIGH_HALF`].
        InterpInRegisterP10 "ddd" InterpInRegisterP2 "ddd"
        /// The forms below come from `passes::combine`.
        Add3 "ddd" ShlAdd "ddd" AddShl "ddd" ShlOr "ddd" AndOr "ddd" Or3 "ddd" Mad24 "ddd"
        FMin3 "fff" FMax3 "fff"
        /// A single-precision `Fma` whose arguments may be `ToSingle` of halves at no cost.
        FmaMixed "fff"
    }
    Pinned {
        /// `imm` is its region.
        Phi ""
        /// A copy of a value that is used after the loop `imm`, made inside that loop.
        Keep "r"
        Ballot "b"
        ReadFirstLane "d" ReadLane "dd"
        /// The value, the lane, and what the other lanes get.
        WriteLane "ddd"
        /// The old value and the source. `imm` is the hardware's DPP word.
        Dpp "dd"
        /// `imm` has three bits for each of eight lanes, which name its source.
        Dpp8 "d"
        /// The old value, the source and two selectors. `imm` has `fi` and `bound_ctrl`.
        PermuteRow "dddd" PermuteRows "dddd"
        SwapHalves "d"
        /// `imm` is the pattern.
        Swizzle "d"
        /// A byte address of a lane, and the data.
        Gather "dd" Scatter "dd"
        /// The first argument in active lanes, and the second in the others.
        SetInactive "dd"
        /// Its argument, computed in every lane of the wave back to the nearest `SetInactive`.
        WholeWave "d"
        /// Its argument, computed in helper lanes too.
        WholeQuad "d"
        /// Whether the lane is neither a helper nor demoted, and whether any lane of its quad is.
        IsLive "" IsQuadLive ""
        /// A value from any lane. `passes::rebuild` lowers it, once it knows what the lane is.
        Shuffle "dd"
        /// A dword of an array that has no home yet, by index. `imm` indexes the shader's elements.
        ElementLoad "d"
        /// `imm` indexes the shader's accesses.
        Load "tddd"
    }
    Effect {
        Store "tdddt" Atomic "tdddt" ElementStore "dd"
        /// `imm` indexes the shader's images.
        Image "ttt*"
        /// `imm` is the first word of the hardware's instruction.
        Export "dddd"
        /// Makes helpers of the lanes in which the argument is false. With `imm` 1 they are about to
        /// leave the shader, but may as well go on.
        Demote "b"
        /// `imm` is the message.
        SendMessage "d"
        Barrier ""
        /// `imm` is a [`super::Fence`].
        Fence ""
        /// `imm` is a set of [`super::counters`].
        Drain ""
        Sleep ""
        /// A pair that counts the shader's cycles, or with `imm` 1 the device's real time.
        Clock ""
        /// An amount, and the wave's place in the order. `imm` is the hardware's offset field.
        OrderedCount "dd"
        /// Adds to the transform feedback register at `imm`, which may have [`STREAM_SUBTRACTS`].
        StreamCount "d"
        /// Starts the shader with this many lanes, or with all of them.
        EnableLanes "d" EnableAllLanes ""
    }
    Control {
        /// In markers and jumps, `imm` is a region.
        If "b" Else "" Block "" Loop "*" End "" Jump "*"
    }
}

impl Op {
    /// Whether it is float arithmetic, a float comparison or a conversion.
    pub fn is_float(self) -> bool {
        (Self::FAdd as u8..=Self::PackUnorm as u8).contains(&(self as u8))
    }

    /// Whether its result depends on which other lanes are active.
    pub fn crosses_lanes(self) -> bool {
        (Self::Ballot as u8..=Self::WholeQuad as u8).contains(&(self as u8))
    }

    /// Whether the first two arguments may change places.
    pub fn commutes(self) -> bool {
        use Op::*;
        matches!(self, And | Or | Xor | IAdd | IMul | UMulHi | SMulHi | SMin | SMax | UMin | UMax)
            || matches!(self, FAdd | FMul | Fma | FMin | FMax | MulLegacy)
    }
}

/// In `imm`: limits a float to 0..=1, or makes an integer saturate.
pub const CLAMP: u32 = 1 << 7;
/// In `imm` of float arithmetic: it is done as written, even in a shader with relaxed floats.
pub const EXACT: u32 = 1 << 6;
/// In `imm` of an `Fma` or an `FmaMixed` that `passes::combine` made.
pub const NEGATE_PRODUCT: u32 = 1 << 4;
pub const NEGATE_ADDEND: u32 = 1 << 5;
/// In `imm` of a `Varying`: it is not interpolated.
pub const FLAT: u32 = 1 << 16;
pub const LOW_HALF: u32 = 1 << 10;
pub const HIGH_HALF: u32 = 1 << 11;
/// In `imm` of a `Dpp`: a lane that has no source gets zero.
pub const DPP_ZERO_FILLS: u32 = 1 << 19;
pub const STREAM_SUBTRACTS: u32 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    Single,
    Half,
    Double,
    /// Two halves in one dword.
    Halves,
}

impl Float {
    pub fn of(imm: u32) -> Self {
        [Self::Single, Self::Half, Self::Double, Self::Halves][imm as usize & 3]
    }

    pub fn of_width(bits: u32) -> Self {
        match bits {
            16 => Self::Half,
            64 => Self::Double,
            _ => Self::Single,
        }
    }

    pub fn ty(self) -> super::Type {
        if self == Self::Double { super::Type::PAIR } else { super::Type::DWORD }
    }
}

/// In the order of the opcode table. Each even one is followed by its opposite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compare {
    Eq,
    Ne,
    ULt,
    UGe,
    UGt,
    ULe,
    SLt,
    SGe,
    SGt,
    SLe,
}

impl Compare {
    pub fn of(imm: u32) -> Self {
        use Compare::*;
        [Eq, Ne, ULt, UGe, UGt, ULe, SLt, SGe, SGt, SLe][imm as usize]
    }

    pub fn opposite(self) -> Self {
        Self::of(self as u32 ^ 1)
    }

    /// The same test with its operands exchanged.
    pub fn swapped(self) -> Self {
        use Compare::*;
        [Eq, Ne, UGt, ULe, ULt, UGe, SGt, SLe, SLt, SGe][self as usize]
    }

    pub fn holds(self, a: u32, b: u32) -> bool {
        let (x, y) = (a as i32, b as i32);
        [a == b, a < b, a > b, x < y, x > y][self as usize / 2] ^ (self as usize % 2 == 1)
    }
}

/// A float comparison is the set of outcomes for which it is true.
pub mod float_compare {
    pub const LESS: u32 = 1 << 8;
    pub const EQUAL: u32 = 2 << 8;
    pub const GREATER: u32 = 4 << 8;
    pub const UNORDERED: u32 = 8 << 8;
    pub const ALL: u32 = 15 << 8;

    /// The same test with its operands exchanged. Other bits stay.
    pub fn swapped(imm: u32) -> u32 {
        imm & !(LESS | GREATER) | (imm & LESS) << 2 | (imm & GREATER) >> 2
    }
}

/// `imm` of an `Export` has a bit for each channel, the target from bit 4, and these flags.
pub mod export {
    pub const COMPRESSED: u32 = 1 << 10;
    pub const DONE: u32 = 1 << 11;
    pub const VALID_MASK: u32 = 1 << 12;

    pub const DEPTH_TARGET: u32 = 8;
    /// For two blend sources that are interleaved across pairs of lanes.
    pub const DUAL_SOURCE_TARGETS: [u32; 2] = [21, 22];
}
