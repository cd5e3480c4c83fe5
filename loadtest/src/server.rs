//! A `wavesmith serve` process with a cache of its own, and what can be seen of it from outside.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, ensure};
use tempfile::TempDir;
use wavesmith_client::{Address, Config};

/// It logs and records metrics as in production.
pub struct Server {
    process: Child,
    pub folder: TempDir,
    pub address: Address,
    metrics: String,
}

/// The `wavesmith` that was built beside this program.
pub fn wavesmith_program() -> anyhow::Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name("wavesmith");
    ensure!(path.exists(), "{} is missing; run `cargo build --release` first", path.display());
    Ok(path)
}

impl Server {
    /// On a Unix socket. Takes the text of its configuration.
    pub fn start(settings: &str) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        let address = Address::Unix(folder.path().join("socket"));
        Self::launch(Command::new(wavesmith_program()?), folder, address, settings)
    }

    /// On a loopback port. `command` is `wavesmith`, or a wrapper that ends by becoming it.
    pub fn on_loopback(command: Command, settings: &str) -> anyhow::Result<Self> {
        Self::launch(command, tempfile::tempdir()?, "127.0.0.1:0".parse()?, settings)
    }

    fn launch(
        mut command: Command,
        folder: TempDir,
        address: Address,
        settings: &str,
    ) -> anyhow::Result<Self> {
        let log = folder.path().join("log");
        fs::write(folder.path().join("config.toml"), settings)?;
        let process = command
            .args(["serve", "--config", "config.toml"])
            .args(["--listen", &address.to_string(), "--metrics-listen", "127.0.0.1:0"])
            .env_clear()
            .env("XDG_CACHE_HOME", folder.path())
            .current_dir(&folder)
            .stderr(File::create(&log)?)
            .spawn()?;
        let mut server = Self { process, folder, address, metrics: String::new() };
        loop {
            let has_exited = server.process.try_wait()?.is_some();
            let log = fs::read_to_string(&log)?;
            ensure!(!has_exited, "the server did not start: {log}");
            let events = log.lines().flat_map(serde_json::from_str::<serde_json::Value>);
            let mut addresses =
                events.filter_map(|event| Some(event["address"].as_str()?.to_owned()));
            if let (Some(metrics), Some(address)) = (addresses.next(), addresses.next()) {
                (server.metrics, server.address) = (metrics, address.parse()?);
                return Ok(server);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn config(&self) -> Config {
        Config::new(self.address.clone())
    }

    pub fn resident_mib(&self) -> anyhow::Result<f64> {
        memory_mib(self.process.id(), "VmRSS:")
    }

    /// Shared pages are counted for each process.
    pub fn resident_mib_with_workers(&self) -> anyhow::Result<f64> {
        let mut total = self.resident_mib()?;
        for thread in fs::read_dir(format!("/proc/{}/task", self.process.id()))? {
            let workers = fs::read_to_string(thread?.path().join("children")).unwrap_or_default();
            for worker in workers.split_whitespace() {
                // One that has just been retired holds nothing.
                total += memory_mib(worker.parse()?, "VmRSS:").unwrap_or(0.0);
            }
        }
        Ok(total)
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

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The most that a running process has had resident.
pub fn peak_mib(process: &Child) -> anyhow::Result<f64> {
    memory_mib(process.id(), "VmHWM:")
}

fn memory_mib(process: u32, name: &str) -> anyhow::Result<f64> {
    Ok(number_after(name, &fs::read_to_string(format!("/proc/{process}/status"))?)? / 1024.0)
}

fn number_after(name: &str, text: &str) -> anyhow::Result<f64> {
    let number = |line: &str| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok();
    text.lines().find_map(number).with_context(|| format!("the server does not report {name}"))
}
