//! `pNext` chains.

use std::ffi::c_void;

use crate::vk::{self, StructureType as Type};

/// The structures of a chain, in order.
pub unsafe fn links(next: *const c_void) -> impl Iterator<Item = (Type, *const c_void)> {
    let mut next = next.cast::<vk::BaseInStructure>();
    std::iter::from_fn(move || {
        let this = next;
        // SAFETY: every structure in a chain starts with these two members.
        let link = unsafe { this.as_ref() }?;
        next = link.next;
        Some((link.s_type, this.cast()))
    })
}

/// The structure of type `s_type`, which must be a `T`.
pub unsafe fn find<'a, T>(next: *const c_void, s_type: Type) -> Option<&'a T> {
    // SAFETY: the caller vouches for the chain and for `T`.
    unsafe { links(next).find(|link| link.0 == s_type).map(|link| &*link.1.cast()) }
}

/// A pipeline's chain less one structure. The caller's memory may be read-only or shared, so the
/// structures before that one are copied into `copies`. Fails if one has a size that is not known.
pub(crate) unsafe fn without(
    next: *const c_void,
    unwanted: Type,
    copies: &mut Vec<Vec<u64>>,
) -> Option<*const c_void> {
    // SAFETY: the caller vouches for the chain, and each copy has room for its structure.
    unsafe {
        let Some(link) = find::<vk::BaseInStructure>(next, unwanted) else { return Some(next) };
        let mut head = link.next;
        let before: Vec<_> = links(next).take_while(|link| link.0 != unwanted).collect();
        for (s_type, original) in before.into_iter().rev() {
            let size = size_of_link(s_type)?;
            let mut copy = vec![0; size.div_ceil(8)];
            let start = copy.as_mut_ptr().cast::<vk::BaseInStructure>();
            start.cast::<u8>().copy_from_nonoverlapping(original.cast(), size);
            (*start).next = head;
            head = start;
            copies.push(copy);
        }
        Some(head.cast())
    }
}

fn size_of_link(s_type: Type) -> Option<usize> {
    macro_rules! sizes {
        ($($name:ident)*) => { [$((vk::$name::default().s_type, size_of::<vk::$name>())),*] };
    }
    let known = sizes! {
        AttachmentSampleCountInfoAMD CustomResolveCreateInfoEXT GraphicsPipelineLibraryCreateInfoEXT
        MultiviewPerViewAttributesInfoNVX PipelineBinaryInfoKHR PipelineCompilerControlCreateInfoAMD
        PipelineCreateFlags2CreateInfo PipelineCreationFeedbackCreateInfo
        PipelineDiscardRectangleStateCreateInfoEXT PipelineFragmentShadingRateEnumStateCreateInfoNV
        PipelineFragmentShadingRateStateCreateInfoKHR PipelineLibraryCreateInfoKHR
        PipelineRenderingCreateInfo PipelineRepresentativeFragmentTestStateCreateInfoNV
        PipelineRobustnessCreateInfo RenderingAttachmentLocationInfo
        RenderingInputAttachmentIndexInfo
    };
    known.into_iter().find(|known| known.0 == s_type).map(|known| known.1)
}
