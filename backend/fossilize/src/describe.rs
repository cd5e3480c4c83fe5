//! Turns a recorded pipeline into the description that a SPIR-V compiler takes.
//!
//! State that the program left to draw time is described as whatever it may turn out to be. Alpha to
//! one has no such description, and is taken to be off.

use std::cell::Cell;
use std::collections::HashSet;

use serde_json::Value;
use wavesmith_core::pipeline::{
    Binding, ColorTarget, DescriptorKind, Format, Graphics, Layout, Pipeline, Shader, ShaderStage,
    VertexAttribute,
};
use wavesmith_core::{Error, WaveSize};
use wavesmith_vulkan::vk::{self, DynamicState as Dynamic, StructureType as Type};

use crate::pipeline::{items, number, past_limit, stage_states};
use crate::{Archive, Hash, Id, MAX_PIPELINE_BYTES, Stage, Tag, bytes_of, chained};

/// The most vertex attributes, or colour attachments. No GPU has as many.
const MAX_LOCATIONS: usize = 64;

/// A pipeline's create info, and those of the libraries that it links.
struct States(Vec<Value>);

impl States {
    /// From whichever of them states it, the pipeline itself first.
    fn find<'a>(&'a self, part: impl Fn(&'a Value) -> Option<&'a Value>) -> &'a Value {
        let is_stated = |json: &&Value| !json.is_null();
        self.0.iter().find_map(|state| part(state).filter(is_stated)).unwrap_or(&Value::Null)
    }

    fn member(&self, name: &str) -> &Value {
        self.find(|state| state.get(name))
    }

    fn is_library(&self) -> bool {
        let state = chained(&self.0[0], Type::PIPELINE_CREATE_FLAGS_2_CREATE_INFO);
        let flags = state.unwrap_or(&self.0[0])["flags"].as_u64().unwrap_or(0);
        flags & vk::PipelineCreateFlags2::LIBRARY_KHR.bits() != 0
    }

    fn is_dynamic(&self, wanted: Dynamic) -> bool {
        let mut all = self.0.iter().flat_map(|s| items(&s["dynamicState"]["dynamicState"]));
        all.any(|each| *each == wanted.as_raw())
    }
}

fn link(state: &Value, s_type: Type) -> &Value {
    chained(state, s_type).unwrap_or(&Value::Null)
}

fn by_location<'a>(list: &'a Value, what: &str) -> Result<&'a [Value], Error> {
    let list = items(list);
    if list.len() > MAX_LOCATIONS { Err(past_limit(MAX_LOCATIONS, what)) } else { Ok(list) }
}

impl Archive {
    /// The pipeline with its libraries, and with each set's descriptors packed. A library that holds
    /// no shader has none here either.
    pub fn describe(&self, pipeline: Id) -> Result<Pipeline, Error> {
        let linked = self.closure(pipeline)?.into_iter().rev().filter(|id| id.tag == pipeline.tag);
        let states = States(linked.map(|id| self.state(id)).collect::<Result<_, _>>()?);
        let reader = Reader { archive: self, bytes: Cell::new(0) };
        let stages = || states.0.iter().flat_map(stage_states);
        let shaders = stages().map(|stage| reader.shader(stage)).collect::<Result<_, _>>()?;

        let asks_for_bounds = |state: &Value| {
            let exact = vk::PipelineRobustnessBufferBehavior::ROBUST_BUFFER_ACCESS_2.as_raw();
            let asked = link(state, Type::PIPELINE_ROBUSTNESS_CREATE_INFO);
            asked["storageBuffers"] == exact || asked["uniformBuffers"] == exact
        };
        let has_feature = |hash| {
            let robustness = Type::PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_KHR;
            let features = self.application(hash).map(|application| application.features);
            features.is_ok_and(|features| link(&features, robustness)["robustBufferAccess2"] == 1)
        };
        Ok(Pipeline {
            shaders,
            layout: Some(reader.layout(&states)?),
            graphics: match pipeline.tag {
                Tag::GraphicsPipeline => reader.graphics(&states)?,
                _ => Graphics::default(),
            },
            exact_bounds: states.0.iter().chain(stages()).any(asks_for_bounds)
                || self.applications_of(pipeline).into_iter().any(has_feature),
            is_partial: states.is_library(),
            // The program ran like that, so its driver let it pass.
            null_missing_bindings: true,
        })
    }
}

/// Follows references. An object is read for each one, so it counts each time against the limit.
struct Reader<'a> {
    archive: &'a Archive,
    bytes: Cell<usize>,
}

impl Reader<'_> {
    fn count(&self, id: Id) -> Result<(), Error> {
        self.bytes.set(self.bytes.get() + self.archive.size(id)?);
        match self.bytes.get() {
            ..=MAX_PIPELINE_BYTES => Ok(()),
            _ => Err(past_limit(MAX_PIPELINE_BYTES, "bytes")),
        }
    }

    fn referred(&self, tag: Tag, reference: &Value) -> Result<Value, Error> {
        let Some(hash) = Hash::from_json(reference)? else { return Ok(Value::Null) };
        self.count(Id { tag, hash })?;
        self.archive.state(Id { tag, hash })
    }

    fn shader(&self, state: &Value) -> Result<Shader, Error> {
        let Stage { stage, module, entry_point } = Stage::read(state)?;
        let stage = ShaderStage::from_flag(stage)?;
        self.count(Id { tag: Tag::ShaderModule, hash: module })?;
        let words = self.archive.spirv(module)?;
        let required = link(state, Type::PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
        let info = &state["specializationInfo"];
        let data = info.get("data").map(bytes_of).transpose()?.unwrap_or_default();
        let constant = |entry: &Value| {
            let rest = data.get(number(&entry["offset"]) as usize..);
            let bytes = rest.and_then(|rest| rest.get(..number(&entry["size"]) as usize));
            let bytes = bytes
                .ok_or_else(|| Error::invalid("a specialisation constant is outside its data"))?;
            let bits = bytes.iter().take(8).rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            Ok((number(&entry["constantID"]), bits))
        };
        Ok(Shader {
            stage: Some(stage),
            code: words.iter().flat_map(|word| word.to_le_bytes()).collect(),
            entry_point,
            specialization: items(&info["mapEntries"])
                .iter()
                .map(constant)
                .collect::<Result<_, Error>>()?,
            subgroup_size: WaveSize::from_lanes(number(&required["requiredSubgroupSize"]))?,
        })
    }

    /// Each library's layout may leave out the sets that only the others use.
    fn layout(&self, states: &States) -> Result<Layout, Error> {
        const PARTIALLY_BOUND: u32 = vk::DescriptorBindingFlags::PARTIALLY_BOUND.bits();
        let (mut bindings, mut known_sets) = (Vec::new(), HashSet::new());
        for state in &states.0 {
            let layout = self.referred(Tag::PipelineLayout, &state["layout"])?;
            for (set, reference) in (0..).zip(items(&layout["setLayouts"])) {
                if known_sets.contains(&set) {
                    continue;
                }
                let state = self.referred(Tag::SetLayout, reference)?;
                let flags = link(&state, Type::DESCRIPTOR_SET_LAYOUT_BINDING_FLAGS_CREATE_INFO);
                let flags = &flags["bindingFlags"];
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
                known_sets.extend(bindings.last().map(|binding| binding.set));
            }
        }
        Layout::packed(bindings)
    }

    /// A driver writes immutable samplers into the set like any other, unless they convert colours.
    fn check_samplers(&self, binding: &Value) -> Result<(), Error> {
        items(&binding["immutableSamplers"]).iter().try_for_each(|reference| {
            let sampler = self.referred(Tag::Sampler, reference)?;
            match chained(&sampler, Type::SAMPLER_YCBCR_CONVERSION_CREATE_INFO) {
                Some(_) => Err(Error::unsupported("the native compiler lacks YCbCr conversion")),
                None => Ok(()),
            }
        })
    }

    /// The colour attachments' formats if any part states them, and the view mask.
    fn attachments(&self, states: &States) -> Result<(Option<Vec<u32>>, u32), Error> {
        const COLORS: &str = "colour attachments";
        // A part with no render pass still has a subpass, which means nothing.
        let has_pass = |state: &&Value| Hash::from_json(&state["renderPass"]) != Ok(None);
        let Some(state) = states.0.iter().find(has_pass) else {
            let rendering = Type::PIPELINE_RENDERING_CREATE_INFO;
            let views = states.0.iter().map(|state| number(&link(state, rendering)["viewMask"]));
            let has_output = !states.is_library() || !states.member("colorBlendState").is_null();
            let formats = states.find(|state| link(state, rendering).get("colorAttachmentFormats"));
            let formats = by_location(formats, COLORS)?.iter().map(number).collect();
            return Ok((has_output.then_some(formats), views.max().unwrap_or(0)));
        };
        let pass = self.referred(Tag::RenderPass, &state["renderPass"])?;
        let index = number(&state["subpass"]) as usize;
        let subpass = &pass["subpasses"][index];
        let format = |used: &Value| {
            number(&pass["attachments"][number(&used["attachment"]) as usize]["format"])
        };
        let formats = by_location(&subpass["colorAttachments"], COLORS)?.iter().map(format);
        let masks = &link(&pass, Type::RENDER_PASS_MULTIVIEW_CREATE_INFO)["viewMasks"];
        Ok((Some(formats.collect()), number(&subpass["viewMask"]) | number(&masks[index])))
    }

    fn graphics(&self, states: &States) -> Result<Graphics, Error> {
        let locations = states.find(|state| {
            link(state, Type::RENDERING_ATTACHMENT_LOCATION_INFO).get("colorAttachmentLocations")
        });
        if (0..).zip(items(locations)).any(|(index, at)| *at != index && *at != u32::MAX) {
            return Err(Error::unsupported("the native compiler lacks remapped attachments"));
        }
        let (formats, views) = self.attachments(states)?;
        let target = |(index, format)| color_target(states, index, format);
        let multisample = states.member("multisampleState");
        let is_on = |name: &str| multisample[name] == 1;
        let topology = &states.member("inputAssemblyState")["topology"];
        let polygon_mode = &states.member("rasterizationState")["polygonMode"];
        Ok(Graphics {
            vertex_attributes: vertex_attributes(states)?,
            color_targets: formats.map(|all| all.into_iter().enumerate().map(target).collect()),
            never_points: !(states.is_dynamic(Dynamic::PRIMITIVE_TOPOLOGY)
                || states.is_dynamic(Dynamic::POLYGON_MODE_EXT))
                && number(topology) as i32 != vk::PrimitiveTopology::POINT_LIST.as_raw()
                && *polygon_mode != vk::PolygonMode::POINT.as_raw(),
            samples: if states.is_dynamic(Dynamic::RASTERIZATION_SAMPLES_EXT) {
                0
            } else {
                number(&multisample["rasterizationSamples"])
            },
            sample_shading: is_on("sampleShadingEnable")
                && multisample["minSampleShading"].as_f64() > Some(0.0),
            alpha_to_coverage: is_on("alphaToCoverageEnable")
                || states.is_dynamic(Dynamic::ALPHA_TO_COVERAGE_ENABLE_EXT),
            alpha_to_one: is_on("alphaToOneEnable")
                && !states.is_dynamic(Dynamic::ALPHA_TO_ONE_ENABLE_EXT),
            multiview: views != 0,
        })
    }
}

fn color_target(states: &States, index: usize, format: u32) -> ColorTarget {
    const SECOND_SOURCE_FACTORS: std::ops::RangeInclusive<u32> = 15..=18;
    let blend = &states.member("colorBlendState")["attachments"][index];
    let blends = states.is_dynamic(Dynamic::COLOR_BLEND_ENABLE_EXT) || blend["blendEnable"] == 1;
    let factors = [
        "srcColorBlendFactor",
        "dstColorBlendFactor",
        "srcAlphaBlendFactor",
        "dstAlphaBlendFactor",
    ];
    let is_unknown = states.is_dynamic(Dynamic::COLOR_WRITE_MASK_EXT) || blend.is_null();
    ColorTarget {
        format,
        write_mask: if is_unknown { 15 } else { number(&blend["colorWriteMask"]) },
        blends: blends || blend.is_null(),
        dual_source: blends
            && (states.is_dynamic(Dynamic::COLOR_BLEND_EQUATION_EXT)
                || factors
                    .iter()
                    .any(|&name| SECOND_SOURCE_FACTORS.contains(&number(&blend[name])))),
    }
}

fn vertex_attributes(states: &States) -> Result<Option<Vec<VertexAttribute>>, Error> {
    let input = states.member("vertexInputState");
    if input.is_null() || states.is_dynamic(Dynamic::VERTEX_INPUT_EXT) {
        return Ok(None);
    }
    let attributes = by_location(&input["attributes"], "vertex attributes")?;
    let divisors = link(input, Type::PIPELINE_VERTEX_INPUT_DIVISOR_STATE_CREATE_INFO);
    let divisors = &divisors["vertexBindingDivisors"];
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
    Ok(Some(attributes.iter().map(describe).collect()))
}
