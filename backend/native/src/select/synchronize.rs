//! Barriers, fences, waits and messages.

use super::Selector;
use crate::ir::{Fence, Op, Scope, Value, counters};
use crate::machine::Opcode::*;
use crate::machine::{Operand, flags};

impl Selector<'_> {
    pub(super) fn synchronize(&mut self, value: Value) -> Operand {
        let inst = self.shader[value];
        let is_one_wave = self.shader.interface.max_workgroup_size <= self.target.lanes();
        match inst.op {
            Op::Drain => self.emit(drain, inst.imm),
            Op::Sleep => self.emit(s_sleep, inst.imm),
            Op::SendMessage => {
                let payload = self.scalar(self.shader.args(value)[0]);
                self.set_m0(payload);
                self.code.push(s_sendmsg, &[], &[Operand::M0]).imm = inst.imm;
            }
            Op::Barrier if is_one_wave => {}
            Op::Barrier if s_barrier.number(self.target.encoding).is_some() => {
                self.emit(s_barrier, 0)
            }
            Op::Barrier => {
                self.code.push(s_barrier_signal, &[], &[Operand::ONES]);
                self.emit(s_barrier_wait, 0xffff);
            }
            _ => self.fence(Fence::from_imm(inst.imm)),
        }
        Operand::None
    }

    fn fence(&mut self, Fence { scope, acquire, release }: Fence) {
        if scope == Scope::Wave {
            return;
        }
        let scoped = |s: &mut Self, opcode| {
            s.code.push(opcode, &[], &[]).flags = flags::GLOBAL | (scope as u32) << 3
        };
        if release && scope == Scope::System && self.target.scoped_caches {
            scoped(self, global_wb);
        }
        self.emit(drain, counters::VECTOR_MEMORY);
        if !acquire || scope == Scope::Workgroup && self.target.cu_mode {
            return;
        }
        if self.target.scoped_caches {
            scoped(self, global_inv);
        } else {
            if scope > Scope::Workgroup {
                self.emit(buffer_gl1_inv, 0);
            }
            self.emit(buffer_gl0_inv, 0);
        }
    }
}
