//! The clients that drivers and scripts use, each against a live server.

mod c_library;
mod grpcurl;
mod python;
mod radv;
mod relay;
mod run;
#[path = "../support/mod.rs"]
mod support;

use support::{Server, in_checkout, output_of};

const LARGE: usize = 16 << 20;
const TOKEN: &str = "a-token-that-only-these-tests-know";

/// Both its text and its code object are longer than [`LARGE`].
fn large_shader() -> String {
    format!(
        "; {}\n@table = internal addrspace(4) constant {{ i32, [{LARGE} x i8] }} \
         {{ i32 1, [{LARGE} x i8] zeroinitializer }}\n\
         define amdgpu_cs void @main(ptr addrspace(1) inreg %out, i32 %index) {{\n  \
         %place = getelementptr i32, ptr addrspace(4) @table, i32 %index\n  \
         %value = load volatile i32, ptr addrspace(4) %place\n  \
         store i32 %value, ptr addrspace(1) %out\n  ret void\n}}\n",
        "x".repeat(LARGE)
    )
}

/// A server that serves only those who show [`TOKEN`].
fn guarded_server() -> Server {
    let folder = tempfile::tempdir().unwrap();
    let config = "[[clients]]\ntoken_file = 'token'\nrights = ['lookup', 'compile']";
    std::fs::write(folder.path().join("config.toml"), config).unwrap();
    std::fs::write(folder.path().join("token"), TOKEN).unwrap();
    Server::in_folder(folder.into(), "socket")
}
