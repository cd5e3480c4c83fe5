//! Turns copies into moves, and removes the branches and EXEC writes that turn out to do nothing.

use crate::machine::Opcode::{self, *};
use crate::machine::{Code, Format, Inst, Operand, register};

/// Running this many cheap instructions with no lanes costs no more than branching over them.
const MAX_UNSKIPPED: usize = 8;

pub fn tidy(code: &mut Code) {
    let mut is_target = vec![false; code.label_count as usize];
    // Built from the end, so each instruction is judged by what really follows it.
    let mut after = Vec::<Inst>::with_capacity(code.insts.len());
    for mut inst in std::mem::take(&mut code.insts).into_iter().rev() {
        match inst.opcode {
            edge | define | keep_alive => continue,
            copy if code.defs(&inst) == code.uses(&inst) => continue,
            copy => inst = lower_copy(code, inst, &mut after),
            s_cbranch_execz if is_cheap_until(inst.imm, &after) => continue,
            opcode if opcode.is_branch() => {
                if starts_at(inst.imm, &after) {
                    continue;
                }
                if let [rest @ .., jump] = &after[..]
                    && jump.opcode == s_branch
                    && opcode != s_branch
                    && starts_at(inst.imm, rest)
                {
                    inst = Inst::bare(opposite(opcode), jump.imm);
                    after.pop();
                }
                is_target[inst.imm as usize] = true;
            }
            _ if is_overwritten_exec(code, &inst, &after) => continue,
            _ => {}
        }
        after.push(inst);
    }
    let mut is_reachable = true;
    after.reverse();
    after.retain(|inst| {
        let keeps = if inst.opcode == label { is_target[inst.imm as usize] } else { is_reachable };
        if keeps {
            is_reachable = inst.opcode.falls_through();
        }
        keeps
    });
    code.insts = after;
}

fn opposite(branch: Opcode) -> Opcode {
    match branch {
        s_cbranch_scc0 => s_cbranch_scc1,
        s_cbranch_scc1 => s_cbranch_scc0,
        s_cbranch_execz => s_cbranch_execnz,
        _ => s_cbranch_execz,
    }
}

/// Two scalar moves into an aligned pair become one where the sources allow it.
fn lower_copy(code: &mut Code, mut inst: Inst, after: &mut Vec<Inst>) -> Inst {
    let (to, from) = (code.defs(&inst)[0], code.uses(&inst)[0]);
    (inst.imm, inst.opcode) = (
        0,
        if code.is_vector(to) { v_mov_b32 } else { s_mov_b32.plus(usize::from(to.width()) - 1) },
    );
    let is_even = |operand: Operand| {
        operand.registers().start.is_multiple_of(2)
            && operand.registers().end < register::SGPR_COUNT
    };
    if inst.opcode == s_mov_b32 {
        if let Some(next) = after.last().filter(|next| next.opcode == s_mov_b32)
            && is_even(to)
            && (from == Operand::ZERO || matches!(from, Operand::Register { .. }) && is_even(from))
            && (code.defs(next)[0], code.uses(next)[0]) == (to.part(1, 1), from.part(1, 1))
        {
            after.pop();
            return code.make(s_mov_b64, &[to.part(0, 2)], &[from.part(0, 2)]);
        } else if let Operand::Literal(bits) = from
            && i16::try_from(bits as i32).is_ok()
        {
            inst = code.make(s_movk_i32, &[to], &[]);
            inst.imm = bits;
        }
    }
    inst
}

fn starts_at(target: u32, after: &[Inst]) -> bool {
    after.iter().rev().take_while(|inst| inst.opcode == label).any(|inst| inst.imm == target)
}

fn is_cheap_until(target: u32, after: &[Inst]) -> bool {
    let mut count = 0;
    for inst in after.iter().rev().take(8 * MAX_UNSKIPPED) {
        let format = inst.opcode.format();
        match inst.opcode {
            label if inst.imm == target => return true,
            label => {}
            s_barrier_signal | s_sendmsg_rtn_b64 => return false,
            _ if count < MAX_UNSKIPPED
                && (format.is_scalar_alu() || matches!(format, Format::Valu | Format::Vop3p)) =>
            {
                count += 1
            }
            _ => return false,
        }
    }
    false
}

/// Whether the instruction only sets EXEC, and the next one sets it anew or ends the program.
fn is_overwritten_exec(code: &Code, inst: &Inst, after: &[Inst]) -> bool {
    let is_exec = |operand: &Operand| operand.registers().start == register::EXEC;
    let sets_only_exec = |inst: &Inst| matches!(code.defs(inst), [def] if is_exec(def));
    sets_only_exec(inst)
        && after.iter().rev().find(|next| next.opcode != label).is_some_and(|next| {
            next.opcode == s_endpgm
                || matches!(next.opcode, s_mov_b32 | s_mov_b64)
                    && sets_only_exec(next)
                    && !code.uses(next).iter().any(is_exec)
        })
}
