//! Records one scene's dispatch or draw, runs it, and reads its results back.

use std::ptr::null;

use wavesmith_judge::scene::{self, Draw, FRAME_SIZE, Shape};
use wavesmith_judge::{Results, Scene};
use wavesmith_vulkan::vk::{self, ImageAspectFlags as Aspect, ImageUsageFlags as Usage};

use crate::device::Gpu;
use crate::pipeline::{Compiled, DEPTH_STENCIL, PUSH_CONSTANT_SIZE, descriptor_type};
use crate::resources::{self, Buffer, Image, Resources};

pub unsafe fn run(gpu: &Gpu, compiled: &Compiled, scene: &Scene) -> Results {
    let mut resources = Resources::new(gpu);
    gpu.begin();
    let buffers: Vec<_> =
        scene.buffers.iter().map(|buffer| resources.buffer(&buffer.bytes)).collect();
    let address_of = |index: usize| buffers[index].address;
    for (buffer, created) in scene.buffers.iter().zip(&buffers) {
        (*created.bytes).copy_from_slice(&buffer.with_addresses(address_of));
    }
    let mut images = Vec::new();
    for image in &scene.images {
        let usage = if image.is_storage {
            Usage::STORAGE
        } else {
            Usage::SAMPLED | Usage::INPUT_ATTACHMENT
        };
        let created = resources.image(image, usage);
        resources.upload(image, created);
        images.push(created);
    }
    gpu.barrier(&[]);
    write_descriptors(gpu, compiled, scene, &buffers, &images);

    let Compiled { pipeline, layout, ref sets } = *compiled;
    let point = vk::PipelineBindPoint::from_raw(scene.draw.is_none().into());
    call!(gpu, PFN_vkCmdBindPipeline(gpu.commands, point, pipeline));
    let count = sets.len() as u32;
    call!(
        gpu,
        PFN_vkCmdBindDescriptorSets(
            gpu.commands,
            point,
            layout,
            0,
            count,
            sets.as_ptr(),
            0,
            null()
        )
    );
    let mut constants = scene.push_constants.with_addresses(address_of);
    constants.resize(PUSH_CONSTANT_SIZE, 0);
    let (stages, size) = (vk::ShaderStageFlags::ALL, PUSH_CONSTANT_SIZE as u32);
    call!(
        gpu,
        PFN_vkCmdPushConstants(gpu.commands, layout, stages, 0, size, constants.as_ptr().cast())
    );
    let frame = scene.draw.as_ref().map(|call| draw(gpu, &mut resources, call, &buffers));
    if frame.is_none() {
        let [x, y, z] = scene.groups;
        call!(gpu, PFN_vkCmdDispatch(gpu.commands, x, y, z));
        gpu.barrier(&[]);
    }
    let download = |(image, created): (&scene::Image, Image)| {
        image.is_read_back().then(|| resources.download(image, created, Aspect::COLOR))
    };
    let images: Vec<_> = scene.images.iter().zip(images).map(download).collect();
    gpu.finish();

    let bytes =
        |buffer: Option<Buffer>| buffer.map_or(Vec::new(), |buffer| (*buffer.bytes).to_vec());
    let words = |buffer| {
        bytes(buffer).as_chunks().0.iter().copied().map(u32::from_le_bytes).collect::<Vec<_>>()
    };
    let (colors, depth_stencil) = frame.unzip();
    let results = Results {
        buffers: scene
            .buffers
            .iter()
            .zip(&buffers)
            .map(|(own, created)| own.result(&*created.bytes))
            .collect(),
        images: images.into_iter().map(|image| bytes(image).into()).collect(),
        colors: colors
            .into_iter()
            .flatten()
            .map(|color| words(color).as_chunks().0.to_vec())
            .collect(),
        depth: words(depth_stencil.map(|both| both[0])).into_iter().map(f32::from_bits).collect(),
        stencil: bytes(depth_stencil.map(|both| both[1])),
    };
    resources.free();
    results
}

unsafe fn write_descriptors(
    gpu: &Gpu,
    compiled: &Compiled,
    scene: &Scene,
    buffers: &[Buffer],
    images: &[Image],
) {
    for bound in &scene.bindings {
        for (index, element) in (0..).zip(&bound.elements) {
            let (buffer, range) =
                (element.buffer.map(|at| buffers[at].handle).unwrap_or_default(), vk::WHOLE_SIZE);
            let view = element.buffer.and_then(|at| scene.buffers[at].format).map(|format| {
                let format = resources::format(format);
                create!(
                    gpu,
                    PFN_vkCreateBufferView,
                    vk::BufferViewCreateInfo { buffer, format, range, ..Default::default() }
                )
            });
            let image_info = vk::DescriptorImageInfo {
                sampler: element
                    .sampler
                    .map(|sampler| resources::sampler(gpu, sampler))
                    .unwrap_or_default(),
                image_view: element.image.map(|at| images[at].view).unwrap_or_default(),
                image_layout: vk::ImageLayout::GENERAL,
            };
            let (buffer_info, view) =
                (vk::DescriptorBufferInfo { buffer, offset: 0, range }, view.unwrap_or_default());
            let write = vk::WriteDescriptorSet {
                dst_set: compiled.sets[bound.set as usize],
                dst_binding: bound.binding,
                dst_array_element: index,
                descriptor_count: 1,
                descriptor_type: descriptor_type(bound),
                image_info: &image_info,
                buffer_info: &buffer_info,
                texel_buffer_view: &view,
                ..Default::default()
            };
            call!(gpu, PFN_vkUpdateDescriptorSets(gpu.device, 1, &write, 0, null()));
        }
    }
}

/// An attachment, and the image of one sample that ends up with its result.
struct Attachment {
    info: vk::RenderingAttachmentInfo,
    description: scene::Image,
    result: Image,
}

unsafe fn attachment(resources: &mut Resources, draw: &Draw, format: u32) -> Attachment {
    let description = scene::Image {
        shape: Shape::Plane,
        is_array: true,
        format,
        size: [FRAME_SIZE, FRAME_SIZE, draw.layers],
        levels: 1,
        samples: 1,
        is_storage: false,
        bytes: Vec::new(),
    };
    let (usage, resolve_mode) = match resources::format(format) {
        DEPTH_STENCIL => (Usage::DEPTH_STENCIL_ATTACHMENT, vk::ResolveModeFlags::SAMPLE_ZERO),
        vk::Format::R32G32B32A32_SFLOAT => (Usage::COLOR_ATTACHMENT, vk::ResolveModeFlags::AVERAGE),
        _ => (Usage::COLOR_ATTACHMENT, vk::ResolveModeFlags::SAMPLE_ZERO),
    };
    // Layers that are in no view are not cleared by the draw.
    let result = resources.image(&description, usage);
    resources.clear(result, [0; 4]);
    let mut info = vk::RenderingAttachmentInfo {
        image_view: result.view,
        image_layout: vk::ImageLayout::GENERAL,
        load_op: vk::AttachmentLoadOp::CLEAR,
        ..Default::default()
    };
    if draw.samples > 1 {
        (info.resolve_mode, info.resolve_image_view) = (resolve_mode, result.view);
        info.resolve_image_layout = info.image_layout;
        info.image_view = resources
            .image(&scene::Image { samples: draw.samples, ..description.clone() }, usage)
            .view;
    }
    Attachment { info, description, result }
}

/// Gives the buffers that the colours will be in, and those of depth and stencil.
unsafe fn draw(
    gpu: &Gpu,
    resources: &mut Resources,
    draw: &Draw,
    buffers: &[Buffer],
) -> (Vec<Option<Buffer>>, [Buffer; 2]) {
    let color = |target: &scene::Target| {
        (target.channels != 0).then(|| attachment(resources, draw, target.wide_format()))
    };
    let colors: Vec<_> = draw.targets.iter().map(color).collect();
    let depth = attachment(resources, draw, DEPTH_STENCIL.as_raw() as u32);
    gpu.barrier(&[]);
    let infos: Vec<_> =
        colors.iter().map(|color| color.as_ref().map(|c| c.info).unwrap_or_default()).collect();
    let extent = vk::Extent2D { width: FRAME_SIZE, height: FRAME_SIZE };
    let info = vk::RenderingInfo {
        render_area: vk::Rect2D { extent, ..Default::default() },
        layer_count: draw.layers,
        view_mask: draw.view_mask,
        color_attachment_count: infos.len() as u32,
        color_attachments: infos.as_ptr(),
        depth_attachment: &depth.info,
        stencil_attachment: &depth.info,
        ..Default::default()
    };
    call!(gpu, PFN_vkCmdBeginRendering(gpu.commands, &info));
    for (binding, attribute) in (0..).zip(&draw.attributes) {
        call!(
            gpu,
            PFN_vkCmdBindVertexBuffers(
                gpu.commands,
                binding,
                1,
                &buffers[attribute.buffer].handle,
                &0
            )
        );
    }
    call!(
        gpu,
        PFN_vkCmdDraw(
            gpu.commands,
            draw.vertices,
            draw.instances,
            draw.first_vertex,
            draw.first_instance
        )
    );
    call!(gpu, PFN_vkCmdEndRendering(gpu.commands));
    gpu.barrier(&[]);
    let mut download =
        |from: &Attachment, aspect| resources.download(&from.description, from.result, aspect);
    let colors = colors
        .iter()
        .map(|color| color.as_ref().map(|color| download(color, Aspect::COLOR)))
        .collect();
    (colors, [Aspect::DEPTH, Aspect::STENCIL].map(|aspect| download(&depth, aspect)))
}
