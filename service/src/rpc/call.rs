//! What every handler needs from a call's headers: who asks, until when, and in which version.

use std::time::Duration;

use tonic::{Request, Response, Status};
use tracing::{Instrument, Span, info_span};
use wavesmith_core::{Cause, Error};
use wavesmith_proto::{API_VERSION, API_VERSION_HEADER, status_from_error};

use crate::access::Caller;
use crate::telemetry::continue_trace;

pub type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Call {
    pub caller: Caller,
    span: Span,
    deadline: Option<tokio::time::Instant>,
    /// The client's API version, if it is not ours.
    other_version: Option<String>,
}

impl Call {
    pub fn open<T>(request: Request<T>) -> Result<(Self, T), Status> {
        let (headers, mut extensions, message) = request.into_parts();
        let caller =
            extensions.remove().ok_or_else(|| Status::internal("the call passed no gate"))?;
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let timeout = text("grpc-timeout").and_then(parse_timeout);
        let span = info_span!("call", otel.kind = "server");
        if let Some(parent) = text("traceparent") {
            continue_trace(&span, parent);
        }
        let call = Self {
            caller,
            span,
            deadline: timeout.and_then(|timeout| tokio::time::Instant::now().checked_add(timeout)),
            other_version: text(API_VERSION_HEADER)
                .filter(|v| *v != API_VERSION)
                .map(str::to_owned),
        };
        Ok((call, message))
    }

    pub async fn run<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let work = work.instrument(self.span.clone());
        let result = match self.deadline {
            Some(deadline) => tokio::time::timeout_at(deadline, work).await.unwrap_or_else(|_| {
                Err(Error::timeout("the deadline passed; the compile goes on, so ask again"))
            }),
            None => work.await,
        };
        result.map_err(|error| self.name_versions(error))
    }

    pub async fn answer<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Reply<T> {
        self.run(work).await.map(Response::new).map_err(status_from_error)
    }

    /// What one version calls malformed or missing, another may have added.
    pub fn name_versions(&self, mut error: Error) -> Error {
        if let (Some(client), Cause::Invalid | Cause::Unsupported) =
            (&self.other_version, error.cause)
        {
            error.message += &format!(" (client API {client:.16}, server API {API_VERSION})");
        }
        error
    }
}

/// gRPC writes a time-out as up to eight digits and a unit.
fn parse_timeout(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}
