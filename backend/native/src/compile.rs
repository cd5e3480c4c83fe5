//! The order of the passes.

use std::fmt::{Display, Write};

use wavesmith_core::{Error, Job, Outcome, Stage};

use crate::budget::Budget;
use crate::machine::{self, Code, Encoded, register};
use crate::object::{Object, launch};
use crate::regalloc::{Allocator, Limits};
use crate::target::Target;
use crate::{Result, Settings, bitcode, finish, ir, passes, select, translate};

/// Everything that keeps its memory from one compile to the next.
#[derive(Default)]
pub struct Context {
    module: bitcode::Module,
    front_end: translate::Buffers,
    back_end: BackEnd,
}

/// Takes a shader from any front end to machine words.
#[derive(Default)]
struct BackEnd {
    builder: ir::Builder,
    uses: passes::Uses,
    uniformity: passes::Uniformity,
    code: Code,
    allocator: Allocator,
    encoded: Encoded,
}

/// The text of the program after each pass, if anyone wants it.
struct Dumps<'a>(Option<&'a mut String>);

impl Dumps<'_> {
    fn add(&mut self, pass: &str, program: &dyn Display) {
        if let Some(text) = &mut self.0 {
            writeln!(text, "; after {pass}\n{program}").expect("a string takes any text");
        }
    }
}

impl Context {
    pub fn compile(
        &mut self,
        job: &Job<'_>,
        settings: &Settings,
        dumps: Option<&mut String>,
    ) -> Result<Outcome> {
        if job.options.listing {
            return Err(crate::lacks("assembly listings; disassemble its code object instead"));
        }
        let (budget, mut dumps) = (Budget::new(settings.max_steps), Dumps(dumps));
        self.module.read(job.source, &budget)?;
        let (mut object, mut reads) = (Object::default(), translate::Reads::default());
        let mut runs_on = false;
        for entry in translate::entry_points(&self.module, &job.options)? {
            let buffers = (&mut self.back_end.builder, &mut self.front_end);
            translate::translate(&self.module, &entry, job, &mut reads, buffers, &budget)?;
            if reads.needed.iter().all(|name| job.values.contains_key(name)) {
                let stage = self.back_end.compile(&entry.target, settings, &budget, &mut dumps)?;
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

impl BackEnd {
    fn compile(
        &mut self,
        target: &Target,
        settings: &Settings,
        budget: &Budget,
        dumps: &mut Dumps<'_>,
    ) -> Result<Stage> {
        let Self { builder, uses, uniformity, code, allocator, encoded } = self;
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
        if cfg!(debug_assertions) {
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
            match allocator.allocate(code, (target, &limits), scratch, budget)? {
                Some(allocation) => break (selected, allocation),
                None => may_spill = true,
            }
        };

        finish::tidy(code);
        finish::insert_waits(code, target, budget)?;
        finish::avoid_hazards(code, target, budget)?;
        dumps.add("allocation, waits and hazards", code);
        machine::encode(code, target, encoded)?;
        Ok(launch::describe(interface, &selected.inputs, &allocation, target))
    }
}
