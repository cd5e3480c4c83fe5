//! Loads, stores and atomics through pointers: `global_*`, `scratch_*`, and `flat_*`, which picks by aperture.

use super::atomic::Atomic;
use super::take_cache_policy;
use super::transfer::Transfer;
use crate::isa::{Action, for_each_lane};
use crate::machine::Location;
use crate::memory::{PRIVATE_APERTURE, SCRATCH_ADDRESS, SHARED_APERTURE};
use crate::syntax::{Decoded, Operand, Site, Statement};
use crate::wave::{FLAT_SCRATCH, Wave};
use crate::{Fault, Generation, Sink};

#[derive(Clone, Copy, PartialEq)]
enum Segment {
    Flat,
    Global,
    Scratch,
}

pub(crate) fn decode(
    name: &str,
    statement: &mut Statement,
    site: &Site,
) -> Decoded<Option<Action>> {
    let [prefix, verb, suffix] = name.splitn(3, '_').collect::<Vec<_>>()[..] else {
        return Ok(None);
    };
    let segment = match prefix {
        _ if site.target.generation == Generation::Gfx6 => return Ok(None),
        "flat" => Segment::Flat,
        "global" => Segment::Global,
        "scratch" => Segment::Scratch,
        _ => return Ok(None),
    };
    let returns = take_cache_policy(statement);
    match (verb, Transfer::named(suffix), Atomic::named(suffix)) {
        ("load", Some(transfer), _) => {
            let data = statement.vgprs(transfer.registers())?;
            let address = Address::take(statement.operand()?, statement, segment)?;
            for_each_lane(move |machine, lane| {
                let locate = address.resolve(machine.wave, lane)?;
                transfer.load(machine, data, lane, &locate)
            })
        }
        ("store", Some(transfer), _) => {
            let (vector, data) = (statement.operand()?, statement.vgprs(transfer.registers())?);
            let address = Address::take(vector, statement, segment)?;
            for_each_lane(move |machine, lane| {
                let locate = address.resolve(machine.wave, lane)?;
                transfer.store(machine, data, lane, &locate)
            })
        }
        ("atomic", _, Some(atomic)) => {
            let destination = returns.then(|| statement.vgprs(atomic.registers())).transpose()?;
            let (vector, data) = (statement.operand()?, statement.vgprs(atomic.data_registers())?);
            let address = Address::take(vector, statement, segment)?;
            for_each_lane(move |machine, lane| {
                let location = address.resolve(machine.wave, lane)?(0, 4 * atomic.registers());
                let old =
                    atomic.apply(machine, location, atomic.operands(machine.wave, data, lane))?;
                if let Some(first) = destination {
                    machine.wave.set_vector(first, atomic.registers(), lane, old);
                }
                Ok(())
            })
        }
        _ => Ok(None),
    }
}

/// The sum of a scalar part, a vector part and an immediate. Each part is a first register and a count.
struct Address {
    segment: Segment,
    scalar: Option<(usize, usize)>,
    vector: Option<(usize, usize)>,
    immediate: i64,
}

impl Address {
    /// The vector part's width depends on the scalar part, which comes after it in the text.
    fn take(vector: Operand, statement: &mut Statement, segment: Segment) -> Decoded<Address> {
        let pointer_size = if segment == Segment::Scratch { 1 } else { 2 };
        let scalar =
            if segment == Segment::Flat { None } else { statement.optional_sgprs(pointer_size)? };
        let vector_size = if scalar.is_some() { 1 } else { pointer_size };
        statement.operands.push_front(vector);
        Ok(Address {
            segment,
            scalar: scalar.map(|first| (first, pointer_size)),
            vector: statement.optional_vgprs(vector_size)?.map(|first| (first, vector_size)),
            immediate: statement.number("offset")?.unwrap_or(0),
        })
    }

    fn resolve(
        &self,
        wave: &Wave,
        lane: usize,
    ) -> Result<impl Fn(u32, usize) -> Location + use<>, Fault> {
        let scalar = self
            .scalar
            .map_or(Ok(0), |(first, count)| wave.scalar(first, count).require(Sink::Address))?;
        let vector = self.vector.map_or(Ok(0), |(first, count)| {
            wave.vector(first, count, lane).require(Sink::Address)
        })?;
        let start = scalar.wrapping_add(vector).wrapping_add_signed(self.immediate);
        // The aperture is chosen before the immediate is added.
        let aperture = match self.segment {
            Segment::Flat => vector >> 32,
            Segment::Global => 0,
            Segment::Scratch => PRIVATE_APERTURE,
        };
        // Before gfx11 the program must point the hardware at its wave's scratch.
        if aperture == PRIVATE_APERTURE && wave.target.generation < Generation::Gfx11 {
            let base = wave.scalar(FLAT_SCRATCH, 2).require(Sink::Address)?;
            if base != SCRATCH_ADDRESS + wave.scratch_offset() {
                return Err(Fault::Unmapped(base));
            }
        }
        Ok(move |part: u32, _| {
            let address = start.wrapping_add(part.into());
            match aperture {
                PRIVATE_APERTURE => Location::Private { lane, offset: address & 0xffff_ffff },
                SHARED_APERTURE => Location::Lds(address & 0xffff_ffff),
                _ => Location::Global(address),
            }
        })
    }
}
