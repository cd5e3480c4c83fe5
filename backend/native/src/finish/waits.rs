//! Inserts waits so that no register is touched while memory still has to write or read it.
//!
//! Accesses of one kind finish in order, so a wait may leave the later ones in flight. Scalar loads,
//! flat and GDS accesses and exports finish in any order: the only safe wait is for all of them.

use std::ops::Range;

use super::{InFlight, rewrite_along_branches};
use crate::Result;
use crate::budget::Budget;
use crate::machine::Opcode::*;
use crate::machine::{Code, Format, Inst, Operand, flags, register};
use crate::target::{Encoding, Target};

/// The counters, in the order of the bits of `ir::counters`.
const LOAD: usize = 0;
const SAMPLE: usize = 1;
const STORE: usize = 2;
const LDS: usize = 3;
const SCALAR: usize = 4;
const EXPORT: usize = 5;
/// The value of each counter's field that waits for nothing.
const NO_WAIT: [u8; 6] = [63, 63, 63, 63, 31, 7];

#[derive(Clone, PartialEq)]
struct Pending {
    registers: Range<u16>,
    counter: usize,
    /// How many accesses must finish after this one. `None` if it keeps no order.
    later: Option<u8>,
    /// The access reads the registers, so only a write has to wait.
    is_source: bool,
}

#[derive(Clone, Default)]
struct Scoreboard {
    pending: Vec<Pending>,
    /// A bit for each counter that may be above zero.
    busy: u32,
}

impl InFlight for Scoreboard {
    fn merge(&mut self, other: &Self) -> bool {
        let mut changed = other.busy & !self.busy != 0;
        self.busy |= other.busy;
        for new in &other.pending {
            let is_same = |old: &&mut Pending| {
                **old == Pending { later: old.later, ..new.clone() }
                    && old.later.is_some() == new.later.is_some()
            };
            match self.pending.iter_mut().find(is_same) {
                Some(old) if old.later <= new.later => continue,
                Some(old) => old.later = new.later,
                None => self.pending.push(new.clone()),
            }
            changed = true;
        }
        changed
    }
}

/// The hardware's counter for a kind of access.
fn counter(kind: usize, target: &Target) -> usize {
    match kind {
        SAMPLE if !target.split_counters => LOAD,
        SCALAR if !target.split_counters => LDS,
        _ => kind,
    }
}

pub fn insert_waits(code: &mut Code, target: &Target, budget: &Budget) -> Result<()> {
    rewrite_along_branches(code, budget, |code, board: &mut Scoreboard, mut inst, out| {
        let mut wait = board.needs(code, &inst, target);
        if wait != NO_WAIT {
            board.pending.retain(|entry| entry.later.unwrap_or(0) < wait[entry.counter]);
            (0..6).filter(|&index| wait[index] == 0).for_each(|index| board.busy &= !(1 << index));
            if inst.opcode.format() == Format::Vinterp {
                inst.imm = std::mem::replace(&mut wait[EXPORT], NO_WAIT[EXPORT]).into();
            }
            emit(wait, target, out);
        }
        if inst.opcode != drain {
            board.issue(code, &inst, target);
            out.push(inst);
        }
    })
}

impl Scoreboard {
    fn needs(&self, code: &Code, inst: &Inst, target: &Target) -> [u8; 6] {
        let mut wait = NO_WAIT;
        if inst.opcode == drain {
            let asked =
                (0..6).filter(|kind| inst.imm >> kind & 1 != 0).map(|kind| counter(kind, target));
            asked.filter(|index| self.busy >> index & 1 != 0).for_each(|index| wait[index] = 0);
        }
        for entry in &self.pending {
            let touches = |operand: &Operand| {
                let own = operand.registers();
                own.start < entry.registers.end && entry.registers.start < own.end
            };
            if code.defs(inst).iter().any(touches)
                || !entry.is_source && code.uses(inst).iter().any(touches)
            {
                wait[entry.counter] = wait[entry.counter].min(entry.later.unwrap_or(0));
            }
        }
        wait
    }

    fn issue(&mut self, code: &Code, inst: &Inst, target: &Target) {
        let (format, result) = (inst.opcode.format(), code.defs(inst).first().copied());
        let is_flat = format == Format::Flat && inst.flags & (flags::GLOBAL | flags::SCRATCH) == 0;
        let is_gds = format == Format::Ds && inst.flags & flags::GDS != 0;
        let kind = match format {
            Format::Smem => SCALAR,
            _ if inst.opcode == s_sendmsg_rtn_b64 => SCALAR,
            Format::Ds => LDS,
            Format::LdsDirect | Format::Export => EXPORT,
            Format::Sample => SAMPLE,
            _ if matches!(inst.opcode, buffer_gl0_inv | buffer_gl1_inv | global_inv) => return,
            _ if format.is_vector_memory() => result.map_or(STORE, |_| LOAD),
            _ => return,
        };
        let is_ordered = !(is_flat || is_gds || kind == SCALAR || format == Format::Export);
        for counter in [Some(counter(kind, target)), is_flat.then_some(LDS)].into_iter().flatten() {
            self.busy |= 1 << counter;
            for entry in
                self.pending.iter_mut().filter(|entry| is_ordered && entry.counter == counter)
            {
                entry.later = entry.later.map(|later| (later + 1).min(NO_WAIT[counter] - 1));
            }
            let later = is_ordered.then_some(0);
            self.pending.extend(result.map(|result| Pending {
                registers: result.registers(),
                counter,
                later,
                is_source: false,
            }));
        }
        // These read their data, and EXEC, long after they are issued.
        if is_gds || format == Format::Export {
            self.busy |= 1 << EXPORT;
            let data = code
                .uses(inst)
                .iter()
                .filter(|&&used| code.is_vector(used))
                .map(|used| used.registers());
            for registers in data.chain(std::iter::once(register::EXEC..register::EXEC + 2)) {
                let entry = Pending { registers, counter: EXPORT, later: None, is_source: true };
                if !self.pending.contains(&entry) {
                    self.pending.push(entry);
                }
            }
        }
    }
}

fn emit(wait: [u8; 6], target: &Target, out: &mut Vec<Inst>) {
    let waits_for = |counter: usize| wait[counter] != NO_WAIT[counter];
    if target.split_counters {
        let opcodes = (0..6).filter(|&counter| waits_for(counter));
        return out.extend(
            opcodes.map(|counter| Inst::bare(s_wait_loadcnt.plus(counter), wait[counter].into())),
        );
    }
    if [LOAD, LDS, EXPORT].into_iter().any(waits_for) {
        let [load, lds, export] = [LOAD, LDS, EXPORT].map(|counter| u32::from(wait[counter]));
        let word = match target.encoding {
            Encoding::Gfx10 => (load >> 4) << 14 | lds << 8 | export << 4 | load & 15,
            _ => load << 10 | lds << 4 | export,
        };
        out.push(Inst::bare(s_waitcnt, word));
    }
    if waits_for(STORE) {
        out.push(Inst::bare(s_waitcnt_vscnt, 0));
    }
}
