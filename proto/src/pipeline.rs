//! What makes a driver's stored binaries sound, and the digests that a proxy routes them by.

use bytes::Bytes;
use wavesmith_core::Error;

use crate::v1::{Application, PipelineBinary, ReplayPipelineRequest, StoredPipeline};
use crate::{Digest, DigestBuilder};

/// `VK_MAX_PIPELINE_BINARY_KEY_SIZE_KHR`.
const MAX_KEY_BYTES: usize = 32;
/// Far more than a pipeline has stages.
const MAX_BINARIES: usize = 1024;

pub fn check_driver_key(key: &[u8]) -> Result<(), Error> {
    match key.len() {
        1..=MAX_KEY_BYTES => Ok(()),
        size => Err(Error::invalid(format!(
            "a driver's key has 1 to {MAX_KEY_BYTES} bytes, not {size}"
        ))),
    }
}

pub fn pipeline_digest(global_key: &[u8], pipeline_key: &[u8]) -> Digest {
    DigestBuilder::new("wavesmith pipeline").field(1, global_key).field(2, pipeline_key).finish()
}

impl Application {
    pub fn digest(&self) -> Digest {
        let Self { name, engine } = self;
        DigestBuilder::new("wavesmith application").field(1, name).field(2, engine).finish()
    }
}

impl ReplayPipelineRequest {
    /// Covers the archive and the GPU, which the caller gives by the name that it goes by.
    pub fn digest(&self, gpu: &str) -> Digest {
        DigestBuilder::new("wavesmith replay").field(1, &self.archive).field(2, gpu).finish()
    }
}

impl StoredPipeline {
    pub fn new(global_key: Bytes, pipeline_key: Bytes, binaries: Vec<PipelineBinary>) -> Self {
        let unsealed = Self { global_key, pipeline_key, binaries, checksum: Bytes::new() };
        Self {
            checksum: Bytes::copy_from_slice(unsealed.digest_of_content().as_bytes()),
            ..unsealed
        }
    }

    pub fn binary_bytes(&self) -> usize {
        self.binaries.iter().map(|binary| binary.data.len()).sum()
    }

    /// Checks that Vulkan allows this shape, and that the binaries are those sealed with these keys.
    pub fn verify(&self) -> Result<(), Error> {
        if !(1..=MAX_BINARIES).contains(&self.binaries.len())
            || self.binaries.iter().any(|binary| binary.data.is_empty())
        {
            return Err(Error::invalid(format!(
                "a pipeline has 1 to {MAX_BINARIES} binaries, none empty"
            )));
        }
        let own_keys = self.binaries.iter().map(|binary| &binary.key);
        own_keys
            .chain([&self.global_key, &self.pipeline_key])
            .try_for_each(|key| check_driver_key(key))?;
        if self.digest_of_content() != *self.checksum {
            return Err(Error::invalid("the binaries do not match their checksum"));
        }
        Ok(())
    }

    fn digest_of_content(&self) -> Digest {
        let Self { global_key, pipeline_key, binaries, checksum: _ } = self;
        let keys =
            DigestBuilder::new("wavesmith binaries").field(1, global_key).field(2, pipeline_key);
        binaries
            .iter()
            .fold(keys, |all, binary| all.field(3, &binary.key).field(4, &binary.data))
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binaries_are_bound_to_both_keys_and_to_their_order() {
        let binary = |data: &'static str| PipelineBinary { key: "k".into(), data: data.into() };
        let sound =
            StoredPipeline::new("gpu".into(), "pipeline".into(), vec![binary("a"), binary("b")]);
        assert_eq!(sound.verify(), Ok(()));
        let edits: [fn(&mut StoredPipeline); 5] = [
            |p| p.global_key = "other".into(),
            |p| p.pipeline_key = "other".into(),
            |p| p.binaries.reverse(),
            |p| p.binaries[1].data = "c".into(),
            |p| p.binaries.truncate(1),
        ];
        for edit in edits {
            let mut edited = sound.clone();
            edit(&mut edited);
            assert!(edited.verify().unwrap_err().message.contains("checksum"));
        }
        for (key, binaries) in [(1, vec![]), (1, vec![binary("")]), (33, vec![binary("a")])] {
            assert!(
                StoredPipeline::new("gpu".into(), vec![0; key].into(), binaries).verify().is_err()
            );
        }
    }
}
