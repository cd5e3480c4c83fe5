//! The passes between register allocation and encoding.

mod export_priority;
mod hazards;
mod long_branches;
mod tidy;
mod waits;

pub use export_priority::yield_after_exports;
pub use hazards::avoid_hazards;
pub use long_branches::relay_long_branches;
pub use tidy::tidy;
pub use waits::insert_waits;

use crate::Result;
use crate::budget::Budget;
use crate::machine::{Code, Inst, Opcode};

/// What may be under way at some point of the program.
trait InFlight: Clone + Default {
    /// Adds what another path brings, and says whether that was anything new.
    fn merge(&mut self, other: &Self) -> bool;
}

/// Rewrites the code with `step`, which gets each instruction and the state before it, and pushes
/// what replaces it. Runs again while a loop brings something new to its start.
fn rewrite_along_branches<State: InFlight>(
    code: &mut Code,
    budget: &Budget,
    mut step: impl FnMut(&Code, &mut State, Inst, &mut Vec<Inst>),
) -> Result<()> {
    let mut at_label = vec![State::default(); code.label_count as usize];
    let mut out = Vec::with_capacity(code.insts.len() * 5 / 4);
    loop {
        budget.spend(8 * code.insts.len())?;
        let (mut state, mut is_settled) = (State::default(), true);
        let mut is_passed = vec![false; at_label.len()];
        out.clear();
        for &inst in &code.insts {
            let label = inst.imm as usize;
            if inst.opcode == Opcode::label {
                is_passed[label] = true;
                at_label[label].merge(&state);
                state.clone_from(&at_label[label]);
                out.push(inst);
                continue;
            }
            step(code, &mut state, inst, &mut out);
            if inst.opcode.is_branch() && at_label[label].merge(&state) && is_passed[label] {
                is_settled = false;
            }
            if !inst.opcode.falls_through() {
                state = State::default();
            }
        }
        if is_settled {
            code.insts = out;
            return Ok(());
        }
    }
}
