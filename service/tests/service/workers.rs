//! Workers that crash, hang, run out of memory or are killed, and what they can reach.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rustix::process::{Signal, kill_process};
use wavesmith_client::v1::CompileRequest;
use wavesmith_client::{Cause, Config, blocking::Client};

use crate::inputs::*;
use crate::support::{Server, eventually, request, shader};

#[test]
fn each_failure_costs_one_request_and_the_next_gets_the_same_bytes() {
    let server = Server::with_config("workers = { count = 1, memory_limit = '256 MiB' }");
    let client = server.client();
    let good = CompileRequest { bypass_cache: true, ..request(with_table(64), "gfx1100") };
    let before = code(&client, good.clone());
    let lacking =
        "%v = call i32 @llvm.amdgcn.permlane32.swap.x(i32 0)\nstore i32 %v, ptr addrspace(1) %out";
    let aborting = "%v = call i64 @llvm.amdgcn.s.memtime()\nstore i64 %v, ptr addrspace(1) %out";
    for (source, cause, says, restart) in [
        ("junk".to_owned(), Cause::Invalid, "expected top-level entity", None),
        (compute("%x = add i32 %x, 1"), Cause::Invalid, "fails LLVM's verifier", None),
        (compute(lacking), Cause::Unsupported, "knows no intrinsic", None),
        (compute(aborting), Cause::Unsupported, "llvm.amdgcn.s.memtime", Some("retired")),
        (crashing(), Cause::Internal, "SIGSEGV", Some("crashed")),
        (with_table(1 << 30), Cause::TooLarge, "memory limit of 256 MiB", Some("out_of_memory")),
    ] {
        assert_says(&error(&client, source, "gfx1100"), cause, says);
        assert_eq!(code(&client, good.clone()), before, "after {says}");
        if let Some(reason) = restart {
            assert_eq!(server.metric("wavesmith_worker_restarts_total", reason), 1.0, "{reason}");
        }
    }
}

#[test]
fn no_result_depends_on_what_a_worker_compiled_before() {
    let with_feature =
        |feature| shader(0).replace(") {", &format!(") \"target-features\"=\"{feature}\" {{"));
    let waits = with_assembly("s_waitcnt_depctr depctr_sa_sdst(0)");
    let sources = [
        (waits.clone(), "gfx1010"),
        (with_feature("-xnack"), "gfx906"),
        (shader(0), "gfx906"),
        (with_feature("+xnack,+sramecc"), "gfx906"),
        (waits, "gfx1100"),
    ];
    let in_order = |sources: &mut dyn Iterator<Item = &(String, &'static str)>| {
        let server = Server::with_config("workers.count = 1");
        let compile = |(source, gpu): (String, _)| {
            ((source.clone(), gpu), code(&server.client(), request(source, gpu)))
        };
        sources.cloned().map(compile).collect::<std::collections::BTreeMap<_, _>>()
    };
    assert_eq!(in_order(&mut sources.iter()), in_order(&mut sources.iter().rev()));
}

#[test]
fn a_hang_ends_at_the_time_limit_and_its_worker_is_replaced() {
    let server = Server::with_config("workers = { count = 1, time_limit = '3s' }");
    assert_says(&error(&server.client(), endless(), "gfx1100"), Cause::Timeout, "time limit of 3s");
    assert_eq!(server.metric("wavesmith_worker_restarts_total", "timed_out"), 1.0);
    server.client().compile(request(shader(0), "gfx1100")).unwrap();
}

#[test]
fn other_requests_carry_on_beside_a_hang() {
    let server = Server::with_config("workers.count = 2");
    let hurried =
        Client::new(Config { timeout: Duration::from_millis(500), ..server.config() }).unwrap();
    assert_eq!(error(&hurried, endless(), "gfx1030").cause, Cause::Timeout);
    eventually("the hang to start", || server.metric("wavesmith_workers_busy", "") == 1.0);
    let requests = (0..20).map(|number| request(shader(number), "gfx1030")).collect();
    assert!(server.client().compile_batch(requests).unwrap().iter().all(Result::is_ok));
    assert!(server.metric("wavesmith_workers_busy", "") >= 1.0);
}

#[test]
fn an_input_that_keeps_killing_workers_is_refused_for_a_while() {
    let server = Server::start();
    let errors: Vec<_> = (0..5).map(|_| error(&server.client(), crashing(), "gfx1030")).collect();
    assert!(!errors[2].message.contains("refused"));
    assert_says(&errors[4], Cause::Internal, "refused for 60s, after it cost 3 workers");
    assert_eq!(server.metric("wavesmith_worker_restarts_total", "crashed"), 3.0);
}

#[test]
fn workers_killed_at_random_fail_no_request() {
    let server = Server::with_config("workers.count = 2");
    let (mut random, is_done) = (fastrand::Rng::with_seed(7), AtomicBool::new(false));
    // No retries: the server must absorb the kills by itself.
    let client = Client::new(Config { retries: 0, ..server.config() }).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..20 {
                let compiles = server.compiles();
                eventually("progress", || {
                    server.compiles() > compiles + 2.0 || is_done.load(Relaxed)
                });
                random.choice(server.workers()).map(|pid| kill_process(pid, Signal::KILL));
            }
        });
        let results = client
            .compile_batch((0..400).map(|number| request(shader(number), "gfx900")).collect());
        is_done.store(true, Relaxed);
        assert_eq!(results.unwrap().into_iter().find_map(Result::err), None);
    });
    assert!(server.metric("wavesmith_worker_restarts_total", "killed") > 0.0);
}

#[test]
fn assembly_cannot_read_a_file() {
    let server = Server::start();
    let secret = server.folder.path().join("secret.s");
    std::fs::write(&secret, ".ascii \"planted secret\"\n").unwrap();
    for directive in ["incbin", "include"] {
        let line = format!(".{directive} \\22{}\\22", secret.display());
        // The same input does leak through stock LLVM, so this test can fail.
        let flags = ["-mtriple=amdgcn--", "-mcpu=gfx1030", "-filetype=obj"];
        assert!(tool("llc-22", &flags, with_assembly(&line).as_bytes()).contains("planted secret"));
        for source in [with_assembly(&line), format!("module asm \"{line}\"\n{}", shader(0))] {
            assert_says(
                &error(&server.client(), source, "gfx1030"),
                Cause::Invalid,
                "Could not find",
            );
        }
    }
}

#[test]
fn a_worker_holds_nothing_but_its_own_sockets_and_status_and_dies_with_the_server() {
    let server = Server::with_config("workers.count = 1");
    server.client().compile(request(shader(0), "gfx1030")).unwrap();
    let process = format!("/proc/{}", server.workers()[0].as_raw_nonzero());
    let read =
        |name: &str| std::fs::read_to_string(format!("{process}/{name}")).unwrap_or_default();
    assert!(read("status").contains("Seccomp:\t2") && read("status").contains("NoNewPrivs:\t1"));
    assert!(
        read("environ").split_terminator('\0').all(|variable| variable.starts_with("MIMALLOC_"))
    );
    let held = std::fs::read_dir(format!("{process}/fd")).unwrap();
    let held = held.map(|fd| fd.unwrap().path().read_link().unwrap().display().to_string());
    let (sockets, files): (Vec<_>, Vec<_>) = held.partition(|name| name.starts_with("socket:"));
    assert_eq!((sockets.len(), files.join(" ")), (3, format!("/dev/null {process}/status")));
    assert!(!server.log().contains("not fully confined"));

    let _frozen = crate::cache::freeze_workers(&server);
    drop(server);
    eventually("the worker to die", || read("cmdline").is_empty());
}
