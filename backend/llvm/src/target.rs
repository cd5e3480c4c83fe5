//! Picks the triple for a module, and keeps a warm target machine for each recent one.

use wavesmith_core::{Abi, Error, Gpu};

use crate::ffi::{Machine, Module};

/// Bounds a worker's memory: a machine and its pipelines take about ten megabytes.
const MAX_MACHINES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triple {
    Mesa,
    /// Mesa's format with no operating system, which radeonsi uses.
    Bare,
    Pal,
    Hsa,
}

impl Triple {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mesa => "amdgcn-mesa-mesa3d",
            Self::Bare => "amdgcn--",
            Self::Pal => "amdgcn--amdpal",
            Self::Hsa => "amdgcn-amd-amdhsa",
        }
    }

    pub fn abi(self) -> Abi {
        match self {
            Self::Mesa | Self::Bare => Abi::Mesa,
            Self::Pal => Abi::Pal,
            Self::Hsa => Abi::Hsa,
        }
    }
}

/// Finds the ABI that the module names, and gives the module that triple's usual spelling.
pub fn choose_triple(module: &Module<'_>) -> Result<Triple, Error> {
    let written = module.triple();
    let lower_case = written.to_ascii_lowercase();
    let parts: Vec<_> = lower_case.split('-').filter(|p| !matches!(*p, "" | "unknown")).collect();
    let triple = match parts[..] {
        [] | ["amdgcn", "mesa3d"] | ["amdgcn", _, "mesa3d", ..] => Triple::Mesa,
        ["amdgcn", "amdpal"] | ["amdgcn", _, "amdpal", ..] => Triple::Pal,
        ["amdgcn", "amdhsa"] | ["amdgcn", _, "amdhsa", ..] => Triple::Hsa,
        ["amdgcn"] | ["amdgcn", "amd"] => Triple::Bare,
        _ => {
            let known = [Triple::Mesa, Triple::Pal, Triple::Hsa].map(Triple::name).join(", ");
            return Err(Error::unsupported(format!("the triple {written:?} is none of {known}")));
        }
    };
    module.set_triple(triple.name());
    Ok(triple)
}

/// Most recently used first.
#[derive(Default)]
pub struct Machines(Vec<((Triple, Gpu), Machine)>);

impl Machines {
    pub fn keep_last_used(&mut self) {
        self.0.truncate(1);
    }

    pub fn get(&mut self, triple: Triple, gpu: Gpu) -> &mut Machine {
        if let Some(index) = self.0.iter().position(|(key, _)| *key == (triple, gpu)) {
            self.0[..=index].rotate_right(1);
        } else {
            self.0.truncate(MAX_MACHINES - 1);
            let machine = Machine::new(triple.name(), gpu.name(), crate::OPTIMIZATIONS);
            self.0.insert(0, ((triple, gpu), machine));
        }
        &mut self.0[0].1
    }
}
