//! A recorded pipeline's way from the request to stored binaries.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use metrics::histogram;
use prost::Message;
use tracing::{instrument, warn};
use wavesmith_core::{Cause, Error};
use wavesmith_proto::v1::*;

use super::Pipelines;
use super::drivers::{Drivers, Target};
use super::store::{self, Store};
use crate::access::{Caller, Held, Tenant};
use crate::cache::{Content, Entry, Identity};
use crate::config::Right;
use crate::engine::{Compile, Obtained, hash_aside, record};
use crate::scheduler::Demand;
use crate::telemetry::COMPILE_SECONDS;

/// What one replay made.
#[derive(Clone, PartialEq, Message)]
pub struct Replayed {
    #[prost(message, repeated, tag = "1")]
    variants: Vec<Variant>,
}

#[derive(Clone, PartialEq, Message)]
struct Variant {
    /// Without its binaries once those are stored.
    #[prost(message, required, tag = "1")]
    pipeline: StoredPipeline,
    #[prost(message, repeated, tag = "2")]
    applications: Vec<Application>,
}

#[derive(Clone)]
struct Order {
    identity: Identity,
    target: Target,
    archive: Bytes,
    tenant: Arc<Tenant>,
    drivers: Arc<Drivers>,
    store: Option<Arc<Store>>,
}

impl Pipelines {
    #[instrument(name = "replay pipeline", skip_all)]
    pub async fn replay(
        &self,
        caller: &Caller,
        request: ReplayPipelineRequest,
    ) -> Result<ReplayPipelineResponse, Error> {
        let started = Instant::now();
        let result = self.resolve(caller, request).await;
        record(
            result.as_ref().map_or(Origin::Miss, |reply| reply.origin()),
            result.as_ref().err(),
            started,
        );
        if let Err(Error { cause: Cause::Internal, message, .. }) = &result {
            warn!(error = ?message, "a replay failed");
        }
        result
    }

    async fn resolve(
        &self,
        caller: &Caller,
        request: ReplayPipelineRequest,
    ) -> Result<ReplayPipelineResponse, Error> {
        let order = self.admit(caller, &request).await?;
        let mut held = Held::new(caller.tenant.clone());
        held.grow(order.archive.len())?;
        let (key, priority) = (order.identity.key(), request.priority());
        let mut obtained = if request.bypass_cache {
            order.clone().compile_alone(priority).await
        } else if let Some(entry) = self.store.cache.in_memory(&key) {
            Obtained::without_compile(Ok(entry), Origin::Memory)
        } else {
            self.flights.obtain(key, order.clone(), priority).await
        };
        let mut pipelines = self.binaries_of(&order, &obtained).await?;
        // The replay's entry may outlive the binaries that it names.
        if pipelines.is_none() && obtained.origin != Origin::Miss {
            obtained = order.clone().compile_alone(priority).await;
            pipelines = self.binaries_of(&order, &obtained).await?;
        }
        let mut pipelines =
            pipelines.ok_or_else(|| Error::too_large("the cache has no room for the binaries"))?;
        let binary_bytes = pipelines.iter().map(StoredPipeline::binary_bytes).sum::<usize>() as u64;
        if !request.return_binaries {
            pipelines.iter_mut().for_each(|pipeline| pipeline.binaries.clear());
        }
        Ok(ReplayPipelineResponse {
            pipelines,
            key: Bytes::copy_from_slice(key.as_bytes()),
            origin: obtained.origin.into(),
            compile_us: obtained.compile_time.as_micros() as u64,
            driver: order.target.driver.name,
            gpu: order.target.gpu,
            binary_bytes,
        })
    }

    async fn admit(
        &self,
        caller: &Caller,
        request: &ReplayPipelineRequest,
    ) -> Result<Order, Error> {
        // No `..`: a new field must not compile until someone decides whether it is in the key.
        let ReplayPipelineRequest {
            archive,
            gpu,
            driver,
            priority: _,
            bypass_cache,
            return_binaries: _,
        } = request;
        caller.require(Right::Compile)?;
        caller.tenant.admit_shader()?;
        let (size, limit) = (archive.len(), self.config.limits.source_size.as_u64());
        if size as u64 > limit {
            return Err(Error::too_large(format!(
                "the pipeline has {size} bytes; the limit is {limit}"
            )));
        }
        let target = self.drivers.choose(driver, gpu, &caller.tenant.name)?;
        let (hashed, gpu) = (request.clone(), target.gpu.clone());
        let digest = hash_aside(size, move || hashed.digest(&gpu)).await?;
        Ok(Order {
            identity: store::identity(&caller.tenant, digest, target.build()),
            target,
            archive: archive.clone(),
            tenant: caller.tenant.clone(),
            drivers: self.drivers.clone(),
            store: (!bypass_cache).then(|| self.store.clone()),
        })
    }

    /// All of a replay's binaries, or `None` if any has left the cache.
    async fn binaries_of(
        &self,
        order: &Order,
        obtained: &Obtained,
    ) -> Result<Option<Vec<StoredPipeline>>, Error> {
        let entry = obtained.entry.clone()?;
        let Some(Content::Replayed(Replayed { variants })) = &entry.content else {
            return Err(Error::internal("the cache holds no replay under this pipeline's key"));
        };
        let mut pipelines = Vec::new();
        for variant @ Variant { pipeline, .. } in variants {
            let Some(store) = &order.store else {
                pipelines.push(pipeline.clone());
                continue;
            };
            let key = std::slice::from_ref(&pipeline.pipeline_key);
            pipelines.extend(
                store.get(&order.tenant, &pipeline.global_key, key).await.remove(0).pipeline,
            );
            // The lists may have left the cache too.
            variant.list(store, &order.tenant);
        }
        Ok((pipelines.len() == variants.len()).then_some(pipelines))
    }
}

impl Variant {
    fn list(&self, store: &Store, tenant: &Tenant) {
        self.applications
            .iter()
            .for_each(|application| store.list(tenant, &self.pipeline, application));
    }
}

impl From<wavesmith_driver::Variant> for Variant {
    fn from(variant: wavesmith_driver::Variant) -> Self {
        let wavesmith_driver::Variant { global_key, pipeline_key, binaries, applications } =
            variant;
        let binaries =
            binaries.into_iter().map(|b| PipelineBinary { key: b.key.into(), data: b.data.into() });
        Self {
            pipeline: StoredPipeline::new(
                global_key.into(),
                pipeline_key.into(),
                binaries.collect(),
            ),
            applications: applications
                .into_iter()
                .map(|(name, engine)| Application { name, engine })
                .collect(),
        }
    }
}

impl Compile for Order {
    fn tenant(&self) -> &Arc<Tenant> {
        &self.tenant
    }

    fn is_worth_sharing(&self) -> bool {
        true
    }

    #[instrument(name = "queue and compile", skip_all, fields(backend = Backend::Driver.name(), gpu = self.target.gpu))]
    async fn compile(self, demand: Arc<Demand>) -> Obtained {
        let Self { identity, target, archive, tenant, drivers, store } = self;
        let (gpu, mut compile_time) = (target.gpu.clone(), Default::default());
        let entry = async {
            let replayed = drivers.run(target, archive, demand).await?;
            compile_time = replayed.elapsed;
            histogram!(COMPILE_SECONDS, "backend" => Backend::Driver.name(), "gpu" => gpu)
                .record(compile_time);
            let mut variants: Vec<_> = replayed.variants.into_iter().map(Variant::from).collect();
            for variant in &mut variants {
                variant
                    .pipeline
                    .verify()
                    .map_err(|error| Error::internal(format!("from the driver: {error}")))?;
                if let Some(store) = &store {
                    store.put(&tenant, &variant.pipeline).await?;
                    variant.list(store, &tenant);
                    variant.pipeline.binaries = Vec::new();
                }
            }
            Ok(Arc::new(Entry::new(identity, Content::Replayed(Replayed { variants }))))
        };
        Obtained { entry: entry.await, origin: Origin::Miss, compile_time }
    }
}
