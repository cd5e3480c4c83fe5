//! The options that say how to compile a shader, shared by the commands that do.

use std::path::PathBuf;

use anyhow::ensure;
use bytes::Bytes;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use wavesmith_client::layout_file;
use wavesmith_core::pipeline::is_spirv;
use wavesmith_core::{Error, parse_u32};
use wavesmith_embedded::backend_named;
use wavesmith_proto::v1::{Backend, CompileRequest, Layout, Options, SpirvPipeline, SpirvShader};

use super::specialization::{self, Setting};

#[derive(clap::Args)]
#[group(id = "shader")]
#[command(next_help_heading = "Shader")]
pub struct Args {
    /// The compiler [default: llvm for LLVM IR, native for SPIR-V and archives]
    #[arg(long, ignore_case = true, value_parser = backends())]
    backend: Option<Backend>,
    /// The descriptor layout, in TOML or JSON [default for SPIR-V: the shader's bindings, packed]
    #[arg(long, value_name = "FILE")]
    layout: Option<PathBuf>,
    /// The high half of 32-bit addresses, such as 0xffff8000
    #[arg(long, value_name = "N", value_parser = parse_u32)]
    address32_hi: Option<u32>,
    /// Lanes in a wave, 32 or 64 [default: the shader's choice, or else the compiler's]
    #[arg(long, value_name = "N")]
    wave_size: Option<u32>,
    /// LLVM target features, such as +cumode,-xnack
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    features: Vec<String>,
    /// Compile once and patch the code for each layout, instead of building the layout in
    #[arg(long)]
    relocatable: bool,
    /// The entry point of a SPIR-V module that has several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// SPIR-V specialisation constants, such as 0=64,1=true,2=0.5. 0x… gives the bits
    #[arg(long, value_name = "ID=VALUE", value_delimiter = ',')]
    specialize: Vec<Setting>,
}

/// A request that lacks only its source and its GPU.
#[derive(Clone)]
pub struct Template {
    pub request: CompileRequest,
    entry_point: String,
    constants: Vec<Setting>,
}

impl Template {
    pub fn with_source(self, source: Bytes, gpu: String) -> Result<CompileRequest, Error> {
        let source = if self.entry_point.is_empty() && self.constants.is_empty() {
            source
        } else if is_spirv(&source) {
            let shader = SpirvShader {
                specialization: specialization::resolve(&self.constants, &source)?,
                code: source,
                entry_point: self.entry_point,
                ..Default::default()
            };
            SpirvPipeline::of_shader(shader).into_source()
        } else {
            return Err(Error::invalid("--entry and --specialize are for a SPIR-V module"));
        };
        let options = self.request.options.map(|options| Options { gpu, ..options });
        Ok(CompileRequest { source, options, ..self.request })
    }
}

fn backends() -> impl TypedValueParser<Value = Backend> {
    let all = [Backend::Llvm, Backend::Native, Backend::Fastest, Backend::Driver];
    PossibleValuesParser::new(all.map(Backend::name)).try_map(|name| backend_named(&name))
}

impl Args {
    pub fn into_template(self) -> anyhow::Result<Template> {
        let mut layout = self.layout.as_deref().map(layout_file::read).transpose()?;
        // SPIR-V would take it for no layout, and be built for one that the user did not choose.
        ensure!(layout != Some(Layout::default()), "the layout file is empty");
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
        let request = CompileRequest {
            options: Some(options),
            layout,
            backend: self.backend.unwrap_or_default().into(),
            ..Default::default()
        };
        let entry_point = self.entry.unwrap_or_default();
        Ok(Template { request, entry_point, constants: self.specialize })
    }
}
