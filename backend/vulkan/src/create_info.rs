//! A graphics or compute pipeline's create info, and the edits that binaries call for.

use std::ffi::c_void;

use crate::chain;
use crate::vk::{self, PipelineCreateFlags2 as Flags, StructureType as Type};

#[derive(Clone, Copy)]
pub enum CreateInfo {
    Graphics(vk::GraphicsPipelineCreateInfo),
    Compute(vk::ComputePipelineCreateInfo),
}

/// Reaches a member that both kinds have.
macro_rules! either {
    ($value:expr, $info:ident => $member:expr) => {
        match $value {
            CreateInfo::Graphics($info) => $member,
            CreateInfo::Compute($info) => $member,
        }
    };
}

/// A create info with the structures that an edit added to its chain.
pub struct Edited {
    pub info: CreateInfo,
    _copies: Vec<Vec<u64>>,
    _flags: Vec<vk::PipelineCreateFlags2CreateInfo>,
}

impl CreateInfo {
    pub(crate) fn as_ptr(&self) -> *const c_void {
        either!(self, info => std::ptr::from_ref(info).cast())
    }

    pub fn next(&self) -> *const c_void {
        either!(self, info => info.next)
    }

    pub fn with_next(mut self, next: *const c_void) -> Self {
        either!(&mut self, info => info.next = next);
        self
    }

    /// The earlier pipeline of its batch that this one derives from, if its flags say that it does.
    pub unsafe fn base_index(&self) -> Option<usize> {
        let index = usize::try_from(either!(self, info => info.base_pipeline_index)).ok();
        // SAFETY: the caller vouches for the chain.
        index.filter(|_| unsafe { self.flags() }.contains(Flags::DERIVATIVE))
    }

    pub fn with_base(mut self, base: vk::Pipeline) -> Self {
        either!(&mut self, info => (info.base_pipeline_handle, info.base_pipeline_index) = (base, -1));
        self
    }

    /// The flags in force. Those in the chain replace the member.
    pub unsafe fn flags(&self) -> Flags {
        // SAFETY: the caller vouches for the chain, and flags may hold any bits.
        unsafe {
            let member =
                Flags::from_bits_unchecked(either!(self, info => info.flags.bits().into()));
            self.wide_flags().map_or(member, |wide| wide.flags)
        }
    }

    unsafe fn wide_flags(&self) -> Option<&vk::PipelineCreateFlags2CreateInfo> {
        // SAFETY: the caller vouches for the chain.
        unsafe { chain::find(self.next(), Type::PIPELINE_CREATE_FLAGS_2_CREATE_INFO) }
    }

    pub unsafe fn has_libraries(&self) -> bool {
        // SAFETY: the caller vouches for the chain.
        unsafe { chain::links(self.next()) }
            .any(|link| link.0 == Type::PIPELINE_LIBRARY_CREATE_INFO_KHR)
    }

    unsafe fn has_binaries(&self) -> bool {
        // SAFETY: the caller vouches for the chain.
        unsafe { chain::find(self.next(), Type::PIPELINE_BINARY_INFO_KHR) }
            .is_some_and(|own: &vk::PipelineBinaryInfoKHR| own.binary_count > 0)
    }

    /// Whether the driver has shaders to compile, or to find in a cache.
    pub unsafe fn compiles(&self) -> bool {
        // SAFETY: the caller vouches for the chain.
        unsafe {
            match self {
                _ if self.has_binaries() => false,
                // A fast link must never be stored: RADV gives different ones the same key.
                _ if self.has_libraries() => {
                    self.flags().contains(Flags::LINK_TIME_OPTIMIZATION_EXT)
                }
                Self::Graphics(info) => info.stage_count > 0,
                Self::Compute(_) => true,
            }
        }
    }

    /// Whether binaries can stand in for this pipeline's compile, with nothing lost.
    pub unsafe fn is_storable(&self) -> bool {
        // Binaries hold no statistics, and none of what a later optimising link needs.
        let needs_the_compile = Flags::CAPTURE_STATISTICS_KHR
            | Flags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR
            | Flags::CAPTURE_DATA_KHR
            | Flags::RETAIN_LINK_TIME_OPTIMIZATION_INFO_EXT;
        // SAFETY: the caller vouches for the chain.
        unsafe { self.compiles() && !self.flags().intersects(needs_the_compile) }
    }

    /// A copy with other flags and no empty `VkPipelineBinaryInfoKHR`. Fails if that means copying
    /// a structure newer than this code.
    pub unsafe fn edited(self, flags: Flags) -> Option<Edited> {
        let (mut copies, mut wide) = (Vec::new(), Vec::new());
        // SAFETY: the caller vouches for the chain, and flags may hold any bits.
        unsafe {
            let (mut info, mut next) = (self, self.next());
            if !self.has_binaries() {
                next = chain::without(next, Type::PIPELINE_BINARY_INFO_KHR, &mut copies)?;
            }
            if flags != self.flags() {
                let narrow = vk::PipelineCreateFlags::from_bits_unchecked(flags.bits() as u32);
                if self.wide_flags().is_some() || flags.bits() >> 31 != 0 {
                    next = chain::without(
                        next,
                        Type::PIPELINE_CREATE_FLAGS_2_CREATE_INFO,
                        &mut copies,
                    )?;
                    wide.push(vk::PipelineCreateFlags2CreateInfo {
                        next,
                        flags,
                        ..Default::default()
                    });
                    next = wide.as_ptr().cast();
                }
                let is_member_used = wide.is_empty();
                either!(&mut info, info => info.flags = if is_member_used { narrow } else { info.flags & narrow });
            }
            Some(Edited { info: info.with_next(next), _copies: copies, _flags: wide })
        }
    }
}
