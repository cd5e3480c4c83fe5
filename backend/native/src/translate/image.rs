//! The image intrinsics, whose names spell out their operands.

use super::Translator;
use super::buffer::atomic_named;
use super::intrinsics::unknown;
use super::operands::{Operand, Shape, mismatch, require, tuple_type};
use crate::ir::{Atomic, Image, ImageKind, Op, Type, Value};
use crate::{Result, lacks};

/// In the hardware's order, each with its count of coordinates and of gradients along one axis.
const DIMENSIONS: [(&str, usize, usize); 8] = [
    ("1d", 1, 1),
    ("2d", 2, 2),
    ("3d", 3, 3),
    ("cube", 3, 2),
    ("1darray", 2, 1),
    ("2darray", 3, 2),
    ("2dmsaa", 3, 2),
    ("2darraymsaa", 4, 2),
];

/// `name` is such as `sample.c.lz.2d`.
fn parse(name: &str) -> Option<Image> {
    let mut words = name.split('.');
    let dimension = words.next_back()?;
    let kind = match words.next()? {
        "load" => ImageKind::Load,
        "store" => ImageKind::Store,
        "atomic" => ImageKind::Atomic(atomic_named(words.next()?)?),
        "getresinfo" => ImageKind::Size,
        "sample" => ImageKind::Sample,
        "gather4" => ImageKind::Gather,
        "getlod" => ImageKind::Lod,
        _ => return None,
    };
    let known: &[&str] = match kind {
        ImageKind::Sample | ImageKind::Gather => &["c", "o", "cl", "b", "d", "l", "lz"],
        ImageKind::Load | ImageKind::Store => &["mip"],
        _ => &[],
    };
    let has = |word| words.clone().any(|other| other == word);
    words.clone().all(|word| known.contains(&word)).then_some(Image {
        compare: has("c"),
        offset: has("o"),
        clamp: has("cl"),
        bias: has("b"),
        gradients: has("d"),
        level: has("l") || has("mip"),
        level_zero: has("lz"),
        ..Image::new(kind, DIMENSIONS.iter().position(|entry| entry.0 == dimension)? as u8)
    })
}

fn take<'a>(args: &mut &'a [Operand], count: usize) -> Result<&'a [Operand]> {
    args.split_off(..count).ok_or_else(mismatch)
}

impl Translator<'_> {
    pub(super) fn image(
        &mut self,
        name: &str,
        mut args: &[Operand],
        result: Option<Shape>,
    ) -> Result<Option<Operand>> {
        let mut image = parse(name).ok_or_else(|| unknown(&format!("image.{name}")))?;
        let args = &mut args;
        let (data, shape) = match image.kind {
            ImageKind::Atomic(atomic) => {
                let operands = take(args, 1 + usize::from(atomic == Atomic::CompareSwap))?;
                let data = self.atomic_data(operands)?;
                image.components = (1 << self.b.shader[data].ty.0) - 1;
                (data, operands[0].shape)
            }
            ImageKind::Store => {
                let data = take(args, 1)?[0];
                (self.tuple(data)?, data.shape)
            }
            _ => {
                let texel;
                (texel, image.sparse) = self.loaded_shape(result.ok_or_else(mismatch)?)?;
                (Value::UNDEF, texel)
            }
        };
        if !matches!(image.kind, ImageKind::Atomic(_)) {
            image.components = self.immediate(take(args, 1)?[0])? as u8 & 15;
            image.half_data = shape.bits == 16;
            if shape.bits != 16 && shape.bits != 32 || image.components == 0 {
                return Err(lacks(
                    "image accesses of no components, or of other than 16 or 32 bits",
                ));
            }
        }
        let mut operands = vec![Value::UNDEF, Value::UNDEF, data];
        self.image_address(&mut image, args, &mut operands)?;
        let descriptor = take(args, 1)?[0];
        if descriptor.shape.total_bits() != 256 {
            return Err(lacks("image descriptors of 128 bits"));
        }
        operands[0] = self.tuple(descriptor)?;
        if image.has_sampler() {
            let sampler = take(args, 2)?;
            require(sampler[0].shape.total_bits() == 128)?;
            operands[1] = self.tuple(sampler[0])?;
            image.unnormalized = self.immediate(sampler[1])? != 0;
        }
        let &&[failure_control, policy] = &*args else { return Err(mismatch()) };
        if self.immediate(failure_control)? != u32::from(image.sparse) {
            return Err(lacks("warnings about an image's level of detail, and sparse stores"));
        }
        image.policy = self.policy(policy)?.0;

        let count = if image.kind == ImageKind::Gather { 4 } else { image.components.count_ones() };
        let moved = Shape { count: count as u16, ..shape };
        match image.kind {
            ImageKind::Store if tuple_type(moved)? != tuple_type(shape)? => {
                Err(lacks("image stores whose data and mask differ in size"))
            }
            ImageKind::Store => {
                self.b.image(Type::VOID, image, &operands);
                Ok(None)
            }
            ImageKind::Atomic(_) => {
                let old = match tuple_type(shape)? {
                    Type::DWORD => self.b.image_atomic(image, &operands, &self.target),
                    ty => self.b.image(ty, image, &operands),
                };
                self.unpack_tuple(old, shape).map(Some)
            }
            _ => {
                let ty = Type(tuple_type(moved)?.0 + u8::from(image.sparse));
                let loaded = self.b.image(ty, image, &operands);
                self.unpack_loaded(loaded, moved, result.unwrap_or(shape)).map(Some)
            }
        }
    }

    fn image_address(
        &mut self,
        image: &mut Image,
        args: &mut &[Operand],
        address: &mut Vec<Value>,
    ) -> Result<()> {
        let (_, coordinates, gradients) = DIMENSIONS[usize::from(image.dimension)];
        let extras = [image.offset, image.bias, image.compare].into_iter().filter(|&has| has);
        for &extra in take(args, extras.count())? {
            address.push(self.single(extra)?);
        }
        for _ in 0..2 * usize::from(image.gradients) {
            image.half_gradients = self.push_group(take(args, gradients)?, address)?;
        }
        let count = coordinates + usize::from(image.level || image.clamp);
        let mut group = take(args, if image.kind == ImageKind::Size { 1 } else { count })?;
        if let [coordinates @ .., level] = group
            && image.level
            && self.part(*level, 0) == Value::ZERO
        {
            (group, image.level, image.level_zero) = (coordinates, false, image.has_sampler());
        }
        image.half_address = self.push_group(group, address)?;
        Ok(())
    }

    /// Adds operands of one size, two to a dword if they have 16 bits, and says whether they do.
    fn push_group(&mut self, group: &[Operand], address: &mut Vec<Value>) -> Result<bool> {
        let are_halves = group[0].shape.bits == 16;
        for dword in group.chunks(1 + usize::from(are_halves)) {
            let low = self.single(dword[0])?;
            address.push(match dword.get(1) {
                Some(&high) => self.b.op(Op::Pack, &[low, self.single(high)?]),
                None => low,
            });
        }
        Ok(are_halves)
    }
}
