//! Turns the archive's JSON into the values that Vulkan's structures are made of.

use std::ffi::{CString, c_char};
use std::ptr::null;

use serde_json::Value;
use wavesmith_core::Error;
use wavesmith_fossilize::{Hash, Id, Tag};
use wavesmith_vulkan::vk::{self, Handle};

use super::Replay;

pub trait Decode: Sized + 'static {
    fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error>;
}

pub fn not_a(what: &str, json: &Value) -> Error {
    Error::invalid(format!("{json} is not {what}"))
}

pub fn list(json: &Value) -> Result<&[Value], Error> {
    json.as_array().map(Vec::as_slice).ok_or_else(|| not_a("a list", json))
}

/// The JSON member for a structure's field: `constantID` for `constant_id`.
pub fn member<'a>(json: &'a Value, field: &str) -> Option<&'a Value> {
    let letters = |name: &'_ str| {
        name.bytes()
            .filter(|&byte| byte != b'_')
            .map(|byte| byte.to_ascii_lowercase())
            .collect::<Vec<_>>()
    };
    let wanted = letters(field);
    let is_match = |name: &str| name.as_bytes().eq_ignore_ascii_case(&wanted);
    json.as_object()?.iter().find(|(name, _)| is_match(name)).map(|(_, value)| value)
}

/// Sets `field` from its member, and leaves it as it is when there is none.
pub fn fill<T: Decode>(
    field: &mut T,
    json: &Value,
    name: &str,
    replay: &mut Replay<'_>,
) -> Result<(), Error> {
    if let Some(value) = member(json, name) {
        let place = |error: Error| Error::new(error.cause, format!("{name}: {error}"));
        *field = T::decode(value, replay).map_err(place)?;
    }
    Ok(())
}

/// As [`fill`], for an array. Arrays that share a count must agree on it.
pub fn fill_array<T: Decode>(
    (field, count): (&mut *const T, &mut u32),
    json: &Value,
    name: &str,
    replay: &mut Replay<'_>,
) -> Result<(), Error> {
    let length = member(json, name).map(list).transpose()?.map_or(0, <[_]>::len);
    if length > 0 {
        if *count != 0 && *count as usize != length {
            return Err(Error::invalid(format!("{name} has {length} items where {count} are due")));
        }
        *count = length as u32;
        fill(field, json, name, replay)?;
    }
    Ok(())
}

/// A pointer to one item, or to a list's.
impl<T: Decode> Decode for *const T {
    fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error> {
        let items = list(json).unwrap_or(std::slice::from_ref(json));
        let items = items.iter().map(|item| T::decode(item, replay)).collect::<Result<_, _>>()?;
        Ok(replay.keep(items))
    }
}

impl<T: Decode, const N: usize> Decode for [T; N] {
    fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error> {
        let items = list(json)?.iter().map(|item| T::decode(item, replay));
        let items: Vec<_> = items.collect::<Result<_, _>>()?;
        items.try_into().map_err(|_| not_a(&format!("a list of {N}"), json))
    }
}

pub fn text(json: &Value, replay: &mut Replay<'_>) -> Result<*const c_char, Error> {
    if json.is_null() {
        return Ok(null());
    }
    let text = json.as_str().and_then(|text| CString::new(text).ok());
    Ok(replay.keep(text.ok_or_else(|| not_a("a name", json))?.into_bytes_with_nul()).cast())
}

impl Decode for f32 {
    fn decode(json: &Value, _: &mut Replay<'_>) -> Result<Self, Error> {
        json.as_f64().map(|number| number as f32).ok_or_else(|| not_a("a number", json))
    }
}

impl Decode for u64 {
    fn decode(json: &Value, _: &mut Replay<'_>) -> Result<Self, Error> {
        json.as_u64().ok_or_else(|| not_a("a whole number", json))
    }
}

/// The recorder writes some 32-bit members with a sign and some without.
impl Decode for u32 {
    fn decode(json: &Value, _: &mut Replay<'_>) -> Result<Self, Error> {
        let number = json.as_i64().filter(|n| (i32::MIN.into()..=u32::MAX.into()).contains(n));
        number.map(|number| number as u32).ok_or_else(|| not_a("a 32-bit number", json))
    }
}

/// Implements [`Decode`] for types that are made from another.
macro_rules! converted {
    ($from:ty, $convert:expr; $($name:ty),* $(,)?) => {$(
        impl Decode for $name {
            fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error> {
                <$from>::decode(json, replay).map($convert)
            }
        }
    )*};
}

converted!(u32, |number| number as Self; i32, u16, usize);
converted!([u32; 4], |uint32| Self { uint32 }; vk::ClearColorValue);

converted! { i32, Self::from_raw;
    vk::AttachmentLoadOp, vk::AttachmentStoreOp, vk::BlendFactor, vk::BlendOp, vk::BlendOverlapEXT,
    vk::BorderColor, vk::ChromaLocation, vk::CompareOp, vk::ComponentSwizzle,
    vk::ConservativeRasterizationModeEXT, vk::DepthBiasRepresentationEXT, vk::DepthClampModeEXT,
    vk::DescriptorMappingSourceEXT, vk::DescriptorType, vk::DiscardRectangleModeEXT,
    vk::DynamicState, vk::Filter, vk::Format, vk::FragmentShadingRateCombinerOpKHR, vk::FrontFace,
    vk::ImageLayout, vk::LineRasterizationMode, vk::LogicOp, vk::PipelineBindPoint,
    vk::PipelineRobustnessBufferBehavior, vk::PipelineRobustnessImageBehavior, vk::PolygonMode,
    vk::PrimitiveTopology, vk::ProvokingVertexModeEXT, vk::SamplerAddressMode,
    vk::SamplerMipmapMode, vk::SamplerReductionMode, vk::SamplerYcbcrModelConversion,
    vk::SamplerYcbcrRange, vk::StencilOp, vk::TessellationDomainOrigin, vk::VertexInputRate,
}

macro_rules! flags {
    ($bits:ty; $($name:ty),* $(,)?) => {$(
        impl Decode for $name {
            fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error> {
                let bits = <$bits>::decode(json, replay)?;
                // SAFETY: Vulkan's flags may hold bits that these bindings have no name for.
                Ok(unsafe { Self::from_bits_unchecked(bits) })
            }
        }
    )*};
}

flags! { u32;
    vk::AccessFlags, vk::AttachmentDescriptionFlags, vk::ColorComponentFlags, vk::CullModeFlags,
    vk::DependencyFlags, vk::DescriptorBindingFlags, vk::DescriptorSetLayoutCreateFlags,
    vk::GraphicsPipelineLibraryFlagsEXT, vk::ImageAspectFlags,
    vk::PipelineColorBlendStateCreateFlags, vk::PipelineCreateFlags,
    vk::PipelineDepthStencilStateCreateFlags, vk::PipelineLayoutCreateFlags,
    vk::PipelineShaderStageCreateFlags, vk::PipelineStageFlags, vk::RenderPassCreateFlags,
    vk::ResolveModeFlags, vk::SampleCountFlags, vk::SamplerCreateFlags, vk::ShaderStageFlags,
    vk::SpirvResourceTypeFlagsEXT, vk::SubpassDescriptionFlags,
}

flags! { u64;
    vk::AccessFlags2, vk::PipelineCreateFlags2, vk::PipelineStageFlags2,
}

macro_rules! handles {
    ($($name:ident = $tag:ident),*) => {$(
        impl Decode for vk::$name {
            fn decode(json: &Value, replay: &mut Replay<'_>) -> Result<Self, Error> {
                handle(Tag::$tag, json, replay).map(Self::from_raw)
            }
        }
    )*};
}

handles! {
    Sampler = Sampler, DescriptorSetLayout = SetLayout, PipelineLayout = PipelineLayout,
    ShaderModule = ShaderModule, RenderPass = RenderPass, Pipeline = GraphicsPipeline
}

fn handle(tag: Tag, json: &Value, replay: &Replay<'_>) -> Result<u64, Error> {
    let Some(id) = Hash::from_json(json)?.map(|hash| Id { tag, hash }) else { return Ok(0) };
    replay.handles.get(&id).copied().ok_or_else(|| Error::invalid(format!("{id} is out of place")))
}
