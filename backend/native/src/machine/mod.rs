//! Machine instructions, first on virtual registers and then on the GPU's own.
//!
//! Virtual registers may be written more than once and in parts, so their dwords are numbered one by
//! one. Operands follow a fixed order for each [`Format`]; any that come after those are read
//! without being encoded, such as the old value of a register that is only partly written.

mod encode;

use std::fmt;
use std::ops::Range;

pub use encode::{Encoded, encode};

use crate::target::Encoding;

macro_rules! opcodes {
    ($($format:ident { $($name:ident [$($number:literal)*])* })*) => {
        /// Some are reached only through [`Opcode::plus`].
        #[allow(non_camel_case_types, dead_code)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Opcode {
            $($($name,)*)*
        }

        pub(super) static TABLE: &[(Opcode, Format, [i16; 3])] =
            &[$($((Opcode::$name, Format::$format, [$($number),*]),)*)*];
    };
}

#[rustfmt::skip]
mod opcodes;
pub use opcodes::Opcode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    /// A branch's `imm` is its label.
    Sopp,
    /// Reads a base and an offset.
    Smem,
    /// VOP1, VOP2, VOPC or VOP3, whichever is the shortest that fits.
    Valu,
    Vop3p,
    Vintrp,
    Vinterp,
    LdsDirect,
    /// Reads an address and two data operands.
    Ds,
    /// Reads an address, a descriptor, a scalar offset and data.
    Buffer,
    TypedBuffer,
    /// Reads an address, a scalar base and data.
    Flat,
    /// Reads an image, a sampler, data and the address.
    Image,
    Sample,
    Export,
    /// - `label` starts a block, and `edge` says that lanes go from here to a label.
    /// - `copy` becomes a move or nothing. With `imm` 1, both sides hold one value for good.
    /// - `define` and `keep_alive` only start and lengthen a register's life.
    /// - `drain` waits for the `ir::counters` in `imm`.
    Pseudo,
}

impl Format {
    pub fn is_scalar_alu(self) -> bool {
        matches!(self, Self::Sop1 | Self::Sop2 | Self::Sopc | Self::Sopk)
    }

    pub fn is_vector_alu(self) -> bool {
        matches!(self, Self::Valu | Self::Vop3p | Self::Vintrp | Self::Vinterp)
    }

    pub fn is_vector_memory(self) -> bool {
        matches!(self, Self::Buffer | Self::TypedBuffer | Self::Flat | Self::Image | Self::Sample)
    }
}

impl Opcode {
    pub fn format(self) -> Format {
        opcodes::TABLE[self as usize].1
    }

    pub fn number(self, encoding: Encoding) -> Option<u32> {
        opcodes::TABLE[self as usize].2[encoding as usize].try_into().ok()
    }

    /// A later member of the same family in the table.
    pub fn plus(self, steps: usize) -> Self {
        opcodes::TABLE[self as usize + steps].0
    }

    pub fn is_branch(self) -> bool {
        (Self::s_branch..=Self::s_cbranch_execnz).contains(&self)
    }

    pub fn falls_through(self) -> bool {
        !matches!(self, Self::s_branch | Self::s_endpgm)
    }
}

/// Register numbers, as gfx10 encodes them in a source operand.
pub mod register {
    pub const SGPR_COUNT: u16 = 106;
    pub const VCC: u16 = 106;
    pub const FIRST_TRAP: u16 = 108;
    pub const M0: u16 = 124;
    pub const NULL: u16 = 125;
    pub const EXEC: u16 = 126;
    pub const FIRST_VGPR: u16 = 256;
}

/// The bits of [`Inst::flags`].
pub mod flags {
    /// ALU: one bit for each source from here up.
    pub const NEGATE: u32 = 1;
    pub const ABSOLUTE: u32 = 1 << 3;
    pub const SELECT: u32 = 1 << 6;
    pub const SELECT_HIGH: u32 = 1 << 9;
    pub const CLAMP: u32 = 1 << 12;
    /// ALU: the short encodings cannot reach every register.
    pub const LONG: u32 = 1 << 13;
    /// ALU: `imm` is the DPP word.
    pub const DPP: u32 = 1 << 14;
    pub const DPP8: u32 = 1 << 15;

    /// Memory: the cache policy is in the lowest bits.
    pub const POLICY: u32 = 31;
    pub const OFFSET: u32 = 1 << 5;
    pub const INDEX: u32 = 1 << 6;
    pub const GDS: u32 = 1 << 7;
    pub const SCRATCH: u32 = 1 << 8;
    pub const GLOBAL: u32 = 1 << 9;
    pub const UNNORMALIZED: u32 = 1 << 10;
    pub const HALF_ADDRESS: u32 = 1 << 11;
    pub const HALF_DATA: u32 = 1 << 12;
    pub const SPARSE: u32 = 1 << 13;
    /// Memory: a typed buffer's format, or an image's dimension, starts at this bit.
    pub const LAYOUT_SHIFT: u32 = 16;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operand {
    #[default]
    None,
    Virtual {
        dword: u32,
        width: u8,
    },
    Register {
        number: u16,
        width: u8,
    },
    /// A constant that has its own source code.
    Inline(u8),
    Literal(u32),
    /// A literal that a relocation fills, numbered as in `ir::Op::Symbol`.
    Symbol(u32),
}

const _: () = assert!(size_of::<Operand>() == 8);

impl Operand {
    pub const ZERO: Self = Self::Inline(128);
    pub const ONES: Self = Self::Inline(193);
    pub const M0: Self = Self::Register { number: register::M0, width: 1 };

    pub fn constant(bits: u32) -> Self {
        const FLOATS: [f32; 8] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0];
        match bits as i32 {
            value @ 0..=64 => Self::Inline(128 + value as u8),
            value @ -16..0 => Self::Inline((192 - value) as u8),
            _ => (240..)
                .zip(FLOATS)
                .find(|entry| entry.1.to_bits() == bits)
                .map_or(Self::Literal(bits), |entry| Self::Inline(entry.0)),
        }
    }

    /// A constant for an instruction that reads a 16-bit float.
    pub fn half(bits: u32) -> Self {
        const HALVES: [u32; 8] = [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400];
        match bits & 0xffff {
            0 => Self::ZERO,
            bits => (240..)
                .zip(HALVES)
                .find(|entry| entry.1 == bits)
                .map_or(Self::Literal(bits), |entry| Self::Inline(entry.0)),
        }
    }

    pub fn width(self) -> u8 {
        match self {
            Self::Virtual { width, .. } | Self::Register { width, .. } => width,
            _ => 1,
        }
    }

    pub fn part(self, offset: u8, width: u8) -> Self {
        match self {
            Self::Virtual { dword, .. } => {
                Self::Virtual { dword: dword + u32::from(offset), width }
            }
            Self::Register { number, .. } => {
                Self::Register { number: number + u16::from(offset), width }
            }
            constant => constant,
        }
    }

    pub fn is_literal(self) -> bool {
        matches!(self, Self::Literal(_) | Self::Symbol(_))
    }

    pub fn dwords(self) -> Range<usize> {
        match self {
            Self::Virtual { dword, width } => dword as usize..dword as usize + usize::from(width),
            _ => 0..0,
        }
    }

    pub fn registers(self) -> Range<u16> {
        match self {
            Self::Register { number, width } => number..number + u16::from(width),
            _ => 0..0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub opcode: Opcode,
    def_count: u8,
    use_count: u8,
    first: u32,
    pub imm: u32,
    pub flags: u32,
}

const _: () = assert!(size_of::<Inst>() == 16);

impl Inst {
    /// An instruction without operands.
    pub fn bare(opcode: Opcode, imm: u32) -> Self {
        Self { opcode, def_count: 0, use_count: 0, first: 0, imm, flags: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bank {
    Scalar,
    /// A VGPR whose inactive lanes belong to other values.
    Vector,
    /// A VGPR that is written in inactive lanes too, so it shares with its own kind only.
    WholeWave,
}

#[derive(Clone, Copy, Debug)]
pub struct VirtualRegister {
    pub first_dword: u32,
    pub width: u8,
    pub bank: Bank,
    pub fixed: Option<u16>,
    /// In VCC it allows the short encodings.
    pub prefers_vcc: bool,
    pub may_spill: bool,
    /// Its inactive lanes are read, so no other arm of an `If` may use them meanwhile.
    pub is_read_across_lanes: bool,
}

#[derive(Clone, Default)]
pub struct Code {
    pub insts: Vec<Inst>,
    operands: Vec<Operand>,
    pub registers: Vec<VirtualRegister>,
    /// The register that each virtual dword belongs to.
    pub owners: Vec<u32>,
    pub label_count: u32,
}

impl Code {
    pub fn clear(&mut self) {
        self.insts.clear();
        self.operands.clear();
        self.registers.clear();
        self.owners.clear();
        self.label_count = 0;
    }

    pub fn new_register(&mut self, bank: Bank, width: u8) -> Operand {
        let dword = self.owners.len() as u32;
        self.owners.extend(std::iter::repeat_n(self.registers.len() as u32, width.into()));
        self.registers.push(VirtualRegister {
            first_dword: dword,
            width,
            bank,
            fixed: None,
            prefers_vcc: false,
            is_read_across_lanes: false,
            may_spill: bank != Bank::WholeWave,
        });
        Operand::Virtual { dword, width }
    }

    pub fn new_label(&mut self) -> u32 {
        self.label_count += 1;
        self.label_count - 1
    }

    /// The virtual register that an operand is part of, and where in it the operand starts.
    pub fn owner(&self, operand: Operand) -> Option<(usize, u8)> {
        let Operand::Virtual { dword, .. } = operand else { return None };
        let owner = self.owners[dword as usize] as usize;
        Some((owner, (dword - self.registers[owner].first_dword) as u8))
    }

    pub fn register_mut(&mut self, operand: Operand) -> &mut VirtualRegister {
        &mut self.registers[self.owners[operand.dwords().start] as usize]
    }

    pub fn is_vector(&self, operand: Operand) -> bool {
        match self.owner(operand) {
            Some((owner, _)) => self.registers[owner].bank != Bank::Scalar,
            None => operand.registers().start >= register::FIRST_VGPR,
        }
    }

    /// Makes an instruction without placing it.
    pub fn make(&mut self, opcode: Opcode, defs: &[Operand], uses: &[Operand]) -> Inst {
        let first = self.operands.len() as u32;
        self.operands.extend_from_slice(defs);
        self.operands.extend_from_slice(uses);
        Inst {
            def_count: defs.len() as u8,
            use_count: uses.len() as u8,
            first,
            ..Inst::bare(opcode, 0)
        }
    }

    pub fn push(&mut self, opcode: Opcode, defs: &[Operand], uses: &[Operand]) -> &mut Inst {
        let inst = self.make(opcode, defs, uses);
        self.insts.push_mut(inst)
    }

    /// Whether an instruction of a later copy of this code had been made when the copy was taken.
    pub fn has_operands_of(&self, inst: &Inst) -> bool {
        inst.first as usize + usize::from(inst.def_count + inst.use_count) <= self.operands.len()
    }

    pub fn defs(&self, inst: &Inst) -> &[Operand] {
        &self.operands[inst.first as usize..][..inst.def_count.into()]
    }

    pub fn uses(&self, inst: &Inst) -> &[Operand] {
        &self.operands[inst.first as usize + usize::from(inst.def_count)..][..inst.use_count.into()]
    }

    /// What it writes, then what it reads.
    pub fn operands_mut(&mut self, inst: &Inst) -> &mut [Operand] {
        &mut self.operands[inst.first as usize..][..usize::from(inst.def_count + inst.use_count)]
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let write = |f: &mut fmt::Formatter<'_>, operand: &Operand| match *operand {
            Operand::None => write!(f, " _"),
            Operand::Virtual { dword, width } => {
                write!(f, " %{}{dword}:{width}", if self.is_vector(*operand) { 'v' } else { 's' })
            }
            Operand::Register { number: number @ register::FIRST_VGPR.., width } => {
                write!(f, " v{}:{width}", number - register::FIRST_VGPR)
            }
            Operand::Register { number, width } => write!(f, " s{number}:{width}"),
            constant => write!(f, " {constant:x?}"),
        };
        self.insts.iter().try_for_each(|inst| {
            write!(f, "{:?}", inst.opcode)?;
            self.defs(inst).iter().try_for_each(|def| write(f, def))?;
            f.write_str(" <-")?;
            self.uses(inst).iter().try_for_each(|used| write(f, used))?;
            writeln!(f, " #{:#x} {:#x}", inst.imm, inst.flags)
        })
    }
}
