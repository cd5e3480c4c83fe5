//! Rebuilds a loop, as straight code if it ends after a few known iterations.
//!
//! The count comes from running the loop's tests on constants, so it does not matter how a shader
//! compiler spells them. It is only a forecast: what is left after the copies is a loop again.

use super::{Rebuilder, Round};
use crate::Result;
use crate::ir::{Class, Op, Region, Type, Unroll, Value, evaluate};

/// Iterations, and instructions in all of them, for a loop that gains nothing but its branch.
const PLAIN: (usize, usize) = (32, 800);
/// The same where unrolling is asked for, or keeps an array out of memory.
const WANTED: (usize, usize) = (256, 24_000);
/// The most instructions to look at for one value.
const FUEL: u32 = 48;

/// The loop's phis whose values are known in some iteration.
type Known = Vec<(Value, u32)>;

impl Rebuilder<'_> {
    pub(super) fn repeat(&mut self, region: Region) -> Result<bool> {
        let (opener, span) = (self.old.region(region).opener, self.t.outline.span(region));
        for (phi, &first) in self.old.region(region).phis().zip(self.old.args(opener)) {
            if self.t.outline.is_used(phi) {
                let first = self.mapped(first);
                self.define(phi, first);
            }
        }
        self.pass(opener);
        let (copies, room) = self.forecast(region);
        for copy in 0..copies {
            let start = self.b.shader.order.len();
            self.t.targets[region.index()].0 = self.b.open_block();
            self.receive(region);
            self.arm(span.arm(0))?;
            if !self.b.close()? {
                return Ok(false);
            } else if copy == 0 && (self.b.shader.order.len() - start) * (copies - 1) > 2 * room {
                break;
            }
        }
        let mut written: Vec<_> = self.phis(region).iter().map(|phi| phi.2).collect();
        self.add_written_elements(span.arm(0), &mut written)?;
        self.t.targets[region.index()].0 = self.b.open_loop(&written)?;
        self.receive(region);
        self.arm(span.arm(0))?;
        self.b.close()
    }

    /// How many times to copy the body, and how many instructions the copies may have.
    fn forecast(&mut self, region: Region) -> (usize, usize) {
        let (old, span) = (self.old, self.t.outline.span(region));
        let hint = old.region(region).unroll;
        if span.jump_count == 0 {
            return (1, 0);
        } else if span.jump_count > 1
            || hint == Unroll::Never
            || matches!(self.round, Round::Arrays)
        {
            return (0, 0);
        }
        let (mut size, mut indexes_array) = (0, false);
        for &value in &old.order[span.arm(0)] {
            let op = old[value].op;
            size += usize::from(
                op.class() != Class::Control && !matches!(op, Op::Extract | Op::Collect),
            );
            indexes_array |= matches!(op, Op::ElementLoad | Op::ElementStore)
                && old.elements[old[value].imm as usize].count > 1;
        }
        let (most, room) = if hint == Unroll::Always || indexes_array { WANTED } else { PLAIN };
        let most = most.min(room / size.max(1)).max(1);

        let phis = self.phis(region);
        let first = |&(phi, _, variable): &(Value, usize, u32)| {
            Some((phi, self.b.shader.constant(self.b.read(variable))?))
        };
        let mut known: Known = phis.iter().filter_map(first).take(16).collect();
        let (exits, next) = (self.exits(region), old.args(old.order[span.last_jump]));
        let first_phi = old.region(region).phis().next().unwrap_or(Value::UNDEF);
        for iteration in 0..=most {
            let mut is_decidable = false;
            for &(condition, leaves_on) in &exits {
                match self.run(condition, &known, span.start, &mut { FUEL }) {
                    Some(outcome) if outcome == u32::from(leaves_on) => {
                        return (iteration + 1, room);
                    }
                    outcome => is_decidable |= outcome.is_some(),
                }
            }
            if !is_decidable {
                break;
            }
            let advance = |&(phi, _): &(Value, u32)| {
                let passed = next[phi.index() - first_phi.index()];
                Some((phi, self.run(passed, &known, span.start, &mut { FUEL })?))
            };
            known = known.iter().filter_map(advance).collect();
        }
        (0, 0)
    }

    /// The tests that every iteration reaches and that leave the loop, each with the outcome that does.
    fn exits(&self, region: Region) -> Vec<(Value, bool)> {
        let (old, body) = (self.old, self.t.outline.span(region).arm(0));
        let (mut exits, mut position) = (Vec::new(), body.start);
        while position < body.end && exits.len() < 8 {
            let value = old.order[position];
            position += 1;
            if !matches!(old[value].op, Op::If | Op::Loop | Op::Else) {
                continue;
            }
            let span = self.t.outline.span(Region(old[value].imm));
            let leaves = |arm: &usize| {
                old.jump_target(old.order[span.arm(*arm).end - 1]).is_some_and(|to| to < region)
            };
            position = match (0..2).filter(|_| old[value].op == Op::If).find(leaves) {
                Some(arm) => {
                    exits.push((old.args(value)[0], arm == 0));
                    span.arm(1 - arm).start
                }
                None => span.end,
            };
        }
        exits
    }

    /// A value in an iteration of the loop that starts at `start`, if constants decide it.
    fn run(&mut self, value: Value, known: &Known, start: usize, fuel: &mut u32) -> Option<u32> {
        let (inst, args) = (self.old[value], self.old.args(value));
        let (position, is_phi) = (self.t.outline.position(value), inst.op == Op::Phi);
        if position < start || is_phi && position == start && !self.t.outline.needs_phi(value) {
            let mapped = self.mapped(value);
            return self.b.shader.constant(mapped);
        } else if is_phi {
            return known.iter().find(|entry| entry.0 == value).map(|entry| entry.1);
        }
        *fuel =
            fuel.checked_sub(1).filter(|_| inst.op.class() == Class::Pure && args.len() <= 3)?;
        let mut run = |index: usize| {
            args.get(index).map_or(Some(0), |&arg| self.run(arg, known, start, fuel))
        };
        match inst.op {
            Op::Select => run(0).and_then(|holds| run(if holds != 0 { 1 } else { 2 })),
            Op::And | Op::Or if inst.ty == Type::BOOL => {
                let (decisive, both) = (Some(u32::from(inst.op == Op::Or)), [run(0), run(1)]);
                if both.contains(&decisive) { decisive } else { both[0].and(both[1]) }
            }
            op => evaluate(op, inst.imm, [run(0)?, run(1)?, run(2)?]),
        }
    }
}
