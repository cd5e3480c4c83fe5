//! The GPUs we compile for, under LLVM's names and Mesa's.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    Gfx6,
    Gfx7,
    Gfx8,
    Gfx9,
    Gfx10,
    Gfx10_3,
    Gfx11,
    Gfx12,
    Gfx12_5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WaveSize {
    Wave32 = 32,
    Wave64 = 64,
}

impl WaveSize {
    /// 0 states no choice.
    pub fn from_lanes(lanes: u32) -> Result<Option<Self>, Error> {
        match lanes {
            0 => Ok(None),
            32 => Ok(Some(Self::Wave32)),
            64 => Ok(Some(Self::Wave64)),
            other => Err(Error::invalid(format!("a wave has 32 or 64 lanes, not {other}"))),
        }
    }
}

struct Model {
    name: &'static str,
    /// `EF_AMDGPU_MACH`, the low byte of an ELF's flags.
    elf_machine: u8,
    generation: Generation,
    aliases: &'static [&'static str],
}

macro_rules! models {
    ($($generation:ident: $($name:ident $machine:literal [$($alias:ident)*]),+;)+) => {
        &[$($(Model {
            name: stringify!($name),
            elf_machine: $machine,
            generation: Generation::$generation,
            aliases: &[$(stringify!($alias)),*],
        }),+),+]
    };
}

const MODELS: &[Model] = models! {
    Gfx6: gfx600 0x20 [tahiti], gfx601 0x21 [pitcairn verde], gfx602 0x3a [oland hainan];
    Gfx7: gfx700 0x22 [kaveri], gfx701 0x23 [hawaii], gfx702 0x24 [], gfx703 0x25 [kabini mullins],
        gfx704 0x26 [bonaire], gfx705 0x3b [];
    Gfx8: gfx801 0x28 [carrizo], gfx802 0x29 [iceland tonga],
        gfx803 0x2a [fiji polaris10 polaris11 polaris12 vegam], gfx805 0x3c [tongapro],
        gfx810 0x2b [stoney];
    Gfx9: gfx900 0x2c [vega10], gfx902 0x2d [raven], gfx904 0x2e [vega12], gfx906 0x2f [vega20],
        gfx908 0x30 [mi100 arcturus], gfx909 0x31 [raven2], gfx90a 0x3f [mi200 aldebaran],
        gfx90c 0x32 [renoir], gfx942 0x4c [], gfx950 0x4f [];
    Gfx10: gfx1010 0x33 [navi10], gfx1011 0x34 [navi12], gfx1012 0x35 [navi14], gfx1013 0x42 [];
    Gfx10_3: gfx1030 0x36 [navi21], gfx1031 0x37 [navi22], gfx1032 0x38 [navi23],
        gfx1033 0x39 [vangogh], gfx1034 0x3e [navi24], gfx1035 0x3d [rembrandt],
        gfx1036 0x45 [raphael_mendocino];
    Gfx11: gfx1100 0x41 [navi31], gfx1101 0x46 [navi32], gfx1102 0x47 [navi33],
        gfx1103 0x44 [phoenix phoenix2], gfx1150 0x43 [strix1], gfx1151 0x4a [strix_halo],
        gfx1152 0x55 [krackan1], gfx1153 0x58 [];
    Gfx12: gfx1200 0x48 [navi44], gfx1201 0x4e [navi48];
    Gfx12_5: gfx1250 0x49 [], gfx1251 0x5a [];
};

/// One real chip. There is no generic or default GPU: code for a guessed one can hang another.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Gpu(u8);

impl Gpu {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..MODELS.len() as u8).map(Self)
    }

    fn model(self) -> &'static Model {
        &MODELS[usize::from(self.0)]
    }

    /// LLVM's name, such as `gfx1030`.
    pub fn name(self) -> &'static str {
        self.model().name
    }

    /// Mesa's names for the chips that run this GPU's code, such as `navi21`.
    pub fn aliases(self) -> &'static [&'static str] {
        self.model().aliases
    }

    pub fn generation(self) -> Generation {
        self.model().generation
    }

    /// The most bytes of LDS that one workgroup can address.
    pub fn lds_size(self) -> u32 {
        match (self.generation(), self.name()) {
            (Generation::Gfx6, _) => 32 << 10,
            (Generation::Gfx12_5, _) => 320 << 10,
            (_, "gfx950") => 160 << 10,
            _ => 64 << 10,
        }
    }

    pub fn from_elf_flags(flags: u32) -> Option<Self> {
        Self::all().find(|gpu| gpu.model().elf_machine == flags as u8)
    }

    /// The wave sizes that the chip can run, LLVM's default first.
    pub fn wave_sizes(self) -> &'static [WaveSize] {
        match self.generation() {
            Generation::Gfx12_5 => &[WaveSize::Wave32],
            generation if generation >= Generation::Gfx10 => &[WaveSize::Wave32, WaveSize::Wave64],
            _ => &[WaveSize::Wave64],
        }
    }
}

impl FromStr for Gpu {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let name = name.trim();
        let matches = |known: &&str| known.eq_ignore_ascii_case(name);
        let found =
            Self::all().find(|gpu| matches(&gpu.name()) || gpu.aliases().iter().any(matches));
        found.ok_or_else(|| {
            let advice = "name one chip, such as gfx1030 or navi21";
            if name.is_empty() {
                Error::invalid(format!("the request names no GPU; {advice}"))
            } else if name.to_ascii_lowercase().contains("generic") {
                Error::invalid(format!("{name:?} is a generic GPU; {advice}"))
            } else {
                Error::invalid(format!("unknown GPU {name:?}; {advice}"))
            }
        })
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Gpu {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Gpu {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mesa_names_and_any_letter_case_find_the_chip() {
        for name in ["gfx1030", "GFX1030", "navi21", " Navi21\r"] {
            assert_eq!(name.parse::<Gpu>().unwrap().name(), "gfx1030");
        }
    }

    #[test]
    fn a_missing_generic_or_unknown_gpu_is_refused_by_name() {
        for (name, says) in [
            ("", "names no GPU"),
            ("generic", "is a generic GPU"),
            ("gfx11-generic", "is a generic GPU"),
            ("gfx9999", "unknown GPU \"gfx9999\""),
        ] {
            assert!(name.parse::<Gpu>().unwrap_err().message.contains(says), "{name}");
        }
    }
}
