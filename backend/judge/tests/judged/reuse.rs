//! Stages that pipelines have in common.

use wavesmith_core::Options;
use wavesmith_native::{Extras, Native, StageCache};

use crate::case::{TRIANGLES, graphics};

#[test]
fn a_stage_that_links_to_the_same_code_is_compiled_once_for_each_namespace() {
    let vertex = |unread: &str| {
        format!(
            "{TRIANGLES} layout(location = 0) out vec4 v; layout(location = 1) out vec4 w;
            void main() {{ gl_Position = corner(); v = noise(0); w = {unread}; }}"
        )
    };
    let fragment = |color: &str| {
        format!(
            "layout(location = 0) in vec4 v; layout(location = 1) in vec4 w;
            layout(location = 0) out vec4 o; void main() {{ o = {color}; }}"
        )
    };
    let (cache, options) = (StageCache::new(1 << 20), Options::new("gfx1100".parse().unwrap()));
    for (output, color, namespace, stages) in [
        ("noise(1)", "v", "one", 2),
        ("noise(1)", "v * v", "one", 3),
        // An output that nobody reads is no part of its stage.
        ("noise(2)", "v * v", "one", 3),
        ("noise(2)", "v * w", "one", 5),
        ("noise(1)", "v", "other", 7),
    ] {
        let pipeline = graphics(&vertex(output), &fragment(color)).pipeline;
        let extras = Extras { stages: Some((&cache, namespace)), ..Extras::default() };
        let reused = Native::default().compile_pipeline_with(&pipeline, &options, extras).unwrap();
        assert_eq!(reused, Native::default().compile_pipeline(&pipeline, &options).unwrap());
        assert_eq!(cache.stages(), stages, "{output}, {color}, {namespace}");
    }
}
