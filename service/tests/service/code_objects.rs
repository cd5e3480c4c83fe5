//! Replies for every GPU and ABI, judged by LLVM's own tools and by LLVM 19.

use std::process::Command;

use wavesmith_client::v1::relocation::Target;
use wavesmith_client::v1::{Abi, LdsBlock, RelocationKind, StageKind};

use crate::inputs::*;
use crate::support::{Server, request, run};

const KERNEL: &str = "
@table = addrspace(4) constant [4 x i32] [i32 1, i32 2, i32 3, i32 4]
@shared = internal addrspace(3) global [300 x i32] poison
define amdgpu_kernel void @main(ptr addrspace(1) %out, i32 %index) {
  %array = alloca [100 x i32], addrspace(5)
  %from = getelementptr i32, ptr addrspace(4) @table, i32 %index
  %value = load i32, ptr addrspace(4) %from
  %slot = getelementptr i32, ptr addrspace(5) %array, i32 %index
  store volatile i32 %value, ptr addrspace(5) %slot
  %cell = getelementptr i32, ptr addrspace(3) @shared, i32 %index
  store volatile i32 %value, ptr addrspace(3) %cell
  ret void
}";

fn for_triple(triple: &str, source: &str) -> String {
    format!("target triple = \"{triple}\"\n{source}")
}

#[test]
fn every_listed_gpu_compiles_for_every_abi() {
    let server = Server::start();
    let client = server.client();
    let gpus = client.capabilities().unwrap().gpus;
    let help = Command::new("llc-22").args(["-mtriple=amdgcn", "-mcpu=help"]).output().unwrap();
    let help = String::from_utf8(help.stderr).unwrap();
    let known = help
        .lines()
        .filter(|line| line.ends_with("processor."))
        .filter_map(|l| l.split_whitespace().next());
    let known: Vec<_> =
        known.filter(|name| name.starts_with("gfx") && !name.contains("generic")).collect();
    let mut ours: Vec<_> = gpus.iter().map(|gpu| &*gpu.name).collect();
    ours.sort_unstable();
    assert_eq!(ours, known);

    for gpu in ours {
        for (triple, abi) in [
            ("", Abi::Mesa),
            ("amdgcn--", Abi::Mesa),
            ("amdgcn--amdpal", Abi::Pal),
            ("amdgcn-amd-amdhsa", Abi::Hsa),
        ] {
            let reply = client.compile(request(for_triple(triple, KERNEL), gpu));
            let code =
                reply.unwrap_or_else(|error| panic!("{gpu} {triple}: {error}")).code.unwrap();
            let stage = &code.stages[0];
            assert_eq!((&*code.gpu, code.abi(), stage.kind()), (gpu, abi, StageKind::Kernel));
            assert!(
                stage.lds_size == 1200 && (400..420).contains(&stage.scratch_size),
                "{gpu} {triple}: {stage:?}"
            );
            assert!(
                stage.rsrc1 != 0 && stage.rsrc2 & 1 == 1 && stage.entry_offset.is_multiple_of(256),
                "{gpu} {triple}: {stage:?}"
            );
        }
    }
}

#[test]
fn each_stage_of_a_module_gets_its_own_data() {
    let source = "
define amdgpu_ps float @pixel(float inreg %a, float %b) \"InitialPSInputAddr\"=\"3\" { ret float %b }
define amdgpu_gfx void @helper() noinline { call void asm sideeffect \"s_nop 1\", \"\"() ret void }
define amdgpu_cs void @compute() \"target-features\"=\"+wavefrontsize64\" {
  call amdgpu_gfx void @helper()
  call void asm sideeffect \"s_nop 2\", \"~{v99}\"()
  ret void
}";
    let server = Server::start();
    for triple in ["amdgcn-mesa-mesa3d", "amdgcn--amdpal"] {
        let code = code(&server.client(), request(for_triple(triple, source), "gfx1030"));
        let [pixel, compute] = &code.stages[..] else { panic!("{:?}", code.stages) };
        assert_eq!(
            (pixel.kind(), &*pixel.entry_point, pixel.instructions),
            (StageKind::Ps, "pixel", 0)
        );
        assert!(
            pixel
                .registers
                .iter()
                .any(|register| (register.address, register.value) == (0x286d0, 3))
        );
        // In wave64, RSRC1 counts VGPRs in fours, less one.
        assert_eq!((compute.wave_size, compute.vgprs, compute.rsrc1 & 63), (64, 100, 24));
        assert_eq!(
            code.elf[(compute.entry_offset + u64::from(compute.code_size)) as usize - 4..][..4],
            [0, 0, 0x81, 0xbf]
        );
    }
}

#[test]
fn a_mesa_graphics_stage_has_the_modes_that_llvm_gives_its_pal_twin() {
    let server = Server::start();
    let body = "{\n%a = alloca [300 x i32], addrspace(5)\n%p = getelementptr i32, ptr addrspace(5) %a, i32 %i\n\
        store volatile i32 0, ptr addrspace(5) %p\nret void\n}";
    let modes = [
        "",
        r#""denormal-fp-math"="preserve-sign,ieee" "amdgpu-dx10-clamp"="false""#,
        r#""denormal-fp-math"="ieee,preserve-sign" "denormal-fp-math-f32"="preserve-sign" "amdgpu-ieee"="true""#,
    ];
    for (gpu, modes) in
        ["gfx900", "gfx1030", "gfx1201"].into_iter().flat_map(|gpu| modes.map(|modes| (gpu, modes)))
    {
        for stage in ["ps", "vs", "gs", "hs"] {
            let source = format!(
                "define amdgpu_{stage} void @main(i32 %i) \"target-features\"=\"+cumode\" {modes} {body}"
            );
            let [mesa, pal] = ["amdgcn-mesa-mesa3d", "amdgcn--amdpal"].map(|triple| {
                let stage = code(&server.client(), request(for_triple(triple, &source), gpu))
                    .stages
                    .remove(0);
                (stage.rsrc1 >> 12, stage.rsrc2 & 1)
            });
            assert_eq!(mesa, pal, "{gpu} {stage} {modes}");
        }
    }
}

#[test]
fn every_kind_of_variable_lies_in_the_image_and_helpers_may_use_lds() {
    let source = r#"
@sectioned = addrspace(1) global [400 x i32] zeroinitializer, section ".bss.x"
@common = common addrspace(1) global i32 0
@alias = alias i32, ptr addrspace(1) @sectioned
@shared = internal addrspace(3) global i32 poison
define void @helper() { store volatile i32 1, ptr addrspace(3) @shared ret void }
define amdgpu_kernel void @main() {
  call void @helper()
  store volatile i32 1, ptr addrspace(1) @common
  store volatile i32 2, ptr addrspace(1) @alias
  ret void
}"#;
    let server = Server::start();
    for triple in ["amdgcn-mesa-mesa3d", "amdgcn-amd-amdhsa"] {
        let code = code(&server.client(), request(for_triple(triple, source), "gfx900"));
        assert!(
            code.relocations.iter().all(|each| matches!(each.target, Some(Target::ImageOffset(_))))
        );
        assert!(code.image_size > 1604 && code.stages[0].lds_size == 4, "{triple}");
        assert!(!tool("llvm-readelf-22", &["-S"], &code.elf).contains("NOBITS"));
    }
}

#[test]
fn spills_are_reported() {
    let values: String =
        (0..40).map(|n| format!("%v{n} = load volatile i32, ptr addrspace(1) %out\n")).collect();
    let uses: String =
        (0..40).map(|n| format!("store volatile i32 %v{n}, ptr addrspace(1) %out\n")).collect();
    let source = compute(&(values + &uses)).replace(") {", ") \"amdgpu-num-vgpr\"=\"24\" {");
    let server = Server::start();
    let stage = code(&server.client(), request(source, "gfx900")).stages.remove(0);
    assert!(
        stage.spilled_vgprs >= 16 && stage.scratch_size >= 4 * stage.spilled_vgprs,
        "{stage:?}"
    );
}

#[test]
fn an_hsa_object_is_a_shared_object_with_nothing_left_to_link() {
    let server = Server::start();
    let code = code(&server.client(), request(for_triple("amdgcn-amd-amdhsa", KERNEL), "gfx1100"));
    let report = tool(
        "llvm-readelf-22",
        &["-h", "-l", "-d", "--dyn-syms", "--hash-symbols", "-r", "-n"],
        &code.elf,
    );
    for wanted in [
        "DYN (Shared object",
        "LOAD",
        "DYNAMIC",
        "main.kd",
        "amdhsa.kernels",
        ".kernarg_segment_size: 272",
    ] {
        assert!(report.contains(wanted), "no {wanted} in {report}");
    }
    assert!(code.relocations.is_empty() && !report.contains("R_AMDGPU"), "{report}");

    let (stage, field) = (&code.stages[0], |at: u64| {
        i64::from_le_bytes(code.elf[at as usize..][..8].try_into().unwrap())
    });
    let kernel = stage.kernel.unwrap();
    assert_eq!(
        kernel.descriptor_offset.wrapping_add_signed(field(kernel.descriptor_offset + 16)),
        stage.entry_offset
    );
    assert_eq!(kernel.kernarg_size, 272);
}

#[test]
fn what_depends_on_the_driver_is_listed_and_can_be_applied() {
    let source = "@ring = external addrspace(3) global [0 x i32], align 256\n@outside = external addrspace(4) constant i32\n".to_owned()
        + &with_table(64).replace("ret void", "%v = load i32, ptr addrspace(4) @outside\nstore i32 %v, ptr addrspace(3) @ring\nret void");
    let server = Server::start();
    let code = code(&server.client(), request(source, "gfx1030"));
    let find = |symbol: &str, kind| {
        code.relocations.iter().find(|r| r.symbol == symbol && r.kind() == kind).unwrap()
    };
    let Some(Target::ImageOffset(table)) = find("table", RelocationKind::Abs32Lo).target else {
        panic!()
    };
    assert_eq!(
        find("ring", RelocationKind::Abs32Lo).target,
        Some(Target::Lds(LdsBlock { size: 0, alignment: 256 }))
    );
    assert_eq!(find("outside", RelocationKind::Abs32Hi).target, None);

    assert!(
        code.load(0x1234_0000_0000, &|_| None)
            .unwrap_err()
            .message
            .contains("no address was given")
    );
    let address_of = |r: &wavesmith_client::v1::Relocation| {
        Some(if r.symbol == "ring" { 0x700 } else { 0x5678_9abc_def0 })
    };
    let loaded = instructions(&code.load(0x1234_0000_1000, &address_of).unwrap(), "gfx1030")
        .join("\n")
        + "\n";
    for literal in [0x1234, 0x1000 + table, 0x5678, 0x9abc_def0, 0x700] {
        assert!(loaded.contains(&format!(" {literal:#x}")), "no {literal:#x} in {loaded}");
    }
}

#[test]
fn gds_atomics_are_the_instructions_that_llvm_19_makes() {
    let server = Server::start();
    let operations = [
        "add",
        "sub",
        "and",
        "or",
        "xor",
        "xchg",
        "min",
        "max",
        "umin",
        "umax",
        "uinc_wrap",
        "udec_wrap",
    ];
    let each = operations.map(|name| format!("%{name} = atomicrmw {name} ptr addrspace(2) %p, T %v monotonic\nstore volatile T %{name}, ptr addrspace(1) %out\n"));
    let swap = "%pair = cmpxchg ptr addrspace(2) %p, T 0, T %v monotonic monotonic\n%old = extractvalue {T, i1} %pair, 0\n\
        store volatile T %old, ptr addrspace(1) %out\n%unused = atomicrmw add ptr addrspace(2) %p, T %v monotonic";
    for (gpu, kind) in [
        ("gfx1010", "i32"),
        ("gfx1030", "i32"),
        ("gfx1030", "i64"),
        ("gfx1100", "i32"),
        ("gfx1100", "i64"),
    ] {
        let head = "target triple = \"amdgcn-mesa-mesa3d\"\ndefine amdgpu_gs void @main(ptr addrspace(2) %p, ptr addrspace(1) %out, T %v) \"amdgpu-gds-size\"=\"256\"";
        let source = format!("{head} {{\n{}{swap}\nret void\n}}", each.concat()).replace('T', kind);
        let ours = gds_accesses(&code(&server.client(), request(source.clone(), gpu)).elf, gpu);
        assert_eq!(ours.len(), 14);
        assert_eq!(ours, gds_accesses(&llvm_19(source.as_bytes(), gpu), gpu), "{gpu} {kind}");
    }
}

pub fn llvm_19(source: &[u8], gpu: &str) -> Vec<u8> {
    run(Command::new("llc-19").args([&format!("-mcpu={gpu}"), "-filetype=obj"]), source)
}

/// Each GDS instruction without its registers, after the value that M0 was last given.
pub fn gds_accesses(elf: &[u8], gpu: &str) -> Vec<String> {
    let mut m0 = String::new();
    let describe = |line: String| {
        if let Some((_, value)) = line.split_once(" m0, ") {
            m0 = value.to_owned();
        }
        let words = line.split(' ').filter(|word| !word.starts_with('v'));
        line.ends_with(" gds").then(|| format!("{m0}: {}", words.collect::<Vec<_>>().join(" ")))
    };
    instructions(elf, gpu).into_iter().filter_map(describe).collect()
}
