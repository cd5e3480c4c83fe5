//! The intrinsics that touch many places in memory: copies, fills and gathers.

use super::Translator;
use super::memory::{Place, space};
use super::operands::{Kind, Operand, Shape, mismatch, require};
use crate::ir::{Compare, Op, Value};
use crate::{Result, lacks};

/// A longer copy or fill is a loop.
const MAX_UNROLLED_BYTES: u32 = 128;

impl Translator<'_> {
    /// `memcpy`, `memmove` or `memset`. `attributes` is the call's list.
    pub(super) fn copy_or_fill(
        &mut self,
        name: &str,
        args: &[Operand],
        attributes: u64,
    ) -> Result<()> {
        let &[to, from, length, _volatile] = args else { return Err(mismatch()) };
        let alignments = [0, 1].map(|index| self.module.attributes.alignment(attributes, index));
        let length = self.resize(length, Shape::integer(32), false)?;
        let length = self.single(length)?;
        let piece = |t: &mut Self, offset: Value, bytes: u32, step: usize| {
            let bytes = Shape { count: bytes as u16, ..Shape::integer(8) };
            let data = if name == "memset" {
                let byte = t.single(from)?;
                t.build(bytes, |t| t.push_filled(bytes, byte))?
            } else {
                let place = t.place_at(from, offset, alignments[1].min(step))?;
                t.load_from(place, bytes, None)?
            };
            let place = t.place_at(to, offset, alignments[0].min(step))?;
            t.store_to(place, data, None)
        };
        match self.b.shader.constant(length) {
            Some(0) => return Ok(()),
            Some(bytes @ ..=MAX_UNROLLED_BYTES) => {
                return piece(self, Value::ZERO, bytes, usize::MAX);
            }
            _ if name == "memmove" => return Err(lacks("a long or variable llvm.memmove")),
            _ => {}
        }
        self.keep_frame_in_memory_for(&[to, from]);
        let step = 1 << self.b.shader.possible_bits(length).trailing_zeros().min(4);
        let done = self.b.begin(Op::Block, &[]);
        let again = self.b.begin(Op::Loop, &[Value::ZERO]);
        let offset = self.b.shader.region(again).phis().next().expect("the loop has a phi");
        let is_done = self.b.compare(Compare::UGe, offset, length);
        self.b.begin(Op::If, &[is_done]);
        self.b.jump(done, &[]);
        self.b.begin_else();
        piece(self, offset, step, step as usize)?;
        let next = self.b.with(Op::IAdd, offset, step);
        self.b.jump(again, &[next]);
        (0..3).for_each(|_| self.b.end(&mut Vec::new()));
        Ok(())
    }

    /// Arrays in registers get their phis from LLVM's blocks, and regions made here have none.
    fn keep_frame_in_memory_for(&mut self, pointers: &[Operand]) {
        let is_private = |pointer: &Operand| pointer.shape.kind == Kind::Pointer(space::PRIVATE);
        if pointers.iter().any(is_private) && !self.frame.registers.is_empty() {
            self.frame.must_be_in_memory = true;
        }
    }

    fn place_at(&mut self, pointer: Operand, offset: Value, alignment: usize) -> Result<Place> {
        let offset = [offset, Value::ZERO];
        let moved = self.offset_pointer(pointer, offset)?;
        self.place(moved, alignment)
    }

    /// `masked.gather`. Before LLVM 22 the alignment was an argument.
    pub(super) fn gather(&mut self, args: &[Operand], attributes: u64) -> Result<Operand> {
        let (pointers, alignment, mask, others) = match *args {
            [pointers, mask, others] => {
                (pointers, self.module.attributes.alignment(attributes, 0), mask, others)
            }
            [pointers, alignment, mask, others] => {
                (pointers, self.immediate(alignment)?.clamp(1, 64) as usize, mask, others)
            }
            _ => return Err(mismatch()),
        };
        require([pointers, mask].iter().all(|operand| operand.shape.count == others.shape.count))?;
        let (mut parts, mut results) = (Vec::new(), Vec::new());
        for index in 0..others.shape.count.into() {
            let region = self.b.begin(Op::If, &[self.part(mask, index)]);
            let place = self.place(pointers.element(index), alignment)?;
            let loaded = self.load_from(place, others.shape.element(), None)?;
            self.b.jump(region, &self.parts[loaded.range()]);
            self.b.begin_else();
            self.b.jump(region, &self.parts[others.element(index).range()]);
            self.b.end(&mut results);
            parts.extend_from_slice(&results);
        }
        self.of_parts(others.shape, &parts)
    }
}
