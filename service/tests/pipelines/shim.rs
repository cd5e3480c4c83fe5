//! Debian's unmodified RADV, compiling with LLVM and so through the Mesa shim.

use std::path::{Path, PathBuf};

use rustix::process::{Signal, kill_process};
use serde_json::json;
use wavesmith_fossilize::{Archive, Writer};

use crate::archives::Recording;
use crate::mesa::{self, Ran};
use crate::relay::{find, relay};
use crate::support::{Server, TOKEN, example, wavesmith};

/// The Debian releases with Mesa 25.0.
const ON_LLVM_19: &str = "trixie";
const ON_LLVM_15: &str = "bookworm-backports";
/// How many replies pass before a fault begins.
const GOOD_REPLIES: usize = 6;

/// Archives, and the driver that creates their pipelines.
struct Game {
    archives: Vec<PathBuf>,
    suite: &'static str,
    gpu: &'static str,
}

impl Game {
    fn of(archives: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { archives: archives.into_iter().collect(), suite: ON_LLVM_19, gpu: "navi21" }
    }

    /// Compute and graphics pipelines, one of them with shared memory.
    fn our_own(folder: &Path) -> Self {
        Self::of([example("game.foz"), Recording::game().save(folder, "game.foz")])
    }

    /// The first pipelines of each program.
    fn from_corpus(folder: &Path, names: &[&str], pipelines: usize) -> Self {
        Self::of(names.iter().map(|name| {
            let path = wavesmith_corpus::folder().join(format!("foz/{name}.foz"));
            let (archive, mut bytes) = (Archive::open(&path).unwrap(), Writer::new().finish());
            let header = bytes.len();
            for pipeline in archive.pipelines().take(pipelines) {
                bytes.extend(&archive.extract(pipeline).unwrap()[header..]);
            }
            std::fs::write(folder.join(name), bytes).unwrap();
            folder.join(name)
        }))
    }

    /// With no server, the driver runs alone. Every pipeline must be created.
    fn play(&self, server: Option<&str>, settings: &[(&str, &str)]) -> Ran {
        let drivers = mesa::fetched(self.suite, &["--suite", self.suite, "--gpu=navi21,navi31"]);
        let mut all = Ran::default();
        for archive in &self.archives {
            let mut command = wavesmith();
            if let Some(server) = server {
                // Without the layer, whose calls would be counted too.
                command.args(["run", "--server", server, "--", "env", "-u", "VK_INSTANCE_LAYERS"]);
                command.arg(wavesmith().get_program());
            }
            command.args(["driver", "play", "--gpu", self.gpu]).arg(archive);
            command.env("WAVESMITH_DRIVERS_DIR", &drivers);
            command.envs([("RADV_DEBUG", "llvm,shaderstats"), ("WAVESMITH_TIMEOUT_MS", "60000")]);
            let ran = Ran::of(command.envs(settings.iter().copied()));
            assert!(ran.succeeded && !ran.lines.is_empty(), "{}\n{}", ran.column("error"), ran.log);
            all.lines.extend(ran.lines);
            all.log += &ran.log;
        }
        all
    }

    fn assert_served_everywhere(mut self) {
        for (suite, gpu) in [(ON_LLVM_19, "navi21"), (ON_LLVM_19, "navi31"), (ON_LLVM_15, "navi21")]
        {
            (self.suite, self.gpu) = (suite, gpu);
            let alone = self.play(None, &[]);
            for backend in ["llvm", "native"] {
                let server = Server::start();
                let through = self.play(Some(&server.unix), &[("WAVESMITH_BACKEND", backend)]);
                assert_eq!(count(&through, "by the driver"), 0, "{}", through.log);
                let served = server.metric("wavesmith_requests_total", "");
                assert_eq!(count(&through, "from the service") as f64, served);
                let compiled = server.metric("wavesmith_compile_seconds_count", backend);
                assert_eq!(count(&through, "miss") as f64, compiled);
                assert!(compiled >= through.lines.len() as f64);
                assert_eq!(launch_data(&through), launch_data(&alone));
            }
        }
    }
}

/// The sum of the numbers before `words` in the shim's summaries.
fn count(ran: &Ran, words: &str) -> usize {
    let summaries = ran.log.lines().filter(|line| line.starts_with("wavesmith: shaders: "));
    let before = summaries.filter_map(|line| Some(line.split_once(words)?.0.trim_end()));
    before.map(|text| text.rsplit([' ', '(']).next().unwrap().parse::<usize>().unwrap()).sum()
}

/// What the driver worked out from each ELF, less what a newer compiler may do otherwise.
fn launch_data(ran: &Ran) -> Vec<&str> {
    let is_kept = |line: &&str| line.contains(" Shader") || line.starts_with("LDS size");
    let data: Vec<_> = ran.log.lines().filter(is_kept).collect();
    assert!(data.len() >= 2, "{}", ran.log);
    data
}

#[test]
fn each_back_end_serves_each_driver() {
    let folder = tempfile::tempdir().unwrap();
    Game::our_own(folder.path()).assert_served_everywhere();
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn each_back_end_serves_real_programs() {
    let folder = tempfile::tempdir().unwrap();
    let programs = ["vkcube", "vkd3d-demos", "mpv", "vkmark", "blender-eevee-zink"];
    Game::from_corpus(folder.path(), &programs, 4).assert_served_everywhere();
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn shaders_with_constant_tables_are_served_whether_or_not_they_read_them() {
    let server = Server::start();
    let game = Game::from_corpus(server.folder.path(), &["pygfx"], usize::MAX);
    let through = game.play(Some(&server.unix), &[]);
    assert_eq!(count(&through, "by the driver"), 0, "{}", through.log);
    assert!(count(&through, "from the service") > 0, "{}", through.log);
}

#[test]
fn the_driver_shows_the_services_listing_and_the_shim_sends_its_token() {
    let (server, game) = (Server::guarded(), Game::of([example("game.foz")]));
    for (listing, served, says) in [
        ("0", 2, "Set WAVESMITH_LISTING=1"),
        ("1", 2, "s_endpgm"),
        ("off", 0, "WAVESMITH_LISTING is \"off\", not 0 or 1"),
    ] {
        let settings = [
            ("WAVESMITH_LISTING", listing),
            ("WAVESMITH_TOKEN", TOKEN),
            ("RADV_DEBUG", "llvm,shaders"),
        ];
        let through = game.play(Some(&server.tcp), &settings);
        assert_eq!(count(&through, "from the service"), served, "{}", through.log);
        assert!(through.log.contains(says), "{}", through.log);
    }
}

/// Plays with a fault that begins in the middle, and checks that the driver took over.
fn survive(
    server: &Server,
    fault: impl Fn(usize, usize, &mut [u8]) + Send + Sync + 'static,
) -> Ran {
    let address = relay(server, move |number, size, bytes| {
        if number >= GOOD_REPLIES {
            fault(number, size, bytes);
        }
    });
    let recording = (1..=20).fold(Recording::of("game"), |all, n| all.compute(n, json!({})));
    let game = Game::of([recording.save(server.folder.path(), "game.foz")]);
    let ran = game.play(Some(&address), &[("WAVESMITH_TIMEOUT_MS", "5000")]);
    assert!(count(&ran, "from the service") >= GOOD_REPLIES, "{}", ran.log);
    assert!(count(&ran, "by the driver") >= 10, "{}", ran.log);
    ran
}

fn survive_signal(signal: Signal) -> Ran {
    let server = Server::start();
    let pid = server.pid();
    survive(&server, move |_, _, _| kill_process(pid, signal).unwrap())
}

#[test]
fn a_killed_service_costs_no_pipeline() {
    survive_signal(Signal::KILL);
}

#[test]
fn a_frozen_service_costs_one_timeout_and_no_pipeline() {
    let ran = survive_signal(Signal::STOP);
    assert!(ran.log.contains("no answer"), "{}", ran.log);
    let waited = ran.lines.iter().filter(|row| row["latency_us"].as_f64().unwrap() >= 5e6);
    assert_eq!(waited.count(), 1);
}

#[test]
fn damaged_replies_cost_no_pipeline() {
    let ran = survive(&Server::start(), |number, _, bytes| match number % 2 {
        0 => bytes[number] ^= 0x40,
        _ => fastrand::Rng::with_seed(number as u64).fill(bytes),
    });
    assert_eq!(count(&ran, "from the service"), GOOD_REPLIES, "{}", ran.log);
}

#[test]
fn an_elf_that_matches_its_digest_but_would_break_the_driver_is_refused() {
    let ran = survive(&Server::start(), |number, size, bytes| {
        let (elf, rest) = bytes.split_at_mut(size);
        let last = |name: &[u8]| elf.windows(name.len()).rposition(|w| w == name).unwrap();
        let section_headers = u64::from_le_bytes(elf[40..48].try_into().unwrap()) as usize;
        let places = [
            48, // The GPU.
            last(b".AMDGPU.config"),
            last(b".text"),
            section_headers + 2 * 64 + 8,  // Whether .text is writable.
            section_headers + 2 * 64 + 16, // Its address.
        ];
        let digest = find(rest, blake3::hash(elf).as_bytes()).unwrap();
        elf[places[number % places.len()]] ^= 1;
        rest[digest..][..32].copy_from_slice(blake3::hash(elf).as_bytes());
    });
    assert_eq!(count(&ran, "from the service"), GOOD_REPLIES, "{}", ran.log);
    assert!(ran.log.contains("RADV cannot load"), "{}", ran.log);
}
