//! The Debian package, made of this build and unpacked far from the checkout.

use std::process::Command;
use std::sync::Arc;

use wavesmith_client::v1::Backend;

use crate::built;
use crate::support::{Server, in_checkout, output_of, request};

#[test]
fn the_unpacked_package_compiles_and_serves_llvm_ir_and_spirv() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    let (root, mut script) = (folder.path(), Command::new(in_checkout("scripts/package")));
    script.env("BUILT", built()).env("OUT", root).env("DPKG_DEB_COMPRESSOR_TYPE", "none");
    let package = output_of(&mut script).trim().to_owned();
    let needs = output_of(Command::new("dpkg-deb").args(["--field", &package, "Depends"]));
    assert!(needs.contains("libc6 (>=") && !needs.contains("llvm"), "{needs}");
    output_of(Command::new("dpkg-deb").args(["--extract", &package]).arg(root));

    let installed = || {
        let mut command = Command::new(root.join("usr/bin/wavesmith"));
        command.env_clear().env("HOME", root).current_dir(root);
        command
    };
    std::fs::copy(root.join("etc/wavesmith/node.toml"), root.join("config.toml")).unwrap();
    let server = Server::through(installed(), folder.clone(), "socket");
    for (name, backend) in [("scale.ll", Backend::Llvm), ("tonemap.spv", Backend::Native)] {
        let file = root.join("usr/share/doc/wavesmith/examples").join(name);
        output_of(installed().args(["compile", "--gpu=navi31", "--out-dir=."]).arg(&file));
        let compiled = std::fs::read(root.join(name).with_extension("elf")).unwrap();
        let served = server.client().compile(request(std::fs::read(file).unwrap(), "navi31"));
        let served = served.unwrap();
        assert_eq!((served.backend(), served.code.unwrap().elf), (backend, compiled.into()));
    }
    let maps = output_of(installed().args(["run", "--", "/bin/cat", "/proc/self/maps"]));
    assert!(maps.contains("libwavesmith_mesa_shim.so"), "{maps}");
}
