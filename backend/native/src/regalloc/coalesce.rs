//! Puts the two sides of a copy in one register wherever their lives allow it.
//!
//! Registers that share form a group. The widest leads it, and the others lie inside that one.

use super::liveness::{Liveness, Span};
use crate::Result;
use crate::budget::Budget;
use crate::machine::{Bank, Code, Opcode, VirtualRegister};

const NONE: u32 = u32::MAX;
/// Two groups whose sizes multiply to more than this keep their copy.
const MAX_PAIRS: u32 = 512;

#[derive(Clone, Copy)]
struct Member {
    leader: u32,
    offset: u8,
    next: u32,
    /// For a leader: how many members it has, and the fixed register that one is copied to or from.
    size: u32,
    hint: Option<u16>,
}

#[derive(Default)]
pub struct Groups {
    members: Vec<Member>,
    /// For each dword, the first dword that it is an alias of. Aliases may overlap.
    originals: Vec<u32>,
}

/// SGPR tuples start at a multiple of their size, or of four.
pub fn alignment(register: &VirtualRegister) -> u8 {
    if register.bank == Bank::Scalar { register.width.next_power_of_two().min(4) } else { 1 }
}

fn overlap(mut a: &[Span], mut b: &[Span]) -> bool {
    while let (Some(x), Some(y)) = (a.first(), b.first()) {
        if x.end <= y.start {
            a = &a[1..];
        } else if y.end <= x.start {
            b = &b[1..];
        } else {
            return true;
        }
    }
    false
}

impl Groups {
    pub fn position(&self, register: u32) -> (u32, u8) {
        let member = &self.members[register as usize];
        (member.leader, member.offset)
    }

    pub fn hint(&self, leader: u32) -> Option<u16> {
        self.members[leader as usize].hint
    }

    /// Each member with its offset.
    pub fn members(&self, leader: u32) -> impl Iterator<Item = (u32, u8)> {
        let next = |&register: &u32| {
            Some(self.members[register as usize].next).filter(|&next| next != NONE)
        };
        std::iter::successors(Some(leader), next)
            .map(|register| (register, self.position(register).1))
    }

    pub fn coalesce(&mut self, code: &Code, liveness: &Liveness, budget: &Budget) -> Result<()> {
        self.members.clear();
        self.members.extend((0..code.registers.len() as u32).map(|leader| Member {
            leader,
            offset: 0,
            next: NONE,
            size: 1,
            hint: None,
        }));
        self.originals.clear();
        self.originals.extend(0..code.owners.len() as u32);
        let copies = code.insts.iter().filter(|inst| inst.opcode == Opcode::copy);
        let copies = copies.map(|inst| (code.defs(inst)[0], code.uses(inst)[0], inst.imm == 1));
        for (to, from, _) in copies.clone().filter(|copy| copy.2) {
            to.dwords()
                .zip(from.dwords())
                .for_each(|(to, from)| self.originals[to] = self.originals[from]);
        }
        let mut hints = Vec::new();
        for (to, from, _) in copies {
            let (Some(a), Some(b)) = (code.owner(to), code.owner(from)) else { continue };
            let [first, second] = [a, b].map(|side| &code.registers[side.0]);
            match (first.fixed, second.fixed) {
                _ if first.bank != second.bank => {}
                (None, None) => self.join(code, liveness, [a, b], budget)?,
                (Some(number), _) => hints.push((b, number)),
                (_, Some(number)) => hints.push((a, number)),
            }
        }
        for ((register, within), number) in hints {
            let (leader, offset) = self.position(register as u32);
            let hint = &mut self.members[leader as usize].hint;
            *hint = hint.or((number % 256).checked_sub((offset + within).into()));
        }
        Ok(())
    }

    /// Each side is a register and a dword in it.
    fn join(
        &mut self,
        code: &Code,
        liveness: &Liveness,
        sides: [(usize, u8); 2],
        budget: &Budget,
    ) -> Result<()> {
        let mut sides = sides.map(|(register, within)| {
            let (leader, offset) = self.position(register as u32);
            (leader, offset + within)
        });
        sides.sort_by_key(|side| {
            (code.registers[side.0 as usize].width, self.members[side.0 as usize].size)
        });
        let [(inner, inner_dword), (outer, outer_dword)] = sides;
        let (small, large) = (&code.registers[inner as usize], &code.registers[outer as usize]);
        let Some(shift) = outer_dword.checked_sub(inner_dword) else { return Ok(()) };
        let pairs = self.members[inner as usize].size * self.members[outer as usize].size;
        if inner == outer
            || shift + small.width > large.width
            || shift % alignment(small) != 0
            || pairs > MAX_PAIRS
        {
            return Ok(());
        }
        let mut work = pairs as usize;
        let interferes = self.members(inner).any(|(a, a_offset)| {
            self.members(outer).any(|(b, b_offset)| {
                let (a, b, a_offset) =
                    (&code.registers[a as usize], &code.registers[b as usize], a_offset + shift);
                (a_offset.max(b_offset)..(a_offset + a.width).min(b_offset + b.width)).any(
                    |shared| {
                        let x = a.first_dword as usize + usize::from(shared - a_offset);
                        let y = b.first_dword as usize + usize::from(shared - b_offset);
                        work += liveness.spans(x).len() + liveness.spans(y).len();
                        self.originals[x] != self.originals[y]
                            && overlap(liveness.spans(x), liveness.spans(y))
                    },
                )
            })
        });
        if !interferes {
            let (mut register, after) = (inner, self.members[outer as usize].next);
            self.members[outer as usize].size += self.members[inner as usize].size;
            self.members[outer as usize].next = inner;
            while register != NONE {
                let member = &mut self.members[register as usize];
                (member.leader, member.offset, register) =
                    (outer, member.offset + shift, member.next);
                if register == NONE {
                    member.next = after;
                }
            }
        }
        budget.spend(work)
    }
}
