//! Branches, loops, switches, calls and local arrays.

use wavesmith_core::WaveSize;

use crate::case::{compile, compute};

#[test]
fn lanes_leave_loops_at_different_times() {
    let body = "uint i = 0; while (i < u.z % 9) i++; put(i);
        uint sum = 0; bool seen = false;
        for (uint a = 0; a < u.w % 5 + 1; a++) {
            if ((u.x >> a & 1) != 0) continue;
            for (uint b = a; ; b++) { sum = sum * 3 + b; if (b > u.z % 7) break; seen = seen != (b == 2); }
            if (sum % 5 == 0) break;
        }
        put(sum); put(seen);
        uint x = u.x, y = u.y; do { uint t = x; x = y; y = t + 1; } while (++i < 6); put(x); put(y);
        [[unroll]] for (int k = 7; k >= 0; k -= 2) { if (k == s.z >> 29) break; sum += k; } put(sum);
        [[dont_unroll]] for (uint k = 0; k < 3 + gl_WorkGroupID.x; k++) { sum += inputs[k].u.z; if (sum < u.w / 4) return; }
        put(sum);";
    compute("", body).agrees();
}

#[test]
fn switches_fall_through_and_leave_loops() {
    let body = "for (uint round = 0; round < 2; round++) {
            uint r = 1, selector = round == 0 ? u.z % 9 : gl_WorkGroupID.x * 3;
            switch (selector) {
                case 0: r += 3;
                case 7: case 2: r *= 5; if (s.w < 0) break; r++;
                default: r ^= 64; break;
                case 3: if (s.x < 0) continue; r = 9;
                case 5: switch (u.w & 3) { case 1: r += 100; break; case 2: return; }
            }
            put(r);
        }
        switch (s.z >> 29) { case -4: put(1); case -1: put(2); break; case 3: put(3); }";
    compute("", body).agrees();
}

#[test]
fn calls_return_early_and_write_their_arguments() {
    let declarations = "struct Pair { vec2 v; uint list[3]; }; uint calls = 0;
        uint search(uint x) { calls++; for (uint i = 0; i < 8; i++) { if ((x >> i & 3) == 3) return i; } return 99; }
        Pair swap(inout Pair p, out float sum) { Pair old = p; p.v = p.v.yx; p.list[search(u.w) % 3]++; sum = p.v.x + p.v.y; return old; }
        void bump(inout uint x) { if (x % 2 == 0) { x /= 2; return; } x = x * 3 + search(x); }";
    let body = "Pair p = Pair(f.xy, uint[](u.x, u.y, u.z)); float sum; Pair q = swap(p, sum);
        bump(p.list[u.z % 3]); bump(q.list[1]); put(s.x < 0 && search(u.z) < 3 || search(u.y) == 0);
        put(p.v); put(q.v); put(sum); for (int i = 0; i < 3; i++) put(p.list[i] + 7 * q.list[i]); put(calls);";
    compute(declarations, body).agrees();
}

#[test]
fn local_arrays_of_any_size_take_any_index() {
    for size in [3, 16, 300] {
        let body = format!(
            "struct Item {{ vec3 v; uint16_t h; bool b; uint64_t w; }}; uint list[{size}]; Item items[{size} / 3][2];
            for (uint i = 0; i < {size}; i++) list[i] = u.x + i * u.y;
            for (uint i = 0; i < {size} / 3 * 2; i++) items[i / 2][i % 2] = Item(f.xyz * i, uint16_t(i), i % 3 == 0, pack64(u.zw) * i);
            list[u.z % {size}] = 5; list[gl_WorkGroupID.x] ^= 9; items[u.w % ({size} / 3)][1].v[u.z % 3] = 8;
            put(list[u.w % {size}]); put(list[1]); put(list[gl_WorkGroupID.x + 1]);
            Item item = items[u.z % ({size} / 3)][u.w & 1]; put(item.v); put(uint(item.h)); put(item.b); put64(item.w);"
        );
        compute("", &body).agrees();
    }
}

#[test]
fn constant_tables() {
    let numbers: Vec<_> =
        (0..100u32).map(|at| format!("{}u", at.wrapping_mul(2_654_435_761))).collect();
    let declarations = format!(
        "const uint LONG[100] = {{ {} }}; const vec2 SHORT[3] = {{ {{1, 2}}, {{3, 4}}, {{5, 6}} }};",
        numbers.join(", ")
    );
    let body = "put(LONG[u.z % 100]); put(LONG[gl_WorkGroupID.x + 7]); put(SHORT[u.w % 3]);
        uint copy[100] = LONG; copy[u.w % 100] = 1; put(copy[u.z % 100]);";
    compute(&declarations, body).agrees();
}

#[test]
fn more_live_values_than_registers() {
    let each = |line: &dyn Fn(usize) -> String| (0..90).map(line).collect::<String>();
    let body = format!(
        "{} for (uint round = 0; round < u.z % 3 + 1; round++) {{ {} }} {}",
        each(&|n| format!(
            "uvec4 a{n} = inputs[(id + {n}) % 128].u; uvec2 b{n} = inputs[gl_WorkGroupID.x + {n}].u.zw;\n"
        )),
        each(&|n| format!("a{n} = a{n} * b{n}.x + a{}.yzwx + b{n}.y;\n", (n + 1) % 90)),
        each(&|n| format!("put(a{n}.x ^ a{n}.y ^ a{n}.z ^ a{n}.w ^ b{n}.x);\n")),
    );
    compute("", &body).agrees();
}

#[test]
fn a_long_loop_is_not_copied_to_save_a_few_selects() {
    let case = |attribute: &str| {
        let body = format!(
            "uint list[12]; {attribute} for (int i = 0; i < 12; i++) {{ {} list[i] = u.x; }} put(list[u.w % 12]);",
            "u = u.yzwx * u.x ^ u >> 3;".repeat(8)
        );
        compute("", &body)
    };
    let [rolled, unrolled] = ["", "[[unroll]]"].map(|attribute| {
        compile(&case(attribute).pipeline, "gfx1100", WaveSize::Wave32).unwrap().stages[0]
            .instructions
    });
    assert!(4 * rolled < unrolled, "{rolled} against {unrolled}");
    case("").agrees();
}
