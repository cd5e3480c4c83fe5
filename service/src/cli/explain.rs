//! `wavesmith explain`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wavesmith_proto::v1::{Difference, ExplainRequest, ExplainResponse, Origin};

use super::cache::cache_service;
use super::{inputs, printable, session, shader_args};

#[derive(clap::Args)]
pub struct Args {
    /// The shader, with the same options as the request that missed
    input: PathBuf,
    /// An LLVM name such as gfx1030, or a Mesa name such as navi21
    #[arg(long)]
    gpu: String,
    /// The tenant that asked [default: the caller's own]
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    #[command(flatten)]
    shader: shader_args::Args,
    #[command(flatten)]
    service: session::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let source = inputs::read(&args.input).with_context(|| args.input.display().to_string())?;
    let request = args.shader.into_template()?.with_source(source, args.gpu)?;
    let request = ExplainRequest { tenant: args.tenant, request: Some(request) };
    let reply = args
        .service
        .open(None, 1)?
        .with_client(async |client| {
            let reply = cache_service(client).explain(client.request(request, None)).await;
            Ok(reply.map_err(|status| client.explain(&status))?.into_inner())
        })
        .await?;
    writeln!(std::io::stdout(), "{}", printable(&describe(&reply)))?;
    Ok(ExitCode::SUCCESS)
}

fn describe(reply: &ExplainResponse) -> String {
    if reply.found_in() != Origin::Unspecified {
        return format!("A hit, in the {} cache.", reply.found_in().name());
    } else if reply.near_misses.is_empty() {
        return "A miss, because of the source: this node holds no compile of these exact bytes."
            .to_owned();
    }
    let part = |Difference { part, stored, requested }: &Difference| {
        format!("{part} is {stored} there and {requested} here")
    };
    let lines = reply.near_misses.iter().map(|near| {
        format!("\n  {}", near.differences.iter().map(part).collect::<Vec<_>>().join("; "))
    });
    format!(
        "A miss. The cache holds other compiles of this source, the closest first:{}",
        lines.collect::<String>()
    )
}
