//! A layout as SPIR-V takes it: whole, and with every default spelled out.

use wavesmith_core::pipeline as core;

use crate::v1::{Binding, DescriptorSet, Layout};
use crate::{Digest, DigestBuilder};

impl Layout {
    /// All that SPIR-V takes from a layout that passed [`Layout::check`], with no default left open.
    pub fn for_spirv(&self) -> core::Layout {
        let spelled_out = |((set, binding), given): (_, &Binding)| {
            let kind = given.known_kind()?;
            let is_combined = kind == core::DescriptorKind::CombinedImageSampler;
            Some(core::Binding {
                set,
                binding,
                kind,
                count: given.count.max(1),
                offset: given.offset,
                stride: given.element_stride(),
                sampler_offset: if is_combined { given.sampler_offset() } else { 0 },
                is_partially_bound: given.partially_bound,
            })
        };
        core::Layout {
            bindings: self.sorted_bindings().into_iter().filter_map(spelled_out).collect(),
            address32_hi: self.address32_hi.unwrap_or(core::Layout::USUAL_ADDRESS32_HI),
        }
    }

    /// Covers [`Layout::for_spirv`].
    pub fn digest_for_spirv(&self) -> Digest {
        let core::Layout { bindings, address32_hi } = self.for_spirv();
        let mut bytes = Vec::new();
        // No `..`: a new field must not compile until it has a place here.
        for core::Binding {
            set,
            binding,
            kind,
            count,
            offset,
            stride,
            sampler_offset,
            is_partially_bound,
        } in bindings
        {
            let [kind, partially_bound] = [kind as u32, is_partially_bound.into()];
            let words =
                [set, binding, kind, count, offset, stride, sampler_offset, partially_bound];
            bytes.extend(words.map(u32::to_le_bytes).as_flattened());
        }
        DigestBuilder::new("wavesmith layout").number(1, address32_hi).field(2, bytes).finish()
    }
}

impl From<core::Layout> for Layout {
    fn from(layout: core::Layout) -> Self {
        let binding = |each: &core::Binding| Binding {
            binding: each.binding,
            kind: each.kind as i32,
            count: each.count,
            offset: each.offset,
            stride: each.stride,
            sampler_offset: each.sampler_offset,
            partially_bound: each.is_partially_bound,
        };
        let set = |all: &[core::Binding]| DescriptorSet {
            set: all[0].set,
            bindings: all.iter().map(binding).collect(),
        };
        let sets = layout.bindings.chunk_by(|a, b| a.set == b.set).map(set).collect();
        Self { sets, address32_hi: Some(layout.address32_hi), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use fastrand::Rng;

    use super::*;
    use crate::v1::DescriptorKind::{self, CombinedImageSampler};
    use crate::v1::PushConstants;

    /// Sound layouts, with gaps between the numbers of their sets and of their bindings.
    fn layouts(mut random: Rng) -> impl Iterator<Item = Layout> {
        let kinds: Vec<_> = DescriptorKind::all().collect();
        (0..100).map(move |_| {
            let mut bindings = Vec::new();
            for set in 0..random.u32(1..4) {
                for binding in 0..random.u32(1..6) {
                    let kind = *random.choice(&kinds).unwrap();
                    let kind = core::DescriptorKind::from_number(kind.into()).unwrap();
                    bindings.push(core::Binding {
                        is_partially_bound: random.bool(),
                        ..core::Binding::new(2 * set, 2 * binding, kind, random.u32(1..5))
                    });
                }
            }
            let layout = Layout::from(core::Layout::packed(bindings).unwrap());
            layout.check().unwrap();
            layout
        })
    }

    #[test]
    fn order_defaults_and_what_only_llvm_ir_reads_leave_the_digest_alone() {
        let mut random = Rng::with_seed(1);
        for layout in layouts(random.fork()) {
            let mut same = layout.clone();
            same.sets.push(DescriptorSet { set: 1, bindings: Vec::new() });
            random.shuffle(&mut same.sets);
            for set in &mut same.sets {
                random.shuffle(&mut set.bindings);
                for binding in &mut set.bindings {
                    let size = binding.element_size();
                    let Binding { count, stride, sampler_offset, .. } = binding;
                    for (field, default) in [(count, 1), (stride, size), (sampler_offset, 32)] {
                        if *field == default && random.bool() {
                            *field = 0;
                        }
                    }
                }
            }
            same.address32_hi = None;
            same.push_constants = Some(PushConstants { offset: 4, size: 8 });
            same.values.insert("other".into(), 1);
            assert_eq!(same.digest_for_spirv(), layout.digest_for_spirv(), "{same:?}");
        }
    }

    #[test]
    fn a_change_to_any_field_gives_a_digest_of_its_own() {
        let edits: [fn(&mut Binding); 7] = [
            |binding| binding.binding += 1,
            |binding| binding.kind = if binding.kind == 1 { 3 } else { 1 },
            |binding| binding.count += 1,
            |binding| binding.offset += 4,
            |binding| binding.stride += 4,
            |binding| binding.partially_bound ^= true,
            |binding| {
                binding.set_kind(CombinedImageSampler);
                binding.sampler_offset += 64;
            },
        ];
        for layout in layouts(Rng::with_seed(2)) {
            let mut seen = HashSet::from([layout.digest_for_spirv()]);
            let mut assert_new = |edit: &dyn Fn(&mut Layout)| {
                let mut edited = layout.clone();
                edit(&mut edited);
                assert!(seen.insert(edited.digest_for_spirv()), "{edited:?}");
            };
            assert_new(&|layout| layout.address32_hi = Some(0));
            for (set, DescriptorSet { bindings, .. }) in layout.sets.iter().enumerate() {
                assert_new(&|layout| layout.sets[set].set += 1);
                for index in 0..bindings.len() {
                    assert_new(&|layout| _ = layout.sets[set].bindings.remove(index));
                    for edit in edits {
                        assert_new(&|layout| edit(&mut layout.sets[set].bindings[index]));
                    }
                }
            }
        }
    }
}
