//! Sends the lookups of many tasks in few calls, since a call costs several times what a hit does.
//!
//! Nothing waits for a batch to fill: each call takes what arrived during the one before.

use tokio::sync::{mpsc, oneshot};
use wavesmith_client::{Client, Found};
use wavesmith_core::Error;
use wavesmith_proto::v1::Query;

const MOST_IN_A_CALL: usize = 256;

pub struct Lookups(mpsc::Sender<(Query, oneshot::Sender<Found>)>);

impl Lookups {
    pub fn start(client: Client) -> Self {
        let (sender, mut receiver) = mpsc::channel(MOST_IN_A_CALL);
        let lookups = Self(sender);
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            while receiver.recv_many(&mut waiting, MOST_IN_A_CALL).await > 0 {
                let (queries, askers): (Vec<_>, Vec<_>) = waiting.drain(..).unzip();
                let found = client.lookup(&queries).await;
                let found = found.unwrap_or_else(|error| vec![Err(error); askers.len()]);
                askers.into_iter().zip(found).for_each(|(asker, found)| _ = asker.send(found));
            }
        });
        lookups
    }

    pub async fn find(&self, query: Query) -> Found {
        let (asker, answer) = oneshot::channel();
        let _ = self.0.send((query, asker)).await;
        answer.await.map_err(|_| Error::internal("the lookup was lost"))?
    }
}
