//! Checks an allocation by following names through it. It knows nothing of live ranges.
//!
//! A fact says that a place (a register, a lane that holds a spill, or a word of scratch memory)
//! holds the current value of a virtual dword.
//! - A write makes its place hold that dword alone, and ends the dword's other facts.
//! - A copy also gives the new name to every place that holds the old one.
//! - An instruction that the allocator added only moves names from place to place.
//! - A read must find its dword in its place, unless no path has written the dword yet.
//! - Where paths join, a fact stays if it is true on each path that has written its dword.
//!
//! An ordinary VGPR is checked along the paths of one lane, and all else along those of the wave.

use std::collections::{BTreeMap, BTreeSet};

use crate::machine::{Bank, Code, Inst, Opcode, Operand, VirtualRegister};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Register(u16),
    Lane(u16, u8),
    Scratch(u32),
}

#[derive(Clone, Copy, PartialEq)]
enum Name {
    Dword(usize),
    /// The part of a spill's address that does not fit in its instruction.
    Address(u32),
}

#[derive(Clone, Copy, PartialEq)]
enum Paths {
    Wave,
    Lane,
}

impl Paths {
    fn of(register: &VirtualRegister) -> Self {
        match register.bank {
            Bank::Vector if !register.is_read_across_lanes => Self::Lane,
            _ => Self::Wave,
        }
    }
}

#[derive(Clone, PartialEq)]
struct Facts {
    held: BTreeMap<Place, Vec<Name>>,
    /// A bit for each dword that some path has written.
    written: Vec<u64>,
}

impl Facts {
    fn names(&self, place: Place) -> &[Name] {
        self.held.get(&place).map_or(&[], Vec::as_slice)
    }

    fn is_written(&self, dword: usize) -> bool {
        self.written[dword / 64] >> (dword % 64) & 1 != 0
    }

    fn allows(&self, place: Place, name: Name) -> bool {
        matches!(name, Name::Dword(dword) if !self.is_written(dword))
            || self.names(place).contains(&name)
    }

    fn set(&mut self, place: Place, names: Vec<Name>) {
        if let Place::Register(number) = place {
            let lanes = Place::Lane(number, 0)..=Place::Lane(number, u8::MAX);
            self.held.extract_if(lanes, |_, _| true).for_each(drop);
        }
        self.held.insert(place, names);
    }

    fn forget(&mut self, dword: usize) {
        if self.is_written(dword) {
            let name = Name::Dword(dword);
            self.held.values_mut().for_each(|names| names.retain(|&other| other != name));
        }
        self.written[dword / 64] |= 1 << (dword % 64);
    }

    fn copy(&mut self, (to, new): (Place, usize), (from, old): (Place, usize)) {
        // Whether the source is right is for the check of its read to say.
        if !self.names(from).contains(&Name::Dword(old)) {
            self.held.entry(from).or_default().push(Name::Dword(old));
        }
        if new != old {
            self.forget(new);
            let holders = self.held.values_mut().filter(|names| names.contains(&Name::Dword(old)));
            holders.for_each(|names| names.push(Name::Dword(new)));
        }
        self.set(to, self.names(from).to_vec());
    }

    /// Says whether anything changed.
    fn join(&mut self, other: &Self) -> bool {
        let mut changed = false;
        for (&place, names) in &mut self.held {
            let count = names.len();
            names.retain(|&name| other.allows(place, name));
            changed |= names.len() < count;
        }
        for (&place, names) in &other.held {
            for &name in names {
                if self.allows(place, name) && !self.names(place).contains(&name) {
                    self.held.entry(place).or_default().push(name);
                }
            }
        }
        for (own, more) in self.written.iter_mut().zip(&other.written) {
            changed |= more & !*own != 0;
            *own |= more;
        }
        changed
    }
}

struct Checker<'a> {
    before: &'a Code,
    after: &'a Code,
}

/// `after` is what the allocator made of `before`.
pub fn check(before: &Code, after: &Code) -> Result<(), String> {
    let checker = Checker { before, after };
    let own = after.insts.iter().filter(|inst| before.has_operands_of(inst));
    if !own.map(|inst| inst.opcode).eq(before.insts.iter().map(|inst| inst.opcode)) {
        return Err("the allocator dropped or moved an instruction".into());
    }
    checker.check_banks()?;
    checker.follow(Paths::Wave)?;
    checker.follow(Paths::Lane)
}

/// Each virtual dword among some operands, with the register that it was given.
fn pairs(before: &[Operand], after: &[Operand]) -> impl Iterator<Item = (usize, u16)> {
    before.iter().zip(after).flat_map(|(before, after)| before.dwords().zip(after.registers()))
}

impl Checker<'_> {
    fn register(&self, dword: usize) -> &VirtualRegister {
        &self.before.registers[self.before.owners[dword] as usize]
    }

    /// A write to every lane of a VGPR would hit lanes that are on other paths.
    fn check_banks(&self) -> Result<(), String> {
        let mut banks = BTreeMap::new();
        for inst in &self.after.insts {
            let defs = self.after.defs(inst);
            let written: Vec<_> = if self.before.has_operands_of(inst) {
                let bank = |(dword, number)| (self.register(dword).bank, number);
                pairs(self.before.defs(inst), defs).map(bank).collect()
            } else if inst.opcode == Opcode::v_writelane_b32 {
                vec![(Bank::WholeWave, defs[0].registers().start)]
            } else {
                continue;
            };
            for (bank, number) in written {
                if *banks.entry(number).or_insert(bank) != bank {
                    return Err(format!("register {number} is in two banks"));
                }
            }
        }
        Ok(())
    }

    /// Facts only get fewer, so a read that fails on the way to the fixed point fails there too.
    fn follow(&self, paths: Paths) -> Result<(), String> {
        let insts = &self.after.insts;
        let labels = insts.iter().enumerate().filter(|entry| entry.1.opcode == Opcode::label);
        let labels: BTreeMap<_, _> = labels.map(|(index, inst)| (inst.imm, index + 1)).collect();
        let written = vec![0; self.before.owners.len().div_ceil(64)];
        let mut at_start = BTreeMap::from([(0, Facts { held: BTreeMap::new(), written })]);
        let mut pending = BTreeSet::from([0]);
        while let Some(start) = pending.pop_first() {
            let mut facts = at_start[&start].clone();
            for (index, inst) in insts.iter().enumerate().skip(start) {
                self.step(inst, paths, &mut facts)
                    .map_err(|fault| format!("{:?} at {index} {fault}", inst.opcode))?;
                let is_label = inst.opcode == Opcode::label;
                let forks = match paths {
                    Paths::Wave => inst.opcode.is_branch(),
                    Paths::Lane => inst.opcode == Opcode::edge,
                };
                if is_label || forks {
                    let next = labels[&inst.imm];
                    let is_news = at_start.get_mut(&next).is_none_or(|known| known.join(&facts));
                    at_start.entry(next).or_insert_with(|| facts.clone());
                    pending.extend(is_news.then_some(next));
                }
                if is_label || !inst.opcode.falls_through() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn step(&self, inst: &Inst, paths: Paths, facts: &mut Facts) -> Result<(), String> {
        if !self.before.has_operands_of(inst) {
            return self.transfer(inst, facts);
        }
        let reads = || pairs(self.before.uses(inst), self.after.uses(inst));
        for (dword, number) in reads() {
            let is_checked = Paths::of(self.register(dword)) == paths;
            if is_checked && !facts.allows(Place::Register(number), Name::Dword(dword)) {
                return Err(format!("reads %{dword} from register {number}, which lacks it"));
            }
        }
        let mut sources = reads().filter(|_| inst.opcode == Opcode::copy);
        for (dword, number) in pairs(self.before.defs(inst), self.after.defs(inst)) {
            if self.register(dword).fixed.is_some_and(|fixed| fixed != number) {
                return Err(format!("puts %{dword} in register {number}, not in its fixed one"));
            }
            let place = Place::Register(number);
            if let Some((old, from)) = sources.next() {
                facts.copy((place, dword), (Place::Register(from), old));
            } else {
                facts.forget(dword);
                facts.set(place, vec![Name::Dword(dword)]);
            }
        }
        Ok(())
    }

    /// An instruction that the allocator added.
    fn transfer(&self, inst: &Inst, facts: &mut Facts) -> Result<(), String> {
        let number = |operand: &Operand| operand.registers().start;
        let register = |operand| Place::Register(number(operand));
        let slot = |address| match (address, facts.names(register(address))) {
            (&Operand::None, _) => Ok(Place::Scratch(inst.imm)),
            (_, &[Name::Address(start)]) => Ok(Place::Scratch(start + inst.imm)),
            _ => Err("has an unknown address"),
        };
        let (to, from) = match (inst.opcode, self.after.defs(inst), self.after.uses(inst)) {
            (Opcode::define, ..) => return Ok(()),
            (Opcode::copy, [to], &[Operand::Literal(start)]) => {
                facts.set(register(to), vec![Name::Address(start)]);
                return Ok(());
            }
            (Opcode::v_writelane_b32, [holder], [from, Operand::Inline(lane), _]) => {
                (Place::Lane(number(holder), *lane), register(from))
            }
            (Opcode::v_readlane_b32, [to], [holder, Operand::Inline(lane)]) => {
                (register(to), Place::Lane(number(holder), *lane))
            }
            (_, [], [address, .., from]) => (slot(address)?, register(from)),
            (_, [to], [address, ..]) => (register(to), slot(address)?),
            _ => return Err("is no way to spill".into()),
        };
        facts.set(to, facts.names(from).to_vec());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use wavesmith_core::WaveSize;

    use super::*;
    use crate::budget::Budget;
    use crate::machine::Opcode::*;
    use crate::machine::register::FIRST_VGPR;
    use crate::regalloc::{Allocator, Limits};
    use crate::select::Scratch;
    use crate::target::Target;

    /// Checks the allocation that gives virtual dword `n` the register `numbers[n]`.
    fn check_with(before: &Code, numbers: &[u16]) -> Result<(), String> {
        let mut after = before.clone();
        for inst in &before.insts {
            for operand in after.operands_mut(inst) {
                if let Operand::Virtual { dword, width } = *operand {
                    *operand = Operand::Register { number: numbers[dword as usize], width };
                }
            }
        }
        check(before, &after)
    }

    /// The first value is for the second arm of a divergent `If`, and the first arm has its own.
    fn two_arms(banks: [Bank; 2]) -> Code {
        let mut code = Code::default();
        let [outer, inner] = banks.map(|bank| code.new_register(bank, 1));
        let (second, end) = (code.new_label(), code.new_label());
        code.push(define, &[outer], &[]);
        code.insts.extend([edge, s_cbranch_execz].map(|opcode| Inst::bare(opcode, second)));
        code.push(define, &[inner], &[]);
        code.insts.extend([(edge, end), (s_branch, second), (label, second)].map(bare));
        code.push(keep_alive, &[], &[outer]);
        code.insts.push(Inst::bare(label, end));
        code
    }

    fn bare((opcode, imm): (Opcode, u32)) -> Inst {
        Inst::bare(opcode, imm)
    }

    #[test]
    fn arms_may_share_only_an_ordinary_vgpr() {
        assert_eq!(check_with(&two_arms([Bank::Vector; 2]), &[FIRST_VGPR; 2]), Ok(()));
        let mut read_across = two_arms([Bank::Vector; 2]);
        read_across.registers[0].is_read_across_lanes = true;
        for (code, first) in [
            (read_across, FIRST_VGPR),
            (two_arms([Bank::Scalar; 2]), 0),
            (two_arms([Bank::WholeWave; 2]), FIRST_VGPR),
            (two_arms([Bank::Vector, Bank::WholeWave]), FIRST_VGPR),
        ] {
            assert_eq!(check_with(&code, &[first, first + 1]), Ok(()));
            assert!(check_with(&code, &[first; 2]).is_err());
        }
    }

    #[test]
    fn a_value_must_outlast_the_loop_that_reads_it() {
        let mut code = Code::default();
        let [outer, inner] = [0; 2].map(|_| code.new_register(Bank::Scalar, 1));
        let again = code.new_label();
        code.push(define, &[outer], &[]);
        code.insts.push(Inst::bare(label, again));
        code.push(s_not_b32, &[inner], &[outer]);
        code.insts.push(Inst::bare(s_cbranch_scc1, again));
        assert_eq!(check_with(&code, &[0, 1]), Ok(()));
        assert!(check_with(&code, &[0, 0]).is_err());
        code.registers[0].fixed = Some(5);
        assert!(check_with(&code, &[0, 1]).unwrap_err().contains("fixed"));
    }

    #[test]
    fn a_copy_may_share_its_register_until_either_side_changes() {
        let mut code = Code::default();
        let [old, new] = [0; 2].map(|_| code.new_register(Bank::Scalar, 1));
        code.push(define, &[old], &[]);
        code.push(copy, &[new], &[old]);
        code.push(keep_alive, &[], &[old, new]);
        assert_eq!(check_with(&code, &[0, 0]), Ok(()));
        code.push(s_not_b32, &[new], &[new]);
        code.push(keep_alive, &[], &[old]);
        assert!(check_with(&code, &[0, 0]).is_err());
    }

    #[test]
    fn every_spill_and_reload_is_missed() {
        let target = Target::new("gfx1100".parse().unwrap(), WaveSize::Wave32, false).unwrap();
        for (bank, arrays) in [(Bank::Scalar, 0), (Bank::Vector, 0), (Bank::Vector, 8192)] {
            let mut before = Code::default();
            let values: Vec<_> = (0..40).map(|_| before.new_register(bank, 1)).collect();
            values.iter().for_each(|&value| _ = before.push(define, &[value], &[]));
            values.iter().for_each(|&value| _ = before.push(keep_alive, &[], &[value]));
            let (mut after, limits) = (before.clone(), Limits { vgprs: 24, sgprs: 24 });
            let (scratch, budget) = ((Some(Scratch::default()), arrays), Budget::new(u64::MAX));
            Allocator::default()
                .allocate(&mut after, (&target, &limits), scratch, &budget)
                .unwrap();
            assert_eq!(check(&before, &after), Ok(()));

            let is_transfer = |&index: &usize| {
                let inst = &after.insts[index];
                !before.has_operands_of(inst) && !matches!(inst.opcode, define | copy)
            };
            let transfers: Vec<_> = (0..after.insts.len()).filter(is_transfer).collect();
            assert!(transfers.len() >= 2 * 16);
            for index in transfers {
                let mut faulty = after.clone();
                faulty.insts.remove(index);
                assert!(check(&before, &faulty).is_err(), "{index} is not needed in\n{after}");
            }
        }
    }
}
