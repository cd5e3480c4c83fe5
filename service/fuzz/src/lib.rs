//! One fuzz target for each parser of our own. A target may refuse its input, but must not panic,
//! hang or run away with memory.

#[path = "../../src/cli/export_file.rs"]
mod export_file;

use anyhow::Result;
use prost::Message;
use wavesmith_core::elf::{self, Elf, Summary};
use wavesmith_core::{Compiler, Job, Options};
use wavesmith_fossilize::{Archive, Hash, Tag};
use wavesmith_proto::FieldCounter;
use wavesmith_proto::v1::{CodeObject, CompileRequest, Layout, SpirvPipeline};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]) -> Result<()>,
    /// An input that it accepts.
    pub sample: fn() -> Vec<u8>,
}

const EXPORT: &[u8] = include_bytes!("../../tests/formats/export-v1");
const SPIRV: &[u8] = include_bytes!("../../../examples/tonemap.spv");
const LAYOUT: &str = include_str!("../../../examples/layouts/preset.toml");

pub const TARGETS: [Target; 7] = [
    Target { name: "spirv", run: spirv, sample: || SPIRV.into() },
    Target { name: "request", run: request, sample: sample_request },
    Target { name: "bitcode", run: native_compile, sample: sample_bitcode },
    Target { name: "layout", run: layout, sample: || LAYOUT.into() },
    Target { name: "elf", run: code_object, sample: sample_elf },
    Target { name: "export", run: export, sample: || EXPORT.into() },
    Target { name: "fossilize", run: archive, sample: sample_archive },
];

/// A layout from a request or a file, and the short texts that people give beside one.
fn layout(input: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(input);
    let _ = (text.parse::<wavesmith_proto::Address>(), text.parse::<wavesmith_core::Gpu>());
    let layout = Layout::decode(input).or_else(|_| wavesmith_client::layout_file::parse(&text))?;
    layout.check()?;
    layout.digest_for_spirv();
    let known = ["doff_0_0_b", "doff_0_1_s", "dstride_0_1", "pushconst"].map(String::from);
    known
        .iter()
        .chain(layout.values.keys())
        .take(16)
        .for_each(|name| _ = layout.values_of(std::slice::from_ref(name)));
    Ok(())
}

fn code_object(input: &[u8]) -> Result<()> {
    let file = Elf::parse(input)?;
    let _ = (file.gpu(), file.note("AMDGPU", 32), file.symbols().count(), Summary::read(&file));
    let mut code = CodeObject {
        image_size: file.image_size(),
        image_alignment: file.image_alignment(),
        relocations: elf::relocations(&file)?.into_iter().map(Into::into).collect(),
        ..CodeObject::default()
    };
    code.set_elf(input.to_vec());
    let _ = (code.verify(), code.load(1 << 40, &|_| Some(16)));
    let mut edited = input.to_vec();
    elf::resolve(&mut edited, |relocation| (relocation.offset % 8 == 0).then_some(16))?;
    Ok(elf::add_section(&mut edited, ".extra", b"text")?)
}

/// From the stored sample's entry, whose protobuf puts the ELF first and states its length.
fn sample_elf() -> Vec<u8> {
    let start =
        EXPORT.windows(4).position(|bytes| bytes == b"\x7fELF").expect("the sample has code");
    let length = prost::decode_length_delimiter(&EXPORT[start - 2..]).expect("a two-byte length");
    EXPORT[start..][..length].to_vec()
}

/// The reader, and the whole compiler behind it.
fn native_compile(source: &[u8]) -> Result<()> {
    let job = Job { source, options: Options::new("gfx1100".parse()?), values: Default::default() };
    Ok(wavesmith_native::Native::default().compile(&job).result.map(drop)?)
}

/// A module or a pipeline, through the whole compiler.
fn spirv(source: &[u8]) -> Result<()> {
    let pipeline = SpirvPipeline::from_source(source.to_vec().into())?.with_layout(None)?;
    let gpu = ["gfx1030", "gfx1100", "gfx1201"][source.len() / 4 % 3].parse()?;
    Ok(wavesmith_native::Native::default()
        .compile_pipeline(&pipeline, &Options::new(gpu))
        .map(drop)?)
}

/// The count of a call's fields, which must not depend on how its bytes arrive.
fn request(body: &[u8]) -> Result<()> {
    let [whole, in_pieces] = [body.len().max(1), 3].map(|size| {
        let counter = FieldCounter::for_call("/wavesmith.v1.CompileService/Compile");
        let mut counter = counter.expect("the API has that call");
        body.chunks(size).try_for_each(|piece| counter.read(piece))
    });
    assert_eq!(whole, in_pieces);
    Ok(whole?)
}

fn sample_request() -> Vec<u8> {
    let layout = wavesmith_client::layout_file::parse(LAYOUT).ok();
    let message = CompileRequest { layout, ..CompileRequest::default() }.encode_to_vec();
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat()
}

fn sample_bitcode() -> Vec<u8> {
    let example =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cases/private-dynamic-scratch.ll");
    let output = std::process::Command::new("llvm-as-22").args([example, "-o", "-"]).output();
    output.expect("llvm-as-22 runs").stdout
}

fn export(input: &[u8]) -> Result<()> {
    let (mut reader, mut copy) = (export_file::Reader::new(input)?, Vec::new());
    let mut writer = export_file::Writer::new(&mut copy)?;
    while let Some(record) = reader.read()? {
        writer.write(&record)?;
    }
    writer.finish()?;
    assert_eq!(copy, input);
    Ok(())
}

fn archive(input: &[u8]) -> Result<()> {
    let archive = Archive::from_bytes(input.to_vec())?;
    archive.ids(Tag::ShaderModule).for_each(|module| _ = archive.spirv(module.hash));
    for pipeline in archive.pipelines() {
        archive
            .applications_of(pipeline)
            .into_iter()
            .for_each(|hash| _ = archive.application(hash));
        archive.stages(pipeline)?;
        let _ = archive.describe(pipeline);
        Archive::from_bytes(archive.extract(pipeline)?).expect("what was extracted opens");
    }
    Ok(())
}

/// Neither compressed nor checksummed, so that a mutation reaches the JSON.
fn sample_archive() -> Vec<u8> {
    let one = Hash(1);
    let entries = [
        (
            Tag::ShaderModule,
            format!(
                r#"{{"shaderModules":{{"{one}":{{"codeSize":8,"varintOffset":0,"varintSize":2}}}}}}{}"#,
                "\0\x01\x02"
            ),
        ),
        (Tag::PipelineLayout, format!(r#"{{"pipelineLayouts":{{"{one}":{{"setLayouts":[]}}}}}}"#)),
        (
            Tag::ComputePipeline,
            format!(
                r#"{{"computePipelines":{{"{one}":{{"layout":"{one}","stage":{{"stage":32,"module":"{one}","name":"main"}}}}}}}}"#
            ),
        ),
    ];
    let mut file = b"\x81FOSSILIZEDB\0\0\0\x06".to_vec();
    for (tag, payload) in entries {
        file.extend(format!("{:024x}{one}", tag as u32).bytes());
        let size = payload.len() as u32;
        file.extend([size, 1, 0, size].map(u32::to_le_bytes).as_flattened());
        file.extend(payload.bytes());
    }
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The quick, seeded form of fuzzing.
    #[test]
    fn samples_are_accepted_and_their_mutations_cause_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for Target { name, run, sample } in TARGETS {
            let sample = sample();
            run(&sample).unwrap_or_else(|error| panic!("{name}: {error}"));
            let mutated = (0..3000).map(|_| {
                let mut input = sample.clone();
                for _ in 0..random.usize(1..4) {
                    let (at, byte) = (random.usize(..input.len()), random.u8(..));
                    let length = random.usize(1..=8).min(input.len() - at);
                    input[at..][..length].fill(*random.choice(&[0, 0xff, byte]).unwrap());
                }
                input
            });
            assert!(mutated.filter(|input| run(input).is_err()).count() > 0, "{name}");
        }
    }
}
