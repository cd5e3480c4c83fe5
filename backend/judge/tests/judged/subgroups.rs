//! Subgroup operations, against answers that are worked out here for any subgroup size.
//!
//! Lavapipe has subgroups of 8, so it judges these answers and not the compiler.

use wavesmith_judge::{Results, Scene};

use crate::case::{SLOTS, THREADS, compute, fragment, words};

/// What one lane sees. An inactive lane has no value.
struct Lanes<'a> {
    values: &'a [Option<u32>],
    lane: usize,
    thread: usize,
}

impl Lanes<'_> {
    fn of(&self, lanes: std::ops::Range<usize>) -> impl Iterator<Item = u32> {
        self.values[lanes].iter().flatten().copied()
    }

    fn all(&self) -> impl Iterator<Item = u32> {
        self.of(0..self.values.len())
    }

    fn cluster(&self, size: usize) -> impl Iterator<Item = u32> {
        self.of(self.lane / size * size..(self.lane / size + 1) * size)
    }

    fn at(&self, lane: usize) -> Option<u32> {
        *self.values.get(lane)?
    }

    /// Of the lanes whose value is odd.
    fn ballot(&self) -> u64 {
        (0..self.values.len()).map(|lane| u64::from(self.at(lane).unwrap_or(0) & 1) << lane).sum()
    }

    fn full(&self) -> u64 {
        u64::MAX >> (64 - self.values.len())
    }
}

/// An expression of `x`, and its answer where Vulkan defines one.
type Row = (String, Box<dyn Fn(&Lanes) -> Option<u32>>);

fn row(text: &str, answer: impl Fn(&Lanes) -> Option<u32> + 'static) -> Row {
    (text.into(), Box::new(answer))
}

fn fold(mask: u64) -> u32 {
    (mask as u32).wrapping_add(((mask >> 32) as u32).wrapping_mul(3))
}

fn judge(
    rows: &[Row],
    is_active: fn(u32) -> bool,
    scene: &Scene,
    size: usize,
    results: &Results,
) -> Result<(), String> {
    let inputs = words(&scene.buffers[scene.buffer_at(0)].bytes);
    let values: Vec<_> =
        inputs.chunks(8).map(|input| is_active(input[3]).then_some(input[2])).collect();
    let found = words(&results.buffers[scene.buffer_at(1)]);
    let faults = rows.iter().enumerate().filter_map(|(slot, (text, answer))| {
        (0..THREADS).filter(|&thread| values[thread].is_some()).find_map(|thread| {
            let lanes = Lanes {
                values: &values[thread / size * size..][..size],
                lane: thread % size,
                thread,
            };
            let (wanted, got) = (answer(&lanes)?, found[thread * SLOTS + slot]);
            (wanted != got)
                .then(|| format!("{text} is {got:#x} in thread {thread}, not {wanted:#x}"))
        })
    });
    let faults: Vec<_> = faults.collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
}

/// Once with every lane active, and once with a random three quarters.
fn check(rows: &[Row]) {
    let every: fn(u32) -> bool = |_| true;
    let conditions = [("true", every), ("(u.w & 3) != 0", |w| w & 3 != 0)];
    for (condition, is_active) in conditions {
        let puts: String = rows.iter().map(|row| format!("put(uint({}));\n", row.0)).collect();
        let case = compute(
            "uint fold(uvec4 mask) { return mask.x + 3 * mask.y + mask.z + mask.w; }
            uint fold(uint64_t wide) { return uint(wide) + 3 * uint(wide >> 32); }",
            &format!(
                "uint x = u.z, lane = gl_SubgroupInvocationID; bool odd = (x & 1) != 0;
                if ({condition}) {{ uvec4 odds = subgroupBallot(odd); {puts} }}"
            ),
        );
        // A shuffle may read an inactive lane. Its result is stored, but not judged.
        let case = case.set(|case| case.clears_memory = true);
        let scene = case.scene();
        judge(rows, is_active, &scene, 8, &case.on_lavapipe(&scene))
            .expect("lavapipe has other answers");
        case.on_every_gpu(&scene, |size, emulated| {
            judge(rows, is_active, &scene, size, &emulated.results)
        });
    }
}

#[test]
fn built_ins_votes_and_ballots() {
    let count = |mask: u64| Some(mask.count_ones());
    check(&[
        row("gl_SubgroupSize", |l| Some(l.values.len() as u32)),
        row("lane", |l| Some(l.lane as u32)),
        row("gl_NumSubgroups", |l| Some(64 / l.values.len() as u32)),
        row("gl_SubgroupID", |l| Some((l.thread % 64 / l.values.len()) as u32)),
        row("fold(gl_SubgroupEqMask)", |l| Some(fold(1 << l.lane))),
        row("fold(gl_SubgroupLtMask)", |l| Some(fold((1 << l.lane) - 1))),
        row("fold(gl_SubgroupLeMask)", |l| Some(fold(u64::MAX >> (63 - l.lane)))),
        row("fold(gl_SubgroupGeMask)", |l| Some(fold(u64::MAX << l.lane & l.full()))),
        row("fold(gl_SubgroupGtMask)", |l| Some(fold(u64::MAX << l.lane << 1 & l.full()))),
        row("subgroupElect()", |l| Some((l.of(0..l.lane).count() == 0).into())),
        row("subgroupAll(x > 0x6000000)", |l| Some(l.all().all(|x| x > 0x600_0000).into())),
        row("subgroupAny(x < 0x6000000)", |l| Some(l.all().any(|x| x < 0x600_0000).into())),
        row("subgroupAllEqual(x < 0x6000000)", |l| Some(l.all().all(|x| x >= 0x600_0000).into())),
        row("subgroupAllEqual(vec2(1, id / 32))", |l| Some((l.values.len() < 64).into())),
        row("fold(odds)", |l| Some(fold(l.ballot()))),
        row("subgroupBallotBitCount(subgroupBallot(true))", |l| Some(l.all().count() as u32)),
        row("subgroupBallotBitCount(uvec4(~0))", |l| Some(l.values.len() as u32)),
        row("subgroupInverseBallot(odds)", |l| Some(l.at(l.lane)? & 1)),
        row("subgroupBallotBitExtract(odds, lane ^ 5)", |l| {
            Some((l.ballot() >> (l.lane ^ 5)) as u32 & 1)
        }),
        row("subgroupBallotInclusiveBitCount(odds)", move |l| count(l.ballot() << (63 - l.lane))),
        row("subgroupBallotExclusiveBitCount(odds)", move |l| {
            count(l.ballot() << (63 - l.lane) << 1)
        }),
        row("subgroupBallotFindLSB(odds)", |l| {
            (l.ballot() != 0).then(|| l.ballot().trailing_zeros())
        }),
        row("subgroupBallotFindMSB(odds)", |l| l.ballot().checked_ilog2()),
    ]);
}

#[test]
fn broadcasts_and_shuffles() {
    check(&[
        row("subgroupBroadcastFirst(x)", |l| l.all().next()),
        row("subgroupBroadcastFirst(odd)", |l| Some(l.all().next()? & 1)),
        row("subgroupBroadcast(x, 5)", |l| l.at(5)),
        row("subgroupBroadcast(x, gl_SubgroupSize - 2)", |l| l.at(l.values.len() - 2)),
        row("subgroupShuffle(x, x % gl_SubgroupSize)", |l| {
            l.at(l.at(l.lane)? as usize % l.values.len())
        }),
        row("subgroupShuffle(odd, gl_SubgroupSize - 1 - lane)", |l| {
            Some(l.at(l.values.len() - 1 - l.lane)? & 1)
        }),
        row("fold(subgroupShuffle(uint64_t(x) << 9, lane ^ 3))", |l| {
            Some(fold(u64::from(l.at(l.lane ^ 3)?) << 9))
        }),
        row("subgroupShuffle(uint8_t(x), lane / 2)", |l| Some(l.at(l.lane / 2)? & 255)),
        row("subgroupShuffleXor(x, 1)", |l| l.at(l.lane ^ 1)),
        row("subgroupShuffleXor(x, 7)", |l| l.at(l.lane ^ 7)),
        row("subgroupShuffleXor(x, 8)", |l| l.at(l.lane ^ 8)),
        row("subgroupShuffleXor(x, 16)", |l| l.at(l.lane ^ 16)),
        row("subgroupShuffleXor(x, gl_SubgroupSize / 2)", |l| l.at(l.lane ^ (l.values.len() / 2))),
        row("subgroupShuffleXor(x, gl_SubgroupSize - 3)", |l| l.at(l.lane ^ (l.values.len() - 3))),
        row("subgroupShuffleUp(x, 3)", |l| l.at(l.lane.checked_sub(3)?)),
        row("subgroupShuffleDown(x, 1 + gl_WorkGroupID.x)", |l| l.at(l.lane + 1 + l.thread / 64)),
        row("subgroupQuadBroadcast(x, 2)", |l| l.at(l.lane & !3 | 2)),
        row("subgroupQuadBroadcast(x, gl_WorkGroupID.x)", |l| l.at(l.lane & !3 | (l.thread / 64))),
        row("subgroupQuadSwapHorizontal(x)", |l| l.at(l.lane ^ 1)),
        row("subgroupQuadSwapVertical(odd)", |l| Some(l.at(l.lane ^ 2)? & 1)),
        row("subgroupQuadSwapDiagonal(x)", |l| l.at(l.lane ^ 3)),
    ]);
}

/// The operation, its operand, what turns the result into a `uint`, and the same in Rust.
type Reduction =
    (&'static str, &'static str, &'static str, fn(&mut dyn Iterator<Item = u32>) -> u32);

fn check_reductions(reductions: &[Reduction]) {
    let rows = reductions.iter().flat_map(|&(name, operand, finish, reduce)| {
        let text =
            |form: &str, more: &str| format!("{finish}(subgroup{form}{name}({operand}{more}))");
        let cluster = |size: usize| {
            row(&text("Clustered", &format!(", {size}")), move |l| {
                Some(reduce(&mut l.cluster(size)))
            })
        };
        [
            row(&text("", ""), move |l| Some(reduce(&mut l.all()))),
            row(&text("Inclusive", ""), move |l| Some(reduce(&mut l.of(0..l.lane + 1)))),
            row(&text("Exclusive", ""), move |l| Some(reduce(&mut l.of(0..l.lane)))),
            cluster(2),
            cluster(8),
        ]
    });
    check(&rows.collect::<Vec<_>>());
}

#[test]
fn reductions_and_scans_of_32_bits() {
    check_reductions(&[
        ("Add", "x", "", |all| all.fold(0, u32::wrapping_add)),
        ("Add", "3u", "", |all| 3 * all.count() as u32),
        ("Mul", "x | 1", "", |all| all.fold(1, |product, x| product.wrapping_mul(x | 1))),
        ("Min", "x", "", |all| all.min().unwrap_or(u32::MAX)),
        ("Max", "x", "", |all| all.max().unwrap_or(0)),
        ("Min", "int(x)", "", |all| all.map(|x| x as i32).min().unwrap_or(i32::MAX) as u32),
        ("Max", "int(x)", "", |all| all.map(|x| x as i32).max().unwrap_or(i32::MIN) as u32),
        ("And", "~(1u << x % 32)", "", |all| all.fold(u32::MAX, |bits, x| bits & !(1 << (x % 32)))),
        ("Or", "1u << x % 32", "", |all| all.fold(0, |bits, x| bits | 1 << (x % 32))),
        ("Xor", "x", "", |all| all.fold(0, |bits, x| bits ^ x)),
        ("Add", "float(x & 255)", "", |all| all.map(|x| x & 255).sum()),
        ("Mul", "x % 4 == 0 ? 2.0 : 1.0", "", |all| 1 << all.filter(|x| x % 4 == 0).count()),
        ("Min", "float(x >> 9)", "floatBitsToUint", |all| {
            all.map(|x| (x >> 9) as f32).fold(f32::INFINITY, f32::min).to_bits()
        }),
        ("Max", "-1.0 - (x >> 9)", "floatBitsToUint", |all| {
            all.map(|x| -1.0 - (x >> 9) as f32).fold(f32::NEG_INFINITY, f32::max).to_bits()
        }),
    ]);
}

#[test]
fn reductions_and_scans_of_other_types() {
    check_reductions(&[
        ("And", "x % 16 != 0", "", |all| (all.filter(|x| x % 16 == 0).count() == 0).into()),
        ("Or", "x % 16 == 0", "", |all| (all.filter(|x| x % 16 == 0).count() != 0).into()),
        ("Xor", "odd", "", |all| all.fold(0, |bits, x| bits ^ x) & 1),
        ("Add", "uint8_t(x)", "", |all| all.fold(0, u32::wrapping_add) & 255),
        ("Min", "int8_t(x)", "int", |all| all.map(|x| x as i8).min().unwrap_or(i8::MAX) as u32),
        ("Max", "int16_t(x)", "int", |all| all.map(|x| x as i16).max().unwrap_or(i16::MIN) as u32),
        ("Min", "uint16_t(x)", "", |all| all.map(|x| x as u16).min().unwrap_or(u16::MAX).into()),
        ("Add", "uint64_t(x) << 8", "fold", |all| fold(all.map(|x| u64::from(x) << 8).sum())),
        ("Max", "int64_t(int(x)) << 8", "fold", |all| {
            fold(all.map(|x| i64::from(x as i32) << 8).max().unwrap_or(i64::MIN) as u64)
        }),
        ("Add", "float16_t(x & 15)", "", |all| all.map(|x| x & 15).sum()),
        ("Add", "double(x >> 6)", "", |all| all.map(|x| x >> 6).sum()),
    ]);
}

#[test]
fn a_loop_peels_off_one_value_at_a_time() {
    let body = "uint key = u.z % 5;
        for (;;) if (subgroupBroadcastFirst(key) == key) { put(subgroupMax(key) + 8 * subgroupMin(key)); break; }";
    compute("", body).agrees();
}

#[test]
fn quads_of_pixels_include_their_helpers() {
    let body = "o[0] = vec4(subgroupQuadSwapHorizontal(v.x), subgroupQuadSwapVertical(v.y),
        subgroupQuadSwapDiagonal(v.z), subgroupQuadBroadcast(v.w, 3));";
    fragment(1, "", body).agrees();
}
