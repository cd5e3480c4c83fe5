//! Input that stock LLVM takes in silence, or answers with a dump of its internals.

use wavesmith_client::Cause::{self, Invalid, TooLarge, Unsupported};
use wavesmith_client::v1::{CompileRequest, Layout, Options};
use wavesmith_client::{Position, query_for};

use crate::inputs::*;
use crate::support::{Server, request, shader};

fn with_attributes(attributes: &str) -> String {
    format!("define amdgpu_cs void @main() {attributes} {{\n ret void\n}}")
}

#[test]
fn each_refusal_names_its_cause() {
    let store = |kind: &str, value: &str| {
        compute(&format!("%v = {value}\nstore {kind} %v, ptr addrspace(1) %out"))
    };
    let table = "@t = addrspace(6) constant i32 1\n";
    let with_high_half =
        |source: String| source.replace(") {", ") \"amdgpu-32bit-address-high-bits\"=\"1\" {");
    let lds = "@l = external addrspace(3) global [30000 x i32]\n";
    let cases: &[(String, &str, Cause, &str)] = &[
        (
            compute(
                "call void @llvm.amdgcn.exp.i32(i32 32, i32 1, i32 0, i32 0, i32 0, i32 0, i1 false, i1 false)",
            ),
            "gfx1100",
            Unsupported,
            "no parameter exports",
        ),
        (
            store(
                "half",
                "call half @llvm.amdgcn.image.load.1d(i32 1, i32 %lane, <8 x i32> zeroinitializer, i32 0, i32 0)",
            ),
            "gfx700",
            Unsupported,
            "image.load.1d.f16",
        ),
        (
            compute(
                "call void @llvm.amdgcn.raw.buffer.store(<3 x i32> zeroinitializer, <4 x i32> zeroinitializer, i32 0, i32 0, i32 0)",
            ),
            "gfx600",
            Unsupported,
            "buffer.store.v3i32",
        ),
        (
            store(
                "float",
                "call float @llvm.amdgcn.interp.inreg.p2(float 0.5, float 0.5, float 0.5)",
            ),
            "gfx1030",
            Unsupported,
            "no instruction for `llvm.amdgcn.interp.inreg.p2`",
        ),
        (
            store(
                "float",
                "call float @llvm.amdgcn.fdot2(<2 x half> splat (half 1.0), <2 x half> zeroinitializer, float 0.5, i1 false)",
            ),
            "gfx600",
            Unsupported,
            "no instruction for `llvm.amdgcn.fdot2`",
        ),
        (
            store(
                "float",
                "call float @llvm.amdgcn.image.atomic.fmax.1d(float 0.5, i32 %lane, <8 x i32> zeroinitializer, i32 0, i32 0)",
            ),
            "gfx900",
            Unsupported,
            "image.atomic.fmax",
        ),
        (
            store("i32", "call i32 @llvm.amdgcn.workgroup.id.x()"),
            "gfx1100",
            Unsupported,
            "has no `llvm.amdgcn.workgroup.id.x`",
        ),
        (
            store("i32", "call i32 @llvm.amdgcn.workitem.id.x()"),
            "gfx1201",
            Unsupported,
            "has no `llvm.amdgcn.workitem.id.x`",
        ),
        (
            lds.to_owned() + &store("i32", "load i32, ptr addrspace(3) @l"),
            "gfx1030",
            Unsupported,
            "`l` does not fit in the 65536 bytes",
        ),
        (
            lds.to_owned()
                + &store("i32", "load i32, ptr addrspacecast (ptr addrspace(3) @l to ptr)"),
            "gfx803",
            Unsupported,
            "cannot reach LDS",
        ),
        (
            compute(
                "%a = alloca i32, addrspace(5)\n%p = addrspacecast ptr addrspace(5) %a to ptr\nstore ptr %p, ptr addrspace(1) %out",
            ),
            "gfx1030",
            Unsupported,
            "cannot reach private memory",
        ),
        (
            with_high_half(
                "@t = addrspace(4) constant [9 x i32] zeroinitializer\n".to_owned()
                    + &compute(
                        "%p = getelementptr i32, ptr addrspace(6) addrspacecast (ptr addrspace(4) @t to ptr addrspace(6)), i32 %lane\n%v = load volatile i32, ptr addrspace(6) %p",
                    ),
            ),
            "gfx900",
            Unsupported,
            "the address of `t`",
        ),
        (shader(0), "", Invalid, "names no GPU"),
        (shader(0), "gfx10-3-generic", Invalid, "generic GPU"),
        (shader(0), "gfx1099", Invalid, "unknown GPU"),
        (String::new(), "gfx1030", Invalid, "no entry point"),
        (
            format!("target triple = \"x86_64-linux\"\n{}", shader(0)),
            "gfx1030",
            Unsupported,
            "x86_64-linux",
        ),
        (
            format!("target triple = \"amdgcn-amd-amdhsa\"\n{}", shader(0)),
            "gfx1030",
            Unsupported,
            "only amdgpu_kernel",
        ),
        (
            with_attributes("\"target-cpu\"=\"gfx1100\""),
            "gfx1030",
            Invalid,
            "built for \"gfx1100\"",
        ),
        (
            with_attributes("\"target-features\"=\"+gfx11-insts\""),
            "gfx1030",
            Unsupported,
            "cannot run with `+gfx11-insts`",
        ),
        (
            with_attributes("\"target-features\"=\"+made-up\""),
            "gfx1030",
            Unsupported,
            "no feature `made-up`",
        ),
        (
            with_attributes("\"target-features\"=\"+wavefrontsize32\""),
            "gfx900",
            Unsupported,
            "no wave32",
        ),
        (
            with_attributes("\"amdgpu-32bit-address-high-bits\"=\"ffff\""),
            "gfx1030",
            Invalid,
            "not a 32-bit number",
        ),
        (
            store("i32", "call i32 @llvm.amdgcn.made.up()"),
            "gfx1030",
            Unsupported,
            "`llvm.amdgcn.made.up`",
        ),
        (
            store("i32", "call i32 @llvm.SI.tid()") + "declare i32 @llvm.SI.tid()",
            "gfx1030",
            Unsupported,
            "too old for LLVM 22",
        ),
        (compute("%p = getelementptr i32* null, i32 1"), "gfx1030", Invalid, "too old for LLVM 22"),
        (shader(0) + "!0 = metadata !{i32 1}", "gfx1030", Invalid, "too old for LLVM 22"),
        (
            store("float", "call float @llvm.amdgcn.interp.p1(float 0.5, i32 0, i32 0, i32 0)"),
            "gfx1100",
            Unsupported,
            "no instruction",
        ),
        (
            store("i32", "call i32 @llvm.amdgcn.udot4(i32 %lane, i32 %lane, i32 0, i1 false)"),
            "gfx900",
            Unsupported,
            "udot4",
        ),
        (store("i32", "load i32, ptr null"), "gfx600", Unsupported, "no flat instructions"),
        (
            store("i32", "atomicrmw add ptr addrspace(2) null, i32 1 monotonic"),
            "gfx1201",
            Unsupported,
            "no GDS",
        ),
        (
            compute("call amdgpu_gfx void @f()") + "declare amdgpu_gfx void @f()",
            "gfx1030",
            Unsupported,
            "no known bound",
        ),
        (
            compute(
                "%a = alloca i32, i32 %lane, addrspace(5)\nstore volatile i32 0, ptr addrspace(5) %a",
            ),
            "gfx1030",
            Unsupported,
            "no known bound",
        ),
        (with_assembly("v_made_up v0"), "gfx1030", Invalid, "invalid instruction"),
        (with_table(100 << 20), "gfx1030", TooLarge, "the limit is 67108864"),
        (store("i32", "load i32, ptr addrspace(6) null"), "gfx1030", Invalid, "high half"),
        (
            store(
                "ptr",
                "addrspacecast ptr addrspace(6) inttoptr (i32 4 to ptr addrspace(6)) to ptr",
            ),
            "gfx1030",
            Invalid,
            "high half",
        ),
        (
            compute(
                "store ptr addrspacecast (ptr addrspace(6) inttoptr (i32 4 to ptr addrspace(6)) to ptr), ptr addrspace(1) %out",
            ),
            "gfx1030",
            Invalid,
            "high half",
        ),
        (
            table.to_owned()
                + &compute("store ptr addrspace(6) @t, ptr addrspace(1) %out")
                    .replace(") {", ") \"amdgpu-32bit-address-high-bits\"=\"1\" {"),
            "gfx1030",
            Unsupported,
            "the address of `t`",
        ),
    ];
    let server = Server::start();
    let client = server.client();
    for (source, gpu, cause, says) in cases {
        assert_says(&error(&client, source.clone(), gpu), *cause, says);
    }
}

#[test]
fn damaged_input_gets_a_clear_error_with_its_place() {
    let server = Server::start();
    let client = server.client();
    let mistyped = error(&client, compute("  %x = frobnicate i32 1"), "gfx1030");
    assert_eq!(mistyped.position, Some(Position { line: 2, column: 8 }));
    assert_says(
        &error(&client, b"\x89PNG\r\n\x1a\n\0\0".to_vec(), "gfx1030"),
        Invalid,
        "neither LLVM bitcode nor IR text",
    );
    let whole = bitcode(&shader(0));
    for size in [4, 16, 101, whole.len() / 2] {
        assert_says(&error(&client, &whole[..size], "gfx1030"), Invalid, "invalid bitcode");
    }
}

#[test]
fn the_request_cannot_contradict_the_ir() {
    let server = Server::start();
    let source = with_attributes("\"target-features\"=\"+wavefrontsize64,+cumode\"");
    let gpu = || "gfx1030".to_owned();
    for (options, says) in [
        (Options { gpu: gpu(), wave_size: 32, ..Options::default() }, "both wave64 and wave32"),
        (
            Options { gpu: gpu(), features: vec!["-cumode".into()], ..Options::default() },
            "disagree on `cumode`",
        ),
    ] {
        let request = CompileRequest { options: Some(options), ..request(source.clone(), "") };
        assert_says(&server.client().compile(request).unwrap_err(), Invalid, says);
    }
}

#[test]
fn text_as_people_save_it_gives_the_same_code_as_bitcode() {
    let server = Server::start();
    let (client, text) = (server.client(), format!("; caf\u{e9}\n{}", with_table(64)));
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = text.chars().map(|c| c as u8).collect();
    let clean = code(&client, request(bitcode(&text), "gfx1030"));
    let variants: [Vec<u8>; 5] = [
        text.clone().into(),
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{text}").into(),
        utf16,
        latin1,
    ];
    for variant in variants {
        assert_eq!(code(&client, request(variant, "gfx1030")), clean);
    }
}

#[test]
fn a_batch_whose_layouts_are_too_much_for_one_request_is_split() {
    let server = Server::start();
    let values = (0..40_000).map(|name| (name.to_string(), 0)).collect();
    let layout = Some(Layout { values, ..Layout::default() });
    let query = query_for(&CompileRequest { layout, ..request(shader(0), "gfx1030") });
    assert_eq!(server.client().lookup(&vec![query; 4]).unwrap(), vec![Ok(None); 4]);
}
