//! Runs one back end's compiles on a fixed number of threads, the most urgent first.

mod demand;
mod kept;
mod priority;
mod queue;

use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Instant;

use metrics::{gauge, histogram};
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;
use wavesmith_core::Error;

pub use demand::{Demand, Urgency};
pub use kept::Kept;
pub use queue::Load;

use crate::access::Tenant;
use crate::telemetry::{QUEUE_WAIT_SECONDS, WORKERS, WORKERS_BUSY};
use queue::Queue;

/// Like the kernel's own figure, it is relative to the whole process.
static NICENESS: OnceLock<u8> = OnceLock::new();

/// Makes the compiles of every scheduler that starts from now on give way to hits.
pub fn give_way_to_hits(niceness: u8) {
    let _ = NICENESS.set(niceness);
}

/// The native compiler runs on these threads, and an overflow would end the whole service.
const STACK_BYTES: usize = 64 << 20;

/// What one of a scheduler's threads works with.
pub trait Runner: Send {
    type Work: Send;
    type Report: Send;

    /// The bytes that `work` holds while it is queued.
    fn size(work: &Self::Work) -> usize;

    /// Does whatever makes the next run start at once.
    fn warm_up(&mut self) {}

    fn run(&mut self, work: Self::Work) -> Self::Report;
}

struct Task<R: Runner> {
    work: R::Work,
    queued: Instant,
    reply: oneshot::Sender<R::Report>,
}

struct State<R: Runner> {
    queue: Queue<Task<R>>,
    is_closed: bool,
}

struct Shared<R: Runner> {
    state: Mutex<State<R>>,
    work_arrived: Condvar,
}

pub struct Scheduler<R: Runner> {
    shared: Arc<Shared<R>>,
    threads: Vec<JoinHandle<()>>,
}

impl<R: Runner> Scheduler<R> {
    /// With `stay_warm`, compilers start at once and restart between jobs. Without it, only work
    /// starts one.
    pub fn start(compilers: Vec<R>, stay_warm: bool) -> Self
    where
        R: 'static,
    {
        // Every back end has this many, but they share the cores that the number stands for.
        gauge!(WORKERS).set(compilers.len() as f64);
        let state = Mutex::new(State { queue: Queue::new(), is_closed: false });
        let shared = Arc::new(Shared { state, work_arrived: Condvar::new() });
        let spawn = |compiler| {
            let shared = shared.clone();
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            thread
                .spawn(move || shared.serve(compiler, stay_warm))
                .expect("a thread for each worker")
        };
        let threads = compilers.into_iter().map(spawn).collect();
        Self { shared, threads }
    }

    pub async fn run(&self, work: R::Work, demand: Arc<Demand>) -> Result<R::Report, Error> {
        let (reply, report) = oneshot::channel();
        let source_bytes = R::size(&work);
        let task = Task { work, queued: Instant::now(), reply };
        self.shared.state.lock().queue.push(demand, source_bytes, task)?;
        self.shared.work_arrived.notify_one();
        report
            .await
            .map_err(|_| Error::unavailable("the compile was dropped from the queue; try again"))
    }

    /// Fails if the queue would refuse this much now.
    pub fn check_room(&self, tenant: &Tenant, urgency: Urgency, bytes: usize) -> Result<(), Error> {
        self.shared.state.lock().queue.check_room(tenant, urgency, bytes)
    }

    pub fn drop_abandoned(&self) {
        self.shared.state.lock().queue.drop_abandoned();
    }
}

impl<R: Runner> Drop for Scheduler<R> {
    /// Waits for running compiles, so that no worker process outlives the service.
    fn drop(&mut self) {
        self.shared.state.lock().is_closed = true;
        self.shared.work_arrived.notify_all();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

impl<R: Runner> Shared<R> {
    fn serve(&self, mut compiler: R, stay_warm: bool) {
        if let Some(&niceness) = NICENESS.get()
            && let Err(error) = priority::give_way(niceness)
        {
            tracing::debug!(%error, "cannot lower the priority of compiles");
        }
        loop {
            if stay_warm {
                compiler.warm_up();
            }
            let Some((Task { work, queued, reply }, demand)) = self.next() else { return };
            histogram!(QUEUE_WAIT_SECONDS, "priority" => demand.urgency().name())
                .record(queued.elapsed());
            gauge!(WORKERS_BUSY).increment(1);
            let started = Instant::now();
            let _ = reply.send(compiler.run(work));
            self.state.lock().queue.charge(&demand.tenant, started.elapsed());
            gauge!(WORKERS_BUSY).decrement(1);
        }
    }

    fn next(&self) -> Option<(Task<R>, Arc<Demand>)> {
        let mut state = self.state.lock();
        while !state.is_closed {
            if let Some(next) = state.queue.pop() {
                return Some(next);
            }
            self.work_arrived.wait(&mut state);
        }
        None
    }
}
