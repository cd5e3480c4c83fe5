//! A shader as the cache knows it: its keys, and the reply that stored code makes for it.

use std::sync::Arc;

use bytes::Bytes;
use wavesmith_core::{Error, RelocationTarget, Values, elf, pipeline};
use wavesmith_proto::v1::{CodeObject, CompileResponse, Layout, Origin};

use super::Backend;
use crate::access::Tenant;
use crate::cache::{Content, Entry, Identity, Key};

pub struct Shader {
    /// Has no layout values until an entry names those that the compiler needs.
    pub identity: Identity,
    /// The key to ask for next.
    pub key: Key,
    pub backend: Arc<Backend>,
    pub layout: Layout,
}

impl Shader {
    pub fn new(
        tenant: &Tenant,
        shader_digest: Bytes,
        backend: Arc<Backend>,
        layout: Option<Layout>,
        is_spirv: bool,
    ) -> Result<Self, Error> {
        let layout = layout.unwrap_or_default();
        layout.check()?;
        let identity = Identity {
            tenant: tenant.name.clone(),
            shader_digest,
            backend: backend.kind.into(),
            build: backend.build.clone(),
            values: Values::new(),
            layout_digest: if is_spirv {
                Bytes::copy_from_slice(layout.digest_for_spirv().as_bytes())
            } else {
                Bytes::new()
            },
        };
        Ok(Self { key: identity.key(), identity, backend, layout })
    }

    /// What a compiler of SPIR-V is to build in. `None` for LLVM IR.
    pub fn spirv_layout(&self) -> Option<pipeline::Layout> {
        (!self.identity.layout_digest.is_empty()).then(|| self.layout.for_spirv())
    }

    /// Takes the entry under the current key. `None` means that the entry only named layout values,
    /// and that the code is under the new key.
    pub fn accept(
        &mut self,
        entry: &Entry,
        origin: Origin,
    ) -> Result<Option<CompileResponse>, Error> {
        match &entry.content {
            Some(Content::Code(code)) => self.reply(code.clone(), entry.made_by, origin).map(Some),
            Some(Content::Reads(reads))
                if self.identity.values.is_empty() && !reads.names.is_empty() =>
            {
                self.identity.values = self.layout.values_of(&reads.names)?;
                self.key = self.identity.key();
                Ok(None)
            }
            _ => Err(Error::internal("the cache holds no code under this shader's key")),
        }
    }

    fn reply(
        &self,
        mut code: CodeObject,
        made_by: Option<i32>,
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
        if code.reads.len() > self.identity.values.len() {
            let values = self.layout.values_of(&code.reads)?;
            patch(&mut code, &values)?;
        }
        Ok(CompileResponse {
            code: Some(code),
            key: Bytes::copy_from_slice(self.key.as_bytes()),
            shader_digest: self.identity.shader_digest.clone(),
            origin: origin.into(),
            backend: made_by.unwrap_or(self.identity.backend),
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
