//! A node with more work than workers. `wavesmith-load` measures the times; here is the order.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::{Signal, kill_process};
use wavesmith_client::Client;
use wavesmith_client::v1::compile_service_client::CompileServiceClient;
use wavesmith_client::v1::{CompileRequest, Origin, Priority};
use wavesmith_core::{Compiler, Job, Options};
use wavesmith_worker::{Limits, Program, Worker};

use crate::farm::{slow, small};
use crate::support::{Server, shader};

/// The kernel starts a child's `ru_maxrss` at its parent's peak.
#[test]
fn a_service_that_has_grown_large_keeps_its_workers() {
    drop(std::hint::black_box(vec![1u8; 300 << 20]));
    let program = Program::open(env!("CARGO_BIN_EXE_wavesmith-llvm-worker").as_ref()).unwrap();
    let limits = Limits { time: Duration::from_secs(60), memory: 2 << 30 };
    let mut worker = Worker::new(program.into(), limits, |why| panic!("it was {}", why.name()));
    let (source, options) = (shader(0), Options::new("gfx1030".parse().unwrap()));
    let job = Job { source: source.as_bytes(), options, values: Default::default() };
    worker.compile(&job).result.unwrap();
}

async fn until(server: &Server, metric: &str, label: &str, value: f64) {
    let reached = async {
        while server.metric(metric, label) != value {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), reached).await.expect(metric);
}

#[tokio::test]
async fn under_a_farm_job_hits_go_on_the_excess_is_shed_and_a_draw_is_next() {
    let server =
        Server::with_config("workers = { count = 1, niceness = 12 }\nlimits.queue_length = 8");
    let client = Client::new(server.config()).unwrap();
    client.compile(small(0)).await.unwrap();
    until(&server, "wavesmith_workers_busy", "", 0.0).await;
    let niceness = |pid| rustix::process::getpriority_process(Some(pid)).unwrap();
    assert_eq!(niceness(server.workers()[0]), (niceness(server.pid()) + 12).min(19));
    let signal_worker = |signal| kill_process(server.workers()[0], signal).unwrap();
    signal_worker(Signal::STOP);

    let finished = RefCell::new(Vec::new());
    let farm_request = |number| CompileRequest { priority: Priority::Farm.into(), ..slow(number) };
    let compile = async |name, request| {
        client.upload(request).await.unwrap();
        finished.borrow_mut().push(name);
    };
    let running = compile("farm", farm_request(0));
    let queued = async {
        until(&server, "wavesmith_workers_busy", "", 1.0).await;
        join_all((1..9).map(|number| compile("farm", farm_request(number)))).await;
    };
    let players = async {
        until(&server, "wavesmith_queue_depth", "farm", 8.0).await;
        assert_eq!(client.compile(small(0)).await.unwrap().origin(), Origin::Memory);
        for number in 10..100 {
            let shed =
                CompileServiceClient::new(client.channel()).compile(farm_request(number)).await;
            assert!(wavesmith_proto::retry_delay(&shed.unwrap_err()).is_some());
        }
        let thaw = async {
            until(&server, "wavesmith_queue_depth", "interactive", 1.0).await;
            signal_worker(Signal::CONT);
        };
        tokio::join!(compile("draw", slow(100)), thaw);
    };
    tokio::join!(running, queued, players);
    assert_eq!(finished.borrow()[..3], ["farm", "draw", "farm"]);
}
