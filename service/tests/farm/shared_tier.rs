//! The shared tier in a real store: damage, a store that hangs, and what an operator does to it.

use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::{Certificate, ClientOptions, ObjectStoreExt};
use rustix::process::Signal;
use wavesmith_client::v1::{CompileResponse, Origin};
use wavesmith_client::{Config, blocking};

use crate::farm::{Farm, elf, small};
use crate::support::{Server, eventually, output_of, shader, wavesmith};

const NODE: &str = "node1";

/// A farm of one new node, and what an earlier one left in the store.
fn stocked(count: usize) -> (Farm, Vec<CompileResponse>) {
    let farm = Farm::start(&["--nodes", "1"]);
    let client = farm.client();
    let replies = (0..count).map(|number| client.compile(small(number)).unwrap()).collect();
    farm.replace(&[NODE]);
    (farm, replies)
}

/// Replaces the object of `to` by a changed copy of the object of `from`.
#[tokio::main(flavor = "current_thread")]
async fn rewrite(farm: &Farm, from: &[u8], to: &[u8], change: fn(&mut Vec<u8>)) {
    #[allow(deprecated, reason = "the service uses ring too")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let read = |name| std::fs::read_to_string(farm.path("secrets/node").join(name)).unwrap();
    let authority = Certificate::from_pem(read("farm-ca.crt").as_bytes()).unwrap();
    let mut store = AmazonS3Builder::new()
        .with_client_options(ClientOptions::new().with_root_certificate(authority))
        .with_endpoint(format!("https://{}", farm.address("store")))
        .with_bucket_name("wavesmith");
    for (name, value) in read("store.env").lines().filter_map(|line| line.split_once('=')) {
        store = store.with_config(name.to_lowercase().parse().unwrap(), value);
    }
    let store = store.build().unwrap();
    let path = |key| format!("v1/{}", hex::encode(key)).into();
    let mut bytes = store.get(&path(from)).await.unwrap().bytes().await.unwrap().to_vec();
    change(&mut bytes);
    store.put(&path(to), bytes.into()).await.unwrap();
}

#[test]
fn damaged_objects_are_compiled_again_and_replaced() {
    let (farm, first) = stocked(6);
    let key = |number: usize| &first[number].key;
    rewrite(&farm, key(0), key(0), |bytes| bytes[200] ^= 1);
    rewrite(&farm, key(1), key(1), |bytes| bytes.truncate(100));
    rewrite(&farm, key(2), key(2), Vec::clear);
    rewrite(&farm, key(4), key(3), |_| ());
    let origins = || {
        let client = farm.client();
        [0, 1, 2, 3, 4].map(|number| {
            let reply = client.compile(small(number)).unwrap();
            assert_eq!(elf(&reply), elf(&first[number]));
            reply.origin()
        })
    };
    assert_eq!(origins(), [Origin::Miss, Origin::Miss, Origin::Miss, Origin::Miss, Origin::Shared]);
    let damaged = r#"tier="shared",kind="damaged""#;
    assert_eq!(farm.metric(NODE, "wavesmith_cache_faults_total", damaged), 4.0);
    farm.replace(&[NODE]);
    assert_eq!(origins(), [Origin::Shared; 5]);

    rewrite(&farm, key(5), key(5), |bytes| bytes.push(0));
    let verify = || farm.operator(NODE, &["cache", "verify", "--shared"]).output().unwrap();
    let found = verify();
    assert!(!found.status.success());
    assert_eq!(str::from_utf8(&found.stdout), Ok("10 whole, 1 damaged and dropped\n"));
    assert!(verify().status.success());
}

#[test]
fn a_frozen_store_costs_only_hits() {
    let (farm, first) = stocked(40);
    farm.signal("store", Signal::STOP);
    let config = Config { retries: 0, timeout: Duration::from_secs(20), ..farm.config() };
    let client = blocking::Client::new(config).unwrap();
    for (number, earlier) in first.iter().enumerate().take(39) {
        let reply = client.compile(small(number)).unwrap();
        assert_eq!((reply.origin(), elf(&reply)), (Origin::Miss, elf(earlier)));
    }
    // Each miss would read twice, but only a few reads waited for the store.
    let waits = farm.metric(NODE, "wavesmith_shared_seconds_count", r#"operation="read""#);
    assert!((3.0..20.0).contains(&waits), "{waits}");

    farm.signal("store", Signal::CONT);
    let query = [wavesmith_client::query_for(&small(39))];
    eventually("the store to be used again", || {
        matches!(client.lookup(&query).unwrap()[0], Ok(Some(_)))
    });
}

#[test]
fn an_operator_counts_exports_explains_and_purges_the_store() {
    let (farm, first) = stocked(5);
    let operate = |arguments: &[&str]| output_of(&mut farm.operator(NODE, arguments));
    let stats: serde_json::Value =
        serde_json::from_str(&operate(&["cache", "stats", "--shared", "--json"])).unwrap();
    assert_eq!((&stats["tier"], &stats["entries"]), (&"shared".into(), &5.into()));

    let file = farm.path("export").display().to_string();
    assert_eq!(operate(&["cache", "export", "--shared", &file]), "5 exported\n");
    let offline = Server::start();
    output_of(wavesmith().args(["cache", "import", &file, "--server", &offline.unix]));
    let reply = offline.client().compile(small(4)).unwrap();
    assert_eq!((reply.origin(), elf(&reply)), (Origin::Disk, elf(&first[4])));

    let source = farm.path("shader.ll").display().to_string();
    std::fs::write(&source, shader(0)).unwrap();
    assert!(operate(&["explain", &source, "--gpu", "gfx1030"]).contains("in the shared cache"));
    assert!(operate(&["explain", &source, "--gpu", "gfx1100"]).contains("gfx1030 there"));

    let purge = |condition, value: &str| operate(&["cache", "purge", condition, value]);
    assert!(purge("--older-than", "1d").starts_with("0 dropped"));
    assert!(purge("--build", "another").starts_with("0 dropped"));
    purge("--key", &hex::encode(&first[0].key));
    let held = || {
        let queries = [0, 1].map(|number| wavesmith_client::query_for(&small(number)));
        let found = farm.client().lookup(&queries).unwrap();
        [0, 1].map(|index| matches!(found[index], Ok(Some(_))))
    };
    assert_eq!(held(), [false, true]);
    purge("--build", stats["build"].as_str().unwrap());
    assert_eq!(held(), [false, false]);

    assert_eq!(operate(&["cache", "import", &file]), "5 imported\n");
    farm.replace(&[NODE]);
    assert_eq!(held(), [true, true]);
}

#[test]
fn a_purge_fails_when_the_store_is_away() {
    let (farm, first) = stocked(1);
    farm.stop(&["store"], Signal::KILL);
    let mut purge = farm.operator(NODE, &["cache", "purge", "--key", &hex::encode(&first[0].key)]);
    let complaint = String::from_utf8(purge.output().unwrap().stderr).unwrap();
    assert!(complaint.contains("the shared store failed"), "{complaint}");
}
