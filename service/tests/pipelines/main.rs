//! Archives, the driver back end and the Vulkan layer, on Debian's Mesa with no GPU.

mod archives;
mod backend;
mod contributions;
mod corpus;
mod layer;
mod mesa;
mod prefetch;
mod programs;
#[path = "../support/mod.rs"]
mod support;
