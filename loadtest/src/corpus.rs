//! Real shaders: `llvm-ir.tar.xz`, which holds IR text in a folder for each GPU.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use wavesmith_client::v1::{CompileRequest, Options};

use crate::run;

pub struct Corpus {
    _folder: TempDir,
    pub modules: Vec<Module>,
}

pub struct Module {
    pub gpu: String,
    pub text: PathBuf,
}

impl Corpus {
    /// Unpacks the archive in `folder`, and keeps one module in `every`.
    pub fn open(folder: &Path, every: usize) -> anyhow::Result<Self> {
        let unpacked = tempfile::tempdir()?;
        let archive = folder.join("llvm-ir.tar.xz");
        let names =
            run(Command::new("tar").arg("xvf").arg(archive).arg("-C").arg(unpacked.path()))?;
        let names = String::from_utf8(names)?;
        let mut names: Vec<_> = names.lines().filter(|name| name.ends_with(".ll")).collect();
        names.sort_unstable();
        let module = |name: &str| Module {
            gpu: name.rsplit('/').nth(1).unwrap_or_default().to_owned(),
            text: unpacked.path().join(name),
        };
        let modules = names.into_iter().step_by(every.max(1)).map(module).collect();
        Ok(Self { _folder: unpacked, modules })
    }
}

impl Module {
    /// Assembles the module on first use.
    pub fn bitcode(&self) -> anyhow::Result<PathBuf> {
        let path = self.text.with_extension("bc");
        if !path.exists() {
            run(Command::new("llvm-as-22").arg(&self.text))?;
        }
        Ok(path)
    }

    /// A request for `source`, which is this module in some form.
    pub fn request(&self, source: Vec<u8>) -> CompileRequest {
        let options = Some(Options { gpu: self.gpu.clone(), ..Options::default() });
        CompileRequest { source: source.into(), options, ..CompileRequest::default() }
    }
}
