//! Keeps compiled stages by the hash of their linked IR, so that a stage which comes out the same in
//! two pipelines is compiled once.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use wavesmith_core::Stage;

use crate::Result;
use crate::ir::{Shader, Symbol};
use crate::machine::Encoded;
use crate::target::Target;

pub struct Compiled {
    pub stage: Stage,
    pub code: Encoded,
    pub symbols: Vec<Symbol>,
}

#[derive(Clone)]
struct Bytes;

impl Weighter<blake3::Hash, Arc<Compiled>> for Bytes {
    fn weight(&self, _: &blake3::Hash, compiled: &Arc<Compiled>) -> u64 {
        let tables = compiled.symbols.iter().map(|symbol| match symbol {
            Symbol::Table { bytes, .. } => bytes.len(),
            _ => 0,
        });
        (1024 + 4 * compiled.code.words.len() + tables.sum::<usize>()) as u64
    }
}

/// For any number of threads. What it holds never changes the code, only how soon it is ready.
pub struct StageCache(Cache<blake3::Hash, Arc<Compiled>, Bytes>);

/// Gathers what `Hash` writes, since BLAKE3 is fast on long inputs only.
struct Gathered(Vec<u8>);

impl Hasher for Gathered {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes are hashed by BLAKE3")
    }
}

impl StageCache {
    pub fn new(bytes: u64) -> Self {
        const USUAL_BYTES: u64 = 4096;
        Self(Cache::with_weighter((bytes / USUAL_BYTES) as usize, bytes, Bytes))
    }

    /// How many stages it holds.
    pub fn stages(&self) -> usize {
        self.0.len()
    }

    /// Stages are shared within a `namespace` only, since the time that one takes tells who had it.
    pub(crate) fn key(namespace: &str, shader: &Shader, target: &Target) -> blake3::Hash {
        let mut gathered = Gathered(Vec::with_capacity(48 * shader.value_count()));
        (namespace, target.gpu.name(), target.wave_size, shader).hash(&mut gathered);
        blake3::hash(&gathered.0)
    }

    /// Threads that want the same stage wait for the first.
    pub(crate) fn get_or_compile(
        &self,
        key: blake3::Hash,
        compile: impl FnOnce() -> Result<Arc<Compiled>>,
    ) -> Result<Arc<Compiled>> {
        self.0.get_or_insert_with(&key, compile)
    }
}
