//! Reads and writes Fossilize archives (`.foz`), the recordings of Vulkan pipelines that Steam keeps.
//!
//! An archive is a list of entries, each named by a [`Tag`] and a [`Hash`]. An entry holds one
//! object's create info as JSON, whose members are Vulkan's without the `p` of pointers. Objects
//! refer to each other by hash.
//!
//! ```no_run
//! use wavesmith_fossilize::Archive;
//!
//! let archive = Archive::open("game.foz".as_ref())?;
//! for pipeline in archive.pipelines() {
//!     for stage in archive.stages(pipeline)? {
//!         println!("{}: {} words", pipeline.hash, archive.spirv(stage.module)?.len());
//!     }
//! }
//! # Ok::<(), wavesmith_core::Error>(())
//! ```
//!
//! Archives come from strangers. A damaged entry fails alone, and no entry is unpacked past the
//! limits below.

mod archive;
mod container;
mod describe;
mod id;
mod pipeline;
mod spirv;
mod writer;

pub use archive::{Archive, bytes_of};
pub use container::has_signature;
pub use id::{Hash, Id, Tag};
pub use pipeline::{Application, Stage, chained};
pub use writer::Writer;

/// The most entries in one archive.
pub const MAX_ENTRIES: usize = 1 << 24;
/// The most bytes in one entry, packed or unpacked.
pub const MAX_ENTRY_BYTES: usize = 64 << 20;
/// The most JSON in one entry, since a parsed document is many times larger than its text.
pub const MAX_JSON_BYTES: usize = 8 << 20;
/// How deep JSON may nest. This is the parser's own limit.
pub const MAX_JSON_DEPTH: usize = 127;
/// How deep objects may refer to others, as a pipeline does to a library of libraries.
pub const MAX_REFERENCE_DEPTH: usize = 16;
/// The most objects that one pipeline may need.
pub const MAX_PIPELINE_OBJECTS: usize = 4096;
/// The most unpacked bytes in one pipeline and all that it needs.
pub const MAX_PIPELINE_BYTES: usize = 128 << 20;
