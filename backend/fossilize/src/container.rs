//! The bytes around the entries: the file's header, and each entry's header, checksum and packing.

use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use wavesmith_core::Error;

use crate::{Hash, Id, MAX_ENTRY_BYTES, Tag};

/// The last byte is the version that [`crate::Writer`] writes.
pub const FILE_HEADER: &[u8; 16] = b"\x81FOSSILIZEDB\0\0\0\x06";
const VERSIONS: [u8; 2] = [5, 6];

/// 24 hex digits of tag, 16 of hash, and four little-endian words.
pub const ENTRY_HEADER_BYTES: usize = 56;

const STORED: u32 = 1;
const DEFLATED: u32 = 2;

/// Whether a file starts as an archive of any version does.
pub fn has_signature(file: &[u8]) -> bool {
    file.starts_with(&FILE_HEADER[..12])
}

pub fn check_file_header(header: &[u8]) -> Result<(), Error> {
    match header.strip_prefix(&FILE_HEADER[..15]) {
        Some([version]) if VERSIONS.contains(version) => Ok(()),
        Some([version]) => Err(Error::unsupported(format!(
            "the archive has format version {version}; versions 5 and 6 are known"
        ))),
        _ => Err(Error::invalid("not a Fossilize archive")),
    }
}

/// How one entry's payload is stored.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    pub stored_bytes: u32,
    method: u32,
    /// Of the stored bytes. Zero means that none was recorded.
    crc: u32,
    unpacked_bytes: u32,
}

impl Packing {
    /// Returns `None` for what is no header, and no ID for a kind of entry newer than this code.
    pub fn read(header: &[u8; ENTRY_HEADER_BYTES]) -> Option<(Option<Id>, Self)> {
        let (name, words) = header.split_at(40);
        let name = str::from_utf8(name).ok().filter(|_| name.iter().all(u8::is_ascii_hexdigit))?;
        let tag = u64::from_str_radix(&name[..24], 16).ok().and_then(Tag::from_number);
        let hash: Hash = name[24..].parse().ok()?;
        let word = |index: usize| u32::from_le_bytes(words.as_chunks().0[index]);
        let [stored_bytes, method, crc, unpacked_bytes] = std::array::from_fn(word);
        Some((tag.map(|tag| Id { tag, hash }), Self { stored_bytes, method, crc, unpacked_bytes }))
    }

    pub fn write(self, id: Id, out: &mut Vec<u8>) {
        out.extend(format!("{:024x}{}", id.tag as u32, id.hash).bytes());
        let words = [self.stored_bytes, self.method, self.crc, self.unpacked_bytes];
        out.extend(words.into_iter().flat_map(u32::to_le_bytes));
    }

    pub fn pack(payload: &[u8]) -> (Self, Vec<u8>) {
        let stored = miniz_oxide::deflate::compress_to_vec_zlib(payload, 6);
        let size = |bytes: &[u8]| u32::try_from(bytes.len()).expect("an entry is under 4 GiB");
        let (stored_bytes, unpacked_bytes) = (size(&stored), size(payload));
        let crc = crc32fast::hash(&stored);
        (Self { stored_bytes, method: DEFLATED, crc, unpacked_bytes }, stored)
    }

    /// The most memory that the entry takes in either form, unless that is past the limit.
    pub fn size(self) -> Result<usize, Error> {
        match self.stored_bytes.max(self.unpacked_bytes) as usize {
            size @ ..=MAX_ENTRY_BYTES => Ok(size),
            size => Err(Error::too_large(format!(
                "the entry has {size} bytes; the limit is {MAX_ENTRY_BYTES}"
            ))),
        }
    }

    pub fn verify(self, stored: &[u8]) -> Result<(), Error> {
        if self.crc != 0 && crc32fast::hash(stored) != self.crc {
            return Err(Error::invalid("the checksum does not match"));
        }
        Ok(())
    }

    pub fn unpack(self, stored: Vec<u8>) -> Result<Vec<u8>, Error> {
        let size = self.unpacked_bytes as usize;
        match self.method {
            STORED => Ok(stored),
            DEFLATED => decompress_to_vec_zlib_with_limit(&stored, size)
                .ok()
                .filter(|payload| payload.len() == size)
                .ok_or_else(|| {
                    Error::invalid(format!("the entry does not unpack to its stated {size} bytes"))
                }),
            other => Err(Error::unsupported(format!("compression method {other} is unknown"))),
        }
    }
}
