//! The layer, in a separate process with the real Vulkan loader and an empty Mesa cache.

use std::fs::File;
use std::os::unix::net::UnixListener;

use serde_json::json;
use wavesmith_fossilize::Tag;

use crate::archives::{Recording, name, stage};
use crate::mesa::{self, GPUS, Ran, play, play_through, radv, warm, wavesmith};
use crate::support::run;

#[test]
fn after_a_warm_nothing_is_compiled_on_any_of_its_gpus() {
    let server = mesa::server("");
    let archive = Recording::game().save(server.folder.path(), "game.foz");
    Ran::of(&mut play_through(&server.tcp, &archive, "navi21")).assert_counts(0, 5);
    assert!(warm(&server, &archive, &GPUS.join(",")).succeeded);
    let server = server.restart();
    for gpu in GPUS {
        Ran::of(&mut play_through(&server.tcp, &archive, gpu)).assert_counts(5, 0);
    }
    // As a Vulkan 1.0 program, and as one that enables the extension itself.
    Ran::of(play_through(&server.tcp, &archive, "navi21").arg("--as-recorded")).assert_counts(5, 0);
    let own = Ran::of(
        play_through(&server.tcp, &archive, "navi21").arg("--bare").arg(server.folder.path()),
    );
    // What it captures or brings itself is left alone.
    assert!(own.succeeded, "{}", own.log);
    own.assert_summary(0, 5);
}

#[test]
fn a_private_service_serves_what_warm_left_in_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let archive = Recording::game().save(folder.path(), "game.foz");
    let local = |command| {
        let mut wavesmith = wavesmith();
        wavesmith.args([command, "--cache-dir"]).arg(folder.path().join("cache"));
        wavesmith
    };
    run(local("warm").args(["--backend", "driver", "--gpu", "vangogh"]).arg(&archive), b"");
    let program = play(&archive, "vangogh");
    Ran::of(local("run").arg("--").arg(program.get_program()).args(program.get_args()))
        .assert_counts(5, 0);
}

#[test]
fn another_gpu_or_another_build_gets_nothing() {
    let server = mesa::server("");
    let folder = server.folder.path();
    let archive = Recording::game().save(folder, "game.foz");
    assert!(warm(&server, &archive, "navi31").succeeded);
    // Its nearest relation.
    Ran::of(&mut play_through(&server.unix, &archive, "navi33")).assert_counts(0, 5);

    // The same code under another build ID, which is all that tells RADV's builds apart.
    let mut description = radv().description;
    let id = wavesmith_worker::build_id(&File::open(&description.library).unwrap()).unwrap();
    let mut library = std::fs::read(&description.library).unwrap();
    let at = library.windows(id.len()).position(|bytes| bytes == id).unwrap();
    library[at] ^= 1;
    description.library = folder.join("libvulkan_radeon.so");
    std::fs::write(&description.library, library).unwrap();
    std::fs::write(folder.join("other.toml"), toml::to_string(&description).unwrap()).unwrap();
    let drivers = ("WAVESMITH_DRIVERS_DIR", folder.join("drivers"));
    run(
        wavesmith()
            .args(["driver", "add", "--gpu", "navi31"])
            .arg(folder.join("other.toml"))
            .envs([drivers.clone()]),
        b"",
    );
    Ran::of(play_through(&server.unix, &archive, "navi31").envs([drivers])).assert_counts(0, 5);
    assert_eq!(server.metric("wavesmith_pipeline_transfers_total", ""), 0.0);

    Ran::of(&mut play_through(&server.unix, &archive, "navi31")).assert_counts(5, 0);
}

#[test]
fn a_key_that_depends_on_an_unrecorded_feature_is_stored_both_ways() {
    let server = mesa::server("");
    // With the line mode left to draw time, RADV's code depends on `smoothLines`.
    let dynamic = json!({"dynamicState": {"dynamicState": [0, 1, 1_000_455_020]}});
    let archive =
        Recording::of("game").graphics(1, dynamic).save(server.folder.path(), "lines.foz");
    assert_eq!(
        warm(&server, &archive, "navi21").lines[0]["driver_keys"].as_array().unwrap().len(),
        2
    );
    for features in [&["--as-recorded"][..], &[]] {
        Ran::of(play_through(&server.unix, &archive, "navi21").args(features)).assert_counts(1, 0);
    }
}

#[test]
fn libraries_and_optimised_links_are_served_and_the_rest_is_the_drivers() {
    const LIBRARY: u32 = 0x800;
    const RETAIN: u32 = 0x80_0000;
    const OPTIMISE: u32 = 0x400;
    let mut recording = Recording::of("game");
    for (first, retain, link) in [(10, 0, 0), (20, RETAIN, OPTIMISE), (30, RETAIN, OPTIMISE)] {
        let stages = [json!([]), json!([stage(2, 1, 0)]), json!([stage(3, 16, first)]), json!([])];
        for (part, stages) in (0..).zip(stages) {
            let subset = json!([{"sType": 1_000_320_002, "flags": 1 << part}]);
            let state = json!({"flags": LIBRARY | retain, "stages": stages, "pNext": subset});
            recording = recording.graphics(first + part, state);
        }
        let list = json!([{"sType": 1_000_290_000, "libraries": (first..first + 4).map(name).collect::<Vec<_>>()}]);
        let state = json!({"flags": link, "layout": name(1), "pNext": list});
        recording = recording.add(Tag::GraphicsPipeline, first + 4, state);
    }
    let server = mesa::server("");
    let archive = recording.save(server.folder.path(), "libraries.foz");
    let warmed = warm(&server, &archive, "navi21");
    assert!(warmed.succeeded, "{}", warmed.log);
    let stored = (0..).zip(&warmed.lines).filter(|(_, line)| line["binary_size"] != 0);
    assert_eq!(stored.map(|(index, _)| index).collect::<Vec<_>>(), [1, 2, 9, 14]);
    assert_ne!(warmed.lines[9]["driver_keys"], warmed.lines[14]["driver_keys"]);

    let played = Ran::of(&mut play_through(&server.unix, &archive, "navi21"));
    assert!(played.succeeded, "{}", played.log);
    played.assert_summary(4, 4);
    for index in [1, 2, 4, 9, 14] {
        assert_eq!(played.lines[index]["compiled"], false, "{index}");
    }
}

#[test]
fn with_the_service_gone_or_silent_the_driver_compiles() {
    let folder = tempfile::tempdir().unwrap();
    let archive = Recording::game().save(folder.path(), "game.foz");
    let socket = folder.path().join("socket");
    let address = format!("unix:{}", socket.display());
    Ran::of(&mut play_through(&address, &archive, "navi21")).assert_counts(0, 5);

    let _silent = UnixListener::bind(socket).unwrap();
    let ran =
        Ran::of(play_through(&address, &archive, "navi21").env_remove("WAVESMITH_TIMEOUT_MS"));
    ran.assert_counts(0, 5);
    assert!(ran.log.contains("within 250ms"), "{}", ran.log);
    let waited = |line: &serde_json::Value| {
        line["latency_us"].as_f64().unwrap() - line["compile_us"].as_f64().unwrap() >= 250e3
    };
    assert!(
        waited(&ran.lines[0]) && !ran.lines[1..].iter().all(waited),
        "{}",
        ran.column("latency_us")
    );
}

#[test]
fn a_bad_setting_turns_the_layer_off_and_says_so() {
    let server = mesa::server("");
    let archive = Recording::game().save(server.folder.path(), "game.foz");
    let ran = Ran::of(
        play_through(&server.unix, &archive, "navi21").env("WAVESMITH_CONTRIBUTE", "maybe"),
    );
    assert!(
        ran.succeeded && ran.log.contains("the Vulkan layer is off: WAVESMITH_CONTRIBUTE"),
        "{}",
        ran.log
    );
}
