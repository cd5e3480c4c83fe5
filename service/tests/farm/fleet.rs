//! Three nodes behind the proxy: one compile for the fleet, and no failure that a client sees.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures_util::future::try_join_all;
use rustix::process::{Signal, test_kill_process};
use wavesmith_client::{Client, Config, blocking};

use crate::farm::{Farm, NODES, elf, local_farm, slow, small};
use crate::support::{Server, eventually, in_checkout, output_of, run, shader, wavesmith};

#[tokio::test]
async fn a_thousand_identical_requests_compile_once_in_the_fleet() {
    let farm = Farm::start(&[]);
    let players: Vec<_> = (0..100).map(|_| Client::new(farm.config()).unwrap()).collect();
    let calls = players.iter().cycle().take(1000).map(|player| player.compile(slow(0)));
    let replies = try_join_all(calls).await.unwrap();
    assert!(replies.iter().all(|reply| elf(reply) == elf(&replies[0])));
    let proxy_log = std::fs::read_to_string(farm.path("proxy/log")).unwrap();
    assert_eq!(farm.compiles(&NODES), 1.0, "{proxy_log}");

    try_join_all((1..100).map(|number| players[0].compile(small(number)))).await.unwrap();
    assert!(NODES.iter().all(|node| farm.compiles(&[node]) > 5.0), "other shaders spread out");
}

fn new_nodes_serve_without_compiling(shaders: &std::path::Path, count: usize) {
    let farm = Farm::start(&[]);
    let warm = || {
        let options = ["--json", "--server", farm.address("proxy")];
        output_of(wavesmith().arg("warm").arg(shaders).args(options))
    };
    assert_eq!(warm().matches(r#""status":"ok""#).count(), count);
    assert!(farm.compiles(&NODES) > 0.0);
    farm.replace(&NODES);
    let again = warm();
    assert_eq!(again.matches(r#""status":"ok""#).count(), count);
    assert!(again.contains(r#""cache":"shared""#));
    assert_eq!(farm.compiles(&NODES), 0.0);
}

#[test]
fn new_nodes_serve_what_was_warmed_without_compiling() {
    let folder = tempfile::tempdir().unwrap();
    for gpu in ["navi21", "gfx1100"].map(|gpu| folder.path().join(gpu)) {
        std::fs::create_dir(&gpu).unwrap();
        (0..20).for_each(|n| std::fs::write(gpu.join(format!("{n}.ll")), shader(n)).unwrap());
    }
    new_nodes_serve_without_compiling(folder.path(), 40);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn new_nodes_serve_the_corpus_without_compiling() {
    let corpus = wavesmith_corpus::Corpus::open(&wavesmith_corpus::folder(), 1).unwrap();
    new_nodes_serve_without_compiling(corpus.root(), corpus.modules.len());
}

/// Runs `trouble` under old and new shaders from eight clients. It gets a function that waits
/// until they have had many more answers.
fn no_request_fails_during(retries: u32, trouble: impl FnOnce(&Farm, &dyn Fn())) {
    const SHADERS: usize = 300;
    let farm = Farm::start(&[]);
    let reference = Server::start();
    let right = reference.client().compile_batch((0..SHADERS).map(small).collect()).unwrap();
    let right: Vec<_> = right.iter().map(|reply| elf(reply.as_ref().unwrap())).collect();
    let (calls, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let play = || {
        let client = blocking::Client::new(Config { retries, ..farm.config() }).unwrap();
        while !is_over.load(Relaxed) {
            let call = calls.fetch_add(1, Relaxed);
            let mut request = small(call % SHADERS);
            if call.is_multiple_of(7) {
                request.source = format!("{}; {call}", shader(call % SHADERS)).into();
            }
            assert_eq!(elf(&client.compile(request).unwrap()), right[call % SHADERS]);
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    };
    let carry_on = || {
        let goal = calls.load(Relaxed) + SHADERS;
        eventually("more answers", || calls.load(Relaxed) > goal);
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(play)));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            carry_on();
            trouble(&farm, &carry_on);
            carry_on();
        }));
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn killing_a_node_fails_no_request() {
    no_request_fails_during(6, |farm, carry_on| {
        farm.stop(&["node2"], Signal::KILL);
        carry_on();
        farm.resume(&["node2"]);
    });
}

#[test]
fn restarting_every_node_in_turn_fails_no_request() {
    no_request_fails_during(6, |farm, _| {
        for node in NODES {
            farm.stop(&[node], Signal::TERM);
            farm.resume(&[node]);
        }
    });
}

#[test]
fn stopping_the_store_fails_no_request_even_without_retries() {
    no_request_fails_during(0, |farm, carry_on| {
        farm.stop(&["store"], Signal::KILL);
        let skipped = r#"tier="shared",kind="skipped""#;
        eventually("a node to miss the store", || {
            farm.metric("node1", "wavesmith_cache_faults_total", skipped) > 0.0
        });
        carry_on();
        farm.resume(&["store"]);
        let log = || std::fs::read_to_string(farm.path("node1/log")).unwrap();
        eventually("a node to find the store", || log().contains("the shared store is back"));
    });
}

#[test]
fn the_k6_scripts_pass_and_sigterm_leaves_no_process() {
    // With more nodes, a batch's hits would depend on how quick the store is.
    let mut farm = Farm::start(&["--nodes", "1"]);
    for script in ["game-start.js", "nightly.js"] {
        let mut k6 = Command::new("k6");
        k6.args(["run", "--quiet", "--no-usage-report", "--address", "127.0.0.1:0"]);
        k6.env("K6_AUTO_EXTENSION_RESOLUTION", "false").env("SERVER", farm.address("proxy"));
        k6.envs([("SECONDS", "2"), ("RATE", "10"), ("SHADERS", "20")]);
        let summary = output_of(k6.arg(in_checkout("loadtest/k6").join(script)));
        assert!(summary.contains("has the same code"), "{summary}");
    }
    let parts = ["proxy", "store", "node1"].map(|part| farm.pid(part).unwrap());
    assert!(farm.terminate());
    assert!(parts.into_iter().all(|pid| test_kill_process(pid).is_err()));
}

#[test]
fn the_local_farm_says_why_it_cannot_start() {
    let refusal = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = ["--listen", &taken.local_addr().unwrap().to_string()];
    assert!(refusal(local_farm().args(listen)).contains("Address already in use"));
    // With no programs to be found, this could start nothing even if it were let through.
    let python =
        run(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]), b"");
    let bare = |listen| {
        let mut command = Command::new(str::from_utf8(&python).unwrap().trim());
        command.arg(in_checkout("deploy/local-farm")).args(["--listen", listen]);
        refusal(command.env("PATH", "/nonexistent"))
    };
    assert!(bare("127.0.0.1:0").contains("install these programs"));
    assert!(bare("0.0.0.0:0").contains("needs --secure"));
}
