//! Compiles the stages of a pipeline together: the fragment shader is read first, so that the vertex
//! shader exports only what is wanted, and finished last, so that it sees which outputs are constant.

use std::collections::BTreeMap;

use spirv::ExecutionModel;
use wavesmith_core::pipeline::{Layout, Pipeline, Shader, ShaderStage};
use wavesmith_core::{CodeObject, Error, Options, WaveSize};

use super::module::{EntryPoint, Module, at_word};
use super::stage::{Linkage, Registers, Wanted};
use super::{Setting, Tables, Translator};
use crate::budget::{Budget, limit};
use crate::compile::{BackEnd, Session};
use crate::object::Object;
use crate::object::pal::{self, Register};
use crate::passes::Link;
use crate::target::Target;
use crate::{Result, ir, lacks};

/// Memory that outlives a compile.
#[derive(Default)]
pub struct Buffers {
    modules: [Module; 2],
    tables: Tables,
    /// The fragment shader, while the vertex shader is built.
    waiting: ir::Shader,
}

/// One stage of the pipeline.
#[derive(Clone, Copy)]
struct Part<'a> {
    stage: ShaderStage,
    module: &'a Module,
    shader: &'a Shader,
    entry: &'a EntryPoint,
}

fn stage_of(model: ExecutionModel) -> Result<ShaderStage> {
    ShaderStage::from_flag(match model {
        ExecutionModel::Kernel => return Err(lacks("OpenCL kernels in SPIR-V")),
        ExecutionModel::TaskNV
        | ExecutionModel::MeshNV
        | ExecutionModel::TaskEXT
        | ExecutionModel::MeshEXT => 128,
        // Vulkan's first six stages are in SPIR-V's order, and the rest trace rays.
        _ => 1 << (model as u32).min(8),
    })
}

/// The stages in their order, each with its entry point.
fn parts<'a>(pipeline: &'a Pipeline, modules: &'a [Module]) -> Result<Vec<Part<'a>>> {
    let mut parts = Vec::new();
    for (shader, module) in pipeline.shaders.iter().zip(modules) {
        let before = parts.len();
        for entry in module
            .entry_points
            .iter()
            .filter(|entry| shader.entry_point.is_empty() || entry.name == shader.entry_point)
        {
            match (stage_of(entry.model), shader.stage) {
                (found, Some(wanted)) if found != Ok(wanted) => {}
                (stage, _) => parts.push(Part { stage: stage?, module, shader, entry }),
            }
        }
        if parts.len() == before {
            let stage =
                shader.stage.map_or_else(String::new, |stage| format!(" of the {stage:?} stage"));
            return Err(Error::invalid(format!(
                "the module has no entry point {:?}{stage}; it has {}",
                shader.entry_point,
                names(&module.entry_points)
            )));
        }
    }
    parts.sort_by_key(|part| part.stage);
    match parts[..] {
        [_]
        | [Part { stage: ShaderStage::Vertex, .. }, Part { stage: ShaderStage::Fragment, .. }] => {
            Ok(parts)
        }
        [] => Err(Error::invalid("the pipeline has no shader")),
        _ => Err(Error::invalid(format!(
            "these entry points make no pipeline, so name one: {}",
            names(parts.iter().map(|part| part.entry))
        ))),
    }
}

fn names<'a>(entries: impl IntoIterator<Item = &'a EntryPoint>) -> String {
    let names: Vec<_> = entries
        .into_iter()
        .take(16)
        .map(|entry| format!("{:?} ({:?})", entry.name, entry.model))
        .collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

impl<'a> Part<'a> {
    /// The wave size that the stage or the request asks for.
    fn wave_size(&self, options: &Options) -> Option<WaveSize> {
        self.shader.subgroup_size.or(options.wave_size)
    }

    /// Runs `step` on a fresh translator. An error says where in the module it arose.
    fn translate<T>(
        self,
        setting: Setting<'a>,
        buffers: (&'a mut ir::Builder, &'a mut Tables),
        step: impl FnOnce(&mut Translator<'a>) -> Result<T>,
    ) -> Result<(T, Target)> {
        let wave_size = self.wave_size(setting.options).unwrap_or(WaveSize::Wave64);
        let target = Target::new(setting.options.gpu, wave_size, true)?;
        let mut translator = Translator::new((self.module, self.shader), setting, target, buffers);
        let result = step(&mut translator).map_err(|error| at_word(translator.at, error))?;
        Ok((result, translator.target))
    }
}

pub fn compile(
    pipeline: &Pipeline,
    options: &Options,
    (buffers, back_end): (&mut Buffers, &mut BackEnd),
    session: &mut Session<'_>,
) -> Result<CodeObject> {
    if options.relocatable || !options.features.is_empty() {
        return Err(Error::invalid(
            "target features and relocatable code are for LLVM IR, not for SPIR-V",
        ));
    }
    let (Buffers { modules, tables, waiting }, budget) = (buffers, session.budget);
    limit(pipeline.shaders.len(), modules.len(), "shaders in a pipeline")?;
    modules
        .iter_mut()
        .zip(&pipeline.shaders)
        .try_for_each(|(module, shader)| module.read(&shader.code, budget))?;
    let parts = parts(pipeline, modules)?;
    let is_given = |layout: &&Layout| !layout.bindings.is_empty() || pipeline.null_missing_bindings;
    let given = pipeline.layout.as_ref().filter(is_given);
    let reflected = match given {
        Some(_) => None,
        None => Some(reflect(pipeline, &parts, options, (&mut back_end.builder, tables), budget)?),
    };
    let layout = given.or(reflected.as_ref()).expect("one of them exists");
    let setting = Setting { pipeline, options, layout, budget };
    let find = |stage| parts.iter().copied().find(|part| part.stage == stage);
    let mut object = Object::default();
    let mut finish =
        |back_end: &mut BackEnd, target: &Target, links: &[Link], registers: Registers| {
            let compiled = back_end.compile_linked(target, links, session)?;
            let mut stage = compiled.stage.clone();
            stage.registers.extend(
                registers.iter().map(|&(register, value)| (register.address(target), value)),
            );
            object.add(stage, &compiled.code, &compiled.symbols, target);
            Ok::<_, Error>(())
        };

    if let Some(part) = find(ShaderStage::Compute) {
        let may_narrow = part.wave_size(options).is_none();
        let (registers, target) =
            part.translate(setting, (&mut back_end.builder, tables), |t| {
                t.compute_stage(part.entry, may_narrow)
            })?;
        back_end.prune();
        finish(back_end, &target, &[], registers)?;
    }
    let (mut pixel, mut wanted, mut linkage) =
        (None, (!pipeline.is_partial).then_some(Wanted::NOTHING), None);
    if let Some(part) = find(ShaderStage::Fragment) {
        pixel =
            Some(part.translate(setting, (&mut back_end.builder, tables), |t| {
                t.pixel_stage(part.entry)
            })?);
        back_end.prune();
        std::mem::swap(waiting, &mut back_end.builder.shader);
        wanted = Some(Wanted::by(waiting));
    }
    if let Some(part) = find(ShaderStage::Vertex) {
        let ((registers, linked), target) =
            part.translate(setting, (&mut back_end.builder, tables), |t| {
                t.vertex_stage(part.entry, wanted.as_ref())
            })?;
        back_end.prune();
        finish(back_end, &target, &[], registers)?;
        linkage = Some(linked);
    }
    if let Some(((mut registers, target), wanted)) = pixel.zip(wanted) {
        let Linkage { links, controls, .. } =
            linkage.map_or_else(|| Linkage::of_inputs(&wanted), Ok)?;
        registers.extend(pal::pixel_inputs(controls.len() as u32, &target));
        registers.extend(
            (0..).zip(controls).map(|(index, control)| (Register::InputControl(index), control)),
        );
        std::mem::swap(waiting, &mut back_end.builder.shader);
        finish(back_end, &target, &links, registers)?;
    }
    let address32_hi = Some(layout.address32_hi);
    Ok(CodeObject { address32_hi, ..object.finish_for_pal(options.gpu, reflected)? })
}

fn reflect(
    pipeline: &Pipeline,
    parts: &[Part<'_>],
    options: &Options,
    (builder, tables): (&mut ir::Builder, &mut Tables),
    budget: &Budget,
) -> Result<Layout> {
    let (mut bindings, layout) = (BTreeMap::new(), &Layout::packed(Vec::new())?);
    for part in parts {
        let setting = Setting { pipeline, options, layout, budget };
        part.translate(setting, (builder, tables), |t| {
            t.declare_globals()?;
            t.reflect(&mut bindings)
        })?;
    }
    let packed = Layout::packed(bindings.into_values().collect())?;
    Ok(Layout { address32_hi: pipeline.layout.as_ref().unwrap_or(&packed).address32_hi, ..packed })
}
