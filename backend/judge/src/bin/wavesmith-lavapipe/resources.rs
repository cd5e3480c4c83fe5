//! Buffers, images and samplers. Lavapipe has one kind of memory, which the host can map.

use std::ptr::{null, null_mut};

use wavesmith_judge::scene::{self, Shape};
use wavesmith_vulkan::{check, vk};

use crate::device::Gpu;

const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;

pub fn format(number: u32) -> vk::Format {
    vk::Format::from_raw(number as i32)
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub handle: vk::Buffer,
    pub address: u64,
    pub bytes: *mut [u8],
}

#[derive(Clone, Copy)]
pub struct Image {
    pub handle: vk::Image,
    pub view: vk::ImageView,
    pub range: vk::ImageSubresourceRange,
}

/// One scene's objects.
pub struct Resources<'a> {
    gpu: &'a Gpu,
    memories: Vec<vk::DeviceMemory>,
}

impl<'a> Resources<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, memories: Vec::new() }
    }

    pub unsafe fn free(self) {
        for memory in self.memories {
            call!(self.gpu, PFN_vkFreeMemory(self.gpu.device, memory, null()));
        }
    }

    unsafe fn allocate(&mut self, needs: vk::MemoryRequirements) -> vk::DeviceMemory {
        let flags = vk::MemoryAllocateFlags::DEVICE_ADDRESS;
        let flags = vk::MemoryAllocateFlagsInfo { flags, ..Default::default() };
        let next = (&raw const flags).cast();
        let info =
            vk::MemoryAllocateInfo { next, allocation_size: needs.size, ..Default::default() };
        let memory = create!(self.gpu, PFN_vkAllocateMemory, info);
        self.memories.push(memory);
        memory
    }

    pub unsafe fn buffer(&mut self, bytes: &[u8]) -> Buffer {
        let (gpu, size) = (self.gpu, bytes.len() as u64);
        let usage = vk::BufferUsageFlags::from_bits_truncate(0x1ff)
            | vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        let handle = create!(
            gpu,
            PFN_vkCreateBuffer,
            vk::BufferCreateInfo { size, usage, ..Default::default() }
        );
        let (mut needs, mut start) = (Default::default(), null_mut());
        call!(gpu, PFN_vkGetBufferMemoryRequirements(gpu.device, handle, &mut needs));
        let memory = self.allocate(needs);
        check(call!(gpu, PFN_vkBindBufferMemory(gpu.device, handle, memory, 0))).expect("bind");
        check(call!(
            gpu,
            PFN_vkMapMemory(gpu.device, memory, 0, size, Default::default(), &mut start)
        ))
        .expect("map");
        let mapped = std::ptr::slice_from_raw_parts_mut(start.cast(), bytes.len());
        (*mapped).copy_from_slice(bytes);
        let info = vk::BufferDeviceAddressInfo { buffer: handle, ..Default::default() };
        Buffer {
            handle,
            address: call!(gpu, PFN_vkGetBufferDeviceAddress(gpu.device, &info)),
            bytes: mapped,
        }
    }

    /// Its texels are left undefined.
    pub unsafe fn image(&mut self, image: &scene::Image, usage: vk::ImageUsageFlags) -> Image {
        use vk::{ImageAspectFlags as Aspect, ImageType, ImageViewType as View};
        let (gpu, format) = (self.gpu, format(image.format));
        let (image_type, views) = match image.shape {
            Shape::Line => (ImageType::_1D, [View::_1D, View::_1D_ARRAY]),
            Shape::Plane => (ImageType::_2D, [View::_2D, View::_2D_ARRAY]),
            Shape::Volume => (ImageType::_3D, [View::_3D; 2]),
            Shape::Cube => (ImageType::_2D, [View::CUBE, View::CUBE_ARRAY]),
        };
        let (extent, layers) = extent(image, 0);
        let mut info = vk::ImageCreateInfo {
            image_type,
            format,
            extent,
            mip_levels: image.levels,
            array_layers: layers,
            samples: vk::SampleCountFlags::from_bits_truncate(image.samples),
            usage: usage | vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST,
            ..Default::default()
        };
        info.flags.set(vk::ImageCreateFlags::CUBE_COMPATIBLE, image.shape == Shape::Cube);
        let (handle, mut needs) = (create!(gpu, PFN_vkCreateImage, info), Default::default());
        call!(gpu, PFN_vkGetImageMemoryRequirements(gpu.device, handle, &mut needs));
        check(call!(gpu, PFN_vkBindImageMemory(gpu.device, handle, self.allocate(needs), 0)))
            .expect("bind");
        let range = vk::ImageSubresourceRange {
            aspect_mask: match format {
                vk::Format::D32_SFLOAT => Aspect::DEPTH,
                vk::Format::D32_SFLOAT_S8_UINT => Aspect::DEPTH | Aspect::STENCIL,
                _ => Aspect::COLOR,
            },
            level_count: image.levels,
            layer_count: layers,
            ..Default::default()
        };
        gpu.barrier(&[vk::ImageMemoryBarrier {
            new_layout: GENERAL,
            image: handle,
            subresource_range: range,
            ..Default::default()
        }]);
        let view_type = views[usize::from(image.is_array)];
        let info = vk::ImageViewCreateInfo {
            image: handle,
            view_type,
            format,
            subresource_range: range,
            ..Default::default()
        };
        Image { handle, view: create!(gpu, PFN_vkCreateImageView, info), range }
    }

    pub unsafe fn clear(&self, Image { handle, range, .. }: Image, texel: [u32; 4]) {
        let gpu = self.gpu;
        if range.aspect_mask == vk::ImageAspectFlags::COLOR {
            let color = vk::ClearColorValue { uint32: texel };
            call!(gpu, PFN_vkCmdClearColorImage(gpu.commands, handle, GENERAL, &color, 1, &range));
        } else {
            let value = vk::ClearDepthStencilValue { depth: f32::from_bits(texel[0]), stencil: 0 };
            call!(
                gpu,
                PFN_vkCmdClearDepthStencilImage(gpu.commands, handle, GENERAL, &value, 1, &range)
            );
        }
    }

    pub unsafe fn upload(&mut self, image: &scene::Image, to: Image) {
        let gpu = self.gpu;
        if image.samples > 1 {
            return self.clear(to, image.first_texel());
        }
        let (staging, mut offset) = (self.buffer(&image.bytes), 0);
        for level in 0..image.levels {
            let region = region(image, level, to.range.aspect_mask, offset);
            call!(
                gpu,
                PFN_vkCmdCopyBufferToImage(
                    gpu.commands,
                    staging.handle,
                    to.handle,
                    GENERAL,
                    1,
                    &region
                )
            );
            offset += u64::from(image.level_size(level).iter().product::<u32>())
                * image.texel_size() as u64;
        }
    }

    /// The buffer holds one aspect of level 0 once the commands have run.
    pub unsafe fn download(
        &mut self,
        image: &scene::Image,
        from: Image,
        aspect: vk::ImageAspectFlags,
    ) -> Buffer {
        let texel_size = match aspect {
            vk::ImageAspectFlags::COLOR => image.texel_size(),
            vk::ImageAspectFlags::DEPTH => 4,
            _ => 1,
        };
        let staging =
            self.buffer(&vec![0; image.size.iter().product::<u32>() as usize * texel_size]);
        let (gpu, region) = (self.gpu, region(image, 0, aspect, 0));
        call!(
            gpu,
            PFN_vkCmdCopyImageToBuffer(
                gpu.commands,
                from.handle,
                GENERAL,
                staging.handle,
                1,
                &region
            )
        );
        staging
    }
}

/// With the count of layers.
fn extent(image: &scene::Image, level: u32) -> (vk::Extent3D, u32) {
    let [width, height, third] = image.level_size(level);
    let (depth, layers) = if image.shape == Shape::Volume { (third, 1) } else { (1, third) };
    (vk::Extent3D { width, height, depth }, layers)
}

fn region(
    image: &scene::Image,
    mip_level: u32,
    aspect_mask: vk::ImageAspectFlags,
    buffer_offset: u64,
) -> vk::BufferImageCopy {
    let (image_extent, layer_count) = extent(image, mip_level);
    let image_subresource =
        vk::ImageSubresourceLayers { aspect_mask, mip_level, base_array_layer: 0, layer_count };
    vk::BufferImageCopy { buffer_offset, image_subresource, image_extent, ..Default::default() }
}

pub unsafe fn sampler(gpu: &Gpu, sampler: scene::Sampler) -> vk::Sampler {
    let filter = vk::Filter::from_raw(sampler.is_linear.into());
    let wrap = vk::SamplerAddressMode::from_raw(sampler.wrap as i32);
    let info = vk::SamplerCreateInfo {
        mag_filter: filter,
        min_filter: filter,
        mipmap_mode: vk::SamplerMipmapMode::from_raw(sampler.blends_levels.into()),
        address_mode_u: wrap,
        address_mode_v: wrap,
        address_mode_w: wrap,
        compare_enable: sampler.comparison.is_some().into(),
        compare_op: vk::CompareOp::from_raw(sampler.comparison.unwrap_or(0) as i32),
        max_lod: vk::LOD_CLAMP_NONE,
        ..Default::default()
    };
    create!(gpu, PFN_vkCreateSampler, info)
}
