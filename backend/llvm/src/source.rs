//! Reads a request's bytes as bitcode or text.

use encoding_rs::Encoding;
use wavesmith_core::{Error, is_bitcode};

use crate::ffi::{Context, Module, ParseError};

/// What LLVM's readers say when they meet a form that they once took.
const SIGNS_OF_AGE: [&str; 6] = [
    "expected comma after getelementptr's type",
    "expected comma after load's type",
    "no longer supported",
    "unexpected type in metadata definition",
    "invalid metadata-value-metadata roundtrip",
    "Incompatible epoch",
];

pub fn parse<'c>(context: &'c Context, source: &[u8]) -> Result<Module<'c>, Error> {
    if is_bitcode(source) {
        return context.parse_bitcode(source).map_err(|error| explain("invalid bitcode: ", error));
    }
    let parsed = match Encoding::for_bom(source) {
        Some((encoding, _)) => {
            context.parse_text(encoding.decode_with_bom_removal(source).0.as_bytes())
        }
        None => context.parse_text(source),
    };
    parsed.map_err(|error| {
        let is_binary = source.iter().take(64).any(|byte| matches!(byte, 0..=8 | 14..=31));
        let is_binary = is_binary && Encoding::for_bom(source).is_none();
        explain(if is_binary { "neither LLVM bitcode nor IR text: " } else { "" }, error)
    })
}

fn explain(prefix: &str, error: ParseError) -> Error {
    let ParseError { message, source_line, position } = error;
    if let Some(name) = message.strip_prefix("unknown intrinsic '") {
        return crate::prepare::unknown_intrinsic(name.trim_end_matches('\'')).at(position);
    }
    let is_old = SIGNS_OF_AGE.iter().any(|sign| message.contains(sign))
        || source_line.contains("= metadata !");
    let prefix = if is_old { "this IR is too old for LLVM 22: " } else { prefix };
    Error::invalid(format!("{prefix}{message}")).at(position)
}
