//! The Rust client: what it sends, and what it makes of a server that fails.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rustix::process::Signal;
use wavesmith_client::v1::Origin;
use wavesmith_client::{Address, Cause, Config, blocking::Client};

use crate::inputs::{assert_says, code, error, with_table};
use crate::support::{Server, request, shader};

/// Stands between a client and the server, counts uploaded bytes, and damages replies on demand.
#[derive(Default)]
struct Relay {
    uploaded: AtomicUsize,
    replies_to_damage: AtomicUsize,
}

impl Relay {
    fn start(server: &Server) -> (Arc<Self>, Config) {
        let [ours, theirs] = ["relay", "socket"].map(|name| server.folder.path().join(name));
        let (relay, listener) = (Arc::new(Self::default()), UnixListener::bind(&ours).unwrap());
        let shared = relay.clone();
        std::thread::spawn(move || {
            let (client, server) =
                (listener.accept().unwrap().0, UnixStream::connect(theirs).unwrap());
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    copy(&client, &server, |bytes| {
                        _ = shared.uploaded.fetch_add(bytes.len(), SeqCst)
                    })
                });
                copy(&server, &client, |bytes| shared.damage(bytes));
            });
        });
        (relay, Config::new(Address::Unix(ours)))
    }

    fn damage(&self, bytes: &mut [u8]) {
        if let Some(elf) = bytes.windows(4).position(|window| window == b"\x7fELF")
            && self
                .replies_to_damage
                .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
                .is_ok()
        {
            bytes[elf + 260] ^= 1;
        }
    }
}

fn copy(mut from: &UnixStream, mut to: &UnixStream, inspect: impl Fn(&mut [u8])) {
    let mut buffer = [0; 1 << 16];
    while let Ok(size @ 1..) = from.read(&mut buffer) {
        inspect(&mut buffer[..size]);
        let _ = to.write_all(&buffer[..size]);
    }
}

#[test]
fn a_hit_uploads_no_source() {
    let server = Server::start();
    let padded = request(shader(0) + &" ".repeat(100_000), "gfx1030");
    server.client().compile(padded.clone()).unwrap();
    let (relay, config) = Relay::start(&server);
    assert_eq!(Client::new(config).unwrap().compile(padded).unwrap().origin(), Origin::Memory);
    assert!(relay.uploaded.load(SeqCst) < 1000);
}

#[test]
fn a_damaged_reply_is_asked_for_again_and_never_handed_on() {
    let server = Server::start();
    let right = code(&server.client(), request(shader(0), "gfx1030"));
    let (relay, config) = Relay::start(&server);
    let client = Client::new(Config { retries: 2, ..config }).unwrap();
    relay.replies_to_damage.store(2, SeqCst);
    assert_eq!(code(&client, request(shader(0), "gfx1030")), right);
    relay.replies_to_damage.store(3, SeqCst);
    assert_says(
        &error(&client, shader(0), "gfx1030"),
        Cause::Unavailable,
        "does not match its digest",
    );
}

#[test]
fn a_client_outlives_its_server() {
    let server = Server::start();
    let client = server.client();
    client.compile(request(shader(0), "gfx1030")).unwrap();
    let server = server.restart();
    assert_eq!(client.compile(request(shader(0), "gfx1030")).unwrap().origin(), Origin::Disk);

    let hurried =
        Client::new(Config { timeout: Duration::from_millis(100), ..server.config() }).unwrap();
    server.signal(Signal::STOP);
    assert_says(&error(&hurried, shader(0), "gfx1030"), Cause::Timeout, "no answer");
    drop(server);
    assert_says(&error(&client, shader(0), "gfx1030"), Cause::Unavailable, "unix:");
}

#[test]
fn a_batch_keeps_its_order_through_hits_misses_and_failures() {
    let server = Server::start();
    let client = server.client();
    let source =
        |number: usize| if number == 300 { "junk".to_owned() } else { shader(number % 40) };
    let requests: Vec<_> = (0..600).map(|number| request(source(number), "gfx1100")).collect();
    let first: Vec<_> =
        requests[..20].iter().map(|request| code(&client, request.clone())).collect();
    let results = client.compile_batch(requests).unwrap();
    assert_eq!(results.iter().position(Result::is_err), Some(300));
    for (number, result) in results.into_iter().enumerate().filter(|(n, _)| n % 40 < 20) {
        assert_eq!(result.unwrap().code.as_ref(), Some(&first[number % 40]));
    }
    assert_eq!(server.compiles(), 40.0);
}

#[test]
fn sixteen_mebibytes_pass_both_ways() {
    let server = Server::start();
    let source = with_table(16 << 20) + &" ".repeat(16 << 20);
    let client = Client::new(Config::new(server.tcp.parse().unwrap())).unwrap();
    for origin in [Origin::Miss, Origin::Memory] {
        let reply = client.compile(request(source.clone(), "gfx1030")).unwrap();
        assert_eq!(reply.origin(), origin);
        assert!(reply.code.unwrap().elf.len() > 16 << 20);
    }
}

#[test]
fn a_message_past_the_limit_is_refused_with_the_limit() {
    let server = Server::with_config("limits.source_size = '1 MiB'");
    for (size, limit) in [(2 << 20, "1048576"), (8 << 20, "5242880")] {
        assert_says(&error(&server.client(), vec![b' '; size], "gfx1030"), Cause::TooLarge, limit);
    }
}
