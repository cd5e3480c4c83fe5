//! What the service tells its operators: logs, traces and metrics.
//!
//! None of them ever holds a token or a shader's text.

mod metrics;

use std::io::IsTerminal;

use anyhow::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;
use wavesmith_client::variable;

pub use metrics::*;

/// Sends the last spans when dropped.
pub struct Tracing(Option<SdkTracerProvider>);

/// Logs to standard error: text on a terminal, and otherwise one JSON object a line. Sends traces
/// if OpenTelemetry's variables name a collector. Needs a tokio runtime.
pub fn start(default_level: &str) -> anyhow::Result<Tracing> {
    // A word that is no level counts as a module's name, and must not silence the others.
    let given = variable("WAVESMITH_LOG").unwrap_or_default();
    let levels = [default_level].into_iter().chain(given.split(',').map(str::trim));
    let levels: Vec<_> = levels.filter(|level| !level.is_empty()).collect();
    let levels: Targets = levels.join(",").parse().context("WAVESMITH_LOG")?;
    let logs = fmt::layer().with_writer(std::io::stderr);
    let logs = match std::io::stderr().is_terminal() {
        true => logs.with_target(false).boxed(),
        false => logs.json().flatten_event(true).boxed(),
    };
    // With no collector nothing asks for spans, and then a hit pays nothing for them.
    let logs = logs.with_filter(filter_fn(|about| about.is_event()).and(levels));

    let provider = has_collector().then(trace_provider).transpose()?;
    let traces = provider.as_ref().map(|provider| {
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
        tracing_opentelemetry::layer().with_tracer(provider.tracer("wavesmith")).with_filter(ours)
    });
    // An absent layer would still ask for every span, the transport's among them.
    let logging = tracing_subscriber::registry().with(logs);
    match traces {
        Some(traces) => logging.with(traces).init(),
        None => logging.init(),
    }
    Ok(Tracing(provider))
}

pub fn has_collector() -> bool {
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .into_iter()
        .any(|name| variable(name).is_some())
}

fn trace_provider() -> anyhow::Result<SdkTracerProvider> {
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_tonic().build()?;
    let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or("wavesmith".to_owned());
    let resource = Resource::builder().with_service_name(name).build();
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build())
}

impl Drop for Tracing {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            let _ = provider.shutdown();
        }
    }
}

/// Makes `span` part of the caller's trace, given the value of a W3C `traceparent` header.
pub fn continue_trace(span: &Span, traceparent: &str) {
    let headers =
        std::collections::HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
}
