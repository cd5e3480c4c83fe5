//! Atomics on buffers, addresses, workgroup memory and texels.

use spirv::{MemorySemantics as Semantics, Op, StorageClass};

use super::Translator;
use super::module::{Id, misplaced};
use super::pointers::Place;
use super::types::{Kind, TypeId, qualifiers};
use super::values::{Operand, require};
use crate::ir::{self, Atomic, Space, Value};
use crate::{Result, lacks};

/// For the atomics that read, change and write.
pub fn operation(op: Op) -> Option<Atomic> {
    Some(match op {
        Op::AtomicExchange => Atomic::Swap,
        Op::AtomicCompareExchange => Atomic::CompareSwap,
        Op::AtomicIAdd | Op::AtomicIIncrement => Atomic::Add,
        Op::AtomicISub | Op::AtomicIDecrement => Atomic::Sub,
        Op::AtomicSMin => Atomic::SMin,
        Op::AtomicUMin => Atomic::UMin,
        Op::AtomicSMax => Atomic::SMax,
        Op::AtomicUMax => Atomic::UMax,
        Op::AtomicAnd => Atomic::And,
        Op::AtomicOr => Atomic::Or,
        Op::AtomicXor => Atomic::Xor,
        Op::AtomicFAddEXT => Atomic::FAdd,
        Op::AtomicFMinEXT => Atomic::FMin,
        Op::AtomicFMaxEXT => Atomic::FMax,
        _ => return None,
    })
}

impl Translator<'_> {
    /// `args` start at the pointer.
    pub(super) fn atomic(&mut self, op: Op, args: &[u32]) -> Result<Operand> {
        let &[id, scope, semantics, ref operands @ ..] = args else { return Err(misplaced(op)) };
        let mut pointer = self.pointer(id)?;
        let ty = self.types[pointer.ty];
        require(ty.kind == Kind::Scalar)?;
        if ty.bits < 32 {
            return Err(lacks("atomics on numbers of less than 32 bits"));
        }
        pointer.qualifiers |= qualifiers::COHERENT;
        let mut semantics = self.semantics(semantics)?;
        semantics.set(
            Semantics::UNIFORM_MEMORY,
            !matches!(pointer.place, Place::Lds(_))
                || semantics.contains(Semantics::UNIFORM_MEMORY),
        );
        let both = Semantics::ACQUIRE_RELEASE | Semantics::SEQUENTIALLY_CONSISTENT;
        if semantics.intersects(both | Semantics::RELEASE) {
            self.fence(scope, semantics, [true, false])?;
        }
        let data = match (op, operands) {
            (Op::AtomicLoad, []) => Vec::new(),
            (Op::AtomicIIncrement | Op::AtomicIDecrement, []) => {
                self.b.wide_constant(1)[..ty.width()].to_vec()
            }
            (Op::AtomicCompareExchange, &[_, new, expected]) => {
                self.parts_of(&[new, expected], pointer.ty)?
            }
            (_, &[value]) if op != Op::AtomicCompareExchange => {
                self.parts_of(&[value], pointer.ty)?
            }
            _ => return Err(misplaced(op)),
        };
        let data = (!data.is_empty()).then(|| self.b.collect(&data));
        let old = match (pointer.place, operation(op)) {
            // A texel has no plain atomic load or store.
            (Place::Texel(texel), atomic) => {
                let atomic =
                    atomic.unwrap_or(if data.is_some() { Atomic::Swap } else { Atomic::Or });
                self.texel_atomic(texel, atomic, data.unwrap_or(Value::ZERO))?
            }
            (_, atomic) => {
                let mut site = self.site(pointer, data.is_some())?;
                site.access.atomic = atomic.unwrap_or(Atomic::Swap);
                site.access.volatile |= atomic.is_none() && site.access.space == Space::Lds;
                let op = match (atomic, data) {
                    (Some(_), _) => ir::Op::Atomic,
                    (None, Some(_)) => ir::Op::Store,
                    (None, None) => ir::Op::Load,
                };
                self.access(op, site, pointer.offset, ty.bits / 8, data)
            }
        };
        if semantics.intersects(both | Semantics::ACQUIRE) {
            self.fence(scope, semantics, [false, true])?;
        }
        match op {
            Op::AtomicStore => Ok(Operand::default()),
            _ => self.map(pointer.ty, |t, _| Ok(t.b.split(old))),
        }
    }

    fn parts_of(&mut self, ids: &[Id], ty: TypeId) -> Result<Vec<Value>> {
        let mut parts = Vec::new();
        for &id in ids {
            let value = self.value(id)?;
            parts.extend_from_slice(&self.parts[self.range(self.retyped(value, ty)?)]);
        }
        Ok(parts)
    }

    pub(super) fn texel_pointer(
        &mut self,
        ty: TypeId,
        id: Id,
        [image, coordinates, sample]: [Id; 3],
    ) -> Result<()> {
        let (image, (class, texel)) = (self.pointer(image)?, self.pointee(ty)?);
        require(class == StorageClass::Image && self.types[texel].bits == 32)?;
        let place =
            Place::Texel([self.load(image)?, self.numbers(coordinates)?, self.numbers(sample)?]);
        self.define_pointer(id, ty, super::pointers::Pointer::new(place, texel))
    }
}
