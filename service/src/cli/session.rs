//! The service that a command talks to: a server, or one inside this process.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use wavesmith_client::Client;
use wavesmith_core::Error;
use wavesmith_proto::Address;
use wavesmith_proto::v1::{
    CompileRequest, CompileResponse, ReplayPipelineRequest, ReplayPipelineResponse,
};

use crate::config::Config;
use crate::engine::Engine;
use crate::rpc::{Listener, Server};

#[derive(clap::Args)]
#[group(id = "service")]
#[command(next_help_heading = "Service")]
pub struct Args {
    /// HOST:PORT, https://HOST:PORT or unix:PATH [default: run the service inside this process]
    #[arg(long, value_name = "ADDRESS", global = true)]
    server: Option<String>,
    /// The disk cache, without --server [default: ~/.cache/wavesmith]
    #[arg(long, value_name = "DIR", env = "WAVESMITH_CACHE_DIR", global = true)]
    cache_dir: Option<PathBuf>,
    /// The service's settings, without --server
    #[arg(long, value_name = "FILE", conflicts_with = "server", global = true)]
    config: Option<PathBuf>,
}

pub enum Session {
    InProcess(Arc<Engine>, Box<Config>),
    Remote(Client),
}

impl Args {
    /// In this process, the session has `workers` workers, but no more than there are `shaders`.
    pub fn open(self, workers: Option<NonZeroUsize>, shaders: usize) -> anyhow::Result<Session> {
        if let Some(server) = self.server {
            return Ok(Session::Remote(Client::new(wavesmith_client::Config::for_server(
                &server,
            )?)?));
        }
        let mut config = Config::read(self.config.as_deref())?;
        config.cache.dir = self.cache_dir.or(config.cache.dir);
        let shaders = NonZeroUsize::new(shaders).unwrap_or(NonZeroUsize::MIN);
        config.workers.count = workers.unwrap_or(config.workers.count).min(shaders);
        // Whoever can read the cache's folder needs no credentials.
        (config.tls, config.clients, config.tenants) = Default::default();
        Ok(Session::InProcess(Arc::new(Engine::start(config.clone(), false)?), config.into()))
    }
}

impl Session {
    /// How many there are in this process.
    pub fn workers(&self) -> Option<usize> {
        if let Self::InProcess(_, config) = self { Some(config.workers.count.get()) } else { None }
    }

    pub async fn compile(&self, request: CompileRequest) -> Result<CompileResponse, Error> {
        match self {
            Self::InProcess(engine, _) => engine.compile(&engine.access.owner(), request).await,
            Self::Remote(client) => client.compile(request).await,
        }
    }

    pub async fn replay(
        &self,
        request: ReplayPipelineRequest,
    ) -> Result<ReplayPipelineResponse, Error> {
        match self {
            Self::InProcess(engine, _) => {
                engine.pipelines.replay(&engine.access.owner(), request).await
            }
            Self::Remote(client) => client.replay_pipeline(request).await,
        }
    }

    /// Runs `work` with a client, for which a service in this process opens a private socket.
    pub async fn with_client<T>(
        &self,
        work: impl AsyncFnOnce(&Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (engine, config) = match self {
            Self::Remote(client) => return work(client).await,
            Self::InProcess(engine, config) => (engine, config),
        };
        let folder = tempfile::tempdir()?;
        let address = Address::Unix(folder.path().join("socket"));
        Server::new(engine.clone(), config).await?.listen(Listener::bind(&address).await?);
        let result = work(&Client::new(wavesmith_client::Config::new(address))?).await;
        self.finish().await;
        result
    }

    /// Waits for the cache's writes.
    pub async fn finish(&self) {
        if let Self::InProcess(engine, _) = self {
            engine.finish().await;
        }
    }
}
