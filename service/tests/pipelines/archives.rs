//! Small archives of our own shaders.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use wavesmith_fossilize::{Application, Hash, Id, Tag, Writer};

use crate::support::run;

const COMPUTE: &str = "layout(constant_id = 0) const uint number = 0;
    layout(binding = 0) buffer Out { uint value; };
    void main() { value = number; }";
const VERTEX: &str = "void main() { gl_Position = vec4(gl_VertexIndex, 0, 0, 1); }";
const FRAGMENT: &str = "layout(constant_id = 0) const int shade = 0;
    layout(location = 0) out vec4 colour;
    void main() { colour = vec4(shade); }";

static MODULES: LazyLock<[Vec<u32>; 3]> = LazyLock::new(|| {
    [("comp", COMPUTE), ("vert", VERTEX), ("frag", FRAGMENT)].map(|(stage, source)| {
        let out = tempfile::NamedTempFile::new().unwrap();
        let mut glslang = Command::new("glslangValidator");
        glslang.args(["-V", "--stdin", "-S", stage, "-o"]).arg(out.path());
        run(&mut glslang, format!("#version 450\n{source}").as_bytes());
        std::fs::read(out)
            .unwrap()
            .as_chunks()
            .0
            .iter()
            .map(|word| u32::from_le_bytes(*word))
            .collect()
    })
});

pub fn name(number: u64) -> String {
    Hash(number).to_string()
}

/// Every archive has modules 1 to 3, and objects of each other kind numbered 1.
pub struct Recording(pub Writer);

impl Recording {
    /// Of a Vulkan 1.0 program.
    pub fn of(program: &str) -> Self {
        let mut this = Self(Writer::new());
        let features = json!({"robustBufferAccess": 1});
        let application = Application {
            name: program.into(),
            api_version: 1 << 22,
            features,
            ..Default::default()
        };
        this.0.add_application(Hash(1), &application);
        (1..).zip(&*MODULES).for_each(|(number, words)| this.0.add_spirv(Hash(number), words));
        let buffer =
            json!({"binding": 0, "descriptorType": 7, "descriptorCount": 1, "stageFlags": 32});
        this.add(Tag::SetLayout, 1, json!({"bindings": [buffer]}))
            .add(Tag::PipelineLayout, 1, json!({"setLayouts": [name(1)]}))
            .add(Tag::RenderPass, 1, render_pass())
    }

    /// Three compute pipelines and two graphics ones.
    pub fn game() -> Self {
        let computing = (1..=3).fold(Self::of("game"), |all, n| all.compute(n, json!({})));
        (4..=5).fold(computing, |all, n| all.graphics(n, json!({})))
    }

    pub fn add(mut self, tag: Tag, number: u64, state: Value) -> Self {
        self.0.add(Id { tag, hash: Hash(number) }, &state);
        self
    }

    /// A pipeline whose code is different for each number, with `changes` laid over its state.
    pub fn compute(self, number: u64, changes: Value) -> Self {
        let state = json!({"layout": name(1), "stage": stage(1, 32, number)});
        self.add(Tag::ComputePipeline, number, merged(state, changes))
    }

    pub fn graphics(self, number: u64, changes: Value) -> Self {
        let state = json!({
            "layout": name(1),
            "renderPass": name(1),
            "stages": [stage(2, 1, 0), stage(3, 16, number)],
            "vertexInputState": {},
            "inputAssemblyState": {"topology": 3},
            "viewportState": {"viewportCount": 1, "scissorCount": 1},
            "rasterizationState": {"lineWidth": 1.0},
            "multisampleState": {"rasterizationSamples": 1},
            "depthStencilState": {},
            "colorBlendState": {"attachments": [{"colorWriteMask": 15}]},
            "dynamicState": {"dynamicState": [0, 1]},
        });
        self.add(Tag::GraphicsPipeline, number, merged(state, changes))
    }

    pub fn save(self, folder: &Path, name: &str) -> PathBuf {
        let path = folder.join(name);
        std::fs::write(&path, self.0.finish()).unwrap();
        path
    }
}

pub fn render_pass() -> Value {
    json!({
        "attachments": [{"format": 37, "samples": 1, "loadOp": 2, "finalLayout": 2}],
        "subpasses": [{"colorAttachments": [{"attachment": 0, "layout": 2}]}],
    })
}

pub fn stage(module: u64, stage: u32, constant: u64) -> Value {
    // In base64, each of these letters gives the constant's first byte a value of its own.
    let data = format!("{}AAAAA==", (b'A' + constant as u8 % 26) as char);
    let constants =
        json!({"data": data, "mapEntries": [{"constantID": 0, "offset": 0, "size": 4}]});
    json!({"module": name(module), "stage": stage, "name": "main", "specializationInfo": constants})
}

fn merged(mut state: Value, changes: Value) -> Value {
    state.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    state
}
