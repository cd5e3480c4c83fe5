//! Settles a function's target features from the IR's and the request's.
//!
//! LLVM only warns of a feature that it does not know, and drops a function that asks for one that
//! the GPU lacks. Here a feature either tunes the code, or must agree with the GPU.

use std::collections::BTreeMap;

use wavesmith_core::{Error, Gpu, WaveSize};

use crate::ffi::Machine;

/// The features that a driver may choose, each with what the GPU needs to switch it on.
const CHOICES: [(&str, Option<&str>); 22] = [
    ("auto-waitcnt-before-barrier", None),
    ("cumode", None),
    ("enable-ds128", None),
    ("enable-flat-scratch", Some("flat-scratch-insts")),
    ("enable-prt-strict-null", None),
    ("flat-for-global", Some("flat-address-space")),
    ("load-store-opt", None),
    ("max-private-element-size-4", None),
    ("max-private-element-size-8", None),
    ("max-private-element-size-16", None),
    ("precise-memory", None),
    ("promote-alloca", None),
    ("real-true16", Some("true16")),
    ("relaxed-buffer-oob-mode", None),
    ("si-scheduler", None),
    ("sramecc", Some("sramecc-support")),
    ("tgsplit", Some("gfx90a-insts")),
    ("trap-handler", None),
    ("unaligned-access-mode", None),
    ("unaligned-scratch-access", Some("flat-scratch-insts")),
    ("unsafe-ds-offset-folding", None),
    ("xnack", Some("xnack-support")),
];

#[derive(Clone, Default)]
pub struct Features {
    choices: BTreeMap<&'static str, bool>,
    pub wave_size: Option<WaveSize>,
}

impl Features {
    /// Reads entries such as `+cumode`. As in LLVM, a later entry overrides an earlier one.
    pub fn parse<'a>(
        entries: impl IntoIterator<Item = &'a str>,
        machine: &Machine,
        gpu: Gpu,
    ) -> Result<Self, Error> {
        let mut features = Self::default();
        let (mut wave32, mut wave64) = (None, None);
        for entry in entries.into_iter().map(str::trim).filter(|entry| !entry.is_empty()) {
            let (on, name) = match entry.split_at_checked(1) {
                Some((sign @ ("+" | "-"), name)) => (sign == "+", name),
                _ => return Err(Error::invalid(format!("feature {entry:?} lacks its + or -"))),
            };
            let has = |name| machine.has_feature(name) == Some(true);
            let impossible = || Error::unsupported(format!("{gpu} cannot run with `{entry}`"));
            match (name, CHOICES.iter().find(|choice| choice.0 == name)) {
                // It only adds a text copy of the code, fifteen times the code's size.
                ("DumpCode" | "dumpcode", _) => {}
                ("wavefrontsize32", _) => wave32 = Some(on),
                ("wavefrontsize64", _) => wave64 = Some(on),
                (_, Some(&(name, needs))) if needs.is_none_or(has) => {
                    features.choices.insert(name, on);
                }
                (_, Some(_)) if on => return Err(impossible()),
                (_, Some(_)) => {}
                (_, None) => match machine.has_feature(name) {
                    Some(default) if default == on => {}
                    Some(_) => return Err(impossible()),
                    None => {
                        return Err(Error::unsupported(format!(
                            "LLVM 22 knows no feature `{name}`"
                        )));
                    }
                },
            }
        }
        features.wave_size = match (wave32, wave64) {
            (Some(a), Some(b)) if a == b => {
                return Err(Error::invalid("the features must leave exactly one wave size"));
            }
            (Some(true), _) | (_, Some(false)) => Some(WaveSize::Wave32),
            (Some(false), _) | (_, Some(true)) => Some(WaveSize::Wave64),
            (None, None) => None,
        };
        Ok(features)
    }

    /// Adds what the request asks for. IR is built for its features, so neither side overrides.
    pub fn merge(mut self, requested: &Self) -> Result<Self, Error> {
        for (&name, &on) in &requested.choices {
            if *self.choices.entry(name).or_insert(on) != on {
                return Err(Error::invalid(format!("the IR and the request disagree on `{name}`")));
            }
        }
        self.require_wave_size(requested.wave_size)?;
        Ok(self)
    }

    pub fn require_wave_size(&mut self, size: Option<WaveSize>) -> Result<(), Error> {
        match (self.wave_size, size) {
            (Some(have), Some(want)) if have != want => Err(Error::invalid(format!(
                "both wave{} and wave{} are asked for",
                have as u32, want as u32
            ))),
            _ => {
                self.wave_size = self.wave_size.or(size);
                Ok(())
            }
        }
    }

    /// One spelling for each set of features, since LLVM builds a subtarget for each spelling.
    pub fn to_attribute(&self, wave_size: WaveSize) -> String {
        let is_wave64 = wave_size == WaveSize::Wave64;
        let waves = [("wavefrontsize32", !is_wave64), ("wavefrontsize64", is_wave64)];
        let entries = self.choices.clone().into_iter().chain(waves);
        let entries = entries.map(|(name, on)| format!("{}{name}", if on { '+' } else { '-' }));
        entries.collect::<Vec<_>>().join(",")
    }
}
