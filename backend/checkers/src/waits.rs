//! Checks, on every path, that no instruction touches a register that memory has not finished with.
//!
//! A fact is a register, a counter, and the least number of accesses that must finish after the one
//! that holds the register. A wait for `n` ends the facts whose number is `n` or more. An access that
//! keeps no order has no number, and only a wait for zero ends it. Paths join by the smaller number.
//!
//! A fact also has its lanes, for two things that ACO counts on. A load in no lane holds nothing.
//! And before gfx11 a load holds only its own lanes, so the other arm of a branch may use the rest.
//!
//! It has witnesses too: lanes of which its path has shown that there are some. If a later branch shows
//! that there are none, no wave takes that path. So none skips both arms of a branch.

use std::collections::{BTreeMap, HashMap};

use wavesmith_emulator::{Generation, Target};

use crate::listing::{Line, Register, number, parse};
use crate::masks::{Lanes, Masks};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hold {
    register: Register,
    counter: &'static str,
    /// The access only reads the register.
    is_source: bool,
    /// Where lanes count, the address of the access.
    access: Option<u64>,
    /// It is a VGPR, or some lane was surely active.
    needs_a_lane: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Fact {
    later: Option<u32>,
    lanes: Lanes,
    witnesses: Lanes,
}

impl Fact {
    /// What holds on both paths.
    fn or(self, other: Self) -> Self {
        Self {
            later: self.later.min(other.later),
            lanes: self.lanes.or(other.lanes),
            witnesses: self.witnesses.or(other.witnesses),
        }
    }
}

#[derive(Clone, Default, PartialEq)]
struct Facts {
    holds: BTreeMap<Hold, Fact>,
    /// Present where lanes count.
    masks: Option<Masks>,
}

const ACROSS_LANES: [&str; 6] = ["dpp", "readlane", "writelane", "permlane", "swizzle", "permute"];
const LARGEST_COUNT: u32 = 63;

impl Line<'_> {
    pub(crate) fn waits(&self) -> Vec<(&str, u32)> {
        let last = self.text.rsplit([' ', ':']).next().and_then(number);
        if let Some(counters) = self.name.strip_prefix("s_wait_") {
            let fields = counters.rsplit('_').zip([0, 8]);
            return fields
                .filter_map(|(counter, shift)| Some((counter, last? >> shift & 63)))
                .collect();
        } else if self.name == "s_waitcnt" {
            let fields =
                self.text.split(' ').filter_map(|field| field.strip_suffix(')')?.split_once('('));
            return fields.filter_map(|(counter, count)| Some((counter, number(count)?))).collect();
        }
        // Without the field, an interpolation waits for every parameter.
        let count =
            self.text.split_once("wait_exp:").map_or(Some(0), |field| number(&field.1[..1]));
        count
            .filter(|&count| count < 7 && self.name.starts_with("v_interp"))
            .map(|count| ("expcnt", count))
            .into_iter()
            .collect()
    }

    /// The counters of an access, whether it keeps its order, and whether its first operand is a result.
    fn access(&self, target: Target) -> (Vec<&'static str>, bool, bool) {
        let name = self.name;
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let pick = |old, new| if target.generation >= Generation::Gfx12 { new } else { old };
        let returns = name.contains("atomic")
            && (self.text.contains(" glc") || self.text.contains("_RETURN"));
        let is_load = returns || !has(&["store", "atomic", "_inv", "_wb"]);
        match name.split('_').next().unwrap_or_default() {
            _ if name.contains("param_load") => (vec!["expcnt"], true, true),
            "exp" | "export" => (vec!["expcnt"], false, false),
            "s" if has(&["_load_", "_mem", "sendmsg_rtn"]) => {
                (vec![pick("lgkmcnt", "kmcnt")], false, true)
            }
            "ds" => (
                vec![pick("lgkmcnt", "dscnt")],
                !self.text.ends_with(" gds"),
                has(&["read", "load", "rtn", "swizzle", "permute", "ordered"]),
            ),
            "flat" if is_load => {
                (vec![pick("vmcnt", "loadcnt"), pick("lgkmcnt", "dscnt")], false, true)
            }
            "image" if has(&["sample", "gather", "get_lod", "msaa_load"]) => {
                (vec![pick("vmcnt", "samplecnt")], true, true)
            }
            "image" | "buffer" | "tbuffer" | "global" | "scratch" if is_load => {
                (vec![pick("vmcnt", "loadcnt")], true, true)
            }
            _ => (Vec::new(), false, name.starts_with("v_")),
        }
    }

    fn apply(&self, Facts { holds, masks }: &mut Facts, target: Target) -> Result<(), String> {
        for (counter, count) in self.waits() {
            holds.retain(|hold, Fact { later, .. }| {
                hold.counter != counter || later.unwrap_or(0) < count
            });
        }
        let (counters, is_ordered, writes_first) = self.access(target);
        for (&Hold { register, counter, is_source, .. }, Fact { later, lanes, .. }) in holds.iter()
        {
            let overwrites_in_order = is_ordered
                && writes_first
                && later.is_some()
                && counters == [counter]
                && !self.name.contains("atomic");
            let is_touched = match is_source {
                true => writes_first && self.first.contains(&register),
                false => {
                    self.others.contains(&register)
                        || self.first.contains(&register) && !overwrites_in_order
                }
            };
            let is_in_other_lanes = || {
                register.0 == b'v'
                    && target.generation < Generation::Gfx11
                    && lanes.are_inactive()
                    && !ACROSS_LANES.iter().any(|word| self.name.contains(word))
            };
            if is_touched && !is_in_other_lanes() {
                let (bank, number) = (char::from(register.0), register.1);
                return Err(format!(
                    "`{}` at {:#x} touches {bank}{number} without a wait for {counter}",
                    self.text, self.address
                ));
            }
        }
        let (access, lanes) = masks.as_ref().map(|masks| (self.address, masks.active())).unzip();
        let has_lane = masks.as_ref().is_some_and(|masks| masks.has_active_lane);
        for counter in counters {
            for (_, Fact { later, .. }) in
                holds.iter_mut().filter(|(hold, _)| is_ordered && hold.counter == counter)
            {
                *later = later.map(|later| (later + 1).min(LARGEST_COUNT));
            }
            // This counter holds seven, so an eighth access starts only once the first has finished.
            holds.retain(|hold, Fact { later, .. }| {
                hold.counter != "expcnt" || later.unwrap_or(0) < 7
            });
            let is_source = !writes_first && counter == "expcnt";
            let held = self.first.iter().filter(|_| writes_first || is_source);
            for &register in held.chain(self.others.iter().filter(|_| is_source)) {
                let new = Fact {
                    later: (is_ordered && !is_source).then_some(0),
                    lanes: lanes.unwrap_or_default(),
                    witnesses: Lanes::default(),
                };
                let needs_a_lane = has_lane || register.0 == b'v';
                let fact = holds
                    .entry(Hold { register, counter, is_source, access, needs_a_lane })
                    .or_insert(new);
                *fact = Fact { later: new.later, ..new.or(*fact) };
            }
        }
        if let Some(masks) = masks {
            let mut lanes: Vec<_> = holds
                .values_mut()
                .flat_map(|fact| [&mut fact.lanes, &mut fact.witnesses])
                .collect();
            masks.step(self, target.wave_size, &mut lanes);
        }
        Ok(())
    }
}

impl Facts {
    fn with_no_lane_active(&self) -> Self {
        let mut facts = self.clone();
        if facts.masks.is_some() {
            facts.holds.retain(|hold, Fact { lanes, witnesses, .. }| {
                lanes.leave_exec();
                witnesses.leave_exec();
                !(lanes.are_none() && hold.needs_a_lane || witnesses.are_none())
            });
        }
        facts
    }

    /// Says whether they got weaker.
    fn join(&mut self, other: &Self) -> bool {
        let before = self.clone();
        for (&hold, &fact) in &other.holds {
            let own = self.holds.entry(hold).or_insert(fact);
            *own = own.or(fact);
        }
        if let (Some(own), Some(other)) = (&mut self.masks, &other.masks) {
            own.join(other);
        }
        *self != before
    }
}

/// `disassembly` is the output of `llvm-objdump -d`.
pub fn check(disassembly: &str, target: Target) -> Result<(), String> {
    let lines: Vec<_> = disassembly.lines().filter_map(parse).collect();
    // Following lanes is slow, and can only excuse.
    follow(&lines, target, None).or_else(|_| follow(&lines, target, Some(Masks::default())))
}

fn follow(lines: &[Line<'_>], target: Target, masks: Option<Masks>) -> Result<(), String> {
    let start = Facts { masks, ..Facts::default() };
    let mut at_address = HashMap::<u64, Facts>::new();
    let mut must_repeat = true;
    while std::mem::take(&mut must_repeat) {
        let mut running = Some(start.clone());
        for line in lines {
            let arriving = at_address.get(&line.address);
            // Code that nothing leads to is another entry point, or the start of a loop.
            let facts = running.get_or_insert_with(|| arriving.unwrap_or(&start).clone());
            arriving.into_iter().for_each(|arriving| _ = facts.join(arriving));
            line.apply(facts, target)?;
            if let Some(destination) = line.destination() {
                let taken = match line.name {
                    "s_cbranch_execz" => facts.with_no_lane_active(),
                    _ => facts.clone(),
                };
                let is_news =
                    at_address.get_mut(&destination).is_none_or(|known| known.join(&taken));
                at_address.entry(destination).or_insert(taken);
                must_repeat |= is_news && destination <= line.address;
            }
            if line.name == "s_cbranch_execnz" {
                *facts = facts.with_no_lane_active();
            } else if let ("s_cbranch_execz", Some(masks)) = (line.name, &mut facts.masks) {
                masks.has_active_lane = true;
                facts.holds.values_mut().for_each(|fact| fact.witnesses = masks.active());
            } else if !line.falls_through() {
                running = None;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use wavesmith_emulator::llvm;

    use super::*;

    #[test]
    fn llvm_passes_and_fails_without_any_one_of_its_waits() {
        let ir = include_str!("../../../examples/cases/divergent-false-uniform.ll");
        for target in
            Target::ALL.into_iter().filter(|target| target.generation >= Generation::Gfx10)
        {
            let text = llvm::disassemble(target, &llvm::llc(target, ir, "obj").unwrap()).unwrap();
            check(&text, target).unwrap();
            let waits: Vec<_> = text
                .lines()
                .filter(|line| line.contains("s_wait") && !line.contains("depctr"))
                .collect();
            assert!(waits.len() >= 2, "{text}");
            for wait in waits {
                assert!(
                    check(&text.replace(wait, ""), target).is_err(),
                    "{target} passes without {wait}"
                );
            }
        }
    }
}
