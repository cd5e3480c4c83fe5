//! How an archive names its entries.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wavesmith_core::Error;

/// The kind of an entry. The numbers are the format's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tag {
    Application = 0,
    Sampler = 1,
    SetLayout = 2,
    PipelineLayout = 3,
    ShaderModule = 4,
    RenderPass = 5,
    GraphicsPipeline = 6,
    ComputePipeline = 7,
    /// Says which application made an object.
    ApplicationLink = 8,
    RayTracingPipeline = 9,
}

impl Tag {
    /// Each tag in order, with its name in messages and the JSON member that holds its objects.
    const TABLE: [(Self, &str, &str); 10] = [
        (Self::Application, "application", "applicationInfo"),
        (Self::Sampler, "sampler", "samplers"),
        (Self::SetLayout, "descriptor set layout", "setLayouts"),
        (Self::PipelineLayout, "pipeline layout", "pipelineLayouts"),
        (Self::ShaderModule, "shader module", "shaderModules"),
        (Self::RenderPass, "render pass", "renderPasses"),
        (Self::GraphicsPipeline, "graphics pipeline", "graphicsPipelines"),
        (Self::ComputePipeline, "compute pipeline", "computePipelines"),
        (Self::ApplicationLink, "application link", "link"),
        (Self::RayTracingPipeline, "ray-tracing pipeline", "raytracingPipelines"),
    ];

    pub(crate) fn from_number(number: u64) -> Option<Self> {
        Some(Self::TABLE.get(usize::try_from(number).ok()?)?.0)
    }

    pub(crate) fn section(self) -> &'static str {
        Self::TABLE[self as usize].2
    }

    pub fn is_pipeline(self) -> bool {
        matches!(self, Self::GraphicsPipeline | Self::ComputePipeline | Self::RayTracingPipeline)
    }
}

/// The recorder's name for an object, written as 16 hex digits. It is no proof of the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hash(pub u64);

impl Hash {
    /// Reads a reference to an object, which is absent or all zeros for "none".
    pub fn from_json(json: &Value) -> Result<Option<Self>, Error> {
        match json {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.parse()?).filter(|&hash| hash != Self(0))),
            other => Err(Error::invalid(format!("{other} is not a hash"))),
        }
    }
}

impl FromStr for Hash {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let number = u64::from_str_radix(text, 16).ok().filter(|_| !text.starts_with('+'));
        number.map(Self).ok_or_else(|| Error::invalid(format!("{text:?} is not a hash")))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Id {
    pub tag: Tag,
    pub hash: Hash,
}

impl Id {
    /// Puts this object's name before an error's message.
    pub fn blame(self, error: Error) -> Error {
        Error::new(error.cause, format!("{self}: {error}"))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Tag::TABLE[self.tag as usize].1, self.hash)
    }
}
