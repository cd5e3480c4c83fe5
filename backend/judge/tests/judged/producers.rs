//! SPIR-V as other shader compilers and optimisers write it, and the ELF as another reader sees it.

use std::path::Path;

use wavesmith_core::WaveSize;
use wavesmith_core::pipeline::ShaderStage::{Compute, Fragment, Vertex};
use wavesmith_core::pipeline::{Shader, ShaderStage};

use crate::case::{Case, GPUS, assemble, compile, compute, fragment, glslang, tool};

const HLSL: &str = include_str!("shaders.hlsl");
const ENTRY_POINTS: [(ShaderStage, &str); 3] =
    [(Compute, "simulate"), (Vertex, "place"), (Fragment, "shade")];

/// `build` gives a module that has the entry point.
fn check_stages(build: impl Fn(ShaderStage, &str) -> Vec<u8>) {
    let [compute, vertex, fragment] = ENTRY_POINTS.map(|(stage, name)| Shader {
        stage: Some(stage),
        code: build(stage, name),
        entry_point: name.into(),
        ..Shader::default()
    });
    for case in [Case::new([compute]), Case::new([vertex, fragment])] {
        case.within(1e-3).set(|case| (case.style.levels, case.style.vertices) = (1, 12)).agrees();
    }
}

#[test]
fn hlsl_through_glslang() {
    check_stages(|stage, name| {
        glslang(stage, &format!("-D -e {name} --target-env vulkan1.1"), HLSL).code
    });
}

#[test]
#[ignore = "needs naga's command line"]
fn wgsl_through_naga() {
    let wgsl = include_bytes!("shaders.wgsl");
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.wgsl"), wgsl).unwrap();
    let mut naga = std::process::Command::new("naga");
    assert!(naga.args(["in.wgsl", "out.spv"]).current_dir(&folder).status().unwrap().success());
    check_stages(|_, _| std::fs::read(folder.path().join("out.spv")).unwrap());
}

#[test]
#[ignore = "needs WAVESMITH_SLANGC"]
fn hlsl_through_slang() {
    let slangc = std::env::var("WAVESMITH_SLANGC").unwrap();
    assert!(Path::new(&slangc).is_absolute());
    check_stages(|_, name| {
        let arguments = format!("-target spirv -fvk-use-entrypoint-name -entry {name} -o out --");
        tool(&slangc, &arguments, "in.slang", HLSL.as_bytes()).1
    });
}

#[test]
fn every_version_of_spirv() {
    let text = "#version 450
        layout(local_size_x = 64) in; struct Item { vec4 v; uint list[4]; };
        layout(binding = 0) buffer B { Item items[128]; };
        void main() { Item item = items[gl_GlobalInvocationID.x]; item.list[item.list[0] & 3] = 7;
            item.v = item.v.x < 0 ? item.v.wzyx : -item.v; items[gl_GlobalInvocationID.x] = item; }";
    for minor in 0..=6 {
        Case::new([glslang(
            Compute,
            &format!("--target-env vulkan1.3 --target-env spirv1.{minor} -g"),
            text,
        )])
        .agrees();
    }
}

/// The optimiser turns variables into phis, and early returns into breaks.
#[test]
fn optimised_spirv() {
    let declarations = "uint search(uint x) { for (uint i = 0; i < 8; i++) { if ((x >> i & 3) == 3) return i; } return 99; }";
    let body = "uint a = u.x, b = u.y; bool flag = false; vec3 v = f.xyz;
        for (uint i = 0; i < u.z % 6; i++) {
            uint t = a; a = b; b = t; v = v.yzx;
            switch (search(u.w >> i)) { case 0: flag = !flag; case 1: a++; break; case 2: continue; case 99: return; }
            v.x += 1;
        }
        put(a); put(b); put(flag); put(v);";
    let case = compute(declarations, body).set(|case| {
        let code = &mut case.pipeline.shaders[0].code;
        *code = tool("spirv-opt", "-O -o out", "in.spv", code).1;
    });
    case.agrees();
}

#[test]
fn instructions_that_glslang_never_writes() {
    Case::new([assemble(Compute, include_str!("rare.spvasm"))]).agrees();
}

#[test]
fn llvm_reads_the_metadata() {
    let cases =
        [(compute("", "put(u);"), &[".cs"][..]), (fragment(1, "", "o[0] = v;"), &[".gs", ".ps"])];
    for ((case, stages), gpu) in cases.iter().flat_map(|case| GPUS.map(|gpu| (case, gpu))) {
        let code = compile(&case.pipeline, gpu, WaveSize::Wave64).unwrap();
        let (notes, _) = tool("llvm-readelf-22", "--notes", "in.elf", &code.elf);
        let notes = notes.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(notes.contains("amdpal.pipelines") && !notes.contains("warning"), "{notes}");
        assert!(stages.iter().all(|stage| notes.contains(&format!("{stage}:"))), "{notes}");
        // The note numbers registers by dwords. gfx12's stages share one, of which it holds the union.
        for &(address, value) in code.stages.iter().flat_map(|stage| &stage.registers) {
            let entry = format!(" {}: {value} ", address / 4);
            assert!(address == 0xb0c4 || notes.contains(&entry), "{gpu} lacks{entry}in {notes}");
        }
    }
}
