//! The compiler's SSA form: scalar, structured, and kept in flat arrays.
//!
//! A value is a boolean, one dword, or a tuple of dwords. Front ends split anything wider, and keep
//! narrower numbers in the low bits of a dword whose other bits are unspecified.
//!
//! Control flow is a tree of regions, written as markers among the instructions. No arm falls
//! through: it ends in a [`Op::Jump`] to an enclosing region, or in a region that is never left by
//! its end. A jump to a loop goes to its start, a jump to any other region goes to its end, and the
//! jump's arguments become that region's phis. The whole shader is the block [`Region::ROOT`].
//!
//! A value may be used wherever every lane has computed it. After a loop that encloses it, each lane
//! sees what it computed last; `passes::close_loops` makes those uses explicit.

mod atomics;
mod builder;
mod expand;
mod fields;
mod fold;
mod fold_float;
mod interface;
mod interpret;
mod lanes;
mod memory;
mod op;
mod parse;
mod text;
mod variables;
mod verify;
mod wide;

pub use builder::Builder;
pub use expand::{Wide, narrow};
pub use fold::evaluate;
pub use interface::{Argument, Interface, Source, Symbol};
pub use interpret::{Memory, Wave, interpret};
pub use lanes::Combine;
pub use memory::{
    Access, Address, Atomic, Elements, Fence, Image, ImageKind, Scope, Space, counters,
};
pub use op::{
    CLAMP, Class, Compare, DPP_ZERO_FILLS, EXACT, FLAT, Float, HIGH_HALF, LOW_HALF, NEGATE_ADDEND,
    NEGATE_PRODUCT, Op, STREAM_SUBTRACTS, export, float_compare,
};
pub use parse::parse;
pub use variables::{Label, Variable};
pub use verify::verify;

/// The most values in a shader.
pub const MAX_VALUES: usize = 2_000_000;
/// The most bytes of arrays in scratch memory, for each lane.
pub const MAX_PRIVATE_BYTES: usize = 128 << 10;

/// An instruction, and the value that it defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub u32);

impl Value {
    /// Any dword. It also stands for an operand that an instruction does not have.
    pub const UNDEF: Self = Self(0);
    pub const ZERO: Self = Self(1);
    pub const FALSE: Self = Self(2);
    pub const TRUE: Self = Self(3);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A count of dwords, or a boolean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type(pub u8);

impl Type {
    pub const VOID: Self = Self(0);
    pub const DWORD: Self = Self(1);
    pub const PAIR: Self = Self(2);
    pub const BOOL: Self = Self(u8::MAX);

    /// How many dwords or booleans it has.
    pub fn parts(self) -> u32 {
        if self == Self::BOOL { 1 } else { self.0.into() }
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    count: u16,
    first: u32,
    /// What it means is part of each [`Op`]'s description.
    pub imm: u32,
}

const _: () = assert!(size_of::<Inst>() == 12);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Region(pub u32);

impl Region {
    pub const ROOT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct RegionData {
    /// The instruction that opens it: an `If`, a `Block` or a `Loop`. A loop's arguments are the
    /// first values of its phis.
    pub opener: Value,
    /// The root is its own parent.
    pub parent: Region,
    pub unroll: Unroll,
    first_phi: u32,
    phi_count: u32,
}

/// What a loop's author asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unroll {
    IfSmall,
    Always,
    Never,
}

impl RegionData {
    pub fn phis(&self) -> impl ExactSizeIterator<Item = Value> + Clone + use<> {
        (self.first_phi..self.first_phi + self.phi_count).map(Value)
    }
}

#[derive(Default, Hash)]
pub struct Shader {
    insts: Vec<Inst>,
    operands: Vec<Value>,
    /// For each value, the bits that are zero in every lane.
    zeros: Vec<u32>,
    /// The program. Constants and phis are not in it.
    pub order: Vec<Value>,
    pub regions: Vec<RegionData>,
    pub accesses: Vec<Access>,
    pub images: Vec<Image>,
    /// The dwords in each array that has no home yet.
    pub arrays: Vec<u32>,
    pub elements: Vec<Elements>,
    pub interface: Interface,
}

impl std::ops::Index<Value> for Shader {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}

impl Shader {
    pub fn value_count(&self) -> usize {
        self.insts.len()
    }

    pub fn args(&self, value: Value) -> &[Value] {
        let inst = &self[value];
        &self.operands[inst.first as usize..][..usize::from(inst.count)]
    }

    pub fn args_mut(&mut self, value: Value) -> &mut [Value] {
        let inst = self[value];
        &mut self.operands[inst.first as usize..][..usize::from(inst.count)]
    }

    /// The arguments of `value` if it is an `op`.
    pub fn matches<const N: usize>(&self, value: Value, op: Op) -> Option<[Value; N]> {
        if self[value].op == op { self.args(value).try_into().ok() } else { None }
    }

    pub fn constant(&self, value: Value) -> Option<u32> {
        (self[value].op == Op::Const).then_some(self[value].imm)
    }

    pub fn known_wide(&self, [low, high]: Wide) -> Option<u64> {
        Some(u64::from(self.constant(high)?) << 32 | u64::from(self.constant(low)?))
    }

    /// An upper bound of a dword, which also has every bit that the dword can have.
    pub fn possible_bits(&self, value: Value) -> u32 {
        !self.zeros[value.index()]
    }

    pub fn region(&self, region: Region) -> &RegionData {
        &self.regions[region.index()]
    }

    pub fn is_loop(&self, region: Region) -> bool {
        self[self.region(region).opener].op == Op::Loop
    }

    pub fn jump_target(&self, value: Value) -> Option<Region> {
        (self[value].op == Op::Jump).then_some(Region(self[value].imm))
    }

    pub fn access(&self, value: Value) -> &Access {
        &self.accesses[self[value].imm as usize]
    }

    /// Whether an access is to a buffer, at an offset so large that adding to it may wrap around.
    pub fn may_wrap(&self, value: Value) -> bool {
        let offset = Address::from_args(self.args(value)).offset;
        self.access(value).space == Space::Buffer && self.possible_bits(offset) >= 1 << 31
    }

    pub fn image(&self, value: Value) -> &Image {
        &self.images[self[value].imm as usize]
    }

    /// Makes an instruction, without giving it a place in the program.
    pub fn create(&mut self, op: Op, ty: Type, args: &[Value], imm: u32) -> Value {
        let inst = self.make(op, ty, args, imm);
        self.insts.push(inst);
        self.zeros.push(if op == Op::Const { !imm } else { 0 });
        Value(self.insts.len() as u32 - 1)
    }

    /// Makes `value` the result of another instruction, which must compute the same.
    pub fn replace(&mut self, value: Value, op: Op, args: &[Value], imm: u32) {
        self.insts[value.index()] = self.make(op, self[value].ty, args, imm);
    }

    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.insts[value.index()].ty = ty;
    }

    pub fn set_imm(&mut self, value: Value, imm: u32) {
        self.insts[value.index()].imm = imm;
    }

    fn make(&mut self, op: Op, ty: Type, args: &[Value], imm: u32) -> Inst {
        let first = self.operands.len() as u32;
        self.operands.extend_from_slice(args);
        Inst { op, ty, count: args.len() as u16, first, imm }
    }

    fn clear(&mut self) {
        self.insts.clear();
        self.operands.clear();
        self.zeros.clear();
        self.order.clear();
        self.regions.clear();
        self.accesses.clear();
        self.images.clear();
        self.arrays.clear();
        self.elements.clear();
        self.interface = Interface::default();
        self.create(Op::Undef, Type::DWORD, &[], 0);
        self.create(Op::Const, Type::DWORD, &[], 0);
        self.create(Op::Const, Type::BOOL, &[], 0);
        self.create(Op::Const, Type::BOOL, &[], 1);
    }
}
