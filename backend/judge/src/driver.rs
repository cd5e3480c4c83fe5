//! A driver for the emulator, written from `docs/spirv-abi.md`. It knows nothing of a pipeline's code but the reply.

use wavesmith_checkers::{hazards, waits};
use wavesmith_core::elf::Elf;
use wavesmith_core::pipeline::{Layout, Pipeline};
use wavesmith_core::{CodeObject, RelocationTarget, Stage, StageKind};
use wavesmith_emulator::{
    self as emulator, Doubts, Frame, Images, Pixel, Program, Registers, Shader,
};
use wavesmith_emulator::{Error, Target, World, llvm};

use crate::formats;
use crate::scene::{Draw, FRAME_SIZE, Results, STENCIL_REFERENCE, Scene};
use crate::tables::{ATTRIBUTE_RING, Tables, buffer_address, image_address};

const LOAD_ADDRESS: u64 = 0x5a5a_c0de_0000;

struct LoadedStage {
    stage: Stage,
    program: Program,
    registers: Registers,
}

/// A code object in the GPU's memory.
pub struct Loaded<'a> {
    pipeline: &'a Pipeline,
    layout: Layout,
    image: Vec<u8>,
    stages: Vec<LoadedStage>,
    pub target: Target,
    /// LLVM's disassembly of all stages.
    pub listing: String,
    /// How many instructions each stage may run in one scene.
    pub step_limit: u64,
}

pub struct Emulated {
    /// A channel that the code left undefined reads as 0.
    pub results: Results,
    /// For each pixel of the results.
    pub is_near_edge: Vec<bool>,
    pub doubts: Doubts,
    /// Whether each instruction ran.
    pub visited: Vec<bool>,
}

impl<'a> Loaded<'a> {
    /// Fails unless the emulator knows all the code, and the wait and hazard checkers pass it.
    pub fn new(pipeline: &'a Pipeline, code: &CodeObject) -> Result<Self, String> {
        let mut file = code.elf.clone();
        for relocation in &code.relocations {
            let RelocationTarget::Image { offset } = relocation.target else {
                return Err(format!("{relocation:?} does not point into the image"));
            };
            let target = (LOAD_ADDRESS + offset).wrapping_add_signed(relocation.addend);
            let applied = relocation.kind.apply(&mut file, LOAD_ADDRESS, relocation.offset, target);
            applied.ok_or_else(|| format!("{relocation:?} cannot be applied"))?;
        }
        let elf = Elf::parse(&file).map_err(|error| error.message)?;
        let (text_offset, _) = elf.section(".text").ok_or("the code object has no code")?;

        let (mut stages, mut listing) = (Vec::new(), String::new());
        let mut disassembled: Option<(Target, String)> = None;
        for stage in &code.stages {
            let target = Target::find(code.gpu.name(), stage.wave_size as usize);
            let target = target.ok_or_else(|| format!("the emulator lacks {}", code.gpu))?;
            let text = match disassembled.take() {
                Some((done_for, text)) if done_for == target => text,
                _ => llvm::disassemble(target, &file).map_err(|error| error.to_string())?,
            };
            let own = lines_between(&text, stage.entry_offset - text_offset, stage.code_size);
            waits::check(&own, target)?;
            hazards::check(&own, target)?;
            let program = Program::from_disassembly(target, &own, LOAD_ADDRESS + text_offset);
            let program = program.map_err(|error| error.to_string())?;
            let registers = Registers(stage.registers.clone());
            stages.push(LoadedStage { stage: stage.clone(), program, registers });
            listing += &format!("{:?}:\n{own}", stage.kind);
            disassembled = Some((target, text));
        }
        let layout = pipeline.layout.as_ref().or(code.layout.as_ref());
        let mut layout = layout.ok_or("neither the request nor the reply has a layout")?.clone();
        layout.address32_hi = code.address32_hi.unwrap_or(layout.address32_hi);
        let (target, _) = disassembled.ok_or("the reply has no stage")?;
        file.truncate(code.image_size as usize);
        Ok(Self { pipeline, layout, image: file, stages, target, listing, step_limit: 1_000_000 })
    }

    /// With `clears_memory`, LDS and scratch start as zeros, not undefined.
    pub fn run(&self, scene: &Scene, clears_memory: bool) -> Result<Emulated, Error> {
        let mut world = World { images: Images::in_memory(), ..World::default() };
        world.memory.map_read_only(LOAD_ADDRESS, &self.image);
        world.memory.watch_for_races();
        let tables =
            Tables::new(self.target, self.pipeline, &self.layout, scene, &mut world.memory);
        let shader = |kind: StageKind, view: u32| {
            let LoadedStage { stage, program, registers } =
                self.stages.iter().find(|loaded| loaded.stage.kind == kind)?;
            let user_data = stage.user_data.iter().map(|&entry| tables.user_data(entry, view));
            let entry = LOAD_ADDRESS + stage.entry_offset;
            let mut shader = Shader::new(program, entry, registers, user_data.collect());
            (shader.scratch_bytes_per_lane, shader.clears_memory) =
                (stage.scratch_size, clears_memory);
            shader.steps_left.set(self.step_limit);
            Some(shader)
        };
        let lacks = |kind| Error::Launch(format!("the reply has no {kind} stage"));

        let (mut results, mut is_near_edge, mut visited) = Default::default();
        if let Some(draw) = &scene.draw {
            let mut frame =
                Frame::new(FRAME_SIZE as usize, draw.layers as usize, draw.samples as usize);
            let call = emulator::Draw {
                vertices: draw.vertices,
                instances: draw.instances,
                are_points: draw.are_points,
                shades_samples: self.pipeline.graphics.sample_shading,
                attribute_ring: ATTRIBUTE_RING,
            };
            for view in (0..32).filter(|view| draw.view_mask.max(1) >> view & 1 != 0) {
                let vertex = shader(StageKind::Gs, view).ok_or_else(|| lacks("gs"))?;
                let pixel = shader(StageKind::Ps, view);
                emulator::draw(&vertex, pixel.as_ref(), &call, &mut frame, &mut world)?;
                visited =
                    [Some(vertex), pixel].iter().flatten().flat_map(|s| s.visited.take()).collect();
            }
            results = resolve(draw, &frame);
            is_near_edge = frame.is_near_edge;
        } else {
            let compute = shader(StageKind::Cs, 0).ok_or_else(|| lacks("cs"))?;
            emulator::dispatch(&compute, scene.groups, &mut world)?;
            visited = compute.visited.take();
        }

        let region = |address| world.memory.region(address).expect("no store takes undefined bits");
        for (index, buffer) in scene.buffers.iter().enumerate() {
            results
                .buffers
                .push(buffer.result(&region(buffer_address(index))[..buffer.bytes.len()]));
        }
        for (index, image) in scene.images.iter().enumerate() {
            let bytes = if image.is_read_back() { region(image_address(index)) } else { &[] };
            results.images.push(bytes.to_vec().into());
        }
        Ok(Emulated { results, is_near_edge, doubts: world.memory.doubts(), visited })
    }
}

/// The lines of a disassembly whose comments give an address in a range.
fn lines_between(text: &str, start: u64, size: u32) -> String {
    let address = |line: &str| {
        u64::from_str_radix(line.split_once("//")?.1.split_once(':')?.0.trim(), 16).ok()
    };
    let is_inside = |line: &&str| {
        address(line).is_some_and(|at| (start..start + u64::from(size)).contains(&at))
    };
    text.split_inclusive('\n').filter(is_inside).collect()
}

/// Does the blender's part, and makes one value of each pixel's samples.
fn resolve(draw: &Draw, frame: &Frame) -> Results {
    let pixels = || frame.pixels.chunks(draw.samples as usize);
    let channel = |pixel: &Option<Pixel>, location: usize, channel: usize| {
        let source = |at: usize| pixel.as_ref().and_then(|p| p.colors[at][channel]).unwrap_or(0);
        match draw.multiplies_sources {
            true => (f32::from_bits(source(0)) * f32::from_bits(source(1))).to_bits(),
            false => source(location),
        }
    };
    let colors = draw.targets.iter().enumerate().map(|(location, target)| {
        let takes_first = || draw.samples == 1 || formats::describe(target.format).is_integer();
        let color = |samples: &[Option<Pixel>]| {
            [0, 1, 2, 3].map(|at| {
                let all =
                    samples.iter().map(|sample| f32::from_bits(channel(sample, location, at)));
                let mean = || (all.sum::<f32>() / samples.len() as f32).to_bits();
                if takes_first() { channel(&samples[0], location, at) } else { mean() }
            })
        };
        pixels().filter(|_| target.channels != 0).map(color).collect()
    });
    let first = || pixels().map(|samples| samples[0].as_ref());
    let stencil = |pixel: &Pixel| pixel.stencil.map_or(STENCIL_REFERENCE, |value| value as u8);
    Results {
        colors: colors.collect(),
        depth: first().map(|pixel| pixel.and_then(|pixel| pixel.depth).unwrap_or(0.0)).collect(),
        stencil: first().map(|pixel| pixel.map_or(0, stencil)).collect(),
        ..Results::default()
    }
}
