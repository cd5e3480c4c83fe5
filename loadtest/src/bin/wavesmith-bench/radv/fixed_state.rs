//! Fixes the state that a pipeline leaves to draw time. RADV would compile that part then, as a
//! prolog and an epilog, and neither their time nor their code would be counted.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};
use spirv::{Decoration, Op, StorageClass};
use wavesmith_core::Error;
use wavesmith_fossilize::{Archive, Id, chained};
use wavesmith_vulkan::vk::{self, DynamicState as Dynamic};

const CHANGES_CODE: [Dynamic; 6] = [
    Dynamic::VERTEX_INPUT_EXT,
    Dynamic::COLOR_WRITE_MASK_EXT,
    Dynamic::ALPHA_TO_COVERAGE_ENABLE_EXT,
    Dynamic::ALPHA_TO_ONE_ENABLE_EXT,
    Dynamic::COLOR_BLEND_ENABLE_EXT,
    Dynamic::COLOR_BLEND_EQUATION_EXT,
];

/// The pipeline's state, with all channels written and every vertex input packed in one buffer.
pub fn of(archive: &Archive, pipeline: Id) -> Result<Value, Error> {
    let mut state = archive.state(pipeline)?;
    let Some(Value::Array(dynamic)) = state.pointer_mut("/dynamicState/dynamicState") else {
        return Ok(state);
    };
    let changes_code = |each: &mut Value| CHANGES_CODE.iter().any(|known| *each == known.as_raw());
    let fixed: Vec<_> = dynamic.extract_if(.., changes_code).collect();
    if fixed.contains(&Dynamic::VERTEX_INPUT_EXT.as_raw().into())
        && let Some(vertex) = archive.stages(pipeline)?.iter().find(|stage| stage.stage == 1)
    {
        let (mut attributes, mut offset) = (Vec::new(), 0);
        for (location, Input { format, size }) in inputs(&archive.spirv(vertex.module)?) {
            attributes.push(json!({"location": location, "format": format, "offset": offset}));
            offset += size;
        }
        state["vertexInputState"] =
            json!({"attributes": attributes, "bindings": [{"stride": offset}]});
    }
    if fixed.contains(&Dynamic::COLOR_WRITE_MASK_EXT.as_raw().into()) {
        let rendering = chained(&state, vk::StructureType::PIPELINE_RENDERING_CREATE_INFO);
        let rendering = rendering.unwrap_or(&Value::Null);
        let count = rendering["colorAttachmentFormats"].as_array().map_or(0, Vec::len);
        let attachments = &mut state["colorBlendState"]["attachments"];
        let mut all = attachments.as_array().cloned().unwrap_or_default();
        all.resize(all.len().max(count), json!({}));
        all.iter_mut().for_each(|each| each["colorWriteMask"] = 15.into());
        *attachments = all.into();
    }
    Ok(state)
}

#[derive(Clone, Copy)]
struct Input {
    format: u32,
    size: u32,
}

/// The scalars and vectors of 32 bits, by location.
fn inputs(module: &[u32]) -> BTreeMap<u32, Input> {
    const R32_UINT: u32 = vk::Format::R32_UINT.as_raw() as u32;
    let (mut types, mut locations) = (HashMap::<u32, Input>::new(), HashMap::new());
    let (mut rest, mut found) = (module.get(5..).unwrap_or_default(), BTreeMap::new());
    while let Some((words, after)) =
        rest.first().and_then(|first| rest.split_at_checked((*first as usize >> 16).max(1)))
    {
        rest = after;
        let scalar = |kind| Some(Input { format: R32_UINT + kind, size: 4 });
        let (id, input) = match (Op::from_u32(words[0] & 0xffff), &words[1..]) {
            (Some(Op::TypeInt), &[id, 32, is_signed]) => (id, scalar(is_signed)),
            (Some(Op::TypeFloat), &[id, 32]) => (id, scalar(2)),
            (Some(Op::TypeVector), &[id, element, count @ 2..=4]) => {
                let widen =
                    |one: &Input| Input { format: one.format + 3 * (count - 1), size: 4 * count };
                (id, types.get(&element).map(widen))
            }
            (Some(Op::TypePointer), &[id, class, target])
                if class == StorageClass::Input as u32 =>
            {
                (id, types.get(&target).copied())
            }
            (Some(Op::Decorate), &[id, what, location]) if what == Decoration::Location as u32 => {
                locations.insert(id, location);
                continue;
            }
            (Some(Op::Variable), &[pointer, id, ..]) => {
                found.extend(locations.get(&id).copied().zip(types.get(&pointer).copied()));
                continue;
            }
            _ => continue,
        };
        types.extend(input.map(|input| (id, input)));
    }
    found
}
