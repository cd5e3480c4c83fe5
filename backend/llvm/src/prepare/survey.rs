//! One walk over the module as it arrived: refuses what LLVM would let through, drops hints that
//! LLVM would trust, and finds the layout values that the shader reads.

use std::collections::{BTreeMap, HashSet};

use wavesmith_core::{ADDRESS32_HI, Error, Options, Values};

use super::{any_constant_in, constant32, space};
use crate::ffi::{Builder, Module, Value};

const HIGH_BITS: &str = "amdgpu-32bit-address-high-bits";
const LAYOUT_VALUE: &str = "llvm.amdgcn.reloc.constant";

/// Claims about lanes and memory. LLVM works each of them out again by itself.
const HINTS: [&str; 3] = ["amdgpu.uniform", "amdgpu.noclobber", "structurizecfg.uniform"];

/// Families of intrinsics that LLVM has removed.
const REMOVED_INTRINSICS: [&str; 5] =
    ["llvm.SI.", "llvm.AMDGPU.", "llvm.AMDIL.", "llvm.amdgcn.buffer.", "llvm.amdgcn.tbuffer."];

pub struct Survey<'m> {
    pub uses_constant32: bool,
    /// The high half of 32-bit addresses, if the IR states it.
    stated_high_half: Option<u32>,
    /// The calls that ask for each layout value.
    layout_calls: BTreeMap<String, Vec<Value<'m>>>,
}

pub fn survey<'m>(module: &'m Module<'_>) -> Result<Survey<'m>, Error> {
    module.functions().try_for_each(check_intrinsic)?;
    let hints = HINTS.map(|name| module.metadata_kind(name));
    let mut seen_constants = HashSet::new();
    let mut widens = |value| !constant32::address_operands(value).is_empty();
    let mut uses_constant32 = module.variables().any(|variable| {
        variable.address_space() == Some(space::CONSTANT32)
            || any_constant_in(variable, &mut seen_constants, &mut widens)
    });
    for instruction in module.instructions() {
        instruction.clear_metadata(&hints);
        uses_constant32 = uses_constant32
            || widens(instruction)
            || any_constant_in(instruction, &mut seen_constants, &mut widens);
    }
    let (stated_high_half, layout_calls) = (stated_high_half(module)?, layout_calls(module)?);
    Ok(Survey { uses_constant32, stated_high_half, layout_calls })
}

impl Survey<'_> {
    /// Every layout value that the code depends on, sorted.
    pub fn reads(&self) -> Vec<String> {
        let mut names: Vec<_> = self.layout_calls.keys().cloned().collect();
        if self.uses_constant32 && self.stated_high_half.is_none() {
            names.push(ADDRESS32_HI.to_owned());
            names.sort();
            names.dedup();
        }
        names
    }

    /// The values that must be known before code generation. The rest become relocations.
    pub fn needed_values(&self, options: &Options) -> Vec<String> {
        let mut names = self.reads();
        names.retain(|name| !options.relocatable || name == ADDRESS32_HI);
        names
    }

    /// Builds the given values into the module, and returns the high half that it then has.
    pub fn bind_layout(&self, module: &Module<'_>, values: &Values) -> Option<u32> {
        for (name, &value) in values {
            for &call in self.layout_calls.get(name).into_iter().flatten() {
                call.replace_uses(Builder::before(call).u32(value));
                call.erase();
            }
        }
        let high_half = self.stated_high_half.or(values.get(ADDRESS32_HI).copied())?;
        for function in module.functions().filter(|function| !function.is_declaration()) {
            function.set_attribute(HIGH_BITS, &high_half.to_string());
        }
        Some(high_half)
    }
}

/// LLVM compiles a call of an intrinsic that it does not know as a call of an outside function.
fn check_intrinsic(function: Value<'_>) -> Result<(), Error> {
    let name = function.name();
    if !name.starts_with("llvm.") || function.is_known_intrinsic() || !function.is_used() {
        return Ok(());
    }
    Err(unknown_intrinsic(&name))
}

pub fn unknown_intrinsic(name: &str) -> Error {
    Error::unsupported(if REMOVED_INTRINSICS.iter().any(|family| name.starts_with(family)) {
        format!("this IR is too old for LLVM 22, which has removed the intrinsic `{name}`")
    } else {
        format!("LLVM 22 knows no intrinsic `{name}`")
    })
}

/// LLVM reads a malformed value as 0, and lets the functions of one module disagree.
fn stated_high_half(module: &Module<'_>) -> Result<Option<u32>, Error> {
    let mut stated = None;
    for function in module.functions() {
        let Some(text) = function.attribute(HIGH_BITS) else { continue };
        let name = function.name();
        let value = wavesmith_core::parse_u32(&text)
            .map_err(|error| Error::invalid(format!("\"{HIGH_BITS}\" of `{name}`: {error}")))?;
        if let Some(other) = stated.replace(value).filter(|&other| other != value) {
            return Err(Error::invalid(format!(
                "\"{HIGH_BITS}\" is {value:#x} in `{name}` but {other:#x} in another function"
            )));
        }
    }
    Ok(stated)
}

fn layout_calls<'m>(module: &'m Module<'_>) -> Result<BTreeMap<String, Vec<Value<'m>>>, Error> {
    let mut calls = BTreeMap::<_, Vec<_>>::new();
    let intrinsic = module.functions().find(|function| function.name() == LAYOUT_VALUE);
    for call in intrinsic.into_iter().flat_map(Value::users).filter(|call| call.is_used()) {
        let name = call.operand(0).metadata_string().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| {
            Error::invalid(format!("the argument of {LAYOUT_VALUE} must be like !{{!\"name\"}}"))
        })?;
        calls.entry(name.into_owned()).or_default().push(call);
    }
    let mut symbols = module.functions().chain(module.variables());
    match symbols.find(|symbol| calls.contains_key(&*symbol.name())) {
        Some(symbol) => Err(Error::invalid(format!(
            "`{}` names both a layout value and a symbol",
            symbol.name()
        ))),
        None => Ok(calls),
    }
}
