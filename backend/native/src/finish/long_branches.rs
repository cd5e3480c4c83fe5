//! Lets a branch reach further than its 16 bits, by hopping from one relay branch to the next.
//!
//! Relays need no registers and touch nothing, so this runs after waits and hazards.

use std::collections::BTreeMap;

use crate::machine::Opcode::{label, s_branch};
use crate::machine::{Code, Inst};

/// So many instructions are within a branch's reach, even if each takes five words.
const REACH: usize = 6500;
/// The code is cut into runs of this length, with relays between them.
const RUN: usize = 2048;

pub fn relay_long_branches(code: &mut Code) {
    if code.insts.len() <= REACH {
        return;
    }
    let mut positions = vec![0; code.label_count as usize];
    for (position, inst) in code.insts.iter().enumerate().filter(|entry| entry.1.opcode == label) {
        positions[inst.imm as usize] = position;
    }
    let is_long = |(position, inst): (usize, &Inst)| {
        inst.opcode.is_branch() && positions[inst.imm as usize].abs_diff(position) > REACH
    };
    if !code.insts.iter().enumerate().any(is_long) {
        return;
    }
    // Before each run, by final target: the relay's own label, and the label that it goes to.
    let mut relays = vec![BTreeMap::<u32, (u32, u32)>::new(); code.insts.len().div_ceil(RUN)];
    for position in 0..code.insts.len() {
        let Inst { opcode, imm: target, .. } = code.insts[position];
        if !opcode.is_branch() {
            continue;
        }
        let (own, theirs) = (position / RUN, positions[target as usize] / RUN);
        // From the target back to the branch. A hop may cross one run and enter the next.
        let stops: Vec<_> = if own < theirs {
            (own + 1..theirs).rev().collect()
        } else {
            (theirs + 2..=own).collect()
        };
        code.insts[position].imm = stops.into_iter().fold(target, |next, stop| {
            relays[stop].entry(target).or_insert_with(|| (code.new_label(), next)).0
        });
    }
    for (run, relays) in std::mem::take(&mut code.insts).chunks(RUN).zip(relays) {
        if !relays.is_empty() {
            let past = code.new_label();
            code.insts.push(Inst::bare(s_branch, past));
            for (own, next) in relays.into_values() {
                code.insts.extend([Inst::bare(label, own), Inst::bare(s_branch, next)]);
            }
            code.insts.push(Inst::bare(label, past));
        }
        code.insts.extend_from_slice(run);
    }
}
