//! The buffer intrinsics: `raw` and `struct`, typed or not, and `s.buffer.load`.

use super::Translator;
use super::intrinsics::unknown;
use super::operands::{Kind, Operand, Shape, mismatch, require, tuple_type};
use crate::ir::{Access, Address, Atomic, Op, Space, Type, Value, narrow};
use crate::{Result, lacks};

const VOLATILE: u32 = 1 << 31;

/// By the names that buffer and image intrinsics use.
pub fn atomic_named(name: &str) -> Option<Atomic> {
    let names = "swap cmpswap add sub smin umin smax umax and or xor inc dec fadd fmin fmax";
    names.split(' ').zip(Atomic::ALL).find(|entry| entry.0 == name).map(|entry| entry.1)
}

impl Translator<'_> {
    /// The hardware's part of a cache policy operand, and whether the access must stay as it is.
    pub(super) fn policy(&self, operand: Operand) -> Result<(u8, bool)> {
        let (bits, swizzled) = (self.immediate(operand)?, self.target.swizzle_policy);
        let hardware = bits & if self.target.scoped_caches { 31 } else { 7 };
        let coherent = if bits & VOLATILE != 0 { self.target.coherent_load } else { 0 };
        Ok((hardware as u8 | coherent, bits & (VOLATILE | swizzled) != 0))
    }

    /// What a load reads, and whether it is sparse: then its result is a struct of that and a dword,
    /// which is not zero if the memory is not resident.
    pub(super) fn loaded_shape(&self, result: Shape) -> Result<(Shape, bool)> {
        let Kind::Aggregate(ty) = result.kind else { return Ok((result, false)) };
        Ok((self.shape(self.module.types.member(ty, 0)?.0)?, true))
    }

    /// A load's result from its tuple, which starts with `moved`. Channels past those are undefined.
    pub(super) fn unpack_loaded(
        &mut self,
        tuple: Value,
        moved: Shape,
        result: Shape,
    ) -> Result<Operand> {
        let ((shape, is_sparse), count) = (self.loaded_shape(result)?, tuple_type(moved)?.0);
        let dwords = Shape { count: count.into(), ..Shape::integer(32) };
        let dwords = self.map(dwords, |t, index| Ok(narrow(t.b.extract(tuple, index))))?;
        let data = self.unpack(dwords, moved)?;
        self.build(result, |t| {
            (0..shape.parts()).for_each(|index| t.parts.push(t.part(data, index)));
            t.parts.extend(is_sparse.then(|| t.b.extract(tuple, count.into())));
            Ok(())
        })
    }

    fn descriptor(&mut self, operand: Operand) -> Result<Value> {
        require(operand.shape.total_bits() == 128)?;
        self.tuple(operand)
    }

    pub(super) fn scalar_buffer_load(&mut self, args: &[Operand], shape: Shape) -> Result<Operand> {
        let &[descriptor, offset, policy] = args else { return Err(mismatch()) };
        let (ty, (policy, volatile)) = (tuple_type(shape)?, self.policy(policy)?);
        let size = if shape.total_bits() < 32 { shape.total_bits() as u8 / 8 } else { 4 * ty.0 };
        require(size != 0 && size != 3)?;
        let constant = size >= 4 && policy == 0 && !volatile;
        require(constant || size <= 16)?;
        let access = Access { constant, policy, volatile, ..Access::new(Space::Buffer, size) };
        let address = Address::new(self.descriptor(descriptor)?, self.single(offset)?);
        let loaded = self.b.memory(Op::Load, ty, access, address, None);
        self.unpack_tuple(loaded, shape)
    }

    /// `name` is such as `struct.ptr.tbuffer.load`.
    pub(super) fn buffer(
        &mut self,
        name: &str,
        args: &[Operand],
        result: Option<Shape>,
    ) -> Result<Option<Operand>> {
        let (kind, action) = name.split_once("buffer.").ok_or_else(|| unknown(name))?;
        let (indexed, typed) = (kind.starts_with("struct."), kind.ends_with(".t"));
        let atomic = action.strip_prefix("atomic.").and_then(atomic_named);
        let data_count = match (action, atomic) {
            _ if kind.contains("atomic") => return Err(unknown(name)),
            ("load" | "load.format", _) => 0,
            (_, Some(Atomic::CompareSwap)) => 2,
            ("store" | "store.format", _) | (_, Some(_)) => 1,
            _ => return Err(unknown(name)),
        };
        require(args.len() == data_count + 4 + usize::from(indexed) + usize::from(typed))?;
        let (data, rest) = args.split_at(data_count);
        let offsets = &rest[1 + usize::from(indexed)..];
        let address = Address {
            base: self.descriptor(rest[0])?,
            index: if indexed { self.single(rest[1])? } else { Value::UNDEF },
            offset: self.single(offsets[0])?,
            scalar_offset: self.single(offsets[1])?,
        };
        let whole = data.first().map(|data| data.shape).or(result).ok_or_else(mismatch)?;
        let (shape, sparse) =
            if data.is_empty() { self.loaded_shape(whole)? } else { (whole, false) };
        let formatted = typed || action.ends_with(".format");
        let size = if formatted { usize::from(shape.count) } else { shape.total_bits() / 8 };
        let has_instruction = match formatted {
            true => size <= 4 && [16, 32].contains(&shape.bits),
            false => [1, 2, 4, 8, 12, 16].contains(&size),
        };
        if !has_instruction {
            return Err(lacks(format_args!("buffer accesses of {} bits", shape.total_bits())));
        }
        let (policy, volatile) = self.policy(args[args.len() - 1])?;
        let access = Access {
            policy,
            volatile,
            sparse,
            indexed,
            formatted,
            format: if typed { self.immediate(offsets[2])? as u8 & 127 } else { 0 },
            halves: formatted && shape.bits == 16,
            atomic: atomic.unwrap_or(Atomic::Swap),
            ..Access::new(Space::Buffer, size as u8)
        };
        if typed && (access.format == 0 || sparse) {
            return Err(lacks("typed buffer accesses that are sparse or have the invalid format"));
        }
        let value = match (atomic, data) {
            (Some(_), _) => self.emit_atomic(access, address, data)?,
            (None, &[data]) => {
                let data = self.tuple(data)?;
                self.b.memory(Op::Store, Type::VOID, access, address, Some(data));
                return Ok(None);
            }
            _ => {
                let ty = Type(tuple_type(shape)?.0 + u8::from(sparse));
                let loaded = self.b.memory(Op::Load, ty, access, address, None);
                return self.unpack_loaded(loaded, shape, whole).map(Some);
            }
        };
        self.unpack_tuple(value, shape).map(Some)
    }
}
