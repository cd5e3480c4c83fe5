//! Checks, on every path, that no instruction touches a register that memory has not finished with.
//!
//! A fact is a register, a counter, and the least number of accesses that must finish after the one
//! that holds the register. A wait for `n` ends the facts whose number is `n` or more. An access that
//! keeps no order has no number, and only a wait for zero ends it. Paths join by the smaller number.

use std::collections::{BTreeMap, HashMap};

use wavesmith_emulator::{Generation, Target};

use crate::listing::{Line, Register, number, parse};

/// By register, counter, and whether the access only reads the register.
type Facts = BTreeMap<(Register, &'static str, bool), Option<u32>>;

const LARGEST_COUNT: u32 = 63;

impl Line<'_> {
    fn waits(&self) -> Vec<(&str, u32)> {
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
            "s" if has(&["_load_"]) => (vec![pick("lgkmcnt", "kmcnt")], false, true),
            "ds" => (
                vec![pick("lgkmcnt", "dscnt")],
                !self.text.ends_with(" gds"),
                has(&["read", "load", "rtn", "swizzle", "permute"]),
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

    fn apply(&self, facts: &mut Facts, target: Target) -> Result<(), String> {
        for (counter, count) in self.waits() {
            facts.retain(|key, later| key.1 != counter || later.unwrap_or(0) < count);
        }
        let (counters, is_ordered, writes_first) = self.access(target);
        for (&(register, counter, is_source), later) in facts.iter() {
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
            if is_touched {
                let (bank, number) = (char::from(register.0), register.1);
                return Err(format!(
                    "`{}` at {:#x} touches {bank}{number} without a wait for {counter}",
                    self.text, self.address
                ));
            }
        }
        for counter in counters {
            for (_, later) in facts.iter_mut().filter(|(key, _)| is_ordered && key.1 == counter) {
                *later = later.map(|later| (later + 1).min(LARGEST_COUNT));
            }
            // This counter holds seven, so an eighth access starts only once the first has finished.
            facts.retain(|key, later| key.1 != "expcnt" || later.unwrap_or(0) < 7);
            if writes_first {
                facts.extend(
                    self.first
                        .iter()
                        .map(|&register| ((register, counter, false), is_ordered.then_some(0))),
                );
            } else if counter == "expcnt" {
                facts.extend(
                    self.first
                        .iter()
                        .chain(&self.others)
                        .map(|&register| ((register, counter, true), None)),
                );
            }
        }
        Ok(())
    }
}

/// `disassembly` is the output of `llvm-objdump -d`.
pub fn check(disassembly: &str, target: Target) -> Result<(), String> {
    let lines: Vec<_> = disassembly.lines().filter_map(parse).collect();
    let mut at_address = HashMap::<u64, Facts>::new();
    let mut must_repeat = true;
    while std::mem::take(&mut must_repeat) {
        let mut facts = Facts::new();
        for line in &lines {
            at_address
                .get(&line.address)
                .into_iter()
                .for_each(|arriving| _ = join(&mut facts, arriving));
            line.apply(&mut facts, target)?;
            if let Some(destination) = line.destination() {
                let is_news = join(at_address.entry(destination).or_default(), &facts);
                must_repeat |= is_news && destination <= line.address;
            }
            if !line.falls_through() {
                facts.clear();
            }
        }
    }
    Ok(())
}

/// Says whether `facts` got weaker.
fn join(facts: &mut Facts, other: &Facts) -> bool {
    let weaker: Vec<_> =
        other.iter().filter(|(key, later)| facts.get(key).is_none_or(|own| *later < own)).collect();
    facts.extend(weaker.iter().copied());
    !weaker.is_empty()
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
