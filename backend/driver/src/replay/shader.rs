//! Finds what a shader needs of the GPU, since a driver may crash on what it does not offer.

use wavesmith_core::Error;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
const OP_EXTENSION: u32 = 10;

/// The SPIR-V extensions that only some GPUs have, and the Vulkan extension behind each.
const OPTIONAL: [(&str, &str); 14] = [
    ("SPV_EXT_descriptor_heap", "VK_EXT_descriptor_heap"),
    ("SPV_EXT_float8", "VK_EXT_shader_float8"),
    ("SPV_EXT_fragment_shader_interlock", "VK_EXT_fragment_shader_interlock"),
    ("SPV_EXT_mesh_shader", "VK_EXT_mesh_shader"),
    ("SPV_EXT_shader_tile_image", "VK_EXT_shader_tile_image"),
    ("SPV_KHR_bfloat16", "VK_KHR_shader_bfloat16"),
    ("SPV_KHR_cooperative_matrix", "VK_KHR_cooperative_matrix"),
    ("SPV_KHR_fragment_shader_barycentric", "VK_KHR_fragment_shader_barycentric"),
    ("SPV_KHR_fragment_shading_rate", "VK_KHR_fragment_shading_rate"),
    ("SPV_KHR_ray_query", "VK_KHR_ray_query"),
    ("SPV_NV_cooperative_matrix", "VK_NV_cooperative_matrix"),
    ("SPV_NV_cooperative_matrix2", "VK_NV_cooperative_matrix2"),
    ("SPV_NV_cooperative_vector", "VK_NV_cooperative_vector"),
    ("SPV_NV_mesh_shader", "VK_NV_mesh_shader"),
];

pub fn needed_extensions(words: &[u32]) -> Result<Vec<&'static str>, Error> {
    if words.len() <= HEADER_WORDS || words[0] != MAGIC {
        return Err(Error::invalid("the code is not SPIR-V"));
    }
    let (mut rest, mut needed) = (&words[HEADER_WORDS..], Vec::new());
    while let Some(&first) = rest.first() {
        let split = rest.split_at_checked(first as usize >> 16).filter(|split| !split.0.is_empty());
        let Some((instruction, after)) = split else {
            let word = words.len() - rest.len();
            return Err(Error::invalid(format!("the instruction at word {word} has a bad length")));
        };
        if first & 0xffff == OP_EXTENSION {
            let bytes = instruction[1..].iter().flat_map(|word| word.to_le_bytes());
            let name: Vec<_> = bytes.take_while(|&byte| byte != 0).collect();
            needed.extend(
                OPTIONAL.iter().filter(|pair| pair.0.as_bytes() == name).map(|pair| pair.1),
            );
        }
        rest = after;
    }
    Ok(needed)
}
