//! Checks a layout, and gives LLVM IR the values that it asks for by name.

mod spirv;

use std::ops::Range;

use wavesmith_core::pipeline as core;
use wavesmith_core::{ADDRESS32_HI, Error, Values};

use crate::v1::{Binding, DescriptorKind, DescriptorSet, Layout};

/// The most sets, bindings and named values in one layout.
pub const MAX_LAYOUT_ENTRIES: usize = 65_536;

/// Scalar loads ignore the low two bits of an address.
const ALIGNMENT: u32 = 4;
const IMAGE_SIZE: u32 = core::DescriptorKind::IMAGE_SIZE;

impl DescriptorKind {
    /// The name used in layout files and messages, such as `uniform_buffer`.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("DESCRIPTOR_KIND_").to_ascii_lowercase()
    }

    /// Every kind that a binding can have.
    pub fn all() -> impl Iterator<Item = Self> {
        (1..).map_while(|number| Self::try_from(number).ok())
    }
}

impl Binding {
    fn sampler_offset(&self) -> u32 {
        if self.sampler_offset == 0 { IMAGE_SIZE } else { self.sampler_offset }
    }

    fn known_kind(&self) -> Option<core::DescriptorKind> {
        core::DescriptorKind::from_number(self.kind)
    }

    /// Whether it is in the table of dynamic buffers, and not in its set's.
    pub fn is_dynamic(&self) -> bool {
        self.known_kind().is_some_and(core::DescriptorKind::is_dynamic)
    }

    /// The bytes of one element that the hardware reads.
    pub fn element_size(&self) -> u32 {
        self.known_kind().map_or(0, |kind| kind.element_size(self.count, self.sampler_offset()))
    }

    fn element_stride(&self) -> u32 {
        if self.stride == 0 { self.element_size() } else { self.stride }
    }

    /// The number of array elements. An inline uniform block's count is its size instead.
    pub fn elements(&self) -> u32 {
        if self.kind() == DescriptorKind::InlineUniformBlock { 1 } else { self.count.max(1) }
    }

    fn bytes(&self) -> Range<u64> {
        let last = u64::from(self.elements() - 1) * u64::from(self.element_stride());
        let start = u64::from(self.offset);
        start..start + last + u64::from(self.element_size())
    }

    fn check(&self) -> Result<(), String> {
        let is_combined = self.kind() == DescriptorKind::CombinedImageSampler;
        let (size, stride) = (self.element_size(), self.element_stride());
        if self.kind() == DescriptorKind::Unspecified {
            return Err("has no kind, or one that this release does not know".into());
        }
        let fields =
            [("offset", self.offset), ("sampler_offset", self.sampler_offset), ("stride", stride)];
        check_alignment(&fields)?;
        if !is_combined && self.sampler_offset != 0 {
            Err("has a sampler_offset, but is no combined_image_sampler".into())
        } else if self.sampler_offset() < IMAGE_SIZE {
            Err(format!(
                "has its sampler at {}, which overlaps its {IMAGE_SIZE}-byte image",
                self.sampler_offset
            ))
        } else if stride < size {
            Err(format!("has a stride of {stride}, so its {size}-byte elements overlap"))
        } else if self.bytes().end > 1 << 32 {
            Err("ends beyond 4 GiB".into())
        } else {
            Ok(())
        }
    }

    /// The offset of the part of the first element that LLPC's letter for a kind asks for.
    fn offset_as(&self, letter: &str) -> Option<u32> {
        use DescriptorKind::*;
        match (letter, self.kind()) {
            ("s", CombinedImageSampler) => Some(self.offset + self.sampler_offset()),
            ("s", Sampler)
            | ("r", CombinedImageSampler | SampledImage | StorageImage | InputAttachment)
            | ("t", UniformTexelBuffer | StorageTexelBuffer)
            | ("b", UniformBuffer | StorageBuffer | InlineUniformBlock | AccelerationStructure)
            | ("b", UniformBufferDynamic | StorageBufferDynamic)
            | ("x", _) => Some(self.offset),
            _ => None,
        }
    }
}

fn check_alignment(fields: &[(&str, u32)]) -> Result<(), String> {
    match fields.iter().find(|(_, value)| value % ALIGNMENT != 0) {
        Some((name, value)) => {
            Err(format!("is misaligned: its {name} of {value} is no multiple of {ALIGNMENT}"))
        }
        None => Ok(()),
    }
}

fn first_repeat(numbers: impl Iterator<Item = u32>) -> Option<u32> {
    let mut numbers: Vec<_> = numbers.collect();
    numbers.sort_unstable();
    numbers.array_windows().find(|[a, b]| a == b).map(|[a, _]| *a)
}

impl DescriptorSet {
    fn check(&self) -> Result<(), Error> {
        let fault =
            |binding, what| Error::invalid(format!("set {} binding {binding} {what}", self.set));
        if let Some(binding) = first_repeat(self.bindings.iter().map(|b| b.binding)) {
            return Err(fault(binding, "is listed twice".to_owned()));
        }
        self.bindings.iter().try_for_each(|b| b.check().map_err(|what| fault(b.binding, what)))?;
        check_overlap(self.numbered().filter(|(_, binding)| !binding.is_dynamic()))
    }

    fn numbered(&self) -> impl Iterator<Item = ((u32, u32), &Binding)> {
        self.bindings.iter().map(|binding| ((self.set, binding.binding), binding))
    }
}

/// Of the bindings of one table.
fn check_overlap<'a>(table: impl Iterator<Item = ((u32, u32), &'a Binding)>) -> Result<(), Error> {
    let mut spans: Vec<_> = table.map(|(numbers, binding)| (binding.bytes(), numbers)).collect();
    spans.sort_unstable_by_key(|(bytes, numbers)| (bytes.start, *numbers));
    match spans.array_windows().find(|[(first, _), (second, _)]| second.start < first.end) {
        Some([(bytes, (set, first)), (other, (other_set, second))]) => {
            let of = if set == other_set { String::new() } else { format!("set {other_set} ") };
            Err(Error::invalid(format!(
                "set {set} binding {first} (bytes {bytes:?}) overlaps {of}binding {second} (bytes {other:?})"
            )))
        }
        None => Ok(()),
    }
}

impl Layout {
    /// Refuses overlapping, misaligned and repeated bindings, whether or not a shader reads them.
    pub fn check(&self) -> Result<(), Error> {
        let entries =
            self.values.len() + self.sets.iter().map(|s| 1 + s.bindings.len()).sum::<usize>();
        if entries > MAX_LAYOUT_ENTRIES {
            let message =
                format!("the layout has {entries} entries; the limit is {MAX_LAYOUT_ENTRIES}");
            return Err(Error::too_large(message));
        }
        if let Some(set) = first_repeat(self.sets.iter().map(|set| set.set)) {
            return Err(Error::invalid(format!("set {set} is listed twice")));
        }
        self.sets.iter().try_for_each(DescriptorSet::check)?;
        check_overlap(
            self.sets.iter().flat_map(DescriptorSet::numbered).filter(|(_, b)| b.is_dynamic()),
        )?;
        let range = self.push_constants.unwrap_or_default();
        check_alignment(&[("offset", range.offset), ("size", range.size)])
            .map_err(|what| Error::invalid(format!("the push constant range {what}")))
    }

    fn sorted_bindings(&self) -> Vec<((u32, u32), &Binding)> {
        let mut bindings: Vec<_> = self.sets.iter().flat_map(DescriptorSet::numbered).collect();
        bindings.sort_unstable_by_key(|(numbers, _)| *numbers);
        bindings
    }

    /// The values of the given names, in a layout that passed [`Layout::check`].
    pub fn values_of(&self, names: &[String]) -> Result<Values, Error> {
        let bindings = self.sorted_bindings();
        let value_of = |name: &String| match (self.derive(name, &bindings), self.values.get(name)) {
            (Ok(derived), Some(&given)) if derived != given => Err(Error::invalid(format!(
                "the layout makes `{name}` {derived}, but its named values say {given}"
            ))),
            (Ok(value), _) | (Err(_), Some(&value)) => Ok((name.clone(), value)),
            (Err(why), None) => {
                Err(Error::invalid(format!("the shader reads `{name}`, but {why}")))
            }
        };
        names.iter().map(value_of).collect()
    }

    fn derive(&self, name: &str, bindings: &[((u32, u32), &Binding)]) -> Result<u32, String> {
        let unknown = || "the layout gives no value of that name".to_owned();
        let find = |set: &str, binding: &str| {
            let numbers = set.parse().ok().zip(binding.parse().ok()).ok_or_else(unknown)?;
            let index = bindings.binary_search_by_key(&numbers, |(numbers, _)| *numbers);
            let missing = |_| format!("set {set} binding {binding} is missing from the layout");
            index.map(|index| bindings[index].1).map_err(missing)
        };
        let push_constants = self.push_constants.ok_or("the layout has no push constants");
        match name.split('_').collect::<Vec<_>>()[..] {
            ["doff", set, binding, letter] => {
                let found = find(set, binding)?;
                found.offset_as(letter).ok_or_else(|| {
                    let kind = found.kind().name();
                    format!("set {set} binding {binding} is a {kind}, which has no part `{letter}`")
                })
            }
            ["dstride", set, binding] => Ok(find(set, binding)?.element_stride()),
            ["pushconst"] => Ok(push_constants?.offset),
            ["pushconst", "size"] => Ok(push_constants?.size),
            _ if name == ADDRESS32_HI => self.address32_hi.ok_or_else(|| {
                "nothing gives the high half of its 32-bit addresses: set address32_hi in the \
                 layout (--address32-hi), or \"amdgpu-32bit-address-high-bits\" in the IR"
                    .to_owned()
            }),
            _ => Err(unknown()),
        }
    }
}

#[cfg(test)]
mod tests {
    use DescriptorKind::*;

    use super::*;

    fn binding(binding: u32, kind: DescriptorKind, offset: u32) -> Binding {
        Binding { binding, kind: kind.into(), offset, ..Default::default() }
    }

    fn layout(bindings: &[Binding]) -> Layout {
        Layout {
            sets: vec![DescriptorSet { set: 2, bindings: bindings.to_vec() }],
            ..Default::default()
        }
    }

    fn value(layout: &Layout, name: &str) -> Result<u32, String> {
        layout
            .values_of(&[name.to_owned()])
            .map(|values| values[name])
            .map_err(|error| error.message)
    }

    #[test]
    fn offsets_and_strides_come_from_the_binding() {
        let combined =
            Binding { stride: 96, sampler_offset: 64, ..binding(7, CombinedImageSampler, 32) };
        let layout = layout(&[combined, binding(1, StorageBuffer, 16)]);
        layout.check().unwrap();
        let expected =
            [("doff_2_7_r", 32), ("doff_2_7_s", 96), ("dstride_2_7", 96), ("dstride_2_1", 16)];
        for (name, expected) in expected {
            assert_eq!(value(&layout, name), Ok(expected), "{name}");
        }
    }

    #[test]
    fn unsound_bindings_are_refused_by_name() {
        let array = Binding { count: 3, ..binding(0, UniformBuffer, 0) };
        let cases = [
            (
                vec![array, binding(1, Sampler, 32)],
                "set 2 binding 0 (bytes 0..48) overlaps binding 1",
            ),
            (vec![binding(4, Sampler, 6)], "set 2 binding 4 is misaligned"),
            (vec![Binding { stride: 8, ..array }], "set 2 binding 0 has a stride of 8"),
            (vec![array, binding(0, Sampler, 64)], "set 2 binding 0 is listed twice"),
            (vec![binding(3, Unspecified, 0)], "set 2 binding 3 has no kind"),
            (vec![Binding { count: u32::MAX, ..array }], "set 2 binding 0 ends beyond 4 GiB"),
        ];
        for (bindings, says) in cases {
            let message = layout(&bindings).check().unwrap_err().message;
            assert!(message.starts_with(says), "{message}");
        }
    }

    #[test]
    fn dynamic_buffers_of_all_sets_share_a_table_of_their_own() {
        let mut layout = layout(&[binding(0, Sampler, 0), binding(1, UniformBufferDynamic, 0)]);
        layout.check().unwrap();
        layout
            .sets
            .push(DescriptorSet { set: 3, bindings: vec![binding(5, StorageBufferDynamic, 8)] });
        let message = layout.check().unwrap_err().message;
        assert!(
            message.starts_with("set 2 binding 1 (bytes 0..16) overlaps set 3 binding 5"),
            "{message}"
        );
    }

    #[test]
    fn a_value_that_is_missing_or_contradicted_is_refused() {
        let mut layout = layout(&[binding(1, StorageBuffer, 16)]);
        layout.values.insert("dstride_2_1".into(), 32);
        for (name, says) in [
            ("doff_2_0_b", "set 2 binding 0 is missing"),
            ("doff_2_1_s", "is a storage_buffer, which has no part `s`"),
            ("dstride_2_1", "named values say 32"),
            ("address32_hi", "high half"),
            ("other", "no value of that name"),
        ] {
            assert!(value(&layout, name).unwrap_err().contains(says), "{name}");
        }
    }
}
