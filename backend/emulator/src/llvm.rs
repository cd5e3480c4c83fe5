//! Runs LLVM's own programs: the disassembler that feeds the emulator, and the compiler that calibrates it.

use std::collections::HashMap;
use std::io::Write;
use std::process::Command;

use crate::{Error, Generation, Launch, Program, Stage, Target};

/// Where [`compile`] places the code.
const TEXT_ADDRESS: u64 = 0x5000_0000_0000;

/// Disassembles a code object. The wave size decides how lane masks are printed, and the object does not say it.
pub fn disassemble(target: Target, elf: &[u8]) -> Result<String, Error> {
    let arguments = [
        "-d".into(),
        "--disassemble-zeroes".into(),
        format!("--mattr=+wavefrontsize{}", target.wave_size),
    ];
    run("llvm-objdump-22", &arguments, elf).map(|text| String::from_utf8_lossy(&text).into_owned())
}

/// Runs plain `llc` for Mesa's triple. `file_type` is `asm` or `obj`.
pub fn llc(target: Target, ir: &str, file_type: &str) -> Result<Vec<u8>, Error> {
    let arguments = [
        "-mtriple=amdgcn-mesa-mesa3d".into(),
        format!("-mcpu={}", target.gpu),
        format!("-mattr=+wavefrontsize{}", target.wave_size),
        format!("-filetype={file_type}"),
        "-o=-".into(),
    ];
    run("llc-22", &arguments, ir.as_bytes())
}

/// Compiles one shader that needs no relocations with plain `llc`, and reads its launch data from LLVM's output.
///
/// LLVM leaves the count of user SGPRs to the driver, so the caller gives it. It includes the pair that Mesa's
/// triple puts before the `inreg` arguments.
pub fn compile(target: Target, ir: &str, user_sgprs: usize) -> Result<(Program, Launch), Error> {
    let assembly = String::from_utf8_lossy(&llc(target, ir, "asm")?).into_owned();
    let program = match target.generation {
        Generation::Gfx6 => {
            Program::from_assembly(target, &assembly, TEXT_ADDRESS, &HashMap::new())?
        }
        _ => Program::from_disassembly(
            target,
            &disassemble(target, &llc(target, ir, "obj")?)?,
            TEXT_ADDRESS,
        )?,
    };
    let mut launch = read_launch(&assembly).ok_or(Error::Tool {
        program: "llc-22",
        message: "its output has no launch registers".into(),
    })?;
    launch.rsrc2 = launch.rsrc2 & !(31 << 1) | (user_sgprs as u32) << 1;
    Ok((program, launch))
}

fn read_launch(assembly: &str) -> Option<Launch> {
    const COMPUTE_PGM_RSRC1: u32 = 0xb848;
    const SPI_SHADER_PGM_RSRC1_PS: u32 = 0xb028;
    const SPI_PS_INPUT_ENA: u32 = 0x286cc;
    const SPI_PS_INPUT_ADDR: u32 = 0x286d0;

    let config = assembly.lines().skip_while(|line| !line.contains(".AMDGPU.config")).skip(1);
    let words: Vec<u32> = config
        .map_while(|line| {
            Some(line.trim().strip_prefix(".long")?.trim().parse::<i64>().ok()? as u32)
        })
        .collect();
    let register =
        |address| words.chunks_exact(2).find(|pair| pair[0] == address).map(|pair| pair[1]);
    let remark = |name| {
        assembly.lines().find_map(|line| line.strip_prefix(name)?.split(' ').next()?.parse().ok())
    };

    let (&rsrc1_address, &rsrc1) = words.first().zip(words.get(1))?;
    let scratch_bytes_per_lane = remark("; ScratchSize: ")?;
    let stage = match rsrc1_address {
        COMPUTE_PGM_RSRC1 => Stage::Compute,
        SPI_SHADER_PGM_RSRC1_PS => Stage::Pixel {
            input_enable: register(SPI_PS_INPUT_ENA)?,
            input_address: register(SPI_PS_INPUT_ADDR)?,
        },
        _ => Stage::Geometry,
    };
    // For graphics stages LLVM reports only the register counts, and assumes that denormals are kept.
    let (rsrc1, rsrc2) = match stage {
        Stage::Compute => (rsrc1, register(COMPUTE_PGM_RSRC1 + 4)?),
        _ => (rsrc1 | 0xf0 << 12, u32::from(scratch_bytes_per_lane > 0)),
    };
    let lds_bytes = remark("; LDSByteSize: ").unwrap_or(0);
    Some(Launch {
        stage,
        entry: TEXT_ADDRESS,
        rsrc1,
        rsrc2,
        lds_bytes,
        gds_bytes: 0,
        scratch_bytes_per_lane,
    })
}

fn run(program: &'static str, arguments: &[String], input: &[u8]) -> Result<Vec<u8>, Error> {
    let attempt = || {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(input)?;
        // Symbolising the stack of a crash takes seconds.
        Command::new(program)
            .args(arguments)
            .arg(file.path())
            .env("LLVM_DISABLE_SYMBOLIZATION", "1")
            .output()
    };
    let output = attempt().map_err(|error| Error::Tool { program, message: error.to_string() })?;
    if !output.status.success() {
        let message = format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
        return Err(Error::Tool { program, message });
    }
    Ok(output.stdout)
}
