//! Images of every dimension: sampling, comparing, gathering, fetching, storing and asking for sizes.

use wavesmith_core::pipeline::ShaderStage;
use wavesmith_judge::Scene;
use wavesmith_judge::scene::Sampler;

use crate::case::{Case, compute, fragment, glsl};

/// Each type's suffix, with a float coordinate, a gradient, an offset and an integer coordinate.
const DIMENSIONS: [(&str, &str, &str, &str, &str); 7] = [
    ("1D", "f.x", "float", "-3", "s.z & 7"),
    ("2D", "f.xy", "vec2", "ivec2(-3, 7)", "s.zw & 3"),
    ("3D", "f.xyz", "vec3", "ivec3(2, -8, 1)", "ivec3(s.zw & 1, 0)"),
    ("1DArray", "vec2(f.x, f.y + 1)", "float", "5", "ivec2(s.z & 7, u.w % 3)"),
    ("2DArray", "vec3(f.xy, f.z + 1)", "vec2", "ivec2(1, -2)", "ivec3(s.zw & 3, u.w % 3)"),
    ("Cube", "f.xyz", "vec3", "", ""),
    ("CubeArray", "vec4(f.xyz, f.w + 1)", "vec3", "", ""),
];

fn samplers(change: impl Fn(&mut Sampler)) -> impl Fn(&mut Scene) {
    move |scene| {
        let elements = scene.bindings.iter_mut().flat_map(|bound| &mut bound.elements);
        elements.filter_map(|element| element.sampler.as_mut()).for_each(&change);
    }
}

#[test]
fn explicit_levels_offsets_fetches_and_sizes() {
    for (suffix, at, _, offset, texel) in DIMENSIONS {
        let mut body = format!(
            "put(textureLod(t, {at}, 0)); put(textureLod(t, {at}, abs(f.w) * 2).yw); put(textureLod(t, {at}, 9).z);
            put(textureSize(t, 0)); put(textureSize(t, int(u.z % 4))); put(textureQueryLevels(t));"
        );
        if !offset.is_empty() {
            body += &format!(
                "put(textureLodOffset(t, {at}, 1, {offset})); put(texelFetch(t, {texel}, int(u.x % 3)));
                put(texelFetchOffset(t, {texel} + 1, 0, {offset} / 8));"
            );
        }
        compute(&format!("layout(binding = 3) uniform sampler{suffix} t;"), &body).agrees();
    }
}

/// Levels of detail are approximate on any GPU, so these lie well inside a level, and the nearest is taken.
#[test]
fn explicit_gradients() {
    for (suffix, at, gradient, ..) in DIMENSIONS {
        let (at, step) = match suffix {
            "Cube" => ("vec3(f.xy / 9, f.z < 0 ? -2 : 2)", "vec3(0.5, 0, 0)"),
            "CubeArray" => ("vec4(f.z < 0 ? -2 : 2, f.xy / 9, f.w + 1)", "vec3(0, 0.5, 0)"),
            "3D" => (at, "vec3(0, 0, 0.25)"),
            "2D" | "2DArray" => (at, "vec2(0, 0.0625)"),
            _ => (at, "0.03125"),
        };
        let body = format!(
            "{gradient} step = {step} * (1 << u.z % 4);
            put(textureGrad(t, {at}, step, step / 8)); put(textureGrad(t, {at}, step / 8, -step));"
        );
        let case = compute(&format!("layout(binding = 3) uniform sampler{suffix} t;"), &body);
        case.with(samplers(|sampler| sampler.blends_levels = false)).agrees();
    }
}

#[test]
fn implicit_levels_come_from_the_quad() {
    let declarations = "layout(binding = 0) uniform sampler2D plane; layout(binding = 1) uniform sampler3D volume;
        layout(binding = 2) uniform sampler1DArray lines; layout(binding = 3) uniform samplerCube cube;
        layout(binding = 4) uniform sampler2DShadow shadow; layout(binding = 5) uniform sampler2D many[3];";
    let body = "vec2 p = gl_FragCoord.xy / vec2(16, 64) + 0.01;
        o[0] = texture(plane, p); o[1] = texture(plane, p, v.x < 0.5 ? 1 : -1) + textureOffset(plane, p * 2, ivec2(3, -1));
        o[2] = textureProj(plane, vec3(p * 6, 3)) + textureProj(volume, vec4(p * 4, 0.3, 2));
        o[3] = texture(lines, vec2(p.x * 2, v.y * 3)) + texture(cube, vec3(p.x - 0.5, -1, 0.1));
        o[4] = vec4(texture(shadow, vec3(p, v.x)), textureProj(shadow, vec4(p, v.y, 1) * 2), round(textureQueryLod(plane, p * 16)));
        o[5] = texture(plane, p + texelFetch(plane, ivec2(3, 4), 0).xy);
        o[6] = vec4(0); for (int i = 0; i < int(gl_FragCoord.y) / 4; i++) o[6] += texture(plane, p + 0.1 * i);";
    let split_quads = "o[0] = texture(many[nonuniformEXT(int(gl_FragCoord.x + gl_FragCoord.y) % 3)], gl_FragCoord.xy / 16.1);";
    for case in [fragment(7, declarations, body), fragment(1, declarations, split_quads)] {
        case.with(samplers(|sampler| sampler.blends_levels = false)).agrees();
    }
}

#[test]
fn wrapping_and_nearest_texels() {
    let declarations = "layout(binding = 3) uniform sampler2D t[4]; layout(binding = 4) uniform isampler3D whole[4];";
    let body: String = (0..4)
        .map(|n| {
            format!("put(textureLod(t[{n}], f.xy, 1)); put(textureLod(whole[{n}], f.xyz, 1.2));")
        })
        .collect();
    let case = compute(declarations, &body).with(|scene| {
        for bound in &mut scene.bindings[3..] {
            (0..)
                .zip(&mut bound.elements)
                .for_each(|(wrap, element)| element.sampler.as_mut().unwrap().wrap = wrap);
        }
    });
    case.agrees();
}

#[test]
fn comparisons_and_gathers() {
    let declarations = "layout(binding = 3) uniform sampler2DShadow plane; layout(binding = 4) uniform sampler2DArrayShadow layers;
        layout(binding = 5) uniform samplerCubeShadow cube; layout(binding = 6) uniform samplerCubeArrayShadow cubes;
        layout(binding = 7) uniform sampler2D colors; layout(binding = 8) uniform usampler2DArray whole;
        layout(binding = 9) uniform samplerCube color_cube; layout(binding = 10) uniform sampler1DShadow line;";
    let body = "float depth = fract(f.w * 5); vec3 inside = vec3(f.xy / 3, 1).zxy * sign(f.z);
        put(textureLod(plane, vec3(f.xy, depth), 1)); put(textureLodOffset(plane, vec3(f.xy, depth), 0, ivec2(2, -5)));
        put(textureLod(line, vec3(f.x, 0, depth), 2)); put(textureGrad(layers, vec4(f.xyz, depth), vec2(0), vec2(0)));
        put(textureGrad(cube, vec4(inside, depth), vec3(0), vec3(0)));
        put(textureGather(plane, f.xy, depth)); put(textureGatherOffset(layers, f.xyz, depth, ivec2(-4, 3)));
        put(textureGather(cubes, vec4(inside, f.x + 1), depth)); put(textureGather(color_cube, inside, 1));
        put(textureGather(colors, f.xy)); put(textureGather(colors, f.xy, 3)); put(textureGatherOffset(colors, f.xy, s.zw >> 28, 2));
        put(textureGatherOffsets(colors, f.xy, ivec2[](ivec2(1, 2), ivec2(-3, 4), ivec2(5, -6), ivec2(0, 0)), 1));
        put(textureGather(whole, f.xyz, 2));";
    compute(declarations, body).agrees();
}

#[test]
fn storage_images_of_every_dimension() {
    let places = [
        ("1D", "int(id % 32)", "id < 32"),
        ("2D", "ivec2(id % 16, id / 16)", "true"),
        ("3D", "ivec3(id % 8, id / 8 % 4, id / 32)", "true"),
        ("1DArray", "ivec2(id % 32, id / 32)", "id < 96"),
        ("2DArray", "ivec3(id % 8, id / 24, id / 8 % 3)", "true"),
        ("Cube", "ivec3(id % 4, id / 24, id / 4 % 6)", "true"),
        ("CubeArray", "ivec3(id / 18, 2, id % 18)", "true"),
        ("Buffer", "int(id)", "true"),
    ];
    for (suffix, at, condition) in places {
        let declarations = format!(
            "layout(binding = 3, rgba32f) uniform image{suffix} reals; layout(binding = 4, r32i) uniform iimage{suffix} whole;"
        );
        let atomics = ["Add", "Min", "Xor", "Max", "And", "Or", "Exchange"];
        let atomics =
            atomics.map(|name| format!("s = s.yzwx; put(imageAtomic{name}(whole, {at}, s.x));"));
        let body = format!(
            "put(imageSize(reals)); if ({condition}) {{ imageStore(reals, {at}, imageLoad(reals, {at}).yzwx + f); {}
            put(imageAtomicCompSwap(whole, {at}, s.x + int(id & 1), 5)); }}",
            atomics.concat()
        );
        compute(&declarations, &body).agrees();
    }
}

#[test]
fn storage_formats() {
    let reals = "rgba16f r32f rgba8 rgba8_snorm rg32f rg16f r11f_g11f_b10f r16f rgba16 rgb10_a2 rg8 r16_snorm";
    let formats = reals.split(' ').map(|name| (name, "", "f"));
    let formats = formats.chain(["rgba16i", "rg8i"].map(|name| (name, "i", "s >> 24")));
    let formats =
        formats.chain(["rgb10_a2ui", "r16ui", "rg32ui"].map(|name| (name, "u", "u >> 30")));
    let mut declarations = "layout(binding = 3) uniform image2D unformatted;".to_owned();
    let mut body = "ivec2 at = ivec2(id % 16, id / 16); imageStore(unformatted, at, imageLoad(unformatted, at) * f);
        put(imageAtomicExchange(i5, at + ivec2(16, 0), f.x));".to_owned();
    for (binding, (name, prefix, value)) in (4..).zip(formats) {
        declarations +=
            &format!("layout(binding = {binding}, {name}) uniform {prefix}image2D i{binding};\n");
        body +=
            &format!("put(imageLoad(i{binding}, at + 8)); imageStore(i{binding}, at, {value});\n");
    }
    compute(&declarations, &body).agrees();
}

#[test]
fn multisampled_images() {
    let declarations = "layout(binding = 3) uniform sampler2DMS plane; layout(binding = 4) uniform sampler2DMSArray layers;
        layout(binding = 5, rgba32f) coherent uniform image2DMS stored; layout(binding = 6, r32ui) coherent uniform uimage2DMSArray stored_layers;";
    let body = "ivec2 at = ivec2(id % 16, id / 16); ivec3 deep = ivec3(at, id % 3);
        put(texelFetch(plane, at, s.z & 3)); put(texelFetch(layers, deep, 2)); put(textureSize(plane)); put(textureSize(layers));
        put(textureSamples(plane)); put(imageSamples(stored_layers)); put(imageSize(stored_layers));
        for (int i = 0; i < 4; i++) { imageStore(stored, at, i, f * i); imageStore(stored_layers, deep, i, uvec4(u[i])); }
        memoryBarrierImage(); put(imageLoad(stored, at, s.w & 3)); put(imageAtomicAdd(stored_layers, deep, s.z & 3, 1));";
    compute(declarations, body).agrees();
}

#[test]
fn input_attachments() {
    let declarations = "layout(binding = 0, input_attachment_index = 0) uniform subpassInput reals;
        layout(binding = 1, input_attachment_index = 1) uniform usubpassInput whole;
        layout(binding = 2, input_attachment_index = 2) uniform subpassInputMS samples;";
    let body = "o[0] = subpassLoad(reals); o[1] = subpassLoad(whole) & 255; o[2] = subpassLoad(samples, 3);";
    for multiview in [false, true] {
        fragment(3, declarations, body)
            .set(|case| case.pipeline.graphics.multiview = multiview)
            .agrees();
    }
}

#[test]
fn sparse_accesses_tell_what_is_resident() {
    let declarations = "layout(binding = 3) uniform sampler2D plane; layout(binding = 4) uniform sampler2DShadow depths;
        layout(binding = 5, rgba32f) uniform image2D stored; const ivec2 FOUR[4] = {{0, 1}, {2, 0}, {-1, 1}, {1, 1}};";
    let accesses = [
        ("textureLod", "plane, f.xy, 1", "texel"),
        ("textureLod", "depths, f.xyz, 0", "texel.x"),
        ("texelFetch", "plane, s.xy & 3, 0", "texel"),
        ("textureGatherOffsets", "plane, f.xy, FOUR", "texel"),
        ("imageLoad", "stored, s.xy & 3", "texel"),
    ];
    let (mut sparse, mut plain) = (String::new(), String::new());
    for (function, arguments, result) in accesses {
        let name = function[..1].to_uppercase() + &function[1..];
        plain += &format!("put({function}({arguments})); put(true);");
        // In the emulator, memory is absent in every third lane.
        sparse += &format!(
            "{{ vec4 texel; bool is_resident = sparseTexelsResidentARB(sparse{name}ARB({arguments}, {result}));
            put(is_resident ? {result} : {function}({arguments}));
            put(is_resident == (gl_SubgroupInvocationID % 3 != 2)); }}"
        );
    }
    compute(declarations, &sparse).within(1e-2).agrees_with(&compute(declarations, &plain));
}

#[test]
fn compute_shaders_take_derivatives_in_quads() {
    for grouping in ["quads", "linear"] {
        let text = format!(
            "layout(local_size_x = 6, local_size_y = 4, local_size_z = 3, derivative_group_{grouping}NV) in;
            layout(binding = 0) uniform sampler2D plane; layout(binding = 1) buffer A {{ vec4 results[2][72][2]; }};
            void main() {{
                vec3 at = vec3(gl_GlobalInvocationID); float height = at.x * at.y + at.z * at.x;
                uint group = gl_WorkGroupID.x, index = gl_LocalInvocationIndex;
                results[group][index][0] = vec4(dFdxFine(height), dFdyFine(height), at.xy);
                results[group][index][1] = texture(plane, vec2(index % 2, index / 2 % 2 + at.y) * 9);
            }}"
        );
        Case::new([glsl(ShaderStage::Compute, &text)]).within(1e-2).agrees();
    }
}
