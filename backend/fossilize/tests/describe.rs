//! What a recorded pipeline tells a SPIR-V compiler.

use serde_json::{Value, json};
use wavesmith_core::Error;
use wavesmith_core::pipeline::{ColorTarget, DescriptorKind, Pipeline, ShaderStage};
use wavesmith_fossilize::{Archive, Hash, Id, Tag, Writer};

/// A vertex library, linked with a fragment shader under this dynamic state.
fn describe(dynamic: Value) -> Pipeline {
    let (mut writer, one) = (Writer::new(), Hash(1).to_string());
    let id = |tag, number| Id { tag, hash: Hash(number) };
    writer.add_spirv(Hash(1), &[0x0723_0203]);
    let bindings = json!([
        {"binding": 4, "descriptorType": 8, "descriptorCount": 1},
        {"binding": 2, "descriptorType": 1, "descriptorCount": 3},
        {"binding": 3, "descriptorType": 7, "descriptorCount": 0},
    ]);
    writer.add(id(Tag::SetLayout, 1), &json!({"bindings": bindings}));
    writer.add(id(Tag::PipelineLayout, 1), &json!({"setLayouts": [Hash(0).to_string(), one]}));
    let constants =
        json!({"data": "AAECAw==", "mapEntries": [{"constantID": 9, "offset": 2, "size": 2}]});
    let library = json!({
        "flags": 0x800,
        "layout": one,
        "stages": [{"stage": 1, "module": one, "name": "main", "specializationInfo": constants}],
        "inputAssemblyState": {"topology": 3},
        "vertexInputState": {
            "bindings": [{"binding": 1, "inputRate": 1}],
            "attributes": [{"location": 5, "binding": 1, "format": 37, "offset": 2}],
        },
    });
    writer.add(id(Tag::GraphicsPipeline, 1), &library);
    let linked = json!({
        "layout": one,
        "stages": [{"stage": 16, "module": one, "name": "main"}],
        "multisampleState": {"rasterizationSamples": 4},
        "colorBlendState": {"attachments": [{"colorWriteMask": 7}]},
        "dynamicState": {"dynamicState": dynamic},
        "pNext": [
            {"sType": 1_000_290_000, "libraries": [one]},
            {"sType": 1_000_044_002, "colorAttachmentFormats": [44], "viewMask": 3},
        ],
    });
    writer.add(id(Tag::GraphicsPipeline, 2), &linked);
    Archive::from_bytes(writer.finish()).unwrap().describe(id(Tag::GraphicsPipeline, 2)).unwrap()
}

#[test]
fn stages_and_state_come_from_a_pipeline_and_its_libraries() {
    let Pipeline { shaders, layout, graphics, is_partial, .. } = describe(json!([]));
    let vertex = shaders.iter().find(|shader| shader.stage == Some(ShaderStage::Vertex)).unwrap();
    assert_eq!((shaders.len(), &vertex.specialization[..]), (2, &[(9, 0x0302)][..]));
    let bindings =
        layout.unwrap().bindings.into_iter().map(|b| (b.set, b.binding, b.kind, b.count));
    assert_eq!(
        bindings.collect::<Vec<_>>(),
        [
            (1, 2, DescriptorKind::CombinedImageSampler, 3),
            (1, 4, DescriptorKind::UniformBufferDynamic, 1)
        ]
    );
    let attribute = graphics.vertex_attributes.unwrap()[0];
    assert_eq!(
        (attribute.location, attribute.divisor, attribute.is_dword_aligned),
        (5, Some(1), false)
    );
    let target = ColorTarget { format: 44, write_mask: 7, blends: false, dual_source: false };
    assert_eq!(graphics.color_targets, Some(vec![target]));
    assert!(graphics.samples == 4 && graphics.multiview && graphics.never_points && !is_partial);
}

#[test]
fn dynamic_state_is_whatever_it_may_turn_out_to_be() {
    // Topology, vertex input, samples, whether and how to blend, and the write mask.
    let dynamic = json!([1000267002, 1000352000, 1000455005, 1000455010, 1000455011, 1000455012]);
    let graphics = describe(dynamic).graphics;
    let target = ColorTarget { format: 44, write_mask: 15, blends: true, dual_source: true };
    assert_eq!(graphics.color_targets, Some(vec![target]));
    assert!(
        graphics.vertex_attributes.is_none() && graphics.samples == 0 && !graphics.never_points
    );
}

/// Describes the last of these pipelines. Each subpass of render pass 1 has a format of its own.
fn describe_last(pipelines: &[Value]) -> Result<Pipeline, Error> {
    let mut writer = Writer::new();
    let subpasses = [0, 1].map(|index| json!({"colorAttachments": [{"attachment": index}]}));
    let pass = json!({"attachments": [{"format": 37}, {"format": 109}], "subpasses": subpasses});
    writer.add(Id { tag: Tag::RenderPass, hash: Hash(1) }, &pass);
    let id = |number| Id { tag: Tag::GraphicsPipeline, hash: Hash(number) };
    (1..).zip(pipelines).for_each(|(number, state)| writer.add(id(number), state));
    Archive::from_bytes(writer.finish())?.describe(id(pipelines.len() as u64))
}

#[test]
fn the_subpass_is_that_of_the_part_which_names_the_render_pass() {
    let [none, one] = [0, 1].map(|number| Hash(number).to_string());
    let library = json!({"flags": 0x800, "renderPass": one, "subpass": 1});
    let list = json!([{"sType": 1_000_290_000, "libraries": [one]}]);
    let linked = json!({"renderPass": none, "subpass": 0, "pNext": list});
    let targets = describe_last(&[library, linked]).unwrap().graphics.color_targets;
    assert_eq!(targets.unwrap()[0].format, 109);
}

#[test]
fn a_library_is_partial_whatever_other_flags_it_has() {
    let wide = json!({"pNext": [{"sType": 1_000_470_005, "flags": 1u64 << 34 | 0x800}]});
    assert!(describe_last(&[wide]).unwrap().is_partial);
}

#[test]
fn lists_that_no_gpu_has_room_for_are_refused_and_not_cut_short() {
    let rendering = json!({"sType": 1_000_044_002, "colorAttachmentFormats": vec![37; 65]});
    for (state, says) in [
        (json!({"vertexInputState": {"attributes": vec![json!({}); 65]}}), "64 vertex attributes"),
        (json!({"pNext": [rendering]}), "64 colour attachments"),
    ] {
        assert!(describe_last(&[state]).unwrap_err().message.ends_with(says));
    }
}
