//! Compiles LLVM IR to AMDGPU code objects with LLVM 22.
//!
//! LLVM can crash, hang or abort on its input, so this crate belongs in a worker process. It adds
//! what stock LLVM lacks: a refusal wherever LLVM would go on silently, and code that is right in
//! every lane.

mod ffi;
mod launch;
mod prepare;
mod source;
mod target;

use wavesmith_core::{Error, Job, Outcome};

use ffi::{Context, Format, Module};
use target::Machines;

/// Mesa's pipeline. Drivers optimise before they reach LLVM, so more would only cost time.
const OPTIMIZATIONS: &str =
    "always-inline,function(sroa<modify-cfg>,loop-mssa(licm),simplifycfg,early-cse<memssa>)";

/// A few bytes of IR can ask for a table of any size.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

pub struct Llvm {
    machines: Machines,
}

impl Llvm {
    /// Sets LLVM up for this process. `give_up` gets the errors that LLVM cannot return from.
    pub fn start(give_up: fn(Error) -> !) -> Self {
        ffi::initialize(ffi::Hooks {
            give_up,
            before_selection: prepare::guard_divergent_operands,
        });
        Self { machines: Machines::default() }
    }

    /// Frees every target machine but the last used.
    pub fn shrink(&mut self) {
        self.machines.keep_last_used();
    }

    /// Turns IR text into bitcode, for a compiler that reads only that.
    pub fn assemble(&mut self, source: &[u8]) -> Result<Vec<u8>, Error> {
        let context = Context::new();
        let module = source::parse(&context, source)?;
        target::choose_triple(&module)?;
        module.verify()?;
        Ok(module.to_bitcode())
    }

    pub fn compile(&mut self, job: &Job<'_>) -> Result<Outcome, Error> {
        // A context never frees its types and constants, so each module gets its own.
        let context = Context::new();
        let module = source::parse(&context, job.source)?;
        let triple = target::choose_triple(&module)?;
        module.verify()?;
        let machine = self.machines.get(triple, job.options.gpu);

        let survey = prepare::survey(&module)?;
        let needed = survey.needed_values(&job.options);
        if needed.iter().any(|name| !job.values.contains_key(name)) {
            return Ok(Outcome::Reads(needed));
        }
        let entry_points = prepare::bind_target(&module, triple, machine, &job.options)?;
        let address32_hi = survey.bind_layout(&module, &job.values);
        machine.optimize(&module);
        prepare::check_capabilities(&module, triple, machine, job.options.gpu)?;
        if survey.uses_constant32 {
            prepare::widen_constant32(&module, job.options.gpu)?;
        }

        let is_sticky = leaves_a_mark_on_emitters(&module);
        if is_sticky {
            machine.forget_emitters();
        }
        let listing = job.options.listing.then(|| machine.emit(&module.clone(), Format::Assembly));
        let object = machine.emit(&module, Format::Object);
        if is_sticky {
            machine.forget_emitters();
        }
        let size = object.bytes.len() + listing.as_ref().map_or(0, |text| text.bytes.len());
        if size > MAX_OUTPUT_BYTES {
            let message = format!("the output has {size} bytes; the limit is {MAX_OUTPUT_BYTES}");
            return Err(Error::too_large(message));
        }
        let mut code = launch::finish(object, triple, &entry_points, survey.reads())?;
        code.address32_hi = address32_hi;
        code.listing = listing.map(|text| String::from_utf8_lossy(&text.bytes).into_owned());
        Ok(Outcome::Code(code))
    }
}

/// An emitter keeps the first XNACK and SRAM ECC modes that it meets, and whatever a directive sets.
/// Such a module gets emitters of its own, so that no result depends on an earlier one.
fn leaves_a_mark_on_emitters(module: &Module<'_>) -> bool {
    let mut features =
        module.functions().filter_map(|function| function.attribute("target-features"));
    features.any(|list| list.contains("xnack") || list.contains("sramecc"))
        || module.has_assembler_directives()
}
