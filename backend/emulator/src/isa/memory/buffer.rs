//! Buffer loads, stores and atomics, untyped and formatted (MUBUF and MTBUF).

use super::atomic::Atomic;
use super::take_cache_policy;
use super::transfer::{Locate, Transfer};
use crate::descriptor::BufferAccess;
use crate::format::Format;
use crate::isa::alu::operation::types::{B32, F16, F32};
use crate::isa::alu::ports::Source;
use crate::isa::{Action, for_each_lane};
use crate::machine::{Location, Machine};
use crate::syntax::{Decoded, Site, Statement};
use crate::value::Value;
use crate::{BufferDescriptor, Fault, Generation, Sink};

pub(crate) fn decode(
    name: &str,
    statement: &mut Statement,
    site: &Site,
) -> Decoded<Option<Action>> {
    let is_typed = name.starts_with("tbuffer_");
    let rest = name.strip_prefix(if is_typed { "tbuffer_" } else { "buffer_" });
    let Some((verb, suffix)) = rest.and_then(|rest| rest.split_once('_')) else { return Ok(None) };
    let returns = take_cache_policy(statement);
    let is_load = verb == "load";

    if let ("load" | "store", Some(channels)) = (verb, Channels::named(suffix)) {
        let is_sparse = statement.flag("tfe");
        let data = statement.vgprs(channels.registers() + usize::from(is_sparse))?;
        let address = Address::take(statement)?;
        let fixed = is_typed.then(|| take_format(statement, site.target.generation)).transpose()?;
        return for_each_lane(move |machine, lane| {
            let (descriptor, locate) = address.resolve(machine, lane)?;
            if is_sparse && !super::is_resident(machine.wave, data + channels.registers(), lane) {
                return Ok(());
            }
            let generation = machine.wave.target.generation;
            let format =
                fixed.or_else(|| Format::from_code(generation, descriptor.format_code(generation)));
            let selects = [0, 1, 2, 3]
                .map(|at| if is_typed { 4 + at } else { descriptor.channel_select(at) });
            match format {
                _ if is_load => channels.load(machine, data, lane, format, selects, &locate),
                Some(format) => channels.store(machine, data, lane, format, &locate),
                None => Ok(()),
            }
        });
    }
    match (is_typed, verb, Transfer::named(suffix), Atomic::named(suffix)) {
        (false, "load" | "store", Some(transfer), _) => {
            let (data, address) =
                (statement.vgprs(transfer.registers())?, Address::take(statement)?);
            let run = if is_load { Transfer::load } else { Transfer::store };
            for_each_lane(move |machine, lane| {
                let (_, locate) = address.resolve(machine, lane)?;
                run(transfer, machine, data, lane, &locate)
            })
        }
        (false, "atomic", _, Some(atomic)) => {
            let (data, address) =
                (statement.vgprs(atomic.data_registers())?, Address::take(statement)?);
            for_each_lane(move |machine, lane| {
                let location = address.resolve(machine, lane)?.1(0, 4 * atomic.registers());
                let old =
                    atomic.apply(machine, location, atomic.operands(machine.wave, data, lane))?;
                if returns {
                    machine.wave.set_vector(data, atomic.registers(), lane, old);
                }
                Ok(())
            })
        }
        _ => Ok(None),
    }
}

struct Address {
    index: Option<usize>,
    offset: Option<usize>,
    /// The register pair of gfx6's `addr64`, which is added to the base with no range check.
    pointer: Option<usize>,
    descriptor: usize,
    scalar_offset: Source,
    immediate: u32,
}

impl Address {
    fn take(statement: &mut Statement) -> Decoded<Address> {
        let [has_index, has_offset, is_pointer] =
            ["idxen", "offen", "addr64"].map(|name| statement.flag(name));
        let count = usize::from(has_index) + usize::from(has_offset) + 2 * usize::from(is_pointer);
        let first = statement.optional_vgprs(count)?;
        if first.is_none() && count != 0 {
            return Err("the address registers are missing".into());
        }
        Ok(Address {
            index: first.filter(|_| has_index),
            offset: first.filter(|_| has_offset).map(|first| first + usize::from(has_index)),
            pointer: first.filter(|_| is_pointer),
            descriptor: statement.sgprs(4)?,
            scalar_offset: Source::uniform(statement, B32)?,
            immediate: statement.number("offset")?.unwrap_or(0) as u32,
        })
    }

    fn resolve(
        &self,
        machine: &Machine,
        lane: usize,
    ) -> Result<(BufferDescriptor, impl Fn(u32, usize) -> Location + use<>), Fault> {
        let wave = &*machine.wave;
        let read = |first: Option<usize>, count| {
            first.map(|first| wave.vector(first, count, lane).require(Sink::Address))
        };
        let descriptor = machine.buffer(self.descriptor)?;
        let index = read(self.index, 1).transpose()?.map(|index| index as u32);
        let start =
            (read(self.offset, 1).transpose()?.unwrap_or(0) as u32).wrapping_add(self.immediate);
        let pointer = read(self.pointer, 2).transpose()?;
        let scalar_offset = self.scalar_offset.read(wave, 0).require(Sink::Address)? as u32;
        let generation = wave.target.generation;
        let locate = move |part: u32, size: usize| {
            let offset = start.wrapping_add(part);
            let address = match pointer {
                Some(pointer) => Some(pointer.wrapping_add(
                    descriptor.base() + u64::from(offset) + u64::from(scalar_offset),
                )),
                None => descriptor.locate(
                    generation,
                    BufferAccess { lane, index, offset, scalar_offset },
                    size,
                ),
            };
            address.map_or(Location::OutOfRange, Location::Global)
        };
        Ok((descriptor, locate))
    }
}

/// Takes `format:[BUF_FMT_8_8_UINT]` or `format:[BUF_DATA_FORMAT_8_8,BUF_NUM_FORMAT_UINT]`. Defaults are not printed.
fn take_format(statement: &mut Statement, generation: Generation) -> Decoded<Format> {
    let text = statement.modifier("format").unwrap_or_default();
    let part = |prefix| {
        text.trim_matches(['[', ']']).split(',').find_map(|item| item.trim().strip_prefix(prefix))
    };
    let in_two_parts = format!(
        "{}_{}",
        part("BUF_DATA_FORMAT_").unwrap_or("8"),
        part("BUF_NUM_FORMAT_").unwrap_or("UNORM")
    );
    let format = match text.parse() {
        Ok(code) if generation >= Generation::Gfx10 => Format::from_code(generation, code),
        Ok(_) => None,
        Err(_) => Format::named(part("BUF_FMT_").unwrap_or(&in_two_parts)),
    };
    format.ok_or_else(|| format!("unknown format `{text}`"))
}

/// The channels that a formatted access moves, as whole registers or as packed halves.
#[derive(Clone, Copy)]
struct Channels {
    count: usize,
    are_halves: bool,
}

impl Channels {
    /// Reads the end of a mnemonic: `format_xyz`, `format_d16_xy`, `d16_format_x`.
    fn named(suffix: &str) -> Option<Channels> {
        let plain = suffix.replace("d16_", "");
        let letters = plain
            .strip_prefix("format_")
            .filter(|letters| !letters.is_empty() && "xyzw".starts_with(letters))?;
        Some(Channels { count: letters.len(), are_halves: plain != suffix })
    }

    fn registers(self) -> usize {
        if self.are_halves { self.count.div_ceil(2) } else { self.count }
    }

    /// Without a format the buffer is unbound, and reads as zeros.
    fn load(
        self,
        machine: &mut Machine,
        first: usize,
        lane: usize,
        format: Option<Format>,
        selects: [usize; 4],
        locate: Locate,
    ) -> Result<(), Fault> {
        let one = Value::known(format.map_or(0, Format::one).into());
        let mut choices = [
            Value::ZERO,
            one,
            Value::ZERO,
            Value::ZERO,
            Value::ZERO,
            Value::ZERO,
            Value::ZERO,
            one,
        ];
        if let Some(format) = format {
            let mut position = 0;
            for (choice, &width) in choices[4..].iter_mut().zip(format.widths()) {
                let size = format.size().min(4);
                let dword = machine.load(element_part(locate, format, position / 32), size)?;
                let unpack = |bits| Value::known(format.unpack(bits, width).into());
                *choice =
                    dword.field(position % 32, width).get().map_or(Value::unknown(32), unpack);
                position += width;
            }
        }
        for (channel, &select) in selects.iter().enumerate().take(self.count) {
            let mut value = choices[select];
            let register = first + if self.are_halves { channel / 2 } else { channel };
            if self.are_halves {
                if !format.is_some_and(Format::is_integer) {
                    value.bits = F16.encode(F32.to_real(value.bits));
                }
                value = machine.wave.vector(register, 1, lane).with_field(
                    16 * (channel as u32 % 2),
                    16,
                    value,
                );
            }
            machine.wave.set_vector(register, 1, lane, value);
        }
        Ok(())
    }

    fn store(
        self,
        machine: &mut Machine,
        first: usize,
        lane: usize,
        format: Format,
        locate: Locate,
    ) -> Result<(), Fault> {
        if self.are_halves || self.count < format.widths().len() {
            return Err(Fault::NotModelled(
                "a formatted store of halves, or of part of an element".into(),
            ));
        }
        let mut channels = [0; 4];
        for (index, channel) in channels.iter_mut().enumerate().take(format.widths().len()) {
            *channel = machine.wave.vector(first + index, 1, lane).require(Sink::Store)? as u32;
        }
        (0..).zip(format.encode(channels).chunks(4)).try_for_each(|(part, bytes)| {
            machine.store(element_part(locate, format, part), bytes.len(), Value::of_bytes(bytes))
        })
    }
}

/// One dword of an element, which passes or fails the range check as a whole.
fn element_part(locate: Locate, format: Format, part: u32) -> Location {
    match locate(0, format.size()) {
        Location::OutOfRange => Location::OutOfRange,
        _ => locate(4 * part, format.size().min(4)),
    }
}
