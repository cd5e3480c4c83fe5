//! Matches a fragment shader's inputs to a vertex shader's outputs.
//!
//! Only what the fragment shader reads is exported. A constant goes into its code, an output that
//! repeats another shares its channel, and the rest are packed four to a parameter.

use spirv::BuiltIn;

use super::{MAX_LOCATIONS, Slot};
use crate::budget::limit;
use crate::ir::{FLAT, Op, Shader, Value};
use crate::passes::Link;
use crate::{Result, lacks};

/// The slots of the built-ins that travel like other varyings come after those of the locations.
const CLIP_DISTANCES: u32 = 4 * MAX_LOCATIONS;
const CULL_DISTANCES: u32 = CLIP_DISTANCES + 8;
const VIEWPORT: u32 = CULL_DISTANCES + 8;
const POINT_COORD: u32 = VIEWPORT + 4;
const SLOTS: usize = POINT_COORD as usize + 4;

/// Fields of `SPI_PS_INPUT_CNTL`.
const NO_PARAMETER: u32 = 0x20;
const FLAT_SHADE: u32 = 1 << 10;
const POINT_SPRITE: u32 = 1 << 17;

impl Slot {
    /// Its number among the varyings, if it is one.
    pub(super) fn varying(self) -> Option<u32> {
        match self.built_in {
            None => Some(self.index),
            Some(BuiltIn::ClipDistance) if self.index < 8 => Some(CLIP_DISTANCES + self.index),
            Some(BuiltIn::CullDistance) if self.index < 8 => Some(CULL_DISTANCES + self.index),
            Some(BuiltIn::ViewportIndex) => Some(VIEWPORT),
            Some(BuiltIn::PointCoord) if self.index < 2 => Some(POINT_COORD + self.index),
            _ => None,
        }
    }
}

/// For each slot that a fragment shader reads, whether it is flat.
pub struct Wanted([Option<bool>; SLOTS]);

impl Wanted {
    pub const NOTHING: Self = Self([None; SLOTS]);

    pub fn by(shader: &Shader) -> Self {
        let mut wanted = Self::NOTHING;
        for inst in
            shader.order.iter().map(|&value| shader[value]).filter(|inst| inst.op == Op::Varying)
        {
            wanted.0[(inst.imm & !FLAT) as usize] = Some(inst.imm & FLAT != 0);
        }
        wanted
    }

    fn slots(&self, end: u32) -> impl Iterator<Item = (usize, bool)> {
        self.0[..end as usize]
            .iter()
            .enumerate()
            .filter_map(|(slot, is_flat)| Some((slot, (*is_flat)?)))
    }
}

pub struct Linkage {
    /// What the vertex shader exports.
    pub parameters: Vec<[Value; 4]>,
    /// By slot.
    pub links: [Link; SLOTS],
    /// `SPI_PS_INPUT_CNTL` for each attribute of the fragment shader.
    pub controls: Vec<u32>,
}

impl Linkage {
    const EMPTY: Self =
        Self { parameters: Vec::new(), links: [Link::Constant(0); SLOTS], controls: Vec::new() };

    pub(super) fn packed(
        outputs: &[(Slot, Value)],
        vertex: &Shader,
        wanted: &Wanted,
    ) -> Result<Self> {
        let (mut linkage, mut values) = (Self::EMPTY, [Value::ZERO; SLOTS]);
        for &(slot, value) in outputs.iter().filter(|output| output.1 != Value::UNDEF) {
            slot.varying().into_iter().for_each(|slot| values[slot as usize] = value);
        }
        for is_flat in [false, true] {
            let (first, mut channels) = (4 * linkage.parameters.len(), Vec::new());
            for (slot, _) in wanted.slots(POINT_COORD).filter(|wanted| wanted.1 == is_flat) {
                linkage.links[slot] = vertex.constant(values[slot]).map_or_else(
                    || {
                        let known = channels.iter().position(|&value| value == values[slot]);
                        channels.extend(known.is_none().then_some(values[slot]));
                        Link::Channel((first + known.unwrap_or(channels.len() - 1)) as u32)
                    },
                    Link::Constant,
                );
            }
            for own in channels.chunks(4) {
                linkage
                    .controls
                    .push(linkage.parameters.len() as u32 | if is_flat { FLAT_SHADE } else { 0 });
                linkage.parameters.push(
                    [0, 1, 2, 3].map(|channel| own.get(channel).copied().unwrap_or(Value::UNDEF)),
                );
            }
        }
        linkage.with_point_coord(wanted)
    }

    /// For a vertex shader that is compiled alone: parameter `n` is location `n`.
    pub(super) fn of_outputs(outputs: &[(Slot, Value)]) -> Self {
        let mut linkage = Self::EMPTY;
        for &(slot, value) in outputs.iter().filter(|output| output.0.built_in.is_none()) {
            let (location, parameters) = (slot.index as usize / 4, &mut linkage.parameters);
            parameters.resize(parameters.len().max(location + 1), [Value::UNDEF; 4]);
            parameters[location][slot.index as usize % 4] = value;
        }
        linkage
    }

    /// The same for a fragment shader.
    pub fn of_inputs(wanted: &Wanted) -> Result<Self> {
        let mut linkage = Self::EMPTY;
        for (slot, is_flat) in wanted.slots(POINT_COORD) {
            if slot as u32 >= CLIP_DISTANCES {
                return Err(lacks(
                    "clip distances and the viewport as inputs of a lone fragment shader",
                ));
            }
            let control = (slot as u32 / 4) | if is_flat { FLAT_SHADE } else { 0 };
            linkage.controls.extend((linkage.controls.last() != Some(&control)).then_some(control));
            linkage.links[slot] =
                Link::Channel(4 * (linkage.controls.len() as u32 - 1) + slot as u32 % 4);
        }
        linkage.with_point_coord(wanted)
    }

    fn with_point_coord(mut self, wanted: &Wanted) -> Result<Self> {
        let own = POINT_COORD as usize..SLOTS;
        if wanted.0[own.clone()].iter().any(Option::is_some) {
            let first = 4 * self.controls.len() as u32;
            self.links[own]
                .iter_mut()
                .zip(first..)
                .for_each(|(link, channel)| *link = Link::Channel(channel));
            self.controls.push(NO_PARAMETER | POINT_SPRITE);
        }
        limit(self.controls.len(), MAX_LOCATIONS as usize, "attributes of a fragment shader")
            .map(|()| self)
    }
}
