//! What is a hit, and what compiles once.

use std::collections::HashSet;

use futures_util::future::join_all;
use rustix::process::{Signal, kill_process};
use wavesmith_client::v1::{CompileRequest, Options, Origin, Priority};
use wavesmith_client::{Client, Config};

use crate::inputs::with_table;
use crate::support::{Server, eventually, request, shader};

/// Holds every compile up, until the result is dropped.
pub fn freeze_workers(server: &Server) -> impl Drop + use<> {
    struct Frozen(Vec<rustix::process::Pid>);
    impl Drop for Frozen {
        fn drop(&mut self) {
            self.0.iter().for_each(|&pid| _ = kill_process(pid, Signal::CONT));
        }
    }
    // A child that is stopped before its `exec` would stop the thread that starts it too.
    let has_started = |pid: &rustix::process::Pid| {
        std::fs::read_link(format!("/proc/{}/exe", pid.as_raw_pid()))
            .is_ok_and(|program| program.ends_with("wavesmith-llvm-worker"))
    };
    eventually("a worker", || server.workers().iter().any(has_started));
    let workers = server.workers();
    workers.iter().for_each(|&pid| kill_process(pid, Signal::STOP).unwrap());
    Frozen(workers)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_identical_requests_compile_once_though_the_first_gives_up() {
    let server = Server::with_config("workers.count = 1");
    let frozen = freeze_workers(&server);
    let ask = |config: Config| {
        tokio::spawn(async { Client::new(config)?.upload(request(shader(0), "gfx1030")).await })
    };
    let first = ask(server.config());
    eventually("the compile to start", || server.metric("wavesmith_workers_busy", "") == 1.0);
    first.abort();

    let clients: Vec<_> = (0..10).map(|_| Client::new(server.config()).unwrap()).collect();
    let others = clients.iter().cycle().take(1000).cloned();
    let others: Vec<_> = others
        .map(|client| {
            tokio::spawn(async move { client.upload(request(shader(0), "gfx1030")).await })
        })
        .collect();
    eventually("all to arrive", || {
        server.metric("wavesmith_cache_reads_total", "tier=\"memory\"") == 1001.0
    });
    drop(frozen);

    let replies: Vec<_> =
        join_all(others).await.into_iter().map(|reply| reply.unwrap().unwrap()).collect();
    assert!(
        replies.iter().all(|reply| reply.code == replies[0].code && reply.origin() != Origin::Miss)
    );
    assert!(replies.iter().filter(|reply| reply.origin() == Origin::Joined).count() > 990);
    assert_eq!(server.compiles(), 1.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interactive_miss_overtakes_the_farm() {
    let server = Server::with_config("workers.count = 1");
    let (client, frozen) = (Client::new(server.config()).unwrap(), freeze_workers(&server));
    let (sender, mut finished) = tokio::sync::mpsc::unbounded_channel();
    let ask = |source: String, priority: Priority| {
        let (client, sender) = (client.clone(), sender.clone());
        let request = CompileRequest { priority: priority.into(), ..request(source, "gfx1030") };
        tokio::spawn(async move { sender.send((priority, client.upload(request).await.is_ok())) });
    };
    (0..10).for_each(|number| ask(crate::inputs::slow(30 + number), Priority::Farm));
    eventually("the farm to queue", || server.metric("wavesmith_queue_depth", "farm") == 9.0);
    ask(shader(0), Priority::Interactive);
    eventually("the draw to queue", || {
        server.metric("wavesmith_queue_depth", "interactive") == 1.0
    });
    drop(frozen);
    let first_two = [finished.recv().await.unwrap(), finished.recv().await.unwrap()];
    assert!(first_two.contains(&(Priority::Interactive, true)), "{first_two:?}");
}

#[test]
fn only_what_can_change_the_code_changes_the_key() {
    let server = Server::start();
    let (client, plain) = (server.client(), request(shader(0), "gfx1030"));
    let with = |change: fn(&mut Options)| {
        let mut request = plain.clone();
        change(request.options.as_mut().unwrap());
        request
    };
    let different = [
        plain.clone(),
        request(shader(1), "gfx1030"),
        with(|options| options.gpu = "gfx1031".into()),
        with(|options| options.wave_size = 64),
        with(|options| options.features = vec!["+cumode".into()]),
        with(|options| options.relocatable = true),
        with(|options| options.listing = true),
    ];
    let keys: HashSet<_> =
        different.iter().map(|request| client.compile(request.clone()).unwrap().key).collect();
    assert_eq!((keys.len(), server.compiles()), (7, 7.0));

    let relabelled =
        CompileRequest { label: "x".into(), priority: Priority::Farm.into(), ..plain.clone() };
    for request in [relabelled, with(|options| options.gpu = "NAVI21".into())] {
        assert_eq!(client.upload(request).unwrap().origin(), Origin::Memory);
    }
}

#[test]
fn two_servers_share_one_folder_and_its_size() {
    let first = Server::with_config("cache = { memory_size = '64 KiB', disk_size = '400 KiB' }");
    let second = Server::in_folder(first.folder.clone(), "second");
    first.client().compile(request(shader(0), "gfx1030")).unwrap();
    let query = [wavesmith_client::query_for(&request(shader(0), "gfx1030"))];
    eventually("the other server to find it", || {
        second.client().lookup(&query).unwrap()[0] != Ok(None)
    });

    std::thread::scope(|scope| {
        for (server, sizes) in [(&first, 10_000..10_040), (&second, 10_020..10_060)] {
            let requests = sizes.map(|size| request(with_table(size), "gfx1030")).collect();
            scope.spawn(|| {
                assert!(server.client().compile_batch(requests).unwrap().iter().all(Result::is_ok))
            });
        }
    });
    assert!(first.metric("wavesmith_cache_evictions_total", "memory") > 0.0);
    assert!(first.metric("wavesmith_cache_bytes", "memory") <= 65_536.0);
    let held: u64 = crate::durability::entry_files(&first)
        .iter()
        .filter_map(|f| Some(f.metadata().ok()?.len()))
        .sum();
    assert!((200_000..=409_600).contains(&held), "{held}");
}
