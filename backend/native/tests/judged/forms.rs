//! What the emulator cannot tell apart, or has no model of, judged by its text beside `llc`'s.

use wavesmith_emulator::{Target, llvm};
use wavesmith_native::Native;

/// The instructions of our code, and those of `llc`'s.
fn listings(ir: &str, target: Target) -> [Vec<String>; 2] {
    let ours = crate::compile(&mut Native::default(), &crate::job(&crate::assemble(ir), target));
    [ours.unwrap().elf.to_vec(), llvm::llc(target, ir, "obj").unwrap()].map(|elf| {
        let text = llvm::disassemble(target, &elf).unwrap();
        wavesmith_checkers::waits::check(&text, target).unwrap();
        text.lines().filter_map(|line| Some(line.split_once("//")?.0.trim().to_owned())).collect()
    })
}

/// The instructions that start with one of `prefixes` are the same but for their registers.
#[track_caller]
fn assert_same(ir: &str, target: Target, prefixes: &[&str]) {
    let [ours, theirs] = listings(ir, target).map(|mut lines| {
        lines.retain(|line| prefixes.iter().any(|prefix| line.starts_with(prefix)));
        let is_register =
            |word: &&str| matches!(word.as_bytes(), [b's' | b'v', b'[' | b'0'..=b'9', ..]);
        let shorten = |line: &String| {
            line.split(' ').filter(|word| !is_register(word)).collect::<Vec<_>>().join(" ")
        };
        lines.iter().map(shorten).collect::<Vec<_>>()
    });
    assert!(!ours.is_empty());
    assert_eq!(ours, theirs);
}

#[test]
fn transform_feedback_uses_the_same_counters() {
    let registers = "define amdgpu_gs void @main(i32 inreg %id, i32 %size, ptr addrspace(1) %out) {
        %ticket = inttoptr i32 %id to ptr addrspace(2)
        call i32 @llvm.amdgcn.ds.ordered.add(ptr addrspace(2) %ticket, i32 0, i32 2, i32 0, i1 false, i32 u0x1000000, i1 false, i1 false)
        %before = call i32 @llvm.amdgcn.ds.add.gs.reg.rtn.i32(i32 %size, i32 4)
        call i32 @llvm.amdgcn.ds.sub.gs.reg.rtn.i32(i32 %before, i32 8)
        call i32 @llvm.amdgcn.ds.ordered.add(ptr addrspace(2) %ticket, i32 0, i32 2, i32 0, i1 false, i32 u0x2000003, i1 true, i1 true)
        ret void
    }";
    assert_same(registers, Target::find("gfx1100", 64).unwrap(), &["ds_", "s_mov_b32 m0"]);
    let memory = "define amdgpu_gs void @main(ptr addrspace(1) %counter, i64 %both) {
        %before = call i64 @llvm.amdgcn.global.atomic.ordered.add.b64(ptr addrspace(1) %counter, i64 %both)
        store i64 %before, ptr addrspace(1) %counter
        ret void
    }";
    assert_same(memory, Target::find("gfx1201", 64).unwrap(), &["global_atomic"]);
}

#[test]
fn gfx11_5_drops_its_priority_after_exports() {
    let ir = "define amdgpu_gs void @main(float %x, ptr addrspace(1) %out) {
        call void @llvm.amdgcn.exp.f32(i32 12, i32 1, float %x, float %x, float %x, float %x, i1 false, i1 false)
        call void @llvm.amdgcn.exp.f32(i32 13, i32 1, float %x, float %x, float %x, float %x, i1 true, i1 false)
        %leaves = fcmp olt float %x, 0.0
        br i1 %leaves, label %end, label %store
    store:
        store float %x, ptr addrspace(1) %out
        br label %end
    end:
        ret void
    }";
    let target = Target { gpu: "gfx1150", ..Target::find("gfx1100", 32).unwrap() };
    assert_same(ir, target, &["exp", "s_setprio", "s_waitcnt_expcnt", "s_nop"]);
}

#[test]
fn the_shuffle_for_dual_source_blending_runs_in_killed_lanes_too() {
    let ir = "define amdgpu_ps void @main(float %a, float %b) {
        %stays = fcmp olt float %a, %b
        call void @llvm.amdgcn.kill(i1 %stays)
        %product = fmul float %a, %b
        %first = bitcast float %product to i32
        %second = bitcast float %b to i32
        %swapped = call i32 @llvm.amdgcn.mov.dpp8.i32(i32 %first, i32 u0xde54c1)
        %lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
        %is_odd = trunc i32 %lane to i1
        %chosen = select i1 %is_odd, i32 %swapped, i32 %second
        %other = select i1 %is_odd, i32 %second, i32 %swapped
        %back = call i32 @llvm.amdgcn.mov.dpp8.i32(i32 %chosen, i32 u0xde54c1)
        call void @llvm.amdgcn.exp.i32(i32 21, i32 1, i32 %back, i32 0, i32 0, i32 0, i1 false, i1 false)
        call void @llvm.amdgcn.exp.i32(i32 22, i32 1, i32 %other, i32 0, i32 0, i32 0, i1 true, i1 true)
        ret void
    }";
    let [ours, _] = listings(ir, Target::find("gfx1100", 32).unwrap());
    let all_lanes = ours.iter().skip_while(|line| !line.starts_with("s_or_saveexec"));
    let all_lanes: Vec<_> = all_lanes.take_while(|line| !line.contains(" exec_lo,")).collect();
    let count = |name| all_lanes.iter().filter(|line| line.starts_with(name)).count();
    assert_eq!(
        ["v_mov_b32_dpp", "v_cndmask", "v_mbcnt", "v_mul"].map(count),
        [2, 2, 1, 0],
        "{ours:#?}"
    );
}
