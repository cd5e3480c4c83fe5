//! Exports a fragment shader's colours, depth, stencil and sample mask, each in its cheapest format.

use spirv::BuiltIn;
use wavesmith_core::pipeline::{ColorTarget, Format, Number};

use super::{Registers, Slot, written};
use crate::Result;
use crate::ir::export::{COMPRESSED, DEPTH_TARGET, DONE, DUAL_SOURCE_TARGETS, VALID_MASK};
use crate::ir::{Op, Value};
use crate::object::pal::Register;
use crate::spirv::Translator;

const MAX_TARGETS: usize = 8;

const ALPHA: u32 = 8;

/// The values of `SPI_SHADER_COL_FORMAT` and `SPI_SHADER_Z_FORMAT`.
#[derive(Clone, Copy, PartialEq)]
enum Export {
    Red = 1,
    RedGreen,
    RedAlpha,
    Halves,
    Unorm16,
    Snorm16,
    Uint16,
    Sint16,
    Whole,
}

impl Export {
    /// For these channels of an attachment. One whose format is unknown gets every bit.
    fn choose(format: Option<Format>, blends: bool, channels: u32) -> Self {
        match format.map(|format| (format.number, format.bits)) {
            Some((Number::Uint, ..=16)) => Self::Uint16,
            Some((Number::Sint, ..=16)) => Self::Sint16,
            Some((Number::Float, 16) | (_, ..16)) => Self::Halves,
            Some((Number::Unorm, 16)) if !blends => Self::Unorm16,
            Some((Number::Snorm, 16)) if !blends => Self::Snorm16,
            _ => Self::of_dwords(channels),
        }
    }

    fn of_dwords(channels: u32) -> Self {
        match channels {
            1 => Self::Red,
            2 | 3 => Self::RedGreen,
            8 | 9 => Self::RedAlpha,
            _ => Self::Whole,
        }
    }

    /// The channels that it carries.
    fn channels(self) -> u32 {
        match self {
            Self::Red => 1,
            Self::RedGreen => 3,
            Self::RedAlpha => 9,
            _ => 15,
        }
    }
}

impl Translator<'_> {
    /// If no lane `returns`, only the registers are made.
    pub(super) fn export_pixel(
        &mut self,
        outputs: &[(Slot, Value)],
        returns: bool,
    ) -> Result<Registers> {
        let graphics = &self.pipeline.graphics;
        let (mut colors, mut second, mut depth) =
            ([[Value::UNDEF; 4]; MAX_TARGETS], [Value::UNDEF; 4], [Value::UNDEF; 4]);
        for &(slot, value) in outputs {
            let (location, channel) = (slot.index as usize / 4, slot.index as usize % 4);
            match slot.built_in {
                None if slot.is_second_source => second[channel] = value,
                None if location < MAX_TARGETS => colors[location][channel] = value,
                Some(BuiltIn::FragDepth) if !self.pixel.tests_early() => depth[0] = value,
                Some(BuiltIn::FragStencilRefEXT) if !self.pixel.tests_early() => depth[1] = value,
                Some(BuiltIn::SampleMask) if slot.index == 0 => depth[2] = value,
                _ => {}
            }
        }
        let covers = graphics.alpha_to_coverage && colors[0][3] != Value::UNDEF;
        let mut control = self.pixel.depth_control(self.writes_memory)
            | (written(depth) & 3)
            | (written(depth) & 4) << 6;
        if covers
            && (graphics.alpha_to_one || self.target.alpha_goes_with_depth && written(depth) != 0)
        {
            depth[3] = colors[0][3];
            control |= u32::from(graphics.alpha_to_one) << 7;
        }

        let any = ColorTarget { format: 0, write_mask: 15, blends: true, dual_source: true };
        let target = |location: usize| match &graphics.color_targets {
            Some(targets) => targets.get(location).copied().filter(|target| target.format != 0),
            None => Some(any),
        };
        let is_dual = written(second) != 0 && target(0).is_some_and(|target| target.dual_source);
        if is_dual {
            colors = std::array::from_fn(|index| {
                [colors[0], second].get(index).copied().unwrap_or([Value::UNDEF; 4])
            });
        }

        let depth_format = (written(depth) != 0).then(|| Export::of_dwords(written(depth)));
        let mut exports = Vec::from_iter(
            depth_format.map(|format| (DEPTH_TARGET, self.pack(depth, format, None))),
        );
        let (mut formats, mut mask, mut count) = (0, 0, 0);
        for (location, mut color) in colors.into_iter().enumerate() {
            let target = target(if is_dual { 0 } else { location }).unwrap_or_default();
            let format = Format::from_vulkan(target.format);
            let stored = target.write_mask & format.map_or(15, |format| (1 << format.channels) - 1);
            let needs_alpha = target.blends && stored != 0
                || (location == 0 || is_dual) && covers && depth[3] == Value::UNDEF;
            let needed = stored | if needs_alpha { ALPHA } else { 0 };
            (0..4)
                .filter(|channel| needed >> channel & 1 == 0)
                .for_each(|channel| color[channel] = Value::UNDEF);
            if written(color) == 0 && !(is_dual && location < 2) {
                continue;
            } else if graphics.alpha_to_one
                && needed & ALPHA != 0
                && !format.is_some_and(Format::is_integer)
            {
                color[3] = self.b.float(1.0);
            }
            let export = Export::choose(format, target.blends, needed);
            exports.push((count, self.pack(color, export, format)));
            (formats, mask, count) = (
                formats | (export as u32) << (4 * count),
                mask | export.channels() << (4 * location),
                count + 1,
            );
        }
        if is_dual
            && self.target.shuffles_dual_sources
            && let [.., first, second] = &mut exports[..]
        {
            self.interleave(&mut first.1.0, &mut second.1.0);
            [first.0, second.0] = DUAL_SOURCE_TARGETS;
            (first.1.1, second.1.1) = (first.1.1 | second.1.1, first.1.1 | second.1.1);
        }
        (self.b.shader.interface.exports_color, self.b.shader.interface.exports_depth) =
            (count > 0, depth_format.is_some());
        // The hardware learns which pixels were discarded from an export, so there must be room for one.
        if exports.is_empty() && self.pixel.discards() {
            exports.push((self.target.null_export, ([Value::UNDEF; 4], 0)));
            (formats, self.b.shader.interface.exports_color) = (Export::Red as u32, true);
        }
        for (index, &(target, (data, flags))) in exports.iter().enumerate().filter(|_| returns) {
            let last = if index + 1 == exports.len() { DONE | VALID_MASK } else { 0 };
            match flags {
                0 => self.export(target, data, last),
                _ => self.b.effect(Op::Export, &data, target << 4 | flags | last),
            }
        }
        Ok(vec![
            (Register::DepthFormat, depth_format.map_or(0, |format| format as u32)),
            (Register::ColorFormat, formats),
            (Register::ColorMask, mask),
            (Register::DepthControl, control),
        ])
    }

    /// Gives `first` both sources of each pair's even pixel, and `second` those of its odd one.
    fn interleave(&mut self, first: &mut [Value; 4], second: &mut [Value; 4]) {
        const NEIGHBOUR: [u32; 4] = [1, 0, 3, 2];
        let lane = self.b.lane(&self.target);
        let parity = self.b.with(Op::And, lane, 1);
        let is_even = self.b.equals(parity, 0);
        for (a, b) in first.iter_mut().zip(second).filter(|(a, b)| [**a, **b] != [Value::UNDEF; 2])
        {
            let [own, other] =
                [*a, *b].map(|value| if value == Value::UNDEF { Value::ZERO } else { value });
            let swapped = self.b.quad_swizzle(own, NEIGHBOUR);
            let leaving = self.b.op(Op::Select, &[is_even, other, swapped]);
            *b = self.b.op(Op::Select, &[is_even, swapped, other]);
            *a = self.b.quad_swizzle(leaving, NEIGHBOUR);
        }
    }

    /// An export's data, and for a compressed one the bits that say so and enable its channels.
    fn pack(
        &mut self,
        mut channels: [Value; 4],
        export: Export,
        format: Option<Format>,
    ) -> ([Value; 4], u32) {
        let op = match export {
            Export::RedAlpha => return ([channels[0], channels[3], Value::UNDEF, Value::UNDEF], 0),
            Export::Red | Export::RedGreen | Export::Whole => return (channels, 0),
            Export::Halves => Op::PackHalves,
            Export::Unorm16 => Op::PackUnorm,
            Export::Snorm16 => Op::PackSnorm,
            Export::Uint16 => Op::PackUnsigned,
            Export::Sint16 => Op::PackSigned,
        };
        // Packing saturates at 16 bits, and the hardware cuts off what a narrower integer cannot hold.
        if let Some(format) = format.filter(|format| format.is_integer() && format.bits < 16) {
            for (index, channel) in
                channels.iter_mut().enumerate().filter(|(_, channel)| **channel != Value::UNDEF)
            {
                let bits = if index == 3 && format.bits == 10 { 2 } else { format.bits };
                *channel = if op == Op::PackUnsigned {
                    self.b.with(Op::UMin, *channel, (1 << bits) - 1)
                } else {
                    let lowered = self.b.with(Op::SMin, *channel, (1 << (bits - 1)) - 1);
                    self.b.with(Op::SMax, lowered, u32::MAX << (bits - 1))
                };
            }
        }
        let mut data = [Value::UNDEF; 4];
        for (dword, pair) in data
            .iter_mut()
            .zip(channels.as_chunks::<2>().0)
            .filter(|(_, pair)| **pair != [Value::UNDEF; 2])
        {
            *dword = self.b.op(
                op,
                &pair.map(|channel| if channel == Value::UNDEF { Value::ZERO } else { channel }),
            );
        }
        let enabled = (written(data) & 1) * 3 + (written(data) & 2) * 6;
        (data, if self.target.has_compressed_exports { COMPRESSED | enabled } else { 0 })
    }
}
