//! Refuses what a stage cannot do on its GPU, where LLVM would emit nonsense or dump its internals.
//!
//! Runs after inlining, so that each instruction is seen in the stage that runs it.

use std::collections::HashSet;

use wavesmith_core::{Error, Generation, Gpu, StageKind};

use super::entry_points::stage_of;
use super::{any_constant_in, space};
use crate::ffi::{Machine, Module, Opcode, Value};
use crate::target::Triple;

/// What only a kernel's launch provides. A shader gets such things as arguments, and LLVM gives it
/// 0 or an undefined value for these.
const KERNEL_INPUTS: [&str; 6] = [
    "workitem.id.",
    "dispatch.",
    "queue.ptr",
    "kernarg.segment.ptr",
    "implicitarg.ptr",
    WORKGROUP_ID,
];
const WORKGROUP_ID: &str = "workgroup.id.";

/// The export target of the first vertex attribute.
const FIRST_PARAMETER: i64 = 32;

/// The feature that an intrinsic needs, where LLVM does not check: it crashes, hangs, or encodes
/// another instruction. The first prefix that fits decides.
const NEEDS: [(&str, &str); 14] = [
    ("interp.inreg.", "gfx11-insts"),
    ("lds.param.load", "gfx11-insts"),
    ("lds.direct.load", "gfx11-insts"),
    ("ds.bvh.stack.push8", "gfx12-insts"),
    ("ds.bvh.stack.", "gfx11-insts"),
    ("image.msaa.load.x.", "gfx10_a-encoding"),
    ("image.msaa.load.", "gfx11-insts"),
    ("image.bvh.intersect", "gfx10_a-encoding"),
    ("image.", "image-insts"),
    ("fdot2.f32.bf16", "dot12-insts"),
    ("fdot2.f16.f16", "dot9-insts"),
    ("fdot2.bf16.bf16", "dot9-insts"),
    ("fdot2c.", "dot13-insts"),
    ("fdot2", "dot10-insts"),
];

struct Abilities {
    flat: bool,
    gds: bool,
    flat_to_lds: bool,
    flat_to_private: bool,
    kernel_inputs: bool,
    workgroup_id: bool,
    parameter_exports: bool,
}

pub fn check_capabilities(
    module: &Module<'_>,
    triple: Triple,
    machine: &Machine,
    gpu: Gpu,
) -> Result<(), Error> {
    let has = |feature| machine.has_feature(feature) == Some(true);
    for intrinsic in module.functions().filter(|function| function.is_used()) {
        let full_name = intrinsic.name();
        let Some(name) = full_name.strip_prefix("llvm.amdgcn.") else { continue };
        let needs = NEEDS.iter().find(|(prefix, _)| name.starts_with(prefix));
        if is_missing_from(gpu.generation(), name)
            || needs.is_some_and(|(_, feature)| !has(feature))
        {
            return Err(Error::unsupported(format!("{gpu} has no instruction for `{full_name}`")));
        }
    }
    for function in module.functions() {
        let Some(stage) = stage_of(function) else { continue };
        let is_kernel = stage == StageKind::Kernel;
        let has_kernel_abi = is_kernel && matches!(triple, Triple::Hsa | Triple::Mesa);
        let can = Abilities {
            flat: has("flat-address-space"),
            gds: has("gds"),
            flat_to_lds: has_kernel_abi || has("aperture-regs"),
            flat_to_private: has_kernel_abi || has("architected-flat-scratch"),
            parameter_exports: !has("gfx11-insts"),
            kernel_inputs: is_kernel,
            workgroup_id: is_kernel || stage == StageKind::Cs && has("architected-sgprs"),
        };
        let mut seen = HashSet::new();
        for instruction in function.instructions() {
            let mut lack = can.lack(instruction);
            any_constant_in(instruction, &mut seen, &mut |constant| {
                lack = lack.take().or_else(|| can.lack(constant));
                lack.is_some()
            });
            if let Some(lack) = lack {
                return Err(Error::unsupported(format!("`{}` on {gpu} {lack}", function.name())));
            }
        }
    }
    Ok(())
}

/// The gaps that no feature describes.
fn is_missing_from(generation: Generation, intrinsic: &str) -> bool {
    let has = |part| intrinsic.contains(part);
    let converts_formats = has("image.") || has("tbuffer.") || has(".format.");
    match generation {
        Generation::Gfx6 if has("buffer.store.v3i32") || has("buffer.store.v3f32") => {
            !converts_formats
        }
        Generation::Gfx6 | Generation::Gfx7 => converts_formats && (has("f16") || has("i16")),
        Generation::Gfx8 | Generation::Gfx9 => has("image.atomic.fmin") || has("image.atomic.fmax"),
        _ => false,
    }
}

impl Abilities {
    fn lack(&self, operation: Value<'_>) -> Option<String> {
        use Opcode::*;
        let space_of = |index| operation.operand(index).address_space();
        let lack = match operation.opcode()? {
            opcode @ (LLVMLoad | LLVMStore | LLVMAtomicRMW | LLVMAtomicCmpXchg) => {
                match space_of(u32::from(opcode == LLVMStore))? {
                    space::FLAT if !self.flat => {
                        "has no flat instructions for generic pointers (address space 0)"
                    }
                    space::GDS if !self.gds => "has no GDS (address space 2)",
                    _ => return None,
                }
            }
            LLVMAddrSpaceCast if operation.address_space() == Some(space::FLAT) => {
                match space_of(0)? {
                    space::LDS if !self.flat_to_lds => "cannot reach LDS through a generic pointer",
                    space::PRIVATE if !self.flat_to_private => {
                        "cannot reach private memory through a generic pointer"
                    }
                    _ => return None,
                }
            }
            LLVMCall => {
                let callee = operation.callee()?.name();
                let name = callee.strip_prefix("llvm.amdgcn.")?;
                if name.starts_with("exp.")
                    && operation.operand(0).integer() >= Some(FIRST_PARAMETER)
                {
                    let lack = "has no parameter exports; attributes go through a ring in memory";
                    return (!self.parameter_exports).then(|| lack.to_owned());
                }
                let input = KERNEL_INPUTS.into_iter().find(|input| name.starts_with(input))?;
                let is_there =
                    if input == WORKGROUP_ID { self.workgroup_id } else { self.kernel_inputs };
                return (!is_there).then(|| {
                    format!("is a shader, and has no `{callee}`; pass it as an argument")
                });
            }
            _ => return None,
        };
        Some(lack.to_owned())
    }
}
