//! Builds a shader again from what `prune` left of it, and on the way unrolls loops, gives arrays a
//! home, links pixel inputs and straightens branches.
//!
//! Every instruction goes through the builder once more, so whatever has become constant is folded,
//! and an `If` that has become short is flattened.

mod arrays;
mod outline;
mod unroll;

use std::ops::Range;

use super::prune::refill;
use crate::Result;
use crate::budget::{Budget, limit};
use crate::ir::{
    Address, Builder, FLAT, Label, MAX_VALUES, Op, Region, Shader, Type, Value, Variable,
};
use crate::target::Target;
use arrays::Home;
use outline::Outline;

/// Below this depth, the code after an early exit becomes the other arm of its `If`.
const MAX_NESTED_EXITS: usize = 100;
/// An index that leaves any small array, in whichever dimension it stands.
const FAR_OUTSIDE: u32 = 0x7fff;
const NONE: Variable = Variable::MAX;

/// What a pixel input turned out to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Constant(u32),
    /// Four times the attribute, plus the channel.
    Channel(u32),
}

/// What one rebuild is to do besides folding.
#[derive(Clone, Copy)]
pub enum Round<'a> {
    /// Unrolls, and links each `Varying` by its slot.
    First { links: &'a [Link] },
    /// Puts each array in registers, in a table or in scratch memory.
    Arrays,
}

/// Memory that outlives a compile.
#[derive(Default)]
pub struct Tables {
    outline: Outline,
    /// What each old value is now.
    map: Vec<Value>,
    /// For a value that is used after its loop, the variables that carry its dwords there.
    carriers: Vec<Variable>,
    /// For each old region, where jumps to it go now, and the variable of its first phi.
    targets: Vec<(Label, Variable)>,
    homes: Vec<Home>,
    /// For each array, whether it only ever holds constants.
    is_table: Vec<bool>,
    args: Vec<Value>,
}

/// An `If` that stands in for the region that both of its arms end at.
struct Nested {
    shared: Region,
    outer: Label,
    second_arm: Option<Range<usize>>,
}

struct Rebuilder<'a> {
    old: &'a Shader,
    b: &'a mut Builder,
    t: &'a mut Tables,
    /// The phis of open loops that count upwards, each with the least that it can be.
    counters: Vec<(Value, u32)>,
    round: Round<'a>,
    target: &'a Target,
    budget: &'a Budget,
}

pub fn rebuild(
    old: &Shader,
    (b, t): (&mut Builder, &mut Tables),
    round: Round<'_>,
    target: &Target,
    budget: &Budget,
) -> Result<()> {
    budget.spend(4 * old.value_count())?;
    t.outline.find(old);
    b.start(old.order.len());
    b.shader.interface.clone_from(&old.interface);
    b.shader.interface.arguments.clear();
    refill(&mut t.map, old.value_count(), Value::UNDEF);
    refill(&mut t.carriers, old.value_count(), NONE);
    t.targets.clear();
    for region in &old.regions {
        t.targets.push((Label::ROOT, b.variable_count()));
        region.phis().for_each(|phi| _ = b.declare(b.unset(old[phi].ty)));
    }
    for &value in &t.outline.escaping {
        t.carriers[value.index()] = b.variable_count();
        (0..old[value].ty.parts()).for_each(|_| _ = b.declare(b.unset(old[value].ty)));
    }
    let mut rebuilder = Rebuilder { old, b, t, counters: Vec::new(), round, target, budget };
    match round {
        Round::First { .. } => rebuilder.keep_arrays()?,
        Round::Arrays => rebuilder.house_arrays()?,
    }
    rebuilder.arm(1..old.order.len() - 1)?;
    rebuilder.b.finish();
    Ok(())
}

impl Rebuilder<'_> {
    fn mapped(&mut self, value: Value) -> Value {
        let (inst, first) = (self.old[value], self.t.carriers[value.index()]);
        match self.t.map[value.index()] {
            _ if value <= Value::TRUE => value,
            _ if first != NONE && inst.ty.parts() == 1 => self.b.read(first),
            _ if first != NONE => {
                let parts: Vec<_> =
                    (first..first + inst.ty.parts()).map(|v| self.b.read(v)).collect();
                self.b.collect(&parts)
            }
            Value::UNDEF if inst.op == Op::Const => {
                self.t.map[value.index()] = self.b.constant(inst.imm);
                self.t.map[value.index()]
            }
            Value::UNDEF => self.b.unset(inst.ty),
            known => known,
        }
    }

    fn define(&mut self, old: Value, new: Value) {
        self.t.map[old.index()] = new;
        match (self.t.carriers[old.index()], self.old[old].ty.parts()) {
            (NONE, _) => {}
            (carrier, 1) => self.b.write(carrier, new),
            (first, parts) => (0..parts).for_each(|index| {
                let dword = self.b.extract(new, index as usize);
                self.b.write(first + index, dword);
            }),
        }
    }

    /// The phis of a region that are used and that vary, each with its place and its variable.
    fn phis(&self, region: Region) -> Vec<(Value, usize, Variable)> {
        let first = self.t.targets[region.index()].1;
        let all = self.old.region(region).phis().enumerate();
        let needed = all.filter(|&(_, phi)| self.t.outline.needs_phi(phi));
        needed.map(|(index, phi)| (phi, index, first + index as u32)).collect()
    }

    /// Hands the arguments of a jump, or of a loop's opener, to the region's phis.
    fn pass(&mut self, jump: Value) {
        for (_, index, variable) in self.phis(Region(self.old[jump].imm)) {
            let value = self.mapped(self.old.args(jump)[index]);
            self.b.write(variable, value);
        }
    }

    fn receive(&mut self, region: Region) {
        for (phi, _, variable) in self.phis(region) {
            let value = self.b.take(variable);
            self.define(phi, value);
        }
    }

    /// Rebuilds instructions that end with a jump, or with a region that no lane gets past.
    fn arm(&mut self, range: Range<usize>) -> Result<()> {
        let mut nested = Vec::new();
        let mut position = range.start;
        while position < range.end {
            let value = self.old.order[position];
            let (op, region) = (self.old[value].op, Region(self.old[value].imm));
            let goes_on = match op {
                Op::Jump => {
                    self.pass(value);
                    self.b.leave(self.t.targets[region.index()].0).map(|()| false)?
                }
                Op::Block => self.block(region, self.t.outline.span(region).arm(0), None)?,
                Op::If => self.branch(region, range.end, &mut nested)?,
                Op::Loop => self.repeat(region)?,
                _ => {
                    self.instruction(value)?;
                    position += 1;
                    continue;
                }
            };
            if !goes_on {
                break;
            }
            position = self.t.outline.span(region).end + 1;
        }
        self.budget.spend(4 * (position - range.start))?;
        limit(self.b.shader.value_count(), MAX_VALUES, "values")?;
        while let Some(Nested { shared, outer, second_arm }) = nested.pop() {
            if let Some(arm) = second_arm {
                self.b.open_else();
                self.arm(arm)?;
            }
            self.t.targets[shared.index()].0 = outer;
            if self.b.close()? {
                self.b.leave(outer)?;
            }
        }
        Ok(())
    }

    /// Runs `body` as the region's only arm, after sending some lanes through another if asked.
    fn block(
        &mut self,
        region: Region,
        body: Range<usize>,
        first: Option<(Value, Range<usize>)>,
    ) -> Result<bool> {
        self.t.targets[region.index()].0 = self.b.open_block();
        if let Some((condition, leaving)) = first {
            let own = self.b.open_if(condition);
            self.arm(leaving)?;
            self.b.open_else();
            self.b.leave(own)?;
            self.b.close()?;
        }
        self.arm(body)?;
        self.close(region)
    }

    fn close(&mut self, region: Region) -> Result<bool> {
        let goes_on = self.b.close()?;
        if goes_on {
            self.receive(region);
        }
        Ok(goes_on)
    }

    /// An `If` in an arm that ends at `arm_end`. `nested` gets the `If`s that it leaves open.
    fn branch(&mut self, region: Region, arm_end: usize, nested: &mut Vec<Nested>) -> Result<bool> {
        let span = self.t.outline.span(region);
        let condition = self.mapped(self.old.args(self.old.region(region).opener)[0]);
        let last_target = |end: usize| self.old.jump_target(self.old.order[end - 1]);
        let leaving = match span.reaches_end {
            _ if !matches!(condition, Value::TRUE | Value::FALSE)
                && let Some(arm) = (0..2).find(|&arm| self.only_discards(span.arm(arm))) =>
            {
                let stays = if arm == 0 { self.b.op(Op::Not, &[condition]) } else { condition };
                self.b.demote(stays, false);
                return self.block(region, span.arm(1 - arm), None);
            }
            _ if matches!(condition, Value::TRUE | Value::FALSE) => {
                return self.block(region, span.arm(usize::from(condition == Value::FALSE)), None);
            }
            [true, true] => {
                // An empty arm costs nothing if it comes last.
                let first = usize::from(span.arm(0).len() == 1);
                let condition =
                    if first == 1 { self.b.op(Op::Not, &[condition]) } else { condition };
                self.t.targets[region.index()].0 = self.b.open_if(condition);
                self.arm(span.arm(first))?;
                self.b.open_else();
                self.arm(span.arm(1 - first))?;
                return self.close(region);
            }
            // The arm that goes further out goes first, so that the other need not wait for it.
            [false, false] => usize::from(last_target(span.end) < last_target(span.middle)),
            [first_stays, _] => usize::from(first_stays),
        };
        let condition = if leaving == 1 { self.b.op(Op::Not, &[condition]) } else { condition };
        let own_end =
            if span.reaches_end == [false; 2] { span.arm(1 - leaving).end } else { arm_end };
        // If both ways end at the same place, lanes need not park there.
        if let Some(shared) = last_target(span.arm(leaving).end)
            && last_target(own_end) == Some(shared)
            && shared != Region::ROOT
            && !self.old.is_loop(shared)
            && self.b.depth() < MAX_NESTED_EXITS
        {
            let is_empty = span.arm(leaving).len() == 1;
            let condition = if is_empty { self.b.op(Op::Not, &[condition]) } else { condition };
            let outer =
                std::mem::replace(&mut self.t.targets[shared.index()].0, self.b.open_if(condition));
            nested.push(Nested { shared, outer, second_arm: is_empty.then(|| span.arm(leaving)) });
            if !is_empty {
                self.arm(span.arm(leaving))?;
                self.b.open_else();
            }
            return self.block(region, span.arm(1 - leaving), None);
        }
        self.block(region, span.arm(1 - leaving), Some((condition, span.arm(leaving))))
    }

    fn only_discards(&self, arm: Range<usize>) -> bool {
        matches!(self.old.order[arm], [demote, _] if (self.old[demote].op, self.old[demote].imm) == (Op::Demote, 1)
            && self.t.outline.lets_helpers_go_on(demote))
    }

    fn instruction(&mut self, value: Value) -> Result<()> {
        let (old, inst) = (self.old, self.old[value]);
        let mut args = std::mem::take(&mut self.t.args);
        args.clear();
        args.extend(old.args(value).iter().map(|&arg| self.mapped(arg)));
        let new = match inst.op {
            Op::Input => {
                let argument = old.interface.arguments[inst.imm as usize];
                let input = self.b.input(argument.source, argument.index);
                self.b.assume_zeros(input, !old.possible_bits(value));
                input
            }
            Op::Load | Op::Store | Op::Atomic => {
                let (address, data) = (Address::from_args(&args), args.get(Address::ARGUMENTS));
                self.b.memory(inst.op, inst.ty, *old.access(value), address, data.copied())
            }
            Op::Image => self.b.image(inst.ty, *old.image(value), &args),
            Op::ElementLoad | Op::ElementStore => {
                self.element(old.elements[inst.imm as usize], args[0], args.get(1).copied())
            }
            Op::Shuffle => self.b.lower_shuffle(args[0], args[1], self.target)?,
            Op::Varying if let Round::First { links } = self.round => {
                let weights = (inst.imm & FLAT == 0).then_some([args[0], args[1]]);
                match links[(inst.imm & !FLAT) as usize] {
                    Link::Constant(bits) => self.b.constant(bits),
                    Link::Channel(channel) => self.b.interpolate(channel, weights, self.target),
                }
            }
            Op::CountBelowLo | Op::CountBelowHi => {
                let count = self.b.emit(inst.op, inst.ty, &args, inst.imm);
                self.b.assume_zeros(count, !old.possible_bits(value));
                count
            }
            // After the copies of a loop, an index that only grows has left its array.
            Op::InRange
                if self
                    .counters
                    .iter()
                    .any(|&(phi, least)| phi == args[0] && least >= inst.imm) =>
            {
                self.b.constant(inst.imm.max(FAR_OUTSIDE))
            }
            Op::InRange if matches!(self.round, Round::Arrays) => args[0],
            Op::Demote if args[0] == Value::TRUE => Value::UNDEF,
            op => self.b.emit(op, inst.ty, &args, inst.imm),
        };
        self.t.args = args;
        if inst.ty != Type::VOID {
            self.define(value, new);
        }
        Ok(())
    }
}
