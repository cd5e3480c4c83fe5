//! Interpolation, exports, and the helper lanes of pixel shaders.
//!
//! Helpers run from the start until nothing needs them any more, and are dropped at the next point
//! outside all control flow. A demoted lane is a helper until such a point. While helpers may be
//! running, every effect is masked to the live lanes.

use super::Selector;
use crate::ir::export::{self, DEPTH_TARGET, DUAL_SOURCE_TARGETS};
use crate::ir::{Class, HIGH_HALF, LOW_HALF, Op, Shader, Value};
use crate::machine::Opcode::*;
use crate::machine::{Bank, Operand, flags};

const SHORT_TAIL: usize = 24;

pub struct Helpers {
    /// The position of the last instruction that needs whole quads.
    needed_until: Option<usize>,
    /// The positions of each outermost statement that holds a `Demote`, last first.
    demoting: Vec<std::ops::Range<usize>>,
    asks_if_live: bool,
    /// A `Demote` that only a little arithmetic and the exports follow, which may run without lanes.
    last_demote: Option<Value>,
    live: Operand,
    /// Whether EXEC may have lanes that are not live.
    may_run: bool,
    /// Where a wave goes when it has no live lane left.
    exit_label: Option<u32>,
}

impl Helpers {
    pub fn find(shader: &Shader) -> Self {
        let mut helpers = Self {
            needed_until: None,
            demoting: Vec::new(),
            asks_if_live: false,
            last_demote: None,
            live: Operand::None,
            may_run: false,
            exit_label: None,
        };
        if shader.interface.kind != wavesmith_core::StageKind::Ps {
            return helpers;
        }
        let (mut depth, mut start, mut demotes) = (0, 0, false);
        for (position, &value) in shader.order.iter().enumerate() {
            if depth <= 1 {
                start = position;
            }
            match shader[value].op {
                Op::If | Op::Block | Op::Loop => depth += 1,
                Op::End => depth -= 1,
                Op::Demote => demotes = true,
                Op::IsLive | Op::IsQuadLive => helpers.asks_if_live = true,
                Op::Image if !shader.image(value).needs_helpers() => {}
                Op::Image | Op::WholeQuad | Op::ParamLoad | Op::InterpInRegisterP10 => {
                    helpers.needed_until = Some(position)
                }
                op if shader.interface.keeps_helpers && op.crosses_lanes() => {
                    helpers.needed_until = Some(position)
                }
                _ => {}
            }
            if depth <= 1 && std::mem::take(&mut demotes) {
                helpers.demoting.push(start..position + 1);
            }
        }
        helpers.demoting.reverse();
        let is_harmless = |value: &&Value| {
            shader[**value].op == Op::Export || shader[**value].op.class() == Class::Pure
        };
        let mut tail = shader.order.iter().rev().skip(2).take(SHORT_TAIL);
        if tail.clone().next().is_some_and(|&last| shader[last].op == Op::Export) {
            helpers.last_demote = tail
                .find(|value| !is_harmless(value))
                .copied()
                .filter(|_| shader.interface.pal_address32_hi.is_some());
        }
        helpers
    }

    pub fn is_tracked(&self) -> bool {
        self.live != Operand::None
    }
}

pub fn is_dual_source_export(shader: &Shader, value: Value) -> bool {
    shader[value].op == Op::Export && DUAL_SOURCE_TARGETS.contains(&(shader[value].imm >> 4 & 63))
}

/// Whether every instruction that reads M0 wants the same input there.
pub fn has_one_m0(shader: &Shader) -> bool {
    let mut wanted = None;
    shader.order.iter().all(|&value| match shader[value].op {
        Op::InterpP1 | Op::InterpP2 | Op::InterpMove | Op::ParamLoad => {
            let mask = shader.args(value)[shader.args(value).len() - 1];
            shader[mask].op == Op::Input && *wanted.get_or_insert(mask) == mask
        }
        Op::Load | Op::Store | Op::Atomic => shader.access(value).space != crate::ir::Space::Gds,
        op => !matches!(op, Op::SendMessage | Op::OrderedCount),
    })
}

impl Selector<'_> {
    pub(super) fn enter_whole_quads(&mut self) {
        let helpers = &self.helpers;
        if helpers.needed_until.is_some() || helpers.asks_if_live || !helpers.demoting.is_empty() {
            self.helpers.live = self.new_mask_op(s_mov_b32, &[self.exec()]);
        }
        if self.helpers.needed_until.is_some() {
            self.mask_op(s_wqm_b32, self.exec(), &[self.exec()]);
            self.helpers.may_run = true;
        }
    }

    pub(super) fn drop_helpers_if_done(&mut self, position: usize) {
        let is_done = self.helpers.needed_until.is_none_or(|last| position > last);
        let is_outside =
            self.open.len() == 1 && self.shader[self.shader.order[position]].op != Op::End;
        if self.helpers.may_run && is_done && is_outside && !self.whole_wave.is_on() {
            self.mask_op(s_and_b32, self.exec(), &[self.exec(), self.helpers.live]);
            self.helpers.may_run = false;
            // What was read from the first lane may have come from a helper.
            self.forget_lane_reads();
        }
        if self.helpers.demoting.pop_if(|statement| statement.start == position).is_some() {
            self.helpers.may_run = true;
        }
    }

    pub(super) fn leave_only_live_lanes(&mut self) {
        if self.helpers.is_tracked() {
            self.set_exec(self.helpers.live);
        }
    }

    /// Emits an effect that helper lanes must not have.
    pub(super) fn in_live_lanes<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let saved = self
            .helpers
            .may_run
            .then(|| self.new_mask_op(s_and_saveexec_b32, &[self.helpers.live]));
        let result = emit(self);
        saved.into_iter().for_each(|saved| self.set_exec(saved));
        result
    }

    pub(super) fn pixel(&mut self, value: Value) -> Operand {
        let (inst, args, live) = (self.shader[value], self.shader.args(value), self.helpers.live);
        match inst.op {
            Op::IsLive => self.new_mask_op(s_mov_b32, &[live]),
            Op::IsQuadLive => self.new_mask_op(s_wqm_b32, &[live]),
            Op::Demote => {
                let (opcode, mask) = self.conjunction(args[0]);
                if self.open.len() == 1 && !self.whole_wave.is_on() {
                    // Out here every live lane is active.
                    self.mask_op(opcode, live, &[live, mask]);
                } else {
                    let opposite = if opcode == s_and_b32 { s_and_not1_b32 } else { s_and_b32 };
                    let demoted = self.new_mask_op(opposite, &[self.exec(), mask]);
                    self.mask_op(s_and_not1_b32, live, &[live, demoted]);
                }
                if self.helpers.last_demote != Some(value) {
                    let exit =
                        *self.helpers.exit_label.get_or_insert_with(|| self.code.new_label());
                    self.emit(s_cbranch_scc0, exit);
                }
                Operand::None
            }
            Op::Export => {
                let data = [0, 1, 2, 3].map(|index| match args[index] {
                    Value::UNDEF => Operand::None,
                    arg => self.vector(arg),
                });
                self.in_live_lanes(|s| s.code.push(exp, &[], &data).imm = inst.imm);
                Operand::None
            }
            Op::InterpInRegisterP10 | Op::InterpInRegisterP2 => {
                const NO_WAIT: u32 = 7;
                let (uses, home) =
                    ([0, 1, 2].map(|index| self.vector(args[index])), self.new_vector(1));
                let is_second = inst.op == Op::InterpInRegisterP2;
                let is_half = inst.imm & (LOW_HALF | HIGH_HALF) != 0;
                let opcode =
                    v_interp_p10_f32.plus(2 * usize::from(is_half) + usize::from(is_second));
                // The first step has parameters as its first and last source, the second as its first.
                let parameters = if is_second { 0b001 } else { 0b101 };
                let step = self.code.push(opcode, &[home], &uses);
                step.imm = NO_WAIT;
                step.flags = u32::from(inst.imm & HIGH_HALF != 0) * parameters * flags::SELECT;
                home
            }
            _ => self.interpolate(value),
        }
    }

    fn interpolate(&mut self, value: Value) -> Operand {
        let (inst, args) = (self.shader[value], self.shader.args(value));
        let mask = self.scalar(args[args.len() - 1]);
        self.set_m0(mask);
        if inst.imm & (LOW_HALF | HIGH_HALF) != 0 {
            let (opcode, weight, sum) = match *args {
                [sum, weight, _] => (v_interp_p2_f16, self.vector(weight), self.vector(sum)),
                _ => (v_interp_p1ll_f16, self.vector(args[0]), Operand::None),
            };
            let home = self.new_vector(1);
            let step = self.code.push(opcode, &[home], &[weight, Operand::M0, sum]);
            (step.imm, step.flags) =
                (inst.imm, u32::from(inst.imm & HIGH_HALF != 0) * flags::SELECT);
            return home;
        }
        let (opcode, home, source) = match inst.op {
            Op::InterpP1 => (v_interp_p1_f32, self.new_vector(1), self.vector(args[0])),
            Op::InterpP2 => (v_interp_p2_f32, self.writable_copy(args[0]), self.vector(args[1])),
            Op::InterpMove => (v_interp_mov_f32, self.new_vector(1), Operand::None),
            _ => {
                // Each lane of a quad gets the value of one vertex, and its neighbours read it there.
                let splits_quads = self.is_divergent_here();
                let home = self
                    .code
                    .new_register(if splits_quads { Bank::WholeWave } else { Bank::Vector }, 1);
                let data = self.code.register_mut(home);
                (data.may_spill, data.is_read_across_lanes) = (false, true);
                let saved = splits_quads.then(|| self.new_mask_op(s_mov_b32, &[self.exec()]));
                if let Some(saved) = saved {
                    self.mask_op(s_wqm_b32, self.exec(), &[saved]);
                }
                self.code.push(lds_param_load, &[home], &[Operand::M0]).imm = inst.imm;
                saved.into_iter().for_each(|saved| self.set_exec(saved));
                return home;
            }
        };
        let old = if inst.op == Op::InterpP2 { home } else { Operand::None };
        self.code.push(opcode, &[home], &[source, Operand::M0, old]).imm = inst.imm;
        home
    }

    /// The hardware waits for a last export even from a wave without pixels.
    pub(super) fn emit_discard_exit(&mut self) {
        let Some(exit) = self.helpers.exit_label else { return };
        let (interface, after) = (&self.shader.interface, self.code.new_label());
        if !interface.results.is_empty() {
            self.emit(s_branch, after);
        }
        self.emit(label, exit);
        self.set_exec(Operand::ZERO);
        let has_only_depth =
            self.target.null_export == 0 && !interface.exports_color && interface.exports_depth;
        let target = if has_only_depth { DEPTH_TARGET } else { self.target.null_export };
        self.emit(exp, target << 4 | export::DONE | export::VALID_MASK);
        self.emit(s_endpgm, 0);
        self.emit(label, after);
    }
}
