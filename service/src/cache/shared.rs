//! The shared tier: one object for each entry, in an S3-compatible store.
//!
//! A store that fails or dawdles is left alone for a while, so it costs hits but hardly any time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use dashmap::DashMap;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use metrics::histogram;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tracing::{info, instrument, warn};
use wavesmith_core::Error;
use wavesmith_proto::MAX_MESSAGE_BYTES;
use wavesmith_proto::v1::Origin;

use super::entry::FORMAT_VERSION;
use super::{Entry, Key, Stored, count_fault};
use crate::config;
use crate::telemetry::SHARED_SECONDS;

const READ_TIME_LIMIT: Duration = Duration::from_millis(500);
const WRITE_TIME_LIMIT: Duration = Duration::from_secs(10);
const CALLS_AT_ONCE: usize = 32;
/// Writes past this many are dropped, which bounds the memory that a slow store can hold up.
const WRITES_WAITING: usize = 1024;
/// One slow read is ordinary. This many failures in a row are an outage.
const FAILURES_BEFORE_REST: u32 = 3;
const REST: Duration = Duration::from_secs(2);

pub struct Shared {
    store: Box<dyn ObjectStore>,
    prefix: Path,
    read_time_limit: Duration,
    /// After a patch, every player asks for the same keys at once.
    reads: DashMap<Key, Arc<OnceCell<Stored>>>,
    read_slots: Semaphore,
    write_slots: Semaphore,
    waiting_writes: Semaphore,
    /// Failures in a row, and when the store may next be tried.
    outage: Mutex<(u32, Instant)>,
}

impl Shared {
    pub fn open(config: &config::Shared) -> anyhow::Result<Self> {
        let retry = RetryConfig { max_retries: 1, ..RetryConfig::default() };
        let mut s3 = AmazonS3Builder::from_env().with_bucket_name(&config.bucket).with_retry(retry);
        // Without keys the library would ask the cloud's metadata address, wherever it runs.
        ensure!(
            config.platform_credentials
                || s3.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_some(),
            "the shared store needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or platform_credentials = true"
        );
        if let Some(endpoint) = &config.endpoint {
            let is_url =
                endpoint.parse::<axum::http::Uri>().is_ok_and(|uri| uri.scheme().is_some());
            ensure!(
                is_url,
                "the shared store's endpoint must be a URL, such as https://{endpoint}"
            );
            s3 = s3.with_endpoint(endpoint).with_allow_http(endpoint.starts_with("http://"));
        }
        if let Some(region) = &config.region {
            s3 = s3.with_region(region);
        }
        Ok(Self {
            store: Box::new(s3.build()?),
            prefix: Path::from(format!("{}/v{FORMAT_VERSION}", config.prefix)),
            read_time_limit: config.read_time_limit.unwrap_or(READ_TIME_LIMIT),
            reads: DashMap::new(),
            read_slots: Semaphore::new(CALLS_AT_ONCE),
            write_slots: Semaphore::new(CALLS_AT_ONCE),
            waiting_writes: Semaphore::new(WRITES_WAITING),
            outage: Mutex::new((0, Instant::now())),
        })
    }

    #[instrument(name = "shared read", skip_all)]
    pub async fn get(&self, key: &Key) -> Stored {
        let read = Read { shared: self, key, result: self.reads.entry(*key).or_default().clone() };
        let fetch = || self.call("read", &self.read_slots, self.read_time_limit, self.fetch(key));
        read.result.get_or_init(async || fetch().await.unwrap_or(Stored::Missing)).await.clone()
    }

    /// Returns whether it was stored.
    #[instrument(name = "shared write", skip_all)]
    pub async fn put(&self, key: &Key, entry: &Entry) -> bool {
        let Ok(_waiting) = self.waiting_writes.try_acquire() else {
            count_fault(Origin::Shared, "write");
            return false;
        };
        let store = self.store(key, entry);
        self.call("write", &self.write_slots, WRITE_TIME_LIMIT, store).await.is_some()
    }

    /// Unlike [`Shared::put`], tries even during an outage and tells of a failure.
    pub async fn store(&self, key: &Key, entry: &Entry) -> Result<(), Error> {
        self.store.put(&self.path(key), entry.seal(key).into()).await.map(drop).map_err(failed)
    }

    /// Returns whether it was there.
    pub async fn remove(&self, key: &Key) -> Result<bool, Error> {
        match self.store.head(&self.path(key)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            _ => self.store.delete(&self.path(key)).await.map(|()| true).map_err(failed),
        }
    }

    pub fn scan(self: Arc<Self>) -> BoxStream<'static, Result<(Key, Stored), Error>> {
        let objects = self.store.list(Some(&self.prefix)).map_err(failed);
        let keys = objects.try_filter_map(async |object| {
            Ok(object.location.filename().and_then(|name| Key::from_hex(name).ok()))
        });
        let read = move |key| {
            let shared = self.clone();
            async move { Ok((key, shared.fetch(&key).await?)) }
        };
        keys.map_ok(read).try_buffer_unordered(CALLS_AT_ONCE).boxed()
    }

    fn path(&self, key: &Key) -> Path {
        self.prefix.clone().join(key.to_hex().as_str())
    }

    /// Unlike [`Shared::get`], tries even during an outage and tells of a failure.
    pub async fn fetch(&self, key: &Key) -> Result<Stored, Error> {
        let object = match self.store.get(&self.path(key)).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(Stored::Missing),
            found => found.map_err(failed)?,
        };
        let fits = object.meta.size <= MAX_MESSAGE_BYTES as u64;
        let bytes = if fits { object.bytes().await.map_err(failed)? } else { Default::default() };
        // A copy, since the bytes may be a slice of a far larger network buffer.
        let stored = Stored::check(Origin::Shared, key, bytes.to_vec().into());
        if matches!(stored, Stored::Damaged) {
            let _ = self.store.delete(&self.path(key)).await;
        }
        Ok(stored)
    }

    async fn call<T>(
        &self,
        operation: &'static str,
        slots: &Semaphore,
        time_limit: Duration,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Option<T> {
        let _slot = slots.acquire().await;
        if !self.may_try() {
            count_fault(Origin::Shared, "skipped");
            return None;
        }
        let started = Instant::now();
        let result = tokio::time::timeout(time_limit, call).await;
        let result =
            result.unwrap_or_else(|_| Err(failed(format!("no answer within {time_limit:?}"))));
        histogram!(SHARED_SECONDS, "operation" => operation).record(started.elapsed());
        let (failures, next_try) = &mut *self.outage.lock();
        match &result {
            Ok(_) if std::mem::take(failures) >= FAILURES_BEFORE_REST => {
                info!("the shared store is back")
            }
            Ok(_) => {}
            Err(error) => {
                count_fault(Origin::Shared, operation);
                (*failures, *next_try) = (failures.saturating_add(1), Instant::now() + REST);
                if *failures == FAILURES_BEFORE_REST {
                    warn!(error = error.message, "serving without the shared store");
                }
            }
        }
        result.ok()
    }

    /// During an outage, lets one call through after each rest.
    fn may_try(&self) -> bool {
        let (failures, next_try) = &mut *self.outage.lock();
        let now = Instant::now();
        if *failures >= FAILURES_BEFORE_REST {
            if now < *next_try {
                return false;
            }
            *next_try = now + REST;
        }
        true
    }
}

/// One caller's share in a read. The first to finish or give up takes the read off the list.
struct Read<'a> {
    shared: &'a Shared,
    key: &'a Key,
    result: Arc<OnceCell<Stored>>,
}

impl Drop for Read<'_> {
    fn drop(&mut self) {
        self.shared.reads.remove_if(self.key, |_, listed| Arc::ptr_eq(listed, &self.result));
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("the shared store failed: {error}"))
}
