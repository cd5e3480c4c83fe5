//! The service that a command talks to: a server, or one inside this process.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wavesmith_client::{Client, query_for, variable};
use wavesmith_core::Error;
use wavesmith_proto::Address;
use wavesmith_proto::v1::{
    CompileRequest, CompileResponse, ReplayPipelineRequest, ReplayPipelineResponse,
};

use super::lookups::Lookups;
use crate::config::Config;
use crate::engine::Engine;
use crate::rpc::{Listener, Server};

#[derive(clap::Args)]
#[group(id = "service")]
#[command(next_help_heading = "Service")]
pub struct Args {
    /// HOST:PORT, https://HOST:PORT or unix:PATH [default: $WAVESMITH_SERVER. With none, or with
    /// --cache-dir or --config, the service runs inside this process]
    #[arg(long, value_name = "ADDRESS", global = true)]
    server: Option<String>,
    /// The disk cache of a service inside this process [default: $WAVESMITH_CACHE_DIR, or else ~/.cache/wavesmith]
    #[arg(long, value_name = "DIR", global = true)]
    cache_dir: Option<PathBuf>,
    /// The settings of a service inside this process
    #[arg(long, value_name = "FILE", conflicts_with = "server", global = true)]
    config: Option<PathBuf>,
}

pub enum Session {
    InProcess(Private),
    Remote(Client, Option<Lookups>),
}

impl Args {
    /// `None` stands for a service inside this process.
    pub fn server(&self) -> Option<String> {
        let is_own = self.cache_dir.is_some() || self.config.is_some();
        self.server.clone().or_else(|| variable("WAVESMITH_SERVER").filter(|_| !is_own))
    }

    /// The folder that the command line names for the cache.
    pub fn cache_dir(&self) -> Option<&Path> {
        self.cache_dir.as_deref()
    }

    /// `workers` overrides the number in the settings. None starts before a miss.
    pub fn start_private(self, workers: Option<NonZeroUsize>) -> anyhow::Result<Private> {
        let mut config = Config::read(self.config.as_deref(), self.cache_dir)?;
        config.workers.count = workers.unwrap_or(config.workers.count);
        // Whoever can read the cache's folder needs no credentials.
        (config.tls, config.clients, config.tenants) = Default::default();
        Ok(Private {
            engine: Arc::new(Engine::start(config.clone(), false)?),
            config: config.into(),
        })
    }

    /// `workers` is for a service inside this process.
    pub fn open(self, workers: Option<NonZeroUsize>, shaders: usize) -> anyhow::Result<Session> {
        if let Some(server) = self.server() {
            let config = wavesmith_client::Config::for_server(&server)?;
            // A proxy would send a whole batch to one node, and not each shader to the one that has it.
            let is_direct = matches!(config.address, Address::Unix(_));
            let client = Client::new(config)?;
            let lookups = (is_direct && shaders > 1).then(|| Lookups::start(client.clone()));
            return Ok(Session::Remote(client, lookups));
        }
        self.start_private(workers).map(Session::InProcess)
    }
}

/// A service inside this process, for its user alone.
pub struct Private {
    engine: Arc<Engine>,
    config: Box<Config>,
}

impl Private {
    /// Opens a socket in `folder`, which only this user can connect to.
    pub async fn listen_in(&self, folder: &Path) -> anyhow::Result<Address> {
        let address = Address::Unix(folder.join("socket"));
        let server = Server::new(self.engine.clone(), &self.config).await?;
        server.listen(Listener::bind(&address).await?);
        Ok(address)
    }

    /// Waits for the cache's writes, and returns how many failed.
    pub async fn finish(&self) -> usize {
        self.engine.finish().await
    }
}

impl Session {
    /// How many there are in this process.
    pub fn workers(&self) -> Option<usize> {
        if let Self::InProcess(private) = self {
            Some(private.config.workers.count.get())
        } else {
            None
        }
    }

    pub async fn compile(&self, request: CompileRequest) -> Result<CompileResponse, Error> {
        match self {
            Self::InProcess(Private { engine, .. }) => {
                engine.compile(&engine.access.owner(), request).await
            }
            Self::Remote(client, Some(lookups)) if !request.bypass_cache => {
                match lookups.find(query_for(&request)).await? {
                    Some(hit) => Ok(hit),
                    None => client.upload(request).await,
                }
            }
            Self::Remote(client, _) => client.compile(request).await,
        }
    }

    pub async fn replay(
        &self,
        request: ReplayPipelineRequest,
    ) -> Result<ReplayPipelineResponse, Error> {
        match self {
            Self::InProcess(Private { engine, .. }) => {
                engine.pipelines.replay(&engine.access.owner(), request).await
            }
            Self::Remote(client, _) => client.replay_pipeline(request).await,
        }
    }

    /// Runs `work` with a client, for which a service in this process opens a private socket.
    pub async fn with_client<T>(
        &self,
        work: impl AsyncFnOnce(&Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let private = match self {
            Self::Remote(client, _) => return work(client).await,
            Self::InProcess(private) => private,
        };
        let folder = tempfile::tempdir()?;
        let address = private.listen_in(folder.path()).await?;
        let result = work(&Client::new(wavesmith_client::Config::new(address))?).await;
        self.finish().await;
        result
    }

    /// Waits for this process's writes to the cache, and returns how many failed.
    pub async fn finish(&self) -> usize {
        if let Self::InProcess(private) = self { private.finish().await } else { 0 }
    }
}
