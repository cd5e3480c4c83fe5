//! Images: either texels in memory behind real descriptors, or a function that the test supplies.
//!
//! The function suits a test of which descriptor, sampler and coordinates arrive at the texture unit.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LookupKind {
    #[default]
    Load,
    Sample,
    /// Four texels' worth of this channel.
    Gather(u8),
    Size,
    LevelOfDetail,
}

/// One lane's request to the texture unit. Addresses that came as 16 bits have been widened.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lookup {
    pub kind: LookupKind,
    pub descriptor: [u32; 8],
    pub sampler: Option<[u32; 4]>,
    /// Floats with a sampler and integers without. A layer, face or sample index comes last.
    pub coordinates: Vec<u32>,
    /// The mip level, as a float with a sampler and an integer without.
    pub level: Option<u32>,
    /// The change in each coordinate along x, then along y: as given, or taken from the quad.
    pub gradients: Vec<f32>,
    pub offsets: Option<u32>,
    pub bias: Option<f32>,
    pub reference: Option<f32>,
    pub min_level: Option<f32>,
}

type Texture = Box<dyn Fn(&Lookup) -> [u32; 4]>;

/// A descriptor, coordinates and a mip level.
type TexelKey = ([u32; 8], Vec<u32>, u32);

/// Every image that a program can reach. By default all of them are black.
#[derive(Default)]
pub struct Images {
    texture: Option<Texture>,
    stored: BTreeMap<TexelKey, [u32; 4]>,
    pub(crate) are_in_memory: bool,
}

impl Images {
    /// `texture` answers every lookup, except loads of texels that the program has stored.
    pub fn new(texture: impl Fn(&Lookup) -> [u32; 4] + 'static) -> Images {
        Images { texture: Some(Box::new(texture)), ..Images::default() }
    }

    /// Each descriptor is a [`crate::ImageDescriptor`], and leads to texels in the world's memory.
    pub fn in_memory() -> Images {
        Images { are_in_memory: true, ..Images::default() }
    }

    /// The texel that a store or an atomic left.
    pub fn stored(
        &self,
        descriptor: [u32; 8],
        coordinates: &[u32],
        level: u32,
    ) -> Option<[u32; 4]> {
        self.stored.get(&(descriptor, coordinates.to_vec(), level)).copied()
    }

    /// Every stored texel, by descriptor, coordinates and level.
    pub fn all_stored(&self) -> &BTreeMap<TexelKey, [u32; 4]> {
        &self.stored
    }

    pub(crate) fn read(&self, lookup: &Lookup) -> [u32; 4] {
        let stored = self.stored(lookup.descriptor, &lookup.coordinates, lookup.level.unwrap_or(0));
        let stored = stored.filter(|_| lookup.kind == LookupKind::Load);
        stored.or_else(|| self.texture.as_ref().map(|texture| texture(lookup))).unwrap_or_default()
    }

    pub(crate) fn write(&mut self, lookup: Lookup, texel: [u32; 4]) {
        self.stored
            .insert((lookup.descriptor, lookup.coordinates, lookup.level.unwrap_or(0)), texel);
    }
}
