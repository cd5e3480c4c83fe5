//! The options that say how to compile a shader, shared by the commands that do.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use bytes::Bytes;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use wavesmith_client::layout_file;
use wavesmith_core::pipeline::is_spirv;
use wavesmith_core::{Error, parse_u32};
use wavesmith_proto::v1::{
    Backend, CompileRequest, Layout, Options, SpecializationConstant, SpirvPipeline, SpirvShader,
};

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
    /// SPIR-V specialisation constants, such as 0=64,1=true,2=0.5. A fraction is a 32-bit float
    #[arg(long, value_name = "ID=VALUE", value_delimiter = ',', value_parser = constant)]
    specialize: Vec<SpecializationConstant>,
}

/// A request that lacks only its source and its GPU.
#[derive(Clone)]
pub struct Template {
    pub request: CompileRequest,
    /// What the command line says about a bare SPIR-V module.
    pub spirv: SpirvShader,
}

impl Template {
    pub fn with_source(self, source: Bytes, gpu: String) -> Result<CompileRequest, Error> {
        let source = if self.spirv == SpirvShader::default() {
            source
        } else if is_spirv(&source) {
            SpirvPipeline::of_shader(SpirvShader { code: source, ..self.spirv }).into_source()
        } else {
            return Err(Error::invalid("--entry and --specialize are for a SPIR-V module"));
        };
        let options = self.request.options.map(|options| Options { gpu, ..options });
        Ok(CompileRequest { source, options, ..self.request })
    }
}

fn constant(text: &str) -> anyhow::Result<SpecializationConstant> {
    let (id, value) = text.split_once('=').context("it is not ID=VALUE")?;
    let value = value.trim().to_ascii_lowercase();
    let bits = (value.parse::<bool>().map(u64::from).ok())
        .or_else(|| value.parse().ok())
        .or_else(|| value.parse().map(i64::cast_unsigned).ok())
        .or_else(|| u64::from_str_radix(value.strip_prefix("0x")?, 16).ok())
        .or_else(|| Some(value.parse::<f32>().ok()?.to_bits().into()));
    let bits = bits.context("the value is neither a number nor true or false")?;
    Ok(SpecializationConstant { id: parse_u32(id).map_err(anyhow::Error::msg)?, bits })
}

fn backends() -> impl TypedValueParser<Value = Backend> {
    const ALL: [Backend; 4] = [Backend::Llvm, Backend::Native, Backend::Fastest, Backend::Driver];
    let named = |name: String| ALL.into_iter().find(|each| each.name().eq_ignore_ascii_case(&name));
    PossibleValuesParser::new(ALL.map(Backend::name))
        .map(move |name| named(name).unwrap_or_default())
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
        let (entry_point, specialization) = (self.entry.unwrap_or_default(), self.specialize);
        Ok(Template {
            request,
            spirv: SpirvShader { entry_point, specialization, ..Default::default() },
        })
    }
}
