//! Operations across a subgroup or a quad, derivatives among them.

use spirv::{GroupOperation, Op as Spv};
use wavesmith_core::StageKind;

use super::Translator;
use super::module::{Id, misplaced};
use super::types::TypeId;
use super::values::{Operand, require};
use crate::Result;
use crate::ir::float_compare::EQUAL;
use crate::ir::{Builder, Combine, Compare, Float, Op, Type, Value, Wide, narrow};

/// The operation that a reduction applies, and its identity for numbers of this width.
fn reduction(op: Spv, bits: u32) -> Option<(Op, u64)> {
    let real = |value: f64| match bits {
        16 => half::f16::from_f64(value).to_bits().into(),
        32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    };
    let sign = 1u64 << (bits.max(1) - 1);
    Some(match op {
        Spv::GroupNonUniformIAdd => (Op::IAdd, 0),
        Spv::GroupNonUniformIMul => (Op::IMul, 1),
        Spv::GroupNonUniformSMin => (Op::SMin, sign - 1),
        Spv::GroupNonUniformSMax => (Op::SMax, sign),
        Spv::GroupNonUniformUMin => (Op::UMin, u64::MAX),
        Spv::GroupNonUniformUMax => (Op::UMax, 0),
        Spv::GroupNonUniformBitwiseAnd | Spv::GroupNonUniformLogicalAnd => (Op::And, u64::MAX),
        Spv::GroupNonUniformBitwiseOr | Spv::GroupNonUniformLogicalOr => (Op::Or, 0),
        Spv::GroupNonUniformBitwiseXor | Spv::GroupNonUniformLogicalXor => (Op::Xor, 0),
        Spv::GroupNonUniformFAdd => (Op::FAdd, real(0.0)),
        Spv::GroupNonUniformFMul => (Op::FMul, real(1.0)),
        Spv::GroupNonUniformFMin => (Op::FMin, real(f64::INFINITY)),
        Spv::GroupNonUniformFMax => (Op::FMax, real(f64::NEG_INFINITY)),
        _ => return None,
    })
}

impl Translator<'_> {
    /// Moves each part of a value between lanes.
    fn moved(
        &mut self,
        ty: TypeId,
        id: Id,
        mut movement: impl FnMut(&mut Self, Value) -> Value,
    ) -> Result<Operand> {
        let (operand, is_boolean) = (self.numbers(id)?, self.types[ty].bits == 1);
        self.build(ty, |t| {
            for index in t.range(operand) {
                let dword =
                    if is_boolean { t.b.extend(t.parts[index], 1, false) } else { t.parts[index] };
                let moved = movement(t, dword);
                let part =
                    if is_boolean { t.b.compare(Compare::Ne, moved, Value::ZERO) } else { moved };
                t.parts.push(part);
            }
            Ok(())
        })
    }

    /// Helpers take part in a quad's operations.
    fn in_whole_quads(&mut self, value: Value) -> Value {
        let is_needed = self.b.shader.interface.kind == StageKind::Ps
            && self.b.shader.constant(value).is_none();
        if is_needed { self.b.op(Op::WholeQuad, &[value]) } else { value }
    }

    fn read_quad(&mut self, value: Value, sources: [u32; 4]) -> Value {
        let swizzled = self.b.quad_swizzle(value, sources);
        self.in_whole_quads(swizzled)
    }

    fn in_any_lane(&mut self, condition: Value) -> Value {
        let halves = self.b.ballot(condition, &self.target);
        let bits = self.b.op(Op::Or, &halves);
        self.b.compare(Compare::Ne, bits, Value::ZERO)
    }

    fn in_every_lane(&mut self, condition: Value) -> Value {
        let fails = self.b.op(Op::Not, &[condition]);
        let any_fails = self.in_any_lane(fails);
        self.b.op(Op::Not, &[any_fails])
    }

    /// The bits of a ballot that belong to lanes.
    fn mask(&mut self, id: Id) -> Result<Wide> {
        let all = self.numbers(id)?;
        Ok([
            self.part(all, 0),
            if self.target.lanes() == 64 { self.part(all, 1) } else { Value::ZERO },
        ])
    }

    fn has_bit(&mut self, mask: Wide, bit: Value) -> Value {
        let shifted = self.b.wide_shift(Op::LShr64, mask, bit);
        let lowest = self.b.with(Op::And, shifted[0], 1);
        self.b.compare(Compare::Ne, lowest, Value::ZERO)
    }

    /// `args` come without the scope, which can only be the subgroup.
    pub(super) fn subgroup(&mut self, op: Spv, ty: TypeId, args: &[u32]) -> Result<Operand> {
        use Spv::*;
        let target = self.target;
        let result = match (op, args) {
            (GroupNonUniformElect, []) => {
                let lane = self.b.lane(&target);
                let first = self.b.op(Op::ReadFirstLane, &[lane]);
                self.b.compare(Compare::Eq, lane, first)
            }
            (GroupNonUniformAll | SubgroupAllKHR, &[id]) => {
                self.scalar(id).map(|holds| self.in_every_lane(holds))?
            }
            (GroupNonUniformAny | SubgroupAnyKHR, &[id]) => {
                self.scalar(id).map(|holds| self.in_any_lane(holds))?
            }
            (GroupNonUniformAllEqual | SubgroupAllEqualKHR, &[id]) => self.all_equal(id)?,
            (GroupNonUniformQuadAllKHR | GroupNonUniformQuadAnyKHR, &[id]) => {
                let flip = self.b.boolean(op == GroupNonUniformQuadAllKHR);
                let holds = self.scalar(id).map(|holds| self.b.op(Op::Xor, &[holds, flip]))?;
                let mask = self.b.emit(Op::Ballot, Type(target.mask_width()), &[holds], 0);
                let in_quad = self.b.emit(Op::InverseBallot, Type::BOOL, &[mask], 1);
                let number = self.b.extend(in_quad, 1, false);
                let number = self.in_whole_quads(number);
                let any = self.b.compare(Compare::Ne, number, Value::ZERO);
                self.b.op(Op::Xor, &[any, flip])
            }
            (GroupNonUniformBallot | SubgroupBallotKHR, &[id]) => {
                let [low, high] = self.scalar(id).map(|holds| self.b.ballot(holds, &target))?;
                return self.of_parts(ty, &[low, high, Value::ZERO, Value::ZERO]);
            }
            (GroupNonUniformInverseBallot, &[id]) => {
                let (mask, lane) = (self.mask(id)?, self.b.lane(&target));
                self.has_bit(mask, lane)
            }
            (GroupNonUniformBallotBitExtract, &[id, bit]) => {
                let (mask, bit) = (self.mask(id)?, self.scalar(bit)?);
                self.has_bit(mask, bit)
            }
            (GroupNonUniformBallotBitCount, &[operation, id]) => {
                self.mask(id).map(|mask| self.count_bits(operation, mask))?
            }
            (GroupNonUniformBallotFindLSB, &[id]) => {
                self.mask(id).map(|mask| self.b.lowest_bit(mask))?
            }
            (GroupNonUniformBallotFindMSB, &[id]) => {
                self.mask(id).map(|mask| self.highest_bit(mask))?
            }
            (GroupNonUniformBroadcastFirst | SubgroupFirstInvocationKHR, &[id]) => {
                return self.moved(ty, id, |t, part| t.b.op(Op::ReadFirstLane, &[part]));
            }
            (GroupNonUniformBroadcast | SubgroupReadInvocationKHR, &[id, lane]) => {
                let lane =
                    self.scalar(lane).map(|lane| self.b.with(Op::And, lane, target.lanes() - 1))?;
                return self.moved(ty, id, |t, part| t.b.op(Op::ReadLane, &[part, lane]));
            }
            (GroupNonUniformQuadSwap, &[id, direction]) => {
                let flipped = self.literal(direction)? % 3 + 1;
                return self.moved(ty, id, |t, part| {
                    t.read_quad(part, [0, 1, 2, 3].map(|lane| lane ^ flipped))
                });
            }
            (GroupNonUniformQuadBroadcast, &[id, lane]) => {
                let lane = self.scalar(lane)?;
                return self.moved(ty, id, |t, part| {
                    (0..4).fold(Value::UNDEF, |earlier, source| {
                        let (own, number) = (t.read_quad(part, [source; 4]), t.b.constant(source));
                        let is_it = t.b.compare(Compare::Eq, lane, number);
                        t.b.op(Op::Select, &[is_it, own, earlier])
                    })
                });
            }
            (_, &[operation, id, ref cluster @ ..])
                if let Some(how) = reduction(op, self.types[ty].bits) =>
            {
                let cluster = cluster.first().map(|&id| self.literal(id)).transpose()?;
                return self.combined(ty, id, how, (operation, cluster.unwrap_or(64)));
            }
            (_, &[id, by, ref cluster @ ..]) => {
                let source = self.shuffle_source(op, by, cluster)?;
                return self.moved(ty, id, |t, part| t.b.op(Op::Shuffle, &[part, source]));
            }
            _ => return Err(misplaced(op)),
        };
        let wide = self.b.widen(result, false);
        self.map(ty, |_, _| Ok(wide))
    }

    fn shuffle_source(&mut self, op: Spv, by: Id, cluster: &[Id]) -> Result<Value> {
        let (lane, by) = (self.b.lane(&self.target), self.scalar(by)?);
        Ok(match op {
            Spv::GroupNonUniformShuffle => by,
            Spv::GroupNonUniformShuffleXor => self.b.op(Op::Xor, &[lane, by]),
            Spv::GroupNonUniformShuffleUp => self.b.op(Op::ISub, &[lane, by]),
            Spv::GroupNonUniformShuffleDown => self.b.op(Op::IAdd, &[lane, by]),
            Spv::GroupNonUniformRotateKHR => {
                let cluster =
                    cluster.first().map(|&id| self.literal(id)).transpose()?.unwrap_or(64);
                let args = [
                    self.b.constant(cluster.clamp(1, self.target.lanes()) - 1),
                    self.b.op(Op::IAdd, &[lane, by]),
                    lane,
                ];
                self.b.op(Op::BitSelect, &args)
            }
            _ => return Err(misplaced(op)),
        })
    }

    fn all_equal(&mut self, id: Id) -> Result<Value> {
        let own = self.numbers(id)?;
        let (first, ty) = (
            self.moved(own.ty, id, |t, part| t.b.op(Op::ReadFirstLane, &[part]))?,
            self.type_of(own),
        );
        let same = (0..ty.scalars()).fold(Value::TRUE, |so_far, index| {
            let is_equal = if ty.is_float {
                let [a, b] = [own, first].map(|operand| self.real(operand, index));
                self.math(Float::of_width(ty.bits)).compare(EQUAL, a, b)
            } else {
                self.b.compare_integers(
                    Compare::Eq,
                    ty.bits,
                    self.component(own, index),
                    self.component(first, index),
                )
            };
            self.b.op(Op::And, &[so_far, is_equal])
        });
        Ok(self.in_every_lane(same))
    }

    fn count_bits(&mut self, operation: u32, mask: Wide) -> Value {
        if operation == GroupOperation::Reduce as u32 {
            let counts = mask.map(|half| self.b.op(Op::BitCount, &[half]));
            return self.b.op(Op::IAdd, &counts);
        }
        let (below, lane) =
            (self.b.count_below(mask, Value::ZERO, &self.target), self.b.lane(&self.target));
        let has_own = if operation == GroupOperation::InclusiveScan as u32 {
            self.has_bit(mask, lane)
        } else {
            Value::FALSE
        };
        let own = self.b.extend(has_own, 1, false);
        self.b.op(Op::IAdd, &[below, own])
    }

    fn combined(
        &mut self,
        ty: TypeId,
        id: Id,
        (op, identity): (Op, u64),
        (operation, cluster): (u32, u32),
    ) -> Result<Operand> {
        let ([operand], own, target) = (self.alike(ty, [id])?, self.types[ty], self.target);
        require(own.is_float == op.is_float() && self.types[operand.ty].bits == own.bits)?;
        let bits = if own.bits == 1 { 32 } else { own.bits };
        let apply = |b: &mut Builder, x: Wide, y: Wide| match Float::of_width(bits) {
            _ if !own.is_float => b.integer(op, bits, x, y).expect("every width has these"),
            Float::Double => {
                let args = [b.collect(&x), b.collect(&y)];
                let result = b.emit(op, Type::PAIR, &args, Float::Double as u32);
                b.halves(result)
            }
            format => narrow(b.emit(op, Type::DWORD, &[x[0], y[0]], format as u32)),
        };
        let how =
            Combine { width: own.width(), identity: self.b.wide_constant(identity), apply: &apply };
        self.map(ty, |t, index| {
            let mut x = t.component(operand, index);
            x[0] = if own.bits == 1 { t.b.extend(x[0], 1, false) } else { x[0] };
            let result = match GroupOperation::from_u32(operation) {
                Some(GroupOperation::Reduce | GroupOperation::ClusteredReduce) => {
                    t.b.reduce(x, cluster, &how, &target)
                }
                Some(GroupOperation::InclusiveScan) => t.b.scan(x, true, &how, &target),
                Some(GroupOperation::ExclusiveScan) => t.b.scan(x, false, &how, &target),
                _ => return Err(super::values::mismatch()),
            };
            Ok(if own.bits == 1 {
                narrow(t.b.compare(Compare::Ne, result[0], Value::ZERO))
            } else {
                result
            })
        })
    }

    /// The change from one pixel of the quad to the next: along x or y, in its own row or the first.
    pub(super) fn difference(
        &mut self,
        value: Value,
        format: Float,
        axis: u32,
        is_fine: bool,
    ) -> Value {
        let kept = if is_fine { 2 >> axis } else { 0 };
        let [from, to] = [0, 1 << axis]
            .map(|bit| self.b.quad_swizzle(value, [0, 1, 2, 3].map(|lane| lane & kept | bit)));
        let change = self.math(format).sub(to, from);
        self.in_whole_quads(change)
    }

    pub(super) fn derivative(&mut self, op: Spv, ty: TypeId, id: Id) -> Result<Operand> {
        let ([operand], format) = (self.alike(ty, [id])?, self.format_of(ty)?);
        require(format != Float::Double && self.quads.is_some())?;
        // They count through x, y and the width, first plain, then fine and then coarse.
        let number = op as u32 - Spv::DPdx as u32;
        self.map(ty, |t, index| {
            let mut along =
                |axis| t.difference(t.part(operand, index), format, axis, number / 3 == 1);
            if number % 3 < 2 {
                return Ok(narrow(along(number % 3)));
            }
            let (changes, mut m) = ([0, 1].map(along), t.math(format));
            let sizes = changes.map(|change| m.abs(change));
            Ok(narrow(m.op(Op::FAdd, &sizes)))
        })
    }
}
