//! Branches, barriers, messages, hardware registers, and the hints that have no effect on values.

use super::alu::operation::types::{B32, B64};
use super::alu::ports::Source;
use super::{Action, Step, action, steering};
use crate::syntax::{Decoded, Place, Site, Statement};
use crate::value::Value;
use crate::wave::{EXEC, FLAT_SCRATCH, FloatMode, M0, VCC, Wave};
use crate::{Fault, Message, Sink};

/// Waits, scheduling hints and cache controls.
const HINTS: &[&str] = &[
    "s_nop",
    "v_nop",
    "s_sleep",
    "s_setprio",
    "s_clause",
    "s_delay_alu",
    "s_inst_prefetch",
    "s_set_inst_prefetch_distance",
    "s_waitcnt",
    "s_waitcnt_vscnt",
    "s_waitcnt_vmcnt",
    "s_waitcnt_expcnt",
    "s_waitcnt_lgkmcnt",
    "s_waitcnt_depctr",
    "s_wait_alu",
    "s_wait_idle",
    "s_wait_event",
    "s_wait_loadcnt",
    "s_wait_storecnt",
    "s_wait_samplecnt",
    "s_wait_bvhcnt",
    "s_wait_expcnt",
    "s_wait_dscnt",
    "s_wait_kmcnt",
    "s_wait_loadcnt_dscnt",
    "s_wait_storecnt_dscnt",
    "s_dcache_inv",
    "s_dcache_wb",
    "s_gl1_inv",
    "buffer_gl0_inv",
    "buffer_gl1_inv",
    "buffer_wbinvl1",
    "buffer_wbinvl1_vol",
    "global_inv",
    "global_wb",
    "global_wbinv",
];

/// Reads one bit.
type Condition = fn(&Wave) -> Value;

/// Each branch, with its condition and the value at which it is taken.
const BRANCHES: [(&str, Condition, u64); 7] = [
    ("s_branch", |_| Value::ZERO, 0),
    ("s_cbranch_scc0", |wave| wave.scc, 0),
    ("s_cbranch_scc1", |wave| wave.scc, 1),
    ("s_cbranch_vccz", |wave| wave.mask(VCC).any(), 0),
    ("s_cbranch_vccnz", |wave| wave.mask(VCC).any(), 1),
    ("s_cbranch_execz", |wave| wave.mask(EXEC).any(), 0),
    ("s_cbranch_execnz", |wave| wave.mask(EXEC).any(), 1),
];

pub(super) fn decode(
    name: &str,
    statement: &mut Statement,
    site: &Site,
) -> Decoded<Option<Action>> {
    if HINTS.contains(&name) {
        statement.ignore_everything();
        return action(|_| Ok(()));
    }
    if let Some(&(_, condition, taken_at)) = BRANCHES.iter().find(|(known, ..)| *known == name) {
        let target = branch_target(statement, site)?;
        return steering(move |machine| {
            let is_taken = condition(machine.wave).require(Sink::Branch)? == taken_at;
            Ok(if is_taken { Step::Jump(target) } else { Step::Next })
        });
    }
    match name {
        "s_endpgm" => steering(|_| Ok(Step::End)),
        "s_trap" | "s_sethalt" => {
            statement.ignore_everything();
            action(|_| Err(Fault::Trap))
        }
        "s_getpc_b64" | "s_setpc_b64" | "s_swappc_b64" => program_counter(name, statement, site),
        "s_barrier" | "s_barrier_signal" | "s_barrier_wait" => barrier(name, statement),
        "s_sendmsg" => message(statement),
        "s_setreg_b32" | "s_setreg_imm32_b32" => {
            let field = HardwareField::parse(&statement.name()?)?;
            let source = Source::uniform(statement, B32)?;
            action(move |machine| field.write(source.read(machine.wave, 0), machine.wave))
        }
        "s_getreg_b32" => {
            let (destination, field) =
                (statement.sgprs(1)?, HardwareField::parse(&statement.name()?)?);
            action(move |machine| {
                let value = field.whole(machine.wave).field(field.shift, field.width);
                machine.wave.set_scalar(destination, 1, value);
                Ok(())
            })
        }
        "s_round_mode" | "s_denorm_mode" => {
            let field = HardwareField {
                register: None,
                shift: if name == "s_round_mode" { 0 } else { 4 },
                width: 4,
            };
            let bits = Value::known(statement.integer()? as u64);
            action(move |machine| field.write(bits, machine.wave))
        }
        _ => Ok(None),
    }
}

fn branch_target(statement: &mut Statement, site: &Site) -> Decoded<u64> {
    match statement.place()? {
        Place::Integer(dwords) => Ok(site.end.wrapping_add_signed(4 * i64::from(dwords as i16))),
        Place::Name(label) => {
            site.symbols.get(&label).copied().ok_or_else(|| format!("unknown label `{label}`"))
        }
        other => Err(format!("{other:?} is not a branch target")),
    }
}

fn program_counter(name: &str, statement: &mut Statement, site: &Site) -> Decoded<Option<Action>> {
    let destination = if name == "s_setpc_b64" { None } else { Some(statement.sgprs(2)?) };
    let target = if name == "s_getpc_b64" { None } else { Some(Source::uniform(statement, B64)?) };
    let next = Value::known(site.end);
    steering(move |machine| {
        let address =
            target.map(|target| target.read(machine.wave, 0).require(Sink::Branch)).transpose()?;
        if let Some(first) = destination {
            machine.wave.set_scalar(first, 2, next);
        }
        Ok(address.map_or(Step::Next, Step::Jump))
    })
}

fn barrier(name: &str, statement: &mut Statement) -> Decoded<Option<Action>> {
    if name != "s_barrier" && statement.integer()? as i16 != -1 {
        return Err("only the workgroup's own barrier is modelled".into());
    }
    let (arrives, waits) = (name != "s_barrier_wait", name != "s_barrier_signal");
    steering(move |machine| {
        machine.wave.barriers += u64::from(arrives);
        Ok(if waits { Step::WaitAtBarrier } else { Step::Next })
    })
}

fn message(statement: &mut Statement) -> Decoded<Option<Action>> {
    let text = statement.name()?;
    let name = text
        .strip_prefix("sendmsg(")
        .and_then(|rest| rest.strip_suffix(')'))
        .ok_or("unknown message")?
        .to_owned();
    action(move |machine| {
        let m0 = machine.wave.scalar(M0, 1);
        if name == "MSG_GS_ALLOC_REQ" {
            m0.require(Sink::Control)?;
        }
        let m0 = m0.get().map(|bits| bits as u32);
        machine.group.messages.push(Message { wave: machine.wave.index, name: name.clone(), m0 });
        Ok(())
    })
}

/// Some bits of the MODE register, or of half of the flat scratch base.
#[derive(Clone, Copy)]
struct HardwareField {
    /// Its place in the scalar file, or `None` for MODE.
    register: Option<usize>,
    shift: u32,
    width: u32,
}

impl HardwareField {
    /// Reads the likes of `hwreg(HW_REG_MODE, 4, 2)`.
    fn parse(text: &str) -> Decoded<HardwareField> {
        let mut parts =
            text.trim_start_matches("hwreg(").trim_end_matches(')').split(',').map(str::trim);
        let register = match parts.next() {
            Some("HW_REG_MODE" | "HW_REG_WAVE_MODE") => None,
            Some("HW_REG_FLAT_SCR_LO") => Some(FLAT_SCRATCH),
            Some("HW_REG_FLAT_SCR_HI") => Some(FLAT_SCRATCH + 1),
            _ => return Err(format!("unknown hardware register `{text}`")),
        };
        let mut number =
            |default| parts.next().map_or(Ok(default), str::parse).map_err(|_| "unknown bit field");
        let (shift, width) = (number(0)?, number(32)?);
        if shift >= 32 || shift + width > if register.is_some() { 32 } else { 8 } {
            return Err(format!("the bits of `{text}` are not modelled"));
        }
        Ok(HardwareField { register, shift, width })
    }

    fn whole(self, wave: &Wave) -> Value {
        self.register
            .map_or(Value::known(wave.mode.bits().into()), |register| wave.scalar(register, 1))
    }

    fn write(self, value: Value, wave: &mut Wave) -> Result<(), Fault> {
        let whole = self.whole(wave).with_field(self.shift, self.width, value);
        match self.register {
            Some(register) => wave.set_scalar(register, 1, whole),
            None => wave.mode = FloatMode::new(whole.require(Sink::Control)? as u8)?,
        }
        Ok(())
    }
}
