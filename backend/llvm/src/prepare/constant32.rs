//! Moves every access through a 32-bit constant pointer to a 64-bit one.
//!
//! LLVM takes any load from address space 6 to be the same in all lanes. From address space 4 it
//! checks, and still makes a scalar load when it can. Afterwards nothing reads through address space
//! 6, so it no longer matters where a pointer came from.
//!
//! A table defined in address space 6 lands wherever the code object is loaded, under a high half
//! of its own. So pointers into one are rebuilt in 64 bits from the table up.
//!
//! Before gfx8, a vector load takes the uniform part of its address as the base of a buffer
//! descriptor, whose top 16 bits are the stride. No such part may keep those bits of the high half.

use std::collections::{HashMap, HashSet};

use wavesmith_core::{Error, Generation, Gpu};

use super::space::{CONSTANT, CONSTANT32};
use crate::ffi::{Builder, Module, Opcode, Value};

/// How many steps of pointer arithmetic are redone in 64 bits for one access.
const MAX_STEPS: usize = 8;

const BUFFER_BASE_BITS: u64 = (1 << 48) - 1;

/// Intrinsics that pass a pointer on, or note a fact about it, without using it as an address.
const HANDLE_ONLY: [&str; 17] = [
    "llvm.ptrmask",
    "llvm.assume",
    "llvm.objectsize",
    "llvm.fake.use",
    "llvm.is.constant",
    "llvm.invariant.",
    "llvm.launder.",
    "llvm.strip.",
    "llvm.vector.",
    "llvm.amdgcn.readfirstlane",
    "llvm.amdgcn.readlane",
    "llvm.amdgcn.writelane",
    "llvm.amdgcn.permlane",
    "llvm.amdgcn.update.dpp",
    "llvm.amdgcn.set.inactive",
    "llvm.amdgcn.strict.",
    "llvm.amdgcn.w",
];

/// The operands that `instruction` reads through, writes through or widens, and that are 32-bit
/// constant pointers.
pub fn address_operands(instruction: Value<'_>) -> Vec<u32> {
    use Opcode::*;
    let is_narrow = |&index: &u32| instruction.operand(index).address_space() == Some(CONSTANT32);
    let candidates = match instruction.opcode() {
        Some(LLVMLoad | LLVMAtomicRMW | LLVMAtomicCmpXchg | LLVMAddrSpaceCast) => 0..1,
        Some(LLVMStore) => 1..2,
        Some(LLVMCall) if instruction.operands().any(|o| o.address_space() == Some(CONSTANT32)) => {
            let name = instruction.callee().map(Value::name).unwrap_or_default();
            let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
            if !is(&["llvm."]) || is(&HANDLE_ONLY) {
                0..0
            } else if is(&["llvm.masked.store", "llvm.masked.scatter", "llvm.masked.compress"]) {
                1..2
            } else if is(&["llvm.masked."]) {
                0..1
            } else {
                0..instruction.operands().count() as u32
            }
        }
        _ => 0..0,
    };
    candidates.filter(is_narrow).collect()
}

pub fn widen_constant32(module: &Module<'_>, gpu: Gpu) -> Result<(), Error> {
    check_narrowed_variables(module)?;
    let has_addr64 = gpu.generation() < Generation::Gfx8;
    let tables: Vec<_> =
        module.variables().filter(|v| v.address_space() == Some(CONSTANT32)).collect();
    let mut table_pointers = TablePointers::find(module, &tables)?;
    for access in module.instructions().collect::<Vec<_>>() {
        let operands = address_operands(access);
        let builder = if operands.is_empty() { continue } else { Builder::before(access) };
        let is_cast = access.opcode() == Some(Opcode::LLVMAddrSpaceCast);
        let mut widen = |index| {
            let pointer = access.operand(index);
            table_pointers.widen(pointer).unwrap_or_else(|| {
                let wide = widen(&builder, pointer, MAX_STEPS, !has_addr64);
                let keeps_every_bit = is_cast || access.is_plain_dword_load();
                if has_addr64 && !keeps_every_bit {
                    builder.mask(wide, BUFFER_BASE_BITS)
                } else {
                    wide
                }
            })
        };
        if is_cast {
            let space = access.address_space().expect("a cast gives a pointer");
            access.replace_uses(builder.cast(widen(0), space));
            access.erase();
            continue;
        }
        operands.into_iter().for_each(|index| access.set_operand(index, widen(index)));
        if let Some(intrinsic) = access.callee().filter(|_| !access.retarget_intrinsic()) {
            let name = intrinsic.name();
            return Err(Error::unsupported(format!(
                "`{name}` cannot take a 32-bit constant pointer"
            )));
        }
    }
    table_pointers.retire_narrow_tables(&tables);
    Ok(())
}

/// A variable of any other address space has a high half of its own too, which a cast would lose.
fn check_narrowed_variables(module: &Module<'_>) -> Result<(), Error> {
    use Opcode::*;
    let variables =
        module.variables().filter(|variable| variable.address_space() != Some(CONSTANT32));
    let (mut pointers, mut seen) =
        (variables.map(|variable| (variable, variable)).collect::<Vec<_>>(), HashSet::new());
    while let Some((pointer, variable)) = pointers.pop() {
        if pointer.address_space() == Some(CONSTANT32) && pointer.is_used() {
            return Err(escapes(variable));
        }
        let derives = |user: &Value<'_>| {
            matches!(
                user.opcode(),
                Some(LLVMGetElementPtr | LLVMSelect | LLVMPHI | LLVMAddrSpaceCast)
            )
        };
        pointers.extend(
            pointer
                .users()
                .filter(derives)
                .filter(|&user| seen.insert(user))
                .map(|user| (user, variable)),
        );
    }
    Ok(())
}

fn escapes(table: Value<'_>) -> Error {
    Error::unsupported(format!(
        "the address of `{}` is kept as a 32-bit value, but its high half is not known until the \
         code is loaded; define it in address space 4, and use 64-bit pointers to it",
        table.name()
    ))
}

/// Casts the base and redoes the arithmetic that cannot wrap, so that it folds into the load.
/// Without `any_index`, only constant steps forward are redone.
fn widen<'m>(
    builder: &Builder<'m>,
    pointer: Value<'m>,
    steps: usize,
    any_index: bool,
) -> Value<'m> {
    if steps > 0 && pointer.opcode() == Some(Opcode::LLVMGetElementPtr) {
        let (no_signed_wrap, no_unsigned_wrap) = pointer.no_wrap_flags();
        let is_small = |index: Value<'_>| index.integer().is_some_and(|i| i32::try_from(i).is_ok());
        let is_forward = |index: Value<'_>| is_small(index) && index.integer() >= Some(0);
        let mut indices = pointer.operands().skip(1);
        let is_exact = if !any_index {
            (no_signed_wrap || no_unsigned_wrap) && indices.all(is_forward)
        } else if no_unsigned_wrap {
            indices.all(|index| is_forward(index) || builder.zero_extend_u32(index).is_some())
        } else {
            no_signed_wrap && indices.all(is_small)
        };
        if is_exact {
            let base = widen(builder, pointer.operand(0), steps - 1, any_index);
            return builder.rebase(pointer, base, |index| match builder.zero_extend_u32(index) {
                Some(unsigned) if no_unsigned_wrap && !is_forward(index) => unsigned,
                _ => index,
            });
        }
    }
    builder.cast(pointer, CONSTANT)
}

/// The pointers that lead into the module's own tables, and the 64-bit twins made so far.
struct TablePointers<'m> {
    narrow: HashSet<Value<'m>>,
    wide: HashMap<Value<'m>, Value<'m>>,
}

impl<'m> TablePointers<'m> {
    fn find(module: &'m Module<'_>, tables: &[Value<'m>]) -> Result<Self, Error> {
        let mut table_of: HashMap<_, _> = tables.iter().map(|&table| (table, table)).collect();
        let mut pointers = tables.to_vec();
        tables.iter().for_each(|table| table.expand_constant_users());
        let mut next = 0;
        while let Some(&pointer) = pointers.get(next) {
            next += 1;
            let table = table_of[&pointer];
            for user in pointer.users() {
                use Opcode::*;
                let as_address =
                    address_operands(user).into_iter().map(|index| user.operand(index));
                let is_pointer = |operand: &Value<'m>| *operand == pointer;
                match user.opcode().filter(|_| user.is_instruction()) {
                    Some(LLVMGetElementPtr | LLVMSelect | LLVMPHI) => {
                        if table_of.insert(user, table).is_none() {
                            pointers.push(user);
                        }
                    }
                    Some(LLVMICmp) => {}
                    Some(_)
                        if as_address.filter(is_pointer).count()
                            == user.operands().filter(is_pointer).count() => {}
                    _ => return Err(escapes(table)),
                }
            }
        }
        let is_foreign = |input: Value<'m>| {
            input.address_space().is_some()
                && !input.is_undefined()
                && !table_of.contains_key(&input)
        };
        if let Some(mixed) = pointers[tables.len()..].iter().find(|p| p.operands().any(is_foreign))
        {
            return Err(escapes(table_of[mixed]));
        }
        let wide = tables.iter().map(|&table| (table, module.copy_variable(table, CONSTANT)));
        Ok(Self { narrow: pointers.into_iter().collect(), wide: wide.collect() })
    }

    fn widen(&mut self, pointer: Value<'m>) -> Option<Value<'m>> {
        if !self.narrow.contains(&pointer) {
            return None;
        }
        if let Some(&wide) = self.wide.get(&pointer) {
            return Some(wide);
        }
        let builder = Builder::before(pointer);
        let input = |this: &mut Self, index| {
            let narrow = pointer.operand(index);
            // Only an undefined input is not the tables', and its cast folds to a constant.
            this.widen(narrow).unwrap_or_else(|| builder.cast(narrow, CONSTANT))
        };
        let wide = match pointer.opcode() {
            Some(Opcode::LLVMSelect) => {
                builder.select(pointer.operand(0), input(self, 1), input(self, 2))
            }
            Some(Opcode::LLVMPHI) => {
                // Known before its inputs, since a loop leads back here.
                let phi = builder.phi_like(pointer, CONSTANT);
                self.wide.insert(pointer, phi);
                (0..pointer.operands().count() as u32)
                    .for_each(|i| phi.set_operand(i, input(self, i)));
                phi
            }
            _ => builder.rebase(pointer, input(self, 0), |index| index),
        };
        Some(*self.wide.entry(pointer).or_insert(wide))
    }

    /// What still uses a narrow table is dead or a comparison, for which the low half will do.
    fn retire_narrow_tables(self, tables: &[Value<'m>]) {
        for table in tables {
            if let Some(user) = table.users().next() {
                table.replace_uses(Builder::before(user).cast(self.wide[table], CONSTANT32));
            }
            table.erase();
        }
    }
}
