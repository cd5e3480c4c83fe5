//! Sampling, texel accesses and queries, on images and on texel buffers.

use spirv::{Dim, ImageFormat, ImageOperands as Mask, Op as Spv};

use super::Translator;
use super::module::{Id, malformed, misplaced};
use super::types::{IMAGE_PARTS, ImageType, Kind, TypeId};
use super::values::{Operand, mismatch, require};

use crate::ir::{
    Access, Address, Atomic, Compare, Float, Image, ImageKind, Op, Space, Type, Value, narrow,
};
use crate::{Result, lacks};

/// An image operand.
#[derive(Clone, Copy)]
struct Texture {
    ty: ImageType,
    handles: Operand,
    is_coherent: bool,
    /// The texel is followed by a dword that is zero if it is resident.
    is_sparse: bool,
}

/// The optional operands.
#[derive(Clone, Copy, Default)]
struct Extras {
    bias: Option<Id>,
    level: Option<Id>,
    gradients: Option<[Id; 2]>,
    offset: Option<Id>,
    four_offsets: Option<Id>,
    sample: Option<Id>,
    min_level: Option<Id>,
    is_coherent: bool,
}

fn extras(operands: &[u32]) -> Result<Extras> {
    let [mask, ids @ ..] = operands else { return Ok(Extras::default()) };
    let (mask, mut ids) = (Mask::from_bits_truncate(*mask), ids.iter().copied());
    let mut next = |bits: Mask| {
        let missing = || malformed("an image operand is missing");
        mask.intersects(bits).then(|| ids.next().ok_or_else(missing)).transpose()
    };
    let mut extras = Extras {
        bias: next(Mask::BIAS)?,
        level: next(Mask::LOD)?,
        gradients: next(Mask::GRAD)?.zip(next(Mask::GRAD)?).map(Into::into),
        offset: next(Mask::CONST_OFFSET | Mask::OFFSET)?,
        four_offsets: next(Mask::CONST_OFFSETS)?,
        sample: next(Mask::SAMPLE)?,
        min_level: next(Mask::MIN_LOD)?,
        is_coherent: next(Mask::MAKE_TEXEL_AVAILABLE | Mask::MAKE_TEXEL_VISIBLE)?.is_some()
            || mask.contains(Mask::VOLATILE_TEXEL),
    };
    extras.four_offsets = extras.four_offsets.or(next(Mask::OFFSETS)?);
    Ok(extras)
}

/// The instruction that a sparse one is a form of.
pub fn without_residency(op: Spv) -> Option<Spv> {
    let index = (op as u32).checked_sub(Spv::ImageSparseSampleImplicitLod as u32)?;
    match op {
        Spv::ImageSparseRead => Some(Spv::ImageRead),
        _ if op as u32 > Spv::ImageSparseDrefGather as u32 => None,
        _ => Spv::from_u32(Spv::ImageSampleImplicitLod as u32 + index),
    }
}

impl ImageType {
    /// Without a layer.
    fn axes(self) -> usize {
        match self.dimension {
            Dim::Dim1D | Dim::DimBuffer => 1,
            Dim::Dim3D | Dim::DimCube => 3,
            _ => 2,
        }
    }

    /// The hardware's number. Without a sampler, a cube's faces are layers.
    fn hardware_dimension(self, is_sampled: bool) -> u8 {
        let is_layered =
            self.is_arrayed || matches!(self.dimension, Dim::DimSubpassData | Dim::DimCube);
        match (self.dimension, is_layered) {
            (Dim::DimCube, _) if is_sampled => 3,
            (Dim::Dim3D, _) => 2,
            (Dim::Dim1D, _) => 4 * u8::from(is_layered),
            _ if self.is_multisampled => 6 + u8::from(is_layered),
            _ => 1 + 4 * u8::from(is_layered),
        }
    }

    /// How many channels a store has to give.
    fn channels(self) -> usize {
        use ImageFormat::*;
        match self.format {
            R32f | R16f | R16 | R8 | R16Snorm | R8Snorm | R32i | R16i | R8i | R32ui | R16ui
            | R8ui => 1,
            Rg32f | Rg16f | Rg16 | Rg8 | Rg16Snorm | Rg8Snorm | Rg32i | Rg16i | Rg8i | Rg32ui
            | Rg16ui | Rg8ui => 2,
            _ => 4,
        }
    }
}

impl Translator<'_> {
    fn texture(&self, handles: Operand) -> Result<Texture> {
        let own = &self.types[handles.ty];
        let Kind::Image(ty) =
            (if own.kind == Kind::SampledImage { self.types[own.element].kind } else { own.kind })
        else {
            return Err(mismatch());
        };
        Ok(Texture {
            ty,
            handles,
            is_coherent: self.part(handles, 2) != Value::ZERO,
            is_sparse: false,
        })
    }

    fn descriptor(&mut self, texture: Texture) -> Value {
        let handle = [0, 1].map(|index| self.part(texture.handles, index));
        self.load_table(handle, if texture.ty.dimension == Dim::DimBuffer { 4 } else { 8 })
    }

    /// The scalars of an operand, each in 32 bits.
    fn dwords(&mut self, id: Id) -> Result<Vec<Value>> {
        let operand = self.numbers(id)?;
        self.widened(operand)
    }

    fn widened(&mut self, operand: Operand) -> Result<Vec<Value>> {
        let ty = self.type_of(operand);
        require(ty.bits > 1 && ty.is_numeric())?;
        let widen = |index| match ty.is_float {
            true => {
                let real = self.real(operand, index);
                self.b.convert_float(real, Float::of_width(ty.bits), Float::Single)
            }
            false => self.extended(operand, index),
        };
        Ok((0..ty.scalars()).map(widen).collect())
    }

    fn dword(&mut self, id: Option<Id>) -> Result<Option<Value>> {
        id.map(|id| Ok(self.dwords(id)?[0])).transpose()
    }

    /// A result from the channels that the hardware returned.
    fn texel(&mut self, ty: TypeId, channels: Value) -> Result<Operand> {
        let own = self.types[ty];
        require(own.bits < 64 && own.scalars() <= self.b.shader[channels].ty.0.into())?;
        self.map(ty, |t, index| {
            let channel = t.b.extract(channels, index);
            Ok(narrow(if own.is_float {
                t.b.convert_float(channel, Float::Single, Float::of_width(own.bits))
            } else {
                channel
            }))
        })
    }

    pub(super) fn image(&mut self, op: Spv, ty: TypeId, args: &[u32]) -> Result<Operand> {
        let channels = self.channels(op, args, false)?;
        self.texel(ty, channels)
    }

    /// A struct of the code for residency and the texel.
    pub(super) fn sparse_image(&mut self, op: Spv, ty: TypeId, args: &[u32]) -> Result<Operand> {
        let (channels, types) = (
            self.channels(op, args, true)?,
            [self.types.part_of(ty, 0)?.0, self.types.part_of(ty, 1)?.0],
        );
        let code = self.b.extract(channels, usize::from(self.b.shader[channels].ty.0) - 1);
        let both =
            [self.map(types[0], |_, _| Ok([code, Value::ZERO]))?, self.texel(types[1], channels)?];
        self.joined(ty, &both)
    }

    fn channels(&mut self, op: Spv, args: &[u32], is_sparse: bool) -> Result<Value> {
        use Spv::*;
        let &[image, ref args @ ..] = args else { return Err(misplaced(op)) };
        let texture =
            Texture { is_sparse, ..self.value(image).and_then(|handles| self.texture(handles))? };
        Ok(match (op, args) {
            (ImageFetch | ImageRead, &[coordinates, ref rest @ ..]) => {
                let coordinates = self.dwords(coordinates)?;
                self.texel_access(texture, ImageKind::Load, coordinates, &[], extras(rest)?)?
            }
            (ImageQuerySize | ImageQuerySizeLod | ImageQueryLevels | ImageQuerySamples, _) => {
                self.query(op, texture, args)?
            }
            (_, &[coordinates, ref rest @ ..]) => self.sample(op, texture, coordinates, rest)?,
            _ => return Err(misplaced(op)),
        })
    }

    pub(super) fn write_image(
        &mut self,
        [image, coordinates, texel]: [Id; 3],
        rest: &[u32],
    ) -> Result<()> {
        let texture = self.value(image).and_then(|handles| self.texture(handles))?;
        let (coordinates, mut data) = (self.dwords(coordinates)?, self.dwords(texel)?);
        data.truncate(texture.ty.channels());
        self.texel_access(texture, ImageKind::Store, coordinates, &data, extras(rest)?).map(drop)
    }

    pub(super) fn texel_atomic(
        &mut self,
        [image, coordinates, sample]: [Operand; 3],
        atomic: Atomic,
        data: Value,
    ) -> Result<Value> {
        let (texture, mut coordinates) = (self.texture(image)?, self.widened(coordinates)?);
        coordinates.extend(self.widened(sample)?);
        let data: Vec<_> = (0..self.b.shader[data].ty.parts())
            .map(|index| self.b.extract(data, index as usize))
            .collect();
        self.texel_access(
            texture,
            ImageKind::Atomic(atomic),
            coordinates,
            &data,
            Extras { is_coherent: true, ..Extras::default() },
        )
    }

    /// A load, a store or an atomic at whole coordinates. An atomic's sample comes after those.
    fn texel_access(
        &mut self,
        texture: Texture,
        kind: ImageKind,
        mut address: Vec<Value>,
        data: &[Value],
        extras: Extras,
    ) -> Result<Value> {
        let (ty, descriptor) = (texture.ty, self.descriptor(texture));
        let policy = match kind {
            _ if !(texture.is_coherent || extras.is_coherent) => 0,
            ImageKind::Load => self.target.device_load,
            _ => self.target.device_store,
        };
        let (op, result, count) = match kind {
            ImageKind::Load => (Op::Load, Type(4 + u8::from(texture.is_sparse)), 4),
            ImageKind::Store => (Op::Store, Type::VOID, data.len() as u8),
            _ => (Op::Atomic, Type::DWORD, data.len() as u8),
        };
        self.writes_memory |= op != Op::Load;
        let data = (op != Op::Load).then(|| self.b.collect(data));
        if ty.dimension == Dim::DimBuffer {
            let access = match kind {
                ImageKind::Atomic(atomic) => Access { atomic, ..Access::new(Space::Buffer, 4) },
                _ => Access { formatted: true, ..Access::new(Space::Buffer, count) },
            };
            let address = Address { index: address[0], ..Address::new(descriptor, Value::ZERO) };
            let access = Access { indexed: true, policy, sparse: texture.is_sparse, ..access };
            return Ok(match (op, data) {
                (Op::Atomic, Some(data)) => self.b.atomic(access, address, data, &self.target),
                _ => self.b.memory(op, result, access, address, data),
            });
        }
        let last = address[address.len() - 1];
        let offsets = match ty.dimension {
            Dim::DimSubpassData => {
                address.truncate(2);
                address.push(Value::ZERO);
                self.pixel_and_layer()?.to_vec()
            }
            _ => {
                let wanted = ty.axes() + usize::from(ty.is_arrayed && ty.dimension != Dim::DimCube);
                require(address.len() >= wanted)?;
                address.truncate(wanted);
                extras.offset.map(|id| self.dwords(id)).transpose()?.unwrap_or_default()
            }
        };
        address
            .iter_mut()
            .zip(offsets)
            .for_each(|(own, offset)| *own = self.b.op(Op::IAdd, &[*own, offset]));
        let level =
            self.dword(extras.level)?.filter(|&level| level != Value::ZERO && !ty.is_multisampled);
        let sample = self.dword(extras.sample)?.unwrap_or(last);
        address.extend(level.or(ty.is_multisampled.then_some(sample)));
        let image = Image {
            components: (1 << count) - 1,
            policy,
            level: level.is_some(),
            constant: !ty.is_storage,
            sparse: texture.is_sparse,
            ..Image::new(kind, ty.hardware_dimension(false))
        };
        let args =
            [&[descriptor, Value::UNDEF, data.unwrap_or(Value::UNDEF)], &address[..]].concat();
        Ok(match op {
            Op::Atomic => self.b.image_atomic(image, &args, &self.target),
            _ => self.b.image(result, image, &args),
        })
    }

    fn query(&mut self, op: Spv, texture: Texture, args: &[Id]) -> Result<Value> {
        let (ty, descriptor) = (texture.ty, self.descriptor(texture));
        if ty.dimension == Dim::DimBuffer {
            return Ok(self.b.extract(descriptor, 2));
        } else if op == Spv::ImageQuerySamples {
            // A multisampled image keeps the count's logarithm where others keep their last level.
            let ([start, width], fourth) =
                (self.target.last_level_field, self.b.extract(descriptor, 3));
            let is_bound = self.b.compare(Compare::Ne, fourth, Value::ZERO);
            let args =
                [self.b.extend(is_bound, 1, false), self.b.field(Op::UBfe, fourth, start, width)];
            return Ok(self.b.op(Op::Shl, &args));
        }
        let level = self.dword(args.first().copied())?.unwrap_or(Value::ZERO);
        let image = Image {
            components: 15,
            constant: true,
            ..Image::new(ImageKind::Size, ty.hardware_dimension(!ty.is_storage))
        };
        let all = self.b.image(Type(4), image, &[descriptor, Value::UNDEF, Value::UNDEF, level]);
        if op == Spv::ImageQueryLevels {
            return Ok(self.b.extract(all, 3));
        }
        let mut sizes = [0, 1, 2].map(|axis| self.b.extract(all, axis));
        if ty.dimension == Dim::DimCube {
            let faces = self.b.constant(6);
            sizes[2] = self.b.divide(sizes[2], faces, false)[0];
        }
        Ok(self.b.collect(&sizes))
    }

    fn sample(
        &mut self,
        op: Spv,
        texture: Texture,
        coordinates: Id,
        mut rest: &[u32],
    ) -> Result<Value> {
        use Spv::{ImageDrefGather, ImageGather, ImageQueryLod, ImageSampleImplicitLod};
        let (mut ty, number) = (texture.ty, op as u32 - ImageSampleImplicitLod as u32);
        require(
            self.types[texture.handles.ty].kind == Kind::SampledImage
                && ty.dimension != Dim::DimBuffer,
        )?;
        let (kind, compares, projects) = match op {
            ImageGather | ImageDrefGather => (ImageKind::Gather, op == ImageDrefGather, false),
            ImageQueryLod => (ImageKind::Lod, false, false),
            // The eight of them count through implicit or explicit, comparing, and projecting.
            _ => (ImageKind::Sample, number & 2 != 0, number & 4 != 0),
        };
        let mut take = || rest.split_off_first().copied().ok_or_else(|| misplaced(op));
        let mut reference = self.dword(compares.then(&mut take).transpose()?)?;
        let channel = if op == ImageGather { self.literal(take()?)? & 3 } else { 0 };
        let (extras, mut position) = (extras(rest)?, self.dwords(coordinates)?);
        ty.is_arrayed &= kind != ImageKind::Lod;
        require(position.len() >= ty.axes() + usize::from(ty.is_arrayed || projects))?;
        let mut gradients = Vec::new();
        for id in extras.gradients.into_iter().flatten() {
            gradients.extend(self.dwords(id)?);
        }
        require(gradients.is_empty() || gradients.len() == 2 * ty.axes())?;

        let after = position.drain(ty.axes()..).next();
        if let Some(divisor) = after.filter(|_| projects) {
            let mut m = self.math(Float::Single);
            position.iter_mut().chain(&mut reference).for_each(|own| *own = m.div(*own, divisor));
        }
        let layer = after.filter(|_| ty.is_arrayed).map(|layer| self.b.op(Op::Round, &[layer]));
        match ty.dimension {
            Dim::DimCube => self.project_on_cube(&mut position, layer, &mut gradients),
            _ => position.extend(layer),
        }

        let has_neighbours = self.quads.is_some();
        let bias = self.dword(extras.bias)?.filter(|&bias| bias != Value::ZERO && has_neighbours);
        let is_implicit = gradients.is_empty() && extras.level.is_none() && has_neighbours;
        let is_implicit = is_implicit && (kind != ImageKind::Gather || extras.bias.is_some());
        let level = self.dword(extras.level)?.filter(|&level| level != Value::ZERO);
        let min_level =
            self.dword(extras.min_level)?.filter(|_| is_implicit || !gradients.is_empty());
        let image = Image {
            components: match kind {
                ImageKind::Gather => 1 << channel,
                ImageKind::Lod => 3,
                _ if compares => 1,
                _ => 15,
            },
            constant: true,
            sparse: texture.is_sparse,
            compare: compares,
            clamp: min_level.is_some(),
            bias: bias.is_some(),
            gradients: !gradients.is_empty(),
            level: level.is_some(),
            level_zero: !is_implicit
                && level.is_none()
                && gradients.is_empty()
                && kind != ImageKind::Lod,
            ..Image::new(kind, ty.hardware_dimension(true))
        };
        let channels =
            if kind == ImageKind::Gather { 4 } else { image.components.count_ones() as u8 };
        let result = Type(channels + u8::from(texture.is_sparse));
        let sampler = [0, 1].map(|index| self.part(texture.handles, IMAGE_PARTS as usize + index));
        let fixed = [self.descriptor(texture), self.load_table(sampler, 4), Value::UNDEF];
        let address: Vec<_> = bias
            .into_iter()
            .chain(reference)
            .chain(gradients)
            .chain(position)
            .chain(level.or(min_level))
            .collect();
        let emit = |t: &mut Self, offsets: &[Value]| {
            let packed = (0..).zip(offsets).fold(Value::ZERO, |packed, (axis, &offset)| {
                let field = t.b.with(Op::And, offset, 63);
                let placed = t.b.with(Op::Shl, field, 8 * axis);
                t.b.op(Op::Or, &[packed, placed])
            });
            let offset = &[packed][..(packed != Value::ZERO).into()];
            t.b.image(
                result,
                Image { offset: !offset.is_empty(), ..image },
                &[&fixed, offset, &address].concat(),
            )
        };
        let Some(four) = extras.four_offsets else {
            let offsets = extras.offset.map(|id| self.dwords(id)).transpose()?.unwrap_or_default();
            return Ok(emit(self, &offsets));
        };
        if kind != ImageKind::Gather {
            return Err(lacks("four offsets outside a gather"));
        }
        // Each gather's last texel is the one at its own offset.
        let (four, mut texels) = (self.value(four)?, [Value::ZERO; 5]);
        for index in 0..4 {
            let offsets = self.member(four, &[index]).and_then(|offsets| self.widened(offsets))?;
            let gathered = emit(self, &offsets);
            texels[index as usize] = self.b.extract(gathered, 3);
            if texture.is_sparse {
                let codes = [texels[4], self.b.extract(gathered, 4)];
                texels[4] = self.b.op(Op::Or, &codes);
            }
        }
        Ok(self.b.collect(&texels[..result.0.into()]))
    }
}
