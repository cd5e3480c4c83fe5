//! Loads lavapipe with no Vulkan loader, and creates a device with all that shaders may need.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use libloading::os::unix::Library;
use wavesmith_judge::LIBRARY_VARIABLE;
use wavesmith_vulkan::vk::{self, StructureType as Type};
use wavesmith_vulkan::{check, enumerate};

const FEATURES: [Type; 12] = [
    Type::PHYSICAL_DEVICE_FEATURES_2,
    Type::PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
    Type::PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
    Type::PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
    Type::PHYSICAL_DEVICE_VULKAN_1_4_FEATURES,
    Type::PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_KHR,
    Type::PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT,
    Type::PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_2_FEATURES_EXT,
    Type::PHYSICAL_DEVICE_SHADER_IMAGE_ATOMIC_INT64_FEATURES_EXT,
    Type::PHYSICAL_DEVICE_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR,
    Type::PHYSICAL_DEVICE_COMPUTE_SHADER_DERIVATIVES_FEATURES_KHR,
    Type::PHYSICAL_DEVICE_DEPTH_CLIP_ENABLE_FEATURES_EXT,
];

const EXTENSIONS: [&CStr; 8] = [
    c"VK_EXT_robustness2",
    c"VK_EXT_shader_atomic_float",
    c"VK_EXT_shader_atomic_float2",
    c"VK_EXT_shader_image_atomic_int64",
    c"VK_EXT_shader_stencil_export",
    c"VK_EXT_depth_clip_enable",
    c"VK_KHR_workgroup_memory_explicit_layout",
    c"VK_KHR_compute_shader_derivatives",
];

/// Room for any feature structure.
#[repr(C)]
struct Features {
    s_type: Type,
    next: *mut c_void,
    on: [vk::Bool32; 64],
}

pub struct Gpu {
    pub look_up: vk::PFN_vkGetInstanceProcAddr,
    pub instance: vk::Instance,
    pub device: vk::Device,
    pub queue: vk::Queue,
    pub commands: vk::CommandBuffer,
}

impl Gpu {
    pub unsafe fn open() -> Self {
        let path = std::env::var_os(LIBRARY_VARIABLE).expect(LIBRARY_VARIABLE);
        let library = Box::leak(Box::new(Library::new(path).expect("cannot load lavapipe")));
        let look_up = *library.get(b"vk_icdGetInstanceProcAddr\0").expect("it is no Vulkan driver");
        let (instance, device, queue, commands) = Default::default();
        let mut gpu = Self { look_up, instance, device, queue, commands };

        let application =
            vk::ApplicationInfo { api_version: vk::make_version(1, 4, 0), ..Default::default() };
        let info = vk::InstanceCreateInfo { application_info: &application, ..Default::default() };
        check(call!(gpu, PFN_vkCreateInstance(&info, null(), &mut gpu.instance)))
            .expect("no instance");
        let list = |count: &mut u32, all| {
            call!(gpu, PFN_vkEnumeratePhysicalDevices(gpu.instance, count, all))
        };
        let physical = enumerate(list).expect("no device")[0];

        let mut features = FEATURES.map(|s_type| Features { s_type, next: null_mut(), on: [0; _] });
        let chain = features.iter_mut().rfold(null_mut(), |next, features| {
            features.next = next;
            std::ptr::from_mut(features).cast()
        });
        call!(gpu, PFN_vkGetPhysicalDeviceFeatures2(physical, chain.cast()));
        let queue = vk::DeviceQueueCreateInfo {
            queue_count: 1,
            queue_priorities: &1.0,
            ..Default::default()
        };
        let names = EXTENSIONS.map(CStr::as_ptr);
        let info = vk::DeviceCreateInfo {
            next: chain,
            queue_create_info_count: 1,
            queue_create_infos: &queue,
            enabled_extension_count: names.len() as u32,
            enabled_extension_names: names.as_ptr(),
            ..Default::default()
        };
        check(call!(gpu, PFN_vkCreateDevice(physical, &info, null(), &mut gpu.device)))
            .expect("vkCreateDevice");
        call!(gpu, PFN_vkGetDeviceQueue(gpu.device, 0, 0, &mut gpu.queue));

        let flags = vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER;
        let pool = vk::CommandPoolCreateInfo { flags, ..Default::default() };
        let info = vk::CommandBufferAllocateInfo {
            command_pool: create!(gpu, PFN_vkCreateCommandPool, pool),
            command_buffer_count: 1,
            ..Default::default()
        };
        check(call!(gpu, PFN_vkAllocateCommandBuffers(gpu.device, &info, &mut gpu.commands)))
            .expect("no commands");
        gpu
    }

    pub unsafe fn begin(&self) {
        check(call!(self, PFN_vkBeginCommandBuffer(self.commands, &Default::default())))
            .expect("begin");
    }

    /// Orders everything before it against everything after it, and takes new images to the general layout.
    pub unsafe fn barrier(&self, images: &[vk::ImageMemoryBarrier]) {
        let access = vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE;
        let memory = vk::MemoryBarrier {
            src_access_mask: access,
            dst_access_mask: access,
            ..Default::default()
        };
        let (all, flags) = (vk::PipelineStageFlags::ALL_COMMANDS, Default::default());
        let (count, images) = (images.len() as u32, images.as_ptr());
        call!(
            self,
            PFN_vkCmdPipelineBarrier(
                self.commands,
                all,
                all,
                flags,
                1,
                &memory,
                0,
                null(),
                count,
                images
            )
        );
    }

    pub unsafe fn finish(&self) {
        check(call!(self, PFN_vkEndCommandBuffer(self.commands))).expect("end");
        let info = vk::SubmitInfo {
            command_buffer_count: 1,
            command_buffers: &self.commands,
            ..Default::default()
        };
        check(call!(self, PFN_vkQueueSubmit(self.queue, 1, &info, Default::default())))
            .expect("submit");
        check(call!(self, PFN_vkQueueWaitIdle(self.queue))).expect("wait");
    }
}
