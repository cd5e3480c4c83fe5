//! What an instruction can touch: its wave, its workgroup and the world.

use crate::memory::{Bytes, SCRATCH_ADDRESS, significant};
use crate::value::Value;
use crate::wave::Wave;
use crate::workgroup::Issued;
use crate::{Arguments, BufferDescriptor, Export, Fault, Imagined, Message, Sink, World};

/// The state that the waves of a workgroup share.
pub(crate) struct Group {
    pub lds: Bytes,
    pub gds: Bytes,
    pub exports: Vec<Export>,
    pub issued: Vec<Issued>,
    pub messages: Vec<Message>,
}

pub(crate) struct Machine<'a> {
    pub wave: &'a mut Wave,
    pub group: &'a mut Group,
    pub world: &'a mut World,
    pub arguments: &'a Arguments,
}

/// Where an access lands.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Location {
    Global(u64),
    Lds(u64),
    Gds(u64),
    /// An offset into the wave's own scratch, after swizzling.
    Scratch(u64),
    /// An offset into one lane's scratch.
    Private {
        lane: usize,
        offset: u64,
    },
    /// Rejected by a buffer's range check: loads give zero and stores vanish.
    OutOfRange,
}

impl Machine<'_> {
    /// Recognises scratch that is reached through a descriptor or a pointer.
    fn resolve(&self, location: Location) -> Location {
        match location {
            Location::Global(address) if significant(address) >> 32 == SCRATCH_ADDRESS >> 32 => {
                Location::Scratch((address & 0xffff_ffff).wrapping_sub(self.wave.scratch_offset()))
            }
            other => other,
        }
    }

    /// Makes the accesses that follow a lane's, as far as races go.
    pub fn act_for(&mut self, lane: usize) {
        self.world.memory.watch.act_for(self.wave.thread(lane), self.wave.barriers);
    }

    /// The descriptor that starts at this scalar register.
    pub fn buffer(&self, first: usize) -> Result<BufferDescriptor, Fault> {
        let given = BufferDescriptor(self.wave.descriptor(first)?);
        Ok(match self.world.imagined {
            Some(_) => Imagined::buffer(self.wave.target, given),
            None => given,
        })
    }

    /// The address of an access in the imagined world, if it lands there.
    fn imagined_address(&self, location: Location) -> Option<u64> {
        self.world.imagined.as_ref()?;
        match self.resolve(location) {
            Location::Global(address) if self.world.memory.read(address, 1).is_err() => {
                Some(significant(address))
            }
            Location::Lds(offset) => Some(Imagined::LDS | offset & 0xffff_ffff),
            Location::Gds(offset) => Some(Imagined::GDS | offset & 0xffff_ffff),
            _ => None,
        }
    }

    /// The dwords of a wave's lanes are interleaved, so an unaligned access is not contiguous.
    fn private_byte(&self, lane: usize, offset: u64) -> Location {
        Location::Scratch(
            (offset / 4 * self.wave.target.wave_size as u64 + lane as u64) * 4 + offset % 4,
        )
    }

    pub fn load(&self, location: Location, count: usize) -> Result<Value, Fault> {
        if let Some((address, imagined)) =
            self.imagined_address(location).zip(self.world.imagined.as_ref())
        {
            return Ok(imagined.read(address, count));
        }
        let (bytes, space, offset) = match self.resolve(location) {
            Location::Global(address) => return self.world.memory.read(address, count),
            Location::OutOfRange => {
                self.world.memory.watch.doubt(|doubts| doubts.out_of_range = true);
                return Ok(Value::ZERO);
            }
            Location::Private { lane, offset } => {
                return (0..count as u32).try_fold(Value::ZERO, |value, byte| {
                    Ok(value.with_field(
                        8 * byte,
                        8,
                        self.load(self.private_byte(lane, offset + u64::from(byte)), 1)?,
                    ))
                });
            }
            Location::Lds(offset) => (&self.group.lds, "LDS", offset),
            Location::Gds(offset) => (&self.group.gds, "GDS", offset),
            Location::Scratch(offset) => (&self.wave.scratch, "scratch", offset),
        };
        bytes.read(offset, count).ok_or(Fault::NotAllocated {
            space,
            offset,
            allocated: bytes.size(),
        })
    }

    /// Only scratch and rings take undefined bits, as of a spilled register. They give them back as such.
    pub fn store(&mut self, location: Location, count: usize, value: Value) -> Result<(), Fault> {
        let location = self.resolve(location);
        let takes_undefined = match location {
            Location::Global(address) => self.world.memory.is_ring(address),
            Location::Lds(_) | Location::Gds(_) => false,
            Location::Scratch(_) | Location::Private { .. } | Location::OutOfRange => true,
        };
        if !takes_undefined {
            value.field(0, 8 * count as u32).require(Sink::Store)?;
        }
        if let Some((address, imagined)) =
            self.imagined_address(location).zip(self.world.imagined.as_mut())
        {
            imagined.write(address, count, value);
            return Ok(());
        }
        let (bytes, space, offset) = match location {
            Location::Global(address) => return self.world.memory.write(address, count, value),
            Location::OutOfRange => {
                self.world.memory.watch.doubt(|doubts| doubts.out_of_range = true);
                return Ok(());
            }
            Location::Private { lane, offset } => {
                return (0..count as u32).try_for_each(|byte| {
                    self.store(
                        self.private_byte(lane, offset + u64::from(byte)),
                        1,
                        value.field(8 * byte, 8),
                    )
                });
            }
            Location::Lds(offset) => (&mut self.group.lds, "LDS", offset),
            Location::Gds(offset) => (&mut self.group.gds, "GDS", offset),
            Location::Scratch(offset) => (&mut self.wave.scratch, "scratch", offset),
        };
        bytes.write(offset, count, value).ok_or(Fault::NotAllocated {
            space,
            offset,
            allocated: bytes.size(),
        })
    }
}
