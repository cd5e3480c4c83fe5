//! Mesa's real shaders do what `llc`'s code for them does. `examples/compare.rs` runs all of them.

use std::path::Path;
use std::process::Command;

use wavesmith_checkers::differential::define_everything;
use wavesmith_emulator::Target;

const MODULES_PER_GPU: usize = 6;
/// Larger modules take the emulator too long in a build without optimisation.
const MAX_TEXT_BYTES: usize = 60_000;

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn a_sample_of_the_corpus_agrees_with_llvm() {
    let archive = Path::new(&std::env::var_os("WAVESMITH_CORPUS").unwrap()).join("llvm-ir.tar.xz");
    let unpacked = tempfile::tempdir().unwrap();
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
    for gpu in ["gfx1030", "gfx1100", "gfx1201"] {
        let folder = std::fs::read_dir(unpacked.path().join("llvm-ir").join(gpu)).unwrap();
        let mut modules: Vec<_> = folder
            .map(|entry| entry.unwrap().path())
            .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
            .collect();
        // Plain LLVM crashes on atomics in GDS.
        modules.retain(|(_, ir)| !ir.contains("addrspace(2)") && ir.len() < MAX_TEXT_BYTES);
        modules.sort();
        for (path, ir) in modules.iter().step_by(modules.len().div_ceil(MODULES_PER_GPU)) {
            let target =
                Target::find(gpu, if ir.contains("+wavefrontsize64") { 64 } else { 32 }).unwrap();
            let agreement = crate::judge_against_llc(&define_everything(ir), target);
            assert!(
                agreement.unwrap_or_else(|error| panic!("{path:?}: {error}")).worlds > 0,
                "{path:?}"
            );
        }
    }
}
