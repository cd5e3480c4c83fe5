//! The file that carries cache entries to another machine.
//!
//! It is a signature with a format version, then records, each after its length in 32 bits, then a
//! length of 0. Each record has its own checksum, and the end mark shows a file that was cut short.

use std::io::{self, Read, Write};

use anyhow::{Context, ensure};
use bytes::Bytes;

const SIGNATURE: &[u8; 20] = b"wavesmith export v1\n";

pub struct Writer<W>(W);

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(SIGNATURE).map(|()| Self(out))
    }

    pub fn write(&mut self, record: &[u8]) -> io::Result<()> {
        self.0.write_all(&u32::try_from(record.len()).map_err(io::Error::other)?.to_le_bytes())?;
        self.0.write_all(record)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write(&[])?;
        self.0.flush()
    }
}

pub struct Reader<R>(R);

impl<R: Read> Reader<R> {
    pub fn new(mut input: R) -> anyhow::Result<Self> {
        let mut signature = Vec::new();
        input.by_ref().take(SIGNATURE.len() as u64).read_to_end(&mut signature)?;
        ensure!(signature == SIGNATURE, "this is no Wavesmith export, or one from a newer release");
        Ok(Self(input))
    }

    /// Returns `None` at the end mark.
    pub fn read(&mut self) -> anyhow::Result<Option<Bytes>> {
        let (mut length, mut record) = ([0; 4], Vec::new());
        self.0.read_exact(&mut length).context("the export is cut short")?;
        let length = u32::from_le_bytes(length) as usize;
        ensure!(length <= wavesmith_proto::MAX_MESSAGE_BYTES, "the export is damaged");
        self.0.by_ref().take(length as u64).read_to_end(&mut record)?;
        ensure!(record.len() == length, "the export is cut short");
        ensure!(length > 0 || self.0.read(&mut [0])? == 0, "the export is damaged");
        Ok((length > 0).then(|| record.into()))
    }
}
