//! Errors on the wire: as a gRPC status for a whole call, or as a message for one item.

use std::collections::HashMap;
use std::time::Duration;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use wavesmith_core::{Cause, Error, Position};

use crate::v1;

const DOMAIN: &str = "wavesmith";

/// About the time in which a busy worker frees a few places in its queue.
const RETRY_DELAY: Duration = Duration::from_millis(100);

const CAUSES: [(Cause, v1::Cause, Code); 7] = [
    (Cause::Invalid, v1::Cause::Invalid, Code::InvalidArgument),
    (Cause::Unsupported, v1::Cause::Unsupported, Code::Unimplemented),
    (Cause::TooLarge, v1::Cause::TooLarge, Code::ResourceExhausted),
    (Cause::Timeout, v1::Cause::Timeout, Code::DeadlineExceeded),
    (Cause::Unavailable, v1::Cause::Unavailable, Code::Unavailable),
    (Cause::Internal, v1::Cause::Internal, Code::Internal),
    (Cause::Denied, v1::Cause::Denied, Code::PermissionDenied),
];

fn wire_forms(cause: Cause) -> (v1::Cause, Code) {
    let row = CAUSES.iter().find(|row| row.0 == cause).expect("every cause has a row");
    (row.1, row.2)
}

pub fn status_from_error(error: Error) -> Status {
    let place = error.position.iter().flat_map(|at| [("line", at.line), ("column", at.column)]);
    let metadata: HashMap<_, _> = place.map(|(key, n)| (key.to_owned(), n.to_string())).collect();
    let reason = error.cause.name().to_ascii_uppercase();
    let mut details = ErrorDetails::with_error_info(reason, DOMAIN, metadata);
    if error.cause == Cause::Unavailable {
        details.set_retry_info(Some(RETRY_DELAY));
    }
    Status::with_error_details(wire_forms(error.cause).1, error.to_string(), details)
}

/// The error in a status that a Wavesmith server made, as opposed to a proxy or the transport.
pub fn error_from_status(status: &Status) -> Option<Error> {
    let info = status.get_details_error_info().filter(|info| info.domain == DOMAIN)?;
    let cause = CAUSES
        .iter()
        .find(|row| row.0.name().eq_ignore_ascii_case(&info.reason))
        .map_or(Cause::Internal, |row| row.0);
    let number = |key| info.metadata.get(key)?.parse().ok();
    let position =
        number("line").zip(number("column")).map(|(line, column)| Position { line, column });
    // The status message repeats the position, for clients that read no details.
    let prefix = Error::new(cause, "").at(position).to_string();
    Some(Error::new(cause, status.message().trim_start_matches(&prefix)).at(position))
}

/// How long the server asks a client to wait before it tries again.
pub fn retry_delay(status: &Status) -> Option<Duration> {
    status.get_details_retry_info()?.retry_delay
}

impl From<Error> for v1::Error {
    fn from(error: Error) -> Self {
        let (line, column) = error.position.map_or((0, 0), |at| (at.line, at.column));
        Self { cause: wire_forms(error.cause).0.into(), message: error.message, line, column }
    }
}

impl From<v1::Error> for Error {
    fn from(error: v1::Error) -> Self {
        let row = CAUSES.iter().find(|row| row.1 == error.cause());
        let position =
            (error.line > 0).then_some(Position { line: error.line, column: error.column });
        Self::new(row.map_or(Cause::Internal, |row| row.0), error.message).at(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_survives_both_wire_forms() {
        for (cause, ..) in CAUSES {
            for position in [None, Some(Position { line: 3, column: 14 })] {
                let error = Error::new(cause, "why\n\u{e9}").at(position);
                assert_eq!(
                    error_from_status(&status_from_error(error.clone())),
                    Some(error.clone())
                );
                assert_eq!(Error::from(v1::Error::from(error.clone())), error);
            }
        }
    }
}
