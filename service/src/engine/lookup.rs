//! Answers a batch of queries from the cache alone.

use std::time::Instant;

use prost::Message;
use wavesmith_core::Error;
use wavesmith_proto::Digest;
use wavesmith_proto::v1::{CompileResponse, Origin, Query};

use super::shader::Shader;
use super::{Engine, record};

/// A reply stops growing once it holds this much.
pub const LOOKUP_REPLY_BYTES: usize = 2 << 20;
/// Queries whose memory misses go to the slower tiers together.
const GROUP_SIZE: usize = 32;

pub type Found = Result<Option<CompileResponse>, Error>;

impl Engine {
    /// Answers the first queries, as many as fit in a reply.
    pub async fn lookup(&self, queries: Vec<Query>) -> Result<Vec<Found>, Error> {
        let (count, limit) = (queries.len(), self.config.limits.batch_size);
        if count > limit {
            return Err(Error::too_large(format!(
                "the batch has {count} queries; the limit is {limit}"
            )));
        }
        let (mut answers, mut bytes) = (Vec::with_capacity(count), 0);
        let mut queries = queries.into_iter();
        while answers.len() < count {
            let started = Instant::now();
            for found in self.lookup_group(queries.by_ref().take(GROUP_SIZE)).await {
                match &found {
                    Ok(Some(hit)) => bytes += hit.encoded_len(),
                    Ok(None) => {}
                    Err(error) => bytes += error.message.len(),
                }
                if bytes > LOOKUP_REPLY_BYTES && !answers.is_empty() {
                    return Ok(answers);
                }
                // A miss is counted when its source arrives.
                if let Some(result) = found.as_ref().map(Option::as_ref).transpose() {
                    record(
                        result.map_or(Origin::Memory, CompileResponse::origin),
                        result.err(),
                        started,
                    );
                }
                answers.push(found);
            }
        }
        Ok(answers)
    }

    async fn lookup_group(&self, queries: impl Iterator<Item = Query>) -> Vec<Found> {
        let (mut answers, mut missing) = (Vec::new(), Vec::new());
        for (index, query) in queries.enumerate() {
            answers.push(
                self.shader_of(query)
                    .and_then(|shader| self.in_memory(index, shader, &mut missing)),
            );
        }
        // A shader that reads layout values comes round twice.
        while !missing.is_empty() {
            let keys: Vec<_> = missing.iter().map(|(_, shader)| shader.key()).collect();
            let found = self.cache.beyond_memory(keys).await;
            for ((index, mut shader), found) in std::mem::take(&mut missing).into_iter().zip(found)
            {
                let Some((entry, origin)) = found else { continue };
                answers[index] = match shader.accept(shader.key(), &entry, origin) {
                    Ok(None) => self.in_memory(index, shader, &mut missing),
                    done => done,
                };
            }
        }
        answers
    }

    /// Follows a shader through memory, and adds it to `missing` where that ends in a miss.
    fn in_memory(
        &self,
        index: usize,
        mut shader: Shader,
        missing: &mut Vec<(usize, Shader)>,
    ) -> Found {
        loop {
            let key = shader.key();
            let Some(entry) = self.cache.in_memory(&key) else {
                missing.push((index, shader));
                return Ok(None);
            };
            if let Some(reply) = shader.accept(key, &entry, Origin::Memory)? {
                return Ok(Some(reply));
            }
        }
    }

    fn shader_of(&self, query: Query) -> Result<Shader, Error> {
        let Query { shader_digest, layout, backend } = query;
        let digest = Digest::from_slice(&shader_digest).map_err(|_| {
            Error::invalid(format!("a shader digest has 32 bytes, not {}", shader_digest.len()))
        })?;
        Shader::new(digest, self.backend(backend)?, layout)
    }
}
