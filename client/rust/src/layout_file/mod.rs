//! Descriptor layouts as people write them, in TOML or JSON. `docs/layouts.md` has the format.

mod preset;
mod spelling;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use wavesmith_core::Error;
use wavesmith_proto::v1::{Binding, DescriptorSet, Layout, PushConstants};

use preset::Preset;
use spelling::{Kind, Number};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    preset: Option<Preset>,
    address32_hi: Option<Number>,
    push_constants: Option<PushConstantRange>,
    #[serde(default)]
    sets: Vec<Set>,
    #[serde(default)]
    values: BTreeMap<String, Number>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PushConstantRange {
    #[serde(default)]
    offset: Number,
    size: Number,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Set {
    set: Number,
    bindings: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    binding: Number,
    kind: Kind,
    count: Option<Number>,
    offset: Option<Number>,
    stride: Option<Number>,
    sampler_offset: Option<Number>,
    #[serde(default)]
    partially_bound: bool,
}

pub fn read(path: &Path) -> Result<Layout, Error> {
    let text = crate::read_text(path).map_err(Error::invalid);
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let layout = text.and_then(|text| if is_json { parse_as(&text, true) } else { parse(&text) });
    layout.map_err(|error| Error::new(error.cause, format!("{}: {error}", path.display())))
}

/// Reads JSON if the text starts with a brace, which TOML cannot.
pub fn parse(text: &str) -> Result<Layout, Error> {
    parse_as(text, text.trim_start().starts_with('{'))
}

fn parse_as(text: &str, is_json: bool) -> Result<Layout, Error> {
    let file: File = if is_json {
        serde_json::from_str(text).map_err(Error::invalid)?
    } else {
        toml::from_str(text).map_err(|error| Error::invalid(error.to_string().trim_end()))?
    };
    let mut sets: Vec<_> =
        file.sets.iter().map(|set| read_set(set, file.preset)).collect::<Result<_, _>>()?;
    file.preset.map_or(Ok(()), |preset| preset.place(&mut sets))?;
    let layout = Layout {
        sets,
        push_constants: (file.push_constants)
            .map(|range| PushConstants { offset: range.offset.0, size: range.size.0 }),
        address32_hi: file.address32_hi.map(|number| number.0),
        values: file.values.into_iter().map(|(name, number)| (name, number.0)).collect(),
    };
    layout.check()?;
    Ok(layout)
}

fn read_set(set: &Set, preset: Option<Preset>) -> Result<DescriptorSet, Error> {
    let binding = |entry: &Entry| {
        let fault =
            |what| Error::invalid(format!("set {} binding {} {what}", set.set.0, entry.binding.0));
        let is_placed = entry.offset.or(entry.stride).or(entry.sampler_offset).is_some();
        if preset.is_some() && is_placed {
            return Err(fault("has an offset or a stride, but the preset works those out"));
        } else if preset.is_none() && entry.offset.is_none() {
            return Err(fault("has no offset; give it one, or name a preset"));
        } else if entry.count.is_some_and(|count| count.0 == 0) {
            return Err(fault("has a count of 0; leave it out"));
        }
        Ok(Binding {
            binding: entry.binding.0,
            kind: entry.kind.0.into(),
            count: entry.count.map_or(1, |count| count.0),
            offset: entry.offset.unwrap_or_default().0,
            stride: entry.stride.unwrap_or_default().0,
            sampler_offset: entry.sampler_offset.unwrap_or_default().0,
            partially_bound: entry.partially_bound,
        })
    };
    let bindings = set.bindings.iter().map(binding).collect::<Result<_, _>>()?;
    Ok(DescriptorSet { set: set.set.0, bindings })
}

#[cfg(test)]
mod tests {
    use super::*;

    const BINDINGS: &str = r#"
        [[sets]]
        set = 0
        bindings = [
            { binding = 3, kind = "sampler" },
            { binding = 0, kind = "uniform_buffer" },
            { binding = 1, kind = "combined_image_sampler", count = 2 },
            { binding = 2, kind = "sampled_image" },
        ]"#;

    fn values(text: &str, names: [&str; 5]) -> [u32; 5] {
        let values = parse(text).unwrap().values_of(&names.map(String::from)).unwrap();
        names.map(|name| values[name])
    }

    #[test]
    fn presets_work_out_offsets() {
        let names = ["doff_0_0_b", "doff_0_1_r", "doff_0_1_s", "doff_0_2_r", "doff_0_3_s"];
        assert_eq!(values(&format!("preset = 'packed'{BINDINGS}"), names), [0, 16, 48, 112, 144]);
        // The last binding is a small one, so RADV puts the images first.
        assert_eq!(
            values(&format!("preset = 'radv-25.0'{BINDINGS}"), names),
            [256, 0, 80, 192, 272]
        );
    }

    #[test]
    fn a_preset_numbers_dynamic_buffers_across_sets() {
        let set = |set| {
            format!(
                "[[sets]]\nset = {set}\nbindings = [{{ binding = 0, kind = 'uniform_buffer_dynamic', count = 2 }}, {{ binding = 1, kind = 'sampler' }}]\n"
            )
        };
        let names = ["doff_0_0_b", "doff_0_1_s", "doff_1_0_b", "doff_1_1_s", "dstride_1_0"];
        assert_eq!(
            values(&format!("preset = 'packed'\n{}{}", set(1), set(0)), names),
            [0, 0, 32, 0, 16]
        );
    }

    #[test]
    fn spelling_does_not_change_a_layout() {
        let clean = "address32_hi = 4294934528\n[[sets]]\nset = 1\n\
            bindings = [{ binding = 0, kind = 'storage_buffer', offset = 32 }]\n";
        let variants = [
            clean.replace('\n', "\r\n"),
            clean.replace("4294934528", "0xFFFF8000").replace("= 32", "= '0x20'"),
            clean.replace("storage_buffer", "StorageBuffer"),
            clean.replace("storage_buffer", "VK_DESCRIPTOR_TYPE_STORAGE_BUFFER"),
            r#"{"address32_hi": "0Xffff8000", "sets": [{"set": 1, "bindings":
                [{"binding": 0, "kind": "Storage-Buffer", "offset": 32}]}]}"#
                .to_owned(),
        ];
        for variant in variants {
            assert_eq!(parse(&variant).unwrap(), parse(clean).unwrap(), "{variant}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, says) in [
            (BINDINGS, "set 0 binding 3 has no offset"),
            ("adress32_hi = 1", "unknown field `adress32_hi`"),
            ("address32_hi = 0x1ffffffff", "not a 32-bit number"),
            ("preset = 'other'", "unknown preset \"other\""),
            (&BINDINGS.replace("\"sampler\"", "'ubo'"), "unknown kind \"ubo\""),
        ] {
            let message = parse(text).unwrap_err().message;
            assert!(message.contains(says), "{message}");
        }
    }
}
