//! The other ways to compile a module with LLVM.

use std::collections::hash_map::{Entry, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::Context;
use wavesmith_corpus::Module;
use wavesmith_loadtest::{median, micros, run};

const MESA_PIPELINE: &str =
    "always-inline,function(sroa<modify-cfg>,loop-mssa(licm),simplifycfg,early-cse<memssa>)";

/// Microseconds for an `opt` and an `llc` process, or `None` if stock LLVM fails on the module.
pub fn opt_and_llc(module: &Module, scratch: &Path) -> anyhow::Result<Option<f64>> {
    let (bitcode, gpu) = (module.bitcode()?, format!("-mcpu={}", module.gpu));
    let (optimized, object) = (scratch.join("optimized.bc"), scratch.join("llc.o"));
    let started = Instant::now();
    run(Command::new("opt-22")
        .args([&gpu, "-passes", MESA_PIPELINE])
        .arg(bitcode)
        .arg("-o")
        .arg(&optimized))?;
    let mut llc = Command::new("llc-22");
    llc.env("LLVM_DISABLE_SYMBOLIZATION", "1").args([&gpu, "-O2", "-filetype=obj"]);
    let compiled = run(llc.arg(optimized).arg("-o").arg(object));
    Ok(compiled.is_ok().then(|| micros(started.elapsed())))
}

/// Prints the median microseconds for each file.
pub fn time_mesa_way(files: Vec<PathBuf>) -> anyhow::Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut mesa = MesaWay::build(scratch.path())?;
    for text in files {
        let module = Module { gpu: crate::calls::GPU.into(), text };
        let times = (0..9).map(|_| Ok(mesa.compile(&module)?.0));
        println!("{}", median(times.collect::<anyhow::Result<Vec<_>>>()?));
    }
    Ok(())
}

/// `peers/mesa_way.cpp`, built, and running once for each GPU as a driver would.
pub struct MesaWay {
    program: PathBuf,
    processes: HashMap<String, Child>,
}

impl MesaWay {
    pub fn build(scratch: &Path) -> anyhow::Result<Self> {
        let (source, program) = (scratch.join("mesa_way.cpp"), scratch.join("mesa_way"));
        std::fs::write(&source, include_str!("../../../peers/mesa_way.cpp"))?;
        let flags = run(Command::new("llvm-config-22").args([
            "--link-shared",
            "--cxxflags",
            "--ldflags",
            "--libs",
        ]))?;
        let flags = String::from_utf8(flags)?;
        run(Command::new("c++")
            .args(["-O1", "-DNDEBUG"])
            .arg(source)
            .args(flags.split_whitespace())
            .arg("-o")
            .arg(&program))?;
        Ok(Self { program, processes: HashMap::new() })
    }

    /// Returns the microseconds that it took, and the object.
    pub fn compile(&mut self, module: &Module) -> anyhow::Result<(f64, Vec<u8>)> {
        let process = match self.processes.entry(module.gpu.clone()) {
            Entry::Occupied(running) => running.into_mut(),
            Entry::Vacant(slot) => {
                let mut command = Command::new(&self.program);
                command
                    .args([&module.gpu, MESA_PIPELINE])
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped());
                slot.insert(command.spawn()?)
            }
        };
        let (bitcode, object) = (module.bitcode()?, module.text.with_extension("o"));
        let (requests, answers) =
            process.stdin.as_mut().zip(process.stdout.as_mut()).context("pipes")?;
        requests.write_all(format!("{} {}\n", bitcode.display(), object.display()).as_bytes())?;
        let mut answer = String::new();
        BufReader::new(answers).read_line(&mut answer)?;
        Ok((answer.trim().parse().context("the baseline died")?, std::fs::read(object)?))
    }
}

impl Drop for MesaWay {
    fn drop(&mut self) {
        // Waiting closes a process's input first, which ends it.
        self.processes.values_mut().for_each(|process| _ = process.wait());
    }
}
