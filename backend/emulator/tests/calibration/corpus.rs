//! Every instruction that LLVM emits for Mesa's real shaders decodes.
//!
//! It needs `$WAVESMITH_CORPUS/llvm-ir.tar.xz`. It takes every fourth module, or all with `WAVESMITH_CORPUS_ALL` set.

use std::collections::{BTreeSet, HashMap};

use wavesmith_corpus::Corpus;
use wavesmith_emulator::{Error, Program, Target, llvm};

fn decode(target: Target, ir: &str) -> Result<Program, Error> {
    let text = llvm::disassemble(target, &llvm::llc(target, ir, "obj")?)?;
    Program::from_disassembly(target, &text, 0)
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn every_instruction_in_the_corpus_decodes() {
    let corpus = Corpus::open(&wavesmith_corpus::folder(), 1).unwrap();
    let step = if std::env::var_os("WAVESMITH_CORPUS_ALL").is_some() { 1 } else { 4 };

    let (mut decoded, mut failures) = (HashMap::new(), BTreeSet::new());
    for gpu in ["gfx900", "gfx1030", "gfx1100", "gfx1201"] {
        for module in corpus.of_gpu(gpu).step_by(step) {
            let ir = module.read().unwrap();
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
