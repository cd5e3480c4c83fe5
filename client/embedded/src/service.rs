//! Calls to the service, made on the host's own threads.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use wavesmith_client::v1::{CompileRequest, CompileResponse};
use wavesmith_client::{Client, Config, Error, blocking};

use crate::breaker::{Breaker, Permit};
use crate::per_process::PerProcess;
use crate::{contain, sigpipe};

/// A probe compiles nothing, so it need not wait as long as a call.
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);

/// Any number of threads may call at once, also in a forked child.
pub struct Service {
    config: Config,
    connection: PerProcess<Connection>,
}

struct Connection {
    client: blocking::Client,
    breaker: Mutex<Breaker>,
}

impl Service {
    /// Checks the settings, but connects only on first use.
    pub fn new(config: Config) -> Result<Self, Error> {
        let service = Self { config, connection: PerProcess::new() };
        service.connection()?;
        Ok(service)
    }

    pub fn compile(&self, request: CompileRequest) -> Result<CompileResponse, Error> {
        self.call(async |client| client.compile(request).await)
    }

    /// Fails as [`Self::call`] would during a pause, for a caller whose request is costly to make.
    pub fn check_pause(&self) -> Result<(), Error> {
        self.connection()?.breaker().check_pause(Instant::now())
    }

    /// Runs `call` on this thread, or fails at once during the pause that follows a failure.
    pub fn call<T>(&self, call: impl AsyncFnOnce(&Client) -> Result<T, Error>) -> Result<T, Error> {
        contain(|| {
            let connection = self.connection()?;
            let permit = connection.breaker().admit(Instant::now())?;
            let _sigpipe = sigpipe::Muted::new();
            if permit == Permit::Probe {
                let probed = connection.client.run(async |client| self.probe(client).await);
                connection.breaker().record_probe(probed.as_ref().err(), Instant::now());
                probed?;
            }
            let result = connection.client.run(call);
            connection.breaker().record_call(result.as_ref().err(), Instant::now());
            result
        })
    }

    async fn probe(&self, client: &Client) -> Result<(), Error> {
        let silent =
            |_| Error::unavailable(format!("still no answer from {}", self.config.address));
        tokio::time::timeout(PROBE_TIMEOUT, client.capabilities()).await.map_err(silent)?.map(drop)
    }

    fn connection(&self) -> Result<&Connection, Error> {
        let open = || {
            let client = blocking::Client::new(self.config.clone())?;
            Ok(Connection { client, breaker: Mutex::default() })
        };
        self.connection.get_or_try(|| contain(open))
    }
}

impl Connection {
    fn breaker(&self) -> MutexGuard<'_, Breaker> {
        self.breaker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
