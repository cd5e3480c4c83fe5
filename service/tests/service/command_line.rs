//! The commands, as scripts and people use them.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::inputs::{bitcode, tool};
use crate::support::{Server, example, output_of, shader, wavesmith};

/// A folder to run commands in, with a cache of its own and the examples at hand.
struct Shell(TempDir);

struct Ran {
    is_ok: bool,
    out: String,
    err: String,
}

impl Shell {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(example(""), folder.path().join("examples")).unwrap();
        Self(folder)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    /// The line may start with variables, as in a shell.
    fn command(&self, line: &str) -> Command {
        let variables: Vec<_> = line.split(' ').map_while(|word| word.split_once('=')).collect();
        let mut command = wavesmith();
        command.args(line.split(' ').skip(variables.len())).current_dir(&self.0);
        command.env("XDG_CACHE_HOME", self.0.path()).envs(variables);
        command
    }

    fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { is_ok: output.status.success(), out, err }
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Ran {
        let ran = self.run(line);
        assert!(ran.is_ok, "{line}: {}", ran.err);
        ran
    }

    #[track_caller]
    fn fails(&self, line: &str, says: &str) {
        let ran = self.run(line);
        assert!(!ran.is_ok && ran.err.contains(says), "{line}: {}", ran.err);
    }
}

impl Ran {
    fn field(&self, name: &str) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()[name].clone())
            .collect()
    }
}

#[test]
fn compile_goes_on_after_a_failure_and_reports_in_order() {
    let shell = Shell::new();
    shell.write("in/a.x.ll", shader(1));
    shell.write("in/b\u{1b}.LL", "\n junk");
    shell.write("in/deep/c.bc", bitcode(&shader(2)));
    shell.write("in/notes.txt", "not a shader");
    let servers = [Server::start(), Server::start()];
    let [tcp, unix] = [&servers[0].tcp, &servers[1].unix].map(|it| format!(" --server {it}"));
    for service in [String::new(), tcp, unix] {
        let line = format!("compile in absent.ll --gpu NAVI31 --json --out-dir out{service}");
        let first = shell.run(&line);
        assert!(
            !first.is_ok && first.err.ends_with("2 compiled, 2 failed (invalid)\n"),
            "{}",
            first.err
        );
        assert!(
            first.err.contains("in/b\\u{1b}.LL:2:2: invalid: expected top-level entity"),
            "{}",
            first.err
        );
        assert_eq!(first.field("status"), ["ok", "invalid", "ok", "invalid"]);
        assert_eq!(first.field("stages")[0][0]["stage"], "cs");
        assert!(tool("llvm-readelf-22", &["-h"], &shell.read("out/a.x.elf")).contains("gfx1100"));

        let second = shell.run(&line);
        assert_eq!(second.field("cache")[2], if service.is_empty() { "disk" } else { "memory" });
        assert_eq!(
            (&second.field("compile_us")[2], &second.field("key")),
            (&0.into(), &first.field("key"))
        );
        assert_eq!(shell.run(&format!("{line} --no-cache")).field("cache")[2], "miss");
    }
}

#[test]
fn one_output_never_replaces_another() {
    let shell = Shell::new();
    shell.write("x/a.ll", shader(1));
    shell.write("y/a.ll", shader(2));
    assert!(
        shell
            .run("compile x y --gpu gfx900 --out-dir out")
            .err
            .contains("would both be written as a.elf")
    );
}

#[test]
fn the_command_links_no_llvm() {
    let program = std::fs::read(wavesmith().get_program()).unwrap();
    assert!(!tool("llvm-readelf-22", &["-d"], &program).contains("LLVM"));
    assert!(!tool("llvm-nm-22", &[], &program).contains("LLVMContextCreate"));
    let worker = std::fs::read(Path::new(env!("CARGO_BIN_EXE_wavesmith-llvm-worker"))).unwrap();
    assert!(tool("llvm-nm-22", &[], &worker).contains("LLVMContextCreate"));
}

#[test]
fn only_a_compile_by_llvm_or_of_ir_text_starts_llvm() {
    let shell = Shell::new();
    shell.write("a.ll", shader(1));
    shell.write("b.bc", bitcode(&shader(2)));
    for (input, cache, starts_llvm) in [
        ("a.ll", "miss", true),
        ("a.ll", "disk", false),
        ("a.ll --backend=native", "miss", true),
        ("b.bc --backend=native", "miss", false),
        ("b.bc --backend=fastest", "miss", false),
        ("examples/tonemap.spv", "miss", false),
        ("examples/game.foz", "miss", false),
    ] {
        let mut strace = Command::new("strace");
        strace.args(["--follow-forks", "--trace=execve", "--string-limit=4096", "-o", "programs"]);
        strace.arg(wavesmith().get_program()).args(["compile", "--gpu=navi21", "--json"]);
        strace.arg("--cache-dir=cache").args(input.split(' ')).current_dir(&shell.0);
        assert!(output_of(&mut strace).contains(&format!("\"cache\":\"{cache}\"")), "{input}");
        let programs = String::from_utf8(shell.read("programs")).unwrap();
        assert_eq!(programs.contains("wavesmith-llvm-worker"), starts_llvm, "{input}: {programs}");
    }
}

#[test]
fn a_layout_gives_one_key_however_it_is_written() {
    let shell = Shell::new();
    let preset = String::from_utf8(shell.read("examples/layouts/preset.toml")).unwrap();
    shell.write(
        "windows.toml",
        format!(
            "\u{feff}{}",
            preset.replace('\n', "\r\n").replace("storage_buffer", "STORAGE_BUFFER")
        ),
    );
    shell.write("bare.toml", preset.replace("address32_hi", "#"));
    let layouts = [
        "examples/layouts/preset.toml",
        "examples/layouts/explicit.json",
        "windows.toml",
        "bare.toml --address32-hi 4294934528",
    ];
    let keys = layouts.map(|layout| {
        shell
            .ok(&format!("compile examples/copy.ll --gpu navi21 --json --layout {layout}"))
            .field("key")
    });
    assert!(keys.iter().all(|key| *key == keys[0]));
    let conflict =
        shell.run("compile examples/copy.ll --gpu navi21 --layout windows.toml --address32-hi 0x1");
    assert!(conflict.err.contains("0xffff8000 in the layout file but 0x1"), "{}", conflict.err);
}

#[test]
fn inspect_shows_a_code_object_or_ir() {
    let shell = Shell::new();
    shell.ok("compile examples/copy.ll examples/cases/smem-constant-base.ll --gpu navi21 --out-dir . --layout examples/layouts/preset.toml");
    for (line, shows) in [
        (
            "inspect copy.elf",
            &[
                "Stage cs `main`",
                "16 waves per SIMD",
                "offset of set 0 binding 2",
                "buffer_store_dword",
            ][..],
        ),
        ("inspect smem-constant-base.elf", &["Abs32Hi", "in this image at"]),
        ("inspect examples/scale.ll --gpu tahiti", &["GPU gfx600", "addr64"]),
    ] {
        let out = shell.ok(line).out;
        assert!(shows.iter().all(|wanted| out.contains(wanted)), "{out}");
    }
    shell.write("cut.elf", &shell.read("copy.elf")[..300]);
    assert!(shell.run("inspect cut.elf").err.contains("malformed code object"));
}

#[test]
fn warm_takes_the_gpu_from_the_folder_and_then_does_only_what_is_missing() {
    let shell = Shell::new();
    shell.write("farm/navi21/game/a.ll", shader(1));
    shell.write("farm/gfx900/a.ll", shader(1));
    shell.write("farm/loose.ll", shader(2));
    let first = shell.run("warm farm --json");
    assert_eq!(first.field("gpu"), ["gfx900".into(), Value::Null, "gfx1030".into()]);
    assert!(first.err.ends_with("2 compiled, 1 failed (invalid)\n"), "{}", first.err);
    assert!(
        shell
            .ok("warm farm --gpu navi31,gfx1201")
            .err
            .ends_with("2 compiled, 2 from the disk cache\n")
    );
}

#[test]
fn explain_names_the_part_of_the_key() {
    let shell = Shell::new();
    let preset = String::from_utf8(shell.read("examples/layouts/preset.toml")).unwrap();
    shell.write("a.toml", &preset);
    shell.write("b.toml", preset.replace("count = 2", "count = 1"));
    shell.ok("compile examples/copy.ll --gpu navi21 --layout a.toml");
    for (request, says) in [
        ("examples/copy.ll --gpu navi21 --layout a.toml", "A hit, in the disk cache"),
        (
            "examples/copy.ll --gpu navi31 --layout a.toml",
            "  gpu is gfx1030 there and gfx1100 here\n",
        ),
        (
            "examples/copy.ll --gpu navi21 --layout b.toml",
            "  doff_0_0_b is 192 there and 96 here; doff_0_2_b",
        ),
        ("examples/scale.ll --gpu navi21", "because of the source"),
    ] {
        let out = shell.ok(&format!("explain {request}")).out;
        assert!(out.contains(says), "{out}");
    }
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/export-v1");
    shell.ok("cache purge --older-than 0s");
    assert!(
        shell
            .ok(&format!("cache import {}", samples.display()))
            .out
            .contains("2 are from another compiler build")
    );
}

#[test]
fn cache_operations_count_verify_purge_and_carry_entries() {
    let shell = Shell::new();
    (0..3).for_each(|number| shell.write(&format!("in/{number}.ll"), shader(number)));
    let compile = |extra: &str| shell.ok(&format!("compile in --gpu navi21 --json{extra}"));
    let key = compile("").field("key")[0].as_str().unwrap().to_owned();
    let stats = shell.ok("cache stats --json");
    assert_eq!(stats.field("entries"), [3]);

    shell.ok("cache export all");
    shell.write("cut", &shell.read("all")[..2000]);
    assert!(shell.run("cache import cut --cache-dir offline").err.contains("cut short"));
    shell.ok("cache import all --cache-dir offline");
    assert_eq!(compile(" --cache-dir offline").field("cache"), ["disk"; 3]);

    shell.write(&format!("wavesmith/v1/{}/{key}", &key[..2]), "junk");
    let verify = shell.run("cache verify");
    assert!(!verify.is_ok && verify.out == "2 whole, 1 damaged and dropped\n");
    compile("");
    shell.ok("cache purge --older-than 1h");
    shell.ok("cache purge --build other");
    shell.ok(&format!("cache purge --key {key}"));
    assert_eq!(compile("").field("cache"), ["miss", "disk", "disk"]);
    shell.ok(&format!("cache purge --build {}", stats.field("build")[0].as_str().unwrap()));
    assert_eq!(compile("").field("cache"), ["miss"; 3]);
}

#[test]
fn spirv_is_compiled_specialised_and_inspected() {
    let shell = Shell::new();
    let compile = "compile examples/tonemap.spv --gpu navi31 --json --out-dir";
    let stage = &shell.ok(&format!("{compile} plain")).field("stages")[0][0];
    assert_eq!((&stage["stage"], &stage["lds_size"]), (&"cs".into(), &256.into()));
    shell.ok(&format!("{compile} same --entry main --specialize 0=11.2"));
    shell.ok(&format!("{compile} other --specialize 0=0x40800000"));
    shell.ok(&format!("{compile} whole --specialize 0=4"));
    assert_eq!(shell.read("whole/tonemap.elf"), shell.read("other/tonemap.elf"));
    shell.fails(
        &format!("{compile} none --specialize 9=1"),
        "no specialisation constant 9; it has [0]",
    );
    shell.fails(&format!("{compile} none --specialize 0=true"), "constant 0 takes a number");
    let [plain, same, other] =
        ["plain", "same", "other"].map(|folder| shell.read(&format!("{folder}/tonemap.elf")));
    assert!(plain == same && plain != other);
    let wrong = shell.run(&format!("{compile} none --entry mian"));
    assert!(!wrong.is_ok && wrong.err.contains("it has \"main\""), "{}", wrong.err);

    shell.write("empty.toml", "");
    let unplaced = shell.run(&format!("{compile} none --layout empty.toml"));
    assert!(!unplaced.is_ok && unplaced.err.contains("layout file is empty"), "{}", unplaced.err);

    let report = shell.ok("inspect examples/tonemap.spv --gpu navi31").out;
    for expected in ["set 0 binding 2: 1 storage_buffer at offset 80", ": set 0\n", "image_store"] {
        assert!(report.contains(expected), "{report}");
    }
    assert_eq!(shell.ok("inspect plain/tonemap.elf").out, report);
}

#[test]
fn a_file_of_the_wrong_kind_is_named_for_what_it_is() {
    let shell = Shell::new();
    shell.write("empty.spv", "");
    shell.write("source.spv", "\u{feff}\r\n#version 450\r\n");
    shell.write("listing.spv", "; SPIR-V\n; Version: 1.0\n");
    shell.write("game.bin", shell.read("examples/game.foz"));
    shell.write("cut.foz", &shell.read("examples/game.foz")[..600]);
    for (input, says) in [
        ("empty.spv", "the file is empty"),
        ("source.spv", "this is shader source"),
        ("examples/tonemap.comp", "this is shader source"),
        ("listing.spv", "run `spirv-as`"),
        ("game.bin", "this is a Fossilize archive"),
        ("cut.foz", "cut off before its first pipeline"),
    ] {
        shell.fails(&format!("compile {input} --gpu navi21"), says);
    }
    shell.write("compiled.comp", shell.read("examples/tonemap.spv"));
    shell.ok("compile compiled.comp --gpu navi21");
}

#[test]
fn work_on_a_cache_that_cannot_be_used_fails() {
    let shell = Shell::new();
    shell.write("file", "");
    shell.ok("compile examples/tonemap.spv --gpu navi21 --cache-dir file");
    shell
        .fails("warm examples/tonemap.spv --gpu navi21 --cache-dir file", "1 of its writes failed");
    let by_key = format!("purge --key {}", "0".repeat(64));
    for action in ["stats", "verify", "purge --older-than 0s", &by_key, "export all"] {
        shell.fails(&format!("cache {action} --cache-dir file"), "the disk cache failed");
        shell.fails(&format!("cache {action} --cache-dir misspelt"), "there is no folder misspelt");
    }
    shell.fails("cache export examples", "replaces only a regular file");
    assert!(shell.0.path().join("examples").is_symlink());
}

#[test]
fn the_environments_server_is_used_unless_an_option_says_otherwise() {
    let (shell, server) = (Shell::new(), Server::start());
    let compile = format!("WAVESMITH_SERVER={} compile examples/tonemap.spv --gpu", server.tcp);
    shell.ok(&format!("{compile} navi21"));
    shell.ok(&format!("{compile} navi31 --cache-dir own"));
    assert_eq!(server.compiles(), 1.0);
    shell.fails(&format!("{compile} navi21 --server unix:gone"), "is `wavesmith serve` running");
    shell.fails(&format!("{compile} navi21 --server https://{}", server.tcp), "speaks no TLS");
}

#[test]
fn settings_that_cannot_be_meant_are_refused() {
    let shell = Shell::new();
    for (setting, says) in [
        ("cache.dir = '~/cache'", "write the folder's path in full"),
        ("cache.disk_size = 10", "give it a unit"),
        ("workers.niceness = 99", "at most 19"),
        ("limits.connections = 0", "connections must be above 0"),
    ] {
        shell.write("settings.toml", setting);
        shell.fails("cache stats --config settings.toml", says);
    }
}

#[test]
fn an_unknown_log_level_or_a_closed_pipe_hides_no_failure() {
    let shell = Shell::new();
    shell.write("file", "");
    let warm = "warm examples/tonemap.spv --gpu navi21 --cache-dir file";
    shell.fails(&format!("WAVESMITH_LOG=verbose {warm}"), "cannot write to the disk cache");
    let (_, closed) = std::io::pipe().unwrap();
    let status = shell.command("compile absent --gpu navi21").stderr(closed).status().unwrap();
    assert_eq!(status.code(), Some(1));
}
