//! The C library as `make install` leaves it, used by C programs.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Signal, WaitOptions, waitpid};
use wavesmith_client::v1::{self, relocation::Target};

use crate::support::{self, Server, TOKEN, eventually, request};
use crate::{LARGE, in_checkout, large_shader, output_of};

const PATIENT_MS: &str = "60000";

/// The installed library, with the programs built against it. It is made again when out of date.
static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c-library");
    std::fs::create_dir_all(&prefix).unwrap();
    // Each test may be a process of its own.
    let lock = std::fs::File::create(prefix.join("lock")).unwrap();
    lock.lock().unwrap();
    let mut make = Command::new("make");
    make.arg("-f").arg(in_checkout("service/tests/drivers/programs.mk")).current_dir(&prefix);
    make.env("ROOT", in_checkout(""))
        .env("BUILT", std::env::current_exe().unwrap().parent().unwrap());
    output_of(&mut make);
    prefix
});

fn host(scenario: &str, server: &str, timeout_ms: &str) -> Command {
    let mut command = Command::new(PREFIX.join("host"));
    command.args([scenario, server, timeout_ms]);
    command
}

/// A host that compiles a shader whenever it is told to.
struct Follower(Child);

impl Follower {
    fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// The status and the message.
    fn compile(&mut self) -> String {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        let line = BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next();
        line.expect("the host died").unwrap().trim_end().to_owned()
    }

    fn finish(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

#[test]
fn the_example_runs_with_the_shared_and_the_static_library() {
    let server = Server::start();
    for (program, address, origin) in
        [("example-shared", &server.tcp, "miss"), ("example-static", &server.unix, "memory")]
    {
        let printed =
            output_of(Command::new(PREFIX.join(program)).env("WAVESMITH_SERVER", address));
        let expected = format!("main ({origin}): starts at 0x800000100, wave32");
        assert!(printed.starts_with(&expected), "{printed}");
    }
}

#[test]
fn the_guide_shows_the_example_as_it_is() {
    let read = |path| std::fs::read_to_string(in_checkout(path)).unwrap();
    assert!(read("docs/drivers.md").contains(&read("client/c/examples/compile.c")));
}

#[test]
fn it_exports_only_its_own_functions_and_needs_only_the_c_runtime() {
    let tool = |name, flags: &[&str], file| {
        output_of(Command::new(name).args(flags).arg(PREFIX.join("lib").join(file)))
    };
    let functions = "wavesmith_client_create\nwavesmith_client_destroy\nwavesmith_code_free\n\
                     wavesmith_code_load\nwavesmith_compile\nwavesmith_version\n";
    assert_eq!(tool("nm", &["-j", "--defined-only", "-D"], "libwavesmith.so"), functions);
    assert_eq!(tool("nm", &["-j", "--defined-only", "-g"], "libwavesmith.a"), functions);
    let dynamic = tool("readelf", &["-d"], "libwavesmith.so");
    let needed: Vec<_> = dynamic.lines().filter(|line| line.contains("NEEDED")).collect();
    let allowed = ["[libc.so", "[libm.so", "[libgcc_s.so", "[ld-linux"];
    assert!(!needed.is_empty());
    assert!(needed.iter().all(|line| allowed.iter().any(|name| line.contains(name))), "{dynamic}");
}

/// Checks what `host.c` prints against the same request through the Rust client, whose reply is a
/// hit only if C's request was the same in every field.
fn describe(source: &str) -> v1::CodeObject {
    let server = Server::start();
    let printed = support::run(&mut host("describe", &server.unix, PATIENT_MS), source.as_bytes());

    let mut request = request(source.to_owned(), "navi21");
    let options = request.options.as_mut().unwrap();
    (options.wave_size, options.listing) = (64, source.len() < 1 << 20);
    options.features = vec!["+cumode".into(), "-promote-alloca".into()];
    let kind = v1::DescriptorKind::CombinedImageSampler.into();
    let binding = v1::Binding {
        binding: 2,
        kind,
        count: 3,
        offset: 128,
        stride: 96,
        sampler_offset: 48,
        partially_bound: true,
    };
    request.layout = Some(v1::Layout {
        sets: vec![v1::DescriptorSet { set: 1, bindings: vec![binding] }],
        push_constants: Some(v1::PushConstants { offset: 16, size: 32 }),
        address32_hi: Some(0xffff_8000),
        values: [("mine".into(), 77)].into(),
    });
    let reply = server.client().compile(request).unwrap();
    assert_ne!(reply.origin(), v1::Origin::Miss);

    let code = reply.code.unwrap();
    let image = code.load(1 << 40, &|relocation| {
        let Some(Target::Lds(block)) = relocation.target else { return None };
        Some(0x1000 + relocation.symbol.len() as u64 * 256 + block.size + block.alignment)
    });
    let image = &image.unwrap()[..code.image_size as usize];
    let mut expected = format!("miss llvm {}\n", code.image_alignment);
    for bytes in [&reply.key, &code.elf, code.listing.as_bytes(), image] {
        let hash = bytes.iter().fold(0u32, |hash, &b| hash.wrapping_mul(31).wrapping_add(b.into()));
        writeln!(expected, "{}:{hash}", bytes.len()).unwrap();
    }
    for s in &code.stages {
        #[rustfmt::skip]
        let numbers = [
            s.code_size, s.instructions, s.wave_size, s.vgprs, s.sgprs, s.spilled_vgprs,
            s.spilled_sgprs, s.lds_size, s.scratch_size, s.waves_per_simd, s.rsrc1, s.rsrc2, s.rsrc3,
        ];
        let v1::Kernel { descriptor_offset, code_properties, kernarg_size } =
            s.kernel.unwrap_or_default();
        expected += &format!("{} {} {} {numbers:?} ", s.entry_point, s.entry_offset, s.kind);
        expected += &format!("{descriptor_offset} {code_properties} {kernarg_size}");
        expected.extend(s.registers.iter().map(|r| format!(" {}={}", r.address, r.value)));
        expected += "\n";
    }
    assert_eq!(String::from_utf8(printed).unwrap(), expected);
    code
}

#[test]
fn every_field_crosses_the_header_intact() {
    let names = ["doff_1_2_s", "dstride_1_2", "pushconst", "pushconst_size", "mine"];
    let reads = names.map(|name| {
        format!(
            "%{name} = call i32 @llvm.amdgcn.reloc.constant(metadata !{{!\"{name}\"}})\n\
             store volatile i32 %{name}, ptr addrspace(3) @ring\n"
        )
    });
    let code = describe(&format!(
        "@ring = external addrspace(3) global [9 x i32], align 16\n\
         define amdgpu_gs void @geometry() {{\n{}ret void\n}}\n\
         define amdgpu_kernel void @kernel(ptr addrspace(1) %out) {{\n\
         store i32 1, ptr addrspace(1) %out\nret void\n}}\n",
        reads.concat()
    ));
    assert_eq!((code.stages.len(), code.reads.len()), (2, names.len()));
    assert!(!code.relocations.is_empty());
}

#[test]
fn what_only_spirv_has_crosses_the_header_intact() {
    let (server, source) =
        (Server::start(), std::fs::read(support::example("tonemap.spv")).unwrap());
    let printed = support::run(&mut host("spirv", &server.unix, PATIENT_MS), &source);
    let code = server.client().compile(request(source, "navi21")).unwrap().code.unwrap();
    let (user_data, sets) = (&code.stages[0].user_data, code.layout.unwrap().sets);
    assert!(!user_data.is_empty() && !sets.is_empty());
    let mut expected: String =
        user_data.iter().map(|d| format!("{} {}\n", d.kind, d.index)).collect();
    for (set, b) in sets.iter().flat_map(|set| set.bindings.iter().map(move |b| (set.set, b))) {
        let numbers =
            [set, b.binding, b.kind as u32, b.count, b.offset, b.stride, b.sampler_offset];
        writeln!(expected, "{numbers:?}").unwrap();
    }
    assert_eq!(String::from_utf8(printed).unwrap(), expected);
}

/// The library passes these numbers through, so the header must have each of the API's.
#[test]
fn the_headers_enums_are_those_of_the_api() {
    let read = |path: &str| std::fs::read_to_string(in_checkout(path)).unwrap();
    let header = read("client/c/include/wavesmith.h").replace([',', '\n'], " ");
    for (file, in_api, in_header) in [
        ("error", "CAUSE_", ""),
        ("layout", "DESCRIPTOR_KIND_", ""),
        ("code_object", "ABI_", "ABI_"),
        ("code_object", "STAGE_KIND_", "STAGE_"),
        ("code_object", "USER_DATA_KIND_", "USER_"),
    ] {
        let api = read(&format!("proto/wavesmith/v1/{file}.proto"));
        let values =
            api.lines().filter_map(|line| line.trim().strip_prefix(in_api)?.strip_suffix(';'));
        let values: Vec<_> = values.collect();
        assert!(values.len() > 1 && values[0] == "UNSPECIFIED = 0", "{in_api}");
        for value in &values[1..] {
            assert!(header.contains(&format!(" WAVESMITH_{in_header}{value} ")), "{in_api}{value}");
        }
    }
}

#[test]
fn messages_of_16_mib_pass_each_way() {
    assert!(describe(&large_shader()).elf.len() > LARGE);
}

#[test]
fn each_misuse_gets_a_clear_error() {
    output_of(&mut host("misuse", &Server::start().unix, PATIENT_MS));
}

#[test]
fn one_client_serves_many_threads_and_forked_children() {
    output_of(&mut host("fork", &Server::start().unix, PATIENT_MS));
}

#[test]
fn a_token_is_sent_and_its_lack_is_named() {
    let server = Server::guarded();
    let outcome = |command: &mut Command| String::from_utf8(support::run(command, b"\n")).unwrap();
    let follow = || host("follow", &server.tcp, PATIENT_MS);
    assert!(outcome(&mut follow()).starts_with("7 "));
    assert_eq!(outcome(follow().arg(TOKEN)), "0 \n");
    assert_eq!(outcome(follow().env("WAVESMITH_TOKEN", TOKEN)), "0 \n");
}

#[test]
fn a_frozen_service_costs_one_timeout_and_is_used_again_once_it_thaws() {
    let server = Server::start();
    let mut host = Follower::start(&mut host("follow", &server.unix, "1000"));
    eventually("the first compile", || host.compile() == "0");
    server.signal(Signal::STOP);
    waitpid(Some(server.pid()), WaitOptions::UNTRACED).unwrap();
    assert!(host.compile().starts_with("4 no answer"));
    for _ in 0..100 {
        let outcome = host.compile();
        assert!(outcome.starts_with("5 "), "{outcome}");
    }
    server.signal(Signal::CONT);
    eventually("the pause to end", || host.compile() == "0");
    host.finish();
}

#[test]
fn a_restart_between_calls_goes_unnoticed() {
    let server = Server::start();
    let mut host = Follower::start(&mut host("follow", &server.unix, PATIENT_MS));
    assert_eq!(host.compile(), "0");
    let folder = server.folder.clone();
    drop(server);
    let _server = Server::in_folder(folder, "socket");
    assert_eq!(host.compile(), "0");
    host.finish();
}

#[test]
fn writing_to_a_peer_that_has_stopped_reading_raises_no_sigpipe() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    std::thread::spawn(move || {
        let mut kept_open = Vec::new();
        for mut stream in listener.incoming().map_while(Result::ok) {
            let _ = stream.read(&mut [0]);
            stream.shutdown(Shutdown::Read).unwrap();
            // An empty SETTINGS frame, which the client must acknowledge.
            let _ = stream.write_all(&[0, 0, 0, 4, 0, 0, 0, 0, 0]);
            kept_open.push(stream);
        }
    });
    let address = format!("unix:{}", path.display());
    let mut host = Follower::start(&mut host("follow", &address, PATIENT_MS));
    assert!(host.compile().starts_with("5 "));
    host.finish();
}
