//! Logs, and the catalogue of metrics.

use std::io::IsTerminal;
use std::time::Duration;

use axum::routing::get;
use metrics::{describe_counter, describe_gauge, describe_histogram};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;

macro_rules! catalogue {
    ($($describe:ident $constant:ident = $name:literal, $help:literal;)+) => {
        $(pub const $constant: &str = $name;)+

        fn describe_metrics() {
            $($describe!($name, $help);)+
        }
    };
}

catalogue! {
    describe_counter REQUESTS = "wavesmith_requests_total", "Shaders answered, by where the answer came from";
    describe_counter ERRORS = "wavesmith_errors_total", "Shaders that failed, by cause";
    describe_histogram REQUEST_SECONDS = "wavesmith_request_seconds", "Time to answer a shader, by where the answer came from";
    describe_histogram COMPILE_SECONDS = "wavesmith_compile_seconds", "Time inside a compiler, by back end and GPU";
    describe_counter CACHE_READS = "wavesmith_cache_reads_total", "Cache reads, by tier and result";
    describe_counter CACHE_EVICTIONS = "wavesmith_cache_evictions_total", "Entries dropped to make room, by tier";
    describe_counter CACHE_FAULTS = "wavesmith_cache_faults_total", "Damaged entries and failed reads or writes, by tier and kind";
    describe_gauge CACHE_BYTES = "wavesmith_cache_bytes", "Bytes held, by tier";
    describe_gauge QUEUE_DEPTH = "wavesmith_queue_depth", "Compiles waiting for a worker, by priority";
    describe_histogram QUEUE_WAIT_SECONDS = "wavesmith_queue_wait_seconds", "Time a compile waited for a worker, by priority";
    describe_gauge WORKERS = "wavesmith_workers", "Compiles that can run at once";
    describe_gauge WORKERS_BUSY = "wavesmith_workers_busy", "Compiles running";
    describe_counter WORKER_RESTARTS = "wavesmith_worker_restarts_total", "Worker processes replaced, by reason";
}

/// From a memory hit to the longest compile.
const BUCKETS: [f64; 20] = [
    1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 5.0, 15.0, 60.0,
];

/// Logs to standard error: text on a terminal, and otherwise one JSON object a line.
pub fn start_logs(default_level: &str) {
    let filter = EnvFilter::try_from_env("WAVESMITH_LOG").unwrap_or_else(|_| default_level.into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    if std::io::stderr().is_terminal() {
        logs.with_target(false).init();
    } else {
        logs.json().flatten_event(true).init();
    }
}

/// Starts recording metrics, and serves them at `/metrics`.
pub fn serve_metrics(listener: TcpListener) -> anyhow::Result<()> {
    let recorder = PrometheusBuilder::new().set_buckets(&BUCKETS)?.install_recorder()?;
    describe_metrics();
    let upkeep = recorder.clone();
    tokio::spawn(async move {
        // Samples pile up until they are folded into their histograms.
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            upkeep.run_upkeep();
        }
    });
    let page =
        get(async move || ([("content-type", "text/plain; version=0.0.4")], recorder.render()));
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/metrics", page)).into_future());
    Ok(())
}
