//! gfx11.5 can hang unless a wave that exports runs at a raised priority, and drops it for a moment
//! after each run of exports.

use crate::machine::Opcode::*;
use crate::machine::{Code, Inst};
use crate::target::Target;

const RAISED: u32 = 2;

pub fn yield_after_exports(code: &mut Code, target: &Target) {
    if !target.needs_export_priority() || code.insts.iter().all(|inst| inst.opcode != exp) {
        return;
    }
    let mut out = vec![Inst::bare(s_setprio, RAISED)];
    for (position, &inst) in code.insts.iter().enumerate() {
        out.push(inst);
        let next = code.insts.get(position + 1).map(|next| next.opcode);
        if inst.opcode == exp && next != Some(exp) {
            let goes_on = next != Some(s_endpgm);
            out.push(Inst::bare(s_setprio, 0));
            out.extend(goes_on.then(|| Inst::bare(s_waitcnt_expcnt, 0)));
            out.extend([Inst::bare(s_nop, 0); 2]);
            out.extend(goes_on.then(|| Inst::bare(s_setprio, RAISED)));
        }
    }
    code.insts = out;
}
