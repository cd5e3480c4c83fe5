//! Scalar loads, from an address or from a buffer. They run even when no lane is active.

use super::take_cache_policy;
use super::transfer::Transfer;
use crate::isa::alu::operation::types::B32;
use crate::isa::alu::ports::Source;
use crate::isa::{Action, action};
use crate::machine::Location;
use crate::syntax::{Decoded, Place, Site, Statement};
use crate::{Generation, Sink};

pub(crate) fn decode(
    name: &str,
    statement: &mut Statement,
    site: &Site,
) -> Decoded<Option<Action>> {
    let from_buffer = name.starts_with("s_buffer_");
    let suffix = name.strip_prefix(if from_buffer { "s_buffer_load_" } else { "s_load_" });
    let Some(transfer) = suffix.and_then(Transfer::named) else { return Ok(None) };

    let destination = statement.sgprs(transfer.registers())?;
    let base = statement.sgprs(if from_buffer { 4 } else { 2 })?;
    let mut immediate = statement.number("offset")?.unwrap_or(0);
    let mut register = None;
    if let Some(Place::Integer(_) | Place::Literal(_)) =
        statement.operands.front().map(|operand| &operand.place)
    {
        // gfx6 counts an immediate in dwords, and a register in bytes.
        immediate +=
            statement.integer()? * if site.target.generation == Generation::Gfx6 { 4 } else { 1 };
    } else {
        register = Some(Source::uniform(statement, B32)?);
    }
    take_cache_policy(statement);

    action(move |machine| {
        let wave = &*machine.wave;
        let variable =
            register.map_or(Ok(0), |register| register.read(wave, 0).require(Sink::Address))?;
        let offset = variable.wrapping_add_signed(immediate);
        let (start, limit) = match from_buffer {
            true => machine.buffer(base).map(|buffer| (buffer.base(), Some(buffer.size())))?,
            false => (wave.scalar(base, 2).require(Sink::Address)?, None),
        };
        let locate = |part: u32, size: usize| {
            let offset = offset.wrapping_add(part.into());
            match limit {
                Some(limit) if offset >= limit => Location::OutOfRange,
                // The low bits of a misaligned address are dropped.
                _ => Location::Global(start.wrapping_add(offset) & !(size as u64 - 1)),
            }
        };
        for part in 0..transfer.registers() {
            let value = transfer.read_part(machine, part, &locate)?;
            machine.wave.set_scalar(destination + part, 1, value);
        }
        Ok(())
    })
}
