//! Creates the Vulkan pipeline, and its descriptor sets.

use std::ffi::CString;
use std::ptr::null;

use wavesmith_core::pipeline::{Pipeline, Shader};
use wavesmith_judge::Scene;
use wavesmith_judge::scene::{Bound, Draw, FRAME_SIZE, STENCIL_REFERENCE};
use wavesmith_vulkan::{check, vk};

use crate::device::Gpu;
use crate::resources::format;

pub const DEPTH_STENCIL: vk::Format = vk::Format::D32_SFLOAT_S8_UINT;
pub const PUSH_CONSTANT_SIZE: usize = 256;

pub struct Compiled {
    pub pipeline: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    pub sets: Vec<vk::DescriptorSet>,
}

/// Keeps a list for as long as the process lives, so that a create info can point at it.
fn keep<T>(items: impl IntoIterator<Item = T>) -> *const T {
    Vec::from_iter(items).leak().as_ptr()
}

pub fn descriptor_type(bound: &Bound) -> vk::DescriptorType {
    vk::DescriptorType::from_raw(bound.kind.to_vulkan() as i32)
}

pub unsafe fn compile(gpu: &Gpu, description: &Pipeline, scene: &Scene) -> Compiled {
    let (layout, sets) = layout(gpu, scene);
    let stages: Vec<_> = description.shaders.iter().map(|shader| stage(gpu, shader)).collect();
    let (mut pipeline, cache) = Default::default();
    let result = match &scene.draw {
        Some(draw) => {
            let (stage_count, stages) = (stages.len() as u32, stages.as_ptr());
            let info = vk::GraphicsPipelineCreateInfo {
                stage_count,
                stages,
                layout,
                ..state(description, draw)
            };
            call!(
                gpu,
                PFN_vkCreateGraphicsPipelines(gpu.device, cache, 1, &info, null(), &mut pipeline)
            )
        }
        None => {
            let info =
                vk::ComputePipelineCreateInfo { stage: stages[0], layout, ..Default::default() };
            call!(
                gpu,
                PFN_vkCreateComputePipelines(gpu.device, cache, 1, &info, null(), &mut pipeline)
            )
        }
    };
    check(result).expect("the pipeline does not compile");
    Compiled { pipeline, layout, sets }
}

unsafe fn layout(gpu: &Gpu, scene: &Scene) -> (vk::PipelineLayout, Vec<vk::DescriptorSet>) {
    let count = scene.bindings.iter().map(|bound| bound.set + 1).max().unwrap_or(1);
    let set_layout = |set| {
        let own = || scene.bindings.iter().filter(move |bound| bound.set == set);
        let info = vk::DescriptorSetLayoutCreateInfo {
            binding_count: own().count() as u32,
            bindings: keep(own().map(|bound| vk::DescriptorSetLayoutBinding {
                binding: bound.binding,
                descriptor_type: descriptor_type(bound),
                descriptor_count: bound.elements.len() as u32,
                stage_flags: vk::ShaderStageFlags::ALL,
                ..Default::default()
            })),
            ..Default::default()
        };
        create!(gpu, PFN_vkCreateDescriptorSetLayout, info)
    };
    let set_layouts = keep((0..count).map(set_layout));
    let pool = vk::DescriptorPoolCreateInfo {
        max_sets: count,
        pool_size_count: scene.bindings.len() as u32,
        pool_sizes: keep(scene.bindings.iter().map(|bound| vk::DescriptorPoolSize {
            type_: descriptor_type(bound),
            descriptor_count: bound.elements.len() as u32,
        })),
        ..Default::default()
    };
    let info = vk::DescriptorSetAllocateInfo {
        descriptor_pool: create!(gpu, PFN_vkCreateDescriptorPool, pool),
        descriptor_set_count: count,
        set_layouts,
        ..Default::default()
    };
    let mut sets = vec![Default::default(); count as usize];
    check(call!(gpu, PFN_vkAllocateDescriptorSets(gpu.device, &info, sets.as_mut_ptr())))
        .expect("no sets");
    let (stage_flags, size) = (vk::ShaderStageFlags::ALL, PUSH_CONSTANT_SIZE as u32);
    let info = vk::PipelineLayoutCreateInfo {
        set_layout_count: count,
        set_layouts,
        push_constant_range_count: 1,
        push_constant_ranges: keep([vk::PushConstantRange { stage_flags, offset: 0, size }]),
        ..Default::default()
    };
    (create!(gpu, PFN_vkCreatePipelineLayout, info), sets)
}

/// A required subgroup size is dropped, since lavapipe has only its own.
unsafe fn stage(gpu: &Gpu, shader: &Shader) -> vk::PipelineShaderStageCreateInfo {
    let code = keep(shader.code.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    let module =
        vk::ShaderModuleCreateInfo { code_size: shader.code.len(), code, ..Default::default() };
    let constants = &shader.specialization;
    // Mesa reads as many of the eight bytes as the constant has.
    let entry = |(at, &(constant_id, _)): (u32, &(u32, u64))| vk::SpecializationMapEntry {
        constant_id,
        offset: 8 * at,
        size: 8,
    };
    let specialization = vk::SpecializationInfo {
        map_entry_count: constants.len() as u32,
        map_entries: keep((0..).zip(constants).map(entry)),
        data_size: 8 * constants.len(),
        data: keep(constants.iter().map(|constant| constant.1)).cast(),
    };
    vk::PipelineShaderStageCreateInfo {
        stage: vk::ShaderStageFlags::from_bits_truncate(shader.stage.expect("no stage") as u32),
        module: create!(gpu, PFN_vkCreateShaderModule, module),
        name: CString::new(&*shader.entry_point).expect("no name").into_raw(),
        specialization_info: keep([specialization]),
        ..Default::default()
    }
}

fn vertex_input(draw: &Draw) -> vk::PipelineVertexInputStateCreateInfo {
    let attributes = || (0..).zip(&draw.attributes);
    let divisors = || {
        attributes().filter_map(|(binding, attribute)| {
            Some(vk::VertexInputBindingDivisorDescription { binding, divisor: attribute.divisor? })
        })
    };
    let divisors = vk::PipelineVertexInputDivisorStateCreateInfo {
        vertex_binding_divisor_count: divisors().count() as u32,
        vertex_binding_divisors: keep(divisors()),
        ..Default::default()
    };
    vk::PipelineVertexInputStateCreateInfo {
        next: keep([divisors]).cast(),
        vertex_binding_description_count: draw.attributes.len() as u32,
        vertex_binding_descriptions: keep(attributes().map(|(binding, attribute)| {
            let input_rate = vk::VertexInputRate::from_raw(attribute.divisor.is_some().into());
            vk::VertexInputBindingDescription { binding, stride: attribute.stride, input_rate }
        })),
        vertex_attribute_description_count: draw.attributes.len() as u32,
        vertex_attribute_descriptions: keep(attributes().map(|(binding, attribute)| {
            let (location, offset) = (attribute.location, attribute.offset);
            vk::VertexInputAttributeDescription {
                location,
                binding,
                format: format(attribute.format),
                offset,
            }
        })),
        ..Default::default()
    }
}

fn state(description: &Pipeline, draw: &Draw) -> vk::GraphicsPipelineCreateInfo {
    const VIEWPORTS: u32 = 16;
    let (size, targets) = (FRAME_SIZE as f32, draw.targets.len() as u32);
    let viewport = |x| vk::Viewport {
        x: x as f32,
        width: size,
        height: size,
        max_depth: 1.0,
        ..Default::default()
    };
    let scissor = |x| vk::Rect2D {
        offset: vk::Offset2D { x: x as i32, y: 0 },
        extent: vk::Extent2D { width: FRAME_SIZE, height: FRAME_SIZE },
    };
    let stencil = vk::StencilOpState {
        pass_op: vk::StencilOp::REPLACE,
        compare_op: vk::CompareOp::ALWAYS,
        write_mask: 0xff,
        reference: STENCIL_REFERENCE.into(),
        ..Default::default()
    };
    let blend = vk::PipelineColorBlendAttachmentState {
        blend_enable: draw.multiplies_sources.into(),
        src_color_blend_factor: vk::BlendFactor::SRC1_COLOR,
        src_alpha_blend_factor: vk::BlendFactor::SRC1_ALPHA,
        color_write_mask: vk::ColorComponentFlags::all(),
        ..Default::default()
    };
    let formats =
        draw.targets.iter().map(|t| format(if t.channels == 0 { 0 } else { t.wide_format() }));
    let rendering = vk::PipelineRenderingCreateInfo {
        view_mask: draw.view_mask,
        color_attachment_count: targets,
        color_attachment_formats: keep(formats),
        depth_attachment_format: DEPTH_STENCIL,
        stencil_attachment_format: DEPTH_STENCIL,
        ..Default::default()
    };
    vk::GraphicsPipelineCreateInfo {
        next: keep([rendering]).cast(),
        vertex_input_state: keep([vertex_input(draw)]),
        input_assembly_state: keep([vk::PipelineInputAssemblyStateCreateInfo {
            topology: match draw.are_points {
                true => vk::PrimitiveTopology::POINT_LIST,
                false => vk::PrimitiveTopology::TRIANGLE_LIST,
            },
            ..Default::default()
        }]),
        viewport_state: keep([vk::PipelineViewportStateCreateInfo {
            viewport_count: VIEWPORTS,
            viewports: keep((0..VIEWPORTS).map(viewport)),
            scissor_count: VIEWPORTS,
            scissors: keep((0..VIEWPORTS).map(scissor)),
            ..Default::default()
        }]),
        rasterization_state: keep([vk::PipelineRasterizationStateCreateInfo {
            depth_clamp_enable: vk::TRUE,
            line_width: 1.0,
            ..Default::default()
        }]),
        multisample_state: keep([vk::PipelineMultisampleStateCreateInfo {
            rasterization_samples: vk::SampleCountFlags::from_bits_truncate(draw.samples),
            sample_shading_enable: description.graphics.sample_shading.into(),
            min_sample_shading: 1.0,
            alpha_to_one_enable: description.graphics.alpha_to_one.into(),
            ..Default::default()
        }]),
        depth_stencil_state: keep([vk::PipelineDepthStencilStateCreateInfo {
            depth_test_enable: vk::TRUE,
            depth_write_enable: vk::TRUE,
            depth_compare_op: vk::CompareOp::ALWAYS,
            stencil_test_enable: vk::TRUE,
            front: stencil,
            back: stencil,
            ..Default::default()
        }]),
        color_blend_state: keep([vk::PipelineColorBlendStateCreateInfo {
            attachment_count: targets,
            attachments: keep((0..targets).map(|_| blend)),
            ..Default::default()
        }]),
        ..Default::default()
    }
}
