//! Breaks up the sequences that the hardware does not interlock. gfx10.3 has none that we can emit.
//!
//! | Hazard | GPUs | Sequence | Cure |
//! |---|---|---|---|
//! | `lds_direct` | gfx11, gfx12 | A parameter load writes a VGPR that a vector ALU or memory instruction may still be using. | `va_vdst` or `vm_vsrc` |
//! | `trans_use` | gfx11 | The vector ALU reads a transcendental's result within five of its instructions. | `va_vdst` |
//! | `partial_forwarding` | gfx11, wave64 | The vector ALU reads two fresh VGPRs, one written before a write of EXEC and one after. | `va_vdst` |
//! | `mask_write` | gfx11, wave64 | An SGPR is read as a lane mask, then written, then read. | `sa_sdst`, `va_sdst` or `va_vcc` |
//! | `sgpr_read` | gfx12 | An SGPR pair is read by the vector ALU, then written, then read. | the same |

use super::{InFlight, rewrite_along_branches};
use crate::Result;
use crate::budget::Budget;
use crate::machine::Opcode::{self, *};
use crate::machine::register::{EXEC, FIRST_TRAP, FIRST_VGPR, VCC};
use crate::machine::{Code, Format, Inst, Operand};
use crate::target::{Encoding, Hazards, NO_HAZARDS, Target};

/// The fields of `s_waitcnt_depctr`. Zero in a field waits for everything that it counts.
const VA_VDST: u32 = 0xf000;
const VA_SDST: u32 = 0x0e00;
const VM_VSRC: u32 = 0x001c;
const VA_VCC: u32 = 0x0002;
const SA_SDST: u32 = 0x0001;
const NO_WAIT: u32 = 0xff9f;

/// The same waits as fields of a parameter load.
const LOAD_SKIPS_VA_VDST: u32 = 15 << 16;
const LOAD_SKIPS_VM_VSRC: u32 = 1 << 23;

const TRANS_WINDOW: u8 = 5;
const FORWARDING_WINDOW: u8 = 7;
const MAX_ERA: u8 = 3;

/// A bit for each VGPR.
type Vgprs = [u128; 2];

#[derive(Clone, Copy, PartialEq)]
struct Write {
    register: u16,
    /// How many vector ALU instructions came after it.
    age: u8,
    is_transcendental: bool,
    /// Writes with a write of EXEC between them differ in this, unless both are at `MAX_ERA`.
    era: u8,
}

#[derive(Clone, Default, PartialEq)]
struct History {
    recent: Vec<Write>,
    used_by_alu: Vgprs,
    used_by_memory: Vgprs,
    /// A bit for each SGPR whose next write is a hazard, and for each such write not yet waited for.
    exposed: u128,
    written_by_scalar: u128,
    written_by_vector: u128,
}

impl InFlight for History {
    fn merge(&mut self, other: &Self) -> bool {
        let mut changed = false;
        for write in &other.recent {
            if !self.recent.contains(write) {
                self.recent.push(*write);
                changed = true;
            }
        }
        let ([a, b], [c, d]) = (&mut self.used_by_alu, &mut self.used_by_memory);
        let own = [
            a,
            b,
            c,
            d,
            &mut self.exposed,
            &mut self.written_by_scalar,
            &mut self.written_by_vector,
        ];
        let theirs = other.used_by_alu.into_iter().chain(other.used_by_memory);
        for (set, more) in own.into_iter().zip(theirs.chain([
            other.exposed,
            other.written_by_scalar,
            other.written_by_vector,
        ])) {
            changed |= more & !*set != 0;
            *set |= more;
        }
        changed
    }
}

fn sgprs(operands: &[Operand]) -> u128 {
    let own =
        operands.iter().map(|operand| operand.registers()).filter(|range| range.start < FIRST_TRAP);
    own.fold(0, |set, range| set | ((1 << range.len()) - 1) << range.start)
}

fn vgprs(operands: &[Operand]) -> impl Iterator<Item = u16> {
    operands
        .iter()
        .map(|operand| operand.registers())
        .filter(|range| range.start >= FIRST_VGPR)
        .flatten()
}

fn add(set: &mut Vgprs, operands: &[Operand]) {
    vgprs(operands)
        .for_each(|register| set[usize::from(register / 128 % 2)] |= 1 << (register % 128));
}

fn has_any(set: &Vgprs, operands: &[Operand]) -> bool {
    vgprs(operands)
        .any(|register| set[usize::from(register / 128 % 2)] >> (register % 128) & 1 != 0)
}

fn is_transcendental(opcode: Opcode) -> bool {
    (v_rcp_f32..=v_sqrt_f64).contains(&opcode) || (v_exp_f32..=v_cos_f16).contains(&opcode)
}

pub fn avoid_hazards(code: &mut Code, target: &Target, budget: &Budget) -> Result<()> {
    let is_wave64 = target.lanes() == 64;
    let hazards = Hazards {
        lds_direct: target.hazards.lds_direct
            && code.insts.iter().any(|inst| inst.opcode == lds_param_load),
        partial_forwarding: target.hazards.partial_forwarding && is_wave64,
        mask_write: target.hazards.mask_write && is_wave64,
        ..target.hazards
    };
    if hazards == NO_HAZARDS {
        return Ok(());
    }
    rewrite_along_branches(code, budget, |code, history: &mut History, mut inst, out| {
        let mut fields = history.needs(code, &inst, hazards);
        if inst.opcode == lds_param_load {
            inst.flags = if fields & VA_VDST == 0 { LOAD_SKIPS_VA_VDST } else { 0 };
            fields &= !VA_VDST;
            if target.encoding == Encoding::Gfx12 {
                inst.flags |= if fields & VM_VSRC == 0 { LOAD_SKIPS_VM_VSRC } else { 0 };
                fields &= !VM_VSRC;
            }
        }
        // A parameter load's own fields hold back that load alone, so they cure nothing else.
        history.wait(fields);
        if fields != 0 {
            out.push(Inst::bare(s_waitcnt_depctr, NO_WAIT & !fields));
        }
        history.record(code, &inst, hazards);
        out.push(inst);
    })
}

impl History {
    fn needs(&self, code: &Code, inst: &Inst, hazards: Hazards) -> u32 {
        let (format, uses, mut fields) = (inst.opcode.format(), code.uses(inst), 0);
        if format == Format::LdsDirect {
            fields |= if has_any(&self.used_by_alu, code.defs(inst)) { VA_VDST } else { 0 };
            fields |= if has_any(&self.used_by_memory, code.defs(inst)) { VM_VSRC } else { 0 };
        }
        let is_alu = format.is_vector_alu() || format.is_scalar_alu();
        if is_alu && self.written_by_scalar | self.written_by_vector != 0 {
            let read = sgprs(uses);
            fields |= if read & self.written_by_scalar != 0 { SA_SDST } else { 0 };
            if format.is_vector_alu() || hazards.mask_write {
                fields |= if read & self.written_by_vector & 3 << VCC != 0 { VA_VCC } else { 0 };
                fields |=
                    if read & self.written_by_vector & !(3 << VCC) != 0 { VA_SDST } else { 0 };
            }
        }
        let is_risky = |write: &Write| write.is_transcendental || write.era > 0;
        if format.is_vector_alu() && self.recent.iter().any(is_risky) {
            let mut first_era = None;
            for write in self
                .recent
                .iter()
                .filter(|write| uses.iter().any(|used| used.registers().contains(&write.register)))
            {
                let differs = first_era.is_some_and(|era| era != write.era || era == MAX_ERA);
                first_era = first_era.or(Some(write.era));
                fields |= if hazards.partial_forwarding && differs { VA_VDST } else { 0 };
                if hazards.trans_use && write.is_transcendental && write.age <= TRANS_WINDOW {
                    fields |= VA_VDST;
                }
            }
        }
        fields
    }

    fn wait(&mut self, fields: u32) {
        if fields & VA_VDST != 0 {
            self.recent.clear();
            self.used_by_alu = Vgprs::default();
        }
        if fields & VM_VSRC != 0 {
            self.used_by_memory = Vgprs::default();
        }
        self.written_by_scalar &= if fields & SA_SDST != 0 { 0 } else { u128::MAX };
        self.written_by_vector &= if fields & VA_VCC != 0 { !(3 << VCC) } else { u128::MAX };
        self.written_by_vector &= if fields & VA_SDST != 0 { 3 << VCC } else { u128::MAX };
    }

    fn record(&mut self, code: &Code, inst: &Inst, hazards: Hazards) {
        let (format, defs, uses) = (inst.opcode.format(), code.defs(inst), code.uses(inst));
        if format.is_vector_memory() || matches!(format, Format::Ds | Format::Export) {
            // These start only when the vector ALU has written everything.
            self.wait(VA_VDST);
            if hazards.lds_direct && format != Format::Export {
                [uses, defs]
                    .into_iter()
                    .for_each(|operands| add(&mut self.used_by_memory, operands));
            }
        } else if format.is_scalar_alu() {
            self.written_by_scalar |= sgprs(defs) & self.exposed;
            if defs.iter().any(|def| def.registers().start == EXEC)
                && self.recent.iter().any(|write| write.era == 0)
            {
                self.recent.iter_mut().for_each(|write| write.era = MAX_ERA.min(write.era + 1));
            }
        } else if format.is_vector_alu() {
            if hazards.lds_direct {
                [uses, defs].into_iter().for_each(|operands| add(&mut self.used_by_alu, operands));
            }
            if hazards.sgpr_read {
                const EVEN: u128 = u128::MAX / 3;
                let read = sgprs(uses);
                self.exposed |= ((read | read >> 1) & EVEN) * 3;
            } else if hazards.mask_write {
                let has_mask =
                    matches!(inst.opcode, v_cndmask_b32 | v_add_co_ci_u32 | v_sub_co_ci_u32);
                // Reading any other SGPR pushes the mask out of the cache that goes stale.
                self.exposed = if has_mask {
                    sgprs(&uses[2..])
                } else if sgprs(uses) != 0 {
                    self.exposed & sgprs(uses)
                } else {
                    self.exposed
                };
            }
            self.written_by_vector |= sgprs(defs) & self.exposed;
            if hazards.trans_use || hazards.partial_forwarding {
                self.recent.iter_mut().for_each(|write| write.age += 1);
                self.recent.retain(|write| write.age <= FORWARDING_WINDOW);
                let is_transcendental = is_transcendental(inst.opcode);
                self.recent.extend(vgprs(defs).map(|register| Write {
                    register,
                    age: 0,
                    is_transcendental,
                    era: 0,
                }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use wavesmith_core::WaveSize;

    use super::*;

    #[test]
    fn partial_forwarding_outlasts_a_second_write_of_exec() {
        let target = Target::new("gfx1100".parse().unwrap(), WaveSize::Wave64, false).unwrap();
        let [a, b] = [0, 1].map(|index| Operand::Register { number: FIRST_VGPR + index, width: 1 });
        let mut code = Code::default();
        for written in [a, b] {
            code.push(v_mov_b32, &[written], &[Operand::ZERO]);
            code.push(s_mov_b64, &[Operand::Register { number: EXEC, width: 2 }], &[Operand::ONES]);
        }
        code.push(v_or_b32, &[a], &[a, b]);
        avoid_hazards(&mut code, &target, &Budget::new(u64::MAX)).unwrap();
        assert_eq!((code.insts[4].opcode, code.insts[4].imm & VA_VDST), (s_waitcnt_depctr, 0));
    }
}
