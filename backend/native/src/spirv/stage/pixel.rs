//! A fragment shader's inputs, and what the hardware must know of how it behaves.

use spirv::{BuiltIn, ExecutionMode, GlslStd450Op as Glsl};
use wavesmith_core::StageKind;
use wavesmith_core::pipeline::UserData;

use super::{Registers, Slot};
use crate::Result;
use crate::ir::float_compare::GREATER;
use crate::ir::{FLAT, Float, Label, Op, Source, Type, Value};
use crate::object::pal::{self, Register};
use crate::spirv::Translator;
use crate::spirv::module::{EntryPoint, Id, malformed};
use crate::spirv::pointers::{Place, Pointer};
use crate::spirv::values::{Operand, mismatch};

/// The bits of `SPI_PS_INPUT_ENA`. Each place to interpolate at has a linear twin.
const AT_SAMPLE: u8 = 0;
const AT_CENTER: u8 = 1;
const AT_CENTROID: u8 = 2;
const LINEAR: u8 = 4;
const POSITION: u8 = 8;
const FRONT_FACE: u8 = 12;
const ANCILLARY: u8 = 13;
const COVERAGE: u8 = 14;
const WHOLE_POSITION: u8 = 15;

/// The rings and the view.
const OWN_USER_DATA: u32 = 2;

#[derive(Default)]
pub struct PixelFacts {
    /// Where a discarded pixel goes on, if its lane must help to export its neighbour.
    pub before_exports: Option<Label>,
    discards: bool,
    runs_per_sample: bool,
    /// The variables of the built-ins that get their value where they are read.
    late_inputs: Vec<(Place, BuiltIn)>,
    /// How each barycentric changes along x and y: in perspective, and linear.
    slopes: Option<[[[Value; 2]; 2]; 2]>,
    /// The bits of `DB_SHADER_CONTROL` that execution modes decide.
    mode_bits: u32,
}

/// Fields of `DB_SHADER_CONTROL`.
const EARLY_THEN_LATE_DEPTH: u32 = 1 << 4;
const KILL: u32 = 1 << 6;
const RUN_EVEN_IF_HIDDEN: u32 = 3 << 9;
const DEPTH_BEFORE_SHADER: u32 = 1 << 12;

impl PixelFacts {
    pub(super) fn note_mode(&mut self, mode: ExecutionMode) {
        self.mode_bits |= match mode {
            ExecutionMode::EarlyFragmentTests => DEPTH_BEFORE_SHADER | EARLY_THEN_LATE_DEPTH,
            ExecutionMode::DepthLess => 1 << 13,
            ExecutionMode::DepthGreater => 2 << 13,
            ExecutionMode::PostDepthCoverage => 1 << 23,
            _ => 0,
        };
    }

    pub(super) fn tests_early(&self) -> bool {
        self.mode_bits & DEPTH_BEFORE_SHADER != 0
    }

    pub(super) fn discards(&self) -> bool {
        self.discards
    }

    /// `DB_SHADER_CONTROL`, without the bits that say what is exported.
    pub(super) fn depth_control(&self, writes_memory: bool) -> u32 {
        let order = if writes_memory { RUN_EVEN_IF_HIDDEN } else { EARLY_THEN_LATE_DEPTH };
        self.mode_bits | order | if self.discards { KILL } else { 0 }
    }
}

/// A demote changes the one, and the other is refused only if the shader comes to read it.
fn is_late(built_in: BuiltIn) -> bool {
    matches!(built_in, BuiltIn::HelperInvocation | BuiltIn::PrimitiveId)
}

impl Translator<'_> {
    pub(in crate::spirv) fn pixel_stage(&mut self, entry: &EntryPoint) -> Result<Registers> {
        self.describe(entry, StageKind::Ps, self.target.lanes())?;
        self.reserve_user_data(OWN_USER_DATA, pal::GRAPHICS_USER_SGPRS);
        self.declare_globals()?;
        let graphics = &self.pipeline.graphics;
        self.pixel.runs_per_sample =
            graphics.samples != 1 && (graphics.sample_shading || self.asks_for_samples(entry));
        self.start_variables(entry, Self::pixel_input)?;
        for port in &self.inputs {
            if let [Slot { built_in: Some(built_in), .. }] = port.slots[..]
                && is_late(built_in)
            {
                self.pixel.late_inputs.push((port.pointer.place, built_in));
            }
        }
        // Only here is every quad sure to be whole.
        self.pixel.slopes = self.module.features.interpolates.then(|| {
            [false, true].map(|is_linear| {
                self.barycentrics(Slot { is_linear, ..Slot::default() }, AT_CENTER).map(|weight| {
                    [0, 1].map(|axis| self.difference(weight, Float::Single, axis, false))
                })
            })
        });
        let has_two_sources =
            self.outputs.iter().flat_map(|port| &port.slots).any(|slot| slot.is_second_source);
        self.pixel.before_exports =
            (has_two_sources && self.target.shuffles_dual_sources).then(|| self.b.open_block());
        let mut returns = self.call(entry.function, &[])?.is_some();
        if let Some(label) = self.pixel.before_exports {
            if returns {
                self.b.leave(label)?;
            }
            returns = self.b.close()?;
        }
        let outputs = if returns { self.final_outputs()? } else { Vec::new() };
        let mut registers = self.export_pixel(&outputs, returns)?;
        if returns {
            self.b.leave(Label::ROOT)?;
        }
        registers.push((
            Register::BarycentricControl,
            if self.pixel.runs_per_sample { 2 << 16 } else { 0 },
        ));
        self.finish().map(|()| registers)
    }

    /// Whether an input makes the shader run once for each sample.
    fn asks_for_samples(&self, entry: &EntryPoint) -> bool {
        use spirv::Decoration;
        let asks = |id: Id| {
            self.module.decorations(id).any(|each| match each.kind {
                Decoration::BuiltIn => [BuiltIn::SampleId, BuiltIn::SamplePosition]
                    .iter()
                    .any(|&known| known as u32 == each.value),
                kind => kind == Decoration::Sample,
            })
        };
        self.module.words[entry.interface.clone()].iter().any(|&id| match self.entry(id) {
            crate::spirv::values::Entry::Unplaced(ty) => {
                asks(id) || asks(self.types[self.types.innermost(self.types[ty].element).0].id)
            }
            _ => false,
        })
    }

    fn require_pixels(&self) -> Result<()> {
        let is_pixel = self.b.shader.interface.kind == StageKind::Ps;
        if is_pixel { Ok(()) } else { Err(malformed("only a fragment shader may do this")) }
    }

    pub(in crate::spirv) fn note_discard(&mut self) -> Result<()> {
        self.pixel.discards = true;
        self.require_pixels()
    }

    pub(in crate::spirv) fn is_helper(&mut self) -> Result<Value> {
        let is_live =
            self.require_pixels().map(|()| self.b.emit(Op::IsLive, Type::BOOL, &[], 0))?;
        Ok(self.b.op(Op::Not, &[is_live]))
    }

    fn system_value(&mut self, input: u8) -> Value {
        self.b.input(Source::PixelInput(input), 0)
    }

    fn ancillary(&mut self, start: u32, width: u32) -> Value {
        let all = self.system_value(ANCILLARY);
        self.b.field(Op::UBfe, all, start, width)
    }

    /// Where an input attachment is read.
    pub(in crate::spirv) fn pixel_and_layer(&mut self) -> Result<[Value; 3]> {
        let both = self.require_pixels().map(|()| self.system_value(WHOLE_POSITION))?;
        let [x, y] = [0, 16].map(|start| self.b.field(Op::UBfe, both, start, 16));
        Ok([x, y, self.ancillary(16, 13)])
    }

    fn barycentrics(&mut self, slot: Slot, place: u8) -> [Value; 2] {
        let place = if self.pipeline.graphics.samples == 1 { AT_CENTER } else { place };
        [0, 1].map(|index| {
            self.b.input(Source::PixelInput(place + if slot.is_linear { LINEAR } else { 0 }), index)
        })
    }

    fn varying(&mut self, slot: Slot, number: u32, weights: [Value; 2]) -> Value {
        let is_flat = slot.is_flat || !slot.is_float || slot.bits == 64;
        let (weights, imm) =
            if is_flat { ([Value::UNDEF; 2], number | FLAT) } else { (weights, number) };
        let dword = self.b.emit(Op::Varying, Type::DWORD, &weights, imm);
        self.narrowed(slot, dword)
    }

    fn pixel_input(&mut self, slot: Slot) -> Result<Value> {
        if let Some(number) = slot.varying() {
            let place = if slot.is_per_sample
                || self.pixel.runs_per_sample && self.pipeline.graphics.sample_shading
            {
                AT_SAMPLE
            } else if slot.is_centroid {
                AT_CENTROID
            } else {
                AT_CENTER
            };
            let weights = self.barycentrics(slot, place);
            return Ok(self.varying(slot, number, weights));
        }
        let (built_in, part) = (slot.built_in.ok_or_else(mismatch)?, slot.index.min(3) as u8);
        Ok(match built_in {
            BuiltIn::FragCoord if part < 3 => self.system_value(POSITION + part),
            BuiltIn::FragCoord | BuiltIn::SamplePosition => {
                let own = self.system_value(POSITION + part);
                self.b.op(if built_in == BuiltIn::FragCoord { Op::Rcp } else { Op::Fract }, &[own])
            }
            BuiltIn::FrontFacing => {
                let sign = self.system_value(FRONT_FACE);
                self.math(Float::Single).compare_with(GREATER, sign, 0.0)
            }
            BuiltIn::SampleId if self.pixel.runs_per_sample => self.ancillary(8, 4),
            BuiltIn::SampleId => Value::ZERO,
            BuiltIn::SampleMask if part > 0 => Value::ZERO,
            BuiltIn::SampleMask if self.pixel.runs_per_sample => {
                let args = [self.b.constant(1), self.ancillary(8, 4)];
                let args = [self.b.op(Op::Shl, &args), self.system_value(COVERAGE)];
                self.b.op(Op::And, &args)
            }
            BuiltIn::SampleMask => self.system_value(COVERAGE),
            BuiltIn::Layer => self.ancillary(16, 13),
            _ if is_late(built_in) => {
                self.b.unset(if slot.bits == 1 { Type::BOOL } else { Type::DWORD })
            }
            _ => self.common_built_in(built_in, slot.index)?,
        })
    }

    /// The value at this point of the program, if the place is that of a late input.
    pub(in crate::spirv) fn late_input(&mut self, place: Place) -> Option<Result<Value>> {
        Some(match self.pixel.late_inputs.iter().find(|late| late.0 == place)?.1 {
            BuiltIn::HelperInvocation => self.is_helper(),
            other => self.common_built_in(other, 0),
        })
    }

    /// Interpolates a whole input again, and reads the part that the pointer means.
    pub(in crate::spirv) fn interpolate_at(
        &mut self,
        op: Glsl,
        id: Id,
        at: &[Id],
    ) -> Result<Operand> {
        let pointer = self.require_pixels().and_then(|()| self.pointer(id))?;
        let port = self
            .inputs
            .iter()
            .find(|port| port.pointer.place == pointer.place)
            .ok_or_else(mismatch)?;
        let (ty, slots) = (port.pointer.ty, port.slots.clone());
        let offset = match (op, at) {
            (Glsl::InterpolateAtCentroid, []) => None,
            (Glsl::InterpolateAtSample, &[sample]) => {
                Some(self.scalar(sample).map(|sample| self.sample_offset(sample))?)
            }
            (Glsl::InterpolateAtOffset, &[offset]) => {
                let offset = self.numbers(offset)?;
                let format = self.format_of(offset.ty)?;
                Some([0, 1].map(|axis| {
                    self.b.convert_float(self.part(offset, axis), format, Float::Single)
                }))
            }
            _ => return Err(mismatch()),
        };
        let missing = || malformed("the module lacks the capability InterpolationFunction");
        let (mut parts, slopes) = (Vec::new(), self.pixel.slopes.ok_or_else(missing)?);
        for slot in slots {
            let mut weights =
                self.barycentrics(slot, if offset.is_some() { AT_CENTER } else { AT_CENTROID });
            for (weight, slopes) in weights.iter_mut().zip(slopes[usize::from(slot.is_linear)]) {
                let steps = offset.into_iter().flatten().zip(slopes);
                for (distance, slope) in steps.filter(|step| step.0 != Value::ZERO) {
                    *weight = self.math(Float::Single).mad(slope, distance, *weight);
                }
            }
            parts.push(self.varying(slot, slot.varying().ok_or_else(mismatch)?, weights));
        }
        let (value, first) = (self.of_parts(ty, &parts)?, self.b.variable_count());
        let copy = self.allocate(ty, matches!(pointer.place, Place::Array(_)))?;
        self.store(copy, value)?;
        let result = self.load(Pointer { place: copy.place, ..pointer });
        self.b.forget(first);
        result
    }

    /// From the pixel's centre.
    fn sample_offset(&mut self, sample: Value) -> [Value; 2] {
        if self.pipeline.graphics.samples == 1 {
            return [Value::ZERO; 2];
        }
        let sample = self.b.with(Op::And, sample, 15);
        let offset = self.b.with(Op::Shl, sample, 3);
        let handle = [
            self.user_data(UserData::Rings),
            self.b.with(Op::IAdd, offset, pal::SAMPLE_POSITIONS_OFFSET),
        ];
        let position = self.load_table(handle, 2);
        self.b.halves(position).map(|axis| self.math(Float::Single).with(Op::FAdd, axis, -0.5))
    }
}
