//! Messages between parent and child: a 32-bit length, then postcard.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

/// Bounds what a child that has gone wrong can make its parent allocate.
const MAX_BYTES: usize = 512 << 20;

pub fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    stream.write_all(&frame)
}

pub fn receive<'a, T: Deserialize<'a>>(
    mut stream: impl Read,
    buffer: &'a mut Vec<u8>,
) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_BYTES {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "oversized message"));
    }
    *buffer = vec![0; length];
    stream.read_exact(buffer)?;
    postcard::from_bytes(buffer).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
