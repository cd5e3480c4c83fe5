//! `wavesmith serve`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};
use wavesmith_proto::Address;

use crate::config::{Config, MAX_NICENESS, Tls};
use crate::engine::Engine;
use crate::rpc::{Listener, Server};
use crate::{scheduler, telemetry};

#[derive(clap::Args)]
pub struct Args {
    /// Where to take calls; may be given more than once [default: 127.0.0.1:7878]
    #[arg(long, value_name = "HOST:PORT|unix:PATH")]
    listen: Vec<Address>,
    /// Serve Prometheus's /metrics, and /ready and /live, over HTTP
    #[arg(long, value_name = "HOST:PORT")]
    metrics_listen: Option<String>,
    /// The disk cache [default: $WAVESMITH_CACHE_DIR, or else ~/.cache/wavesmith]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// Settings in TOML; options given here override them
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How many compiles run at once [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<std::num::NonZeroUsize>,
    /// How much nicer than the server compiles run; 19 suits a machine with no other job [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=i64::from(MAX_NICENESS)))]
    niceness: Option<u8>,
    /// Listen beyond loopback without both TLS and authentication
    #[arg(long)]
    allow_open_network: bool,
}

impl Args {
    fn into_config(self) -> anyhow::Result<Config> {
        let mut config = Config::read(self.config.as_deref(), self.cache_dir)?;
        if !self.listen.is_empty() {
            config.listen = self.listen;
        } else if config.listen.is_empty() {
            config.listen.push(Address::default());
        }
        config.metrics_listen = self.metrics_listen.or(config.metrics_listen);
        config.workers.count = self.workers.unwrap_or(config.workers.count);
        config.workers.niceness = self.niceness.unwrap_or(config.workers.niceness);
        config.allow_open_network |= self.allow_open_network;
        Ok(config)
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.into_config()?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // The usual soft limit is 1,024, and each client takes one.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    // A compile leaves this program's code cold, and then the misses in the TLB are dear. The heap
    // does without: clearing a huge page holds a thread, and the hits on it, for milliseconds.
    wavesmith_worker::child::ask_for_huge_code_pages();
    let _ = rustix::thread::disable_transparent_huge_pages(true);

    let is_ready = Arc::new(AtomicBool::new(false));
    if let Some(address) = &config.metrics_listen {
        let listener = tokio::net::TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot serve metrics on {address}"))?;
        info!(address = %listener.local_addr()?, "serving metrics");
        telemetry::serve_metrics(listener, is_ready.clone())?;
    }
    scheduler::give_way_to_hits(config.workers.niceness);
    let engine = Arc::new(Engine::start(config.clone(), true)?);
    let sandbox_gaps = engine.sandbox_gaps()?.join("; ");
    if !sandbox_gaps.is_empty() {
        warn!(
            missing = sandbox_gaps,
            "workers are not fully confined, so no network may be served"
        );
    }
    let server = Server::new(engine.clone(), &config).await?;
    let mut listeners = Vec::new();
    for address in &config.listen {
        let listener = Listener::bind(address).await?;
        if listener.is_on_a_network() {
            check_fit_for_network(&config, &sandbox_gaps)
                .with_context(|| format!("will not listen on {address}"))?;
        }
        listeners.push(listener);
    }
    tokio::spawn(return_freed_memory());
    is_ready.store(true, Ordering::Relaxed);
    for listener in listeners {
        info!(address = listener.address()?, "listening");
        server.listen(listener);
    }

    let mut told_to_stop =
        async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
    told_to_stop().await;
    info!("finishing the calls under way");
    is_ready.store(false, Ordering::Relaxed);
    let stop = async {
        server.report_not_ready().await;
        tokio::time::sleep(config.drain_delay).await;
        server.drain().await;
        engine.finish().await;
    };
    tokio::select! {
        () = stop => Ok(ExitCode::SUCCESS),
        // Workers die with this process, and the cache survives any exit.
        () = told_to_stop() => std::process::exit(1),
    }
}

/// The allocator does that only while it is in use, so an idle server would keep its peak.
async fn return_freed_memory() {
    loop {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        tokio::task::spawn_blocking(|| mimalloc::collect(true));
    }
}

fn check_fit_for_network(config: &Config, sandbox_gaps: &str) -> anyhow::Result<()> {
    ensure!(sandbox_gaps.is_empty(), "this kernel cannot confine workers ({sandbox_gaps})");
    let authenticates = |tls: &Tls| tls.client_authority.is_some() || !config.clients.is_empty();
    ensure!(
        config.tls.as_ref().is_some_and(authenticates) || config.allow_open_network,
        "a network needs [tls] with a client authority or a list of clients; to serve it without, pass --allow-open-network"
    );
    Ok(())
}
