//! The asynchronous client.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::Instant;
use tonic::metadata::MetadataValue;
use tonic::transport::Channel;
use tonic::{Request, Status};
use wavesmith_core::{Cause, Error};
use wavesmith_proto::v1::compile_service_client::CompileServiceClient;
use wavesmith_proto::v1::{
    Answer, CompileRequest, CompileResponse, GetCapabilitiesRequest, GetCapabilitiesResponse,
    LookupRequest, Query, answer,
};
use wavesmith_proto::{
    API_VERSION, API_VERSION_HEADER, Address, Digest, MAX_MESSAGE_BYTES, ROUTING_HEADER,
    shader_digest,
};

use crate::Config;
use crate::retry::{Failure, explain, with_retries};

/// Queries in one call, well under any server's limit.
pub(crate) const BATCH_SIZE: usize = 256;
/// Misses of one batch that are uploaded at a time.
const UPLOADS_AT_ONCE: usize = 32;
/// As good as for ever, and overflows no clock.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(1000);

/// What the cache holds for one query.
pub type Found = Result<Option<CompileResponse>, Error>;

/// Connects on first use, and again whenever the connection is lost. Clones share the connection.
///
/// Every reply's code has passed [`crate::v1::CodeObject::verify`], and answers the shader asked for.
#[derive(Clone)]
pub struct Client {
    channel: Channel,
    pub(crate) config: Arc<Config>,
}

/// The query that finds a request's code without sending its source.
pub fn query_for(request: &CompileRequest) -> Query {
    let digest =
        shader_digest(&request.source, request.options.as_ref().unwrap_or(&Default::default()));
    let shader_digest = Bytes::copy_from_slice(digest.as_bytes());
    Query {
        shader_digest,
        layout: request.layout.clone(),
        backend: request.backend,
        spirv: wavesmith_proto::is_spirv_source(&request.source),
    }
}

impl Client {
    /// Must be called inside a tokio runtime.
    pub fn new(config: Config) -> Result<Self, Error> {
        Ok(Self { channel: config.endpoint()?.connect_lazy(), config: Arc::new(config) })
    }

    /// The connection, for the server's other services, such as health.
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    /// Asks by digest first, so that a hit uploads no source.
    pub async fn compile(&self, request: CompileRequest) -> Result<CompileResponse, Error> {
        let (deadline, query) = (self.deadline(), query_for(&request));
        let shader_digest = query.shader_digest.clone();
        if !request.bypass_cache
            && let Some(hit) = self.lookup_until(&[query], deadline).await?.remove(0)?
        {
            return Ok(hit);
        }
        self.upload_until(CompileRequest { shader_digest, ..request }, deadline).await
    }

    /// Sends the source at once, which saves a round trip when a miss is likely.
    pub async fn upload(&self, request: CompileRequest) -> Result<CompileResponse, Error> {
        let shader_digest = query_for(&request).shader_digest;
        self.upload_until(CompileRequest { shader_digest, ..request }, self.deadline()).await
    }

    /// Looks all of the shaders up together, then uploads the misses. Results are in order.
    ///
    /// Each miss is a call of its own with its own deadline, so a proxy can route it by its digest.
    pub async fn compile_batch(
        &self,
        requests: Vec<CompileRequest>,
    ) -> Result<Vec<Result<CompileResponse, Error>>, Error> {
        let queries: Vec<_> = requests.iter().map(query_for).collect();
        let found = self.lookup(&queries).await?;
        let work = requests.into_iter().zip(queries).zip(found).enumerate();
        let finishing = stream::iter(work).map(async |(index, ((request, query), found))| {
            let result = match found.transpose().filter(|_| !request.bypass_cache) {
                Some(result) => result,
                None => {
                    let request = CompileRequest { shader_digest: query.shader_digest, ..request };
                    self.upload_until(request, self.deadline()).await
                }
            };
            (index, result)
        });
        let mut results: Vec<_> = finishing.buffer_unordered(UPLOADS_AT_ONCE).collect().await;
        results.sort_unstable_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// One result for each query, in order. Nothing is compiled.
    pub async fn lookup(&self, queries: &[Query]) -> Result<Vec<Found>, Error> {
        self.lookup_until(queries, self.deadline()).await
    }

    pub async fn capabilities(&self) -> Result<GetCapabilitiesResponse, Error> {
        let deadline = self.deadline();
        with_retries(&self.config, deadline, || async {
            let request = self.request(GetCapabilitiesRequest {}, None);
            Ok(self.service().get_capabilities(request).await?.into_inner())
        })
        .await
    }

    async fn upload_until(
        &self,
        message: CompileRequest,
        deadline: Instant,
    ) -> Result<CompileResponse, Error> {
        with_retries(&self.config, deadline, || async {
            let mut request = self.request(message.clone(), Some(&message.shader_digest));
            request.set_timeout(deadline.saturating_duration_since(Instant::now()));
            checked(self.service().compile(request).await?.into_inner(), &message.shader_digest)
        })
        .await
    }

    async fn lookup_until(
        &self,
        queries: &[Query],
        deadline: Instant,
    ) -> Result<Vec<Found>, Error> {
        let (mut found, mut size) = (Vec::with_capacity(queries.len()), BATCH_SIZE);
        // A server may answer only the first queries, to bound its reply.
        while let Some(batch) = queries[found.len()..].chunks(size).next() {
            match with_retries(&self.config, deadline, || self.lookup_once(batch)).await {
                // Layouts that are fine alone may be too much together.
                Err(error) if error.cause == Cause::TooLarge && batch.len() > 1 => {
                    size = batch.len() / 2
                }
                answers => found.extend(answers?),
            }
        }
        Ok(found)
    }

    async fn lookup_once(&self, queries: &[Query]) -> Result<Vec<Found>, Failure> {
        let request = LookupRequest { queries: queries.to_vec() };
        let request = self.request(request, Some(&queries[0].shader_digest));
        let answers = self.service().lookup(request).await?.into_inner().answers;
        if answers.is_empty() || answers.len() > queries.len() {
            return Err(damaged("it has the wrong number of answers"));
        }
        let read = |(answer, query): (Answer, &Query)| match answer.outcome {
            Some(answer::Outcome::Response(hit)) => {
                Ok(Ok(Some(checked(hit, &query.shader_digest)?)))
            }
            Some(answer::Outcome::Error(error)) => Ok(Err(error.into())),
            None => Ok(Ok(None)),
        };
        answers.into_iter().zip(queries).map(read).collect()
    }

    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.config.timeout.min(LONGEST_TIMEOUT)
    }

    fn service(&self) -> CompileServiceClient<Channel> {
        CompileServiceClient::new(self.channel()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// The error that a status from one of the server's other services stands for.
    pub fn explain(&self, status: &Status) -> Error {
        explain(status, &self.config)
    }

    /// A request with this client's credentials, and with the header that a proxy routes on.
    pub fn request<T>(&self, message: T, shader_digest: Option<&[u8]>) -> Request<T> {
        let mut request = Request::new(message);
        let headers = request.metadata_mut();
        headers.insert(API_VERSION_HEADER, MetadataValue::from_static(API_VERSION));
        if let Some(token) = &self.config.token {
            headers.insert("authorization", token.0.clone());
        }
        // No proxy spreads a Unix socket's calls over machines.
        if let (Address::Tcp { .. }, Some(digest)) = (&self.config.address, shader_digest)
            && let Ok(digest) = Digest::from_slice(digest)
            && let Ok(hex) = digest.to_hex().parse()
        {
            headers.insert(ROUTING_HEADER, hex);
        }
        request
    }
}

fn checked(reply: CompileResponse, shader_digest: &[u8]) -> Result<CompileResponse, Failure> {
    if reply.shader_digest != shader_digest {
        return Err(damaged("it answers another shader"));
    }
    reply
        .code
        .as_ref()
        .ok_or_else(|| damaged("it has no code"))?
        .verify()
        .map_err(Failure::BadReply)?;
    Ok(reply)
}

pub(crate) fn damaged(how: &str) -> Failure {
    Failure::BadReply(Error::unavailable(format!("the reply is damaged: {how}")))
}
