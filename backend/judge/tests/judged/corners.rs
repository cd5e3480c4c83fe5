//! Shaders in which an optimisation or a shortcut of the compiler could change the result.

use wavesmith_core::pipeline::{Binding, DescriptorKind, ShaderStage};
use wavesmith_core::{Cause, WaveSize};
use wavesmith_judge::Loaded;

use crate::case::{Case, assemble, compile, compute, fragment, glsl, glslang, plain_vertex, words};

/// True in every other pixel of a quad.
const CHECKERED: &str = "bool is_odd = ((int(gl_FragCoord.x) ^ int(gl_FragCoord.y)) & 1) != 0;";

#[test]
fn a_double_that_passes_through_a_float_is_rounded() {
    let case = |high: &str| {
        let body = format!(
            "double d = double(f.x) * double(f.y); put(float((d - double({high})) * 1e8lf));"
        );
        compute("", &body)
    };
    // Lavapipe skips the rounding unless it is hidden, here behind the first input, which is zero.
    case("float(d)")
        .agrees_with(&case("uintBitsToFloat(floatBitsToUint(float(d)) ^ inputs[0].u.x)"));
}

#[test]
fn fast_math_modes_of_single_instructions() {
    const DECORATE: u32 = 71;
    const NO_CONTRACTION: u32 = 42;
    const FAST_MATH_MODE: u32 = 40;
    let body = "float product = f.x * f.y; precise float error = f.x * f.y - product;
        precise float infinite = f.z * 1e38 * 1e38, nothing = infinite * 0;
        put(error * 1e8); put(isnan(nothing)); put(u.x);";
    let mut case = compute("", body);
    let old = words(&case.pipeline.shaders[0].code);
    let (mut new, mut rest) = (old[..5].to_vec(), &old[5..]);
    while let Some(&first) = rest.first() {
        match *rest.split_off(..first as usize >> 16).unwrap() {
            [_, id, NO_CONTRACTION] if first & 0xffff == DECORATE => {
                new.extend([4 << 16 | DECORATE, id, FAST_MATH_MODE, 0]);
            }
            ref other => new.extend(other),
        }
    }
    case.pipeline.shaders[0].code = new.into_iter().flat_map(u32::to_le_bytes).collect();
    case.agrees_with(&compute("", "put(0.0); put(true); put(u.x);"));
}

#[test]
fn wide_specialisation_constants_size_an_array() {
    let declarations = "layout(constant_id = 0) const uint64_t BIG = 0x500000000ul;
        layout(constant_id = 1) const int64_t LOW = -0x300000000l;
        const uint COUNT = uint(BIG >> 31) + uint((BIG << 3) >> 35) + uint(-(LOW >> 30));";
    let body = "uint list[COUNT]; for (uint i = 0; i < COUNT; i++) list[i] = u.x + i;
        put(list[u.z % COUNT]); put(COUNT);";
    compute(declarations, body).agrees();
}

#[test]
fn a_guarded_load_before_an_array_spoils_no_neighbour() {
    let declarations = "layout(binding = 3) readonly buffer A { uint a[512]; };
        layout(binding = 4) readonly buffer B { uvec4 header; uint b[512]; };";
    let body: String = ["gl_WorkGroupID.x", "id"]
        .into_iter()
        .flat_map(|index| ["a", "b"].map(|list| (index, list)))
        .map(|(index, list)| {
            format!(
                "{{ int i = int({index}) - int(inputs[0].u.x) - 1; i = max(i, -1);
                uint left = 7; if (i >= 0) left = {list}[i]; put(left ^ {list}[i + 1]); }}"
            )
        })
        .collect();
    compute(declarations, &body).agrees();
}

#[test]
fn an_aligned_address_made_of_unaligned_parts() {
    let declarations = "
        layout(buffer_reference, buffer_reference_align = 4) readonly buffer Word { uint x; };
        layout(buffer_reference) readonly buffer Data { uint words[512]; };
        layout(push_constant) uniform P { Data data; };";
    let body = "uint skew = gl_WorkGroupID.x + 1; uint64_t odd = uint64_t(data) ^ skew;
        put(Word(odd + (16 - skew)).x); put(Word((uint64_t(data) ^ 2) + 6).x); put(u.x);";
    let case = compute(declarations, body);
    case.agrees();
    // Hardware rounds down each part of a scalar load's address, and the emulator only their sum.
    let code = compile(&case.pipeline, "gfx1100", WaveSize::Wave32).unwrap();
    let listing = Loaded::new(&case.pipeline, &code).unwrap().listing;
    let loads: Vec<_> = listing.lines().filter(|line| line.contains("s_load_b32")).collect();
    assert_eq!(loads.len(), 2, "{listing}");
    for load in loads {
        let offset = load.split(", ").nth(2).unwrap().split_whitespace().next().unwrap();
        assert!(["null", "0x0", "0x4"].contains(&offset), "{load}");
    }
}

#[test]
fn the_helper_built_in_follows_a_demote() {
    let pipeline = |environment: &str, query: &str| {
        let text = format!(
            "{}\nlayout(location = 0) in vec4 v; layout(location = 0) out vec4 o;
            void main() {{
                {CHECKERED} bool before = {query}; if (is_odd) demote;
                o = vec4(v.xy, before, abs(dFdxFine(float({query}))));
            }}",
            include_str!("prelude.glsl")
        );
        Case::new([
            glsl(ShaderStage::Vertex, &plain_vertex()),
            glslang(ShaderStage::Fragment, &format!("--target-env {environment}"), &text),
        ])
    };
    pipeline("vulkan1.3", "gl_HelperInvocation")
        .agrees_with(&pipeline("vulkan1.2", "helperInvocationEXT()"));
}

#[test]
fn interpolation_at_an_offset_in_half_of_a_quad() {
    let body = format!(
        "{CHECKERED} o[0] = v; if (is_odd) o[0] = interpolateAtOffset(v, vec2(0.25, -0.125));"
    );
    fragment(1, "", &body).within(4e-3).agrees();
}

#[test]
fn a_discarded_lane_has_no_vote() {
    let case = |end: &str, vote: &str| {
        let body = format!(
            "{CHECKERED} o[0] = v;
            if (v.y > -9) {{ if (is_odd) {end}; o[0].x = float({vote}); }}"
        );
        fragment(1, "", &body)
    };
    for end in ["terminateInvocation", "discard"] {
        case(end, "subgroupAny(is_odd)").agrees_with(&case(end, "false"));
    }
}

#[test]
fn a_pixel_shuffles_a_negated_value() {
    // The source is always the lane across, but the compiler cannot know.
    let case = |first: &str, second: &str| {
        let body = format!(
            "uint across = gl_SubgroupInvocationID ^ (v.y > -9 ? 1 : 2); float16_t h = float16_t(int(gl_FragCoord.x));
            o[0] = vec4({first}, {second}, dFdxFine(v.x), 1);"
        );
        fragment(1, "", &body)
    };
    case("subgroupShuffle(-v.x, across)", "subgroupShuffle(float(h), across)")
        .agrees_with(&case("subgroupQuadSwapHorizontal(-v.x)", "int(gl_FragCoord.x) ^ 1"));
}

#[test]
fn a_built_in_that_is_lacking_may_go_unread() {
    let declarations = "layout(constant_id = 0) const bool SHOWS_PRIMITIVES = false;";
    fragment(1, declarations, "o[0] = v; if (SHOWS_PRIMITIVES) o[0].x = gl_PrimitiveID;").agrees();
    let reader = fragment(1, "", "o[0] = vec4(gl_PrimitiveID);");
    let error = compile(&reader.pipeline, "gfx1100", WaveSize::Wave64).unwrap_err();
    assert_eq!(error.cause, Cause::Unsupported);
}

#[test]
fn a_discarded_lane_keeps_no_loop_going() {
    let inside = "uint goal = is_odd ? 1 : 2 * uint(gl_FragCoord.x), i = 0;
        while (true) { if (is_odd && i == 2 * uint(gl_FragCoord.y)) discard; if (i == goal) break; i += 2; }
        o[0] = v * float(i);";
    let before = "o[0] = v; uint stride = is_odd ? 0 : 1;
        if (v.y > -9) { if (stride == 0) discard; for (uint i = 0; i < 3; i += stride) o[0] *= v; }";
    for body in [inside, before] {
        fragment(1, "", &format!("{CHECKERED} {body}")).agrees();
    }
}

#[test]
fn the_wide_literals_of_a_switch_may_look_like_labels() {
    const SWITCH_OF_TWO_CASES: u32 = 9 << 16 | 251;
    let mut shader = assemble(ShaderStage::Compute, include_str!("wide_switch.spvasm"));
    let old = words(&shader.code);
    let label = old[old.iter().position(|&word| word == SWITCH_OF_TWO_CASES).unwrap() + 2];
    let new = old.into_iter().map(|word| if word == 0x7777 { label } else { word });
    shader.code = new.flat_map(u32::to_le_bytes).collect();
    Case::new([shader]).set(|case| case.style.groups = [1; 3]).agrees();
}

#[test]
fn a_layout_that_does_not_fit_is_no_fault_of_the_module() {
    let case = compute("", "put(u);").laid_out([Binding::new(0, 0, DescriptorKind::Sampler, 1)]);
    let error = compile(&case.pipeline, "gfx1100", WaveSize::Wave64).unwrap_err();
    assert_eq!(error.cause, Cause::Invalid);
    assert!(error.message.starts_with("the layout does not fit the shader"), "{error}");
}

#[test]
fn helpers_stay_for_subgroup_operations_on_request() {
    const EARLY_TESTS: [u32; 3] = [3 << 16 | 16, 4, 9];
    const MAXIMALLY_RECONVERGES: u32 = 6023;
    const REQUIRE_FULL_QUADS: u32 = 5089;
    let count = "o[0] = vec4(v.xy, subgroupClusteredAdd(1, 4), subgroupBallotBitCount(subgroupBallot(true)) % 2);";
    // A derivative, whose value does not matter, tempts the compiler to keep a discarded lane.
    let derivative = "o[0].w += float(abs(dFdx(v.x)) > 99);";
    for (mode, before, after, lanes) in [
        (REQUIRE_FULL_QUADS, "", "", 4),
        (MAXIMALLY_RECONVERGES, "if (is_odd) demote;", "", 4),
        (MAXIMALLY_RECONVERGES, "if (is_odd) discard;", derivative, 2),
    ] {
        let case = |declarations, last: &str| {
            fragment(1, declarations, &format!("{CHECKERED} {before} {last}"))
        };
        // The tools are older than these modes, so each takes another's place.
        let mut asking = case("layout(early_fragment_tests) in;", &format!("{count} {after}"));
        let mut code = words(&asking.pipeline.shaders[1].code);
        let at = code.array_windows().position(|words| *words == EARLY_TESTS).unwrap();
        code[at + 2] = mode;
        asking.pipeline.shaders[1].code = code.into_iter().flat_map(u32::to_le_bytes).collect();
        asking.agrees_with(&case("", &format!("o[0] = vec4(v.xy, {lanes}, 0);")));
    }
}

#[test]
fn a_read_only_address_sees_what_its_alias_wrote() {
    let declarations = "
        layout(buffer_reference) buffer Written { uint words[512]; };
        layout(buffer_reference) readonly buffer Read { uint words[512]; };
        layout(push_constant) uniform P { Written data; };";
    let case = |view: &str| {
        let body = format!(
            "Written to = data; {view} from = {view}(uint64_t(data));
            put(from.words[id]); to.words[id] = u.z; put(from.words[id]);"
        );
        compute(declarations, &body)
    };
    case("Read").agrees_with(&case("Written"));
}
