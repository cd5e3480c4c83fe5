//! A worker's executable, pinned so that its identity and its code cannot drift apart.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};
use wavesmith_core::Error;

/// Holds the file open. After an upgrade on disk, a running service goes on starting the build
/// that its cache keys name.
#[derive(Debug)]
pub struct Program {
    file: File,
    path: PathBuf,
    build_id: Vec<u8>,
}

impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        self.build_id == other.build_id
    }
}

impl Program {
    /// Opens the worker called `name` in the folder of the running program.
    pub fn beside_this_one(name: &str) -> Result<Arc<Self>, Error> {
        let path = std::env::current_exe().map_err(Error::internal)?.with_file_name(name);
        Self::open(&path).map(Arc::new).map_err(|error| {
            Error::internal(format!(
                "cannot use {}, which must be installed beside wavesmith: {error}",
                path.display()
            ))
        })
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let build_id = build_id(&file)?;
        Ok(Self { file, path: path.to_owned(), build_id })
    }

    /// The linker's hash of the whole executable, and so of the compiler in it.
    pub fn build_id(&self) -> &[u8] {
        &self.build_id
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(format!("/proc/self/fd/{}", self.file.as_raw_fd()));
        command.arg0(&self.path);
        command
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }
}

/// The linker's hash of a 64-bit executable or library.
pub fn build_id(file: &File) -> io::Result<Vec<u8>> {
    read_build_id(&ReadCache::new(file))
        .map_err(io::Error::other)?
        .ok_or_else(|| io::Error::other("it was linked without a build ID"))
}

fn read_build_id(file: &ReadCache<&File>) -> object::Result<Option<Vec<u8>>> {
    let header = elf::FileHeader64::<Endianness>::parse(file)?;
    let endian = header.endian()?;
    for segment in header.program_headers(endian, file)? {
        for note in segment.notes(endian, file)?.into_iter().flatten() {
            let note = note?;
            if note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
                return Ok(Some(note.desc().to_vec()));
            }
        }
    }
    Ok(None)
}
