//! Register allocation: exact live ranges for each dword, coalescing, first fit, and spilling.
//!
//! A register is never split or moved. When a bank is too small, the values that are used least for
//! their length live in memory instead, and allocation starts again.

mod assign;
mod check;
mod coalesce;
mod liveness;
mod occupancy;
mod spill;

pub use check::check;

use crate::budget::Budget;
use crate::machine::{Bank, Code, Operand, register};
use crate::select::Scratch;
use crate::target::Target;
use crate::{Result, lacks};

const MAX_ROUNDS: u32 = 12;

#[derive(Clone, Copy, Default)]
pub struct Allocation {
    pub sgprs: u32,
    pub vgprs: u32,
    pub spilled_sgprs: u32,
    pub spilled_vgprs: u32,
    /// Bytes for each lane, private arrays included.
    pub scratch_size: u32,
}

#[derive(Default)]
pub struct Allocator {
    liveness: liveness::Liveness,
    groups: coalesce::Groups,
    assignment: assign::Assignment,
}

pub struct Limits {
    pub vgprs: u32,
    pub sgprs: u32,
}

impl Allocator {
    /// Gives every operand a physical register. Returns `None`, with the code half done, if VGPRs
    /// must be spilled and there is no `scratch`.
    pub fn allocate(
        &mut self,
        code: &mut Code,
        (target, limits): (&Target, &Limits),
        (scratch, private_size): (Option<Scratch>, u32),
        budget: &Budget,
    ) -> Result<Option<Allocation>> {
        let mut result = Allocation { scratch_size: private_size, ..Allocation::default() };
        let mut rounds = [0; 2];
        while rounds[0] + rounds[1] < MAX_ROUNDS {
            self.liveness.compute(code, budget)?;
            self.groups.coalesce(code, &self.liveness, budget)?;
            let (liveness, groups) = (&self.liveness, &self.groups);
            let mut assign =
                |bank, limit| self.assignment.assign(code, liveness, groups, bank, limit, budget);
            let Some(sgprs) = assign(Bank::Scalar, limits.sgprs)? else {
                rounds[0] += 1;
                let room = limits.sgprs.saturating_sub(12 * rounds[0]);
                spill::spill_scalars(code, liveness, target, room, &mut result);
                continue;
            };
            let whole = assign(Bank::WholeWave, limits.vgprs / 2)?;
            let whole = whole
                .ok_or_else(|| lacks("room for this many whole-wave values and spilled SGPRs"))?;
            let Some(vgprs) = assign(Bank::Vector, limits.vgprs - whole)? else {
                let Some(scratch) = scratch else { return Ok(None) };
                rounds[1] += 1;
                let room = (limits.vgprs - whole).saturating_sub(8 * rounds[1]);
                spill::spill_vectors(code, liveness, scratch, room, &mut result);
                continue;
            };
            self.rewrite(code, vgprs as u16);
            return Ok(Some(Allocation { sgprs, vgprs: vgprs + whole, ..result }));
        }
        Err(lacks("a way to fit this shader in the registers"))
    }

    /// Whole-wave values go above the `vgprs` that the others take.
    fn rewrite(&self, code: &mut Code, vgprs: u16) {
        let numbers: Vec<u16> = (code.owners.iter().zip(0..))
            .map(|(&owner, dword)| {
                let data = &code.registers[owner as usize];
                let first = match data.bank {
                    Bank::Scalar => 0,
                    Bank::Vector => register::FIRST_VGPR,
                    Bank::WholeWave => register::FIRST_VGPR + vgprs,
                };
                let (leader, offset) = self.groups.position(owner);
                first
                    + self.assignment.number(leader)
                    + u16::from(offset)
                    + (dword - data.first_dword) as u16
            })
            .collect();
        for index in 0..code.insts.len() {
            let inst = code.insts[index];
            for operand in code.operands_mut(&inst) {
                if let Operand::Virtual { dword, width } = *operand {
                    *operand = Operand::Register { number: numbers[dword as usize], width };
                }
            }
        }
    }
}
