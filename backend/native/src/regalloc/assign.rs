//! Gives each group of one bank the lowest registers that are free for all of its life.

use super::coalesce::{Groups, alignment};
use super::liveness::{Liveness, Span};
use super::occupancy::{Occupancy, Registers};
use crate::Result;
use crate::budget::Budget;
use crate::machine::{Bank, Code, register};

#[derive(Default)]
pub struct Assignment {
    /// For each leader, counted from the start of its bank.
    numbers: Vec<u16>,
    occupancy: Occupancy,
    queue: Vec<(u8, u32, u32)>,
    spans: Vec<(u8, Span)>,
}

impl Assignment {
    pub fn number(&self, leader: u32) -> u16 {
        self.numbers[leader as usize]
    }

    /// Returns how many registers the bank needs, or `None` if `limit` is not enough.
    pub fn assign(
        &mut self,
        code: &Code,
        liveness: &Liveness,
        groups: &Groups,
        bank: Bank,
        limit: u32,
        budget: &Budget,
    ) -> Result<Option<u32>> {
        if bank == Bank::Scalar {
            self.numbers.clear();
            self.numbers.resize(code.registers.len(), 0);
        }
        self.queue.clear();
        for (leader, data) in (0..).zip(&code.registers) {
            if data.bank != bank || groups.position(leader).0 != leader {
                continue;
            }
            self.gather_spans(code, liveness, groups, leader);
            let Some(start) = self.spans.iter().map(|entry| entry.1.start).min() else { continue };
            // The hardest to place go first, and the shortest conditions get the first turn at VCC.
            self.queue.push(match data.width {
                _ if data.fixed.is_some() => (0, start, leader),
                _ if groups.hint(leader).is_some() => (1, start, leader),
                _ if data.prefers_vcc => (20, self.spans[0].1.end - start, leader),
                width => (20 - width + u8::from(width == 1) * 2, start, leader),
            });
        }
        if self.queue.is_empty() {
            return Ok(Some(0));
        }
        self.queue.sort_unstable();
        self.occupancy.clear(code.insts.len());
        let mut count = 0;
        for index in 0..self.queue.len() {
            let leader = self.queue[index].2;
            let data = &code.registers[leader as usize];
            self.gather_spans(code, liveness, groups, leader);
            budget.spend(32 * self.spans.len())?;
            let mut blocked = Registers::default();
            for &(offset, span) in &self.spans {
                blocked.add(&self.occupancy.taken(span).lowered(offset));
            }
            let fits = |&number: &u16| u32::from(number) + u32::from(data.width) <= limit;
            let is_free = |&number: &u16| {
                !blocked.contains(number) && number % u16::from(alignment(data)) == 0
            };
            let preferred =
                groups.hint(leader).filter(fits).or(data.prefers_vcc.then_some(register::VCC));
            let chosen = data.fixed.map(|number| number % 256).or(preferred.filter(is_free));
            let Some(number) = chosen.or_else(|| blocked.first_free(alignment(data)).filter(fits))
            else {
                return Ok(None);
            };
            self.numbers[leader as usize] = number;
            for &(offset, span) in &self.spans {
                self.occupancy.take(span, number + u16::from(offset));
            }
            if bank != Bank::Scalar || number != register::VCC {
                count = count.max(u32::from(number) + u32::from(data.width));
            }
        }
        Ok(Some(count))
    }

    fn gather_spans(&mut self, code: &Code, liveness: &Liveness, groups: &Groups, leader: u32) {
        self.spans.clear();
        for (member, offset) in groups.members(leader) {
            let data = &code.registers[member as usize];
            for dword in 0..data.width {
                let spans = liveness.spans(data.first_dword as usize + usize::from(dword));
                self.spans.extend(spans.iter().map(|&span| (offset + dword, span)));
            }
        }
    }
}
