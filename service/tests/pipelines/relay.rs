//! Stands between a client and a server, to make something go wrong at a chosen reply.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::spawn;

use crate::support::Server;

pub fn find(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    bytes.windows(needle.len()).position(|window| window == needle)
}

/// Returns the relay's address. For each ELF that the server sends, `meddle` gets its number, its
/// length, and the bytes that have arrived from its start on.
pub fn relay(
    server: &Server,
    meddle: impl Fn(usize, usize, &mut [u8]) + Send + Sync + 'static,
) -> String {
    let path = server.folder.path().join("relay");
    let (listener, upstream) = (UnixListener::bind(&path).unwrap(), server.unix[5..].to_owned());
    let shared = Arc::new((meddle, AtomicUsize::new(0)));
    spawn(move || {
        for mut client in listener.incoming().map_while(Result::ok) {
            let Ok(mut server) = UnixStream::connect(&upstream) else { continue };
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            let shared = shared.clone();
            spawn(move || {
                let (meddle, count) = &*shared;
                let mut buffer = vec![0; 1 << 20];
                while let Ok(length @ 1..) = server.read(&mut buffer) {
                    let bytes = &mut buffer[..length];
                    if let Some(start @ 2..) = find(bytes, b"\x7fELF") {
                        // Protobuf's length prefix, for a file under 16 KiB.
                        let size = usize::from(bytes[start - 2] & 0x7f)
                            | usize::from(bytes[start - 1]) << 7;
                        meddle(count.fetch_add(1, Ordering::Relaxed), size, &mut bytes[start..]);
                    }
                    let _ = client.write_all(bytes);
                }
                client.shutdown(Shutdown::Both)
            });
        }
    });
    format!("unix:{}", path.display())
}
