//! An endless supply of shaders: a few modules, each made new by a comment.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use wavesmith_client::v1::{CompileRequest, Options, Query};
use wavesmith_corpus::Corpus;
use wavesmith_proto::shader_digest_from_hash;

/// What generated shaders are compiled for.
pub const GPU: &str = "gfx1030";
const GENERATED_MODULES: u64 = 100;

#[derive(Clone)]
pub struct Shaders {
    modules: Arc<[Module]>,
    /// Tells these shaders from all that a server has seen.
    edition: u64,
}

#[derive(Clone)]
struct Module {
    text: Vec<u8>,
    /// Has taken in `text`, so a digest costs the generator next to nothing.
    hasher: blake3::Hasher,
    options: Options,
}

impl Shaders {
    /// From a corpus, takes at least `count` modules if it has them, spread evenly.
    pub fn open(corpus: Option<&Path>, count: u64) -> anyhow::Result<Self> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut modules = Vec::new();
        if let Some(folder) = corpus {
            let corpus = Corpus::open(folder, 1)?;
            for module in
                corpus.modules.iter().step_by((corpus.modules.len() / count as usize).max(1))
            {
                modules.push(Module::new(std::fs::read(&module.text)?, &module.gpu));
            }
            ensure!(!modules.is_empty(), "the corpus holds no .ll file");
            random.shuffle(&mut modules);
        } else {
            let module = |_| Module::new(generate(&mut random).into(), GPU);
            modules.extend((0..GENERATED_MODULES).map(module));
        }
        Ok(Self { modules: modules.into(), edition: 0 })
    }

    pub fn unseen(&self) -> Self {
        Self { edition: fastrand::u64(..), ..self.clone() }
    }

    /// Only the module of median size, so that every compile is the same work.
    pub fn typical(&self) -> Self {
        let mut by_size: Vec<_> = self.modules.iter().collect();
        by_size.sort_by_key(|module| module.text.len());
        Self { modules: [by_size[by_size.len() / 2].clone()].into(), ..*self }
    }

    /// Shaders of one module must have the same code.
    pub fn module_of(&self, shader: u64) -> usize {
        shader as usize % self.modules.len()
    }

    pub fn query(&self, shader: u64) -> Query {
        let Module { hasher, options, .. } = &self.modules[self.module_of(shader)];
        let hash = hasher.clone().update(self.comment(shader).as_bytes()).finalize();
        let shader_digest = shader_digest_from_hash(&hash, options).as_bytes().to_vec().into();
        Query { shader_digest, ..Query::default() }
    }

    pub fn request(&self, shader: u64) -> CompileRequest {
        let Module { text, options, .. } = &self.modules[self.module_of(shader)];
        let source = [text, self.comment(shader).as_bytes()].concat().into();
        CompileRequest { source, options: Some(options.clone()), ..CompileRequest::default() }
    }

    fn comment(&self, shader: u64) -> String {
        format!("\n; {:x} {shader}\n", self.edition)
    }
}

impl Module {
    fn new(text: Vec<u8>, gpu: &str) -> Self {
        let hasher = blake3::Hasher::new().update(&text).clone();
        Self { text, hasher, options: Options { gpu: gpu.to_owned(), ..Options::default() } }
    }
}

/// A shader of 20 to 640 operations. As in a game, most are small.
fn generate(random: &mut fastrand::Rng) -> String {
    pixel_shader((20.0 * 32f64.powf(random.f64())) as usize, random)
}

/// About `length` operations, each on values from shortly before it.
pub fn pixel_shader(length: usize, random: &mut fastrand::Rng) -> String {
    let mut text = "define amdgpu_ps float @main(float %v0, float %v1) {\n".to_owned();
    for value in 2..=length {
        let operation = ["fadd", "fmul", "fsub"][random.usize(..3)];
        let (last, other) = (value - 1, random.usize(value.saturating_sub(24)..value - 1));
        let _ = writeln!(text, "  %v{value} = {operation} float %v{last}, %v{other}");
    }
    text + &format!("  ret float %v{length}\n}}\n")
}
