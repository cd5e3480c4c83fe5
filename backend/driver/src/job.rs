//! What a driver worker is asked, and what it answers.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wavesmith_core::Error;
use wavesmith_worker::Worker;

#[derive(Serialize, Deserialize)]
pub enum Job {
    Probe,
    /// An archive of one pipeline and all that it needs, with that pipeline last.
    Replay(#[serde(with = "serde_bytes")] Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Probed(Probed),
    Replayed(Replayed),
}

/// What the driver says of itself.
#[derive(Debug, Serialize, Deserialize)]
pub struct Probed {
    pub driver_name: String,
    /// Such as `Mesa 26.1.6`.
    pub driver_info: String,
    pub driver_version: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Replayed {
    /// Empty for a pipeline that binaries cannot stand in for, such as a fast link of libraries.
    pub variants: Vec<Variant>,
    pub elapsed: Duration,
}

/// One pipeline may have several keys: see the worker.
#[derive(Debug, Serialize, Deserialize)]
pub struct Variant {
    pub global_key: Vec<u8>,
    pub pipeline_key: Vec<u8>,
    pub binaries: Vec<Binary>,
    /// The names of each application that would ask for this key, and of its engine.
    pub applications: Vec<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Binary {
    pub key: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

impl Job {
    pub fn probe(worker: &mut Worker) -> Result<Probed, Error> {
        match worker.run::<Result<_, Error>>(&Self::Probe)?? {
            Answer::Probed(probed) => Ok(probed),
            Answer::Replayed(_) => Err(wrong_answer()),
        }
    }

    pub fn replay(worker: &mut Worker, archive: Vec<u8>) -> Result<Replayed, Error> {
        match worker.run::<Result<_, Error>>(&Self::Replay(archive))?? {
            Answer::Replayed(replayed) => Ok(replayed),
            Answer::Probed(_) => Err(wrong_answer()),
        }
    }
}

fn wrong_answer() -> Error {
    Error::internal("the driver worker answered another question")
}
