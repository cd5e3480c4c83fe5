//! Installs the Python package with pip, and runs its tests against live servers.

use std::process::Command;

use serde_json::json;
use wavesmith_client::shader_digest;
use wavesmith_client::v1::Options;

use crate::support::{Server, TOKEN};
use crate::{in_checkout, large_shader, output_of};

/// Every option alone and together, with the digest that Rust gives it.
fn digests() -> serde_json::Value {
    let cases = (0..32u32).map(|bits| {
        let has = |bit: u32| bits >> bit & 1 == 1;
        let options = Options {
            gpu: if has(0) { "Navi31" } else { "gfx1030" }.into(),
            wave_size: if has(1) { 64 } else { 0 },
            features: if has(2) { vec!["+cumode".into(), "-\u{e9}".into()] } else { Vec::new() },
            relocatable: has(3),
            listing: has(4),
        };
        let digest = shader_digest(b"source", &options).to_string();
        let Options { gpu, wave_size, features, relocatable, listing } = options;
        json!([digest, {
            "gpu": gpu, "wave_size": wave_size, "features": features,
            "relocatable": relocatable, "listing": listing,
        }])
    });
    cases.collect()
}

#[test]
fn the_installed_package_passes_its_tests() {
    let (server, guarded) = (Server::start(), Server::guarded());
    let (package, folder) = (in_checkout("client/python"), server.folder.path());
    let python = || {
        let mut command = Command::new("python3");
        command.current_dir(folder).env("PYTHONDONTWRITEBYTECODE", "1").arg("-m");
        command
    };
    let install =
        ["pip", "install", "--no-build-isolation", "--no-deps", "--no-index", "--target=site"];
    output_of(python().args(install).arg(&package));

    std::fs::write(folder.join("large.ll"), large_shader()).unwrap();
    let fixtures = json!({
        "tcp": server.tcp, "unix": server.unix, "guarded": guarded.tcp, "token": TOKEN,
        "large_shader": folder.join("large.ll"), "digests": digests(),
    });
    let mut pytest = python();
    pytest.args(["pytest", "-q", "-p", "no:cacheprovider"]).arg(package.join("tests"));
    pytest.env("PYTHONPATH", "site").env("WAVESMITH_FIXTURES", fixtures.to_string());
    output_of(&mut pytest);
}
