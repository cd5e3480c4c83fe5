//! Every instruction that LLVM emits for Mesa's real shaders decodes.
//!
//! It needs `$WAVESMITH_CORPUS/llvm-ir.tar.xz`. It takes every fourth module, or all with `WAVESMITH_CORPUS_ALL` set.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use wavesmith_emulator::{Error, Program, Target, llvm};

fn decode(target: Target, ir: &str) -> Result<Program, Error> {
    let text = llvm::disassemble(target, &llvm::llc(target, ir, "obj")?)?;
    Program::from_disassembly(target, &text, 0)
}

#[test]
fn every_instruction_in_the_corpus_decodes() {
    let Some(corpus) = std::env::var_os("WAVESMITH_CORPUS") else {
        // Written directly, since the test harness hides what a passing test prints.
        writeln!(std::io::stderr(), "skipped: the corpus test needs WAVESMITH_CORPUS").unwrap();
        return;
    };
    let unpacked = tempfile::tempdir().unwrap();
    let archive = Path::new(&corpus).join("llvm-ir.tar.xz");
    assert!(
        Command::new("tar")
            .arg("-xf")
            .arg(archive)
            .arg("-C")
            .arg(unpacked.path())
            .status()
            .unwrap()
            .success()
    );
    let step = if std::env::var_os("WAVESMITH_CORPUS_ALL").is_some() { 1 } else { 4 };

    let (mut decoded, mut failures) = (HashMap::new(), BTreeSet::new());
    for gpu in ["gfx900", "gfx1030", "gfx1100", "gfx1201"] {
        let folder = std::fs::read_dir(unpacked.path().join("llvm-ir").join(gpu)).unwrap();
        let paths: BTreeSet<_> = folder.map(|entry| entry.unwrap().path()).collect();
        for path in paths.iter().step_by(step) {
            let ir = std::fs::read_to_string(path).unwrap();
            let is_wave64 = gpu == "gfx900" || ir.contains("+wavefrontsize64");
            let target = Target::find(gpu, if is_wave64 { 64 } else { 32 }).unwrap();
            match decode(target, &ir) {
                Ok(_) => *decoded.entry(gpu).or_insert(0) += 1,
                // Plain LLVM crashes on atomics in GDS.
                Err(Error::Tool { program: "llc-22", .. }) if ir.contains("addrspace(2)") => {}
                Err(error) => drop(failures.insert(format!("{target}: {error}"))),
            }
        }
        assert!(
            decoded.get(gpu) >= Some(&10),
            "too few modules decoded: {decoded:?}\n{failures:#?}"
        );
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
