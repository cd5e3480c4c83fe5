//! Runs the target that `WAVESMITH_FUZZ` names under libFuzzer. `run` builds and starts it.
#![no_main]

use std::sync::LazyLock;

use wavesmith_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("WAVESMITH_FUZZ").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name).expect("a target's name");
    std::fs::write("sample", (target.sample)()).expect("a writable folder");
    target
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&TARGET), |input: &[u8]| drop((TARGET.run)(input)));
