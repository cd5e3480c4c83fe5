//! The clocks, which stand still so that two compilations of a shader read the same time.

use super::{Action, action};
use crate::syntax::{Decoded, Place, Site, Statement};
use crate::value::Value;

const CYCLES: u64 = 0x0000_0007_0123_4567;
const REAL_TIME: u64 = 0x0000_0089_abcd_ef01;

pub(super) fn decode(name: &str, statement: &mut Statement, _: &Site) -> Decoded<Option<Action>> {
    let source = match statement.operands.get(1).map(|operand| &operand.place) {
        Some(Place::Name(source)) => source.as_str(),
        _ => "",
    };
    let (count, time) = match (name, source) {
        ("s_memtime", _) => (2, CYCLES),
        ("s_memrealtime", _) | ("s_sendmsg_rtn_b64", "sendmsg(MSG_RTN_GET_REALTIME)") => {
            (2, REAL_TIME)
        }
        ("s_getreg_b32", "hwreg(HW_REG_SHADER_CYCLES, 0, 20)") => (1, CYCLES % (1 << 20)),
        ("s_getreg_b32", "hwreg(HW_REG_SHADER_CYCLES_LO)") => (1, CYCLES % (1 << 32)),
        ("s_getreg_b32", "hwreg(HW_REG_SHADER_CYCLES_HI)") => (1, CYCLES >> 32),
        _ => return Ok(None),
    };
    let destination = statement.sgprs(count)?;
    statement.ignore_everything();
    action(move |machine| {
        machine.wave.set_scalar(destination, count, Value::known(time));
        Ok(())
    })
}
