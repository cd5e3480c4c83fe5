//! One call of `vkCreateGraphicsPipelines` or `vkCreateComputePipelines`.
//!
//! Vulkan allows no pipeline cache in a call that has binaries in it, so a batch with a hit is taken
//! apart. The program still sees one call's rules: every pipeline is tried unless one that fails
//! asks for an early return, those not created are null, and an error outranks "compile required".

#[cfg(test)]
mod tests;

use std::sync::Arc;

use wavesmith_client::Error;
use wavesmith_client::v1::{Origin, StoredPipeline};
use wavesmith_vulkan::vk::{self, Handle, PipelineCreateFlags2 as Flags};
use wavesmith_vulkan::{Binaries, Binary, CreateInfo, Key, Pipelines};

/// A pipeline's binaries and where they were, or why there are none.
pub type Found = Result<(Arc<StoredPipeline>, Place), Error>;

#[derive(Clone, Copy)]
pub enum Place {
    Prefetched,
    Service(Origin),
}

/// Where binaries come from, and go.
pub trait Source {
    /// Fails when nothing could be found, so that no keys need be worked out.
    fn check_available(&self) -> Result<(), Error>;

    /// One result for each key.
    fn find(&self, keys: &[Key]) -> Vec<Found>;

    fn wants_contributions(&self) -> bool;

    fn contribute(&self, key: Key, binaries: Vec<Binary>);

    /// Counts one pipeline as served, or as left to the driver.
    fn count(&self, outcome: Result<Place, &Error>);
}

pub struct Creator<S> {
    pub pipelines: Pipelines,
    pub binaries: Binaries,
    pub source: S,
    /// Whether the program enabled the extension itself.
    pub program_has_binaries: bool,
    pub is_above_validation: bool,
}

enum Plan {
    /// Leave it to the driver, for this reason if that means a compile.
    Pass(Option<Error>),
    Serve(Arc<StoredPipeline>, Place),
    Contribute(Key, Error),
}

impl<S: Source> Creator<S> {
    /// `untouched` makes the program's own call. `out` has room for the whole batch.
    pub unsafe fn create(
        &self,
        batch: &[CreateInfo],
        cache: vk::PipelineCache,
        allocator: *const vk::AllocationCallbacks,
        out: *mut vk::Pipeline,
        untouched: impl FnOnce() -> vk::Result,
    ) -> vk::Result {
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            let plans = self.plan(batch);
            if plans.iter().all(|plan| matches!(plan, Plan::Pass(_))) {
                let result = untouched();
                for (index, plan) in plans.iter().enumerate() {
                    if let Plan::Pass(Some(why)) = plan
                        && !out.add(index).read().is_null()
                    {
                        self.source.count(Err(why));
                    }
                }
                return result;
            }
            out.write_bytes(0, batch.len());
            let mut result = vk::Result::SUCCESS;
            for (index, (info, plan)) in batch.iter().zip(plans).enumerate() {
                // An index into the batch means nothing in a call of one.
                let (mut info, mut underived) = (*info, None);
                if let Some(base) = info.base_index().filter(|&base| base < index) {
                    let base = out.add(base).read();
                    info = info.with_base(base);
                    if base.is_null() {
                        underived = info.edited(info.flags() - Flags::DERIVATIVE);
                    }
                }
                let info = underived.as_ref().map_or(&info, |edited| &edited.info);
                match self.follow(plan, info, cache, allocator) {
                    Ok(pipeline) => out.add(index).write(pipeline),
                    Err(failure) => {
                        if result.as_raw() >= 0 {
                            result = failure;
                        }
                        if info.flags().contains(Flags::EARLY_RETURN_ON_FAILURE) {
                            break;
                        }
                    }
                }
            }
            result
        }
    }

    unsafe fn plan(&self, batch: &[CreateInfo]) -> Vec<Plan> {
        // SAFETY: the caller vouches for the batch.
        unsafe {
            if let Err(why) = self.source.check_available() {
                return batch
                    .iter()
                    .map(|info| Plan::Pass(info.compiles().then(|| why.clone())))
                    .collect();
            }
            // Libraries made from the program's own binaries would be missing from a link's key.
            let is_ours = |info: &CreateInfo| {
                info.is_storable() && !(self.program_has_binaries && info.has_libraries())
            };
            let ask = |info| match self.is_above_validation {
                true => crate::validation::key(&self.binaries, info),
                false => self.binaries.key(Some(info)),
            };
            let key = |info| is_ours(info).then(|| ask(info).ok()).flatten();
            let keys: Vec<_> = batch.iter().map(key).collect();
            let mut found =
                self.source.find(&keys.iter().flatten().copied().collect::<Vec<_>>()).into_iter();
            let plan = |(info, key): (&CreateInfo, Option<Key>)| match key
                .and_then(|key| Some((key, found.next()?)))
            {
                Some((_, Ok((stored, place)))) => Plan::Serve(stored, place),
                // A capture has no cache to look in, so it would turn a hit there into a refusal.
                Some((key, Err(why)))
                    if self.source.wants_contributions()
                        && !info.flags().contains(Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED) =>
                {
                    Plan::Contribute(key, why)
                }
                Some((_, Err(why))) => Plan::Pass(Some(why)),
                None => Plan::Pass(
                    info.compiles()
                        .then(|| Error::unsupported("its flags call for the driver's own compile")),
                ),
            };
            batch.iter().zip(keys).map(plan).collect()
        }
    }

    unsafe fn follow(
        &self,
        plan: Plan,
        info: &CreateInfo,
        cache: vk::PipelineCache,
        allocator: *const vk::AllocationCallbacks,
    ) -> Result<vk::Pipeline, vk::Result> {
        // SAFETY: the caller vouches for the arguments, and the source for binaries that match the key.
        unsafe {
            let why = match plan {
                Plan::Pass(why) => why,
                Plan::Serve(stored, place) => {
                    let binaries =
                        stored.binaries.iter().map(|binary| (&*binary.key, &*binary.data));
                    match self.binaries.create_from(info, binaries, allocator) {
                        Ok(pipeline) => {
                            self.source.count(Ok(place));
                            return Ok(pipeline);
                        }
                        Err(code) => Some(Error::invalid(format!(
                            "the driver rejected the binaries: VK_{code:?}"
                        ))),
                    }
                }
                Plan::Contribute(key, why) => match self.binaries.capture(info, allocator) {
                    Ok((pipeline, binaries)) => {
                        self.source.count(Err(&why));
                        if let Ok(binaries) = binaries {
                            self.source.contribute(key, binaries);
                        }
                        return Ok(pipeline);
                    }
                    Err(_) => Some(why),
                },
            };
            let pipeline = self.pipelines.create(info, cache, allocator)?;
            why.inspect(|why| self.source.count(Err(why)));
            Ok(pipeline)
        }
    }
}
