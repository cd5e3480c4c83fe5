//! Random programs give the generator's own results three times: in the interpreter after
//! translation, there again after optimisation, and as machine code in the emulator. The code also
//! passes the register, wait and hazard checkers.
//!
//! `RANDOM_SEEDS=1000..9000` chooses other programs.

use wavesmith_checkers::Loaded;
use wavesmith_core::Outcome;
use wavesmith_emulator::{Arguments, BufferDescriptor, Target, World};
use wavesmith_native::ir_text::{IrText, Memory, Wave};
use wavesmith_native::{Native, Settings};

use crate::generate::{Program, SLOTS, TABLE_WORDS, table_word};

const OUTPUT: u64 = 0x1_ffff_fc00;
const TABLE: u64 = 0x7_0000_1000;

/// The programs share a module, so that LLVM's programs start less often. Returns how many of them
/// spilled SGPRs, and how many VGPRs.
fn judge(programs: &[(u64, Program)], target: Target, settings: &Settings) -> [usize; 2] {
    let batch = format!("seeds from {}, {target}", programs[0].0);
    let functions = programs.iter().map(|(seed, program)| program.to_ir(&format!("seed{seed}")));
    let bitcode =
        crate::assemble(&functions.fold(Program::PRELUDE.to_owned(), |text, next| text + &next));
    let (mut native, mut dumps) =
        (Native::new(Settings { check: true, ..*settings }), String::new());
    let code = match native.compile_with_dumps(&crate::job(&bitcode, target), &mut dumps) {
        Ok(Outcome::Code(code)) => code,
        other => panic!("{batch}: {other:?}"),
    };
    let loaded = Loaded::new(&code.elf).unwrap();
    loaded.check_timing().unwrap_or_else(|error| panic!("{batch}: {error}"));
    let machine_code = loaded.program().unwrap();
    let dumps = dumps.split("; after ").filter_map(|dump| dump.split_once('\n'));
    let mut stages = dumps.filter(|dump| dump.1.starts_with("Shader"));

    let halves = [0, 2].map(|half| {
        BufferDescriptor::raw(target, TABLE + u64::from(half * TABLE_WORDS), 2 * TABLE_WORDS).0
    });
    let pointers = [OUTPUT, TABLE].map(|address| [address as u32, (address >> 32) as u32]);
    let sgprs =
        [&BufferDescriptor::scratch(target).0[..2], pointers.as_flattened(), halves.as_flattened()]
            .concat();
    let lanes = target.wave_size - 3;
    let wave = Wave { lanes, sgprs: sgprs.clone(), vgprs: vec![(0..lanes as u32).collect()] };
    let arguments =
        Arguments { workgroup_size: [lanes, 1, 1], user_sgprs: sgprs, ..Arguments::default() };
    let (zeros, table) =
        (vec![0; lanes * SLOTS], (0..TABLE_WORDS).map(table_word).collect::<Vec<_>>());
    assert_eq!(loaded.stages.len(), programs.len());
    for ((seed, program), stage) in programs.iter().zip(&loaded.stages) {
        let expected: Vec<_> = (0..lanes as u32).flat_map(|lane| program.evaluate(lane)).collect();
        let assert_right = |judge: &str, found: Result<Option<Vec<u32>>, String>| {
            let found =
                found.unwrap_or_else(|error| panic!("seed {seed}, {target}, {judge}: {error}"));
            let wrong = found.unwrap().iter().zip(&expected).position(|(a, b)| a != b);
            let wrong = wrong.map(|index| (index / SLOTS, index % SLOTS));
            assert_eq!(
                wrong, None,
                "the first wrong lane and slot of seed {seed}, {target}, {judge}"
            );
        };
        for (pass, text) in [stages.next().unwrap(), stages.next().unwrap()] {
            let mut memory = Memory::default();
            memory.map_words(OUTPUT, &zeros);
            memory.map_words(TABLE, &table);
            let outcome = IrText::parse(text).unwrap().interpret(&wave, &mut memory);
            assert_right(pass, outcome.map(|()| memory.words(OUTPUT)));
        }
        let mut world = World::default();
        world.memory.map_words(OUTPUT, &zeros);
        world.memory.map_words(TABLE, &table);
        let launch = crate::compute_launch(&loaded, stage, &arguments);
        let outcome = wavesmith_emulator::run(&machine_code, &launch, &arguments, &mut world);
        let outcome = outcome.map_err(|error| error.to_string());
        assert_right("the emulator", outcome.map(|_| world.memory.words(OUTPUT, zeros.len())));
    }
    let spills = loaded.stages.iter().map(|stage| [stage.spilled_sgprs, stage.spilled_vgprs]);
    [0, 1].map(|bank| spills.clone().filter(|counts| counts[bank] > 0).count())
}

/// Each batch goes to the next target.
fn judge_all(default_count: u64, settings: Settings) -> [usize; 2] {
    let chosen = std::env::var("RANDOM_SEEDS").unwrap_or(format!("0..{default_count}"));
    let (start, end) = chosen.split_once("..").expect("RANDOM_SEEDS is a range");
    let seeds: Vec<u64> = (start.parse().unwrap()..end.parse().unwrap()).collect();
    let (targets, mut spills): (Vec<_>, _) = (crate::targets().collect(), [0; 2]);
    let batches = seeds.chunks(seeds.len().div_ceil(targets.len()).min(100));
    for (seeds, &target) in batches.zip(targets.iter().cycle()) {
        let programs: Vec<_> = seeds.iter().map(|&seed| (seed, Program::new(seed))).collect();
        let more = judge(&programs, target, &settings);
        spills = [spills[0] + more[0], spills[1] + more[1]];
    }
    println!("{} programs; {} spilled SGPRs and {} VGPRs", seeds.len(), spills[0], spills[1]);
    spills
}

#[test]
fn random_programs_compute_what_they_say() {
    judge_all(120, Settings::default());
}

#[test]
fn random_programs_survive_spilling() {
    let spills = judge_all(60, Settings { max_sgprs: 32, max_vgprs: 24, ..Settings::default() });
    assert!(!spills.contains(&0));
}

#[test]
fn random_programs_need_no_optional_pass() {
    judge_all(20, Settings { optimize: false, ..Settings::default() });
}
