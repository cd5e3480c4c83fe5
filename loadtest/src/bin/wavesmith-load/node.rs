//! A node on a loopback port, and what can be seen of it from outside.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, ensure};
use tempfile::TempDir;
use wavesmith_client::Config;
use wavesmith_loadtest::wavesmith_program;

use crate::Args;

pub struct Node {
    process: Child,
    _folder: TempDir,
    pub address: String,
    metrics: String,
}

impl Node {
    /// Takes the text of its configuration.
    pub fn start(args: &Args, settings: &str) -> anyhow::Result<Self> {
        Self::through(Command::new(wavesmith_program()?), args, settings)
    }

    /// The node, and each of its workers, can have no more than `bytes` of writable memory.
    pub fn with_memory_cap(args: &Args, settings: &str, bytes: u64) -> anyhow::Result<Self> {
        let mut command = Command::new("prlimit");
        command.arg(format!("--data={bytes}")).arg(wavesmith_program()?);
        Self::through(command, args, settings)
    }

    fn through(mut command: Command, args: &Args, settings: &str) -> anyhow::Result<Self> {
        ensure!(args.server.is_none(), "it starts nodes of its own, so it takes no --server");
        let folder = tempfile::tempdir()?;
        let log = folder.path().join("log");
        fs::write(folder.path().join("node.toml"), settings)?;
        let process = command
            .args(["serve", "--config", "node.toml"])
            .args(["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"])
            .env_clear()
            .env("XDG_CACHE_HOME", folder.path())
            .current_dir(&folder)
            .stderr(File::create(&log)?)
            .spawn()?;
        let mut node =
            Self { process, _folder: folder, address: String::new(), metrics: String::new() };
        loop {
            let has_exited = node.process.try_wait()?.is_some();
            let log = fs::read_to_string(&log)?;
            ensure!(!has_exited, "the node did not start: {log}");
            let events = log.lines().flat_map(serde_json::from_str::<serde_json::Value>);
            let mut addresses =
                events.filter_map(|event| Some(event["address"].as_str()?.to_owned()));
            if let (Some(metrics), Some(address)) = (addresses.next(), addresses.next()) {
                (node.metrics, node.address) = (metrics, address);
                return Ok(node);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn config(&self) -> anyhow::Result<Config> {
        Ok(Config::new(self.address.parse().map_err(anyhow::Error::msg)?))
    }

    /// Without its workers.
    pub fn resident_mib(&self) -> anyhow::Result<f64> {
        memory_mib(&self.process, "VmRSS:")
    }

    pub fn peak_mib(&self) -> anyhow::Result<f64> {
        peak_mib(&self.process)
    }

    pub fn descriptors(&self) -> anyhow::Result<f64> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.process.id()))?.count() as f64)
    }

    /// One that has no labels.
    pub fn gauge(&self, name: &str) -> anyhow::Result<f64> {
        let (mut stream, mut page) = (TcpStream::connect(&self.metrics)?, String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut page)?;
        number_after(name, &page)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The most that a running process has had resident.
pub fn peak_mib(process: &Child) -> anyhow::Result<f64> {
    memory_mib(process, "VmHWM:")
}

fn memory_mib(process: &Child, name: &str) -> anyhow::Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    Ok(number_after(name, &status)? / 1024.0)
}

fn number_after(name: &str, text: &str) -> anyhow::Result<f64> {
    let number = |line: &str| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok();
    text.lines().find_map(number).with_context(|| format!("the node does not report {name}"))
}
