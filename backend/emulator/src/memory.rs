//! The GPU's address space, and the byte store that it shares with LDS, GDS and scratch.

use std::collections::BTreeMap;

use crate::Fault;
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
        let join =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Some(Value { bits: join(&self.data[span.clone()]), undefined: join(&self.undefined[span]) })
    }

    pub fn write(&mut self, offset: u64, count: usize, value: Value) -> Option<()> {
        let span = self.span(offset, count)?;
        self.data[span.clone()].copy_from_slice(&value.bits.to_le_bytes()[..count]);
        self.undefined[span].copy_from_slice(&value.undefined.to_le_bytes()[..count]);
        Some(())
    }
}

#[derive(Clone, Debug)]
struct Region {
    bytes: Bytes,
    writable: bool,
}

/// Global memory: the regions that a test maps. Touching anything else is a fault.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    regions: BTreeMap<u64, Region>,
}

impl Memory {
    pub fn map(&mut self, address: u64, bytes: &[u8]) {
        self.insert(address, Region { bytes: Bytes::known(bytes), writable: true });
    }

    pub fn map_read_only(&mut self, address: u64, bytes: &[u8]) {
        self.insert(address, Region { bytes: Bytes::known(bytes), writable: false });
    }

    pub fn map_words(&mut self, address: u64, words: &[u32]) {
        self.map(address, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
    }

    /// Maps memory that holds nothing defined until the program writes it.
    pub fn map_undefined(&mut self, address: u64, size: usize) {
        self.insert(address, Region { bytes: Bytes::unknown(size), writable: true });
    }

    /// The dword at an address, if it is mapped and defined.
    pub fn word(&self, address: u64) -> Option<u32> {
        self.read(address, 4).ok()?.get().map(|bits| bits as u32)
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
        let at = significant(address);
        let region = self.regions.range(..=at).next_back();
        region
            .and_then(|(start, region)| region.bytes.read(at - start, count))
            .ok_or(Fault::Unmapped(address))
    }

    pub(crate) fn write(&mut self, address: u64, count: usize, value: Value) -> Result<(), Fault> {
        self.read(address, count)?;
        let at = significant(address);
        let region =
            self.regions.range_mut(..=at).next_back().filter(|(_, region)| region.writable);
        region
            .and_then(|(start, region)| region.bytes.write(at - start, count, value))
            .ok_or(Fault::ReadOnly(address))
    }
}
