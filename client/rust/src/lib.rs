//! The Rust client of the Wavesmith shader compile service.
//!
//! ```no_run
//! use wavesmith_client::{Config, blocking::Client, v1};
//!
//! let client = Client::new(Config::from_env()?)?;
//! let reply = client.compile(v1::CompileRequest::new(std::fs::read("shader.bc")?, "navi21"))?;
//! std::fs::write("shader.elf", reply.code.unwrap_or_default().elf)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod blocking;
mod client;
mod config;
mod cryptography;
pub mod layout_file;
mod pipelines;
mod retry;
mod text_file;

pub use client::{Client, Found, query_for};
pub use config::{Config, Tls, Token, variable};
pub use cryptography::install_cryptography;
pub use text_file::read_text;
pub use wavesmith_core::{Cause, Error, Position};
pub use wavesmith_proto::{Address, shader_digest, v1};
