//! The forms of `loadtest/shaders` that only our own crates can make.

use std::path::{Path, PathBuf};

use serde_json::json;
use wavesmith_fossilize::{Application, Hash, Id, Tag, Writer};
use wavesmith_vulkan::vk;

/// The `VkDescriptorType` of each binding in `bindings.glsl`.
const DESCRIPTOR_TYPES: [u32; 4] = [1, 3, 7, 6];
const COMPUTE_STAGE: u32 = vk::ShaderStageFlags::COMPUTE.bits();

/// Writes an archive with a compute pipeline for each module.
pub fn pack(archive: &Path, modules: &[PathBuf]) -> anyhow::Result<()> {
    let (mut writer, first) = (Writer::new(), Hash(1));
    let application = Application {
        name: archive.file_stem().unwrap_or_default().display().to_string(),
        api_version: vk::make_version(1, 3, 0),
        features: json!({}),
        ..Application::default()
    };
    writer.add_application(first, &application);
    let binding = |(number, kind)| {
        json!({
            "binding": number, "descriptorType": kind, "descriptorCount": 1,
            "stageFlags": COMPUTE_STAGE,
        })
    };
    let bindings: Vec<_> = DESCRIPTOR_TYPES.into_iter().enumerate().map(binding).collect();
    writer.add(Id { tag: Tag::SetLayout, hash: first }, &json!({"bindings": bindings}));
    let layout = json!({"setLayouts": [first.to_string()]});
    writer.add(Id { tag: Tag::PipelineLayout, hash: first }, &layout);
    for (hash, module) in (1..).map(Hash).zip(modules) {
        let bytes = std::fs::read(module)?;
        let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        writer.add_spirv(hash, &words);
        let stage = json!({"module": hash.to_string(), "stage": COMPUTE_STAGE, "name": "main"});
        let pipeline = json!({"layout": first.to_string(), "stage": stage});
        writer.add(Id { tag: Tag::ComputePipeline, hash }, &pipeline);
    }
    Ok(std::fs::write(archive, writer.finish())?)
}
