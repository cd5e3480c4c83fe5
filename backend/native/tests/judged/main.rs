//! The native compiler before its judges: the emulator, the wait checker and LLVM's own code.

mod cases;
mod corpus;
mod features;
mod files;
mod forms;
mod generate;
mod inputs;
mod large;
mod random;

use std::io::Write;
use std::process::{Command, Stdio};

use wavesmith_checkers::Loaded;
use wavesmith_checkers::differential::{self, Agreement};
use wavesmith_core::{CodeObject, Compiler, Error, Job, Options, Outcome, Values, WaveSize};
use wavesmith_emulator::{Arguments, Generation, Launch, Stage, Target};
use wavesmith_native::Native;

fn targets() -> impl Iterator<Item = Target> {
    Target::ALL.into_iter().filter(|target| target.generation >= Generation::Gfx10)
}

fn assemble_with(program: &str, ir: &str) -> Vec<u8> {
    let mut command = Command::new(program);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(ir.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{program} rejects the IR");
    output.stdout
}

fn assemble(ir: &str) -> Vec<u8> {
    assemble_with("llvm-as-22", ir)
}

fn job(source: &[u8], target: Target) -> Job<'_> {
    let wave_size = Some(if target.wave_size == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 });
    Job {
        source,
        options: Options { wave_size, ..Options::new(target.gpu.parse().unwrap()) },
        values: Values::new(),
    }
}

fn compile(native: &mut Native, job: &Job<'_>) -> Result<CodeObject, Error> {
    match native.compile(job).result? {
        Outcome::Code(code) => Ok(code),
        Outcome::Reads(names) => panic!("the shader reads {names:?}"),
    }
}

fn compute_launch(code: &Loaded, stage: &wavesmith_core::Stage, arguments: &Arguments) -> Launch {
    Launch {
        stage: Stage::Compute,
        entry: code.entry(stage),
        rsrc1: stage.rsrc1,
        rsrc2: stage.rsrc2 & 1 | (arguments.user_sgprs.len() as u32) << 1,
        lds_bytes: stage.lds_size,
        gds_bytes: 0,
        scratch_bytes_per_lane: stage.scratch_size,
    }
}

/// Compares our code for one shader with `llc`'s for another that does the same, and checks the waits
/// and hazards of both.
fn judge_against_llc([own_ir, ir]: [&str; 2], target: Target) -> Result<Agreement, String> {
    let code = compile(&mut Native::default(), &job(&assemble(own_ir), target));
    let ours = Loaded::new(&code.map_err(|error| error.message)?.elf)?;
    let mut reference = Loaded::from_llc(target, ir)?;
    // The emulator has no directed rounding, which LLVM asks for before 16-bit interpolation.
    let towards_zero = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 2, 2), 3";
    reference.disassembly = reference.disassembly.replace(towards_zero, "s_nop 0");
    reference.check_timing().map_err(|error| format!("LLVM's code: {error}"))?;
    ours.check_timing()?;
    differential::compare(ir, &reference, &ours)
}
