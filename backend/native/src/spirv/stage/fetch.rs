//! Loads vertex attributes, each through the buffer descriptor of its location.

use spirv::BuiltIn;
use wavesmith_core::pipeline::{Format, Number, UserData, VertexAttribute};

use super::{MAX_LOCATIONS, Slot};
use crate::ir::{Access, Address, Op, Source, Space, Type, Value};
use crate::spirv::Translator;
use crate::{Result, lacks};

/// The channels of each location that has been loaded. Those that its format lacks are undefined.
pub type Fetched = [Option<[Value; 4]>; MAX_LOCATIONS as usize];

impl Translator<'_> {
    pub(super) fn fetch(&mut self, slot: Slot, fetched: &mut Fetched) -> Result<Value> {
        let (location, channel) = (slot.index / 4, slot.index as usize % 4);
        let channels = match fetched[location as usize] {
            Some(channels) => channels,
            None => *fetched[location as usize].insert(self.fetch_location(location)?),
        };
        let dword = match channels[channel] {
            Value::UNDEF if channel < 3 || slot.bits == 64 => Value::ZERO,
            Value::UNDEF if slot.is_float => self.b.float(1.0),
            Value::UNDEF => self.b.constant(1),
            loaded => loaded,
        };
        Ok(self.narrowed(slot, dword))
    }

    fn fetch_location(&mut self, location: u32) -> Result<[Value; 4]> {
        let Some(attributes) = &self.pipeline.graphics.vertex_attributes else {
            let rates = self.user_data(UserData::InstanceRates);
            let by_instance = self.b.field(Op::SBfe, rates, location, 1);
            let args = [
                by_instance,
                self.vertex_built_in(BuiltIn::InstanceIndex, 0)?,
                self.vertex_built_in(BuiltIn::VertexIndex, 0)?,
            ];
            let index = self.b.op(Op::BitSelect, &args);
            let loaded = self.load_attribute(
                location,
                index,
                Access { formatted: true, ..Access::new(Space::Buffer, 4) },
                4,
            );
            return Ok([0, 1, 2, 3].map(|channel| self.b.extract(loaded, channel)));
        };
        // Three or four doubles go on into the next location.
        let reaches = |attribute: &&VertexAttribute| {
            let is_long = Format::from_vulkan(attribute.format)
                .is_some_and(|format| format.bits * format.channels > 128);
            attribute.location == location
                || is_long && attribute.location.checked_add(1) == Some(location)
        };
        attributes
            .iter()
            .find(reaches)
            .map_or(Ok([Value::UNDEF; 4]), |&attribute| self.fetch_attribute(attribute, location))
    }

    fn fetch_attribute(&mut self, attribute: VertexAttribute, location: u32) -> Result<[Value; 4]> {
        let unknown = || lacks(format_args!("the vertex format {}", attribute.format));
        let format = Format::from_vulkan(attribute.format).ok_or_else(unknown)?;
        let index = match attribute.divisor {
            None => self.vertex_built_in(BuiltIn::VertexIndex, 0)?,
            Some(0) => self.user_data(UserData::BaseInstance),
            Some(divisor) => {
                let (instance, divisor) = (
                    self.b.input(Source::Vgpr, self.target.vertex_id_registers[1]),
                    self.b.constant(divisor),
                );
                let args = [
                    self.b.divide(instance, divisor, false)[0],
                    self.user_data(UserData::BaseInstance),
                ];
                self.b.op(Op::IAdd, &args)
            }
        };
        let (mut channels, mut done) = ([Value::UNDEF; 4], 0);
        let skipped = 4 * (location - attribute.location);
        let total = if format.bits == 64 {
            (2 * format.channels - skipped).min(4)
        } else {
            format.channels
        };
        while done < total {
            // A converting load must be aligned to its whole size.
            let count = match format.bits {
                32.. => total,
                _ if format.is_packed => total,
                _ if attribute.is_dword_aligned => {
                    1 << (total - done).min(32 / format.bits).ilog2()
                }
                _ => 1,
            };
            let access = match format.bits {
                32.. => Access {
                    offset: 4 * skipped as i32,
                    ..Access::new(Space::Buffer, 4 * count as u8)
                },
                bits => Access {
                    offset: (done * bits / 8) as i32,
                    formatted: true,
                    format: self.buffer_format(format, count).ok_or_else(unknown)?,
                    ..Access::new(Space::Buffer, count as u8)
                },
            };
            let loaded = self.load_attribute(attribute.location, index, access, count);
            (0..count as usize).for_each(|channel| {
                channels[done as usize + channel] = self.b.extract(loaded, channel)
            });
            done += count;
        }
        if format.is_bgr {
            channels.swap(0, 2);
        }
        Ok(channels)
    }

    /// The hardware's number for `count` channels of a format. Each layout is followed by its kinds of number.
    fn buffer_format(&self, format: Format, count: u32) -> Option<u8> {
        let [eleven_bits, ten_bits, four_bytes] = self.target.packed_formats;
        let first = match (format.bits, count) {
            _ if format.number == Number::Srgb => return None,
            (11, _) => return Some(eleven_bits),
            (10, _) => ten_bits,
            (8, 4) => four_bytes,
            (8, 2) => 14,
            (8, _) => 1,
            (16, 2) => 23,
            (16, _) => 7,
            _ => return None,
        };
        Some(first + format.number as u8)
    }

    fn load_attribute(
        &mut self,
        location: u32,
        index: Value,
        access: Access,
        dwords: u32,
    ) -> Value {
        let descriptor = self.load_from(UserData::VertexAttributes, 16 * location, 4);
        let address = Address { index, ..Address::new(descriptor, Value::ZERO) };
        self.b.memory(
            Op::Load,
            Type(dwords as u8),
            Access { indexed: true, ..access },
            address,
            None,
        )
    }
}
