//! `wavesmith run`, with programs that are no graphics drivers.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::{TempDir, tempdir};

use crate::support::{self, shader, wavesmith};
use crate::{in_checkout, output_of};

/// With a private service, and every file in `folder`.
fn run_in(folder: &TempDir) -> Command {
    let mut command = wavesmith();
    command.arg("run").current_dir(folder).env_remove("WAVESMITH_SERVER");
    command.env("WAVESMITH_CACHE_DIR", "cache").env("TMPDIR", folder.path());
    command
}

fn shell(folder: &TempDir, script: &str) -> Command {
    let mut command = run_in(folder);
    command.args(["--", "sh", "-c", script]);
    command
}

fn stderr(output: &Output) -> &str {
    str::from_utf8(&output.stderr).unwrap()
}

#[test]
fn it_ends_as_the_program_does_and_leaves_nothing_behind() {
    let folder = tempdir().unwrap();
    let output = shell(&folder, "exit 42").output().unwrap();
    assert_eq!(output.status.code(), Some(42));
    assert!(stderr(&output).starts_with("wavesmith: no shaders came through"), "{output:?}");
    for signal in [Signal::TERM, Signal::KILL, Signal::SEGV] {
        let script = format!("ulimit -c 0; kill -{} $$", signal.as_raw());
        assert_eq!(
            shell(&folder, &script).output().unwrap().status.signal(),
            Some(signal.as_raw())
        );
    }
    let output = run_in(&folder).args(["--", "./absent"]).output().unwrap();
    assert_eq!(output.status.code(), Some(127));
    assert!(stderr(&output).contains("cannot run ./absent"));
    let left = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.filter(|name| name != "cache").count(), 0);
}

#[test]
fn a_signal_reaches_the_program() {
    let folder = tempdir().unwrap();
    let script = "trap 'exit 7' TERM; echo ready; for i in $(seq 600); do sleep 0.1; done";
    let mut run =
        shell(&folder, script).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(run.stdout.take().unwrap()).lines().next();
    kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(7));
}

#[test]
fn a_signal_that_was_ignored_stays_ignored() {
    let mut nohup = Command::new("nohup");
    nohup.arg(wavesmith().get_program()).args(["run", "--server", "unix:unused"]);
    assert_eq!(output_of(nohup.args(["sh", "-c", "kill -HUP $$; echo alive"])), "alive\n");
}

#[test]
fn a_private_service_keeps_its_cache_from_run_to_run() {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("a.ll"), shader(1)).unwrap();
    let script = r#""$0" compile a.ll --gpu navi21 --json --server "$WAVESMITH_SERVER""#;
    for origin in ["miss", "disk"] {
        let line = output_of(shell(&folder, script).arg(wavesmith().get_program()));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap()["cache"], origin);
    }
}

#[test]
fn the_users_own_settings_are_kept() {
    let folder = tempdir().unwrap();
    let mut command = run_in(&folder);
    command.args(["--radv-llvm", "printenv", "WAVESMITH_SERVER", "RADV_DEBUG", "LD_PRELOAD"]);
    command.envs([
        ("WAVESMITH_SERVER", "unix:mine"),
        ("RADV_DEBUG", "nocache"),
        ("LD_PRELOAD", "libm.so.6"),
    ]);
    let socket = folder.path().canonicalize().unwrap().join("mine");
    let expected = format!("unix:{}\nnocache,llvm\nlibm.so.6:/", socket.display());
    let printed = output_of(&mut command);
    assert!(printed.starts_with(&expected), "{printed}");
}

#[test]
fn bad_settings_are_refused_before_the_program_starts() {
    let folder = tempdir().unwrap();
    std::fs::create_dir(folder.path().join("a b")).unwrap();
    for (variable, value, says) in [
        ("WAVESMITH_SERVER", "nowhere", "neither HOST:PORT nor unix:PATH"),
        ("WAVESMITH_BACKEND", "gcc", "is none of default, llvm"),
        ("WAVESMITH_TIMEOUT_MS", "soon", "not a positive number"),
        ("TMPDIR", "a b", "without a space or colon"),
    ] {
        let output = shell(&folder, "echo started").env(variable, value).output().unwrap();
        assert!(stderr(&output).contains(says), "{output:?}");
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]));
    }
}

#[test]
fn another_user_of_llvm_is_left_alone() {
    let folder = tempdir().unwrap();
    let (llc, source) = (["llc-22", "-mtriple=amdgcn-mesa-mesa3d", "-mcpu=gfx1030"], shader(1));
    assert_eq!(
        support::run(run_in(&folder).args(llc), source.as_bytes()),
        support::run(Command::new(llc[0]).args(&llc[1..]), source.as_bytes())
    );
}

#[test]
fn with_an_unsupported_llvm_the_shim_says_so_once_and_stands_aside() {
    let folder = tempdir().unwrap();
    let source = in_checkout("service/tests/drivers/other_llvm.c");
    output_of(Command::new("cc").arg(source).arg("-lLLVM-22").current_dir(&folder));
    let output = run_in(&folder).arg(Path::new("./a.out")).output().unwrap();
    assert_eq!(output.stdout, b"gfx1030\n");
    let why = "the shim works only with a shared LLVM 15 or 19";
    assert_eq!(
        stderr(&output),
        format!(
            "wavesmith: leaving shaders to the driver: {why}\n\
             wavesmith: shaders: 0 from the service, 3 by the driver (first because: {why})\n"
        )
    );
}
