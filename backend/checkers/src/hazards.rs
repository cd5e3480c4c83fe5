//! Looks for two of the sequences that gfx11 and gfx12 do not interlock, by searching back from each
//! instruction along every path.
//!
//! - `trans_use`: on gfx11, the vector ALU reads a transcendental's result too soon.
//! - `sgpr_read`: on gfx12, an ALU reads an SGPR that the scalar ALU wrote after the vector ALU read it.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::ControlFlow::{self, Break, Continue};

use wavesmith_emulator::{Generation, Target};

use crate::listing::{Line, Register, parse};

const TRANSCENDENTALS: [&str; 7] =
    ["v_rcp_", "v_rsq_", "v_sqrt_", "v_exp_", "v_log_", "v_sin_", "v_cos_"];
const VECTOR_MEMORY: [&str; 6] = ["buffer_", "tbuffer_", "global_", "flat_", "scratch_", "image_"];
const NOT_SCALAR_ALU: [&str; 4] = ["s_load_", "s_buffer_", "s_wait", "s_delay"];

impl Line<'_> {
    fn is_any(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.name.starts_with(prefix))
    }

    fn is_scalar_alu(&self) -> bool {
        self.is_any(&["s_"]) && !self.is_any(&NOT_SCALAR_ALU)
    }

    fn only_reads(&self) -> bool {
        self.is_any(&["s_cmp", "s_bitcmp", "v_cmpx"])
    }

    /// The second result of a carry or of a dual instruction is not a source.
    fn sources(&self) -> Vec<Register> {
        let second_half = self
            .text
            .split_once(" :: ")
            .and_then(|halves| Some(crate::listing::registers(halves.1.split(',').next()?)));
        let carry = self.text.split(',').nth(1).filter(|_| {
            self.name.starts_with("v_")
                && ["_co_", "64_", "div_scale"].iter().any(|part| self.name.contains(part))
        });
        let mut sources = self.others.clone();
        for result in second_half
            .into_iter()
            .flatten()
            .chain(carry.into_iter().flat_map(crate::listing::registers))
        {
            sources.iter().position(|&source| source == result).map(|at| sources.remove(at));
        }
        sources.extend(self.first.iter().filter(|_| self.only_reads()));
        sources
    }
}

struct Paths<'a> {
    lines: Vec<Line<'a>>,
    branches_to: HashMap<u64, Vec<usize>>,
}

impl Paths<'_> {
    /// Whether `step` breaks with true on any path that ends just before line `from`.
    fn any<State: Copy + Eq + Hash>(
        &self,
        from: usize,
        start: State,
        step: impl Fn(&Line<'_>, State) -> ControlFlow<bool, State>,
    ) -> bool {
        let (mut pending, mut seen) = (vec![(from, start)], HashSet::new());
        while let Some((index, state)) = pending.pop() {
            let before = index.checked_sub(1).filter(|&before| self.lines[before].falls_through());
            let branches = self.branches_to.get(&self.lines[index].address).into_iter().flatten();
            for earlier in branches.copied().chain(before) {
                match step(&self.lines[earlier], state) {
                    Break(true) => return true,
                    Continue(state) if seen.insert((earlier, state)) => {
                        pending.push((earlier, state))
                    }
                    _ => {}
                }
            }
        }
        false
    }

    fn has_trans_use(&self, index: usize, register: Register) -> bool {
        self.any(index, (0, 0), |line, (alu, transcendentals)| {
            let has_waited = line.text.contains("va_vdst(0)")
                || line.is_any(&VECTOR_MEMORY)
                || line.is_any(&["ds_", "exp"]);
            let is_transcendental = line.is_any(&TRANSCENDENTALS);
            if has_waited || alu > 5 || transcendentals > 1 {
                Break(false)
            } else if is_transcendental && line.first.contains(&register) {
                Break(true)
            } else {
                Continue((
                    alu + u8::from(line.is_any(&["v_"])),
                    transcendentals + u8::from(is_transcendental),
                ))
            }
        })
    }

    fn has_sgpr_read(&self, index: usize, register: Register) -> bool {
        self.any(index, false, |line, is_written| {
            if is_written {
                let reads_pair = line
                    .sources()
                    .iter()
                    .any(|source| (source.0, source.1 / 2) == (b's', register.1 / 2));
                return if line.is_any(&["v_"]) && reads_pair {
                    Break(true)
                } else {
                    Continue(true)
                };
            }
            let writes = line.first.contains(&register) && !line.only_reads();
            // Memory instructions wait for the scalar ALU by themselves.
            let has_waited = line.text.contains("sa_sdst(0)")
                || line.is_any(&VECTOR_MEMORY)
                || line.is_any(&["s_load_", "s_buffer_"]);
            if has_waited || writes && !line.is_scalar_alu() {
                Break(false)
            } else {
                Continue(writes)
            }
        })
    }
}

/// `disassembly` is the output of `llvm-objdump -d`.
pub fn check(disassembly: &str, target: Target) -> Result<(), String> {
    let mut paths = Paths {
        lines: disassembly.lines().filter_map(parse).collect(),
        branches_to: HashMap::new(),
    };
    for (index, line) in paths.lines.iter().enumerate() {
        line.destination()
            .into_iter()
            .for_each(|address| paths.branches_to.entry(address).or_default().push(index));
    }
    for (index, line) in paths
        .lines
        .iter()
        .enumerate()
        .filter(|(_, line)| line.is_any(&["v_"]) || line.is_scalar_alu())
    {
        for source in line.sources() {
            let hazard = match (target.generation, source.0) {
                (Generation::Gfx11, b'v') if paths.has_trans_use(index, source) => "trans_use",
                (Generation::Gfx12, b's') if paths.has_sgpr_read(index, source) => "sgpr_read",
                _ => continue,
            };
            return Err(format!("`{}` at {:#x} has the hazard {hazard}", line.text, line.address));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use wavesmith_emulator::llvm;

    use super::*;

    #[test]
    fn llvm_passes_and_fails_without_its_cures() {
        let root = "define amdgpu_ps float @main(float %x) {
            %root = call float @llvm.amdgcn.sqrt.f32(float %x)
            %sum = fadd float %root, %x
            ret float %sum
        }";
        let counting_loop = "define amdgpu_ps float @main(float %x, i32 inreg %count) {
            br label %loop
        loop:
            %left = phi i32 [%count, %0], [%fewer, %loop]
            %product = phi float [%x, %0], [%next, %loop]
            %factor = bitcast i32 %left to float
            %next = fmul float %product, %factor
            %fewer = sub i32 %left, 1
            %done = icmp eq i32 %fewer, 0
            br i1 %done, label %exit, label %loop
        exit:
            ret float %next
        }";
        for (gpu, ir, hazard) in
            [("gfx1100", root, "trans_use"), ("gfx1201", counting_loop, "sgpr_read")]
        {
            let target = Target::find(gpu, 32).unwrap();
            let text = llvm::disassemble(target, &llvm::llc(target, ir, "obj").unwrap()).unwrap();
            check(&text, target).unwrap();
            assert!(check(&text.replace("(0)", "(1)"), target).unwrap_err().ends_with(hazard));
        }
    }
}
