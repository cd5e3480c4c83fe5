//! One compile, from the queue to a cache entry.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tracing::instrument;
use wavesmith_core::pipeline::Layout;
use wavesmith_core::{Error, Options, Outcome};
use wavesmith_proto::v1::{self, Origin, Priority};

use super::Backend;
use super::runners::Work;
use crate::access::Tenant;
use crate::cache::{Content, Entry, Identity, Reads};
use crate::scheduler::Demand;

/// What a caller sent for a compiler to read.
#[derive(Clone)]
pub struct Input {
    pub source: Bytes,
    pub source_hash: Bytes,
    pub options: Options,
}

pub struct Order {
    pub identity: Identity,
    pub input: Input,
    pub spirv_layout: Option<Layout>,
    /// Takes no stage from an earlier pipeline.
    pub is_afresh: bool,
    pub backend: Arc<Backend>,
    pub tenant: Arc<Tenant>,
}

/// An entry or an error, and how it was come by.
#[derive(Clone)]
pub struct Obtained {
    pub entry: Result<Arc<Entry>, Error>,
    pub origin: Origin,
    pub compile_time: Duration,
}

impl Obtained {
    pub fn without_compile(entry: Result<Arc<Entry>, Error>, origin: Origin) -> Self {
        Self { entry, origin, compile_time: Duration::ZERO }
    }
}

/// Work that ends in a cache entry.
pub trait Compile: Send + Sized + 'static {
    fn tenant(&self) -> &Arc<Tenant>;

    /// Whether it takes longer than a read from the shared store.
    fn is_worth_sharing(&self) -> bool;

    /// A failure here refuses the request before the disk and the store are asked. That suits work
    /// which clients look up before they send it.
    fn check_room(&self, _: Priority) -> Result<(), Error> {
        Ok(())
    }

    fn compile(self, demand: Arc<Demand>) -> impl Future<Output = Obtained> + Send;

    /// For one caller, whom nobody can join.
    fn compile_alone(self, priority: Priority) -> impl Future<Output = Obtained> + Send {
        async move {
            let demand = Demand::new(self.tenant().clone());
            let _interest = demand.join(priority);
            self.compile(demand).await
        }
    }
}

impl Compile for Order {
    fn tenant(&self) -> &Arc<Tenant> {
        &self.tenant
    }

    fn is_worth_sharing(&self) -> bool {
        self.backend.is_worth_sharing
    }

    fn check_room(&self, priority: Priority) -> Result<(), Error> {
        self.backend.check_room(&self.tenant, priority.into(), self.input.source.len())
    }

    #[instrument(name = "queue and compile", skip_all, fields(backend = self.backend.kind.name(), gpu = self.input.options.gpu.name()))]
    async fn compile(self, demand: Arc<Demand>) -> Obtained {
        let Self { identity, input: Input { source, source_hash, options }, backend, .. } = self;
        let stored_options = Some(v1::Options::from(options.clone()));
        let (tenant, values) = (identity.tenant.clone(), identity.values.clone());
        let (spirv_layout, is_afresh) = (self.spirv_layout, self.is_afresh);
        let work = Work { tenant, source, options, values, spirv_layout, is_afresh };
        let (report, compiler) = match backend.run(work, demand).await {
            Ok(done) => done,
            Err(error) => return Obtained::without_compile(Err(error), Origin::Miss),
        };
        let entry = report.result.map(|outcome| {
            let content = match outcome {
                Outcome::Reads(names) => Content::Reads(Reads { names }),
                Outcome::Code(code) => Content::Code(code.into()),
            };
            // A slice of a request would keep the whole request alive in the cache.
            let identity =
                Identity { shader_digest: identity.shader_digest.to_vec().into(), ..identity };
            Arc::new(Entry {
                source_hash,
                options: stored_options,
                made_by: (compiler != backend.kind).then_some(compiler.into()),
                ..Entry::new(identity, content)
            })
        });
        Obtained { entry, origin: Origin::Miss, compile_time: report.elapsed }
    }
}
