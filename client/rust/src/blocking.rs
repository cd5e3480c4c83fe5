//! The client for programs without an asynchronous runtime.

use tokio::runtime::{Builder, Runtime};
use wavesmith_core::Error;
use wavesmith_proto::v1::{CompileRequest, CompileResponse, GetCapabilitiesResponse, Query};

use crate::Config;
use crate::client::Found;

/// See [`crate::Client`]. Any number of threads may call at once. The callers' own threads do the
/// work, so nothing runs between calls.
pub struct Client {
    inner: crate::Client,
    runtime: Runtime,
}

impl Client {
    pub fn new(config: Config) -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime
            .map_err(|error| Error::unavailable(format!("cannot start a client: {error}")))?;
        let inner = runtime.block_on(async { crate::Client::new(config) })?;
        Ok(Self { inner, runtime })
    }

    /// Runs any of the asynchronous client's calls on this thread.
    pub fn run<T>(&self, call: impl AsyncFnOnce(&crate::Client) -> T) -> T {
        self.runtime.block_on(call(&self.inner))
    }

    pub fn compile(&self, request: CompileRequest) -> Result<CompileResponse, Error> {
        self.runtime.block_on(self.inner.compile(request))
    }

    pub fn upload(&self, request: CompileRequest) -> Result<CompileResponse, Error> {
        self.runtime.block_on(self.inner.upload(request))
    }

    pub fn compile_batch(
        &self,
        requests: Vec<CompileRequest>,
    ) -> Result<Vec<Result<CompileResponse, Error>>, Error> {
        self.runtime.block_on(self.inner.compile_batch(requests))
    }

    pub fn lookup(&self, queries: &[Query]) -> Result<Vec<Found>, Error> {
        self.runtime.block_on(self.inner.lookup(queries))
    }

    pub fn capabilities(&self) -> Result<GetCapabilitiesResponse, Error> {
        self.runtime.block_on(self.inner.capabilities())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_may_be_endless() {
        let absent = Config::new("unix:/nonexistent/socket".parse().unwrap());
        let config = Config { timeout: std::time::Duration::MAX, retries: 1, ..absent };
        let error = Client::new(config).unwrap().capabilities().unwrap_err();
        assert_eq!(error.cause, crate::Cause::Unavailable);
    }
}
