//! TLS, tokens, rights and tenants.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use wavesmith_client::v1::Origin;
use wavesmith_client::{Cause, Config, Tls, blocking::Client, query_for};

use crate::inputs::{assert_says, compute, error};
use crate::support::{Server, eventually, request, run, shader, wavesmith};

const CLIENTS: &str = r#"
clients = [
    { token_file = "a.token", tenant = "a", rights = ["lookup", "compile", "administer"] },
    { token_file = "b.token", tenant = "b", rights = ["lookup", "compile", "administer"] },
    { token_file = "player.token", tenant = "a", rights = ["lookup"] },
    { certificate_name = "builder", tenant = "a", rights = ["lookup", "compile"] },
    { certificate_name = "proxy", rights = ["proxy"] },
]
"#;
const TLS: &str =
    "tls = { certificate = 'localhost.pem', key = 'localhost.key', client_authority = 'ca.pem' }\n";

/// Writes `NAME.pem` and `NAME.key`, signed by `issuer` or by itself.
fn certify(folder: &Path, name: &str, issuer: Option<&str>) {
    let mut words = format!(
        "req -x509 -newkey ed25519 -noenc -days 2 -subj /CN={name} -keyout {name}.key -out {name}.pem"
    );
    if let Some(issuer) = issuer {
        words += &format!(
            " -CA {issuer}.pem -CAkey {issuer}.key -addext basicConstraints=CA:false -addext subjectAltName=DNS:{name},IP:127.0.0.1"
        );
    }
    run(Command::new("openssl").args(words.split(' ')).current_dir(folder), b"");
}

fn token(name: &str) -> String {
    format!("secret-token-of-{name}")
}

fn secured(config: &str) -> Server {
    let folder = tempfile::tempdir().unwrap();
    for (name, issuer) in [("ca", None), ("other-ca", None), ("stranger", Some("other-ca"))] {
        certify(folder.path(), name, issuer);
    }
    for name in ["localhost", "builder", "proxy", "unlisted"] {
        certify(folder.path(), name, Some("ca"));
    }
    for name in ["a", "b", "player"] {
        std::fs::write(folder.path().join(format!("{name}.token")), token(name) + "\r\n").unwrap();
    }
    std::fs::write(folder.path().join("config.toml"), config).unwrap();
    Server::in_folder(Arc::new(folder), "socket")
}

fn over_tls(
    server: &Server,
    authority: &str,
    certificate: Option<&str>,
    token_name: Option<&str>,
) -> Config {
    let file = |name: &str, extension| server.folder.path().join(name).with_extension(extension);
    let identity = certificate.map(|name| (file(name, "pem"), file(name, "key")));
    Config {
        tls: Some(Tls { authority: Some(file(authority, "pem")), identity }),
        token: token_name.map(|name| token(name).parse().unwrap()),
        retries: 0,
        ..Config::new(server.tcp.parse().unwrap())
    }
}

fn with_token(server: &Server, name: &str) -> Client {
    Client::new(over_tls(server, "ca", None, Some(name))).unwrap()
}

fn is_served(config: Config) -> bool {
    Client::new(config).unwrap().compile(request(shader(0), "gfx1030")).is_ok()
}

#[test]
fn mutual_tls_keeps_strangers_out_and_takes_new_certificates_while_running() {
    let server = secured(TLS);
    assert!(is_served(over_tls(&server, "ca", Some("builder"), None)));
    assert!(!is_served(over_tls(&server, "ca", None, None)));
    assert!(!is_served(over_tls(&server, "ca", Some("stranger"), None)));
    assert!(!is_served(over_tls(&server, "other-ca", Some("builder"), None)));
    assert!(!is_served(Config { retries: 0, ..Config::new(server.tcp.parse().unwrap()) }));

    certify(server.folder.path(), "localhost", Some("other-ca"));
    eventually("the new certificate", || {
        is_served(over_tls(&server, "other-ca", Some("builder"), None))
    });
}

#[test]
fn a_handshake_takes_the_clients_first_key() {
    let server = secured(&format!("{TLS}{CLIENTS}"));
    let mut openssl = Command::new("openssl");
    openssl.args(["s_client", "-msg", "-groups", "X25519:P-256:P-384", "-connect", &server.tcp]);
    let said = String::from_utf8_lossy(&run(&mut openssl, b"")).into_owned();
    assert!(said.contains("X25519") && said.matches("ClientHello").count() == 1, "{said}");
}

#[test]
fn each_client_has_only_its_own_rights() {
    let server = secured(&format!("{TLS}{CLIENTS}"));
    let refusal = |certificate, token| {
        error(
            &Client::new(over_tls(&server, "ca", certificate, token)).unwrap(),
            shader(0),
            "gfx1030",
        )
    };
    assert_says(&refusal(None, None), Cause::Denied, "needs a token");
    assert_says(&refusal(Some("proxy"), None), Cause::Denied, "needs a token");
    assert_says(&refusal(Some("unlisted"), None), Cause::Denied, "no known client");
    assert_says(&refusal(Some("builder"), Some("wrong")), Cause::Denied, "token is unknown");
    assert_says(&refusal(None, Some("player")), Cause::Denied, "lacks the right `compile`");
    assert_says(&error(&server.client(), shader(0), "gfx1030"), Cause::Denied, "needs a token");

    assert!(is_served(over_tls(&server, "ca", Some("builder"), None)));
    assert!(is_served(over_tls(&server, "ca", Some("proxy"), Some("player"))));
    assert_says(
        &with_token(&server, "player").upload(request(shader(0), "gfx1030")).unwrap_err(),
        Cause::Denied,
        "compile",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_proxy_is_believed_about_a_forwarded_certificate() {
    use wavesmith_client::v1::compile_service_client::CompileServiceClient;
    let server = secured(&format!("{TLS}{CLIENTS}"));
    let pem = std::fs::read_to_string(server.folder.path().join("builder.pem")).unwrap();
    let base64: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    for (certificate, is_believed) in
        [(Some("proxy"), true), (Some("unlisted"), false), (None, false)]
    {
        let client =
            wavesmith_client::Client::new(over_tls(&server, "ca", certificate, None)).unwrap();
        let mut request = client.request(request(shader(0), "gfx1030"), None);
        request.metadata_mut().insert("client-cert", format!(":{base64}:").parse().unwrap());
        let result = CompileServiceClient::new(client.channel()).compile(request).await;
        assert_eq!(
            result.err().map(|status| status.code()),
            (!is_believed).then_some(tonic::Code::Unauthenticated)
        );
    }
}

#[test]
fn one_tenant_cannot_read_purge_or_overwrite_anothers_entries() {
    let server = secured(&format!("{TLS}{CLIENTS}"));
    let (a, b, asked) =
        (with_token(&server, "a"), with_token(&server, "b"), request(shader(0), "gfx1030"));
    let ours = a.compile(asked.clone()).unwrap();
    eventually("the write", || {
        crate::durability::entry_files(&server).iter().any(|f| f.ends_with(hex::encode(&ours.key)))
    });
    assert_eq!(b.lookup(&[query_for(&asked)]).unwrap(), [Ok(None)]);

    let cache = |name: &str, arguments: &[&str]| {
        let mut command = wavesmith();
        command
            .arg("cache")
            .args(arguments)
            .args(["--server", &server.unix])
            .current_dir(server.folder.path());
        let output = command.env("WAVESMITH_TOKEN", token(name)).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(cache("b", &["export", "b.export"]), "0 exported\n");
    assert!(cache("b", &["export", "b.export", "--tenant", "a"]).contains("only its own tenant"));
    assert!(cache("player", &["stats"]).contains("lacks the right `administer`"));
    assert!(cache("b", &["purge", "--key", &hex::encode(&ours.key)]).starts_with("0 dropped"));
    assert!(cache("b", &["purge", "--older-than", "0s"]).starts_with("0 dropped"));

    // Even records that name tenant a land under the tenant that imports them.
    assert_eq!(cache("a", &["export", "a.export"]), "1 exported\n");
    assert_eq!(a.compile(asked.clone()).unwrap().origin(), Origin::Memory);
    assert!(cache("a", &["purge", "--older-than", "0s"]).starts_with("2 dropped"));
    assert_eq!(cache("b", &["import", "a.export"]), "1 imported\n");
    assert_eq!(a.lookup(&[query_for(&asked)]).unwrap(), [Ok(None)]);
    let theirs = b.compile(asked).unwrap();
    assert!(theirs.origin() == Origin::Disk && theirs.key != ours.key);
}

#[test]
fn no_worker_serves_two_tenants() {
    let server = secured(&format!("{TLS}{CLIENTS}workers.count = 1"));
    for (number, (name, workers)) in [("a", 1), ("b", 2), ("a", 2)].into_iter().enumerate() {
        with_token(&server, name).compile(request(shader(number), "gfx1030")).unwrap();
        assert_eq!(server.workers().len(), workers);
    }
}

#[test]
fn a_tenant_past_its_quotas_leaves_the_others_alone() {
    let quotas =
        "tenants.a = { shaders_per_second = 1 }\ntenants.b = { stored_per_hour = '3 KiB' }\n";
    let server = secured(&format!("{TLS}{CLIENTS}{quotas}"));
    let (a, b) = (with_token(&server, "a"), with_token(&server, "b"));
    let refusal = (0..50).find_map(|_| a.upload(request(shader(0), "gfx1030")).err()).unwrap();
    assert_says(&refusal, Cause::Unavailable, "limit of 1 shaders a second");
    let origins =
        [0, 1, 0, 1].map(|number| b.compile(request(shader(number), "gfx1030")).unwrap().origin());
    assert_eq!(origins, [Origin::Miss, Origin::Miss, Origin::Memory, Origin::Miss]);
}

#[test]
fn tokens_and_shader_text_stay_out_of_logs_and_metrics_and_labels_stay_text() {
    let server = secured(&format!("{TLS}{CLIENTS}"));
    let client = with_token(&server, "a");
    assert!(
        error(&client, compute("store i32 %trade_secret, ptr null"), "gfx1030")
            .message
            .contains("trade_secret")
    );
    error(&with_token(&server, "wrong"), shader(0), "gfx1030");
    let mut labelled = request(shader(0), "gfx1030");
    labelled.label = "../x\n{\"level\":\"FORGED\"}\u{1b}[2J".into();
    client.compile(labelled).unwrap();
    eventually("the log line", || server.log().contains("FORGED"));
    let all = server.log() + &server.metrics_page();
    assert!(
        !all.contains("secret")
            && !all.contains('\u{1b}')
            && !all.contains("\n{\"level\":\"FORGED"),
        "{all}"
    );
    assert!(!format!("{:?}", over_tls(&server, "ca", None, Some("a"))).contains("secret"));
}

#[test]
fn the_defaults_reach_no_one_else() {
    use std::os::unix::fs::PermissionsExt;
    let server = Server::start();
    server.client().compile(request(shader(0), "gfx1030")).unwrap();
    eventually("the write", || !crate::durability::entry_files(&server).is_empty());
    let mode =
        |name| server.folder.path().join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("socket"), mode("cache")], [0o600, 0o700]);

    for (arguments, says) in [
        (&["serve", "--listen", "0.0.0.0:0"][..], "--allow-open-network"),
        (
            &["cache", "purge", "--older-than", "0s", "--server", &server.tcp],
            "lacks the right `administer`",
        ),
    ] {
        let output = wavesmith().args(arguments).output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8(output.stderr).unwrap().contains(says)
        );
    }
    // Refused before any connection is made.
    let in_clear = Config {
        token: Some(token("a").parse().unwrap()),
        ..Config::new("farm.invalid:7878".parse().unwrap())
    };
    assert_says(&Client::new(in_clear).err().unwrap(), Cause::Invalid, "in clear");
}
