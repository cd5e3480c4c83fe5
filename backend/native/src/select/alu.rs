//! Arithmetic, on the scalar unit where `Uniformity` says so.

use super::Selector;
use super::opcodes::{float_opcode, integer_opcode, scalar_opcode};
use crate::ir::{
    CLAMP, Compare, DPP_ZERO_FILLS, Float, NEGATE_ADDEND, NEGATE_PRODUCT, Op, Type, Value,
    float_compare,
};
use crate::machine::Opcode::{self, *};
use crate::machine::{Operand, flags};
use crate::passes::Place;
use crate::{Result, lacks};

impl Selector<'_> {
    pub(super) fn alu(&mut self, value: Value) -> Result<Operand> {
        let (inst, args) = (self.shader[value], self.shader.args(value));
        Ok(match (inst.op, args) {
            (Op::Extract, &[tuple]) => self.operand(tuple).part(inst.imm as u8, inst.ty.0),
            (Op::FNeg | Op::FAbs | Op::Not | Op::ToSingle, _) => self.materialize(value),
            (Op::And | Op::Or | Op::Xor, &[a, b]) if inst.ty == Type::BOOL => {
                self.boolean(inst.op, a, b)
            }
            (Op::ICmp | Op::FCmp, &[a, b]) => self.compare(value, a, b),
            (Op::FirstLanes, &[counts]) => {
                // The instruction takes a field's width from bit 16 up, and its start from bit 0.
                let (counts, field, mask) =
                    (self.scalar(counts), self.new_scalar(1), self.new_scalar(2));
                self.scalar_op(s_lshl_b32, field, &[counts, Operand::constant(16 - inst.imm)]);
                self.scalar_op(s_bfe_u64, mask, &[Operand::ONES, field]);
                mask.part(0, self.target.mask_width())
            }
            (Op::Add64 | Op::Sub64, _) => self.wide_sum(value),
            _ if self.place(value) == Place::Scalar && inst.imm & CLAMP == 0 => {
                self.scalar_alu(value)
            }
            _ => self.vector_alu(value)?,
        })
    }

    /// Gives a register to a value that most users can do without.
    pub(super) fn materialize(&mut self, value: Value) -> Operand {
        let (inst, arg) = (self.shader[value], self.shader.args(value)[0]);
        match inst.op {
            Op::ICmp => {
                self.test(value);
                self.new_mask_op(s_cselect_b32, &[Operand::ONES, Operand::ZERO])
            }
            Op::Not => {
                let mask = self.operand(arg);
                self.new_mask_op(s_not_b32, &[mask])
            }
            Op::ToSingle => {
                let opcode =
                    if Float::of(inst.imm) == Float::Half { v_cvt_f32_f16 } else { v_cvt_f32_f64 };
                self.float_alu(value, opcode)
            }
            Op::FNeg | Op::FAbs => {
                let (source, home, top) = (self.operand(arg), self.new_home(value), inst.ty.0 - 1);
                let sign = if Float::of(inst.imm) == Float::Half { 1 << 15 } else { 1 << 31 };
                let (scalar, vector, bits) = if inst.op == Op::FNeg {
                    (s_xor_b32, v_xor_b32, sign)
                } else {
                    (s_and_b32, v_and_b32, !sign)
                };
                let uses = [Operand::constant(bits), source.part(top, 1)];
                self.copy(home.part(0, top), source.part(0, top));
                if self.code.is_vector(home) {
                    self.vector_op(vector, &[home.part(top, 1)], &uses);
                } else {
                    self.scalar_op(scalar, home.part(top, 1), &uses);
                }
                home
            }
            op => unreachable!("the {op:?} has no register yet"),
        }
    }

    fn boolean(&mut self, op: Op, a: Value, b: Value) -> Operand {
        let (a, b) = if self.shader[a].op == Op::Not { (b, a) } else { (a, b) };
        let (opcode, b) = match (op, self.shader.matches(b, Op::Not)) {
            (Op::And, Some([b])) => (s_and_not1_b32, b),
            (Op::Or, Some([b])) => (s_or_not1_b32, b),
            _ => (scalar_opcode(op), b),
        };
        let uses = [self.operand(a), self.operand(b)];
        self.new_mask_op(opcode, &uses)
    }

    fn compare(&mut self, value: Value, a: Value, b: Value) -> Operand {
        let (inst, mask) = (self.shader[value], self.new_condition());
        // The short encoding takes a VGPR as its second source.
        let swaps = self.place(b) == Place::Scalar;
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        if inst.op == Op::ICmp {
            let compare =
                if swaps { Compare::of(inst.imm).swapped() } else { Compare::of(inst.imm) };
            let uses = [self.source(a), self.source(b)];
            self.vector_op(v_cmp_eq_u32.plus(compare as usize), &[mask], &uses);
            return mask;
        }
        const CONDITIONS: usize = 14;
        let (format, imm) =
            (Float::of(inst.imm), if swaps { float_compare::swapped(inst.imm) } else { inst.imm });
        let opcode = v_cmp_lt_f32.plus(format as usize * CONDITIONS + (imm >> 8) as usize - 1);
        let [(a, first), (b, second)] = [a, b].map(|arg| self.float_source(arg, format));
        self.vector_op(opcode, &[mask], &[a, b]).flags = first | second << 1 | encoding_for(format);
        mask
    }

    fn wide_sum(&mut self, value: Value) -> Operand {
        let (args, home) = (self.shader.args(value), self.new_home(value));
        let [a, a_high, b, b_high] = [0, 1, 2, 3].map(|index| self.source(args[index]));
        let (low, high, step) =
            (home.part(0, 1), home.part(1, 1), 2 * usize::from(self.shader[value].op == Op::Sub64));
        if self.place(value) == Place::Scalar {
            self.scalar_op(s_add_u32.plus(step), low, &[a, b]);
            self.scalar_op(s_addc_u32.plus(step), high, &[a_high, b_high]);
        } else {
            let carry = self.new_condition();
            self.vector_op(v_add_co_u32.plus(step), &[low, carry], &[a, b]);
            self.vector_op(
                v_add_co_ci_u32.plus(step),
                &[high, Operand::None],
                &[a_high, b_high, carry],
            );
        }
        home
    }

    fn scalar_alu(&mut self, value: Value) -> Operand {
        let (op, args, home) =
            (self.shader[value].op, self.shader.args(value), self.new_home(value));
        match (op, args) {
            (Op::Select, &[condition, a, b]) => {
                let uses = [self.scalar(a), self.scalar(b)];
                self.test(condition);
                self.scalar_op(s_cselect_b32, home, &uses);
            }
            (Op::UBfe | Op::SBfe, &[a, offset, width]) => {
                let field = (self.shader[offset].imm % 32) | (self.shader[width].imm % 32) << 16;
                let uses = [self.scalar(a), Operand::constant(field)];
                self.scalar_op(if op == Op::UBfe { s_bfe_u32 } else { s_bfe_i32 }, home, &uses);
            }
            _ => {
                let uses = [0, 1]
                    .map(|index| args.get(index).map_or(Operand::None, |&arg| self.scalar(arg)));
                self.scalar_op(scalar_opcode(op), home, &uses[..args.len()]);
            }
        }
        home
    }

    fn vector_alu(&mut self, value: Value) -> Result<Operand> {
        let (inst, args) = (self.shader[value], self.shader.args(value));
        if let Some(home) = self.fused_with_dpp(value).or_else(|| self.fused_with_unpacking(value))
        {
            return Ok(home);
        } else if let Some(opcode) = float_opcode(inst.op, Float::of(inst.imm)) {
            return Ok(self.float_alu(value, opcode));
        }
        let home = self.new_vector(inst.ty.0);
        let clamp = if inst.imm & CLAMP != 0 { flags::CLAMP } else { 0 };
        if let (Op::Select, &[condition, a, b]) = (inst.op, args) {
            let [(b, first), (a, second)] = [b, a].map(|arg| self.float_source(arg, Float::Single));
            let uses = [b, a, self.mask(condition)];
            self.vector_op(v_cndmask_b32, &[home], &uses).flags = first | second << 1;
            return Ok(home);
        } else if inst.op == Op::FmaMixed {
            self.mixed_fma(home, args, clamp | negations(inst.imm));
            return Ok(home);
        }
        let [a, b, c] =
            [0, 1, 2].map(|index| args.get(index).map_or(Operand::None, |&arg| self.source(arg)));
        let packed = (7 * flags::SELECT_HIGH) | clamp;
        let is_small = |arg: &Value| self.shader.possible_bits(*arg) < 1 << 24;
        let (opcode, uses, flags): (_, &[_], _) = match inst.op {
            Op::IMul if args.iter().all(is_small) => (v_mul_u32_u24, &[a, b], 0),
            Op::Shl => (v_lshlrev_b32, &[b, a], 0),
            Op::LShr => (v_lshrrev_b32, &[b, a], 0),
            Op::AShr => (v_ashrrev_i32, &[b, a], 0),
            Op::Shl64 => (v_lshlrev_b64, &[b, a], 0),
            Op::LShr64 => (v_lshrrev_b64, &[b, a], 0),
            Op::AShr64 => (v_ashrrev_i64, &[b, a], 0),
            Op::BitCount => (v_bcnt_u32_b32, &[a, Operand::ZERO], 0),
            Op::Pack => (v_perm_b32, &[b, a, Operand::Literal(0x0504_0100)], 0),
            Op::Dot4 => match inst.imm & 3 {
                0 => (v_dot4_u32_u8, &[a, b, c], packed),
                3 if v_dot4_i32_i8.number(self.target.encoding).is_some() => {
                    (v_dot4_i32_i8, &[a, b, c], packed)
                }
                signs => (v_dot4_i32_iu8, &[a, b, c], packed | (signs * flags::NEGATE)),
            },
            // An inline constant would stand for a 16-bit number.
            Op::UDot2 | Op::SDot2 | Op::FDot2 => {
                let opcode = v_dot2_u32_u16.plus(inst.op as usize - Op::UDot2 as usize);
                (opcode, &[self.prepare(a, 0, true), self.prepare(b, 0, true), c], packed)
            }
            op => {
                let missing =
                    || lacks(format_args!("{op:?} in the format {:?}", Float::of(inst.imm)));
                let (opcode, flags) = integer_opcode(op).ok_or_else(missing)?;
                (opcode, &[a, b, c][..args.len()], flags)
            }
        };
        self.vector_op(opcode, &[home], uses).flags = flags;
        Ok(home)
    }

    /// Takes back the move that has just read another lane for this instruction alone, and reads it here.
    fn fused_with_dpp(&mut self, value: Value) -> Option<Operand> {
        let (inst, &[a, b]) = (self.shader[value], self.shader.args(value)) else { return None };
        let last = *self
            .code
            .insts
            .last()
            .filter(|last| last.flags == flags::DPP && last.opcode == v_mov_b32)?;
        let is_moved = |arg: Value| {
            self.shader.matches(arg, Op::Dpp).is_some_and(|[old, _]| old == Value::UNDEF)
                && self.uses.count(arg) == 1
                && self.code.defs(&last) == [self.homes[arg.index()].0]
        };
        let other =
            if is_moved(a) { b } else { Some(a).filter(|_| inst.op.commutes() && is_moved(b))? };
        let opcode = match inst.op {
            Op::FAdd | Op::FSub | Op::FMul | Op::FMin | Op::FMax if inst.imm == 0 => {
                float_opcode(inst.op, Float::Single)?
            }
            Op::IAdd | Op::And | Op::Or | Op::Xor | Op::SMin | Op::SMax | Op::UMin | Op::UMax => {
                integer_opcode(inst.op)?.0
            }
            _ => return None,
        };

        let uses = [self.code.uses(&last)[0], self.homes[other.index()].0];
        if self.is_lazy(other)
            || !self.code.is_vector(uses[1])
            || last.imm & DPP_ZERO_FILLS == 0
            || last.imm >> 24 != 0xff
        {
            return None;
        }
        self.code.insts.pop();
        self.code.insts.pop_if(|unset| unset.opcode == define);
        let home = self.new_vector(1);
        let fused = self.code.push(opcode, &[home], &uses);
        (fused.imm, fused.flags) = (last.imm, flags::DPP);
        Some(home)
    }

    fn float_alu(&mut self, value: Value, opcode: Opcode) -> Operand {
        let (inst, args) = (self.shader[value], self.shader.args(value));
        let format = Float::of(inst.imm);
        let takes_singles =
            matches!(inst.op, Op::FromSingle | Op::PackHalves | Op::PackSnorm | Op::PackUnorm);
        let mut flags = encoding_for(format) | if inst.imm & CLAMP != 0 { flags::CLAMP } else { 0 };
        let mut uses = [Operand::None; 3];
        for (index, (&arg, &letter)) in args.iter().zip(inst.op.signature()).enumerate() {
            let (operand, modifiers) = match letter {
                b'f' => self.float_source(arg, format),
                _ if takes_singles => self.float_source(arg, Float::Single),
                _ => (self.source(arg), 0),
            };
            (uses[index], flags) = (operand, flags | modifiers << index);
        }
        flags ^= negations(inst.imm);
        if inst.op == Op::FSub && format == Float::Double {
            flags ^= flags::NEGATE << 1;
        }
        let home =
            if inst.ty == Type::BOOL { self.new_condition() } else { self.new_vector(inst.ty.0) };
        self.vector_op(opcode, &[home], &uses[..args.len()]).flags = flags;
        home
    }

    /// An instruction that takes a byte or a half straight from its dword.
    fn fused_with_unpacking(&mut self, value: Value) -> Option<Operand> {
        let (inst, shader) = (self.shader[value], self.shader);
        match (inst.op, shader.args(value)) {
            _ if Float::of(inst.imm) != Float::Single => None,
            (Op::FromUnsigned, &[byte]) if shader.possible_bits(byte) <= 0xff => {
                let (dword, start @ (0 | 8 | 16 | 24), 8) = shader.bit_field(byte)? else {
                    return None;
                };
                let opcodes =
                    [v_cvt_f32_ubyte0, v_cvt_f32_ubyte1, v_cvt_f32_ubyte2, v_cvt_f32_ubyte3];
                let (home, source) = (self.new_vector(1), self.source(dword));
                self.vector_op(opcodes[start as usize / 8], &[home], &[source]);
                Some(home)
            }
            // Adding minus zero changes no product.
            (Op::FMul, &[a, b]) if shader.widened_half(a).or(shader.widened_half(b)).is_some() => {
                let (home, clamp) =
                    (self.new_vector(1), flags::CLAMP * u32::from(inst.imm & CLAMP != 0));
                self.mixed_fma(home, &[a, b, Value::ZERO], clamp | negations(NEGATE_ADDEND));
                Some(home)
            }
            _ => None,
        }
    }

    fn mixed_fma(&mut self, home: Operand, args: &[Value], mut flags: u32) {
        let uses = [0, 1, 2].map(|index| {
            let (single, signs) = self.strip_signs(args[index], Float::Single);
            let (source, selects) = match self.shader.widened_half(single) {
                Some((dword, is_high)) => {
                    (dword, flags::SELECT_HIGH | (u32::from(is_high) * flags::SELECT))
                }
                None => (single, 0),
            };
            flags ^= (signs | selects) << index;
            match self.source(source) {
                // Whether a float constant is a half or a single here differs between manuals.
                constant @ (Operand::Inline(240..) | Operand::Literal(_)) => {
                    self.prepare(constant, 0, false)
                }
                operand => operand,
            }
        });
        self.vector_op(v_fma_mix_f32, &[home], &uses).flags = flags;
    }
}

fn negations(imm: u32) -> u32 {
    flags::NEGATE
        * (u32::from(imm & NEGATE_PRODUCT != 0) | u32::from(imm & NEGATE_ADDEND != 0) << 2)
}

fn encoding_for(format: Float) -> u32 {
    match format {
        Float::Half => flags::LONG,
        Float::Halves => 7 * flags::SELECT_HIGH,
        Float::Single | Float::Double => 0,
    }
}
