//! Who is calling, and what they may do. `docs/security.md` states the rules.

mod tenant;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use tokio_rustls::rustls::pki_types::CertificateDer;
use wavesmith_core::Error;

pub use tenant::{Held, Tenant};

use crate::config::{Client, Config, Right};

const LEAST_TOKEN_LENGTH: usize = 16;

#[derive(Clone)]
pub struct Caller {
    pub tenant: Arc<Tenant>,
    rights: Arc<[Right]>,
    /// Could read the cache's folder anyway, and so may administer any tenant.
    pub is_owner: bool,
}

impl Caller {
    pub fn may(&self, right: Right) -> bool {
        self.rights.contains(&right)
    }

    pub fn require(&self, right: Right) -> Result<(), Error> {
        if self.may(right) {
            return Ok(());
        }
        let advice = match right {
            Right::Administer => {
                "; grant it under [[clients]], or use the cache's folder with no server"
            }
            _ => "",
        };
        let right = format!("{right:?}").to_ascii_lowercase();
        Err(Error::denied(format!("this client lacks the right `{right}`{advice}")))
    }
}

/// What a connection proves about its other end.
pub enum Peer {
    /// A Unix socket that only the service's user can open.
    Local,
    /// With a certificate that the client authority signed, or none.
    Network(Option<CertificateDer<'static>>),
}

pub struct Access {
    owner: Caller,
    /// Whether the configuration lists clients. If not, whoever can connect may compile.
    is_restricted: bool,
    /// By the token's hash, so that the time of a lookup tells nothing about the token.
    tokens: HashMap<blake3::Hash, Caller>,
    certificates: HashMap<String, Caller>,
    anonymous: Option<Caller>,
}

impl Access {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let mut tenants = HashMap::new();
        let mut caller = |name: &str, rights: &[Right], is_owner| {
            let quotas = config.tenants.get(name).cloned().unwrap_or_default();
            let new_tenant = || Arc::new(Tenant::new(name, &quotas, &config.limits));
            let tenant = tenants.entry(name.to_owned()).or_insert_with(new_tenant).clone();
            Caller { tenant, rights: rights.into(), is_owner }
        };
        use Right::*;
        let is_restricted = !config.clients.is_empty();
        let mut access = Self {
            owner: caller("", &[Lookup, Compile, Upload, Administer], true),
            is_restricted,
            tokens: HashMap::new(),
            certificates: HashMap::new(),
            anonymous: (!is_restricted).then(|| caller("", &[Lookup, Compile], false)),
        };
        for (index, client) in config.clients.iter().enumerate() {
            let added = access.add(client, caller(&client.tenant, &client.rights, false), config);
            added.with_context(|| format!("client number {} in the configuration", index + 1))?;
        }
        if let Some(name) = config.tenants.keys().find(|name| !tenants.contains_key(*name)) {
            bail!("tenant {name:?} has quotas but no client");
        }
        Ok(access)
    }

    fn add(&mut self, client: &Client, caller: Caller, config: &Config) -> anyhow::Result<()> {
        let is_certified = client.certificate_name.is_some();
        ensure!(
            is_certified || !caller.may(Right::Proxy),
            "a proxy must be known by its certificate"
        );
        let earlier = match (&client.token_file, &client.certificate_name, client.anonymous) {
            (Some(path), None, false) => {
                let token = wavesmith_client::read_text(path)
                    .with_context(|| path.display().to_string())?;
                let token = token.trim();
                let is_sound = token.len() >= LEAST_TOKEN_LENGTH
                    && token.bytes().all(|b| b.is_ascii_graphic());
                ensure!(
                    is_sound,
                    "a token is at least {LEAST_TOKEN_LENGTH} ASCII characters, with no spaces"
                );
                self.tokens.insert(blake3::hash(token.as_bytes()), caller)
            }
            (None, Some(name), false) => {
                let has_authority =
                    config.tls.as_ref().is_some_and(|tls| tls.client_authority.is_some());
                ensure!(has_authority, "certificate_name needs client_authority under [tls]");
                self.certificates.insert(name.to_ascii_lowercase(), caller)
            }
            (None, None, true) => self.anonymous.replace(caller),
            _ => bail!("give exactly one of token_file, certificate_name and anonymous = true"),
        };
        ensure!(earlier.is_none(), "an earlier client has the same credential");
        Ok(())
    }

    /// Whoever runs the service.
    pub fn owner(&self) -> Caller {
        self.owner.clone()
    }

    /// A token comes first, then a certificate. A wrong one is refused, and never taken as none.
    pub fn identify(
        &self,
        peer: &Peer,
        token: Option<&str>,
        forwarded: Option<&[u8]>,
    ) -> Result<Caller, Error> {
        let mut certified = match peer {
            Peer::Local if !self.is_restricted => return Ok(self.owner()),
            Peer::Network(Some(certificate)) if self.is_restricted => {
                Some(self.by_certificate(certificate))
            }
            _ => None,
        };
        if matches!(certified, Some(Ok(proxy)) if proxy.may(Right::Proxy)) {
            certified = forwarded.map(|certificate| self.by_certificate(&certificate.into()));
        }
        let caller = match (token.filter(|_| self.is_restricted), certified) {
            (Some(token), _) => {
                self.tokens.get(&blake3::hash(token.as_bytes())).ok_or("the token is unknown")
            }
            (None, Some(certified)) => certified,
            (None, None) => {
                self.anonymous.as_ref().ok_or("the server needs a token or a client certificate")
            }
        };
        caller.cloned().map_err(Error::denied)
    }

    fn by_certificate(&self, certificate: &CertificateDer<'_>) -> Result<&Caller, &'static str> {
        let parsed = webpki::EndEntityCert::try_from(certificate)
            .map_err(|_| "the certificate is malformed")?;
        let mut names = parsed.valid_dns_names();
        names
            .find_map(|name| self.certificates.get(&name.to_ascii_lowercase()))
            .ok_or("the certificate names no known client")
    }
}
