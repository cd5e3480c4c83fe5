//! The `wavesmith.v1` gRPC API, and the rules that client and server must both follow: how a
//! shader is digested, what makes a layout sound, and how an error crosses the wire.

mod address;
mod code_object;
mod digest;
mod fields;
mod layout;
mod pipeline;
mod spirv;
mod status;

pub use address::Address;
pub use digest::{Digest, DigestBuilder, shader_digest, shader_digest_from_hash};
pub use fields::FieldCounter;
pub use layout::MAX_LAYOUT_ENTRIES;
pub use pipeline::{check_driver_key, pipeline_digest};
pub use spirv::is_spirv_source;
pub use status::{error_from_status, retry_delay, status_from_error};

/// The generated messages and services.
#[allow(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub mod v1 {
    tonic::include_proto!("wavesmith.v1");
}

/// For server reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The second number grows whenever the `.proto` files do.
pub const API_VERSION: &str = "1.1";

/// The request header in which a client states its [`API_VERSION`].
pub const API_VERSION_HEADER: &str = "wavesmith-api";

/// The request header that holds the shader digest in hex, for a proxy to route on.
pub const ROUTING_HEADER: &str = "wavesmith-shader";

/// The largest message that clients accept, which no server exceeds.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

impl v1::CompileRequest {
    /// With every other field at its default.
    pub fn new(source: impl Into<bytes::Bytes>, gpu: &str) -> Self {
        let options = Some(v1::Options { gpu: gpu.to_owned(), ..Default::default() });
        Self { source: source.into(), options, ..Self::default() }
    }
}

impl v1::Origin {
    /// The name used in JSON output and metric labels.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unspecified => "unknown",
            Self::Miss => "miss",
            Self::Joined => "joined",
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::Shared => "shared",
        }
    }
}

impl v1::Backend {
    /// The name used on the command line, in JSON output and in metric labels.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unspecified => "default",
            Self::Llvm => "llvm",
            Self::Native => "native",
            Self::Fastest => "fastest",
            Self::Driver => "driver",
        }
    }
}
