//! The gRPC server: routes, connections and shutdown.

mod compile_service;
mod listener;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use axum::http::{self, HeaderValue};
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tracing::{debug, warn};
use wavesmith_core::Error;
use wavesmith_proto::v1::compile_service_server::{CompileServiceServer, SERVICE_NAME};
use wavesmith_proto::{API_VERSION, API_VERSION_HEADER, MAX_MESSAGE_BYTES, status_from_error};

pub use listener::Listener;

use crate::config::Config;
use crate::engine::Engine;
use compile_service::Handlers;

/// Room in a request for everything besides its source.
const REQUEST_OVERHEAD_BYTES: usize = 4 << 20;
const MAX_STREAMS_PER_CONNECTION: u32 = 2048;
const HANDSHAKE_TIME_LIMIT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// How long calls under way may take to finish once the server is told to stop.
const DRAIN_TIME_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Server {
    routes: Routes,
    tls: Option<TlsAcceptor>,
    health: HealthReporter,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Server {
    pub async fn new(engine: Arc<Engine>, config: &Config) -> anyhow::Result<Self> {
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(wavesmith_proto::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let compile_service = CompileServiceServer::new(Handlers(engine))
            .max_decoding_message_size(
                config.limits.source_size.as_u64() as usize + REQUEST_OVERHEAD_BYTES,
            )
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let routes = Routes::new(compile_service)
            .add_service(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        Ok(Self {
            routes: Routes::from(routes.into_axum_router().fallback(unknown_service)).prepare(),
            tls: config.tls.as_ref().map(tls::acceptor).transpose()?,
            health,
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    pub fn listen(&self, listener: Listener) {
        let server = self.clone();
        self.tasks.spawn(async move {
            while let Some(accepted) = server.stopping.run_until_cancelled(listener.accept()).await
            {
                match accepted {
                    Ok(stream) => drop(server.tasks.spawn(server.clone().secure_and_serve(stream))),
                    Err(error) => {
                        // Usually out of descriptors, which only time can mend.
                        warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        });
    }

    /// Takes no new calls, and waits for those under way.
    pub async fn drain(&self) {
        for service in ["", SERVICE_NAME] {
            self.health.set_service_status(service, ServingStatus::NotServing).await;
        }
        self.stopping.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(DRAIN_TIME_LIMIT, self.tasks.wait()).await;
    }

    async fn secure_and_serve(self, stream: listener::Stream) {
        match (stream, &self.tls) {
            (Either::Left(tcp), Some(tls)) => {
                match tokio::time::timeout(HANDSHAKE_TIME_LIMIT, tls.accept(tcp)).await {
                    Ok(Ok(stream)) => self.serve(stream).await,
                    Ok(Err(error)) => debug!(%error, "a TLS handshake failed"),
                    Err(_) => debug!("a TLS handshake timed out"),
                }
            }
            (Either::Left(tcp), None) => self.serve(tcp).await,
            (Either::Right(unix), _) => self.serve(unix).await,
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let connection = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .auto_date_header(false)
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            .max_pending_accept_reset_streams(MAX_STREAMS_PER_CONNECTION as usize)
            .keep_alive_interval(PING_INTERVAL)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(self.routes.clone()));
        let mut connection = std::pin::pin!(connection);
        if self.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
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
