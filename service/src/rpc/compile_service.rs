//! The handlers of `wavesmith.v1.CompileService`.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status, Streaming};
use wavesmith_core::Error;
use wavesmith_proto::v1::compile_service_server::CompileService;
use wavesmith_proto::v1::*;

use super::call::{Call, Reply};
use crate::engine::Engine;

/// Shaders of one stream that are worked on at a time. Flow control holds back the rest.
const STREAM_WINDOW: usize = 64;

pub struct Handlers(pub Arc<Engine>);

#[tonic::async_trait]
impl CompileService for Handlers {
    async fn compile(&self, request: Request<CompileRequest>) -> Reply<CompileResponse> {
        let (call, request) = Call::open(request)?;
        call.answer(self.0.compile(&call.caller, request)).await
    }

    type CompileStreamStream = BoxStream<'static, Result<CompileStreamResponse, Status>>;

    async fn compile_stream(
        &self,
        request: Request<Streaming<CompileStreamRequest>>,
    ) -> Reply<Self::CompileStreamStream> {
        use compile_stream_response::Outcome;
        let (engine, (call, requests)) = (self.0.clone(), Call::open(request)?);
        let replies = requests.map_ok(move |CompileStreamRequest { id, request }| {
            let (engine, call) = (engine.clone(), call.clone());
            // As a task, a shader goes on while a slow reader holds the stream up.
            let work = async move {
                call.run(engine.compile(&call.caller, request.unwrap_or_default())).await
            };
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
        let (call, request) = Call::open(request)?;
        let answer = |found: Result<Option<_>, Error>| Answer {
            outcome: match found {
                Ok(hit) => hit.map(Outcome::Response),
                Err(error) => Some(Outcome::Error(call.name_versions(error).into())),
            },
        };
        call.answer(async {
            let answers = self
                .0
                .lookup(&call.caller, request.queries)
                .await?
                .into_iter()
                .map(answer)
                .collect();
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
