//! How a library tells `wavesmith run` what it did.
//!
//! Each event is one line, appended at once to the file that [`VARIABLE`] names. So every process
//! of a program is counted, even one that crashes or never runs its exit handlers.
//!
//! A line takes as long as creating a prefetched pipeline, and a hundredth of compiling one. So both
//! of those are counted in shared memory, in files beside that one.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use wavesmith_client::Error;
use wavesmith_client::v1::Origin;

use crate::shared_count;

pub const VARIABLE: &str = "WAVESMITH_REPORT";

/// The source of what the driver compiled itself. Other sources are origins' names.
const DRIVER: &str = "driver";
const PREFETCHED: &str = "prefetched";
/// The sources of pipelines that have a count in shared memory.
const COUNTED: [&str; 2] = [PREFETCHED, DRIVER];
/// The one kind of thing that is prefetched.
pub const PIPELINES: &str = "pipelines";

/// Counts one kind of thing for one library.
pub struct Reporter {
    things: &'static str,
    file: Option<PathBuf>,
    prefetched: Option<&'static AtomicU64>,
    left_to_driver: Option<&'static AtomicU64>,
    has_spoken: AtomicBool,
}

impl Reporter {
    /// `things` is a plural, such as `shaders`. The summary has a line for each.
    pub fn from_env(things: &'static str) -> Self {
        let file = std::env::var_os(VARIABLE).map(PathBuf::from);
        let beside = file.as_ref().filter(|_| things == PIPELINES);
        let [prefetched, left_to_driver] =
            COUNTED.map(|source| shared_count::open(&beside?.with_added_extension(source)));
        Self { things, file, prefetched, left_to_driver, has_spoken: AtomicBool::new(false) }
    }

    pub fn served(&self, origin: Origin) {
        self.append(origin.name(), "");
    }

    pub fn served_from_prefetch(&self) {
        match self.prefetched {
            Some(count) => _ = count.fetch_add(1, Ordering::Relaxed),
            None => self.append(PREFETCHED, ""),
        }
    }

    /// Counts one that was left to the driver. The first also gets a line on standard error.
    pub fn left_to_driver(&self, why: &Error) {
        let is_first = !self.has_spoken.swap(true, Ordering::Relaxed);
        if let Some(count) = self.left_to_driver.filter(|_| !is_first) {
            count.fetch_add(1, Ordering::Relaxed);
            return;
        }
        let why = why.to_string().replace(char::is_control, " ");
        self.append(DRIVER, &why);
        if is_first {
            say(format_args!("leaving {} to the driver: {why}", self.things));
        }
    }

    fn append(&self, source: &str, why: &str) {
        // Opened each time, since a host may close descriptors that it does not know.
        let file = self.file.as_ref().map(|path| OpenOptions::new().append(true).open(path));
        if let Some(Ok(mut file)) = file {
            let _ = file.write_all(format!("{}\t{source}\t{why}\n", self.things).as_bytes());
        }
    }
}

/// Writes a line to standard error, without the lock that a fork could leave held.
pub fn say(message: impl Display) {
    let _sigpipe = crate::sigpipe::Muted::new();
    if let Ok(stderr) = std::io::stderr().as_fd().try_clone_to_owned() {
        let _ = File::from(stderr).write_all(format!("wavesmith: {message}\n").as_bytes());
    }
}

/// The totals for one kind of thing.
#[derive(Default)]
struct Tally<'a> {
    things: &'a str,
    by_source: BTreeMap<&'a str, u64>,
    first_reason: Option<&'a str>,
}

/// Adds up a report file, into one line for each kind of thing.
pub fn summary(file: &Path) -> Vec<String> {
    let report = std::fs::read(file).unwrap_or_default();
    let counts =
        COUNTED.map(|source| shared_count::read(&file.with_added_extension(source)).unwrap_or(0));
    tallies(&String::from_utf8_lossy(&report), counts).iter().map(Tally::to_string).collect()
}

fn tallies(report: &str, counts: [u64; COUNTED.len()]) -> Vec<Tally<'_>> {
    let mut tallies = BTreeMap::<_, Tally<'_>>::new();
    let by_source: BTreeMap<_, _> =
        COUNTED.into_iter().zip(counts).filter(|(_, count)| *count > 0).collect();
    if !by_source.is_empty() {
        tallies.insert(PIPELINES, Tally { things: PIPELINES, by_source, first_reason: None });
    }
    for line in report.lines() {
        let [things, source, why] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else { continue };
        let tally = tallies.entry(things).or_insert(Tally { things, ..Tally::default() });
        *tally.by_source.entry(source).or_default() += 1;
        if source == DRIVER {
            tally.first_reason.get_or_insert(why);
        }
    }
    tallies.into_values().collect()
}

impl Display for Tally<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let served = || self.by_source.iter().filter(|(source, _)| **source != DRIVER);
        write!(f, "{}: {} from the service", self.things, served().map(|(_, n)| n).sum::<u64>())?;
        let origins: Vec<_> = served().map(|(origin, n)| format!("{n} {origin}")).collect();
        if !origins.is_empty() {
            write!(f, " ({})", origins.join(", "))?;
        }
        write!(f, ", {} by the driver", self.by_source.get(DRIVER).unwrap_or(&0))?;
        self.first_reason.map_or(Ok(()), |why| write!(f, " (first because: {why})"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_thing_gets_a_line_and_a_cut_off_event_is_skipped() {
        let report = "shaders\tmiss\t\npipelines\tdriver\tgone\nshaders\tdisk\t\n\
                      pipelines\tdriver\tpaused\nshaders\tmiss\t\nshad";
        assert_eq!(
            tallies(report, [4, 3]).iter().map(Tally::to_string).collect::<Vec<_>>(),
            [
                "pipelines: 4 from the service (4 prefetched), 5 by the driver (first because: gone)",
                "shaders: 3 from the service (1 disk, 2 miss), 0 by the driver",
            ]
        );
    }
}
