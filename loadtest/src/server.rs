//! A `wavesmith serve` process with a cache of its own.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, ensure};
use tempfile::TempDir;
use wavesmith_client::{Address, Config};

pub struct Server {
    process: Child,
    pub folder: TempDir,
    pub address: Address,
}

/// The `wavesmith` that was built beside this program.
pub fn wavesmith_program() -> anyhow::Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name("wavesmith");
    ensure!(path.exists(), "{} is missing; run `cargo build --release` first", path.display());
    Ok(path)
}

impl Server {
    /// Listens on a Unix socket, and records metrics as in production. Takes a configuration's text.
    pub fn start(config: &str) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("config.toml"), config)?;
        let socket = folder.path().join("socket");
        let address = Address::Unix(socket.clone());
        let process = Command::new(wavesmith_program()?)
            .args(["serve", "--config", "config.toml", "--cache-dir", "cache"])
            .args(["--metrics-listen", "127.0.0.1:0", "--listen", &address.to_string()])
            .env("WAVESMITH_LOG", "error")
            .current_dir(&folder)
            .spawn()?;
        let mut server = Self { process, folder, address };
        while UnixStream::connect(&socket).is_err() {
            ensure!(server.process.try_wait()?.is_none(), "the server did not start");
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(server)
    }

    pub fn config(&self) -> Config {
        Config::new(self.address.clone())
    }

    /// The resident bytes of the server and its workers, with shared pages counted for each.
    pub fn resident_bytes(&self) -> anyhow::Result<u64> {
        let mut pids = self.process.id().to_string();
        for thread in std::fs::read_dir(format!("/proc/{pids}/task"))? {
            pids += &format!(
                " {}",
                std::fs::read_to_string(thread?.path().join("children")).unwrap_or_default()
            );
        }
        let resident = |pid: &str| {
            let counts = std::fs::read_to_string(format!("/proc/{pid}/statm"))?;
            let pages: u64 = counts.split(' ').nth(1).context("a count of pages")?.parse()?;
            Ok(pages * rustix::param::page_size() as u64)
        };
        pids.split_whitespace().map(resident).sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
