//! `VK_KHR_pipeline_binary`, as the driver back end and the layer both use it: which pipelines can
//! be stored, how to get their keys and binaries, and how to create one from binaries.
//!
//! Nothing here links or loads Vulkan. The caller supplies the entry points.
//!
//! # Safety
//! Every `unsafe fn` asks what Vulkan asks: that handles are alive and belong to the device, and
//! that a create info and all that it points to are valid.
#![allow(unsafe_code, reason = "calls Vulkan")]
#![allow(clippy::missing_safety_doc, reason = "the rule is the same for all, and stands above")]

mod binaries;
pub mod chain;
mod create_info;

use std::ffi::CStr;

pub use binaries::{Binaries, Binary, Key, Pipelines};
pub use create_info::{CreateInfo, Edited};
pub use vulkanalia_sys as vk;

/// What a device needs for pipeline binaries, each with the Vulkan 1.x that includes it. All of it
/// needs Vulkan 1.1.
pub const EXTENSIONS: [(&CStr, Option<u32>); 5] = [
    (c"VK_KHR_pipeline_binary", None),
    (c"VK_KHR_maintenance5", Some(4)),
    (c"VK_KHR_dynamic_rendering", Some(3)),
    (c"VK_KHR_depth_stencil_resolve", Some(2)),
    (c"VK_KHR_create_renderpass2", Some(2)),
];

/// Looks a command up by its name, as `Option<vk::PFN_name>`.
#[macro_export]
macro_rules! command {
    ($look_up:expr, $handle:expr, $pfn:ident) => {{
        let name = &concat!(stringify!($pfn), "\0")["PFN_".len()..];
        let found: $crate::vk::PFN_vkVoidFunction = $look_up($handle, name.as_ptr().cast());
        std::mem::transmute::<$crate::vk::PFN_vkVoidFunction, Option<$crate::vk::$pfn>>(found)
    }};
}

/// Any code but `VK_SUCCESS` is a failure, since the others all mean that a result is missing.
pub fn check(result: vk::Result) -> Result<(), vk::Result> {
    if result == vk::Result::SUCCESS { Ok(()) } else { Err(result) }
}

/// Vulkan's two calls for a list: one for the count, and one for the items.
pub fn enumerate<T: Default + Clone>(
    mut call: impl FnMut(&mut u32, *mut T) -> vk::Result,
) -> Result<Vec<T>, vk::Result> {
    let mut count = 0;
    check(call(&mut count, std::ptr::null_mut()))?;
    let mut items = vec![T::default(); count as usize];
    check(call(&mut count, items.as_mut_ptr()))?;
    items.truncate(count as usize);
    Ok(items)
}

/// A Vulkan array, whose pointer may be anything when it is empty.
pub unsafe fn slice<'a, T>(items: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller vouches for a non-empty array.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(items, count as usize) } }
}
