//! A shader as the cache knows it: its keys, and the reply that stored code makes for it.

use std::sync::Arc;

use bytes::Bytes;
use wavesmith_core::{Error, RelocationTarget, Values, elf};
use wavesmith_proto::v1::{CodeObject, CompileResponse, Layout, Origin};
use wavesmith_proto::{Digest, DigestBuilder};

use super::Backend;
use crate::cache::{Content, Entry, Key};

pub struct Shader {
    pub digest: Digest,
    pub backend: Arc<Backend>,
    layout: Layout,
    /// The layout values that the compiler is known to need. Empty until an entry names them.
    pub values: Values,
}

impl Shader {
    pub fn new(
        digest: Digest,
        backend: Arc<Backend>,
        layout: Option<Layout>,
    ) -> Result<Self, Error> {
        let layout = layout.unwrap_or_default();
        layout.check()?;
        Ok(Self { digest, backend, layout, values: Values::new() })
    }

    /// The key to ask for next.
    pub fn key(&self) -> Key {
        self.key_with(&self.values)
    }

    fn key_with(&self, values: &Values) -> Key {
        let key = DigestBuilder::new("wavesmith key")
            .field(1, self.digest.as_bytes())
            .number(2, self.backend.kind as u32)
            .field(3, &self.backend.build);
        let add = |key: DigestBuilder, (name, value): (_, &u32)| {
            key.field(4, name).field(5, value.to_le_bytes())
        };
        values.iter().fold(key, add).finish()
    }

    /// Takes the entry under `key`, which is [`Shader::key`]. `None` means that the entry only named
    /// layout values, and that the code is under the new key.
    pub fn accept(
        &mut self,
        key: Key,
        entry: &Entry,
        origin: Origin,
    ) -> Result<Option<CompileResponse>, Error> {
        match &entry.content {
            Some(Content::Code(code)) => self.reply(key, code.clone(), origin).map(Some),
            Some(Content::Reads(reads)) if self.values.is_empty() && !reads.names.is_empty() => {
                self.values = self.layout.values_of(&reads.names)?;
                Ok(None)
            }
            _ => Err(Error::internal("the compiler asked for layout values twice")),
        }
    }

    fn reply(
        &self,
        mut key: Key,
        mut code: CodeObject,
        origin: Origin,
    ) -> Result<CompileResponse, Error> {
        if let Some((built_in, asked)) = code.address32_hi.zip(self.layout.address32_hi)
            && built_in != asked
        {
            return Err(Error::invalid(format!(
                "the high half of 32-bit addresses is {built_in:#x} in the IR but {asked:#x} in the request"
            )));
        }
        // Relocatable code reads more than was built into it.
        if code.reads.len() > self.values.len() {
            let values = self.layout.values_of(&code.reads)?;
            patch(&mut code, &values)?;
            key = self.key_with(&values);
        }
        Ok(CompileResponse {
            code: Some(code),
            key: Bytes::copy_from_slice(key.as_bytes()),
            shader_digest: Bytes::copy_from_slice(self.digest.as_bytes()),
            origin: origin.into(),
            backend: self.backend.kind.into(),
            compile_us: 0,
        })
    }
}

fn patch(code: &mut CodeObject, values: &Values) -> Result<(), Error> {
    let mut file = code.elf.to_vec();
    elf::resolve(&mut file, |relocation| {
        let value = values.get(&relocation.symbol)?;
        (relocation.target == RelocationTarget::External).then_some(u64::from(*value))
    })?;
    code.relocations.retain(|each| each.target.is_some() || !values.contains_key(&each.symbol));
    code.set_elf(file);
    Ok(())
}
