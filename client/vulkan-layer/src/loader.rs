//! What the Vulkan loader asks of a layer: its entry points, and its place in a chain of layers.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use parking_lot::RwLock;
use wavesmith_vulkan::chain;
use wavesmith_vulkan::vk::layer::{LayerFunction, NegotiateLayerInterface};
use wavesmith_vulkan::vk::{self, Handle};

use crate::{device, instance};

const INTERFACE_VERSION: u32 = 2;

/// The library's one export.
#[unsafe(no_mangle)]
unsafe extern "system" fn vkNegotiateLoaderLayerInterfaceVersion(
    interface: *mut NegotiateLayerInterface,
) -> vk::Result {
    // SAFETY: the loader passes its own structure, whose function pointers are only written here.
    unsafe {
        if (*interface).loader_layer_interface_version < INTERFACE_VERSION {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        }
        (*interface).loader_layer_interface_version = INTERFACE_VERSION;
        (*interface).get_instance_proc_addr = instance_command;
        (*interface).get_device_proc_addr = device_command;
    }
    vk::Result::SUCCESS
}

/// One of this layer's commands, checked against Vulkan's type for it.
macro_rules! ours {
    ($function:expr, $pfn:ident) => {
        Some(std::mem::transmute::<vk::$pfn, unsafe extern "system" fn()>($function))
    };
}

unsafe extern "system" fn instance_command(
    handle: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: Vulkan's caller passes a name, and an instance that is null or alive.
    unsafe {
        match CStr::from_ptr(name).to_bytes() {
            b"vkGetInstanceProcAddr" => ours!(instance_command, PFN_vkGetInstanceProcAddr),
            b"vkGetDeviceProcAddr" => ours!(device_command, PFN_vkGetDeviceProcAddr),
            b"vkCreateInstance" => ours!(instance::create, PFN_vkCreateInstance),
            b"vkDestroyInstance" => ours!(instance::destroy, PFN_vkDestroyInstance),
            b"vkCreateDevice" => ours!(device::create, PFN_vkCreateDevice),
            _ => (instance::ALL.get(handle)?.next)(handle, name),
        }
    }
}

unsafe extern "system" fn device_command(
    handle: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: Vulkan's caller passes a name, and a device that is alive.
    unsafe {
        let device = device::ALL.get(handle)?;
        let is_on = device.creator.is_some();
        match CStr::from_ptr(name).to_bytes() {
            b"vkGetDeviceProcAddr" => ours!(device_command, PFN_vkGetDeviceProcAddr),
            b"vkDestroyDevice" => ours!(device::destroy, PFN_vkDestroyDevice),
            b"vkCreateGraphicsPipelines" if is_on => {
                ours!(device::create_graphics, PFN_vkCreateGraphicsPipelines)
            }
            b"vkCreateComputePipelines" if is_on => {
                ours!(device::create_compute, PFN_vkCreateComputePipelines)
            }
            other if device.hides(other) => None,
            _ => (device.next)(handle, name),
        }
    }
}

/// The loader's `VkLayerInstanceCreateInfo` or `VkLayerDeviceCreateInfo`, as far as a layer needs it.
#[repr(C)]
struct LinkInfo<Link> {
    s_type: vk::StructureType,
    next: *const c_void,
    function: LayerFunction,
    link: *mut Link,
}

/// Where a create info's chain says which layer is next. Each layer moves it on before it calls down.
pub unsafe fn next_link<Link>(
    next: *const c_void,
    s_type: vk::StructureType,
) -> Option<*mut *mut Link> {
    // SAFETY: the caller vouches for the chain. These structures are the loader's, and writable.
    unsafe {
        let infos = chain::links(next).filter(|link| link.0 == s_type);
        let mut infos = infos.map(|link| link.1.cast::<LinkInfo<Link>>().cast_mut());
        infos
            .find(|&info| (*info).function == LayerFunction::LAYER_LINK_INFO)
            .map(|info| &raw mut (*info).link)
    }
}

/// This layer's state for each instance or device.
///
/// Other layers may wrap a handle, so the key is the loader's table, which its first word points to.
/// A physical device shares its instance's.
pub struct Registry<T>(RwLock<BTreeMap<usize, Arc<T>>>);

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self(RwLock::new(BTreeMap::new()))
    }

    pub unsafe fn insert(&self, handle: impl Handle<Repr = usize>, state: T) {
        // SAFETY: the caller vouches for the handle.
        self.0.write().extend(unsafe { key(handle) }.zip(Some(Arc::new(state))));
    }

    pub unsafe fn get(&self, handle: impl Handle<Repr = usize>) -> Option<Arc<T>> {
        // SAFETY: the caller vouches for the handle.
        self.0.read().get(&unsafe { key(handle) }?).cloned()
    }

    pub unsafe fn remove(&self, handle: impl Handle<Repr = usize>) -> Option<Arc<T>> {
        // SAFETY: the caller vouches for the handle.
        self.0.write().remove(&unsafe { key(handle) }?)
    }
}

unsafe fn key(handle: impl Handle<Repr = usize>) -> Option<usize> {
    // SAFETY: the caller vouches that the handle is null or alive.
    unsafe { (handle.as_raw() as *const usize).as_ref().copied() }
}
