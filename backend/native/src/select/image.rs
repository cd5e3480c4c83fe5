//! Samples, texel accesses and queries.

use super::Selector;
use crate::ir::{Image, ImageKind, Value};
use crate::machine::Opcode::{self, *};
use crate::machine::{Operand, flags};
use crate::{Result, lacks};

fn image_opcode(image: &Image) -> Result<Opcode> {
    let (compare, offset, clamp) =
        (usize::from(image.compare), usize::from(image.offset), usize::from(image.clamp));
    // Samples are listed by comparison, by how the level is found, and by offset.
    let level = match (image.gradients, image.level, image.bias, image.level_zero) {
        (false, false, false, false) => clamp,
        (true, false, false, false) => 2 + clamp,
        (false, true, false, false) if clamp == 0 => 4,
        (false, false, true, false) => 5 + clamp,
        (false, false, false, true) if clamp == 0 => 7,
        _ => return Err(lacks("this mix of image operands")),
    };
    Ok(match image.kind {
        ImageKind::Load => image_load.plus(image.level.into()),
        ImageKind::Store => image_store.plus(image.level.into()),
        ImageKind::Size => image_get_resinfo,
        ImageKind::Atomic(atomic) => image_atomic_swap.plus(atomic as usize),
        ImageKind::Lod => image_get_lod,
        ImageKind::Gather if image.gradients => return Err(lacks("gathers with gradients")),
        ImageKind::Gather => {
            image_gather4.plus(12 * compare + 2 * (level - 2 * usize::from(level > 1)) + offset)
        }
        ImageKind::Sample if image.half_gradients => {
            image_sample_d_g16.plus(4 * compare + 2 * clamp + offset)
        }
        ImageKind::Sample => image_sample.plus(16 * compare + 2 * level + offset),
    })
}

impl Selector<'_> {
    pub(super) fn image(&mut self, value: Value) -> Result<Operand> {
        let (image, args, width) =
            (self.shader.image(value), self.shader.args(value), self.shader[value].ty.0);
        let (opcode, address) = (image_opcode(image)?, &args[Image::FIXED_ARGUMENTS..]);
        let mut flags = u32::from(image.policy) | u32::from(image.dimension) << flags::LAYOUT_SHIFT;
        flags |= u32::from(image.unnormalized || !image.has_sampler()) * flags::UNNORMALIZED;
        flags |= (u32::from(image.half_address) * flags::HALF_ADDRESS)
            | (u32::from(image.half_data) * flags::HALF_DATA);
        let (data, def) = match image.kind {
            ImageKind::Atomic(_) if self.uses.count(value) > 0 => {
                flags |= u32::from(self.target.atomic_return);
                let data = self.writable_copy(args[2]);
                (data, Some(data))
            }
            _ if image.writes() => (self.vector(args[2]), None),
            _ if image.sparse => {
                flags |= flags::SPARSE;
                let home = self.zeroed(width);
                (home, Some(home))
            }
            _ => (Operand::None, Some(self.new_vector(width))),
        };
        // The last address operand takes all the dwords that have none of their own.
        let room = self.target.image_addresses[usize::from(image.has_sampler())];
        let (single, rest) =
            address.split_at(if address.len() > room { room - 1 } else { address.len() });
        let mut uses = vec![Operand::None, Operand::None, data];
        uses.extend(single.iter().map(|&dword| self.vector(dword)));
        if !rest.is_empty() {
            let run = self.new_vector(rest.len() as u8);
            for (index, &dword) in (0..).zip(rest) {
                let source = self.operand(dword);
                self.copy_as(run.part(index, 1), source, true);
            }
            uses.push(run);
        }
        // Derivatives read the coordinates of lanes that have had their turn.
        let kept = if image.needs_helpers() { &uses[3..] } else { &[] };
        self.with_uniform([args[0], args[1]], kept, |s, [descriptor, sampler]| {
            let mut uses = uses.clone();
            uses[0] = descriptor;
            uses[1] = if image.has_sampler() { sampler } else { Operand::None };
            s.issue(image.writes(), opcode, def.as_slice(), &uses, image.components.into(), flags);
        });
        Ok(def.map_or(Operand::None, |def| def.part(0, width)))
    }
}
