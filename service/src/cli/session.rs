//! The service that a command talks to: a server, or one inside this process.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use wavesmith_client::Client;
use wavesmith_core::Error;
use wavesmith_proto::v1::{CompileRequest, CompileResponse};

use crate::config::Config;
use crate::engine::Engine;

#[derive(clap::Args)]
#[group(id = "service")]
#[command(next_help_heading = "Service")]
pub struct Args {
    /// HOST:PORT, https://HOST:PORT or unix:PATH [default: run the service inside this process]
    #[arg(long, value_name = "ADDRESS")]
    server: Option<String>,
    /// The disk cache, without --server [default: ~/.cache/wavesmith]
    #[arg(long, value_name = "DIR", env = "WAVESMITH_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
    /// The service's settings, without --server
    #[arg(long, value_name = "FILE", conflicts_with = "server")]
    config: Option<PathBuf>,
    /// How many shaders to work on at once [default: one for each core, or 32 with --server]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub enum Session {
    InProcess(Box<Engine>),
    Remote(Client),
}

impl Args {
    /// Returns the session, and how many of `shaders` to have under way in it.
    pub fn open(self, shaders: usize) -> anyhow::Result<(Session, usize)> {
        if let Some(server) = self.server {
            let client = Client::new(wavesmith_client::Config::for_server(&server)?)?;
            return Ok((Session::Remote(client), self.jobs.map_or(32, NonZeroUsize::get)));
        }
        let mut config = Config::read(self.config.as_deref())?;
        config.cache.dir = self.cache_dir.or(config.cache.dir);
        let shaders = NonZeroUsize::new(shaders).unwrap_or(NonZeroUsize::MIN);
        let jobs = self.jobs.unwrap_or(config.workers.count).min(shaders);
        config.workers.count = jobs;
        Ok((Session::InProcess(Box::new(Engine::start(config, false)?)), jobs.get()))
    }
}

impl Session {
    pub async fn compile(&self, request: CompileRequest) -> Result<CompileResponse, Error> {
        match self {
            Self::InProcess(engine) => engine.compile(request).await,
            Self::Remote(client) => client.compile(request).await,
        }
    }

    /// Waits for the cache's writes.
    pub async fn finish(&self) {
        if let Self::InProcess(engine) = self {
            engine.finish().await;
        }
    }
}
