//! Creates an archive's objects on a Vulkan device.
//!
//! A driver trusts its caller, and an archive is a stranger's. What is checked here turns the usual
//! damage into a clear error. Only a process boundary makes the rest harmless.
#![allow(unsafe_code, reason = "calls Vulkan")]

mod decode;
mod device;
mod features;
mod shader;
mod statistics;
mod structures;

use std::any::Any;
use std::collections::HashMap;
use std::ptr::null;
use std::time::{Duration, Instant};

use wavesmith_core::{Cause, Error};
use wavesmith_fossilize::{Archive, Id, Tag};
use wavesmith_vulkan::vk::{self, Handle, PipelineCreateFlags2 as Flags};
use wavesmith_vulkan::{CreateInfo, Key, check, command};

use crate::Binary;
use decode::Decode;
pub use device::{Device, Entry, Purpose};
pub use features::Features;

/// The objects made so far, which live as long as this does.
pub struct Replay<'a> {
    device: &'a Device,
    archive: &'a Archive,
    handles: HashMap<Id, u64>,
    destructors: Vec<Box<dyn FnOnce()>>,
    /// What create infos point to.
    memory: Vec<Box<dyn Any>>,
    prepared: Vec<(Id, CreateInfo)>,
}

/// A pipeline of one [`Replay`], with everything that it needs in place.
#[derive(Clone, Copy)]
pub struct Prepared(usize);

pub struct Timing {
    pub elapsed: Duration,
    /// The time that the driver reports, if it reports any.
    pub feedback: Option<Duration>,
}

/// Creates an object with a pair of commands, and has it destroyed with the [`Replay`].
macro_rules! create {
    ($replay:expr, $info:expr, $create:ident, $destroy:ident) => {{
        let (info, device, look_up) = ($info, $replay.device.handle(), $replay.device.look_up);
        let name = &stringify!($create)["PFN_".len()..];
        let mut handle = Default::default();
        // SAFETY: `info` points into memory that the replay holds, and its handles are alive.
        let created = unsafe {
            let create = command!(look_up, device, $create).ok_or_else(|| missing(name))?;
            create(device, &info, null(), &mut handle)
        };
        check(created).map_err(failure(name))?;
        // SAFETY: the device outlives the replay, which destroys each object once, users first.
        $replay.destructors.push(Box::new(move || unsafe {
            command!(look_up, device, $destroy).map(|destroy| destroy(device, handle, null()));
        }));
        handle
    }};
}

impl<'a> Replay<'a> {
    pub fn new(device: &'a Device, archive: &'a Archive) -> Self {
        let (handles, destructors, memory, prepared) = Default::default();
        Self { device, archive, handles, destructors, memory, prepared }
    }

    pub fn prepare(&mut self, pipeline: Id) -> Result<Prepared, Error> {
        if pipeline.tag == Tag::RayTracingPipeline {
            return Err(Error::unsupported("ray-tracing pipelines are not replayed"));
        }
        for id in self.archive.closure(pipeline)? {
            if id != pipeline && !self.handles.contains_key(&id) {
                let handle = self.create_object(id).map_err(|error| id.blame(error))?;
                self.handles.insert(id, handle);
            }
        }
        let info = self.pipeline_info(pipeline)?;
        self.prepared.push((pipeline, info));
        Ok(Prepared(self.prepared.len() - 1))
    }

    /// The global key and the pipeline's, unless binaries cannot stand in for this pipeline.
    pub fn keys(&self, pipeline: Prepared) -> Result<Option<[Key; 2]>, Error> {
        let (info, binaries) = (&self.prepared[pipeline.0].1, self.device.binaries()?);
        // SAFETY: the replay holds all that `info` points to.
        let key = |info| unsafe { binaries.key(info) }.map_err(failure("vkGetPipelineKeyKHR"));
        // SAFETY: as above.
        let is_storable = unsafe { info.is_storable() };
        is_storable.then(|| Ok([key(None)?, key(Some(info))?])).transpose()
    }

    pub fn capture(&mut self, pipeline: Prepared) -> Result<Vec<Binary>, Error> {
        let (id, info) = self.prepared[pipeline.0];
        // SAFETY: the replay holds all that `info` points to.
        let captured = unsafe { self.device.binaries()?.capture(&info, null()) };
        let (handle, binaries) = captured.map_err(failure("creating the pipeline"))?;
        self.adopt(id, handle);
        let binaries = binaries.map_err(failure("reading the binaries"))?.into_iter();
        Ok(binaries.map(|b| Binary { key: b.key.as_bytes().to_vec(), data: b.data }).collect())
    }

    /// Creates a pipeline as a program would, with an empty pipeline cache.
    pub fn create(&mut self, pipeline: Prepared) -> Result<Timing, Error> {
        let (id, info) = self.prepared[pipeline.0];
        let empty = vk::PipelineCacheCreateInfo::default();
        let cache = create!(self, empty, PFN_vkCreatePipelineCache, PFN_vkDestroyPipelineCache);
        let mut feedback = vk::PipelineCreationFeedback::default();
        let link = vk::PipelineCreationFeedbackCreateInfo {
            next: info.next(),
            pipeline_creation_feedback: &mut feedback,
            ..Default::default()
        };
        let (info, started) = (info.with_next((&raw const link).cast()), Instant::now());
        // SAFETY: the replay holds all that `info` points to, but for the link, which is in scope.
        let created = unsafe { self.device.pipelines.create(&info, cache, null()) };
        let elapsed = started.elapsed();
        self.adopt(id, created.map_err(failure("creating the pipeline"))?);
        let is_written = feedback.flags.contains(vk::PipelineCreationFeedbackFlags::VALID);
        Ok(Timing {
            elapsed,
            feedback: is_written.then(|| Duration::from_nanos(feedback.duration)),
        })
    }

    /// Makes only the calls that any use of binaries needs: for the key, the binaries and the pipeline.
    pub fn create_from(&mut self, pipeline: Prepared, stored: &[Binary]) -> Result<Timing, Error> {
        let ((id, info), binaries) = (self.prepared[pipeline.0], self.device.binaries()?);
        let stored = stored.iter().map(|binary| (&*binary.key, &*binary.data));
        let started = Instant::now();
        // SAFETY: the replay holds all that `info` points to, and the binaries are the driver's own.
        let created = unsafe {
            binaries.key(Some(&info)).and_then(|_| binaries.create_from(&info, stored, null()))
        };
        let elapsed = started.elapsed();
        self.adopt(id, created.map_err(failure("creating the pipeline"))?);
        Ok(Timing { elapsed, feedback: None })
    }

    fn adopt(&mut self, id: Id, pipeline: vk::Pipeline) {
        let (device, look_up) = (self.device.handle(), self.device.look_up);
        self.handles.entry(id).or_insert(pipeline.as_raw());
        // SAFETY: the device outlives the replay, which destroys each object once, users first.
        self.destructors.push(Box::new(move || unsafe {
            if let Some(destroy) = command!(look_up, device, PFN_vkDestroyPipeline) {
                destroy(device, pipeline, null());
            }
        }));
    }

    fn pipeline_info(&mut self, id: Id) -> Result<CreateInfo, Error> {
        let stages = self.archive.stages(id)?;
        let state = self.archive.state(id)?;
        let info = match id.tag {
            Tag::ComputePipeline => CreateInfo::Compute(Decode::decode(&state, self)?),
            _ => CreateInfo::Graphics(Decode::decode(&state, self)?),
        };
        // These say how one call should go, and nothing about the pipeline.
        let passing = Flags::DERIVATIVE
            | Flags::CAPTURE_STATISTICS_KHR
            | Flags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR
            | Flags::CAPTURE_DATA_KHR
            | Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED
            | Flags::EARLY_RETURN_ON_FAILURE;
        // SAFETY: the replay holds all that `info` points to.
        let (flags, has_libraries) = unsafe { (info.flags(), info.has_libraries()) };
        if has_libraries || flags.contains(Flags::LIBRARY_KHR) {
            self.device.require("VK_EXT_graphics_pipeline_library")?;
        } else if stages.is_empty() {
            return Err(Error::invalid("the pipeline has no stages"));
        }
        if flags.contains(Flags::DESCRIPTOR_HEAP_EXT) {
            self.device.require("VK_EXT_descriptor_heap")?;
        }
        // SAFETY: as above.
        let edited = unsafe { info.with_base(Handle::null()).edited(flags - passing) };
        let edited =
            edited.ok_or_else(|| Error::unsupported("the pipeline's flags cannot be changed"))?;
        let info = edited.info;
        self.memory.push(Box::new(edited));
        Ok(info)
    }

    /// Creates one object, whose own needs exist already.
    fn create_object(&mut self, id: Id) -> Result<u64, Error> {
        macro_rules! from_state {
            ($create:ident, $destroy:ident) => {
                create!(self, Decode::decode(&self.archive.state(id)?, self)?, $create, $destroy)
                    .as_raw()
            };
        }
        Ok(match id.tag {
            Tag::Sampler => from_state!(PFN_vkCreateSampler, PFN_vkDestroySampler),
            Tag::SetLayout => {
                from_state!(PFN_vkCreateDescriptorSetLayout, PFN_vkDestroyDescriptorSetLayout)
            }
            Tag::PipelineLayout => {
                from_state!(PFN_vkCreatePipelineLayout, PFN_vkDestroyPipelineLayout)
            }
            Tag::RenderPass if self.archive.is_render_pass2(id.hash)? => {
                from_state!(PFN_vkCreateRenderPass2, PFN_vkDestroyRenderPass)
            }
            Tag::RenderPass => from_state!(PFN_vkCreateRenderPass, PFN_vkDestroyRenderPass),
            Tag::ShaderModule => {
                let words = self.archive.spirv(id.hash)?;
                for extension in shader::needed_extensions(&words)? {
                    self.device.require(extension)?;
                }
                let (code_size, code) = (size_of_val(&*words), words.as_ptr());
                let info = vk::ShaderModuleCreateInfo { code_size, code, ..Default::default() };
                create!(self, info, PFN_vkCreateShaderModule, PFN_vkDestroyShaderModule).as_raw()
            }
            _ => {
                let library = self.prepare(id)?;
                self.create(library)?;
                self.handles[&id]
            }
        })
    }

    fn create_conversion(
        &mut self,
        info: vk::SamplerYcbcrConversionCreateInfo,
    ) -> Result<vk::SamplerYcbcrConversion, Error> {
        Ok(create!(
            self,
            info,
            PFN_vkCreateSamplerYcbcrConversion,
            PFN_vkDestroySamplerYcbcrConversion
        ))
    }

    /// Gives `items` an address that lasts as long as the replay.
    fn keep<T: 'static>(&mut self, mut items: Vec<T>) -> *mut T {
        let start = if items.is_empty() { std::ptr::null_mut() } else { items.as_mut_ptr() };
        self.memory.push(Box::new(items));
        start
    }
}

impl Drop for Replay<'_> {
    fn drop(&mut self) {
        self.destructors.drain(..).rev().for_each(|destroy| destroy());
    }
}

fn missing(command: &str) -> Error {
    Error::unsupported(format!("the driver lacks {command}"))
}

fn failure(action: &str) -> impl Fn(vk::Result) -> Error {
    move |result| {
        let cause = match result {
            vk::Result::ERROR_FEATURE_NOT_PRESENT
            | vk::Result::ERROR_EXTENSION_NOT_PRESENT
            | vk::Result::ERROR_FORMAT_NOT_SUPPORTED => Cause::Unsupported,
            _ => Cause::Internal,
        };
        Error::new(cause, format!("{action} failed in the driver: VK_{result:?}"))
    }
}
