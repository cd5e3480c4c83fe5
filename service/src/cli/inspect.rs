//! `wavesmith inspect`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, ensure};
use wavesmith_core::elf::{self, Elf, Summary};
use wavesmith_core::pipeline::Binding;
use wavesmith_core::{Generation, Gpu, Relocation, RelocationTarget, Stage, WaveSize};
use wavesmith_proto::is_spirv_source;
use wavesmith_proto::v1::{self, Backend};

use super::{inputs, printable, session, shader_args};

const DISASSEMBLER: &str = "llvm-objdump-22";

#[derive(clap::Args)]
pub struct Args {
    /// A code object, or SPIR-V or LLVM IR to compile first
    input: PathBuf,
    /// The GPU to compile for; a code object names its own
    #[arg(long)]
    gpu: Option<String>,
    #[command(flatten)]
    shader: shader_args::Args,
    #[command(flatten)]
    service: session::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (path, mut report) = (args.input.clone(), String::new());
    let result = inspect(args, &mut report).await;
    // The launch data is worth having even where there is no disassembler.
    std::io::stdout().write_all(printable(&report).as_bytes())?;
    result.with_context(|| path.display().to_string()).map(|()| ExitCode::SUCCESS)
}

async fn inspect(args: Args, out: &mut String) -> anyhow::Result<()> {
    let mut file = inputs::read(&args.input)?;
    let mut listing = None;
    if !file.starts_with(b"\x7fELF") {
        let gpu = args.gpu.context("this is no code object; to compile it, give --gpu")?;
        let mut request = args.shader.into_template()?.with_source(file, gpu)?;
        // LLVM's listing also serves the GPUs that it cannot disassemble.
        let is_for_llvm = matches!(request.backend(), Backend::Unspecified | Backend::Llvm);
        request.options.get_or_insert_default().listing =
            is_for_llvm && !is_spirv_source(&request.source);
        let session = args.service.open(None, 1)?;
        let code = session.compile(request).await?.code.unwrap_or_default();
        session.finish().await;
        (file, listing) = (code.elf, Some(code.listing).filter(|text| !text.is_empty()));
    }
    let elf = Elf::parse(&file)?;
    let gpu = elf.gpu().context("the code object names no GPU that Wavesmith knows")?;
    let summary = Summary::read(&elf);

    writeln!(out, "GPU {gpu}, load image of {} bytes", elf.image_size())?;
    match &summary {
        Some(summary) => {
            summary.stages.iter().try_for_each(|stage| write_stage(out, stage))?;
            let bindings = summary.layout.iter().flat_map(|layout| &layout.bindings);
            write_list(
                out,
                "Descriptors and layout values used",
                summary
                    .reads
                    .iter()
                    .map(|name| describe_read(name))
                    .chain(bindings.map(describe_binding)),
            )?;
        }
        None => *out += "\nWavesmith did not make this file, so it holds no launch data.\n",
    }
    write_list(out, "Relocations", elf::relocations(&elf)?.iter().map(describe_relocation))?;
    let is_wave64 =
        summary.iter().flat_map(|s| &s.stages).any(|stage| stage.wave_size == WaveSize::Wave64);
    let text = listing.map_or_else(|| disassemble(&file, gpu, is_wave64), Ok)?;
    Ok(write!(out, "\nDisassembly\n{text}")?)
}

fn write_stage(out: &mut String, stage: &Stage) -> std::fmt::Result {
    let kind = v1::Stage::from(stage.clone()).kind().name();
    let Stage {
        entry_point, entry_offset, instructions, code_size, lds_size, scratch_size, ..
    } = stage;
    writeln!(
        out,
        "\nStage {kind} `{entry_point}` at {entry_offset:#x}, wave{}",
        stage.wave_size as u32
    )?;
    writeln!(out, "  code       {instructions} instructions, {code_size} bytes")?;
    writeln!(out, "  VGPRs      {} ({} spilled)", stage.vgprs, stage.spilled_vgprs)?;
    writeln!(out, "  SGPRs      {} ({} spilled)", stage.sgprs, stage.spilled_sgprs)?;
    writeln!(out, "  occupancy  {} waves per SIMD", stage.waves_per_simd)?;
    writeln!(out, "  LDS        {lds_size} bytes a workgroup")?;
    writeln!(out, "  scratch    {scratch_size} bytes a lane")?;
    writeln!(
        out,
        "  RSRC1-3    {:#010x} {:#010x} {:#010x}",
        stage.rsrc1, stage.rsrc2, stage.rsrc3
    )?;
    for (index, &data) in stage.user_data.iter().enumerate() {
        writeln!(out, "  user data  {index}: {}", v1::UserData::from(data))?;
    }
    stage.registers.iter().try_for_each(|(address, value)| {
        writeln!(out, "  register   {address:#07x} = {value:#010x}")
    })
}

fn write_list(
    out: &mut String,
    title: &str,
    items: impl Iterator<Item = String>,
) -> std::fmt::Result {
    let mut items = items.peekable();
    writeln!(out, "\n{title}{}", if items.peek().is_none() { ": none" } else { "" })?;
    items.try_for_each(|item| writeln!(out, "  {item}"))
}

fn describe_read(name: &str) -> String {
    match name.split('_').collect::<Vec<_>>()[..] {
        ["doff", set, binding, _] => format!("{name}: the offset of set {set} binding {binding}"),
        ["dstride", set, binding] => format!("{name}: the stride of set {set} binding {binding}"),
        _ => name.to_owned(),
    }
}

fn describe_binding(binding: &Binding) -> String {
    let Binding { set, binding, kind, count, offset, stride, .. } = binding;
    let kind = v1::DescriptorKind::try_from(*kind as i32).unwrap_or_default().name();
    format!("set {set} binding {binding}: {count} {kind} at offset {offset}, stride {stride}")
}

fn describe_relocation(relocation: &Relocation) -> String {
    let Relocation { offset, kind, symbol, target, addend } = relocation;
    let target = match target {
        RelocationTarget::Image { offset } => format!("in this image at {offset:#x}"),
        RelocationTarget::External => "external".to_owned(),
        RelocationTarget::Lds { size, alignment } => {
            format!("{size} bytes of LDS, aligned to {alignment}")
        }
    };
    format!("{offset:#x}  {kind:?}  {symbol}{addend:+}  ({target})")
}

fn disassemble(file: &[u8], gpu: Gpu, is_wave64: bool) -> anyhow::Result<String> {
    if gpu.generation() < Generation::Gfx8 {
        return Ok(format!(
            "LLVM has no disassembler for {gpu}. Inspect the IR instead, with --gpu {gpu}.\n"
        ));
    }
    let mut saved = tempfile::NamedTempFile::new()?;
    saved.write_all(file)?;
    let output = Command::new(DISASSEMBLER)
        .args(["--disassemble", "--reloc", &format!("--mcpu={gpu}")])
        .args(is_wave64.then_some("--mattr=+wavefrontsize64"))
        .arg(saved.path())
        .output()
        .with_context(|| format!("cannot run {DISASSEMBLER}, which is in Debian's llvm-22"))?;
    ensure!(
        output.status.success(),
        "{DISASSEMBLER} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text
        .split_once("Disassembly of section .text:\n")
        .map_or(&*text, |(_, code)| code)
        .to_owned())
}
