//! Who a node takes a caller for, when the proxy stands between them.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::join_all;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tonic::Code;
use wavesmith_client::v1::compile_service_client::CompileServiceClient;
use wavesmith_client::v1::{CompileResponse, Origin};
use wavesmith_client::{Cause, Client, Config};

use crate::farm::{Farm, slow, small};

fn with_token(farm: &Farm, client: &str) -> Config {
    Config { token: Some(farm.token(client).parse().unwrap()), ..farm.secure_config("proxy") }
}

fn with_certificate(farm: &Farm, part: &str, [certificate, key]: [&str; 2]) -> Config {
    let (mut config, secrets) = (farm.secure_config(part), farm.path("secrets"));
    config.tls.as_mut().unwrap().identity = Some((secrets.join(certificate), secrets.join(key)));
    config
}

const BUILDER: [&str; 2] = ["client/builder.crt", "client/builder.key"];
const PROXY: [&str; 2] = ["proxy/proxy.pem"; 2];

/// Compiles one shader, with a `client-cert` header for each of `claims`.
async fn compile(config: Config, claims: &[&str]) -> Result<CompileResponse, Code> {
    let client = Client::new(config).unwrap();
    let mut request = client.request(small(0), None);
    for claim in claims {
        request.metadata_mut().append("client-cert", claim.parse().unwrap());
    }
    let reply = CompileServiceClient::new(client.channel()).compile(request).await;
    reply.map(tonic::Response::into_inner).map_err(|status| status.code())
}

#[tokio::test]
async fn tokens_certificates_rights_and_quotas_hold_through_the_proxy() {
    let farm = Farm::start(&["--secure", "--nodes", "1"]);
    let player = compile(with_token(&farm, "player"), &[]).await.unwrap();
    let builder = compile(with_certificate(&farm, "proxy", BUILDER), &[]).await.unwrap();
    assert_eq!((&builder.key, builder.origin()), (&player.key, Origin::Memory));
    let guest = compile(with_token(&farm, "guest"), &[]).await.unwrap();
    assert_eq!(guest.origin(), Origin::Miss);
    assert_ne!(guest.key, player.key);

    assert_eq!(compile(with_token(&farm, "operator"), &[]).await, Err(Code::PermissionDenied));
    assert_eq!(compile(farm.secure_config("proxy"), &[]).await, Err(Code::Unauthenticated));
    assert!(compile(farm.config(), &[]).await.is_err(), "the proxy demands TLS");

    let guest = Client::new(Config { retries: 0, ..with_token(&farm, "guest") }).unwrap();
    let flood = join_all((0..150).map(|number| guest.upload(slow(number)))).await;
    let refusal = flood.into_iter().find_map(Result::err).unwrap();
    assert_eq!(refusal.cause, Cause::Unavailable);
    assert!(refusal.message.contains("limit of 64 compiles"), "{refusal}");
}

#[tokio::test]
async fn only_the_proxy_can_name_a_client() {
    let farm = Farm::start(&["--secure", "--nodes", "1"]);
    let certificate = CertificateDer::from_pem_file(farm.path("secrets").join(BUILDER[0])).unwrap();
    let claim = &format!(":{}:", BASE64_STANDARD.encode(certificate))[..];
    assert!(compile(with_certificate(&farm, "node1", PROXY), &[claim]).await.is_ok());

    let refused = Err(Code::Unauthenticated);
    assert_eq!(compile(with_certificate(&farm, "node1", PROXY), &[]).await, refused);
    assert_eq!(compile(farm.secure_config("node1"), &[claim]).await, refused);
    assert_eq!(compile(farm.secure_config("proxy"), &[claim]).await, refused);
    assert_eq!(compile(farm.secure_config("proxy"), &[claim, claim]).await, refused);
    // A true certificate wins over a header, and each authority counts on its own side only.
    assert!(compile(with_certificate(&farm, "proxy", BUILDER), &[":AAAA:"]).await.is_ok());
    assert!(compile(with_certificate(&farm, "node1", BUILDER), &[claim]).await.is_err());
    assert!(compile(with_certificate(&farm, "proxy", PROXY), &[claim]).await.is_err());
}
