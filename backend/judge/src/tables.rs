//! The memory half of a driver: places a scene's resources, and writes the descriptors and tables that
//! `docs/spirv-abi.md` asks for.

use std::collections::BTreeMap;

use wavesmith_core::pipeline::{self, DescriptorKind, Layout, Number, Pipeline, UserData};
use wavesmith_emulator as emulator;
use wavesmith_emulator::{BufferDescriptor, Dimension, ImageDescriptor, Memory, Target, Wrap};

use crate::formats;
use crate::scene::{Attribute, Descriptor, Image, Sampler, Scene, Shape};

pub const ATTRIBUTE_RING: u64 = 0x3000_0000_0000;

/// Every buffer crosses a 4 GiB boundary, so that a lost carry shows.
pub fn buffer_address(index: usize) -> u64 {
    0x1000_0000_0000 + ((index as u64) << 33) - 256
}

pub fn image_address(index: usize) -> u64 {
    0x2000_0000_0000 + ((index as u64) << 28)
}

fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn put(table: &mut Vec<u8>, offset: u32, bytes: &[u8]) {
    let span = offset as usize..offset as usize + bytes.len();
    table.resize(table.len().max(span.end), 0);
    table[span].copy_from_slice(bytes);
}

pub struct Tables<'a> {
    target: Target,
    scene: &'a Scene,
    push_constants: Vec<u8>,
    /// The low half of each table's address.
    addresses: BTreeMap<UserData, u32>,
}

impl<'a> Tables<'a> {
    pub fn new(
        target: Target,
        pipeline: &Pipeline,
        layout: &Layout,
        scene: &'a Scene,
        memory: &mut Memory,
    ) -> Self {
        for (index, buffer) in scene.buffers.iter().enumerate() {
            let map = if buffer.is_writable { Memory::map } else { Memory::map_read_only };
            let mut bytes = buffer.with_addresses(buffer_address);
            bytes.resize(bytes.len().next_multiple_of(4), 0);
            map(memory, buffer_address(index), &bytes);
        }
        for (index, image) in scene.images.iter().enumerate() {
            let map = if image.is_storage { Memory::map } else { Memory::map_read_only };
            let count = image.bytes.len() / image.texel_size() * image.samples as usize;
            match image.samples {
                1 => map(memory, image_address(index), &image.bytes),
                _ => map(
                    memory,
                    image_address(index),
                    &image.bytes[..image.texel_size()].repeat(count),
                ),
            }
        }
        let mut push_constants = scene.push_constants.with_addresses(buffer_address);
        push_constants.resize(push_constants.len().max(256), 0);
        let mut tables = Self { target, scene, push_constants, addresses: BTreeMap::new() };

        let mut contents = tables.descriptor_sets(layout);
        contents.insert(UserData::PushConstants, tables.push_constants.clone());
        contents.insert(UserData::Rings, tables.rings());
        if let Some(draw) = &scene.draw {
            memory.map_ring(ATTRIBUTE_RING, emulator::Draw::ATTRIBUTE_RING_SIZE as usize);
            let mut table = vec![0; 32 * 16];
            for attribute in &draw.attributes {
                let is_fixed = pipeline.graphics.vertex_attributes.is_some();
                let words = tables.vertex_attribute(attribute, is_fixed, draw.first_instance);
                put(&mut table, 16 * attribute.location, &bytes_of(&words));
            }
            contents.insert(UserData::VertexAttributes, table);
        }
        // The upper half of the range shows an address that is extended by its sign.
        let mut next = 0x8765_4300u32;
        let mut place = |bytes: &[u8]| {
            let low = next;
            memory.map_read_only(u64::from(layout.address32_hi) << 32 | u64::from(low), bytes);
            next += (bytes.len() as u32).next_multiple_of(256) + 256;
            low
        };
        tables.addresses = contents.iter().map(|(&name, bytes)| (name, place(bytes))).collect();
        let sets: Vec<_> = (0..32).map(|set| tables.user_data(UserData::Set(set), 0)).collect();
        tables.addresses.insert(UserData::SetTable, place(&bytes_of(&sets)));
        tables
    }

    pub fn user_data(&self, entry: UserData, view: u32) -> u32 {
        let draw = self.scene.draw.as_ref();
        match entry {
            UserData::PushConstant(index) => {
                u32::from_le_bytes(self.push_constants.as_chunks().0[index as usize])
            }
            UserData::WorkgroupCount(axis) => self.scene.groups[axis as usize],
            UserData::BaseVertex => draw.map_or(0, |draw| draw.first_vertex),
            UserData::BaseInstance => draw.map_or(0, |draw| draw.first_instance),
            UserData::DrawIndex => 0,
            UserData::ViewIndex => view,
            UserData::InstanceRates => {
                let attributes = draw.into_iter().flat_map(|draw| &draw.attributes);
                attributes.map(|a| u32::from(a.divisor.is_some()) << a.location).sum()
            }
            table => self.addresses.get(&table).copied().unwrap_or(0),
        }
    }

    fn descriptor_sets(&self, layout: &Layout) -> BTreeMap<UserData, Vec<u8>> {
        let mut sets = BTreeMap::new();
        for binding in &layout.bindings {
            let name = match binding.kind.is_dynamic() {
                true => UserData::DynamicBuffers,
                false => UserData::Set(binding.set as u8),
            };
            let set = sets.entry(name).or_default();
            let length = binding.elements().min(1 << 16) * binding.stride;
            put(set, binding.offset, &vec![0; length as usize]);
            let mut bound = self.scene.bindings.iter();
            let bound =
                bound.find(|bound| (bound.set, bound.binding) == (binding.set, binding.binding));
            let elements = bound.into_iter().flat_map(|bound| &bound.elements);
            for (index, &Descriptor { buffer, image, sampler }) in
                (0..binding.elements()).zip(elements)
            {
                let at = binding.offset + index * binding.stride;
                match buffer {
                    Some(buffer) if binding.kind == DescriptorKind::InlineUniformBlock => {
                        let bytes = &self.scene.buffers[buffer].bytes;
                        put(set, at, &bytes[..bytes.len().min(binding.count as usize)]);
                    }
                    Some(buffer) => put(set, at, &bytes_of(&self.buffer(buffer).0)),
                    None => {}
                }
                if let Some(image) = image {
                    put(set, at, &bytes_of(&self.image(image)));
                }
                if let Some(sampler) = sampler {
                    put(set, at + binding.sampler_offset, &bytes_of(&self.sampler(sampler)));
                }
            }
        }
        sets
    }

    fn rings(&self) -> Vec<u8> {
        let size = emulator::Draw::ATTRIBUTE_RING_SIZE;
        let mut words = BufferDescriptor::scratch(self.target).0[..2].to_vec();
        words.resize(4, 0);
        words.extend(BufferDescriptor::attribute_ring(self.target, ATTRIBUTE_RING, size).0);
        let samples = self.scene.draw.as_ref().map_or(1, |draw| draw.samples as usize);
        let positions = emulator::Frame::sample_positions(samples).as_flattened();
        words.extend(positions.iter().map(|&position| (position as f32).to_bits()));
        words.resize(8 + 2 * 16, 0);
        bytes_of(&words)
    }

    fn formatted(&self, plain: BufferDescriptor, format: pipeline::Format) -> BufferDescriptor {
        let name = formats::name(format);
        let formatted = plain.with_format(self.target, &name);
        formatted
            .unwrap_or_else(|| panic!("no buffer has {name}"))
            .with_selects(formats::selects(format))
    }

    fn buffer(&self, index: usize) -> BufferDescriptor {
        let (buffer, address) = (&self.scene.buffers[index], buffer_address(index));
        let size = buffer.bytes.len() as u32;
        let Some(format) = buffer.format else {
            return BufferDescriptor::raw(self.target, address, size.next_multiple_of(4));
        };
        let stride = formats::texel(format).size() as u32;
        let plain = BufferDescriptor::structured(self.target, address, stride, size / stride);
        self.formatted(plain, formats::describe(format))
    }

    fn image(&self, index: usize) -> [u32; 8] {
        let &Image { shape, is_array, format, size, levels, samples, is_storage, .. } =
            &self.scene.images[index];
        let dimension = match (shape, is_array) {
            (_, false) if samples > 1 => Dimension::Multisampled,
            (_, true) if samples > 1 => Dimension::MultisampledArray,
            (Shape::Line, false) => Dimension::Line,
            (Shape::Line, true) => Dimension::LineArray,
            (Shape::Plane, false) => Dimension::Plane,
            (Shape::Volume, _) => Dimension::Volume,
            (Shape::Cube, _) if !is_storage => Dimension::Cube,
            (Shape::Plane | Shape::Cube, _) => Dimension::PlaneArray,
        };
        let (address, selects) =
            (image_address(index), formats::selects(formats::describe(format)));
        let format = formats::texel(format);
        let descriptor =
            ImageDescriptor { address, dimension, format, size, levels, samples, selects };
        descriptor.encode(self.target.generation).expect("every GPU has Vulkan's storage formats")
    }

    fn sampler(&self, sampler: Sampler) -> [u32; 4] {
        let Sampler { wrap, is_linear, blends_levels, comparison } = sampler;
        let wrap = [Wrap::Repeat, Wrap::Mirror, Wrap::Edge, Wrap::Border][wrap as usize];
        let comparison = comparison.unwrap_or(0);
        emulator::SamplerDescriptor { wrap, is_linear, blends_levels, comparison }
            .encode(self.target.generation)
    }

    /// One descriptor, or two for a long attribute of 64-bit channels.
    fn vertex_attribute(
        &self,
        attribute: &Attribute,
        is_fixed: bool,
        first_instance: u32,
    ) -> Vec<u32> {
        let format = formats::describe(attribute.format);
        let size = if format.is_packed { 4 } else { format.channels * format.bits / 8 };
        let length = self.scene.buffers[attribute.buffer].bytes.len() as u32;
        let count = length
            .checked_sub(attribute.offset + size)
            .map_or(0, |rest| rest / attribute.stride + 1);
        let base = buffer_address(attribute.buffer) + u64::from(attribute.offset);
        let (base, stride) = match attribute.divisor {
            Some(0) if !is_fixed => (base + u64::from(first_instance * attribute.stride), 0),
            _ => (base, attribute.stride),
        };
        let plain = |skip: u32| {
            BufferDescriptor::structured(self.target, base + u64::from(skip), stride, count)
        };
        let dwords = |skip: u32| {
            let channels = ((size - skip) / 4).min(4);
            self.formatted(plain(skip), formats::describe(formats::wide(Number::Uint, channels))).0
        };
        match format.bits {
            _ if is_fixed => plain(0).0.to_vec(),
            64 => (0..size).step_by(16).flat_map(dwords).collect(),
            _ => self.formatted(plain(0), format).0.to_vec(),
        }
    }
}
