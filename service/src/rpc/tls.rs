//! The server's side of TLS.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use wavesmith_client::read_text;

use crate::config;

pub fn acceptor(files: &config::Tls) -> anyhow::Result<TlsAcceptor> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but keeps drivers small")]
    let provider = Arc::new(ring::default_provider());
    let verifier = match &files.client_authority {
        Some(path) => {
            let mut roots = RootCertStore::empty();
            read_pem::<CertificateDer>(path)?.into_iter().try_for_each(|root| roots.add(root))?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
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
