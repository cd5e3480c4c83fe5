//! Instances: notes who the program is, and asks for the Vulkan 1.1 that pipeline binaries need.

use std::ffi::{CStr, c_char};

use wavesmith_client::v1::Application;
use wavesmith_vulkan::command;
use wavesmith_vulkan::vk::layer::LayerInstanceLink;
use wavesmith_vulkan::vk::{self, Handle};

use crate::loader::{Registry, next_link};

const VULKAN_1_1: u32 = vk::make_version(1, 1, 0);

pub static ALL: Registry<Instance> = Registry::new();

pub struct Instance {
    pub handle: vk::Instance,
    pub next: vk::PFN_vkGetInstanceProcAddr,
    /// As the layers below know it.
    pub api_version: u32,
    pub application: Application,
    // Looked up while the loader still answers for the layers below, and not for the whole chain.
    pub properties: Option<vk::PFN_vkGetPhysicalDeviceProperties>,
    pub features: Option<vk::PFN_vkGetPhysicalDeviceFeatures2>,
    pub extensions: Option<vk::PFN_vkEnumerateDeviceExtensionProperties>,
    pub tools: Option<vk::PFN_vkGetPhysicalDeviceToolPropertiesEXT>,
    destroy: Option<vk::PFN_vkDestroyInstance>,
}

pub unsafe extern "system" fn create(
    info: *const vk::InstanceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: Vulkan's caller vouches for the arguments, and the loader for its link.
    unsafe {
        let s_type = vk::StructureType::LOADER_INSTANCE_CREATE_INFO;
        let Some(link) = next_link::<LayerInstanceLink>((*info).next, s_type) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let (next, below) = ((**link).next_get_instance_proc_addr, (**link).next);
        let Some(create) = command!(next, vk::Instance::null(), PFN_vkCreateInstance) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let asked = (*info).application_info.as_ref().copied().unwrap_or_default();
        let raised =
            vk::ApplicationInfo { api_version: asked.api_version.max(VULKAN_1_1), ..asked };
        let mut api_version = raised.api_version;
        *link = below;
        let mut result =
            create(&vk::InstanceCreateInfo { application_info: &raised, ..*info }, allocator, out);
        if result == vk::Result::ERROR_INCOMPATIBLE_DRIVER && raised != asked {
            (*link, api_version) = (below, asked.api_version);
            result = create(info, allocator, out);
        }
        if result == vk::Result::SUCCESS {
            let handle = *out;
            let instance = Instance {
                handle,
                next,
                api_version,
                application: Application {
                    name: text(asked.application_name),
                    engine: text(asked.engine_name),
                },
                properties: command!(next, handle, PFN_vkGetPhysicalDeviceProperties),
                features: command!(next, handle, PFN_vkGetPhysicalDeviceFeatures2),
                extensions: command!(next, handle, PFN_vkEnumerateDeviceExtensionProperties),
                tools: command!(next, handle, PFN_vkGetPhysicalDeviceToolPropertiesEXT),
                destroy: command!(next, handle, PFN_vkDestroyInstance),
            };
            ALL.insert(handle, instance);
        }
        result
    }
}

pub unsafe extern "system" fn destroy(
    handle: vk::Instance,
    allocator: *const vk::AllocationCallbacks,
) {
    // SAFETY: Vulkan's caller vouches for the arguments.
    unsafe {
        if let Some(destroy) = ALL.remove(handle).and_then(|instance| instance.destroy) {
            destroy(handle, allocator);
        }
    }
}

unsafe fn text(name: *const c_char) -> String {
    // SAFETY: the caller vouches that a name is null or a C string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    name.unwrap_or_default().to_string_lossy().into_owned()
}
