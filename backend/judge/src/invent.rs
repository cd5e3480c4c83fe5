//! Makes up a scene for any pipeline.
//!
//! Scenes of one pipeline differ only in their data and counts, so a driver compiles it once for all of them.

use std::ops::RangeInclusive;

use fastrand::Rng;
use spirv::Capability;
use wavesmith_core::pipeline::{ColorTarget, DescriptorKind, Graphics, Number, Pipeline};
use wavesmith_emulator::float16;

use crate::reflect::{Block, ImageType, Interface, Resource};
use crate::scene::*;
use crate::{Scene, formats};

/// A longer array of descriptors repeats these.
const DISTINCT_ELEMENTS: u32 = 8;
const VERTEX_ELEMENTS: u32 = 512;
const TEXEL_BUFFER_ELEMENTS: u32 = 256;

/// The kind of numbers that a scene is made of.
#[derive(Clone, Debug)]
pub struct Style {
    pub seed: u64,
    /// Integers in uniform buffers and push constants, which are mostly counts, strides and flags.
    pub settings: RangeInclusive<u64>,
    /// All other integers, cut to their width.
    pub integers: RangeInclusive<u64>,
    pub floats: RangeInclusive<f64>,
    /// Floats that are not declared as such form 4 by 4 matrices near identity, the first at this offset.
    pub matrix_offset: Option<u32>,
    /// The most levels of a sampled image.
    pub levels: u32,
    pub groups: [u32; 3],
    pub vertices: u32,
    pub instances: u32,
}

impl Style {
    /// A guess at what an unknown shader can work with. Later seeds are bolder.
    pub fn guess(seed: u64) -> Self {
        let mut dice = Rng::with_seed(seed);
        let settings = [1..=4, 0..=1, 8..=8, 1..=16, 0..=3, 32..=32, 1..=1, 0..=0, 4..=12, 16..=64];
        let integers = [0..=3, 1..=8, 0..=1, 0..=255];
        Self {
            seed,
            settings: settings[seed as usize % settings.len()].clone(),
            integers: integers[dice.usize(..integers.len())].clone(),
            floats: [0.1..=1.0, 0.05..=0.5, -1.0..=1.0, 0.5..=4.0]
                [[0, 0, 1, 2, 3][dice.usize(..5)]]
            .clone(),
            matrix_offset: (seed % 3 != 1).then(|| 16 * dice.u32(..6).saturating_sub(2)),
            levels: 1,
            groups: [[2, 1, 1], [1, 1, 1], [1, 2, 1], [2, 2, 1]][dice.usize(..4)],
            vertices: 6,
            instances: dice.u32(1..=2),
        }
    }
}

fn float_bytes(number: f64, size: u32) -> Vec<u8> {
    let bits = match size {
        2 => float16::nearest(number),
        4 => (number as f32).to_bits().into(),
        _ => number.to_bits(),
    };
    bits.to_le_bytes()[..size as usize].to_vec()
}

struct Inventor<'a> {
    style: &'a Style,
    dice: Rng,
    scene: Scene,
}

impl Scene {
    pub fn invent(pipeline: &Pipeline, interface: &Interface, style: &Style) -> Scene {
        let scene = Scene { groups: style.groups, ..Scene::default() };
        let mut inventor = Inventor { style, dice: Rng::with_seed(style.seed), scene };
        // These come first, so that a field's target is its buffer's index.
        for block in &interface.referenced {
            let buffer = inventor.block(block, 0, true);
            inventor.add_buffer(buffer);
        }
        for (&(set, binding), resource) in &interface.resources {
            let distinct = 0..resource.count.min(DISTINCT_ELEMENTS);
            let distinct: Vec<_> =
                distinct.map(|at| inventor.descriptor(resource, binding, at)).collect();
            let elements =
                distinct.into_iter().cycle().take(resource.count.min(1024) as usize).collect();
            inventor.scene.bindings.push(Bound { set, binding, kind: resource.kind, elements });
        }
        inventor.scene.push_constants = inventor.block(&interface.push_constants, 0, false);
        if !interface.is_compute {
            inventor.scene.draw = Some(inventor.draw(&pipeline.graphics, interface));
        }
        inventor.scene
    }

    /// The same with each 32-bit float moved by a few units in its last place, to see how much that matters.
    pub fn nudged(&self, seed: u64) -> Scene {
        let (mut scene, mut dice) = (self.clone(), Rng::with_seed(seed));
        let mut nudge = |bytes: &mut [u8]| bytes[0] ^= dice.u8(..16);
        for buffer in scene.buffers.iter_mut().chain([&mut scene.push_constants]) {
            let floats =
                buffer.kinds.iter().enumerate().filter(|(_, kind)| **kind == Kind::Float(4));
            floats.for_each(|(at, _)| nudge(&mut buffer.bytes[at..]));
        }
        for image in &mut scene.images {
            let format = formats::describe(image.format);
            if format.bits == 32 && !format.is_integer() {
                image.bytes.chunks_mut(4).for_each(&mut nudge);
            }
        }
        scene
    }
}

impl Inventor<'_> {
    fn between(&mut self, range: &RangeInclusive<f64>) -> f64 {
        range.start() + self.dice.f64() * (range.end() - range.start())
    }

    fn matrix_element(&mut self, is_diagonal: bool) -> f64 {
        self.between(&(-0.1..=0.1)) + f64::from(u8::from(is_diagonal))
    }

    fn add_buffer(&mut self, buffer: Buffer) -> usize {
        self.scene.buffers.push(buffer);
        self.scene.buffers.len() - 1
    }

    fn block(&mut self, block: &Block, element: u32, is_writable: bool) -> Buffer {
        let size_of = |kind| match kind {
            Kind::Integer(size) | Kind::Float(size) => size as usize,
            _ => 8,
        };
        let ends = block.fields.iter().map(|field| field.offset as usize + size_of(field.kind));
        let size = ends.max().unwrap_or(1).next_multiple_of(16);
        let mut hints = block.hints.clone();
        hints.retain(|hint| hint.element.is_none_or(|only| only == element));
        // The more places that a hint covers, the less it knows of each.
        hints.sort_by_key(|hint| (hint.offsets.step.wrapping_sub(1), hint.is_float));
        let mut is_float = vec![false; size];
        for hint in hints {
            let (start, step) = (hint.offsets.start as usize, hint.offsets.step as usize);
            let places = (start..size).step_by(if step == 0 { size } else { step });
            places.for_each(|at| is_float[at] = hint.is_float);
        }

        let (bytes, kinds) = (vec![0; size], vec![Kind::Unused; size]);
        let mut buffer = Buffer { bytes, kinds, is_writable, ..Buffer::default() };
        let style = self.style;
        for field in &block.fields {
            let at = field.offset as usize;
            let (kind, is_diagonal) = match field.kind {
                Kind::Integer(4) if is_float[at] => {
                    let place = |first| (field.offset + 64 - first) / 4 % 16;
                    (Kind::Float(4), style.matrix_offset.map(|first| place(first) % 5 == 0))
                }
                kind => (kind, field.is_diagonal),
            };
            let bytes = match (kind, is_diagonal) {
                (Kind::Float(size), Some(is_on)) => float_bytes(self.matrix_element(is_on), size),
                (Kind::Float(size), None) => float_bytes(self.between(&style.floats), size),
                (Kind::Integer(size), _) => {
                    let range = if is_writable { &style.integers } else { &style.settings };
                    self.dice.u64(range.clone()).to_le_bytes()[..size as usize].to_vec()
                }
                _ => {
                    buffer.addresses.push((at, field.target));
                    vec![0; 8]
                }
            };
            buffer.bytes[at..at + bytes.len()].copy_from_slice(&bytes);
            buffer.kinds[at..at + bytes.len()].fill(Kind::Unused);
            buffer.kinds[at] = kind;
        }
        buffer
    }

    fn descriptor(&mut self, resource: &Resource, binding: u32, element: u32) -> Descriptor {
        use DescriptorKind::*;
        let mut descriptor = Descriptor::default();
        let is_writable =
            matches!(resource.kind, StorageBuffer | StorageTexelBuffer | StorageImage);
        let format = |image: ImageType| match image.format {
            _ if resource.compares => formats::DEPTH32,
            0 => formats::wide(image.number, 4),
            format => format,
        };
        match (resource.kind, resource.image) {
            (UniformTexelBuffer | StorageTexelBuffer, Some(image)) => {
                let bytes = self.texels(format(image), [TEXEL_BUFFER_ELEMENTS, 1, 1]);
                let buffer =
                    Buffer { bytes, format: Some(format(image)), is_writable, ..Buffer::default() };
                descriptor.buffer = Some(self.add_buffer(buffer));
            }
            (_, Some(image)) => {
                let image = self.image(image, format(image), resource.kind);
                descriptor.image = Some(self.scene.images.len());
                self.scene.images.push(image);
            }
            (Sampler, _) => {}
            _ => {
                let buffer = self.block(&resource.block, element, is_writable);
                descriptor.buffer = Some(self.add_buffer(buffer));
            }
        }
        if matches!(resource.kind, Sampler | CombinedImageSampler) {
            const LESS_OR_EQUAL: u32 = 3;
            let is_linear = resource.image.is_none_or(|image| image.number == Number::Float);
            descriptor.sampler = Some(crate::scene::Sampler {
                wrap: (binding + element) % 3,
                is_linear,
                blends_levels: is_linear,
                comparison: resource.compares.then_some(LESS_OR_EQUAL),
            });
        }
        descriptor
    }

    fn image(&mut self, wanted: ImageType, format: u32, kind: DescriptorKind) -> Image {
        let ImageType { shape, is_array, is_multisampled, .. } = wanted;
        let layers = if is_array { 3 } else { 1 };
        let size = match shape {
            Shape::Line => [32, 1, layers],
            Shape::Plane if kind == DescriptorKind::InputAttachment => {
                [FRAME_SIZE, FRAME_SIZE, layers]
            }
            Shape::Plane => [32, 16, layers],
            Shape::Volume => [16, 8, 4],
            Shape::Cube => [8, 8, 6 * layers],
        };
        let is_storage = kind == DescriptorKind::StorageImage;
        let has_levels = !is_storage && !is_multisampled && kind != DescriptorKind::InputAttachment;
        let levels = if has_levels { self.style.levels.min(4) } else { 1 };
        let samples = if is_multisampled { 4 } else { 1 };
        let mut image =
            Image { shape, is_array, format, size, levels, samples, is_storage, bytes: Vec::new() };
        image.bytes =
            (0..levels).flat_map(|level| self.texels(format, image.level_size(level))).collect();
        image
    }

    /// Floats form a smooth wave that tiles, so that filters which differ a little give much the same.
    fn texels(&mut self, format: u32, [width, height, depth]: [u32; 3]) -> Vec<u8> {
        let (format, mut bytes) = (formats::texel(format), Vec::new());
        let phases = [(); 4].map(|()| [self.dice.f32(), self.dice.f32()]);
        let wave = |turns: f32| (turns * std::f32::consts::TAU).sin();
        for at in 0..width * height * depth {
            let (x, y) =
                ((at % width) as f32 / width as f32, (at / width % height) as f32 / height as f32);
            let z = (at / width / height) as f32 * 0.13;
            let channels = phases.map(|[first, second]| match format.is_integer() {
                true => self.dice.u64(self.style.integers.clone()) as u32,
                false => (0.5 + 0.25 * wave(x + z + first) + 0.15 * wave(y + second)).to_bits(),
            });
            bytes.extend(format.encode(channels));
        }
        bytes
    }

    fn draw(&mut self, graphics: &Graphics, interface: &Interface) -> Draw {
        let mut attributes = Vec::new();
        for (&location, input) in &interface.attributes {
            let mut given = graphics.vertex_attributes.iter().flatten();
            let given = given.find(|attribute| attribute.location == location);
            if given.is_none() && graphics.vertex_attributes.is_some() {
                continue;
            }
            let wide = formats::wide(input.number, input.channels.ilog2() + 1);
            let format = given.map_or(wide + if input.bits == 64 { 12 } else { 0 }, |g| g.format);
            let is_aligned = given.is_none_or(|given| given.is_dword_aligned);
            let divisor = given.and_then(|given| given.divisor);
            attributes.push(self.attribute(location, format, divisor, is_aligned));
        }
        let target = |location: u32| {
            let output = interface.colors.get(&location)?;
            let given = match &graphics.color_targets {
                Some(targets) => {
                    *targets.get(location as usize).filter(|given| given.format != 0)?
                }
                None => {
                    let format = formats::wide(output.number, 4);
                    ColorTarget { format, write_mask: 15, ..ColorTarget::default() }
                }
            };
            let format = formats::describe(given.format);
            let stored = given.write_mask & ((1 << format.channels) - 1);
            let blends = given.blends && stored != 0 && !format.is_integer();
            let channels = (stored | u32::from(blends) << 3) & output.channels;
            let fits = format.is_integer() == (output.number != Number::Float);
            fits.then_some(Target { format: given.format, channels })
        };
        let count = interface.colors.keys().last().map_or(0, |last| last + 1);
        let first_target = graphics.color_targets.as_ref().map(|targets| targets.first());
        let has_layers = [Capability::ShaderLayer, Capability::ShaderViewportIndexLayerEXT];
        Draw {
            vertices: self.style.vertices,
            instances: self.style.instances,
            first_vertex: 0,
            first_instance: self.dice.u32(..2),
            are_points: false,
            attributes,
            targets: (0..count).map(|location| target(location).unwrap_or_default()).collect(),
            multiplies_sources: interface.has_second_source
                && first_target.is_none_or(|first| first.is_some_and(|first| first.dual_source)),
            samples: if graphics.samples > 1 { 4 } else { 1 },
            layers: if graphics.multiview || has_layers.iter().any(|&c| interface.has(c)) {
                3
            } else {
                1
            },
            view_mask: if graphics.multiview { 0b101 } else { 0 },
        }
    }

    /// Any attribute may be a position, so each spans the frame, with z and w near what a position has.
    fn attribute(
        &mut self,
        location: u32,
        code: u32,
        divisor: Option<u32>,
        is_aligned: bool,
    ) -> Attribute {
        let format = formats::describe(code);
        let size = if format.is_packed { 4 } else { format.channels * format.bits / 8 };
        let offset = format.alignment().max(if is_aligned { 4 } else { 1 });
        let stride = (offset + size).next_multiple_of(offset);
        let length = (stride * VERTEX_ELEMENTS) as usize;
        let mut bytes = vec![0; length];
        self.dice.fill(&mut bytes);
        let mut kinds = vec![Kind::Unused; length];
        let reach = self.style.floats.end().max(1.0);
        let ranges = [-reach..=reach, -reach..=reach, 0.1..=0.9, 0.8..=1.2];
        for start in (offset as usize..length).step_by(stride as usize) {
            for (channel, range) in ranges.iter().enumerate().take(format.channels as usize) {
                let size = format.bits / 8;
                let at = start + channel * size as usize;
                let value = match format.number {
                    _ if format.is_packed => break,
                    Number::Float => {
                        kinds[at] = Kind::Float(size);
                        float_bytes(self.between(range), size)
                    }
                    Number::Unorm | Number::Snorm | Number::Srgb => break,
                    _ => self.dice.u64(self.style.integers.clone()).to_le_bytes().to_vec(),
                };
                bytes[at..][..size as usize].copy_from_slice(&value[..size as usize]);
            }
        }
        let buffer = self.add_buffer(Buffer { bytes, kinds, ..Buffer::default() });
        Attribute { location, format: code, divisor, offset, stride, buffer }
    }
}
