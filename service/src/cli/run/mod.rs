//! `wavesmith run`.

mod child;
mod libraries;

use std::ffi::OsString;
use std::fs::Permissions;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Context;
use wavesmith_embedded::{backend_from_env, backend_named, config_for, report};
use wavesmith_proto::Address;

use super::{say_by_name, session};

const NOTHING_CAME: &str = "no shaders came through. Pipelines need a driver with \
    VK_KHR_pipeline_binary. RADV sends LLVM IR only when it compiles with LLVM (see --radv-llvm), \
    and not when its own cache has the shader";

#[derive(clap::Args)]
pub struct Args {
    /// The compiler for LLVM IR [default: $WAVESMITH_BACKEND, or else the service's choice]
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Make RADV compile with LLVM in place of ACO, as the Mesa shim needs (Mesa 25.0)
    #[arg(long)]
    radv_llvm: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    program: Vec<OsString>,
    #[command(flatten)]
    service: session::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let server = args.service.server();
    // Bad settings are refused here, where the libraries could only fall back.
    wavesmith_client::Client::new(config_for(server.as_deref())?)?;
    let backend = args.backend.as_deref().map_or_else(backend_from_env, backend_named)?;

    let folder = tempfile::Builder::new()
        .prefix("wavesmith-run-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir();
    let folder = folder.context("cannot make a temporary folder")?;
    let report_file = folder.path().join("report");
    std::fs::write(&report_file, "")?;
    let mut command = Command::new(&args.program[0]);
    command.args(&args.program[1..]);
    command.env(report::VARIABLE, &report_file).env("WAVESMITH_BACKEND", backend.name());
    let mut setup = libraries::Setup { folder: folder.path(), command: &mut command };
    setup.add_mesa_shim()?;
    setup.add_vulkan_layer()?;
    if args.radv_llvm {
        setup.add_to_list("RADV_DEBUG", ",", "llvm");
    }
    let (address, private) = match server {
        Some(server) => (absolute(server)?, None),
        None => {
            // The token is for some other server.
            command.env_remove("WAVESMITH_TOKEN");
            let private = args.service.start_private(None)?;
            (private.listen_in(folder.path()).await?.to_string(), Some(private))
        }
    };
    command.env("WAVESMITH_SERVER", address);

    let status = tokio::task::spawn_blocking(move || child::run(&mut command)).await?;
    if let Some(private) = private {
        private.finish().await;
    }
    match status {
        Ok(status) => {
            summarize(&report_file);
            drop(folder);
            Ok(child::exit_like(status))
        }
        Err(error) => {
            say_by_name(format_args!("cannot run {}: {error}", args.program[0].display()));
            // A shell's codes.
            Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
        }
    }
}

/// The program may change its working folder before it connects.
fn absolute(server: String) -> anyhow::Result<String> {
    Ok(match server.parse() {
        Ok(Address::Unix(path)) => Address::Unix(std::path::absolute(path)?).to_string(),
        _ => server,
    })
}

fn summarize(report_file: &Path) {
    let summary = report::summary(report_file);
    if summary.is_empty() {
        say_by_name(NOTHING_CAME);
    }
    summary.iter().for_each(say_by_name);
}
