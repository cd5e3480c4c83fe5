//! Turns instructions on physical registers into words.

use super::register::{FIRST_VGPR, M0, NULL, VCC};
use super::{Code, Format, Inst, Opcode, Operand, flags};
use crate::ir::export::VALID_MASK;
use crate::target::{Encoding, Target};
use crate::{Result, lacks};

#[derive(Clone, Default)]
pub struct Encoded {
    pub words: Vec<u32>,
    /// The index of each word that a relocation fills, and the number of its `Operand::Symbol`.
    pub symbol_uses: Vec<(usize, u32)>,
    pub instructions: u32,
}

/// Where the short encodings' opcodes lie among those of VOP3.
const VOP2: u32 = 0x100;
const VOP1: u32 = 0x180;
const VOP3_ONLY: u32 = 0x200;
/// Source codes that say that the real source is in a second word.
const DPP_SOURCE: u32 = 0xfa;
const DPP8_SOURCE: u32 = 0xe9;

struct Encoder<'a> {
    encoding: Encoding,
    out: &'a mut Encoded,
    inst: Inst,
    defs: &'a [Operand],
    uses: &'a [Operand],
}

pub fn encode(code: &Code, target: &Target, out: &mut Encoded) -> Result<()> {
    out.words.clear();
    out.symbol_uses.clear();
    out.instructions = 0;
    let (mut labels, mut branches) = (vec![0; code.label_count as usize], Vec::new());
    for inst in &code.insts {
        if inst.opcode == Opcode::label {
            labels[inst.imm as usize] = out.words.len();
            continue;
        } else if inst.opcode.is_branch() {
            branches.push((out.words.len(), inst.imm));
        }
        let Some(number) = inst.opcode.number(target.encoding) else {
            return Err(lacks(format_args!("a stand-in for {:?} on {}", inst.opcode, target.gpu)));
        };
        out.instructions += 1;
        let (defs, uses) = (code.defs(inst), code.uses(inst));
        Encoder { encoding: target.encoding, out, inst: *inst, defs, uses }.encode(number);
    }
    for (at, label) in branches {
        let distance = i16::try_from(labels[label as usize] as isize - at as isize - 1);
        let distance =
            distance.map_err(|_| lacks("room for the relays of this many long branches"))?;
        out.words[at] = out.words[at] & !0xffff | u32::from(distance as u16);
    }
    Ok(())
}

fn is_vgpr(operand: Operand) -> bool {
    operand.registers().start >= FIRST_VGPR
}

/// The number of a VGPR in a field of eight bits.
fn vgpr(operand: Operand) -> u32 {
    u32::from(operand.registers().start) & 255
}

/// The instruction that gives the same result with the first two sources exchanged.
fn exchanged(opcode: Opcode) -> Option<Opcode> {
    use Opcode::*;
    Some(match opcode {
        v_add_nc_u32 | v_and_b32 | v_or_b32 | v_xor_b32 | v_mul_u32_u24 | v_min_i32 | v_max_i32 => {
            opcode
        }
        v_min_u32 | v_max_u32 | v_add_f32 | v_mul_f32 | v_min_f32 | v_max_f32 | v_fmac_f32 => {
            opcode
        }
        v_mul_dx9_zero_f32 => opcode,
        v_sub_nc_u32 => v_subrev_nc_u32,
        v_sub_f32 => v_subrev_f32,
        _ => return None,
    })
}

impl Encoder<'_> {
    fn def(&self, index: usize) -> Operand {
        self.defs.get(index).copied().unwrap_or_default()
    }

    fn used(&self, index: usize) -> Operand {
        self.uses.get(index).copied().unwrap_or_default()
    }

    fn flag(&self, flag: u32) -> u32 {
        u32::from(self.inst.flags & flag != 0)
    }

    /// The three bits, one for each source, that start at `flag`.
    fn per_source(&self, flag: u32) -> u32 {
        (self.inst.flags / flag) & 7
    }

    /// The code of a source or of a scalar destination. An absent one is the null register.
    fn code(&self, operand: Operand) -> u32 {
        let number = match operand {
            Operand::Register { number, .. } => number,
            Operand::Inline(code) => code.into(),
            Operand::Literal(_) | Operand::Symbol(_) => 255,
            Operand::None => NULL,
            Operand::Virtual { .. } => unreachable!("registers are allocated"),
        };
        let has_moved = self.encoding != Encoding::Gfx10 && matches!(number, M0 | NULL);
        u32::from(number) ^ u32::from(has_moved)
    }

    fn sources(&self) -> u32 {
        (0..)
            .zip(self.uses.iter().take(3))
            .map(|(index, &source)| self.code(source) << (9 * index))
            .sum()
    }

    fn push(&mut self, words: &[u32]) {
        self.out.words.extend_from_slice(words);
    }

    fn encode(&mut self, op: u32) {
        let (imm, def) = (self.inst.imm, self.def(0));
        let [first, second] = [0, 1].map(|index| self.code(self.used(index)));
        match self.inst.opcode.format() {
            Format::Sop1 => {
                let def = if self.defs.is_empty() { 0 } else { self.code(def) };
                self.push(&[0xbe80_0000 | def << 16 | op << 8 | first]);
            }
            Format::Sop2 => {
                self.push(&[0x8000_0000 | op << 23 | self.code(def) << 16 | second << 8 | first])
            }
            Format::Sopc => self.push(&[0xbf00_0000 | op << 16 | second << 8 | first]),
            Format::Sopk => {
                self.push(&[0xb000_0000 | op << 23 | self.code(def) << 16 | imm & 0xffff])
            }
            Format::Sopp => self.push(&[0xbf80_0000 | op << 16 | imm & 0xffff]),
            Format::Smem if self.uses.is_empty() => {
                self.push(&[0xf400_0000 | op << 18 | self.code(def) << 6, 0])
            }
            Format::Smem => {
                let op = op << if self.encoding == Encoding::Gfx12 { 13 } else { 18 };
                self.push(&[
                    0xf400_0000 | op | self.code(def) << 6 | first >> 1,
                    second << 25 | imm,
                ]);
            }
            Format::Valu => self.vector_alu(op),
            Format::Vop3p => {
                let high = self.per_source(flags::SELECT_HIGH);
                let modifiers = self.flag(flags::CLAMP) << 15
                    | (high >> 2) << 14
                    | self.per_source(flags::SELECT) << 11
                    | self.per_source(flags::ABSOLUTE) << 8;
                let second =
                    self.per_source(flags::NEGATE) << 29 | (high & 3) << 27 | self.sources();
                self.push(&[0xcc00_0000 | op << 16 | modifiers | vgpr(def), second]);
            }
            Format::Vintrp if op >= VOP3_ONLY => {
                let attribute = self.flag(flags::SELECT) << 8 | (imm & 3) << 6 | imm >> 2 & 63;
                let sum = if is_vgpr(self.used(2)) { self.code(self.used(2)) } else { 0 };
                self.push(&[
                    0xd400_0000 | op << 16 | vgpr(def),
                    sum << 18 | first << 9 | attribute,
                ]);
            }
            Format::Vintrp => {
                let source = if is_vgpr(self.used(0)) { vgpr(self.used(0)) } else { imm >> 8 };
                self.push(&[0xc800_0000 | vgpr(def) << 18 | op << 16 | (imm & 255) << 8 | source]);
            }
            Format::Vinterp => {
                let modifiers = self.per_source(flags::SELECT) << 11 | imm << 8;
                self.push(&[0xcd00_0000 | op << 16 | modifiers | vgpr(def), self.sources()])
            }
            // The hazard pass puts the fields that wait in `flags`, where they belong.
            Format::LdsDirect => {
                self.push(&[0xce00_0000 | op << 20 | self.inst.flags | imm << 8 | vgpr(def)])
            }
            Format::Ds => {
                let fields = [self.used(0), self.used(1), self.used(2), def]
                    .map(|operand| vgpr(operand) as u8);
                let first = 0xd800_0000 | op << 18 | self.flag(flags::GDS) << 17 | imm;
                self.push(&[first, u32::from_le_bytes(fields)]);
            }
            Format::Buffer | Format::TypedBuffer => self.buffer(op),
            Format::Flat => self.flat(op),
            Format::Image | Format::Sample => self.image(op),
            Format::Export => {
                let imm = if self.encoding == Encoding::Gfx10 { imm } else { imm & !VALID_MASK };
                let data = [0, 1, 2, 3].map(|index| vgpr(self.used(index)) as u8);
                self.push(&[0xf800_0000 | imm, u32::from_le_bytes(data)]);
            }
            Format::Pseudo => unreachable!("{:?} is gone by now", self.inst.opcode),
        }
        match self.uses.iter().find(|source| source.is_literal()) {
            Some(&Operand::Literal(bits)) => self.push(&[bits]),
            Some(&Operand::Symbol(symbol)) => {
                self.out.symbol_uses.push((self.out.words.len(), symbol));
                self.push(&[0]);
            }
            _ => {}
        }
    }

    fn vector_alu(&mut self, op: u32) {
        let def = self.code(self.def(0)) & 255;
        if self.flag(flags::DPP | flags::DPP8) == 1 {
            let source = if self.flag(flags::DPP) == 1 { DPP_SOURCE } else { DPP8_SOURCE };
            let rest = if op < VOP1 {
                (op - VOP2) << 25 | vgpr(self.used(1)) << 9
            } else {
                0x7e00_0000 | (op - VOP1) << 9
            };
            let first = rest | def << 17 | source;
            return self.push(&[first, self.inst.imm | vgpr(self.used(0))]);
        } else if let Some(word) = self.short_form(def) {
            return self.push(&[word]);
        }
        let modifiers = match self.defs {
            [_, carry] => self.code(*carry) << 8,
            _ => self.per_source(flags::SELECT) << 11 | self.per_source(flags::ABSOLUTE) << 8,
        };
        let sources = match self.inst.opcode {
            Opcode::v_writelane_b32 => self.sources() & 0x3_ffff,
            _ => self.sources(),
        };
        let first = 0xd400_0000 | op << 16 | self.flag(flags::CLAMP) << 15 | modifiers | def;
        self.push(&[first, self.per_source(flags::NEGATE) << 29 | sources]);
    }

    fn short_form(&self, def: u32) -> Option<u32> {
        let is_vcc = |operand: Operand| operand.registers().start == VCC;
        let (mut opcode, [mut a, mut b, c]) =
            (self.inst.opcode, [0, 1, 2].map(|index| self.used(index)));
        if opcode == Opcode::v_fma_f32 && c == self.def(0) {
            opcode = Opcode::v_fmac_f32;
        } else if c != Operand::None && !is_vcc(c) {
            return None;
        }
        if self.inst.flags != 0 || self.defs.get(1).is_some_and(|&carry| !is_vcc(carry)) {
            return None;
        }
        if !is_vgpr(b)
            && let Some(other) = exchanged(opcode)
        {
            (opcode, a, b) = (other, b, a);
        }
        match opcode.number(self.encoding)? {
            op @ ..VOP2 if is_vgpr(b) && is_vcc(self.def(0)) => {
                Some(0x7c00_0000 | op << 17 | vgpr(b) << 9 | self.code(a))
            }
            op @ VOP2..0x140 if is_vgpr(b) => {
                Some((op - VOP2) << 25 | def << 17 | vgpr(b) << 9 | self.code(a))
            }
            op @ VOP1..VOP3_ONLY => Some(0x7e00_0000 | def << 17 | (op - VOP1) << 9 | self.code(a)),
            _ => None,
        }
    }

    /// `glc`, `slc` and `dlc`.
    fn cache_bits(&self) -> [u32; 3] {
        [1, 2, 4].map(|bit| self.flag(bit))
    }

    /// The scope and the temporal hint, in their place.
    fn scoped_policy(&self) -> u32 {
        let policy = self.inst.flags & flags::POLICY;
        (policy & 7) << 20 | (policy >> 3) << 18
    }

    /// The register that a buffer or image instruction reads its data from or writes it to.
    fn data(&self, index: usize) -> u32 {
        vgpr(self.defs.first().copied().unwrap_or(self.used(index)))
    }

    fn buffer(&mut self, op: u32) {
        let (address, data, offset) = (vgpr(self.used(0)), self.data(3), self.inst.imm);
        let descriptor = u32::from(self.used(1).registers().start);
        let scalar = if self.uses.is_empty() { 0 } else { self.code(self.used(2)) };
        let modes = self.flag(flags::INDEX) << 1 | self.flag(flags::OFFSET);
        let ([glc, slc, dlc], format) = (self.cache_bits(), self.inst.flags >> flags::LAYOUT_SHIFT);
        let is_typed = self.inst.opcode.format() == Format::TypedBuffer;
        let sparse = self.flag(flags::SPARSE);
        let second = scalar << 24 | descriptor >> 2 << 16 | data << 8 | address;
        match self.encoding {
            Encoding::Gfx10 => {
                let (first, high) = match is_typed {
                    true => (0xe800_0000 | format << 19 | (op & 7) << 16, op >> 3),
                    false => (0xe000_0000 | op << 18, 0),
                };
                self.push(&[
                    first | dlc << 15 | glc << 14 | modes << 12 | offset,
                    second | sparse << 23 | slc << 22 | high << 21,
                ]);
            }
            Encoding::Gfx11 => {
                let first = if is_typed {
                    0xe800_0000 | format << 19 | op << 15
                } else {
                    0xe000_0000 | op << 18
                };
                self.push(&[
                    first | glc << 14 | dlc << 13 | slc << 12 | offset,
                    second | modes << 22 | sparse << 21,
                ]);
            }
            Encoding::Gfx12 => {
                let second = modes << 30
                    | format.max(1) << 23
                    | self.scoped_policy()
                    | descriptor << 9
                    | data;
                self.push(&[
                    0xc400_0000 | sparse << 22 | op << 14 | scalar,
                    second,
                    offset << 8 | address,
                ]);
            }
        }
    }

    fn flat(&mut self, op: u32) {
        let [address, data, def] = [self.used(0), self.used(2), self.def(0)].map(vgpr);
        let (base, offset, [glc, slc, dlc]) =
            (self.code(self.used(1)), self.inst.imm, self.cache_bits());
        let segment = self.flag(flags::GLOBAL) << 1 | self.flag(flags::SCRATCH);
        let has_lane_offset = self.flag(flags::SCRATCH) & u32::from(is_vgpr(self.used(0)));
        let second = def << 24 | base << 16 | data << 8 | address;
        match self.encoding {
            Encoding::Gfx10 => {
                self.push(&[
                    0xdc00_0000
                        | op << 18
                        | slc << 17
                        | glc << 16
                        | segment << 14
                        | dlc << 12
                        | offset,
                    second,
                ]);
            }
            Encoding::Gfx11 => {
                let first =
                    0xdc00_0000 | op << 18 | segment << 16 | slc << 15 | glc << 14 | dlc << 13;
                self.push(&[first | offset, second | has_lane_offset << 23]);
            }
            Encoding::Gfx12 => {
                let second = data << 23 | self.scoped_policy() | has_lane_offset << 17 | def;
                self.push(&[
                    0xec00_0000 | segment << 24 | op << 14 | base,
                    second,
                    offset << 8 | address,
                ]);
            }
        }
    }

    fn image(&mut self, op: u32) {
        let [image, sampler] = [0, 1].map(|index| u32::from(self.used(index).registers().start));
        let (data, mask, dimension) =
            (self.data(2), self.inst.imm, self.inst.flags >> flags::LAYOUT_SHIFT);
        let [unnormalized, a16, d16] = [flags::UNNORMALIZED, flags::HALF_ADDRESS, flags::HALF_DATA]
            .map(|flag| self.flag(flag));
        let ([glc, slc, dlc], address) = (self.cache_bits(), &self.uses[3..]);
        let sparse = self.flag(flags::SPARSE);
        let four = |from: usize| {
            u32::from_le_bytes([0, 1, 2, 3].map(|index| vgpr(self.used(3 + from + index)) as u8))
        };
        let is_one_run =
            address.windows(2).all(|pair| pair[0].registers().end == pair[1].registers().start);
        let extra = if is_one_run { 0 } else { (address.len() - 1).div_ceil(4) };
        let extra_words = [four(1), four(5), four(9)];
        let second = image >> 2 << 16 | data << 8 | vgpr(address[0]);
        let first = match self.encoding {
            Encoding::Gfx10 => {
                let policy = slc << 25 | glc << 13 | dlc << 7;
                let first = (op & 127) << 18
                    | sparse << 16
                    | unnormalized << 12
                    | mask << 8
                    | dimension << 3
                    | (extra as u32) << 1
                    | op >> 7;
                [0xf000_0000 | first | policy, d16 << 31 | a16 << 30 | sampler >> 2 << 21 | second]
            }
            Encoding::Gfx11 => {
                let policy = glc << 14 | dlc << 13 | slc << 12;
                let first = op << 18
                    | d16 << 17
                    | a16 << 16
                    | mask << 8
                    | unnormalized << 7
                    | dimension << 2;
                [
                    0xf000_0000 | first | policy | extra as u32,
                    sampler >> 2 << 26 | sparse << 21 | second,
                ]
            }
            Encoding::Gfx12 => {
                let (start, last) = match self.inst.opcode.format() {
                    Format::Sample => {
                        (0xe400_0000 | unnormalized << 13 | sparse << 3, sampler << 23)
                    }
                    _ => (0xd000_0000, vgpr(self.used(7)) << 24 | sparse << 23),
                };
                let first = start | mask << 22 | op << 14 | a16 << 6 | d16 << 5 | dimension;
                return self.push(&[
                    first,
                    last | self.scoped_policy() | image << 9 | data,
                    four(0),
                ]);
            }
        };
        self.push(&first);
        self.push(&extra_words[..extra]);
    }
}
