//! The service's settings, and their defaults. `docs/configuration.md` describes each.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use serde::{Deserialize, Deserializer};
use wavesmith_proto::Address;

pub const MAX_NICENESS: u8 = 19;

/// Finding it reads several files.
static CORES: LazyLock<NonZeroUsize> =
    LazyLock::new(|| std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN));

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
            count: *CORES,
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
    /// The cache's folder is `cache_dir`, or else the environment's, or else the file's.
    pub fn read(path: Option<&Path>, cache_dir: Option<PathBuf>) -> anyhow::Result<Self> {
        let parse = |path| {
            let config: Self = toml::from_str(&wavesmith_client::read_text(path)?)?;
            config.check().map(|()| config)
        };
        let read = |path| parse(path).with_context(|| path.display().to_string());
        let mut config = path.map_or_else(|| Ok(Self::default()), read)?;
        config.cache.dir = cache_dir.or(folder_in("WAVESMITH_CACHE_DIR")).or(config.cache.dir);
        Ok(config)
    }

    fn check(&self) -> anyhow::Result<()> {
        let Self { cache, workers, limits, .. } = self;
        ensure!((0.0..=1.0).contains(&self.audit_share), "audit_share must be from 0 to 1");
        ensure!(limits.source_size <= ByteSize::mib(128), "source_size is at most 128 MiB");
        ensure!(workers.niceness <= MAX_NICENESS, "niceness is at most {MAX_NICENESS}");
        for (name, is_zero) in [
            ("idle_time", limits.idle_time.is_zero()),
            ("time_limit", workers.time_limit.is_zero()),
            ("memory_limit", workers.memory_limit.as_u64() == 0),
            ("connections", limits.connections == 0),
            ("batch_size", limits.batch_size == 0),
        ] {
            ensure!(!is_zero, "{name} must be above 0");
        }
        // Whoever writes such a number means megabytes or gigabytes.
        for (name, size) in [
            ("memory_size", cache.memory_size.as_u64()),
            ("disk_size", cache.disk_size.as_u64()),
            ("memory_limit", workers.memory_limit.as_u64()),
        ] {
            ensure!(
                !(1..=16384).contains(&size),
                "{name} is only {size} bytes; give it a unit, as in \"{size} MiB\""
            );
        }
        let is_abridged = |folder: &PathBuf| folder.starts_with("~");
        ensure!(
            !cache.dir.iter().chain(&self.drivers.dir).any(is_abridged),
            "only a shell knows `~`; write the folder's path in full"
        );
        Ok(())
    }
}

impl Workers {
    pub fn limits(&self) -> wavesmith_worker::Limits {
        wavesmith_worker::Limits { time: self.time_limit, memory: self.memory_limit.as_u64() }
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
        let users = || Some(user_folder("XDG_DATA_HOME", ".local/share")?.join("drivers"));
        self.dir.clone().or(folder_in("WAVESMITH_DRIVERS_DIR")).or_else(users)
    }
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let from_xdg = folder_in(variable).filter(|folder| folder.is_absolute());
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
