//! Where a server listens.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use wavesmith_core::Error;

/// `HOST:PORT` or `unix:PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl Default for Address {
    fn default() -> Self {
        Self::Tcp { host: "127.0.0.1".to_owned(), port: 7878 }
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let parsed = match text.strip_prefix("unix://").or(text.strip_prefix("unix:")) {
            Some(path) => (!path.is_empty()).then(|| Self::Unix(path.into())),
            None => text.trim_start_matches("http://").rsplit_once(':').and_then(|(host, port)| {
                let port = port.trim_end_matches('/').parse().ok()?;
                let is_host = !host.is_empty() && !host.contains('/');
                is_host.then(|| Self::Tcp { host: host.to_owned(), port })
            }),
        };
        parsed.ok_or_else(|| Error::invalid(format!("{text:?} is neither HOST:PORT nor unix:PATH")))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
