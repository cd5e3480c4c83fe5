//! The server's side of TLS, with certificates that may be replaced while it runs.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{NamedGroup, RootCertStore, ServerConfig};
use tracing::{info, warn};
use wavesmith_client::{install_cryptography, read_text};

use crate::config;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Tls {
    files: config::Tls,
    demands_certificate: bool,
    loaded: Mutex<Loaded>,
}

struct Loaded {
    acceptor: TlsAcceptor,
    modified: Vec<Option<SystemTime>>,
    checked: Instant,
}

impl Tls {
    /// With `demands_certificate` and a client authority, the handshake itself refuses strangers.
    pub fn load(files: config::Tls, demands_certificate: bool) -> anyhow::Result<Self> {
        let (modified, checked) = (modification_times(&files), Instant::now());
        let loaded = Mutex::new(Loaded {
            acceptor: acceptor(&files, demands_certificate)?,
            modified,
            checked,
        });
        Ok(Self { files, demands_certificate, loaded })
    }

    /// Reads the files again if they have changed. While they are unusable, as between the writes
    /// of a certificate and of its key, the old ones serve.
    pub fn acceptor(&self) -> TlsAcceptor {
        let mut loaded = self.loaded.lock();
        if loaded.checked.elapsed() >= CHECK_INTERVAL {
            loaded.checked = Instant::now();
            let modified = modification_times(&self.files);
            if modified != loaded.modified {
                match acceptor(&self.files, self.demands_certificate) {
                    Ok(acceptor) => {
                        info!("loaded new TLS certificates");
                        (loaded.acceptor, loaded.modified) = (acceptor, modified);
                    }
                    Err(error) => {
                        warn!(error = format!("{error:#}"), "keeping the old TLS certificates")
                    }
                }
            }
        }
        loaded.acceptor.clone()
    }
}

fn modification_times(files: &config::Tls) -> Vec<Option<SystemTime>> {
    let paths = [&files.certificate, &files.key].into_iter().chain(&files.client_authority);
    paths.map(|path| path.metadata().and_then(|about| about.modified()).ok()).collect()
}

fn acceptor(files: &config::Tls, demands_certificate: bool) -> anyhow::Result<TlsAcceptor> {
    let mut provider = install_cryptography();
    // While it has P-384, rustls makes any client that knows it start over with that.
    provider.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
    let provider = Arc::new(provider);
    let verifier = match &files.client_authority {
        Some(path) => {
            let mut roots = RootCertStore::empty();
            read_pem::<CertificateDer>(path)?.into_iter().try_for_each(|root| roots.add(root))?;
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            if demands_certificate { verifier } else { verifier.allow_unauthenticated() }.build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let key = read_pem::<PrivateKeyDer>(&files.key)?.remove(0);
    let mut server = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(read_pem(&files.certificate)?, key)
        .with_context(|| format!("cannot use {} with its key", files.certificate.display()))?;
    server.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(server).into())
}

/// Returns at least one item.
fn read_pem<T: PemObject>(path: &Path) -> anyhow::Result<Vec<T>> {
    let read = || {
        let items =
            T::pem_slice_iter(read_text(path)?.as_bytes()).collect::<Result<Vec<_>, _>>()?;
        ensure!(!items.is_empty(), "it holds no PEM data of the kind needed");
        Ok(items)
    };
    read().with_context(|| path.display().to_string())
}
