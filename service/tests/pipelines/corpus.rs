//! Real programs' archives.

use std::path::PathBuf;

use wavesmith_fossilize::Archive;

use crate::mesa::{self, GPUS, Ran, play_through, warm};

fn archives() -> PathBuf {
    wavesmith_corpus::folder().join("foz")
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn every_pipeline_is_read_with_all_that_it_needs() {
    let mut pipelines = 0;
    for file in std::fs::read_dir(archives()).unwrap() {
        let archive = Archive::open(&file.unwrap().path()).unwrap();
        for pipeline in archive.pipelines() {
            let extract = Archive::from_bytes(archive.extract(pipeline).unwrap()).unwrap();
            let stages = extract.stages(pipeline).unwrap();
            assert_eq!(extract.spirv(stages[0].module).unwrap()[0], 0x0723_0203);
            assert!(!extract.applications_of(pipeline).is_empty());
            pipelines += 1;
        }
    }
    assert!(pipelines > 0);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn warmed_programs_start_with_no_compile() {
    let server = mesa::server("");
    let everywhere = ["vkcube", "vkd3d-demos", "vkmark"].map(|name| (name, &GPUS[..]));
    let once = [("piglit-zink", &GPUS[..1]), ("mpv", &GPUS[1..2]), ("glmark2-zink", &GPUS[2..])];
    for (name, gpus) in everywhere.into_iter().chain(once) {
        let archive = archives().join(name).with_extension("foz");
        let warmed = warm(&server, &archive, &gpus.join(","));
        assert!(warmed.succeeded, "{}", warmed.log);
        for gpu in gpus {
            Ran::of(&mut play_through(&server.tcp, &archive, gpu))
                .assert_counts(warmed.lines.len() / gpus.len(), 0);
        }
    }
}
