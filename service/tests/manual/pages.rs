//! Runs each page's `sh` and `python` blocks, in order and as written, in a copy of the checkout.
//!
//! A page has a network of its own, so its fixed ports meet nobody else's. A block that needs root,
//! a cluster, a game or a long time is fenced as `sh no-run`. It must still parse, name files that
//! exist, and give our programs only the commands and options that their `--help` has.

use std::path::Path;
use std::process::Command;

use crate::support::{in_checkout, output_of, run};
use crate::{built, mesa};

const FOLDERS: [&str; 6] = ["client", "deploy", "examples", "loadtest", "proto", "scripts"];
const WITH_HELP: [&str; 4] = ["wavesmith", "wavesmith-load", "local-farm", "benchmark"];
/// As a person would, after starting a service in the background.
const WAIT: &str =
    "until (: </dev/tcp/127.0.0.1/7878) 2>/dev/null; do kill -0 $!; sleep 0.05; done";
const INSTALL_PYTHON: &str = "pip install ./client/python";

struct Page {
    name: String,
    /// Each fence's label, and its text.
    blocks: Vec<(String, String)>,
}

fn pages() -> Vec<Page> {
    let manual = std::fs::read_dir(in_checkout("docs")).unwrap().map(|file| file.unwrap().path());
    let files = manual.filter(|path| path.is_file()).chain([in_checkout("README.md")]);
    let page = |path: std::path::PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let fenced = text.split("\n```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap());
        let blocks = fenced.map(|(label, text)| (label.to_owned(), text.to_owned())).collect();
        Page { name: path.file_name().unwrap().display().to_string(), blocks }
    };
    files.map(page).collect()
}

impl Page {
    /// Its commands as one script, if it has any.
    fn script(&self) -> Option<String> {
        let mut script = String::new();
        for (label, text) in &self.blocks {
            match label.as_str() {
                "sh" => script += &format!("{text}\n"),
                "python" => script += &format!("python3 - <<'END'\n{text}\nEND\n"),
                "sh no-run" | "c" | "llvm" | "rust" | "text" | "toml" | "json" => {}
                other => panic!("{}: a block of {other:?} would go unchecked", self.name),
            }
        }
        if script.is_empty() {
            return None;
        }
        // A page may count on what the README and the page on Python have set up.
        if !script.contains(" &\n") {
            script = format!("wavesmith serve &\n{script}");
        }
        if script.contains("import wavesmith") && !script.contains(INSTALL_PYTHON) {
            script = format!("{INSTALL_PYTHON}\n{script}");
        }
        Some(script.replace(" &\n", &format!(" &\n{WAIT}\n")))
    }
}

fn run_as_new_user(script: &str) -> Result<(), String> {
    let home = tempfile::tempdir().unwrap();
    output_of(Command::new("cp").arg("-r").args(FOLDERS.map(in_checkout)).arg(home.path()));
    std::fs::create_dir(home.path().join("target")).unwrap();
    std::os::unix::fs::symlink(built(), home.path().join("target/release")).unwrap();
    let mut shell = Command::new("timeout");
    shell.args(["300", "unshare", "--map-root-user", "--net", "--pid", "--mount-proc"]);
    shell.args(["--kill-child", "bash", "-euxc", &format!("ip link set lo up\n{script}")]);
    let path = format!("{}:{}", built().display(), std::env::var("PATH").unwrap());
    shell.current_dir(&home).env_clear().env("PATH", path).env("HOME", home.path());
    shell.env("TMPDIR", home.path()).env("WAVESMITH_DRIVERS_DIR", &*mesa::DRIVERS);
    // With no network, pip uses the packages that the tests have. To it, "0" turns isolation off.
    shell.envs([("PIP_NO_BUILD_ISOLATION", "0"), ("PIP_NO_DEPS", "1"), ("PIP_NO_INDEX", "1")]);
    let output = shell.envs([("PIP_TARGET", "site"), ("PYTHONPATH", "site")]).output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

/// Checks a line that is not run.
fn check_words(line: &str) -> Result<(), String> {
    let words: Vec<_> = line.split(" #").next().unwrap().split_whitespace().collect();
    for (index, word) in words.iter().enumerate() {
        let is_ours = word.split_once('/').is_some_and(|(top, _)| FOLDERS.contains(&top));
        if is_ours && !word.starts_with("deploy/secrets") && !in_checkout(word).exists() {
            return Err(format!("there is no {word}"));
        }
        let name = word.rsplit('/').next().unwrap();
        let is_first = index == 0 || words[0] == "wavesmith" && words[index - 1] == "--";
        if is_first && WITH_HELP.contains(&name) {
            let program = if is_ours { in_checkout(word) } else { built().join(name) };
            check_against_help(&program, &words[index + 1..])?;
        }
    }
    Ok(())
}

fn check_against_help(program: &Path, words: &[&str]) -> Result<(), String> {
    let help_of = |path: &[&str]| output_of(Command::new(program).args(path).arg("--help"));
    let (mut help, mut depth) = (help_of(&[]), 0);
    while let Some((_, commands)) = help.split_once("\nCommands:") {
        if !commands.contains(&format!("\n  {} ", words[depth])) {
            return Err(format!("there is no command {}", words[depth]));
        }
        depth += 1;
        help = help_of(&words[..depth]);
    }
    let own = words.iter().take_while(|word| !["--", "&&"].contains(word));
    let mut options = own.filter_map(|word| word.split('=').next().filter(|w| w.starts_with("--")));
    let is_known = |option: &&str| help.split_whitespace().any(|word| word == *option);
    options.find(|option| !is_known(option)).map_or(Ok(()), |it| Err(format!("there is no {it}")))
}

#[test]
fn every_page_runs_as_written() {
    let scripts = pages().into_iter().filter_map(|page| Some((page.script()?, page.name)));
    let results: Vec<_> = scripts.map(|(script, name)| (run_as_new_user(&script), name)).collect();
    assert!(results.len() >= 8, "the pages' blocks were not found");
    let failure =
        |(result, name): (Result<(), String>, _)| Some(format!("{name}:\n{}", result.err()?));
    let failures: Vec<_> = results.into_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn commands_that_cannot_run_here_agree_with_the_help_and_the_checkout() {
    for Page { name, blocks } in pages() {
        for (_, text) in blocks.iter().filter(|(label, _)| label == "sh no-run") {
            run(Command::new("bash").arg("-n"), text.as_bytes());
            for line in text.lines() {
                assert_eq!(check_words(line), Ok(()), "{name}: {line}");
            }
        }
    }
}

#[test]
fn a_wrong_command_is_noticed() {
    for (line, complaint) in [
        ("wavesmith cache shrink", "there is no command shrink"),
        ("wavesmith run -- wavesmith driver add --sweet=sid", "there is no --sweet"),
        ("helm install farm deploy/helm/gone", "there is no deploy/helm/gone"),
    ] {
        assert_eq!(check_words(line), Err(complaint.to_owned()));
    }
    let failed = run_as_new_user("wavesmith compile gone.ll --gpu navi21\ntrue");
    assert!(failed.unwrap_err().contains("gone.ll: invalid"));
}
