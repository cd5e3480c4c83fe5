//! What an operator does to the cache: survey, purge, export and import.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use prost::Message;
use wavesmith_core::Error;
use wavesmith_proto::v1::{
    Backend, ExportRequest, Holding, ImportRequest, Origin, PurgeRequest, SurveyRequest,
    SurveyResponse,
};

use super::Engine;
use crate::access::Caller;
use crate::cache::{Content, Entry, Key, Stored, now};
use crate::config::Right;

const REMOVALS_AT_ONCE: usize = 16;

/// One tenant, or all of them.
#[derive(Clone)]
pub struct Scope(Option<String>);

impl Scope {
    pub fn new(caller: &Caller, named: Option<String>) -> Result<Self, Error> {
        caller.require(Right::Administer)?;
        let own = &caller.tenant.name;
        match named {
            _ if caller.is_owner => Ok(Self(named)),
            Some(other) if other != *own => {
                Err(Error::denied("a client administers only its own tenant"))
            }
            _ => Ok(Self(Some(own.clone()))),
        }
    }

    pub fn covers(&self, entry: &Entry) -> bool {
        self.0.as_ref().is_none_or(|tenant| *tenant == entry.identity.tenant)
    }

    /// For what must go to one tenant.
    pub fn tenant(&self) -> String {
        self.0.clone().unwrap_or_default()
    }
}

impl Engine {
    /// The whole entries of a tier that `scope` covers.
    pub(super) fn entries(
        &self,
        tier: Origin,
        scope: Scope,
    ) -> BoxStream<'static, Result<(Key, Arc<Entry>), Error>> {
        let wanted = move |(key, stored): (_, Stored)| {
            ready(Ok(stored.entry().filter(|entry| scope.covers(entry)).map(|entry| (key, entry))))
        };
        self.cache.scan(tier).try_filter_map(wanted).boxed()
    }

    pub async fn survey(
        &self,
        caller: &Caller,
        request: SurveyRequest,
    ) -> Result<SurveyResponse, Error> {
        let scope = Scope::new(caller, request.tenant)?;
        let (mut holdings, mut damaged) = (BTreeMap::new(), 0);
        let local = self.cache.tiers().filter(|&tier| tier != Origin::Shared);
        for tier in local.chain(request.shared.then_some(Origin::Shared)) {
            let mut scan = self.cache.scan(tier);
            while let Some((_, stored)) = scan.try_next().await? {
                damaged += u64::from(matches!(stored, Stored::Damaged));
                let Some(entry) = stored.entry().filter(|entry| scope.covers(entry)) else {
                    continue;
                };
                let (tenant, build) = (entry.identity.tenant.clone(), entry.identity.build.clone());
                let group = (tier, tenant.clone(), build.clone());
                let first = Holding {
                    tier: tier.into(),
                    tenant,
                    build,
                    entries: 0,
                    bytes: 0,
                    oldest: entry.created,
                };
                let holding = holdings.entry(group).or_insert(first);
                holding.entries += 1;
                holding.bytes += entry.encoded_len() as u64;
                holding.oldest = holding.oldest.min(entry.created);
            }
        }
        Ok(SurveyResponse { holdings: holdings.into_values().collect(), damaged })
    }

    pub async fn purge(&self, caller: &Caller, request: PurgeRequest) -> Result<u64, Error> {
        let PurgeRequest { tenant, keys, build, min_age_seconds } = request;
        let scope = Scope::new(caller, tenant)?;
        if keys.is_empty() && build.is_none() && min_age_seconds.is_none() {
            return Err(Error::invalid("name what to purge: keys, a build or an age"));
        }
        let keys = keys.iter().map(|key| Key::from_slice(key)).collect::<Result<Vec<_>, _>>();
        let keys = keys.map_err(|_| Error::invalid("a key has 32 bytes"))?;
        let newest = min_age_seconds.map_or(u64::MAX, |age| now().saturating_sub(age));
        let is_doomed = |entry: &Entry| {
            scope.covers(entry)
                && entry.created <= newest
                && build.as_ref().is_none_or(|b| *b == entry.identity.build)
        };
        let mut named = Vec::new();
        for &key in &keys {
            named.extend(self.cache.inspect(key).await?.map(|entry| Ok((key, entry))));
        }
        let mut dropped = 0;
        // The slowest first, or a read in between would bring the entry back to a faster one.
        for tier in self.cache.tiers() {
            let candidates = match keys.is_empty() {
                true => self.entries(tier, scope.clone()),
                false => futures_util::stream::iter(named.clone()).boxed(),
            };
            let doomed = candidates.try_filter(|(_, entry)| ready(is_doomed(entry)));
            let removals = doomed.map_ok(|(key, _)| self.cache.remove(tier, key));
            let count = |sum, was_there| ready(Ok(sum + u64::from(was_there)));
            dropped = removals
                .try_buffer_unordered(REMOVALS_AT_ONCE)
                .boxed()
                .try_fold(dropped, count)
                .await?;
        }
        Ok(dropped)
    }

    /// Each record is a key and then the stored form of its entry.
    pub fn export(
        &self,
        caller: &Caller,
        request: ExportRequest,
    ) -> Result<BoxStream<'static, Result<Bytes, Error>>, Error> {
        let tier = if request.shared { Origin::Shared } else { Origin::Disk };
        let entries = self.entries(tier, Scope::new(caller, request.tenant)?);
        Ok(entries
            .map_ok(|(key, entry)| [key.as_bytes(), &entry.seal(&key)[..]].concat().into())
            .boxed())
    }

    /// Returns whether a build that runs here made the entry. Its key is worked out afresh, so no
    /// record can land among another tenant's.
    pub async fn import(&self, caller: &Caller, request: ImportRequest) -> Result<bool, Error> {
        let tenant = Scope::new(caller, request.tenant)?.tenant();
        let unseal = |record: Bytes| {
            let key = Key::from_bytes(*record.first_chunk()?);
            let entry = Entry::unseal(&key, record.slice(blake3::OUT_LEN..))?;
            match &entry.content {
                Some(Content::Code(code)) => code.verify().ok()?,
                Some(Content::Pipeline(pipeline)) => pipeline.verify().ok()?,
                _ => {}
            }
            Some(entry)
        };
        let mut entry = unseal(request.record)
            .ok_or_else(|| Error::invalid("a record is damaged, or from a newer release"))?;
        if !caller.tenant.may_store(entry.encoded_len()) {
            return Err(Error::unavailable("past the tenant's limit of bytes stored per hour"));
        }
        entry.identity.tenant = tenant;
        // A driver's binaries are served to whoever has that driver, whatever runs here.
        let is_ours = entry.identity.backend() == Backend::Driver
            || self.backends().any(|backend| backend.build == entry.identity.build);
        self.cache.store(entry).await.map(|()| is_ours)
    }
}
