//! Loads Vulkan, and creates a device as a recorded program did.

use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr::null;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use wavesmith_core::Error;
use wavesmith_fossilize::Application;
use wavesmith_vulkan::vk::{self, Handle};
use wavesmith_vulkan::{Binaries, EXTENSIONS, Pipelines, check, command, enumerate};

use super::features::{Choice, Features};
use super::{failure, missing};
use crate::Probed;

const STATISTICS: &CStr = c"VK_KHR_pipeline_executable_properties";
const NEWEST_VERSION: u32 = vk::make_version(1, 4, 0);

/// A `vkGetInstanceProcAddr`, whose library stays loaded for good.
pub struct Entry(vk::PFN_vkGetInstanceProcAddr);

impl Entry {
    /// A driver alone, with no loader or layer before it.
    pub fn of_driver(path: &Path) -> Result<Self, Error> {
        Self::load(path, c"vk_icdGetInstanceProcAddr")
    }

    pub fn of_loader() -> Result<Self, Error> {
        Self::load(Path::new("libvulkan.so.1"), c"vkGetInstanceProcAddr")
    }

    fn load(path: &Path, symbol: &CStr) -> Result<Self, Error> {
        let unusable = |error| Error::unavailable(format!("cannot load Vulkan: {error}"));
        // SAFETY: the operator chose the library, and Vulkan fixes the symbol's type.
        unsafe {
            let library = Library::open(Some(path), RTLD_NOW | RTLD_LOCAL).map_err(unusable)?;
            let entry = *library.get(symbol.to_bytes_with_nul()).map_err(unusable)?;
            std::mem::forget(library);
            Ok(Self(entry))
        }
    }
}

/// Calls an instance's command, or returns that it is missing.
macro_rules! call {
    ($instance:expr, $pfn:ident($($argument:expr),*)) => {
        command!($instance.look_up, $instance.handle, $pfn)
            .ok_or_else(|| missing(&stringify!($pfn)["PFN_".len()..]))?($($argument),*)
    };
}

struct Instance {
    handle: vk::Instance,
    look_up: vk::PFN_vkGetInstanceProcAddr,
}

impl Instance {
    fn new(entry: &Entry, application: &Application, api_version: u32) -> Result<Self, Error> {
        let [name, engine] = [&application.name, &application.engine]
            .map(|name| CString::new(name.as_str()).ok().filter(|name| !name.is_empty()));
        let info = vk::ApplicationInfo {
            application_name: name.as_deref().map_or(null(), CStr::as_ptr),
            application_version: application.version,
            engine_name: engine.as_deref().map_or(null(), CStr::as_ptr),
            engine_version: application.engine_version,
            api_version,
            ..Default::default()
        };
        let info = vk::InstanceCreateInfo { application_info: &info, ..Default::default() };
        let mut instance = Self { handle: Handle::null(), look_up: entry.0 };
        // SAFETY: all that `info` points to is in scope.
        let created =
            unsafe { call!(instance, PFN_vkCreateInstance(&info, null(), &mut instance.handle)) };
        check(created).map_err(failure("vkCreateInstance"))?;
        Ok(instance)
    }

    fn first_gpu(&self) -> Result<vk::PhysicalDevice, Error> {
        // SAFETY: the instance is alive, and `enumerate` makes room for the list.
        let gpus = unsafe {
            let list = command!(self.look_up, self.handle, PFN_vkEnumeratePhysicalDevices);
            list.and_then(|list| enumerate(|count, all| list(self.handle, count, all)).ok())
        };
        let first = gpus.and_then(|gpus| gpus.first().copied());
        first.ok_or_else(|| Error::unavailable("the driver finds no GPU"))
    }

    fn extensions(&self, gpu: vk::PhysicalDevice) -> Result<Vec<vk::ExtensionProperties>, Error> {
        // SAFETY: the GPU is this instance's, and `enumerate` makes room for the list.
        unsafe {
            let name = "vkEnumerateDeviceExtensionProperties";
            let list =
                command!(self.look_up, self.handle, PFN_vkEnumerateDeviceExtensionProperties);
            let list = list.ok_or_else(|| missing(name))?;
            enumerate(|count, all| list(gpu, null(), count, all)).map_err(failure(name))
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the instance's device is gone.
            unsafe {
                if let Some(destroy) = command!(self.look_up, self.handle, PFN_vkDestroyInstance) {
                    destroy(self.handle, null());
                }
            }
        }
    }
}

/// Which extension a device needs for its work, besides those that pipelines use.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Binaries,
    Statistics,
}

pub struct Device {
    pub(super) pipelines: Pipelines,
    pub(super) look_up: vk::PFN_vkGetDeviceProcAddr,
    binaries: Option<Binaries>,
    available: Vec<vk::ExtensionProperties>,
    gpu: vk::PhysicalDevice,
    instance: Instance,
}

impl Device {
    pub fn newest(
        entry: &Entry,
        application: &Application,
        features: Features,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let instance = Instance::new(entry, application, NEWEST_VERSION)?;
        let device = Self::new(instance, application, features, NEWEST_VERSION, Some(purpose))?;
        match purpose {
            Purpose::Binaries => device.binaries().map(drop)?,
            Purpose::Statistics => device.require(&STATISTICS.to_string_lossy())?,
        }
        Ok(device)
    }

    /// Knows nothing of binaries. With [`Features::Recorded`], it has the recorded Vulkan version too.
    pub fn plain(
        entry: &Entry,
        application: &Application,
        features: Features,
    ) -> Result<Self, Error> {
        let version = match features {
            Features::All => NEWEST_VERSION,
            Features::Recorded => application.api_version.max(vk::make_version(1, 0, 0)),
        };
        Self::new(Instance::new(entry, application, version)?, application, features, version, None)
    }

    fn new(
        instance: Instance,
        application: &Application,
        features: Features,
        version: u32,
        purpose: Option<Purpose>,
    ) -> Result<Self, Error> {
        let gpu = instance.first_gpu()?;
        let available = instance.extensions(gpu)?;
        let has =
            |name: &CStr| available.iter().any(|known| known.extension_name.as_cstr() == name);
        let mut properties = vk::PhysicalDeviceProperties::default();
        // SAFETY: the GPU is this instance's.
        unsafe { call!(instance, PFN_vkGetPhysicalDeviceProperties(gpu, &mut properties)) };
        let minor = vk::version_minor(version.min(properties.api_version));

        let mut choice = Choice::new(&application.features, features, minor, has);
        if purpose == Some(Purpose::Statistics) && has(STATISTICS) {
            choice.extensions.push(STATISTICS);
            choice.add(
                None,
                Some(
                    vk::StructureType::PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
                ),
            );
        }
        let wants_binaries = purpose == Some(Purpose::Binaries);
        if wants_binaries && EXTENSIONS.iter().all(|extension| has(extension.0)) {
            choice.extensions.extend(EXTENSIONS.map(|extension| extension.0));
            choice.add(None, Some(vk::StructureType::PHYSICAL_DEVICE_PIPELINE_BINARY_FEATURES_KHR));
        }
        let queue = vk::DeviceQueueCreateInfo {
            queue_count: 1,
            queue_priorities: &1.0,
            ..Default::default()
        };
        let names: Vec<_> = choice.extensions.iter().map(|name| name.as_ptr()).collect();
        let mut info = vk::DeviceCreateInfo {
            queue_create_info_count: 1,
            queue_create_infos: &queue,
            enabled_extension_count: names.len() as u32,
            enabled_extension_names: names.as_ptr(),
            ..Default::default()
        };
        let mut handle = vk::Device::null();
        // SAFETY: the GPU is this instance's, and all that `info` points to is in scope.
        unsafe {
            if minor == 0 {
                call!(
                    instance,
                    PFN_vkGetPhysicalDeviceFeatures(gpu, &raw mut (*choice.chain()).features)
                );
                choice.restrict(&application.features, features);
                info.enabled_features = &raw const (*choice.chain()).features;
            } else {
                call!(instance, PFN_vkGetPhysicalDeviceFeatures2(gpu, choice.chain()));
                choice.restrict(&application.features, features);
                info.next = choice.chain().cast();
            }
            check(call!(instance, PFN_vkCreateDevice(gpu, &info, null(), &mut handle)))
                .map_err(failure("vkCreateDevice"))?;
            let look_up = command!(instance.look_up, instance.handle, PFN_vkGetDeviceProcAddr)
                .ok_or_else(|| missing("vkGetDeviceProcAddr"))?;
            let pipelines = Pipelines::load(handle, look_up).ok_or_else(|| missing("pipelines"))?;
            let binaries = wants_binaries.then(|| Binaries::load(handle, look_up)).flatten();
            Ok(Self { pipelines, look_up, binaries, available, gpu, instance })
        }
    }

    pub(super) fn handle(&self) -> vk::Device {
        self.pipelines.device
    }

    pub(super) fn binaries(&self) -> Result<Binaries, Error> {
        self.binaries.ok_or_else(|| missing("VK_KHR_pipeline_binary"))
    }

    pub(super) fn require(&self, extension: &str) -> Result<(), Error> {
        let is_it =
            |known: &vk::ExtensionProperties| known.extension_name.to_string_lossy() == extension;
        if self.available.iter().any(is_it) {
            return Ok(());
        }
        Err(Error::unsupported(format!("it needs {extension}, which this GPU lacks")))
    }

    pub fn describe(&self) -> Result<Probed, Error> {
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let next = (&raw mut driver).cast();
        let mut properties = vk::PhysicalDeviceProperties2 { next, ..Default::default() };
        // SAFETY: the GPU is this instance's, and the chain is in scope.
        unsafe {
            call!(self.instance, PFN_vkGetPhysicalDeviceProperties2(self.gpu, &mut properties))
        };
        Ok(Probed {
            driver_name: driver.driver_name.to_string(),
            driver_info: driver.driver_info.to_string(),
            driver_version: properties.properties.driver_version,
        })
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: every replay borrows the device, so its objects are gone.
        unsafe {
            if let Some(destroy) = command!(self.look_up, self.handle(), PFN_vkDestroyDevice) {
                destroy(self.handle(), null());
            }
        }
    }
}
