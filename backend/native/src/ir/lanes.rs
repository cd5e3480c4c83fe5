//! Where a lane is in its wave, and the shuffles, reductions and scans between lanes.

use super::{
    Access, Address, Builder, Compare, DPP_ZERO_FILLS, Op, Source, Space, Type, Value, Wide,
};
use crate::Result;
use crate::target::Target;
use wavesmith_core::StageKind;

/// DPP controls.
const ROW_SHIFT_RIGHT: u32 = 0x110;
const ROW_XOR: u32 = 0x160;
const ROW: u32 = 16;

/// An associative operation on numbers of `width` dwords.
pub struct Combine<'a> {
    pub width: usize,
    pub identity: Wide,
    pub apply: &'a dyn Fn(&mut Builder, Wide, Wide) -> Wide,
}

impl Combine<'_> {
    fn each(&self, mut dword: impl FnMut(usize) -> Value) -> Wide {
        [0, 1].map(|half| if half < self.width { dword(half) } else { Value::UNDEF })
    }
}

impl Builder {
    pub fn lane(&mut self, target: &Target) -> Value {
        let all = self.constant(u32::MAX);
        let lane = self.count_below([all; 2], Value::ZERO, target);
        self.assume_zeros(lane, !(target.lanes() - 1));
        lane
    }

    /// `base` plus how many of a mask's bits belong to lower lanes.
    pub fn count_below(&mut self, mask: Wide, base: Value, target: &Target) -> Value {
        let count = self.op(Op::CountBelowLo, &[mask[0], base]);
        if target.lanes() == 64 { self.op(Op::CountBelowHi, &[mask[1], count]) } else { count }
    }

    pub fn workgroup_id_in_trap_registers(&mut self, axis: u8) -> Value {
        let register = self.input(Source::TrapRegister, if axis == 0 { 9 } else { 7 });
        if axis == 0 {
            register
        } else {
            self.field(Op::UBfe, register, 16 * u32::from(axis - 1), 16)
        }
    }

    pub fn ballot(&mut self, condition: Value, target: &Target) -> Wide {
        let mask = self.emit(Op::Ballot, Type(target.mask_width()), &[condition], 0);
        if target.lanes() == 64 { self.halves(mask) } else { [mask, Value::ZERO] }
    }

    fn in_lanes(&mut self, mask: u64, target: &Target) -> Value {
        let halves = self.wide_constant(mask);
        let mask = self.collect(&halves[..target.mask_width().into()]);
        self.emit(Op::InverseBallot, Type::BOOL, &[mask], 0)
    }

    pub fn local_id(&mut self, axis: usize, target: &Target) -> Value {
        let sizes = self.shader.interface.workgroup_size;
        let bits = sizes[axis].next_power_of_two().ilog2();
        if bits == 0 {
            return Value::ZERO;
        }
        // Declaring the register also tells the hardware how many ids to load.
        let own = self.input(Source::Vgpr, axis as u8);
        if target.packed_local_ids && sizes[1] * sizes[2] > 1 {
            let packed = self.input(Source::Vgpr, 0);
            return self.field(Op::UBfe, packed, 10 * axis as u32, bits);
        }
        self.assume_zeros(own, u32::MAX << bits);
        own
    }

    pub fn local_index(&mut self, target: &Target) -> Value {
        self.flattened(|b, axis| b.local_id(axis, target))
    }

    /// The index in the workgroup that belongs to these local ids.
    pub fn flattened(&mut self, id: impl Fn(&mut Self, usize) -> Value) -> Value {
        let sizes = self.shader.interface.workgroup_size;
        (0..3).rev().fold(Value::ZERO, |index, axis| {
            let args = [self.with(Op::IMul, index, sizes[axis]), id(self, axis)];
            self.op(Op::IAdd, &args)
        })
    }

    /// A lane whose source is outside its row or inactive keeps `old`, or without one gets zero.
    pub fn dpp(&mut self, old: Value, value: Value, control: u32) -> Value {
        const EVERY_ROW_AND_BANK: u32 = 0xff << 24;
        let zero_fills = if old == Value::UNDEF { DPP_ZERO_FILLS } else { 0 };
        self.emit(
            Op::Dpp,
            Type::DWORD,
            &[old, value],
            EVERY_ROW_AND_BANK | zero_fills | control << 8,
        )
    }

    /// Each lane of a quad reads the one that `sources` names for it.
    pub fn quad_swizzle(&mut self, value: Value, sources: [u32; 4]) -> Value {
        if self.shader.constant(value).is_some() {
            return value;
        }
        self.dpp(Value::UNDEF, value, sources.iter().rfold(0, |control, lane| control << 2 | lane))
    }

    /// Each lane reads the other row of its 32 lanes, at the place that its nibble of `places` names.
    fn other_row(&mut self, value: Value, places: u64) -> Value {
        const ZERO_FILLS: u32 = 2;
        let [low, high] = self.wide_constant(places);
        self.emit(Op::PermuteRows, Type::DWORD, &[Value::UNDEF, value, low, high], ZERO_FILLS)
    }

    fn read_lane(&mut self, value: Value, lane: u32) -> Value {
        self.with(Op::ReadLane, value, lane)
    }

    pub fn lower_shuffle(&mut self, value: Value, source: Value, target: &Target) -> Result<Value> {
        if let Some(source) = self.shader.constant(source) {
            return Ok(self.read_lane(value, source % target.lanes()));
        }
        let lane = self.lane(target);
        let flipped = self.shader.matches(source, Op::Xor).filter(|[of, _]| *of == lane);
        Ok(match flipped.and_then(|[_, mask]| self.shader.constant(mask)) {
            _ if source == lane => value,
            Some(mask @ ..ROW) => self.dpp(Value::UNDEF, value, ROW_XOR + mask),
            Some(mask @ ..32) => {
                let every_nibble = u64::MAX / 15 * u64::from(mask % ROW);
                self.other_row(value, 0xfedc_ba98_7654_3210 ^ every_nibble)
            }
            Some(32) if target.swaps_halves => self.op(Op::SwapHalves, &[value]),
            _ if target.lanes() == 32 || target.gathers_across_halves => self.gather(value, source),
            // The instruction reaches only its own half, where the lane in between may be inactive.
            _ if target.swaps_halves => {
                let everywhere =
                    [value, source].map(|x| self.op(Op::SetInactive, &[x, Value::ZERO]));
                let swapped = self.op(Op::SwapHalves, &everywhere[..1]);
                let both = [swapped, everywhere[0]].map(|half| self.gather(half, everywhere[1]));
                let [far, near] = both.map(|read| self.op(Op::WholeWave, &[read]));
                let (distance, half) = (self.op(Op::Xor, &[source, lane]), self.constant(32));
                let is_near = self.compare(Compare::ULt, distance, half);
                self.op(Op::Select, &[is_near, near, far])
            }
            _ => match self.shuffle_through_lds(value, source, target) {
                Some(read) => read,
                None => self.shuffle_in_turns(value, source, target)?,
            },
        })
    }

    fn gather(&mut self, value: Value, source: Value) -> Value {
        let address = self.with(Op::Shl, source, 2);
        self.op(Op::Gather, &[address, value])
    }

    /// A wave's accesses to LDS happen in order, so it needs no barrier.
    fn shuffle_through_lds(
        &mut self,
        value: Value,
        source: Value,
        target: &Target,
    ) -> Option<Value> {
        let interface = &mut self.shader.interface;
        let start = interface.shuffle_area.unwrap_or(interface.lds_size.next_multiple_of(4));
        let end = start + 4 * interface.max_workgroup_size.next_multiple_of(64);
        if interface.kind != StageKind::Cs || end > target.gpu.lds_size() {
            return None;
        }
        (interface.shuffle_area, interface.lds_size) = (Some(start), end);
        let (own, lanes) = (self.local_index(target), self.constant(63));
        let theirs = self.op(Op::BitSelect, &[lanes, source, own]);
        let [to, from] =
            [own, theirs].map(|index| Address::new(Value::UNDEF, self.with(Op::Shl, index, 2)));
        let access = Access { offset: start as i32, volatile: true, ..Access::new(Space::Lds, 4) };
        self.memory(Op::Store, Type::VOID, access, to, Some(value));
        Some(self.memory(Op::Load, Type::DWORD, access, from, None))
    }

    /// Serves one source lane at a time. Every lane stays in the loop, since the value may be
    /// computed or reloaded there.
    fn shuffle_in_turns(&mut self, value: Value, source: Value, target: &Target) -> Result<Value> {
        let result = self.declare(Value::UNDEF);
        let waiting = self.ballot(Value::TRUE, target).map(|half| self.declare(half));
        let (done, again) = (self.open_block(), self.open_loop(&[result, waiting[0], waiting[1]])?);
        let mask = waiting.map(|half| self.read(half));
        let next = self.lowest_bit(mask);
        let turn = self.op(Op::ReadLane, &[source, next]);
        let (read, is_served) =
            (self.op(Op::ReadLane, &[value, turn]), self.compare(Compare::Eq, source, turn));
        let chosen = self.op(Op::Select, &[is_served, read, self.read(result)]);
        self.write(result, chosen);
        let served = self.ballot(is_served, target);
        let left = [0, 1].map(|half| {
            let others = self.with(Op::Xor, served[half], u32::MAX);
            self.op(Op::And, &[mask[half], others])
        });
        waiting.into_iter().zip(left).for_each(|(half, value)| self.write(half, value));
        let any = self.op(Op::Or, &left);
        let is_done = self.equals(any, 0);
        self.leave_if(is_done, done)?;
        self.leave(again)?;
        self.close()?;
        self.close()?;
        let read = self.read(result);
        self.forget(result);
        Ok(read)
    }

    /// Combines the active lanes of each cluster, a power of two in size.
    pub fn reduce(&mut self, x: Wide, cluster: u32, how: &Combine<'_>, target: &Target) -> Wide {
        let cluster = cluster.min(target.lanes());
        let mut sum = how.each(|half| self.op(Op::SetInactive, &[x[half], how.identity[half]]));
        for distance in (0..5).map(|power| 1 << power).take_while(|&distance| distance < cluster) {
            let other = how.each(|half| match distance {
                ROW => self.other_row(sum[half], 0),
                _ => self.dpp(Value::UNDEF, sum[half], ROW_XOR + distance),
            });
            sum = (how.apply)(self, other, sum);
        }
        if cluster == target.lanes() {
            let upper = (cluster == 64).then(|| how.each(|half| self.read_lane(sum[half], 32)));
            sum = upper.map_or(sum, |upper| (how.apply)(self, upper, sum));
            sum = how.each(|half| self.read_lane(sum[half], 0));
        }
        how.each(|half| self.op(Op::WholeWave, &[sum[half]]))
    }

    /// Combines each active lane with those below it, or with only those if it is not `inclusive`.
    pub fn scan(&mut self, x: Wide, inclusive: bool, how: &Combine<'_>, target: &Target) -> Wide {
        let mut sum = how.each(|half| self.op(Op::SetInactive, &[x[half], how.identity[half]]));
        let shifted = |b: &mut Self, sum: Wide, distance| {
            how.each(|half| b.dpp(how.identity[half], sum[half], ROW_SHIFT_RIGHT + distance))
        };
        for distance in [1, 2, 4, 8] {
            let below = shifted(self, sum, distance);
            sum = (how.apply)(self, below, sum);
        }
        let steps = [(ROW, 0xffff_0000_ffff_0000), (32, 0xffff_ffff_0000_0000)];
        for (distance, receivers) in steps.into_iter().take(target.mask_width().into()) {
            let below = how.each(|half| match distance {
                ROW => self.other_row(sum[half], u64::MAX),
                _ => self.read_lane(sum[half], 31),
            });
            let (more, receives) =
                ((how.apply)(self, below, sum), self.in_lanes(receivers, target));
            sum = how.each(|half| self.op(Op::Select, &[receives, more[half], sum[half]]));
        }
        let mut result = if inclusive { sum } else { shifted(self, sum, 1) };
        for first in (ROW..target.lanes()).step_by(ROW as usize).filter(|_| !inclusive) {
            result = how.each(|half| {
                let args =
                    [self.read_lane(sum[half], first - 1), self.constant(first), result[half]];
                self.op(Op::WriteLane, &args)
            });
        }
        how.each(|half| self.op(Op::WholeWave, &[result[half]]))
    }

    /// A channel of a pixel's attribute, from its barycentrics or else from the provoking vertex.
    pub fn interpolate(
        &mut self,
        channel: u32,
        weights: Option<[Value; 2]>,
        target: &Target,
    ) -> Value {
        const FIRST_VERTEX: u32 = 2 << 8;
        let mask = self.input(Source::SystemSgpr, 0);
        let mut emit = |op, args: &[Value], imm| self.emit(op, Type::DWORD, args, imm);
        match (weights, target.interpolates_in_registers) {
            (None, false) => emit(Op::InterpMove, &[mask], FIRST_VERTEX | channel),
            (Some([i, j]), false) => {
                let partial = emit(Op::InterpP1, &[i, mask], channel);
                emit(Op::InterpP2, &[partial, j, mask], channel)
            }
            (Some([i, j]), true) => {
                let loaded = emit(Op::ParamLoad, &[mask], channel);
                let partial = emit(Op::InterpInRegisterP10, &[loaded, i, loaded], 0);
                emit(Op::InterpInRegisterP2, &[loaded, j, partial], 0)
            }
            (None, true) => {
                let loaded = emit(Op::ParamLoad, &[mask], channel);
                let first = self.quad_swizzle(loaded, [0; 4]);
                self.op(Op::WholeQuad, &[first])
            }
        }
    }
}
