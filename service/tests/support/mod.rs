//! A real server process for a test, and the inputs that tests share.
#![allow(dead_code, reason = "each test program uses its own part")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use wavesmith_client::v1::CompileRequest;
use wavesmith_client::{Config, blocking};

pub const TOKEN: &str = "a-token-that-only-these-tests-know";

/// `wavesmith serve` on a Unix socket and a loopback port, with a cache folder of its own.
pub struct Server {
    process: Child,
    pub folder: Arc<TempDir>,
    pub unix: String,
    pub tcp: String,
    metrics: String,
    log: Arc<Mutex<String>>,
}

impl Server {
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// Takes the text of a configuration file.
    pub fn with_config(config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("config.toml"), config).unwrap();
        Self::in_folder(Arc::new(folder), "socket")
    }

    /// Serves only those who show [`TOKEN`].
    pub fn guarded() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = "[[clients]]\ntoken_file = 'token'\nrights = ['lookup', 'compile']";
        std::fs::write(folder.path().join("config.toml"), config).unwrap();
        std::fs::write(folder.path().join("token"), TOKEN).unwrap();
        Self::in_folder(folder.into(), "socket")
    }

    /// Another server with the same configuration and cache folder.
    pub fn in_folder(folder: Arc<TempDir>, socket_name: &str) -> Self {
        Self::through(wavesmith(), folder, socket_name)
    }

    /// `command` is `wavesmith`, or a wrapper that ends by becoming it.
    pub fn through(mut command: Command, folder: Arc<TempDir>, socket_name: &str) -> Self {
        let unix = format!("unix:{}", folder.path().join(socket_name).display());
        let mut process = command
            .args(["serve", "--config", "config.toml", "--cache-dir", "cache"])
            .args(["--metrics-listen", "127.0.0.1:0", "--listen", &unix, "--listen", "127.0.0.1:0"])
            .env("WAVESMITH_LOG", "info,wavesmith=debug")
            .current_dir(folder.path())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines =
            BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut log = String::new();
        let [metrics, _, tcp] = std::array::from_fn(|_| {
            loop {
                let line = lines.next().unwrap_or_else(|| panic!("the server exited:\n{log}"));
                log += &line;
                let event: serde_json::Value = serde_json::from_str(&line).unwrap_or_default();
                if let Some(address) = event["address"].as_str() {
                    break address.to_owned();
                }
            }
        });
        let log = Arc::new(Mutex::new(log));
        let sink = log.clone();
        std::thread::spawn(move || lines.for_each(|line| *sink.lock().unwrap() += &(line + "\n")));
        Self { process, folder, unix, tcp, metrics, log }
    }

    /// Stops it as an operator would, and starts it again on the same cache.
    pub fn restart(mut self) -> Self {
        self.signal(Signal::TERM);
        assert!(self.process.wait().unwrap().success());
        Self::in_folder(self.folder.clone(), "socket")
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Its worker processes.
    pub fn workers(&self) -> Vec<Pid> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let lists =
            threads.filter_map(|t| std::fs::read_to_string(t.ok()?.path().join("children")).ok());
        let pids = lists.collect::<String>();
        pids.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }

    /// For its Unix socket.
    pub fn config(&self) -> Config {
        Config::new(self.unix.parse().unwrap())
    }

    pub fn client(&self) -> blocking::Client {
        blocking::Client::new(self.config()).unwrap()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn metrics_page(&self) -> String {
        get(&self.metrics, "/metrics").unwrap()
    }

    pub fn metric(&self, name: &str, label: &str) -> f64 {
        metric(&self.metrics, name, label)
    }

    pub fn compiles(&self) -> f64 {
        self.metric("wavesmith_compile_seconds_count", "")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The body of a page, if the answer is 200.
pub fn get(address: &str, path: &str) -> Option<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    stream.read_to_string(&mut reply).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}

/// The sum of a metric's series whose labels hold `label`, such as `cache="miss"`.
pub fn metric(address: &str, name: &str, label: &str) -> f64 {
    let is_wanted =
        |line: &&str| line.split(['{', ' ']).next() == Some(name) && line.contains(label);
    let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    get(address, "/metrics").unwrap().lines().filter(is_wanted).map(value).sum()
}

/// Never reaches the server or the cache that the tester's own environment names.
pub fn wavesmith() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavesmith"));
    command.env_remove("WAVESMITH_CACHE_DIR").env_remove("WAVESMITH_SERVER");
    command
}

pub fn request(source: impl Into<Bytes>, gpu: &str) -> CompileRequest {
    CompileRequest::new(source, gpu)
}

/// A small compute shader, different for each `number`.
pub fn shader(number: usize) -> String {
    format!(
        "define amdgpu_cs void @main(ptr addrspace(1) inreg %out) {{\n  \
         store i32 {number}, ptr addrspace(1) %out\n  ret void\n}}\n"
    )
}

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn example(name: &str) -> PathBuf {
    in_checkout("examples").join(name)
}

/// The text that a program prints, which must succeed.
pub fn output_of(command: &mut Command) -> String {
    String::from_utf8(run(command, b"")).unwrap()
}

/// Runs a program that must succeed, and returns its output.
pub fn run(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap_or_else(|error| panic!("{piped:?}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let text = String::from_utf8_lossy;
    assert!(
        output.status.success(),
        "{command:?}: {}{:.9000}",
        text(&output.stderr),
        text(&output.stdout)
    );
    output.stdout
}

/// Waits for something that another process does.
pub fn eventually(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_done() {
        assert!(Instant::now() < deadline, "waited a minute for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
