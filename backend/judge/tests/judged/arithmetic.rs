//! Integers and floats of every width, on values that differ by lane and on values that do not.

use crate::case::{Case, compute, without_16_bits};

/// Runs the body on each lane's inputs, and on one input for the whole workgroup, which takes the scalar unit.
fn divergent_and_uniform(declarations: &str, body: &str, adjust: impl Fn(Case) -> Case) {
    adjust(compute(declarations, body)).agrees();
    let uniform =
        "Input same = inputs[gl_WorkGroupID.x * 45 + 26]; u = same.u; s = ivec4(u); f = same.f;";
    adjust(compute(declarations, &format!("{uniform}\n{body}"))).agrees();
}

fn check(body: &str) {
    divergent_and_uniform("", body, |case| case);
}

#[test]
fn integers_of_32_bits() {
    check(
        "put(u.x + u.y); put(u.x - u.y); put(u.x * u.y); put(-s.x); put(~u.x); put(u.x & u.y | u.z ^ u.w);
        put(u.x << (u.y & 31)); put(u.x >> (u.y & 31)); put(s.x >> (u.y & 31));
        put(lessThan(u.xz, u.yw)); put(lessThanEqual(s.xz, s.yw)); put(u.x == u.y); put(s.x > s.y); put(u.x >= u.y);
        put(min(u.x, u.y)); put(max(u.x, u.y)); put(min(s.x, s.y)); put(max(s.x, s.y)); put(abs(s.x)); put(sign(s.x));
        put(clamp(u.x, 77u, 1u << 30)); put(clamp(s.x, -77, 1 << 30)); put(mix(u.xy, u.zw, lessThan(s.xy, ivec2(0))));
        uint high, low; int signed_high, signed_low;
        put(uaddCarry(u.x, u.y, high)); put(high); put(usubBorrow(u.x, u.y, high)); put(high);
        umulExtended(u.x, u.y, high, low); put(high); put(low);
        imulExtended(s.x, s.y, signed_high, signed_low); put(signed_high); put(signed_low);
        put(any(lessThan(s, ivec4(0)))); put(all(lessThan(s.xy, ivec2(0)))); put((s.x < 0) != (s.y < 0));
        put((u.x & 0xffffff) * (u.y & 0xffffff)); put(u.x * 8 + u.y); put(u.x * 0xfffffff0u);",
    );
}

#[test]
fn division() {
    check(
        "uint d = max(u.y >> (u.z & 31), 1u); int e = s.y >> (u.z & 31); e = e == 0 || e == -1 ? 5 : e;
        put(u.x / d); put(u.x % d); put(s.x / e); put(s.x % e);
        put(u.xxxx / uvec4(1, 3, 7, 16)); put(u.xxxx % uvec4(10, 641, 0x80000001u, 64));
        put(s.xxxx / ivec4(2, -3, 7, -16)); put(s.xxxx % ivec4(8, -3, 7, -16));",
    );
}

#[test]
fn bit_fields() {
    check(
        "int offset = int(u.z % 33), count = int(u.w % uint(33 - offset));
        put(bitfieldExtract(u.x, offset, count)); put(bitfieldExtract(s.x, offset, count));
        put(bitfieldInsert(u.x, u.y, offset, count));
        count = int(u.w & 32); put(bitfieldExtract(u.x, 0, count)); put(bitfieldExtract(s.x, 0, count));
        put(bitfieldInsert(u.x, u.y, 0, count)); put(bitfieldExtract(s.x, 0, 32)); put(bitfieldInsert(u.x, u.y, 5, 9));
        put(bitfieldExtract(s.x, 8, 8)); put(bitfieldExtract(u.x, 7, 0));
        put(bitfieldReverse(u.x)); put(bitCount(u.x)); put(findLSB(u.x)); put(findMSB(u.x)); put(findMSB(s.x));",
    );
}

#[test]
fn integers_of_8_and_16_bits() {
    for bits in [8, 16] {
        check(&format!(
            "uint{bits}_t a = uint{bits}_t(u.x), b = uint{bits}_t(u.y), n = uint{bits}_t(u.z % {bits});
            int{bits}_t c = int{bits}_t(u.x), d = int{bits}_t(u.y);
            put(uint(a + b)); put(uint(a - b)); put(uint(a * b)); put(int(c * d)); put(int(-c)); put(uint(~a));
            put(uint(a << n)); put(uint(a >> n)); put(int(c >> n)); put(uint((a + b) >> n)); put(int((c - d) >> n));
            put(a + b < a); put(c + d < c); put(a * b == b); put(c >= d); put(int(abs(c))); put(int(sign(c + d)));
            put(uint(min(a + b, b))); put(int(max(c + d, d))); put(float(a + b)); put(float(c + d));
            b |= uint{bits}_t(1); d = d & int{bits}_t(-4) | int{bits}_t(2);
            put(uint((a + a) / b)); put(uint((a + a) % b)); put(int((c + c) / d)); put(int((c + c) % d));
            put(uint(a / uint{bits}_t(7))); put(int(c / int{bits}_t(-7)));
            put(int(int{bits}_t(f.x * 60))); put(uint(uint{bits}_t(abs(f.x) * 120))); put64(int64_t(c + d)); put64(a + b);
            put(pack32(unpack{bits}(u.x) + unpack{bits}(u.y))); put(pack32(unpack{bits}(s.x) * unpack{bits}(s.y)));
            put(pack32(min(unpack{bits}(s.x), unpack{bits}(s.y))));"
        ));
    }
}

#[test]
fn integers_of_64_bits() {
    check(
        "uint64_t a = pack64(u.zx), b = pack64(u.wy); int64_t c = int64_t(a), d = int64_t(b); uint n = u.z & 63;
        put64(a + b); put64(a - b); put64(a * b); put64(-c); put64(~a ^ b & a); put64(abs(c)); put64(sign(c));
        put64(a << n); put64(a >> n); put64(c >> n); put64(a << 32); put64(c >> 40); put64(uint64_t(u.x) * u.y);
        put(a < b); put(c < d); put(a == b); put(c >= d); put64(min(a, b)); put64(max(c, d)); put64(int64_t(s.x));
        b = (b >> n) | 1; d = (d >> n) & -4l | 2l;
        put64(a / b); put64(a % b); put64(c / d); put64(c % d); put64(a / 10ul); put64(c / -7l); put64(a % 4096ul);
        put(float(a)); put(float(c >> n)); put64(int64_t(f.x * 1e15)); put64(uint64_t(abs(f.x) * 4e18)); put64(int64_t(f.y * 9));
        put(unpackDouble2x32(double(c))); put(unpackDouble2x32(double(a))); put64(int64_t(double(f.x) * 1e17lf));",
    );
}

#[test]
fn floats_of_32_bits() {
    check(
        "put(f.x + f.y); put(f.x - f.y); put(-f.x * f.y); put(f.x / f.y); put(mod(f.x, 0.3 + abs(f.y))); put(dot(f, f.yzwx));
        put(int(f.x * 1000)); put(uint(abs(f.x) * 2e9)); put(float(u.x)); put(float(s.x));
        float wild = uintBitsToFloat(u.x | (u.z & 1) * 0x7f800000u);
        put(isnan(wild)); put(isinf(wild)); put(lessThan(f.xz, f.yw)); put(f.x == f.y); put(f.x >= f.z);
        precise float unfused = f.x * f.y + f.z; put(floatBitsToUint(unfused));
        put(f[u.z & 3]); vec4 changed = f; changed[u.w & 3] = 7; put(changed);",
    );
}

#[test]
fn unordered_comparisons_and_remainders() {
    let opcodes = (180..192)
        .map(|op| format!("spirv_instruction(id = {op}) bool op{op}(float a, float b);\n"));
    let calls: String =
        (180..192).map(|op| format!("put(op{op}(a, b)); put(!op{op}(a, 1.0));")).collect();
    let declarations = opcodes.collect::<String>()
        + "spirv_instruction(id = 138) int srem(int a, int b);
        spirv_instruction(id = 140) float frem(float a, float b);
        spirv_instruction(id = 116) float quantize(float a);
        spirv_instruction(set = \"GLSL.std.450\", id = 79) float nmin(float a, float b);
        spirv_instruction(set = \"GLSL.std.450\", id = 80) float nmax(float a, float b);
        spirv_instruction(set = \"GLSL.std.450\", id = 81) float nclamp(float a, float b, float c);
        spirv_execution_mode(capabilities = [4466], 4461, 32);";
    let body = format!(
        "float a = (u.z & 3) == 0 ? uintBitsToFloat(u.w | 0x7fc00000u) : round(f.x), b = round(f.y); {calls}
        put(nmin(a, b)); put(nmax(b, a)); put(nclamp(a, -0.5, 0.5)); put(srem(s.x, s.y & -4 | 2));
        put(frem(f.x, 0.3 + abs(f.y))); put(quantize(f.x) / 16); put(quantize(f.x * 1e-6) == 0); put(isinf(quantize(f.x * 1e9)));"
    );
    divergent_and_uniform(&declarations, &body, |case| case);
}

#[test]
fn floats_of_16_bits() {
    let body = "f16vec4 h = f16vec4(round(f * 64) / 64); f16vec2 p = abs(h.xy) + 0.5hf;
        put(vec2(h.xy + h.zw)); put(vec3(h.xyz * h.yzw)); put(vec2(h.zw / p)); put(vec2(fma(h.xy, h.zw, h.yx)));
        put(float(dot(h, h) / 4.0hf)); put(vec2(min(h.xy, -h.zw))); put(float(clamp(h.x, 0.0hf, 1.0hf))); put(lessThan(h.xy, h.zw));
        put(vec2(floor(h.xy))); put(float(fract(h.x))); put(float(roundEven(h.y))); put(float(sign(h.z))); put(float(trunc(h.w)));
        put(float(ldexp(h.x, s.z >> 30))); int e; put(float(frexp(p.x, e))); put(e);
        put(float(mix(h.x, h.y, fract(h.z)))); put(int(h.x * 8.0hf)); put(int(int16_t(h.y))); put(float(float16_t(s.x >> 22)));
        put(packFloat2x16(h.yx)); put(packFloat2x16(f16vec2(f.xy))); put(float(h.x) * f.y + float(h.z)); put(float(double(h.x)));
        put(isinf(float16_t(f.x * 1e5)));";
    divergent_and_uniform("spirv_execution_mode(capabilities = [4467], 4462, 16);", body, |case| {
        case.within(1e-2)
    });
    let body = "f16vec4 h = f16vec4(round(f * 64) / 64); f16vec2 p = f16vec2(abs(h.xy) + 0.5hf);
        put(vec2(sqrt(p))); put(vec2(inversesqrt(p))); put(vec2(exp(h.xy))); put(vec2(log2(p))); put(vec2(sin(h.xy)));
        put(vec2(cos(h.xy))); put(vec2(tanh(h.xy))); put(vec2(atan(h.zw, p))); put(vec2(pow(p, h.zw))); put(vec2(normalize(p)));
        put(vec2(asin(h.xy / 2.0hf))); put(vec2(sinh(h.xy))); put(vec2(smoothstep(-p, p, h.zw)));";
    compute("", body).within(1e-2).agrees_with(&compute("", &without_16_bits(body)));
}

#[test]
fn floats_of_64_bits() {
    let declarations = "layout(binding = 3) buffer Doubles { double doubles[128][32]; };
        uint count = 0; void put(double x) { doubles[id][count++] = x; }";
    let body = "dvec4 d = dvec4(f) * 1.000000123456789lf; double p = abs(d.w) + 0.1lf;
        put(d.x + d.y); put(d.x * d.y); put(fma(d.x, d.y, -d.z)); put(dot(d, d)); put(min(d.x, d.y)); put(max(d.x, 0.25lf));
        put(floor(d.x)); put(ceil(d.x)); put(trunc(d.x)); put(roundEven(d.x * 4)); put(fract(d.x)); put(sign(d.x)); put(step(d.x, d.y));
        put(clamp(d.x, -0.5lf, 1.0lf)); put(mix(d.x, d.y, d.z)); put(ldexp(d.x, s.z >> 28)); put(double(s.x)); put(double(u.x));
        int e; put(frexp(d.x, e)); put(e); double whole; put(modf(d.x * 3, whole)); put(whole);
        put(lessThan(d.xy, d.zw)); put(int(d.x * 1e9lf)); put(uint(p * 1e9lf)); put(isnan(d.x)); put(unpackDouble2x32(-abs(d.x)));
        put(floatBitsToUint(float(d.x))); put(packDouble2x32(uvec2(u.x, u.y & 0xfffff | 0x3ff00000)));";
    divergent_and_uniform(declarations, body, |case| case.within(1e-14));
    // Vulkan asks no more of these than of single precision.
    check("dvec3 d = dvec3(f); double p = abs(d.z) + 0.1lf;
        put(vec4(d.x / p, sqrt(p), inversesqrt(p), length(d))); put(vec3(normalize(d))); put(float(mod(d.x, p)));");
}

#[test]
fn matrices_and_geometry() {
    check(
        "mat4 m = mat4(3) + outerProduct(f, f.wzxy) / 4; mat3 n = mat3(m); mat2x3 wide = mat2x3(f.xyz, f.wzy);
        put(m * f); put(f * m); put((m * transpose(m))[2]); put((wide * mat3x2(m))[1]); put((n * f.w)[u.z % 3]);
        put(determinant(m)); put(determinant(n)); put(determinant(mat2(m))); put(matrixCompMult(n, n)[0]);
        for (int i = 0; i < 4; i++) put(inverse(m)[i]);
        for (int i = 0; i < 3; i++) put(inverse(n)[i]);
        put(vec4(inverse(mat2(m))));
        vec3 normal = normalize(f.yzw);
        put(normal); put(normalize(f.x)); put(length(f)); put(length(f.x)); put(distance(f.xy, f.zw)); put(cross(f.xyz, f.wzx));
        put(faceforward(f.xyz, f.zxw, normal)); put(reflect(f.xyz, normal)); put(refract(normalize(f.xwz), normal, abs(f.x)));",
    );
}

#[test]
fn packing() {
    check(
        "vec4 exact = round(f * 200) / 256 + 0.0001;
        put(packUnorm4x8(exact)); put(packSnorm4x8(exact)); put(packUnorm2x16(exact.xy)); put(packSnorm2x16(exact.xy));
        put(packHalf2x16(round(f.xy * 256) / 256)); put(unpackHalf2x16(u.x & 0xbfffbfffu));
        put(unpackUnorm4x8(u.x)); put(unpackSnorm4x8(u.x)); put(unpackUnorm2x16(u.x)); put(unpackSnorm2x16(u.x));",
    );
}

#[test]
fn integer_dot_products() {
    let (mut declarations, mut body) = (String::new(), String::new());
    let forms = [
        ("int", "int", "s.x, s.y", ", spirv_literal int format", ", 0"),
        ("i8vec4", "i8vec4", "unpack8(s.x), unpack8(s.y)", "", ""),
        ("i16vec2", "i16vec2", "unpack16(s.x) >> 1, unpack16(s.y) >> 1", "", ""),
        ("ivec3", "ivec3", "s.xyz >> 18, s.yzw >> 18", "", ""),
    ];
    for (form, (a, b, values, parameter, format)) in forms.into_iter().enumerate() {
        for op in 4450..4456 {
            let unsigned =
                |name: &str| if name == "int" { "uint".into() } else { name.replacen('i', "u", 1) };
            let (a, result) = if op % 3 == 2 { (unsigned(a), "uint") } else { (a.into(), "int") };
            let b = if op % 3 == 1 { b.into() } else { unsigned(b) };
            let (first, second) = values.split_once(", ").unwrap();
            let (sum, addend) = match op {
                // An unsigned reading of the wider forms overflows, which only the plain sum allows.
                4454 | 4455 if form >= 2 => continue,
                4453.. => (
                    format!(", {result} sum"),
                    format!(", {result}(u.z ^ (u.z >> 10 & 1) * (u.z ^ u.y))"),
                ),
                _ => Default::default(),
            };
            declarations += &format!(
                "spirv_instruction(extensions = [\"SPV_KHR_integer_dot_product\"], capabilities = [6016, 6017, 6018, 6019], id = {op})
                {result} dot{form}_{op}({a} a, {b} b{sum}{parameter});\n"
            );
            body += &format!("put(dot{form}_{op}({a}({first}), {b}({second}){addend}{format}));\n");
        }
    }
    check_with(&declarations, &body);
}

fn check_with(declarations: &str, body: &str) {
    divergent_and_uniform(declarations, body, |case| case);
}

#[test]
fn specialisation_constants() {
    let declarations =
        "layout(constant_id = 0) const uint A = 1; layout(constant_id = 1) const bool B = false;
        layout(constant_id = 2) const float C = 1; layout(constant_id = 3) const int64_t D = 1;
        layout(constant_id = 4) const int16_t E = 1s; layout(constant_id = 9) const int KEPT = -6;
        const uint SIZE = A * 2 + 1; const ivec2 PAIR = ivec2(KEPT / 4, B ? KEPT >> 1 : 3).yx;";
    let body = "uint list[SIZE]; for (uint i = 0; i < SIZE; i++) list[i] = u.x * i;
        put(list[u.y % SIZE]); put(PAIR + s.xy); put(f.x * C); put64(D + s.x); put(int(E)); if (B) put(A << 3);";
    let values =
        vec![(0, 5), (1, 1), (2, 2.5f32.to_bits().into()), (3, 0x1234_5678_9abc), (4, 0xfff0)];
    compute(declarations, body)
        .set(|case| case.pipeline.shaders[0].specialization = values)
        .agrees();
}
