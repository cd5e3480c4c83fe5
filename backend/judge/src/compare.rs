//! Compares what two runs of a scene left behind.

use std::collections::HashSet;

use wavesmith_core::pipeline::Number;
use wavesmith_emulator::float16;

use crate::formats;
use crate::scene::{Buffer, FRAME_SIZE, Kind, Results, Scene};

/// A float may be off by `relative` times the larger of its size and `floor`, and by one step of its format.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub relative: f64,
    pub floor: f64,
    /// A dword that is declared as an integer may hold a float.
    pub distrusts_integers: bool,
}

impl Tolerance {
    /// For a shader that was written to be compared.
    pub const STRICT: Self = Self { relative: 1e-4, floor: 1.0, distrusts_integers: false };
    /// For any shader.
    pub const LOOSE: Self = Self { relative: 2e-3, floor: 0.25, distrusts_integers: true };
}

/// A nudge of the inputs stands for one rounding error, and a shader makes many.
const NUDGE_FACTOR: f64 = 4.0;

#[derive(Clone, Copy, Debug)]
enum Place {
    Buffer { index: usize, offset: usize },
    Image { index: usize, texel: usize, channel: usize },
    Color { location: usize, pixel: usize, channel: usize },
    Depth(usize),
    Stencil(usize),
}

impl Place {
    fn pixel(self) -> Option<usize> {
        match self {
            Self::Color { pixel, .. } | Self::Depth(pixel) | Self::Stencil(pixel) => Some(pixel),
            _ => None,
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Buffer { index, offset } => write!(out, "buffer {index} byte {offset}"),
            Self::Image { index, texel, channel } => {
                write!(out, "image {index} texel {texel}.{channel}")
            }
            Self::Color { location, channel, .. } => write!(out, "colour {location}.{channel}"),
            Self::Depth(_) => write!(out, "depth"),
            Self::Stencil(_) => write!(out, "stencil"),
        }?;
        let size = FRAME_SIZE as usize;
        self.pixel().map_or(Ok(()), |at| {
            write!(out, " at {:?}", [at % size, at / size % size, at / size / size])
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reading {
    Integer(u64),
    /// With the step of its format.
    Real(f64, f64),
}

impl Reading {
    fn bits(self) -> u64 {
        match self {
            Self::Integer(bits) => bits,
            Self::Real(number, _) => number.to_bits(),
        }
    }

    fn as_real(self, tolerance: Tolerance) -> Option<(f64, f64)> {
        match self {
            Self::Real(number, step) => Some((number, step)),
            Self::Integer(bits) => {
                let number = f64::from(f32::from_bits(u32::try_from(bits).ok()?));
                let is_likely = number == 0.0 || (1e-20..1e20).contains(&number.abs());
                (tolerance.distrusts_integers && is_likely).then_some((number, 0.0))
            }
        }
    }
}

/// A channel as its format would keep it.
fn channel(bits: u32, format: u32, is_stored: bool) -> Reading {
    let (format, number) = (formats::describe(format), f64::from(f32::from_bits(bits)));
    // An attachment's channels come from the shader in at least 11 bits.
    let kept = if is_stored { format.bits } else { format.bits.max(11) };
    let (step, clamped) = (0.5f64.powi(kept as i32 - 1), |low| number.max(low).min(1.0));
    match format.number {
        Number::Uint => Reading::Integer(u64::from(bits).min((1 << format.bits.min(32)) - 1)),
        Number::Sint => {
            let limit = 1i64 << (format.bits.min(32) - 1);
            Reading::Integer(i64::from(bits as i32).clamp(-limit, limit - 1) as u32 as u64)
        }
        Number::Snorm => Reading::Real(clamped(-1.0), 2.0 * step),
        Number::Float if format.bits >= 32 => Reading::Real(number, 0.0),
        Number::Float => {
            // One side saturates before it takes the mean of four samples, and the other after.
            let limit = if is_stored { 65504.0 } else { 65504.0 / 4.0 };
            let number = number.clamp(if format.bits < 16 { 0.0 } else { -limit }, limit);
            let fraction_bits = if is_stored && format.bits < 16 { 5 } else { 10 };
            Reading::Real(number, number.abs() * 0.5f64.powi(fraction_bits))
        }
        _ => Reading::Real(clamped(0.0), step),
    }
}

fn texels(index: usize, format: u32, bytes: &[u8]) -> impl Iterator<Item = (Place, Reading)> {
    let texel = formats::texel(format);
    bytes.chunks_exact(texel.size()).enumerate().flat_map(move |(at, bytes)| {
        let channels = texel.decode(bytes).into_iter().take(texel.widths().len()).enumerate();
        channels.map(move |(which, bits)| {
            (Place::Image { index, texel: at, channel: which }, channel(bits, format, true))
        })
    })
}

fn scalars(index: usize, buffer: &Buffer, bytes: &[u8], all: &mut Vec<(Place, Reading)>) {
    let mut offset = 0;
    while offset < bytes.len() {
        let (size, is_float) = match buffer.kinds.get(offset) {
            Some(&Kind::Float(size)) => (size as usize, true),
            Some(&Kind::Integer(size)) => (size as usize, false),
            _ => (1, false),
        };
        let own = &bytes[offset..(offset + size).min(bytes.len())];
        let bits = own.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let reading = match size {
            2 if is_float => {
                Reading::Real(float16::decode(bits), float16::decode(bits).abs() / 1024.0)
            }
            4 if is_float => Reading::Real(f32::from_bits(bits as u32).into(), 0.0),
            8 if is_float => Reading::Real(f64::from_bits(bits), 0.0),
            _ => Reading::Integer(bits),
        };
        all.push((Place::Buffer { index, offset }, reading));
        offset += size;
    }
}

fn readings(scene: &Scene, results: &Results) -> Vec<(Place, Reading)> {
    let mut all = Vec::new();
    for (index, (buffer, bytes)) in scene.buffers.iter().zip(&results.buffers).enumerate() {
        match buffer.format {
            Some(format) => {
                all.extend(texels(index, format, bytes).enumerate().map(|(at, (_, reading))| {
                    let offset = at * formats::describe(format).bits as usize / 8;
                    (Place::Buffer { index, offset }, reading)
                }))
            }
            None => scalars(index, buffer, bytes, &mut all),
        }
    }
    for (index, (image, bytes)) in scene.images.iter().zip(&results.images).enumerate() {
        all.extend(texels(index, image.format, bytes));
    }
    let targets = scene.draw.iter().flat_map(|draw| &draw.targets);
    for (location, (target, colors)) in targets.zip(&results.colors).enumerate() {
        for (pixel, color) in colors.iter().enumerate() {
            all.extend((0..4).filter(|at| target.channels >> at & 1 != 0).map(|at| {
                (
                    Place::Color { location, pixel, channel: at },
                    channel(color[at], target.format, false),
                )
            }));
        }
    }
    for (pixel, (&depth, &stencil)) in results.depth.iter().zip(&results.stencil).enumerate() {
        all.push((Place::Depth(pixel), Reading::Real(depth.into(), 0.0)));
        all.push((Place::Stencil(pixel), Reading::Integer(stencil.into())));
    }
    all
}

/// What a run that does nothing would leave.
fn untouched(scene: &Scene, like: &Results) -> Results {
    let images = scene.images.iter().zip(&like.images);
    Results {
        buffers: scene.buffers.iter().map(|buffer| buffer.result(&buffer.bytes)).collect(),
        images: images.map(|(image, read)| image.bytes[..read.len()].to_vec().into()).collect(),
        colors: like.colors.iter().map(|colors| vec![[0; 4]; colors.len()]).collect(),
        depth: vec![0.0; like.depth.len()],
        stencil: vec![0; like.stencil.len()],
    }
}

#[derive(Debug, Default)]
pub struct Comparison {
    /// How many compared values the reference changed to something finite. Depth counts only without colour.
    pub changed: usize,
    /// How many different values those are.
    pub distinct: usize,
    /// How many changed values the nudge moved too far to be compared.
    pub unstable: usize,
    pub wrong: usize,
    /// Some of those that are wrong.
    pub examples: Vec<String>,
}

impl Comparison {
    /// Whether agreeing says little.
    pub fn is_trivial(&self) -> bool {
        self.changed < 8 || self.distinct < 2 || self.unstable > self.changed
    }
}

/// `nudged` holds the reference's results for nudged copies of the scene, which widen each value's tolerance.
pub fn compare(
    scene: &Scene,
    [expected, found]: [&Results; 2],
    nudged: &[Results],
    is_near_edge: &[bool],
    tolerance: Tolerance,
) -> Comparison {
    let before = readings(scene, &untouched(scene, expected));
    let has_color = expected.colors.iter().any(|colors| !colors.is_empty());
    let [expected, found] = [expected, found].map(|results| readings(scene, results));
    assert_eq!(expected.len(), found.len(), "the two runs are of different scenes");
    let nudged: Vec<_> = nudged.iter().map(|results| readings(scene, results)).collect();
    let (mut comparison, mut distinct) = (Comparison::default(), HashSet::new());
    for (at, (&(place, wanted), &(_, got))) in expected.iter().zip(&found).enumerate() {
        if place.pixel().is_some_and(|pixel| is_near_edge.get(pixel) == Some(&true)) {
            continue;
        }
        let is_changed = wanted.bits() != before[at].1.bits();
        if !is_changed && got.bits() == wanted.bits() {
            continue;
        }
        let real = wanted.as_real(tolerance);
        let distance = |other: Reading| match (real, other.as_real(tolerance)) {
            _ if other == wanted => 0.0,
            (Some((a, _)), Some((b, _))) if a.is_nan() && b.is_nan() => 0.0,
            (Some((a, _)), Some((b, _))) if !(a - b).is_nan() => (a - b).abs(),
            _ => f64::INFINITY,
        };
        let (size, step) =
            real.map_or((0.0, 0.0), |(n, step)| (n.abs().max(tolerance.floor), step));
        let (size, step) = if size.is_finite() { (size, step) } else { (0.0, 0.0) };
        let spread = nudged.iter().map(|all| distance(all[at].1)).fold(0.0, f64::max);
        if spread > size / 50.0 {
            comparison.unstable += 1;
            continue;
        }
        let is_minor =
            has_color && matches!(place, Place::Depth(_)) || matches!(place, Place::Stencil(_));
        if is_changed && !is_minor && real.is_none_or(|(number, _)| number.is_finite()) {
            comparison.changed += 1;
            distinct.insert(wanted.bits());
        }
        if distance(got) > tolerance.relative * size + step.max(0.0) + NUDGE_FACTOR * spread {
            comparison.wrong += 1;
            let show = |reading| match reading {
                Reading::Integer(bits) => format!("{bits:#x}"),
                Reading::Real(number, _) => format!("{:?}", number as f32),
            };
            let example = || format!("{place} is {}, not {}", show(got), show(wanted));
            // Neighbours tend to be wrong in the same way.
            let is_news = comparison.wrong.is_power_of_two() || comparison.wrong % 100 == 0;
            comparison.examples.extend((is_news && comparison.examples.len() < 20).then(example));
        }
    }
    Comparison { distinct: distinct.len(), ..comparison }
}
