//! The service's settings, and their defaults. `docs/configuration.md` describes each.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use serde::{Deserialize, Deserializer};
use wavesmith_proto::Address;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "addresses")]
    pub listen: Vec<Address>,
    pub metrics_listen: Option<String>,
    pub allow_open_network: bool,
    /// How long a stopping node goes on serving while it reports that it is not ready.
    #[serde(with = "humantime_serde")]
    pub drain_delay: Duration,
    /// The share of hits to compile again and compare.
    pub audit_share: f64,
    pub tls: Option<Tls>,
    pub clients: Vec<Client>,
    pub tenants: BTreeMap<String, Quotas>,
    pub cache: Cache,
    pub shared: Option<Shared>,
    pub workers: Workers,
    pub drivers: Drivers,
    pub limits: Limits,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Who may sign clients' certificates.
    pub client_authority: Option<PathBuf>,
}

/// Someone who may call, known by exactly one of a token, a certificate, or having neither.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub token_file: Option<PathBuf>,
    /// A DNS name in the client's certificate.
    pub certificate_name: Option<String>,
    #[serde(default)]
    pub anonymous: bool,
    #[serde(default)]
    pub tenant: String,
    pub rights: Vec<Right>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    Lookup,
    Compile,
    Upload,
    Administer,
    /// Speak for the client whose certificate a request forwards.
    Proxy,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quotas {
    pub shaders_per_second: Option<NonZeroU32>,
    pub stored_per_hour: Option<ByteSize>,
    pub queue_length: Option<usize>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shared {
    pub bucket: String,
    #[serde(default)]
    pub prefix: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Take credentials from the platform when the environment holds no keys.
    #[serde(default)]
    pub platform_credentials: bool,
    #[serde(default, with = "humantime_serde")]
    pub read_time_limit: Option<Duration>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub dir: Option<PathBuf>,
    pub memory_size: ByteSize,
    /// 0 turns the disk tier off.
    pub disk_size: ByteSize,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workers {
    pub count: NonZeroUsize,
    #[serde(with = "humantime_serde")]
    pub time_limit: Duration,
    pub memory_limit: ByteSize,
    /// How much nicer than a server its compiles run.
    pub niceness: u8,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Drivers {
    pub dir: Option<PathBuf>,
    /// Store the binaries that clients with the right to upload send.
    pub accept_contributions: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub source_size: ByteSize,
    pub batch_size: usize,
    /// For each tenant and priority.
    pub queue_length: usize,
    /// For each tenant and priority.
    pub queue_size: ByteSize,
    /// Of one tenant's requests that are arriving or being answered.
    pub requests_size: ByteSize,
    pub connections: usize,
    #[serde(with = "humantime_serde")]
    pub idle_time: Duration,
}

impl Default for Cache {
    fn default() -> Self {
        Self { dir: None, memory_size: ByteSize::mib(128), disk_size: ByteSize::gib(10) }
    }
}

impl Default for Workers {
    fn default() -> Self {
        Self {
            count: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            time_limit: Duration::from_secs(60),
            memory_limit: ByteSize::gib(2),
            niceness: 10,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            source_size: ByteSize::mib(32),
            batch_size: 4096,
            queue_length: 1024,
            queue_size: ByteSize::mib(256),
            requests_size: ByteSize::mib(512),
            connections: 10_000,
            idle_time: Duration::from_secs(300),
        }
    }
}

impl Config {
    pub fn read(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let parse = || {
            let config: Self = toml::from_str(&wavesmith_client::read_text(path)?)?;
            ensure!((0.0..=1.0).contains(&config.audit_share), "audit_share must be from 0 to 1");
            ensure!(
                config.limits.source_size <= ByteSize::mib(128),
                "source_size is at most 128 MiB"
            );
            ensure!(!config.limits.idle_time.is_zero(), "idle_time must be above 0");
            Ok(config)
        };
        parse().with_context(|| path.display().to_string())
    }
}

impl Cache {
    /// The given folder, or else the user's.
    pub fn folder(&self) -> Option<PathBuf> {
        self.dir.clone().or_else(|| user_folder("XDG_CACHE_HOME", ".cache"))
    }
}

impl Drivers {
    /// The given folder, or else the environment's, or else the user's.
    pub fn folder(&self) -> Option<PathBuf> {
        let from_env = std::env::var_os("WAVESMITH_DRIVERS_DIR").filter(|dir| !dir.is_empty());
        let users = || Some(user_folder("XDG_DATA_HOME", ".local/share")?.join("drivers"));
        self.dir.clone().or(from_env.map(PathBuf::from)).or_else(users)
    }
}

fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let from_xdg = std::env::var_os(variable).map(PathBuf::from).filter(|p| p.is_absolute());
    Some(from_xdg.or_else(|| Some(std::env::home_dir()?.join(under_home)))?.join("wavesmith"))
}

fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Address>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected an address or a list of them")]
    enum OneOrMany {
        One(String),
        Many(Vec<String>),
    }
    let texts = match OneOrMany::deserialize(deserializer)? {
        OneOrMany::One(text) => vec![text],
        OneOrMany::Many(texts) => texts,
    };
    texts.iter().map(|text| text.parse().map_err(serde::de::Error::custom)).collect()
}
