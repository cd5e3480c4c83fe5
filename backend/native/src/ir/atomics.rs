//! Atomics. A float operation that the GPU lacks becomes a loop of compare-and-swap. So does
//! one outside LDS if the shader chose a denormal mode, since the caches need not follow that.

use wavesmith_core::StageKind;

use super::{
    Access, Address, Atomic, Builder, Compare, Float, Image, ImageKind, Op, Space, Type, Value,
};
use crate::target::Target;

fn float_op(atomic: Atomic) -> Option<Op> {
    match atomic {
        Atomic::FAdd => Some(Op::FAdd),
        Atomic::FMin => Some(Op::FMin),
        Atomic::FMax => Some(Op::FMax),
        _ => None,
    }
}

impl Builder {
    /// Gives the old value.
    pub fn atomic(
        &mut self,
        access: Access,
        address: Address,
        data: Value,
        target: &Target,
    ) -> Value {
        let (ty, is_shared) = (Type(access.size / 4), access.space == Space::Lds);
        let has_instruction = match (access.atomic, ty) {
            (Atomic::FAdd, Type::PAIR) => false,
            _ if self.shader.interface.chose_denormals => is_shared,
            (Atomic::FAdd, _) => is_shared || target.has_memory_float_add,
            (_, Type::PAIR) => is_shared || target.has_memory_double_bounds,
            _ => true,
        };
        let Some(op) = float_op(access.atomic).filter(|_| !has_instruction) else {
            return self.memory(Op::Atomic, ty, access, address, Some(data));
        };
        let load = Access { policy: target.device_load, atomic: Atomic::Swap, ..access };
        let guess = self.memory(Op::Load, ty, load, address, None);
        let swap = Access { atomic: Atomic::CompareSwap, ..access };
        self.swap_until_unchanged(op, guess, data, |b, both| {
            b.memory(Op::Atomic, ty, swap, address, Some(both))
        })
    }

    /// The same for a texel of 32 bits. `args` are those of [`Op::Image`].
    pub fn image_atomic(&mut self, image: Image, args: &[Value], target: &Target) -> Value {
        let op = match image.kind {
            ImageKind::Atomic(atomic) if self.shader.interface.chose_denormals => float_op(atomic),
            ImageKind::Atomic(Atomic::FAdd) if target.has_image_float_add => None,
            ImageKind::Atomic(Atomic::FMin | Atomic::FMax) if target.has_image_float_bounds => None,
            ImageKind::Atomic(atomic) => float_op(atomic),
            _ => None,
        };
        let Some(op) = op else { return self.image(Type::DWORD, image, args) };
        let swap = Image { kind: ImageKind::Atomic(Atomic::CompareSwap), components: 3, ..image };
        let load = Image { kind: ImageKind::Load, policy: target.device_load, ..image };
        let with_data = |data| [&args[..2], &[data], &args[Image::FIXED_ARGUMENTS..]].concat();
        let guess = self.image(Type::DWORD, load, &with_data(Value::UNDEF));
        self.swap_until_unchanged(op, guess, args[2], |b, both| {
            b.image(Type::DWORD, swap, &with_data(both))
        })
    }

    /// Each lane tries to swap in its result until no other got there first.
    fn swap_until_unchanged(
        &mut self,
        op: Op,
        guess: Value,
        data: Value,
        swap: impl FnOnce(&mut Self, Value) -> Value,
    ) -> Value {
        let ty = self.shader[guess].ty;
        let (width, format) = (usize::from(ty.0), Float::of_width(32 * ty.parts()));
        let guess = self.split(guess);
        let old = self.repeat_until(&guess[..width], |b, expected| {
            let args = [b.collect(expected), data];
            let new = b.emit(op, ty, &args, format as u32);
            let both = [&b.split(new)[..width], expected].concat();
            let both = b.collect(&both);
            let found = swap(b, both);
            let found = b.split(found)[..width].to_vec();
            let mut is_done = found.iter().zip(expected).fold(Value::TRUE, |so_far, (&x, &y)| {
                let is_same = b.compare(Compare::Eq, x, y);
                b.op(Op::And, &[so_far, is_same])
            });
            // A helper's swap never happens, so it would try for ever.
            if b.shader.interface.kind == StageKind::Ps {
                let is_live = b.emit(Op::IsLive, Type::BOOL, &[], 0);
                is_done = b.op(Op::Select, &[is_live, is_done, Value::TRUE]);
            }
            (found, is_done)
        });
        self.collect(&old)
    }
}
