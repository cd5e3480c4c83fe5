//! The `.wavesmith` section, which lets a saved code object describe itself.

use serde::{Deserialize, Serialize};

use super::{Elf, add_section};
use crate::pipeline::Layout;
use crate::{Error, Stage};

const SECTION: &str = ".wavesmith";

/// The launch data that no AMDGPU ABI records in full, as JSON. Loaders skip the section.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub stages: Vec<Stage>,
    /// The layout values that the code uses.
    pub reads: Vec<String>,
    /// The layout that reflection found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
}

impl Summary {
    pub fn append_to(&self, file: &mut Vec<u8>) -> Result<(), Error> {
        add_section(file, SECTION, &serde_json::to_vec(self).map_err(Error::internal)?)
    }

    pub fn read(elf: &Elf<'_>) -> Option<Self> {
        serde_json::from_slice(elf.section(SECTION)?.1).ok()
    }
}
