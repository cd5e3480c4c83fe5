//! Each lane's private memory, for arrays and for spills.

use wavesmith_core::StageKind;

use super::Selector;
use crate::machine::Opcode::{self, *};
use crate::machine::{Code, Inst, Operand, flags};

/// The last word of a raw, swizzled descriptor that adds the lane's number, with a stride of 32.
const DESCRIPTOR_FLAGS: u32 = 0x31c1_6000;
const STRIDE_OF_64: u32 = 1 << 21;

#[derive(Clone, Copy, Default)]
pub struct Scratch {
    /// Absent where the hardware finds the memory by itself.
    descriptor: Option<Operand>,
}

impl Scratch {
    /// The largest offset that fits in an instruction on every GPU.
    pub const MAX_OFFSET: u32 = 4095;

    /// `step` counts from the smallest load in the opcode table's family of accesses.
    pub fn access(
        self,
        code: &mut Code,
        step: usize,
        defs: &[Operand],
        address: Operand,
        data: Operand,
        offset: u32,
    ) -> Inst {
        let (opcode, uses, flags): (Opcode, &[_], _) = match self.descriptor {
            Some(descriptor) if address == Operand::None => {
                (buffer_load_u8, &[address, descriptor, Operand::ZERO, data], 0)
            }
            Some(descriptor) => {
                (buffer_load_u8, &[address, descriptor, Operand::ZERO, data], flags::OFFSET)
            }
            None => (global_load_u8, &[address, Operand::None, data], flags::SCRATCH),
        };
        let mut inst = code.make(opcode.plus(step), defs, uses);
        (inst.imm, inst.flags) = (offset, flags);
        inst
    }
}

impl Selector<'_> {
    /// `sources` are s[0:1] and the wave's offset. A graphics stage gets the ring's address there,
    /// whose first entry is the start of the descriptor; in Mesa's ABI a compute stage gets that start itself.
    pub(super) fn set_up_scratch(&mut self, sources: Option<[Operand; 3]>) {
        let descriptor = sources.map(|[low, high, offset]| {
            let (start, descriptor) = (self.new_scalar(2), self.new_scalar(4));
            self.code.register_mut(descriptor).may_spill = false;
            self.copy(start.part(0, 1), low);
            self.copy(start.part(1, 1), high);
            let mut words = start;
            let interface = &self.shader.interface;
            if interface.pal_address32_hi.is_some()
                || !matches!(interface.kind, StageKind::Cs | StageKind::Kernel)
            {
                words = self.new_scalar(2);
                self.code.push(s_load_b64, &[words], &[start, Operand::None]);
            }
            self.scalar_op(s_add_u32, descriptor.part(0, 1), &[words.part(0, 1), offset]);
            self.scalar_op(s_addc_u32, descriptor.part(1, 1), &[words.part(1, 1), Operand::ZERO]);
            let stride = if self.target.lanes() == 64 { STRIDE_OF_64 } else { 0 };
            self.copy(descriptor.part(2, 1), Operand::ONES);
            self.copy(descriptor.part(3, 1), Operand::Literal(DESCRIPTOR_FLAGS | stride));
            descriptor
        });
        self.selected.scratch = Some(Scratch { descriptor });
    }
}
