//! Compiles a folder of Mesa's IR with the native compiler and with Wavesmith's LLVM back end, and
//! compares their speed, their code, and what that code does in the emulator.
//!
//! Usage: `compare WAVESMITH GPU FOLDER [speed]`, where `WAVESMITH` is the service's binary and the
//! folder holds `.ll` files. With `speed`, the emulator and the checkers are left out.

use std::collections::HashMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use wavesmith_checkers::{Loaded, differential};
use wavesmith_core::elf::{Elf, Summary};
use wavesmith_core::{Compiler, Job, Options, Outcome, Values};
use wavesmith_native::Native;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Default)]
struct Figures {
    native_us: Vec<f64>,
    speedup: Vec<f64>,
    instructions: Vec<f64>,
    working_instructions: Vec<f64>,
    coverage: Vec<f64>,
    fewer_waves: usize,
    new_scratch: usize,
    never_ran: usize,
}

/// Writes each module as bitcode, and returns its name and text.
fn assemble(folder: &Path, into: &Path) -> Result<Vec<(String, String)>> {
    let mut paths = std::fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<PathBuf>>>()?;
    paths.sort();
    let assemble_one = |path: &PathBuf| {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (ir, text) = (
            differential::define_everything(&std::fs::read_to_string(path)?),
            into.join(format!("{name}.ll")),
        );
        std::fs::write(&text, &ir)?;
        Command::new("llvm-as-22").arg(&text).status()?;
        std::fs::remove_file(text)?;
        Ok((name, ir))
    };
    paths
        .iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "ll"))
        .map(assemble_one)
        .collect()
}

/// The microseconds that LLVM took for each module.
fn compile_with_llvm(
    wavesmith: &str,
    gpu: &str,
    bitcode: &Path,
    objects: &Path,
) -> Result<HashMap<String, f64>> {
    let mut command = Command::new(wavesmith);
    command
        .args(["compile", "--no-cache", "--json", "--jobs", "1", "--gpu", gpu])
        .arg(bitcode)
        .arg("--out-dir")
        .arg(objects);
    let time = |line: &str| {
        let report: serde_json::Value = serde_json::from_str(line).ok()?;
        let name = Path::new(report["input"].as_str()?).file_stem()?.to_str()?;
        Some((name.to_owned(), report["compile_us"].as_f64()?))
    };
    Ok(String::from_utf8(command.output()?.stdout)?.lines().filter_map(time).collect())
}

impl Figures {
    fn compare_code(&mut self, theirs: &[u8], ours: &[u8]) -> Result<()> {
        let stage = |file| -> Result<_> {
            Ok(Summary::read(&Elf::parse(file)?).ok_or("no summary")?.stages.remove(0))
        };
        let (theirs, ours) = (stage(theirs)?, stage(ours)?);
        self.instructions.push(f64::from(ours.instructions) / f64::from(theirs.instructions));
        self.fewer_waves += usize::from(ours.waves_per_simd < theirs.waves_per_simd);
        self.new_scratch += usize::from(ours.scratch_size > 0 && theirs.scratch_size == 0);
        Ok(())
    }

    fn judge(&mut self, ir: &str, theirs: &[u8], ours: &[u8]) -> Result<()> {
        let (theirs, ours) = (Loaded::new(theirs)?, Loaded::new(ours)?);
        self.working_instructions
            .push(ours.working_instructions() as f64 / theirs.working_instructions() as f64);
        ours.check_timing()?;
        let agreement = differential::compare(ir, &theirs, &ours)?;
        self.never_ran += usize::from(agreement.worlds == 0);
        self.coverage.extend((agreement.worlds > 0).then_some(agreement.coverage));
        Ok(theirs.check_timing().map_err(|error| format!("LLVM's code: {error}"))?)
    }

    fn print(&self) {
        for (name, values) in [
            ("native compile, us", &self.native_us),
            ("times faster than LLVM", &self.speedup),
            ("instructions, against LLVM", &self.instructions),
            ("the same without timing hints", &self.working_instructions),
            ("share of instructions run", &self.coverage),
        ] {
            let mean =
                (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp();
            let range = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick));
            if let [Some(least), Some(most)] = range {
                println!("{name}: geometric mean {mean:.2}, least {least:.2}, most {most:.2}");
            }
        }
        let Self { fewer_waves, new_scratch, never_ran, .. } = self;
        println!(
            "fewer waves: {fewer_waves}; scratch where LLVM has none: {new_scratch}; ran in no world: {never_ran}"
        );
    }
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [wavesmith, gpu, folder, only_speed @ ..] = &arguments[..] else {
        return Err("usage: compare WAVESMITH GPU FOLDER [speed]".into());
    };
    let (bitcode, objects) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let modules = assemble(Path::new(folder), bitcode.path())?;
    let llvm_us = compile_with_llvm(wavesmith, gpu, bitcode.path(), objects.path())?;

    let (mut native, mut figures, mut failures) = (Native::default(), Figures::default(), 0);
    for (name, ir) in &modules {
        let mut compare = || -> Result<()> {
            let source = std::fs::read(bitcode.path().join(format!("{name}.bc")))?;
            let report = native.compile(&Job {
                source: &source,
                options: Options::new(gpu.parse()?),
                values: Values::new(),
            });
            let Outcome::Code(ours) = report.result? else {
                return Err("it reads a layout".into());
            };
            let llvm_time =
                llvm_us.get(name).ok_or("it compiles, but LLVM's back end refuses it")?;
            let (theirs, time) = (
                std::fs::read(objects.path().join(format!("{name}.elf")))?,
                report.elapsed.as_secs_f64() * 1e6,
            );
            figures.native_us.push(time);
            figures.speedup.push(llvm_time / time);
            figures.compare_code(&theirs, &ours.elf)?;
            if only_speed.is_empty() { figures.judge(ir, &theirs, &ours.elf) } else { Ok(()) }
        };
        if let Err(error) = compare() {
            println!("{name}: {error}");
            failures += 1;
        }
    }
    println!("{gpu}: {} of {} modules pass", modules.len() - failures, modules.len());
    figures.print();
    Ok(ExitCode::from(u8::from(failures > 0)))
}
