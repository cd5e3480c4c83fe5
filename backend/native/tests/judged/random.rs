//! Random programs give the generator's own results in the emulator, and pass the timing checkers.
//!
//! `RANDOM_SEEDS=1000..9000` chooses other programs.

use wavesmith_checkers::Loaded;
use wavesmith_emulator::{Arguments, BufferDescriptor, Launch, Stage, Target, World};
use wavesmith_native::{Native, Settings};

use crate::generate::{Program, SLOTS, TABLE_WORDS, table_word};

/// Programs share a module, so that LLVM's programs start less often.
const BATCH: u64 = 10;
const OUTPUT: u64 = 0x1_ffff_fc00;
const TABLE: u64 = 0x7_0000_1000;

/// Returns how many SGPRs and VGPRs were spilled.
fn judge(first_seed: u64, target: Target, settings: Settings) -> [u32; 2] {
    let programs: Vec<_> =
        (first_seed..first_seed + BATCH).map(|seed| (seed, Program::new(seed))).collect();
    let functions = programs.iter().map(|(seed, program)| program.to_ir(&format!("seed{seed}")));
    let bitcode =
        crate::assemble(&functions.fold(Program::PRELUDE.to_owned(), |text, next| text + &next));
    let code = crate::compile(&mut Native::new(settings), &crate::job(&bitcode, target));
    let loaded =
        Loaded::new(&code.unwrap_or_else(|error| panic!("seeds from {first_seed}: {error}")).elf)
            .unwrap();
    loaded
        .check_timing()
        .unwrap_or_else(|error| panic!("seeds from {first_seed}, {target}: {error}"));
    let machine_code = loaded.program().unwrap();

    let halves = [0, 2].map(|half| {
        BufferDescriptor::raw(target, TABLE + u64::from(half * TABLE_WORDS), 2 * TABLE_WORDS).0
    });
    let pointers = [OUTPUT, TABLE].map(|address| [address as u32, (address >> 32) as u32]);
    let user_sgprs =
        [&BufferDescriptor::scratch(target).0[..2], pointers.as_flattened(), halves.as_flattened()]
            .concat();
    let lanes = target.wave_size - 3;
    let arguments = Arguments { workgroup_size: [lanes, 1, 1], user_sgprs, ..Arguments::default() };
    for ((seed, program), stage) in programs.iter().zip(&loaded.stages) {
        let launch = Launch {
            stage: Stage::Compute,
            entry: loaded.entry(stage),
            rsrc1: stage.rsrc1,
            rsrc2: stage.rsrc2 & 1 | (arguments.user_sgprs.len() as u32) << 1,
            lds_bytes: stage.lds_size,
            gds_bytes: 0,
            scratch_bytes_per_lane: stage.scratch_size,
        };
        let mut world = World::default();
        world.memory.map_words(OUTPUT, &vec![0; lanes * SLOTS]);
        world.memory.map_words(TABLE, &(0..TABLE_WORDS).map(table_word).collect::<Vec<_>>());
        let outcome = wavesmith_emulator::run(&machine_code, &launch, &arguments, &mut world);
        outcome.unwrap_or_else(|error| panic!("seed {seed}, {target}: {error}"));
        for lane in 0..lanes {
            let found = world.memory.words(OUTPUT + (4 * SLOTS * lane) as u64, SLOTS).unwrap();
            assert_eq!(found, program.evaluate(lane as u32), "seed {seed}, {target}, lane {lane}");
        }
    }
    loaded
        .stages
        .iter()
        .fold([0; 2], |sum, stage| [sum[0] + stage.spilled_sgprs, sum[1] + stage.spilled_vgprs])
}

/// Each batch goes to the next target.
fn judge_all(default_count: u64, settings: Settings) -> [u32; 2] {
    let chosen = std::env::var("RANDOM_SEEDS").unwrap_or(format!("0..{default_count}"));
    let (start, end) = chosen.split_once("..").expect("RANDOM_SEEDS is a range");
    let targets: Vec<_> = crate::targets().collect();
    (start.parse::<u64>().unwrap()..end.parse().unwrap()).step_by(BATCH as usize).fold(
        [0; 2],
        |sum, seed| {
            let spills =
                judge(seed, targets[(seed / BATCH) as usize % targets.len()], settings.clone());
            [sum[0] + spills[0], sum[1] + spills[1]]
        },
    )
}

#[test]
fn random_programs_compute_what_they_say() {
    judge_all(120, Settings::default());
}

#[test]
fn random_programs_survive_spilling() {
    let [sgprs, vgprs] =
        judge_all(60, Settings { max_sgprs: 32, max_vgprs: 24, ..Settings::default() });
    assert!(sgprs > 0 && vgprs > 0, "{sgprs} SGPRs and {vgprs} VGPRs were spilled");
}

#[test]
fn random_programs_need_no_optional_pass() {
    judge_all(20, Settings { optimize: false, ..Settings::default() });
}
