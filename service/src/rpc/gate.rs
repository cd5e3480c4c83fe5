//! Decides about a call from its headers, and meters its message before that is decoded.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, Request};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_util::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Incoming;
use metrics::counter;
use tonic::{Code, Status};
use wavesmith_proto::{FieldCounter, status_from_error};

use crate::access::{Access, Held, Peer};
use crate::config::Right;
use crate::telemetry::REFUSALS;

/// Where a proxy puts the certificate of its client (RFC 9440).
const FORWARDED_CERTIFICATE: &str = "client-cert";

pub struct Gate {
    pub access: Arc<Access>,
    pub peer: Peer,
    pub max_message_bytes: usize,
}

impl Gate {
    /// Adds the caller to the request. Health and reflection are open to whoever can connect.
    pub fn admit(&self, mut request: Request<Incoming>) -> Result<Request<Body>, Status> {
        if request.uri().path().starts_with("/grpc.") {
            return Ok(request.map(Body::new));
        }
        let headers = request.headers();
        let caller =
            self.access.identify(&self.peer, token(headers), forwarded(headers).as_deref());
        let caller = caller.map_err(|error| {
            counter!(REFUSALS, "reason" => "unauthenticated").increment(1);
            let status = status_from_error(error);
            Status::with_details(
                Code::Unauthenticated,
                status.message(),
                status.details().to_vec().into(),
            )
        })?;
        // These calls take larger messages, so the right is checked before one is read.
        if request.uri().path().starts_with("/wavesmith.v1.CacheService/") {
            caller.require(Right::Administer).map_err(status_from_error)?;
        }
        let (mut held, most) = (Held::new(caller.tenant.clone()), self.max_message_bytes);
        let mut fields = FieldCounter::for_call(request.uri().path());
        request.extensions_mut().insert(caller);
        Ok(request.map(|body| {
            // A stream passes its messages on, so it never holds more than the largest one.
            let metered = BodyStream::new(body).map(move |frame| {
                let frame = frame.map_err(|error| Status::from_error(error.into()))?;
                let size = frame.data_ref().map_or(0, |data| data.len());
                held.grow(size.min(most - held.bytes())).map_err(status_from_error)?;
                if let Some((fields, data)) = fields.as_mut().zip(frame.data_ref()) {
                    fields.read(data).map_err(status_from_error)?;
                }
                Ok::<_, Status>(frame)
            });
            Body::new(StreamBody::new(metered))
        }))
    }
}

/// A header of another scheme counts as a token that nobody has.
fn token(headers: &HeaderMap) -> Option<&str> {
    let value = headers.get("authorization")?.to_str().unwrap_or_default();
    let bearer = value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    Some(bearer.map_or("", |(_, token)| token.trim()))
}

fn forwarded(headers: &HeaderMap) -> Option<Vec<u8>> {
    let value = headers.get(FORWARDED_CERTIFICATE)?.to_str().unwrap_or_default();
    Some(BASE64_STANDARD.decode(value.trim_matches(':')).unwrap_or_default())
}
