//! Every scenario of `wavesmith-load` in its quick form. No time is judged here.

use std::process::Command;

/// Returns the table and the report. The generator fails on a failed request, a wrong byte or a leak.
fn load(arguments: &str) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavesmith-load"));
    command.args(arguments.split(' ')).args(["--shaders", "20", "--rate", "100"]);
    let output = command.current_dir(&folder).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{table}{}", String::from_utf8_lossy(&output.stderr));
    (table, std::fs::read_to_string(folder.path().join("wavesmith-load.html")).unwrap())
}

#[test]
fn the_four_scenarios_fill_a_table_and_a_report_that_stands_alone() {
    let (table, report) = load("--seconds 2 --players 10 --niceness 10");
    for row in ["second start", "patched shader", "interactive miss", "farm job", "known shader"] {
        assert!(table.contains(row) && report.contains(row), "{row}");
    }
    assert!(table.contains("met 4 new shaders, and caused 4 compiles"), "{table}");
    assert!(!table.contains("Memory answered 100"), "the working set fits in memory");
    assert_eq!(report.matches("<svg").count(), 4 * 4 + 1);
    assert!(!report.contains("src=") && !report.contains("href="));
}

#[test]
fn the_measurements_run() {
    let (table, _) = load("capacity overload warm-scaling big-disk --seconds 1 --entries 2000");
    for figure in ["hits a second", "% of its peak", "times as fast", "times as long"] {
        assert!(table.contains(figure), "{table}");
    }
}

#[test]
fn every_request_past_a_limit_is_refused_within_a_memory_cap() {
    let (table, _) = load("over-limit large-inputs --seconds 1 --largest 10");
    assert!(table.contains("empty queries") && table.contains("times the time"), "{table}");
}

#[test]
fn bad_clients_leave_no_connection_task_or_descriptor_behind() {
    let (table, _) = load("bad-clients --seconds 3");
    assert!(
        table.contains("Its connections: 0 before") && !table.contains(" 0 at most"),
        "{table}"
    );
}
