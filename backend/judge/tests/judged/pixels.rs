//! Fragment shaders: interpolation, derivatives, helpers, and exports.

use wavesmith_core::pipeline::{ColorTarget, Format, Number};

use crate::case::{Case, TRIANGLES, fragment, graphics, plain_vertex, without_16_bits};

/// `varyings` has `$` for the direction.
fn linked(varyings: &str, vertex: &str, outputs: usize, body: &str) -> Case {
    graphics(
        &format!(
            "{TRIANGLES} {} void main() {{ gl_Position = corner(); {vertex} }}",
            varyings.replace('$', "out")
        ),
        &format!(
            "{} layout(location = 0) out vec4 o[{outputs}]; void main() {{ {body} }}",
            varyings.replace('$', "in")
        ),
    )
}

fn multisampled(case: Case) -> Case {
    case.set(|case| case.pipeline.graphics.samples = 4)
}

#[test]
fn interpolation_of_every_kind_and_type() {
    let varyings = "layout(location = 0) $ vec3 a; layout(location = 1) noperspective $ vec2 b; layout(location = 2) flat $ ivec3 c;
        layout(location = 0, component = 3) $ float d; layout(location = 3) flat $ dvec3 e; layout(location = 5) $ f16vec2 h;
        layout(location = 6) flat $ i16vec2 i; layout(location = 7) $ mat2 m; layout(location = 9) $ float list[3];
        layout(location = 20) $ Block { vec2 p; flat uint q; } block;";
    let vertex = "a = noise(0).xyz; b = noise(1).xy; c = ivec3(noise(2) * -99); d = noise(3).x; e = noise(4).xyz; h = f16vec2(noise(5));
        i = i16vec2(noise(6) * -99); m = mat2(noise(7)); for (int k = 0; k < 3; k++) list[k] = noise(8)[k];
        block.p = noise(9).xy; block.q = gl_VertexIndex;";
    let body = "o[0] = vec4(a, d); o[1] = vec4(b, vec2(h) / 16); o[2] = vec4(c, block.q); o[3] = vec4(e, list[int(gl_FragCoord.x) % 3]);
        o[4] = vec4(m); o[5] = vec4(i, block.p);";
    for is_partial in [false, true] {
        let wide = linked(&without_16_bits(varyings), &without_16_bits(vertex), 6, body);
        linked(varyings, vertex, 6, body)
            .set(|case| case.pipeline.is_partial = is_partial)
            .agrees_with(&wide);
    }
}

#[test]
fn linking_drops_unused_constant_and_repeated_outputs() {
    let varyings = "layout(location = 0) $ vec4 unused; layout(location = 1) $ vec4 constant; layout(location = 2) $ vec4 mixed;
        layout(location = 3) $ vec4 again; layout(location = 4) flat $ vec4 again_flat; layout(location = 5) $ vec4 either;";
    let vertex = "unused = noise(0); constant = vec4(0, 0, 0, 1); mixed = vec4(2.5, noise(1).yz, -1); again = mixed.zyxw; again_flat = mixed;
        either = vec4(1); if (gl_VertexIndex % 2 == 0) either.y = 3;";
    linked(
        varyings,
        vertex,
        4,
        "o[0] = constant + mixed; o[1] = again.xxzw; o[2] = again_flat; o[3] = either;",
    )
    .agrees();
}

#[test]
fn all_32_locations() {
    let body = "o[0] = vec4(0); for (int i = 0; i < 32; i++) o[0] += all[i] * (i % 5 + 1);";
    linked(
        "layout(location = 0) $ vec4 all[32];",
        "for (int i = 0; i < 32; i++) all[i] = noise(i);",
        1,
        body,
    )
    .agrees();
}

#[test]
fn built_in_inputs() {
    fragment(2, "", "o[0] = gl_FragCoord; o[1] = vec4(gl_FrontFacing, gl_HelperInvocation, gl_SampleMaskIn[0], 1);").agrees();
}

#[test]
fn interpolation_at_other_places() {
    let varyings = "layout(location = 0) $ vec2 a; layout(location = 1) noperspective $ vec2 b; layout(location = 2) centroid $ vec2 c;";
    let body = "o[0] = vec4(interpolateAtOffset(a, vec2(0.25, -0.375)), interpolateAtOffset(b, floor(a * 8) / 16 - 0.25));
        o[1] = vec4(interpolateAtSample(a, 2), interpolateAtSample(b, int(gl_FragCoord.x) & 3));
        o[2] = vec4(gl_SampleMaskIn[0] == 15 ? vec4(interpolateAtCentroid(a), c) : vec4(1));
        o[3] = vec4(gl_SampleMaskIn[0]);";
    // Hardware moves a perspective weight along its slope in the quad, which is not quite its curve.
    multisampled(linked(varyings, "a = noise(0).xy; b = noise(1).xy; c = noise(2).xy;", 4, body))
        .within(4e-3)
        .agrees();
}

#[test]
fn shading_each_sample() {
    let varyings =
        "layout(location = 0) sample $ vec2 a; layout(location = 1) sample noperspective $ vec2 b;";
    let body = "o[0] = vec4(a, b) * gl_SampleID; o[1] = vec4(gl_SamplePosition, fract(gl_FragCoord.xy)) * gl_SampleID;
        o[2] = vec4(gl_SampleMaskIn[0] * (gl_SampleID + 1));";
    multisampled(linked(varyings, "a = noise(0).xy; b = noise(1).xy;", 3, body)).agrees();
    let by_state = multisampled(fragment(
        1,
        "",
        "o[0] = vec4(pow(fract(gl_FragCoord.xy), vec2(2)), gl_SampleMaskIn[0], 1);",
    ));
    by_state.set(|case| case.pipeline.graphics.sample_shading = true).agrees();
}

#[test]
fn derivatives() {
    let body = "vec2 p = v.xy * v.zw * 9; o[0] = vec4(dFdxFine(p), dFdyFine(p)); o[1] = vec4(fwidthFine(p), dFdxFine(dFdyFine(p)));
        vec2 q = gl_FragCoord.xy * mat2(1, 2, -3, 4); o[2] = vec4(dFdx(q), dFdyCoarse(q)); o[3] = vec4(fwidth(q), fwidthCoarse(q));
        o[4] = vec4(0); if (gl_FragCoord.x < 8) o[4].x = dFdxFine(p.x * p.y); o[4].y = dFdyFine(o[4].x);";
    fragment(5, "", body).agrees();
}

#[test]
fn discard_and_terminate() {
    for kill in ["discard", "terminateInvocation"] {
        let declarations = format!("void test(int n) {{ if (n % 7 == 3) {kill}; }}");
        let body = format!(
            "ivec2 p = ivec2(gl_FragCoord.xy); o[0] = v; if (p.y < 6 && gl_FrontFacing) {kill};
            for (int i = 0; i < p.x % 4; i++) {{ test(p.x + p.y + i); o[0] *= 1.5; }}"
        );
        fragment(1, &declarations, &body).agrees();
    }
}

#[test]
fn demoted_pixels_help_their_quads_and_write_nothing() {
    let declarations = "layout(binding = 0) buffer Out { uint marks[16][16]; }; layout(binding = 1, r32ui) uniform uimage2D image;";
    let body = "ivec2 p = ivec2(gl_FragCoord.xy); bool is_inner = p.x + p.y < 13 && p.x > 1 && p.y > 1;
        if (is_inner) marks[p.y][p.x] = 1;
        if ((p.x * 3 + p.y) % 5 == 0) demote;
        if (is_inner) { atomicAdd(marks[p.y][p.x], 2); imageStore(image, p, uvec4(p.x)); }
        float helper = float(helperInvocationEXT()), beside = dFdxFine(helper);
        o[0] = vec4(dFdxFine(v.x * v.y), dFdyFine(v.z), is_inner && p.x + p.y < 11 ? beside : 0, helper) * 9;";
    fragment(1, declarations, body).agrees();
}

#[test]
fn helpers_at_an_edge_write_nothing() {
    let varyings = "layout(binding = 0) buffer Out { float marks[16][16]; uint count; float total; }; layout(location = 0) $ float a;";
    let vertex = "gl_Position = vec4(vec2(gl_VertexIndex == 1, gl_VertexIndex == 2) * 1.55 - 0.87, 0, 1); a = noise(0).x;";
    let body = "float slope = dFdxFine(a); marks[int(gl_FragCoord.y)][int(gl_FragCoord.x)] = slope + a; atomicAdd(count, 1);
        atomicAdd(total, 1.0);
        o[0] = vec4(dFdyFine(slope * a) * 99);";
    linked(varyings, vertex, 1, body).within(1e-3).agrees();
}

#[test]
fn depth_stencil_and_sample_mask() {
    let exports = [
        "gl_FragDepth = v.x;",
        "gl_FragStencilRefARB = int(gl_FragCoord.x) * 9;",
        "gl_SampleMask[0] = int(gl_FragCoord.y);",
    ];
    for chosen in 1..8 {
        let lines: String =
            (0..3).filter(|at| chosen >> at & 1 != 0).map(|at| exports[at]).collect();
        multisampled(fragment(1, "out int gl_FragStencilRefARB;", &format!("o[0] = v; {lines}")))
            .agrees();
    }
}

#[test]
fn early_tests_write_depth_before_a_discard() {
    fragment(1, "layout(early_fragment_tests) in;", "if (gl_FragCoord.x < 5) discard; o[0] = v;")
        .agrees();
}

#[test]
fn a_shader_with_no_colour_still_discards() {
    for body in ["", "if (gl_FragCoord.x < 5) discard;", "gl_FragDepth = gl_FragCoord.x / 16;"] {
        graphics(
            &format!("{TRIANGLES} void main() {{ gl_Position = corner(); }}"),
            &format!("void main() {{ {body} }}"),
        )
        .agrees();
    }
}

fn target(format: u32) -> ColorTarget {
    ColorTarget { format, write_mask: 15, ..ColorTarget::default() }
}

fn with_targets(targets: &[ColorTarget]) -> Case {
    let (mut declarations, mut body) = (String::new(), String::new());
    for (at, target) in targets.iter().enumerate() {
        let format = Format::from_vulkan(target.format);
        let bits = format.map_or(32, |format| if format.bits == 10 { 2 } else { format.bits });
        let (name, value) = match format.map(|format| format.number) {
            Some(Number::Uint) => ("uvec4", format!("hash >> {}", 32 - bits)),
            Some(Number::Sint) => ("ivec4", format!("ivec4(hash) >> {}", 32 - bits)),
            _ => ("vec4", format!("v * 3 - 1.5 + {at} / 16.0")),
        };
        declarations += &format!("layout(location = {at}) out {name} o{at};\n");
        body += &format!("hash = hash * 2654435761u + 99; o{at} = {value};\n");
    }
    let case = graphics(
        &plain_vertex(),
        &format!(
            "layout(location = 0) in vec4 v; {declarations} void main() {{ uvec4 hash = uvec4(gl_FragCoord.xyxy * vec4(2, 2, 6, 10)); {body} }}"
        ),
    );
    case.set(|case| case.pipeline.graphics.color_targets = Some(targets.to_vec()))
}

#[test]
fn colour_formats() {
    let formats = [
        4, 9, 13, 17, 37, 38, 41, 42, 43, 44, 64, 68, 70, 74, 76, 78, 82, 83, 91, 92, 95, 96, 97,
        98, 100, 102, 103, 107, 108, 109, 122, 123,
    ];
    for blends in [false, true] {
        for some in formats.map(|format| ColorTarget { blends, ..target(format) }).chunks(8) {
            with_targets(some).agrees();
        }
    }
}

#[test]
fn gaps_and_write_masks() {
    let masked = |format, write_mask| ColorTarget { write_mask, ..target(format) };
    with_targets(&[
        target(0),
        masked(109, 0b1001),
        masked(37, 0),
        masked(97, 0b0100),
        target(0),
        masked(107, 0b0010),
    ])
    .agrees();
}

#[test]
fn outputs_of_16_bits_and_in_parts() {
    let text = "layout(location = 0) in vec4 v; layout(location = 0) out f16vec4 h; layout(location = 1) out i16vec2 i;
        layout(location = 2) out vec2 low; layout(location = 2, component = 2) out vec2 high;
        void main() { h = f16vec4(v); i = i16vec2(gl_FragCoord.xy) - 8s; low = v.wz; high = v.xy; }";
    for targets in [None, Some([97, 82, 37].map(target).to_vec())] {
        let case = graphics(&plain_vertex(), text)
            .within(1e-3)
            .set(|case| case.pipeline.graphics.color_targets = targets);
        case.agrees_with(&graphics(&plain_vertex(), &without_16_bits(text)));
    }
}

#[test]
fn two_blend_sources() {
    let declarations = "layout(location = 0, index = 1) out vec4 second;";
    for format in [109, 97] {
        let targets = vec![ColorTarget { blends: true, dual_source: true, ..target(format) }];
        let case = fragment(1, declarations, "if (int(gl_FragCoord.x) % 3 == 0) discard; o[0] = v; second = v.wzyx + 1;
            for (int i = 0; i < gl_FragCoord.y; i++) if (i * gl_FragCoord.x > 70) terminateInvocation;");
        case.within(2e-3).set(|case| case.pipeline.graphics.color_targets = Some(targets)).agrees();
    }
}

#[test]
fn alpha_to_one() {
    multisampled(fragment(1, "", "o[0] = v;"))
        .set(|case| case.pipeline.graphics.alpha_to_one = true)
        .agrees();
}
