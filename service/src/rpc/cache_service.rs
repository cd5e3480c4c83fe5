//! The handlers of `wavesmith.v1.CacheService`.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status, Streaming};
use wavesmith_proto::status_from_error;
use wavesmith_proto::v1::cache_service_server::CacheService;
use wavesmith_proto::v1::*;

use super::call::{Call, Reply};
use crate::engine::Engine;

const IMPORTS_AT_ONCE: usize = 8;

pub struct Handlers(pub Arc<Engine>);

#[tonic::async_trait]
impl CacheService for Handlers {
    async fn survey(&self, request: Request<SurveyRequest>) -> Reply<SurveyResponse> {
        let (call, request) = Call::open(request)?;
        call.answer(self.0.survey(&call.caller, request)).await
    }

    async fn purge(&self, request: Request<PurgeRequest>) -> Reply<PurgeResponse> {
        let (call, request) = Call::open(request)?;
        call.answer(async {
            Ok(PurgeResponse { dropped: self.0.purge(&call.caller, request).await? })
        })
        .await
    }

    type ExportStream = BoxStream<'static, Result<ExportResponse, Status>>;

    async fn export(&self, request: Request<ExportRequest>) -> Reply<Self::ExportStream> {
        let (call, request) = Call::open(request)?;
        let records = self.0.export(&call.caller, request).map_err(status_from_error)?;
        Ok(Response::new(
            records.map_ok(|record| ExportResponse { record }).map_err(status_from_error).boxed(),
        ))
    }

    async fn import(&self, request: Request<Streaming<ImportRequest>>) -> Reply<ImportResponse> {
        let (call, records) = Call::open(request)?;
        let (engine, caller) = (&self.0, &call.caller);
        let store =
            |record| async move { engine.import(caller, record).await.map_err(status_from_error) };
        let mut stored = records.map_ok(store).try_buffer_unordered(IMPORTS_AT_ONCE).boxed();
        let mut response = ImportResponse::default();
        while let Some(is_ours) = stored.try_next().await? {
            response.imported += 1;
            response.from_other_builds += u64::from(!is_ours);
        }
        Ok(Response::new(response))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<ExplainResponse> {
        let (call, request) = Call::open(request)?;
        call.answer(self.0.explain(&call.caller, request)).await
    }
}
