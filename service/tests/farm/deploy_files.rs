//! The files of `deploy/` that need Docker, Kubernetes or systemd to run, judged by those tools.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{example, in_checkout, output_of, wavesmith};

/// Runs a command line in `deploy/`.
fn tool(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(in_checkout("deploy"));
    command
}

fn with_secrets() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut make = Command::new(in_checkout("deploy/make-secrets"));
    output_of(make.arg(folder.path().join("all")).arg("farm.example.org"));
    std::os::unix::fs::symlink("all/proxy", folder.path().join("secrets")).unwrap();
    folder
}

fn check_proxy(folder: &TempDir, nodes: &str) {
    fs::write(folder.path().join("nodes.cfg"), nodes).unwrap();
    let mut check = tool("haproxy -c -dW -f");
    check.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    check.arg(in_checkout("deploy/config/haproxy.cfg")).args(["-f", "nodes.cfg"]);
    output_of(check.current_dir(folder));
}

#[test]
fn the_compose_file_is_valid_and_all_that_it_mounts_exists() {
    let folder = with_secrets();
    let mut config = tool("docker-compose -f compose/compose.yaml config --format json");
    let config = output_of(config.env("SECRETS", folder.path().join("all")));
    let config: Value = serde_json::from_str(&config).unwrap();
    let services = config["services"].as_object().unwrap();
    assert_eq!(services.len(), 6);
    let volumes = services.values().flat_map(|service| service["volumes"].as_array().unwrap());
    for mount in volumes.filter(|volume| volume["type"] == "bind") {
        assert!(Path::new(mount["source"].as_str().unwrap()).exists(), "{mount}");
    }
    check_proxy(&folder, &fs::read_to_string(in_checkout("deploy/compose/nodes.cfg")).unwrap());
}

#[test]
fn the_chart_renders_with_the_shipped_configuration() {
    let other_way = "--set monitoring.enabled=true,node.autoscaling.enabled=false,\
        networkPolicy=false,store.endpoint=https://store.example.org,node.env.WAVESMITH_LOG=warn";
    output_of(&mut tool("helm lint --strict helm/wavesmith"));
    output_of(&mut tool(&format!("helm lint --strict helm/wavesmith {other_way}")));
    let usual = output_of(&mut tool("helm template farm helm/wavesmith"));
    let other = output_of(&mut tool(&format!("helm template farm helm/wavesmith {other_way}")));
    for kind in ["HorizontalPodAutoscaler", "NetworkPolicy"] {
        assert!(usual.contains(kind) && !other.contains(kind), "{kind}");
    }
    assert!(other.contains("alert: WavesmithNodeDown") && !usual.contains("PrometheusRule"));

    for name in ["node.toml", "haproxy.cfg"] {
        let quoted = usual.lines().find_map(|line| line.strip_prefix(&format!("  {name}: ")));
        let shipped = fs::read_to_string(in_checkout("deploy/config").join(name)).unwrap();
        assert_eq!(serde_json::from_str::<String>(quoted.unwrap()).unwrap(), shipped);
    }
    let nodes = usual.split_once("nodes.cfg: |\n").unwrap().1.split_once("\n---").unwrap().0;
    check_proxy(&with_secrets(), &format!("{nodes}\n"));
}

#[test]
fn every_alert_fires_on_its_trouble_and_not_without() {
    output_of(&mut tool("promtool check config monitoring/prometheus.yml"));
    let rules = output_of(&mut tool("promtool check rules monitoring/alerts.yml"));
    assert!(rules.contains("14 rules"), "give a new rule its trouble in alerts.test.yml");
    output_of(&mut tool("promtool test rules monitoring/alerts.test.yml"));
}

fn unit() -> String {
    fs::read_to_string(in_checkout("deploy/systemd/wavesmith.service")).unwrap()
}

#[test]
fn the_unit_is_valid_and_hardened() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("wavesmith.service");
    let program = wavesmith().get_program().display().to_string();
    fs::write(&path, unit().replace("ExecStart=wavesmith", &format!("ExecStart={program}")))
        .unwrap();
    output_of(tool("systemd-analyze verify --recursive-errors=no").arg(&path));
    output_of(tool("systemd-analyze security --offline=true --threshold=15").arg(&path));
}

/// The calls that a name in `SystemCallFilter=` stands for.
fn expand(name: &str) -> BTreeSet<String> {
    if !name.starts_with('@') {
        return [name.to_owned()].into();
    }
    let group = output_of(tool("systemd-analyze syscall-filter").arg(name));
    let members = group.lines().skip(1).map(str::trim).filter(|line| !line.starts_with('#'));
    members.flat_map(expand).collect()
}

#[test]
fn the_unit_allows_every_system_call_of_a_confined_compile() {
    let mut allowed = BTreeSet::new();
    for filter in unit().lines().filter_map(|line| line.strip_prefix("SystemCallFilter=")) {
        let calls = filter.trim_start_matches('~').split(' ').flat_map(expand).collect();
        allowed = if filter.starts_with('~') { &allowed - &calls } else { &allowed | &calls };
    }
    let folder = tempfile::tempdir().unwrap();
    let mut strace = tool("strace --follow-forks --summary-only --summary-columns=name -o calls");
    strace.arg(wavesmith().get_program()).arg("compile").arg(example("cases/fatptr-atomics.ll"));
    output_of(strace.args(["--gpu", "gfx1030", "--cache-dir", "cache"]).current_dir(&folder));
    let summary = fs::read_to_string(folder.path().join("calls")).unwrap();
    let rows = summary.lines().skip(2).take_while(|line| !line.starts_with('-'));
    let made: BTreeSet<_> = rows.map(|row| row.trim().to_owned()).collect();
    assert!(made.contains("seccomp") && made.contains("landlock_restrict_self"), "{made:?}");
    assert_eq!(&made - &allowed, BTreeSet::new());
}
