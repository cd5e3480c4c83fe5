//! One connection, from its handshake to its end.

use std::convert::Infallible;
use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http2;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use metrics::{counter, gauge};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};
use tokio_util::either::Either;
use tokio_util::io::{InspectReader, InspectWriter};
use tracing::debug;
use wavesmith_core::Error;
use wavesmith_proto::status_from_error;

use super::gate::Gate;
use super::{DRAIN_TIME_LIMIT, Server, listener};
use crate::access::Peer;
use crate::telemetry::{CONNECTIONS, REFUSALS};

pub const MAX_STREAMS: u32 = 2048;
const HANDSHAKE_TIME_LIMIT: Duration = Duration::from_secs(10);
/// How long a connection past the limit stays, to tell its calls why.
const REFUSAL_TIME: Duration = Duration::from_secs(1);
/// More than pings and settings take, and less than any reply with code in it.
const BYTES_OF_A_LIVE_CONNECTION: usize = 512;

impl Server {
    pub(super) async fn handle(self: Arc<Self>, stream: listener::Stream) {
        let slot = self.connection_slots.try_acquire().ok();
        let _refusal_slot = match slot {
            Some(_) => None,
            None => {
                counter!(REFUSALS, "reason" => "connections").increment(1);
                let Ok(refusal_slot) = self.refusal_slots.try_acquire() else { return };
                Some(refusal_slot)
            }
        };
        let is_admitted = slot.is_some();
        gauge!(CONNECTIONS).increment(1);
        match (stream, &self.tls) {
            (Either::Left(tcp), Some(tls)) => {
                match timeout(HANDSHAKE_TIME_LIMIT, tls.acceptor().accept(tcp)).await {
                    Ok(Ok(stream)) => {
                        let certificate =
                            stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                        let peer = Peer::Network(certificate.cloned());
                        self.serve(stream, peer, is_admitted).await;
                    }
                    Ok(Err(error)) => debug!(%error, "a TLS handshake failed"),
                    Err(_) => debug!("a TLS handshake timed out"),
                }
            }
            (Either::Left(tcp), None) => self.serve(tcp, Peer::Network(None), is_admitted).await,
            (Either::Right(unix), _) => self.serve(unix, Peer::Local, is_admitted).await,
        }
        gauge!(CONNECTIONS).decrement(1);
    }

    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Peer,
        is_admitted: bool,
    ) {
        let gate =
            Gate { access: self.access.clone(), peer, max_message_bytes: self.max_message_bytes };
        let (routes, limit) =
            (TowerToHyperService::new(self.routes.clone()), self.limits.connections);
        let service = service_fn(move |request| {
            let full =
                || Error::unavailable(format!("the server is at its limit of {limit} connections"));
            match if is_admitted { gate.admit(request) } else { Err(status_from_error(full())) } {
                Ok(request) => routes.call(request).left_future(),
                Err(status) => ready(Ok::<_, Infallible>(status.into_http())).right_future(),
            }
        });

        let traffic = Arc::new(AtomicUsize::new(0));
        let count = || {
            let traffic = traffic.clone();
            move |bytes: &[u8]| _ = traffic.fetch_add(bytes.len(), Ordering::Relaxed)
        };
        let stream = InspectWriter::new(InspectReader::new(stream, count()), count());
        let mut connection = pin!(
            http2::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .auto_date_header(false)
                .max_concurrent_streams(MAX_STREAMS)
                .max_pending_accept_reset_streams(MAX_STREAMS as usize)
                .serve_connection(TokioIo::new(stream), service)
        );

        // Idle connections, stalled uploads and readers that never read all look the same from here.
        let unwanted = async {
            sleep(if is_admitted { self.limits.idle_time } else { REFUSAL_TIME }).await;
            while is_admitted && traffic.swap(0, Ordering::Relaxed) >= BYTES_OF_A_LIVE_CONNECTION {
                sleep(self.limits.idle_time).await;
            }
        };
        let grace = tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            () = self.stopping.cancelled() => DRAIN_TIME_LIMIT,
            () = unwanted => if is_admitted { self.limits.idle_time } else { REFUSAL_TIME },
        };
        connection.as_mut().graceful_shutdown();
        let _ = timeout(grace, connection).await;
    }
}
