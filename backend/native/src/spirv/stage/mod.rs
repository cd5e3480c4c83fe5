//! What surrounds an entry point: its execution modes, and the variables of its interface.
//!
//! Inputs are written into their variables before the entry point runs, and outputs are read from
//! theirs after it. Whatever turns out to be unused is pruned like any other code.

mod colors;
mod compute;
mod fetch;
mod link;
mod pixel;
mod vertex;

pub use link::{Linkage, Wanted};
pub use pixel::PixelFacts;
use spirv::{BuiltIn, Decoration, ExecutionMode, StorageClass};
use wavesmith_core::StageKind;
use wavesmith_core::pipeline::UserData;

use super::Translator;
use super::module::{EntryPoint, Id, WHOLE, malformed};
use super::pointers::Pointer;
use super::types::{Kind, TypeId};
use crate::budget::limit;
use crate::ir::{self, Float, Op, Value};
use crate::{Result, lacks};

const MAX_LOCATIONS: u32 = 32;

/// Hardware registers, each with its value.
pub type Registers = Vec<(crate::object::pal::Register, u32)>;

/// Which invocations make up each quad, in a stage that has derivatives.
#[derive(Clone, Copy, PartialEq)]
pub enum Quads {
    /// Each four, in the order in which the hardware starts them.
    InOrder,
    /// Two by two local ids.
    Square,
}

/// One part of an interface variable.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    built_in: Option<BuiltIn>,
    /// Four times the location plus the component, or the part's number in its built-in.
    index: u32,
    bits: u32,
    is_float: bool,
    is_signed: bool,
    is_flat: bool,
    is_linear: bool,
    is_centroid: bool,
    is_per_sample: bool,
    is_second_source: bool,
}

/// An input or output variable.
pub struct Port {
    pointer: Pointer,
    slots: Vec<Slot>,
}

impl Translator<'_> {
    /// The modes of the entry point, each with its operands.
    fn modes(&self, entry: &EntryPoint) -> Vec<(ExecutionMode, Vec<u32>)> {
        let own = |&at: &usize| match self.module.instruction(at).1 {
            &[function, mode, ref operands @ ..] if function == entry.function => {
                Some((ExecutionMode::from_u32(mode)?, operands.to_vec()))
            }
            _ => None,
        };
        self.module.modes.iter().filter_map(own).collect()
    }

    fn describe(
        &mut self,
        entry: &EntryPoint,
        kind: StageKind,
        max_workgroup_size: u32,
    ) -> Result<()> {
        // Whether the shader wants denormals kept: for singles, and for the others.
        let (mut keeps, mut is_strict) = ([None; 2], self.module.has_invariants);
        let (mut keeps_helpers, mut rounding) = (false, 0);
        for (mode, operands) in self.modes(entry) {
            let others = usize::from(operands.first() != Some(&32));
            match mode {
                ExecutionMode::DenormPreserve | ExecutionMode::DenormFlushToZero => {
                    let wanted = mode == ExecutionMode::DenormPreserve;
                    if keeps[others].replace(wanted) == Some(!wanted) {
                        return Err(lacks("different denormal modes for halves and doubles"));
                    }
                }
                ExecutionMode::MaximallyReconvergesKHR | ExecutionMode::RequireFullQuadsKHR => {
                    keeps_helpers = true
                }
                // Halves share their mode with doubles, whose formulas count on the nearest result.
                ExecutionMode::RoundingModeRTZ
                    if operands == [16] && !self.module.features.has_doubles =>
                {
                    rounding = ir::Interface::TRUNCATE_HALVES
                }
                ExecutionMode::RoundingModeRTZ => {
                    return Err(lacks("RoundingModeRTZ for singles, or in a module with doubles"));
                }
                ExecutionMode::DerivativeGroupLinearKHR => self.quads = Some(Quads::InOrder),
                ExecutionMode::DerivativeGroupQuadsKHR => self.quads = Some(Quads::Square),
                ExecutionMode::SignedZeroInfNanPreserve | ExecutionMode::FPFastMathDefault => {
                    is_strict = true
                }
                ExecutionMode::Xfb => return Err(lacks("transform feedback")),
                _ => self.pixel.note_mode(mode),
            }
        }
        if kind == StageKind::Ps {
            self.quads = Some(Quads::InOrder);
        }
        let name = match kind {
            StageKind::Cs => "_amdgpu_cs_main",
            StageKind::Ps => "_amdgpu_ps_main",
            _ => "_amdgpu_gs_main",
        };
        let interface = &mut self.b.shader.interface;
        (interface.name, interface.kind, interface.max_workgroup_size) =
            (name.to_owned(), kind, max_workgroup_size);
        // Vulkan leaves denormals open. Singles are faster without them, and the others no slower.
        let [singles, others] = [keeps[0].unwrap_or(false), keeps[1].unwrap_or(true)].map(u8::from);
        interface.float_mode = (singles * 0x30) | (others * 0xc0) | rounding;
        interface.must_flush = keeps.contains(&Some(false));
        interface.chose_denormals = keeps != [None; 2];
        interface.keeps_helpers = keeps_helpers;
        interface.pal_address32_hi = Some(self.layout.address32_hi);
        interface.relaxed_floats = !is_strict;
        interface.exact_bounds = self.pipeline.exact_bounds;
        Ok(())
    }

    /// Gives the global variables their first values. `input` makes one part of an input.
    fn start_variables(
        &mut self,
        entry: &EntryPoint,
        mut input: impl FnMut(&mut Self, Slot) -> Result<Value>,
    ) -> Result<()> {
        let interface = &self.module.words[entry.interface.clone()];
        let mut clears_lds = false;
        for at in std::mem::take(&mut self.variables) {
            let &[ty, id, _, ref initializer @ ..] = self.module.instruction(at).1 else {
                continue;
            };
            let (ty, class) = self.type_id(ty).and_then(|ty| Ok((ty, self.pointee(ty)?.0)))?;
            self.at = at;
            self.budget.spend(interface.len() / 4)?;
            match class {
                StorageClass::Private => drop(self.private_variable(id, ty, initializer)?),
                StorageClass::Workgroup if self.b.shader.interface.kind == StageKind::Cs => {
                    self.pointer(id)?;
                    clears_lds = true;
                }
                StorageClass::Input | StorageClass::Output if interface.contains(&id) => {
                    let (pointer, mut slots) =
                        (self.private_variable(id, ty, initializer)?, Vec::new());
                    let mut slot = Slot::default();
                    self.decorate_slot(&mut slot, id, WHOLE);
                    self.lay_out_slots(pointer.ty, &mut slot, &mut slots)?;
                    if class == StorageClass::Input {
                        let parts = slots
                            .iter()
                            .map(|&slot| input(self, slot))
                            .collect::<Result<Vec<_>>>()?;
                        let value = self.of_parts(pointer.ty, &parts)?;
                        self.store(pointer, value)?;
                    }
                    if class == StorageClass::Input { &mut self.inputs } else { &mut self.outputs }
                        .push(Port { pointer, slots });
                }
                _ => {}
            }
        }
        if clears_lds { self.clear_lds() } else { Ok(()) }
    }

    fn decorate_slot(&self, slot: &mut Slot, id: Id, member: u32) {
        let mut component = 0;
        for each in self.module.decorations(id).filter(|each| each.member == member) {
            match each.kind {
                Decoration::BuiltIn => {
                    (slot.built_in, slot.index) = (BuiltIn::from_u32(each.value), 0)
                }
                Decoration::Location => slot.index = each.value.min(1 << 20) * 4,
                Decoration::Component => component = each.value % 4,
                Decoration::Index => slot.is_second_source = each.value == 1,
                Decoration::Flat => slot.is_flat = true,
                Decoration::NoPerspective => slot.is_linear = true,
                Decoration::Centroid => slot.is_centroid = true,
                Decoration::Sample => slot.is_per_sample = true,
                _ => {}
            }
        }
        slot.index += component;
    }

    /// Adds a slot for each part of a type, and moves `next` on to what would follow it in an array.
    fn lay_out_slots(&self, ty: TypeId, next: &mut Slot, slots: &mut Vec<Slot>) -> Result<()> {
        let own = self.types[ty];
        self.budget.spend(16)?;
        match own.kind {
            Kind::Scalar | Kind::Vector => {
                let model = Slot {
                    bits: own.bits,
                    is_float: own.is_float,
                    is_signed: own.is_signed,
                    ..*next
                };
                slots.extend((0..own.parts).map(|part| Slot { index: next.index + part, ..model }));
                if next.built_in.is_none() {
                    limit(
                        (next.index + own.parts).div_ceil(4) as usize,
                        MAX_LOCATIONS as usize,
                        "locations",
                    )?;
                }
                next.index +=
                    if next.built_in.is_some() { own.parts } else { own.parts.next_multiple_of(4) };
                Ok(())
            }
            Kind::Matrix | Kind::Array => {
                (0..own.count).try_for_each(|_| self.lay_out_slots(own.element, next, slots))
            }
            Kind::Struct => (0..own.count).try_for_each(|member| {
                let mut slot = Slot { index: next.index & !3, ..*next };
                self.budget.spend(own.count as usize)?;
                self.decorate_slot(&mut slot, own.id, member);
                self.lay_out_slots(self.types.part_of(ty, member)?.0, &mut slot, slots)?;
                next.index = slot.index & !3;
                Ok(())
            }),
            _ => Err(malformed("an input or an output has a type that cannot be one")),
        }
    }

    /// What the entry point left in each output, in 32 bits.
    fn final_outputs(&mut self) -> Result<Vec<(Slot, Value)>> {
        let mut all = Vec::new();
        for Port { pointer, slots } in std::mem::take(&mut self.outputs) {
            let value = self.load(pointer)?;
            let written = self.written_parts(pointer);
            for (index, slot) in slots.into_iter().enumerate() {
                let part = match self.part(value, index) {
                    Value::UNDEF => Value::UNDEF,
                    _ if written.as_ref().is_some_and(|written| !written[index]) => Value::UNDEF,
                    part if slot.is_float && slot.bits == 16 => {
                        self.b.convert_float(part, Float::Half, Float::Single)
                    }
                    part => self.b.extend(part, slot.bits, slot.is_signed),
                };
                all.push((slot, part));
            }
        }
        Ok(all)
    }

    /// For a variable in an array, whose loads are never undefined: the parts that a store may reach.
    fn written_parts(&self, pointer: Pointer) -> Option<Vec<bool>> {
        let (super::pointers::Place::Array(array), shader) = (pointer.place, &self.b.shader) else {
            return None;
        };
        let mut written = vec![false; shader.arrays[array as usize] as usize];
        let stores = shader.order.iter().filter(|&&value| shader[value].op == Op::ElementStore);
        for at in stores
            .map(|&value| shader.elements[shader[value].imm as usize])
            .filter(|at| at.array == array)
        {
            (0..at.count).for_each(|index| written[(at.first + index * at.stride) as usize] = true);
        }
        Some(written)
    }

    /// An input of 16 bits from the 32 that carry it.
    fn narrowed(&mut self, slot: Slot, dword: Value) -> Value {
        if slot.is_float && slot.bits == 16 {
            self.b.convert_float(dword, Float::Single, Float::Half)
        } else {
            dword
        }
    }

    /// The built-ins that every stage has.
    fn common_built_in(&mut self, built_in: BuiltIn, part: u32) -> Result<Value> {
        let target = self.target;
        let (lowest, is_inverted) = match built_in {
            BuiltIn::SubgroupSize => return Ok(self.b.constant(target.lanes())),
            BuiltIn::SubgroupLocalInvocationId => return Ok(self.b.lane(&target)),
            BuiltIn::ViewIndex if self.pipeline.graphics.multiview => {
                return Ok(self.user_data(UserData::ViewIndex));
            }
            BuiltIn::ViewIndex | BuiltIn::DeviceIndex => return Ok(Value::ZERO),
            BuiltIn::SubgroupEqMask => (1, false),
            BuiltIn::SubgroupGeMask => (u64::MAX, false),
            BuiltIn::SubgroupGtMask => (u64::MAX << 1, false),
            BuiltIn::SubgroupLeMask => (u64::MAX << 1, true),
            BuiltIn::SubgroupLtMask => (u64::MAX, true),
            _ => return Err(lacks(format_args!("the built-in {built_in:?} in this stage"))),
        };
        if part >= target.mask_width().into() {
            return Ok(Value::ZERO);
        }
        let (lowest, lane) = (self.b.wide_constant(lowest), self.b.lane(&target));
        let mask = self.b.wide_shift(ir::Op::Shl64, lowest, lane)[part as usize];
        Ok(self.b.with(Op::Xor, mask, if is_inverted { u32::MAX } else { 0 }))
    }

    /// `target` and the bits beside them are the hardware's.
    fn export(&mut self, target: u32, data: [Value; 4], flags: u32) {
        self.b.effect(Op::Export, &data, target << 4 | written(data) | flags);
    }
}

/// A bit for each channel that has a value.
fn written(channels: [Value; 4]) -> u32 {
    (0..).zip(channels).map(|(channel, value)| u32::from(value != Value::UNDEF) << channel).sum()
}
