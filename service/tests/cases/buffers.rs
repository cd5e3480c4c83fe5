//! Buffer fat pointers: address spaces 7 and 8.

use wavesmith_emulator::{Generation, World};

use crate::driver::{Case, Shader};
use crate::fixtures::*;

/// The emulator lets lanes take their turns in order, so lane 0 wins the lock with ticket 1000.
pub fn fatptr_atomics(case: &Case) {
    let judge = |shader: &Shader| {
        let mut world = World::default();
        let total_after = |losers: u32| (0.5 + 1000.0 * losers as f32).to_bits();
        let contents = [&[1000, 0, total_after(0), 0][..], &[0; 64]].concat();
        let buffer = map_buffer(&mut world, shader.target(), 0, &contents);
        shader.dispatch(&mut world, &buffer)?;
        let header = [1000 + (0..64).sum::<u32>(), 1000, total_after(63), 0];
        let totals_seen = (0..64u32).map(|lane| total_after(lane.saturating_sub(1)));
        expect_at(&world, buffer_address(0), header.into_iter().chain(totals_seen))
    };
    case.assert_right(judge, |shader| {
        let generation = shader.target().generation;
        let returning = if generation >= Generation::Gfx12 { "TH_ATOMIC_RETURN" } else { "glc" };
        shader.assert_has("buffer_atomic_add", returning);
        let has_float_add = generation >= Generation::Gfx11;
        let counts = ["buffer_atomic_add_f32", "buffer_atomic_cmpswap"]
            .map(|name| shader.find(name, returning).len());
        assert_eq!(counts, if has_float_add { [1, 1] } else { [0, 2] }, "{shader}");
    });
}

pub fn fatptr_divergent_select(case: &Case) {
    let judge = |shader: &Shader| {
        let mut world = World::default();
        let buffers =
            [0, 1].map(|index| map_buffer(&mut world, shader.target(), index, &[100 * index; 64]));
        shader.dispatch(&mut world, buffers.as_flattened())?;
        (0..2).try_for_each(|index| {
            expect_at(
                &world,
                buffer_address(index),
                (0..64).map(|lane| 100 * index + u32::from(lane % 2 == index)),
            )
        })
    };
    case.assert_right(judge, |shader| {
        shader.assert_waterfall("buffer_load", 4);
        shader.assert_waterfall("buffer_store", 4);
    });
}

pub fn fatptr_gep_ptrtoint(case: &Case) {
    let judge = |shader: &Shader| {
        let mut world = world_with_output(64);
        let buffer = map_buffer(&mut world, shader.target(), 0, &noise_table(67));
        shader.dispatch(&mut world, &[&buffer[..], &OUT_SGPRS].concat())?;
        expect_at(&world, OUT, (0..64).map(|lane| noise(lane + 3).wrapping_add(4 * lane + 12)))
    };
    case.assert_right(judge, |shader| {
        shader.assert_has("buffer_load", "offen offset:12");
        shader.assert_no_waterfall();
    });
}

pub fn fatptr_phi_loop(case: &Case) {
    let judge = |shader: &Shader| {
        [1, 5].into_iter().try_for_each(|count| {
            let mut world = World::default();
            let buffer = map_buffer(&mut world, shader.target(), 0, &noise_table(64 * 6));
            shader.dispatch(&mut world, &[&buffer[..], &[count]].concat())?;
            let sums = (0..64).map(|lane| sum((0..count).map(|row| noise(64 * row + lane))));
            expect_at(&world, buffer_address(0), sums.chain((64..64 * 6).map(noise)))
        })
    };
    case.assert_right(judge, |shader| {
        shader.assert_has("buffer_load", "offen");
        shader.assert_no_waterfall();
    });
}

pub fn fatptr_loop_exit(case: &Case) {
    let judge = read_buffers(|lane| buffer_dword(lane % 8, 3));
    case.assert_right(judge, |shader| shader.assert_waterfall("buffer_load", 4));
}
