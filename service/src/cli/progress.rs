//! A progress bar while shaders compile, and the summary after.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use wavesmith_core::{Cause, Error};
use wavesmith_proto::v1::Origin;

use super::say;

pub struct Progress {
    /// Draws only on a terminal.
    bar: ProgressBar,
    started: Instant,
    origins: BTreeMap<Origin, usize>,
    causes: BTreeMap<Cause, usize>,
}

impl Progress {
    pub fn new(shaders: usize) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} shaders, {eta} left");
        let bar = ProgressBar::new(shaders as u64).with_style(style.expect("a valid template"));
        Self { bar, started: Instant::now(), origins: BTreeMap::new(), causes: BTreeMap::new() }
    }

    /// Runs `print` with the bar out of the way.
    pub fn above<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }

    pub fn succeeded(&mut self, origin: Origin) {
        *self.origins.entry(origin).or_default() += 1;
        self.bar.inc(1);
    }

    pub fn failed(&mut self, name: &str, error: &Error) {
        *self.causes.entry(error.cause).or_default() += 1;
        let place =
            error.position.map_or(String::new(), |at| format!(":{}:{}", at.line, at.column));
        let line = format!("{name}{place}: {}: {}", error.cause.name(), error.message);
        self.above(|| say(line));
        self.bar.inc(1);
    }

    /// Prints the summary, and fails if any shader did.
    pub fn finish(self) -> ExitCode {
        self.bar.finish_and_clear();
        let origins = self.origins.iter().map(|(origin, count)| match origin {
            Origin::Miss => format!("{count} compiled"),
            Origin::Joined => format!("{count} shared a compile"),
            tier => format!("{count} from the {} cache", tier.name()),
        });
        let causes =
            self.causes.iter().map(|(cause, count)| format!("{count} failed ({})", cause.name()));
        let parts: Vec<_> = origins.chain(causes).collect();
        let total = self.bar.position();
        let noun = if total == 1 { "shader" } else { "shaders" };
        let colon = if parts.is_empty() { "" } else { ": " };
        say(format_args!(
            "{total} {noun} in {:.2?}{colon}{}",
            self.started.elapsed(),
            parts.join(", ")
        ));
        if self.causes.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
