//! Loads, stores and atomics on the local and the global data share.

use super::atomic::Atomic;
use super::transfer::Transfer;
use crate::isa::{Action, for_each_lane};
use crate::machine::Location;
use crate::syntax::{Decoded, Site, Statement};
use crate::value::Value;
use crate::wave::{M0, Wave};
use crate::{Fault, Generation, Sink};

/// The forms with two addresses, and how many elements a step in their offsets skips.
const PAIRED: [(&str, usize); 4] =
    [("2st64_", 64), ("_2addr_stride64_", 64), ("2_", 1), ("_2addr_", 1)];

pub(crate) fn decode(
    name: &str,
    statement: &mut Statement,
    site: &Site,
) -> Decoded<Option<Action>> {
    let Some(rest) = name.strip_prefix("ds_") else { return Ok(None) };
    let is_global = site.target.generation < Generation::Gfx12 && statement.flag("gds");
    if let Some(atomic) = Atomic::named(&rest.replace("_rtn", "")) {
        return update(atomic, rest, is_global, statement);
    }
    let is_load = rest.starts_with("load");
    let Some(form) = rest.strip_prefix(if is_load { "load" } else { "store" }) else {
        return Ok(None);
    };
    let paired = PAIRED.iter().find_map(|&(marker, step)| Some((form.strip_prefix(marker)?, step)));
    let Some(transfer) = Transfer::named(paired.map_or(form, |(width, _)| width)) else {
        return Ok(None);
    };

    let mut offset = |name, scale: usize| {
        Ok::<_, String>(statement.number(name)?.unwrap_or(0) as u32 * scale as u32)
    };
    let offsets = match paired {
        Some((_, step)) => vec![
            offset("offset0", step * transfer.bytes)?,
            offset("offset1", step * transfer.bytes)?,
        ],
        None => vec![offset("offset", 1)?],
    };
    let count = transfer.registers();
    let (address, data): (_, Vec<usize>) = if is_load {
        let first = statement.vgprs(count * offsets.len())?;
        (statement.vgprs(1)?, (first..).step_by(count).take(offsets.len()).collect())
    } else {
        (
            statement.vgprs(1)?,
            offsets.iter().map(|_| statement.vgprs(count)).collect::<Decoded<_>>()?,
        )
    };
    let run = if is_load { Transfer::load } else { Transfer::store };
    for_each_lane(move |machine, lane| {
        let base = machine.wave.vector(address, 1, lane);
        offsets.iter().zip(&data).try_for_each(|(&offset, &first)| {
            let start = resolve(machine.wave, is_global, base, offset, transfer.bytes)?;
            run(transfer, machine, first, lane, &|part, _| {
                location(is_global, start + u64::from(part))
            })
        })
    })
}

fn update(
    atomic: Atomic,
    name: &str,
    is_global: bool,
    statement: &mut Statement,
) -> Decoded<Option<Action>> {
    let count = atomic.registers();
    let destination = name.contains("_rtn").then(|| statement.vgprs(count)).transpose()?;
    let (address, first) = (statement.vgprs(1)?, statement.vgprs(count)?);
    let second = atomic.compares().then(|| statement.vgprs(count)).transpose()?;
    // `cmpst` names the value to compare with first. Its successor `cmpstore` names it last.
    let registers =
        if name.starts_with("cmpst_") { [second, Some(first)] } else { [Some(first), second] };
    let offset = statement.number("offset")?.unwrap_or(0) as u32;
    for_each_lane(move |machine, lane| {
        let wave = &*machine.wave;
        let start = resolve(wave, is_global, wave.vector(address, 1, lane), offset, 4 * count)?;
        let operands = registers
            .map(|register| register.map_or(Value::ZERO, |first| wave.vector(first, count, lane)));
        let old = atomic.apply(machine, location(is_global, start), operands)?;
        if let Some(first) = destination {
            machine.wave.set_vector(first, count, lane, old);
        }
        Ok(())
    })
}

fn location(is_global: bool, offset: u64) -> Location {
    if is_global { Location::Gds(offset) } else { Location::Lds(offset) }
}

/// Applies the window in M0: a base and a size for GDS, and on gfx6 a size for LDS.
fn resolve(
    wave: &Wave,
    is_global: bool,
    base: Value,
    offset: u32,
    size: usize,
) -> Result<u64, Fault> {
    let offset = u64::from((base.require(Sink::Address)? as u32).wrapping_add(offset));
    if !is_global && wave.target.generation != Generation::Gfx6 {
        return Ok(offset);
    }
    let m0 = wave.scalar(M0, 1).require(Sink::Address)?;
    let (start, limit) = if is_global { (m0 >> 16, m0 & 0xffff) } else { (0, m0) };
    if offset + size as u64 > limit {
        return Err(Fault::NotAllocated {
            space: "the window in M0",
            offset,
            allocated: limit as usize,
        });
    }
    Ok(start + offset)
}
