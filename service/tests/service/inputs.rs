//! Shaders that misbehave, and short ways to compile and read code.

use std::process::Command;

use wavesmith_client::v1::{CodeObject, CompileRequest};
use wavesmith_client::{Error, blocking::Client};

use crate::support::{request, run};

/// A compute shader with `body` before its end.
pub fn compute(body: &str) -> String {
    format!(
        "define amdgpu_cs void @main(ptr addrspace(1) inreg %out, i32 %lane) {{\n{body}\nret void\n}}\n"
    )
}

pub fn with_assembly(text: &str) -> String {
    compute(&format!("call void asm sideeffect \"{text}\", \"\"()"))
}

/// Keeps LLVM's assembler going round `thousands` thousand empty loops.
pub fn slow(thousands: u32) -> String {
    with_assembly(&format!(".rept {thousands}\\0A.rept 1000\\0A.rept 0\\0A.endr\\0A.endr\\0A.endr"))
}

pub fn endless() -> String {
    slow(100_000)
}

/// Overflows the stack of LLVM's parser.
pub fn crashing() -> String {
    format!("@deep = global {}", "[1 x ".repeat(400_000))
}

/// With a table of `bytes` in it.
pub fn with_table(bytes: usize) -> String {
    let read = "%at = getelementptr i8, ptr addrspace(4) @table, i32 %lane\n\
        %byte = load volatile i8, ptr addrspace(4) %at\nstore i8 %byte, ptr addrspace(1) %out";
    format!("@table = addrspace(4) constant [{bytes} x i8] zeroinitializer\n{}", compute(read))
}

pub fn bitcode(text: &str) -> Vec<u8> {
    run(&mut Command::new("llvm-as-22"), text.as_bytes())
}

pub fn code(client: &Client, request: CompileRequest) -> CodeObject {
    client.compile(request).unwrap().code.unwrap()
}

pub fn error(client: &Client, source: impl Into<Vec<u8>>, gpu: &str) -> Error {
    client.compile(request(source.into(), gpu)).map(|reply| reply.code.unwrap().stages).unwrap_err()
}

/// The output of one of LLVM's tools on an ELF file.
pub fn tool(program: &str, arguments: &[&str], elf: &[u8]) -> String {
    String::from_utf8_lossy(&run(Command::new(program).args(arguments).arg("-"), elf)).into_owned()
}

/// Without addresses, encodings and padding.
pub fn instructions(elf: &[u8], gpu: &str) -> Vec<String> {
    let text = tool("llvm-objdump-22", &["-d", "-z", &format!("--mcpu={gpu}")], elf);
    let lines = text.lines().filter(|line| line.starts_with('\t'));
    let lines = lines.map(|line| line.split("//").next().unwrap().trim().to_owned());
    lines.filter(|line| line != "s_code_end").collect()
}

#[track_caller]
pub fn assert_says(error: &Error, cause: wavesmith_client::Cause, says: &str) {
    assert!(
        error.cause == cause && error.message.contains(says),
        "wanted {cause:?} {says:?}, got {error:?}"
    );
}
