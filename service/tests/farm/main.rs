//! The farm with its real parts: HAProxy, MinIO and Prometheus, started by `deploy/local-farm`.

mod deploy_files;
mod farm;
mod fleet;
mod identity;
mod monitoring;
mod pressure;
mod shared_tier;
#[path = "../support/mod.rs"]
mod support;
mod traces;
