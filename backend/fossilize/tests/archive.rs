//! Sound, cut-off, damaged and hostile archives.

use serde_json::{Value, json};
use wavesmith_core::{Cause, Error};
use wavesmith_fossilize::*;

const WORDS: [u32; 6] = [0x0723_0203, 0, 127, 128, 1 << 28, u32::MAX];
const PIPELINE: Id = id(Tag::ComputePipeline, 5);

const fn id(tag: Tag, number: u64) -> Id {
    Id { tag, hash: Hash(number) }
}

fn name(number: u64) -> String {
    Hash(number).to_string()
}

fn game(name: &str) -> Application {
    let features = json!({"robustBufferAccess": 1});
    Application { name: name.into(), version: 3, features, ..Default::default() }
}

fn sample() -> Writer {
    let mut writer = Writer::new();
    writer.add_application(Hash(9), &game("first"));
    writer.add(id(Tag::Sampler, 1), &json!({"minLod": 0.5}));
    writer.add(id(Tag::Sampler, 7), &json!({}));
    let bindings = json!({"bindings": [{"immutableSamplers": [name(1), name(0)]}]});
    writer.add(id(Tag::SetLayout, 2), &bindings);
    writer.add(id(Tag::PipelineLayout, 3), &json!({"setLayouts": [name(2)]}));
    writer.add_spirv(Hash(4), &WORDS);
    let stage = json!({"stage": 32, "module": name(4), "name": "main"});
    writer
        .add(PIPELINE, &json!({"layout": name(3), "basePipelineHandle": name(8), "stage": stage}));
    writer
}

fn open(writer: Writer) -> Archive {
    Archive::from_bytes(writer.finish()).unwrap()
}

/// An entry that is stored as it is, with no checksum, under a header of the test's choice.
fn raw_entry(tag: u32, hash: u64, method: u32, unpacked: usize, payload: &[u8]) -> Vec<u8> {
    let words = [payload.len() as u32, method, 0, unpacked as u32].map(u32::to_le_bytes);
    [format!("{tag:024x}{hash:016x}").as_bytes(), words.as_flattened(), payload].concat()
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, cause: Cause, text: &str) {
    let error = result.err().expect("it should fail");
    assert!(error.cause == cause && error.message.contains(text), "{error:?}");
}

#[test]
fn what_is_written_is_read_back_from_a_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let padding = raw_entry(77, 1, 1, 0, &vec![0; 1 << 20]);
    std::fs::write(&file, [sample().finish(), padding].concat()).unwrap();
    let archive = Archive::open(file.path()).unwrap();
    assert!(!archive.is_cut_off());
    assert_eq!(archive.pipelines().collect::<Vec<_>>(), [PIPELINE]);
    let stage = Stage { stage: 32, module: Hash(4), entry_point: "main".into() };
    assert_eq!(archive.stages(PIPELINE).unwrap(), [stage]);
    assert_eq!(archive.spirv(Hash(4)).unwrap(), WORDS);
    assert_eq!(archive.state(id(Tag::Sampler, 1)).unwrap(), json!({"minLod": 0.5}));
    assert_eq!(archive.application(Hash(9)).unwrap(), game("first"));
}

#[test]
fn an_extract_holds_what_its_pipeline_needs_and_no_more() {
    let bytes = open(sample()).extract(PIPELINE).unwrap();
    let extract = Archive::from_bytes(bytes.clone()).unwrap();
    let hashes: Vec<_> = extract.closure(PIPELINE).unwrap().iter().map(|id| id.hash.0).collect();
    assert_eq!(hashes, [1, 2, 3, 4, 5]);
    assert!(!extract.contains(id(Tag::Sampler, 7)));
    assert_eq!(extract.applications_of(PIPELINE), [Hash(9)]);
    assert_eq!(extract.extract(PIPELINE).unwrap(), bytes);
}

#[test]
fn links_choose_among_applications() {
    let mut writer = sample();
    let unlinked = id(Tag::GraphicsPipeline, 5);
    writer.add(unlinked, &json!({}));
    writer.add_application(Hash(10), &game("second"));
    let link = json!({"link": {"application": name(10), "tag": 7, "hash": name(5)}});
    writer.add_payload(id(Tag::ApplicationLink, 1), link.to_string().as_bytes());
    let archive = open(writer);
    assert_eq!(archive.applications_of(PIPELINE), [Hash(10)]);
    assert_eq!(archive.applications_of(unlinked), [Hash(9), Hash(10)]);
}

#[test]
fn old_forms_and_unknown_entries_are_read() {
    let module = json!({"shaderModules": {name(1): {"codeSize": 8, "code": "AwIjBwEAAAA="}}});
    let module = module.to_string();
    let mut bytes = Writer::new().finish();
    bytes[15] = 5;
    bytes.extend(raw_entry(77, 1, 1, 3, b"new"));
    bytes.extend(raw_entry(4, 1, 1, module.len(), module.as_bytes()));
    bytes.extend(raw_entry(4, 1, 1, 4, b"twin"));
    bytes.extend(raw_entry(0, 1, 1, 0, b"{\"applicationInfo\":{\"applicationName\":\"caf\xe9\"}}"));
    let archive = Archive::from_bytes(bytes).unwrap();
    assert_eq!(archive.spirv(Hash(1)).unwrap(), [0x0723_0203, 1]);
    assert_eq!(archive.application(Hash(1)).unwrap().name, "caf\u{fffd}");
}

#[test]
fn a_cut_anywhere_in_the_last_entry_costs_only_that_entry() {
    let whole = sample().finish().len();
    let mut writer = sample();
    writer.add(id(Tag::ComputePipeline, 6), &json!({"layout": name(3)}));
    let bytes = writer.finish();
    let zero_filled = [&bytes[..whole], &[0; 4096]].concat();
    for bytes in (whole + 1..bytes.len()).map(|end| bytes[..end].to_vec()).chain([zero_filled]) {
        let archive = Archive::from_bytes(bytes).unwrap();
        assert!(archive.is_cut_off());
        assert_eq!(archive.pipelines().collect::<Vec<_>>(), [PIPELINE]);
        archive.extract(PIPELINE).unwrap();
    }
}

#[test]
fn a_wrong_checksum_fails_its_entry_alone() {
    let mut bytes = sample().finish();
    *bytes.last_mut().unwrap() ^= 1;
    let archive = Archive::from_bytes(bytes).unwrap();
    assert_fails(archive.extract(PIPELINE), Cause::Invalid, "0000000000000005: the checksum");
    assert_eq!(archive.spirv(Hash(4)).unwrap(), WORDS);
}

#[test]
fn other_files_are_refused_by_name() {
    assert_fails(Archive::from_bytes(Vec::new()), Cause::Invalid, "not a Fossilize archive");
    let mut bytes = sample().finish();
    bytes[16] = b'x';
    assert_fails(Archive::from_bytes(bytes.clone()), Cause::Invalid, "at byte 16");
    bytes[15] = 7;
    assert_fails(Archive::from_bytes(bytes), Cause::Unsupported, "version 7");
}

#[test]
fn nothing_unpacks_past_its_stated_size_or_the_limit() {
    let bomb = miniz_oxide::deflate::compress_to_vec_zlib(&[b' '; 1 << 16], 6);
    let mut bytes = Writer::new().finish();
    bytes.extend(raw_entry(1, 1, 2, 100, &bomb));
    bytes.extend(raw_entry(1, 2, 2, MAX_ENTRY_BYTES + 1, &bomb));
    bytes.extend(raw_entry(1, 3, 1, 0, &vec![b' '; MAX_JSON_BYTES + 1]));
    bytes.extend(raw_entry(1, 4, 9, 2, b"{}"));
    let archive = Archive::from_bytes(bytes).unwrap();
    let state = |number| archive.state(id(Tag::Sampler, number));
    assert_fails(state(1), Cause::Invalid, "its stated 100 bytes");
    assert_fails(state(2), Cause::TooLarge, &MAX_ENTRY_BYTES.to_string());
    assert_fails(state(3), Cause::TooLarge, "bytes of JSON");
    assert_fails(state(4), Cause::Unsupported, "method 9");
}

#[test]
fn json_nests_to_the_stated_depth() {
    let nested = |depth| {
        let (mut writer, sampler) = (Writer::new(), id(Tag::Sampler, 1));
        writer.add(sampler, &(2..depth).fold(Value::Null, |inner, _| json!({"a": inner})));
        open(writer).state(sampler)
    };
    nested(MAX_JSON_DEPTH).unwrap();
    assert_fails(nested(MAX_JSON_DEPTH + 1), Cause::TooLarge, "nests deeper");
}

#[test]
fn libraries_may_not_nest_without_end() {
    let mut writer = Writer::new();
    let links = (1..=MAX_REFERENCE_DEPTH as u64 + 1).map(|n| (n, n - 1));
    for (number, library) in links.chain([(100, 101), (101, 100), (102, 103)]) {
        let list = json!({"pNext": [{"sType": 1_000_290_000, "libraries": [name(library)]}]});
        writer.add(id(Tag::GraphicsPipeline, number), &list);
    }
    let archive = open(writer);
    let closure = |number| archive.closure(id(Tag::GraphicsPipeline, number as u64));
    assert_eq!(closure(MAX_REFERENCE_DEPTH).unwrap().len(), MAX_REFERENCE_DEPTH);
    assert_fails(closure(MAX_REFERENCE_DEPTH + 1), Cause::TooLarge, "levels");
    assert_fails(closure(100), Cause::Invalid, "needs itself");
    assert_fails(closure(102), Cause::Invalid, "0000000000000067 is not in the archive");
}

#[test]
fn one_pipeline_may_not_need_too_much() {
    let modules = |count: usize, size: usize| {
        let mut writer = Writer::new();
        let stages: Value = (1..=count as u64).map(|n| json!({"module": name(n)})).collect();
        writer.add(PIPELINE, &json!({"stages": stages}));
        let mut bytes = writer.finish();
        bytes.extend((1..=count as u64).flat_map(|n| raw_entry(4, n, 2, size, b"")));
        Archive::from_bytes(bytes).unwrap().closure(PIPELINE)
    };
    assert_fails(modules(MAX_PIPELINE_OBJECTS, 1), Cause::TooLarge, "4096 objects");
    assert_fails(modules(2, MAX_ENTRY_BYTES), Cause::TooLarge, "134217728 bytes");
}

#[test]
fn an_object_counts_each_time_that_a_description_reads_it() {
    let describe = |modules: usize, sets: usize, samplers: usize| {
        let mut writer = Writer::new();
        let stage = json!({"stage": 32, "module": name(1), "name": "main"});
        writer.add(PIPELINE, &json!({"stages": vec![stage; modules], "layout": name(1)}));
        writer.add(id(Tag::PipelineLayout, 1), &json!({"setLayouts": vec![name(1); sets]}));
        let set = json!({"bindings": [{"immutableSamplers": vec![name(1); samplers]}]});
        let mut bytes = writer.finish();
        for (tag, section, state) in [
            (Tag::ShaderModule, "shaderModules", json!({"codeSize": 0, "code": ""})),
            (Tag::SetLayout, "setLayouts", set),
            (Tag::Sampler, "samplers", json!({})),
        ] {
            let text = json!({section: {name(1): state}}).to_string();
            bytes.extend(raw_entry(tag as u32, 1, 1, MAX_PIPELINE_BYTES / 4, text.as_bytes()));
        }
        Archive::from_bytes(bytes).unwrap().describe(PIPELINE)
    };
    describe(1, 1, 1).unwrap();
    for repeated in [describe(5, 1, 0), describe(1, 5, 0), describe(1, 1, 5)] {
        assert_fails(repeated, Cause::TooLarge, "134217728 bytes");
    }
}

#[test]
fn damaged_code_is_refused() {
    let cases: [(u32, &[u8]); 5] = [
        (4, b"\x80"),
        (4, b"\x01\x01"),
        (8, b"\x01"),
        (4, b"\xff\xff\xff\xff\x1f"),
        (4, b"\x80\x80\x80\x80\x80\x00"),
    ];
    for (size, coded) in cases {
        let state = json!({"codeSize": size, "varintOffset": 0, "varintSize": coded.len()});
        let text = json!({"shaderModules": {name(1): state}}).to_string();
        let mut writer = Writer::new();
        writer.add_payload(id(Tag::ShaderModule, 1), &[text.as_bytes(), b"\0", coded].concat());
        assert_fails(open(writer).spirv(Hash(1)), Cause::Invalid, "the code");
    }
}

#[test]
fn random_damage_never_changes_what_is_read() {
    let (sound, mut random) = (sample().finish(), fastrand::Rng::with_seed(6));
    let mut refusals = 0;
    for _ in 0..2000 {
        let mut bytes = sound.clone();
        bytes[random.usize(..sound.len())] ^= random.u8(1..);
        let read = Archive::from_bytes(bytes)
            .and_then(|archive| archive.extract(PIPELINE).and(archive.spirv(Hash(4))));
        match read {
            Ok(words) => assert_eq!(words, WORDS),
            Err(_) => refusals += 1,
        }
    }
    assert!(refusals > 1000, "{refusals}");
}
