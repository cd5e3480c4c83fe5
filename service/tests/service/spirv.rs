//! SPIR-V through the service. What the code computes is judged in `backend/judge`.

use std::process::Command;

use wavesmith_client::v1::{self, Backend, CompileRequest, DescriptorKind, Origin, SpirvPipeline};
use wavesmith_client::{Cause, layout_file, query_for};

use crate::inputs::assert_says;
use crate::support::{Server, example, request, run};

fn tonemap() -> Vec<u8> {
    std::fs::read(example("tonemap.spv")).unwrap()
}

fn with_histogram_at(offset: u32) -> CompileRequest {
    let layout = format!(
        "[[sets]]\nset = 0\nbindings = [
            {{ binding = 0, kind = 'combined_image_sampler', offset = 0 }},
            {{ binding = 1, kind = 'storage_image', offset = 64 }},
            {{ binding = 2, kind = 'storage_buffer', offset = {offset} }}]"
    );
    let layout = Some(layout_file::parse(&layout).unwrap());
    CompileRequest { layout, ..request(tonemap(), "gfx1100") }
}

#[test]
fn a_bare_module_is_compiled_natively_with_its_own_bindings_and_found_again() {
    let server = Server::start();
    let (client, request) = (server.client(), request(tonemap(), "navi21"));
    let reply = client.compile(request.clone()).unwrap();
    assert_eq!((reply.backend(), reply.origin()), (Backend::Native, Origin::Miss));
    let code = reply.code.unwrap();
    assert_eq!(code.abi(), v1::Abi::Pal);
    let user_data: Vec<_> = code.stages[0].user_data.iter().map(ToString::to_string).collect();
    assert!(user_data.contains(&"set 0".to_owned()), "{user_data:?}");
    let bindings = &code.layout.as_ref().unwrap().sets[0].bindings;
    assert_eq!(
        bindings.iter().map(|each| (each.kind(), each.offset)).collect::<Vec<_>>(),
        [
            (DescriptorKind::CombinedImageSampler, 0),
            (DescriptorKind::StorageImage, 48),
            (DescriptorKind::StorageBuffer, 80)
        ]
    );
    let found = client.lookup(&[query_for(&request)]).unwrap().remove(0).unwrap().unwrap();
    assert_eq!(found.code, Some(code));
}

#[test]
fn each_layout_has_code_of_its_own() {
    let server = Server::start();
    let client = server.client();
    let requests = [request(tonemap(), "gfx1100"), with_histogram_at(96), with_histogram_at(128)];
    let [reflected, near, far] =
        requests.map(|request| client.compile(request).unwrap().code.unwrap());
    assert!(reflected.elf != near.elf && near.elf != far.elf);
    assert_eq!(near.layout, None);
    assert_eq!(client.compile(with_histogram_at(96)).unwrap().code, Some(near));
    assert_eq!(server.compiles(), 3.0);

    // A client that does not say what its source is gets a miss, never another layout's code.
    let query = query_for(&with_histogram_at(256));
    let unmarked = v1::Query { spirv: false, backend: Backend::Native.into(), ..query };
    assert_eq!(client.lookup(&[unmarked]).unwrap().remove(0), Ok(None));
}

#[test]
fn a_pipeline_carries_specialisation_and_a_subgroup_size() {
    let server = Server::start();
    let compile = |white: f32, subgroup_size| {
        let specialization =
            vec![v1::SpecializationConstant { id: 0, bits: white.to_bits().into() }];
        let code = tonemap().into();
        let shader = v1::SpirvShader { code, specialization, subgroup_size, ..Default::default() };
        let source = SpirvPipeline::of_shader(shader).into_source();
        server.client().compile(request(source, "gfx1201")).unwrap().code.unwrap()
    };
    let bare = server.client().compile(request(tonemap(), "gfx1201")).unwrap().code.unwrap();
    assert_eq!(compile(11.2, 0).elf, bare.elf);
    assert_ne!(compile(4.0, 0).elf, bare.elf);
    assert_eq!([32, 64].map(|size| compile(4.0, size).stages[0].wave_size), [32, 64]);
}

#[test]
fn what_cannot_be_compiled_is_refused_by_name() {
    let server = Server::start();
    let mut unlisted = with_histogram_at(96);
    unlisted.layout.as_mut().unwrap().sets[0].bindings.pop();
    let geometry = v1::SpirvShader { stage: 8, code: tonemap().into(), ..Default::default() };
    let mut damaged = tonemap();
    // The first instruction's length.
    damaged[22..24].fill(0);
    let on_llvm = CompileRequest { backend: Backend::Llvm.into(), ..with_histogram_at(96) };
    for (request, cause, says) in [
        (unlisted, Cause::Invalid, "set 0 binding 2"),
        (request(damaged, "gfx1100"), Cause::Invalid, "word 5"),
        (request(tonemap(), "gfx900"), Cause::Unsupported, "gfx900"),
        (on_llvm, Cause::Unsupported, "takes no SPIR-V"),
        (
            request(SpirvPipeline::of_shader(geometry).into_source(), "gfx1100"),
            Cause::Unsupported,
            "geometry",
        ),
    ] {
        assert_says(&server.client().compile(request).unwrap_err(), cause, says);
    }
}

/// The compiler runs inside the server, where running out of stack would end every request.
#[test]
fn nesting_compiles_up_to_its_limit_and_is_refused_past_it() {
    let nested = |depth: usize| {
        let opening = (0..depth).map(|n| {
            format!(
                "%v{n} = OpAtomicIIncrement %uint %counter %one %zero
                %c{n} = OpULessThan %bool %v{n} %one
                OpSelectionMerge %m{n} None OpBranchConditional %c{n} %t{n} %m{n} %t{n} = OpLabel\n"
            )
        });
        let closing = (0..depth).rev().map(|n| format!("OpBranch %m{n} %m{n} = OpLabel\n"));
        let text = format!(
            "OpCapability Shader OpMemoryModel Logical GLSL450
            OpEntryPoint GLCompute %main \"main\" OpExecutionMode %main LocalSize 64 1 1
            %void = OpTypeVoid %function = OpTypeFunction %void %bool = OpTypeBool
            %uint = OpTypeInt 32 0 %zero = OpConstant %uint 0 %one = OpConstant %uint 1
            %pointer = OpTypePointer Workgroup %uint %counter = OpVariable %pointer Workgroup
            %main = OpFunction %void None %function %entry = OpLabel {} OpReturn OpFunctionEnd",
            opening.chain(closing).collect::<String>()
        );
        let module = run(Command::new("spirv-as").args(["-o", "-", "-"]), text.as_bytes());
        request(module, "gfx1100")
    };
    let server = Server::start();
    assert_says(&server.client().compile(nested(5000)).unwrap_err(), Cause::TooLarge, "400 levels");
    let code = server.client().compile(nested(390)).unwrap().code.unwrap();
    assert!(code.stages[0].instructions > 390);
}
