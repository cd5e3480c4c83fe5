//! Ties every function to the requested GPU, and lists the ones that a driver can launch.

use wavesmith_core::{Error, Gpu, Options, StageKind, WaveSize};

use super::features::Features;
use super::space;
use crate::ffi::{Machine, Module, Opcode, Value};
use crate::target::Triple;

pub struct EntryPoint {
    pub name: String,
    pub kind: StageKind,
    pub wave_size: WaveSize,
}

pub fn bind_target(
    module: &Module<'_>,
    triple: Triple,
    machine: &Machine,
    options: &Options,
) -> Result<Vec<EntryPoint>, Error> {
    let gpu = options.gpu;
    let requested = options.features.iter().flat_map(|list| list.split(','));
    let mut requested = Features::parse(requested, machine, gpu)?;
    requested.require_wave_size(options.wave_size)?;

    let mut functions = Vec::new();
    for function in module.functions().filter(|function| !function.is_declaration()) {
        check_processor(function, gpu)?;
        let own = function.attribute("target-features").unwrap_or_default();
        functions
            .push((function, Features::parse(own.split(','), machine, gpu)?.merge(&requested)?));
    }
    // A callee runs in its caller's wave, so a module with callees has one wave size.
    let mut shared = Features::default();
    if functions.iter().any(|&(function, _)| stage_of(function).is_none()) {
        functions.iter().try_for_each(|(_, own)| shared.require_wave_size(own.wave_size))?;
    }

    let mut entry_points = Vec::<EntryPoint>::new();
    for (function, features) in functions {
        let wave_size = features.wave_size.or(shared.wave_size).unwrap_or(gpu.wave_sizes()[0]);
        if !gpu.wave_sizes().contains(&wave_size) {
            return Err(Error::unsupported(format!("{gpu} has no wave{}", wave_size as u32)));
        }
        function.set_attribute("target-cpu", gpu.name());
        function.set_attribute("target-features", &features.to_attribute(wave_size));
        function.clear_section();
        check_address_spaces(function, machine, gpu)?;
        match stage_of(function) {
            Some(kind) => {
                let entry_point =
                    EntryPoint { name: function.name().into_owned(), kind, wave_size };
                check_stage(&entry_point, &entry_points, triple)?;
                entry_points.push(entry_point);
            }
            None => {
                // LLVM bounds a stage's stack only if it can tell that no callee recurses.
                function.force_inlining();
                function.bind_locally();
            }
        }
    }
    let is_in_lds =
        |variable: &Value<'_>| matches!(variable.address_space(), Some(space::LDS | space::GDS));
    let is_ordinary =
        |variable: &Value<'_>| !is_in_lds(variable) && !variable.name().starts_with("llvm.");
    module.variables().filter(is_ordinary).for_each(Value::bind_locally);
    module.forget_file_name();

    if entry_points.is_empty() {
        return Err(Error::invalid(
            "the module has no entry point: no function is defined with a calling convention such \
             as amdgpu_cs, amdgpu_ps or amdgpu_kernel",
        ));
    }
    Ok(entry_points)
}

/// By LLVM's numbers for calling conventions.
fn stage_of(function: Value<'_>) -> Option<StageKind> {
    Some(match function.calling_convention() {
        87 => StageKind::Vs,
        88 => StageKind::Gs,
        89 => StageKind::Ps,
        90 => StageKind::Cs,
        76 | 91 => StageKind::Kernel,
        93 => StageKind::Hs,
        95 => StageKind::Ls,
        96 => StageKind::Es,
        _ => return None,
    })
}

/// LLVM lets a function's own processor win, and would label its code as the requested GPU's.
fn check_processor(function: Value<'_>, gpu: Gpu) -> Result<(), Error> {
    match function.attribute("target-cpu").filter(|name| !name.is_empty()) {
        Some(name) if name.parse() != Ok(gpu) => Err(Error::invalid(format!(
            "`{}` was built for {name:?}, but the request is for {gpu}",
            function.name()
        ))),
        _ => Ok(()),
    }
}

fn check_stage(new: &EntryPoint, earlier: &[EntryPoint], triple: Triple) -> Result<(), Error> {
    let name = &new.name;
    let slot = |kind| if kind == StageKind::Kernel { StageKind::Cs } else { kind };
    if name.is_empty() {
        Err(Error::invalid("an entry point needs a name"))
    } else if triple == Triple::Hsa && new.kind != StageKind::Kernel {
        Err(Error::unsupported(format!("`{name}` is a shader, and HSA has only amdgpu_kernel")))
    } else if triple == Triple::Pal
        && earlier.iter().any(|other| slot(other.kind) == slot(new.kind))
    {
        Err(Error::unsupported(format!(
            "`{name}` repeats a stage, and PAL has room for one of each"
        )))
    } else {
        Ok(())
    }
}

/// Names the kind of memory that an older or newer GPU lacks, where LLVM would dump its internals.
fn check_address_spaces(function: Value<'_>, machine: &Machine, gpu: Gpu) -> Result<(), Error> {
    let optional = [
        (space::FLAT, "flat-address-space", "flat instructions for generic pointers"),
        (space::GDS, "gds", "GDS"),
    ];
    for (space, feature, what) in optional {
        let uses_space = |access: Value<'_>| {
            let address = match access.opcode() {
                Some(Opcode::LLVMLoad | Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg) => 0,
                Some(Opcode::LLVMStore) => 1,
                _ => return false,
            };
            access.operand(address).address_space() == Some(space)
        };
        if machine.has_feature(feature) == Some(false) && function.instructions().any(uses_space) {
            let name = function.name();
            return Err(Error::unsupported(format!(
                "{gpu} has no {what}, and `{name}` uses address space {space}"
            )));
        }
    }
    Ok(())
}
