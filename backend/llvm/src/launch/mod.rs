//! Turns LLVM's object file into a code object: links what can be linked, and gathers each stage's
//! launch data.

mod registers;

use std::collections::HashMap;

use wavesmith_core::elf::{self, Elf, Summary, Symbol};
use wavesmith_core::{Abi, CodeObject, Error, Gpu, Relocation, RelocationTarget, Stage};

use crate::ffi::Emitted;
use crate::prepare::EntryPoint;
use crate::target::Triple;

pub fn finish(
    emitted: Emitted,
    triple: Triple,
    entry_points: &[EntryPoint],
    reads: Vec<String>,
) -> Result<CodeObject, Error> {
    let Emitted { bytes: mut file, resources } = emitted;
    let object = Elf::parse(&file)?;
    let gpu = object.gpu().ok_or_else(|| Error::internal("the code object names no known GPU"))?;
    let symbols: HashMap<_, _> = object.symbols().map(|symbol| (symbol.name, symbol)).collect();
    let stages = entry_points.iter().map(|entry_point| {
        let name = &entry_point.name;
        let found = symbols.get(name.as_bytes()).zip(resources.get(name));
        let (symbol, counts) =
            found.ok_or_else(|| Error::unsupported(format!("LLVM made no code for `{name}`")))?;
        let mut stage = measure(entry_point, symbol, counts)?;
        let order = counts.get("Order").and_then(|order| order.parse().ok());
        registers::read(&mut stage, order, &object, &file, triple, &symbols)?;
        if triple.abi() == Abi::Mesa {
            registers::complete_graphics_stage(&mut stage, entry_point.float_modes, gpu);
        }
        Ok(stage)
    });
    let summary = Summary { stages: stages.collect::<Result<_, Error>>()?, reads, layout: None };

    elf::resolve(&mut file, inside_the_image)?;
    if triple.abi() == Abi::Hsa {
        elf::make_shared_object(&mut file)?;
    }
    summary.append_to(&mut file)?;
    let object = Elf::parse(&file)?;
    let relocations = elf::relocations(&object)?;
    check_lds(&summary.stages, &relocations, gpu)?;
    Ok(CodeObject {
        gpu,
        abi: triple.abi(),
        image_size: object.image_size(),
        image_alignment: object.image_alignment(),
        relocations,
        stages: summary.stages,
        reads: summary.reads,
        address32_hi: None,
        listing: None,
        layout: None,
        elf: file,
    })
}

/// The distance between two places in the image is the same wherever it is loaded.
fn inside_the_image(relocation: &Relocation) -> Option<u64> {
    match relocation.target {
        RelocationTarget::Image { offset } if relocation.kind.is_pc_relative() => Some(offset),
        _ => None,
    }
}

/// LLVM counts only the LDS that it places itself. A driver may lay its blocks over each other.
fn check_lds(stages: &[Stage], relocations: &[Relocation], gpu: Gpu) -> Result<(), Error> {
    let placed = stages.iter().map(|stage| u64::from(stage.lds_size)).min().unwrap_or(0);
    let most = u64::from(gpu.lds_size());
    let is_too_large = |relocation: &&Relocation| match relocation.target {
        RelocationTarget::Lds { size, .. } => placed.saturating_add(size) > most,
        _ => false,
    };
    match relocations.iter().find(is_too_large) {
        Some(block) => Err(Error::unsupported(format!(
            "`{}` does not fit in the {most} bytes of LDS on {gpu}",
            block.symbol
        ))),
        None => Ok(()),
    }
}

fn measure(
    entry_point: &EntryPoint,
    symbol: &Symbol<'_>,
    counts: &HashMap<String, String>,
) -> Result<Stage, Error> {
    // LLVM then reports a guess, and code that outgrows its scratch faults or corrupts memory.
    let unbounded = || {
        Error::unsupported(format!(
            "the stack and registers of `{}` have no known bound: it has recursion, an alloca of \
             variable size, or a call that is indirect or leaves the module",
            entry_point.name
        ))
    };
    if counts.get("DynamicStack").is_some_and(|answer| answer != "False") {
        return Err(unbounded());
    }
    let count = |key| counts.get(key).and_then(|count| count.parse().ok()).ok_or_else(unbounded);
    Ok(Stage {
        kind: entry_point.kind,
        entry_point: entry_point.name.clone(),
        entry_offset: symbol.offset,
        code_size: symbol.size as u32,
        instructions: count("Instructions")?,
        wave_size: entry_point.wave_size,
        vgprs: count("NumVGPR")?,
        sgprs: count("NumSGPR")?,
        spilled_vgprs: count("VGPRSpill")?,
        spilled_sgprs: count("SGPRSpill")?,
        lds_size: count("BytesLDS")?,
        scratch_size: count("ScratchSize")?,
        waves_per_simd: count("Occupancy")?,
        rsrc1: 0,
        rsrc2: 0,
        rsrc3: 0,
        registers: Vec::new(),
        kernel: None,
        user_data: Vec::new(),
    })
}
