//! Loads, stores and atomics, in each kind of memory.

use super::{Scratch, Selector};
use crate::ir::{Access, Address, Atomic, Op, Scope, Space, Value, counters};
use crate::machine::Opcode::{self, *};
use crate::machine::{Operand, flags};
use crate::passes::Place;
use crate::{Result, lacks};

/// Each family in the opcode table has six loads, six stores, then atomics of 32 and of 64 bits.
const SIZES: usize = 6;
const MAX_SCALAR_OFFSET: i32 = (1 << 20) - 65;

const SYSTEM_SCOPE: u8 = (Scope::System as u8) << 3;

/// An access's place in its family.
fn step(op: Op, access: &Access) -> usize {
    let size = if access.size < 4 {
        usize::from(access.size) - 1
    } else {
        usize::from(access.size) / 4 + 1
    };
    match op {
        Op::Load => size,
        Op::Store => SIZES + size,
        _ => 2 * SIZES + Atomic::COUNT * usize::from(access.size == 8) + access.atomic as usize,
    }
}

impl Selector<'_> {
    pub(super) fn memory(&mut self, value: Value) -> Result<Operand> {
        let (op, args) = (self.shader[value].op, self.shader.args(value));

        let (access, address) = (*self.shader.access(value), Address::from_args(args));
        if self.place(value) == Place::Scalar {
            return Ok(self.scalar_load(value, access, address));
        }
        if access.sparse {
            let home = self.zeroed(self.shader[value].ty.0);
            return self.access(op, access, address, &[home], home).map(|()| home);
        } else if op == Op::Load {
            let home = self.new_vector(self.shader[value].ty.0);
            for start in (0..home.width()).step_by(4) {
                let part = home.part(start, (home.width() - start).min(4));
                let size = if home.width() > 4 { 4 * part.width() } else { access.size };
                let access =
                    Access { size, offset: access.offset + 4 * i32::from(start), ..access };
                self.access(op, access, address, &[part], Operand::None)?;
            }
            return Ok(home);
        }
        let data = args[Address::ARGUMENTS];
        let always_returns = matches!(access.atomic, Atomic::Swap | Atomic::OrderedAdd);
        let returns = op == Op::Atomic && (self.uses.count(value) > 0 || always_returns);
        let width = self.shader[value].ty.0;
        // A buffer's atomic returns the old value in place of its data.
        let (data, home) = match (returns, access.space) {
            (true, Space::Buffer) => (self.writable_copy(data), None),
            (true, _) => (self.vector(data), Some(self.new_vector(width))),
            (false, _) => (self.vector(data), None),
        };
        let defs = &[home.unwrap_or(data)][..returns.into()];
        if self.target.scoped_caches
            && op == Op::Store
            && access.policy & SYSTEM_SCOPE == SYSTEM_SCOPE
        {
            self.emit(drain, counters::VECTOR_MEMORY | counters::SCALAR);
        }
        self.access(op, access, address, defs, data)?;
        Ok(defs.first().map_or(Operand::None, |def| def.part(0, width)))
    }

    /// A sparse load leaves its registers alone where it finds nothing, or nothing to report.
    pub(super) fn zeroed(&mut self, width: u8) -> Operand {
        let home = self.new_vector(width);
        self.copy(home, Operand::ZERO);
        home
    }

    fn scalar_load(&mut self, value: Value, access: Access, address: Address) -> Operand {
        let (mut base, home) = (self.scalar(address.base), self.new_home(value));
        let mut dynamic = self.scalar(address.offset);
        // The hardware adds without wrapping, and a buffer's offset may have been meant to wrap.
        let may_wrap = !access.no_wrap && self.shader.may_wrap(value);
        let mut offset = access.offset;
        // It also drops the low two bits of each part, and only their sum is known to be aligned.
        if access.space != Space::Buffer {
            if !self.shader.possible_bits(address.offset).is_multiple_of(4) {
                base = self.advanced(base, std::mem::replace(&mut dynamic, Operand::ZERO));
            }
            if offset % 4 != 0 {
                base = self.advanced(base, Operand::constant(offset as u32 % 4));
                offset &= !3;
            }
        }
        if may_wrap || offset > MAX_SCALAR_OFFSET || offset % 4 != 0 {
            dynamic = self.prepare(dynamic, std::mem::take(&mut offset) as u32, false);
        }
        let dynamic =
            if dynamic == Operand::ZERO { Operand::None } else { self.prepare(dynamic, 0, false) };
        let (first, mut done) =
            (if access.space == Space::Buffer { s_buffer_load_b32 } else { s_load_b32 }, 0);
        while done < home.width() {
            let power = (home.width() - done).ilog2();
            let load = self.code.push(
                first.plus(power as usize),
                &[home.part(done, 1 << power)],
                &[base, dynamic],
            );
            load.imm = offset as u32 + 4 * u32::from(done);
            done += 1 << power;
        }
        home
    }

    /// An address in SGPRs, plus a dword without sign.
    fn advanced(&mut self, base: Operand, bytes: Operand) -> Operand {
        let sum = self.new_scalar(2);
        self.scalar_op(s_add_u32, sum.part(0, 1), &[base.part(0, 1), bytes]);
        self.scalar_op(s_addc_u32, sum.part(1, 1), &[base.part(1, 1), Operand::ZERO]);
        sum
    }

    /// The lanes' part of an address, and the constant part if it is at most `max`, a mask.
    fn split_offset(&mut self, dynamic: Value, constant: i32, max: i32) -> (Operand, u32) {
        let (source, excess) = (self.operand(dynamic), (constant & !max) as u32);
        let lanes = if source == Operand::ZERO && excess == 0 {
            Operand::None
        } else {
            self.prepare(source, excess, true)
        };
        (lanes, (constant & max) as u32)
    }

    /// For instructions that must have an address in a VGPR.
    fn or_zero(&mut self, address: Operand) -> Operand {
        if address == Operand::None { self.prepare(Operand::ZERO, 0, true) } else { address }
    }

    fn access(
        &mut self,
        op: Op,
        mut access: Access,
        address: Address,
        defs: &[Operand],
        data: Operand,
    ) -> Result<()> {
        if op == Op::Atomic && !defs.is_empty() {
            access.policy |= self.target.atomic_return;
        }
        match access.space {
            Space::Buffer => self.buffer(op, access, address, defs, data),
            Space::Global | Space::Flat => self.global(op, access, address, defs, data),
            Space::Lds | Space::Gds => self.lds(op, access, address, defs, data),
            Space::Private => {
                let scratch = self
                    .selected
                    .scratch
                    .ok_or_else(|| lacks("private pointers without an alloca"))?;
                let (lanes, offset) =
                    self.split_offset(address.offset, access.offset, Scratch::MAX_OFFSET as i32);
                let inst = scratch.access(self.code, step(op, &access), defs, lanes, data, offset);
                self.code.insts.push(inst);
            }
        }
        if access.volatile && matches!(access.space, Space::Global | Space::Flat) {
            self.emit(drain, counters::VECTOR_MEMORY);
        }
        Ok(())
    }

    pub(super) fn issue(
        &mut self,
        writes: bool,
        opcode: Opcode,
        defs: &[Operand],
        uses: &[Operand],
        imm: u32,
        flags: u32,
    ) {
        let emit = |s: &mut Self| {
            let inst = s.code.push(opcode, defs, uses);
            (inst.imm, inst.flags) = (imm, flags);
        };
        if writes { self.in_live_lanes(emit) } else { emit(self) }
    }

    fn global(
        &mut self,
        op: Op,
        access: Access,
        address: Address,
        defs: &[Operand],
        data: Operand,
    ) {
        let max = self.target.max_global_offset;
        let is_global = access.space == Space::Global;
        let (excess, offset) = ((access.offset & !max) as u32, (access.offset & max) as u32);
        let excess_fits = excess == 0 || self.shader.possible_bits(address.offset) < 1 << 31;
        let (lanes, base) = if is_global && excess_fits && self.place(address.base) == Place::Scalar
        {
            let (lanes, _) = self.split_offset(address.offset, access.offset, max);
            (self.or_zero(lanes), self.scalar(address.base))
        } else {
            let mut sum = self.operand(address.base);
            for addend in [self.operand(address.offset), Operand::constant(excess)] {
                if addend != Operand::ZERO {
                    let (next, carry) = (self.new_vector(2), self.new_condition());
                    self.vector_op(
                        v_add_co_u32,
                        &[next.part(0, 1), carry],
                        &[sum.part(0, 1), addend],
                    );
                    self.vector_op(
                        v_add_co_ci_u32,
                        &[next.part(1, 1), Operand::None],
                        &[Operand::ZERO, sum.part(1, 1), carry],
                    );
                    sum = next;
                }
            }
            (self.prepare(sum, 0, true), Operand::None)
        };
        let opcode = match access.atomic {
            Atomic::OrderedAdd => global_atomic_ordered_add_b64,
            _ => global_load_u8.plus(step(op, &access)),
        };
        let flags = u32::from(access.policy) | if is_global { flags::GLOBAL } else { 0 };
        self.issue(op != Op::Load, opcode, defs, &[lanes, base, data], offset, flags);
    }

    fn lds(&mut self, op: Op, access: Access, address: Address, defs: &[Operand], data: Operand) {
        let max = if access.second.is_some() { 1023 } else { 0xffff };
        let (lanes, mut offset) = self.split_offset(address.offset, access.offset, max);
        let mut uses = [self.or_zero(lanes), data, Operand::None, Operand::None];
        let half = data.width() / 2;
        let opcode = if let Some(distance) = access.second {
            offset = (offset / 4) | ((offset + u32::from(distance)) / 4) << 8;
            [uses[1], uses[2]] = [data.part(0, 1), data.part(1, 1)];
            if op == Op::Load { ds_load_2addr_b32 } else { ds_store_2addr_b32 }
        } else if op == Op::Atomic {
            if access.atomic == Atomic::CompareSwap {
                let (new, expected) = (data.part(0, half), data.part(half, half));
                [uses[1], uses[2]] = if self.target.lds_swap_value_first {
                    [new, expected]
                } else {
                    [expected, new]
                };
            }
            // A swap always returns, so the other list lacks it.
            let (first, skipped) =
                if defs.is_empty() { (ds_cmpstore_b32, 1) } else { (ds_storexchg_rtn_b32, 0) };
            first.plus(
                (Atomic::COUNT - skipped) * usize::from(access.size == 8) + access.atomic as usize
                    - skipped,
            )
        } else {
            ds_load_u8.plus(step(op, &access))
        };
        if access.space == Space::Gds {
            self.set_m0(Operand::constant(self.shader.interface.gds_size));
            uses[3] = Operand::M0;
        }
        self.issue(
            op != Op::Load,
            opcode,
            defs,
            &uses,
            offset,
            if access.space == Space::Gds { flags::GDS } else { 0 },
        );
    }

    fn buffer(
        &mut self,
        op: Op,
        access: Access,
        address: Address,
        defs: &[Operand],
        data: Operand,
    ) {
        let (mut lanes, offset) =
            self.split_offset(address.offset, access.offset, self.target.max_buffer_offset);
        let mut flags = u32::from(access.policy) | u32::from(access.format) << flags::LAYOUT_SHIFT;
        flags |= if lanes == Operand::None { 0 } else { flags::OFFSET };
        flags |= u32::from(access.sparse) * flags::SPARSE;
        if access.indexed {
            flags |= flags::INDEX;
            if lanes == Operand::None {
                lanes = self.vector(address.index);
            } else {
                let (both, index) = (self.new_vector(2), self.operand(address.index));
                self.copy_as(both.part(0, 1), index, true);
                self.copy_as(both.part(1, 1), lanes, true);
                lanes = both;
            }
        }
        let opcode = if access.formatted {
            let first =
                if access.format == 0 { buffer_load_format_x } else { tbuffer_load_format_x };
            first.plus(
                8 * usize::from(op == Op::Store)
                    + 4 * usize::from(access.halves)
                    + usize::from(access.size)
                    - 1,
            )
        } else {
            buffer_load_u8.plus(step(op, &access))
        };
        self.with_uniform([address.base, address.scalar_offset], &[], |s, [descriptor, scalar]| {
            let scalar = match scalar {
                Operand::Inline(_) if s.target.constant_buffer_offsets => scalar,
                Operand::ZERO => Operand::None,
                _ => s.prepare(scalar, 0, false),
            };
            s.issue(
                op != Op::Load,
                opcode,
                defs,
                &[lanes, descriptor, scalar, data],
                offset,
                flags,
            );
        });
    }

    /// Emits an instruction that needs `values` in SGPRs. If they differ between lanes, it runs in
    /// a loop: each time for the lanes that agree with the first one left.
    pub(super) fn with_uniform(
        &mut self,
        values: [Value; 2],
        kept: &[Operand],
        emit: impl FnOnce(&mut Self, [Operand; 2]),
    ) {
        let differs = values.map(|value| self.place(value) == Place::Divergent);
        let operands = [0, 1]
            .map(|i| if differs[i] { self.vector(values[i]) } else { self.scalar(values[i]) });
        if differs == [false; 2] {
            return emit(self, operands);
        }
        let (entered, again) = (self.new_mask_op(s_mov_b32, &[self.exec()]), self.code.new_label());
        self.emit(label, again);
        let mut agreeing = None;
        let uniform = operands.map(|lanes| {
            if !self.code.is_vector(lanes) {
                return lanes;
            }
            let first = self.new_scalar(lanes.width());
            self.copy(first, lanes);
            for dword in 0..lanes.width() {
                let equal = self.new_condition();
                self.code.push(
                    v_cmp_eq_u32,
                    &[equal],
                    &[first.part(dword, 1), lanes.part(dword, 1)],
                );
                agreeing = Some(
                    agreeing.map_or(equal, |so_far| self.new_mask_op(s_and_b32, &[so_far, equal])),
                );
            }
            first
        });
        let left = self.new_mask_op(s_and_saveexec_b32, agreeing.as_slice());
        emit(self, uniform);
        self.mask_op(s_xor_b32, self.exec(), &[self.exec(), left]);
        self.emit(s_cbranch_execnz, again);
        self.set_exec(entered);
        self.code.push(keep_alive, &[], kept);
    }
}
