//! A driver's own pipeline binaries: replaying archives to make them, and handing them out.
//!
//! Three kinds of cache entry are involved, all within the caller's tenant. The binaries lie under
//! the driver's global key and pipeline key. A replay's entry names the binaries that it made, so
//! that an archive is not compiled twice. An application's entry lists what to prefetch.

mod drivers;
mod index;
mod replay;
mod rpc;
mod store;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use metrics::counter;
use tracing::instrument;
use wavesmith_core::Error;
use wavesmith_proto::check_driver_key;
use wavesmith_proto::v1::*;

pub use drivers::WORKER;
pub use index::Index;
pub use replay::Replayed;
pub use rpc::Handlers;

use crate::access::Caller;
use crate::cache::Cache;
use crate::config::{Config, Right};
use crate::engine::{Flights, LOOKUP_REPLY_BYTES, record};
use crate::telemetry::PIPELINE_TRANSFERS;
use drivers::Drivers;
use store::Store;

/// Keys that go to the slower tiers together.
const GROUP_SIZE: usize = 32;
/// The most keys that one page of a prefetch looks at.
const PAGE_KEYS: usize = 1024;

pub struct Pipelines {
    config: Config,
    store: Arc<Store>,
    flights: Arc<Flights>,
    drivers: Arc<Drivers>,
}

impl Pipelines {
    pub fn new(config: &Config, cache: Arc<Cache>, flights: Arc<Flights>) -> Self {
        let (store, drivers) = (Arc::new(Store::new(cache)), Arc::new(Drivers::new(config)));
        Self { config: config.clone(), store, flights, drivers }
    }

    pub fn drop_abandoned(&self) {
        self.drivers.drop_abandoned();
    }

    /// Writes out the applications' lists, which otherwise lag by a moment.
    pub async fn finish(&self) {
        self.store.indexes.finish().await;
    }

    #[instrument(name = "lookup pipelines", skip_all)]
    pub async fn lookup(
        &self,
        caller: &Caller,
        request: LookupPipelinesRequest,
    ) -> Result<LookupPipelinesResponse, Error> {
        let (started, LookupPipelinesRequest { global_key, pipeline_keys }) =
            (Instant::now(), request);
        let (count, limit) = (pipeline_keys.len(), self.config.limits.batch_size);
        if count > limit {
            return Err(Error::too_large(format!(
                "the batch has {count} keys; the limit is {limit}"
            )));
        }
        pipeline_keys.iter().try_for_each(|key| check_driver_key(key))?;
        admit_reader(caller, &global_key)?;
        let answers = self.answer_first(caller, &global_key, &pipeline_keys).await?;
        answers.iter().for_each(|answer| record(answer.origin(), None, started));
        let accepts_contributions = self.admit_contributor(caller).is_ok();
        Ok(LookupPipelinesResponse { answers, accepts_contributions })
    }

    #[instrument(name = "prefetch pipelines", skip_all)]
    pub async fn prefetch(
        &self,
        caller: &Caller,
        request: PrefetchPipelinesRequest,
    ) -> Result<PrefetchPipelinesResponse, Error> {
        let PrefetchPipelinesRequest { global_key, application, page_token } = request;
        admit_reader(caller, &global_key)?;
        let list =
            store::index_identity(&caller.tenant, &global_key, &application.unwrap_or_default());
        let keys = self.store.indexes.after(list, &page_token, PAGE_KEYS + 1).await;
        let page = &keys[..keys.len().min(PAGE_KEYS)];
        let answers = self.answer_first(caller, &global_key, page).await?;
        let last = keys[..answers.len()].last().filter(|_| answers.len() < keys.len());
        let next_page_token = last.cloned().unwrap_or_default();
        let pipelines: Vec<_> = answers.into_iter().filter_map(|answer| answer.pipeline).collect();
        counter!(PIPELINE_TRANSFERS, "kind" => "prefetched").increment(pipelines.len() as u64);
        Ok(PrefetchPipelinesResponse { pipelines, next_page_token })
    }

    #[instrument(name = "contribute pipeline", skip_all)]
    pub async fn contribute(
        &self,
        caller: &Caller,
        request: ContributePipelineRequest,
    ) -> Result<ContributePipelineResponse, Error> {
        self.admit_contributor(caller)?;
        caller.tenant.admit_shader()?;
        let pipeline = request.pipeline.unwrap_or_default();
        pipeline.verify()?;
        let key = std::slice::from_ref(&pipeline.pipeline_key);
        // What the farm compiled itself, or took first, is never replaced by a client's word.
        let is_new =
            self.store.get(&caller.tenant, &pipeline.global_key, key).await[0].pipeline.is_none();
        if is_new {
            self.store.put(&caller.tenant, &pipeline).await?;
            counter!(PIPELINE_TRANSFERS, "kind" => "contributed").increment(1);
        }
        self.store.list(&caller.tenant, &pipeline, &request.application.unwrap_or_default());
        Ok(ContributePipelineResponse { is_new })
    }

    fn admit_contributor(&self, caller: &Caller) -> Result<(), Error> {
        if !self.config.drivers.accept_contributions {
            return Err(Error::denied("this server accepts no contributions"));
        }
        caller.require(Right::Upload)
    }

    /// Answers as many keys as fit in a reply and in the tenant's rate.
    async fn answer_first(
        &self,
        caller: &Caller,
        global_key: &[u8],
        keys: &[Bytes],
    ) -> Result<Vec<PipelineAnswer>, Error> {
        let (mut answers, mut bytes) = (Vec::new(), 0);
        for group in keys.chunks(GROUP_SIZE) {
            let refusal =
                (0..group.len()).find_map(|at| Some((at, caller.tenant.admit_shader().err()?)));
            let admitted = &group[..refusal.as_ref().map_or(group.len(), |refusal| refusal.0)];
            for answer in self.store.get(&caller.tenant, global_key, admitted).await {
                bytes += answer.pipeline.as_ref().map_or(0, StoredPipeline::binary_bytes);
                if bytes > LOOKUP_REPLY_BYTES && !answers.is_empty() {
                    return Ok(answers);
                }
                answers.push(answer);
            }
            if let Some((_, error)) = refusal {
                return if answers.is_empty() { Err(error) } else { Ok(answers) };
            }
        }
        Ok(answers)
    }
}

fn admit_reader(caller: &Caller, global_key: &[u8]) -> Result<(), Error> {
    caller.require(Right::Lookup)?;
    check_driver_key(global_key)
}
