//! Debian's unmodified RADV, creating the corpus's pipelines through the Mesa shim.

use rustix::process::{Signal, kill_process};
use serde_json::Value;

use crate::relay::{find, relay};
use crate::support::{Server, wavesmith};

const ON_LLVM_19: &str = "trixie";
const ON_LLVM_15: &str = "bookworm-backports";
/// How many replies pass before a fault begins.
const GOOD_REPLIES: usize = 6;

struct Replay {
    /// One for each pipeline.
    pipelines: Vec<Value>,
    summary: String,
}

/// Every pipeline must be created.
fn replay(
    server: Option<&str>,
    settings: &[(&str, &str)],
    archives: &[&str],
    flags: &[&str],
) -> Replay {
    let replay = try_replay(server, settings, archives, flags);
    for pipeline in &replay.pipelines {
        assert_eq!(pipeline["status"], "ok", "{pipeline}\n{}", replay.summary);
    }
    replay
}

/// With no server, the driver runs alone.
fn try_replay(
    server: Option<&str>,
    settings: &[(&str, &str)],
    archives: &[&str],
    flags: &[&str],
) -> Replay {
    let corpus = wavesmith_corpus::folder();
    let replayer = corpus.join("../tools/radv-bench");
    let mut command = std::process::Command::new(&replayer);
    if let Some(server) = server {
        command = wavesmith();
        command.args(["run", "--server", server, "--"]).arg(replayer);
    }
    command.env("WAVESMITH_TIMEOUT_MS", "60000").envs(settings.iter().copied());
    command.args(["--backend", "llvm"]).args(flags);
    let output = command.args(archives.iter().map(|name| corpus.join(format!("foz/{name}.foz"))));
    let output = output.output().unwrap();
    let summary = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{summary}");
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let pipelines: Vec<_> =
        rows.map(Result::unwrap).filter(|row| row["hash"].is_string()).collect();
    assert!(!pipelines.is_empty());
    Replay { pipelines, summary }
}

impl Replay {
    /// The number before `words` in the summary.
    fn count(&self, words: &str) -> usize {
        let (before, _) = self.summary.split_once(words).expect(&self.summary);
        before.trim_end().rsplit([' ', '(']).next().unwrap().parse().unwrap()
    }

    /// What the driver worked out from each ELF, less what a newer compiler may do otherwise.
    fn launch_data(&self) -> Vec<[&Value; 3]> {
        let shaders = self.pipelines.iter().flat_map(|row| row["executables"].as_array().unwrap());
        shaders.map(|shader| ["stage", "wave_size", "lds_size"].map(|key| &shader[key])).collect()
    }
}

fn the_service_compiles_every_shader(family: &str, gpu: &str, suite: &str) {
    let server = Server::start();
    let archives = ["vkcube", "vkd3d-demos", "mpv", "piglit-zink", "blender-eevee-zink"];
    let flags = ["--family", family, "--suite", suite, "--limit", "4"];
    let through = replay(Some(&server.unix), &[], &archives, &flags);

    assert_eq!(through.count("by the driver"), 0, "{}", through.summary);
    let served = server.metric("wavesmith_requests_total", "");
    assert_eq!(through.count("from the service") as f64, served);
    let compiled = server.metric("wavesmith_compile_seconds_count", gpu);
    assert_eq!(through.count("miss") as f64, compiled);
    assert!(compiled >= through.pipelines.len() as f64);
    assert_eq!(through.launch_data(), replay(None, &[], &archives, &flags).launch_data());
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn navi21_compiles_through_the_service() {
    the_service_compiles_every_shader("navi21", "gfx1030", ON_LLVM_19);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn navi31_compiles_through_the_service() {
    the_service_compiles_every_shader("navi31", "gfx1100", ON_LLVM_19);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn a_driver_on_llvm_15_compiles_through_the_service() {
    the_service_compiles_every_shader("navi21", "gfx1030", ON_LLVM_15);
}

/// With `WAVESMITH_CORPUS_ALL` set it takes every pipeline of every archive.
fn the_native_compiler_gives_the_same_pipelines(family: &str) {
    let mut archives = ["vkcube", "vkd3d-demos", "mpv", "piglit-zink"].map(String::from).to_vec();
    let mut flags = vec!["--family", family, "--suite", ON_LLVM_19, "--repeat", "1"];
    if std::env::var_os("WAVESMITH_CORPUS_ALL").is_some() {
        let files = std::fs::read_dir(wavesmith_corpus::folder().join("foz")).unwrap();
        let stem = |file: std::fs::DirEntry| Some(file.path().file_stem()?.to_str()?.to_owned());
        archives = files.filter_map(|file| stem(file.unwrap())).collect();
    } else {
        flags.extend(["--limit", "3"]);
    }
    let (server, archives) =
        (Server::start(), archives.iter().map(String::as_str).collect::<Vec<_>>());
    let fastest =
        try_replay(Some(&server.unix), &[("WAVESMITH_BACKEND", "fastest")], &archives, &flags);
    let alone = try_replay(None, &[], &archives, &flags);
    let native = server.metric("wavesmith_compile_seconds_count", "native");
    let fallbacks = server.metric("wavesmith_fallbacks_total", "");
    let created = |replay: &Replay| {
        let rows = replay.pipelines.iter().filter(|row| row["status"] == "ok");
        Replay { pipelines: rows.cloned().collect(), summary: replay.summary.clone() }
    };
    let (ours, theirs) = (created(&fastest), created(&alone));
    println!(
        "{family}: {} of {} pipelines, {} without the service; {native} native compiles, {fallbacks} fallbacks\n{}",
        ours.pipelines.len(),
        fastest.pipelines.len(),
        theirs.pipelines.len(),
        ours.summary
    );
    assert!(native > 0.0 && fallbacks <= 0.02 * native, "{}", server.log());
    assert_eq!(ours.count("by the driver"), 0, "{}", ours.summary);
    assert!(
        ours.pipelines
            .iter()
            .map(|row| &row["hash"])
            .eq(theirs.pipelines.iter().map(|row| &row["hash"]))
    );
    assert_eq!(ours.launch_data(), theirs.launch_data());
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn navi21_takes_the_native_compilers_code() {
    the_native_compiler_gives_the_same_pipelines("navi21");
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn navi31_takes_the_native_compilers_code() {
    the_native_compiler_gives_the_same_pipelines("navi31");
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn the_driver_shows_the_services_listing_and_the_shim_sends_its_token() {
    let server = crate::guarded_server();
    let isa = server.folder.path().join("isa");
    let settings = [("WAVESMITH_LISTING", "1"), ("WAVESMITH_TOKEN", crate::TOKEN)];
    let through =
        replay(Some(&server.tcp), &settings, &["vkcube"], &["--isa", isa.to_str().unwrap()]);
    assert_eq!(through.count("by the driver"), 0, "{}", through.summary);
    let file = std::fs::read_dir(isa).unwrap().next().unwrap().unwrap();
    assert!(std::fs::read_to_string(file.path()).unwrap().contains("s_endpgm"));
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn shaders_with_constant_tables_are_served_whether_or_not_they_read_them() {
    let server = Server::start();
    let through = replay(Some(&server.unix), &[], &["pygfx"], &["--no-stats"]);
    assert_eq!(through.count("by the driver"), 0, "{}", through.summary);
}

/// Replays with a fault that begins in the middle, and checks that the driver took over.
fn survive(
    server: &Server,
    fault: impl Fn(usize, usize, &mut [u8]) + Send + Sync + 'static,
) -> Replay {
    let address = relay(server, move |number, size, bytes| {
        if number >= GOOD_REPLIES {
            fault(number, size, bytes);
        }
    });
    let replay =
        replay(Some(&address), &[("WAVESMITH_TIMEOUT_MS", "5000")], &["vkmark"], &["--no-stats"]);
    assert!(replay.count("from the service") >= GOOD_REPLIES, "{}", replay.summary);
    assert!(replay.count("by the driver") >= 10, "{}", replay.summary);
    replay
}

fn survive_signal(signal: Signal) -> Replay {
    let server = Server::start();
    let pid = server.pid();
    survive(&server, move |_, _, _| kill_process(pid, signal).unwrap())
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn a_killed_service_costs_no_pipeline() {
    survive_signal(Signal::KILL);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn a_frozen_service_costs_one_timeout_and_no_pipeline() {
    let replay = survive_signal(Signal::STOP);
    assert!(replay.summary.contains("no answer"), "{}", replay.summary);
    let waited = replay.pipelines.iter().filter(|row| row["wall_us"].as_f64().unwrap() >= 5e6);
    assert_eq!(waited.count(), 1);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn damaged_replies_cost_no_pipeline() {
    let replay = survive(&Server::start(), |number, _, bytes| match number % 2 {
        0 => bytes[number] ^= 0x40,
        _ => fastrand::Rng::with_seed(number as u64).fill(bytes),
    });
    assert_eq!(replay.count("from the service"), GOOD_REPLIES, "{}", replay.summary);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn an_elf_that_matches_its_digest_but_would_break_the_driver_is_refused() {
    let replay = survive(&Server::start(), |number, size, bytes| {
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
    assert_eq!(replay.count("from the service"), GOOD_REPLIES, "{}", replay.summary);
    assert!(replay.summary.contains("RADV cannot load"), "{}", replay.summary);
}
