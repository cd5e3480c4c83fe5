//! Debian's Mesa, fetched once for all runs, and the commands that tests give it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use wavesmith_driver::Driver;

use crate::support::{self, Server, run};

pub const GPUS: [&str; 3] = ["navi21", "navi31", "gfx1201"];

/// Holds the newest Mesa.
pub static DRIVERS: LazyLock<PathBuf> =
    LazyLock::new(|| fetched("drivers", &["--package", "vulkan-validationlayers,vulkan-tools"]));

/// A folder with the one driver that `wavesmith driver add` fetches under these options.
pub fn fetched(name: &str, options: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    // Each test may be a process of its own.
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if Driver::read_all(&folder).0.is_empty() {
        let mut add = support::wavesmith();
        run(add.args(["driver", "add"]).args(options).env("WAVESMITH_DRIVERS_DIR", &folder), b"");
    }
    folder
}

pub fn radv() -> Driver {
    Driver::read_all(&DRIVERS).0.remove(0)
}

/// The `usr` folder of the system that Mesa came with.
pub fn usr() -> PathBuf {
    radv().description.library.ancestors().nth(3).unwrap().to_owned()
}

/// Takes more lines for `[drivers]`, and any tables after it.
pub fn server(config: &str) -> Server {
    Server::with_config(&format!("[drivers]\ndir = {:?}\n{config}", *DRIVERS))
}

pub fn wavesmith() -> Command {
    let mut command = support::wavesmith();
    // A busy machine must not turn a hit into a compile.
    command.env("WAVESMITH_DRIVERS_DIR", &*DRIVERS).env("WAVESMITH_TIMEOUT_MS", "30000");
    command
}

#[derive(Default)]
pub struct Ran {
    pub succeeded: bool,
    pub lines: Vec<Value>,
    /// Standard error, and whatever else on standard output is not JSON.
    pub log: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let (mut lines, mut log) =
            (Vec::new(), String::from_utf8_lossy(&output.stderr).into_owned());
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            match serde_json::from_str(line) {
                Ok(line @ Value::Object(_)) => lines.push(line),
                _ => log += &format!("{line}\n"),
            }
        }
        Self { succeeded: output.status.success(), lines, log }
    }

    /// One member of every line, joined by spaces.
    pub fn column(&self, name: &str) -> String {
        let text = |line: &Value| line[name].as_str().map_or(line[name].to_string(), str::to_owned);
        self.lines.iter().map(text).collect::<Vec<_>>().join(" ")
    }

    /// Checks what the driver says that it compiled, and then the layer's own count.
    #[track_caller]
    pub fn assert_counts(&self, served: usize, compiled: usize) {
        let count =
            |wanted: bool| self.lines.iter().filter(|line| line["compiled"] == wanted).count();
        assert_eq!((count(false), count(true)), (served, compiled), "{}", self.log);
        self.assert_summary(served, compiled);
    }

    #[track_caller]
    pub fn assert_summary(&self, served: usize, compiled: usize) {
        let parts = [
            format!("pipelines: {served} from the service"),
            format!(", {compiled} by the driver"),
        ];
        assert!(
            self.log.lines().any(|line| parts.iter().all(|part| line.contains(part))),
            "{}",
            self.log
        );
    }
}

pub fn warm(server: &Server, input: &Path, gpus: &str) -> Ran {
    Ran::of(
        wavesmith()
            .args([
                "warm",
                "--backend",
                "driver",
                "--json",
                "--gpu",
                gpus,
                "--server",
                &server.unix,
            ])
            .arg(input),
    )
}

/// A program on an imaginary GPU, with no layer.
pub fn play(archive: &Path, gpu: &str) -> Command {
    let mut command = wavesmith();
    command.args(["driver", "play", "--gpu", gpu]).arg(archive);
    command
}

/// The same, under `wavesmith run`.
pub fn play_through(address: &str, archive: &Path, gpu: &str) -> Command {
    let (mut command, program) = (wavesmith(), play(archive, gpu));
    command
        .args(["run", "--server", address, "--"])
        .arg(program.get_program())
        .args(program.get_args());
    command
}
