//! The hardware around the shaders of gfx10.3 and later: a dispatch, and a draw through an NGG shader in
//! pass-through mode, a rasteriser and a pixel shader.
//!
//! Everything about a stage comes from its registers. Where they and the code disagree, the run fails.

mod exports;
mod geometry;
mod pixel;
mod raster;

use std::cell::{Cell, RefCell};

use crate::registers::{self, Register, field};
use crate::{Arguments, Error, Launch, Outcome, Program, Registers, Stage, World};

/// One stage as a driver has set it up.
pub struct Shader<'a> {
    program: &'a Program,
    entry: u64,
    registers: &'a Registers,
    user_data: Vec<u32>,
    /// What the scratch ring holds for each lane.
    pub scratch_bytes_per_lane: u32,
    /// See [`Arguments::clears_memory`].
    pub clears_memory: bool,
    /// Instructions that may still run, over all workgroups.
    pub steps_left: Cell<u64>,
    /// Whether each of the program's instructions has run.
    pub visited: RefCell<Vec<bool>>,
}

impl<'a> Shader<'a> {
    pub fn new(
        program: &'a Program,
        entry: u64,
        registers: &'a Registers,
        user_data: Vec<u32>,
    ) -> Self {
        Self {
            program,
            entry,
            registers,
            user_data,
            scratch_bytes_per_lane: 0,
            clears_memory: false,
            steps_left: Arguments::default().step_limit.into(),
            visited: vec![false; program.instructions.len()].into(),
        }
    }

    fn register(&self, register: Register) -> Result<u32, Error> {
        self.registers.get(self.program.target.generation, register)
    }

    fn launch(&self, stage: Stage, rsrc1: Register) -> Result<Launch, Error> {
        let rsrc2 = self.register(rsrc1.plus(1))?;
        let sixth_bit = if stage == Stage::Compute { 0 } else { field(rsrc2, 27, 1) };
        let (loaded, given) = (field(rsrc2, 1, 5) | sixth_bit << 5, self.user_data.len());
        let most = if stage == Stage::Compute { 16 } else { 32 };
        require(loaded as usize == given && given <= most, || {
            format!("RSRC2 loads {loaded} user SGPRs of at most {most}, and there are {given}")
        })?;
        let lds_granules = match stage {
            Stage::Compute => field(rsrc2, 15, 9),
            Stage::Geometry => field(rsrc2, 19, 8),
            _ => 0,
        };
        Ok(Launch {
            stage,
            entry: self.entry,
            rsrc1: self.register(rsrc1)?,
            rsrc2,
            lds_bytes: 512 * lds_granules,
            gds_bytes: 0,
            scratch_bytes_per_lane: self.scratch_bytes_per_lane,
        })
    }

    fn require_wave_size(&self, register: Register, wave32_bit: u32) -> Result<(), Error> {
        let size = 64 >> field(self.register(register)?, wave32_bit, 1);
        require(size == self.program.target.wave_size, || format!("{} says wave{size}", register.0))
    }

    fn run(&self, launch: &Launch, given: Arguments, world: &mut World) -> Result<Outcome, Error> {
        let (step_limit, clears_memory) = (self.steps_left.get(), self.clears_memory);
        let arguments = Arguments { step_limit, clears_memory, ..given };
        let outcome = crate::run(self.program, launch, &arguments, world)?;
        self.steps_left.set(step_limit - outcome.steps);
        self.visited
            .borrow_mut()
            .iter_mut()
            .zip(&outcome.visited)
            .for_each(|(all, now)| *all |= now);
        Ok(outcome)
    }
}

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Protocol(complaint())) }
}

/// Runs every workgroup of a compute shader, one after the other.
pub fn dispatch(shader: &Shader, groups: [u32; 3], world: &mut World) -> Result<(), Error> {
    let launch = shader.launch(Stage::Compute, registers::COMPUTE_PGM_RSRC1)?;
    let size = |axis| shader.register(registers::COMPUTE_NUM_THREAD_X.plus(axis));
    let workgroup_size = [size(0)?, size(1)?, size(2)?].map(|size| field(size, 0, 13) as usize);
    let [width, height, depth] = groups;
    for index in 0..width * height * depth {
        let arguments = Arguments {
            workgroup_size,
            workgroup_id: [index % width, index / width % height, index / width / height],
            user_sgprs: shader.user_data.clone(),
            ..Arguments::default()
        };
        shader.run(&launch, arguments, world)?;
    }
    Ok(())
}

/// A list of triangles or points with no indices. Nothing is culled by its facing, depth is clamped and always
/// passes, and the first vertex provokes. Viewport `n` is the frame, moved right by `n` pixels.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    pub vertices: u32,
    pub instances: u32,
    pub are_points: bool,
    /// The pixel shader runs for each sample, even if its registers do not ask.
    pub shades_samples: bool,
    /// Where [`crate::BufferDescriptor::attribute_ring`] points, in memory mapped as a ring.
    pub attribute_ring: u64,
}

impl Draw {
    /// Enough for one workgroup, at the offset at which it is placed.
    pub const ATTRIBUTE_RING_SIZE: u32 = geometry::RING_OFFSET + 256 * 32 * 16;
}

/// What the last fragment at a sample exported. `None` is a channel that it left undefined.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pixel {
    /// By attachment, widened to 32 bits.
    pub colors: [[Option<u32>; 4]; 8],
    pub depth: Option<f32>,
    pub stencil: Option<u32>,
}

/// A square target with layers, and one or four samples.
#[derive(Clone, Debug)]
pub struct Frame {
    size: usize,
    layers: usize,
    samples: usize,
    /// By layer, row, column and sample.
    pub pixels: Vec<Option<Pixel>>,
    /// By layer, row and column: an edge passes so close that another rasteriser may decide otherwise.
    pub is_near_edge: Vec<bool>,
}

impl Frame {
    /// Where the samples of a pixel are. These are Vulkan's standard places.
    pub fn sample_positions(samples: usize) -> &'static [[f64; 2]] {
        match samples {
            4 => &[[0.375, 0.125], [0.875, 0.375], [0.125, 0.625], [0.625, 0.875]],
            _ => &[[0.5, 0.5]],
        }
    }

    pub fn new(size: usize, layers: usize, samples: usize) -> Self {
        let (count, samples) = (size * size * layers, Self::sample_positions(samples).len());
        let (pixels, is_near_edge) = (vec![None; count * samples], vec![false; count]);
        Self { size, layers, samples, pixels, is_near_edge }
    }
}

/// Draws into `frame`. Without a pixel shader, only depth is written.
pub fn draw(
    vertex: &Shader,
    pixel: Option<&Shader>,
    draw: &Draw,
    frame: &mut Frame,
    world: &mut World,
) -> Result<(), Error> {
    let geometry = geometry::Geometry::new(vertex)?;
    let pixels = pixel.map(|shader| pixel::Pixels::new(shader, vertex, draw)).transpose()?;
    for primitive in geometry.run(draw, world)? {
        let Some(shape) = raster::Shape::new(&primitive, frame) else { continue };
        let quads = shape.rasterise(frame);
        match &pixels {
            Some(pixels) => pixels.shade(&primitive, &shape, &quads, frame, world)?,
            None => quads.iter().flatten().for_each(|fragment| {
                shape.write_depth(frame, fragment, fragment.coverage);
            }),
        }
    }
    Ok(())
}
