//! Private arrays, GDS, and kernels' global and flat pointers.

use wavesmith_client::Cause;
use wavesmith_client::v1::{Abi, CompileRequest};
use wavesmith_emulator::{Arguments, Generation, World};

use crate::driver::{Case, Shader, Verdict, Wrong, shader_variants, variants};
use crate::fixtures::*;

/// A judge for a shader of `(out, lane)`, with enough threads for several waves of any size.
fn fill_output(expected: fn(u32) -> u32) -> impl Fn(&Shader) -> Verdict {
    move |shader| {
        let mut world = world_with_output(128);
        let user_sgprs = OUT_SGPRS.into();
        shader.run(
            &mut world,
            Arguments { workgroup_size: [128, 1, 1], user_sgprs, ..Arguments::default() },
        )?;
        expect_at(&world, OUT, (0..128).map(expected))
    }
}

pub fn private_dynamic_scratch(case: &Case) {
    case.assert_right(fill_output(|lane| 7 * lane % 256 + lane), |shader| {
        assert!(shader.scratch_size() >= 1024, "{shader}");
        if shader.target().generation >= Generation::Gfx11 {
            shader.assert_has("scratch_load", "");
        } else {
            shader.assert_has("buffer_load", "offen");
        }
    });
}

pub fn private_dynamic_small(case: &Case) {
    let expected =
        |lane| if lane % 4 == lane / 4 % 4 { 100 + lane } else { 10 * (lane / 4 % 4 + 1) };
    case.assert_right(fill_output(expected), |shader| {
        assert_eq!(shader.scratch_size(), 0, "{shader}")
    });
}

pub fn gds_counter(case: &Case) {
    let judge = |shader: &Shader| {
        let mut world = World { gds: vec![5; 64], ..World::default() };
        shader.run(
            &mut world,
            Arguments { workgroup_size: [40, 1, 1], user_sgprs: vec![3], ..Arguments::default() },
        )?;
        let mut expected = vec![5; 64];
        expected[4] += 3 * 40;
        (world.gds == expected)
            .then_some(())
            .ok_or_else(|| Wrong::Answer(format!("GDS holds {:?}", world.gds)))
    };
    for variant in shader_variants() {
        if variant.target.generation >= Generation::Gfx12 {
            case.assert_refused(variant, |_| {}, Cause::Unsupported, "GDS");
        } else {
            let shader = case.shader(variant);
            shader.assert_right(judge);
            shader.assert_has("ds_add", "gds");
        }
    }
}

/// Runs a kernel whose arguments are all pointers, as workgroup (10, 20, 30).
fn run_kernel(shader: &Shader, world: &mut World, threads: usize, pointers: &[u64]) -> Verdict {
    const KERNARGS: u64 = 0x56_0000_0000;
    let mut kernargs: Vec<u32> = pointers.iter().copied().flat_map(halves).collect();
    let reported_size =
        shader.code.stages[0].kernel.expect("a kernel has its launch data").kernarg_size;
    kernargs.resize(reported_size as usize / 4, 0);
    world.memory.map_words(KERNARGS, &kernargs);
    shader
        .run(
            world,
            Arguments {
                kernarg_address: KERNARGS,
                workgroup_size: [threads, 1, 1],
                workgroup_id: [10, 20, 30],
                ..Arguments::default()
            },
        )
        .map(drop)
}

/// PAL has no convention for launching kernels, so its code is only read.
fn assert_kernel_right(shader: &Shader, judge: impl Fn(&Shader) -> Verdict) {
    if shader.variant.abi != Abi::Pal {
        shader.assert_right(judge);
    }
}

pub fn global_kernel_gfx6(case: &Case) {
    let judge = |shader: &Shader| {
        let mut world = world_with_output(64);
        world.memory.map_words(buffer_address(0), &noise_table(64));
        run_kernel(shader, &mut world, 64, &[OUT, buffer_address(0)])?;
        expect_at(&world, OUT, (0..64).map(|lane| noise(lane).wrapping_mul(3).wrapping_add(1)))
    };
    for variant in variants(&[Abi::Mesa, Abi::Pal, Abi::Hsa]) {
        let shader = case.shader(variant);
        assert_kernel_right(&shader, judge);
        shader.assert_per_lane_pointer("load");
        shader.assert_per_lane_pointer("store");
        shader.assert_lacks("flat_");
        for gpu in ["", "generic", "gfx9999"] {
            let rename = |request: &mut CompileRequest| {
                request.options.get_or_insert_default().gpu = gpu.into()
            };
            case.assert_refused(variant, rename, Cause::Invalid, "GPU");
        }
    }
}

pub fn flat_kernel_gfx6(case: &Case) {
    let judge = |shader: &Shader| {
        let mut world = world_with_output(64);
        let pointers: Vec<u32> = (0..64).flat_map(|lane| halves(OUT + 4 * (63 - lane))).collect();
        world.memory.map_words(buffer_address(0), &pointers);
        run_kernel(shader, &mut world, 64, &[buffer_address(0)])?;
        expect_at(&world, OUT, (0..64).rev())
    };
    for variant in variants(&[Abi::Mesa, Abi::Pal, Abi::Hsa]) {
        if variant.target.generation == Generation::Gfx6 {
            case.assert_refused(variant, |_| {}, Cause::Unsupported, "flat");
        } else {
            let shader = case.shader(variant);
            assert_kernel_right(&shader, judge);
            shader.assert_has("flat_store", "");
        }
    }
}

pub fn kernel_launch_data(case: &Case) {
    for variant in variants(&[Abi::Mesa, Abi::Hsa]) {
        case.shader(variant).assert_right(|shader| {
            let mut world = world_with_output(128);
            run_kernel(shader, &mut world, 128, &[OUT])?;
            expect_at(
                &world,
                OUT,
                (0..128).map(|thread| (127 - thread) * [2, 3, 5, 7][thread as usize % 4] + 20),
            )
        });
    }
}
