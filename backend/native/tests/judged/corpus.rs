//! Mesa's real shaders do what `llc`'s code for them does. `examples/compare.rs` runs all of them.

use wavesmith_checkers::differential::define_everything;
use wavesmith_corpus::Corpus;
use wavesmith_emulator::Target;

const MODULES_PER_GPU: usize = 6;
/// Larger modules take the emulator too long in a build without optimisation.
const MAX_TEXT_BYTES: usize = 60_000;

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn a_sample_of_the_corpus_agrees_with_llvm() {
    let corpus = Corpus::open(&wavesmith_corpus::folder(), 1).unwrap();
    for gpu in ["gfx1030", "gfx1100", "gfx1201"] {
        let mut modules: Vec<_> =
            corpus.of_gpu(gpu).map(|module| (&module.text, module.read().unwrap())).collect();
        // Plain LLVM crashes on atomics in GDS.
        modules.retain(|(_, ir)| !ir.contains("addrspace(2)") && ir.len() < MAX_TEXT_BYTES);
        for (path, ir) in modules.iter().step_by(modules.len().div_ceil(MODULES_PER_GPU)) {
            let target =
                Target::find(gpu, if ir.contains("+wavefrontsize64") { 64 } else { 32 }).unwrap();
            let agreement =
                crate::judge_against_llc([&define_everything(ir); 2].map(String::as_str), target);
            assert!(
                agreement.unwrap_or_else(|error| panic!("{path:?}: {error}")).worlds > 0,
                "{path:?}"
            );
        }
    }
}
