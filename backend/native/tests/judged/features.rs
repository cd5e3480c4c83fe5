//! What Mesa can emit but seldom does: each line of a file in `features/` against `llc`'s code.
//!
//! A line is an instruction whose result is stored, after the type of that result and a colon. A
//! line that starts with a list of GPUs in brackets, perhaps with `wave64`, is for those alone. `@.` stands for
//! `@llvm.amdgcn.`, `iW` for a lane mask's type, and `%r7` is the result of line 7. Where `llc` or the
//! emulator lacks something, `llc` gets what follows ` => ` in place of the line.

use std::fmt::Write;

use wavesmith_checkers::{Loaded, differential};
use wavesmith_emulator::Target;

const VALUES: &str = "
    %own = getelementptr [512 x i8], ptr addrspace(1) %base, i32 %lane
    %inputs = load <8 x i32>, ptr addrspace(1) %own
    %descriptor = load <4 x i32>, ptr addrspace(4) %table
    %image = load <8 x i32>, ptr addrspace(4) %table
    %a = extractelement <8 x i32> %inputs, i32 0
    %b = extractelement <8 x i32> %inputs, i32 1
    %c = extractelement <8 x i32> %inputs, i32 2
    %u = extractelement <8 x i32> %image, i32 5
    %small = and i32 %a, 31
    %at = shl i32 %lane, 4
    %x = bitcast i32 %a to float
    %y = bitcast i32 %b to float
    %z = bitcast i32 %c to float
    %w = bitcast i32 %u to float
    %p = icmp ult i32 %a, %b
    %h = fptrunc float %x to half
    %k = fptrunc float %y to half
    %hh = call <2 x half> @llvm.amdgcn.cvt.pkrtz(float %y, float %z)
    %ss = bitcast i32 %b to <2 x i16>
    %s = trunc i32 %a to i16
    %d = fpext float %x to double
    %e = fpext float %z to double
    %pair = shufflevector <8 x i32> %inputs, <8 x i32> %inputs, <2 x i32> <i32 3, i32 4>
    %l = bitcast <2 x i32> %pair to i64
    %four = bitcast <4 x i32> %descriptor to <4 x float>
    %lds = getelementptr i8, ptr addrspace(3) null, i32 %at
";

fn shader(lines: &str, target: Target, is_pixel: bool) -> String {
    let (convention, arguments) =
        if is_pixel { ("ps", "i32 inreg %mask, <2 x float> %ij") } else { ("cs", "i32 %id") };
    let mut text = format!(
        "define amdgpu_{convention} void @main(i32 inreg %seed, {arguments}) #0 {{
         %half = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
         %lane = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %half)
         %base = inttoptr i64 u0x100000000 to ptr addrspace(1)
         %table = inttoptr i64 u0x200000000 to ptr addrspace(4){VALUES}"
    );
    for (number, line) in (1..).zip(lines.lines()) {
        let (gpus, line) = line
            .strip_prefix('[')
            .and_then(|rest| rest.split_once("] "))
            .unwrap_or((target.gpu, line));
        let line =
            line.replace("@.", "@llvm.amdgcn.").replace("iW", &format!("i{}", target.wave_size));
        match line.split_once(": ") {
            _ if !gpus.contains(target.gpu)
                || gpus.contains("wave64") && target.wave_size != 64 =>
            {
                Ok(())
            }
            Some((ty, instruction)) => writeln!(
                text,
                "%r{number} = {}\n%to{number} = getelementptr i8, ptr addrspace(1) %own, i32 {}\n\
                 store {ty} %r{number}, ptr addrspace(1) %to{number}",
                instruction
                    .strip_prefix('@')
                    .map_or(instruction.into(), |call| format!("call {ty} @{call}")),
                number << 16
            ),
            None => writeln!(text, "{line}"),
        }
        .unwrap();
    }
    text + "ret void\n}\nattributes #0 = { \"denormal-fp-math-f32\"=\"preserve-sign\" }\n"
}

fn judge(lines: &str, is_pixel: bool) {
    let failures = crate::targets().filter_map(|target| {
        let [ours, theirs] = [0, 1].map(|side| {
            let own = lines.lines().map(|line| line.split(" => ").take(side + 1).last().unwrap());
            shader(&own.collect::<Vec<_>>().join("\n"), target, is_pixel)
        });
        match crate::judge_against_llc([&ours, &theirs], target) {
            Ok(agreement) if agreement.worlds > 0 => None,
            Ok(_) => Some(format!("{target}: LLVM's code faults in every world")),
            Err(error) => Some(format!("{target}: {error}")),
        }
    });
    assert_eq!(failures.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn arithmetic() {
    judge(include_str!("features/arithmetic.txt"), false);
}

#[test]
fn lanes() {
    judge(include_str!("features/lanes.txt"), false);
}

#[test]
fn memory() {
    judge(include_str!("features/memory.txt"), false);
}

#[test]
fn rarities() {
    judge(include_str!("features/rarities.txt"), false);
}

#[test]
fn copies() {
    judge(include_str!("features/copies.txt"), false);
}

#[test]
fn sparse_loads() {
    judge(include_str!("features/sparse.txt"), false);
}

#[test]
fn interpolation_of_halves() {
    judge(include_str!("features/halves.txt"), true);
}

#[test]
fn pixels() {
    judge(include_str!("features/pixels.txt"), true);
}

#[test]
fn a_parameter_outlives_the_arm_that_does_not_use_it() {
    judge(include_str!("features/parameters.txt"), true);
}

#[test]
fn the_comparison_notices_a_changed_instruction() {
    let target = Target::find("gfx1030", 32).unwrap();
    let [ir, changed] =
        ["i32: add i32 %a, %b", "i32: or i32 %a, %b"].map(|line| shader(line, target, false));
    let [right, wrong] = [&ir, &changed].map(|ir| Loaded::from_llc(target, ir).unwrap());
    assert!(differential::compare(&ir, &right, &wrong).is_err_and(|error| error.contains("Store")));
}
