//! SPIR-V as a request's source: a bare module, or an encoded [`SpirvPipeline`].

use bytes::Bytes;
use prost::Message;
use wavesmith_core::pipeline::{self as core, ShaderStage};
use wavesmith_core::{Error, WaveSize};

use crate::FieldCounter;
use crate::v1::{self, SpirvPipeline};

const FORMAT: &str = "wavesmith.v1.SpirvPipeline";
/// A source of this size cannot hold enough fields to matter, and counting them reads the schema.
const MAX_UNCOUNTED_BYTES: usize = 128 << 10;

/// Whether a source is SPIR-V, bare or in a pipeline. Any other is taken for LLVM IR.
pub fn is_spirv_source(source: &[u8]) -> bool {
    core::is_spirv(source) || SpirvPipeline::is_encoded_in(source)
}

impl SpirvPipeline {
    fn is_encoded_in(source: &[u8]) -> bool {
        const FIRST_FIELD: [u8; 2] = [1 << 3 | 2, FORMAT.len() as u8];
        source.strip_prefix(&FIRST_FIELD).is_some_and(|rest| rest.starts_with(FORMAT.as_bytes()))
    }

    /// The source of a request for this pipeline.
    pub fn into_source(self) -> Bytes {
        Self { format: FORMAT.to_owned(), ..self }.encode_to_vec().into()
    }

    /// A bare module is a pipeline of its entry points, which others may be linked with.
    pub fn of_shader(shader: v1::SpirvShader) -> Self {
        Self { shaders: vec![shader], partial: true, ..Self::default() }
    }

    pub fn from_source(source: Bytes) -> Result<Self, Error> {
        if core::is_spirv(&source) {
            return Ok(Self::of_shader(v1::SpirvShader { code: source, ..Default::default() }));
        }
        let size = source.len();
        if size > MAX_UNCOUNTED_BYTES {
            FieldCounter::check(&format!(".{FORMAT}"), &source)?;
        }
        let pipeline = Self::decode(source).map_err(Error::invalid)?;
        if pipeline.encoded_len() != size {
            return Err(Error::unsupported(
                "the pipeline has a field that the server does not know, or one that is encoded twice",
            ));
        }
        Ok(pipeline)
    }

    /// What a compiler takes.
    pub fn with_layout(self, layout: Option<core::Layout>) -> Result<core::Pipeline, Error> {
        let Self { format: _, shaders, graphics, exact_bounds, partial, null_missing_bindings } =
            self;
        Ok(core::Pipeline {
            shaders: shaders.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
            layout,
            graphics: graphics.unwrap_or_default().into(),
            exact_bounds,
            is_partial: partial,
            null_missing_bindings,
        })
    }

    /// The reverse of [`SpirvPipeline::with_layout`].
    pub fn split(pipeline: core::Pipeline) -> (Self, Option<v1::Layout>) {
        let core::Pipeline {
            shaders,
            layout,
            graphics,
            exact_bounds,
            is_partial,
            null_missing_bindings,
        } = pipeline;
        let pipeline = Self {
            format: FORMAT.to_owned(),
            shaders: converted(shaders),
            graphics: (graphics != core::Graphics::default()).then(|| graphics.into()),
            exact_bounds,
            partial: is_partial,
            null_missing_bindings,
        };
        (pipeline, layout.map(Into::into))
    }
}

impl TryFrom<v1::SpirvShader> for core::Shader {
    type Error = Error;

    fn try_from(shader: v1::SpirvShader) -> Result<Self, Error> {
        let v1::SpirvShader { stage, code, entry_point, specialization, subgroup_size } = shader;
        Ok(Self {
            stage: (stage != 0).then(|| ShaderStage::from_flag(stage)).transpose()?,
            code: code.into(),
            entry_point,
            specialization: specialization.iter().map(|each| (each.id, each.bits)).collect(),
            subgroup_size: WaveSize::from_lanes(subgroup_size)?,
        })
    }
}

impl From<core::Shader> for v1::SpirvShader {
    fn from(shader: core::Shader) -> Self {
        let core::Shader { stage, code, entry_point, specialization, subgroup_size } = shader;
        let constant = |(id, bits)| v1::SpecializationConstant { id, bits };
        Self {
            stage: stage.map_or(0, |stage| stage as u32),
            code: code.into(),
            entry_point,
            specialization: specialization.into_iter().map(constant).collect(),
            subgroup_size: subgroup_size.map_or(0, |size| size as u32),
        }
    }
}

/// Converts a compiler's struct to its message and back. The fields in braces are the same in both.
/// Those after them are optional lists, each of which has a message around it on the wire.
macro_rules! mirror {
    ($ours:ident = $wire:ident { $($same:ident)* } $($list:ident = $field:ident: $around:ident.$items:ident)*) => {
        // No `..`: a new field on either side must not compile until it has a place here.
        impl From<v1::$wire> for core::$ours {
            fn from(v1::$wire { $($same,)* $($field),* }: v1::$wire) -> Self {
                Self { $($same,)* $($list: $field.map(|around| converted(around.$items))),* }
            }
        }

        impl From<core::$ours> for v1::$wire {
            fn from(core::$ours { $($same,)* $($list),* }: core::$ours) -> Self {
                Self { $($same,)* $($field: $list.map(|all| v1::$around { $items: converted(all) })),* }
            }
        }
    };
}

mirror! { VertexAttribute = VertexAttribute { location format divisor is_dword_aligned } }
mirror! { ColorTarget = ColorTarget { format write_mask blends dual_source } }
mirror! {
    Graphics = GraphicsState {
        never_points samples sample_shading alpha_to_coverage alpha_to_one multiview
    }
    vertex_attributes = vertex_input: VertexInput.attributes
    color_targets = color_output: ColorOutput.targets
}

fn converted<T>(items: Vec<impl Into<T>>) -> Vec<T> {
    items.into_iter().map(Into::into).collect()
}

impl From<core::UserData> for v1::UserData {
    fn from(data: core::UserData) -> Self {
        use core::UserData::*;
        use v1::UserDataKind as Kind;
        let (kind, index) = match data {
            Rings => (Kind::Rings, 0),
            Set(set) => (Kind::Set, set),
            SetTable => (Kind::SetTable, 0),
            DynamicBuffers => (Kind::DynamicBuffers, 0),
            PushConstants => (Kind::PushConstants, 0),
            PushConstant(dword) => (Kind::PushConstant, dword),
            VertexAttributes => (Kind::VertexAttributes, 0),
            InstanceRates => (Kind::InstanceRates, 0),
            BaseVertex => (Kind::BaseVertex, 0),
            BaseInstance => (Kind::BaseInstance, 0),
            DrawIndex => (Kind::DrawIndex, 0),
            ViewIndex => (Kind::ViewIndex, 0),
            WorkgroupCount(axis) => (Kind::WorkgroupCount, axis),
        };
        Self { kind: kind.into(), index: index.into() }
    }
}

impl std::fmt::Display for v1::UserData {
    /// Such as `base_vertex` or `set 2`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use v1::UserDataKind::{PushConstant, Set, WorkgroupCount};
        let name = self.kind().as_str_name().trim_start_matches("USER_DATA_KIND_");
        f.write_str(&name.to_ascii_lowercase())?;
        match self.kind() {
            Set | PushConstant | WorkgroupCount => write!(f, " {}", self.index),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use wavesmith_core::Cause;

    use super::*;

    #[test]
    fn a_pipeline_survives_the_wire() {
        let binding = core::Binding::new(1, 2, core::DescriptorKind::CombinedImageSampler, 3);
        let pipeline = core::Pipeline {
            shaders: vec![core::Shader {
                stage: Some(ShaderStage::Vertex),
                code: vec![1, 2, 3, 4],
                entry_point: "main".into(),
                specialization: vec![(7, 1 << 40)],
                subgroup_size: Some(WaveSize::Wave32),
            }],
            layout: Some(core::Layout::packed(vec![binding]).unwrap()),
            graphics: core::Graphics {
                vertex_attributes: Some(vec![core::VertexAttribute {
                    divisor: Some(0),
                    ..Default::default()
                }]),
                color_targets: Some(Vec::new()),
                samples: 4,
                alpha_to_one: true,
                ..Default::default()
            },
            exact_bounds: true,
            ..Default::default()
        };
        let (message, layout) = SpirvPipeline::split(pipeline.clone());
        let source = message.into_source();
        assert!(is_spirv_source(&source));
        let layout = layout.map(|layout| layout.for_spirv());
        assert_eq!(SpirvPipeline::from_source(source).unwrap().with_layout(layout), Ok(pipeline));
    }

    #[test]
    fn a_million_empty_stages_are_refused_before_they_are_decoded() {
        let source =
            [&SpirvPipeline::default().into_source()[..], &[2 << 3 | 2, 0].repeat(1 << 20)]
                .concat();
        assert_eq!(SpirvPipeline::from_source(source.into()).unwrap_err().cause, Cause::TooLarge);
    }

    #[test]
    fn a_field_from_a_later_release_is_refused() {
        let source = [&SpirvPipeline::default().into_source()[..], &[15 << 3, 1]].concat();
        assert_eq!(
            SpirvPipeline::from_source(source.into()).unwrap_err().cause,
            Cause::Unsupported
        );
    }
}
