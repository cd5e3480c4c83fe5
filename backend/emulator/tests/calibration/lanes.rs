//! Divergent control flow, and operations across lanes and waves.

use std::io::Write;

use wavesmith_emulator::{Arguments, Generation, Target, World};

use crate::{OUT, check_threads, execute, halves, targets_from};

#[test]
fn lanes_leave_a_loop_at_different_times() {
    let body = "
        %start = add i32 %lane, 1
        br label %loop
      loop:
        %n = phi i32 [ %start, %entry ], [ %next, %join ]
        %steps = phi i32 [ 0, %entry ], [ %more, %join ]
        %done = icmp eq i32 %n, 1
        br i1 %done, label %exit, label %step
      step:
        %is.odd = trunc i32 %n to i1
        br i1 %is.odd, label %odd, label %even
      odd:
        %factor = load volatile i32, ptr addrspace(1) %in
        %tripled = mul i32 %n, %factor
        %up = add i32 %tripled, 1
        br label %join
      even:
        %down = lshr i32 %n, 1
        br label %join
      join:
        %next = phi i32 [ %up, %odd ], [ %down, %even ]
        %more = add i32 %steps, 1
        br label %loop
      exit:
        %result = add i32 %steps, 0";
    let collatz = |&n: &u32| (n != 1).then_some(if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    for target in Target::ALL {
        check_threads(target, 100, "", body, &[3], |lane| {
            std::iter::successors(Some(lane + 1), collatz).count() as u32 - 1
        });
    }
}

#[test]
fn a_barrier_orders_lds_between_waves() {
    let body = r#"
        %mine = getelementptr i32, ptr addrspace(3) @shared, i32 %lane
        %square = mul i32 %lane, %lane
        store i32 %square, ptr addrspace(3) %mine
        fence syncscope("workgroup") release
        call void @llvm.amdgcn.s.barrier()
        fence syncscope("workgroup") acquire
        %mirror = sub i32 191, %lane
        %pair = and i32 %mirror, -2
        %first.at = getelementptr i32, ptr addrspace(3) @shared, i32 %pair
        %second.at = getelementptr i32, ptr addrspace(3) %first.at, i32 1
        %first = load i32, ptr addrspace(3) %first.at
        %second = load i32, ptr addrspace(3) %second.at
        %result = sub i32 %second, %first"#;
    for target in Target::ALL {
        let shared = "@shared = internal addrspace(3) global [192 x i32] poison, align 4";
        check_threads(target, 192, shared, body, &[0], |lane| 2 * ((191 - lane) & !1) + 1);
    }
}

#[test]
fn ballots_count_and_pick_lanes() {
    let body = "
        %third = urem i32 %lane, 3
        %vote = icmp eq i32 %third, 0
        %mask = call i64 @llvm.amdgcn.ballot.i64(i1 %vote)
        %words = bitcast i64 %mask to <2 x i32>
        %low = extractelement <2 x i32> %words, i32 0
        %high = extractelement <2 x i32> %words, i32 1
        %fifth = call i32 @llvm.amdgcn.readlane(i32 %lane, i32 5)
        %partial = call i32 @llvm.amdgcn.mbcnt.lo(i32 %low, i32 %fifth)
        %result = call i32 @llvm.amdgcn.mbcnt.hi(i32 %high, i32 %partial)";
    for target in Target::ALL {
        check_threads(target, 128, "", body, &[0], |lane| {
            let first = lane - lane % target.wave_size as u32;
            first + 5 + (first..lane).filter(|other| other % 3 == 0).count() as u32
        });
    }
}

#[test]
fn permutes_read_the_lanes_that_they_name() {
    let dpp = |control: u32, rows: u32, banks: u32, zero: bool| {
        format!("update.dpp(i32 99, i32 %lane, i32 {control}, i32 {rows}, i32 {banks}, i1 {zero})")
    };
    let rows = |name| {
        format!("{name}(i32 0, i32 %lane, i32 u0x89abcdef, i32 u0x01234567, i1 false, i1 false)")
    };
    type Source = fn(u32) -> u32;
    let permutes: [(Generation, String, Source); 13] =
        [
            (Generation::Gfx6, "ds.swizzle(i32 %lane, i32 u0x101f)".into(), |lane| lane ^ 4),
            (Generation::Gfx6, "ds.swizzle(i32 %lane, i32 u0x801b)".into(), |lane| lane ^ 3),
            (Generation::Gfx6, "ds.swizzle(i32 %lane, i32 u0x045d)".into(), |lane| (lane | 2) ^ 1),
            (Generation::Gfx9, "ds.bpermute(i32 %address, i32 %lane)".into(), |lane| lane ^ 21),
            (Generation::Gfx9, dpp(0xb1, 15, 15, false), |lane| lane ^ 1),
            (
                Generation::Gfx9,
                dpp(0x103, 15, 15, true),
                |lane| if lane % 16 < 13 { lane + 3 } else { 0 },
            ),
            (Generation::Gfx9, dpp(0x112, 15, 15, false), |lane| {
                if lane % 16 < 2 { 99 } else { lane - 2 }
            }),
            (Generation::Gfx9, dpp(0x121, 15, 15, false), |lane| {
                if lane % 16 == 0 { lane + 15 } else { lane - 1 }
            }),
            (
                Generation::Gfx9,
                dpp(0x140, 5, 3, false),
                |lane| if lane % 32 < 8 { lane ^ 15 } else { 99 },
            ),
            (Generation::Gfx10, dpp(0x155, 15, 15, false), |lane| lane / 16 * 16 + 5),
            (Generation::Gfx10, "mov.dpp8(i32 %lane, i32 342391)".into(), |lane| lane ^ 7),
            (Generation::Gfx10, rows("permlane16"), |lane| lane ^ 15),
            (Generation::Gfx10, rows("permlanex16"), |lane| lane ^ 31),
        ];
    for (generation, call, source) in permutes {
        let body = format!(
            "%other = xor i32 %lane, 21\n%address = shl i32 %other, 2\n%result = call i32 @llvm.amdgcn.{call}"
        );
        for target in targets_from(generation) {
            check_threads(target, 64, "", &body, &[0], source);
        }
    }
}

/// LLVM builds this prefix sum from DPP, permutes and inactive lanes, so it checks them against LLVM's own reading.
#[test]
fn a_wave_wide_scan_feeds_one_atomic() {
    let ir = "
        define amdgpu_cs void @main(ptr addrspace(1) inreg %counter, i32 %lane) {
          %before = atomicrmw add ptr addrspace(1) %counter, i32 %lane syncscope(\"agent\") monotonic
          %slots = getelementptr i32, ptr addrspace(1) %counter, i32 1
          %at = getelementptr i32, ptr addrspace(1) %slots, i32 %lane
          store i32 %before, ptr addrspace(1) %at
          ret void
        }";
    for target in targets_from(Generation::Gfx9) {
        let mut source = tempfile::NamedTempFile::new().unwrap();
        source.write_all(ir.as_bytes()).unwrap();
        let scan = std::process::Command::new("opt-22")
            .args([
                "-S",
                "-mtriple=amdgcn-mesa-mesa3d",
                "-passes=amdgpu-atomic-optimizer<strategy=dpp>",
            ])
            .args([
                format!("-mcpu={}", target.gpu),
                format!("-mattr=+wavefrontsize{}", target.wave_size),
            ])
            .arg(source.path())
            .output()
            .unwrap();
        let scan = String::from_utf8(scan.stdout).unwrap();
        assert!(scan.contains("update.dpp"), "{target}: {scan}");

        let mut world = World::default();
        world.memory.map_words(OUT, &[0; 51]);
        let arguments = Arguments {
            workgroup_size: [50, 1, 1],
            user_sgprs: halves(OUT).into(),
            ..Arguments::default()
        };
        execute(target, &scan, arguments, &mut world);
        let sums = [50].into_iter().chain(0..50).map(|count| (0..count).sum()).collect();
        assert_eq!(world.memory.words(OUT, 51), Some(sums), "{target}");
    }
}

#[test]
fn a_register_array_is_indexed_per_lane() {
    let body = "
        %array = load <32 x i32>, ptr addrspace(1) %in, align 4
        %write.index = and i32 %lane, 31
        %changed = insertelement <32 x i32> %array, i32 %lane, i32 %write.index
        %read.index = lshr i32 %lane, 1
        %result = extractelement <32 x i32> %changed, i32 %read.index";
    let input: Vec<u32> = (100..132).collect();
    for target in targets_from(Generation::Gfx10) {
        check_threads(target, 64, "", body, &input, |lane| {
            if lane % 32 == lane / 2 { lane } else { 100 + lane / 2 }
        });
    }
}
