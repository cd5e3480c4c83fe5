//! The calls of `wavesmith.v1.PipelineService`. All binaries in a reply have passed
//! [`StoredPipeline::verify`], and belong to the keys that were asked for.

use bytes::Bytes;
use tonic::transport::Channel;
use wavesmith_core::Error;
use wavesmith_proto::v1::pipeline_service_client::PipelineServiceClient;
use wavesmith_proto::v1::*;
use wavesmith_proto::{MAX_MESSAGE_BYTES, pipeline_digest};

use crate::Client;
use crate::client::{BATCH_SIZE, damaged};
use crate::retry::{Failure, with_retries};

impl Client {
    pub async fn replay_pipeline(
        &self,
        message: ReplayPipelineRequest,
    ) -> Result<ReplayPipelineResponse, Error> {
        let digest = message.digest(&message.gpu);
        with_retries(&self.config, self.deadline(), || async {
            let request = self.request(message.clone(), Some(digest.as_bytes()));
            let reply = self.pipelines().replay_pipeline(request).await?.into_inner();
            for pipeline in reply.pipelines.iter().filter(|_| message.return_binaries) {
                check(pipeline, &pipeline.global_key)?;
            }
            Ok(reply)
        })
        .await
    }

    /// The reply has one answer for each key.
    pub async fn lookup_pipelines(
        &self,
        global_key: &Bytes,
        keys: &[Bytes],
    ) -> Result<LookupPipelinesResponse, Error> {
        let (deadline, mut all) = (self.deadline(), LookupPipelinesResponse::default());
        while let Some(keys) = keys[all.answers.len()..].chunks(BATCH_SIZE).next() {
            let part =
                with_retries(&self.config, deadline, || self.lookup_some(global_key, keys)).await?;
            all.answers.extend(part.answers);
            all.accepts_contributions = part.accepts_contributions;
        }
        Ok(all)
    }

    pub async fn prefetch_pipelines(
        &self,
        message: PrefetchPipelinesRequest,
    ) -> Result<PrefetchPipelinesResponse, Error> {
        let digest = message.application.clone().unwrap_or_default().digest();
        with_retries(&self.config, self.deadline(), || async {
            let request = self.request(message.clone(), Some(digest.as_bytes()));
            let page = self.pipelines().prefetch_pipelines(request).await?.into_inner();
            if !page.next_page_token.is_empty() && page.next_page_token == message.page_token {
                return Err(damaged("its next page is itself"));
            }
            page.pipelines.iter().try_for_each(|pipeline| check(pipeline, &message.global_key))?;
            Ok(page)
        })
        .await
    }

    /// Returns whether the service lacked it.
    pub async fn contribute_pipeline(
        &self,
        pipeline: StoredPipeline,
        application: Application,
    ) -> Result<bool, Error> {
        let digest = pipeline_digest(&pipeline.global_key, &pipeline.pipeline_key);
        let message =
            ContributePipelineRequest { pipeline: Some(pipeline), application: Some(application) };
        with_retries(&self.config, self.deadline(), || async {
            let request = self.request(message.clone(), Some(digest.as_bytes()));
            Ok(self.pipelines().contribute_pipeline(request).await?.into_inner().is_new)
        })
        .await
    }

    async fn lookup_some(
        &self,
        global_key: &Bytes,
        keys: &[Bytes],
    ) -> Result<LookupPipelinesResponse, Failure> {
        let message =
            LookupPipelinesRequest { global_key: global_key.clone(), pipeline_keys: keys.to_vec() };
        let request = self.request(message, Some(pipeline_digest(global_key, &keys[0]).as_bytes()));
        let reply = self.pipelines().lookup_pipelines(request).await?.into_inner();
        if reply.answers.is_empty() || reply.answers.len() > keys.len() {
            return Err(damaged("it has the wrong number of answers"));
        }
        for (answer, key) in reply.answers.iter().zip(keys) {
            match &answer.pipeline {
                Some(pipeline) if pipeline.pipeline_key != key => {
                    return Err(damaged("it answers another pipeline"));
                }
                Some(pipeline) => check(pipeline, global_key)?,
                None => {}
            }
        }
        Ok(reply)
    }

    fn pipelines(&self) -> PipelineServiceClient<Channel> {
        PipelineServiceClient::new(self.channel()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

fn check(pipeline: &StoredPipeline, global_key: &[u8]) -> Result<(), Failure> {
    if pipeline.global_key != global_key {
        return Err(damaged("it is for another driver or GPU"));
    }
    pipeline.verify().map_err(|error| damaged(&error.message))
}
