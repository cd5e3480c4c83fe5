//! Says which part of the key makes a request miss, by comparing it with every stored compile of
//! the same source.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use wavesmith_core::Error;
use wavesmith_proto::v1::{Difference, ExplainRequest, ExplainResponse, NearMiss, Options, Origin};

use super::Engine;
use super::admin::Scope;
use super::shader::Shader;
use crate::access::Caller;
use crate::cache::{Content, Entry, Identity};

const MOST_NEAR_MISSES: usize = 8;

impl Engine {
    pub async fn explain(
        &self,
        caller: &Caller,
        request: ExplainRequest,
    ) -> Result<ExplainResponse, Error> {
        let scope = Scope::new(caller, request.tenant)?;
        let (mut shader, input) = self.admit(caller, request.request.unwrap_or_default()).await?;
        shader.identity.tenant = scope.tenant();
        shader.key = shader.identity.key();
        loop {
            let found = match self.cache.in_memory(&shader.key) {
                Some(entry) => Some((entry, Origin::Memory)),
                None => self.cache.beyond_memory(&[shader.key], true).await.remove(0),
            };
            let Some((entry, origin)) = found else { break };
            if shader.accept(&entry, origin)?.is_some() {
                return Ok(ExplainResponse { found_in: origin.into(), near_misses: Vec::new() });
            }
        }

        let (options, mut nearest) = (Options::from(input.options), BTreeSet::new());
        for tier in self.cache.tiers().filter(|&tier| tier != Origin::Shared) {
            let mut entries = self.entries(tier, scope.clone());
            while let Some((_, entry)) = entries.try_next().await? {
                if entry.source_hash == input.source_hash
                    && !matches!(entry.content, Some(Content::Reads(_)))
                {
                    let differences = differences(&entry, &shader, &options);
                    nearest.insert((differences.len(), differences));
                }
                if nearest.len() > MOST_NEAR_MISSES {
                    nearest.pop_last();
                }
            }
        }
        let difference =
            |[part, stored, requested]: [String; 3]| Difference { part, stored, requested };
        let near_miss = |(_, parts): (_, Vec<_>)| NearMiss {
            differences: parts.into_iter().map(difference).collect(),
        };
        Ok(ExplainResponse {
            found_in: Origin::Unspecified.into(),
            near_misses: nearest.into_iter().map(near_miss).collect(),
        })
    }
}

/// Each as its name, what is stored and what is asked for.
fn differences(entry: &Entry, shader: &Shader, options: &Options) -> Vec<[String; 3]> {
    let stored = parts(&entry.identity, &entry.options.clone().unwrap_or_default());
    let fixed = stored.into_iter().zip(parts(&shader.identity, options));
    let fixed = fixed.map(|((part, stored), (_, requested))| [part.to_owned(), stored, requested]);
    let values = entry.identity.values.iter().map(|(name, stored)| {
        let requested = shader.layout.values_of(std::slice::from_ref(name));
        let requested = requested.map_or("nothing".to_owned(), |values| values[name].to_string());
        [name.clone(), stored.to_string(), requested]
    });
    fixed.chain(values).filter(|[_, stored, requested]| stored != requested).collect()
}

fn parts(identity: &Identity, options: &Options) -> [(&'static str, String); 9] {
    let Options { gpu, wave_size, features, relocatable, listing } = options;
    [
        ("tenant", format!("{:?}", identity.tenant)),
        ("backend", identity.backend().name().to_owned()),
        ("build", identity.build.clone()),
        ("gpu", gpu.clone()),
        ("wave size", if *wave_size == 0 { "not set".to_owned() } else { wave_size.to_string() }),
        ("features", format!("{features:?}")),
        ("relocatable", relocatable.to_string()),
        ("listing", listing.to_string()),
        ("the layout's digest", format!("{:.16}", hex::encode(&identity.layout_digest))),
    ]
}
