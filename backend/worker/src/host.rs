//! The surroundings that another project's library needs, which may be a whole other system's.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::Program;

/// How to start a worker. The default suits one that loads no library. Only the operator's settings
/// may go in here.
#[derive(Clone, Debug, Default)]
pub struct Host {
    /// A dynamic linker to use in place of this system's, for a library built on another C library.
    pub linker: Option<PathBuf>,
    /// The worker's whole environment, where `LD_LIBRARY_PATH` and `LD_PRELOAD` belong too.
    pub env: BTreeMap<String, String>,
    /// The files and folders that the library may still read inside the sandbox.
    pub readable: Vec<PathBuf>,
}

impl Host {
    pub(crate) fn command(&self, program: &Program) -> io::Result<Command> {
        let (mut command, stdout) = match &self.linker {
            Some(linker) => {
                // The linker opens the program after `exec`, which only the standard descriptors
                // outlive. Output is not wanted, and writes to this one fail.
                let mut command = Command::new(linker);
                command.arg("/proc/self/fd/1");
                (command, program.file().try_clone()?.into())
            }
            None => (program.command(), Stdio::null()),
        };
        command.env_clear().envs(&self.env).stdout(stdout);
        Ok(command)
    }
}
