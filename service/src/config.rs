//! The service's settings, and their defaults. `docs/configuration.md` describes each.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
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
    pub tls: Option<Tls>,
    pub cache: Cache,
    pub workers: Workers,
    pub limits: Limits,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// When set, every client must show a certificate that this authority signed.
    pub client_authority: Option<PathBuf>,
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
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub source_size: ByteSize,
    pub batch_size: usize,
    /// For each priority.
    pub queue_length: usize,
    /// For each priority.
    pub queue_size: ByteSize,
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
        }
    }
}

impl Config {
    pub fn read(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let parse = || anyhow::Ok(toml::from_str(&wavesmith_client::read_text(path)?)?);
        parse().with_context(|| path.display().to_string())
    }
}

impl Cache {
    /// The given folder, or else the user's.
    pub fn folder(&self) -> Option<PathBuf> {
        let from_xdg =
            std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|p| p.is_absolute());
        let user_cache = from_xdg.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        self.dir.clone().or(user_cache.map(|folder| folder.join("wavesmith")))
    }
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
