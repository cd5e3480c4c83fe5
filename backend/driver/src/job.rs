//! What a driver worker is asked, and what it answers.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wavesmith_core::Error;
use wavesmith_worker::Worker;

#[derive(Serialize, Deserialize)]
pub enum Job {
    Probe,
    /// An archive of one pipeline and all that it needs, with that pipeline last.
    Replay(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Such an archive, to be timed and to have its code described.
    Measure(#[serde(with = "serde_bytes")] Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Probed(Probed),
    Replayed(Replayed),
    Measured(Measured),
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
    /// The longest that the driver took to compile a variant.
    pub elapsed: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Measured {
    /// Of the one call that creates the pipeline, with the driver's caches off.
    pub elapsed: Duration,
    pub executables: Vec<Executable>,
}

/// What `VK_KHR_pipeline_executable_properties` says of one program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Executable {
    /// `VkShaderStageFlags`.
    pub stages: u32,
    pub subgroup_size: u32,
    /// The whole numbers, by the driver's own names.
    pub statistics: BTreeMap<String, u64>,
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
            _ => Err(wrong_answer()),
        }
    }

    pub fn replay(worker: &mut Worker, archive: Vec<u8>) -> Result<Replayed, Error> {
        match worker.run::<Result<_, Error>>(&Self::Replay(archive))?? {
            Answer::Replayed(replayed) => Ok(replayed),
            _ => Err(wrong_answer()),
        }
    }

    pub fn measure(worker: &mut Worker, archive: Vec<u8>) -> Result<Measured, Error> {
        match worker.run::<Result<_, Error>>(&Self::Measure(archive))?? {
            Answer::Measured(measured) => Ok(measured),
            _ => Err(wrong_answer()),
        }
    }
}

fn wrong_answer() -> Error {
    Error::internal("the driver worker answered another question")
}
