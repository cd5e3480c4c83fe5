//! Gets the entry for a key that memory lacks, once however many callers want it.
//!
//! A flight is a task of the service and not of its first caller, so callers may come and go.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use dashmap::DashMap;
use metrics::histogram;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use wavesmith_core::{Error, Outcome};
use wavesmith_proto::Digest;
use wavesmith_proto::v1::{Origin, Priority};

use super::Backend;
use super::failures::Failures;
use crate::cache::{Cache, Content, Entry, Key, Reads};
use crate::scheduler::{Demand, Work};
use crate::telemetry::COMPILE_SECONDS;

/// What a flight ends with.
#[derive(Clone)]
pub struct Landing {
    pub entry: Result<Arc<Entry>, Error>,
    pub origin: Origin,
    pub compile_time: Duration,
}

impl Landing {
    pub fn without_compile(entry: Result<Arc<Entry>, Error>, origin: Origin) -> Self {
        Self { entry, origin, compile_time: Duration::ZERO }
    }
}

/// One compile, with what its entry will be labelled with.
pub struct Order {
    pub digest: Digest,
    pub backend: Arc<Backend>,
    pub work: Work,
}

#[derive(Clone)]
struct Flight {
    demand: Arc<Demand>,
    landing: watch::Receiver<Option<Landing>>,
}

pub struct Flights {
    cache: Arc<Cache>,
    under_way: DashMap<Key, Flight>,
    failures: Failures,
    tasks: TaskTracker,
}

impl Flights {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self {
            cache,
            under_way: DashMap::new(),
            failures: Failures::new(),
            tasks: TaskTracker::new(),
        }
    }

    pub async fn obtain(self: &Arc<Self>, key: Key, order: Order, priority: Priority) -> Landing {
        if let Some(error) = self.failures.refusal(&key) {
            return Landing::without_compile(Err(error), Origin::Memory);
        }
        let mut sender = None;
        let new_flight = || Flight {
            demand: Arc::default(),
            landing: sender.insert(watch::Sender::new(None)).subscribe(),
        };
        let mut flight = self.under_way.entry(key).or_insert_with(new_flight).clone();
        let _interest = flight.demand.join(priority);
        let is_first = sender.is_some();
        if let Some(sender) = sender {
            self.tasks.spawn(self.clone().fly(key, order, flight.demand, sender));
        }
        match flight
            .landing
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|landing| landing.clone())
        {
            Some(landing) if is_first || landing.origin != Origin::Miss => landing,
            Some(landing) => Landing::without_compile(landing.entry, Origin::Joined),
            None => {
                Landing::without_compile(Err(Error::internal("the compile was lost")), Origin::Miss)
            }
        }
    }

    /// Waits until every flight has landed and its entry is stored.
    pub async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn fly(
        self: Arc<Self>,
        key: Key,
        order: Order,
        demand: Arc<Demand>,
        sender: watch::Sender<Option<Landing>>,
    ) {
        let listing = Listing { flights: &self, key };
        let landing = match self.cache.beyond_memory(vec![key]).await.pop().flatten() {
            Some((entry, origin)) => Landing::without_compile(Ok(entry), origin),
            None => order.compile(demand).await,
        };
        match &landing.entry {
            Ok(entry) if landing.origin == Origin::Miss => {
                self.cache.keep_in_memory(key, entry.clone());
                sender.send_replace(Some(landing.clone()));
                // The reply does not wait for the write. The flight stays listed until it is done,
                // in case memory has no room for the entry.
                self.cache.persist(key, entry.clone()).await;
            }
            entry => {
                if let Err(error) = entry {
                    self.failures.record(key, error);
                }
                // A caller that retries at once must not join the failure that it just saw.
                drop(listing);
                sender.send_replace(Some(landing));
            }
        }
    }
}

/// Takes a flight off the list however its task ends.
struct Listing<'a> {
    flights: &'a Flights,
    key: Key,
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.flights.under_way.remove(&self.key);
    }
}

impl Order {
    pub async fn compile(self, demand: Arc<Demand>) -> Landing {
        let Self { digest, backend, work } = self;
        let gpu = work.options.gpu;
        let report = match backend.scheduler.run(work, demand).await {
            Ok(report) => report,
            Err(error) => return Landing::without_compile(Err(error), Origin::Miss),
        };
        let entry = report.result.map(|outcome| {
            let content = match outcome {
                Outcome::Reads(names) => Content::Reads(Reads { names }),
                Outcome::Code(code) => {
                    histogram!(COMPILE_SECONDS, "backend" => backend.kind.name(), "gpu" => gpu.name())
                        .record(report.elapsed);
                    Content::Code(code.into())
                }
            };
            Arc::new(Entry {
                content: Some(content),
                shader_digest: Bytes::copy_from_slice(digest.as_bytes()),
                build: backend.build.clone(),
                created: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            })
        });
        Landing { entry, origin: Origin::Miss, compile_time: report.elapsed }
    }
}
