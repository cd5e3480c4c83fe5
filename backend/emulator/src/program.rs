//! Reads LLVM's text into decoded instructions with addresses.

use std::collections::HashMap;

use crate::isa::{self, Action};
use crate::syntax::{Site, Statement};
use crate::{Error, Target};

/// Assembly text does not show sizes. With this one, the addends that LLVM gives the `@rel32` pair after
/// `s_getpc_b64` (4 and 12) still lead to the symbol.
const ASSUMED_SIZE: u64 = 8;

pub(crate) struct Instruction {
    pub address: u64,
    pub end: u64,
    pub text: String,
    /// How many registers of each file must be allocated for those that it names to exist.
    pub sgprs: usize,
    pub vgprs: usize,
    pub action: Action,
}

/// Decoded code at its load address. Decoding is eager: an unknown instruction fails even if it never runs.
pub struct Program {
    pub(crate) target: Target,
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) uses_vcc: bool,
}

impl Program {
    /// Reads the output of `llvm-objdump -d`, whose addresses count from `text_address`.
    pub fn from_disassembly(
        target: Target,
        text: &str,
        text_address: u64,
    ) -> Result<Program, Error> {
        let mut program = Program { target, instructions: Vec::new(), uses_vcc: false };
        let symbols = HashMap::new();
        for (code, comment) in text.lines().filter_map(|line| line.split_once("//")) {
            let code = code.trim();
            if code == "s_code_end" {
                continue;
            }
            let (offset, size) = read_position(comment).ok_or_else(|| Error::Decode {
                instruction: code.into(),
                reason: "it has no address".into(),
            })?;
            let address = text_address + offset;
            program
                .push(code, &Site { target, address, end: address + size, symbols: &symbols })?;
        }
        Ok(program)
    }

    /// Reads the compiler's assembly output, for GPUs that LLVM cannot disassemble.
    ///
    /// The first instruction is at `entry`. `symbols` gives the address or value of each name in an operand.
    pub fn from_assembly(
        target: Target,
        text: &str,
        entry: u64,
        symbols: &HashMap<String, u64>,
    ) -> Result<Program, Error> {
        let mut symbols = symbols.clone();
        let mut placed = Vec::new();
        for line in code_lines(text) {
            let address = entry + ASSUMED_SIZE * placed.len() as u64;
            match line.strip_suffix(':') {
                Some(label) => drop(symbols.entry(label.into()).or_insert(address)),
                None => placed.push((line, address)),
            }
        }
        let mut program = Program { target, instructions: Vec::new(), uses_vcc: false };
        for (code, address) in placed {
            program.push(
                code,
                &Site { target, address, end: address + ASSUMED_SIZE, symbols: &symbols },
            )?;
        }
        Ok(program)
    }

    /// The text of each instruction, in order.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.instructions.iter().map(|instruction| instruction.text.as_str())
    }

    fn push(&mut self, text: &str, site: &Site) -> Result<(), Error> {
        let failure = |reason| Error::Decode { instruction: text.into(), reason };
        if site.address < self.end() {
            return Err(failure("its address is out of order".into()));
        }
        let halves: Result<Vec<_>, _> =
            text.split(" :: ").map(|half| Statement::parse(half, site)).collect();
        let statements = halves.map_err(failure)?;
        let (sgprs, vgprs) = statements
            .iter()
            .map(Statement::registers_needed)
            .fold((0, 0), |(sgprs, vgprs), needed| (needed.0.max(sgprs), needed.1.max(vgprs)));
        let action = isa::decode(statements, site).map_err(failure)?;
        self.uses_vcc |= text.contains("vcc");
        let text = text.into();
        self.instructions.push(Instruction {
            address: site.address,
            end: site.end,
            text,
            sgprs,
            vgprs,
            action,
        });
        Ok(())
    }

    pub(crate) fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    pub(crate) fn end(&self) -> u64 {
        self.instructions.last().map_or(0, |last| last.end)
    }
}

/// Reads the offset and size from a comment such as ` 000000000040: BF85FFF9 <main+0x28>`.
fn read_position(comment: &str) -> Option<(u64, u64)> {
    let (offset, encoding) = comment.split_once(':')?;
    let words = encoding
        .split_whitespace()
        .take_while(|word| u32::from_str_radix(word, 16).is_ok())
        .count();
    Some((u64::from_str_radix(offset.trim(), 16).ok()?, 4 * words as u64))
}

/// The labels and instructions of the text sections, without comments, directives or metadata.
fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    let (mut in_text, mut in_metadata) = (true, false);
    text.lines().map(|line| line.split(';').next().unwrap_or_default().trim()).filter(move |line| {
        let mut words = line.split_whitespace();
        match words.next().unwrap_or_default() {
            ".text" => in_text = true,
            ".data" | ".bss" => in_text = false,
            ".section" => in_text = words.next().is_some_and(|name| name.starts_with(".text")),
            ".amd_kernel_code_t" | ".amdgpu_metadata" | ".amdgpu_pal_metadata" => {
                in_metadata = true
            }
            directive if directive.starts_with(".end_") => in_metadata = false,
            "" => {}
            word => {
                return in_text && !in_metadata && (line.ends_with(':') || !word.starts_with('.'));
            }
        }
        false
    })
}
