//! BLAKE3 over a canonical encoding. Protobuf's bytes will not do: one message has many encodings.

use wavesmith_core::{Error, Gpu};

use crate::v1::Options;

pub type Digest = blake3::Hash;

/// Hashes tagged fields, each as a tag byte, a 64-bit little-endian length and the bytes.
pub struct DigestBuilder(blake3::Hasher);

impl DigestBuilder {
    /// `purpose` keeps digests of different things apart.
    pub fn new(purpose: &str) -> Self {
        Self(blake3::Hasher::new()).field(0, purpose)
    }

    pub fn field(mut self, tag: u8, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        self.0.update(&[tag]).update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        self
    }

    /// Leaves 0 out, so that a new option changes no digest until someone sets it.
    pub fn number(self, tag: u8, number: u32) -> Self {
        if number == 0 { self } else { self.field(tag, number.to_le_bytes()) }
    }

    pub fn finish(self) -> Digest {
        self.0.finalize()
    }
}

/// Names a shader by its source and options. A client works it out alone, and sends it in place of
/// the source.
pub fn shader_digest(source: &[u8], options: &Options) -> Digest {
    shader_digest_from_hash(&blake3::hash(source), options)
}

/// [`shader_digest`], given the BLAKE3 hash of the source.
pub fn shader_digest_from_hash(source_hash: &Digest, options: &Options) -> Digest {
    // No `..`: a new option must not compile until it has a place here.
    let Options { gpu, wave_size, features, relocatable, listing } = options;
    // A GPU that is newer than this client may still be known to the server.
    let gpu =
        gpu.parse().map_or_else(|_| gpu.trim().to_ascii_lowercase(), |gpu: Gpu| gpu.to_string());
    let builder = DigestBuilder::new("wavesmith shader")
        .field(1, source_hash.as_bytes())
        .field(2, gpu)
        .number(3, *wave_size);
    let builder = features.iter().fold(builder, |builder, feature| builder.field(4, feature));
    builder.number(5, u32::from(*relocatable)).number(6, u32::from(*listing)).finish()
}

impl TryFrom<Options> for wavesmith_core::Options {
    type Error = Error;

    fn try_from(options: Options) -> Result<Self, Error> {
        use wavesmith_core::WaveSize;
        let Options { gpu, wave_size, features, relocatable, listing } = options;
        let wave_size = WaveSize::from_lanes(wave_size)?;
        Ok(Self { gpu: gpu.parse()?, wave_size, features, relocatable, listing })
    }
}

impl From<wavesmith_core::Options> for Options {
    fn from(options: wavesmith_core::Options) -> Self {
        let wavesmith_core::Options { gpu, wave_size, features, relocatable, listing } = options;
        let wave_size = wave_size.map_or(0, |size| size as u32);
        Self { gpu: gpu.to_string(), wave_size, features, relocatable, listing }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shader() -> impl Strategy<Value = (Vec<u8>, Options)> {
        // Few choices, so that two draws often differ in one field, or only in where a list splits.
        let gpu = prop::sample::select(&["gfx1030", "gfx1100"][..]);
        let features = prop::collection::vec("a{0,2}", 0..3);
        let wave_size = prop::sample::select(&[0, 32, 64][..]);
        (prop::collection::vec(0..2u8, 0..2), gpu, wave_size, features, any::<[bool; 2]>())
            .prop_map(|(source, gpu, wave_size, features, [relocatable, listing])| {
                (source, Options { gpu: gpu.to_owned(), wave_size, features, relocatable, listing })
            })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn different_shaders_never_share_a_digest(shaders in prop::collection::vec(shader(), 2000)) {
            let mut seen = std::collections::HashMap::new();
            for shader in &shaders {
                let first = seen.entry(shader_digest(&shader.0, &shader.1)).or_insert(shader);
                prop_assert_eq!(*first, shader);
            }
        }
    }

    #[test]
    fn every_name_of_a_gpu_gives_one_digest() {
        let digest =
            |gpu: &str| shader_digest(b"", &Options { gpu: gpu.into(), ..Default::default() });
        assert_eq!(digest("NAVI21"), digest("gfx1030"));
    }
}
