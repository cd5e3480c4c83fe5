//! The comparison with RADV as a table, with a column for each GPU.

use serde_json::json;
use wavesmith_client::v1::Stage;
use wavesmith_driver::Executable;
use wavesmith_loadtest::{geometric_mean, median};

use super::{Run, Sample};

fn statistic(executable: &Executable, name: &str) -> f64 {
    executable.statistics.get(name).map_or(f64::NAN, |&value| value as f64)
}

fn growth((ours, theirs): &(Stage, Executable)) -> f64 {
    f64::from(ours.instructions) / statistic(theirs, "Instructions")
}

/// RADV counts a wave of 64 as two.
fn their_waves(theirs: &Executable) -> f64 {
    statistic(theirs, "Subgroups per SIMD") * 32.0 / f64::from(theirs.subgroup_size)
}

impl Run {
    fn stages(&self) -> impl Iterator<Item = &(Stage, Executable)> {
        self.samples.iter().flat_map(|sample| &sample.stages)
    }

    fn rows(&self) -> [(&'static str, String); 10] {
        let each = |value: fn(&Sample) -> f64| self.samples.iter().map(value);
        let speed = each(|sample| sample.radv / sample.ours);
        let first = self.samples.iter().filter_map(|s| Some(s.first_request? / s.radv));
        let count = |is_counted: &dyn Fn(&(Stage, Executable)) -> bool| {
            self.stages().filter(|stage| is_counted(stage)).count()
        };
        let as_many_waves =
            count(&|(ours, theirs)| f64::from(ours.waves_per_simd) >= their_waves(theirs));
        let more_scratch = count(&|(ours, theirs)| {
            ours.scratch_size > 0 && statistic(theirs, "Scratch size") == 0.0
        });
        let (radv, ours) = (median(each(|s| s.radv)) / 1e3, median(each(|s| s.ours)) / 1e3);
        let (stages, largest) =
            (self.stages().count(), self.stages().map(growth).fold(0.0, f64::max));
        [
            ("Pipelines compared", self.samples.len().to_string()),
            ("Median compile: RADV, Wavesmith", format!("{radv:.2} ms, {ours:.2} ms")),
            ("Times as fast", format!("**{:.1}**", geometric_mean(speed.clone()))),
            ("Times as fast, at worst", format!("{:.1}", speed.fold(f64::MAX, f64::min))),
            (
                "Through a Unix socket, over RADV's time",
                format!("{:.2}", geometric_mean(each(|s| s.through_socket / s.radv))),
            ),
            (
                "The same for a first request, looked up and stored",
                format!("{:.2}", geometric_mean(first)),
            ),
            (
                "Instructions, over ACO's",
                format!("**{:.2}**", geometric_mean(self.stages().map(growth))),
            ),
            (
                "Stages with over 1.5 times ACO's",
                format!(
                    "{} of {stages}; at most {largest:.1}",
                    count(&|stage| growth(stage) > 1.5)
                ),
            ),
            (
                "Stages with as many waves per SIMD",
                format!("{:.1}%", 100.0 * as_many_waves as f64 / stages as f64),
            ),
            ("Stages with scratch where ACO has none", more_scratch.to_string()),
        ]
    }
}

pub fn markdown(runs: &[Run], driver: &str) -> String {
    let line = |title: &str, cells: Vec<&str>| format!("| {title} | {} |\n", cells.join(" | "));
    let mut text = line(&format!("Against {driver}"), runs.iter().map(|run| &*run.gpu).collect());
    text += &format!("|{}\n", "---|".repeat(runs.len() + 1));
    let columns: Vec<_> = runs.iter().map(Run::rows).collect();
    for (row, (title, _)) in columns[0].iter().enumerate() {
        text += &line(title, columns.iter().map(|column| &*column[row].1).collect());
    }
    let mut reasons: Vec<_> = runs.iter().flat_map(|run| run.refusals.keys()).collect();
    reasons.sort();
    reasons.dedup();
    for reason in reasons {
        let counts = runs.iter().map(|run| run.refusals.get(reason).unwrap_or(&0).to_string());
        let counts: Vec<_> = counts.collect();
        text += &line(&format!("Left out: {reason}"), counts.iter().map(String::as_str).collect());
    }
    text
}

pub fn json_lines(runs: &[Run]) -> String {
    let stage = |(ours, theirs): &(Stage, Executable)| {
        json!({
            "stage": ours.kind().name(),
            "instructions": [ours.instructions, statistic(theirs, "Instructions")],
            "waves_per_simd": [ours.waves_per_simd, their_waves(theirs)],
        })
    };
    let line = |run: &Run, sample: &Sample| {
        let stages: Vec<_> = sample.stages.iter().map(stage).collect();
        let times = [sample.ours, sample.radv];
        format!(
            "{}\n",
            json!({"gpu": run.gpu, "pipeline": sample.name, "us": times, "stages": stages})
        )
    };
    runs.iter().flat_map(|run| run.samples.iter().map(move |sample| line(run, sample))).collect()
}
