//! Image loads, stores, atomics and sampling: turns each lane's registers into a [`Lookup`].

use super::atomic::Atomic;
use super::take_cache_policy;
use crate::isa::alu::operation::types::{F16, F32};
use crate::isa::{Action, action};
use crate::machine::Machine;
use crate::syntax::{Decoded, Place, Site, Statement};
use crate::value::{Value, set_bits};
use crate::wave::Wave;
use crate::{Fault, Generation, Lookup, LookupKind, Sink, World, texture};

/// Each dimension's name, and how many coordinates and gradients it has, in the order of the descriptor's types.
const DIMENSIONS: [(&str, usize, usize); 8] = [
    ("1D", 1, 1),
    ("2D", 2, 2),
    ("3D", 3, 3),
    ("CUBE", 3, 2),
    ("1D_ARRAY", 2, 1),
    ("2D_ARRAY", 3, 2),
    ("2D_MSAA", 3, 2),
    ("2D_MSAA_ARRAY", 4, 2),
];

const VARIANTS: [&str; 9] = ["o", "b", "c", "d", "l", "lz", "cl", "mip", "g16"];

#[derive(Clone, Copy)]
enum Verb {
    Read,
    Store,
    Update { atomic: Atomic, returns: bool },
}

struct ImageInstruction {
    verb: Verb,
    kind: LookupKind,
    /// The mnemonic's members of `VARIANTS`.
    variants: Vec<String>,
    data: usize,
    /// The texel's channels that the data registers hold, in order.
    channels: Vec<usize>,
    address: Vec<usize>,
    descriptor: usize,
    sampler: Option<usize>,
    /// Before gfx10 only the descriptor says it.
    dimension: Option<usize>,
    has_half_addresses: bool,
    has_half_data: bool,
}

pub(crate) fn decode(
    name: &str,
    statement: &mut Statement,
    site: &Site,
) -> Decoded<Option<Action>> {
    let Some(rest) = name.strip_prefix("image_") else { return Ok(None) };
    let returns = take_cache_policy(statement);
    let mask = statement.number("dmask")?.unwrap_or(0) as u64 & 15;
    let (stem, suffix) = rest.split_once('_').unwrap_or((rest, ""));
    let (verb, kind, variants) = match (stem, suffix, Atomic::named(suffix)) {
        ("load", ..) => (Verb::Read, LookupKind::Load, suffix),
        ("store", ..) => (Verb::Store, LookupKind::Load, suffix),
        ("sample", ..) => (Verb::Read, LookupKind::Sample, suffix),
        ("gather4", ..) => (Verb::Read, LookupKind::Gather(mask.trailing_zeros() as u8), suffix),
        ("get", "resinfo", _) => (Verb::Read, LookupKind::Size, "mip"),
        ("get", "lod", _) => (Verb::Read, LookupKind::LevelOfDetail, ""),
        ("atomic", _, Some(atomic)) => (Verb::Update { atomic, returns }, LookupKind::Load, ""),
        _ => return Ok(None),
    };
    let variants: Vec<String> = variants.split_terminator('_').map(String::from).collect();
    if variants.iter().any(|variant| !VARIANTS.contains(&variant.as_str())) {
        return Ok(None);
    }

    let channels: Vec<usize> =
        set_bits(if matches!(kind, LookupKind::Gather(_)) { 15 } else { mask }).collect();
    let has_half_data = statement.flag("d16");
    let count = if has_half_data { channels.len().div_ceil(2) } else { channels.len() };
    let is_sparse = statement.flag("tfe");
    let data = match verb {
        Verb::Update { atomic, .. } => statement.vgprs(atomic.data_registers())?,
        _ => statement.vgprs(count + usize::from(is_sparse))?,
    };
    let address = match statement.place()? {
        // Before gfx10 the encoding holds only the first register, so the disassembler guesses the count.
        Place::Vector(range) if site.target.generation < Generation::Gfx10 => {
            (range.first..256).take(16).collect()
        }
        place @ (Place::Vector(_) | Place::Scattered(_)) => place.vector_registers(),
        other => return Err(format!("{other:?} is not an image address")),
    };
    let descriptor = statement.sgprs(8)?;
    let has_sampler = !matches!(kind, LookupKind::Load | LookupKind::Size);
    let sampler = has_sampler.then(|| statement.sgprs(4)).transpose()?;
    let dimension = (site.target.generation >= Generation::Gfx10)
        .then(|| take_dimension(statement))
        .transpose()?;
    let has_half_addresses = statement.flag("a16");
    // Scaling coordinates and picking layers are left to the test's texture.
    statement.ignore(&["unorm", "da"]);

    let instruction = ImageInstruction {
        verb,
        kind,
        variants,
        data,
        channels,
        address,
        descriptor,
        sampler,
        dimension,
        has_half_addresses,
        has_half_data,
    };
    action(move |machine| {
        let are_in_memory = machine.world.images.are_in_memory;
        // Gradients read the neighbours' addresses, which their results may overwrite.
        let lookups = machine
            .wave
            .active_lanes()?
            .map(|lane| Ok((lane, instruction.lookup(machine.wave, lane, are_in_memory)?)));
        let lookups = lookups.collect::<Result<Vec<_>, Fault>>()?;
        lookups.into_iter().try_for_each(|(lane, lookup)| {
            if is_sparse && !super::is_resident(machine.wave, data + count, lane) {
                return Ok(());
            }
            instruction.transfer(machine, lane, lookup)
        })
    })
}

fn take_dimension(statement: &mut Statement) -> Decoded<usize> {
    let text = statement.modifier("dim").unwrap_or_default();
    let position =
        DIMENSIONS.iter().position(|(name, ..)| text.strip_prefix("SQ_RSRC_IMG_") == Some(name));
    position.ok_or_else(|| format!("unknown dimension `{text}`"))
}

fn widen_half(bits: u64) -> u32 {
    F32.encode(F16.to_real(bits)) as u32
}

/// Hands out one lane's address registers in order.
struct AddressReader<'a> {
    wave: &'a Wave,
    lane: usize,
    registers: std::slice::Iter<'a, usize>,
    are_floats: bool,
}

impl AddressReader<'_> {
    /// Takes a group of values. A group of halves starts in a new register.
    fn take(&mut self, count: usize, are_halves: bool) -> Result<Vec<u32>, Fault> {
        let mut register = Value::ZERO;
        let mut take_one = |index: usize| {
            if !are_halves || index.is_multiple_of(2) {
                let next = self.registers.next().ok_or(Fault::Undefined(Sink::Address))?;
                self.wave.check_allocation(0, next + 1)?;
                register = self.wave.vector(*next, 1, self.lane);
            }
            let value =
                if are_halves { register.field(16 * (index as u32 % 2), 16) } else { register };
            let bits = value.require(Sink::Address)?;
            Ok(if are_halves && self.are_floats { widen_half(bits) } else { bits as u32 })
        };
        (0..count).map(&mut take_one).collect()
    }
}

impl ImageInstruction {
    fn has(&self, variant: &str) -> bool {
        self.variants.iter().any(|known| known == variant)
    }

    fn lookup(&self, wave: &Wave, lane: usize, are_in_memory: bool) -> Result<Lookup, Fault> {
        let (mut lookup, gradient_count) = self.read_registers(wave, lane)?;
        let is_implicit =
            self.sampler.is_some() && lookup.level.is_none() && lookup.gradients.is_empty();
        // Real shaders sample in branches that split quads, which is harmless where there is one level.
        let is_moot = are_in_memory && texture::has_one_level(wave.target.generation, &lookup);
        if is_implicit && !is_moot {
            let [corner, right, below] =
                [0, 1, 2].map(|position| self.read_registers(wave, lane & !3 | position));
            let corner = corner?.0.coordinates;
            for neighbour in [right?.0.coordinates, below?.0.coordinates] {
                let step =
                    |axis: usize| f32::from_bits(neighbour[axis]) - f32::from_bits(corner[axis]);
                lookup.gradients.extend((0..gradient_count).map(step));
            }
        }
        Ok(lookup)
    }

    /// Gives what the lane's own registers say, and how many gradients its image has in each direction.
    fn read_registers(&self, wave: &Wave, lane: usize) -> Result<(Lookup, usize), Fault> {
        let descriptor: [u32; 8] = wave.descriptor(self.descriptor)?;
        let sampler = self.sampler.map(|first| wave.descriptor(first)).transpose()?;
        let (_, coordinate_count, gradient_count) =
            DIMENSIONS[self.dimension.unwrap_or(descriptor[3] as usize >> 28 & 7)];
        let mut lookup = Lookup { kind: self.kind, descriptor, sampler, ..Lookup::default() };

        let halves = self.has_half_addresses;
        let mut reader = AddressReader {
            wave,
            lane,
            registers: self.address.iter(),
            are_floats: sampler.is_some(),
        };
        let mut optional = |variant, is_half| {
            Ok::<_, Fault>(reader.take(self.has(variant).into(), is_half)?.pop())
        };
        lookup.offsets = optional("o", false)?;
        lookup.bias = optional("b", halves)?.map(f32::from_bits);
        lookup.reference = optional("c", false)?.map(f32::from_bits);
        if self.has("d") {
            let are_halves =
                self.has("g16") || (halves && wave.target.generation < Generation::Gfx10);
            for _direction in 0..2 {
                lookup.gradients.extend(
                    reader.take(gradient_count, are_halves)?.into_iter().map(f32::from_bits),
                );
            }
        }
        let coordinate_count = if self.kind == LookupKind::Size { 0 } else { coordinate_count };
        let has_level = self.has("l") || self.has("mip");
        lookup.coordinates =
            reader.take(coordinate_count + usize::from(has_level || self.has("cl")), halves)?;
        let last = lookup.coordinates.split_off(coordinate_count).pop();
        lookup.level = if has_level { last } else { self.has("lz").then_some(0) };
        lookup.min_level = last.filter(|_| !has_level).map(f32::from_bits);
        Ok((lookup, gradient_count))
    }

    /// Halves are taken for floats.
    fn transfer(&self, machine: &mut Machine, lane: usize, lookup: Lookup) -> Result<(), Fault> {
        machine.act_for(lane);
        let (wave, World { images, memory, .. }) = (&mut *machine.wave, &mut *machine.world);
        let generation = wave.target.generation;
        if matches!(self.verb, Verb::Update { .. }) {
            memory.watch.act_atomically();
        }
        let mut texel = match self.verb {
            _ if !images.are_in_memory => images.read(&lookup),
            Verb::Store => [0; 4],
            _ => texture::read(memory, generation, &lookup)?,
        };
        let slots =
            self.channels.iter().enumerate().map(|(index, &channel)| match self.has_half_data {
                true => (channel, self.data + index / 2, 16 * (index as u32 % 2), 16),
                false => (channel, self.data + index, 0, 32),
            });
        match self.verb {
            Verb::Read => {
                for (channel, register, shift, width) in slots {
                    let bits = u64::from(texel[channel]);
                    let value = Value::known(if width == 16 {
                        F16.encode(F32.to_real(bits))
                    } else {
                        bits
                    });
                    wave.set_vector(
                        register,
                        1,
                        lane,
                        wave.vector(register, 1, lane).with_field(shift, width, value),
                    );
                }
                return Ok(());
            }
            Verb::Store => {
                for (channel, register, shift, width) in slots {
                    if images.are_in_memory && channel >= texture::channels(generation, &lookup) {
                        continue;
                    }
                    let bits =
                        wave.vector(register, 1, lane).field(shift, width).require(Sink::Store)?;
                    texel[channel] = if width == 16 { widen_half(bits) } else { bits as u32 };
                }
            }
            Verb::Update { atomic, returns } => {
                let count = atomic.registers();
                let old = Value::known(u64::from(texel[1]) << 32 | u64::from(texel[0]))
                    .field(0, 32 * count as u32);
                let new = atomic
                    .combine(old, atomic.operands(wave, self.data, lane))
                    .require(Sink::Store)?;
                texel[..count].copy_from_slice(&[new as u32, (new >> 32) as u32][..count]);
                if returns {
                    wave.set_vector(self.data, count, lane, old);
                }
            }
        }
        if images.are_in_memory {
            return texture::write(memory, generation, &lookup, texel);
        }
        images.write(lookup, texel);
        Ok(())
    }
}
