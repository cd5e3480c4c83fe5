//! Denormals and rounding. Lavapipe has few of the modes, so it works out the answers in integers.

use wavesmith_core::{Cause, WaveSize};

use crate::case::{Case, compile, compute};

/// Each execution mode with its capability.
const PRESERVE: [u32; 2] = [4459, 4464];
const FLUSH: [u32; 2] = [4460, 4465];
const TOWARDS_ZERO: [u32; 2] = [4463, 4468];

const DENORMALS: &str = "uint a = u.x & 0xffff | 1, b = u.y & 0xffff | 1;
    float x = uintBitsToFloat(a), y = uintBitsToFloat(b); put(u.x);";

fn in_mode([mode, capability]: [u32; 2], bits: u32, body: &str) -> Case {
    compute(&format!("spirv_execution_mode(capabilities = [{capability}], {mode}, {bits});"), body)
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
