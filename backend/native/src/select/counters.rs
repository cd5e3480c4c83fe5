//! The clocks, and the counters of transform feedback on gfx11.

use super::Selector;
use crate::ir::{Op, STREAM_SUBTRACTS, Value};
use crate::machine::Opcode::*;
use crate::machine::{Operand, flags};

/// Operands of `s_getreg`: the register, and its width less one from bit 11.
const CYCLES_20_BITS: u32 = 29 | 19 << 11;
const CYCLES_LOW: u32 = 29 | 31 << 11;
const CYCLES_HIGH: u32 = 30 | 31 << 11;
/// The message's number takes the place of a source.
const GET_REAL_TIME: Operand = Operand::Inline(0x83);

impl Selector<'_> {
    pub(super) fn clock(&mut self, is_real_time: bool) -> Operand {
        let home = self.new_scalar(2);
        let [low, high] = [0, 1].map(|half| home.part(half, 1));
        let read =
            |s: &mut Self, to, register| s.code.push(s_getreg_b32, &[to], &[]).imm = register;
        if s_memtime.number(self.target.encoding).is_some() {
            self.code.push(s_memtime.plus(is_real_time.into()), &[home], &[]);
        } else if is_real_time {
            self.code.push(s_sendmsg_rtn_b64, &[home], &[GET_REAL_TIME]);
        } else if self.target.has_wide_cycle_counter {
            // If the low half wrapped between the reads, it was zero at some moment among them.
            let (before, unchecked) = (self.new_scalar(1), self.new_scalar(1));
            read(self, before, CYCLES_HIGH);
            read(self, unchecked, CYCLES_LOW);
            read(self, high, CYCLES_HIGH);
            self.scalar_op(s_cmp_eq_u32, Operand::None, &[before, high]);
            self.scalar_op(s_cselect_b32, low, &[unchecked, Operand::ZERO]);
        } else {
            read(self, low, CYCLES_20_BITS);
            self.copy(high, Operand::ZERO);
        }
        home
    }

    pub(super) fn stream_counter(&mut self, value: Value) -> Operand {
        let (inst, args) = (self.shader[value], self.shader.args(value));
        let (amount, none) = (self.vector(args[0]), Operand::None);
        let (opcode, home, uses) = if inst.op == Op::OrderedCount {
            let ticket = self.scalar(args[1]);
            self.set_m0(ticket);
            (ds_ordered_count, self.new_vector(1), [amount, none, none, Operand::M0])
        } else {
            let opcode = ds_add_gs_reg_rtn.plus(usize::from(inst.imm & STREAM_SUBTRACTS != 0));
            (opcode, self.new_vector(2), [none, amount, none, none])
        };
        let count = self.code.push(opcode, &[home], &uses);
        (count.imm, count.flags) = (inst.imm & 0xffff, flags::GDS);
        home.part(0, 1)
    }
}
