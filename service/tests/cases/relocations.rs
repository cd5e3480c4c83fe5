//! Layout values, folded or patched in, and constant tables that move with the code.

use wavesmith_client::Cause;
use wavesmith_client::v1::{
    Abi, Backend, Binding, DescriptorKind, DescriptorSet, Layout, PushConstants, RelocationKind,
};
use wavesmith_emulator::World;

use crate::driver::{Case, Shader, Variant, shader_variants};
use crate::fixtures::*;

fn buffers(binding: u32, count: u32, offset: u32, stride: u32) -> Binding {
    Binding {
        binding,
        kind: DescriptorKind::StorageBuffer.into(),
        count,
        offset,
        stride,
        ..Binding::default()
    }
}

fn shader_for(
    case: &Case,
    variant: Variant,
    layout: Layout,
    relocatable: bool,
    values: &[(&str, u32)],
) -> Shader {
    let code = case.compile(variant, |request| {
        request.layout = Some(layout);
        request.options.get_or_insert_default().relocatable = relocatable;
    });
    assert_eq!(code.relocations, [], "{variant:?}");
    Shader::load(variant, code, if relocatable { values } else { &[] })
}

/// Runs `check` on each variant with `layouts` layouts, in both modes, and counts the compiles that it takes.
fn in_both_modes(case: &Case, layouts: usize, check: impl Fn(Variant, bool, usize)) {
    for (relocatable, compiles_each) in [(false, layouts), (true, 1)] {
        let before = case.server.compiles();
        for variant in shader_variants() {
            (0..layouts).for_each(|layout| check(variant, relocatable, layout));
        }
        let expected = compiles_each * shader_variants().count();
        assert_eq!(case.server.compiles() - before, expected as f64, "relocatable: {relocatable}");
    }
}

pub fn reloc_descriptor_offset(case: &Case) {
    const OFFSETS: [[u32; 2]; 3] = [[16, 32], [4096, 0], [64, 1 << 24]];
    in_both_modes(case, OFFSETS.len(), |variant, relocatable, layout| {
        let [from, to] = OFFSETS[layout];
        let set =
            DescriptorSet { set: 0, bindings: vec![buffers(0, 1, from, 0), buffers(1, 1, to, 0)] };
        let values = [("doff_0_0_b", from), ("doff_0_1_b", to)];
        let shader = shader_for(
            case,
            variant,
            Layout { sets: vec![set], ..Layout::default() },
            relocatable,
            &values,
        );
        shader.assert_right(|shader| {
            let (mut world, table) = (World::default(), 0x78_ffff_ff00);
            for (index, offset, contents) in [(0, from, noise_table(64)), (1, to, vec![0; 64])] {
                let descriptor = map_buffer(&mut world, shader.target(), index, &contents);
                world.memory.map_words(table + u64::from(offset), &descriptor);
            }
            shader.dispatch(&mut world, &halves(table))?;
            expect_at(&world, buffer_address(1), noise_table(64))
        });
        let can_merge = !relocatable && to == from + 16;
        assert_eq!(shader.find("s_load", "").len(), if can_merge { 1 } else { 2 }, "{shader}");
    });
    shader_variants()
        .for_each(|variant| case.assert_refused(variant, |_| {}, Cause::Invalid, "doff_0_0_b"));
}

pub fn reloc_descriptor_array(case: &Case) {
    const PLACES: [[u32; 3]; 3] = [[0, 16, 64], [20, 48, 0], [1024, 100, 2048]];
    in_both_modes(case, PLACES.len(), |variant, relocatable, layout| {
        let [start, stride, push] = PLACES[layout];
        let layout = Layout {
            sets: vec![DescriptorSet { set: 1, bindings: vec![buffers(2, 4, start, stride)] }],
            push_constants: Some(PushConstants { offset: push, size: 4 }),
            ..Layout::default()
        };
        let values = [("doff_1_2_b", start), ("dstride_1_2", stride), ("pushconst", push)];
        shader_for(case, variant, layout, relocatable, &values).assert_right(|shader| {
            let (mut world, mut table) = (world_with_output(64), vec![0; 1024]);
            for element in 0..4 {
                let descriptor =
                    map_buffer(&mut world, shader.target(), element, &[0, noise(element)]);
                table[(start + element * stride) as usize / 4..][..4].copy_from_slice(&descriptor);
            }
            table[push as usize / 4] = 7000;
            run_with_table(shader, world, &table, |lane| noise(lane % 4).wrapping_add(7000))
        });
    });
}

pub fn smem_constant_base(case: &Case) {
    let judge = |shader: &Shader| {
        (0..10).try_for_each(|index| {
            let mut world = world_with_output(1);
            shader.dispatch(&mut world, &[OUT_SGPRS[0], OUT_SGPRS[1], index])?;
            expect_at(&world, OUT, [[1, 7, 21, 35, 36, 22, 8, 2][index as usize % 8]])
        })
    };
    case.assert_right(judge, |shader| {
        let [load] = shader.find("s_load", "")[..] else {
            panic!("not one scalar load on {shader}")
        };
        assert!(load.rsplit(", ").next().unwrap().starts_with('s'), "no SGPR offset on {shader}");
        let mut kinds: Vec<_> =
            shader.code.relocations.iter().map(|relocation| relocation.kind()).collect();
        kinds.sort();
        assert_eq!(kinds, [RelocationKind::Abs32Lo, RelocationKind::Abs32Hi], "{shader}");
    });
}

pub fn reloc_lds_block(case: &Case) {
    let judge = |shader: &Shader| {
        let mut world = world_with_output(64);
        shader.dispatch(&mut world, &OUT_SGPRS)?;
        expect_at(&world, OUT, (0..64).map(|lane| 1001 * (63 - lane)))
    };
    case.assert_right(judge, |shader| {
        // With Mesa's ABI, LLVM leaves the second block to the driver. The native compiler places it.
        let is_placed = shader.variant.abi == Abi::Pal || shader.variant.backend == Backend::Native;
        assert_eq!(shader.code.relocations.is_empty(), is_placed, "{shader}");
    });
}
