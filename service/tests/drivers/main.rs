//! The clients that drivers and scripts use, each against a live server.

mod c_library;
mod grpcurl;
mod python;
mod run;
#[path = "../support/mod.rs"]
mod support;

use support::{in_checkout, output_of};

const LARGE: usize = 16 << 20;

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
