//! A vertex shader as an NGG shader in pass-through mode: each wave forwards the primitives that it is
//! given, and shades its vertices.

use spirv::BuiltIn;
use wavesmith_core::StageKind;
use wavesmith_core::pipeline::UserData;

use super::{Linkage, Registers, Slot, Wanted};
use crate::Result;
use crate::budget::limit;
use crate::ir::{Access, Address, Label, Op, Source, Space, Type, Value, counters, export};
use crate::object::pal::{self, Register};
use crate::spirv::Translator;
use crate::spirv::module::{EntryPoint, malformed};

/// The SGPRs that the hardware fills.
const GROUP_INFO: u8 = 2;
const WAVE_INFO: u8 = 3;
const ATTRIBUTE_OFFSET: u8 = 5;

/// Export targets.
const POSITION: u32 = 12;
const PRIMITIVE: u32 = 20;
const PARAMETER: u32 = 32;

/// The vertices, and the primitives, in one NGG workgroup.
const GROUP_SIZE: u32 = 128;
/// The rings, the attributes, their rates, two bases, the draw and the view.
const OWN_USER_DATA: u32 = 7;

impl Translator<'_> {
    /// Without `wanted`, every output is exported.
    pub(in crate::spirv) fn vertex_stage(
        &mut self,
        entry: &EntryPoint,
        wanted: Option<&Wanted>,
    ) -> Result<(Registers, Linkage)> {
        self.describe(entry, StageKind::Gs, GROUP_SIZE)?;
        self.reserve_user_data(OWN_USER_DATA, pal::GRAPHICS_USER_SGPRS);
        self.b.effect(Op::EnableAllLanes, &[], 0);
        if !self.target.has_attribute_ring {
            self.request_room()?;
        }
        let counts = self.b.input(Source::Sgpr, WAVE_INFO);
        let [has_primitive, has_vertex] =
            [8, 0].map(|start| self.b.emit(Op::FirstLanes, Type::BOOL, &[counts], start));
        self.only_if(has_primitive, |t| {
            let primitive = t.b.input(Source::Vgpr, 0);
            t.export(
                PRIMITIVE,
                [primitive, Value::UNDEF, Value::UNDEF, Value::UNDEF],
                export::DONE,
            );
            Ok(())
        })?;
        let result = self.only_if(has_vertex, |t| {
            t.declare_globals()?;
            let mut fetched = Default::default();
            t.start_variables(entry, |t, slot| match slot.built_in {
                Some(built_in) => t.vertex_built_in(built_in, slot.index),
                None => t.fetch(slot, &mut fetched),
            })?;
            t.call(entry.function, &[])?
                .ok_or_else(|| malformed("a vertex shader never returns"))?;
            let outputs = t.final_outputs()?;
            let linkage = match wanted {
                Some(wanted) => Linkage::packed(&outputs, &t.b.shader, wanted)?,
                None => Linkage::of_outputs(&outputs),
            };
            Ok((t.export_vertex(&outputs, &linkage.parameters)?, linkage))
        })?;
        self.b.leave(Label::ROOT)?;
        self.finish().map(|()| result)
    }

    fn only_if<T>(
        &mut self,
        condition: Value,
        arm: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let label = self.b.open_if(condition);
        let result = arm(self)?;
        self.b.leave(label)?;
        self.b.open_else();
        self.b.leave(label)?;
        self.b.close().map(|_| result)
    }

    fn wave_number(&mut self) -> Value {
        let info = self.b.input(Source::Sgpr, WAVE_INFO);
        self.b.field(Op::UBfe, info, 24, 4)
    }

    /// The first wave tells the hardware how many vertices and primitives the workgroup will export.
    fn request_room(&mut self) -> Result<()> {
        const GS_ALLOC_REQ: u32 = 9;
        let wave = self.wave_number();
        let is_first = self.b.equals(wave, 0);
        self.only_if(is_first, |t| {
            let info = t.b.input(Source::Sgpr, GROUP_INFO);
            let [vertices, primitives] = [12, 22].map(|start| t.b.field(Op::UBfe, info, start, 9));
            let raised = t.b.with(Op::Shl, primitives, 12);
            let both = t.b.op(Op::Or, &[raised, vertices]);
            t.b.effect(Op::SendMessage, &[both], GS_ALLOC_REQ);
            Ok(())
        })
    }

    pub(super) fn vertex_built_in(&mut self, built_in: BuiltIn, part: u32) -> Result<Value> {
        let [vertex, instance] = self.target.vertex_id_registers;
        let (register, base) = match built_in {
            BuiltIn::VertexIndex => (vertex, UserData::BaseVertex),
            BuiltIn::InstanceIndex => (instance, UserData::BaseInstance),
            BuiltIn::BaseVertex => return Ok(self.user_data(UserData::BaseVertex)),
            BuiltIn::BaseInstance => return Ok(self.user_data(UserData::BaseInstance)),
            BuiltIn::DrawIndex => return Ok(self.user_data(UserData::DrawIndex)),
            _ => return self.common_built_in(built_in, part),
        };
        let args = [self.b.input(Source::Vgpr, register), self.user_data(base)];
        Ok(self.b.op(Op::IAdd, &args))
    }

    fn export_vertex(
        &mut self,
        outputs: &[(Slot, Value)],
        parameters: &[[Value; 4]],
    ) -> Result<Registers> {
        let (positions, output_control) = self.positions(outputs)?;
        let has_memory_to_finish =
            self.writes_memory || self.target.waits_for_attribute_ring && !parameters.is_empty();
        if self.target.waits_for_attribute_ring {
            self.export_parameters(parameters);
        }
        // Pixels may start as soon as the last position is out.
        if has_memory_to_finish {
            self.b.effect(Op::Drain, &[], counters::STORE);
        }
        for (index, &position) in (0..).zip(&positions) {
            self.export(
                POSITION + index,
                position,
                if index as usize + 1 == positions.len() { export::DONE } else { 0 },
            );
        }
        if !self.target.waits_for_attribute_ring {
            self.export_parameters(parameters);
        }
        const FOUR_COMPONENTS: u32 = 4;
        let formats = (0..positions.len()).map(|index| FOUR_COMPONENTS << (4 * index)).sum();
        let mut registers = pal::pass_through(GROUP_SIZE, parameters.len() as u32, &self.target);
        registers.extend([
            (Register::PositionFormat, formats),
            (Register::VertexOutputControl, output_control),
        ]);
        Ok(registers)
    }

    /// What the position exports hold, and `PA_CL_VS_OUT_CNTL` to match.
    fn positions(&mut self, outputs: &[(Slot, Value)]) -> Result<(Vec<[Value; 4]>, u32)> {
        let all = |wanted| {
            outputs
                .iter()
                .filter(move |output| output.0.built_in == Some(wanted))
                .map(|output| output.1)
        };
        let is_written = |value: &Value| *value != Value::UNDEF;
        let mut position = [0.0, 0.0, 0.0, 1.0].map(|default| self.b.float(default));
        position
            .iter_mut()
            .zip(all(BuiltIn::Position))
            .filter(|pair| is_written(&pair.1))
            .for_each(|(own, value)| *own = value);
        let (mut positions, mut control) = (vec![position], 0);

        let graphics = &self.pipeline.graphics;
        let size = all(BuiltIn::PointSize).find(is_written).filter(|_| !graphics.never_points);
        let layer = if graphics.multiview {
            Some(self.user_data(UserData::ViewIndex))
        } else {
            all(BuiltIn::Layer).find(is_written)
        };
        let viewport = all(BuiltIn::ViewportIndex).find(is_written);
        if size.or(layer).or(viewport).is_some() {
            let raised = viewport.map(|viewport| self.b.with(Op::Shl, viewport, 16));
            let both = raised.into_iter().chain(layer).reduce(|a, b| self.b.op(Op::Or, &[a, b]));
            positions.push([size, None, both, None].map(|value| value.unwrap_or(Value::UNDEF)));
            control |= u32::from(size.is_some()) << 16
                | u32::from(layer.is_some()) << 18
                | u32::from(viewport.is_some()) << 19
                | 1 << 21;
        }

        // A distance that is never below zero removes nothing.
        let can_remove = |value: &Value| {
            is_written(value)
                && self.b.shader.constant(*value).is_none_or(|bits| bits > i32::MAX as u32)
        };
        let mut distances: Vec<_> = all(BuiltIn::ClipDistance).filter(can_remove).collect();
        let clipped = distances.len();
        distances.extend(all(BuiltIn::CullDistance).filter(can_remove));
        limit(distances.len(), 8, "clip and cull distances")?;
        control |= ((1 << clipped) - 1) | ((1 << distances.len()) - 1) << 8;
        for (index, four) in distances.chunks(4).enumerate() {
            positions.push(
                [0, 1, 2, 3].map(|channel| four.get(channel).copied().unwrap_or(Value::UNDEF)),
            );
            control |= 1 << (22 + index);
        }
        control |= u32::from(positions.len() > 1) << 24;
        Ok((positions, control))
    }

    fn export_parameters(&mut self, parameters: &[[Value; 4]]) {
        let written =
            (0..).zip(parameters).filter(|(_, parameter)| **parameter != [Value::UNDEF; 4]);
        if !self.target.has_attribute_ring {
            return written
                .for_each(|(index, &parameter)| self.export(PARAMETER + index, parameter, 0));
        }
        let ring = self.load_from(UserData::Rings, pal::ATTRIBUTE_RING_OFFSET, 4);
        let mut words = [0, 1, 2, 3].map(|index| self.b.extract(ring, index));
        words[1] = self.b.with(Op::Or, words[1], (16 * parameters.len() as u32) << 16);
        let (wave, start) = (self.wave_number(), self.b.input(Source::Sgpr, ATTRIBUTE_OFFSET));
        let (first, start) =
            (self.b.with(Op::IMul, wave, self.target.lanes()), self.b.with(Op::And, start, 0x7fff));
        let every_lane = self.b.constant(u32::MAX);
        let index = self.b.count_below([every_lane; 2], first, &self.target);
        let address = Address {
            base: self.b.collect(&words),
            index,
            offset: Value::ZERO,
            scalar_offset: self.b.with(Op::Shl, start, 9),
        };
        for (number, parameter) in written {
            let access = Access {
                offset: 16 * number as i32,
                indexed: true,
                volatile: true,
                policy: self.target.device_store,
                ..Access::new(Space::Buffer, 16)
            };
            let data = self.b.collect(parameter);
            self.b.memory(Op::Store, Type::VOID, access, address, Some(data));
        }
    }
}
