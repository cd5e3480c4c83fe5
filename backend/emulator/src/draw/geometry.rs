//! Launches a vertex shader as an NGG shader in pass-through mode, and assembles what it exports.

use super::{Draw, Shader, require};
use crate::registers::*;
use crate::value::{Value, low_bits};
use crate::workgroup::Issued;
use crate::{Arguments, Error, FixedFunction, Generation, Launch, Outcome, Stage, World};

/// Where a workgroup's attributes start in the ring. It is not 0, so that code must apply it.
pub(super) const RING_OFFSET: u32 = 3 * 512;
const FIRST_USER_SGPR: usize = 8;
const UNDEFINED: [Value; 4] = [Value { bits: 0, undefined: u32::MAX as u64 }; 4];

pub(super) struct Vertex {
    /// NaN where the shader left it undefined, as is any other float here.
    pub position: [f64; 4],
    pub point_size: f64,
    pub layer: u32,
    pub viewport: u32,
    pub clip_distances: Vec<f64>,
    pub cull_distances: Vec<f64>,
    pub parameters: Vec<[Value; 4]>,
}

/// One vertex or three.
pub(super) type Primitive = Vec<Vertex>;

pub(super) struct Geometry<'a> {
    shader: &'a Shader<'a>,
    generation: Generation,
    launch: Launch,
    needs_allocation: bool,
    most_vertices: u32,
    most_primitives: u32,
    outputs: u32,
    positions: usize,
    parameters: usize,
}

impl<'a> Geometry<'a> {
    pub fn new(shader: &'a Shader<'a>) -> Result<Self, Error> {
        let generation = shader.program.target.generation;
        let stages = shader.register(VGT_SHADER_STAGES_EN)?;
        shader.require_wave_size(VGT_SHADER_STAGES_EN, 22)?;
        // A real export stage, the primitive generator, and pass-through. gfx12 has no other way.
        let wanted = if generation >= Generation::Gfx12 { 0 } else { 2 << 3 | 1 << 13 | 1 << 25 };
        require(stages & (0xff | 1 << 13 | 1 << 25) == wanted, || {
            format!("VGT_SHADER_STAGES_EN is {stages:#x}, which is not NGG in pass-through mode")
        })?;
        require(field(shader.register(SPI_SHADER_IDX_FORMAT)?, 0, 4) == 1, || {
            "SPI_SHADER_IDX_FORMAT does not expect one dword".into()
        })?;
        require(field(shader.register(GE_NGG_SUBGRP_CNTL)?, 0, 9) == 1, || {
            "GE_NGG_SUBGRP_CNTL amplifies primitives".into()
        })?;

        let control = shader.register(GE_CNTL)?;
        let (most_vertices, most_primitives) = if generation >= Generation::Gfx11 {
            (field(control, 9, 9), field(control, 0, 9))
        } else {
            let on_chip = shader.register(VGT_GS_ONCHIP_CNTL)?;
            (field(on_chip, 0, 11), field(on_chip, 11, 11))
        };
        let most_outputs = field(shader.register(GE_MAX_OUTPUT_PER_SUBGROUP)?, 0, 10);
        let fits = (3..=most_outputs.min(256)).contains(&most_vertices);
        require(fits && (1..=256).contains(&most_primitives), || {
            format!("{most_vertices} vertices and {most_primitives} primitives make no workgroup")
        })?;

        let outputs = shader.register(PA_CL_VS_OUT_CNTL)?;
        let positions = 1 + field(outputs, 21, 3).count_ones() as usize;
        let formats = shader.register(SPI_SHADER_POS_FORMAT)?;
        require(u64::from(formats) == 0x4444 & low_bits(4 * positions as u32), || {
            format!("PA_CL_VS_OUT_CNTL has {positions} positions, whose formats are {formats:#x}")
        })?;
        let uses = [0xf << 16, 0x0f0f, 0xf0f0].map(|bits| outputs & bits != 0);
        require((0..3).all(|at| !uses[at] || field(outputs, 21 + at as u32, 1) == 1), || {
            format!(
                "PA_CL_VS_OUT_CNTL is {outputs:#x}, which uses a vector that it does not enable"
            )
        })?;
        Ok(Self {
            shader,
            generation,
            launch: shader.launch(Stage::Geometry, SPI_SHADER_PGM_RSRC1_GS)?,
            needs_allocation: generation < Generation::Gfx11 || field(stages, 26, 1) == 0,
            most_vertices,
            most_primitives,
            outputs,
            positions,
            parameters: parameter_count(shader)?,
        })
    }

    /// Instances share workgroups, as they may on hardware.
    pub fn run(&self, draw: &Draw, world: &mut World) -> Result<Vec<Primitive>, Error> {
        let corners = if draw.are_points { 1 } else { 3 };
        let whole = draw.vertices - draw.vertices % corners;
        let ids: Vec<_> = (0..draw.instances * whole).map(|at| [at % whole, at / whole]).collect();
        let group_size = (self.most_vertices / corners).min(self.most_primitives) * corners;
        let mut primitives = Vec::new();
        for group in ids.chunks(group_size as usize) {
            let packed = self.pack_primitives(group.len() as u32, corners);
            world.memory.forget_ring(draw.attribute_ring);
            let outcome = self.shader.run(&self.launch, self.arguments(group, &packed), world)?;
            self.check_protocol(&outcome, group.len(), &packed)?;
            let vertex = |thread| self.vertex(&outcome.issued, thread, draw, world);
            for first in (0..group.len()).step_by(corners as usize) {
                let threads = first..first + corners as usize;
                primitives.push(threads.map(vertex).collect::<Result<_, _>>()?);
            }
        }
        Ok(primitives)
    }

    fn pack_primitives(&self, vertices: u32, corners: u32) -> Vec<u32> {
        let width = if self.generation >= Generation::Gfx12 { 9 } else { 10 };
        let pack = |first: u32| (0..corners).map(|at| (first + at) << (width * at)).sum();
        (0..vertices).step_by(corners as usize).map(pack).collect()
    }

    fn arguments(&self, group: &[[u32; 2]], packed: &[u32]) -> Arguments {
        let size = self.shader.program.target.wave_size as u32;
        let (vertices, primitives) = (group.len() as u32, packed.len() as u32);
        let waves = vertices.div_ceil(size);
        let each = |value: &dyn Fn(u32) -> u32| (0..waves).map(value).collect::<Vec<_>>();
        let share = |total: u32, wave: u32| total.saturating_sub(wave * size).min(size);
        let wave_info =
            |wave| share(vertices, wave) | share(primitives, wave) << 8 | wave << 24 | waves << 28;
        let ring_offset = |wave| match self.generation {
            // The bits above the offset hold something else.
            Generation::Gfx11 | Generation::Gfx12 => 0x5a5a_8000 | (RING_OFFSET / 512),
            _ => wave * size * self.launch.scratch_bytes_per_lane.next_multiple_of(4),
        };
        let mut wave_sgprs = vec![
            (2, each(&|_| 0x5a5 | vertices << 12 | primitives << 22)),
            (3, each(&wave_info)),
            (5, each(&ring_offset)),
        ];
        let user_data = self.shader.user_data.iter().map(|&value| each(&|_| value));
        wave_sgprs.extend((FIRST_USER_SGPR..).zip(user_data));

        // Each input has its register, and the component count that loads it.
        let [primitive_id, vertex_id, instance_id] = match self.generation {
            Generation::Gfx12 => [(1, 1), (3, 0), (4, 1)],
            _ => [(2, 2), (5, 0), (8, 3)],
        };
        let (for_primitives, for_vertices) =
            (field(self.launch.rsrc1, 29, 2), field(self.launch.rsrc2, 16, 2));
        let ids = |which: usize| group.iter().map(|ids| ids[which]).collect::<Vec<_>>();
        let corners = vertices / primitives;
        let numbers = ids(0).into_iter().step_by(corners as usize).map(|id| id / corners).collect();
        let mut vgprs = vec![packed.to_vec()];
        for ((register, needed), loaded, values) in [
            (primitive_id, for_primitives, numbers),
            (vertex_id, for_vertices, ids(0)),
            (instance_id, for_vertices, ids(1)),
        ] {
            if loaded >= needed {
                vgprs.resize(register, Vec::new());
                vgprs.push(values);
            }
        }
        Arguments {
            workgroup_size: [(waves * size) as usize, 1, 1],
            wave_sgprs,
            vgprs,
            fixed_function: Some(FixedFunction::default()),
            ..Arguments::default()
        }
    }

    fn check_protocol(
        &self,
        outcome: &Outcome,
        vertices: usize,
        packed: &[u32],
    ) -> Result<(), Error> {
        let requests = outcome.messages.iter().filter(|message| message.name == "MSG_GS_ALLOC_REQ");
        let requests: Vec<_> = requests.map(|message| (message.wave, message.m0)).collect();
        let wanted = [(0, Some((packed.len() << 12 | vertices) as u32))];
        let wanted = &wanted[..usize::from(self.needs_allocation)];
        require(requests == wanted, || {
            format!(
                "GS_ALLOC_REQ came from these waves with this M0: {requests:x?}, not {wanted:x?}"
            )
        })?;

        let size = self.shader.program.target.wave_size;
        for wave in 0..vertices.div_ceil(size) {
            let lanes = |total: usize| low_bits(total.saturating_sub(wave * size).min(size) as u32);
            let sent = |prefix: &'static str| {
                let own = outcome.issued.iter().filter(move |e| e.wave == wave && e.exec != 0);
                own.filter(move |export| export.target.starts_with(prefix))
            };
            let summary = |e: &Issued| (e.target.clone(), e.exec, e.done);
            let found: Vec<_> = sent("prim").chain(sent("pos")).map(summary).collect();
            let position = |at| (format!("pos{at}"), lanes(vertices), at + 1 == self.positions);
            let primitive = Some(("prim".into(), lanes(packed.len()), true)).filter(|e| e.1 != 0);
            let wanted: Vec<_> =
                primitive.into_iter().chain((0..self.positions).map(position)).collect();
            require(found == wanted, || {
                format!("wave {wave} exports (target, lanes, done) {found:x?}, not {wanted:x?}")
            })?;
            let most = if self.generation >= Generation::Gfx11 { 0 } else { self.parameters };
            let is_expected = |e: &Issued| e.target[5..].parse().is_ok_and(|at: usize| at < most);
            require(sent("param").all(is_expected), || {
                format!("wave {wave} exports a parameter beyond the {most} that have room")
            })?;
        }
        let is_passed_on = |(thread, &given): (usize, &u32)| {
            self.exported(&outcome.issued, "prim", thread)[0].get() == Some(given.into())
        };
        require(packed.iter().enumerate().all(is_passed_on), || {
            "a primitive is not exported as it came".into()
        })
    }

    fn exported(&self, issued: &[Issued], target: &str, thread: usize) -> [Value; 4] {
        let size = self.shader.program.target.wave_size;
        let (wave, lane) = (thread / size, thread % size);
        let is_it = |e: &&Issued| e.wave == wave && e.target == target && e.exec >> lane & 1 != 0;
        issued.iter().find(is_it).map_or(UNDEFINED, |export| export.lanes[lane])
    }

    fn vertex(
        &self,
        issued: &[Issued],
        thread: usize,
        draw: &Draw,
        world: &World,
    ) -> Result<Vertex, Error> {
        let is_on = |bit: u32| field(self.outputs, bit, 1) == 1;
        let mut vectors = (0..).map(|at| self.exported(issued, &format!("pos{at}"), thread));
        let [position, misc, low, high] = [true, is_on(21), is_on(22), is_on(23)]
            .map(|is_sent| is_sent.then(|| vectors.next()).flatten().unwrap_or(UNDEFINED));
        let real = |value: Value| value.get().map_or(f64::NAN, |b| f32::from_bits(b as u32).into());
        let distances = |first: u32| {
            let all = (first..).zip(low.into_iter().chain(high));
            all.filter(|&(bit, _)| is_on(bit)).map(|(_, value)| real(value)).collect()
        };
        let index = |bit: u32, shift: u32, width: u32| match is_on(bit) {
            true => misc[2].field(shift, width).get().map(|bits| bits as u32).ok_or_else(|| {
                Error::Protocol("a vertex has an undefined layer or viewport".into())
            }),
            false => Ok(0),
        };
        let parameter = |at: usize| {
            if self.generation < Generation::Gfx11 {
                return self.exported(issued, &format!("param{at}"), thread);
            }
            let element = (thread / 32 * self.parameters + at) * 32 + thread % 32;
            let address = draw.attribute_ring + u64::from(RING_OFFSET) + 16 * element as u64;
            [0, 4, 8, 12].map(|at| world.memory.read(address + at, 4).unwrap_or(UNDEFINED[0]))
        };
        Ok(Vertex {
            position: position.map(real),
            point_size: if is_on(16) { real(misc[0]) } else { 1.0 },
            layer: index(18, 0, 11)?,
            viewport: index(19, 16, 16)?,
            clip_distances: distances(0),
            cull_distances: distances(8),
            parameters: (0..self.parameters).map(parameter).collect(),
        })
    }
}

fn parameter_count(shader: &Shader) -> Result<usize, Error> {
    let (register, count_at, none_at) = match shader.program.target.generation {
        Generation::Gfx12 => (SPI_SHADER_GS_OUT_CONFIG_PS, 0, 10),
        _ => (SPI_VS_OUT_CONFIG, 1, 7),
    };
    let config = shader.register(register)?;
    Ok(if field(config, none_at, 1) == 1 { 0 } else { field(config, count_at, 5) as usize + 1 })
}
