//! The options that say how to compile a shader, shared by the commands that do.

use std::path::PathBuf;

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use wavesmith_client::layout_file;
use wavesmith_core::parse_u32;
use wavesmith_proto::v1::{Backend, CompileRequest, Layout, Options};

#[derive(clap::Args)]
#[group(id = "shader")]
#[command(next_help_heading = "Shader")]
pub struct Args {
    /// The compiler [default: llvm for IR, driver for archives]
    #[arg(long, ignore_case = true, value_parser = backends())]
    backend: Option<Backend>,
    /// The descriptor layout, in TOML or JSON
    #[arg(long, value_name = "FILE")]
    layout: Option<PathBuf>,
    /// The high half of 32-bit addresses, such as 0xffff8000
    #[arg(long, value_name = "N", value_parser = parse_u32)]
    address32_hi: Option<u32>,
    /// Lanes in a wave, 32 or 64 [default: the IR's choice, or else the GPU's]
    #[arg(long, value_name = "N")]
    wave_size: Option<u32>,
    /// LLVM target features, such as +cumode,-xnack
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    features: Vec<String>,
    /// Compile once and patch the code for each layout, instead of building the layout in
    #[arg(long)]
    relocatable: bool,
}

fn backends() -> impl TypedValueParser<Value = Backend> {
    const ALL: [Backend; 4] = [Backend::Llvm, Backend::Native, Backend::Fastest, Backend::Driver];
    let named = |name: String| ALL.into_iter().find(|each| each.name().eq_ignore_ascii_case(&name));
    PossibleValuesParser::new(ALL.map(Backend::name))
        .map(move |name| named(name).unwrap_or_default())
}

impl Args {
    /// A request that lacks only its source and its GPU.
    pub fn into_template(self) -> anyhow::Result<CompileRequest> {
        let mut layout = self.layout.as_deref().map(layout_file::read).transpose()?;
        if let Some(given) = self.address32_hi {
            let in_file =
                *layout.get_or_insert_with(Layout::default).address32_hi.get_or_insert(given);
            ensure!(
                in_file == given,
                "address32_hi is {in_file:#x} in the layout file but {given:#x} here"
            );
        }
        let options = Options {
            wave_size: self.wave_size.unwrap_or(0),
            features: self.features,
            relocatable: self.relocatable,
            ..Options::default()
        };
        Ok(CompileRequest {
            options: Some(options),
            layout,
            backend: self.backend.unwrap_or_default().into(),
            ..Default::default()
        })
    }
}
