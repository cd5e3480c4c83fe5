//! The handlers of `wavesmith.v1.CompileService`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status, Streaming};
use wavesmith_core::{Cause, Error};
use wavesmith_proto::v1::compile_service_server::CompileService;
use wavesmith_proto::v1::*;
use wavesmith_proto::{API_VERSION, API_VERSION_HEADER, status_from_error};

use crate::engine::Engine;

/// Shaders of one stream that are worked on at a time. Flow control holds back the rest.
const STREAM_WINDOW: usize = 64;

type Reply<T> = Result<Response<T>, Status>;

pub struct Handlers(pub Arc<Engine>);

#[tonic::async_trait]
impl CompileService for Handlers {
    async fn compile(&self, request: Request<CompileRequest>) -> Reply<CompileResponse> {
        let (headers, _, request) = request.into_parts();
        Call::new(&headers).answer(self.0.compile(request)).await
    }

    type CompileStreamStream = BoxStream<'static, Result<CompileStreamResponse, Status>>;

    async fn compile_stream(
        &self,
        request: Request<Streaming<CompileStreamRequest>>,
    ) -> Reply<Self::CompileStreamStream> {
        use compile_stream_response::Outcome;
        let (engine, call) = (self.0.clone(), Call::new(request.metadata()));
        let replies = request.into_inner().map_ok(move |CompileStreamRequest { id, request }| {
            let (engine, call) = (engine.clone(), call.clone());
            // As a task, a shader goes on while a slow reader holds the stream up.
            let work = async move { call.run(engine.compile(request.unwrap_or_default())).await };
            let task = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(work));
            async move {
                let outcome = match task.await.unwrap_or_else(|panic| Err(Error::internal(panic))) {
                    Ok(response) => Outcome::Response(response),
                    Err(error) => Outcome::Error(error.into()),
                };
                Ok(CompileStreamResponse { id, outcome: Some(outcome) })
            }
        });
        Ok(Response::new(replies.try_buffer_unordered(STREAM_WINDOW).boxed()))
    }

    async fn lookup(&self, request: Request<LookupRequest>) -> Reply<LookupResponse> {
        use answer::Outcome;
        let (headers, _, request) = request.into_parts();
        let call = Call::new(&headers);
        let answer = |found: Result<Option<_>, Error>| Answer {
            outcome: match found {
                Ok(hit) => hit.map(Outcome::Response),
                Err(error) => Some(Outcome::Error(call.name_versions(error).into())),
            },
        };
        call.answer(async {
            let answers = self.0.lookup(request.queries).await?.into_iter().map(answer).collect();
            Ok(LookupResponse { answers })
        })
        .await
    }

    async fn get_capabilities(
        &self,
        _: Request<GetCapabilitiesRequest>,
    ) -> Reply<GetCapabilitiesResponse> {
        Ok(Response::new(self.0.capabilities()))
    }
}

/// What a call's headers ask for.
#[derive(Clone)]
struct Call {
    deadline: Option<tokio::time::Instant>,
    /// The client's API version, if it is not ours.
    other_version: Option<String>,
}

impl Call {
    fn new(headers: &MetadataMap) -> Self {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let timeout = text("grpc-timeout").and_then(parse_timeout);
        Self {
            deadline: timeout.and_then(|timeout| tokio::time::Instant::now().checked_add(timeout)),
            other_version: text(API_VERSION_HEADER)
                .filter(|v| *v != API_VERSION)
                .map(str::to_owned),
        }
    }

    async fn run<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let result = match self.deadline {
            Some(deadline) => tokio::time::timeout_at(deadline, work).await.unwrap_or_else(|_| {
                Err(Error::timeout("the deadline passed; the compile goes on, so ask again"))
            }),
            None => work.await,
        };
        result.map_err(|error| self.name_versions(error))
    }

    async fn answer<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Reply<T> {
        self.run(work).await.map(Response::new).map_err(status_from_error)
    }

    /// What one version calls malformed or missing, another may have added.
    fn name_versions(&self, mut error: Error) -> Error {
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
