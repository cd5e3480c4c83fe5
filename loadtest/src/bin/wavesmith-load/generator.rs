//! Sends requests and records what becomes of each.
//!
//! In an open loop a request starts when it is due, however many are unanswered, and its latency
//! counts from then. So a stall shows in every request that it delays, as it does for players.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::bail;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio_util::task::TaskTracker;
use wavesmith_client::v1::compile_service_client::CompileServiceClient;
use wavesmith_client::v1::{CompileRequest, CompileResponse, Priority};
use wavesmith_client::{Client, Config, Error};

use crate::Args;
use crate::results::{Results, Sample};
use crate::shaders::Shaders;

/// Bounds the generator's memory. A request past it counts as failed.
const MOST_UNANSWERED: usize = 100_000;
/// The class of the requests that a server turned away with a hint of when to retry.
const SHED: &str = "shed";

#[derive(Clone, Copy)]
pub enum Manner {
    /// Looks the shader up, and sends its source on a miss.
    Player,
    /// Sends the source at farm priority.
    Farm,
    /// Sends the source once, and takes a refusal for an answer.
    NoRetry,
}

#[derive(Clone)]
pub struct Call {
    /// Its row in the table.
    pub class: &'static str,
    client: Client,
    manner: Manner,
    pub shader: u64,
}

impl Call {
    pub fn new(class: &'static str, client: &Client, manner: Manner) -> Self {
        Self { class, client: client.clone(), manner, shader: 0 }
    }

    pub fn of(&self, shader: u64) -> Self {
        Self { shader, ..self.clone() }
    }
}

pub struct Generator {
    pub runtime: Runtime,
    config: Config,
    shared: Arc<Shared>,
    tasks: TaskTracker,
}

struct Shared {
    shaders: Shaders,
    record: Mutex<Record>,
}

struct Record {
    started: Instant,
    samples: Vec<Sample>,
    code_by_module: HashMap<usize, blake3::Hash>,
    faults: BTreeMap<String, usize>,
}

impl Generator {
    pub fn new(args: &Args, config: Config, shaders: Shaders) -> anyhow::Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let record = Mutex::new(Record {
            started: Instant::now(),
            samples: Vec::new(),
            code_by_module: HashMap::new(),
            faults: BTreeMap::new(),
        });
        Ok(Self {
            runtime: runtime.worker_threads(args.threads.get()).enable_all().build()?,
            config,
            shared: Arc::new(Shared { shaders, record }),
            tasks: TaskTracker::new(),
        })
    }

    /// With a connection of its own.
    pub fn client(&self) -> anyhow::Result<Client> {
        let _inside = self.runtime.enter();
        Ok(Client::new(self.config.clone())?)
    }

    /// Compiles shaders off the record, starts the clock, and returns a client that is connected.
    pub fn warm(&self, shaders: impl Iterator<Item = u64>) -> anyhow::Result<Client> {
        let call = Call::new("", &self.client()?, Manner::Farm);
        self.runtime.block_on(call.client.capabilities())?;
        self.runtime.block_on(self.closed_loop(&call, 16, shaders));
        let mut record = self.shared.record.lock();
        if let Some(fault) = record.faults.keys().next() {
            bail!("cannot warm the cache: {fault}");
        }
        (record.samples, record.started) = (Vec::new(), Instant::now());
        Ok(call.client)
    }

    /// Since the clock started.
    pub fn now(&self) -> Duration {
        self.shared.record.lock().started.elapsed()
    }

    /// Starts each call at its time from now, and waits for the answers.
    pub fn open_loop(&self, calls: impl IntoIterator<Item = (Duration, Call)>) {
        let start = Instant::now();
        for (offset, call) in calls {
            // The runtime's own timer is too coarse: it ticks once a millisecond.
            let due = start + offset;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            if self.tasks.len() < MOST_UNANSWERED {
                self.tasks.spawn_on(self.shared.clone().send(call, due), self.runtime.handle());
            } else {
                self.shared.note(&call, due, Err(Error::unavailable("too many are unanswered")));
            }
        }
        self.tasks.close();
        self.runtime.block_on(self.tasks.wait());
    }

    /// Keeps `width` calls under way, as a batch job does.
    fn closed_loop<I: Iterator<Item = u64>>(
        &self,
        call: &Call,
        width: usize,
        shaders: I,
    ) -> impl Future<Output = ()> + use<I> {
        let (shared, call) = (self.shared.clone(), call.clone());
        let send = move |shader| shared.clone().send(call.of(shader), Instant::now());
        stream::iter(shaders).for_each_concurrent(width, send)
    }

    /// Runs a farm job on a thread and a connection of its own. It stands for another machine, so
    /// its hashing must neither hold up the players' requests nor take their turn on a core.
    pub fn farm_job(
        &self,
        class: &'static str,
        width: usize,
        shaders: impl Iterator<Item = u64> + Send + 'static,
    ) -> anyhow::Result<JoinHandle<()>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(async { Client::new(self.config.clone()) })?;
        let job = self.closed_loop(&Call::new(class, &client, Manner::Farm), width, shaders);
        Ok(std::thread::spawn(move || {
            let _ = rustix::process::nice(19);
            runtime.block_on(job);
        }))
    }

    /// Runs a closed loop for `length`, and returns its calls a second.
    pub fn peak_rate(
        &self,
        call: &Call,
        width: usize,
        shaders: impl Iterator<Item = u64> + Send + 'static,
        length: Duration,
    ) -> anyhow::Result<f64> {
        let answers = || self.shared.record.lock().samples.len();
        let (start, before) = (Instant::now(), answers());
        let shaders = shaders.take_while(move |_| start.elapsed() < length);
        self.runtime.block_on(self.runtime.spawn(self.closed_loop(call, width, shaders)))?;
        Ok((answers() - before) as f64 / start.elapsed().as_secs_f64())
    }

    pub fn results(&self) -> Results {
        let mut record = self.shared.record.lock();
        let faults = record.faults.iter().map(|(fault, count)| format!("{count} times: {fault}"));
        let faults = faults.collect();
        Results { samples: std::mem::take(&mut record.samples), faults, ..Results::default() }
    }
}

impl Shared {
    async fn send(self: Arc<Self>, call: Call, due: Instant) {
        let answer = self.ask(&call).await;
        self.note(&call, due, answer);
    }

    /// `None` if the request was shed.
    async fn ask(&self, call: &Call) -> Result<Option<CompileResponse>, Error> {
        let (client, request) = (&call.client, || self.shaders.request(call.shader));
        match call.manner {
            Manner::Player => {
                match client.lookup(&[self.shaders.query(call.shader)]).await?.remove(0)? {
                    None => client.upload(request()).await.map(Some),
                    hit => Ok(hit),
                }
            }
            Manner::Farm => {
                let request = CompileRequest { priority: Priority::Farm.into(), ..request() };
                client.upload(request).await.map(Some)
            }
            Manner::NoRetry => {
                let mut service = CompileServiceClient::new(client.channel());
                match service.compile(client.request(request(), None)).await {
                    Ok(reply) => Ok(Some(reply.into_inner())),
                    Err(status) if wavesmith_proto::retry_delay(&status).is_some() => Ok(None),
                    Err(status) => Err(client.explain(&status)),
                }
            }
        }
    }

    fn note(&self, call: &Call, due: Instant, answer: Result<Option<CompileResponse>, Error>) {
        let latency = due.elapsed();
        let record = &mut *self.record.lock();
        let due = due.saturating_duration_since(record.started);
        let mut sample = Sample { class: call.class, due, latency, ..Sample::default() };
        let fault = match answer {
            Ok(Some(reply)) => {
                (sample.origin, sample.compile_us) = (Some(reply.origin()), reply.compile_us);
                let elf = reply.code.unwrap_or_default().elf;
                sample.elf_bytes = elf.len();
                let (module, hash) = (self.shaders.module_of(call.shader), blake3::hash(&elf));
                let is_same = *record.code_by_module.entry(module).or_insert(hash) == hash;
                (!is_same).then(|| "a shader's code differs from an earlier reply".to_owned())
            }
            Ok(None) => {
                sample.class = SHED;
                None
            }
            Err(error) => Some(error.to_string().escape_debug().to_string()),
        };
        if let Some(fault) = fault {
            sample.has_failed = true;
            *record.faults.entry(fault).or_default() += 1;
        }
        record.samples.push(sample);
    }
}

/// The times of independent arrivals, `rate` a second on average.
pub fn arrivals(rate: f64, length: Duration) -> impl Iterator<Item = Duration> {
    let (mut random, mut time) = (fastrand::Rng::with_seed(2), Duration::ZERO);
    std::iter::from_fn(move || {
        time += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / rate);
        (time < length).then_some(time)
    })
}

/// Numbers below `count`, the nth about 1/n as often as the first.
pub fn skewed(count: u64) -> impl Iterator<Item = u64> {
    let mut random = fastrand::Rng::with_seed(3);
    std::iter::repeat_with(move || (((count + 1) as f64).powf(random.f64()) as u64).min(count) - 1)
}
