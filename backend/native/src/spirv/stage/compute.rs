//! A compute shader: its workgroup and its ids.

use spirv::{BuiltIn, ExecutionMode};
use wavesmith_core::pipeline::UserData;
use wavesmith_core::{StageKind, WaveSize};

use super::{Quads, Registers, Slot};
use crate::Result;
use crate::budget::limit;
use crate::ir::{Label, Op, Source, Value};
use crate::object::pal::Register;
use crate::spirv::Translator;
use crate::spirv::module::{EntryPoint, malformed};

const MAX_INVOCATIONS: usize = 1024;
const USER_SGPRS: u32 = 16;

impl Translator<'_> {
    /// If `may_narrow`, a workgroup that fits in 32 lanes gets a wave of that size.
    pub(in crate::spirv) fn compute_stage(
        &mut self,
        entry: &EntryPoint,
        may_narrow: bool,
    ) -> Result<Registers> {
        self.declare_globals()?;
        let size = self.workgroup_size(entry)?;
        let invocations =
            size.iter().fold(1usize, |product, &axis| product.saturating_mul(axis as usize));
        limit(invocations, MAX_INVOCATIONS, "invocations in a workgroup")?;
        if invocations == 0 {
            return Err(malformed("the entry point has no workgroup size"));
        } else if may_narrow && invocations <= 32 && !self.module.features.uses_subgroups {
            self.target.wave_size = WaveSize::Wave32;
        }
        self.describe(entry, StageKind::Cs, invocations as u32)?;
        self.b.shader.interface.workgroup_size = size;
        let mut reserved = u32::from(!self.target.architected_scratch);
        self.start_variables(entry, |t, slot| {
            reserved += u32::from(slot.built_in == Some(BuiltIn::NumWorkgroups) && reserved < 4);
            t.compute_input(slot)
        })?;
        self.reserve_user_data(reserved, USER_SGPRS);
        if self.call(entry.function, &[])?.is_some() {
            self.b.leave(Label::ROOT)?;
        }
        self.finish()?;
        Ok((0..).zip(size).map(|(axis, threads)| (Register::ThreadCount(axis), threads)).collect())
    }

    fn workgroup_size(&mut self, entry: &EntryPoint) -> Result<[u32; 3]> {
        let mut size = [0; 3];
        for (mode, operands) in self.modes(entry) {
            for (axis, &operand) in size.iter_mut().zip(&operands) {
                match mode {
                    ExecutionMode::LocalSize => *axis = operand,
                    ExecutionMode::LocalSizeId => *axis = self.literal(operand)?,
                    _ => {}
                }
            }
        }
        if let Some(id) = self.workgroup_size {
            let stated = self.numbers(id)?;
            size =
                [0, 1, 2].map(|axis| self.b.shader.constant(self.part(stated, axis)).unwrap_or(0));
        }
        Ok(size)
    }

    fn compute_input(&mut self, slot: Slot) -> Result<Value> {
        let built_in = slot
            .built_in
            .ok_or_else(|| malformed("a compute shader's inputs must be built-ins"))?;
        let (target, axis) = (self.target, slot.index as usize % 3);
        let interface = &self.b.shader.interface;
        let (size, waves) =
            (interface.workgroup_size[axis], interface.max_workgroup_size.div_ceil(target.lanes()));
        Ok(match built_in {
            BuiltIn::LocalInvocationId => self.local_id(axis),
            BuiltIn::LocalInvocationIndex if self.quads == Some(Quads::Square) => {
                let ids = [0, 1, 2].map(|axis| self.local_id(axis));
                self.b.flattened(|_, axis| ids[axis])
            }
            BuiltIn::LocalInvocationIndex => self.b.local_index(&target),
            BuiltIn::WorkgroupId => self.workgroup_id(axis as u8),
            BuiltIn::WorkgroupSize => self.b.constant(size),
            BuiltIn::GlobalInvocationId => {
                let group = self.workgroup_id(axis as u8);
                let args = [self.b.with(Op::IMul, group, size), self.local_id(axis)];
                self.b.op(Op::IAdd, &args)
            }
            BuiltIn::NumWorkgroups => self.user_data(UserData::WorkgroupCount(axis as u8)),
            BuiltIn::NumSubgroups => self.b.constant(waves),
            BuiltIn::SubgroupId if waves == 1 => Value::ZERO,
            BuiltIn::SubgroupId => {
                let (source, index, start) = if target.ids_in_trap_registers {
                    (Source::TrapRegister, 8, 25)
                } else {
                    (Source::SystemSgpr, 3, 20)
                };
                let register = self.b.input(source, index);
                self.b.field(Op::UBfe, register, start, waves.next_power_of_two().ilog2())
            }
            _ => self.common_built_in(built_in, slot.index)?,
        })
    }

    /// The hardware counts along rows, so square quads get their ids from a lane's place in that order.
    fn local_id(&mut self, axis: usize) -> Value {
        if self.quads != Some(Quads::Square) || axis == 2 {
            return self.b.local_id(axis, &self.target);
        }
        let [width, ..] = self.b.shader.interface.workgroup_size;
        let [x, y] = [0, 1].map(|axis| self.b.local_id(axis, &self.target));
        let args = [self.b.with(Op::IMul, y, width), x];
        let place = self.b.op(Op::IAdd, &args);
        let (quad, per_row) = (self.b.with(Op::LShr, place, 2), self.b.constant(width.div_ceil(2)));
        let [row, column] = self.b.divide(quad, per_row, false);
        let corner = self.b.with(Op::Shl, [column, row][axis], 1);
        let within = self.b.field(Op::UBfe, place, axis as u32, 1);
        self.b.op(Op::Or, &[corner, within])
    }

    fn workgroup_id(&mut self, axis: u8) -> Value {
        if self.target.ids_in_trap_registers {
            return self.b.workgroup_id_in_trap_registers(axis);
        }
        let id = self.b.input(Source::SystemSgpr, axis);
        // Drivers allow no more, since gfx12 keeps two of them in one register.
        self.b.assume_zeros(id, if axis == 0 { 0 } else { !0xffff });
        id
    }
}
