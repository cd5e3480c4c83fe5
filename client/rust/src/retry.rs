//! Repeats a call while the service is unavailable. Work is content-addressed, so that is safe.

use std::error::Error as _;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tonic::{Code, Status};
use wavesmith_core::{Cause, Error};
use wavesmith_proto::{API_VERSION, API_VERSION_HEADER, Address, error_from_status, retry_delay};

use crate::Config;
use crate::config::describe;

/// The first retry does not wait: the usual cause is a connection that closed while idle.
const SHORTEST_DELAY: Duration = Duration::from_millis(20);
const LONGEST_DELAY: Duration = Duration::from_secs(2);

/// Why one attempt failed.
pub enum Failure {
    Status(Status),
    BadReply(Error),
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self::Status(status)
    }
}

pub async fn with_retries<T, Attempt>(
    config: &Config,
    deadline: Instant,
    mut attempt: impl FnMut() -> Attempt,
) -> Result<T, Error>
where
    Attempt: Future<Output = Result<T, Failure>>,
{
    let (mut retries_left, mut delay) = (config.retries, Duration::ZERO);
    loop {
        let (error, asked_delay) = match timeout_at(deadline, attempt()).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(Failure::BadReply(error))) => (error, None),
            Ok(Err(Failure::Status(status))) if Instant::now() < deadline => {
                (explain(&status, config), retry_delay(&status))
            }
            _ => {
                let (address, timeout) = (&config.address, config.timeout);
                return Err(Error::timeout(format!("no answer from {address} within {timeout:?}")));
            }
        };
        // The random part keeps clients that failed together from coming back together.
        let pause = delay.max(asked_delay.unwrap_or_default()).mul_f64(1.0 + fastrand::f64() / 2.0);
        if error.cause != Cause::Unavailable
            || retries_left == 0
            || pause >= deadline.saturating_duration_since(Instant::now())
        {
            return Err(error);
        }
        sleep(pause).await;
        retries_left -= 1;
        delay = (delay * 2).clamp(SHORTEST_DELAY, LONGEST_DELAY);
    }
}

/// A status without our details comes from the transport, a proxy or another kind of server.
pub fn explain(status: &Status, config: &Config) -> Error {
    error_from_status(status).unwrap_or_else(|| {
        let address = &config.address;
        let reason = status.source().map_or_else(|| status.message().to_owned(), describe);
        match status.code() {
            Code::Unimplemented => {
                let stated =
                    status.metadata().get(API_VERSION_HEADER).and_then(|v| v.to_str().ok());
                Error::unsupported(format!(
                    "this client speaks Wavesmith API {API_VERSION}, and {address} speaks {}",
                    stated.unwrap_or("none; is that the service's gRPC port?")
                ))
            }
            Code::Unauthenticated | Code::PermissionDenied => {
                Error::denied(format!("{address}: {reason}"))
            }
            Code::OutOfRange => Error::too_large(format!("{address}: {reason}")),
            Code::DeadlineExceeded => Error::timeout(format!("{address}: {reason}")),
            _ => {
                let advice = advice(&reason, config).map(|advice| format!("; {advice}"));
                Error::unavailable(format!("{address}: {reason}{}", advice.unwrap_or_default()))
            }
        }
    })
}

/// The likely cure for a connection that failed. Its error comes through as text alone.
fn advice(reason: &str, config: &Config) -> Option<&'static str> {
    let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    let is_dropped = says(&["broken pipe", "connection closed", "Connection reset", "frame with"]);
    Some(if says(&["Connection refused", "No such file"]) {
        "is `wavesmith serve` running there?"
    } else if says(&["InvalidContentType"]) {
        "the server speaks no TLS, so drop https:// and the WAVESMITH_TLS_ variables"
    } else if says(&["UnknownIssuer"]) {
        "name the certificate's authority in WAVESMITH_TLS_CA"
    } else if config.tls.is_some() && (is_dropped || says(&["CertificateRequired", "UnknownCA"])) {
        "if the server wants a certificate, name it in WAVESMITH_TLS_CERT and WAVESMITH_TLS_KEY"
    } else if is_dropped && matches!(config.address, Address::Tcp { .. }) {
        "if the server uses TLS, put https:// before its address"
    } else {
        return None;
    })
}
