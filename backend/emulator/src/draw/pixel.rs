//! Launches a pixel shader on the quads of one primitive, with the inputs that its registers ask for.

use super::exports::Exports;
use super::geometry::Primitive;
use super::raster::{Fragment, Quad, Shape};
use super::{Draw, Frame, Pixel, Shader, require};
use crate::launch::PIXEL_INPUT_VGPRS;
use crate::registers::*;
use crate::value::{Value, set_bits};
use crate::{Arguments, Error, FixedFunction, Generation, Launch, Stage, World};

const CENTER: [f64; 2] = [0.5, 0.5];

pub(super) struct Pixels<'a> {
    shader: &'a Shader<'a>,
    launch: Launch,
    addressed: u32,
    /// Each `SPI_PS_INPUT_CNTL`.
    controls: Vec<u32>,
    barycentrics: u32,
    shades_samples: bool,
    exports: Exports,
}

/// A lane's fragment, and its sample if the shader runs for each.
type Lane = (Fragment, Option<usize>);

fn known(number: f32) -> Value {
    Value::known(number.to_bits().into())
}

impl<'a> Pixels<'a> {
    pub fn new(shader: &'a Shader<'a>, vertex: &Shader, draw: &Draw) -> Result<Self, Error> {
        shader.require_wave_size(SPI_PS_IN_CONTROL, 15)?;
        let input_enable = shader.register(SPI_PS_INPUT_ENA)?;
        let input_address = shader.register(SPI_PS_INPUT_ADDR)?;
        require(field(input_enable, 11, 1) == 0 || input_enable & 0xf != 0, || {
            "a pixel shader that reads w must enable a perspective interpolant".into()
        })?;
        let count = match shader.program.target.generation {
            Generation::Gfx12 => {
                let config = |stage: &Shader| stage.register(SPI_SHADER_GS_OUT_CONFIG_PS);
                field(config(shader)? | config(vertex)?, 11, 6)
            }
            _ => field(shader.register(SPI_PS_IN_CONTROL)?, 0, 6),
        };
        let controls = (0..count).map(|at| shader.register(SPI_PS_INPUT_CNTL_0.plus(at)));
        let barycentrics = shader.register(SPI_BARYC_CNTL)?;
        Ok(Self {
            shader,
            launch: shader
                .launch(Stage::Pixel { input_enable, input_address }, SPI_SHADER_PGM_RSRC1_PS)?,
            addressed: input_address,
            controls: controls.collect::<Result<_, _>>()?,
            barycentrics,
            shades_samples: draw.shades_samples || field(barycentrics, 16, 2) == 2,
            exports: Exports::new(shader)?,
        })
    }

    pub fn shade(
        &self,
        primitive: &Primitive,
        shape: &Shape,
        quads: &[Quad],
        frame: &mut Frame,
        world: &mut World,
    ) -> Result<(), Error> {
        let mut lanes = Vec::<Lane>::new();
        for quad in quads {
            if !self.shades_samples {
                lanes.extend(quad.map(|fragment| (fragment, None)));
                continue;
            }
            for sample in 0..frame.samples {
                let own = quad.map(|f| Fragment { coverage: f.coverage & 1 << sample, ..f });
                if own.iter().any(|fragment| fragment.coverage != 0) {
                    // The coverage input is the whole pixel's even so.
                    lanes.extend(quad.map(|fragment| (fragment, Some(sample))));
                }
            }
        }
        let covered =
            |(fragment, sample): &Lane| fragment.coverage & sample.map_or(u32::MAX, |at| 1 << at);
        let attributes: Vec<_> = self.controls.iter().map(|&c| attribute(c, primitive)).collect();
        for wave in lanes.chunks(self.shader.program.target.wave_size) {
            let inputs: Vec<_> =
                wave.iter().map(|lane| self.inputs(shape, lane, frame.samples)).collect();
            let register = |at: usize| inputs.iter().map(|lane| lane[at]).collect();
            let arguments = Arguments {
                workgroup_size: [wave.len(), 1, 1],
                user_sgprs: self.shader.user_data.clone(),
                vgprs: (0..inputs[0].len()).map(register).collect(),
                helper_threads: (0..wave.len()).filter(|&at| covered(&wave[at]) == 0).collect(),
                fixed_function: Some(FixedFunction { attributes: attributes.clone() }),
                ..Arguments::default()
            };
            let issued = self.shader.run(&self.launch, arguments, world)?.issued;
            let launched = (0..wave.len()).map(|at| u64::from(covered(&wave[at]) != 0) << at).sum();
            for lane in set_bits(launched).filter(|_| self.exports.tests_depth_first()) {
                shape.write_depth(frame, &wave[lane].0, covered(&wave[lane]));
            }
            for lane in set_bits(self.exports.survivors(&issued, launched)?) {
                let (pixel, mask) = self.exports.pixel(&issued, lane)?;
                for (sample, depth) in
                    shape.samples(frame, &wave[lane].0, covered(&wave[lane]) & mask)
                {
                    let depth = if self.exports.has_depth() { pixel.depth } else { Some(depth) };
                    frame.pixels[sample] = Some(Pixel { depth, ..pixel.clone() });
                }
            }
        }
        Ok(())
    }

    /// The value of every VGPR that `SPI_PS_INPUT_ADDR` lays out.
    fn inputs(&self, shape: &Shape, (fragment, sample): &Lane, samples: usize) -> Vec<u32> {
        let positions = Frame::sample_positions(samples);
        let center = fragment.place(CENTER);
        let at_sample = sample.map_or(center, |at| fragment.place(positions[at]));
        let centroid = match fragment.coverage.count_ones() as usize {
            count if count == 0 || count == samples => center,
            _ => fragment.place(positions[fragment.coverage.trailing_zeros() as usize]),
        };
        let place = [center, centroid, at_sample, center][field(self.barycentrics, 16, 2) as usize];
        let bits = |reals: &[f64]| reals.iter().map(|&real| (real as f32).to_bits()).collect();
        let input = |index: usize| -> Vec<u32> {
            match index {
                0..=2 => bits(&shape.perspective([at_sample, center, centroid][index])),
                3 => bits(&shape.pull_model(center)),
                4..=6 => bits(&shape.linear([at_sample, center, centroid][index - 4])),
                8 | 9 => bits(&[place[index - 8]]),
                10 => bits(&[shape.depth(place)]),
                11 => bits(&[1.0 / shape.pull_model(place)[2]]),
                12 if field(self.barycentrics, 24, 1) == 1 => vec![shape.is_front.into()],
                12 => bits(&[if shape.is_front { 1.0 } else { -1.0 }]),
                13 => vec![(shape.layer << 16 | sample.unwrap_or(0) << 8 | 2) as u32],
                14 => vec![fragment.coverage],
                15 => vec![(fragment.y << 16 | fragment.x) as u32],
                _ => vec![0; PIXEL_INPUT_VGPRS[index]],
            }
        };
        set_bits(u64::from(self.addressed & 0xffff)).flat_map(input).collect()
    }
}

/// P0, P10 and P20 of each channel of one input.
fn attribute(control: u32, primitive: &Primitive) -> [[Value; 3]; 4] {
    let [is_default, is_flat, is_sprite] = [5, 10, 17].map(|bit| field(control, bit, 1) == 1);
    let zero = Value::ZERO;
    if is_sprite && primitive.len() == 1 {
        let one = known(1.0);
        return [[zero, one, zero], [zero, zero, one], [zero; 3], [one, zero, zero]];
    }
    [0, 1, 2, 3].map(|channel| {
        let corners = [0, 1, 2].map(|at| {
            let parameters = &primitive[at % primitive.len()].parameters;
            let parameter = parameters.get(field(control, 0, 5) as usize);
            parameter.map_or(Value::unknown(32), |parameter| parameter[channel])
        });
        let step = |to: Value| match (corners[0].get(), to.get()) {
            (Some(from), Some(to)) => {
                known(f32::from_bits(to as u32) - f32::from_bits(from as u32))
            }
            _ => Value::unknown(32),
        };
        let default = field(control, if channel == 3 { 8 } else { 9 }, 1);
        match (is_default, is_flat) {
            // Both bits together pass the three vertices on as they are.
            (true, true) => corners,
            (true, false) => [known(default as f32), zero, zero],
            (false, true) => [corners[0], zero, zero],
            (false, false) => [corners[0], step(corners[1]), step(corners[2])],
        }
    })
}
