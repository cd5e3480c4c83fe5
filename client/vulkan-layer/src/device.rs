//! Devices: turns pipeline binaries on where the driver has them, without the program noticing.

use std::ffi::{CStr, c_char};
use std::ptr::null;

use wavesmith_vulkan::vk::layer::LayerDeviceLink;
use wavesmith_vulkan::vk::{self, StructureType as Type};
use wavesmith_vulkan::{
    Binaries, CreateInfo, EXTENSIONS, Pipelines, chain, command, enumerate, slice,
};

use crate::create::Creator;
use crate::farm::{self, Farm};
use crate::instance::{self, Instance};
use crate::loader::{Registry, next_link};
use crate::validation;

/// The commands of each of [`EXTENSIONS`], less `vk` and `KHR`. A program may take a command's
/// presence to mean that it enabled the extension.
const COMMANDS: [&[&str]; EXTENSIONS.len()] = [
    &[
        "CreatePipelineBinaries",
        "DestroyPipelineBinary",
        "GetPipelineKey",
        "GetPipelineBinaryData",
        "ReleaseCapturedPipelineData",
    ],
    &[
        "CmdBindIndexBuffer2",
        "GetRenderingAreaGranularity",
        "GetDeviceImageSubresourceLayout",
        "GetImageSubresourceLayout2",
    ],
    &["CmdBeginRendering", "CmdEndRendering"],
    &[],
    &["CreateRenderPass2", "CmdBeginRenderPass2", "CmdNextSubpass2", "CmdEndRenderPass2"],
];

pub static ALL: Registry<Device> = Registry::new();

pub struct Device {
    pub next: vk::PFN_vkGetDeviceProcAddr,
    /// Present if the layer is at work on this device.
    pub creator: Option<Creator<Farm>>,
    /// The extensions that only the layer enabled.
    added: Vec<&'static CStr>,
    destroy: Option<vk::PFN_vkDestroyDevice>,
}

impl Device {
    pub fn hides(&self, command: &[u8]) -> bool {
        let stem = command.strip_prefix(b"vk").and_then(|rest| rest.strip_suffix(b"KHR"));
        let added = EXTENSIONS
            .iter()
            .zip(COMMANDS)
            .filter(|(extension, _)| self.added.contains(&extension.0));
        added.flat_map(|(_, commands)| commands).any(|name| Some(name.as_bytes()) == stem)
    }
}

/// What a device needs beyond what the program asked for.
struct Additions {
    extensions: Vec<&'static CStr>,
    needs_feature: bool,
}

pub unsafe extern "system" fn create(
    gpu: vk::PhysicalDevice,
    info: *const vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::Device,
) -> vk::Result {
    // SAFETY: Vulkan's caller vouches for the arguments, and the loader for its link.
    unsafe {
        let link = next_link::<LayerDeviceLink>((*info).next, Type::LOADER_DEVICE_CREATE_INFO);
        let Some((link, instance)) = link.zip(instance::ALL.get(gpu)) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let (next, below) = ((**link).next_get_device_proc_addr, (**link).next);
        let look_up = (**link).next_get_instance_proc_addr;
        let Some(create) = command!(look_up, instance.handle, PFN_vkCreateDevice) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let create = |info: &vk::DeviceCreateInfo| {
            *link = below;
            create(gpu, info, allocator, out)
        };
        let additions = additions(&instance, gpu, &*info).filter(|_| farm::is_configured());
        let additions = additions.filter(|more| more.apply(&*info, create) == vk::Result::SUCCESS);
        if additions.is_none() {
            let result = create(&*info);
            if result != vk::Result::SUCCESS {
                return result;
            }
        }
        let handle = *out;
        let creator = additions.as_ref().and_then(|additions| {
            let binaries = Binaries::load(handle, next)?;
            Some(Creator {
                pipelines: Pipelines::load(handle, next)?,
                source: Farm::open(binaries.key(None).ok()?, instance.application.clone())?,
                program_has_binaries: !additions.extensions.contains(&EXTENSIONS[0].0),
                is_above_validation: instance
                    .tools
                    .is_some_and(|tools| validation::is_below(gpu, tools)),
                binaries,
            })
        });
        let added = additions.map(|additions| additions.extensions).unwrap_or_default();
        ALL.insert(
            handle,
            Device { next, creator, added, destroy: command!(next, handle, PFN_vkDestroyDevice) },
        );
        vk::Result::SUCCESS
    }
}

/// `None` if the device cannot have pipeline binaries, or the program has turned their feature off.
unsafe fn additions(
    instance: &Instance,
    gpu: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
) -> Option<Additions> {
    // SAFETY: the caller vouches for the arguments, and each structure outlives its call.
    unsafe {
        let mut properties = vk::PhysicalDeviceProperties::default();
        instance.properties?(gpu, &mut properties);
        let minor = vk::version_minor(properties.api_version.min(instance.api_version));
        let list = instance.extensions?;
        let available = enumerate(|count, all| list(gpu, null(), count, all)).ok()?;
        let is_available = |name| {
            available
                .iter()
                .any(|known: &vk::ExtensionProperties| known.extension_name.as_cstr() == name)
        };
        let is_enabled = |name| names(info).iter().any(|&enabled| CStr::from_ptr(enabled) == name);
        let needed = EXTENSIONS.iter().filter(|(_, core)| core.is_none_or(|since| minor < since));
        let extensions: Vec<_> =
            needed.map(|extension| extension.0).filter(|&name| !is_enabled(name)).collect();
        if minor == 0 || !extensions.iter().all(|&name| is_available(name)) {
            return None;
        }
        let mut offered = vk::PhysicalDevicePipelineBinaryFeaturesKHR::default();
        let mut features =
            vk::PhysicalDeviceFeatures2 { next: (&raw mut offered).cast(), ..Default::default() };
        instance.features?(gpu, &mut features);
        let asked = chain::find(info.next, offered.s_type);
        let is_on = asked.unwrap_or(&offered).pipeline_binaries == vk::TRUE;
        is_on.then_some(Additions { extensions, needs_feature: asked.is_none() })
    }
}

unsafe fn names(info: &vk::DeviceCreateInfo) -> &[*const c_char] {
    // SAFETY: the caller vouches for `info`.
    unsafe { slice(info.enabled_extension_names, info.enabled_extension_count) }
}

impl Additions {
    unsafe fn apply(
        &self,
        info: &vk::DeviceCreateInfo,
        create: impl Fn(&vk::DeviceCreateInfo) -> vk::Result,
    ) -> vk::Result {
        // SAFETY: the caller vouches for `info`.
        let mut names = unsafe { names(info) }.to_vec();
        names.extend(self.extensions.iter().map(|name| name.as_ptr()));
        let feature = vk::PhysicalDevicePipelineBinaryFeaturesKHR {
            next: info.next.cast_mut(),
            pipeline_binaries: vk::TRUE,
            ..Default::default()
        };
        create(&vk::DeviceCreateInfo {
            next: if self.needs_feature { (&raw const feature).cast() } else { info.next },
            enabled_extension_count: names.len() as u32,
            enabled_extension_names: names.as_ptr(),
            ..*info
        })
    }
}

pub unsafe extern "system" fn destroy(
    handle: vk::Device,
    allocator: *const vk::AllocationCallbacks,
) {
    // SAFETY: Vulkan's caller vouches for the arguments.
    unsafe {
        if let Some(destroy) = ALL.remove(handle).and_then(|device| device.destroy) {
            destroy(handle, allocator);
        }
    }
}

/// Defines `vkCreateGraphicsPipelines` or `vkCreateComputePipelines`.
macro_rules! create_pipelines {
    ($name:ident, $info:ident, $kind:ident) => {
        pub unsafe extern "system" fn $name(
            handle: vk::Device,
            cache: vk::PipelineCache,
            count: u32,
            infos: *const vk::$info,
            allocator: *const vk::AllocationCallbacks,
            out: *mut vk::Pipeline,
        ) -> vk::Result {
            // SAFETY: Vulkan's caller vouches for the arguments.
            unsafe {
                let device = ALL.get(handle);
                let Some(creator) = device.as_ref().and_then(|device| device.creator.as_ref())
                else {
                    return vk::Result::ERROR_UNKNOWN;
                };
                let batch: Vec<_> =
                    slice(infos, count).iter().map(|&info| CreateInfo::$kind(info)).collect();
                let untouched =
                    || (creator.pipelines.$name)(handle, cache, count, infos, allocator, out);
                creator.create(&batch, cache, allocator, out, untouched)
            }
        }
    };
}

create_pipelines!(create_graphics, GraphicsPipelineCreateInfo, Graphics);
create_pipelines!(create_compute, ComputePipelineCreateInfo, Compute);
