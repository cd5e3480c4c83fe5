//! Vertex input, the launch of vertex shaders, and what they give to the rasteriser.

use wavesmith_core::pipeline::{Format, Number, ShaderStage, VertexAttribute};
use wavesmith_judge::Scene;
use wavesmith_judge::scene::Draw;

use crate::case::{Case, TRIANGLES, glsl, graphics, without_16_bits, words};

const FIRST_VERTEX: u32 = 3;
const SHOW: &str =
    "layout(location = 0) in vec4 v; layout(location = 0) out vec4 o; void main() { o = v; }";

fn draw(change: impl Fn(&mut Draw)) -> impl Fn(&mut Scene) {
    move |scene| change(scene.draw.as_mut().unwrap())
}

fn vertex(declarations: &str, body: &str) -> String {
    format!(
        "{TRIANGLES} layout(location = 0) out vec4 v; {declarations} void main() {{ gl_Position = corner(); v = noise(0); {body} }}"
    )
}

/// Every vertex of every instance stores its attributes.
fn fetching(attributes: &[(u32, Option<u32>)], is_fixed: bool, is_dword_aligned: bool) -> Case {
    let (mut declarations, mut members, mut body) = (String::new(), String::new(), String::new());
    let mut given = Vec::new();
    for (location, &(format, divisor)) in (0..).step_by(2).zip(attributes) {
        let described = Format::from_vulkan(format).unwrap();
        let name = match described.number {
            _ if described.bits == 64 => {
                ["double", "dvec2", "dvec3", "dvec4"][described.channels as usize - 1]
            }
            Number::Uint => "uvec4",
            Number::Sint => "ivec4",
            _ => "vec4",
        };
        declarations += &format!("layout(location = {location}) in {name} a{location};\n");
        members += &format!("{name} m{location}[64];\n");
        body += &format!(
            "m{location}[(gl_InstanceIndex - gl_BaseInstance) * 6 + gl_VertexIndex - gl_BaseVertex] = a{location};\n"
        );
        given.push(VertexAttribute { location, format, divisor, is_dword_aligned });
    }
    let declarations = format!("{declarations} layout(binding = 0) buffer Out {{ {members} }};");
    let mut case = graphics(&vertex(&declarations, &body), SHOW);
    (case.pipeline.graphics.vertex_attributes, case.style.instances) = (Some(given), 7);
    let mut scene = case.scene();
    draw(|draw| (draw.first_vertex, draw.first_instance) = (FIRST_VERTEX, 2))(&mut scene);
    case.pipeline.graphics.vertex_attributes.take_if(|_| !is_fixed);
    case.with(move |replaced| *replaced = scene.clone())
}

/// Lavapipe cannot fetch doubles, nor signed integers of 10 bits.
const BEYOND_LAVAPIPE: [u32; 6] = [63, 69, 112, 115, 118, 121];

/// Every other plain format but sRGB, and the packed ones of 10 and 11 bits.
fn formats() -> impl Iterator<Item = (u32, Format)> {
    let codes = (9..=109).chain([122]).filter(|code| !BEYOND_LAVAPIPE.contains(code));
    codes
        .map(|code| (code, Format::from_vulkan(code).unwrap()))
        .filter(|(_, format)| format.number != Number::Srgb)
}

#[test]
fn formats_beyond_lavapipe_give_known_answers() {
    for is_fixed in [true, false] {
        let case = fetching(&BEYOND_LAVAPIPE.map(|code| (code, None)), is_fixed, true);
        let scene = case.scene();
        let mut wanted = Vec::new();
        for attribute in &scene.draw.as_ref().unwrap().attributes {
            let start = (attribute.offset + FIRST_VERTEX * attribute.stride) as usize;
            let given = words(&scene.buffers[attribute.buffer].bytes[start..][..32]);
            let field = |shift: u32, width: u32| {
                ((given[0] << (32 - shift - width)) as i32 >> (32 - width)) as u32
            };
            wanted.push(match Format::from_vulkan(attribute.format).unwrap() {
                Format { bits: 64, channels, .. } => given[..2 * channels as usize].to_vec(),
                Format { is_bgr: true, .. } => {
                    vec![field(20, 10), field(10, 10), field(0, 10), field(30, 2)]
                }
                _ => vec![field(0, 10), field(10, 10), field(20, 10), field(30, 2)],
            });
        }
        case.on_every_gpu(&scene, |_, emulated| {
            let (found, mut start) = (words(&emulated.results.buffers[scene.buffer_at(0)]), 0);
            for first in &wanted {
                if !found[start..].starts_with(first) {
                    return Err(format!("{:x?} is not {first:x?}", &found[start..][..first.len()]));
                }
                start += 64 * first.len().next_power_of_two();
            }
            Ok(())
        });
    }
}

#[test]
fn every_vertex_format() {
    let all: Vec<_> = formats().map(|(code, _)| (code, None)).collect();
    all.chunks(14).for_each(|some| fetching(some, true, false).agrees());
    let narrow: Vec<_> = all.into_iter().filter(|entry| entry.0 < 98).step_by(3).collect();
    narrow.chunks(14).for_each(|some| fetching(some, true, true).agrees());
}

#[test]
fn divisors() {
    let divisors = [None, Some(0), Some(1), Some(2), Some(3), Some(1000)];
    fetching(&divisors.map(|divisor| (106, divisor)), true, true).agrees();
}

#[test]
fn vertex_input_left_to_draw_time() {
    let fitting = formats().filter(|(_, format)| format.channels != 3 || format.bits > 16);
    let rates = [None, Some(1), Some(0)].into_iter().cycle();
    let all: Vec<_> = fitting
        .map(|(code, _)| code)
        .zip(rates)
        .filter(|entry| entry.0 % 2 == 0 || entry.0 > 109)
        .collect();
    all.chunks(14).for_each(|some| fetching(some, false, true).agrees());
}

#[test]
fn vertices_past_the_buffer_read_zero() {
    let case = fetching(&[(109, None), (41, None), (97, Some(1))], true, true).with(|scene| {
        for attribute in scene.draw.clone().unwrap().attributes {
            scene.buffers[attribute.buffer].bytes.truncate(6 * attribute.stride as usize);
        }
    });
    case.set(|case| case.pipeline.exact_bounds = true).agrees();
}

#[test]
fn matrices_arrays_and_components_as_attributes() {
    let declarations = "layout(location = 0) in mat3 m; layout(location = 3) in vec2 pair[2];
        layout(location = 5) in vec2 low; layout(location = 5, component = 3) in float high; layout(location = 6) in f16vec2 h;";
    let text =
        vertex(declarations, "v = vec4(m * vec3(low, high), pair[gl_VertexIndex & 1].y + h.y);");
    graphics(&text, SHOW).within(2e-3).agrees_with(&graphics(&without_16_bits(&text), SHOW));
}

#[test]
fn a_long_draw_fills_several_workgroups() {
    let body = "int cell = gl_VertexIndex / 3 + 128 * (gl_InstanceIndex - gl_BaseInstance), at = gl_VertexIndex % 3;
        gl_Position = vec4((vec2(cell % 16, cell / 16) + vec2(at == 1, at == 2) * 1.3 + 0.1) / 8 - 1, 0.5, 1);
        w = vec4(gl_VertexIndex, gl_InstanceIndex, gl_DrawID, gl_BaseVertex);";
    let fragment = "layout(location = 0) in vec4 v; layout(location = 1) flat in vec4 w; layout(location = 0) out vec4 o[2];
        void main() { o[0] = v; o[1] = w; }";
    let case =
        graphics(&vertex("layout(location = 1) flat out vec4 w;", body), fragment).within(5e-3);
    case.with(draw(|draw| (draw.vertices, draw.instances, draw.first_instance) = (384, 2, 5)))
        .agrees();
}

#[test]
fn a_vertex_shader_uses_scratch_and_textures() {
    let body = "vec4 list[80]; for (int i = 0; i < 80; i++) list[i] = noise(i); list[gl_VertexIndex * 5 % 80].x = 3;
        v = list[gl_VertexIndex * 35 % 80] + texture(t, v.xy);";
    graphics(&vertex("layout(binding = 0) uniform sampler2D t;", body), SHOW)
        .set(|case| case.style.vertices = 72)
        .agrees();
}

#[test]
fn clip_and_cull_distances() {
    for clips in [1, 3, 6] {
        let declarations =
            format!("out float gl_ClipDistance[{clips}]; out float gl_CullDistance[2];");
        let body = format!(
            "for (int i = 0; i < {clips}; i++) gl_ClipDistance[i] = noise(i).x - 0.2;
            gl_CullDistance[0] = 1; gl_CullDistance[1] = gl_VertexIndex < 6 ? noise(0).y - 0.3 : -1; v += gl_VertexIndex / 6;"
        );
        let fragment = format!(
            "in float gl_ClipDistance[{clips}]; layout(location = 0) in vec4 v; layout(location = 0) out vec4 o;
            void main() {{ o = v + gl_ClipDistance[{clips} - 1]; }}"
        );
        graphics(&vertex(&declarations, &body), &fragment)
            .within(2e-3)
            .set(|case| case.style.vertices = 12)
            .agrees();
    }
}

#[test]
fn layers_and_viewports() {
    let fragment = "layout(location = 0) in vec4 v; layout(location = 0) out vec4 o; void main() { o = v + vec4(gl_Layer, gl_ViewportIndex, 0, 0); }";
    let case = graphics(
        &vertex("", "gl_Layer = gl_InstanceIndex; gl_ViewportIndex = gl_VertexIndex / 3 * 5;"),
        fragment,
    );
    case.with(draw(|draw| (draw.instances, draw.first_instance, draw.layers) = (2, 1, 3))).agrees();
}

#[test]
fn multiview() {
    let fragment = "layout(location = 0) in vec4 v; layout(location = 0) out vec4 o; void main() { o = v * (1 + gl_ViewIndex); }";
    for (body, fragment) in
        [("gl_Position.xy *= 1 - 0.2 * gl_ViewIndex;", SHOW), ("", fragment), ("", SHOW)]
    {
        graphics(&vertex("", body), fragment)
            .set(|case| case.pipeline.graphics.multiview = true)
            .agrees();
    }
}

#[test]
fn points_have_a_size_and_coordinates() {
    let body = "gl_Position.xy *= 0.6; gl_PointSize = 2.3 + gl_VertexIndex;";
    let fragment = "layout(location = 0) in vec4 v; layout(location = 0) out vec4 o; void main() { o = vec4(v.xy, gl_PointCoord); }";
    graphics(&vertex("", body), fragment)
        .within(5e-3)
        .with(draw(|draw| draw.are_points = true))
        .agrees();
}

#[test]
fn a_pipeline_may_have_no_fragment_shader() {
    Case::new([glsl(ShaderStage::Vertex, &vertex("", ""))]).agrees();
}
