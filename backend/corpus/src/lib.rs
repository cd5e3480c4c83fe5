//! Real shaders, from a folder that is no part of the project. Its `llvm-ir.tar.xz` holds IR text in
//! a folder for each GPU, and its `foz` holds Fossilize archives.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// The folder that `WAVESMITH_CORPUS` names, for tests that are skipped without it.
pub fn folder() -> PathBuf {
    std::env::var_os("WAVESMITH_CORPUS").expect("WAVESMITH_CORPUS is set").into()
}

/// The IR, unpacked for as long as this lives.
pub struct Corpus {
    unpacked: TempDir,
    /// Sorted by path.
    pub modules: Vec<Module>,
}

pub struct Module {
    pub gpu: String,
    pub text: PathBuf,
}

impl Corpus {
    /// Unpacks the archive in `folder`, and lists one module in `every`.
    pub fn open(folder: &Path, every: usize) -> io::Result<Self> {
        let unpacked = tempfile::tempdir()?;
        let archive = folder.join("llvm-ir.tar.xz");
        let names =
            run(Command::new("tar").arg("xvf").arg(archive).arg("-C").arg(unpacked.path()))?;
        let mut names: Vec<_> = names.lines().filter(|name| name.ends_with(".ll")).collect();
        names.sort_unstable();
        let module = |name: &str| Module {
            gpu: name.rsplit('/').nth(1).unwrap_or_default().to_owned(),
            text: unpacked.path().join(name),
        };
        let modules = names.into_iter().step_by(every.max(1)).map(module).collect();
        Ok(Self { unpacked, modules })
    }

    /// The folder that every module is under, listed or not.
    pub fn root(&self) -> &Path {
        self.unpacked.path()
    }

    pub fn of_gpu(&self, gpu: &str) -> impl Iterator<Item = &Module> {
        self.modules.iter().filter(move |module| module.gpu == gpu)
    }
}

impl Module {
    pub fn read(&self) -> io::Result<String> {
        std::fs::read_to_string(&self.text)
    }

    /// Assembles the module on first use.
    pub fn bitcode(&self) -> io::Result<PathBuf> {
        let path = self.text.with_extension("bc");
        if !path.exists() {
            run(Command::new("llvm-as-22").arg(&self.text))?;
        }
        Ok(path)
    }
}

fn run(command: &mut Command) -> io::Result<String> {
    let complaint = match command.output() {
        Ok(output) if output.status.success() => {
            return String::from_utf8(output.stdout).map_err(io::Error::other);
        }
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    Err(io::Error::other(format!("{command:?}: {complaint}")))
}
