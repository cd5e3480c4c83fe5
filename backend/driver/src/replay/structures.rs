//! Every structure that Fossilize records for graphics and compute pipelines.
//!
//! A member that is missing from the JSON is zero. One that is missing from these tables cannot
//! give wrong code: the driver's key describes what the driver was given.

use std::ffi::c_void;
use std::ptr::null;

use serde_json::Value;
use wavesmith_core::Error;
use wavesmith_fossilize::bytes_of;
use wavesmith_vulkan::vk;

use super::Replay;
use super::decode::{Decode, fill, fill_array, list, member, not_a, text};

/// Implements [`Decode`] from a list of fields.
///
/// - `field` is a value, or a pointer to one.
/// - `field[count]` is an array, and `field[count = "name"]` one with another name in the JSON.
/// - `+ function` after the braces finishes the structure.
macro_rules! structures {
    ($($name:ident { $($field:ident $([$count:ident $(= $member:literal)?])?)* } $(+ $finish:ident)*;)*) => {$(
        impl Decode for vk::$name {
            fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error> {
                if !json.is_object() {
                    return Err(not_a(concat!("a Vk", stringify!($name)), json));
                }
                let mut out = Self::default();
                $(field!(out, json, replay, $field $([$count $(= $member)?])?);)*
                $($finish(&mut out, json, replay)?;)*
                Ok(out)
            }
        }
    )*};
}

macro_rules! field {
    ($out:ident, $json:ident, $replay:ident, next) => {
        $out.next = chain(&$json["pNext"], $replay)? as _
    };
    ($out:ident, $json:ident, $replay:ident, $field:ident) => {
        fill(&mut $out.$field, $json, stringify!($field), $replay)?
    };
    ($out:ident, $json:ident, $replay:ident, $field:ident [$count:ident]) => {
        fill_array((&mut $out.$field, &mut $out.$count), $json, stringify!($field), $replay)?
    };
    ($out:ident, $json:ident, $replay:ident, $field:ident [$count:ident = $member:literal]) => {
        fill_array((&mut $out.$field, &mut $out.$count), $json, $member, $replay)?
    };
}

/// As `structures!`, for those that may stand in a `pNext` list.
macro_rules! links {
    ($($name:ident $fields:tt;)*) => {
        structures! { $($name $fields;)* }

        fn link(s_type: vk::StructureType, json: &Value, replay: &mut Replay<'_>) -> Result<*mut c_void, Error> {
            $(if s_type == vk::$name::default().s_type {
                let link = vk::$name::decode(json, replay)?;
                return Ok(replay.keep(vec![link]).cast());
            })*
            Err(Error::unsupported(format!("structure type {} is unknown", s_type.as_raw())))
        }
    };
}

fn chain(json: &Value, replay: &mut Replay<'_>) -> Result<*const c_void, Error> {
    let mut head = null();
    for json in if json.is_null() { &[] } else { list(json)? }.iter().rev() {
        let link = match vk::StructureType::from_raw(i32::decode(&json["sType"], replay)?) {
            // A sampler's conversion is recorded in its place.
            vk::StructureType::SAMPLER_YCBCR_CONVERSION_CREATE_INFO => {
                let info = Decode::decode(json, replay)?;
                let conversion = replay.create_conversion(info)?;
                let link = vk::SamplerYcbcrConversionInfo { conversion, ..Default::default() };
                replay.keep(vec![link]).cast()
            }
            s_type => link(s_type, json, replay)?,
        };
        // SAFETY: the link was made just now, and every link starts with these members.
        unsafe { (*link.cast::<vk::BaseInStructure>()).next = head };
        head = link.cast();
    }
    Ok(head.cast())
}

// Samplers and layouts.
structures! {
    SamplerCreateInfo { next flags mag_filter min_filter mipmap_mode address_mode_u address_mode_v
        address_mode_w mip_lod_bias anisotropy_enable max_anisotropy compare_enable compare_op
        min_lod max_lod border_color unnormalized_coordinates };
    SamplerYcbcrConversionCreateInfo { format ycbcr_model ycbcr_range components x_chroma_offset
        y_chroma_offset chroma_filter force_explicit_reconstruction };
    DescriptorSetLayoutCreateInfo { next flags bindings[binding_count] };
    DescriptorSetLayoutBinding { binding descriptor_type descriptor_count stage_flags
        immutable_samplers[descriptor_count] };
    PipelineLayoutCreateInfo { next flags set_layouts[set_layout_count]
        push_constant_ranges[push_constant_range_count] };
    PushConstantRange { stage_flags offset size };
    DescriptorSetAndBindingMappingEXT { descriptor_set first_binding binding_count resource_mask
        source source_data };
    DescriptorMappingSourceConstantOffsetEXT { heap_offset heap_array_stride embedded_sampler
        sampler_heap_offset sampler_heap_array_stride };
    DescriptorMappingSourcePushIndexEXT { heap_offset push_offset heap_index_stride
        heap_array_stride embedded_sampler use_combined_image_sampler_index sampler_heap_offset
        sampler_push_offset sampler_heap_index_stride sampler_heap_array_stride };
    DescriptorMappingSourceIndirectIndexEXT { heap_offset push_offset address_offset
        heap_index_stride heap_array_stride embedded_sampler use_combined_image_sampler_index
        sampler_heap_offset sampler_push_offset sampler_address_offset sampler_heap_index_stride
        sampler_heap_array_stride };
    DescriptorMappingSourceIndirectIndexArrayEXT { heap_offset push_offset address_offset
        heap_index_stride embedded_sampler use_combined_image_sampler_index sampler_heap_offset
        sampler_push_offset sampler_address_offset sampler_heap_index_stride };
    DescriptorMappingSourceHeapDataEXT { heap_offset push_offset };
    DescriptorMappingSourceIndirectAddressEXT { push_offset address_offset };
}

// Render passes.
structures! {
    RenderPassCreateInfo { next flags attachments[attachment_count] subpasses[subpass_count]
        dependencies[dependency_count] };
    AttachmentDescription { flags format samples load_op store_op stencil_load_op stencil_store_op
        initial_layout final_layout };
    AttachmentReference { attachment layout };
    SubpassDescription { flags pipeline_bind_point input_attachments[input_attachment_count]
        color_attachments[color_attachment_count] resolve_attachments[color_attachment_count]
        depth_stencil_attachment preserve_attachments[preserve_attachment_count] };
    SubpassDependency { src_subpass dst_subpass src_stage_mask dst_stage_mask src_access_mask
        dst_access_mask dependency_flags };
    RenderPassCreateInfo2 { next flags attachments[attachment_count] subpasses[subpass_count]
        dependencies[dependency_count] correlated_view_masks[correlated_view_mask_count] };
    AttachmentDescription2 { next flags format samples load_op store_op stencil_load_op
        stencil_store_op initial_layout final_layout };
    AttachmentReference2 { next attachment layout aspect_mask };
    SubpassDescription2 { next flags pipeline_bind_point view_mask
        input_attachments[input_attachment_count] color_attachments[color_attachment_count]
        resolve_attachments[color_attachment_count] depth_stencil_attachment
        preserve_attachments[preserve_attachment_count] };
    SubpassDependency2 { next src_subpass dst_subpass src_stage_mask dst_stage_mask src_access_mask
        dst_access_mask dependency_flags view_offset };
    InputAttachmentAspectReference { subpass input_attachment_index aspect_mask };
}

// Pipelines.
structures! {
    ComputePipelineCreateInfo { next flags stage layout };
    GraphicsPipelineCreateInfo { next flags stages[stage_count] vertex_input_state
        input_assembly_state tessellation_state viewport_state rasterization_state multisample_state
        depth_stencil_state color_blend_state dynamic_state layout render_pass subpass };
    PipelineShaderStageCreateInfo { next flags stage module specialization_info } + entry_point;
    SpecializationInfo { map_entries[map_entry_count] } + specialization_data;
    SpecializationMapEntry { constant_id offset size };
    PipelineVertexInputStateCreateInfo { next
        vertex_binding_descriptions[vertex_binding_description_count = "bindings"]
        vertex_attribute_descriptions[vertex_attribute_description_count = "attributes"] };
    VertexInputBindingDescription { binding stride input_rate };
    VertexInputAttributeDescription { location binding format offset };
    VertexInputBindingDivisorDescription { binding divisor };
    PipelineInputAssemblyStateCreateInfo { next topology primitive_restart_enable };
    PipelineTessellationStateCreateInfo { next patch_control_points };
    PipelineViewportStateCreateInfo { next viewport_count viewports[viewport_count] scissor_count
        scissors[scissor_count] };
    Viewport { x y width height min_depth max_depth };
    DepthClampRangeEXT { min_depth_clamp max_depth_clamp };
    Offset2D { x y };
    Extent2D { width height };
    PipelineRasterizationStateCreateInfo { next depth_clamp_enable rasterizer_discard_enable
        polygon_mode cull_mode front_face depth_bias_enable depth_bias_constant_factor
        depth_bias_clamp depth_bias_slope_factor line_width };
    PipelineMultisampleStateCreateInfo { next rasterization_samples sample_shading_enable
        min_sample_shading sample_mask alpha_to_coverage_enable alpha_to_one_enable };
    SampleLocationEXT { x y };
    PipelineDepthStencilStateCreateInfo { next flags depth_test_enable depth_write_enable
        depth_compare_op depth_bounds_test_enable stencil_test_enable front back min_depth_bounds
        max_depth_bounds };
    StencilOpState { fail_op pass_op depth_fail_op compare_op compare_mask write_mask reference };
    PipelineColorBlendStateCreateInfo { next flags logic_op_enable logic_op
        attachments[attachment_count] blend_constants };
    PipelineColorBlendAttachmentState { blend_enable src_color_blend_factor dst_color_blend_factor
        color_blend_op src_alpha_blend_factor dst_alpha_blend_factor alpha_blend_op
        color_write_mask };
    PipelineDynamicStateCreateInfo { next dynamic_states[dynamic_state_count = "dynamicState"] };
}

links! {
    AttachmentDescriptionStencilLayout { stencil_initial_layout stencil_final_layout };
    AttachmentReferenceStencilLayout { stencil_layout };
    CustomResolveCreateInfoEXT { custom_resolve color_attachment_formats[color_attachment_count]
        depth_attachment_format stencil_attachment_format };
    DepthBiasRepresentationInfoEXT { depth_bias_representation depth_bias_exact };
    DescriptorSetLayoutBindingFlagsCreateInfo { binding_flags[binding_count] };
    FragmentShadingRateAttachmentInfoKHR { fragment_shading_rate_attachment
        shading_rate_attachment_texel_size };
    GraphicsPipelineLibraryCreateInfoEXT { flags };
    MemoryBarrier2 { src_stage_mask src_access_mask dst_stage_mask dst_access_mask };
    MultisampledRenderToSingleSampledInfoEXT { multisampled_render_to_single_sampled_enable
        rasterization_samples };
    MutableDescriptorTypeCreateInfoEXT {
        mutable_descriptor_type_lists[mutable_descriptor_type_list_count] };
    PipelineColorBlendAdvancedStateCreateInfoEXT { src_premultiplied dst_premultiplied
        blend_overlap };
    PipelineColorWriteCreateInfoEXT { attachment_count color_write_enables[attachment_count] };
    PipelineCreateFlags2CreateInfo { flags };
    PipelineDiscardRectangleStateCreateInfoEXT { discard_rectangle_mode discard_rectangle_count
        discard_rectangles[discard_rectangle_count] };
    PipelineFragmentDensityMapLayeredCreateInfoVALVE { max_fragment_density_map_layers };
    PipelineFragmentShadingRateStateCreateInfoKHR { fragment_size combiner_ops };
    PipelineLibraryCreateInfoKHR { libraries[library_count] };
    PipelineRasterizationConservativeStateCreateInfoEXT { conservative_rasterization_mode
        extra_primitive_overestimation_size };
    PipelineRasterizationDepthClipStateCreateInfoEXT { depth_clip_enable };
    PipelineRasterizationLineStateCreateInfo { line_rasterization_mode stippled_line_enable
        line_stipple_factor line_stipple_pattern };
    PipelineRasterizationProvokingVertexStateCreateInfoEXT { provoking_vertex_mode };
    PipelineRasterizationStateStreamCreateInfoEXT { rasterization_stream };
    PipelineRenderingCreateInfo { view_mask color_attachment_formats[color_attachment_count]
        depth_attachment_format stencil_attachment_format };
    PipelineRobustnessCreateInfo { storage_buffers uniform_buffers vertex_inputs images };
    PipelineSampleLocationsStateCreateInfoEXT { sample_locations_enable sample_locations_info };
    PipelineShaderStageRequiredSubgroupSizeCreateInfo { required_subgroup_size };
    PipelineTessellationDomainOriginStateCreateInfo { domain_origin };
    PipelineVertexInputDivisorStateCreateInfo {
        vertex_binding_divisors[vertex_binding_divisor_count] };
    PipelineViewportDepthClampControlCreateInfoEXT { depth_clamp_mode depth_clamp_range };
    PipelineViewportDepthClipControlCreateInfoEXT { negative_one_to_one };
    RenderPassCreationControlEXT { disallow_merging };
    RenderPassFragmentDensityMapCreateInfoEXT { fragment_density_map_attachment };
    RenderPassInputAttachmentAspectCreateInfo { aspect_references[aspect_reference_count] };
    RenderPassMultiviewCreateInfo { view_masks[subpass_count] view_offsets[dependency_count]
        correlation_masks[correlation_mask_count] };
    RenderingAttachmentLocationInfo { color_attachment_count
        color_attachment_locations[color_attachment_count] };
    RenderingInputAttachmentIndexInfo { color_attachment_count
        color_attachment_input_indices[color_attachment_count] depth_input_attachment_index
        stencil_input_attachment_index };
    SampleLocationsInfoEXT { sample_locations_per_pixel sample_location_grid_size
        sample_locations[sample_locations_count] };
    SamplerBorderColorComponentMappingCreateInfoEXT { components srgb };
    SamplerCustomBorderColorCreateInfoEXT { custom_border_color format };
    SamplerReductionModeCreateInfo { reduction_mode };
    ShaderDescriptorSetAndBindingMappingInfoEXT { mappings[mapping_count] };
    SubpassDescriptionDepthStencilResolve { depth_resolve_mode stencil_resolve_mode
        depth_stencil_resolve_attachment };
}

fn entry_point(
    stage: &mut vk::PipelineShaderStageCreateInfo,
    json: &Value,
    replay: &mut Replay<'_>,
) -> Result<(), Error> {
    stage.name = text(&json["name"], replay)?;
    Ok(())
}

fn specialization_data(
    info: &mut vk::SpecializationInfo,
    json: &Value,
    replay: &mut Replay<'_>,
) -> Result<(), Error> {
    let data = json.get("data").map(bytes_of).transpose()?.unwrap_or_default();
    // SAFETY: the entries were made just now, with this count.
    let entries = unsafe { wavesmith_vulkan::slice(info.map_entries, info.map_entry_count) };
    if let Some(entry) = entries.iter().find(|e| e.offset as usize + e.size > data.len()) {
        let id = entry.constant_id;
        return Err(Error::invalid(format!("constant {id} lies outside the data")));
    }
    (info.data_size, info.data) = (data.len(), replay.keep(data).cast_const().cast());
    Ok(())
}

/// Recorded flat.
impl Decode for vk::Rect2D {
    fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error> {
        Ok(Self { offset: Decode::decode(json, replay)?, extent: Decode::decode(json, replay)? })
    }
}

/// Recorded as a list in a conversion, and by name elsewhere.
impl Decode for vk::ComponentMapping {
    fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error> {
        let named: Value =
            ["r", "g", "b", "a"].into_iter().map(|name| json[name].clone()).collect();
        let [r, g, b, a] = Decode::decode(if json.is_array() { json } else { &named }, replay)?;
        Ok(Self { r, g, b, a })
    }
}

/// Recorded as a bare list.
impl Decode for vk::MutableDescriptorTypeListEXT {
    fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error> {
        let descriptor_type_count = list(json)?.len() as u32;
        Ok(Self { descriptor_type_count, descriptor_types: Decode::decode(json, replay)? })
    }
}

/// Only the member in use is recorded. Those for ray tracing are left out.
impl Decode for vk::DescriptorMappingSourceDataEXT {
    fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error> {
        macro_rules! one_of {
            ($($field:ident)*) => {$(
                if let Some(json) = member(json, stringify!($field)) {
                    return Ok(Self { $field: Decode::decode(json, replay)? });
                }
            )*};
        }
        one_of! {
            constant_offset push_index indirect_index indirect_index_array heap_data
            push_data_offset push_address_offset indirect_address
        }
        Ok(Self::default())
    }
}
