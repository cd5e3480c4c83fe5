//! Rebuilds a loop, as straight code if it ends after a few known iterations.
//!
//! The count comes from running the loop's tests on constants, so it does not matter how a shader
//! compiler spells them. It is only a forecast: what is left after the copies is a loop again.

use super::{Rebuilder, Round};
use crate::Result;
use crate::ir::{Class, MAX_VALUES, Op, Region, Type, Unroll, Value, evaluate};

/// Iterations, and instructions in all of them, for a loop that gains nothing but its branch.
const PLAIN: (usize, usize) = (32, 500);
/// The same where unrolling is asked for, or makes an array's index known.
const WANTED: (usize, usize) = (256, 24_000);
/// An array that fits in registers anyway earns a few copies, or a plain loop's room and a little more
/// for each select that they save.
const FEW_COPIES: usize = 4;
const ROOM_FOR_A_SELECT: usize = 2;
/// The most instructions to look at for one value.
const FUEL: u32 = 48;

/// A loop of unknown length gets a copy for each element of an array that it indexes, up to this many.
const MAX_GUESS: usize = 16;
const MAX_KNOWN_PHIS: usize = 256;

struct Forecast {
    copies: usize,
    /// Instructions in one copy, and the most in all of them.
    size: usize,
    room: usize,
}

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
        self.budget.spend(span.arm(0).len() * self.b.depth())?;
        let Forecast { copies, room, .. } = self.forecast(region, region);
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
        let counter = (copies > 0 && span.jump_count == 1).then(|| self.counter(region)).flatten();
        let own = counter
            .and_then(|(counter, _)| self.phis(region).into_iter().find(|phi| phi.0 == counter));
        let least = own.and_then(|(phi, _, variable)| {
            Some((phi, self.b.shader.constant(self.b.read(variable))?))
        });
        self.t.targets[region.index()].0 = self.b.open_loop(&written)?;
        self.receive(region);
        let outer = self.counters.len();
        self.counters.extend(least.map(|(phi, least)| (self.t.map[phi.index()], least)));
        self.arm(span.arm(0))?;
        self.counters.truncate(outer);
        self.b.close()
    }

    /// How many times to copy the body, if all from the start of the loop `outer` on is yet to be rebuilt.
    fn forecast(&mut self, region: Region, outer: Region) -> Forecast {
        let unknown_from = self.t.outline.span(outer).start;
        let (old, span) = (self.old, self.t.outline.span(region));
        let (hint, mut forecast) =
            (old.region(region).unroll, Forecast { copies: 0, size: 0, room: 0 });
        let (mut position, mut holds_a_loop) = (span.start + 1, false);
        while position < span.end {
            let value = old.order[position];
            position += 1;
            forecast.size += match old[value].op {
                Op::Loop => {
                    let inner = Region(old[value].imm);
                    position = self.t.outline.span(inner).end;
                    let Forecast { copies, size, .. } = self.forecast(inner, outer);
                    holds_a_loop |= copies == 0;
                    copies.max(1).saturating_mul(size).min(MAX_VALUES)
                }
                Op::ElementLoad | Op::ElementStore => self.cost_in_a_copy(value, [region, outer]),
                Op::Extract | Op::Collect | Op::FNeg | Op::FAbs => 0,
                op => usize::from(op.class() != Class::Control),
            };
        }
        // Copies of an inner loop cost much code, and save little of its time.
        let is_unwanted = hint == Unroll::Never || holds_a_loop && hint != Unroll::Always;
        if span.jump_count != 1 || is_unwanted || matches!(self.round, Round::Arrays) {
            return Forecast { copies: usize::from(span.jump_count == 0), ..forecast };
        }
        let saved = self.selects_saved(region);
        let indexes_array = saved != Some(0);
        let (most, room) = if hint == Unroll::Always || indexes_array { WANTED } else { PLAIN };
        let size = forecast.size.max(1);
        let worthwhile = match saved {
            Some(selects @ 1..) if hint != Unroll::Always => {
                FEW_COPIES.max((PLAIN.1 + ROOM_FOR_A_SELECT * selects) / size)
            }
            _ => most,
        };
        let most = most.min(room / size).min(worthwhile).max(1);
        let guess = self
            .counter(region)
            .filter(|&(_, count)| indexes_array && count as usize <= most.min(MAX_GUESS));
        let copies = self
            .count_iterations(region, most, unknown_from)
            .or(guess.map(|(_, count)| count as usize));
        Forecast { copies: copies.unwrap_or(0), room, ..forecast }
    }

    /// The selects in each iteration that copies would not need. `None` if they keep an array out of memory.
    fn selects_saved(&self, region: Region) -> Option<usize> {
        let (old, body) = (self.old, self.t.outline.span(region).arm(0));
        let body = old.order[body].iter().take(if old.elements.is_empty() { 0 } else { WANTED.1 });
        let accesses =
            body.filter(|&&value| matches!(old[value].op, Op::ElementLoad | Op::ElementStore));
        accesses
            .map(|&value| (old.elements[old[value].imm as usize], old.args(value)[0]))
            .filter(|&(at, index)| {
                !self.t.is_table[at.array as usize]
                    && self.depends_on_phi(index, region, &mut { FUEL })
            })
            .map(|(at, _)| self.selects(at))
            .sum()
    }

    /// The instructions that an array's access takes once these loops are unrolled.
    fn cost_in_a_copy(&mut self, access: Value, loops: [Region; 2]) -> usize {
        let (at, index) =
            (self.old.elements[self.old[access].imm as usize], self.old.args(access)[0]);
        let is_known = at.count == 1
            || self.t.is_table[at.array as usize]
            || loops.iter().any(|&region| self.depends_on_phi(index, region, &mut { FUEL }))
            || self.run(index, &[], self.t.outline.span(loops[1]).start, &mut { FUEL }).is_some();
        if is_known { 0 } else { self.selects(at).unwrap_or(1) }
    }

    /// A phi that counts from zero and indexes an array, with that array's length.
    fn counter(&self, region: Region) -> Option<(Value, u32)> {
        let (old, span) = (self.old, self.t.outline.span(region));
        let (data, next) = (old.region(region), old.args(old.order[span.last_jump]));
        let counts = |&(phi, _): &(Value, u32)| {
            let index = phi.index() - data.phis().next().unwrap_or(phi).index();
            let step = old
                .matches(next[index], Op::IAdd)
                .filter(|&[of, _]| of == phi)
                .and_then(|[_, step]| old.constant(step));
            old.args(data.opener)[index] == Value::ZERO && step == Some(1)
        };
        let indices = old.order[span.arm(0)]
            .iter()
            .filter_map(|&value| Some((old.matches::<1>(value, Op::InRange)?[0], old[value].imm)));
        indices
            .filter(|&(index, _)| (old[index].op, old[index].imm) == (Op::Phi, region.0))
            .filter(counts)
            .max_by_key(|index| index.1)
    }

    fn depends_on_phi(&self, value: Value, region: Region, fuel: &mut u32) -> bool {
        let inst = self.old[value];
        *fuel = fuel.saturating_sub(1);
        match inst.op {
            _ if *fuel == 0
                || self.t.outline.position(value) < self.t.outline.span(region).start =>
            {
                false
            }
            Op::Phi if self.old.is_loop(Region(inst.imm)) && inst.imm != region.0 => {
                let inner = self.old.region(Region(inst.imm));
                let first =
                    inner.phis().zip(self.old.args(inner.opener)).find(|pair| pair.0 == value);
                first.is_some_and(|(_, &first)| self.depends_on_phi(first, region, fuel))
            }
            Op::Phi => inst.imm == region.0,
            op => {
                op.class() == Class::Pure
                    && self
                        .old
                        .args(value)
                        .iter()
                        .any(|&arg| self.depends_on_phi(arg, region, fuel))
            }
        }
    }

    /// How many times the loop starts, if that is known and it repeats at most `most` times.
    fn count_iterations(
        &mut self,
        region: Region,
        most: usize,
        unknown_from: usize,
    ) -> Option<usize> {
        let (old, span) = (self.old, self.t.outline.span(region));
        let phis = old.region(region).phis();
        let (first_phi, mut known) = (phis.clone().next()?, Known::new());
        for (phi, &first) in phis.zip(old.args(old.region(region).opener)) {
            if self.t.outline.is_used(phi) && known.len() < MAX_KNOWN_PHIS {
                known.extend(
                    self.run(first, &[], unknown_from, &mut { FUEL }).map(|bits| (phi, bits)),
                );
            }
        }
        let (exits, next) = (self.exits(region), old.args(old.order[span.last_jump]));
        for iteration in 0..=most {
            let mut is_decidable = false;
            for &(condition, leaves_on) in &exits {
                match self.run(condition, &known, unknown_from, &mut { FUEL }) {
                    Some(outcome) if outcome == u32::from(leaves_on) => return Some(iteration + 1),
                    outcome => is_decidable |= outcome.is_some(),
                }
            }
            let advance = |&(phi, _): &(Value, u32)| {
                let passed = next[phi.index() - first_phi.index()];
                Some((phi, self.run(passed, &known, unknown_from, &mut { FUEL })?))
            };
            known = is_decidable.then(|| known.iter().filter_map(advance).collect())?;
        }
        None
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

    /// A value in an iteration, if constants and the known phis decide it.
    fn run(
        &mut self,
        value: Value,
        known: &[(Value, u32)],
        start: usize,
        fuel: &mut u32,
    ) -> Option<u32> {
        let (inst, args) = (self.old[value], self.old.args(value));
        if self.t.outline.position(value) < start {
            let mapped = self.mapped(value);
            return self.b.shader.constant(mapped);
        } else if inst.op == Op::Phi {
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
