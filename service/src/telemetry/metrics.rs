//! The catalogue of metrics, and the HTTP port that serves them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::get;
use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use wavesmith_core::Cause;
use wavesmith_worker::Restart;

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
    describe_counter FALLBACKS = "wavesmith_fallbacks_total", "Shaders that the fastest back end left to LLVM, by cause and GPU";
    describe_counter CACHE_READS = "wavesmith_cache_reads_total", "Cache reads, by tier and result";
    describe_counter CACHE_EVICTIONS = "wavesmith_cache_evictions_total", "Entries dropped to make room, by tier";
    describe_counter CACHE_FAULTS = "wavesmith_cache_faults_total", "Damaged entries and failed reads or writes, by tier and kind";
    describe_gauge CACHE_BYTES = "wavesmith_cache_bytes", "Bytes held, by tier";
    describe_gauge QUEUE_DEPTH = "wavesmith_queue_depth", "Compiles waiting for a worker, by priority";
    describe_histogram QUEUE_WAIT_SECONDS = "wavesmith_queue_wait_seconds", "Time a compile waited for a worker, by priority";
    describe_gauge WORKERS = "wavesmith_workers", "Compiles that the node is set to run at once, which each back end may use in full";
    describe_gauge WORKERS_BUSY = "wavesmith_workers_busy", "Compiles running";
    describe_counter WORKER_RESTARTS = "wavesmith_worker_restarts_total", "Worker processes replaced, by reason";
    describe_histogram SHARED_SECONDS = "wavesmith_shared_seconds", "Time of a call to the shared store, by operation";
    describe_counter AUDITS = "wavesmith_audits_total", "Hits that were compiled again, by whether the bytes were the same";
    describe_counter PIPELINE_TRANSFERS = "wavesmith_pipeline_transfers_total", "Pipelines that were prefetched or contributed, by which";
    describe_gauge CONNECTIONS = "wavesmith_connections", "Open connections";
    describe_gauge TASKS = "wavesmith_tasks", "Asynchronous tasks alive, which an idle node has few of";
    describe_counter REFUSALS = "wavesmith_refusals_total", "Calls refused before they were read, by reason";
    describe_gauge BUILD = "wavesmith_build_info", "Always 1, for each back end and its build";
}

/// From a memory hit to the longest compile.
const BUCKETS: [f64; 20] = [
    1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 5.0, 15.0, 60.0,
];

/// Starts recording metrics, and serves them at `/metrics`. `/ready` answers 200 while `is_ready`
/// holds, and `/live` always does.
pub fn serve_metrics(listener: TcpListener, is_ready: Arc<AtomicBool>) -> anyhow::Result<()> {
    let recorder = PrometheusBuilder::new().set_buckets(&BUCKETS)?.install_recorder()?;
    describe_metrics();
    start_rare_events_at_zero();
    let upkeep = recorder.clone();
    tokio::spawn(async move {
        // Samples pile up until they are folded into their histograms.
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            upkeep.run_upkeep();
        }
    });
    let page = async move || {
        gauge!(TASKS).set(tokio::runtime::Handle::current().metrics().num_alive_tasks() as f64);
        ([("content-type", "text/plain; version=0.0.4")], recorder.render())
    };
    let ready = async move || match is_ready.load(Ordering::Relaxed) {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    };
    let routes = axum::Router::new()
        .route("/metrics", get(page))
        .route("/ready", get(ready))
        .route("/live", get(async || ()));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

/// Prometheus sees no increase in a series that is born at 1, so a first event would raise no alert.
fn start_rare_events_at_zero() {
    let start = |name: &'static str, label: &'static str, values: &[&'static str]| {
        values.iter().for_each(|&value| counter!(name, label => value).increment(0));
    };
    start(AUDITS, "result", &["same", "different"]);
    start(CACHE_EVICTIONS, "tier", &["memory", "disk"]);
    start(ERRORS, "cause", &[Cause::Unavailable, Cause::Internal].map(Cause::name));
    start(REFUSALS, "reason", &["connections", "unauthenticated"]);
    let deaths = [Restart::Crashed, Restart::TimedOut, Restart::OutOfMemory, Restart::Killed];
    start(WORKER_RESTARTS, "reason", &deaths.map(Restart::name));
    for tier in ["disk", "shared"] {
        for kind in ["damaged", "read", "write"] {
            counter!(CACHE_FAULTS, "tier" => tier, "kind" => kind).increment(0);
        }
    }
}
