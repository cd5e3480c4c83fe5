//! Arithmetic on every type, on the vector unit and (with uniform inputs) on the scalar one.

use std::fmt::Write;

use wavesmith_emulator::{Arguments, Generation, Target, World, llvm, run};

use crate::{IN, OUT, check_threads, halves, noise, targets_from};

/// Instructions with `;` between them, the last of which is the result, and the same in Rust.
///
/// They read `%a`, `%b` and `%c`. `$name` is a temporary, and `T` stands for the type.
type Row<T> = (&'static str, fn(T, T, T) -> T);

const SAMPLES: usize = 64;

trait Number: Copy + std::fmt::Debug {
    fn from_raw(bits: u64) -> Self;
    fn raw(self) -> u64;
    fn same(self, other: Self) -> bool {
        self.raw() == other.raw()
    }
}

macro_rules! integers {
    ($($name:ty)*) => {$(
        impl Number for $name {
            fn from_raw(bits: u64) -> Self {
                bits as $name
            }
            fn raw(self) -> u64 {
                self.into()
            }
        }
    )*};
}
integers!(u8 u16 u32 u64);

macro_rules! floats {
    ($($name:ty)*) => {$(
        impl Number for $name {
            fn from_raw(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }
            fn raw(self) -> u64 {
                self.to_bits().into()
            }
            fn same(self, other: Self) -> bool {
                self.raw() == other.raw() || (self.is_nan() && other.is_nan())
            }
        }
    )*};
}
floats!(f32 f64);

fn shader<T>(type_name: &str, rows: &[Row<T>], is_uniform: bool) -> String {
    let (inreg, space) = if is_uniform { ("inreg", 4) } else { ("", 1) };
    let mut ir = format!(
        "define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace({space}) inreg %in, i32 {inreg} %i) {{\n"
    );
    for (position, name) in ["a", "b", "c"].iter().enumerate() {
        writeln!(ir, "%{name}.at = getelementptr [3 x i64], ptr addrspace({space}) %in, i32 %i, i32 {position}").unwrap();
        writeln!(ir, "%{name} = load T, ptr addrspace({space}) %{name}.at, align 8").unwrap();
    }
    for (index, (text, _)) in rows.iter().enumerate() {
        let (steps, last) = text.rsplit_once(';').unwrap_or(("", text));
        let row = format!(
            "{}\n$result = {last}
            $at = getelementptr [{} x i64], ptr addrspace(1) %out, i32 %i, i32 {index}
            store T $result, ptr addrspace(1) $at, align 8\n",
            steps.replace(';', "\n"),
            rows.len()
        );
        ir += &row.replace('$', &format!("%row{index}."));
    }
    (ir + "ret void\n}").replace('T', type_name)
}

fn check<T: Number>(
    targets: impl Iterator<Item = Target>,
    type_name: &str,
    rows: &[Row<T>],
    inputs: &[T],
) {
    let bytes: Vec<u8> = inputs.iter().flat_map(|input| input.raw().to_le_bytes()).collect();
    for (target, is_uniform) in targets.flat_map(|target| [(target, false), (target, true)]) {
        let compiled = llvm::compile(target, &shader(type_name, rows, is_uniform), 7);
        let (program, launch) = compiled.unwrap_or_else(|error| panic!("{target}: {error}"));
        let mut world = World::default();
        world.memory.map(IN, &bytes);
        world.memory.map(OUT, &vec![0; 8 * SAMPLES * rows.len()]);
        for sample in 0..if is_uniform { SAMPLES as u32 } else { 1 } {
            let user_sgprs = [&[0, 0][..], &halves(OUT), &halves(IN), &[sample]].concat();
            let workgroup_size = [if is_uniform { 1 } else { SAMPLES }, 1, 1];
            let arguments = Arguments { workgroup_size, user_sgprs, ..Arguments::default() };
            run(&program, &launch, &arguments, &mut world)
                .unwrap_or_else(|error| panic!("{target}: {error}"));
        }
        let words = world.memory.words(OUT, 2 * SAMPLES * rows.len()).unwrap();
        let mut results =
            words.chunks(2).map(|pair| T::from_raw(u64::from(pair[1]) << 32 | u64::from(pair[0])));
        for sample in inputs.chunks(3) {
            for ((text, reference), got) in rows.iter().zip(&mut results) {
                let want = reference(sample[0], sample[1], sample[2]);
                assert!(
                    got.same(want),
                    "{target}, uniform: {is_uniform}: `{text}` of {sample:?} is {want:?}, not {got:?}"
                );
            }
        }
    }
}

/// Every pair of a few edge values, and then `ordinary` ones.
fn inputs<T: Number>(edges: [T; 5], ordinary: impl Fn(u64) -> T) -> Vec<T> {
    let pairs =
        (0..25).flat_map(|index| [edges[index / 5], edges[index % 5], edges[index * 2 / 3 % 5]]);
    let noise = noise(6 * SAMPLES);
    let rest = noise.chunks(2).map(|pair| ordinary(u64::from(pair[0]) << 32 | u64::from(pair[1])));
    pairs.chain(rest).take(3 * SAMPLES).collect()
}

macro_rules! integer_test {
    ($test:ident, $name:literal, $unsigned:ty, $signed:ty) => {
        #[test]
        fn $test() {
            const BITS: u32 = <$unsigned>::BITS;
            let rows: &[Row<$unsigned>] = &[
                ("add T %a, %b", |a, b, _| a.wrapping_add(b)),
                ("sub T %a, %b", |a, b, _| a.wrapping_sub(b)),
                ("$p = mul T %a, %b; add T $p, %c", |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
                ("$d = or T %b, 1; udiv T %a, $d", |a, b, _| a / (b | 1)),
                ("$h = lshr T %b, 3; $d = or T $h, 1; srem T %a, $d", |a, b, _| (a as $signed % (b >> 3 | 1) as $signed) as _),
                ("udiv T %a, 7", |a, _, _| a / 7),
                ("sdiv T %a, -11", |a, _, _| (a as $signed / -11) as _),
                ("$n = and T %b, 7; $s = shl T %a, $n; or T $s, %c", |a, b, c| a << (b & 7) | c),
                ("$n = and T %b, 7; ashr T %a, $n", |a, b, _| (a as $signed >> (b & 7)) as _),
                ("$s = lshr T %a, 2; and T $s, 31", |a, _, _| a >> 2 & 31),
                ("$s = shl T %a, 2; ashr T $s, 5", |a, _, _| ((a << 2) as $signed >> 5) as _),
                ("$s = shl T %a, 2; add T $s, %b", |a, b, _| (a << 2).wrapping_add(b)),
                ("$n = xor T %a, -1; $x = and T %a, %b; $y = and T $n, %c; or T $x, $y", |a, b, c| a & b | !a & c),
                ("$x = xor T %a, %b; xor T $x, %c", |a, b, c| a ^ b ^ c),
                ("$m = call T @llvm.smin(T %a, T %b); call T @llvm.smax(T $m, T %c)", |a, b, c| {
                    (a as $signed).min(b as _).max(c as _) as _
                }),
                ("$m = call T @llvm.umax(T %a, T %b); call T @llvm.umax(T $m, T %c)", |a, b, c| a.max(b).max(c)),
                ("$m = call T @llvm.smax(T %c, T -9); call T @llvm.smin(T $m, T 99)", |_, _, c| (c as $signed).clamp(-9, 99) as _),
                ("call T @llvm.uadd.sat(T %a, T %b)", |a, b, _| a.saturating_add(b)),
                ("call T @llvm.usub.sat(T %a, T %b)", |a, b, _| a.saturating_sub(b)),
                ("call T @llvm.sadd.sat(T %a, T %b)", |a, b, _| (a as $signed).saturating_add(b as _) as _),
                ("call T @llvm.abs(T %a, i1 false)", |a, _, _| (a as $signed).unsigned_abs()),
                ("call T @llvm.ctpop(T %a)", |a, _, _| a.count_ones() as _),
                ("call T @llvm.ctlz(T %a, i1 false)", |a, _, _| a.leading_zeros() as _),
                ("call T @llvm.cttz(T %a, i1 false)", |a, _, _| a.trailing_zeros() as _),
                ("call T @llvm.bitreverse(T %a)", |a, _, _| a.reverse_bits()),
                ("call T @llvm.fshr(T %a, T %a, T %b)", |a, b, _| a.rotate_right(b as u32 % BITS)),
                ("$t = icmp slt T %a, %b; select i1 $t, T %c, T 5", |a, b, c| if (a as $signed) < b as _ { c } else { 5 }),
                ("$t = icmp uge T %a, %b; $u = icmp ne T %b, %c; $v = xor i1 $t, $u; sext i1 $v to T", |a, b, c| {
                    if (a >= b) ^ (b != c) { !0 } else { 0 }
                }),
                ("$f = uitofp T %a to float; $h = fmul float $f, 0.25; fptoui float $h to T", |a, _, _| (a as f32 * 0.25) as _),
                ("$f = sitofp T %a to double; $h = fmul double $f, 0.25; fptosi double $h to T", |a, _, _| {
                    (a as $signed as f64 * 0.25) as $signed as _
                }),
            ];
            let edges = [0, 1, !0, !0 >> 1, 1 << (BITS - 1)];
            check(Target::ALL.into_iter(), $name, rows, &inputs(edges, Number::from_raw));
        }
    };
}
integer_test!(bytes, "i8", u8, i8);
integer_test!(shorts, "i16", u16, i16);
integer_test!(words, "i32", u32, i32);
integer_test!(long_words, "i64", u64, i64);

macro_rules! float_test {
    ($test:ident, $name:literal, $float:ty) => {
        #[test]
        fn $test() {
            let rows: &[Row<$float>] = &[
                ("fadd T %a, %b", |a, b, _| a + b),
                ("$m = call T @llvm.fabs(T %b); fsub T %a, $m", |a, b, _| a - b.abs()),
                ("$n = fneg T %a; fmul T $n, 1.5", |a, _, _| -a * 1.5),
                ("fdiv T %a, %b", |a, b, _| a / b),
                ("call T @llvm.fma(T %a, T %b, T %c)", |a, b, c| a.mul_add(b, c)),
                ("call T @llvm.fma(T %a, T 3.0, T %b)", |a, b, _| a.mul_add(3.0, b)),
                ("call T @llvm.sqrt(T %a)", |a, _, _| a.sqrt()),
                ("$m = call T @llvm.minnum(T %a, T %b); call T @llvm.maxnum(T $m, T %c)", |a, b, c| a.min(b).max(c)),
                ("$s = fmul T %a, %c; $m = call T @llvm.maxnum(T $s, T 0.5); call T @llvm.minnum(T $m, T 4.0)", |a, _, c| {
                    if (a * c).is_nan() { 0.5 } else { (a * c).clamp(0.5, 4.0) }
                }),
                ("call T @llvm.floor(T %a)", |a, _, _| a.floor()),
                ("call T @llvm.trunc(T %a)", |a, _, _| a.trunc()),
                ("call T @llvm.roundeven(T %a)", |a, _, _| a.round_ties_even()),
                ("call T @llvm.copysign(T %a, T %b)", |a, b, _| a.copysign(b)),
                ("call T @llvm.ldexp(T %a, i32 -3)", |a, _, _| a / 8.0),
                ("$t = fcmp olt T %a, %b; select i1 $t, T %c, T -2.0", |a, b, c| if a < b { c } else { -2.0 }),
                ("$t = fcmp ule T %a, %b; uitofp i1 $t to T", |a, b, _| if a > b { 0.0 } else { 1.0 }),
                ("$t = fcmp one T %a, %b; uitofp i1 $t to T", |a, b, _| (a != b && !a.is_nan() && !b.is_nan()).into()),
                ("$t = call i1 @llvm.is.fpclass(T %a, i32 138); uitofp i1 $t to T", |a, _, _| {
                    (a.is_nan() || (a.is_normal() && a < 0.0) || (a.is_subnormal() && a > 0.0)).into()
                }),
                ("$n = call i32 @llvm.fptosi.sat.i32(T %a); sitofp i32 $n to T", |a, _, _| a as i32 as _),
            ];
            let edges = [0.0, -2.5, <$float>::NAN, <$float>::INFINITY, <$float>::MIN_POSITIVE / 4.0];
            check(Target::ALL.into_iter(), $name, rows, &inputs(edges, |bits| bits as i32 as $float / 7e6));
        }
    };
}
float_test!(floats, "float", f32);
float_test!(doubles, "double", f64);

fn per_half(a: u32, b: u32, function: fn(u16, u16) -> u16) -> u32 {
    u32::from(function(a as u16, b as u16))
        | u32::from(function((a >> 16) as u16, (b >> 16) as u16)) << 16
}

/// Sums the products of bytes, each widened by `widen`.
fn dot(a: u32, b: u32, widen: fn(u8) -> i32) -> i32 {
    a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| widen(a) * widen(b)).sum()
}

#[test]
fn parts_of_words() {
    let rows: &[Row<u32>] = &[
        ("call T @llvm.bswap(T %a)", |a, _, _| a.swap_bytes()),
        ("$x = lshr T %a, 24; $y = and T %b, 65535; mul T $x, $y", |a, b, _| (a >> 24) * (b & 0xffff)),
        ("$x = lshr T %a, 8; $y = trunc T $x to i8; $z = sext i8 $y to T; add T $z, %b", |a, b, _| {
            b.wrapping_add((a >> 8) as i8 as u32)
        }),
        ("$x = lshr T %a, 16; $y = and T $x, 255; $f = uitofp T $y to float; bitcast float $f to T", |a, _, _| {
            f32::from((a >> 16) as u8).to_bits()
        }),
        (
            "$x = bitcast T %a to <2 x i16>; $y = bitcast T %b to <2 x i16>; $p = mul <2 x i16> $x, $y;
            $s = sub <2 x i16> $p, <i16 3, i16 3>; bitcast <2 x i16> $s to T",
            |a, b, _| per_half(a, b, |a, b| a.wrapping_mul(b).wrapping_sub(3)),
        ),
        (
            "$x = bitcast T %a to <2 x i16>; $y = bitcast T %b to <2 x i16>;
            $r = shufflevector <2 x i16> $y, <2 x i16> poison, <2 x i32> <i32 1, i32 0>;
            $m = call <2 x i16> @llvm.smax(<2 x i16> $x, <2 x i16> $r); $s = lshr <2 x i16> $m, <i16 2, i16 2>;
            bitcast <2 x i16> $s to T",
            |a, b, _| per_half(a, b.rotate_left(16), |a, b| (a as i16).max(b as i16) as u16 >> 2),
        ),
    ];
    let inputs = inputs([0, 1, !0, 0x7fff_8000, 0x80ff_007f], Number::from_raw);
    check(Target::ALL.into_iter(), "i32", rows, &inputs);

    let dots: &[Row<u32>] = &[
        ("call T @llvm.amdgcn.udot4(T %a, T %b, T %c, i1 true)", |a, b, c| {
            c.saturating_add(dot(a, b, i32::from) as u32)
        }),
        ("call T @llvm.amdgcn.sdot4(T %a, T %b, T %c, i1 false)", |a, b, c| {
            c.wrapping_add_signed(dot(a, b, |byte| (byte as i8).into()))
        }),
    ];
    check(targets_from(Generation::Gfx10), "i32", dots, &inputs);
}

/// The inputs are small multiples of a half, so that every result is exact at half precision.
#[test]
fn halves_and_pairs_of_halves() {
    macro_rules! row {
        ($body:literal) => {
            concat!(
                "$a = fptrunc T %a to half; $b = fptrunc T %b to half; $c = fptrunc T %c to half;
                $a0 = insertelement <2 x half> poison, half $a, i32 0; $ab = insertelement <2 x half> $a0, half $b, i32 1;
                $c0 = insertelement <2 x half> poison, half $c, i32 0; $ca = insertelement <2 x half> $c0, half $a, i32 1;",
                $body
            )
        };
    }
    let rows: &[Row<f32>] = &[
        (row!("$s = fsub half $a, $b; $m = fmul half $s, 0.5; fpext half $m to T"), |a, b, _| (a - b) * 0.5),
        (row!("$s = call half @llvm.fma(half $a, half $b, half $c); fpext half $s to T"), |a, b, c| a * b + c),
        (row!("$x = fpext half $a to T; call T @llvm.fma(T $x, T %b, T 7.0)"), |a, b, _| a * b + 7.0),
        (row!("$t = fcmp ogt half $a, $b; $s = select i1 $t, half $c, half 3.0; fpext half $s to T"), |a, b, c| {
            if a > b { c } else { 3.0 }
        }),
        (
            row!(
                "$n = fneg <2 x half> $ca; $p = call <2 x half> @llvm.fma(<2 x half> $ab, <2 x half> $n, <2 x half> splat (half 2.0));
                $w = fpext <2 x half> $p to <2 x T>; $x = extractelement <2 x T> $w, i32 0;
                $y = extractelement <2 x T> $w, i32 1; fsub T $x, $y"
            ),
            |a, b, c| (2.0 - a * c) - (2.0 - b * a),
        ),
        (
            "$p = call <2 x half> @llvm.amdgcn.cvt.pkrtz(T %a, T 2051.0); $w = fpext <2 x half> $p to <2 x T>;
            $x = extractelement <2 x T> $w, i32 0; $y = extractelement <2 x T> $w, i32 1; fadd T $x, $y",
            |a, _, _| a + 2050.0,
        ),
    ];
    let inputs = inputs([0.0, 1.0, -1.0, 0.5, 8.0], |bits| (bits % 33) as f32 / 2.0 - 8.0);
    check(Target::ALL.into_iter(), "float", rows, &inputs);
}

/// Results are rounded to 1/64, since LLVM's expansions and Rust's functions differ in their last bits.
#[test]
fn transcendentals() {
    macro_rules! row {
        ($call:literal, $reference:expr) => {
            (
                concat!(
                    "$x = call afn T ",
                    $call,
                    "; $y = fmul T $x, 64.0; call T @llvm.roundeven(T $y)"
                ),
                |a, _, _| ($reference(a) * 64.0).round_ties_even(),
            )
        };
    }
    let rows: &[Row<f32>] = &[
        row!("@llvm.sin(T %a)", f32::sin),
        row!("@llvm.cos(T %a)", f32::cos),
        row!("@llvm.exp2(T %a)", f32::exp2),
        row!("@llvm.log(T %a)", f32::ln),
        row!("@llvm.amdgcn.rsq(T %a)", |a: f32| a.sqrt().recip()),
        row!("@llvm.amdgcn.fract(T %a)", f32::fract),
    ];
    check(
        Target::ALL.into_iter(),
        "float",
        rows,
        &inputs([0.5, 1.0, 2.0, 3.0, 7.0], |bits| (bits % 64 + 1) as f32 / 8.0),
    );
}

/// For GPU-only operations the reference is LLVM's constant folder: each is run once on constants, which LLVM
/// works out itself, and once on the same numbers loaded from memory.
#[test]
fn gpu_operations_agree_with_llvms_constant_folder() {
    let directions = [
        [3.0, 1.0, -2.0],
        [-3.0, 1.0, 2.0],
        [1.0, 3.0, -2.0],
        [1.0, -3.0, 2.0],
        [2.0, -1.0, 3.0],
        [2.0, 2.0, -2.0],
    ];
    let floats = directions.map(|direction: [f32; 3]| direction.map(f32::to_bits));
    let words = [[0x8877_6655, 0x4433_22f1, 0x0c08_0407], [0x8877_6655, 0x4433_22f1, 0x0d0b_0a09]];
    let groups = [
        ("float", &["cubeid", "cubema", "cubesc", "cubetc", "fma.legacy"][..], &floats[..]),
        ("i32", &["perm"], &words),
    ];
    for (type_name, names, samples) in groups {
        for (name, sample) in
            names.iter().flat_map(|name| samples.iter().map(move |sample| (name, sample)))
        {
            let mut body = String::from("%loaded = load <3 x T>, ptr addrspace(1) %in, align 4\n");
            for (index, bits) in sample.iter().enumerate() {
                writeln!(body, "%v{index} = extractelement <3 x T> %loaded, i32 {index}").unwrap();
                writeln!(body, "%c{index} = bitcast i32 {bits} to T").unwrap();
            }
            for inputs in ["v", "c"] {
                writeln!(body, "%{inputs} = call T @llvm.amdgcn.{name}(T %{inputs}0, T %{inputs}1, T %{inputs}2)").unwrap();
                writeln!(body, "%{inputs}.bits = bitcast T %{inputs} to i32").unwrap();
            }
            body += "%result = xor i32 %v.bits, %c.bits";
            let target = Target::find("gfx1100", 32).unwrap();
            check_threads(target, 1, "", &body.replace('T', type_name), sample, |_| 0);
        }
    }
}
