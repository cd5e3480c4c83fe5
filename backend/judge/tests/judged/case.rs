//! Builds a pipeline from shader text, and runs it on lavapipe and on every GPU in both wave sizes.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use wavesmith_core::pipeline::{Binding, Layout, Pipeline, Shader, ShaderStage};
use wavesmith_core::{CodeObject, Error, Options, WaveSize};
use wavesmith_judge::{
    Emulated, Interface, Lavapipe, Loaded, Results, Scene, Style, Tolerance, compare,
};

pub const GPUS: [&str; 3] = ["gfx1030", "gfx1100", "gfx1201"];
/// Of a shader from [`compute`], and how many values of each type one of them may `put`.
pub const THREADS: usize = 128;
pub const SLOTS: usize = 128;

pub static LAVAPIPE: LazyLock<Lavapipe> = LazyLock::new(|| {
    // The service's tests keep their Mesa here too, and each test may be a process of its own.
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("drivers");
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    Lavapipe::fetch(&folder.join("builds"), env!("CARGO_BIN_EXE_wavesmith-lavapipe").as_ref())
        .unwrap()
});

pub fn compile(pipeline: &Pipeline, gpu: &str, wave_size: WaveSize) -> Result<CodeObject, Error> {
    let options = Options { wave_size: Some(wave_size), ..Options::new(gpu.parse().unwrap()) };
    wavesmith_native::Native::default().compile_pipeline(pipeline, &options)
}

/// Runs a program on a file, which goes after its arguments, and gives its output and the file `out`.
pub fn tool(program: &str, arguments: &str, name: &str, input: &[u8]) -> (String, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), input).unwrap();
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).arg(name).current_dir(&folder);
    let output = command.output().unwrap_or_else(|error| panic!("{program}: {error}"));
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{program}: {log}");
    (log, std::fs::read(folder.path().join("out")).unwrap_or_default())
}

fn shader(stage: ShaderStage, code: Vec<u8>) -> Shader {
    tool("spirv-val", "--scalar-block-layout --target-env vulkan1.3", "in.spv", &code);
    Shader { stage: Some(stage), code, entry_point: "main".into(), ..Shader::default() }
}

pub fn glslang(stage: ShaderStage, arguments: &str, text: &str) -> Shader {
    let name = match stage {
        ShaderStage::Vertex => "in.vert",
        ShaderStage::Fragment => "in.frag",
        ShaderStage::Compute => "in.comp",
    };
    shader(
        stage,
        tool("glslangValidator", &format!("-V {arguments} -o out"), name, text.as_bytes()).1,
    )
}

pub fn assemble(stage: ShaderStage, text: &str) -> Shader {
    shader(stage, tool("spirv-as", "--target-env vulkan1.2 -o out", "in.txt", text.as_bytes()).1)
}

pub fn glsl(stage: ShaderStage, text: &str) -> Shader {
    glslang(
        stage,
        "--target-env vulkan1.2",
        &format!("{}\n#line 1\n{text}", include_str!("prelude.glsl")),
    )
}

/// Each thread has random `u`, `s` and `f`, and gives its results to `put`. Bindings 0 to 2 are taken.
pub fn compute(declarations: &str, body: &str) -> Case {
    let frame = include_str!("compute.glsl");
    let text = format!("{frame}\n#line 1\n{declarations}\nvoid run() {{\n{body}\n}}");
    Case::new([glsl(ShaderStage::Compute, &text)]).with(|scene| {
        let edges = [0, 1, u32::MAX, 1 << 31, i32::MAX as u32, 0x80, 0xffff, 32];
        let pairs = edges.into_iter().flat_map(|a| edges.map(|b| [a, b]));
        let Some(bound) = scene.bindings.iter().find(|bound| (bound.set, bound.binding) == (0, 0))
        else {
            return;
        };
        let inputs = &mut scene.buffers[bound.elements[0].buffer.unwrap()].bytes;
        for (thread, pair) in inputs.chunks_mut(32).zip(pairs) {
            thread[..8].copy_from_slice(pair.map(u32::to_le_bytes).as_flattened());
        }
    })
}

pub fn graphics(vertex: &str, fragment: &str) -> Case {
    Case::new([glsl(ShaderStage::Vertex, vertex), glsl(ShaderStage::Fragment, fragment)])
}

/// Two triangles in perspective that face opposite ways. Declares `corner()` and `noise()`.
pub const TRIANGLES: &str = "
    vec4 corner() {
        const vec4 corners[6] = {
            {-0.93, -0.97, 0.2, 1}, {1.73, -1.61, 1.1, 1.9}, {-1.21, 1.17, 0.9, 1.3},
            {0.97, 0.91, 0.7, 1}, {1.43, -1.13, 0.3, 1.5}, {-0.61, 0.77, 0.5, 0.8}};
        return corners[gl_VertexIndex % 6];
    }
    vec4 noise(int seed) { return fract(vec4(0.37, 0.61, 0.83, 0.29) * (gl_VertexIndex * 3 + seed * 7 + 1)); }
";

pub fn plain_vertex() -> String {
    format!(
        "{TRIANGLES} layout(location = 0) out vec4 v; void main() {{ gl_Position = corner(); v = noise(0); }}"
    )
}

/// Lavapipe has no inputs or outputs of 16 bits, and crashes on most functions of halves.
pub fn without_16_bits(text: &str) -> String {
    text.replace("16vec", "32vec")
}

/// A fragment shader that gets `v`, which runs from 0 to 1, and writes `o[0]` and on.
pub fn fragment(outputs: usize, declarations: &str, body: &str) -> Case {
    graphics(
        &plain_vertex(),
        &format!(
            "layout(location = 0) in vec4 v; layout(location = 0) out vec4 o[{outputs}];
            {declarations}\nvoid main() {{\n{body}\n}}"
        ),
    )
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

type Edit = Box<dyn Fn(&mut Scene)>;

pub struct Case {
    pub pipeline: Pipeline,
    pub style: Style,
    pub tolerance: Tolerance,

    /// The shader reads values that Vulkan leaves undefined.
    pub clears_memory: bool,
    edits: Vec<Edit>,
}

impl Case {
    pub fn new(shaders: impl IntoIterator<Item = Shader>) -> Self {
        let style = Style {
            settings: 0..=u64::MAX,
            integers: 0..=u64::MAX,
            floats: -2.0..=2.0,
            levels: 4,
            groups: [2, 1, 1],
            instances: 1,
            ..Style::guess(1)
        };
        let pipeline = Pipeline { shaders: shaders.into_iter().collect(), ..Pipeline::default() };
        Self {
            pipeline,
            style,
            tolerance: Tolerance::STRICT,

            clears_memory: false,
            edits: Vec::new(),
        }
    }

    pub fn set(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn with(mut self, edit: impl Fn(&mut Scene) + 'static) -> Self {
        self.edits.push(Box::new(edit));
        self
    }

    pub fn within(self, relative: f64) -> Self {
        self.set(|case| case.tolerance.relative = relative)
    }

    pub fn laid_out(self, bindings: impl IntoIterator<Item = Binding>) -> Self {
        let layout = Layout::packed(bindings.into_iter().collect()).unwrap();
        self.set(|case| case.pipeline.layout = Some(layout))
    }

    pub fn scene(&self) -> Scene {
        let mut scene = Scene::invent(&self.pipeline, &Interface::of(&self.pipeline), &self.style);
        self.edits.iter().for_each(|edit| edit(&mut scene));
        scene
    }

    pub fn on_lavapipe(&self, scene: &Scene) -> Results {
        LAVAPIPE.session(&self.pipeline).run(scene).unwrap()
    }

    /// `check` gets the wave size, and says what is wrong.
    #[track_caller]
    pub fn on_every_gpu(
        &self,
        scene: &Scene,
        check: impl Fn(usize, &Emulated) -> Result<(), String>,
    ) {
        let mut failures = Vec::new();
        for (gpu, wave_size) in
            GPUS.into_iter().flat_map(|gpu| [(gpu, WaveSize::Wave32), (gpu, WaveSize::Wave64)])
        {
            let run = || {
                let code =
                    compile(&self.pipeline, gpu, wave_size).map_err(|error| error.to_string())?;
                let loaded = Loaded::new(&self.pipeline, &code)?;
                keep(&format!("{gpu}-{wave_size:?}"), &self.pipeline, &loaded);
                check(
                    wave_size as usize,
                    &loaded.run(scene, self.clears_memory).map_err(|error| error.to_string())?,
                )
            };
            failures.extend(run().err().map(|error| format!("{gpu} {wave_size:?}: {error}")));
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }

    #[track_caller]
    pub fn agrees(&self) {
        self.agrees_with(self);
    }

    /// For what lavapipe lacks: it runs another pipeline, which must give the same results.
    #[track_caller]
    pub fn agrees_with(&self, reference: &Case) {
        let scene = self.scene();
        let expected = reference.on_lavapipe(&scene);
        self.on_every_gpu(&scene, |_, emulated| {
            let results = [&expected, &emulated.results];
            let comparison = compare(&scene, results, &[], &emulated.is_near_edge, self.tolerance);
            let is_right = comparison.wrong == 0 && !comparison.is_trivial();
            if is_right { Ok(()) } else { Err(format!("{comparison:?}")) }
        });
    }
}

/// Saves the SPIR-V and the listing in the folder that `WAVESMITH_JUDGE_KEEP` names, if it does.
pub fn keep(name: &str, pipeline: &Pipeline, loaded: &Loaded) {
    let Some(folder) = std::env::var_os("WAVESMITH_JUDGE_KEEP") else { return };
    let save =
        |name: String, bytes: &[u8]| std::fs::write(Path::new(&folder).join(name), bytes).unwrap();
    save(format!("{name}.s"), loaded.listing.as_bytes());
    for shader in &pipeline.shaders {
        save(format!("{name}.{:?}.spv", shader.stage.unwrap()), &shader.code);
    }
}
