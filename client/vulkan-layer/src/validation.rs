//! Gets true keys from beneath Khronos's validation layer.
//!
//! That layer copies the create info of a key query, and release 1.4.309 drops the blend and depth
//! states from the copy. The key then names another pipeline. It keeps them for a create info that
//! lists its library parts, and listing all four parts means the same as listing none.

use wavesmith_vulkan::vk::{self, StructureType as Type};
use wavesmith_vulkan::{Binaries, CreateInfo, Key, chain, enumerate, slice};

pub unsafe fn is_below(
    gpu: vk::PhysicalDevice,
    tools: vk::PFN_vkGetPhysicalDeviceToolPropertiesEXT,
) -> bool {
    // SAFETY: the caller vouches for the GPU, and `enumerate` makes room for the list.
    let tools = enumerate(|count, all| unsafe { tools(gpu, count, all) }).unwrap_or_default();
    tools.iter().any(|tool| tool.layer.as_cstr() == c"VK_LAYER_KHRONOS_validation")
}

pub unsafe fn key(binaries: &Binaries, info: &CreateInfo) -> Result<Key, vk::Result> {
    use vk::GraphicsPipelineLibraryFlagsEXT as Parts;
    let parts = vk::GraphicsPipelineLibraryCreateInfoEXT {
        next: info.next(),
        flags: Parts::VERTEX_INPUT_INTERFACE
            | Parts::PRE_RASTERIZATION_SHADERS
            | Parts::FRAGMENT_SHADER
            | Parts::FRAGMENT_OUTPUT_INTERFACE,
        ..Default::default()
    };
    // SAFETY: the caller vouches for `info`, and the link is in scope.
    unsafe {
        let listed = info.with_next((&raw const parts).cast());
        binaries.key(Some(if loses_state(info) { &listed } else { info }))
    }
}

unsafe fn loses_state(info: &CreateInfo) -> bool {
    let CreateInfo::Graphics(graphics) = info else { return false };
    // SAFETY: the caller vouches for `info`. A whole pipeline's rasterisation state is null or valid.
    unsafe {
        let lists_parts = chain::links(info.next())
            .any(|link| link.0 == Type::GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT);
        if lists_parts || info.has_libraries() {
            return false;
        }
        let dynamic = graphics
            .dynamic_state
            .as_ref()
            .map(|state| slice(state.dynamic_states, state.dynamic_state_count));
        dynamic.is_some_and(|states| states.contains(&vk::DynamicState::RASTERIZER_DISCARD_ENABLE))
            || graphics
                .rasterization_state
                .as_ref()
                .is_some_and(|state| state.rasterizer_discard_enable == vk::FALSE)
    }
}
