//! Kills, damage and disks that fail: the service starts, serves, and never returns a wrong byte.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use wavesmith_client::v1::{CodeObject, CompileRequest, Origin, PrefetchPipelinesRequest};
use wavesmith_client::{Config, blocking::Client};

use crate::inputs::{code, with_table};
use crate::support::{Server, eventually, request, run, shader, wavesmith};

pub fn entry_files(server: &Server) -> Vec<PathBuf> {
    let files =
        walkdir::WalkDir::new(server.folder.path().join("cache")).min_depth(3).sort_by_file_name();
    files.into_iter().filter_map(|entry| Some(entry.ok()?.into_path())).collect()
}

/// Large enough that writing one takes a while.
fn workload(server: &Server) -> (Vec<CompileRequest>, Vec<CodeObject>) {
    let requests: Vec<_> =
        (0..24).map(|number| request(with_table(100_000 + number), "gfx1030")).collect();
    let fresh = |request: &CompileRequest| {
        code(&server.client(), CompileRequest { bypass_cache: true, ..request.clone() })
    };
    let right = requests.iter().map(fresh).collect();
    (requests, right)
}

#[track_caller]
fn assert_serves(server: &Server, (requests, right): &(Vec<CompileRequest>, Vec<CodeObject>)) {
    let replies = server.client().compile_batch(requests.clone()).unwrap();
    assert!(
        replies.into_iter().map(|reply| reply.unwrap().code.unwrap()).eq(right.iter().cloned())
    );
}

/// `WAVESMITH_KILL_ROUNDS` makes it longer.
#[test]
fn kills_during_writes_by_two_processes_leave_a_cache_that_serves() {
    let rounds =
        std::env::var("WAVESMITH_KILL_ROUNDS").map_or(10, |rounds| rounds.parse().unwrap());
    // Room for half of the workload, so that every round writes and evicts.
    let neighbour = Server::with_config(
        "cache = { memory_size = 0, disk_size = '1200 KiB' }\nworkers.count = 1",
    );
    let (work, mut random) = (workload(&neighbour), fastrand::Rng::with_seed(9));
    for _ in 0..rounds {
        let victim = Server::in_folder(neighbour.folder.clone(), "victim");
        let client = Client::new(Config { retries: 0, ..victim.config() }).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let replies = client
                    .compile_batch(work.0.clone())
                    .unwrap_or_default()
                    .into_iter()
                    .zip(&work.1);
                assert!(
                    replies.into_iter().all(
                        |(reply, right)| reply.map_or(true, |r| r.code.as_ref() == Some(right))
                    )
                );
            });
            eventually("a first answer", || victim.metric("wavesmith_requests_total", "") > 0.0);
            scope.spawn(|| assert_serves(&neighbour, &work));
            std::thread::sleep(Duration::from_micros(random.u64(0..60_000)));
            victim.signal(rustix::process::Signal::KILL);
        });
    }
    assert_serves(&neighbour, &work);
    assert_eq!(neighbour.metric("wavesmith_cache_faults_total", ""), 0.0);
    let held: u64 =
        entry_files(&neighbour).iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
    assert!(held <= 1200 << 10, "{held}");
}

#[test]
fn damaged_files_are_dropped_and_compiled_again() {
    let server = Server::start();
    let work = workload(&server);
    assert_serves(&server, &work);
    let server = server.restart();
    let (files, mut random) = (entry_files(&server), fastrand::Rng::with_seed(3));
    let neighbours_bytes = std::fs::read(&files[0]).unwrap();
    for (index, file) in files.iter().enumerate().skip(4) {
        let mut bytes = std::fs::read(file).unwrap();
        let at = random.usize(..bytes.len());
        match index % 4 {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes.truncate(at),
            2 => bytes.clear(),
            _ => bytes.clone_from(&neighbours_bytes),
        }
        std::fs::write(file, bytes).unwrap();
    }
    std::fs::write(server.folder.path().join("cache/v1/ledger"), "junk").unwrap();
    assert_serves(&server, &work);
    assert_eq!(
        (server.metric("wavesmith_cache_faults_total", "damaged"), server.compiles()),
        (20.0, 20.0)
    );
    let server = server.restart();
    assert_serves(&server, &work);
    assert_eq!(server.compiles(), 0.0);
}

/// A server in a mount namespace of its own, after `mount` has run in its folder.
fn after_mounting(mount: &str, folder: Arc<tempfile::TempDir>) -> Server {
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        &format!("{mount} && exec \"$0\" \"$@\""),
    ]);
    command.arg(wavesmith().get_program());
    Server::through(command, folder, "mounted")
}

#[test]
fn a_full_disk_only_costs_hits() {
    let plain = Server::start();
    let work = workload(&plain);
    let server = after_mounting(
        "mkdir cache && mount -t tmpfs -o size=256k none cache",
        plain.folder.clone(),
    );
    assert_serves(&server, &work);
    eventually("the failure to be logged", || server.log().contains("No space left on device"));
    assert_serves(&server, &work);
    assert_eq!(server.compiles(), 24.0);
}

#[test]
fn a_read_only_disk_still_serves_what_it_holds() {
    let writer = Server::start();
    let work = workload(&writer);
    writer.client().compile_batch(work.0[..10].to_vec()).unwrap();
    let server = after_mounting("mount --bind -o ro cache cache", writer.restart().folder.clone());
    assert_serves(&server, &work);
    assert_eq!(server.compiles(), 14.0);
    eventually("the failure to be logged", || server.log().contains("Read-only file system"));
}

#[test]
fn the_audit_catches_and_replaces_code_that_was_swapped() {
    let server = Server::with_config("audit_share = 1.0");
    let client = server.client();
    let [victim, other] =
        [0, 1].map(|number| client.compile(request(shader(number), "gfx1030")).unwrap());
    client.compile(request(shader(1), "gfx1030")).unwrap();
    eventually("a clean audit", || server.metric("wavesmith_audits_total", "same") == 1.0);

    // Someone who can write to the cache can also make a checksum.
    let server = server.restart();
    let file = |key: &[u8]| {
        entry_files(&server).into_iter().find(|file| file.ends_with(hex::encode(key))).unwrap()
    };
    let mut forged = std::fs::read(file(&other.key)).unwrap();
    let checksum = blake3::keyed_hash(victim.key[..].try_into().unwrap(), &forged[40..]);
    forged[8..40].copy_from_slice(checksum.as_bytes());
    std::fs::write(file(&victim.key), forged).unwrap();

    client.compile(request(shader(0), "gfx1030")).unwrap();
    eventually("the alarm", || server.metric("wavesmith_audits_total", "different") == 1.0);
    let repaired = client.compile(request(shader(0), "gfx1030")).unwrap();
    assert_eq!((repaired.origin(), repaired.code), (Origin::Memory, victim.code));
}

/// These must open in every later release. Add to them; never change them.
fn sample(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name)
}

fn copy_sample(name: &str, to: PathBuf) {
    run(Command::new("cp").arg("-rT").arg(sample(name)).arg(to), b"");
}

#[test]
fn every_stored_format_still_opens() {
    for (version, entries) in [("v1", 2), ("v1-pipelines", 3)] {
        let (folder, export) = (tempfile::tempdir().unwrap(), sample(&format!("export-{version}")));
        copy_sample(&format!("cache-{version}"), folder.path().join("copied"));
        let cache = |arguments: &[&str]| {
            let output = run(wavesmith().arg("cache").args(arguments).current_dir(&folder), b"");
            String::from_utf8(output).unwrap()
        };
        cache(&["import", export.to_str().unwrap(), "--cache-dir", "imported"]);
        for name in ["copied", "imported"] {
            let verdict = cache(&["verify", "--cache-dir", name]);
            assert_eq!(verdict, format!("{entries} whole, 0 damaged and dropped\n"));
            // Exporting writes each entry afresh from what was read, so a lost field would show.
            cache(&["export", "again", "--cache-dir", name]);
            let again = std::fs::read(folder.path().join("again")).unwrap();
            assert_eq!(again, std::fs::read(&export).unwrap());
        }
    }
}

/// Their keys hold no build of ours, so they must be found as well as read.
#[tokio::test]
async fn stored_pipelines_and_their_list_are_still_served() {
    let server = Server::start();
    copy_sample("cache-v1-pipelines", server.folder.path().join("cache"));
    let global_key = "464193352d8014aa71c632bec2217e07e76fb2f47c186e66674ad16e2355fafe";
    let global_key = hex::decode(global_key).unwrap().into();
    let request = PrefetchPipelinesRequest { global_key, ..Default::default() };
    let client = wavesmith_client::Client::new(server.config()).unwrap();
    let page = client.prefetch_pipelines(request).await.unwrap();
    assert_eq!(page.pipelines.iter().map(|each| each.binary_bytes()).collect::<Vec<_>>(), [828]);
}
