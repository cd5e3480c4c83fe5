//! What is stored under a key, and its bytes at rest.
//!
//! A stored entry is `WSMC`, the format version in 32 bits, a BLAKE3 checksum of the key and the
//! rest, and then [`Entry`] as protobuf. The checksum takes in the key, so a file under the wrong
//! name is as damaged as one with a flipped bit.

use bytes::Bytes;
use prost::Message;
use wavesmith_core::Values;
use wavesmith_proto::v1::{Backend, CodeObject, Options, StoredPipeline};
use wavesmith_proto::{Digest, DigestBuilder};

use crate::pipelines::{Index, Replayed};

pub type Key = Digest;

pub const FORMAT_VERSION: u32 = 1;
const MAGIC: &[u8; 4] = b"WSMC";
const HEADER_SIZE: usize = 8 + blake3::OUT_LEN;

#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(oneof = "Content", tags = "1, 2, 7, 8, 9")]
    pub content: Option<Content>,
    #[prost(message, required, tag = "3")]
    pub identity: Identity,
    /// Seconds since 1970.
    #[prost(uint64, tag = "4")]
    pub created: u64,
    /// With `options`, what went into the shader digest, so that a miss can be explained.
    #[prost(bytes = "bytes", tag = "5")]
    pub source_hash: Bytes,
    #[prost(message, optional, tag = "6")]
    pub options: Option<Options>,
    /// The compiler, where the back end had a choice of two.
    #[prost(enumeration = "Backend", optional, tag = "10")]
    pub made_by: Option<i32>,
}

/// Everything that goes into a key.
#[derive(Clone, PartialEq, Message)]
pub struct Identity {
    #[prost(string, tag = "1")]
    pub tenant: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub shader_digest: Bytes,
    #[prost(enumeration = "Backend", tag = "3")]
    pub backend: i32,
    #[prost(string, tag = "4")]
    pub build: String,
    /// The layout values that are built into the code.
    #[prost(btree_map = "string, uint32", tag = "5")]
    pub values: Values,
    /// SPIR-V is built for a whole layout. Empty for any other source.
    #[prost(bytes = "bytes", tag = "6")]
    pub layout_digest: Bytes,
}

impl Identity {
    pub fn key(&self) -> Key {
        // No `..`: a new field must not compile until it has a place here.
        let Self { tenant, shader_digest, backend, build, values, layout_digest } = self;
        let mut key = DigestBuilder::new("wavesmith key")
            .field(1, shader_digest)
            .number(2, *backend as u32)
            .field(3, build)
            .field(4, tenant);
        for (name, value) in values {
            key = key.field(5, name).field(6, value.to_le_bytes());
        }
        if !layout_digest.is_empty() {
            key = key.field(7, layout_digest);
        }
        key.finish()
    }
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Content {
    #[prost(message, tag = "1")]
    Code(CodeObject),
    /// The code is under another key, which takes in these layout values.
    #[prost(message, tag = "2")]
    Reads(Reads),
    /// A driver's binaries.
    #[prost(message, tag = "7")]
    Pipeline(StoredPipeline),
    /// The keys of the binaries that a recorded pipeline gave.
    #[prost(message, tag = "8")]
    Replayed(Replayed),
    /// The keys of an application's binaries.
    #[prost(message, tag = "9")]
    Index(Index),
}

#[derive(Clone, PartialEq, Message)]
pub struct Reads {
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
}

/// Seconds since 1970.
pub fn now() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Entry {
    pub fn new(identity: Identity, content: Content) -> Self {
        Self { content: Some(content), identity, created: now(), ..Self::default() }
    }

    pub fn seal(&self, key: &Key) -> Vec<u8> {
        let body = self.encode_to_vec();
        [MAGIC, &FORMAT_VERSION.to_le_bytes(), &checksum(key, &body).as_bytes()[..], &body].concat()
    }

    /// Returns `None` unless the bytes are exactly what [`Entry::seal`] made for this key.
    pub fn unseal(key: &Key, mut bytes: Bytes) -> Option<Self> {
        let body = (bytes.len() > HEADER_SIZE).then(|| bytes.split_off(HEADER_SIZE))?;
        let stated = bytes.strip_prefix(MAGIC)?.strip_prefix(&FORMAT_VERSION.to_le_bytes())?;
        let entry = (checksum(key, &body) == *stated).then(|| Self::decode(body).ok())??;
        entry.content.is_some().then_some(entry)
    }
}

fn checksum(key: &Key, body: &[u8]) -> Digest {
    blake3::keyed_hash(key.as_bytes(), body)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// An entry of about `size` bytes, different for each `number`.
    pub fn sample(number: u32, size: usize) -> (Key, Entry) {
        let mut code = CodeObject::default();
        code.set_elf(number.to_le_bytes().repeat(size / 4));
        let entry = Entry { content: Some(Content::Code(code)), ..Entry::default() };
        (blake3::hash(&number.to_le_bytes()), entry)
    }

    #[test]
    fn any_flipped_bit_cut_or_wrong_key_is_caught() {
        let (key, entry) = sample(1, 16);
        let sealed = entry.seal(&key);
        assert_eq!(Entry::unseal(&key, sealed.clone().into()), Some(entry));
        assert_eq!(Entry::unseal(&sample(2, 0).0, sealed.clone().into()), None);
        for bit in 0..sealed.len() * 8 {
            let mut flipped = sealed.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Entry::unseal(&key, flipped.into()), None);
            assert_eq!(Entry::unseal(&key, sealed[..bit / 8].to_vec().into()), None);
        }
    }
}
