//! Operations across lanes, and the stretches of code that run in every lane of the wave.

use super::Selector;
use crate::ir::{Class, Op, Shader, Value};
use crate::machine::Opcode::*;
use crate::machine::{Bank, Operand, flags};
use crate::passes::Place;
use crate::{Result, lacks};

pub struct WholeWave {
    /// Whether each value must be computed in inactive lanes too. Empty if none must.
    marks: Vec<bool>,
    /// The real EXEC, while all lanes are on.
    saved: Option<Operand>,
}

impl WholeWave {
    pub fn find(shader: &Shader) -> Self {
        let (mut marks, mut shuffles) = (Vec::new(), Vec::new());
        for &value in shader.order.iter().rev() {
            let op = shader[value].op;
            if super::pixel::is_dual_source_export(shader, value) {
                marks.resize(shader.value_count(), false);
                for &data in shader.args(value) {
                    find_shuffle(shader, data, &mut shuffles, &mut marks);
                }
            }
            if op == Op::WholeWave || op == Op::SetInactive {
                marks.resize(shader.value_count(), false);
                marks[value.index()] = op == Op::SetInactive;
            }
            if op == Op::WholeWave
                || op != Op::SetInactive && marks.get(value.index()) == Some(&true)
            {
                for &arg in shader.args(value) {
                    use Op::*;
                    marks[arg.index()] |= shader[arg].op.class() == Class::Pure
                        || matches!(
                            shader[arg].op,
                            Dpp | Dpp8 | PermuteRow | PermuteRows | SwapHalves | Swizzle
                        )
                        || matches!(shader[arg].op, Gather | Scatter | ReadLane | WriteLane);
                }
            }
        }
        shuffles.into_iter().for_each(|value| marks[value.index()] = true);
        Self { marks, saved: None }
    }

    pub fn contains(&self, value: Value) -> bool {
        self.marks.get(value.index()) == Some(&true)
    }

    pub fn is_on(&self) -> bool {
        self.saved.is_some()
    }
}

/// For dual-source blending, neighbours trade colours: a swap, a choice by lane, and a swap back. The
/// hardware then reads both lanes of a pair, so those steps must also run in a lane that was killed.
/// The colours themselves need not.
fn find_shuffle(shader: &Shader, data: Value, steps: &mut Vec<Value>, marks: &mut [bool]) {
    let past_swap = |mut value: Value, steps: &mut Vec<Value>| {
        let mut quad = None;
        if let Some([inner]) = shader.matches(value, Op::WholeQuad) {
            (quad, value) = (Some(value), inner);
        }
        if !matches!(shader[value].op, Op::Dpp | Op::Dpp8) {
            return value;
        }
        steps.extend(quad.into_iter().chain([value]));
        shader.args(value)[shader.args(value).len() - 1]
    };
    let choice = past_swap(data, steps);
    if let Some([condition, a, b]) = shader.matches(choice, Op::Select) {
        steps.push(choice);
        marks[condition.index()] |= shader[condition].op.class() == Class::Pure;
        past_swap(a, steps);
        past_swap(b, steps);
    }
}

impl Selector<'_> {
    pub(super) fn set_whole_wave(&mut self, on: bool) {
        match (self.whole_wave.saved, on) {
            (None, true) => {
                self.whole_wave.saved = Some(self.new_mask_op(s_or_saveexec_b32, &[Operand::ONES]))
            }
            (Some(saved), false) => {
                self.set_exec(saved);
                self.whole_wave.saved = None;
            }
            _ => return,
        }
        self.prepared.clear();
    }

    /// A new register that starts as `old`, for an instruction that leaves some lanes as they are.
    pub(super) fn writable_copy(&mut self, old: Value) -> Operand {
        let home = self.new_vector(self.shader[old].ty.0);
        if old == Value::UNDEF {
            self.code.push(define, &[home], &[]);
        } else {
            let source = if self.shader[old].op == Op::Collect {
                self.vector(old)
            } else {
                self.operand(old)
            };
            self.copy(home, source);
        }
        home
    }

    /// A lane's number or selector, which cannot be a literal.
    fn selector(&mut self, value: Value) -> Operand {
        let operand = self.scalar(value);
        if operand.is_literal() { self.prepare(operand, 0, false) } else { operand }
    }

    pub(super) fn lanes(&mut self, value: Value) -> Result<Operand> {
        let (inst, args) = (self.shader[value], self.shader.args(value));
        Ok(match (inst.op, args) {
            (Op::Ballot, &[condition]) => self.exact_mask(condition),
            (Op::InverseBallot, &[mask]) => {
                let mask = self.scalar(mask);
                let mask = self.prepare(mask, 0, false);
                if inst.imm == 0 { mask } else { self.new_mask_op(s_wqm_b32, &[mask]) }
            }
            (Op::ReadFirstLane, &[a]) => self.scalar(a),
            (Op::ReadLane | Op::WholeWave, &[a, ..]) if self.place(a) == Place::Scalar => {
                self.operand(a)
            }
            (Op::WholeQuad, &[a]) => self.operand(a),
            (Op::Keep | Op::WholeWave, &[a]) => {
                let source = self.operand(a);
                if inst.op == Op::Keep && self.outlives_loop(source, value) {
                    return Ok(source);
                }
                let home = self.new_home(value);
                self.copy(home, source);
                home
            }
            (Op::ReadLane, &[a, lane]) => {
                let (uses, home) = ([self.vector(a), self.selector(lane)], self.new_scalar(1));
                self.code.register_mut(uses[0]).is_read_across_lanes = true;
                self.code.push(v_readlane_b32, &[home], &uses);
                home
            }
            (Op::WriteLane, &[a, lane, old]) => {
                // The lane may be inactive, and then its register must not be another value's.
                let was_on = self.whole_wave.is_on();
                let (a, lane) = (self.selector(a), self.selector(lane));
                self.set_whole_wave(true);
                let home = self.writable_copy(old);
                self.code.push(v_writelane_b32, &[home], &[a, lane, home]);
                self.set_whole_wave(was_on);
                home
            }
            (Op::Dpp, &[old, source]) => {
                let (source, home) = (self.vector(source), self.writable_copy(old));
                let mov = self.code.push(v_mov_b32, &[home], &[source, home]);
                (mov.imm, mov.flags) = (inst.imm, flags::DPP);
                home
            }
            (Op::Dpp8, &[source]) => {
                let (source, home) = (self.vector(source), self.new_vector(1));
                let mov = self.code.push(v_mov_b32, &[home], &[source]);
                (mov.imm, mov.flags) = (inst.imm << 8, flags::DPP8);
                home
            }
            (Op::PermuteRow | Op::PermuteRows, &[old, source, low, high]) => {
                let (source, low, high) =
                    (self.vector(source), self.selector(low), self.selector(high));
                let opcode =
                    if inst.op == Op::PermuteRow { v_permlane16_b32 } else { v_permlanex16_b32 };
                let home = self.writable_copy(old);
                self.code.push(opcode, &[home], &[source, low, high, home]).flags =
                    inst.imm * flags::SELECT;
                home
            }
            (Op::SwapHalves, &[a]) if self.target.lanes() == 32 => self.vector(a),
            (Op::SwapHalves | Op::Swizzle | Op::Gather | Op::Scatter, _) => {
                let opcode = match inst.op {
                    Op::SwapHalves => v_permlane64_b32,
                    Op::Swizzle => ds_swizzle_b32,
                    Op::Gather => ds_bpermute_b32,
                    _ => ds_permute_b32,
                };
                let uses: Vec<_> = args.iter().map(|&arg| self.vector(arg)).collect();
                let home = self.new_vector(1);
                self.code.push(opcode, &[home], &uses).imm = inst.imm;
                home
            }
            (Op::SetInactive, &[active, inactive]) => {
                let real = self.whole_wave.saved.expect("`find` marks it");
                let (uses, home) =
                    ([self.source(inactive), self.source(active), real], self.new_vector(1));
                self.vector_op(v_cndmask_b32, &[home], &uses);
                home
            }
            (Op::EnableLanes | Op::EnableAllLanes, _) => {
                self.enable_lanes(args.first().copied())?
            }
            (op, _) => unreachable!("{op:?} is selected elsewhere"),
        })
    }

    /// Whether a register can stand for its `Keep`. Later iterations write only their own lanes of
    /// a plain VGPR, and an SGPR will do if all lanes leave together.
    fn outlives_loop(&self, source: Operand, keep: Value) -> bool {
        let bank = if self.place(keep) == Place::Scalar { Bank::Scalar } else { Bank::Vector };
        self.code.owner(source).is_some_and(|(owner, _)| self.code.registers[owner].bank == bank)
    }

    fn enable_lanes(&mut self, count: Option<Value>) -> Result<Operand> {
        let is_scalar = |inst: &crate::machine::Inst| {
            inst.opcode == define
                || !self.code.defs(inst).iter().any(|&def| self.code.is_vector(def))
        };
        if !self.code.insts.iter().all(is_scalar) || self.helpers.is_tracked() {
            return Err(lacks("llvm.amdgcn.init.exec anywhere but at the start of a shader"));
        }
        if let Some(count) = count {
            let (count, beyond) = (self.scalar(count), self.new_mask());
            self.mask_op(s_lshl_b32, beyond, &[Operand::ONES, count]);
            let below = self.new_mask_op(s_not_b32, &[beyond]);
            self.scalar_op(
                s_cmp_ge_u32,
                Operand::None,
                &[count, Operand::constant(self.target.lanes())],
            );
            self.mask_op(s_cselect_b32, self.exec(), &[Operand::ONES, below]);
        } else {
            self.set_exec(Operand::ONES);
        }
        self.restart_root();
        Ok(Operand::None)
    }
}
