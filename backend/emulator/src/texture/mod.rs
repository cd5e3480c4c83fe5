//! The texture unit, for images in memory: loads, stores and size queries.

mod descriptor;
mod filter;

pub use descriptor::{Dimension, ImageDescriptor, SamplerDescriptor, Wrap};

use crate::value::Value;
use crate::{Fault, Generation, Lookup, LookupKind, Memory, Sink};

/// `None` for a null descriptor, which reads as zeros and takes no stores.
fn image_of(generation: Generation, lookup: &Lookup) -> Result<Option<ImageDescriptor>, Fault> {
    match ImageDescriptor::decode(lookup.descriptor, generation) {
        None if lookup.descriptor != [0; 8] => {
            Err(Fault::NotModelled(format!("the image descriptor {:x?}", lookup.descriptor)))
        }
        image => Ok(image),
    }
}

pub(crate) fn read(
    memory: &Memory,
    generation: Generation,
    lookup: &Lookup,
) -> Result<[u32; 4], Fault> {
    let Some(image) = image_of(generation, lookup)? else { return Ok([0; 4]) };
    match lookup.kind {
        LookupKind::Load => fetch(memory, &image, locate(memory, &image, lookup)),
        LookupKind::Size => Ok(size(&image, lookup.level.unwrap_or(0))),
        _ => {
            let words = lookup.sampler.unwrap_or_default();
            let sampler = SamplerDescriptor::decode(words, generation)
                .ok_or_else(|| Fault::NotModelled(format!("the sampler {words:x?}")))?;
            filter::Filter { memory, image, sampler, lookup }.run()
        }
    }
}

/// Whether gradients cannot change the result.
pub(crate) fn has_one_level(generation: Generation, lookup: &Lookup) -> bool {
    let image = ImageDescriptor::decode(lookup.descriptor, generation);
    lookup.kind != LookupKind::LevelOfDetail && image.is_none_or(|image| image.levels == 1)
}

/// How many channels of a store reach memory.
pub(crate) fn channels(generation: Generation, lookup: &Lookup) -> usize {
    ImageDescriptor::decode(lookup.descriptor, generation).map_or(0, |i| i.format.widths().len())
}

pub(crate) fn write(
    memory: &mut Memory,
    generation: Generation,
    lookup: &Lookup,
    texel: [u32; 4],
) -> Result<(), Fault> {
    let Some(image) = image_of(generation, lookup)? else { return Ok(()) };
    let Some(address) = locate(memory, &image, lookup) else { return Ok(()) };
    let bytes = image.format.encode(texel);
    (address..)
        .step_by(8)
        .zip(bytes.chunks(8))
        .try_for_each(|(at, part)| memory.write(at, part.len(), Value::of_bytes(part)))
}

/// The instruction decides how many coordinates there are, and the descriptor what they mean.
fn locate(memory: &Memory, image: &ImageDescriptor, lookup: &Lookup) -> Option<u64> {
    let (coordinates, sample) = match lookup.coordinates.split_last() {
        Some((&sample, rest)) if image.dimension.is_multisampled() => (rest, sample),
        _ => (&lookup.coordinates[..], 0),
    };
    let at = |index: usize| coordinates.get(index).copied().unwrap_or(0);
    let texel = if image.dimension.axes() == 1 { [at(0), 0, at(1)] } else { [at(0), at(1), at(2)] };
    let address = image.locate(lookup.level.unwrap_or(0), texel, sample);
    memory.watch.doubt(|doubts| doubts.out_of_range |= address.is_none());
    address
}

/// A texel outside the image is zeros before the descriptor's selects apply.
fn fetch(memory: &Memory, image: &ImageDescriptor, at: Option<u64>) -> Result<[u32; 4], Fault> {
    let (mut bytes, size) = ([0; 16], image.format.size());
    if let Some(address) = at {
        for (at, part) in (address..).step_by(8).zip(bytes[..size].chunks_mut(8)) {
            let bits = memory.read(at, part.len())?.require(Sink::Address)?;
            part.copy_from_slice(&bits.to_le_bytes()[..part.len()]);
        }
    }
    let channels = image.format.decode(&bytes);
    Ok(image.selects.map(|select| match select {
        1 => image.format.one(),
        4.. => channels[select as usize - 4],
        _ => 0,
    }))
}

/// A line's layers come second. A cube reports its faces.
fn size(image: &ImageDescriptor, level: u32) -> [u32; 4] {
    let [width, height, depth] = image.level_size(level);
    match image.dimension {
        _ if level >= image.levels => [0, 0, 0, image.levels],
        Dimension::LineArray => [width, depth, 1, image.levels],
        _ => [width, height, depth, image.levels],
    }
}
