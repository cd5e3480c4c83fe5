//! Loads through 32-bit constant pointers, however the pointer came about.

use wavesmith_client::Cause;
use wavesmith_client::v1::{Backend, CompileRequest};
use wavesmith_emulator::World;

use crate::driver::{Case, Shader, Verdict, shader_variants};
use crate::fixtures::*;
use crate::forms::any_form;

/// The server's code reads each lane's own address, and plain LLVM's does not.
fn assert_cured(case: &Case, judge: impl Fn(&Shader) -> Verdict + Copy) {
    case.assert_right(judge, |shader| shader.assert_per_lane_pointer("load"));
    case.assert_llc_is_wrong(judge);
}

fn with_high_half(high_half: u32) -> impl FnOnce(&mut CompileRequest) {
    move |request| request.layout.get_or_insert_default().address32_hi = Some(high_half)
}

pub fn const32_divergent_load(case: &Case) {
    assert_cured(case, read_noise(noise));
    for variant in shader_variants() {
        case.shader(variant).assert_no_waterfall();
        case.assert_refused(variant, with_high_half(0x1234), Cause::Invalid, "0xffff8000");
    }
}

pub fn const32_divergent_phi(case: &Case) {
    assert_cured(case, read_noise(|lane| noise(if lane < 5 { noise(0) & 63 } else { 1 })));
}

pub fn const32_divergent_select(case: &Case) {
    assert_cured(case, read_noise(|lane| noise(lane % 2 * 9)));
}

pub fn const32_from_integer(case: &Case) {
    assert_cured(case, read_noise(|lane| noise(lane).wrapping_add(noise(lane + 1))));
}

pub fn const32_loop_exit(case: &Case) {
    assert_cured(
        case,
        read_noise(|lane| {
            noise((0..1000).find(|&index| noise(index) % 8 == lane % 8).unwrap() + 1)
        }),
    );
}

pub fn const32_pointer_table(case: &Case) {
    assert_cured(case, |shader| {
        let pointers = (0..64).map(|lane| TABLE + 4 * (64 + lane * 5 % 64));
        let table: Vec<u32> = pointers.chain(noise_table(64)).collect();
        run_with_table(shader, world_with_output(64), &table, |lane| noise(lane * 5 % 64))
    });
}

/// Plain LLVM fails loudly on this one before gfx12.
pub fn const32_narrow_loads(case: &Case) {
    let byte = |index: u32| noise(index / 4).to_le_bytes()[index as usize % 4];
    let expected = move |lane| sum([byte(lane) as i8 as u32, noise(lane) & 0xffff, byte(7).into()]);
    case.assert_right(read_noise(expected), |shader| shader.assert_per_lane_pointer("load"));
}

pub fn const32_wide_loads(case: &Case) {
    assert_cured(
        case,
        read_noise(|lane| {
            sum((16 * lane..16 * lane + 16).chain(4 * lane..4 * lane + 3).map(noise))
        }),
    );
}

/// Runs a shader in which each lane fills a row of the output from a table of noise.
fn copy_rows(shader: &Shader, width: u32, expected: impl Fn(u32, u32) -> Option<u32>) -> Verdict {
    let mut world = world_with_output(64 * width as usize);
    world.memory.map_words(HIGH_HALF | u64::from(TABLE), &noise_table(64 * width));
    shader.dispatch(&mut world, &[OUT_SGPRS[0], OUT_SGPRS[1], TABLE])?;
    expect_at(&world, OUT, (0..64 * width).map(|index| expected(index / width, index % width)))
}

pub fn const32_memcpy(case: &Case) {
    assert_cured(case, |shader| {
        copy_rows(shader, 7, |lane, column| Some(noise(7 * (63 - lane) + column)))
    });
}

/// Plain LLVM crashes on this one.
pub fn const32_memcpy_loop(case: &Case) {
    let expected = |lane, column| (column < lane % 8).then(|| noise(8 * lane + column));
    case.assert_right(|shader| copy_rows(shader, 8, expected), any_form);
}

pub fn const32_gather(case: &Case) {
    assert_cured(case, read_noise(|lane| noise(lane).wrapping_add(lane % 2 * noise(2 * lane))));
}

pub fn const32_wrapping_offsets(case: &Case) {
    assert_cured(case, |shader| {
        let mut world = world_with_output(64);
        let (table, dwords) = (0xffff_ffe0, noise_table(72));
        world.memory.map_words(HIGH_HALF | u64::from(table), &dwords[..8]);
        world.memory.map_words(HIGH_HALF, &dwords[8..]);
        shader.dispatch(&mut world, &[OUT_SGPRS[0], OUT_SGPRS[1], table + 16])?;
        expect_at(&world, OUT, (0..64).map(|lane| sum([4 + lane, 12, 2].map(noise))))
    });
}

pub fn const32_no_high_bits(case: &Case) {
    let judge = |shader: &Shader| {
        let mut world = world_with_output(1);
        world.memory.map_words(0x1234 << 32 | u64::from(TABLE), &[77]);
        shader.dispatch(&mut world, &[OUT_SGPRS[0], OUT_SGPRS[1], TABLE])?;
        expect_at(&world, OUT, [77])
    };
    for variant in shader_variants() {
        case.assert_refused(variant, |_| {}, Cause::Invalid, "address32_hi");
        let shader = Shader::load(variant, case.compile(variant, with_high_half(0x1234)), &[]);
        shader.assert_right(judge);
        shader.assert_has("s_load", "");
        assert_eq!(shader.code.address32_hi, Some(0x1234));
    }
    case.assert_llc_is_wrong(judge);
}

pub fn const32_uniform_table(case: &Case) {
    let judge = |shader: &Shader| {
        let mut world = World::default();
        let table: Vec<u32> = (0..8)
            .flat_map(|slot| map_buffer(&mut world, shader.target(), slot, &[99; 64]))
            .collect();
        world.memory.map_words(HIGH_HALF | u64::from(TABLE), &table);
        shader.dispatch(&mut world, &[TABLE, 3])?;
        expect_at(&world, buffer_address(5), 0..64)
    };
    case.assert_right(judge, |shader| {
        shader.assert_has("s_load", "");
        shader.assert_no_waterfall();
        shader.assert_lacks("s_cbranch");
    });
}

/// The native compiler cannot keep a table behind a 32-bit pointer, and names the table.
fn assert_right_or_named(case: &Case, table: &str, judge: impl Fn(&Shader) -> Verdict) {
    for variant in shader_variants() {
        match variant.backend {
            Backend::Native => case.assert_refused(variant, |_| {}, Cause::Unsupported, table),
            _ => case.shader(variant).assert_right(&judge),
        }
    }
}

pub fn const32_global(case: &Case) {
    let judge = |shader: &Shader| {
        shader.assert_has("s_load", "");
        (0..6).try_for_each(|index| {
            let mut world = world_with_output(1);
            shader.dispatch(&mut world, &[OUT_SGPRS[0], OUT_SGPRS[1], index])?;
            expect_at(&world, OUT, [[3, 5, 7, 11][index as usize % 4]])
        })
    };
    assert_right_or_named(case, "`primes`", judge);
}

/// A judge for a shader of `(out, lane)`.
fn read_own_tables(expected: fn(u32) -> u32) -> impl Fn(&Shader) -> Verdict {
    move |shader| {
        let mut world = world_with_output(64);
        shader.dispatch(&mut world, &OUT_SGPRS)?;
        expect_at(&world, OUT, (0..64).map(expected))
    }
}

pub fn const32_global_select(case: &Case) {
    let expected =
        |lane| [[8, 27, 64, 125], [1, 4, 9, 16]][lane as usize % 2][lane as usize / 2 % 4];
    assert_right_or_named(case, "`squares`", read_own_tables(expected));
}

pub fn const32_global_phi(case: &Case) {
    let expected = |lane| [3, 7, 19, 31, 47].into_iter().find(|&limit| limit > lane).unwrap_or(53);
    assert_right_or_named(case, "`limits`", read_own_tables(expected));
}
