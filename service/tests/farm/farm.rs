//! A running `deploy/local-farm`, whose parts a test can stop and start.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use bytes::Bytes;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use wavesmith_client::v1::{CompileRequest, CompileResponse};
use wavesmith_client::{Config, Tls, blocking};

use crate::support::{eventually, get, in_checkout, metric, request, shader, wavesmith};

pub const NODES: [&str; 3] = ["node1", "node2", "node3"];

pub struct Farm {
    process: Child,
    folder: TempDir,
    addresses: HashMap<String, String>,
}

impl Farm {
    pub fn start(options: &[&str]) -> Self {
        Self::from_command(local_farm().args(options))
    }

    pub fn from_command(local_farm: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut process = local_farm
            .args(["--listen", "127.0.0.1:0", "--workers", "1", "--dir"])
            .arg(folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut greeting = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut greeting).unwrap();
        assert!(greeting.starts_with("The farm is ready"), "the farm did not start");
        let addresses = serde_json::from_slice(&fs::read(folder.path().join("farm.json")).unwrap());
        Self { process, folder, addresses: addresses.unwrap() }
    }

    pub fn address(&self, part: &str) -> &str {
        &self.addresses[part]
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn token(&self, client: &str) -> String {
        fs::read_to_string(self.path(&format!("secrets/client/{client}.token"))).unwrap()
    }

    /// For the proxy, without TLS or credentials.
    pub fn config(&self) -> Config {
        Config::new(self.address("proxy").parse().unwrap())
    }

    pub fn client(&self) -> blocking::Client {
        blocking::Client::new(self.config()).unwrap()
    }

    /// For a part that speaks TLS, without credentials.
    pub fn secure_config(&self, part: &str) -> Config {
        let authority = if part == "proxy" { "client/ca.crt" } else { "node/farm-ca.crt" };
        let tls = Tls { authority: Some(self.path("secrets").join(authority)), identity: None };
        Config { tls: Some(tls), ..Config::new(self.address(part).parse().unwrap()) }
    }

    /// The command line, aimed at one node with the operator's token.
    pub fn operator(&self, node: &str, arguments: &[&str]) -> Command {
        let mut command = wavesmith();
        command.args(arguments).args(["--server", self.address(node)]);
        command.env("WAVESMITH_TOKEN", self.token("operator"));
        command.env("WAVESMITH_TLS_CA", self.path("secrets/node/farm-ca.crt"));
        command
    }

    pub fn pid(&self, part: &str) -> Option<Pid> {
        Pid::from_raw(fs::read_to_string(self.path(part).join("pid")).ok()?.trim().parse().unwrap())
    }

    pub fn signal(&self, part: &str, signal: Signal) {
        kill_process(self.pid(part).unwrap(), signal).unwrap();
    }

    pub fn stop(&self, parts: &[&str], signal: Signal) {
        for part in parts {
            fs::write(self.path(part).join("down"), "").unwrap();
            self.signal(part, signal);
        }
        eventually("parts to exit", || parts.iter().all(|part| self.pid(part).is_none()));
    }

    /// Returns once the proxy sends calls to the nodes among them.
    pub fn resume(&self, parts: &[&str]) {
        parts.iter().for_each(|part| fs::remove_file(self.path(part).join("down")).unwrap());
        for node in parts.iter().filter(|part| NODES.contains(part)) {
            let is_up = format!("server=\"{node}\",state=\"UP\"}} 1");
            eventually("a node to serve", || {
                get(self.address(&format!("{node}-metrics")), "/ready").is_some()
                    && get(self.address("proxy-metrics"), "/metrics").unwrap().contains(&is_up)
            });
        }
    }

    /// Stops nodes in good order, so their writes reach the store, and starts them with empty disks.
    pub fn replace(&self, nodes: &[&str]) {
        self.stop(nodes, Signal::TERM);
        nodes.iter().for_each(|node| drop(fs::remove_dir_all(self.path(node).join("cache"))));
        self.resume(nodes);
    }

    pub fn metric(&self, node: &str, name: &str, label: &str) -> f64 {
        metric(self.address(&format!("{node}-metrics")), name, label)
    }

    pub fn compiles(&self, nodes: &[&str]) -> f64 {
        nodes.iter().map(|node| self.metric(node, "wavesmith_compile_seconds_count", "")).sum()
    }

    /// Returns whether it ended well.
    pub fn terminate(&mut self) -> bool {
        if self.process.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        }
        self.process.wait().unwrap().success()
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        self.terminate();
    }
}

pub fn local_farm() -> Command {
    let mut command = Command::new(in_checkout("deploy/local-farm"));
    command.arg("--wavesmith").arg(wavesmith().get_program());
    command
}

pub fn small(number: usize) -> CompileRequest {
    request(shader(number), "gfx1030")
}

/// Takes tens of milliseconds to compile.
pub fn slow(number: usize) -> CompileRequest {
    let store = |n| format!("  store volatile i32 {n}, ptr addrspace(1) %out\n");
    let body = (0..400).map(store).collect::<String>() + "  ret void";
    request(shader(number).replace("  ret void", &body), "gfx1030")
}

pub fn elf(reply: &CompileResponse) -> Bytes {
    reply.code.as_ref().unwrap().elf.clone()
}
