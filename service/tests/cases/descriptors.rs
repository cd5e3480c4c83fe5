//! Buffer, image and sampler descriptors that differ per lane.

use wavesmith_emulator::{Arguments, Images, World};

use crate::driver::{Case, Shader, Verdict, Wrong};
use crate::fixtures::*;

/// The server's code loops over the descriptors, and plain LLVM's takes the first lane's.
fn assert_cured(case: &Case, judge: impl Fn(&Shader) -> Verdict + Copy) {
    case.assert_right(judge, |shader| shader.assert_waterfall("buffer_load", 4));
    case.assert_llc_is_wrong(judge);
}

pub fn divergent_false_uniform(case: &Case) {
    assert_cured(case, read_buffers(|lane| buffer_dword(lane, 0)));
}

pub fn divergent_false_uniform_wide_pointer(case: &Case) {
    let judge = |shader: &Shader| {
        let mut world = world_with_output(64);
        world.memory.map_words(buffer_address(0), &noise_table(65));
        shader.dispatch(&mut world, [OUT_SGPRS, halves(buffer_address(0))].as_flattened())?;
        expect_at(&world, OUT, (0..64).map(|lane| noise(lane).wrapping_add(lane % 2 * noise(64))))
    };
    case.assert_right(judge, |shader| shader.assert_per_lane_pointer("load"));
    case.assert_llc_is_wrong(judge);
}

pub fn divergent_scalar_buffer_load(case: &Case) {
    assert_cured(case, read_buffers(|lane| buffer_dword(lane, 1)));
}

pub fn divergent_scalar_buffer_loop_exit(case: &Case) {
    assert_cured(
        case,
        read_buffers(|lane| buffer_dword(lane % 8, 1).wrapping_add(buffer_dword(lane % 8, 2))),
    );
}

pub fn divergent_scalar_buffer_wide(case: &Case) {
    assert_cured(case, |shader| {
        let mut world = world_with_output(64);
        let dwords = noise_table(32);
        let even = map_buffer(&mut world, shader.target(), 0, &dwords[..16]);
        let odd = map_buffer(&mut world, shader.target(), 1, &dwords[16..]);
        shader.dispatch(&mut world, &[&OUT_SGPRS[..], &even, &odd, &[20]].concat())?;
        expect_at(
            &world,
            OUT,
            (0..64).map(|lane| sum((5..13).map(|index| noise(lane % 2 * 16 + index)))),
        )
    });
}

const IMAGE_TYPE_1D: u32 = 8 << 28;
const IMAGE_TYPE_2D: u32 = 9 << 28;

/// Entry 0 is the plain one, and each of the next twelve differs from it in just one dword.
fn image_and_sampler(index: u32) -> ([u32; 8], [u32; 4]) {
    let dword = |position: u32| 100 * position + u32::from(index == position + 1);
    let mut image = [0, 1, 2, 3, 4, 5, 6, 7].map(dword);
    image[3] |= IMAGE_TYPE_2D;
    (image, [8, 9, 10, 11].map(dword))
}

fn fingerprint(dwords: &[u32]) -> u32 {
    dwords.iter().fold(0, |hash, dword| hash.wrapping_mul(31).wrapping_add(*dword))
}

fn sample_per_lane(shader: &Shader) -> Verdict {
    const SAMPLERS: u32 = TABLE + 0x1000;
    let images = Images::new(|lookup| {
        let sampler = lookup.sampler.unwrap();
        [
            fingerprint(&lookup.descriptor),
            fingerprint(&sampler),
            lookup.coordinates[0],
            lookup.coordinates[1],
        ]
    });
    let mut world = World { images, ..World::default() };
    let (images, samplers): (Vec<_>, Vec<_>) = (0..13).map(image_and_sampler).unzip();
    world.memory.map_words(HIGH_HALF | u64::from(TABLE), images.as_flattened());
    world.memory.map_words(HIGH_HALF | u64::from(SAMPLERS), samplers.as_flattened());

    let inputs = |thread: u32| {
        [thread % 13, (thread as f32 / 64.0).to_bits(), (thread as f32 * 3.0).to_bits()]
    };
    let arguments = Arguments {
        user_sgprs: vec![TABLE, SAMPLERS],
        vgprs: (0..3)
            .map(|register| (0..64).map(|thread| inputs(thread)[register]).collect())
            .collect(),
        has_epilogue: true,
        ..Arguments::default()
    };
    let outcome = shader.run(&mut world, arguments)?;
    (0..64).try_for_each(|thread| {
        let [index, u, v] = inputs(thread);
        let (image, sampler) = image_and_sampler(index);
        let expected = [fingerprint(&image), fingerprint(&sampler), u, v].map(Some);
        let found = [0, 1, 2, 3].map(|register| outcome.vgpr(thread as usize, register));
        let difference =
            || Wrong::Answer(format!("pixel {thread} returns {found:x?}, not {expected:x?}"));
        (found == expected).then_some(()).ok_or_else(difference)
    })
}

pub fn divergent_image_sampler(case: &Case) {
    case.assert_right(sample_per_lane, |shader| {
        shader.assert_per_lane_pointer("load");
        shader.assert_waterfall("image_sample", 12);
    });
    case.assert_llc_is_wrong(sample_per_lane);
}

pub fn divergent_image_loop_exit(case: &Case) {
    let image = |tag: u32| [tag, 1, noise(tag), IMAGE_TYPE_1D, 4, 5, 6, tag + 7];
    let judge = |shader: &Shader| {
        let images =
            Images::new(|lookup| [fingerprint(&lookup.descriptor) ^ lookup.coordinates[0]; 4]);
        let table: Vec<u32> = (0..8).rev().flat_map(image).collect();
        let world = World { images, ..world_with_output(64) };
        run_with_table(shader, world, &table, |lane| fingerprint(&image(lane % 8)) ^ lane)
    };
    case.assert_right(judge, |shader| shader.assert_waterfall("image_load", 8));
}
