//! The gRPC server: routes, connections and shutdown.

mod cache_service;
mod call;
mod compile_service;
mod connection;
mod gate;
mod listener;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use axum::http::{self, HeaderValue};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tracing::warn;
use wavesmith_core::Error;
use wavesmith_proto::v1::cache_service_server::CacheServiceServer;
use wavesmith_proto::v1::compile_service_server::{CompileServiceServer, SERVICE_NAME};
use wavesmith_proto::v1::pipeline_service_server::PipelineServiceServer;
use wavesmith_proto::{API_VERSION, API_VERSION_HEADER, MAX_MESSAGE_BYTES, status_from_error};

pub use call::{Call, Reply};
pub use listener::Listener;

use crate::access::Access;
use crate::config::{Config, Limits};
use crate::engine::Engine;
use tls::Tls;

/// Room in a request for everything besides its source.
const REQUEST_OVERHEAD_BYTES: usize = 4 << 20;
/// Connections past the limit that are told why. Any more are just closed.
const REFUSALS_AT_ONCE: usize = 256;
/// How long calls under way may take to finish once the server is told to stop.
const DRAIN_TIME_LIMIT: Duration = Duration::from_secs(20);

pub struct Server {
    routes: Routes,
    access: Arc<Access>,
    tls: Option<Tls>,
    limits: Limits,
    max_message_bytes: usize,
    connection_slots: Semaphore,
    refusal_slots: Semaphore,
    health: HealthReporter,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Server {
    pub async fn new(engine: Arc<Engine>, config: &Config) -> anyhow::Result<Arc<Self>> {
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(wavesmith_proto::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let max_message_bytes =
            config.limits.source_size.as_u64() as usize + REQUEST_OVERHEAD_BYTES;
        let compile_service = CompileServiceServer::new(compile_service::Handlers(engine.clone()))
            .max_decoding_message_size(max_message_bytes)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let cache_service = CacheServiceServer::new(cache_service::Handlers(engine.clone()))
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        let pipeline_service =
            PipelineServiceServer::new(crate::pipelines::Handlers(engine.clone()))
                .max_decoding_message_size(max_message_bytes)
                .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let routes = Routes::new(compile_service)
            .add_service(pipeline_service)
            .add_service(cache_service)
            .add_service(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        Ok(Arc::new(Self {
            routes: Routes::from(routes.into_axum_router().fallback(unknown_service)).prepare(),
            access: engine.access.clone(),
            tls: config
                .tls
                .clone()
                .map(|files| Tls::load(files, config.clients.is_empty()))
                .transpose()?,
            limits: config.limits.clone(),
            max_message_bytes,
            connection_slots: Semaphore::new(config.limits.connections),
            refusal_slots: Semaphore::new(REFUSALS_AT_ONCE),
            health,
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }))
    }

    pub fn listen(self: &Arc<Self>, listener: Listener) {
        let server = self.clone();
        self.tasks.spawn(async move {
            while let Some(accepted) = server.stopping.run_until_cancelled(listener.accept()).await
            {
                match accepted {
                    Ok(stream) => drop(server.tasks.spawn(server.clone().handle(stream))),
                    Err(error) => {
                        // Usually out of descriptors, which only time can mend.
                        warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        });
    }

    /// Tells health checks to send calls elsewhere, and goes on serving.
    pub async fn report_not_ready(&self) {
        for service in ["", SERVICE_NAME] {
            self.health.set_service_status(service, ServingStatus::NotServing).await;
        }
    }

    /// Takes no new calls, and waits for those under way.
    pub async fn drain(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Most likely a client of another major version, so the answer names both.
async fn unknown_service(
    request: http::Request<axum::body::Body>,
) -> http::Response<axum::body::Body> {
    let stated = request.headers().get(API_VERSION_HEADER).and_then(|value| value.to_str().ok());
    let (client, path) = (stated.unwrap_or("not stated"), request.uri().path());
    let message =
        format!("no such call: {path:.200} (client API {client:.16}, server API {API_VERSION})");
    let mut response = status_from_error(Error::unsupported(message)).into_http();
    response.headers_mut().insert(API_VERSION_HEADER, HeaderValue::from_static(API_VERSION));
    response
}
