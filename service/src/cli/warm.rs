//! `wavesmith warm`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use wavesmith_core::{Error, Gpu};
use wavesmith_proto::v1::Priority;

use super::batch::{self, Ended, Item};
use super::{inputs, session, shader_args};

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders. A driver builds LLVM IR for one GPU: keep it under a folder of that name,
    /// such as shaders/navi21
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The GPUs for SPIR-V and archives, and for LLVM IR whose folder names none
    #[arg(long, value_name = "GPU,...", value_delimiter = ',')]
    gpu: Vec<String>,
    #[command(flatten)]
    batch: batch::Args,
    #[command(flatten)]
    shader: shader_args::Args,
    #[command(flatten)]
    service: session::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut items = Vec::new();
    for file in inputs::expand(&args.inputs)? {
        let own = gpu_of_folder(&file).filter(|_| args.gpu.is_empty() || inputs::is_llvm_ir(&file));
        let gpus = own.map_or_else(|| args.gpu.clone(), |gpu| vec![gpu]);
        let mut gpus: Vec<_> = gpus.into_iter().map(Ok).collect();
        if gpus.is_empty() {
            gpus.push(Err(Error::invalid(
                "no folder above it is named for a GPU, and --gpu is not given",
            )));
        }
        items.extend(gpus.into_iter().map(|gpu| Item {
            file: file.clone(),
            gpu,
            output: None,
            pipeline: None,
        }));
    }
    let mut template = args.shader.into_template()?;
    template.request.set_priority(Priority::Farm);
    let Ended { status, failed_writes } =
        batch::run(items, template, args.batch, args.service).await?;
    ensure!(failed_writes == 0, "the cache is not warm: {failed_writes} of its writes failed");
    Ok(status)
}

/// The nearest folder that has a GPU's name, among those in the path as it was given.
fn gpu_of_folder(file: &Path) -> Option<String> {
    let mut names = file.ancestors().skip(1).filter_map(|folder| folder.file_name()?.to_str());
    names.find(|name| name.parse::<Gpu>().is_ok()).map(str::to_owned)
}
