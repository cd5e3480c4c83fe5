//! How to reach a server, and how long to keep trying.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use wavesmith_core::Error;
use wavesmith_proto::Address;

#[derive(Clone, Debug)]
pub struct Config {
    pub address: Address,
    /// The longest that one call may take, with all of its retries.
    pub timeout: Duration,
    /// How often to try again while the service is unavailable.
    pub retries: u32,
    pub tls: Option<Tls>,
    /// Sent only over TLS, a Unix socket or loopback.
    pub token: Option<Token>,
}

/// A bearer token, which debug output does not show.
#[derive(Clone, Debug)]
pub struct Token(pub(crate) AsciiMetadataValue);

impl FromStr for Token {
    type Err = Error;

    fn from_str(token: &str) -> Result<Self, Error> {
        let header = format!("Bearer {}", token.trim()).parse::<AsciiMetadataValue>();
        let mut header = header.map_err(|_| Error::invalid("a token must be one line of ASCII"))?;
        header.set_sensitive(true);
        Ok(Self(header))
    }
}

/// Files in PEM format.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// Who may sign the server's certificate. When absent, the system's authorities.
    pub authority: Option<PathBuf>,
    /// This client's certificate and private key, for a server that asks for one.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Config {
    pub fn new(address: Address) -> Self {
        Self { address, timeout: Duration::from_secs(300), retries: 6, tls: None, token: None }
    }

    /// Reads `WAVESMITH_SERVER` and the variables of [`Config::for_server`].
    pub fn from_env() -> Result<Self, Error> {
        Self::for_server(&variable("WAVESMITH_SERVER").unwrap_or(Address::default().to_string()))
    }

    /// Takes `HOST:PORT`, `unix:PATH` or, for TLS, `https://HOST:PORT`. Reads `WAVESMITH_TOKEN`, and
    /// `WAVESMITH_TLS_CA`, `WAVESMITH_TLS_CERT` and `WAVESMITH_TLS_KEY`, which turn TLS on over TCP.
    pub fn for_server(server: &str) -> Result<Self, Error> {
        let secure = server.trim().strip_prefix("https://");
        let mut config = Self::new(secure.unwrap_or(server).parse()?);
        config.token = variable("WAVESMITH_TOKEN").map(|token| token.parse()).transpose()?;
        let [authority, certificate, key] =
            ["WAVESMITH_TLS_CA", "WAVESMITH_TLS_CERT", "WAVESMITH_TLS_KEY"]
                .map(|name| variable(name).map(PathBuf::from));
        if certificate.is_some() != key.is_some() {
            return Err(Error::invalid(
                "set both WAVESMITH_TLS_CERT and WAVESMITH_TLS_KEY, or neither",
            ));
        }
        let is_tcp = matches!(config.address, Address::Tcp { .. });
        if secure.is_some() || is_tcp && (authority.is_some() || key.is_some()) {
            config.tls = Some(Tls { authority, identity: certificate.zip(key) });
        }
        Ok(config)
    }

    pub(crate) fn endpoint(&self) -> Result<Endpoint, Error> {
        let address = &self.address;
        let uri = match (address, &self.tls) {
            (Address::Unix(_), None) => address.to_string(),
            (Address::Unix(_), Some(_)) => {
                return Err(Error::invalid("a Unix socket takes no TLS"));
            }
            (Address::Tcp { host, .. }, None) if self.token.is_some() && !is_loopback(host) => {
                let advice =
                    format!("a token would cross the network in clear; use https://{address}");
                return Err(Error::invalid(advice));
            }
            (Address::Tcp { .. }, None) => format!("http://{address}"),
            (Address::Tcp { .. }, Some(_)) => format!("https://{address}"),
        };
        let unusable =
            |error| Error::invalid(format!("cannot use {address}: {}", describe(&error)));
        let endpoint = Endpoint::from_shared(uri)
            .map_err(unusable)?
            .connect_timeout(self.timeout.min(Duration::from_secs(10)))
            // Finds a server that vanished without closing, while a long compile is awaited.
            .http2_keep_alive_interval(Duration::from_secs(30));
        match &self.tls {
            Some(tls) => endpoint.tls_config(tls.load()?).map_err(unusable),
            None => Ok(endpoint),
        }
    }
}

impl Tls {
    fn load(&self) -> Result<ClientTlsConfig, Error> {
        let read = |path: &Path| {
            let unusable = |problem| Error::invalid(format!("{}: {problem}", path.display()));
            let text = crate::read_text(path).map_err(|error| unusable(error.to_string()))?;
            let is_pem = text.contains("-----BEGIN ");
            is_pem.then_some(text).ok_or_else(|| unusable("it holds no PEM data".to_owned()))
        };
        let config = match &self.authority {
            Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        Ok(match &self.identity {
            Some((certificate, key)) => {
                config.identity(Identity::from_pem(read(certificate)?, read(key)?))
            }
            None => config,
        })
    }
}

fn is_loopback(host: &str) -> bool {
    let as_number = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || as_number.is_ok_and(|ip| ip.is_loopback())
}

/// An environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The innermost cause, since the outer ones say only "transport error".
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
