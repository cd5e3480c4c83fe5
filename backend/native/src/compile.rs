//! The order of the passes.

use std::fmt::{Display, Write};
use std::sync::Arc;

use wavesmith_core::pipeline::Pipeline;
use wavesmith_core::{CodeObject, Error, Job, Options, Outcome, Stage};

use crate::budget::Budget;
use crate::machine::{self, Code, Encoded, register};
use crate::object::{Object, launch};
use crate::passes::{Link, Round};
use crate::regalloc::{self, Allocator, Limits};
use crate::stage_cache::{Compiled, StageCache};
use crate::target::Target;
use crate::{Result, Settings, bitcode, finish, ir, passes, select, spirv, translate};

/// Everything that keeps its memory from one compile to the next.
#[derive(Default)]
pub struct Context {
    module: bitcode::Module,
    front_end: translate::Buffers,
    spirv: spirv::Buffers,
    back_end: BackEnd,
}

/// Takes a shader from any front end to machine words.
#[derive(Default)]
pub struct BackEnd {
    /// Holds the shader.
    pub builder: ir::Builder,
    /// The shader before it was last rebuilt.
    previous: ir::Shader,
    rebuilding: passes::Tables,
    uses: passes::Uses,
    uniformity: passes::Uniformity,
    code: Code,
    allocator: Allocator,
    encoded: Encoded,
}

/// What one compile may use.
pub struct Session<'a> {
    pub settings: &'a Settings,
    pub budget: &'a Budget,
    pub dumps: Dumps<'a>,
    /// With the namespace of the stages that it may reuse.
    pub stages: Option<(&'a StageCache, &'a str)>,
}

/// The text of the program after each pass, if anyone wants it.
pub struct Dumps<'a>(pub Option<&'a mut String>);

impl Dumps<'_> {
    fn add(&mut self, pass: &str, program: &dyn Display) {
        if let Some(text) = &mut self.0 {
            writeln!(text, "; after {pass}\n{program}").expect("a string takes any text");
        }
    }
}

fn refuse_listing(options: &Options) -> Result<()> {
    if options.listing {
        return Err(crate::lacks("assembly listings; disassemble its code object instead"));
    }
    Ok(())
}

impl Context {
    pub fn compile_pipeline(
        &mut self,
        pipeline: &Pipeline,
        options: &Options,
        session: &mut Session<'_>,
    ) -> Result<CodeObject> {
        refuse_listing(options)?;
        spirv::compile(pipeline, options, (&mut self.spirv, &mut self.back_end), session)
    }

    pub fn compile(&mut self, job: &Job<'_>, session: &mut Session<'_>) -> Result<Outcome> {
        refuse_listing(&job.options)?;
        let budget = session.budget;
        self.module.read(job.source, budget)?;
        let (mut object, mut reads) = (Object::default(), translate::Reads::default());
        let mut runs_on = false;
        for entry in translate::entry_points(&self.module, &job.options)? {
            let buffers = (&mut self.back_end.builder, &mut self.front_end);
            translate::translate(&self.module, &entry, job, &mut reads, buffers, budget)?;
            if reads.needed.iter().all(|name| job.values.contains_key(name)) {
                let stage = self.back_end.compile(&entry.target, session)?;
                let interface = &self.back_end.builder.shader.interface;
                object.add(stage, &self.back_end.encoded, &interface.symbols, &entry.target);
                runs_on = !interface.results.is_empty();
            }
        }
        if reads.needed.iter().any(|name| !job.values.contains_key(name)) {
            return Ok(Outcome::Reads(reads.needed.into_iter().collect()));
        }
        let mut code = object.finish(job.options.gpu, reads.all.into_iter().collect(), runs_on)?;
        code.address32_hi = reads.address32_hi;
        Ok(Outcome::Code(code))
    }
}

/// Compiles a shader that no front end built.
pub fn compile_shader(
    shader: ir::Shader,
    target: &Target,
    settings: &Settings,
) -> Result<CodeObject> {
    let (mut back_end, mut object) = (BackEnd::default(), Object::default());
    back_end.builder.shader = shader;
    let budget = &Budget::new(settings.max_steps);
    let stage = back_end
        .compile(target, &mut Session { settings, budget, dumps: Dumps(None), stages: None })?;
    object.add(stage, &back_end.encoded, &[], target);
    object.finish(target.gpu, Vec::new(), !back_end.builder.shader.interface.results.is_empty())
}

impl BackEnd {
    pub fn prune(&mut self) {
        passes::prune(&mut self.builder.shader, &mut self.uses);
    }

    /// For a pruned shader straight from SPIR-V, which no driver has optimised or lowered.
    pub fn compile_linked(
        &mut self,
        target: &Target,
        links: &[Link],
        session: &mut Session<'_>,
    ) -> Result<Arc<Compiled>> {
        session.dumps.add("reading", &self.builder.shader);
        self.rebuild(Round::First { links }, target, session.budget)?;
        if !self.builder.shader.arrays.is_empty() {
            self.prune();
            self.rebuild(Round::Arrays, target, session.budget)?;
        }
        // A value that is used where it may not have been computed only shows now.
        ir::verify(&self.builder.shader)
            .map_err(|_| Error::invalid("invalid SPIR-V: a value does not dominate its uses"))?;
        let reuse = session.stages.map(|(stages, namespace)| {
            (stages, StageCache::key(namespace, &self.builder.shader, target))
        });
        let mut compile = || {
            let stage = self.compile(target, session)?;
            let symbols = std::mem::take(&mut self.builder.shader.interface.symbols);
            Ok(Arc::new(Compiled { stage, code: self.encoded.clone(), symbols }))
        };
        match reuse {
            Some((stages, key)) => stages.get_or_compile(key, compile),
            None => compile(),
        }
    }

    fn rebuild(&mut self, round: Round<'_>, target: &Target, budget: &Budget) -> Result<()> {
        std::mem::swap(&mut self.previous, &mut self.builder.shader);
        passes::rebuild(
            &self.previous,
            (&mut self.builder, &mut self.rebuilding),
            round,
            target,
            budget,
        )
    }

    fn compile(&mut self, target: &Target, session: &mut Session<'_>) -> Result<Stage> {
        let Self { builder, uses, uniformity, code, allocator, encoded, .. } = self;
        let Session { settings, budget, dumps, .. } = session;
        let shader = &mut builder.shader;
        budget.spend(32 * shader.value_count())?;
        dumps.add("translation", shader);

        passes::close_loops(shader);
        passes::prune(shader, uses);
        uniformity.analyze(shader, uses, target, budget)?;
        if settings.optimize {
            passes::merge_accesses(shader, uniformity);
            passes::combine(shader, uses, uniformity);
            passes::prune(shader, uses);
            passes::schedule(shader, uniformity, target);
        }
        dumps.add("optimisation", shader);
        if settings.check {
            ir::verify(shader).map_err(Error::internal)?;
        }

        let interface = &shader.interface;
        let limits = Limits {
            vgprs: target.max_vgprs(interface.max_workgroup_size).min(settings.max_vgprs),
            sgprs: settings.max_sgprs.min(register::SGPR_COUNT.into()),
        };
        // Scratch memory costs registers, so it is set up for spills only once they prove needed.
        let mut may_spill = false;
        let (selected, allocation) = loop {
            let selected = select::select(shader, (uses, uniformity), target, may_spill, code)?;
            dumps.add("selection", code);
            let scratch = (selected.scratch, interface.private_size);
            let unallocated = settings.check.then(|| code.clone());
            if let Some(allocation) =
                allocator.allocate(code, (target, &limits), scratch, budget)?
            {
                if let Some(before) = unallocated {
                    regalloc::check(&before, code).map_err(Error::internal)?;
                }
                break (selected, allocation);
            }
            may_spill = true;
        };

        finish::tidy(code);
        finish::insert_waits(code, target, budget)?;
        finish::avoid_hazards(code, target, budget)?;
        finish::yield_after_exports(code, target);
        finish::relay_long_branches(code);
        dumps.add("allocation, waits and hazards", code);
        machine::encode(code, target, encoded)?;
        Ok(launch::describe(interface, &selected.inputs, &allocation, target))
    }
}
