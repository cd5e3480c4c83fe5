//! Moves values out of a bank that is too small: SGPRs to lanes of VGPRs, VGPRs to scratch memory.
//!
//! A spilled value is stored after each write and loaded before each read.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Allocation;
use super::liveness::{Liveness, Span};
use crate::machine::Opcode::{self, *};
use crate::machine::{Bank, Code, Inst, Operand};
use crate::select::Scratch;
use crate::target::Target;

const NOT_SPILLED: u32 = u32::MAX;

/// A slot for each dword of the registers that must go for at most `room` dwords to be live at once.
fn choose(code: &Code, liveness: &Liveness, bank: Bank, room: u32) -> (Vec<u32>, u32) {
    let mut events = Vec::new();
    // The longer a register goes unused, the more it is worth spilling.
    let (mut lengths, mut mentions) =
        (vec![0u64; code.registers.len()], vec![1u64; code.registers.len()]);
    for (dword, &owner) in code.owners.iter().enumerate() {
        if code.registers[owner as usize].bank == bank {
            for span in liveness.spans(dword) {
                events.extend([(span.start, true, owner), (span.end, false, owner)]);
                lengths[owner as usize] += u64::from(span.end - span.start);
            }
            mentions[owner as usize] += liveness.mentions(dword).len() as u64;
        }
    }
    events.sort_unstable();
    let (mut live_dwords, mut is_spilled) =
        (vec![0; code.registers.len()], vec![false; code.registers.len()]);
    let (mut pressure, mut candidates) = (0, BinaryHeap::new());
    for (_, starts, owner) in events {
        let owner = owner as usize;
        if is_spilled[owner] {
            continue;
        } else if !starts {
            (pressure, live_dwords[owner]) = (pressure - 1, live_dwords[owner] - 1);
            continue;
        }
        (pressure, live_dwords[owner]) = (pressure + 1, live_dwords[owner] + 1);
        if live_dwords[owner] == 1 && code.registers[owner].may_spill {
            candidates.push((16 * lengths[owner] / mentions[owner], owner));
        }
        while pressure > room
            && let Some((_, victim)) = candidates.pop()
        {
            is_spilled[victim] |= live_dwords[victim] > 0;
            pressure -= std::mem::take(&mut live_dwords[victim]);
        }
    }

    let hull = |dword: usize| {
        let spans = liveness.spans(dword);
        Some((Span { start: spans.first()?.start, end: spans.last()?.end }, dword))
    };
    let spilled = (0..code.owners.len()).filter(|&dword| is_spilled[code.owners[dword] as usize]);
    let mut spilled: Vec<_> = spilled.filter_map(hull).collect();
    spilled.sort_unstable();
    let (mut slots, mut in_use) =
        (vec![NOT_SPILLED; code.owners.len()], BinaryHeap::<Reverse<(u32, u32)>>::new());
    for (span, dword) in spilled {
        let is_reusable = in_use.peek().is_some_and(|Reverse((end, _))| *end <= span.start);
        let reused = is_reusable.then(|| in_use.pop()).flatten();
        slots[dword] = reused.map_or(in_use.len() as u32, |Reverse((_, slot))| slot);
        in_use.push(Reverse((span.end, slots[dword])));
    }
    (slots, in_use.len() as u32)
}

/// `transfer` appends the instructions that store a dword to a slot, or load it.
fn rewrite(
    code: &mut Code,
    slots: &[u32],
    bank: Bank,
    mut transfer: impl FnMut(&mut Code, Operand, u32, bool, &mut Vec<Inst>),
) {
    let is_spilled = |operand: &Operand| {
        operand.dwords().any(|dword| slots.get(dword).is_some_and(|&slot| slot != NOT_SPILLED))
    };
    let mut out = Vec::with_capacity(code.insts.len());
    for mut inst in std::mem::take(&mut code.insts) {
        let (def_count, mut stores) = (code.defs(&inst).len(), Vec::new());
        let mut stand_ins = Vec::<(Operand, Operand)>::new();
        for index in (0..code.operands_mut(&inst).len()).rev() {
            let operand = code.operands_mut(&inst)[index];
            if !is_spilled(&operand) {
                continue;
            }
            let known = stand_ins.iter().find(|entry| entry.0 == operand).map(|entry| entry.1);
            let stand_in = known.unwrap_or_else(|| {
                let (old, new) =
                    (*code.register_mut(operand), code.new_register(bank, operand.width()));
                let data = code.register_mut(new);
                data.may_spill = false;
                data.fixed = old.fixed.filter(|_| index < def_count);
                stand_ins.push((operand, new));
                new
            });
            code.operands_mut(&inst)[index] = stand_in;
            for (offset, dword) in (0..).zip(operand.dwords()) {
                if index < def_count {
                    transfer(code, stand_in.part(offset, 1), slots[dword], true, &mut stores);
                } else if known.is_none() {
                    transfer(code, stand_in.part(offset, 1), slots[dword], false, &mut out);
                }
            }
            // A stand-in holds its value for a moment only, so it is nobody's alias.
            if inst.opcode == Opcode::copy {
                inst.imm = 0;
            }
        }
        out.push(inst);
        out.append(&mut stores);
    }
    code.insts = out;
}

pub fn spill_scalars(
    code: &mut Code,
    liveness: &Liveness,
    target: &Target,
    room: u32,
    result: &mut Allocation,
) {
    let (slots, count) = choose(code, liveness, Bank::Scalar, room);
    let lanes = target.lanes();
    let holders: Vec<_> =
        (0..count.div_ceil(lanes)).map(|_| code.new_register(Bank::WholeWave, 1)).collect();
    rewrite(code, &slots, Bank::Scalar, |code, dword, slot, stores, out| {
        let (holder, lane) = (holders[(slot / lanes) as usize], Operand::constant(slot % lanes));
        out.push(match stores {
            true => code.make(v_writelane_b32, &[holder], &[dword, lane, holder]),
            false => code.make(v_readlane_b32, &[dword], &[holder, lane]),
        });
    });
    if count > 0 {
        let start = code.make(define, &holders, &[]);
        code.insts.insert(0, start);
    }
    result.spilled_sgprs += count;
}

pub fn spill_vectors(
    code: &mut Code,
    liveness: &Liveness,
    scratch: Scratch,
    room: u32,
    result: &mut Allocation,
) {
    let (slots, count) = choose(code, liveness, Bank::Vector, room);
    let first = result.scratch_size;
    result.scratch_size += 4 * count;
    result.spilled_vgprs += count;
    let step = |opcode: Opcode| opcode as usize - buffer_load_u8 as usize;
    rewrite(code, &slots, Bank::Vector, |code, dword, slot, stores, out| {
        let (offset, mut address) = (first + 4 * slot, Operand::None);
        if offset > Scratch::MAX_OFFSET {
            address = code.new_register(Bank::Vector, 1);
            code.register_mut(address).may_spill = false;
            out.push(code.make(
                copy,
                &[address],
                &[Operand::Literal(offset & !Scratch::MAX_OFFSET)],
            ));
        }
        let offset = offset & Scratch::MAX_OFFSET;
        out.push(match stores {
            true => scratch.access(code, step(buffer_store_b32), &[], address, dword, offset),
            false => scratch.access(
                code,
                step(buffer_load_b32),
                &[dword],
                address,
                Operand::None,
                offset,
            ),
        });
    });
}
