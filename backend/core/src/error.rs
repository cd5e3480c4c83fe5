//! The one error type that travels from a compiler to a driver.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the caller should do about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    /// The request is malformed. Retrying cannot help.
    Invalid,
    /// The request is fine, but the GPU or the compiler lacks a feature.
    Unsupported,
    /// The request is past a stated limit.
    TooLarge,
    /// The deadline or the compile time limit passed.
    Timeout,
    /// The service is busy or away. Try again.
    Unavailable,
    /// A fault in the service or its compiler.
    Internal,
    /// The caller is unknown, or lacks the right.
    Denied,
}

impl Cause {
    /// The name used in JSON output and metric labels.
    pub fn name(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Unsupported => "unsupported",
            Self::TooLarge => "too_large",
            Self::Timeout => "timeout",
            Self::Unavailable => "unavailable",
            Self::Internal => "internal",
            Self::Denied => "denied",
        }
    }

    /// Whether the same compile always fails the same way, so that the failure may be remembered.
    pub fn is_permanent(self) -> bool {
        matches!(self, Self::Invalid | Self::Unsupported)
    }
}

/// A place in IR text, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub cause: Cause,
    pub message: String,
    pub position: Option<Position>,
}

impl Error {
    /// Messages quote the input, and must still fit in an HTTP/2 trailer, twice and encoded.
    const MAX_MESSAGE_BYTES: usize = 1200;

    pub fn new(cause: Cause, message: impl fmt::Display) -> Self {
        let mut message = message.to_string();
        if message.len() > Self::MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(Self::MAX_MESSAGE_BYTES));
            message.push_str("...");
        }
        Self { cause, message, position: None }
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(Cause::Invalid, message)
    }

    pub fn unsupported(message: impl fmt::Display) -> Self {
        Self::new(Cause::Unsupported, message)
    }

    pub fn too_large(message: impl fmt::Display) -> Self {
        Self::new(Cause::TooLarge, message)
    }

    pub fn timeout(message: impl fmt::Display) -> Self {
        Self::new(Cause::Timeout, message)
    }

    pub fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(Cause::Unavailable, message)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(Cause::Internal, message)
    }

    pub fn denied(message: impl fmt::Display) -> Self {
        Self::new(Cause::Denied, message)
    }

    pub fn at(self, position: Option<Position>) -> Self {
        Self { position, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Position { line, column }) = self.position {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
