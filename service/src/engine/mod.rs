//! A request's way through the service: admit, key, memory, flight, reply.
//!
//! The RPC handlers and the in-process command line both come here, and nothing here knows which.

mod admin;
mod audit;
mod backend;
mod explain;
mod failures;
mod flight;
mod lookup;
mod order;
mod runners;
mod shader;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use metrics::{counter, gauge, histogram};
use tracing::{Span, debug, instrument, warn};
use wavesmith_core::{Cause, Error, Gpu, Options};
use wavesmith_proto::v1::{self, CompileRequest, CompileResponse, Origin};
use wavesmith_proto::{API_VERSION, MAX_LAYOUT_ENTRIES, is_spirv_source, shader_digest_from_hash};

use crate::access::{Access, Caller, Held};
use crate::cache::Cache;
use crate::config::{Config, Right};
use crate::pipelines::Pipelines;
use crate::telemetry::{BUILD, ERRORS, REQUEST_SECONDS, REQUESTS};
use audit::Audit;
use backend::Backend;
pub use flight::Flights;
pub use lookup::LOOKUP_REPLY_BYTES;
pub use order::{Compile, Obtained};
use order::{Input, Order};
pub use runners::note_restart;
use shader::Shader;

/// Hashing more than this would hold up the hits that share the thread.
const INLINE_HASH_BYTES: usize = 256 << 10;
/// The most text in a request's GPU name and features together.
const MAX_OPTION_BYTES: usize = 16 << 10;

pub struct Engine {
    pub access: Arc<Access>,
    pub pipelines: Pipelines,
    config: Config,
    cache: Arc<Cache>,
    flights: Arc<Flights>,
    audit: Audit,
    backends: [Arc<Backend>; 3],
}

impl Engine {
    /// With `stay_warm`, workers start now. Without it, only a miss starts one.
    pub fn start(config: Config, stay_warm: bool) -> anyhow::Result<Self> {
        let cache = Arc::new(Cache::open(&config)?);
        let flights = Arc::new(Flights::new(cache.clone()));
        let engine = Self {
            access: Arc::new(Access::new(&config)?),
            pipelines: Pipelines::new(&config, cache.clone(), flights.clone()),
            flights,
            audit: Audit::new(config.audit_share, cache.clone()),
            backends: Backend::start_all(&config, stay_warm)?,
            cache,
            config,
        };
        for backend in engine.backends() {
            gauge!(BUILD, "backend" => backend.kind.name(), "build" => backend.build.clone())
                .set(1);
        }
        Ok(engine)
    }

    fn backends(&self) -> impl Iterator<Item = &Arc<Backend>> {
        self.backends.iter()
    }

    /// See [`Backend::sandbox_gaps`].
    pub fn sandbox_gaps(&self) -> Result<Vec<String>, Error> {
        self.backends[0].sandbox_gaps(self.config.workers.limits())
    }

    /// Waits for running compiles and for their entries to be stored. Returns how many writes to
    /// the cache have failed since the start.
    pub async fn finish(&self) -> usize {
        self.backends[0].drop_abandoned();
        self.pipelines.drop_abandoned();
        self.flights.finish().await;
        self.pipelines.finish().await;
        self.cache.finish().await
    }

    #[instrument(skip_all, fields(cache))]
    pub async fn compile(
        &self,
        caller: &Caller,
        mut request: CompileRequest,
    ) -> Result<CompileResponse, Error> {
        let (started, label) = (Instant::now(), std::mem::take(&mut request.label));
        let label = &label[..label.floor_char_boundary(200)];
        let mut origin = Origin::Miss;
        let result = self.resolve(caller, request, &mut origin).await;
        record(origin, result.as_ref().err(), started);
        Span::current().record("cache", origin.name());
        match &result {
            Ok(reply) => debug!(?label, cache = origin.name(), reply.compile_us, "answered"),
            // Other messages may quote the shader, which stays out of the log.
            Err(error) if error.cause == Cause::Internal => {
                warn!(?label, error = ?error.message, "failed")
            }
            Err(error) => debug!(?label, cause = error.cause.name(), "failed"),
        }
        result
    }

    async fn resolve(
        &self,
        caller: &Caller,
        request: CompileRequest,
        origin: &mut Origin,
    ) -> Result<CompileResponse, Error> {
        caller.require(Right::Compile)?;
        caller.tenant.admit_shader()?;
        let (priority, bypass_cache) = (request.priority(), request.bypass_cache);
        let (mut shader, input) = self.admit(caller, request).await?;
        let mut held = Held::new(caller.tenant.clone());
        held.grow(input.source.len())?;
        let mut compile_time = Duration::ZERO;
        loop {
            let order = || Order {
                identity: shader.identity.clone(),
                input: input.clone(),
                spirv_layout: shader.spirv_layout(),
                is_afresh: bypass_cache,
                backend: shader.backend.clone(),
                tenant: caller.tenant.clone(),
            };
            let obtained = if bypass_cache {
                order().compile_alone(priority).await
            } else if let Some(entry) = self.cache.in_memory(&shader.key) {
                Obtained::without_compile(Ok(entry), Origin::Memory)
            } else {
                self.flights.obtain(shader.key, order(), priority).await
            };
            *origin = obtained.origin;
            compile_time += obtained.compile_time;
            let entry = obtained.entry?;
            if !matches!(origin, Origin::Miss | Origin::Joined) {
                self.audit.consider(shader.key, &entry, order);
            }
            if let Some(mut reply) = shader.accept(&entry, *origin)? {
                if *origin == Origin::Miss {
                    reply.compile_us = compile_time.as_micros() as u64;
                }
                return Ok(reply);
            }
        }
    }

    async fn admit(
        &self,
        caller: &Caller,
        request: CompileRequest,
    ) -> Result<(Shader, Input), Error> {
        // No `..`: a new field must not compile until someone decides whether it is in the key.
        let CompileRequest {
            source,
            options,
            layout,
            backend,
            shader_digest: stated_digest,
            priority: _,
            label: _,
            bypass_cache: _,
        } = request;
        let (size, limit) = (source.len() as u64, self.config.limits.source_size.as_u64());
        if size > limit {
            return Err(Error::too_large(format!(
                "the source has {size} bytes; the limit is {limit}"
            )));
        }
        let options = options.unwrap_or_default();
        if options.gpu.len() + options.features.iter().map(|f| f.len() + 1).sum::<usize>()
            > MAX_OPTION_BYTES
        {
            return Err(Error::too_large(format!(
                "the options are past the limit of {MAX_OPTION_BYTES} bytes"
            )));
        }
        let hashed = source.clone();
        let source_hash = hash_aside(source.len(), move || blake3::hash(&hashed)).await?;
        let digest = shader_digest_from_hash(&source_hash, &options);
        let options = Options::try_from(options)?;
        if !stated_digest.is_empty() && digest != *stated_digest {
            return Err(Error::unsupported(
                "the shader digest is not that of the source and the options that the server knows",
            ));
        }
        let [digest, source_hash] =
            [digest, source_hash].map(|hash| Bytes::copy_from_slice(hash.as_bytes()));
        let is_spirv = is_spirv_source(&source);
        let backend = self.backend(backend, is_spirv)?;
        let shader = Shader::new(&caller.tenant, digest, backend, layout, is_spirv)?;
        Ok((shader, Input { source, source_hash, options }))
    }

    fn backend(&self, number: i32, is_spirv: bool) -> Result<Arc<Backend>, Error> {
        use v1::Backend::{Driver, Fastest, Llvm, Native, Unspecified};
        let kind = match v1::Backend::try_from(number) {
            Ok(Unspecified | Fastest) if is_spirv => Ok(Native),
            Ok(Llvm) if is_spirv => Err("the llvm back end takes no SPIR-V; use native".to_owned()),
            Ok(Unspecified) => Ok(Llvm),
            Ok(Driver) => Err("the driver back end takes only Fossilize archives".to_owned()),
            Ok(kind) => Ok(kind),
            Err(_) => Err(format!("the server has no back end number {number}")),
        };
        let kind = kind.map_err(Error::unsupported)?;
        Ok(self.backends().find(|backend| backend.kind == kind).expect("each is started").clone())
    }

    pub fn capabilities(&self) -> v1::GetCapabilitiesResponse {
        let Config { limits, workers, .. } = &self.config;
        let describe = |gpu: Gpu| v1::Gpu {
            name: gpu.to_string(),
            aliases: gpu.aliases().iter().map(ToString::to_string).collect(),
            wave_sizes: gpu.wave_sizes().iter().map(|&size| size as u32).collect(),
        };
        v1::GetCapabilitiesResponse {
            server_version: env!("CARGO_PKG_VERSION").to_owned(),
            api_version: API_VERSION.to_owned(),
            gpus: Gpu::all().map(describe).collect(),
            builds: self
                .backends()
                .map(|b| v1::Build { backend: b.kind.into(), id: b.build.clone() })
                .collect(),
            limits: Some(v1::Limits {
                max_source_bytes: limits.source_size.as_u64(),
                max_batch_size: limits.batch_size as u32,
                lookup_reply_bytes: LOOKUP_REPLY_BYTES as u64,
                max_layout_entries: MAX_LAYOUT_ENTRIES as u32,
                compile_time_ms: workers.time_limit.as_millis() as u64,
                compile_memory_bytes: workers.memory_limit.as_u64(),
                queue_length: limits.queue_length as u32,
                workers: workers.count.get() as u32,
            }),
        }
    }
}

/// Runs `hash` on another thread if it has many `bytes` to read.
pub async fn hash_aside(
    bytes: usize,
    hash: impl FnOnce() -> blake3::Hash + Send + 'static,
) -> Result<blake3::Hash, Error> {
    if bytes <= INLINE_HASH_BYTES {
        return Ok(hash());
    }
    tokio::task::spawn_blocking(hash).await.map_err(Error::internal)
}

/// Counts one shader's answer.
pub fn record(origin: Origin, error: Option<&Error>, started: Instant) {
    counter!(REQUESTS, "cache" => origin.name()).increment(1);
    histogram!(REQUEST_SECONDS, "cache" => origin.name()).record(started.elapsed());
    if let Some(error) = error {
        counter!(ERRORS, "cause" => error.cause.name()).increment(1);
    }
}
