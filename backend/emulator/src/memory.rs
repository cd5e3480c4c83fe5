//! The GPU's address space, and the byte store that it shares with LDS, GDS and scratch.

use std::collections::BTreeMap;

use crate::Fault;
use crate::doubts::Watch;
use crate::value::Value;

/// Where the workgroup's scratch lies. Pass it to shaders that build their own scratch descriptor.
pub const SCRATCH_ADDRESS: u64 = 0x7e00_0000_0000;

/// The high halves of the flat addresses that lead to LDS and to scratch.
pub(crate) const SHARED_APERTURE: u64 = 0x0001_0000;
pub(crate) const PRIVATE_APERTURE: u64 = 0x0002_0000;

/// Addresses have 48 bits. Pointers sign-extend them, and buffer descriptors leave the rest out.
pub(crate) fn significant(address: u64) -> u64 {
    address & 0xffff_ffff_ffff
}

/// Little-endian bytes that remember which of their bits are undefined.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bytes {
    data: Vec<u8>,
    undefined: Vec<u8>,
}

impl Bytes {
    pub fn known(data: &[u8]) -> Bytes {
        Bytes { data: data.to_vec(), undefined: vec![0; data.len()] }
    }

    pub fn unknown(size: usize) -> Bytes {
        Bytes { data: vec![0; size], undefined: vec![0xff; size] }
    }

    pub fn size(&self) -> usize {
        self.data.len()
    }

    fn span(&self, offset: u64, count: usize) -> Option<std::ops::Range<usize>> {
        let start = usize::try_from(offset).ok()?;
        start.checked_add(count).filter(|&end| end <= self.size()).map(|end| start..end)
    }

    pub fn read(&self, offset: u64, count: usize) -> Option<Value> {
        let span = self.span(offset, count)?;
        let join = |bytes| Value::of_bytes(bytes).bits;
        Some(Value { bits: join(&self.data[span.clone()]), undefined: join(&self.undefined[span]) })
    }

    pub fn write(&mut self, offset: u64, count: usize, value: Value) -> Option<()> {
        let span = self.span(offset, count)?;
        self.data[span.clone()].copy_from_slice(&value.bits.to_le_bytes()[..count]);
        self.undefined[span].copy_from_slice(&value.undefined.to_le_bytes()[..count]);
        Some(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    ReadOnly,
    Writable,
    /// Takes undefined bits too.
    Ring,
}

#[derive(Clone, Debug)]
struct Region {
    bytes: Bytes,
    access: Access,
}

/// Global memory: the regions that a test maps. Touching anything else is a fault.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    regions: BTreeMap<u64, Region>,
    pub(crate) watch: Watch,
}

impl Memory {
    pub fn map(&mut self, address: u64, bytes: &[u8]) {
        self.insert(address, Region { bytes: Bytes::known(bytes), access: Access::Writable });
    }

    pub fn map_read_only(&mut self, address: u64, bytes: &[u8]) {
        self.insert(address, Region { bytes: Bytes::known(bytes), access: Access::ReadOnly });
    }

    pub fn map_words(&mut self, address: u64, words: &[u32]) {
        self.map(address, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
    }

    /// Maps memory that holds nothing defined until the program writes it.
    pub fn map_undefined(&mut self, address: u64, size: usize) {
        self.insert(address, Region { bytes: Bytes::unknown(size), access: Access::Writable });
    }

    /// Maps undefined memory that passes values between stages, and so may be given undefined bits.
    pub fn map_ring(&mut self, address: u64, size: usize) {
        self.insert(address, Region { bytes: Bytes::unknown(size), access: Access::Ring });
    }

    /// Makes the whole of a ring undefined again.
    pub(crate) fn forget_ring(&mut self, address: u64) {
        if let Some(region) = self.regions.get_mut(&significant(address)) {
            region.bytes.undefined.fill(0xff);
        }
    }

    /// The bytes of the region that starts at an address, if all of them are defined.
    pub fn region(&self, address: u64) -> Option<&[u8]> {
        let Bytes { data, undefined } = &self.regions.get(&significant(address))?.bytes;
        undefined.iter().all(|&bits| bits == 0).then_some(data)
    }

    /// From now on, notes in [`Memory::doubts`] the accesses whose order is left to chance.
    pub fn watch_for_races(&mut self) {
        self.watch.is_on = true;
    }

    pub fn doubts(&self) -> crate::Doubts {
        self.watch.doubts.get()
    }

    pub(crate) fn is_ring(&self, address: u64) -> bool {
        let region = self.regions.range(..=significant(address)).next_back();
        region.is_some_and(|(_, region)| region.access == Access::Ring)
    }

    /// The dword at an address, if it is mapped and defined.
    pub fn word(&self, address: u64) -> Option<u32> {
        self.peek(address, 4).ok()?.0.get().map(|bits| bits as u32)
    }

    /// Consecutive dwords, if all of them are mapped and defined.
    pub fn words(&self, address: u64, count: usize) -> Option<Vec<u32>> {
        (0..count as u64).map(|index| self.word(address + 4 * index)).collect()
    }

    fn insert(&mut self, address: u64, region: Region) {
        let start = significant(address);
        if let Some((other, below)) =
            self.regions.range(..start + region.bytes.size() as u64).next_back()
        {
            assert!(
                other + below.bytes.size() as u64 <= start,
                "{address:#x} overlaps the region at {other:#x}"
            );
        }
        self.regions.insert(start, region);
    }

    pub(crate) fn read(&self, address: u64, count: usize) -> Result<Value, Fault> {
        let (value, access) = self.peek(address, count)?;
        if access == Access::Writable {
            self.watch.read(significant(address));
        }
        Ok(value)
    }

    fn peek(&self, address: u64, count: usize) -> Result<(Value, Access), Fault> {
        let at = significant(address);
        let region = self.regions.range(..=at).next_back();
        region
            .and_then(|(start, region)| {
                Some((region.bytes.read(at - start, count)?, region.access))
            })
            .ok_or(Fault::Unmapped(address))
    }

    pub(crate) fn write(&mut self, address: u64, count: usize, value: Value) -> Result<(), Fault> {
        let (old, access) = self.peek(address, count)?;
        let at = significant(address);
        if access == Access::Writable {
            self.watch.write(at, old != value.field(0, 8 * count as u32));
        }
        let region =
            self.regions.range_mut(..=at).next_back().filter(|_| access != Access::ReadOnly);
        region
            .and_then(|(start, region)| region.bytes.write(at - start, count, value))
            .ok_or(Fault::ReadOnly(address))
    }
}
