//! Denormals and rounding. Lavapipe has few of the modes, so it works out the answers in integers.

use wavesmith_core::{Cause, WaveSize};

use crate::case::{Case, compile, compute};

/// Each execution mode with its capability.
const PRESERVE: [u32; 2] = [4459, 4464];
const FLUSH: [u32; 2] = [4460, 4465];
const TOWARDS_ZERO: [u32; 2] = [4463, 4468];

const DENORMALS: &str = "uint a = u.x & 0xffff | 1, b = u.y & 0xffff | 1;
    float x = uintBitsToFloat(a), y = uintBitsToFloat(b); put(u.x);";

fn declared([mode, capability]: [u32; 2], bits: u32) -> String {
    format!("spirv_execution_mode(capabilities = [{capability}], {mode}, {bits});")
}

fn in_mode(mode: [u32; 2], bits: u32, body: &str) -> Case {
    compute(&declared(mode, bits), body)
}

#[test]
fn denormal_singles_are_kept_on_request() {
    let floats = "put(floatBitsToUint(vec4(x + y, x * 2, max(x, y), fma(x, 3, y)))); put(x > y);";
    let integers = "put(uvec4(a + b, a * 2, max(a, b), a * 3 + b)); put(a > b);";
    in_mode(PRESERVE, 32, &format!("{DENORMALS} {floats}"))
        .agrees_with(&compute("", &format!("{DENORMALS} {integers}")));
}

#[test]
fn an_operation_that_changes_nothing_else_still_flushes() {
    let plain = "put(-f.x * f.y); put(abs(f.x) + 1); put(-f.z);";
    let floats = "put(floatBitsToUint(vec4(x * 1, x + 0, abs(x), min(x, x))));
        put(floatBitsToUint(vec2(-x, x * -1)) << 1);";
    in_mode(FLUSH, 32, &format!("{DENORMALS} {plain} {floats}"))
        .agrees_with(&compute("", &format!("{DENORMALS} {plain} put(uvec4(0)); put(uvec2(0));")));
}

#[test]
fn halves_are_rounded_towards_zero_on_request() {
    let body = |half: &str| {
        format!(
            "\n#define HALF(x) {half}\n vec2 x = abs(f.xy) + 1; float known = 1.0009;
            put(float(HALF(x.x))); put(float(HALF(-x.y))); put(float(HALF(known)));
            put(float(HALF(HALF(x.x) * HALF(x.y)))); put(float(HALF(HALF(x.x) + HALF(x.y))));"
        )
    };
    in_mode(TOWARDS_ZERO, 16, &body("float16_t(x)"))
        .agrees_with(&compute("", &body("uintBitsToFloat(floatBitsToUint(x) & 0xffffe000)")));

    for (bits, body) in [(32, "put(f.x * f.y);"), (16, "put(float(double(f.x) / double(f.y)));")] {
        let case = in_mode(TOWARDS_ZERO, bits, body);
        let error = compile(&case.pipeline, "gfx1100", WaveSize::Wave32).unwrap_err();
        assert_eq!(error.cause, Cause::Unsupported);
    }
}

#[test]
fn a_double_is_rounded_once_on_its_way_to_a_half() {
    let just_past_a_tie = "put(float(float16_t(1.00048828125lf + double(u.x & 1) * 1e-10lf)));";
    compute("", just_past_a_tie).agrees_with(&compute("", "put(1 + float(u.x & 1) / 1024);"));
}

#[test]
fn functions_that_only_change_a_sign_still_flush() {
    let floats = "put(floatBitsToUint(vec2(length(x), faceforward(x, f.x, f.y))) << 1);";
    in_mode(FLUSH, 32, &format!("{DENORMALS} {floats}"))
        .agrees_with(&compute("", &format!("{DENORMALS} put(uvec2(0));")));
}

#[test]
fn a_half_is_flushed_on_its_way_through_a_single() {
    let body = "float16_t tiny = uint16BitsToFloat16(uint16_t(u.x & 0x3ff)); float wide = tiny;
        put(uint(float16BitsToUint16(float16_t(wide)))); put(u.x);";
    in_mode(FLUSH, 16, body).agrees_with(&compute("", "put(0); put(u.x);"));
}

#[test]
fn atomics_on_floats_follow_the_denormal_mode() {
    let case = |mode: Option<[u32; 2]>, body: &str| {
        let modes = mode.map(|mode| declared(mode, 32)).unwrap_or_default();
        let declarations = format!(
            "{modes} layout(binding = 3) buffer A {{ float own[128]; }};
            layout(binding = 4, r32f) uniform image2D image;"
        );
        compute(&declarations, &format!("{DENORMALS} ivec2 at = ivec2(id % 16, id / 16); {body}"))
    };
    let atomics = "own[id] = x; atomicAdd(own[id], y); imageStore(image, at, vec4(0));
        imageAtomicMax(image, at, y);";
    for (mode, kept) in [(FLUSH, 0), (PRESERVE, 1)] {
        let plain =
            format!("own[id] = uintBitsToFloat((a + b) * {kept}); imageStore(image, at, vec4(0));");
        let [found, wanted] = [
            "put(floatBitsToUint(vec2(own[id], imageLoad(image, at).x))); imageStore(image, at, vec4(0));",
            &format!("put(uvec2(a + b, b) * {kept});"),
        ];
        case(Some(mode), &format!("{atomics} memoryBarrier(); {found}"))
            .agrees_with(&case(None, &format!("{plain} {wanted}")));
    }
}

#[test]
fn halves_and_doubles_cannot_differ_in_their_denormals() {
    let case = compute(&(declared(PRESERVE, 16) + &declared(FLUSH, 64)), "put(f);");
    let error = compile(&case.pipeline, "gfx1100", WaveSize::Wave32).unwrap_err();
    assert_eq!(error.cause, Cause::Unsupported);
}

#[test]
fn bounds_that_ignore_a_nan_do_so_in_either_order() {
    let declarations = r#"spirv_instruction(set = "GLSL.std.450", id = 79) float nmin(float x, float y);
        spirv_instruction(set = "GLSL.std.450", id = 80) float nmax(float x, float y);"#;
    let body = "float nan = uintBitsToFloat(u.x | 0x7fc00000); put(u.x);
        put(nmax(nmin(nan, 1.0), 0.0)); put(nmax(nmin(nan, 5.0), 2.0));
        put(nmin(nmax(nan, 0.0), 1.0)); put(nmin(nmax(nan, 2.0), 5.0));";
    compute(declarations, body).agrees_with(&compute("", "put(u.x); put(vec4(1, 5, 0, 2));"));
}
