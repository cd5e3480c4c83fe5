//! Regions and jumps, as branches and as masks in EXEC. `passes::uniformity` says which is which.
//!
//! When the running lanes park, the wave goes on at the nearest place where other lanes wait. No code
//! with an effect runs with EXEC zero.

use super::Selector;
use crate::ir::{Op, Region, Shader, Type, Value};
use crate::machine::Opcode::*;
use crate::machine::Operand;
use crate::passes::Place;

pub struct Open {
    region: Region,
    /// The start of a loop, or of an `If`'s second arm.
    inner_label: u32,
    end_label: u32,
    /// The arm to go back to.
    outer_arm: u32,
    /// EXEC at the start.
    entered: Operand,
    /// The lanes that are parked here, unless those will be all that entered.
    parked: Operand,
    /// While the first arm of a divergent `If` runs: the other arm's lanes, if they are saved.
    waiting: Option<Operand>,
    /// For each boolean phi of a loop that parks, its value in the next iteration.
    next_masks: Vec<(Value, Operand)>,
    /// The jump that is all of an `If`'s second arm, if its phis got their values before the first.
    early_jump: Option<Value>,
}

impl Selector<'_> {
    pub(super) fn control(&mut self, value: Value) {
        let (op, region) = (self.shader[value].op, Region(self.shader[value].imm));
        match op {
            Op::Jump => self.jump(value, region),
            Op::Else => self.begin_else(),
            Op::End => self.end(region),
            _ => self.begin(value, region),
        }
        self.prepared.clear();
        self.exec_since = self.code.insts.len();
        if !self.m0_is_stable {
            self.m0 = None;
        }
    }

    /// Whether some lanes of a quad may be switched off while others run.
    pub(super) fn is_divergent_here(&self) -> bool {
        self.open
            .iter()
            .any(|open| open.waiting.is_some() || self.uniformity.flow(open.region).parks)
    }

    fn live_phis(&self, region: Region) -> impl Iterator<Item = (usize, Value)> + use<'_> {
        self.shader.region(region).phis().enumerate().filter(|&(_, phi)| self.uses.count(phi) > 0)
    }

    fn open_arm(&mut self) {
        self.arm = self.arm_is_open.len() as u32;
        self.arm_is_open.push(true);
    }

    fn begin(&mut self, opener: Value, region: Region) {
        let (op, flow, exec) = (self.shader[opener].op, self.uniformity.flow(region), self.exec());
        let mut open = Open {
            region,
            inner_label: self.code.new_label(),
            end_label: self.code.new_label(),
            outer_arm: self.arm,
            entered: Operand::None,
            parked: Operand::None,
            waiting: None,
            next_masks: Vec::new(),
            early_jump: self.lone_jumps[region.index()].filter(|_| !flow.leaks),
        };
        let phis: Vec<_> = self.live_phis(region).map(|entry| entry.1).collect();
        for &phi in &phis {
            self.homes[phi.index()] = (self.new_home(phi), 0);
        }
        if op == Op::Loop {
            self.copy_to_phis(opener, region, false);
            self.emit(label, open.inner_label);
        }
        if let Some(jump) = open.early_jump {
            self.start_phis_early(jump, region);
        } else if flow.parks {
            if flow.leaks || op == Op::Loop {
                open.parked = self.new_mask_op(s_mov_b32, &[Operand::ZERO]);
            }
            for &phi in phis.iter().filter(|&&phi| self.shader[phi].ty == Type::BOOL) {
                let mask = if op == Op::Loop { self.new_mask() } else { self.homes[phi.index()].0 };
                self.copy_mask(mask, Operand::ZERO);
                open.next_masks.extend((op == Op::Loop).then_some((phi, mask)));
            }
        }
        let condition = self.shader.matches(opener, Op::If).map(|[condition]| condition);
        if let Some(condition) = condition.filter(|&c| self.place(c) == Place::Divergent) {
            let mask = self.operand(condition);
            open.entered = self.new_mask_op(s_and_saveexec_b32, &[mask]);
            // Unless lanes leave it from further in, the first arm ends with the EXEC that it began with.
            let others = (flow.has_leaking_child && open.early_jump.is_none())
                .then(|| self.new_mask_op(s_and_not1_b32, &[open.entered, exec]));
            open.waiting = Some(others.unwrap_or_default());
            self.emit(edge, open.inner_label);
            self.emit(s_cbranch_execz, open.inner_label);
        } else {
            if flow.parks
                && open.parked == Operand::None
                && (region != Region::ROOT || !phis.is_empty())
            {
                open.entered = self.new_mask_op(s_mov_b32, &[exec]);
            }
            if let Some(condition) = condition {
                self.test(condition);
                self.emit(edge, open.inner_label);
                self.emit(s_cbranch_scc0, open.inner_label);
            }
        }
        self.open.push(open);
        self.open_arm();
    }

    /// Notes that the shader's lanes have changed.
    pub(super) fn restart_root(&mut self) {
        if let entered @ Operand::Virtual { .. } = self.open[0].entered {
            self.copy_mask(entered, self.exec());
        }
    }

    /// Where the wave goes on when none of the running lanes is left.
    fn resume_label(&self) -> u32 {
        let holder = self.open.iter().rev().find_map(|open| match open.waiting {
            Some(_) => Some(open.inner_label),
            None => self.uniformity.flow(open.region).parks.then_some(open.end_label),
        });
        holder.unwrap_or(self.open[0].end_label)
    }

    fn begin_else(&mut self) {
        self.arm_is_open[self.arm as usize] = false;
        self.open_arm();
        let open = self.open.last_mut().expect("an `If` is open");
        let (start, entered, waiting) = (open.inner_label, open.entered, open.waiting.take());
        let is_empty = open.early_jump.is_some();
        self.emit(label, start);
        match waiting.filter(|_| !is_empty) {
            None => return,
            Some(Operand::None) => {
                _ = self.mask_op(s_and_not1_b32, self.exec(), &[entered, self.exec()])
            }
            Some(others) => self.set_exec(others),
        }
        self.emit(s_cbranch_execz, self.resume_label());
    }

    fn end(&mut self, region: Region) {
        let (open, flow) =
            (self.open.pop().expect("a region is open"), self.uniformity.flow(region));
        self.arm_is_open[self.arm as usize] = false;
        self.arm = open.outer_arm;
        self.emit(label, open.end_label);
        if !flow.parks {
            return;
        }
        if self.shader.is_loop(region) {
            for (phi, next) in open.next_masks {
                self.copy_mask(self.homes[phi.index()].0, next);
            }
            self.set_exec(open.parked);
            self.emit(s_cbranch_execnz, open.inner_label);
            self.emit(s_branch, self.resume_label());
        } else if flow.leaks {
            self.set_exec(open.parked);
            self.emit(s_cbranch_execz, self.resume_label());
        } else if open.entered != Operand::None {
            self.set_exec(open.entered);
        }
    }

    fn jump(&mut self, jump: Value, region: Region) {
        let parks = self.uniformity.flow(region).parks;
        if self.open.last().is_none_or(|open| open.early_jump != Some(jump)) {
            self.copy_to_phis(jump, region, parks);
        }
        let open = &self.open[self.open.partition_point(|open| open.region < region)];
        let target = if self.shader.is_loop(region) { open.inner_label } else { open.end_label };
        if let parked @ Operand::Virtual { .. } = open.parked {
            self.mask_op(s_or_b32, parked, &[parked, self.exec()]);
        }
        self.emit(edge, target);
        self.emit(s_branch, if parks { self.resume_label() } else { target });
    }

    /// Gives every lane what an empty second arm would. The first arm's lanes then get their own.
    fn start_phis_early(&mut self, jump: Value, region: Region) {
        let condition = self.shader.args(self.shader.region(region).opener)[0];
        let (parks, phis) =
            (self.uniformity.flow(region).parks, self.live_phis(region).collect::<Vec<_>>());
        for (index, phi) in phis {
            let (arg, home) = (self.shader.args(jump)[index], self.homes[phi.index()].0);
            if arg == Value::UNDEF {
                self.code.push(define, &[home], &[]);
            } else if self.shader[phi].ty == Type::BOOL && parks && arg != Value::FALSE {
                let uses = [self.operand(arg), self.operand(condition)];
                self.mask_op(s_and_not1_b32, home, &uses);
            } else {
                let source = self.operand(arg);
                self.code.push(copy, &[home], &[source]);
            }
        }
    }

    /// A mask that parks joins the bits of the lanes that parked before.
    fn copy_to_phis(&mut self, jump: Value, region: Region, parks: bool) {
        let phis: Vec<_> = self.live_phis(region).collect();
        let Some((&(_, first), &(_, last))) = phis.first().zip(phis.last()) else { return };
        let all_homes =
            self.homes[first.index()].0.dwords().start..self.homes[last.index()].0.dwords().end;
        let mut copies = Vec::with_capacity(phis.len());
        for (index, phi) in phis {
            let (arg, home) = (self.shader.args(jump)[index], self.homes[phi.index()].0);
            let is_mask = self.shader[phi].ty == Type::BOOL;
            if is_mask && parks {
                let open = &self.open[self.open.partition_point(|open| open.region < region)];
                let joined = open
                    .next_masks
                    .iter()
                    .find(|entry| entry.0 == phi)
                    .map_or(home, |entry| entry.1);
                // If the other lanes have their bits already, stray ones for them do no harm.
                let is_alone = !self.uniformity.flow(region).has_leaking_child
                    && open
                        .early_jump
                        .is_some_and(|early| self.shader.args(early)[index] == Value::TRUE);
                if arg != Value::FALSE {
                    let own = match arg {
                        Value::TRUE => self.exec(),
                        _ if is_alone => self.operand(arg),
                        _ => self.exact_mask(arg),
                    };
                    self.mask_op(s_or_b32, joined, &[joined, own]);
                }
                continue;
            }
            let mut source = if arg == Value::UNDEF { Operand::None } else { self.operand(arg) };
            // The copies happen at once, so one must not read what another has written.
            if source != home && source.dwords().any(|dword| all_homes.contains(&dword)) {
                let saved = if self.code.is_vector(source) {
                    self.new_vector(1)
                } else {
                    self.new_scalar(source.width())
                };
                self.code.push(copy, &[saved], &[source]);
                source = saved;
            }
            copies.push((home, source));
        }
        for (home, source) in copies {
            match source {
                Operand::None => drop(self.code.push(define, &[home], &[])),
                _ if source == home => {}
                _ => drop(self.code.push(copy, &[home], &[source])),
            }
        }
    }
}

/// For each `If` whose second arm is only a jump to its end, that jump.
pub fn find_lone_jumps(shader: &Shader) -> Vec<Option<Value>> {
    let mut jumps = vec![None; shader.regions.len()];
    for &[marker, next] in shader.order.array_windows() {
        if shader[marker].op == Op::Else
            && shader.jump_target(next) == Some(Region(shader[marker].imm))
        {
            jumps[shader[marker].imm as usize] = Some(next);
        }
    }
    jumps
}
