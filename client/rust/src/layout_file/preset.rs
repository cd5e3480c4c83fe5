//! Rules that work out offsets from a plain list of bindings.

use serde::de::{Deserialize, Deserializer};
use wavesmith_core::Error;
use wavesmith_proto::v1::{Binding, DescriptorKind, DescriptorSet};

#[derive(Clone, Copy, PartialEq)]
pub enum Preset {
    /// In binding order, each descriptor at the hardware's size and a multiple of 16 bytes.
    Packed,
    /// As RADV 25.0 lays out a set with no YCbCr samplers.
    Radv25,
}

impl<'de> Deserialize<'de> for Preset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let known = [("packed", Self::Packed), ("radv-25.0", Self::Radv25)];
        let known = known.into_iter().map(|(name, preset)| (name.to_owned(), preset));
        super::spelling::choose("preset", &String::deserialize(deserializer)?, known)
    }
}

impl Preset {
    pub fn place(self, sets: &mut [DescriptorSet]) -> Result<(), Error> {
        sets.sort_by_key(|set| set.set);
        let mut dynamic_end = 0;
        sets.iter_mut().try_for_each(|DescriptorSet { set, bindings }| {
            let too_large = || Error::invalid(format!("set {set} ends beyond 4 GiB"));
            self.place_set(bindings, &mut dynamic_end).ok_or_else(too_large)
        })
    }

    /// Returns `None` if the set would not fit in 32-bit offsets.
    fn place_set(self, bindings: &mut [Binding], dynamic_end: &mut u32) -> Option<()> {
        bindings.sort_by_key(|binding| binding.binding);
        // RADV groups by alignment, and keeps the last binding last: its count may be variable.
        let last = bindings.last().map(|binding| self.alignment(binding));
        bindings.sort_by_key(|binding| Some(self.alignment(binding)) == last);
        let mut set_end = 0;
        for binding in bindings {
            if self == Self::Radv25 {
                // A sampled image is followed by its FMASK descriptor.
                (binding.stride, binding.sampler_offset) = match binding.kind() {
                    DescriptorKind::SampledImage | DescriptorKind::InputAttachment => (64, 0),
                    DescriptorKind::CombinedImageSampler => (96, 80),
                    _ => (0, 0),
                };
            }
            binding.stride =
                binding.stride.max(binding.element_size().checked_next_multiple_of(16)?);
            let end = if binding.is_dynamic() { &mut *dynamic_end } else { &mut set_end };
            binding.offset = end.checked_next_multiple_of(self.alignment(binding))?;
            *end = binding.offset.checked_add(binding.stride.checked_mul(binding.elements())?)?;
        }
        Some(())
    }

    fn alignment(self, binding: &Binding) -> u32 {
        use DescriptorKind::*;
        let is_image = matches!(
            binding.kind(),
            SampledImage | StorageImage | InputAttachment | CombinedImageSampler | Mutable
        );
        if self == Self::Radv25 && is_image { 32 } else { 16 }
    }
}
