//! Runs scenes on Mesa's lavapipe, in a process of its own, since made-up inputs may crash or hang it.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use wavesmith_core::pipeline::Pipeline;
use wavesmith_driver::install::Debian;
use wavesmith_worker::frame;

use crate::{Results, Scene};

/// Tells the runner which driver to load.
pub const LIBRARY_VARIABLE: &str = "WAVESMITH_LAVAPIPE";
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const DRIVER: &str = "libvulkan_lvp.so";

pub struct Lavapipe {
    libraries: PathBuf,
    /// Where Mesa keeps what it has compiled.
    cache: PathBuf,
    runner: PathBuf,
}

impl Lavapipe {
    /// Uses a Mesa that is unpacked in `builds`, or else fetches Debian's newest. `runner` is `wavesmith-lavapipe`.
    pub fn fetch(builds: &Path, runner: &Path) -> Result<Self, String> {
        let unpacked = std::fs::read_dir(builds).into_iter().flatten().flatten().map(|e| e.path());
        let found = unpacked.filter(|root| root.join(LIBRARIES).join(DRIVER).exists()).max();
        let debian =
            Debian { suite: Debian::NEWEST_SUITE.into(), mirror: None, packages: Vec::new() };
        let root =
            found.map_or_else(|| debian.unpack(builds), Ok).map_err(|error| error.message)?;
        Ok(Self {
            libraries: root.join(LIBRARIES),
            cache: builds.join("lavapipe-cache"),
            runner: runner.to_owned(),
        })
    }

    pub fn session<'a>(&'a self, pipeline: &'a Pipeline) -> Session<'a> {
        Session { lavapipe: self, pipeline, process: None }
    }
}

/// One pipeline, compiled with the bindings and the fixed state of the first scene that it is given.
pub struct Session<'a> {
    lavapipe: &'a Lavapipe,
    pipeline: &'a Pipeline,
    process: Option<Process>,
}

struct Process {
    child: Child,
    log: File,
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Process {
    fn start(lavapipe: &Lavapipe, pipeline: &Pipeline) -> std::io::Result<Self> {
        let Lavapipe { libraries, cache, runner } = lavapipe;
        let log = tempfile::tempfile()?;
        // Mesa was built for a newer system, so it needs that system's dynamic linker.
        let child = Command::new(libraries.join("ld-linux-x86-64.so.2"))
            .arg(runner)
            .env("LD_LIBRARY_PATH", libraries)
            .env(LIBRARY_VARIABLE, libraries.join(DRIVER))
            .env("MESA_SHADER_CACHE_DIR", cache)
            // One thread, subgroups of 8, and quick compiles: a scene is over before fast code pays.
            .envs([
                ("LP_NUM_THREADS", "0"),
                ("LP_NATIVE_VECTOR_WIDTH", "256"),
                ("GALLIVM_PERF", "nopt"),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            .spawn()?;
        let mut process = Self { child, log };
        process.send(pipeline);
        Ok(process)
    }

    /// If the runner has died, the wait for its answer says so.
    fn send(&mut self, message: &impl serde::Serialize) {
        let _ = frame::send(self.child.stdin.as_mut().expect("it is piped"), message);
    }
}

impl Session<'_> {
    /// After a failure, the next scene starts a new process.
    pub fn run(&mut self, scene: &Scene) -> Result<Results, String> {
        let started =
            self.process.take().map_or_else(|| Process::start(self.lavapipe, self.pipeline), Ok);
        let mut process = started.map_err(|error| format!("cannot start lavapipe: {error}"))?;
        process.send(scene);
        if let Ok(results) =
            frame::receive(process.child.stdout.as_mut().expect("it is piped"), &mut Vec::new())
        {
            self.process = Some(process);
            return Ok(results);
        }
        let (status, mut log) =
            (process.child.wait().map_err(|error| error.to_string())?, String::new());
        let _ = process.log.rewind().and_then(|()| process.log.read_to_string(&mut log));
        Err(format!("lavapipe ended with {status}: {}", log.trim()))
    }
}
