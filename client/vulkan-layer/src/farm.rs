//! The service, as one device sees it: binaries fetched ahead or on demand, and those sent back.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Condvar, Mutex, RwLock};
use wavesmith_client::v1::{
    Application, PipelineAnswer, PipelineBinary, PrefetchPipelinesRequest, StoredPipeline,
};
use wavesmith_client::{Config, Error};
use wavesmith_embedded::report::{PIPELINES, Reporter, say};
use wavesmith_embedded::{Service, config_for, is_switched_on, parsed_variable, timeout_from_env};
use wavesmith_vulkan::{Binary, Key};

use crate::create::{Found, Place, Source};
use crate::thread;

/// A lookup compiles nothing, and a frame may be waiting for it.
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(250);
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_PREFETCH_MIB: usize = 256;
/// A lookup costs a tenth of a compile, so after this many misses in a row it no longer pays to wait.
const MISSES_TO_STOP_WAITING: usize = 16;
/// How long keys that nobody waits for are gathered for one lookup.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const MOST_UNCHECKED_KEYS: usize = 256;
/// Contributions past this are dropped.
const MOST_WAITING_BYTES: usize = 64 << 20;
/// How long the device's destruction waits for contributions.
const FAREWELL: Duration = Duration::from_secs(2);

/// What all devices of the process share.
struct Settings {
    lookups: Service,
    /// A connection of its own, so that no lookup queues behind a page of binaries.
    background: Service,
    prefetch_bytes: usize,
    contributes: bool,
    reporter: Reporter,
}

static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(|| {
    Settings::from_env()
        .inspect_err(|error| say(format_args!("the Vulkan layer is off: {error}")))
        .ok()
});

pub fn is_configured() -> bool {
    SETTINGS.is_some()
}

impl Settings {
    fn from_env() -> Result<Self, Error> {
        let config = config_for(None)?;
        let timeout = timeout_from_env()?.unwrap_or(LOOKUP_TIMEOUT);
        let prefetch_mib = parsed_variable("WAVESMITH_PREFETCH_MIB", "a number")?;
        Ok(Self {
            // One retry replaces an idle connection at once. Any more would sleep first.
            lookups: Service::new(Config { timeout, retries: 1, ..config.clone() })?,
            background: Service::new(Config { timeout: BACKGROUND_TIMEOUT, ..config })?,
            prefetch_bytes: prefetch_mib.unwrap_or(DEFAULT_PREFETCH_MIB).saturating_mul(1 << 20),
            contributes: is_switched_on("WAVESMITH_CONTRIBUTE")?,
            reporter: Reporter::from_env(PIPELINES),
        })
    }
}

pub struct Farm(Arc<Shared>);

struct Shared {
    settings: &'static Settings,
    global_key: Bytes,
    application: Application,
    prefetched: RwLock<HashMap<Key, Arc<StoredPipeline>>>,
    /// Whether the prefetch reached its last page. Only others' pipelines are then left to find.
    has_whole_list: AtomicBool,
    misses_in_a_row: AtomicUsize,
    /// The keys to look up behind their compiles, while a thread is there to do so.
    unchecked: Mutex<Option<Vec<Bytes>>>,
    /// As of the last lookup.
    service_accepts: AtomicBool,
    outbox: Mutex<Outbox>,
    outbox_emptied: Condvar,
}

#[derive(Default)]
struct Outbox {
    waiting: VecDeque<StoredPipeline>,
    bytes: usize,
    is_sending: bool,
}

fn bytes_of(key: &Key) -> Bytes {
    Bytes::copy_from_slice(key.as_bytes())
}

impl Farm {
    /// Starts the prefetch.
    pub fn open(global_key: Key, application: Application) -> Option<Self> {
        let shared = Arc::new(Shared {
            settings: SETTINGS.as_ref()?,
            global_key: bytes_of(&global_key),
            application,
            prefetched: RwLock::default(),
            has_whole_list: AtomicBool::new(false),
            misses_in_a_row: AtomicUsize::new(0),
            unchecked: Mutex::default(),
            service_accepts: AtomicBool::new(false),
            outbox: Mutex::default(),
            outbox_emptied: Condvar::new(),
        });
        let weak = Arc::downgrade(&shared);
        thread::spawn(move || prefetch(&weak));
        Some(Self(shared))
    }

    /// A hit among them makes the layer wait for its lookups again.
    fn check_later(&self, keys: Vec<Bytes>) {
        let (mut unchecked, weak) = (self.0.unchecked.lock(), Arc::downgrade(&self.0));
        if unchecked.is_some() || thread::spawn(move || check_behind_compiles(&weak)) {
            let unchecked = unchecked.get_or_insert_default();
            unchecked.extend(keys);
            unchecked.truncate(MOST_UNCHECKED_KEYS);
        }
    }
}

/// Stops at the last page, at the memory limit, at a failure, or when the device is gone. Lookups
/// cover whatever it has not fetched.
fn prefetch(device: &Weak<Shared>) {
    let (mut page_token, mut bytes) = (Bytes::new(), 0);
    while let Some(shared) =
        device.upgrade().filter(|shared| bytes < shared.settings.prefetch_bytes)
    {
        let (global_key, application) =
            (shared.global_key.clone(), Some(shared.application.clone()));
        let request = PrefetchPipelinesRequest { global_key, application, page_token };
        let page = shared
            .settings
            .background
            .call(async |client| client.prefetch_pipelines(request).await);
        let Ok(page) = page else { return };
        for pipeline in page.pipelines {
            bytes += pipeline.binary_bytes();
            shared
                .prefetched
                .write()
                .extend(Key::new(&pipeline.pipeline_key).zip(Some(Arc::new(pipeline))));
        }
        page_token = page.next_page_token;
        if page_token.is_empty() {
            shared.has_whole_list.store(true, Ordering::Relaxed);
            return;
        }
    }
}

/// Ends once a whole interval has brought no key, or the device is gone.
fn check_behind_compiles(device: &Weak<Shared>) {
    loop {
        std::thread::sleep(CHECK_INTERVAL);
        let Some(shared) = device.upgrade() else { return };
        let mut unchecked = shared.unchecked.lock();
        let Some(keys) = unchecked.take().filter(|keys| !keys.is_empty()) else { return };
        *unchecked = Some(Vec::new());
        drop(unchecked);
        let _ = shared.look_up(&shared.settings.background, &keys);
    }
}

impl Source for Farm {
    fn check_available(&self) -> Result<(), Error> {
        if self.0.prefetched.read().is_empty() {
            self.0.settings.lookups.check_pause()
        } else {
            Ok(())
        }
    }

    fn find(&self, keys: &[Key]) -> Vec<Found> {
        let prefetched = self.0.prefetched.read();
        let at_hand: Vec<_> = keys.iter().map(|key| prefetched.get(key).cloned()).collect();
        drop(prefetched);
        let missing = keys.iter().zip(&at_hand).filter(|(_, stored)| stored.is_none());
        let missing: Vec<_> = missing.map(|(key, _)| bytes_of(key)).collect();
        let answers = if missing.is_empty() {
            Ok(Vec::new())
        } else if self.0.expects_misses() {
            self.check_later(missing);
            Ok(Vec::new())
        } else {
            self.0.look_up(&self.0.settings.lookups, &missing)
        };
        let mut answers = answers.map(Vec::into_iter);
        let complete = |at_hand| match at_hand {
            Some(stored) => Ok((stored, Place::Prefetched)),
            None => {
                let answer =
                    answers.as_mut().map_err(|error| error.clone())?.next().unwrap_or_default();
                let place = Place::Service(answer.origin());
                let miss =
                    || Error::unavailable("the service has no binaries under this driver's keys");
                Ok((Arc::new(answer.pipeline.ok_or_else(miss)?), place))
            }
        };
        at_hand.into_iter().map(complete).collect()
    }

    fn wants_contributions(&self) -> bool {
        self.0.settings.contributes && self.0.service_accepts.load(Ordering::Relaxed)
    }

    fn contribute(&self, key: Key, binaries: Vec<Binary>) {
        let binaries = binaries
            .into_iter()
            .map(|b| PipelineBinary { key: bytes_of(&b.key), data: b.data.into() });
        let pipeline =
            StoredPipeline::new(self.0.global_key.clone(), bytes_of(&key), binaries.collect());
        let mut outbox = self.0.outbox.lock();
        if outbox.bytes + pipeline.binary_bytes() <= MOST_WAITING_BYTES {
            outbox.bytes += pipeline.binary_bytes();
            outbox.waiting.push_back(pipeline);
            let shared = self.0.clone();
            outbox.is_sending = outbox.is_sending || thread::spawn(move || shared.send_all());
        }
    }

    fn count(&self, outcome: Result<Place, &Error>) {
        let reporter = &self.0.settings.reporter;
        match outcome {
            Ok(Place::Prefetched) => reporter.served_from_prefetch(),
            Ok(Place::Service(origin)) => reporter.served(origin),
            Err(why) => reporter.left_to_driver(why),
        }
    }
}

impl Shared {
    /// A contributor always asks, since a wrong guess would cost it an upload as well.
    fn expects_misses(&self) -> bool {
        !self.settings.contributes
            && self.has_whole_list.load(Ordering::Relaxed)
            && self.misses_in_a_row.load(Ordering::Relaxed) >= MISSES_TO_STOP_WAITING
    }

    fn look_up(&self, service: &Service, keys: &[Bytes]) -> Result<Vec<PipelineAnswer>, Error> {
        let reply =
            service.call(async |client| client.lookup_pipelines(&self.global_key, keys).await);
        let accepts = reply.as_ref().is_ok_and(|reply| reply.accepts_contributions);
        self.service_accepts.store(accepts, Ordering::Relaxed);
        let answers = reply?.answers;
        if answers.iter().any(|answer| answer.pipeline.is_some()) {
            self.misses_in_a_row.store(0, Ordering::Relaxed);
        } else {
            self.misses_in_a_row.fetch_add(1, Ordering::Relaxed);
        }
        Ok(answers)
    }

    fn send_all(&self) {
        while let Some(pipeline) = self.next_to_send() {
            let application = self.application.clone();
            // One that is lost is compiled and offered again at a later start.
            let _ = self
                .settings
                .background
                .call(async |client| client.contribute_pipeline(pipeline, application).await);
        }
    }

    fn next_to_send(&self) -> Option<StoredPipeline> {
        let mut outbox = self.outbox.lock();
        let next = outbox.waiting.pop_front();
        outbox.bytes -= next.as_ref().map_or(0, StoredPipeline::binary_bytes);
        if next.is_none() {
            outbox.is_sending = false;
            self.outbox_emptied.notify_all();
        }
        next
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        self.0.outbox_emptied.wait_while_for(
            &mut self.0.outbox.lock(),
            |outbox| outbox.is_sending,
            FAREWELL,
        );
    }
}
