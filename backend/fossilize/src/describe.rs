//! Turns a recorded pipeline into the description that a SPIR-V compiler takes.
//!
//! State that the program left to draw time is described as whatever it may turn out to be.

use serde_json::Value;
use wavesmith_core::pipeline::{
    Binding, ColorTarget, DescriptorKind, Format, Graphics, Layout, Pipeline, Shader, ShaderStage,
    VertexAttribute,
};
use wavesmith_core::{Error, WaveSize};

use crate::pipeline::{items, number, stage_states};
use crate::{Archive, Hash, Id, Tag, bytes_of, chained};

/// `VkStructureType`s.
const RENDERING: u32 = 1_000_044_002;
const MULTIVIEW: u32 = 1_000_053_000;
const PIPELINE_ROBUSTNESS: u32 = 1_000_068_000;
const YCBCR_CONVERSION: u32 = 1_000_156_000;
const BINDING_FLAGS: u32 = 1_000_161_000;
const VERTEX_DIVISORS: u32 = 1_000_190_001;
const SUBGROUP_SIZE: u32 = 1_000_225_001;
const ATTACHMENT_LOCATIONS: u32 = 1_000_232_001;
const ROBUSTNESS_2: u32 = 1_000_286_000;
const FLAGS_2: u32 = 1_000_470_005;

/// `VkDynamicState`s.
const TOPOLOGY: u32 = 1_000_267_002;
const VERTEX_INPUT: u32 = 1_000_352_000;
const POLYGON_MODE: u32 = 1_000_455_004;
const SAMPLES: u32 = 1_000_455_005;
const ALPHA_TO_COVERAGE: u32 = 1_000_455_007;
const ALPHA_TO_ONE: u32 = 1_000_455_008;
const BLEND_ENABLE: u32 = 1_000_455_010;
const BLEND_EQUATION: u32 = 1_000_455_011;
const WRITE_MASK: u32 = 1_000_455_012;

/// A pipeline's create info, and those of the libraries that it links.
struct States(Vec<Value>);

impl States {
    /// From whichever of them states it, the pipeline itself first.
    fn find<'a>(&'a self, part: impl Fn(&'a Value) -> Option<&'a Value>) -> &'a Value {
        let is_stated = |json: &&Value| !json.is_null() && **json != "0000000000000000";
        self.0.iter().find_map(|state| part(state).filter(is_stated)).unwrap_or(&Value::Null)
    }

    fn member(&self, name: &str) -> &Value {
        self.find(|state| state.get(name))
    }

    fn is_library(&self) -> bool {
        const LIBRARY: u32 = 0x800;
        number(&chained(&self.0[0], FLAGS_2).unwrap_or(&self.0[0])["flags"]) & LIBRARY != 0
    }

    fn is_dynamic(&self, wanted: u32) -> bool {
        self.0.iter().flat_map(|s| items(&s["dynamicState"]["dynamicState"])).any(|s| *s == wanted)
    }
}

fn link(state: &Value, s_type: u32) -> &Value {
    chained(state, s_type).unwrap_or(&Value::Null)
}

impl Archive {
    /// The pipeline with its libraries, and with each set's descriptors packed. A library that holds
    /// no shader has none here either.
    pub fn describe(&self, pipeline: Id) -> Result<Pipeline, Error> {
        let linked = self.closure(pipeline)?.into_iter().rev().filter(|id| id.tag == pipeline.tag);
        let states = States(linked.map(|id| self.state(id)).collect::<Result<_, _>>()?);
        let stages = || states.0.iter().flat_map(stage_states);
        let shaders = stages().map(|stage| self.shader(stage)).collect::<Result<_, _>>()?;

        let asks_for_bounds = |state: &Value| {
            const ROBUST_BUFFER_ACCESS_2: u32 = 3;
            let asked = link(state, PIPELINE_ROBUSTNESS);
            ["storageBuffers", "uniformBuffers"].iter().any(|&k| asked[k] == ROBUST_BUFFER_ACCESS_2)
        };
        let has_feature = |hash| {
            let features = self.application(hash).map(|application| application.features);
            features.is_ok_and(|features| link(&features, ROBUSTNESS_2)["robustBufferAccess2"] == 1)
        };
        Ok(Pipeline {
            shaders,
            layout: Some(self.layout(&states)?),
            graphics: match pipeline.tag {
                Tag::GraphicsPipeline => self.graphics(&states)?,
                _ => Graphics::default(),
            },
            exact_bounds: states.0.iter().chain(stages()).any(asks_for_bounds)
                || self.applications_of(pipeline).into_iter().any(has_feature),
            is_partial: states.is_library(),
            // The program ran like that, so its driver let it pass.
            null_missing_bindings: true,
        })
    }

    fn referred(&self, tag: Tag, reference: &Value) -> Result<Value, Error> {
        Hash::from_json(reference)?.map_or(Ok(Value::Null), |hash| self.state(Id { tag, hash }))
    }

    fn shader(&self, state: &Value) -> Result<Shader, Error> {
        let stage = ShaderStage::from_flag(number(&state["stage"]))?;
        let module = Hash::from_json(&state["module"])?;
        let words = self.spirv(module.ok_or_else(|| Error::invalid("a stage has no module"))?)?;
        let info = &state["specializationInfo"];
        let data = info.get("data").map(bytes_of).transpose()?.unwrap_or_default();
        let constant = |entry: &Value| {
            let rest = data.get(number(&entry["offset"]) as usize..);
            let bytes = rest.and_then(|rest| rest.get(..number(&entry["size"]) as usize));
            let bytes = bytes
                .ok_or_else(|| Error::invalid("a specialisation constant is outside its data"))?;
            let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            Ok((number(&entry["constantID"]), bits))
        };
        Ok(Shader {
            stage: Some(stage),
            code: words.iter().flat_map(|word| word.to_le_bytes()).collect(),
            entry_point: state["name"].as_str().unwrap_or_default().to_owned(),
            specialization: items(&info["mapEntries"])
                .iter()
                .map(constant)
                .collect::<Result<_, Error>>()?,
            subgroup_size: WaveSize::from_lanes(number(
                &link(state, SUBGROUP_SIZE)["requiredSubgroupSize"],
            ))?,
        })
    }

    /// Each library's layout may leave out the sets that only the others use.
    fn layout(&self, states: &States) -> Result<Layout, Error> {
        const PARTIALLY_BOUND: u32 = 4;
        let mut bindings = Vec::<Binding>::new();
        for state in &states.0 {
            let layout = self.referred(Tag::PipelineLayout, &state["layout"])?;
            for (set, reference) in (0..).zip(items(&layout["setLayouts"])) {
                if bindings.iter().any(|known| known.set == set) {
                    continue;
                }
                let state = self.referred(Tag::SetLayout, reference)?;
                let flags = &link(&state, BINDING_FLAGS)["bindingFlags"];
                for (index, json) in items(&state["bindings"]).iter().enumerate() {
                    self.check_samplers(json)?;
                    let (kind, count) = (&json["descriptorType"], number(&json["descriptorCount"]));
                    let kind = DescriptorKind::from_vulkan(number(kind)).ok_or_else(|| {
                        Error::unsupported(format!(
                            "the native compiler lacks descriptor type {kind}"
                        ))
                    })?;
                    bindings.extend((count > 0).then(|| Binding {
                        is_partially_bound: number(&flags[index]) & PARTIALLY_BOUND != 0,
                        ..Binding::new(set, number(&json["binding"]), kind, count)
                    }));
                }
            }
        }
        Layout::packed(bindings)
    }

    /// A driver writes immutable samplers into the set like any other, unless they convert colours.
    fn check_samplers(&self, binding: &Value) -> Result<(), Error> {
        items(&binding["immutableSamplers"]).iter().try_for_each(|reference| {
            match chained(&self.referred(Tag::Sampler, reference)?, YCBCR_CONVERSION) {
                Some(_) => Err(Error::unsupported("the native compiler lacks YCbCr conversion")),
                None => Ok(()),
            }
        })
    }

    /// The colour attachments' formats if any part states them, and the view mask.
    fn attachments(&self, states: &States) -> Result<(Option<Vec<u32>>, u32), Error> {
        let pass = self.referred(Tag::RenderPass, states.member("renderPass"))?;
        if pass.is_null() {
            let views = states.0.iter().map(|state| number(&link(state, RENDERING)["viewMask"]));
            let has_output = !states.is_library() || !states.member("colorBlendState").is_null();
            let formats =
                states.find(|state| chained(state, RENDERING)?.get("colorAttachmentFormats"));
            let formats = has_output.then(|| items(formats).iter().map(number).collect());
            return Ok((formats, views.max().unwrap_or(0)));
        }
        let index = number(states.find(|s| s.get("renderPass").and(s.get("subpass")))) as usize;
        let subpass = &pass["subpasses"][index];
        let format = |used: &Value| {
            number(&pass["attachments"][number(&used["attachment"]) as usize]["format"])
        };
        let views =
            number(&subpass["viewMask"]) | number(&link(&pass, MULTIVIEW)["viewMasks"][index]);
        Ok((Some(items(&subpass["colorAttachments"]).iter().map(format).collect()), views))
    }

    fn graphics(&self, states: &States) -> Result<Graphics, Error> {
        const POINT_LIST: u32 = 0;
        const POINT_MODE: u32 = 2;
        let locations =
            states.find(|s| chained(s, ATTACHMENT_LOCATIONS)?.get("colorAttachmentLocations"));
        if (0..).zip(items(locations)).any(|(index, at)| *at != index && *at != u32::MAX) {
            return Err(Error::unsupported("the native compiler lacks remapped attachments"));
        }
        let (formats, views) = self.attachments(states)?;
        let target = |(index, format)| color_target(states, index, format);
        let multisample = states.member("multisampleState");
        let is_on = |name: &str| multisample[name] == 1;
        let topology = &states.member("inputAssemblyState")["topology"];
        Ok(Graphics {
            vertex_attributes: vertex_attributes(states),
            color_targets: formats.map(|all| all.into_iter().enumerate().map(target).collect()),
            never_points: !(states.is_dynamic(TOPOLOGY) || states.is_dynamic(POLYGON_MODE))
                && number(topology) != POINT_LIST
                && states.member("rasterizationState")["polygonMode"] != POINT_MODE,
            samples: if states.is_dynamic(SAMPLES) {
                0
            } else {
                number(&multisample["rasterizationSamples"])
            },
            sample_shading: is_on("sampleShadingEnable")
                && multisample["minSampleShading"].as_f64() > Some(0.0),
            alpha_to_coverage: is_on("alphaToCoverageEnable")
                || states.is_dynamic(ALPHA_TO_COVERAGE),
            alpha_to_one: is_on("alphaToOneEnable") && !states.is_dynamic(ALPHA_TO_ONE),
            multiview: views != 0,
        })
    }
}

fn color_target(states: &States, index: usize, format: u32) -> ColorTarget {
    const SECOND_SOURCE_FACTORS: std::ops::RangeInclusive<u32> = 15..=18;
    let blend = &states.member("colorBlendState")["attachments"][index];
    let blends = states.is_dynamic(BLEND_ENABLE) || blend["blendEnable"] == 1;
    let factors = [
        "srcColorBlendFactor",
        "dstColorBlendFactor",
        "srcAlphaBlendFactor",
        "dstAlphaBlendFactor",
    ];
    let is_unknown = states.is_dynamic(WRITE_MASK) || blend.is_null();
    ColorTarget {
        format,
        write_mask: if is_unknown { 15 } else { number(&blend["colorWriteMask"]) },
        blends: blends || blend.is_null(),
        dual_source: blends
            && (states.is_dynamic(BLEND_EQUATION)
                || factors
                    .iter()
                    .any(|&name| SECOND_SOURCE_FACTORS.contains(&number(&blend[name])))),
    }
}

fn vertex_attributes(states: &States) -> Option<Vec<VertexAttribute>> {
    let input = states.member("vertexInputState");
    if input.is_null() || states.is_dynamic(VERTEX_INPUT) {
        return None;
    }
    let attributes = items(&input["attributes"]);
    let divisors = &link(input, VERTEX_DIVISORS)["vertexBindingDivisors"];
    let describe = |attribute: &Value| {
        let is_same = |other: &&Value| other["binding"] == attribute["binding"];
        let is_instanced =
            items(&input["bindings"]).iter().filter(is_same).any(|b| b["inputRate"] == 1);
        let divisor = items(divisors).iter().find(is_same).map_or(1, |d| number(&d["divisor"]));
        // Vulkan aligns that other attribute, and this one lies whole dwords away.
        let aligns = |other: &Value| {
            Format::from_vulkan(number(&other["format"])).is_some_and(|f| f.alignment() >= 4)
                && number(&other["offset"]) % 4 == number(&attribute["offset"]) % 4
        };
        VertexAttribute {
            location: number(&attribute["location"]),
            format: number(&attribute["format"]),
            divisor: is_instanced.then_some(divisor),
            is_dword_aligned: attributes.iter().filter(is_same).any(aligns),
        }
    };
    Some(attributes.iter().take(64).map(describe).collect())
}
