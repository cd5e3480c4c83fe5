//! Builds SSA from variables that are written in place, for code that is already structured.
//!
//! A jump notes which variables differ from when its target was opened, and closing the target turns
//! those into phis. A loop must be told which variables it writes. Closing also dissolves a block that
//! has a single way out, and turns an `If` with short, harmless arms into selects.

use std::ops::Range;

use super::{Builder, Class, Op, Region, Type, Value};
use crate::Result;
use crate::budget::limit;

const NONE: u32 = u32::MAX;
/// The most instructions that all lanes run so that there is no branch.
const MAX_FLATTENED: usize = 10;
const MAX_PHIS: usize = 1 << 15;
const MAX_PHI_ARGUMENTS: usize = 1 << 23;

pub type Variable = u32;

/// An open region that can be jumped to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label(u32);

impl Label {
    pub const ROOT: Self = Self(0);
}

struct Scope {
    region: Region,
    /// Where its opener is in the program.
    position: usize,
    /// Variables that were declared later end before it does.
    variable_count: Variable,
    trail_start: usize,
    /// Marks the variables that the current arm has saved.
    stamp: u32,
    last_exit: u32,
    /// A loop's variables, in `carried`.
    carried: Range<usize>,
}

#[derive(Clone, Copy)]
struct Cell {
    value: Value,
    saved_by: u32,
    /// Scratch space: the last visit, and what it left.
    visit: u32,
    column: u32,
}

struct Exit {
    jump: Value,
    changes: Range<usize>,
    previous: u32,
}

#[derive(Default)]
pub struct Variables {
    cells: Vec<Cell>,
    /// What each variable held before an arm first wrote it.
    trail: Vec<(Variable, Cell)>,
    scopes: Vec<Scope>,
    exits: Vec<Exit>,
    changes: Vec<(Variable, Value)>,
    carried: Vec<Variable>,
    stamps: u32,
    work: usize,
    /// While a region closes: its exits, the variables that differ, and a row of values for each exit.
    jumps: Vec<Value>,
    columns: Vec<Variable>,
    rows: Vec<Value>,
    values: Vec<Value>,
}

impl Variables {
    pub(super) fn clear(&mut self) {
        self.cells.clear();
        self.trail.clear();
        self.scopes.clear();
        self.exits.clear();
        self.changes.clear();
        self.carried.clear();
        (self.stamps, self.work) = (0, 0);
    }

    fn new_stamp(&mut self) -> u32 {
        self.stamps += 1;
        self.stamps
    }

    fn undo(&mut self, start: usize) {
        for (variable, saved) in self.trail.drain(start..).rev() {
            if let Some(cell) = self.cells.get_mut(variable as usize) {
                *cell = saved;
            }
        }
    }

    /// Fills `jumps`, `columns` and `rows`, with the last exit first.
    fn tabulate(&mut self, last_exit: u32) -> Result<()> {
        let visit = self.new_stamp();
        let exit = |index: u32| self.exits.get(index as usize);
        let exits = || std::iter::successors(exit(last_exit), |last| exit(last.previous));
        self.jumps.clear();
        self.jumps.extend(exits().map(|exit| exit.jump));
        self.columns.clear();
        for &(variable, _) in exits().flat_map(|exit| &self.changes[exit.changes.clone()]) {
            let cell = &mut self.cells[variable as usize];
            if std::mem::replace(&mut cell.visit, visit) != visit {
                cell.column = self.columns.len() as u32;
                self.columns.push(variable);
            }
        }
        let width = self.columns.len();
        self.work += width * self.jumps.len();
        limit(width, MAX_PHIS, "dwords of variables that one construct writes")?;
        limit(self.work, MAX_PHI_ARGUMENTS, "values passed between blocks")?;
        self.rows.clear();
        for (row, exit) in exits().enumerate() {
            self.rows
                .extend(self.columns.iter().map(|&variable| self.cells[variable as usize].value));
            for &(variable, value) in &self.changes[exit.changes.clone()] {
                self.rows[row * width + self.cells[variable as usize].column as usize] = value;
            }
        }
        Ok(())
    }
}

impl Builder {
    /// A boolean variable must start as a boolean.
    pub fn declare(&mut self, value: Value) -> Variable {
        self.variables.cells.push(Cell { value, saved_by: 0, visit: 0, column: 0 });
        self.variable_count() - 1
    }

    pub fn variable_count(&self) -> Variable {
        self.variables.cells.len() as u32
    }

    /// Ends the variables from this one on. No region that is still open may have seen them.
    pub fn forget(&mut self, first: Variable) {
        self.variables.cells.truncate(first as usize);
    }

    pub fn read(&self, variable: Variable) -> Value {
        self.variables.cells.get(variable as usize).map_or(Value::UNDEF, |cell| cell.value)
    }

    pub fn write(&mut self, variable: Variable, value: Value) {
        let Variables { cells, scopes, trail, .. } = &mut self.variables;
        let Some((cell, scope)) = cells.get_mut(variable as usize).zip(scopes.last()) else {
            return;
        };
        if variable < scope.variable_count && cell.saved_by != scope.stamp {
            trail.push((variable, *cell));
            cell.saved_by = scope.stamp;
        }
        cell.value = value;
    }

    /// Reads a variable that only stands for a phi, so that no region further out makes one of it.
    pub fn take(&mut self, variable: Variable) -> Value {
        let value = self.read(variable);
        self.write(variable, self.unset(self.shader[value].ty));
        value
    }

    /// What a variable of this type holds before it is written.
    pub fn unset(&self, ty: Type) -> Value {
        if ty == Type::BOOL { Value::FALSE } else { Value::UNDEF }
    }

    fn open(&mut self, op: Op, args: &[Value]) -> Label {
        let (position, region) = (self.shader.order.len(), self.begin(op, args));
        let (variable_count, all) = (self.variable_count(), &mut self.variables);
        let (stamp, trail_start, carried) = (all.new_stamp(), all.trail.len(), all.carried.len());
        all.scopes.push(Scope {
            region,
            position,
            variable_count,
            trail_start,
            stamp,
            last_exit: NONE,
            carried: carried..carried,
        });
        Label(all.scopes.len() as u32 - 1)
    }

    pub fn open_block(&mut self) -> Label {
        self.open(Op::Block, &[])
    }

    pub fn open_if(&mut self, condition: Value) -> Label {
        self.open(Op::If, &[condition])
    }

    /// The first arm must have ended in a jump.
    pub fn open_else(&mut self) {
        let (stamp, all) = (self.variables.new_stamp(), &mut self.variables);
        let scope = all.scopes.last_mut().expect("an `If` is open");
        scope.stamp = stamp;
        let start = scope.trail_start;
        all.undo(start);
        self.begin_else();
    }

    pub fn open_loop(&mut self, written: &[Variable]) -> Result<Label> {
        limit(written.len(), MAX_PHIS, "dwords of variables that one loop writes")?;
        let first: Vec<_> = written.iter().map(|&variable| self.read(variable)).collect();
        let label = self.open(Op::Loop, &first);
        let Variables { scopes, carried, work, .. } = &mut self.variables;
        let scope = &mut scopes[label.0 as usize];
        carried.extend_from_slice(written);
        (scope.carried.end, *work) = (carried.len(), *work + 2 * written.len());
        for (&variable, phi) in written.iter().zip(self.shader.region(scope.region).phis()) {
            self.write(variable, phi);
        }
        Ok(label)
    }

    /// Jumps to a loop's start, or to any other region's end.
    pub fn leave(&mut self, label: Label) -> Result<()> {
        let visit = self.variables.new_stamp();
        let Variables { scopes, cells, trail, changes, carried, work, .. } = &mut self.variables;
        let scope = &scopes[label.0 as usize];
        let (region, start) = (scope.region, changes.len());
        *work += scope.carried.len() + trail.len() - scope.trail_start;
        limit(*work, MAX_PHI_ARGUMENTS, "values passed between blocks")?;
        if self.shader.is_loop(region) {
            let read = |&variable: &Variable| {
                cells.get(variable as usize).map_or(Value::UNDEF, |c| c.value)
            };
            let values: Vec<_> = carried[scope.carried.clone()].iter().map(read).collect();
            self.jump(region, &values);
            return Ok(());
        }
        let saved =
            trail[scope.trail_start..].iter().filter(|saved| saved.0 < scope.variable_count);
        for &(variable, before) in saved {
            let cell = &mut cells[variable as usize];
            if std::mem::replace(&mut cell.visit, visit) != visit && cell.value != before.value {
                changes.push((variable, cell.value));
            }
        }
        let (jump, all) = (self.jump(region, &[]), &mut self.variables);
        let last = &mut all.scopes[label.0 as usize].last_exit;
        let previous = std::mem::replace(last, all.exits.len() as u32);
        all.exits.push(Exit { jump, changes: start..all.changes.len(), previous });
        Ok(())
    }

    /// Jumps to `label` in the lanes where the condition holds. Says whether any other may be left.
    pub fn leave_if(&mut self, condition: Value, label: Label) -> Result<bool> {
        match condition {
            Value::FALSE => Ok(true),
            Value::TRUE => self.leave(label).map(|()| false),
            _ => {
                let own = self.open_if(condition);
                self.leave(label)?;
                self.open_else();
                self.leave(own)?;
                self.close()
            }
        }
    }

    /// Closes the innermost region, whose arm must have ended in a jump. Says whether any lane gets
    /// past it.
    pub fn close(&mut self) -> Result<bool> {
        let scope = self.variables.scopes.pop().expect("a region is open");
        self.variables.undo(scope.trail_start);
        self.variables.tabulate(scope.last_exit)?;
        let all = &mut self.variables;
        let jumps = std::mem::take(&mut all.jumps);
        let mut columns = std::mem::take(&mut all.columns);
        let [mut rows, mut values] = [&mut all.rows, &mut all.values].map(std::mem::take);
        let (opener, width) = (self.shader.region(scope.region).opener, columns.len());
        let is_straight =
            jumps.len() < 2 && jumps.iter().all(|j| self.shader.order.last() == Some(j));
        values.clear();
        if self.shader[opener].op == Op::Block && is_straight {
            self.shader.order.truncate(self.shader.order.len() - jumps.len());
            self.dissolve();
            values.extend_from_slice(&rows);
        } else if let Some([condition]) = self.shader.matches(opener, Op::If)
            && jumps.len() == 2
            && self.is_flattenable(&scope)
        {
            self.flatten(&scope, condition);
            for (&second, &first) in rows[..width].iter().zip(&rows[width..]) {
                let ty = self.shader[if first == Value::UNDEF { second } else { first }].ty;
                values.push(self.emit(Op::Select, ty, &[condition, first, second], 0));
            }
        } else {
            self.keep_differing(&mut columns, &mut rows, jumps.len());
            for (row, &jump) in jumps.iter().enumerate() {
                let args = &rows[row * width..][..columns.len()];
                self.shader.replace(jump, Op::Jump, args, scope.region.0);
            }
            self.end(&mut values);
        }
        columns.iter().zip(&values).for_each(|(&variable, &value)| self.write(variable, value));
        let (is_reached, all) = (!jumps.is_empty(), &mut self.variables);
        (all.jumps, all.columns, all.rows, all.values) = (jumps, columns, rows, values);
        Ok(is_reached)
    }

    /// Writes the variables that all exits agree on, and moves the others to the first columns.
    fn keep_differing(&mut self, columns: &mut Vec<Variable>, rows: &mut [Value], height: usize) {
        let (width, mut kept) = (columns.len(), 0);
        for column in 0..width {
            let all = || rows.iter().skip(column).step_by(width).copied();
            let model = all().find(|&value| value != Value::UNDEF).unwrap_or(Value::UNDEF);
            let is_everywhere =
                self.shader.constant(model).is_some() || self.shader[model].op == Op::Input;
            if all().all(|value| value == model || value == Value::UNDEF && is_everywhere) {
                self.write(columns[column], model);
                continue;
            }
            let unset = self.unset(self.shader[model].ty);
            for row in (0..height).map(|row| row * width) {
                let value = rows[row + column];
                rows[row + kept] = if value == Value::UNDEF { unset } else { value };
            }
            (columns[kept], kept) = (columns[column], kept + 1);
        }
        columns.truncate(kept);
    }

    fn is_flattenable(&self, scope: &Scope) -> bool {
        let mut cost = 0;
        self.shader.order[scope.position + 1..].iter().all(|&value| {
            let inst = self.shader[value];
            cost += match inst.op {
                Op::Jump | Op::Else if inst.imm == scope.region.0 => 0,
                Op::Undef | Op::Input | Op::Extract | Op::Collect | Op::FNeg | Op::FAbs => 0,
                Op::Load if self.shader.access(value).speculable => 1,
                Op::Demote => 1,
                op if op.class() == Class::Pure => 1,
                _ => return false,
            };
            cost <= MAX_FLATTENED
        })
    }

    /// Makes both arms run in every lane. A `Demote` in them gets the condition.
    fn flatten(&mut self, scope: &Scope, condition: Value) {
        self.dissolve();
        let (mut is_first_arm, end) = (true, self.shader.order.len());
        for position in scope.position + 1..end {
            let value = self.shader.order[position];
            match self.shader[value].op {
                Op::Else => is_first_arm = false,
                Op::Jump => {}
                Op::Load if self.shader.may_wrap(value) => {
                    let access = self.shader[value].imm as usize;
                    self.shader.accesses[access].speculated = true;
                    continue;
                }
                Op::Demote => {
                    let skips =
                        if is_first_arm { self.op(Op::Not, &[condition]) } else { condition };
                    let stays = self.op(Op::Or, &[skips, self.shader.args(value)[0]]);
                    self.effect(Op::Demote, &[stays], 0);
                }
                _ => continue,
            }
            self.shader.replace(value, Op::Undef, &[], 0);
        }
    }
}
