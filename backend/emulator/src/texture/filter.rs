//! Sampling: the level of detail, wrapping, comparison, filtering, gathers and the seams of cubes.
//!
//! Weights and levels are exact, where hardware keeps eight bits of each fraction. A layer is truncated, since
//! not every GPU rounds it as Vulkan asks: the shader must.

use super::{Dimension, ImageDescriptor, SamplerDescriptor, Wrap, fetch};
use crate::value::sign_extend;
use crate::{Fault, Lookup, LookupKind, Memory};

/// For each face of a cube, the directions of s, t and its normal.
const FACES: [[[i64; 3]; 3]; 6] = [
    [[0, 0, -1], [0, -1, 0], [1, 0, 0]],
    [[0, 0, 1], [0, -1, 0], [-1, 0, 0]],
    [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
    [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
    [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
    [[-1, 0, 0], [0, -1, 0], [0, 0, -1]],
];

pub(super) struct Filter<'a> {
    pub memory: &'a Memory,
    pub image: ImageDescriptor,
    pub sampler: SamplerDescriptor,
    pub lookup: &'a Lookup,
}

fn real(bits: u32) -> f64 {
    f32::from_bits(bits).into()
}

/// Sums texels by weight. A lone texel keeps its bits, so integers pass through.
fn blend(parts: &[(f64, [u32; 4])]) -> [u32; 4] {
    if let [(_, only)] = parts {
        return *only;
    }
    let sum = |at: usize| parts.iter().map(|(weight, texel)| weight * real(texel[at])).sum::<f64>();
    [0, 1, 2, 3].map(|channel| (sum(channel) as f32).to_bits())
}

impl Filter<'_> {
    pub fn run(&self) -> Result<[u32; 4], Fault> {
        let unclamped = self.level_of_detail();
        let least = f64::from(self.lookup.min_level.unwrap_or(0.0)).max(0.0);
        let level = unclamped.max(least).min(f64::from(self.image.levels - 1));
        let level = if self.sampler.blends_levels { level } else { (level + 0.5).ceil() - 1.0 };
        let (finer, fraction) = (level as u32, level.fract());
        match self.lookup.kind {
            LookupKind::LevelOfDetail => {
                Ok([level, unclamped, 0.0, 0.0].map(|level| (level as f32).to_bits()))
            }
            LookupKind::Gather(channel) => {
                let texels = self.footprint(finer, true)?;
                Ok([2, 3, 1, 0].map(|at| texels[at % texels.len()].1[channel as usize]))
            }
            _ => {
                let filtered =
                    |level| self.footprint(level, self.sampler.is_linear).map(|all| blend(&all));
                if fraction == 0.0 {
                    return filtered(finer);
                }
                Ok(blend(&[(1.0 - fraction, filtered(finer)?), (fraction, filtered(finer + 1)?)]))
            }
        }
    }

    fn level_of_detail(&self) -> f64 {
        let Lookup { level, gradients, bias, .. } = self.lookup;
        if let Some(level) = level {
            return real(*level);
        }
        let length = |steps: &[f32]| {
            let scaled = steps.iter().zip(self.image.size).take(self.image.dimension.axes());
            scaled.map(|(&step, size)| (f64::from(step) * f64::from(size)).powi(2)).sum::<f64>()
        };
        let (along_x, along_y) = gradients.split_at(gradients.len() / 2);
        length(along_x).max(length(along_y)).log2() / 2.0 + f64::from(bias.unwrap_or(0.0))
    }

    fn coordinate(&self, index: usize) -> f64 {
        self.lookup.coordinates.get(index).map_or(0.0, |&bits| real(bits))
    }

    /// The texels around the coordinates with their weights, x changing fastest.
    fn footprint(&self, level: u32, is_linear: bool) -> Result<Vec<(f64, [u32; 4])>, Fault> {
        let (size, axes) = (self.image.level_size(level), self.image.dimension.axes());
        // A face's coordinates run from 1 to 2.
        let origin = if self.image.dimension == Dimension::Cube { 1.0 } else { 0.0 };
        let position = [0, 1, 2].map(|axis| {
            let offset = sign_extend(u64::from(self.lookup.offsets.unwrap_or(0) >> (8 * axis)), 6);
            let scaled = (self.coordinate(axis) - origin) * f64::from(size[axis]) + offset as f64;
            let finite = if scaled.is_nan() { 0.0 } else { scaled.clamp(-1e15, 1e15) };
            finite - if is_linear { 0.5 } else { 0.0 }
        });
        let tap = |corner: usize| {
            let (mut weight, mut texel) = (1.0, [0; 3]);
            for axis in 0..axes {
                let (step, fraction) = (corner >> axis & 1, position[axis].rem_euclid(1.0));
                weight *= [1.0 - fraction, fraction][step];
                texel[axis] = position[axis].floor() as i64 + step as i64;
            }
            let value = match self.image.dimension {
                Dimension::Cube => self.cube_texel(level, [texel[0], texel[1]], is_linear),
                _ => self.wrapped_texel(level, texel),
            };
            Ok((weight, value?))
        };
        (0..if is_linear { 1 << axes } else { 1 }).map(tap).collect()
    }

    fn wrapped_texel(&self, level: u32, texel: [i64; 3]) -> Result<[u32; 4], Fault> {
        let (sizes, axes) = (self.image.level_size(level), self.image.dimension.axes());
        let mut place = [0, 0, (self.coordinate(axes) as u32).min(sizes[2] - 1)];
        for axis in 0..axes {
            let (at, size) = (texel[axis], i64::from(sizes[axis]));
            place[axis] = match self.sampler.wrap {
                Wrap::Repeat => at.rem_euclid(size),
                Wrap::Mirror => at.rem_euclid(2 * size).min((-1 - at).rem_euclid(2 * size)),
                Wrap::Edge => at.clamp(0, size - 1),
                Wrap::Border => at.clamp(-1, size),
            } as u32;
        }
        self.compared(level, place)
    }

    /// The third coordinate is the face plus eight times the layer.
    fn cube_texel(&self, level: u32, texel: [i64; 2], crosses: bool) -> Result<[u32; 4], Fault> {
        let [size, _, faces] = self.image.level_size(level);
        let (size, slice) = (i64::from(size), self.coordinate(2) as i64);
        let face = (slice.rem_euclid(8) as usize).min(5);
        let first_face = 6 * ((slice.max(0) / 8) as u32).min((faces / 6).max(1) - 1);
        let read = |texel: [i64; 2]| {
            // In half texels from the cube's centre, a texel past an edge lies furthest along its new normal.
            let [s, t] = texel.map(|at| 2 * at.clamp(-1, size) + 1 - size);
            let [along_s, along_t, normal] = FACES[face];
            let point = [0, 1, 2].map(|at| s * along_s[at] + t * along_t[at] + size * normal[at]);
            let dot = |axis: [i64; 3]| (0..3).map(|at| axis[at] * point[at]).sum::<i64>();
            let face = (0..6).max_by_key(|&face| dot(FACES[face][2])).unwrap_or(face);
            let [x, y] = [0, 1].map(|at| ((dot(FACES[face][at]) + size) / 2).min(size - 1) as u32);
            self.compared(level, [x, y, first_face + face as u32])
        };
        let inside = texel.map(|at| at.clamp(0, size - 1));
        if !crosses {
            return read(inside);
        }
        if inside[0] == texel[0] || inside[1] == texel[1] {
            return read(texel);
        }
        let around = [read(inside)?, read([texel[0], inside[1]])?, read([inside[0], texel[1]])?];
        Ok(blend(&around.map(|texel| (1.0 / 3.0, texel))))
    }

    fn compared(&self, level: u32, place: [u32; 3]) -> Result<[u32; 4], Fault> {
        let texel = fetch(self.memory, &self.image, self.image.locate(level, place, 0))?;
        let Some(reference) = self.lookup.reference else { return Ok(texel) };
        let order = reference.partial_cmp(&f32::from_bits(texel[0]));
        let passes =
            order.is_some_and(|order| self.sampler.comparison >> (order as i8 + 1) & 1 != 0);
        Ok([f32::from(u8::from(passes)).to_bits(); 4])
    }
}
