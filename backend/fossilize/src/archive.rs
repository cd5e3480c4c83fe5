//! An archive's index, and its entries as JSON.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use wavesmith_core::Error;

use crate::container::{ENTRY_HEADER_BYTES, FILE_HEADER, Packing, check_file_header};
use crate::{Hash, Id, MAX_ENTRIES, MAX_JSON_BYTES, MAX_JSON_DEPTH, Tag};

/// A file up to this size is read whole, so that thousands of them hold no descriptors.
const SMALL_FILE_BYTES: u64 = 256 << 10;
/// The most that is read from a pipe, which has to be kept in memory.
const MAX_PIPE_BYTES: u64 = 1 << 30;

enum Source {
    File(File),
    Memory(Vec<u8>),
}

impl Source {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        match self {
            Self::File(file) => file.read_exact_at(buffer, offset),
            Self::Memory(bytes) => (&bytes[offset as usize..]).read_exact(buffer),
        }
        .map_err(unreadable)
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::invalid(format!("cannot read the archive: {error}"))
}

/// Opening reads only the entries' headers, so an archive may be larger than memory.
pub struct Archive {
    source: Source,
    /// Where each payload starts. Of two entries with one name, the first counts.
    entries: HashMap<Id, (u64, Packing)>,
    order: Vec<Id>,
    is_cut_off: bool,
    /// The applications that made each pipeline.
    pub(crate) makers: OnceLock<HashMap<Id, Vec<Hash>>>,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        if metadata.is_file() && metadata.len() > SMALL_FILE_BYTES {
            return Self::index(Source::File(file), metadata.len());
        }
        let mut bytes = Vec::new();
        if file.take(MAX_PIPE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64
            > MAX_PIPE_BYTES
        {
            return Err(Error::too_large(format!(
                "an archive from a pipe may have {MAX_PIPE_BYTES} bytes; use a file"
            )));
        }
        Self::from_bytes(bytes)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        let length = bytes.len() as u64;
        Self::index(Source::Memory(bytes), length)
    }

    fn index(source: Source, length: u64) -> Result<Self, Error> {
        let mut at = length.min(FILE_HEADER.len() as u64);
        let mut header = vec![0; at as usize];
        source.read(0, &mut header)?;
        check_file_header(&header)?;

        let (mut entries, mut order) = (HashMap::new(), Vec::new());
        while length - at >= ENTRY_HEADER_BYTES as u64 {
            let mut header = [0; ENTRY_HEADER_BYTES];
            source.read(at, &mut header)?;
            // After a power cut, a file may have its length but not its last blocks.
            if header == [0; ENTRY_HEADER_BYTES] {
                break;
            }
            let (id, packing) = Packing::read(&header)
                .ok_or_else(|| Error::invalid(format!("the entry at byte {at} is damaged")))?;
            let start = at + ENTRY_HEADER_BYTES as u64;
            if length - start < packing.stored_bytes.into() {
                break;
            }
            at = start + u64::from(packing.stored_bytes);
            if let Some(id) = id.filter(|id| !entries.contains_key(id)) {
                if order.len() == MAX_ENTRIES {
                    return Err(Error::too_large(format!(
                        "the archive is past the limit of {MAX_ENTRIES} entries"
                    )));
                }
                entries.insert(id, (start, packing));
                order.push(id);
            }
        }
        Ok(Self { source, entries, order, is_cut_off: at < length, makers: OnceLock::new() })
    }

    /// Whether the last entry is incomplete, as when the recorded program was killed. The entries
    /// before it are sound.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    /// The entries of one kind, in file order.
    pub fn ids(&self, tag: Tag) -> impl Iterator<Item = Id> {
        self.order.iter().copied().filter(move |id| id.tag == tag)
    }

    /// The pipelines of every kind, in file order.
    pub fn pipelines(&self) -> impl Iterator<Item = Id> {
        self.order.iter().copied().filter(|id| id.tag.is_pipeline())
    }

    pub fn contains(&self, id: Id) -> bool {
        self.entries.contains_key(&id)
    }

    /// An object's create info. See [`Self::is_render_pass2`] and [`Self::spirv`] as well.
    pub fn state(&self, id: Id) -> Result<Value, Error> {
        Ok(self.state_and_data(id)?.0)
    }

    /// Whether a render pass's state is a `VkRenderPassCreateInfo2`.
    pub fn is_render_pass2(&self, hash: Hash) -> Result<bool, Error> {
        Ok(self.document(Id { tag: Tag::RenderPass, hash })?.0.get(RENDER_PASSES_2).is_some())
    }

    pub(crate) fn state_and_data(&self, id: Id) -> Result<(Value, Vec<u8>), Error> {
        let (mut document, data) = self.document(id)?;
        let is_second = id.tag == Tag::RenderPass && document.get(RENDER_PASSES_2).is_some();
        let section = document.get_mut(if is_second { RENDER_PASSES_2 } else { id.tag.section() });
        match section.and_then(|section| section.get_mut(id.hash.to_string())) {
            Some(state) if state.is_object() => Ok((state.take(), data)),
            _ => Err(id.blame(Error::invalid("the entry does not describe it"))),
        }
    }

    /// An entry's JSON, and the data that follows it after a zero byte.
    pub(crate) fn document(&self, id: Id) -> Result<(Value, Vec<u8>), Error> {
        let (packing, stored) = self.stored(id)?;
        packing.unpack(stored).and_then(parse_payload).map_err(|error| id.blame(error))
    }

    /// An entry as it lies in the file, checked against its checksum.
    pub(crate) fn stored(&self, id: Id) -> Result<(Packing, Vec<u8>), Error> {
        self.size(id)?;
        let (offset, packing) = self.entries[&id];
        let mut stored = vec![0; packing.stored_bytes as usize];
        self.source.read(offset, &mut stored)?;
        packing.verify(&stored).map_err(|error| id.blame(error))?;
        Ok((packing, stored))
    }

    pub(crate) fn size(&self, id: Id) -> Result<usize, Error> {
        let (_, packing) = self
            .entries
            .get(&id)
            .ok_or_else(|| Error::invalid(format!("{id} is not in the archive")))?;
        packing.size().map_err(|error| id.blame(error))
    }
}

pub(crate) const RENDER_PASSES_2: &str = "renderPasses2";

fn parse_payload(mut payload: Vec<u8>) -> Result<(Value, Vec<u8>), Error> {
    let end = payload.iter().position(|&byte| byte == 0).unwrap_or(payload.len());
    if end > MAX_JSON_BYTES {
        return Err(Error::too_large(format!(
            "the entry has {end} bytes of JSON; the limit is {MAX_JSON_BYTES}"
        )));
    }
    // The recorder copies names byte for byte, whatever their encoding.
    let document = serde_json::from_str(&String::from_utf8_lossy(&payload[..end]));
    let document = document.map_err(|error| match error.to_string() {
        text if text.starts_with("recursion limit") => {
            Error::too_large(format!("the JSON nests deeper than the limit of {MAX_JSON_DEPTH}"))
        }
        text => Error::invalid(format!("bad JSON: {text}")),
    })?;
    payload.drain(..payload.len().min(end + 1));
    Ok((document, payload))
}

/// Decodes a member that holds bytes, such as a specialisation's `data`.
pub fn bytes_of(json: &Value) -> Result<Vec<u8>, Error> {
    let text = json.as_str().ok_or_else(|| Error::invalid(format!("{json} is not base64 text")))?;
    BASE64_STANDARD.decode(text).map_err(|error| Error::invalid(format!("bad base64: {error}")))
}
