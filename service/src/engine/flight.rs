//! Gets the entry for a key that memory lacks, once however many callers want it.
//!
//! A flight is a task of the service and not of its first caller, so callers may come and go.

use std::sync::Arc;

use dashmap::DashMap;
use prost::Message;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use wavesmith_core::Error;
use wavesmith_proto::v1::{Origin, Priority};

use super::failures::Failures;
use super::order::{Compile, Obtained};
use crate::cache::{Cache, Key};
use crate::scheduler::Demand;

#[derive(Clone)]
struct Flight {
    demand: Arc<Demand>,
    result: watch::Receiver<Option<Obtained>>,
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

    /// `key` is that of the order's identity.
    pub async fn obtain(
        self: &Arc<Self>,
        key: Key,
        order: impl Compile,
        priority: Priority,
    ) -> Obtained {
        if let Some(error) = self.failures.refusal(&key) {
            return Obtained::without_compile(Err(error), Origin::Memory);
        }
        if !self.under_way.contains_key(&key)
            && let Err(error) = order.check_room(priority)
        {
            return Obtained::without_compile(Err(error), Origin::Miss);
        }
        let mut sender = None;
        let new_flight = || Flight {
            demand: Demand::new(order.tenant().clone()),
            result: sender.insert(watch::Sender::new(None)).subscribe(),
        };
        let mut flight = self.under_way.entry(key).or_insert_with(new_flight).clone();
        let _interest = flight.demand.join(priority);
        let is_first = sender.is_some();
        if let Some(sender) = sender {
            self.tasks.spawn(self.clone().fly(key, order, flight.demand, sender).in_current_span());
        }
        match flight.result.wait_for(Option::is_some).await.ok().and_then(|result| result.clone()) {
            Some(obtained) if is_first || obtained.origin != Origin::Miss => obtained,
            Some(obtained) => Obtained::without_compile(obtained.entry, Origin::Joined),
            None => Obtained::without_compile(
                Err(Error::internal("the compile was lost")),
                Origin::Miss,
            ),
        }
    }

    /// Waits until every flight has ended.
    pub async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn fly(
        self: Arc<Self>,
        key: Key,
        order: impl Compile,
        demand: Arc<Demand>,
        sender: watch::Sender<Option<Obtained>>,
    ) {
        let listing = Listing { flights: &self, key };
        let (tenant, is_worth_sharing) = (order.tenant().clone(), order.is_worth_sharing());
        let obtained =
            match self.cache.beyond_memory(&[key], is_worth_sharing).await.pop().flatten() {
                Some((entry, origin)) => Obtained::without_compile(Ok(entry), origin),
                None => order.compile(demand).await,
            };
        match &obtained.entry {
            Ok(entry)
                if obtained.origin == Origin::Miss && tenant.may_store(entry.encoded_len()) =>
            {
                self.cache.keep_in_memory(key, entry.clone());
                sender.send_replace(Some(obtained.clone()));
                // The reply goes out before the write starts. The flight stays listed until that is
                // done, in case memory has no room for the entry.
                tokio::task::yield_now().await;
                self.cache.persist(key, entry.clone(), is_worth_sharing).await;
            }
            entry => {
                if let Err(error) = entry {
                    self.failures.record(key, error);
                }
                // A caller that retries at once must not join the failure that it just saw.
                drop(listing);
                sender.send_replace(Some(obtained));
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
