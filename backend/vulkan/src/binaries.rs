//! One device's commands for pipelines and their binaries.

use std::ptr::{null, null_mut};

use crate::vk::{self, Handle, PipelineCreateFlags2 as Flags};
use crate::{CreateInfo, check, command, enumerate};

type Allocator = *const vk::AllocationCallbacks;

/// The driver's name for a device's compiler, a pipeline or a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    size: u8,
    bytes: [u8; vk::MAX_PIPELINE_BINARY_KEY_SIZE_KHR],
}

impl Key {
    /// Fails unless Vulkan allows a key of this size.
    pub fn new(key: &[u8]) -> Option<Self> {
        let mut bytes = [0; _];
        bytes.get_mut(..key.len())?.copy_from_slice(key);
        (!key.is_empty()).then_some(Self { size: key.len() as u8, bytes })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.size.into()]
    }

    fn from_driver(key: &vk::PipelineBinaryKeyKHR) -> Result<Self, vk::Result> {
        key.key.get(..key.key_size as usize).and_then(Self::new).ok_or(vk::Result::ERROR_UNKNOWN)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binary {
    pub key: Key,
    pub data: Vec<u8>,
}

/// The commands that every device has.
#[derive(Clone, Copy)]
pub struct Pipelines {
    pub device: vk::Device,
    pub create_graphics: vk::PFN_vkCreateGraphicsPipelines,
    pub create_compute: vk::PFN_vkCreateComputePipelines,
}

impl Pipelines {
    pub unsafe fn load(device: vk::Device, look_up: vk::PFN_vkGetDeviceProcAddr) -> Option<Self> {
        // SAFETY: the caller vouches for the device.
        unsafe {
            Some(Self {
                device,
                create_graphics: command!(look_up, device, PFN_vkCreateGraphicsPipelines)?,
                create_compute: command!(look_up, device, PFN_vkCreateComputePipelines)?,
            })
        }
    }

    pub unsafe fn create(
        &self,
        info: &CreateInfo,
        cache: vk::PipelineCache,
        allocator: Allocator,
    ) -> Result<vk::Pipeline, vk::Result> {
        let mut pipeline = vk::Pipeline::null();
        // SAFETY: the caller vouches for the arguments.
        check(unsafe {
            match info {
                CreateInfo::Graphics(info) => {
                    (self.create_graphics)(self.device, cache, 1, info, allocator, &mut pipeline)
                }
                CreateInfo::Compute(info) => {
                    (self.create_compute)(self.device, cache, 1, info, allocator, &mut pipeline)
                }
            }
        })?;
        Ok(pipeline)
    }
}

/// The extension's commands.
#[derive(Clone, Copy)]
pub struct Binaries {
    pipelines: Pipelines,
    get_key: vk::PFN_vkGetPipelineKeyKHR,
    create: vk::PFN_vkCreatePipelineBinariesKHR,
    destroy: vk::PFN_vkDestroyPipelineBinaryKHR,
    get_data: vk::PFN_vkGetPipelineBinaryDataKHR,
    release: vk::PFN_vkReleaseCapturedPipelineDataKHR,
}

impl Binaries {
    /// Fails unless the device was created with the extension.
    pub unsafe fn load(device: vk::Device, look_up: vk::PFN_vkGetDeviceProcAddr) -> Option<Self> {
        // SAFETY: the caller vouches for the device.
        unsafe {
            Some(Self {
                pipelines: Pipelines::load(device, look_up)?,
                get_key: command!(look_up, device, PFN_vkGetPipelineKeyKHR)?,
                create: command!(look_up, device, PFN_vkCreatePipelineBinariesKHR)?,
                destroy: command!(look_up, device, PFN_vkDestroyPipelineBinaryKHR)?,
                get_data: command!(look_up, device, PFN_vkGetPipelineBinaryDataKHR)?,
                release: command!(look_up, device, PFN_vkReleaseCapturedPipelineDataKHR)?,
            })
        }
    }

    /// A pipeline's key, or with `None` the global key, under which all binaries are valid.
    pub unsafe fn key(&self, info: Option<&CreateInfo>) -> Result<Key, vk::Result> {
        let wrapped = info.map(|info| vk::PipelineCreateInfoKHR {
            next: info.as_ptr().cast_mut(),
            ..Default::default()
        });
        let wrapped = wrapped.as_ref().map_or(null(), std::ptr::from_ref);
        let mut key = vk::PipelineBinaryKeyKHR::default();
        // SAFETY: the caller vouches for `info`.
        check(unsafe { (self.get_key)(self.pipelines.device, wrapped, &mut key) })?;
        Key::from_driver(&key)
    }

    /// Creates a pipeline with no compile. The keys and data must be, in order, what the driver gave
    /// under the same global key and pipeline key: drivers do not check them.
    pub unsafe fn create_from<'a>(
        &self,
        info: &CreateInfo,
        binaries: impl Iterator<Item = (&'a [u8], &'a [u8])>,
        allocator: Allocator,
    ) -> Result<vk::Pipeline, vk::Result> {
        let (mut keys, mut data) = (Vec::new(), Vec::new());
        for (key, bytes) in binaries {
            let key = Key::new(key).filter(|_| !bytes.is_empty()).ok_or(UNUSABLE)?;
            let (key_size, key) = (key.size.into(), key.bytes.into());
            keys.push(vk::PipelineBinaryKeyKHR { key_size, key, ..Default::default() });
            let start = bytes.as_ptr().cast_mut().cast();
            data.push(vk::PipelineBinaryDataKHR { data_size: bytes.len(), data: start });
        }
        let binary_count = u32::try_from(keys.len()).ok().filter(|&n| n > 0).ok_or(UNUSABLE)?;
        let source = vk::PipelineBinaryKeysAndDataKHR {
            binary_count,
            pipeline_binary_keys: keys.as_ptr(),
            pipeline_binary_data: data.as_ptr(),
        };
        let source =
            vk::PipelineBinaryCreateInfoKHR { keys_and_data_info: &source, ..Default::default() };
        let mut handles = Handles { owner: self, all: vec![Handle::null(); keys.len()] };
        // SAFETY: the caller vouches for `info` and the data, and the rest outlives the calls.
        unsafe {
            check(self.create_handles(&source, &mut { binary_count }, handles.all.as_mut_ptr()))?;
            // Vulkan forbids this flag, and a pipeline cache, beside binaries.
            let flags = info.flags() - Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED;
            let edited = info.edited(flags).ok_or(UNUSABLE)?;
            let link = vk::PipelineBinaryInfoKHR {
                next: edited.info.next(),
                binary_count,
                pipeline_binaries: handles.all.as_ptr(),
                ..Default::default()
            };
            let info = edited.info.with_next((&raw const link).cast());
            self.pipelines.create(&info, Handle::null(), allocator)
        }
    }

    /// Compiles a pipeline, and returns its binaries too if the driver gives them.
    pub unsafe fn capture(
        &self,
        info: &CreateInfo,
        allocator: Allocator,
    ) -> Result<(vk::Pipeline, Result<Vec<Binary>, vk::Result>), vk::Result> {
        // SAFETY: the caller vouches for `info`, and the pipeline is created as the later calls need.
        unsafe {
            let edited = info.edited(info.flags() | Flags::CAPTURE_DATA_KHR).ok_or(UNUSABLE)?;
            let pipeline = self.pipelines.create(&edited.info, Handle::null(), allocator)?;
            let source = vk::PipelineBinaryCreateInfoKHR { pipeline, ..Default::default() };
            let binaries = enumerate(|count, all| self.create_handles(&source, count, all))
                .map(|all| Handles { owner: self, all })
                .and_then(|handles| handles.all.iter().map(|&binary| self.read(binary)).collect());
            let captured =
                vk::ReleaseCapturedPipelineDataInfoKHR { pipeline, ..Default::default() };
            let _ = (self.release)(self.pipelines.device, &captured, allocator);
            Ok((pipeline, binaries))
        }
    }

    unsafe fn create_handles(
        &self,
        source: &vk::PipelineBinaryCreateInfoKHR,
        count: &mut u32,
        pipeline_binaries: *mut vk::PipelineBinaryKHR,
    ) -> vk::Result {
        let mut out = vk::PipelineBinaryHandlesInfoKHR {
            pipeline_binary_count: *count,
            pipeline_binaries,
            ..Default::default()
        };
        // SAFETY: the caller vouches for `source`, and for room for `count` handles.
        let result = unsafe { (self.create)(self.pipelines.device, source, null(), &mut out) };
        *count = out.pipeline_binary_count;
        result
    }

    unsafe fn read(&self, pipeline_binary: vk::PipelineBinaryKHR) -> Result<Binary, vk::Result> {
        let info = vk::PipelineBinaryDataInfoKHR { pipeline_binary, ..Default::default() };
        let (device, mut key, mut size) = (self.pipelines.device, Default::default(), 0);
        // SAFETY: the caller vouches for the handle, and `data` has the size that the driver asked for.
        unsafe {
            check((self.get_data)(device, &info, &mut key, &mut size, null_mut()))?;
            let mut data = vec![0u8; size];
            check((self.get_data)(device, &info, &mut key, &mut size, data.as_mut_ptr().cast()))?;
            data.truncate(size);
            Ok(Binary { key: Key::from_driver(&key)?, data })
        }
    }
}

/// Stands for input that cannot be put to the driver at all.
const UNUSABLE: vk::Result = vk::Result::ERROR_INITIALIZATION_FAILED;

/// Binary objects, which a pipeline does not need once it exists.
struct Handles<'a> {
    owner: &'a Binaries,
    all: Vec<vk::PipelineBinaryKHR>,
}

impl Drop for Handles<'_> {
    fn drop(&mut self) {
        for &binary in self.all.iter().filter(|binary| !binary.is_null()) {
            // SAFETY: this device made the binary, with no allocator, and nothing else holds it.
            unsafe { (self.owner.destroy)(self.owner.pipelines.device, binary, null()) };
        }
    }
}
