//! The scalar instructions of GLSL.std.450, against answers in double precision and Vulkan's bounds on their errors.
//!
//! The emulator's own transcendentals are exact, so this judges the compiler's formulas, not the hardware.

use std::f64::consts::PI;

use crate::case::{SLOTS, THREADS, compute, words};

#[derive(Clone, Copy)]
enum Bound {
    Ulps(f64),
    Absolute(f64),
    /// The error that the formula which Vulkan gives would inherit, from the inputs and the answer.
    Of(fn(f64, f64, f64) -> f64),
}
use Bound::*;

const ULP: f64 = f32::EPSILON as f64;
const SINE: f64 = 1.0 / 2048.0;

fn logarithm(x: f64, _: f64, answer: f64) -> f64 {
    if (0.5..=2.0).contains(&x) { 0.5f64.powi(21) } else { 3.0 * ULP * answer.abs() }
}

fn exponential(x: f64, _: f64, answer: f64) -> f64 {
    (3.0 + 2.0 * x.abs()) * ULP * answer.abs()
}

fn hyperbolic(x: f64, _: f64, _: f64) -> f64 {
    (4.0 + 2.0 * x.abs()) * ULP * x.cosh()
}

/// The expression, the range of `x`, the answer and its bound. `y` runs from -8 to 8.
type Row = (&'static str, [f64; 2], fn(f64, f64) -> f64, Bound);

const ROWS: [Row; 40] = [
    ("roundEven(x)", [-9.0, 9.0], |x, _| x.round_ties_even(), Ulps(0.0)),
    ("abs(round(x) - x) <= 0.5 ? fract(round(x)) : 1", [-9.0, 9.0], |_, _| 0.0, Ulps(0.0)),
    ("trunc(x)", [-9.0, 9.0], |x, _| x.trunc(), Ulps(0.0)),
    ("abs(x)", [-9.0, 9.0], |x, _| x.abs(), Ulps(0.0)),
    ("sign(x)", [-9.0, 9.0], |x, _| if x == 0.0 { 0.0 } else { x.signum() }, Ulps(0.0)),
    ("floor(x)", [-9.0, 9.0], |x, _| x.floor(), Ulps(0.0)),
    ("ceil(x)", [-9.0, 9.0], |x, _| x.ceil(), Ulps(0.0)),
    ("fract(x)", [-9.0, 9.0], |x, _| x - x.floor(), Ulps(1.0)),
    ("radians(x)", [-720.0, 720.0], |x, _| x.to_radians(), Ulps(1.5)),
    ("degrees(x)", [-9.0, 9.0], |x, _| x.to_degrees(), Ulps(1.5)),
    ("sin(x)", [-PI, PI], |x, _| x.sin(), Absolute(SINE)),
    ("cos(x)", [-PI, PI], |x, _| x.cos(), Absolute(SINE)),
    (
        "tan(x)",
        [-1.5, 1.5],
        |x, _| x.tan(),
        Of(|x, _, answer| SINE * (1.0 + answer.abs()) / x.cos()),
    ),
    ("asin(x)", [-1.0, 1.0], |x, _| x.asin(), Ulps(4096.0)),
    ("acos(x)", [-1.0, 1.0], |x, _| x.acos(), Ulps(4096.0)),
    ("atan(x)", [-50.0, 50.0], |x, _| x.atan(), Ulps(4096.0)),
    ("atan(y, x)", [-9.0, 9.0], |x, y| y.atan2(x), Ulps(4096.0)),
    ("sinh(x)", [-20.0, 20.0], |x, _| x.sinh(), Of(hyperbolic)),
    ("cosh(x)", [-20.0, 20.0], |x, _| x.cosh(), Of(hyperbolic)),
    ("tanh(x)", [-80.0, 80.0], |x, _| x.tanh(), Of(|x, _, _| (11.0 + 4.0 * x.abs()) * ULP)),
    ("asinh(x)", [-4.0, 90.0], |x, _| x.asinh(), Absolute(2e-5)),
    ("acosh(x)", [1.01, 90.0], |x, _| x.acosh(), Absolute(4e-6)),
    ("atanh(x)", [-0.99, 0.99], |x, _| x.atanh(), Absolute(2e-6)),
    (
        "pow(x, y)",
        [0.01, 50.0],
        |x, y| x.powf(y),
        Of(|x, y, answer| {
            exponential(y * x.log2(), y, answer) + answer * y.abs() * logarithm(x, y, x.log2())
        }),
    ),
    ("exp(x)", [-80.0, 80.0], |x, _| x.exp(), Of(exponential)),
    ("exp2(x)", [-120.0, 120.0], |x, _| x.exp2(), Of(exponential)),
    ("log(x)", [1e-6, 100.0], |x, _| x.ln(), Of(logarithm)),
    ("log2(x)", [1e-6, 100.0], |x, _| x.log2(), Of(logarithm)),
    ("sqrt(x)", [0.0, 1e6], |x, _| x.sqrt(), Ulps(4.5)),
    ("inversesqrt(x)", [1e-6, 1e6], |x, _| 1.0 / x.sqrt(), Ulps(2.0)),
    ("x / y", [-1e30, 1e30], |x, y| x / y, Ulps(2.5)),
    ("modf(x, whole) + 2 * whole", [-9.0, 9.0], |x, _| x + x.trunc(), Ulps(1.0)),
    ("min(x, y)", [-9.0, 9.0], f64::min, Ulps(0.0)),
    ("clamp(x, -1, max(y, 1))", [-9.0, 9.0], |x, y| x.clamp(-1.0, y.max(1.0)), Ulps(0.0)),
    ("mix(x, y, 0.25)", [-9.0, 9.0], |x, y| 0.75 * x + 0.25 * y, Absolute(16.0 * ULP)),
    ("step(0, x)", [-9.0, 9.0], |x, _| f64::from(x >= 0.0), Ulps(0.0)),
    (
        "smoothstep(-4, 4, x)",
        [-9.0, 9.0],
        |x, _| {
            let t = ((x + 4.0) / 8.0).clamp(0.0, 1.0);
            t * t * (3.0 - 2.0 * t)
        },
        Absolute(8.0 * ULP),
    ),
    ("fma(x, y, 3)", [-9.0, 9.0], |x, y| x * y + 3.0, Absolute(72.0 * ULP)),
    ("ldexp(x, int(y * 8))", [-9.0, 9.0], |x, y| x * (y * 8.0).trunc().exp2(), Ulps(0.0)),
    (
        "frexp(x, exponent) + exponent",
        [1e-6, 1e6],
        |x, _| {
            let exponent = x.log2().floor() + 1.0;
            x / exponent.exp2() + exponent
        },
        Ulps(1.0),
    ),
];

/// Half of the inputs are spread evenly, ends included. The others crowd around 0, where errors count most.
fn input([low, high]: [f64; 2], thread: usize) -> f32 {
    let spread = low + (high - low) * (thread / 2) as f64 / (THREADS / 2 - 1) as f64;
    let small = (thread / 4) as f64
        * 0.7f64.powi(thread as i32 / 2)
        * if thread % 4 == 1 { 1.0 } else { -1.0 };
    (if thread.is_multiple_of(2) { spread } else { small.clamp(low, high) }) as f32
}

fn second_input(thread: usize) -> f32 {
    (thread * 37 % THREADS) as f32 / 8.0 - 7.9375
}

#[test]
fn scalar_functions_are_as_precise_as_vulkan_asks() {
    let lines = ROWS
        .iter()
        .enumerate()
        .map(|(at, row)| format!("x = given[{at}][id]; put(float({}));\n", row.0));
    let declarations =
        format!("layout(binding = 3) buffer Given {{ float given[{}][128]; }};", ROWS.len() + 1);
    let body = format!(
        "float x, whole, y = given[{}][id]; int exponent;\n{}",
        ROWS.len(),
        lines.collect::<String>()
    );
    let case = compute(&declarations, &body).with(|scene| {
        let first = ROWS.iter().flat_map(|row| (0..THREADS).map(|thread| input(row.1, thread)));
        let at = scene.buffer_at(3);
        scene.buffers[at].bytes =
            first.chain((0..THREADS).map(second_input)).flat_map(f32::to_le_bytes).collect();
    });
    let scene = case.scene();
    case.on_every_gpu(&scene, |_, emulated| {
        let found = words(&emulated.results.buffers[scene.buffer_at(2)]);
        let faults = ROWS.iter().enumerate().filter_map(|(at, &(text, range, answer, bound))| {
            (0..THREADS).find_map(|thread| {
                let (x, y) = (f64::from(input(range, thread)), f64::from(second_input(thread)));
                let (wanted, got) =
                    (answer(x, y), f64::from(f32::from_bits(found[thread * SLOTS + at])));
                let allowed = match bound {
                    Ulps(count) => count * ULP * wanted.abs().log2().floor().exp2(),
                    Absolute(error) => error,
                    Of(error) => error(x, y, wanted),
                };
                let is_close = (got - wanted).abs() <= allowed;
                (!is_close)
                    .then(|| format!("{text} of {x}, {y} is {got}, not {wanted} within {allowed}"))
            })
        });
        let faults: Vec<_> = faults.collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    });
}
