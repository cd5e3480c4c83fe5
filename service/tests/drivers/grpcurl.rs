//! A client that knows the API only by reflection.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{self, Server, request};
use crate::{LARGE, large_shader, output_of};

#[test]
fn grpcurl_finds_the_service_and_passes_16_mib_each_way() {
    let server = Server::start();
    let grpcurl = |arguments: &[&str]| {
        let mut command = Command::new("grpcurl");
        command.args(["-plaintext", "-max-msg-sz", "67108864"]).args(arguments);
        command
    };
    assert!(
        output_of(&mut grpcurl(&[&server.tcp, "list"])).contains("wavesmith.v1.CompileService")
    );

    let source = large_shader();
    let body = json!({ "source": BASE64_STANDARD.encode(&source), "options": { "gpu": "navi21" } });
    let mut call = grpcurl(&["-d", "@", &server.tcp, "wavesmith.v1.CompileService/Compile"]);
    let reply = support::run(&mut call, body.to_string().as_bytes());
    let reply: Value = serde_json::from_slice(&reply).unwrap();
    let elf = BASE64_STANDARD.decode(reply["code"]["elf"].as_str().unwrap()).unwrap();
    assert!(elf.len() > LARGE);
    assert!(elf == server.client().compile(request(source, "navi21")).unwrap().code.unwrap().elf);
}
