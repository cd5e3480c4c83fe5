//! What a scenario found, and its table.

use std::fmt;
use std::time::Duration;

use wavesmith_client::v1::Origin;

pub const HEADINGS: [&str; 9] =
    ["", "requests", "failed", "hits", "p50", "p90", "p99", "p99.9", "max"];

/// One request.
#[derive(Clone, Default)]
pub struct Sample {
    pub class: &'static str,
    pub due: Duration,
    pub latency: Duration,
    pub has_failed: bool,
    pub origin: Option<Origin>,
    pub compile_us: u64,
    pub elf_bytes: usize,
}

/// A name, and points on a plot.
pub type Series = (String, Vec<(f64, f64)>);

#[derive(Default)]
pub struct Results {
    pub samples: Vec<Sample>,
    /// Readings from the node, by the second.
    pub gauges: Vec<Series>,
    pub notes: Vec<String>,
    pub faults: Vec<String>,
}

/// Seconds, sorted. Every sample is kept, so percentiles are exact.
pub struct Times(Vec<f64>);

impl Times {
    pub fn new(seconds: impl IntoIterator<Item = f64>) -> Self {
        let mut seconds: Vec<_> = seconds.into_iter().collect();
        seconds.sort_unstable_by(f64::total_cmp);
        Self(seconds)
    }

    /// A failure counts as endless, or a server could look quick by refusing.
    pub fn latencies<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Self {
        let seconds =
            |s: &Sample| if s.has_failed { f64::INFINITY } else { s.latency.as_secs_f64() };
        Self::new(samples.into_iter().map(seconds))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The least time that `share` of the samples are within.
    pub fn within(&self, share: f64) -> f64 {
        let rank = (share * self.count() as f64).ceil() as usize;
        self.0.get(rank.max(1) - 1).copied().unwrap_or(f64::NAN)
    }
}

pub fn time(seconds: f64) -> String {
    match seconds {
        f64::INFINITY => "failed".to_owned(),
        ..0.000_999_5 => format!("{:.0} µs", seconds * 1e6),
        ..0.999_95 => format!("{:.1} ms", seconds * 1e3),
        0.0.. => format!("{seconds:.2} s"),
        _ => "none".to_owned(),
    }
}

impl Results {
    /// In the order in which they first finished.
    pub fn classes(&self) -> Vec<&'static str> {
        let mut classes = Vec::new();
        for sample in &self.samples {
            if !classes.contains(&sample.class) {
                classes.push(sample.class);
            }
        }
        classes
    }

    pub fn of(&self, class: &'static str) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(move |sample| sample.class == class)
    }

    pub fn compiles(&self) -> usize {
        self.samples.iter().filter(|sample| sample.origin == Some(Origin::Miss)).count()
    }

    /// One for each class, under [`HEADINGS`].
    pub fn rows(&self) -> Vec<Vec<String>> {
        let row = |class: &'static str| {
            let times = Times::latencies(self.of(class));
            let is_hit = |s: &&Sample| {
                matches!(s.origin, Some(Origin::Memory | Origin::Disk | Origin::Shared))
            };
            let hit_share = self.of(class).filter(is_hit).count() as f64 / times.count() as f64;
            let mut cells = vec![
                class.to_owned(),
                times.count().to_string(),
                self.of(class).filter(|sample| sample.has_failed).count().to_string(),
                format!("{:.1}%", hit_share * 100.0),
            ];
            cells.extend([0.5, 0.9, 0.99, 0.999, 1.0].map(|share| time(times.within(share))));
            cells
        };
        self.classes().into_iter().map(row).collect()
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headings = (!self.samples.is_empty()).then(|| HEADINGS.map(String::from).to_vec());
        for row in headings.into_iter().chain(self.rows()) {
            write!(f, "  {:<22}", row[0])?;
            row[1..].iter().try_for_each(|cell| write!(f, "{cell:>10}"))?;
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "  {note}"))?;
        self.faults.iter().try_for_each(|fault| writeln!(f, "  FAULT: {fault}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_exact_and_a_quick_failure_is_the_worst_of_all() {
        let sample = |ms| Sample {
            latency: Duration::from_millis(ms),
            has_failed: ms == 0,
            ..Sample::default()
        };
        let results = Results { samples: (0..100).map(sample).collect(), ..Results::default() };
        assert_eq!(
            results.rows()[0][1..],
            ["100", "1", "0.0%", "50.0 ms", "90.0 ms", "99.0 ms", "failed", "failed"]
        );
    }
}
