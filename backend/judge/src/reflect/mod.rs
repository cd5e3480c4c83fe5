//! What a pipeline's shaders need from a scene.

mod module;
mod usage;

use std::collections::BTreeMap;

use spirv::{Capability, Decoration, Dim, Op, StorageClass};
use wavesmith_core::pipeline::{DescriptorKind, Number, Pipeline, Shader, ShaderStage};

use crate::scene::{Kind, Shape};
use module::Module;
pub(crate) use module::{instructions, words};
use usage::{Series, Usage};

/// The bytes that an array with no length gets.
const RUNTIME_ARRAY_SIZE: u32 = 16 << 10;
/// Longer arrays are cut short, and so read as zeros beyond this.
const LARGEST_BLOCK: u32 = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub offset: u32,
    pub kind: Kind,
    /// In a matrix: whether it is on the diagonal.
    pub is_diagonal: Option<bool>,
    /// For an address, the index of its block in [`Interface::referenced`].
    pub target: usize,
}

/// That some dwords are floats, or are not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hint {
    pub offsets: Series,
    pub is_float: bool,
    pub element: Option<u32>,
}

#[derive(Clone, Default)]
pub(crate) struct Block {
    /// Where variables alias, the later ones prevail.
    pub fields: Vec<Field>,
    pub hints: Vec<Hint>,
}

#[derive(Clone, Copy)]
pub(crate) struct ImageType {
    pub shape: Shape,
    pub is_array: bool,
    pub is_multisampled: bool,
    pub number: Number,
    /// A `VkFormat`, or 0.
    pub format: u32,
}

pub(crate) struct Resource {
    pub kind: DescriptorKind,
    pub count: u32,
    pub block: Block,
    pub image: Option<ImageType>,
    pub compares: bool,
}

/// What one location holds.
#[derive(Clone, Copy)]
pub(crate) struct Varying {
    pub number: Number,
    pub bits: u32,
    /// A bit for each component.
    pub channels: u32,
}

#[derive(Default)]
pub struct Interface {
    pub(crate) resources: BTreeMap<(u32, u32), Resource>,
    pub(crate) push_constants: Block,
    /// What device addresses lead to.
    pub(crate) referenced: Vec<Block>,
    pub(crate) attributes: BTreeMap<u32, Varying>,
    pub(crate) colors: BTreeMap<u32, Varying>,
    pub(crate) has_second_source: bool,
    pub(crate) is_compute: bool,
    capabilities: Vec<u32>,
}

impl Interface {
    /// Every shader must name its stage and its entry point.
    pub fn of(pipeline: &Pipeline) -> Self {
        let mut interface = Self::default();
        for shader in &pipeline.shaders {
            let words = module::words(&shader.code);
            interface.add(&Module::new(&words, shader), shader);
        }
        if let Some(layout) = &pipeline.layout {
            interface.resources.retain(|&(set, binding), resource| {
                let found = layout.find(set, binding);
                resource.count = found.map_or(0, |binding| binding.elements());
                found.is_some()
            });
        }
        interface
    }

    pub(crate) fn has(&self, capability: Capability) -> bool {
        self.capabilities.contains(&(capability as u32))
    }

    fn add(&mut self, module: &Module, shader: &Shader) {
        let usage = Usage::of(module);
        self.capabilities.extend(module.all(Op::Capability).map(|words| words[0]));
        self.is_compute |= shader.stage == Some(ShaderStage::Compute);
        let own = entry_point_variables(module, shader);
        let mut referenced = BTreeMap::new();
        let mut variables: Vec<_> = module.all(Op::Variable).collect();
        variables.sort_by_key(|words| usage.used.contains(&words[1]));
        for words in variables {
            let (id, class, content) =
                (words[1], StorageClass::from_u32(words[2]), module.pointee(words[0]));
            let decoration = |decoration| module.decoration(id, decoration);
            let hints = usage.hints.iter().filter(|hint| hint.0.variable == id);
            let hints = hints.map(|&(origin, is_float)| Hint {
                offsets: origin.offsets,
                is_float,
                element: origin.element,
            });
            let mut fields = |id| {
                let blocks = &mut self.referenced;
                Fields { module, blocks, known: &mut referenced, found: Vec::new() }.of(id)
            };
            match (class, shader.stage) {
                (Some(StorageClass::PushConstant), _) => {
                    self.push_constants.fields.extend(fields(content));
                    self.push_constants.hints.extend(hints);
                }
                (Some(StorageClass::Input), Some(ShaderStage::Vertex)) if own.contains(&id) => {
                    add_varying(&mut self.attributes, module, id, content);
                }
                (Some(StorageClass::Output), Some(ShaderStage::Fragment)) if own.contains(&id) => {
                    match decoration(Decoration::Index) {
                        Some(1) => self.has_second_source = true,
                        _ => add_varying(&mut self.colors, module, id, content),
                    }
                }
                _ => {
                    let Some(binding) = decoration(Decoration::Binding) else { continue };
                    let (element, count) = match module.type_of(content) {
                        (Op::TypeArray, &[element, length]) => (element, module.length(length)),
                        (Op::TypeRuntimeArray, &[element]) => (element, 4),
                        _ => (content, 1),
                    };
                    let (kind, image) = classify(module, element, class);
                    let place = (decoration(Decoration::DescriptorSet).unwrap_or(0), binding);
                    let earlier = self.resources.remove(&place);
                    let compares = earlier.as_ref().is_some_and(|earlier| earlier.compares)
                        || usage.compared.contains(&id);
                    let mut block = earlier.map(|earlier| earlier.block).unwrap_or_default();
                    block.fields.extend(fields(element));
                    block.hints.extend(hints);
                    self.resources.insert(place, Resource { kind, count, block, image, compares });
                }
            }
        }
    }
}

fn entry_point_variables<'a>(module: &Module<'a>, shader: &Shader) -> &'a [u32] {
    let model = match shader.stage {
        Some(ShaderStage::Vertex) => spirv::ExecutionModel::Vertex,
        Some(ShaderStage::Fragment) => spirv::ExecutionModel::Fragment,
        _ => spirv::ExecutionModel::GLCompute,
    };
    let mut name = shader.entry_point.clone().into_bytes();
    name.resize(name.len() / 4 * 4 + 4, 0);
    let name = module::words(&name);
    let mut candidates = module.all(Op::EntryPoint).filter(|words| words[0] == model as u32);
    candidates.find_map(|words| words[2..].strip_prefix(&name[..])).unwrap_or_default()
}

fn number_of(scalar: module::Instruction) -> Number {
    match scalar {
        (Op::TypeInt, [_, 0]) => Number::Uint,
        (Op::TypeInt, _) => Number::Sint,
        _ => Number::Float,
    }
}

fn add_varying(all: &mut BTreeMap<u32, Varying>, module: &Module, variable: u32, mut id: u32) {
    let Some(first) = module.decoration(variable, Decoration::Location) else { return };
    let mut count = 1;
    while let (op @ (Op::TypeArray | Op::TypeMatrix), &[element, length]) = module.type_of(id) {
        count *= if op == Op::TypeArray { module.length(length) } else { length };
        id = element;
    }
    let (scalar, components) = module.scalar(id);
    let (number, bits) = (number_of(scalar), scalar.1[0]);
    let shift = module.decoration(variable, Decoration::Component).unwrap_or(0);
    for index in 0..count {
        let location = first + index * (bits * components).div_ceil(128);
        all.entry(location).or_insert(Varying { number, bits, channels: 0 }).channels |=
            ((1 << components) - 1) << shift;
    }
}

fn classify(
    module: &Module,
    id: u32,
    class: Option<StorageClass>,
) -> (DescriptorKind, Option<ImageType>) {
    use DescriptorKind::*;
    match module.type_of(id) {
        (Op::TypeSampler, _) => (Sampler, None),
        (Op::TypeSampledImage, &[image]) => match classify(module, image, class) {
            (SampledImage, image) => (CombinedImageSampler, image),
            texel_buffer => texel_buffer,
        },
        (Op::TypeImage, &[scalar, dimension, _, array, multisampled, sampled, format, ..]) => {
            let (dimension, is_storage) = (Dim::from_u32(dimension), sampled == 2);
            let kind = match dimension {
                Some(Dim::DimBuffer) if is_storage => StorageTexelBuffer,
                Some(Dim::DimBuffer) => UniformTexelBuffer,
                Some(Dim::DimSubpassData) => InputAttachment,
                _ if is_storage => StorageImage,
                _ => SampledImage,
            };
            let image = ImageType {
                shape: match dimension {
                    Some(Dim::Dim1D) => Shape::Line,
                    Some(Dim::Dim3D) => Shape::Volume,
                    Some(Dim::DimCube) => Shape::Cube,
                    _ => Shape::Plane,
                },
                is_array: array == 1 || kind == InputAttachment,
                is_multisampled: multisampled == 1,
                number: number_of(module.type_of(scalar)),
                format: crate::formats::OF_SPIRV[format as usize],
            };
            (kind, Some(image))
        }
        _ if class == Some(StorageClass::StorageBuffer) => (StorageBuffer, None),
        _ if module.decoration(id, Decoration::BufferBlock).is_some() => (StorageBuffer, None),
        _ => (UniformBuffer, None),
    }
}

/// Lists the scalars of a block.
struct Fields<'a> {
    module: &'a Module<'a>,
    blocks: &'a mut Vec<Block>,
    /// The index in `blocks` of each type that an address leads to.
    known: &'a mut BTreeMap<u32, usize>,
    found: Vec<Field>,
}

impl Fields<'_> {
    fn of(mut self, id: u32) -> Vec<Field> {
        self.add(id, 0, [0; 2], None);
        self.found
    }

    /// A matrix's `strides` lead to its next column and to its next row.
    fn add(&mut self, id: u32, offset: u32, strides: [u32; 2], is_diagonal: Option<bool>) {
        let module = self.module;
        let size = |id| module.scalar(id).0.1.first().map_or(4, |bits| bits / 8);
        let field = |kind, target| Field { offset, kind, is_diagonal, target };
        match module.type_of(id) {
            _ if offset >= LARGEST_BLOCK => {}
            (Op::TypeInt, _) => self.found.push(field(Kind::Integer(size(id)), 0)),
            (Op::TypeFloat, _) => self.found.push(field(Kind::Float(size(id)), 0)),
            (Op::TypePointer, &[_, content]) => {
                let target = self.referenced(content);
                self.found.push(field(Kind::Address, target));
            }
            (Op::TypeVector, &[element, count]) => {
                (0..count).for_each(|at| self.add(element, offset + at * size(id), strides, None));
            }
            (Op::TypeMatrix, &[column, columns]) => {
                let (scalar, rows) = (module.type_of(column).1[0], module.scalar(column).1);
                for (column, row) in (0..columns * rows).map(|at| (at / rows, at % rows)) {
                    let place = offset + column * strides[0] + row * strides[1];
                    self.add(scalar, place, strides, Some(column == row));
                }
            }
            (Op::TypeArray | Op::TypeRuntimeArray, &[element, ref length @ ..]) => {
                let stride = module.decoration(id, Decoration::ArrayStride).unwrap_or(4);
                let fitting = (RUNTIME_ARRAY_SIZE / stride).max(8);
                let count = length.first().map_or(fitting, |&length| module.length(length));
                let count = count.min(LARGEST_BLOCK.div_ceil(stride));
                (0..count).for_each(|at| self.add(element, offset + at * stride, strides, None));
            }
            (Op::TypeStruct, members) => {
                for (index, &member) in (0..).zip(members) {
                    let decoration = |decoration| module.member(id, index, decoration);
                    let mut strides =
                        [decoration(Decoration::MatrixStride).unwrap_or(0), size(member)];
                    if decoration(Decoration::RowMajor).is_some() {
                        strides.reverse();
                    }
                    let start = offset + decoration(Decoration::Offset).unwrap_or(0);
                    self.add(member, start, strides, None);
                }
            }
            _ => {}
        }
    }

    fn referenced(&mut self, id: u32) -> usize {
        if let Some(&index) = self.known.get(&id) {
            return index;
        }
        let index = self.blocks.len();
        self.known.insert(id, index);
        self.blocks.push(Block::default());
        let (module, blocks, known) = (self.module, &mut *self.blocks, &mut *self.known);
        self.blocks[index].fields = Fields { module, blocks, known, found: Vec::new() }.of(id);
        index
    }
}
