//! Layouts in requests: what they change, and what they leave a hit.

use wavesmith_client::v1::{CompileRequest, Layout, Origin};
use wavesmith_client::{Cause, layout_file};

use crate::inputs::{assert_says, code, instructions, tool};
use crate::support::{Server, example, request};

fn copy_shader(change: impl FnOnce(&mut Layout)) -> CompileRequest {
    let mut layout = layout_file::read(&example("layouts/explicit.json")).unwrap();
    change(&mut layout);
    CompileRequest {
        layout: Some(layout),
        ..request(std::fs::read(example("copy.ll")).unwrap(), "gfx1030")
    }
}

/// The last binding is number 2, which the shader writes to.
fn with_target_at(offset: u32) -> CompileRequest {
    copy_shader(|layout| layout.sets[0].bindings[2].offset = offset)
}

#[test]
fn only_the_values_that_a_shader_reads_are_in_its_key() {
    let server = Server::start();
    let first = server.client().compile(copy_shader(|_| ())).unwrap();
    assert_eq!(first.code.as_ref().unwrap().reads, ["address32_hi", "doff_0_0_b", "doff_0_2_b"]);
    let unused_binding_moved = || copy_shader(|layout| layout.sets[0].bindings[0].offset = 4096);
    let server = server.restart();
    let client = server.client();
    for (reply, origin) in [
        (client.compile(unused_binding_moved()), Origin::Disk),
        (client.upload(unused_binding_moved()), Origin::Memory),
    ] {
        let reply = reply.unwrap();
        assert_eq!(
            (reply.origin(), reply.key, reply.code),
            (origin, first.key.clone(), first.code.clone())
        );
    }
    for (changed, shows) in [
        (with_target_at(0x400), "0x400"),
        (copy_shader(|l| l.address32_hi = Some(0x1234)), "0x1234"),
    ] {
        let reply = client.compile(changed).unwrap();
        assert!(reply.origin() == Origin::Miss && reply.key != first.key);
        assert!(
            instructions(&reply.code.unwrap().elf, "gfx1030")
                .iter()
                .any(|line| line.ends_with(shows))
        );
    }
}

#[test]
fn relocatable_code_compiles_once_for_a_thousand_layouts() {
    let server = Server::start();
    let relocatable = |number: u32| {
        let mut request = with_target_at(0x1000 + 16 * number);
        request.options.as_mut().unwrap().relocatable = true;
        request
    };
    let replies = server.client().compile_batch((0..1000).map(relocatable).collect()).unwrap();
    assert_eq!(server.compiles(), 1.0);
    for number in [0, 1, 999] {
        let code = replies[number].clone().unwrap().code.unwrap();
        let literal = format!(", {:#x}", 0x1000 + 16 * number);
        assert!(instructions(&code.elf, "gfx1030").iter().any(|line| line.ends_with(&literal)));
        assert!(
            code.relocations.is_empty()
                && !tool("llvm-readelf-22", &["-r"], &code.elf).contains("R_AMDGPU")
        );
    }
}

#[test]
fn a_bad_layout_is_refused_even_when_the_shader_is_cached() {
    let server = Server::start();
    let client = server.client();
    client.compile(copy_shader(|_| ())).unwrap();
    for (request, says) in [
        (with_target_at(196), "set 0 binding 0 (bytes 192..208) overlaps binding 2"),
        (with_target_at(210), "set 0 binding 2 is misaligned"),
        (copy_shader(|layout| layout.sets[0].bindings.truncate(2)), "set 0 binding 2 is missing"),
        (copy_shader(|layout| layout.address32_hi = None), "high half"),
    ] {
        assert_says(&client.compile(request.clone()).unwrap_err(), Cause::Invalid, says);
        assert_says(&client.upload(request).unwrap_err(), Cause::Invalid, says);
    }
    assert_eq!(server.compiles(), 1.0);
}

#[test]
fn the_high_half_in_the_request_must_be_the_irs() {
    let server = Server::start();
    let source = std::fs::read(example("cases/const32-uniform-table.ll")).unwrap();
    let with = |address32_hi| CompileRequest {
        layout: Some(Layout { address32_hi, ..Layout::default() }),
        ..request(source.clone(), "gfx1030")
    };
    // Once as a miss and once as a hit.
    for _ in 0..2 {
        let error = server.client().compile(with(Some(0))).unwrap_err();
        assert_says(&error, Cause::Invalid, "0xffff8000 in the IR but 0x0 in the request");
    }
    assert_eq!(code(&server.client(), with(Some(0xffff_8000))), code(&server.client(), with(None)));
}
