//! What TLS runs on.

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

/// Makes ring the process's default for rustls, unless it has one, and returns it.
///
/// Left alone, rustls has ring start each handshake with P-384, which costs either side milliseconds
/// more than X25519. A [`crate::Client`] never calls this by itself, since the default belongs to
/// the program.
pub fn install_cryptography() -> CryptoProvider {
    use ring::kx_group::{SECP256R1, SECP384R1, X25519};
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but keeps drivers small")]
    let usual = ring::default_provider();
    let provider = CryptoProvider { kx_groups: vec![X25519, SECP256R1, SECP384R1], ..usual };
    let _ = provider.clone().install_default();
    provider
}
