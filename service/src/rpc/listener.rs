//! Sockets that accept connections.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use rustix::fs::Mode;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixSocket, UnixStream};
use tokio_util::either::Either;
use wavesmith_proto::Address;

/// A thousand players may connect in the same instant.
const BACKLOG: u32 = 4096;

pub type Stream = Either<TcpStream, UnixStream>;

pub enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, PathBuf),
}

impl Listener {
    pub async fn bind(address: &Address) -> anyhow::Result<Self> {
        let bound = match address {
            Address::Tcp { .. } => bind_tcp(address).await,
            Address::Unix(path) => bind_unix(path).await,
        };
        bound.with_context(|| format!("cannot listen on {address}"))
    }

    /// With the port that the kernel chose, if it was left to.
    pub fn address(&self) -> io::Result<String> {
        match self {
            Self::Tcp(listener) => Ok(listener.local_addr()?.to_string()),
            Self::Unix(_, path) => Ok(Address::Unix(path.clone()).to_string()),
        }
    }

    /// Whether other machines can reach it.
    pub fn is_on_a_network(&self) -> bool {
        matches!(self, Self::Tcp(tcp) if !tcp.local_addr().is_ok_and(|at| at.ip().is_loopback()))
    }

    pub async fn accept(&self) -> io::Result<Stream> {
        match self {
            Self::Unix(listener, _) => Ok(Either::Right(listener.accept().await?.0)),
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                // Without this, Nagle's algorithm and delayed ACKs make a hit take 44 ms.
                stream.set_nodelay(true)?;
                Ok(Either::Left(stream))
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            let _ = fs::remove_file(path);
        }
    }
}

async fn bind_tcp(address: &Address) -> anyhow::Result<Listener> {
    let found = tokio::net::lookup_host(address.to_string()).await?.min_by_key(|at| at.is_ipv6());
    let address = found.context("the name has no address")?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(Listener::Tcp(socket.listen(BACKLOG)?))
}

async fn bind_unix(path: &Path) -> anyhow::Result<Listener> {
    if fs::symlink_metadata(path).is_ok_and(|about| about.file_type().is_socket()) {
        match UnixStream::connect(path).await {
            // Left by a server that was killed.
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            _ => bail!("another server is listening there"),
        }
    }
    let socket = UnixSocket::new_stream()?;
    // Linux gives the file the socket's mode, so it is never open to others, even for a moment.
    rustix::fs::fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
    socket.bind(path)?;
    Ok(Listener::Unix(socket.listen(BACKLOG)?, path.to_owned()))
}
