//! Looks for the sequences that gfx11 and gfx12 do not interlock, by searching back from each
//! instruction along every path. `docs/native-compiler.md` has the catalogue.
//!
//! LLVM and ACO do not quite agree on what ends each hazard. A sequence passes if either of them
//! takes it to be safe.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::ControlFlow::{self, Break, Continue};

use wavesmith_emulator::{Generation, Target};

use crate::effects::{Counter, EXEC, Effects, Unit};
use crate::listing::{Register, parse};

struct Paths<'a> {
    lines: Vec<Effects<'a>>,
    branches_to: HashMap<u64, Vec<usize>>,
}

/// How far the search for `partial_forwarding` has come.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Forwarding {
    Start,
    /// With the count of vector instructions since that write.
    PastSecondWrite(u8),
    PastExecWrite(u8),
}

impl Paths<'_> {
    /// Whether `step` breaks with true on any path that ends just before line `from`.
    fn any<State: Copy + Eq + Hash>(
        &self,
        from: usize,
        start: State,
        step: impl Fn(&Effects<'_>, State) -> ControlFlow<bool, State>,
    ) -> bool {
        let (mut forks, mut seen) = (Vec::new(), HashSet::new());
        let mut next = Some((from, start));
        loop {
            let mut earlier = None;
            if let Some((index, state)) = next {
                if self.lines[index].is_branch_target && seen.insert((index, state)) {
                    let branches = &self.branches_to[&self.lines[index].line.address];
                    forks.extend(branches.iter().map(|&branch| (branch, state)));
                }
                let before = index.checked_sub(1).filter(|&at| self.lines[at].falls_through);
                earlier = before.map(|before| (before, state));
            }
            let Some((index, state)) = earlier.or_else(|| forks.pop()) else { return false };
            next = match step(&self.lines[index], state) {
                Break(true) => return true,
                Break(false) => None,
                Continue(state) => Some((index, state)),
            };
        }
    }

    fn has_trans_use(&self, index: usize, register: Register) -> bool {
        self.any(index, (0, 0), |line, (alu, transcendentals)| {
            if line.drains_vector_alu() || alu > 5 || transcendentals > 1 {
                Break(false)
            } else if line.is_transcendental && line.writes.contains(&register) {
                Break(true)
            } else {
                Continue((
                    alu + u8::from(line.unit == Unit::Vector),
                    transcendentals + u8::from(line.is_transcendental),
                ))
            }
        })
    }

    /// The load's own field says how many vector instructions may still be in flight.
    fn has_lds_direct_after_alu(&self, index: usize, register: Register) -> bool {
        self.any(index, self.lines[index].line.word >> 16 & 15, |line, in_flight| match line.unit {
            _ if in_flight == 0 || line.drains_vector_alu() => Break(false),
            Unit::Vector if line.touches(register) => Break(true),
            unit => Continue(in_flight - u32::from(unit == Unit::Vector)),
        })
    }

    fn has_lds_direct_after_memory(&self, index: usize, register: Register) -> bool {
        let step = |line: &Effects<'_>, (): ()| {
            let is_safe = matches!(line.unit, Unit::Vector | Unit::Export)
                || line.waits_for(Counter::MemorySources)
                || line.waits_for_memory;
            if is_safe {
                Break(false)
            } else if matches!(line.unit, Unit::VectorMemory | Unit::Lds) && line.touches(register)
            {
                Break(true)
            } else {
                Continue(())
            }
        };
        !self.lines[index].waits_for(Counter::MemorySources) && self.any(index, (), step)
    }

    /// At most four vector instructions come after the second write, and two between the writes.
    fn has_partial_forwarding(&self, index: usize, first: Register, second: Register) -> bool {
        use Forwarding::*;
        let sources = &self.lines[index].reads;
        self.any(index, (Start, 0), |line, (stage, alu): (Forwarding, u8)| {
            let writes = |register| line.writes.contains(&register);
            match (line.unit, stage) {
                _ if line.drains_vector_alu() => Break(false),
                (Unit::Scalar, PastSecondWrite(gap)) if EXEC.into_iter().any(writes) => {
                    Continue((PastExecWrite(gap), alu))
                }
                (Unit::Vector, _) if writes(first) => Break(matches!(stage, PastExecWrite(_))),
                (Unit::Vector, Start) if writes(second) => Continue((PastSecondWrite(0), alu)),
                // LLVM counts from whichever source was written last.
                (Unit::Vector, Start)
                    if sources.iter().any(|&source| source.0 == b'v' && writes(source)) =>
                {
                    Break(false)
                }
                (Unit::Vector, Start) if alu < 4 => Continue((Start, alu + 1)),
                (Unit::Vector, PastSecondWrite(gap @ ..2)) => {
                    Continue((PastSecondWrite(gap + 1), alu))
                }
                (Unit::Vector, PastExecWrite(gap @ ..2)) => Continue((PastExecWrite(gap + 1), alu)),
                (Unit::Vector, _) => Break(false),
                _ => Continue((stage, alu)),
            }
        })
    }

    fn has_mask_write(&self, index: usize, register: Register, writer: Unit) -> bool {
        let counter = Counter::of_write(register, writer);
        self.any(index, false, |line, is_written| {
            let has_waited = match is_written {
                true => line.line.name == "s_waitcnt_depctr" && line.waits_for(counter),
                false => {
                    line.waits_for(counter) || writer == Unit::Vector && line.drains_vector_alu()
                }
            };
            let writes = line.writes.contains(&register);
            let (is_before_write, is_written) =
                (is_written, is_written || writes && line.unit == writer);
            let is_superseded = writes && is_before_write && !line.mask.contains(&register);
            if has_waited || is_superseded || writes && !is_written {
                Break(false)
            } else if is_written && line.unit == Unit::Vector && line.reads_sgpr_or_literal() {
                Break(is_before_write && line.mask.contains(&register))
            } else {
                Continue(is_written)
            }
        })
    }

    /// ACO takes a scalar write to have landed ten scalar instructions later.
    fn has_sgpr_read(&self, index: usize, register: Register, writer: Unit) -> bool {
        let counter = Counter::of_write(register, writer);
        let is_in_pair = |read: &Register| (read.0, read.1 / 2) == (b's', register.1 / 2);
        self.any(index, Some(0), |line, since_write: Option<u8>| {
            let is_exposed = line.unit == Unit::Vector && line.reads.iter().any(is_in_pair);
            let Some(age) = since_write else {
                return if is_exposed { Break(true) } else { Continue(None) };
            };
            match line.writes.contains(&register) {
                _ if line.waits_for(counter) || age >= 10 => Break(false),
                true if line.unit != writer => Break(false),
                true if is_exposed => Break(true),
                true => Continue(None),
                false => Continue(Some(age + u8::from([line.unit, writer] == [Unit::Scalar; 2]))),
            }
        })
    }

    fn hazard(&self, index: usize, target: Target) -> Option<&'static str> {
        let line = &self.lines[index];
        let reads = |bank| line.reads.iter().copied().filter(move |read| read.0 == bank);
        let (is_vector, is_gfx11) =
            (line.unit == Unit::Vector, target.generation == Generation::Gfx11);
        let writers: &[Unit] = match line.unit {
            Unit::Scalar => &[Unit::Scalar],
            Unit::Vector => &[Unit::Scalar, Unit::Vector],
            _ => &[],
        };
        let after_write = |search: fn(&Self, usize, Register, Unit) -> bool| {
            reads(b's').any(|read| writers.iter().any(|&writer| search(self, index, read, writer)))
        };
        let overwrites = |&register: &Register| {
            self.has_lds_direct_after_alu(index, register)
                || self.has_lds_direct_after_memory(index, register)
        };
        let mixes = |a| reads(b'v').any(|b| a != b && self.has_partial_forwarding(index, a, b));
        if line.unit == Unit::Parameter && line.writes.iter().any(overwrites) {
            Some("lds_direct")
        } else if !is_gfx11 {
            after_write(Self::has_sgpr_read).then_some("sgpr_read")
        } else if is_vector && reads(b'v').any(|read| self.has_trans_use(index, read)) {
            Some("trans_use")
        } else if target.wave_size == 32 {
            None
        } else if is_vector && reads(b'v').any(mixes) {
            Some("partial_forwarding")
        } else {
            after_write(Self::has_mask_write).then_some("mask_write")
        }
    }
}

/// `disassembly` is the output of `llvm-objdump -d`.
pub fn check(disassembly: &str, target: Target) -> Result<(), String> {
    if target.generation < Generation::Gfx11 {
        return Ok(());
    }
    let lines = disassembly.lines().filter_map(parse).map(|line| Effects::of(line, target));
    let mut paths = Paths { lines: lines.collect(), branches_to: HashMap::new() };
    for (index, effects) in paths.lines.iter().enumerate() {
        if let Some(address) = effects.line.destination() {
            paths.branches_to.entry(address).or_default().push(index);
        }
    }
    for effects in &mut paths.lines {
        effects.is_branch_target = paths.branches_to.contains_key(&effects.line.address);
    }
    (0..paths.lines.len()).try_for_each(|index| {
        let line = &paths.lines[index].line;
        paths.hazard(index, target).map_or(Ok(()), |hazard| {
            Err(format!("`{}` at {:#x} has the hazard {hazard}", line.text, line.address))
        })
    })
}
