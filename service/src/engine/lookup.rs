//! Answers a batch of queries from the cache alone.

use std::time::Instant;

use prost::Message;
use tracing::instrument;
use wavesmith_core::Error;
use wavesmith_proto::v1::{CompileResponse, Origin, Query};

use super::shader::Shader;
use super::{Engine, record};
use crate::access::Caller;
use crate::cache::Entry;
use crate::config::Right;

/// A reply stops growing once it holds this much.
pub const LOOKUP_REPLY_BYTES: usize = 2 << 20;
/// Queries whose memory misses go to the slower tiers together.
const GROUP_SIZE: usize = 32;

pub type Found = Result<Option<CompileResponse>, Error>;

/// The queries of one group that memory could not answer, with their places.
type Missing = Vec<(usize, Shader)>;

impl Engine {
    /// Answers the first queries, as many as fit in a reply and in the tenant's rate.
    #[instrument(skip_all, fields(queries = queries.len()))]
    pub async fn lookup(&self, caller: &Caller, queries: Vec<Query>) -> Result<Vec<Found>, Error> {
        caller.require(Right::Lookup)?;
        let (count, limit) = (queries.len(), self.config.limits.batch_size);
        if count > limit {
            return Err(Error::too_large(format!(
                "the batch has {count} queries; the limit is {limit}"
            )));
        }
        let (mut answers, mut bytes) = (Vec::with_capacity(count), 0);
        let mut queries = queries.into_iter();
        let mut over_rate = Ok(());
        while answers.len() < count && over_rate.is_ok() {
            let started = Instant::now();
            let admitted = queries.by_ref().take(GROUP_SIZE).take_while(|_| {
                over_rate = caller.tenant.admit_shader();
                over_rate.is_ok()
            });
            for found in self.lookup_group(caller, admitted.collect()).await {
                bytes += found.as_ref().map_or_else(
                    |e| e.message.len(),
                    |hit| hit.iter().map(Message::encoded_len).sum(),
                );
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
        if answers.is_empty() { over_rate.map(|()| answers) } else { Ok(answers) }
    }

    async fn lookup_group(&self, caller: &Caller, queries: Vec<Query>) -> Vec<Found> {
        let mut missing = Missing::new();
        let begin = |(index, query)| {
            self.in_memory(caller, index, self.shader_of(caller, query)?, &mut missing)
        };
        let mut answers: Vec<_> = queries.into_iter().enumerate().map(begin).collect();
        // A shader that reads layout values comes round twice.
        while !missing.is_empty() {
            let keys: Vec<_> = missing.iter().map(|(_, shader)| shader.key).collect();
            let ask_shared = missing.iter().any(|(_, shader)| shader.backend.is_worth_sharing);
            let found = self.cache.beyond_memory(&keys, ask_shared).await;
            for ((index, shader), found) in std::mem::take(&mut missing).into_iter().zip(found) {
                if let Some((entry, origin)) = found {
                    answers[index] =
                        self.follow(caller, index, shader, (&entry, origin), &mut missing);
                }
            }
        }
        answers
    }

    fn in_memory(
        &self,
        caller: &Caller,
        index: usize,
        shader: Shader,
        missing: &mut Missing,
    ) -> Found {
        match self.cache.in_memory(&shader.key) {
            Some(entry) => self.follow(caller, index, shader, (&entry, Origin::Memory), missing),
            None => {
                missing.push((index, shader));
                Ok(None)
            }
        }
    }

    fn follow(
        &self,
        caller: &Caller,
        index: usize,
        mut shader: Shader,
        (entry, origin): (&Entry, Origin),
        missing: &mut Missing,
    ) -> Found {
        match shader.accept(entry, origin)? {
            None => self.in_memory(caller, index, shader, missing),
            Some(_) if caller.may(Right::Compile) && self.audit.wants_source(&shader.key) => {
                Ok(None)
            }
            hit => Ok(hit),
        }
    }

    fn shader_of(&self, caller: &Caller, query: Query) -> Result<Shader, Error> {
        let Query { shader_digest, layout, backend, spirv } = query;
        if shader_digest.len() != blake3::OUT_LEN {
            return Err(Error::invalid(format!(
                "a shader digest has 32 bytes, not {}",
                shader_digest.len()
            )));
        }
        Shader::new(&caller.tenant, shader_digest, self.backend(backend, spirv)?, layout, spirv)
    }
}
