//! Follows a function's structured control flow, and inlines what it calls.
//!
//! SPIR-V states its constructs, and lanes must meet again exactly at their merge blocks, so nothing
//! is recovered from the graph. A branch on a constant is taken here, and its other side never read.

use spirv::{LoopControl, Op};

use super::Translator;
use super::module::{Block, Id, flags, malformed, misplaced};
use super::pointers::Place;
use super::types::TypeId;
use super::values::{Entry, Operand, require};
use crate::Result;
use crate::budget::limit;
use crate::ir::{self, Compare, Label, Unroll, Value, Variable};

/// Constructs and calls together. A loop counts three times.
const MAX_NESTING: usize = 400;

/// The call that is being translated.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// Tells this call's visits to a block from those of earlier calls.
    number: u32,
    exit: Label,
    result: (TypeId, Variable),
    first_construct: usize,
}

#[derive(Default)]
pub struct Flow {
    frame: Frame,
    calls: u32,
    /// The blocks that open constructs end at or repeat from, each with where a branch to it jumps.
    constructs: Vec<(Id, Label)>,
    active: Vec<Id>,
    /// For each block, the last call that entered it and the last search that found it.
    visits: Vec<[u32; 2]>,
    searches: u32,
    /// For each phi, the variable of its first part.
    phi_variables: Vec<Variable>,
}

impl Flow {
    pub fn reset(&mut self, module: &super::Module) {
        (self.frame, self.calls, self.searches) = Default::default();
        self.constructs.clear();
        self.active.clear();
        self.visits.clear();
        self.visits.resize(module.blocks.len(), [0; 2]);
        self.phi_variables.clear();
        self.phi_variables.resize(module.phis.len(), Variable::MAX / 2);
    }
}

impl Translator<'_> {
    /// Returns `None` if no lane comes back.
    pub(super) fn call(&mut self, id: Id, arguments: &[Id]) -> Result<Option<Operand>> {
        let (module, function) = (self.module, self.module.function(id)?);
        if self.flow.active.contains(&id) {
            return Err(malformed("a function calls itself"));
        }
        require(function.parameters.len() == arguments.len())?;
        for (&parameter, &argument) in
            module.parameters[function.parameters.clone()].iter().zip(arguments)
        {
            if let Entry::Unplaced(_) = self.entry(argument) {
                self.pointer(argument)?;
            }
            self.define(parameter, self.entry(argument))?;
        }
        let ty = self.type_id(function.result)?;
        let result = self.declare_variables(ty)?;
        self.flow.calls += 1;
        let (number, first_construct) = (self.flow.calls, self.flow.constructs.len());
        let frame =
            Frame { number, exit: self.b.open_block(), result: (ty, result), first_construct };
        let caller = std::mem::replace(&mut self.flow.frame, frame);
        self.flow.active.push(id);
        for phi in function.phis.clone() {
            self.at = module.phis[phi];
            let ty = self.type_id(module.instruction(self.at).1.first().copied().unwrap_or(0))?;
            self.flow.phi_variables[phi] = self.declare_variables(ty)?;
        }
        self.run(function.entry, false)?;
        self.flow.active.pop();
        self.flow.frame = caller;
        let returned = self.b.close()?.then(|| self.take_variables(ty, result)).transpose();
        self.b.forget(result);
        returned
    }

    pub(super) fn declare_variables(&mut self, ty: TypeId) -> Result<Variable> {
        let (unset, first) = (self.filled(ty, Value::UNDEF)?, self.b.variable_count());
        self.parts.drain(unset.start as usize..).for_each(|part| _ = self.b.declare(part));
        limit(self.b.variable_count() as usize, ir::MAX_VALUES, "dwords of variables")?;
        Ok(first)
    }

    fn take_variables(&mut self, ty: TypeId, first: Variable) -> Result<Operand> {
        self.build(ty, |t| {
            t.parts.extend((first..first + t.types[ty].parts).map(|variable| t.b.take(variable)));
            Ok(())
        })
    }

    fn give_variables(&mut self, (ty, first): (TypeId, Variable), id: Id) -> Result<()> {
        let value = self.value(id)?;
        let parts = self.range(self.retyped(value, ty)?);
        self.budget.spend(parts.len())?;
        (first..)
            .zip(&self.parts[parts])
            .for_each(|(variable, &part)| self.b.write(variable, part));
        Ok(())
    }

    /// The position in `constructs` of the one that a branch to this block leaves or repeats.
    fn construct_of(&self, block: Id) -> Option<usize> {
        let first = self.flow.frame.first_construct;
        self.flow.constructs[first..]
            .iter()
            .rposition(|construct| construct.0 == block)
            .map(|index| first + index)
    }

    pub(super) fn ends_construct(&self, block: Id) -> bool {
        self.construct_of(block).is_some()
    }

    fn open_construct(&mut self, block: Id, label: Label) -> Label {
        self.flow.constructs.push((block, label));
        label
    }

    pub(super) fn open_block_before(&mut self, block: Id) -> Label {
        let label = self.b.open_block();
        self.open_construct(block, label)
    }

    pub(super) fn close_construct(&mut self) -> Result<bool> {
        self.flow.constructs.pop();
        self.b.close()
    }

    /// Translates blocks from `id` on, until every lane has jumped to an open construct.
    pub(super) fn run(&mut self, mut id: Id, mut is_in_own_loop: bool) -> Result<()> {
        limit(self.b.depth(), MAX_NESTING, "levels of nested control flow and calls")?;
        loop {
            if !is_in_own_loop && let Some(index) = self.construct_of(id) {
                return self.b.leave(self.flow.constructs[index].1);
            }
            let block = self.module.block(id)?;
            let merge = block.merge.map(|at| self.module.instruction(at));
            let next = match merge {
                Some((Op::LoopMerge, args)) if !is_in_own_loop => self.repeat(id, args)?,
                _ if !self.body(id, block)? => None,
                Some((Op::SelectionMerge, &[merge, _])) => self.selection(id, block, merge)?,
                _ => self.terminate(id, block)?,
            };
            let Some(next) = next else { return Ok(()) };
            (id, is_in_own_loop) = (next, false);
        }
    }

    /// Says whether any lane gets to the terminator.
    fn body(&mut self, id: Id, block: &Block) -> Result<bool> {
        let visit = &mut self.flow.visits[self.module.number(id, flags::LABEL)?][0];
        if std::mem::replace(visit, self.flow.frame.number) == self.flow.frame.number {
            return Err(malformed(format_args!(
                "the control flow that reaches %{id} is not structured"
            )));
        }
        self.budget.spend(16 + 8 * (block.terminator - block.start))?;
        let (mut at, mut phi) = (block.start, block.phis.start);
        while at < block.terminator {
            let (op, args) = self.module.instruction(at);
            (self.at, at) = (at, at + 1 + args.len());
            match (op, args) {
                (Op::Phi, &[ty, id, ..]) => {
                    let value =
                        self.take_variables(self.type_id(ty)?, self.flow.phi_variables[phi])?;
                    self.define(id, Entry::Value(value))?;
                    phi += 1;
                }
                (Op::FunctionCall, &[_, id, function, ref arguments @ ..]) => {
                    match self.call(function, arguments)? {
                        Some(result) => self.define(id, Entry::Value(result))?,
                        None => return Ok(false),
                    }
                }
                _ => self.instruction(op, args)?,
            }
            limit(self.b.shader.value_count().max(self.parts.len() / 8), ir::MAX_VALUES, "values")?;
        }
        self.at = block.terminator;
        Ok(true)
    }

    /// Gives the phis of `to` what they get on the way from `from`.
    pub(super) fn cross(&mut self, from: Id, to: Id) -> Result<Id> {
        let module = self.module;
        for phi in module.block(to)?.phis.clone() {
            let [ty, _, pairs @ ..] = module.instruction(module.phis[phi]).1 else {
                return Err(misplaced(Op::Phi));
            };
            self.budget.spend(pairs.len())?;
            let pair = pairs.as_chunks().0.iter().find(|[_, parent]| *parent == from);
            let [value, _] =
                pair.ok_or_else(|| malformed(format_args!("a phi of %{to} lacks %{from}")))?;
            self.give_variables((self.type_id(*ty)?, self.flow.phi_variables[phi]), *value)?;
        }
        Ok(to)
    }

    pub(super) fn run_across(&mut self, from: Id, to: Id) -> Result<()> {
        self.cross(from, to)?;
        self.run(to, false)
    }

    /// A terminator that starts no selection. Returns the block that the remaining lanes go on with.
    fn terminate(&mut self, id: Id, block: &Block) -> Result<Option<Id>> {
        let frame = self.flow.frame;
        match self.module.instruction(block.terminator) {
            (Op::Branch, &[to]) => return self.cross(id, to).map(Some),
            (Op::BranchConditional, &[condition, a, b, ..]) => {
                let condition = self.condition(condition, [a, b])?;
                if let Value::TRUE | Value::FALSE = condition {
                    return self.cross(id, if condition == Value::TRUE { a } else { b }).map(Some);
                }
                let depth = |block| self.construct_of(block).unwrap_or(usize::MAX);
                let (condition, leaving, staying) = match depth(b) < depth(a) {
                    true => (self.b.op(ir::Op::Not, &[condition]), b, a),
                    false => (condition, a, b),
                };
                let own = self.b.open_if(condition);
                self.run_across(id, leaving)?;
                self.b.open_else();
                self.b.leave(own)?;
                self.b.close()?;
                return self.cross(id, staying).map(Some);
            }
            (op @ (Op::Kill | Op::TerminateInvocation), _) => {
                self.note_discard()?;
                // Drivers have always let `OpKill` demote. The other may where nobody can tell.
                let features = self.module.features;
                let is_noticed = self.module.has_loops || features.uses_subgroups;
                let demotes = op == Op::Kill
                    && !(features.uses_subgroups && self.b.shader.interface.keeps_helpers);
                let may_go_on = !features.may_fault && (demotes || !is_noticed);
                self.b.effect(ir::Op::Demote, &[Value::FALSE], may_go_on.into());
                self.b.leave(self.pixel.before_exports.unwrap_or(Label::ROOT))?;
            }
            (Op::ReturnValue, &[value]) => {
                self.give_variables(frame.result, value)?;
                self.b.leave(frame.exit)?;
            }
            (Op::Return | Op::Unreachable, _) => self.b.leave(frame.exit)?,
            (op, _) => return Err(misplaced(op)),
        }
        Ok(None)
    }

    fn condition(&mut self, id: Id, sides: [Id; 2]) -> Result<Value> {
        let condition = self.scalar(id)?;
        require(self.b.shader[condition].ty == ir::Type::BOOL)?;
        Ok(if sides[0] == sides[1] { Value::TRUE } else { condition })
    }

    fn selection(&mut self, id: Id, block: &Block, merge: Id) -> Result<Option<Id>> {
        match self.module.instruction(block.terminator) {
            (Op::BranchConditional, &[condition, a, b, ..]) => {
                match self.condition(condition, [a, b])? {
                    known @ (Value::TRUE | Value::FALSE) => {
                        self.open_block_before(merge);
                        self.run_across(id, if known == Value::TRUE { a } else { b })?;
                    }
                    condition => {
                        let label = self.b.open_if(condition);
                        self.open_construct(merge, label);
                        self.run_across(id, a)?;
                        self.b.open_else();
                        self.run_across(id, b)?;
                    }
                }
            }
            (Op::Switch, &[selector, default, ref cases @ ..]) => {
                self.open_block_before(merge);
                self.switch(id, selector, default, cases)?;
            }
            (op, _) => return Err(misplaced(op)),
        }
        Ok(self.close_construct()?.then_some(merge))
    }

    fn repeat(&mut self, header: Id, args: &[u32]) -> Result<Option<Id>> {
        let &[merge, continuing, control, ..] = args else { return Err(misplaced(Op::LoopMerge)) };
        let written = self.written_by_loop(header, merge)?;
        self.open_block_before(merge);
        let again = self.b.open_loop(&written)?;
        self.b.shader.regions.last_mut().expect("it was just opened").unroll =
            match LoopControl::from_bits_truncate(control) {
                control if control.contains(LoopControl::DONT_UNROLL) => Unroll::Never,
                control if control.contains(LoopControl::UNROLL) => Unroll::Always,
                _ => Unroll::IfSmall,
            };
        self.open_construct(header, again);
        if continuing == header {
            self.run(header, true)?;
        } else {
            self.open_block_before(continuing);
            self.run(header, true)?;
            if self.close_construct()? {
                self.run(continuing, false)?;
            }
        }
        self.close_construct()?;
        Ok(self.close_construct()?.then_some(merge))
    }

    /// The blocks that can be reached from `start` without entering one that `stops`, and those that
    /// did stop the search.
    pub(super) fn search(&mut self, start: Id, stops: impl Fn(Id) -> bool) -> Result<[Vec<Id>; 2]> {
        self.flow.searches += 1;
        self.flow.visits[self.module.number(start, flags::LABEL)?][1] = self.flow.searches;
        let (mut found, mut stopped, mut done) = (vec![start], Vec::new(), 0);
        while let Some(&id) = found.get(done) {
            done += 1;
            let (successors, step) =
                match self.module.instruction(self.module.block(id)?.terminator) {
                    (Op::Branch, all) => (all, 1),
                    (Op::BranchConditional, all) => (all.get(1..3).unwrap_or_default(), 1),
                    (Op::Switch, &[selector, ref all @ ..]) => {
                        (all, 1 + self.module.literal_words(selector))
                    }
                    _ => (&[][..], 1),
                };
            self.budget.spend(4 + successors.len())?;
            for &next in successors.iter().step_by(step) {
                let visit = &mut self.flow.visits[self.module.number(next, flags::LABEL)?][1];
                if std::mem::replace(visit, self.flow.searches) != self.flow.searches {
                    if stops(next) || self.construct_of(next).is_some() {
                        &mut stopped
                    } else {
                        &mut found
                    }
                    .push(next);
                }
            }
        }
        Ok([found, stopped])
    }

    fn written_by_loop(&mut self, header: Id, merge: Id) -> Result<Vec<Variable>> {
        let (module, [blocks, _]) = (self.module, self.search(header, |id| id == merge)?);
        let mut roots = Vec::new();
        for id in blocks {
            roots.extend_from_slice(&module.writes[module.block(id)?.writes.clone()]);
        }
        // Of what a callee writes, only the global variables outlive it.
        let (mut callees, mut done) = (Vec::new(), 0);
        while let Some(&root) = roots.get(done) {
            done += 1;
            if module.has(root, flags::FUNCTION) && !callees.contains(&root) {
                let writes = &module.writes[module.function(root)?.writes.clone()];
                roots.extend(
                    writes.iter().filter(|&&id| module.has(id, flags::PRIVATE | flags::FUNCTION)),
                );
                callees.push(root);
            }
            self.budget.spend(4 + callees.len())?;
        }
        roots.sort_unstable();
        roots.dedup();
        let mut written = Vec::new();
        for root in roots {
            if let Entry::Pointer(_, index) = self.entry(root)
                && let pointer = self.pointers[index as usize]
                && let Place::Variables(first) = pointer.place
            {
                let first = first + pointer.offset / 4;
                self.check_size(pointer.ty)?;
                written.extend(first..first + self.types[pointer.ty].parts);
            }
        }
        for phi in module.block(header)?.phis.clone() {
            let ty =
                self.type_id(module.instruction(module.phis[phi]).1.first().copied().unwrap_or(0))?;
            self.check_size(ty)?;
            written.extend((self.flow.phi_variables[phi]..).take(self.types[ty].parts as usize));
        }
        written.sort_unstable();
        written.dedup();
        Ok(written)
    }

    /// Whether the selector is one of these literals.
    pub(super) fn is_any_of(&mut self, selector: Operand, literals: &[&[u32]]) -> Value {
        let (bits, own) = (self.type_of(selector).bits, self.component(selector, 0));
        literals.iter().fold(Value::FALSE, |so_far, literal| {
            let literal = [0, literal.len() - 1].map(|half| self.b.constant(literal[half]));
            let is_equal = self.b.compare_integers(Compare::Eq, bits, own, literal);
            self.b.op(ir::Op::Or, &[so_far, is_equal])
        })
    }
}
