//! The example cases whose launch no other test here has: kernels, results in registers, and tables.

use wavesmith_checkers::Loaded;
use wavesmith_emulator::{Arguments, Images, Launch, Outcome, Stage, Target, World};
use wavesmith_native::Native;

const OUTPUT: u64 = 0x3_0000_0000;
const INPUT: u64 = 0x4_0000_0000;
const KERNARGS: u64 = 0x5_0000_0000;
const LANES: u32 = 32;

fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

fn run(name: &str, target: Target, arguments: Arguments, world: &mut World) -> Outcome {
    let code =
        crate::compile(&mut Native::default(), &crate::job(&crate::inputs::case(name), target));
    let loaded = Loaded::new(&code.unwrap().elf).unwrap();
    let stage = &loaded.stages[0];
    let register =
        |address| stage.registers.iter().find(|entry| entry.0 == address).map(|entry| entry.1);
    let user_sgprs = stage.rsrc2 & !(31 << 1) | (arguments.user_sgprs.len() as u32) << 1;
    let (kind, rsrc2) = match (stage.kernel, register(0x286cc).zip(register(0x286d0))) {
        (Some(kernel), _) => {
            (Stage::Kernel { code_properties: kernel.code_properties as u16 }, stage.rsrc2)
        }
        (_, Some((input_enable, input_address))) => {
            (Stage::Pixel { input_enable, input_address }, user_sgprs)
        }
        _ => (Stage::Compute, user_sgprs),
    };
    let launch = Launch {
        stage: kind,
        entry: loaded.entry(stage),
        rsrc1: stage.rsrc1,
        rsrc2,
        lds_bytes: stage.lds_size,
        gds_bytes: 0,
        scratch_bytes_per_lane: stage.scratch_size,
    };
    loaded.map_tables(world);
    world.memory.map_words(OUTPUT, &[0; LANES as usize]);
    let arguments = Arguments {
        workgroup_size: [LANES as usize, 1, 1],
        kernarg_address: KERNARGS,
        ..arguments
    };
    wavesmith_emulator::run(&loaded.program().unwrap(), &launch, &arguments, world).unwrap()
}

fn assert_output(world: &World, expected: impl Fn(u32) -> u32) {
    assert_eq!(
        world.memory.words(OUTPUT, LANES as usize),
        Some((0..LANES).map(expected).collect())
    );
}

#[test]
fn kernels_find_their_arguments_and_ids() {
    for target in crate::targets() {
        let mut world = World::default();
        world.memory.map_words(KERNARGS, [OUTPUT, INPUT].map(halves).as_flattened());
        world.memory.map_words(INPUT, &(100..100 + LANES).collect::<Vec<_>>());
        run("global-kernel-gfx6", target, Arguments::default(), &mut world);
        assert_output(&world, |lane| 3 * (100 + lane) + 1);

        let mut world = World::default();
        let pointers = (0..LANES).rev().flat_map(|lane| halves(OUTPUT + 4 * u64::from(lane)));
        world.memory.map_words(KERNARGS, &halves(INPUT));
        world.memory.map_words(INPUT, &pointers.collect::<Vec<_>>());
        run("flat-kernel-gfx6", target, Arguments::default(), &mut world);
        assert_output(&world, |lane| LANES - 1 - lane);
    }
}

#[test]
fn constants_are_read_from_tables_and_through_32_bit_pointers() {
    for target in crate::targets() {
        let arguments = |last| Arguments {
            user_sgprs: [[0; 2], halves(OUTPUT)].concat().into_iter().chain([last]).collect(),
            ..Arguments::default()
        };
        let mut world = World::default();
        run("smem-constant-base", target, arguments(11), &mut world);
        assert_output(&world, |lane| if lane == 0 { 35 } else { 0 });

        let mut world = World::default();
        world.memory.map_words(0xffff_8000_0000_1000, &(7..7 + LANES).collect::<Vec<_>>());
        run("const32-divergent-load", target, arguments(0x1000), &mut world);
        assert_output(&world, |lane| 7 + lane);
    }
}

#[test]
fn each_lane_samples_through_its_own_descriptors() {
    for target in crate::targets() {
        let images = Images::new(|lookup| {
            [
                lookup.descriptor[7],
                lookup.sampler.unwrap()[3],
                lookup.coordinates[0],
                lookup.coordinates[1],
            ]
        });
        let mut world = World { images, ..World::default() };
        world.memory.map_words(0xffff_8000_0000_1000, &(0..128).collect::<Vec<_>>());
        let column = |value: fn(u32) -> u32| (0..LANES).map(value).collect();
        let vgprs = vec![
            column(|lane| lane % 3),
            column(|lane| (lane as f32).to_bits()),
            column(|_| 1f32.to_bits()),
        ];
        let arguments = Arguments {
            user_sgprs: vec![0, 0, 0x1000, 0x1100],
            vgprs,
            has_epilogue: true,
            ..Arguments::default()
        };
        let outcome = run("divergent-image-sampler", target, arguments, &mut world);
        for lane in 0..LANES {
            let expected = [
                8 * (lane % 3) + 7,
                64 + 4 * (lane % 3) + 3,
                (lane as f32).to_bits(),
                1f32.to_bits(),
            ];
            assert_eq!(
                [0, 1, 2, 3].map(|register| outcome.vgpr(lane as usize, register)),
                expected.map(Some)
            );
        }
    }
}
