//! What is stored under a key, and its bytes at rest.
//!
//! A stored entry is `WSMC`, the format version in 32 bits, a BLAKE3 checksum of the key and the
//! rest, and then [`Entry`] as protobuf. The checksum takes in the key, so a file under the wrong
//! name is as damaged as one with a flipped bit.

use bytes::Bytes;
use prost::Message;
use wavesmith_proto::Digest;
use wavesmith_proto::v1::CodeObject;

pub type Key = Digest;

pub const FORMAT_VERSION: u32 = 1;
const MAGIC: &[u8; 4] = b"WSMC";
const HEADER_SIZE: usize = 8 + blake3::OUT_LEN;

#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(oneof = "Content", tags = "1, 2")]
    pub content: Option<Content>,
    #[prost(bytes = "bytes", tag = "3")]
    pub shader_digest: Bytes,
    /// The build of the compiler that made it.
    #[prost(string, tag = "4")]
    pub build: String,
    /// Seconds since 1970.
    #[prost(uint64, tag = "5")]
    pub created: u64,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Content {
    #[prost(message, tag = "1")]
    Code(CodeObject),
    /// The code is under another key, which takes in these layout values.
    #[prost(message, tag = "2")]
    Reads(Reads),
}

#[derive(Clone, PartialEq, Message)]
pub struct Reads {
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
}

impl Entry {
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
