//! Shader modules, whose words are stored seven bits to a byte, or as base64 by old recorders.

use serde_json::Value;
use wavesmith_core::Error;

use crate::{Archive, Hash, Id, MAX_ENTRY_BYTES, Tag, bytes_of};

const MORE: u8 = 0x80;

impl Archive {
    /// A shader module's words.
    pub fn spirv(&self, hash: Hash) -> Result<Vec<u32>, Error> {
        let id = Id { tag: Tag::ShaderModule, hash };
        let (state, data) = self.state_and_data(id)?;
        words_of(&state, &data).map_err(|error| id.blame(error))
    }
}

fn words_of(state: &Value, data: &[u8]) -> Result<Vec<u32>, Error> {
    let number = |name: &str| {
        let number = state[name].as_u64().and_then(|number| usize::try_from(number).ok());
        number.ok_or_else(|| Error::invalid(format!("{name} is missing")))
    };
    let size = number("codeSize")?;
    if size > MAX_ENTRY_BYTES {
        return Err(Error::too_large(format!(
            "the code has {size} bytes; the limit is {MAX_ENTRY_BYTES}"
        )));
    }
    let words = match state.get("code") {
        Some(code) => {
            bytes_of(code)?.as_chunks().0.iter().map(|b| u32::from_le_bytes(*b)).collect()
        }
        None => {
            let (offset, length) = (number("varintOffset")?, number("varintSize")?);
            let coded = data.get(offset..).and_then(|rest| rest.get(..length));
            let words = coded.and_then(|coded| decode(coded, size / 4));
            words.ok_or_else(|| Error::invalid("the code is damaged"))?
        }
    };
    if words.len() * 4 != size {
        return Err(Error::invalid(format!("the code does not have its stated {size} bytes")));
    }
    Ok(words)
}

fn decode(coded: &[u8], most_words: usize) -> Option<Vec<u32>> {
    let mut words = Vec::with_capacity(most_words.min(coded.len()));
    for group in coded.split_inclusive(|byte| byte & MORE == 0) {
        if group.len() > 5 || group.last()? & MORE != 0 || words.len() == most_words {
            return None;
        }
        let word = group.iter().rfold(0, |word, byte| word << 7 | u64::from(byte & !MORE));
        words.push(u32::try_from(word).ok()?);
    }
    Some(words)
}

pub fn encode(words: &[u32]) -> Vec<u8> {
    let mut coded = Vec::new();
    for mut word in words.iter().copied() {
        while word >= MORE.into() {
            coded.push(word as u8 | MORE);
            word >>= 7;
        }
        coded.push(word as u8);
    }
    coded
}
