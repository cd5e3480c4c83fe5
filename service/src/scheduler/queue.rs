//! Compiles that wait for a worker.
//!
//! Urgency changes as callers come and go, so it is read when needed and not filed away. The queue
//! is short enough that a scan costs far less than the compile that it picks.

use std::collections::VecDeque;
use std::sync::Arc;

use metrics::gauge;
use tracing::{info, warn};
use wavesmith_core::Error;

use super::{Demand, Urgency};
use crate::telemetry::QUEUE_DEPTH;

/// An amount of waiting work.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub compiles: usize,
    pub source_bytes: usize,
}

struct Waiting<T> {
    demand: Arc<Demand>,
    source_bytes: usize,
    work: T,
}

pub struct Queue<T> {
    waiting: VecDeque<Waiting<T>>,
    /// For each urgency, so that a farm job cannot crowd out a player.
    limit: Load,
    is_shedding: bool,
}

impl<T> Queue<T> {
    pub fn new(limit: Load) -> Self {
        Self { waiting: VecDeque::new(), limit, is_shedding: false }
    }

    /// Refuses at once when full. Abandoned work past the limit is dropped, oldest first.
    pub fn push(&mut self, demand: Arc<Demand>, source_bytes: usize, work: T) -> Result<(), Error> {
        let mut loads = self.loads();
        let abandoned = &mut loads[Urgency::Abandoned as usize];
        let limit = self.limit;
        let is_over =
            |load: &Load| load.compiles > limit.compiles || load.source_bytes > limit.source_bytes;
        if is_over(abandoned) {
            self.waiting.retain(|waiting| {
                let is_dropped =
                    is_over(abandoned) && waiting.demand.urgency() == Urgency::Abandoned;
                if is_dropped {
                    abandoned.compiles -= 1;
                    abandoned.source_bytes =
                        abandoned.source_bytes.saturating_sub(waiting.source_bytes);
                }
                !is_dropped
            });
        }
        let urgency = demand.urgency();
        let load = &mut loads[urgency as usize];
        load.compiles += 1;
        load.source_bytes += source_bytes;
        if is_over(load) && load.compiles > 1 {
            if !std::mem::replace(&mut self.is_shedding, true) {
                warn!(priority = urgency.name(), "the compile queue is full; refusing new misses");
            }
            return Err(Error::unavailable(format!(
                "the {} compile queue is full (limits: {} compiles, {} bytes); try again",
                urgency.name(),
                limit.compiles,
                limit.source_bytes
            )));
        }
        self.waiting.push_back(Waiting { demand, source_bytes, work });
        publish(loads);
        Ok(())
    }

    /// The oldest of the most urgent.
    pub fn pop(&mut self) -> Option<(T, Urgency)> {
        let ranked = self.waiting.iter().map(|waiting| waiting.demand.urgency()).enumerate();
        let Some((index, urgency)) = ranked.rev().max_by_key(|(_, urgency)| *urgency) else {
            if std::mem::take(&mut self.is_shedding) {
                info!("the compile queue has drained");
            }
            return None;
        };
        let work = self.waiting.remove(index)?.work;
        publish(self.loads());
        Some((work, urgency))
    }

    /// Drops the work that nobody waits for.
    pub fn drop_abandoned(&mut self) {
        self.waiting.retain(|waiting| waiting.demand.urgency() != Urgency::Abandoned);
    }

    fn loads(&self) -> [Load; 3] {
        let mut loads = [Load::default(); 3];
        for waiting in &self.waiting {
            let load = &mut loads[waiting.demand.urgency() as usize];
            load.compiles += 1;
            load.source_bytes += waiting.source_bytes;
        }
        loads
    }
}

fn publish(loads: [Load; 3]) {
    for (urgency, load) in Urgency::ALL.into_iter().zip(loads) {
        gauge!(QUEUE_DEPTH, "priority" => urgency.name()).set(load.compiles as f64);
    }
}

#[cfg(test)]
mod tests {
    use wavesmith_core::Cause;
    use wavesmith_proto::v1::Priority::{self, Farm, Interactive};

    use super::*;
    use crate::scheduler::demand::Interest;

    type Pushed = Result<(Arc<Demand>, Interest), Error>;

    fn queue(compiles: usize) -> Queue<char> {
        Queue::new(Load { compiles, source_bytes: 100 })
    }

    fn push(queue: &mut Queue<char>, name: char, priority: Priority, bytes: usize) -> Pushed {
        let demand = Arc::<Demand>::default();
        let interest = demand.join(priority);
        queue.push(demand.clone(), bytes, name).map(|()| (demand, interest))
    }

    fn drain(queue: &mut Queue<char>) -> String {
        std::iter::from_fn(|| queue.pop()).map(|(name, _)| name).collect()
    }

    #[test]
    fn a_waiting_draw_goes_first_and_raises_what_it_joins() {
        let queue = &mut queue(8);
        let priorities =
            [('a', Interactive), ('b', Farm), ('c', Farm), ('d', Interactive), ('e', Farm)];
        let mut callers: Vec<_> =
            priorities.map(|(name, at)| push(queue, name, at, 1).unwrap()).into();
        let _joined = callers[2].0.join(Interactive);
        callers.remove(0);
        assert_eq!(drain(queue), "cdbea");
    }

    #[test]
    fn each_priority_has_its_own_bounds() {
        let queue = &mut queue(2);
        let _callers = [
            push(queue, 'a', Farm, 1),
            push(queue, 'b', Farm, 1),
            push(queue, 'c', Interactive, 60),
        ];
        assert_eq!(push(queue, 'd', Farm, 1).err().unwrap().cause, Cause::Unavailable);
        assert_eq!(push(queue, 'e', Interactive, 60).err().unwrap().cause, Cause::Unavailable);
        assert_eq!(drain(queue), "cab");
    }

    #[test]
    fn abandoned_work_does_not_pile_up() {
        let queue = &mut queue(2);
        for name in 'a'..='z' {
            push(queue, name, Interactive, 1).unwrap();
        }
        assert_eq!(drain(queue), "xyz");
    }
}
