//! Atomics, fences, and the order that they put accesses in.

use super::Translator;
use super::memory::Place;
use super::operands::{Cursor, Kind, Operand, Shape, require};
use crate::ir::{Access, Address, Atomic, Fence, Op, Scope, Space, Value};
use crate::{Result, lacks};

/// An atomic's ordering and scope.
#[derive(Clone, Copy)]
pub struct Ordering {
    fence: Fence,
    /// It orders only accesses to its own address space.
    own_space_only: bool,
}

impl Translator<'_> {
    pub(super) fn ordering(&self, cursor: &mut Cursor<'_>) -> Result<Ordering> {
        let (order, scope) = (cursor.next()?, cursor.next()?);
        let name = self.module.sync_scopes.get(scope as usize).map_or("", String::as_str);
        let level = name.strip_suffix("one-as").map(|rest| rest.trim_end_matches('-'));
        let scope = match level.unwrap_or(name) {
            "singlethread" | "wavefront" => Scope::Wave,
            "workgroup" => Scope::Workgroup,
            "agent" => Scope::Device,
            "" => Scope::System,
            _ => return Err(lacks(format_args!("the synchronisation scope {name:?}"))),
        };
        let fence = Fence { scope, acquire: matches!(order, 3 | 5 | 6), release: order >= 4 };
        Ok(Ordering { fence, own_space_only: level.is_some() })
    }

    fn emit_fence(&mut self, fence: Fence) {
        if fence.acquire || fence.release {
            self.b.effect(Op::Fence, &[], fence.to_imm());
        }
    }

    pub(super) fn fence(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        self.ordering(cursor).map(|ordering| self.emit_fence(ordering.fence))
    }

    /// Puts the fences of an ordering around an access.
    pub(super) fn ordered<T>(
        &mut self,
        ordering: Option<Ordering>,
        place: Place,
        access: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        // A wave's accesses to LDS happen in order, and no cache lies between waves.
        let is_in_order = matches!(place.access.space, Space::Lds | Space::Gds);
        let fence = ordering.filter(|o| !(o.own_space_only && is_in_order)).map(|o| o.fence);
        fence.into_iter().for_each(|fence| self.emit_fence(Fence { acquire: false, ..fence }));
        let result = access(self)?;
        fence.into_iter().for_each(|fence| self.emit_fence(Fence { release: false, ..fence }));
        Ok(result)
    }

    fn atomic(
        &mut self,
        atomic: Atomic,
        pointer: Operand,
        data: &[Operand],
        ordering: Ordering,
    ) -> Result<Operand> {
        let (mut place, shape) = (self.place(pointer, 4)?, data[0].shape);
        if shape.count != 1
            || ![32, 64].contains(&shape.bits)
            || place.access.space == Space::Private
        {
            return Err(lacks("atomics on vectors, on less than 32 bits or on private memory"));
        }
        // Where caches have scopes, an atomic happens in the first one that its scope shares.
        let policy = if self.target.scoped_caches { (ordering.fence.scope as u8) << 3 } else { 0 };
        let size = shape.bits as u8 / 8;
        place.access = Access { atomic, size, policy, constant: false, ..place.access };
        let old = self
            .ordered(Some(ordering), place, |t| t.emit_atomic(place.access, place.address, data))?;
        self.unpack_tuple(old, shape)
    }

    /// An atomic that is an intrinsic. Those order nothing.
    pub(super) fn relaxed_atomic(
        &mut self,
        atomic: Atomic,
        pointer: Operand,
        data: Operand,
    ) -> Result<Operand> {
        let scope = if atomic == Atomic::OrderedAdd { Scope::Wave } else { Scope::Device };
        let fence = Fence { scope, acquire: false, release: false };
        self.atomic(atomic, pointer, &[data], Ordering { fence, own_space_only: false })
    }

    pub(super) fn emit_atomic(
        &mut self,
        access: Access,
        address: Address,
        data: &[Operand],
    ) -> Result<Value> {
        let data = self.atomic_data(data)?;
        Ok(self.b.atomic(access, address, data, &self.target))
    }

    /// The operands of an atomic as one tuple.
    pub(super) fn atomic_data(&mut self, data: &[Operand]) -> Result<Value> {
        require(data.iter().all(|d| d.shape == data[0].shape && matches!(d.len(), 1 | 2)))?;
        if data[0].shape.bits < 32 {
            return Err(lacks("atomics on 16-bit numbers"));
        }
        let dwords: Vec<_> = data.iter().flat_map(|d| &self.parts[d.range()]).copied().collect();
        Ok(self.b.collect(&dwords))
    }

    pub(super) fn atomic_update(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        use Atomic::*;
        let (pointer, data) = (self.typed(cursor)?, self.typed(cursor)?);
        let (operation, _volatile) = (cursor.next()?, cursor.next()?);
        let known =
            [(0, Swap), (1, Add), (2, Sub), (3, And), (5, Or), (6, Xor), (7, SMax), (8, SMin)];
        let more = [
            (9, UMax),
            (10, UMin),
            (11, FAdd),
            (13, FMax),
            (14, FMin),
            (15, Increment),
            (16, Decrement),
        ];
        let found = known.into_iter().chain(more).find(|entry| entry.0 == operation);
        let (_, atomic) =
            found.ok_or_else(|| lacks(format_args!("the atomicrmw with code {operation}")))?;
        let ordering = self.ordering(cursor)?;
        self.atomic(atomic, pointer, &[data], ordering)
    }

    pub(super) fn compare_exchange(&mut self, cursor: &mut Cursor<'_>) -> Result<Operand> {
        let (pointer, expected, new) =
            (self.typed(cursor)?, self.typed(cursor)?, self.untyped(cursor)?);
        let _volatile = cursor.next()?;
        let mut ordering = self.ordering(cursor)?;
        ordering.fence.acquire |= cursor.next()? > 2;
        let old = self.atomic(Atomic::CompareSwap, pointer, &[new, expected], ordering)?;
        let matched = self.compare(super::flow::INTEGER_EQUAL, old, expected)?;
        self.build(Shape { kind: Kind::Exchange, bits: 32, count: old.len() as u16 + 1 }, |t| {
            t.parts.extend_from_within(old.range());
            t.parts.extend_from_within(matched.range());
            Ok(())
        })
    }
}
