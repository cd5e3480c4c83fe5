//! Tests the judge: lavapipe's side against known answers, and the whole against planted faults.

use wavesmith_core::{CodeObject, StageKind, WaveSize};
use wavesmith_judge::{Doubt, Loaded, Verdict, judge};

use crate::case::{Case, LAVAPIPE, SLOTS, THREADS, compile, compute, fragment, graphics, words};

#[test]
fn lavapipe_computes_known_answers() {
    let case =
        compute("layout(push_constant) uniform P { uint factor; };", "put(u.z * factor + id);");
    let scene = case.scene();
    let found = words(&case.on_lavapipe(&scene).buffers[scene.buffer_at(1)]);
    let (inputs, factor) =
        (words(&scene.buffers[scene.buffer_at(0)].bytes), words(&scene.push_constants.bytes)[0]);
    for thread in 0..THREADS {
        assert_eq!(
            found[thread * SLOTS],
            inputs[8 * thread + 2].wrapping_mul(factor).wrapping_add(thread as u32)
        );
    }
}

#[test]
fn lavapipe_draws_known_pixels() {
    let case = graphics(
        "void main() { gl_Position = vec4(gl_VertexIndex == 1 ? 1.05 : -1, gl_VertexIndex == 2 ? 1.05 : -1, 0.25, 1); }",
        "layout(binding = 0) uniform usampler2D t; layout(location = 0) out uvec4 o;
        void main() { o = texelFetch(t, ivec2(gl_FragCoord.xy), 0); }",
    );
    let scene = case.scene();
    let (results, texels) = (case.on_lavapipe(&scene), words(&scene.images[0].bytes));
    for (x, y) in (0..256).map(|at| (at % 16, at / 16)) {
        let inside = (texels.as_chunks().0[32 * y + x], 0.25);
        let wanted = if x + y < 16 { inside } else { ([0; 4], 0.0) };
        assert_eq!((results.colors[0][16 * y + x], results.depth[16 * y + x]), wanted, "{x}, {y}");
    }
}

/// Judges the code of one case as if it were another's.
fn verdict(case: &Case, compiled: &Case, gpu: &str, tamper: impl Fn(&mut CodeObject)) -> Verdict {
    let mut code = compile(&compiled.pipeline, gpu, WaveSize::Wave32).unwrap();
    tamper(&mut code);
    judge(&LAVAPIPE, &case.pipeline, &[Loaded::new(&case.pipeline, &code).unwrap()]).remove(0)
}

#[test]
fn slightly_wrong_code_differs() {
    let pixels = |factor: &str| fragment(1, "", &format!("o[0] = v * {factor};"));
    let one_thread =
        |added: &str| compute("", &format!("put(u.x + (id == 37 ? {added} : 0)); put(f);"));
    for (right, wrong) in [(pixels("1.5"), pixels("1.51")), (one_thread("1"), one_thread("2"))] {
        assert!(matches!(verdict(&right, &right, "gfx1100", |_| ()), Verdict::Agrees { .. }));
        assert!(matches!(verdict(&right, &wrong, "gfx1100", |_| ()), Verdict::Differs(_)));
    }
}

#[test]
fn races_and_idle_shaders_are_undecided() {
    let declarations =
        "layout(binding = 3) buffer B { uint contested; }; shared uint unwritten[64];";
    for (body, wanted) in [
        ("put(f); contested = id;", Doubt::Race),
        ("if (f.x > 100) put(f);", Doubt::Trivial),
        ("put(f); if (f.x > 100) unwritten[0] = 1; put(unwritten[id % 64]);", Doubt::Uninitialised),
    ] {
        let case = compute(declarations, body);
        let found = verdict(&case, &case, "gfx1030", |_| ());
        assert!(
            matches!(found, Verdict::Undecided(doubt, _) if doubt == wanted),
            "{body}: {found:?}"
        );
    }
}

#[test]
fn a_wrong_register_is_caught() {
    let case = graphics(
        "layout(location = 0) in vec4 p; layout(location = 0) out vec4 v[2];
        void main() { gl_Position = p; v[0] = p + gl_InstanceIndex; v[1] = p * p; }",
        "layout(location = 0) in vec4 v[2]; layout(location = 0) out vec4 o;
        void main() { if (gl_FragCoord.x < 4) discard; o = v[0] * v[1]; gl_FragDepth = o.x; }",
    );
    for (gpu, kind, address, flipped, what) in [
        ("gfx1030", StageKind::Gs, 0xb22c, 3 << 16, "the vertex's VGPR count"),
        ("gfx1030", StageKind::Gs, 0xb22c, 1 << 1, "the user SGPR count"),
        ("gfx1030", StageKind::Gs, 0x28b54, 1 << 25, "pass-through"),
        ("gfx1100", StageKind::Gs, 0x28b54, 1 << 26, "the allocation request"),
        ("gfx1100", StageKind::Gs, 0x286c4, 1 << 1, "the count of parameters"),
        ("gfx1201", StageKind::Gs, 0x2864c, 4 << 4, "the count of positions"),
        ("gfx1201", StageKind::Ps, 0x28664, 1 << 10, "flat shading"),
        ("gfx1201", StageKind::Ps, 0x2806c, 1 << 6, "killing"),
        ("gfx1100", StageKind::Ps, 0x2880c, 1, "the depth export"),
        ("gfx1030", StageKind::Ps, 0x28714, 9 ^ 4, "the colour format"),
    ] {
        let found = verdict(&case, &case, gpu, |code| {
            let stage = code.stages.iter_mut().find(|stage| stage.kind == kind).unwrap();
            stage.registers.iter_mut().find(|entry| entry.0 == address).unwrap().1 ^= flipped;
        });
        assert!(matches!(found, Verdict::Differs(_)), "{what}: {found:?}");
    }
}
