//! Binaries as cache entries.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use wavesmith_core::Error;
use wavesmith_proto::v1::{Application, Backend, Origin, PipelineAnswer, StoredPipeline};
use wavesmith_proto::{Digest, pipeline_digest};

use super::index::Indexes;
use crate::access::Tenant;
use crate::cache::{Cache, Content, Entry, Identity};

pub struct Store {
    pub cache: Arc<Cache>,
    pub indexes: Arc<Indexes>,
}

pub fn identity(tenant: &Tenant, digest: Digest, build: String) -> Identity {
    Identity {
        tenant: tenant.name.clone(),
        shader_digest: Bytes::copy_from_slice(digest.as_bytes()),
        backend: Backend::Driver.into(),
        build,
        ..Identity::default()
    }
}

/// The global key serves as the build, so an operator can count and purge by it.
fn build_of(global_key: &[u8]) -> String {
    format!("driver-{}", hex::encode(global_key))
}

fn binaries_identity(tenant: &Tenant, global_key: &[u8], pipeline_key: &[u8]) -> Identity {
    identity(tenant, pipeline_digest(global_key, pipeline_key), build_of(global_key))
}

pub fn index_identity(tenant: &Tenant, global_key: &[u8], application: &Application) -> Identity {
    identity(tenant, application.digest(), build_of(global_key))
}

impl Store {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self { indexes: Arc::new(Indexes::new(cache.clone())), cache }
    }

    /// One answer for each key.
    pub async fn get(
        &self,
        tenant: &Tenant,
        global_key: &[u8],
        keys: &[Bytes],
    ) -> Vec<PipelineAnswer> {
        let keys: Vec<_> =
            keys.iter().map(|key| binaries_identity(tenant, global_key, key).key()).collect();
        let in_memory = |key| Some((self.cache.in_memory(key)?, Origin::Memory));
        let mut found: Vec<_> = keys.iter().map(in_memory).collect();
        let missing = keys.iter().zip(&mut found).filter(|(_, slot)| slot.is_none());
        let (missing, slots): (Vec<_>, Vec<_>) = missing.map(|(key, slot)| (*key, slot)).unzip();
        if !missing.is_empty() {
            for (slot, entry) in
                slots.into_iter().zip(self.cache.beyond_memory(&missing, true).await)
            {
                *slot = entry;
            }
        }
        let answer = |found: &Option<(Arc<Entry>, Origin)>| match found
            .as_ref()
            .map(|(e, o)| (&e.content, *o))
        {
            Some((Some(Content::Pipeline(pipeline)), origin)) => {
                PipelineAnswer { pipeline: Some(pipeline.clone()), origin: origin.into() }
            }
            _ => PipelineAnswer { pipeline: None, origin: Origin::Miss.into() },
        };
        found.iter().map(answer).collect()
    }

    pub async fn put(&self, tenant: &Tenant, pipeline: &StoredPipeline) -> Result<(), Error> {
        if !tenant.may_store(pipeline.encoded_len()) {
            return Err(Error::unavailable("past the tenant's limit of bytes stored per hour"));
        }
        let identity = binaries_identity(tenant, &pipeline.global_key, &pipeline.pipeline_key);
        // A copy, since slices of a request would keep a larger buffer alive in the cache.
        let copy = StoredPipeline::decode(Bytes::from(pipeline.encode_to_vec()))
            .map_err(Error::internal)?;
        let (key, entry) =
            (identity.key(), Arc::new(Entry::new(identity, Content::Pipeline(copy))));
        self.cache.keep_in_memory(key, entry.clone());
        self.cache.persist(key, entry, true).await;
        Ok(())
    }

    /// Has `application` prefetch the pipeline from now on.
    pub fn list(&self, tenant: &Tenant, pipeline: &StoredPipeline, application: &Application) {
        let list = index_identity(tenant, &pipeline.global_key, application);
        self.indexes.add(list, &pipeline.pipeline_key);
    }
}
