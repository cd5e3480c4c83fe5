//! The handlers of `wavesmith.v1.PipelineService`.

use std::sync::Arc;

use tonic::Request;
use wavesmith_proto::v1::pipeline_service_server::PipelineService;
use wavesmith_proto::v1::*;

use crate::engine::Engine;
use crate::rpc::{Call, Reply};

pub struct Handlers(pub Arc<Engine>);

#[tonic::async_trait]
impl PipelineService for Handlers {
    async fn replay_pipeline(
        &self,
        request: Request<ReplayPipelineRequest>,
    ) -> Reply<ReplayPipelineResponse> {
        let (call, request) = Call::open(request)?;
        call.answer(self.0.pipelines.replay(&call.caller, request)).await
    }

    async fn lookup_pipelines(
        &self,
        request: Request<LookupPipelinesRequest>,
    ) -> Reply<LookupPipelinesResponse> {
        let (call, request) = Call::open(request)?;
        call.answer(self.0.pipelines.lookup(&call.caller, request)).await
    }

    async fn prefetch_pipelines(
        &self,
        request: Request<PrefetchPipelinesRequest>,
    ) -> Reply<PrefetchPipelinesResponse> {
        let (call, request) = Call::open(request)?;
        call.answer(self.0.pipelines.prefetch(&call.caller, request)).await
    }

    async fn contribute_pipeline(
        &self,
        request: Request<ContributePipelineRequest>,
    ) -> Reply<ContributePipelineResponse> {
        let (call, request) = Call::open(request)?;
        call.answer(self.0.pipelines.contribute(&call.caller, request)).await
    }
}
