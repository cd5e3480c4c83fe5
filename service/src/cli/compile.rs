//! `wavesmith compile`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};

use super::batch::{self, Item};
use super::{inputs, session, shader_args};

#[derive(clap::Args)]
pub struct Args {
    /// SPIR-V (.spv), Fossilize archives (.foz), LLVM IR (.ll, .bc), or folders of them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// An LLVM name such as gfx1030, or a Mesa name such as navi21
    #[arg(long)]
    gpu: String,
    /// Write NAME.elf here for each input, and HASH.elf (from a driver, HASH.bin) for each pipeline of an archive
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// Compile afresh, and store nothing
    #[arg(long)]
    no_cache: bool,
    #[command(flatten)]
    batch: batch::Args,
    #[command(flatten)]
    shader: shader_args::Args,
    #[command(flatten)]
    service: session::Args,
}

impl Args {
    pub fn is_one_shader(&self) -> bool {
        matches!(&self.inputs[..], [input] if !inputs::is_archive(input) && !input.is_dir())
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let files = inputs::expand(&args.inputs)?;
    if let Some(folder) = &args.out_dir {
        check_output_names(&files)?;
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make the folder {}", folder.display()))?;
    }
    let mut template = args.shader.into_template()?;
    template.request.bypass_cache = args.no_cache;
    let item = |file: PathBuf| {
        let output = args.out_dir.as_ref().map(|folder| folder.join(output_name(&file)));
        Item { file, gpu: Ok(args.gpu.clone()), output, pipeline: None }
    };
    let items = files.into_iter().map(item).collect();
    Ok(batch::run(items, template, args.batch, args.service).await?.status)
}

fn output_name(file: &Path) -> OsString {
    let mut name = file.file_stem().unwrap_or_default().to_owned();
    name.push(".elf");
    name
}

/// One shader's code must not silently replace another's.
fn check_output_names(files: &[PathBuf]) -> anyhow::Result<()> {
    let mut writers = HashMap::new();
    for file in files.iter().filter(|file| !inputs::is_archive(file)) {
        let name = output_name(file);
        if let Some(other) = writers.insert(name.clone(), file).filter(|other| *other != file) {
            bail!(
                "{} and {} would both be written as {}",
                other.display(),
                file.display(),
                name.display()
            );
        }
    }
    Ok(())
}
