//! Archives, the driver back end, the Vulkan layer and the Mesa shim, on Debian's Mesa with no GPU.

mod archives;
mod backend;
mod contributions;
mod corpus;
mod layer;
mod mesa;
mod prefetch;
mod programs;
mod relay;
mod shim;
#[path = "../support/mod.rs"]
mod support;
