//! The layer beside other people's programs: `vkcube` and the validation layer.

use std::process::Command;

use crate::archives::Recording;
use crate::contributions::ACCEPTING;
use crate::mesa::{self, Ran, play, play_through, radv, usr, warm, wavesmith};

const VALIDATION: &str = "VK_LAYER_KHRONOS_validation";

/// Turns validation on, and has the loader say which layers it calls.
fn validated(command: &mut Command) -> Ran {
    let ran = Ran::of(
        command
            .env("VK_ADD_LAYER_PATH", usr().join("share/vulkan/explicit_layer.d"))
            .env("VK_INSTANCE_LAYERS", VALIDATION)
            .env("VK_LOADER_DEBUG", "layer"),
    );
    assert!(ran.succeeded, "{}", ran.log);
    ran
}

/// The layers of the first device, from the top.
fn layers(ran: &Ran) -> Vec<&str> {
    let (_, after) = ran.log.split_once("vkCreateDevice layer callstack").expect(&ran.log);
    let stack = after.split_once("<Device>").unwrap().0;
    stack
        .split_whitespace()
        .filter(|word| word.starts_with("VK_LAYER_") && !word.contains("MESA"))
        .collect()
}

fn complaints(ran: &Ran) -> Vec<&str> {
    let ids = ran
        .log
        .lines()
        .filter(|line| line.contains("Validation "))
        .filter_map(|line| line.split_once("[ "));
    ids.filter_map(|(_, rest)| rest.split(' ').next()).collect()
}

#[test]
fn validation_below_the_layer_finds_nothing_new() {
    let server = mesa::server(ACCEPTING);
    // This line is too wide for a device without that feature, which shows that validation speaks.
    let wide = serde_json::json!({"rasterizationState": {"lineWidth": 2.0}});
    let archive = Recording::game().graphics(6, wide).save(server.folder.path(), "game.foz");
    assert!(warm(&server, &archive, "navi21").succeeded);
    for (features, expected) in [
        (&["--as-recorded"][..], &["VUID-VkGraphicsPipelineCreateInfo-pDynamicStates-00749"][..]),
        (&[], &[]),
    ] {
        assert_eq!(complaints(&validated(play(&archive, "navi21").args(features))), expected);
        let hits = validated(play_through(&server.unix, &archive, "navi21").args(features));
        assert_eq!(layers(&hits), ["VK_LAYER_WAVESMITH_pipelines", VALIDATION]);
        assert_eq!(complaints(&hits), expected, "{}", hits.log);
        hits.assert_counts(6, 0);
    }
    let sent =
        validated(play_through(&server.unix, &archive, "navi31").env("WAVESMITH_CONTRIBUTE", "1"));
    assert_eq!(complaints(&sent), [""; 0], "{}", sent.log);
    assert_eq!(server.metric("wavesmith_pipeline_transfers_total", "contributed"), 6.0);
    Ran::of(&mut play_through(&server.unix, &archive, "navi31")).assert_counts(6, 0);
}

#[test]
fn vkcube_draws_on_lavapipe_which_lacks_the_extension() {
    let server = mesa::server("");
    let vkcube = radv().command("navi21", &usr().join("bin/vkcube"));
    let lavapipe = usr().join("share/vulkan/icd.d/lvp_icd.json");
    let mut command = wavesmith();
    command.args(["run", "--server", &server.unix, "--", "xvfb-run", "--auto-servernum", "env"]);
    command.arg(format!("LD_LIBRARY_PATH={}", radv().description.env["LD_LIBRARY_PATH"]));
    command.arg(vkcube.get_program()).args(vkcube.get_args()).args(["--c", "20", "--wsi", "xcb"]);
    let ran = validated(command.env("VK_DRIVER_FILES", lavapipe));
    assert!(ran.log.contains("llvmpipe"), "{}", ran.log);
    assert_eq!(layers(&ran), ["VK_LAYER_WAVESMITH_pipelines", VALIDATION]);
    assert_eq!(complaints(&ran), [""; 0], "{}", ran.log);
    assert_eq!(server.metric("wavesmith_requests_total", ""), 0.0);
}
