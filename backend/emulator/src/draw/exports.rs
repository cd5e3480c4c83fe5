//! Reads a pixel wave's exports in the formats that its registers name.

use super::{Pixel, Shader, require};
use crate::registers::*;
use crate::value::{Value, set_bits};
use crate::workgroup::Issued;
use crate::{Error, Format, Generation};

/// `SPI_SHADER_COL_FORMAT`'s numbers.
const ZERO: u32 = 0;
const RED: u32 = 1;
const RED_GREEN: u32 = 2;
const RED_ALPHA: u32 = 3;
const FIRST_OF_HALVES: u32 = 4;
const HALVES: [&str; 5] = ["16_FLOAT", "16_UNORM", "16_SNORM", "16_UINT", "16_SINT"];
const UINT16: u32 = 7;
const ALL: u32 = 9;

pub(super) struct Exports {
    generation: Generation,
    /// For each export in order: its attachment, its channels and its format.
    colors: Vec<(usize, u32, u32)>,
    has_color_space: bool,
    depth_format: u32,
    control: u32,
}

impl Exports {
    pub fn new(shader: &Shader) -> Result<Self, Error> {
        let formats = shader.register(SPI_SHADER_COL_FORMAT)?;
        let masks = shader.register(CB_SHADER_MASK)?;
        let attachments = (0..8).map(|at| (at as usize, field(masks, 4 * at, 4)));
        let colors: Vec<_> = (attachments.filter(|&(_, mask)| mask != 0).zip(0..))
            .map(|((attachment, mask), at)| (attachment, mask, field(formats, 4 * at, 4)))
            .collect();
        // One format with no mask is how a shader with nothing to say gets room for its last export.
        let unused = u64::from(formats) >> (4 * colors.len().max(1));
        require(unused == 0 && colors.iter().all(|color| (RED..=ALL).contains(&color.2)), || {
            format!("the colour formats {formats:#x} do not fit CB_SHADER_MASK, {masks:#x}")
        })?;
        let depth_format = field(shader.register(SPI_SHADER_Z_FORMAT)?, 0, 4);
        let control = shader.register(DB_SHADER_CONTROL)?;
        require(control & 0x103 == 0 || depth_format != ZERO, || {
            "DB_SHADER_CONTROL expects an export that has no format".into()
        })?;
        let generation = shader.program.target.generation;
        Ok(Self { generation, colors, has_color_space: formats != 0, depth_format, control })
    }

    pub fn has_depth(&self) -> bool {
        field(self.control, 0, 1) == 1 && !self.tests_depth_first()
    }

    pub fn tests_depth_first(&self) -> bool {
        field(self.control, 12, 1) == 1
    }

    /// Checks the wave's exports as a whole, and gives the lanes that they leave alive.
    pub fn survivors(&self, issued: &[Issued], launched: u64) -> Result<u64, Error> {
        let may_kill = field(self.control, 6, 1) == 1;
        let has_space = self.has_color_space || self.depth_format != ZERO;
        let Some((last, others)) = issued.split_last() else {
            return require(!has_space, || "a pixel wave ends with no export".into())
                .map(|()| launched);
        };
        require(has_space || !may_kill, || "without an export format, no pixel can die".into())?;
        require(last.done && others.iter().all(|export| !export.done), || {
            "a pixel wave must set `done` on its last export alone".into()
        })?;
        require(last.has_valid_mask || self.generation >= Generation::Gfx11, || {
            "the last export lacks the valid mask".into()
        })?;
        let alive = last.exec & launched;
        require(alive == launched || may_kill, || "pixels die without KILL_ENABLE".into())?;
        Ok(alive)
    }

    /// What a living lane exported, and the samples that it keeps.
    pub fn pixel(&self, issued: &[Issued], lane: usize) -> Result<(Pixel, u32), Error> {
        let number = |value: Value| value.get().map(|bits| bits as u32);
        let mut pixel = Pixel::default();
        for (index, &(attachment, mask, format)) in self.colors.iter().enumerate() {
            let registers = self.registers(issued, &format!("mrt{index}"), format, lane)?;
            let channels = widen(registers, format);
            for channel in set_bits(mask.into()) {
                pixel.colors[attachment][channel] = number(channels[channel]);
            }
        }
        if self.depth_format == ZERO {
            return Ok((pixel, u32::MAX));
        }
        let registers = self.registers(issued, "mrtz", self.depth_format, lane)?;
        let [depth, stencil, mask, _] = widen(registers, self.depth_format);
        let depth = number(depth).filter(|_| self.depth_format != UINT16);
        pixel.depth = depth.map(|bits| f32::from_bits(bits).clamp(0.0, 1.0));
        pixel.stencil = number(stencil.field(0, 8)).filter(|_| field(self.control, 1, 1) == 1);
        let mask = match field(self.control, 8, 1) {
            1 => number(mask.field(0, 4)),
            _ => Some(u32::MAX),
        };
        Ok((pixel, mask.ok_or_else(|| Error::Protocol("the sample mask is undefined".into()))?))
    }

    fn registers(
        &self,
        issued: &[Issued],
        target: &str,
        format: u32,
        lane: usize,
    ) -> Result<[Value; 4], Error> {
        let find = |target: &str| issued.iter().find(|export| export.target == target);
        // From gfx11, the first target holds both sources of an even lane, and the second those of an odd one.
        let source = ["mrt0", "mrt1"].iter().position(|name| *name == target);
        if let Some((source, export)) = source.zip(find(&format!("dual_src_blend{}", lane % 2))) {
            return Ok(export.lanes[lane & !1 | source]);
        }
        let export = find(target).filter(|export| export.exec >> lane & 1 != 0);
        let export = export.ok_or_else(|| Error::Protocol(format!("a pixel lacks {target}")))?;
        let is_halves = (FIRST_OF_HALVES..ALL).contains(&format);
        require(self.generation >= Generation::Gfx11 || export.is_compressed == is_halves, || {
            format!("`compr` on {target} does not fit its format, {format}")
        })?;
        Ok(export.lanes[lane])
    }
}

fn widen(registers: [Value; 4], format: u32) -> [Value; 4] {
    let ([first, second, ..], none) = (registers, Value::unknown(32));
    match format {
        RED => [first, none, none, none],
        RED_GREEN => [first, second, none, none],
        RED_ALPHA => [first, none, none, second],
        FIRST_OF_HALVES..ALL => [0, 1, 2, 3].map(|channel| {
            let half = registers[channel as usize / 2].field(16 * (channel % 2), 16).get();
            let format = Format::named(HALVES[(format - FIRST_OF_HALVES) as usize]);
            half.zip(format).map_or(none, |(bits, f)| Value::known(f.unpack(bits, 16).into()))
        }),
        _ => registers,
    }
}
