//! Interpolation, quads, images and exports.

use wavesmith_emulator::{
    Arguments, Attribute, Export, Generation, Images, Message, Target, World,
};

use crate::{execute, targets_from};

const IMAGE_2D: [u32; 8] = [1, 2, 3, 9 << 28, 5, 6, 7, 8];
const SAMPLER: [u32; 4] = [21, 22, 23, 24];

fn interpolate(target: Target, channel: usize) -> String {
    let attribute = format!("i32 {channel}, i32 1, i32 %primitive");
    if target.generation >= Generation::Gfx11 {
        format!(
            "%p{channel} = call float @llvm.amdgcn.lds.param.load({attribute})
            %h{channel} = call float @llvm.amdgcn.interp.inreg.p10(float %p{channel}, float %i, float %p{channel})
            %c{channel} = call float @llvm.amdgcn.interp.inreg.p2(float %p{channel}, float %j, float %h{channel})\n"
        )
    } else {
        format!(
            "%h{channel} = call float @llvm.amdgcn.interp.p1(float %i, {attribute})
            %c{channel} = call float @llvm.amdgcn.interp.p2(float %h{channel}, float %j, {attribute})\n"
        )
    }
}

#[test]
fn a_pixel_shader_samples_with_gradients_from_helper_lanes() {
    let position = |thread: usize| [(thread / 4 * 2 + thread % 2) as f32, (thread / 2 % 2) as f32];
    for target in Target::ALL {
        let ir = format!(
            "define amdgpu_ps void @main(<8 x i32> inreg %image, <4 x i32> inreg %sampler, i32 inreg %primitive, <2 x float> %ij) {{
              %i = extractelement <2 x float> %ij, i32 0
              %j = extractelement <2 x float> %ij, i32 1
              {}{}
              %texel = call <4 x float> @llvm.amdgcn.image.sample.b.2d.v4f32.f32.f32(i32 15, float 4.0, float %c0, float %c1,
                  <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)
              %r = extractelement <4 x float> %texel, i32 0
              %g = extractelement <4 x float> %texel, i32 1
              %a = extractelement <4 x float> %texel, i32 3
              call void @llvm.amdgcn.exp.f32(i32 0, i32 11, float %r, float %g, float poison, float %a, i1 true, i1 true)
              ret void
            }}",
            interpolate(target, 0),
            interpolate(target, 1)
        );
        let images = Images::new(|lookup| {
            assert_eq!(
                (lookup.descriptor, lookup.sampler, lookup.bias),
                (IMAGE_2D, Some(SAMPLER), Some(4.0))
            );
            assert_eq!(lookup.gradients, [2.0, 0.5, 3.0, -1.0]);
            [lookup.coordinates[0], lookup.coordinates[1], 0, 42]
        });
        let (u, v) =
            (Attribute { p0: 1.0, p10: 2.0, p20: 3.0 }, Attribute { p0: 8.0, p10: 0.5, p20: -1.0 });
        let helper_threads = vec![0, 1, 2, 5, 34, 63];
        let arguments = Arguments {
            user_sgprs: [&IMAGE_2D[..], &SAMPLER].concat(),
            vgprs: [0, 1]
                .map(|axis| (0..64).map(|thread| position(thread)[axis].to_bits()).collect())
                .into(),
            attributes: vec![Default::default(), [u, v, u, v]],
            helper_threads: helper_threads.clone(),
            ..Arguments::default()
        };
        let outcome = execute(target, &ir, arguments, &mut World { images, ..World::default() });
        let expected = (0..64).filter(|thread| !helper_threads.contains(thread)).map(|thread| {
            let [i, j] = position(thread);
            let [u, v] = [u, v]
                .map(|channel| Some((channel.p0 + i * channel.p10 + j * channel.p20).to_bits()));
            Export { target: "mrt0".into(), thread, channels: [u, v, None, Some(42)], done: true }
        });
        assert_eq!(outcome.exports, expected.collect::<Vec<_>>(), "{target}");
    }
}

#[test]
fn images_keep_stores_and_atomics() {
    let ir = "
        define amdgpu_cs void @main(<8 x i32> inreg %image, i32 %lane) {
          %texel = call <4 x float> @llvm.amdgcn.image.load.mip.2d.v4f32.i32(i32 15, i32 %lane, i32 7, i32 2, <8 x i32> %image, i32 0, i32 0)
          call void @llvm.amdgcn.image.store.2d.v4f32.i32(<4 x float> %texel, i32 15, i32 1, i32 %lane, <8 x i32> %image, i32 0, i32 0)
          %old = call i32 @llvm.amdgcn.image.atomic.add.2d.i32.i32(i32 100, i32 1, i32 %lane, <8 x i32> %image, i32 0, i32 0)
          %unused = call i32 @llvm.amdgcn.image.atomic.umax.2d.i32.i32(i32 %old, i32 0, i32 0, <8 x i32> %image, i32 0, i32 0)
          ret void
        }";
    for target in Target::ALL {
        let images = Images::new(|lookup| {
            [lookup.coordinates[0], lookup.coordinates[1], lookup.level.unwrap_or(0), 9]
        });
        let mut world = World { images, ..World::default() };
        execute(
            target,
            ir,
            Arguments { user_sgprs: IMAGE_2D.into(), ..Arguments::default() },
            &mut world,
        );
        for lane in 0..64 {
            assert_eq!(
                world.images.stored(IMAGE_2D, &[1, lane], 0),
                Some([lane + 100, 7, 2, 9]),
                "{target}"
            );
        }
        assert_eq!(world.images.stored(IMAGE_2D, &[0, 0], 0), Some([63, 0, 0, 9]), "{target}");
    }
}

#[test]
fn killed_pixels_export_nothing() {
    let ir = "
        define amdgpu_ps void @main(float %depth) {
          %is.near = fcmp olt float %depth, 10.0
          call void @llvm.amdgcn.kill(i1 %is.near)
          call void @llvm.amdgcn.exp.f32(i32 8, i32 1, float %depth, float poison, float poison, float poison, i1 true, i1 true)
          ret void
        }";
    for target in Target::ALL {
        let depths: Vec<u32> = (0..64u8).map(|thread| f32::from(thread).to_bits()).collect();
        let arguments = Arguments { vgprs: vec![depths.clone()], ..Arguments::default() };
        let outcome = execute(target, ir, arguments, &mut World::default());
        let exported: Vec<_> =
            outcome.exports.iter().map(|export| export.channels[0].unwrap()).collect();
        assert_eq!(exported, depths[..10], "{target}");
    }
}

#[test]
fn the_first_wave_of_a_primitive_shader_asks_for_export_space() {
    let ir = "
        define amdgpu_gs void @main(i32 inreg %wave, float %x, float %y) {
          %is.first = icmp eq i32 %wave, 0
          br i1 %is.first, label %allocate, label %export
        allocate:
          call void @llvm.amdgcn.s.sendmsg(i32 9, i32 4224)
          br label %export
        export:
          call void @llvm.amdgcn.exp.f32(i32 12, i32 15, float %x, float %y, float 0.0, float 1.0, i1 true, i1 false)
          ret void
        }";
    for target in targets_from(Generation::Gfx10) {
        let arguments = Arguments {
            workgroup_size: [128, 1, 1],
            wave_sgprs: vec![(2, vec![0, 1, 2, 3])],
            vgprs: vec![(0..128).collect(), (500..628).collect()],
            ..Arguments::default()
        };
        let outcome = execute(target, ir, arguments, &mut World::default());
        let requests: Vec<_> =
            outcome.messages.iter().filter(|message| message.name != "MSG_DEALLOC_VGPRS").collect();
        assert_eq!(
            requests,
            [&Message { wave: 0, name: "MSG_GS_ALLOC_REQ".into(), m0: Some(4224) }],
            "{target}"
        );
        let expected = (0..128).map(|thread| [thread, 500 + thread, 0, 1f32.to_bits()].map(Some));
        assert!(outcome.exports.iter().map(|export| export.channels).eq(expected), "{target}");
        assert_eq!(outcome.coverage, 1.0);
    }
}
