//! Ties every function to the requested GPU, and lists the ones that a driver can launch.

use wavesmith_core::{Error, Generation, Gpu, Options, StageKind, WaveSize};

use super::features::Features;
use super::space;
use crate::ffi::{Machine, Module, Value};
use crate::target::Triple;

pub struct EntryPoint {
    pub name: String,
    pub kind: StageKind,
    pub wave_size: WaveSize,
    /// For a graphics stage, the part of RSRC1 that Mesa's ABI does not record.
    pub float_modes: u32,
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
        match stage_of(function) {
            Some(kind) => {
                let (name, float_modes) =
                    (function.name().into_owned(), float_modes(function, gpu));
                let entry_point = EntryPoint { name, kind, wave_size, float_modes };
                check_stage(&entry_point, &entry_points, triple)?;
                entry_points.push(entry_point);
            }
            None => {
                // LLVM bounds a stage's stack only if it can tell that no callee recurses.
                function.force_inlining();
            }
        }
    }
    let is_in_lds =
        |variable: &Value<'_>| matches!(variable.address_space(), Some(space::LDS | space::GDS));
    let is_ordinary =
        |variable: &Value<'_>| !is_in_lds(variable) && !variable.name().starts_with("llvm.");
    for variable in module.variables().filter(is_ordinary) {
        variable.clear_section();
        variable.bind_locally();
    }
    module.aliases().for_each(Value::bind_locally);
    module.forget_file_name();

    if entry_points.is_empty() {
        return Err(Error::invalid(
            "the module has no entry point: no function is defined with a calling convention such \
             as amdgpu_cs, amdgpu_ps or amdgpu_kernel",
        ));
    }
    Ok(entry_points)
}

pub(super) fn stage_of(function: Value<'_>) -> Option<StageKind> {
    StageKind::of_calling_convention(function.calling_convention().into())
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

/// RSRC1's FLOAT_MODE, DX10_CLAMP and IEEE_MODE fields, as the function's attributes ask for them.
fn float_modes(function: Value<'_>, gpu: Gpu) -> u32 {
    let denormals = |text: &str| {
        let (output, input) = text.split_once(',').unwrap_or((text, text));
        u32::from(input != "preserve-sign") | u32::from(output != "preserve-sign") << 1
    };
    let wide = function.attribute("denormal-fp-math").map_or(3, |text| denormals(&text));
    let single = function.attribute("denormal-fp-math-f32").map_or(wide, |text| denormals(&text));
    let flag =
        |name, default| u32::from(function.attribute(name).map_or(default, |text| text == "true"));
    let until_gfx12 = flag("amdgpu-dx10-clamp", true) << 21 | flag("amdgpu-ieee", false) << 23;
    single << 16 | wide << 18 | if gpu.generation() < Generation::Gfx12 { until_gfx12 } else { 0 }
}
