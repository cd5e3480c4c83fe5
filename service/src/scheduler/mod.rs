//! Runs one back end's compiles on a bounded number of threads, the most urgent first.
//!
//! Work goes to the thread that rested last, whose compiler is the warmest, and another thread
//! starts only when all are busy. So one client with one shader at a time costs one worker.

mod demand;
mod kept;
mod priority;
mod queue;

use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::Instant;

use metrics::{gauge, histogram};
use parking_lot::Mutex;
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
pub trait Runner: Send + 'static {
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
    threads: Vec<JoinHandle<()>>,
    idle: Vec<Thread>,
    is_closed: bool,
}

pub struct Scheduler<R: Runner> {
    state: Arc<Mutex<State<R>>>,
    most_threads: usize,
    new_runner: Box<dyn Fn() -> R + Send + Sync>,
}

impl<R: Runner> Scheduler<R> {
    pub fn new(most_threads: usize, new_runner: impl Fn() -> R + Send + Sync + 'static) -> Self {
        // Every back end has this many, but they share the cores that the number stands for.
        gauge!(WORKERS).set(most_threads as f64);
        let state =
            State { queue: Queue::new(), threads: Vec::new(), idle: Vec::new(), is_closed: false };
        Self { state: Arc::new(Mutex::new(state)), most_threads, new_runner: Box::new(new_runner) }
    }

    /// Starts every compiler now, and has each restart between jobs.
    pub fn stay_warm(&self) -> std::io::Result<()> {
        let threads = &mut self.state.lock().threads;
        while threads.len() < self.most_threads {
            threads.push(self.start_thread(true)?);
        }
        Ok(())
    }

    pub async fn run(&self, work: R::Work, demand: Arc<Demand>) -> Result<R::Report, Error> {
        let (reply, report) = oneshot::channel();
        if let Some(idle) = self.enqueue(Task { work, queued: Instant::now(), reply }, demand)? {
            idle.unpark();
        }
        report
            .await
            .map_err(|_| Error::unavailable("the compile was dropped from the queue; try again"))
    }

    /// Fails if the queue would refuse this much now.
    pub fn check_room(&self, tenant: &Tenant, urgency: Urgency, bytes: usize) -> Result<(), Error> {
        self.state.lock().queue.check_room(tenant, urgency, bytes)
    }

    pub fn drop_abandoned(&self) {
        self.state.lock().queue.drop_abandoned();
    }

    /// Returns the thread to wake.
    fn enqueue(&self, task: Task<R>, demand: Arc<Demand>) -> Result<Option<Thread>, Error> {
        let mut state = self.state.lock();
        if state.idle.is_empty() && state.threads.len() < self.most_threads {
            let failed = |error| Error::unavailable(format!("cannot start a thread: {error}"));
            state.threads.push(self.start_thread(false).map_err(failed)?);
        }
        state.queue.push(demand, R::size(&task.work), task)?;
        Ok(state.idle.pop())
    }

    fn start_thread(&self, stay_warm: bool) -> std::io::Result<JoinHandle<()>> {
        let (state, runner) = (self.state.clone(), (self.new_runner)());
        thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(move || serve(&state, runner, stay_warm))
    }
}

impl<R: Runner> Drop for Scheduler<R> {
    /// Waits for running compiles, so that no worker process outlives the service.
    fn drop(&mut self) {
        self.state.lock().is_closed = true;
        let threads = std::mem::take(&mut self.state.lock().threads);
        threads.iter().for_each(|thread| thread.thread().unpark());
        threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

fn serve<R: Runner>(state: &Mutex<State<R>>, mut runner: R, stay_warm: bool) {
    if let Some(&niceness) = NICENESS.get()
        && let Err(error) = priority::give_way(niceness)
    {
        tracing::debug!(%error, "cannot lower the priority of compiles");
    }
    loop {
        if stay_warm {
            runner.warm_up();
        }
        let Some((Task { work, queued, reply }, demand)) = next(state) else { return };
        histogram!(QUEUE_WAIT_SECONDS, "priority" => demand.urgency().name())
            .record(queued.elapsed());
        gauge!(WORKERS_BUSY).increment(1);
        let started = Instant::now();
        let report = runner.run(work);
        // Idle before the reply, so that the caller's next shader finds this thread.
        let mut locked = state.lock();
        locked.queue.charge(&demand.tenant, started.elapsed());
        locked.idle.push(thread::current());
        drop(locked);
        let _ = reply.send(report);
        gauge!(WORKERS_BUSY).decrement(1);
    }
}

/// Waits for work, or for the end.
fn next<R: Runner>(state: &Mutex<State<R>>) -> Option<(Task<R>, Arc<Demand>)> {
    let this = thread::current();
    loop {
        let mut state = state.lock();
        state.idle.retain(|idle| idle.id() != this.id());
        if state.is_closed {
            return None;
        } else if let Some(next) = state.queue.pop() {
            return Some(next);
        }
        state.idle.push(this.clone());
        drop(state);
        thread::park();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;

    use futures_util::future::try_join_all;
    use wavesmith_proto::v1::Priority;

    use super::*;

    struct Meeter;

    impl Runner for Meeter {
        type Work = Arc<Barrier>;
        type Report = thread::ThreadId;

        fn size(_: &Self::Work) -> usize {
            0
        }

        fn run(&mut self, meeting: Self::Work) -> Self::Report {
            meeting.wait();
            thread::current().id()
        }
    }

    #[tokio::test]
    async fn threads_start_only_for_work_that_overlaps() {
        let scheduler = Scheduler::new(3, || Meeter);
        let tenant = Tenant::new("", &Default::default(), &Default::default());
        let demand = Demand::new(Arc::new(tenant));
        let _interest = demand.join(Priority::Farm);
        let mut threads = HashSet::new();
        for (jobs, together, expected) in [(1, 1, 1), (2, 2, 2), (12, 3, 3)] {
            for _ in 0..200 {
                let meeting = Arc::new(Barrier::new(together));
                let runs = (0..jobs).map(|_| scheduler.run(meeting.clone(), demand.clone()));
                threads.extend(try_join_all(runs).await.unwrap());
            }
            assert_eq!(threads.len(), expected);
        }
    }
}
