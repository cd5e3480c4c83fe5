//! Chooses a device's extensions and features from what the archive recorded.

use std::ffi::{CStr, c_void};

use serde_json::Value;
use wavesmith_fossilize::chained;
use wavesmith_vulkan::vk::{self, StructureType as Type};

/// What to do about the features that archives do not record. The others are as recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Features {
    /// On, where the device has them.
    All,
    /// Off.
    Recorded,
}

/// The feature structures that archives record, with their members in order.
#[rustfmt::skip]
const RECORDED: [(&CStr, Type, &[&str]); 10] = [
    (c"VK_EXT_robustness2", Type::PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_KHR,
        &["robustBufferAccess2", "robustImageAccess2", "nullDescriptor"]),
    (c"VK_EXT_image_robustness", Type::PHYSICAL_DEVICE_IMAGE_ROBUSTNESS_FEATURES,
        &["robustImageAccess"]),
    (c"VK_EXT_pipeline_robustness", Type::PHYSICAL_DEVICE_PIPELINE_ROBUSTNESS_FEATURES,
        &["pipelineRobustness"]),
    (c"VK_KHR_fragment_shading_rate", Type::PHYSICAL_DEVICE_FRAGMENT_SHADING_RATE_FEATURES_KHR,
        &["pipelineFragmentShadingRate", "primitiveFragmentShadingRate", "attachmentFragmentShadingRate"]),
    (c"VK_EXT_mesh_shader", Type::PHYSICAL_DEVICE_MESH_SHADER_FEATURES_EXT,
        &["taskShader", "meshShader", "multiviewMeshShader", "primitiveFragmentShadingRateMeshShader", "meshShaderQueries"]),
    (c"VK_EXT_descriptor_buffer", Type::PHYSICAL_DEVICE_DESCRIPTOR_BUFFER_FEATURES_EXT,
        &["descriptorBuffer", "descriptorBufferCaptureReplay", "descriptorBufferImageLayoutIgnored", "descriptorBufferPushDescriptors"]),
    (c"VK_EXT_shader_object", Type::PHYSICAL_DEVICE_SHADER_OBJECT_FEATURES_EXT,
        &["shaderObject"]),
    (c"VK_EXT_primitives_generated_query", Type::PHYSICAL_DEVICE_PRIMITIVES_GENERATED_QUERY_FEATURES_EXT,
        &["primitivesGeneratedQuery", "primitivesGeneratedQueryWithRasterizerDiscard", "primitivesGeneratedQueryWithNonZeroStreams"]),
    (c"VK_EXT_image_2d_view_of_3d", Type::PHYSICAL_DEVICE_IMAGE_2D_VIEW_OF_3D_FEATURES_EXT,
        &["image2DViewOf3D", "sampler2DViewOf3D"]),
    (c"VK_KHR_maintenance8", Type::PHYSICAL_DEVICE_MAINTENANCE_8_FEATURES_KHR,
        &["maintenance8"]),
];

/// The other extensions that pipelines use, beyond Vulkan 1.4.
#[rustfmt::skip]
const UNRECORDED: [(&CStr, Option<Type>); 27] = [
    (c"VK_EXT_color_write_enable", Some(Type::PHYSICAL_DEVICE_COLOR_WRITE_ENABLE_FEATURES_EXT)),
    (c"VK_EXT_conservative_rasterization", None),
    (c"VK_EXT_custom_border_color", Some(Type::PHYSICAL_DEVICE_CUSTOM_BORDER_COLOR_FEATURES_EXT)),
    (c"VK_EXT_depth_bias_control", Some(Type::PHYSICAL_DEVICE_DEPTH_BIAS_CONTROL_FEATURES_EXT)),
    (c"VK_EXT_depth_clip_control", Some(Type::PHYSICAL_DEVICE_DEPTH_CLIP_CONTROL_FEATURES_EXT)),
    (c"VK_EXT_depth_clip_enable", Some(Type::PHYSICAL_DEVICE_DEPTH_CLIP_ENABLE_FEATURES_EXT)),
    (c"VK_EXT_descriptor_heap", Some(Type::PHYSICAL_DEVICE_DESCRIPTOR_HEAP_FEATURES_EXT)),
    (c"VK_EXT_discard_rectangles", None),
    (c"VK_EXT_extended_dynamic_state2", Some(Type::PHYSICAL_DEVICE_EXTENDED_DYNAMIC_STATE_2_FEATURES_EXT)),
    (c"VK_EXT_extended_dynamic_state3", Some(Type::PHYSICAL_DEVICE_EXTENDED_DYNAMIC_STATE_3_FEATURES_EXT)),
    (c"VK_EXT_fragment_shader_interlock", Some(Type::PHYSICAL_DEVICE_FRAGMENT_SHADER_INTERLOCK_FEATURES_EXT)),
    (c"VK_EXT_graphics_pipeline_library", Some(Type::PHYSICAL_DEVICE_GRAPHICS_PIPELINE_LIBRARY_FEATURES_EXT)),
    (c"VK_EXT_mutable_descriptor_type", Some(Type::PHYSICAL_DEVICE_MUTABLE_DESCRIPTOR_TYPE_FEATURES_EXT)),
    (c"VK_EXT_primitive_topology_list_restart", Some(Type::PHYSICAL_DEVICE_PRIMITIVE_TOPOLOGY_LIST_RESTART_FEATURES_EXT)),
    (c"VK_EXT_provoking_vertex", Some(Type::PHYSICAL_DEVICE_PROVOKING_VERTEX_FEATURES_EXT)),
    (c"VK_EXT_sample_locations", None),
    (c"VK_EXT_shader_atomic_float", Some(Type::PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT)),
    (c"VK_EXT_shader_image_atomic_int64", Some(Type::PHYSICAL_DEVICE_SHADER_IMAGE_ATOMIC_INT64_FEATURES_EXT)),
    (c"VK_EXT_shader_stencil_export", None),
    (c"VK_EXT_transform_feedback", Some(Type::PHYSICAL_DEVICE_TRANSFORM_FEEDBACK_FEATURES_EXT)),
    (c"VK_EXT_vertex_input_dynamic_state", Some(Type::PHYSICAL_DEVICE_VERTEX_INPUT_DYNAMIC_STATE_FEATURES_EXT)),
    (c"VK_KHR_acceleration_structure", Some(Type::PHYSICAL_DEVICE_ACCELERATION_STRUCTURE_FEATURES_KHR)),
    (c"VK_KHR_cooperative_matrix", Some(Type::PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR)),
    (c"VK_KHR_deferred_host_operations", None),
    (c"VK_KHR_fragment_shader_barycentric", Some(Type::PHYSICAL_DEVICE_FRAGMENT_SHADER_BARYCENTRIC_FEATURES_KHR)),
    (c"VK_KHR_pipeline_library", None),
    (c"VK_KHR_ray_query", Some(Type::PHYSICAL_DEVICE_RAY_QUERY_FEATURES_KHR)),
];

const CORE: [(u32, Type); 4] = [
    (1, Type::PHYSICAL_DEVICE_VULKAN_1_1_FEATURES),
    (2, Type::PHYSICAL_DEVICE_VULKAN_1_2_FEATURES),
    (3, Type::PHYSICAL_DEVICE_VULKAN_1_3_FEATURES),
    (4, Type::PHYSICAL_DEVICE_VULKAN_1_4_FEATURES),
];

/// Recorded features that a core structure holds too, and their places in it. A chain may have only
/// one of each pair.
const PROMOTED: [(Type, Type, usize); 2] = [
    (
        RECORDED[1].1,
        CORE[2].1,
        place(std::mem::offset_of!(vk::PhysicalDeviceVulkan13Features, robust_image_access)),
    ),
    (
        RECORDED[2].1,
        CORE[3].1,
        place(std::mem::offset_of!(vk::PhysicalDeviceVulkan14Features, pipeline_robustness)),
    ),
];

const fn place(offset: usize) -> usize {
    (offset - std::mem::offset_of!(Switches, on)) / size_of::<vk::Bool32>()
}

/// Any feature structure: each is a header and then booleans, and none has more than this.
#[repr(C)]
struct Switches {
    s_type: Type,
    next: *mut c_void,
    on: [vk::Bool32; 64],
}

pub struct Choice {
    pub extensions: Vec<&'static CStr>,
    /// Starts with `VkPhysicalDeviceFeatures2`.
    structures: Vec<Switches>,
}

impl Choice {
    /// The structures to ask a device about. `minor` is its Vulkan version's second number.
    pub fn new(
        recorded: &Value,
        features: Features,
        minor: u32,
        has: impl Fn(&CStr) -> bool,
    ) -> Self {
        let mut choice = Self { extensions: Vec::new(), structures: Vec::new() };
        choice.add(None, Some(Type::PHYSICAL_DEVICE_FEATURES_2));
        if features == Features::All {
            // The structure for 1.1 came with 1.2.
            for (_, s_type) in CORE.into_iter().filter(|core| core.0.max(2) <= minor) {
                choice.add(None, Some(s_type));
            }
            for (extension, s_type) in UNRECORDED.into_iter().filter(|entry| has(entry.0)) {
                choice.add(Some(extension), s_type);
            }
        }
        for (extension, s_type, _) in RECORDED {
            let is_in_core = PROMOTED.iter().any(|pair| pair.0 == s_type && choice.holds(pair.1));
            if has(extension) && chained(recorded, s_type).is_some() && !is_in_core && minor > 0 {
                choice.add(Some(extension), Some(s_type));
            }
        }
        choice
    }

    pub fn add(&mut self, extension: Option<&'static CStr>, s_type: Option<Type>) {
        self.extensions.extend(extension);
        let next = std::ptr::null_mut();
        self.structures.extend(s_type.map(|s_type| Switches { s_type, next, on: [0; _] }));
    }

    fn holds(&self, s_type: Type) -> bool {
        self.structures.iter().any(|structure| structure.s_type == s_type)
    }

    /// Links the structures, for the device to fill in or to be created with.
    pub fn chain(&mut self) -> *mut vk::PhysicalDeviceFeatures2 {
        let link = |next, structure: &mut Switches| {
            structure.next = next;
            std::ptr::from_mut(structure).cast()
        };
        self.structures.iter_mut().rfold(std::ptr::null_mut(), link).cast()
    }

    /// Turns off, of what the device has, all that the program did not or should not enable.
    pub fn restrict(&mut self, recorded: &Value, features: Features) {
        let is_on = |json: &Value| u32::from(json.as_u64().is_some_and(|on| on != 0));
        for Switches { s_type, on, .. } in &mut self.structures {
            if *s_type == Type::PHYSICAL_DEVICE_FEATURES_2 {
                on[0] &= is_on(&recorded["robustBufferAccess"]);
                if features == Features::Recorded {
                    on[1..].fill(0);
                }
            }
            for (_, own_type, members) in RECORDED {
                let promoted = PROMOTED.iter().find(|pair| (pair.0, pair.1) == (own_type, *s_type));
                let Some(first) =
                    promoted.map(|pair| pair.2).or((own_type == *s_type).then_some(0))
                else {
                    continue;
                };
                for (switch, &member) in on[first..].iter_mut().zip(members) {
                    *switch &= chained(recorded, own_type).map_or(0, |link| is_on(&link[member]));
                }
            }
        }
    }
}
