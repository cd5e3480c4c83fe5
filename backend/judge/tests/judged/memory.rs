//! Descriptors, push constants, device addresses, bounds, shared memory and atomics.

use wavesmith_core::pipeline::DescriptorKind::*;
use wavesmith_core::pipeline::{Binding, DescriptorKind, ShaderStage};
use wavesmith_judge::scene::Descriptor;

use crate::case::{Case, assemble, compute, glsl};

fn with_frame(bindings: &[(u32, u32, DescriptorKind, u32)]) -> Vec<Binding> {
    let frame = (0..3).map(|binding| Binding::new(0, binding, StorageBuffer, 1));
    frame
        .chain(bindings.iter().map(|&(set, at, kind, count)| Binding::new(set, at, kind, count)))
        .collect()
}

#[test]
fn every_kind_of_descriptor() {
    let declarations = "
        layout(binding = 3) uniform A { uvec4 x[4]; } plain;
        layout(binding = 5) uniform B { uvec4 x[4]; } dynamic[2];
        layout(binding = 6) uniform C { uvec4 x[4]; float y; } inlined;
        layout(set = 1, binding = 0) buffer D { uint x[]; } dynamic_storage;
        layout(set = 1, binding = 1) uniform samplerBuffer texels;
        layout(set = 1, binding = 2, rgba8ui) uniform uimageBuffer stored_texels;
        layout(set = 3, binding = 0) uniform sampler samplers[2];
        layout(set = 3, binding = 1) uniform texture2D textures[3];
        layout(set = 3, binding = 2) uniform sampler2D combined[2];
        layout(set = 3, binding = 3, r32f) uniform image2D stored;
        layout(set = 3, binding = 4) uniform texture2D mutable_image[2];
        layout(set = 3, binding = 7) buffer E { uint x[128]; } mutable_buffer[2];";
    let body = "uint g = gl_WorkGroupID.x;
        put(plain.x[u.z & 3]); put(plain.x[g].y); put(dynamic[1].x[2]); put(dynamic[g].x[u.w & 3].z);
        put(inlined.x[u.z & 3]); put(inlined.x[g].w); put(inlined.y);
        dynamic_storage.x[id] += u.x; put(dynamic_storage.x.length());
        put(texelFetch(texels, int(u.z & 255))); put(textureSize(texels)); put(imageSize(stored_texels));
        put(imageLoad(stored_texels, int(id) + 128)); imageStore(stored_texels, int(id), u & 255);
        put(textureLod(sampler2D(textures[g + 1], samplers[1 - g]), f.xy, 0)); put(textureLod(combined[g], f.zw, 0));
        imageStore(stored, ivec2(id % 32, id / 32), f); put(texelFetch(mutable_image[g], s.zw & 15, 0));
        mutable_buffer[1].x[id] = mutable_buffer[0].x[127 - id];";
    let bindings = with_frame(&[
        (0, 3, UniformBuffer, 1),
        (0, 4, UniformBufferDynamic, 3),
        (0, 5, UniformBufferDynamic, 2),
        (0, 6, InlineUniformBlock, 80),
        (1, 0, StorageBufferDynamic, 1),
        (1, 1, UniformTexelBuffer, 1),
        (1, 2, StorageTexelBuffer, 1),
        (3, 0, Sampler, 2),
        (3, 1, SampledImage, 3),
        (3, 2, CombinedImageSampler, 2),
        (3, 3, StorageImage, 1),
        (3, 4, Mutable, 2),
        (3, 7, Mutable, 2),
    ]);
    compute(declarations, body).laid_out(bindings).agrees();
}

#[test]
fn a_layout_may_place_descriptors_anywhere() {
    let declarations = "layout(binding = 3) uniform sampler2D combined[3];";
    let case = compute(declarations, "put(textureLod(combined[gl_WorkGroupID.x + 1], f.xy, 0));");
    let case = case.laid_out(with_frame(&[(0, 3, CombinedImageSampler, 3)])).set(|case| {
        let layout = case.pipeline.layout.as_mut().unwrap();
        layout.address32_hi = 0x77;
        layout.bindings[3] =
            Binding { offset: 0x12_3440, stride: 96, sampler_offset: 80, ..layout.bindings[3] };
    });
    case.agrees();
}

#[test]
fn many_sets_and_push_constants_outgrow_the_user_registers() {
    let sets: String = (1..8)
        .map(|n| format!("layout(set = {n}, binding = 0) uniform B{n} {{ uint x; }} b{n};\n"))
        .collect();
    let declarations = sets + "layout(push_constant) uniform P { uint x[20]; } p;";
    let body: String =
        (1..8).map(|n| format!("put(b{n}.x); put(p.x[{n}] + p.x[{n} + 12]);")).collect();
    compute(&declarations, &(body + "put(gl_NumWorkGroups);")).agrees();
}

#[test]
fn push_constants() {
    let declarations = "layout(push_constant) uniform P {
        layout(offset = 8) uint a; uint8_t b; uint16_t c; float16_t d; uint64_t e; mat3 m; uint list[9]; uint8_t bytes[7];
        layout(offset = 252) float last; } p;";
    let fixed = "put(p.a); put(uint(p.b)); put(uint(p.c)); put(float(p.d)); put64(p.e); put(p.m * f.xyz); put(p.last);";
    compute(declarations, fixed).agrees();
    let indexed =
        "put(p.list[u.z % 9]); put(p.list[gl_WorkGroupID.x + 3]); put(uint(p.bytes[u.w % 7]));
        put(uint(p.bytes[gl_WorkGroupID.x + 2])); put(p.m[u.z % 3]); put(p.a);";
    compute(declarations, indexed).agrees();
}

#[test]
fn block_layouts() {
    for packing in ["std140", "std430", "scalar", "scalar, row_major"] {
        let declarations = format!(
            "struct Item {{ uint8_t a; u8vec3 b; uint16_t c; vec3 d; mat2x3 m; i16vec3 e; double g; f16vec2 h[2]; u64vec2 w; }};
            layout(binding = 3, {packing}) uniform From {{ Item from[5]; }};
            layout(binding = 4, {packing}) buffer To {{ uint first; Item to[128]; Item edited[]; }};"
        );
        let body = "to[id] = from[id % 2 == 0 ? u.z % 5 : 4]; Item same = from[gl_WorkGroupID.x];
            put(uvec3(same.b)); put(ivec3(same.e)); put(same.m[1]); put(vec2(same.h[1])); put(edited.length());
            if (id < 40) { edited[id].b[u.z % 3]++; edited[id].m[u.w & 1][u.z % 3] = f.x; edited[id].e.yz = i16vec2(s.xy); }";
        compute(&declarations, body).agrees();
    }
}

#[test]
fn indices_that_differ_by_lane() {
    let declarations = "
        layout(binding = 3) uniform A { uvec4 x; } uniforms[4];
        layout(binding = 4) buffer B { uint count; uint x[]; } buffers[];
        layout(binding = 5) uniform sampler2D combined[];
        layout(binding = 6) uniform texture2D textures[4];
        layout(binding = 7) uniform sampler samplers[3];
        layout(binding = 8, r32ui) uniform uimage2D images[4];
        layout(binding = 9) uniform samplerBuffer texels[4];
        vec4 look(uint n) { return textureLod(combined[nonuniformEXT(n)], f.yx, 1); }";
    let body = "uint i = u.z & 3, j = u.w % 3; ivec2 at = ivec2(id % 32, id / 32);
        put(uniforms[nonuniformEXT(i)].x); buffers[nonuniformEXT(i)].x[id] += u.x; atomicAdd(buffers[nonuniformEXT(j)].count, u.y);
        put(textureLod(combined[nonuniformEXT(i)], f.xy, 0)); put(look(j));
        put(textureLod(nonuniformEXT(sampler2D(textures[i], samplers[j])), f.zw, 0));
        if (s.x < 0) imageStore(images[nonuniformEXT(i)], at, u); else put(imageAtomicXor(images[nonuniformEXT(j)], at, u.y));
        put(texelFetch(texels[nonuniformEXT(i)], int(id))); put(textureSize(combined[nonuniformEXT(i)], 1));";
    let counts = [4, 4, 4, 4, 3, 4, 4];
    let kinds = [
        UniformBuffer,
        StorageBuffer,
        CombinedImageSampler,
        SampledImage,
        Sampler,
        StorageImage,
        UniformTexelBuffer,
    ];
    let bindings: Vec<_> = (0..7).map(|at| (0, at as u32 + 3, kinds[at], counts[at])).collect();
    compute(declarations, body).laid_out(with_frame(&bindings)).agrees();
}

/// Shader compilers disagree on where the decoration goes. Lavapipe is given all of them.
#[test]
fn non_uniform_on_the_index_the_pointer_or_the_loaded_value() {
    let shader = |decorated: &str| {
        let lines: String =
            decorated.split(' ').map(|id| format!("OpDecorate %{id} NonUniform\n")).collect();
        Case::new([assemble(
            ShaderStage::Compute,
            &include_str!("non_uniform.spvasm").replace("; decorations", &lines),
        )])
    };
    let reference = shader("index image_pointer image buffer_pointer loaded");
    let scene = reference.scene();
    let expected = reference.on_lavapipe(&scene);
    for decorated in ["index", "image_pointer buffer_pointer", "image loaded"] {
        shader(decorated).on_every_gpu(&scene, |_, emulated| {
            if emulated.results == expected {
                Ok(())
            } else {
                Err(format!("wrong with NonUniform on {decorated}"))
            }
        });
    }
}

#[test]
fn buffer_device_addresses() {
    let declarations = "
        layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint x; };
        layout(buffer_reference, scalar) buffer Data { uint words[512]; vec3 vectors[128]; uint8_t bytes[128]; uint64_t total; };
        layout(buffer_reference) readonly buffer Node { Data data; uvec4 values[32]; };
        layout(push_constant) uniform P { Node node; };";
    let body = "Data data = node.data; put(node.values[u.z & 31]); put(node.values[gl_WorkGroupID.x + 20]);
        data.vectors[id] = data.vectors[id].zxy + f.xyz; data.bytes[id] += uint8_t(u.x); atomicAdd(data.total, pack64(u.zw));
        Word word = Word(uint64_t(data) + 4 * id); word.x ^= u.y; put(word[128].x); put((word + 384 - 2 * int(id & 1)).x);
        put(Word(uvec2(s.z < 0 ? word + 256 : word + 300)).x); put(uint64_t(word) == uint64_t(data));";
    compute(declarations, body).agrees();
}

#[test]
fn accesses_out_of_bounds_read_zero_and_write_nothing() {
    let declarations = "layout(binding = 3) buffer A { uint words[]; }; layout(binding = 4) readonly buffer B { uint fixed_words[]; };
        layout(binding = 5) uniform C { uvec4 vectors[64]; }; layout(binding = 6, rg32ui) uniform uimageBuffer texels;
        layout(binding = 7, rgba32ui) uniform uimage2D image; layout(binding = 8) uniform sampler2DArray layers;";
    let body = "uint near = 90 + id % 16, same = 97 + gl_WorkGroupID.x;
        for (uint i = 0; i < 4; i++) { put(fixed_words[near + i]); put(fixed_words[same + i]); }
        for (uint i = 0; i < 3; i++) put(fixed_words[id - 2 + i]);
        put(fixed_words[u.z >> 3]); put(vectors[id % 64]); put(vectors[23 + 2 * gl_WorkGroupID.x]);
        words[2 * id + 1] = u.x; words[2 * id + 2] = u.y; put(atomicAdd(words[300 + id], 1)); put(words.length());
        put(imageLoad(texels, int(id) * 4 + 1)); imageStore(texels, int(id) * 4, u);
        ivec2 at = ivec2(id % 16 * 3 - 4, id / 16 * 3 - 2); put(imageLoad(image, at)); imageStore(image, at + 1, u);
        put(texelFetch(layers, ivec3(at, id % 5), 0));";
    let case =
        compute(declarations, body).set(|case| case.pipeline.exact_bounds = true).with(|scene| {
            for at in [3, 4, 5].map(|binding| scene.buffer_at(binding)) {
                scene.buffers[at].bytes.truncate(400);
            }
        });
    case.agrees();
}

#[test]
fn null_descriptors_read_zero() {
    let declarations = "layout(binding = 3) buffer A { uint words[]; }; layout(binding = 4) uniform texture2D image;
        layout(binding = 5) uniform texture2DMS samples; layout(binding = 6, rgba32f) uniform image2D stored;";
    let body = "put(words[id] + u.x); words[id] = 1; put(words.length()); put(texelFetch(image, ivec2(0), 0).xyz);
        put(textureSize(image, 0)); put(textureQueryLevels(image)); put(textureSamples(samples)); imageStore(stored, s.xy & 7, f);";
    let unbind = |scene: &mut wavesmith_judge::Scene| {
        scene
            .bindings
            .iter_mut()
            .filter(|bound| bound.binding > 2)
            .for_each(|bound| bound.elements[0] = Descriptor::default());
    };
    compute(declarations, body).with(unbind).agrees();
}

#[test]
fn a_dispatch_in_three_dimensions_shares_memory() {
    let text = "layout(local_size_x = 5, local_size_y = 6, local_size_z = 7) in;
        struct Item { vec3 v; uint8_t b; bool flag; uint16_t h; uint64_t w; };
        shared Item items[210]; shared uint sums[256]; shared uint zeroed[3] = {};
        layout(binding = 0) buffer Out { uvec4 ids[12][210][3]; vec4 reals[12][210]; };
        void main() {
            uint i = gl_LocalInvocationIndex, group = gl_WorkGroupID.x + 2 * (gl_WorkGroupID.y + 3 * gl_WorkGroupID.z);
            uvec4 seed = ids[group][i][0];
            items[i] = Item(reals[group][i].xyz, uint8_t(seed.x), seed.y > seed.z, uint16_t(seed.w), pack64(seed.xy));
            sums[i] = seed.x; if (i < 46) sums[210 + i] = zeroed[i % 3];
            barrier();
            for (uint step = 128; step > 0; step /= 2) { if (i < step) sums[i] += sums[i + step]; barrier(); }
            Item other = items[209 - i];
            ids[group][i] = uvec4[](uvec4(gl_GlobalInvocationID, sums[0]), uvec4(gl_LocalInvocationID + 16 * gl_NumWorkGroups, other.flag),
                uvec4(other.b, other.h, unpack32(other.w)));
            reals[group][i].xyz = other.v;
        }";
    Case::new([glsl(ShaderStage::Compute, text)])
        .set(|case| case.style.groups = [2, 3, 2])
        .agrees();
}

#[test]
fn shared_blocks_alias() {
    let declarations = "shared A { uint words[64]; }; shared B { uint8_t bytes[256]; }; shared C { uvec4 vectors[16]; };";
    let body =
        "words[id % 64] = u.z; barrier(); put(uint(bytes[u.w & 255])); put(vectors[u.w & 15]);";
    compute(declarations, body).agrees();
}

#[test]
fn a_barrier_orders_buffer_accesses_in_a_workgroup() {
    let body = "passed[id] = u.z; memoryBarrierBuffer(); barrier(); put(passed[id ^ 37]); put(passed[id & 64]);
        barrier(); passed[id] = u.w; groupMemoryBarrier(); barrier(); put(passed[id ^ 37]);";
    compute("layout(binding = 3) coherent buffer A { uint passed[128]; };", body).agrees();
}

/// Each operation runs once on a place of the thread's own, for its result, and once on a place for all.
#[test]
fn atomics() {
    let all = ["Add", "Min", "Max", "And", "Or", "Xor"].as_slice();
    let types = [
        ("uint", "u.z", all),
        ("int", "s.z", all),
        ("uint64_t", "pack64(u.zw)", all),
        ("int64_t", "pack64(s.zw)", all),
    ];
    for (name, value, operations) in
        types.into_iter().chain([("float", "round(f.x * 8)", &all[..3])])
    {
        let declarations = format!(
            "layout(binding = 3) buffer A {{ {name} own[128], joint[8], copied[128]; }};
            shared {name} shared_own[64], shared_joint[8];"
        );
        let show = if name.contains("64") { "put64" } else { "put" };
        let mut body = format!(
            "{name} x = {value}; uint i = id % 64; shared_own[i] = own[id]; if (i < 8) shared_joint[i] = own[id]; barrier();"
        );
        for (own, joint) in [("own[id]", "joint"), ("shared_own[i]", "shared_joint")] {
            for (at, operation) in operations.iter().enumerate() {
                body += &format!(
                    "{show}(atomic{operation}({own}, x + {at})); atomic{operation}({joint}[{at}], x);\n"
                );
            }
            body += &format!("{show}(atomicExchange({own}, x)); atomicAdd({joint}[7], {name}(3));");
            if name != "float" {
                body += &format!("{show}(atomicCompSwap({own}, x + {name}(id & 1), {name}(7)));");
            }
            body += &format!(
                "{show}(atomicLoad({own}, gl_ScopeDevice, 0, 0)); atomicStore({own}, x * 2, gl_ScopeDevice, 0, 0);"
            );
        }
        let case = compute(
            &declarations,
            &(body + "barrier(); copied[id] = shared_joint[i % 8] + shared_own[63 - i];"),
        );
        case.agrees();
    }
}

#[test]
fn an_atomic_counter_hands_out_each_place_once() {
    let declarations = "layout(binding = 3) buffer A { uint next, other, places[256]; };";
    let body = "if (s.z < 0) { uint place = atomicAdd(next, 2); places[place] = place; places[place + 1] = 1; }
        atomicMax(other, u.w);";
    let case = compute(declarations, body).with(|scene| {
        let at = scene.buffer_at(3);
        scene.buffers[at].bytes.fill(0);
    });
    case.agrees();
}

#[test]
fn atomics_on_doubles_and_on_texels_of_floats() {
    let declarations = "layout(binding = 3) buffer A { double own[128], joint; };
        layout(binding = 4, r32f) uniform image2D image;";
    // `step` gets the operation in both spellings.
    let case = |step: &dyn Fn(&str, &str) -> String, sum: &str| {
        let operations = [("Add", "add"), ("Min", "min"), ("Max", "max")];
        let steps =
            operations.map(|(name, function)| format!("f = f.yzwx; {}", step(name, function)));
        let body = format!("ivec2 at = ivec2(id % 16, id / 16); {} {sum}", steps.concat());
        compute(&format!("#define add(a, b) (a + b)\n{declarations}"), &body)
    };
    let atomic = |name: &str, _: &str| {
        format!(
            "put(float(atomic{name}(own[id], double(f.x)))); put(imageAtomic{name}(image, at, f.y));"
        )
    };
    let plain = |_: &str, function: &str| {
        format!(
            "put(float(own[id])); own[id] = {function}(own[id], double(f.x)); put(imageLoad(image, at).x);
            imageStore(image, at, vec4({function}(imageLoad(image, at).x, f.y)));"
        )
    };
    case(&atomic, "atomicAdd(joint, double(id));")
        .agrees_with(&case(&plain, "if (id == 0) joint += 8128;"));
}
