//! `wavesmith inspect`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, ensure};
use wavesmith_core::elf::{self, Elf, Summary};
use wavesmith_core::{Generation, Gpu, Relocation, RelocationTarget, Stage, WaveSize};
use wavesmith_proto::v1::{self, CompileRequest};

use super::{inputs, printable, session, shader_args};

const DISASSEMBLER: &str = "llvm-objdump-22";

#[derive(clap::Args)]
pub struct Args {
    /// A code object, or LLVM IR to compile first
    input: PathBuf,
    /// The GPU to compile IR for
    #[arg(long)]
    gpu: Option<String>,
    #[command(flatten)]
    shader: shader_args::Args,
    #[command(flatten)]
    service: session::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = args.input.clone();
    let report = inspect(args).await.with_context(|| path.display().to_string())?;
    std::io::stdout().write_all(printable(&report).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

async fn inspect(args: Args) -> anyhow::Result<String> {
    let mut file = inputs::read(&args.input)?;
    let mut listing = None;
    if !file.starts_with(b"\x7fELF") {
        let gpu = args.gpu.context("this is no code object; to compile it as IR, give --gpu")?;
        let mut request = CompileRequest { source: file, ..args.shader.into_template()? };
        request.options =
            request.options.map(|options| v1::Options { gpu, listing: true, ..options });
        let session = args.service.open(None, 1)?;
        let code = session.compile(request).await?.code.unwrap_or_default();
        session.finish().await;
        (file, listing) = (code.elf, Some(code.listing));
    }
    let elf = Elf::parse(&file)?;
    let gpu = elf.gpu().context("the code object names no GPU that Wavesmith knows")?;
    let summary = Summary::read(&elf);

    let mut out = format!("GPU {gpu}, load image of {} bytes\n", elf.image_size());
    match &summary {
        Some(summary) => {
            summary.stages.iter().try_for_each(|stage| write_stage(&mut out, stage))?;
            write_list(
                &mut out,
                "Descriptors and layout values used",
                summary.reads.iter().map(|n| describe_read(n)),
            )?;
        }
        None => out += "\nWavesmith did not make this file, so it holds no launch data.\n",
    }
    write_list(&mut out, "Relocations", elf::relocations(&elf)?.iter().map(describe_relocation))?;
    let is_wave64 =
        summary.iter().flat_map(|s| &s.stages).any(|stage| stage.wave_size == WaveSize::Wave64);
    let text = listing.map_or_else(|| disassemble(&args.input, gpu, is_wave64), Ok)?;
    write!(out, "\nDisassembly\n{text}")?;
    Ok(out)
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
    stage.registers.iter().try_for_each(|(address, value)| {
        writeln!(out, "  register   {address:#07x} = {value:#010x}")
    })
}

fn write_list(
    out: &mut String,
    title: &str,
    items: impl ExactSizeIterator<Item = String>,
) -> std::fmt::Result {
    writeln!(out, "\n{title}{}", if items.len() == 0 { ": none" } else { "" })?;
    items.into_iter().try_for_each(|item| writeln!(out, "  {item}"))
}

fn describe_read(name: &str) -> String {
    match name.split('_').collect::<Vec<_>>()[..] {
        ["doff", set, binding, _] => format!("{name}: the offset of set {set} binding {binding}"),
        ["dstride", set, binding] => format!("{name}: the stride of set {set} binding {binding}"),
        _ => name.to_owned(),
    }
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

fn disassemble(path: &Path, gpu: Gpu, is_wave64: bool) -> anyhow::Result<String> {
    if gpu.generation() < Generation::Gfx8 {
        return Ok(format!(
            "LLVM has no disassembler for {gpu}. Inspect the IR instead, with --gpu {gpu}.\n"
        ));
    }
    let output = Command::new(DISASSEMBLER)
        .args(["--disassemble", "--reloc", &format!("--mcpu={gpu}")])
        .args(is_wave64.then_some("--mattr=+wavefrontsize64"))
        .arg(std::path::absolute(path)?)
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
