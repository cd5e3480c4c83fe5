//! The few pieces of inline assembly that Mesa emits, each known by its text.

use super::Translator;
use super::operands::{Cursor, Operand, Shape, mismatch, require};
use crate::bitcode::{Record, text};
use crate::ir::{Access, Address, Float, Op, Space, Type, Value};
use crate::{Result, lacks};

/// The modifiers that make up a cache policy, before gfx12 and on it.
const POLICY_WORDS: [(&str, u8); 12] = [
    ("glc", 1),
    ("slc", 2),
    ("dlc", 4),
    ("th:TH_LOAD_NT", 1),
    ("th:TH_LOAD_HT", 2),
    ("th:TH_LOAD_LU", 3),
    ("th:TH_LOAD_NT_RT", 4),
    ("th:TH_LOAD_RT_NT", 5),
    ("th:TH_LOAD_NT_HT", 6),
    ("scope:SCOPE_SE", 1 << 3),
    ("scope:SCOPE_DEV", 2 << 3),
    ("scope:SCOPE_SYS", 3 << 3),
];

/// The cache policy, if the code clears five registers, does a sparse load into them, and waits.
fn sparse_load_policy(code: &str) -> Option<u8> {
    let clears: String = (0..5).map(|register| format!("v_mov_b32 v{register}, 0\n")).collect();
    let modifiers = code
        .strip_prefix(&clears)?
        .strip_prefix("buffer_load_format_xyzw ")?
        .split_once(", $1, $2, ")
        .filter(|(result, _)| ["v[0:3]", "v[0:4]"].contains(result))?
        .1;
    let modifiers = ["0, idxen offen ", "null, idxen offen "]
        .into_iter()
        .find_map(|start| modifiers.strip_prefix(start))?
        .strip_suffix("\ns_waitcnt vmcnt(0)")?;
    let bits = |word| POLICY_WORDS.iter().find(|known| known.0 == word).map(|known| known.1);
    let others = modifiers.split_whitespace().filter(|&word| word != "tfe");
    others
        .map(bits)
        .try_fold(0, |policy, bits| Some(policy | bits?))
        .filter(|_| modifiers.contains("tfe"))
}

impl Translator<'_> {
    pub(super) fn inline_assembly(
        &mut self,
        record: &Record,
        cursor: &mut Cursor<'_>,
        result: Option<Shape>,
    ) -> Result<Option<Operand>> {
        let [_, _, length, rest @ ..] = self.module.operands(record) else {
            return Err(mismatch());
        };
        self.budget.spend(rest.len())?;
        let (code, constraints) = rest.split_at_checked(*length as usize).ok_or_else(mismatch)?;
        let (code, constraints) = (text(code), text(constraints.get(1..).unwrap_or_default()));
        let is_comment = code.is_empty() || code.starts_with(';') && !code.contains('\n');
        let packs = |kind| {
            code.replace("pk_norm", "pknorm") == format!("v_cvt_pknorm_{kind}_f16 $0, $1, $2")
        };
        let (shape, tuple) = match (result, constraints.as_str()) {
            // A comment stops LLVM from moving or merging a value. Nothing here moves an
            // instruction that depends on other lanes, so the value just passes through.
            (None, "") if is_comment => return Ok(None),
            (Some(_), "=v,0" | "=s,0") if is_comment => return self.untyped(cursor).map(Some),
            (Some(shape), "=v,v,v") if packs("i16") || packs("u16") => {
                let mut singles = [Value::UNDEF; 2];
                for single in &mut singles {
                    let half = self.untyped(cursor).and_then(|half| self.single(half))?;
                    *single = self.b.emit(Op::ToSingle, Type::DWORD, &[half], Float::Half as u32);
                }
                (
                    shape,
                    self.b.op(if packs("i16") { Op::PackSnorm } else { Op::PackUnorm }, &singles),
                )
            }
            (Some(shape), "=&{v[0:4]},v,s") if let Some(policy) = sparse_load_policy(&code) => {
                let (position, descriptor) = (self.untyped(cursor)?, self.untyped(cursor)?);
                require(position.len() == 2 && descriptor.shape.total_bits() == 128)?;
                let address = Address::new(self.tuple(descriptor)?, self.part(position, 1));
                let address = Address { index: self.part(position, 0), ..address };
                let access = Access {
                    policy,
                    indexed: true,
                    formatted: true,
                    sparse: true,
                    ..Access::new(Space::Buffer, 4)
                };
                (shape, self.b.memory(Op::Load, Type(5), access, address, None))
            }
            _ => return Err(lacks("this inline assembly")),
        };
        self.unpack_tuple(tuple, shape).map(Some)
    }
}
