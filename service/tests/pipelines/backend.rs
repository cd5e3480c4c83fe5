//! `wavesmith driver`, and archives as inputs.

use std::process::Command;

use prost::Message;
use rustix::process::{Signal, kill_process};
use serde_json::json;
use wavesmith_client::v1::StoredPipeline;
use wavesmith_fossilize::{Hash, Tag};

use crate::archives::{Recording, name, render_pass, stage};
use crate::mesa::{self, Ran, radv, warm, wavesmith};
use crate::support::run;

fn compile(folder: &tempfile::TempDir) -> Command {
    let mut command = wavesmith();
    command.args(["compile", "--backend", "driver", "--json", "--cache-dir", "cache"]);
    command.current_dir(folder);
    command
}

#[test]
fn an_archive_gives_a_line_and_a_file_for_each_pipeline_and_is_compiled_once() {
    let folder = tempfile::tempdir().unwrap();
    Recording::game().save(folder.path(), "game.foz");
    let first =
        Ran::of(compile(&folder).args(["game.foz", "--gpu", "gfx1030", "--out-dir", "out"]));
    assert!(first.succeeded, "{}", first.log);
    assert_eq!(first.column("pipeline"), (1..=5).map(name).collect::<Vec<_>>().join(" "));
    assert_eq!(first.column("cache"), "miss miss miss miss miss");
    let line = &first.lines[4];
    assert_eq!([&line["input"], &line["backend"], &line["gpu"]], ["game.foz", "driver", "navi21"]);
    assert_eq!(line["stages"], json!([{"stage": "vs"}, {"stage": "fs"}]));
    assert!(line["compile_us"].as_u64().unwrap() > 0);
    let file = std::fs::read(folder.path().join("out/0000000000000005.bin")).unwrap();
    let stored = StoredPipeline::decode(&*file).unwrap();
    assert_eq!((stored.verify(), stored.binaries.len()), (Ok(()), 2));
    assert_eq!(line["driver_keys"][0]["pipeline_key"], hex::encode(stored.pipeline_key));

    let again = Ran::of(compile(&folder).args([".", "--gpu", "navi21"]));
    assert_eq!(again.column("cache"), "disk disk disk disk disk");
    assert_eq!(again.column("compile_us"), "0 0 0 0 0");
    let afresh =
        Ran::of(compile(&folder).args([".", "--gpu", "navi21", "--no-cache", "--out-dir", "new"]));
    assert_eq!(afresh.column("cache"), "miss miss miss miss miss");
    assert_eq!(std::fs::read(folder.path().join("new/0000000000000005.bin")).unwrap(), file);
}

#[test]
fn every_kind_of_bad_pipeline_fails_alone_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let mut recording = Recording::of("game");
    recording.0.add_spirv(Hash(9), &[1, 2, 3, 4, 5, 6]);
    let extension = *b"SPV_KHR_cooperative_matrix\0\0";
    let extension = extension.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    let header = [0x0723_0203, 0x10000, 0, 1, 0, 8 << 16 | 10];
    recording.0.add_spirv(Hash(10), &header.into_iter().chain(extension).collect::<Vec<_>>());
    let mut outside = stage(1, 32, 0);
    outside["specializationInfo"]["mapEntries"][0]["offset"] = 1.into();
    let cases = [
        (json!({"layout": name(8)}), "invalid", "pipeline layout 0000000000000008 is not in"),
        (json!({"stage": stage(9, 32, 0)}), "invalid", "not SPIR-V"),
        (json!({"stage": outside}), "invalid", "constant 0 lies outside"),
        (json!({"flags": "many"}), "invalid", "flags: \"many\" is not"),
        (json!({"stage": stage(10, 32, 0)}), "unsupported", "VK_KHR_cooperative_matrix"),
        (json!({"pNext": [{"sType": 1_999_999_000}]}), "unsupported", "1999999000 is unknown"),
        // The module has no entry point for this stage, which the driver takes on trust.
        (json!({"stage": stage(2, 32, 0)}), "internal", "crashed"),
        (json!({}), "ok", ""),
    ];
    for (number, (changes, ..)) in (1..).zip(&cases) {
        recording = recording.compute(number, changes.clone());
    }
    let mut bytes =
        recording.add(Tag::RayTracingPipeline, 1, json!({})).compute(20, json!({})).0.finish();
    bytes.pop();
    std::fs::write(folder.path().join("bad.foz"), bytes).unwrap();
    std::fs::write(folder.path().join("text.foz"), "no archive, though long enough").unwrap();

    let ran = Ran::of(compile(&folder).args(["bad.foz", "text.foz", "--gpu", "navi21", "-j1"]));
    let more = [("unsupported", "ray-tracing"), ("invalid", "not a Fossilize archive")];
    let expected: Vec<_> = cases.iter().map(|case| (case.1, case.2)).chain(more).collect();
    assert_eq!((ran.succeeded, ran.lines.len()), (false, expected.len()));
    for (line, (status, text)) in ran.lines.iter().zip(expected) {
        assert!(
            line["status"] == status && line["error"].as_str().unwrap_or_default().contains(text),
            "{line}"
        );
    }
    assert!(ran.log.contains("bad.foz: the last entry is cut off"), "{}", ran.log);
}

#[test]
fn rarer_structures_reach_the_driver() {
    let folder = tempfile::tempdir().unwrap();
    let conversion =
        json!({"sType": 1_000_156_000, "format": 1_000_156_003, "components": [0, 0, 0, 0]});
    let image = json!({"binding": 1, "descriptorType": 1, "descriptorCount": 1, "stageFlags": 16, "immutableSamplers": [name(1)]});
    let mutable = json!({"sType": 1_000_351_002, "mutableDescriptorTypeLists": [[6, 7]]});
    let bindings =
        json!([{"descriptorType": 1_000_351_000, "descriptorCount": 1, "stageFlags": 16}]);
    let mut recording = Recording::of("game")
        .add(Tag::Sampler, 1, json!({"pNext": [conversion]}))
        .add(Tag::SetLayout, 2, json!({"bindings": [image]}))
        .add(Tag::SetLayout, 3, json!({"bindings": bindings, "pNext": [mutable]}))
        .add(Tag::PipelineLayout, 2, json!({"setLayouts": [name(2)]}))
        .add(Tag::PipelineLayout, 3, json!({"setLayouts": [name(3)]}));
    let mut two_views = render_pass();
    two_views["subpasses"][0]["viewMask"] = 3.into();
    recording.0.add_render_pass2(Hash(2), &two_views);
    let changes = [
        json!({}),
        json!({"layout": name(2)}),
        json!({"layout": name(3)}),
        json!({"renderPass": name(2)}),
        json!({"pNext": [{"sType": 1_000_470_005, "flags": 0x101}]}),
        json!({"pNext": [{"sType": 1_000_068_000, "storageBuffers": 3, "uniformBuffers": 3}]}),
    ];
    // Numbers 26 apart give the same shaders.
    for (index, changes) in (0..).zip(changes) {
        recording = recording.graphics(1 + 26 * index, changes);
    }
    recording.save(folder.path(), "rare.foz");
    let ran = Ran::of(compile(&folder).args(["rare.foz", "--gpu", "navi31"]));
    assert!(ran.succeeded, "{}", ran.log);
    let keys: std::collections::HashSet<_> =
        ran.lines.iter().map(|line| &line["driver_keys"]).collect();
    assert_eq!(keys.len(), 6, "{}", ran.column("driver_keys"));
}

#[test]
fn a_confined_worker_that_hangs_costs_one_pipeline() {
    let server = mesa::server("[workers]\ncount = 1\ntime_limit = '4s'");
    let one = |number| {
        Recording::of("game").compute(number, json!({})).save(server.folder.path(), "one.foz")
    };
    assert!(warm(&server, &one(1), "navi21").succeeded);
    let about = |pid: i32, file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let has_radv =
        |pid: &rustix::process::Pid| about(pid.as_raw_pid(), "maps").contains("libvulkan_radeon");
    let worker = server.workers().into_iter().find(has_radv).unwrap();
    assert!(!has_radv(&server.pid()));
    assert!(about(worker.as_raw_pid(), "status").contains("Seccomp:\t2"));

    kill_process(worker, Signal::STOP).unwrap();
    assert_eq!(warm(&server, &one(2), "navi21").column("status"), "timeout");
    assert_eq!(warm(&server, &one(2), "navi21").column("status"), "ok");
    assert_eq!(server.metric("wavesmith_worker_restarts_total", "timed_out"), 1.0);
    assert_eq!(server.metric("wavesmith_compile_seconds_count", "backend=\"driver\""), 2.0);
}

#[test]
fn a_driver_reads_only_the_settings_that_its_description_names() {
    let folder = tempfile::tempdir().unwrap();
    Recording::of("game").compute(1, json!({})).save(folder.path(), "one.foz");
    let settings = folder.path().join("settings");
    std::fs::create_dir(&settings).unwrap();
    let rule = r#"<driconf><device driver="radv"><application name="game" application_name_match="game">
        <option name="radv_invariant_geom" value="true"/></application></device></driconf>"#;
    std::fs::write(settings.join("game.conf"), rule).unwrap();
    let keys = [("plain", false, false), ("barred", true, false), ("tuned", true, true)].map(
        |(name, is_set, is_readable)| {
            let mut description = radv().description;
            description
                .env
                .extend(is_set.then(|| ("DRIRC_CONFIGDIR".into(), settings.display().to_string())));
            description.readable.extend(is_readable.then(|| settings.clone()));
            std::fs::write(folder.path().join("mine.toml"), toml::to_string(&description).unwrap())
                .unwrap();
            let mut add = wavesmith();
            add.args(["driver", "add", "mine.toml", "--name", name, "--gpu", "navi21"]);
            run(add.env("WAVESMITH_DRIVERS_DIR", "drivers").current_dir(&folder), b"");
            let mut compile = compile(&folder);
            compile.args(["one.foz", "--gpu", "navi21", "--driver", name]);
            Ran::of(compile.env("WAVESMITH_DRIVERS_DIR", "drivers")).column("driver_keys")
        },
    );
    assert!(keys[0].contains("global_key") && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[test]
fn a_request_only_chooses_among_registered_drivers_and_gpus() {
    let folder = tempfile::tempdir().unwrap();
    Recording::of("game").compute(1, json!({})).save(folder.path(), "one.foz");
    let path = radv().description.library.display().to_string();
    let error = |arguments: &[&str], drivers: &std::path::Path| {
        let ran = Ran::of(
            compile(&folder).arg("one.foz").args(arguments).env("WAVESMITH_DRIVERS_DIR", drivers),
        );
        assert_eq!(ran.column("status"), "unsupported");
        ran.column("error")
    };
    assert!(
        error(&["--gpu", "navi21", "--driver", &path], &mesa::DRIVERS)
            .starts_with("no driver is called")
    );
    assert!(error(&["--gpu", "navi99"], &mesa::DRIVERS).contains("it has pitcairn, "));
    assert!(error(&["--gpu", "navi21"], folder.path()).contains("wavesmith driver add"));
}

#[test]
fn what_is_no_usable_driver_is_not_registered() {
    let folder = tempfile::tempdir().unwrap();
    let library = radv().description.library;
    let refusal = |path: &std::path::Path, more: &[&str]| {
        let mut add = wavesmith();
        let ran = Ran::of(
            add.args(["driver", "add"])
                .arg(path)
                .args(more)
                .env("WAVESMITH_DRIVERS_DIR", folder.path()),
        );
        assert!(!ran.succeeded && std::fs::read_dir(&folder).unwrap().next().is_none());
        ran.log
    };
    assert!(refusal(folder.path(), &[]).contains("holds no libvulkan_radeon.so"));
    assert!(refusal(&library, &["--name", "../up"]).contains("is no name"));
    assert!(refusal(&library, &["--gpu", "navi21,navi99"]).contains("does not start as navi99"));
    let lavapipe = library.with_file_name("libvulkan_lvp.so");
    let log = refusal(&lavapipe, &["--gpu", "navi21"]);
    assert!(log.contains("lacks VK_KHR_pipeline_binary"), "{log}");
}

#[test]
fn binaries_that_left_the_cache_are_made_again() {
    let server = mesa::server("");
    let archive = Recording::game().save(server.folder.path(), "game.foz");
    let first = warm(&server, &archive, "navi21");
    assert_eq!(
        warm(&server, &archive, "navi21").column("cache"),
        "memory memory memory memory memory"
    );
    let build =
        format!("driver-{}", first.lines[0]["driver_keys"][0]["global_key"].as_str().unwrap());
    run(wavesmith().args(["cache", "purge", "--build", &build, "--server", &server.unix]), b"");
    assert_eq!(warm(&server, &archive, "navi21").column("cache"), "miss miss miss miss miss");
    Ran::of(&mut mesa::play_through(&server.unix, &archive, "navi21")).assert_counts(5, 0);
}

#[test]
fn without_a_back_end_an_archive_is_compiled_natively() {
    let folder = tempfile::tempdir().unwrap();
    let tessellated = json!({"stages": [stage(2, 1, 0), stage(2, 2, 0), stage(2, 4, 0)]});
    Recording::game().graphics(6, tessellated).save(folder.path(), "game.foz");
    let mut command = wavesmith();
    command.args(["compile", "game.foz", "--gpu", "navi31", "--json", "--no-cache"]);
    let ran = Ran::of(command.args(["--cache-dir=cache", "--out-dir=out"]).current_dir(&folder));
    assert_eq!(ran.column("status"), "ok ok ok ok ok unsupported");
    assert!(ran.log.contains("tessellation"), "{}", ran.log);
    let line = &ran.lines[4];
    let stages = [&line["backend"], &line["stages"][0]["stage"], &line["stages"][1]["stage"]];
    assert_eq!(stages, ["native", "vs", "fs"]);
    let [one, two] =
        [1, 2].map(|n| std::fs::read(folder.path().join(format!("out/{}.elf", name(n)))).unwrap());
    assert_ne!(one, two, "each has its own specialisation");
}
