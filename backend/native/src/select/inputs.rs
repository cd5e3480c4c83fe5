//! The registers that a shader starts with, and those that it hands to the code after it.

use super::Selector;
use crate::ir::{Argument, Op, Region, Shader, Source, Symbol};
use crate::machine::{Bank, Opcode, Operand, register};
use wavesmith_core::StageKind;
use wavesmith_core::pipeline::UserData;

/// Merged stages get their scratch offset here, and other stages after their arguments.
const MERGED_SCRATCH_OFFSET: u16 = 5;
/// Their user data starts after the registers that the hardware fills.
const MERGED_USER_DATA: u16 = 8;
/// The VGPRs of each pixel input.
const PIXEL_INPUT_WIDTHS: [u16; 16] = [2, 2, 2, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1];

pub struct Inputs {
    /// For each of the interface's arguments.
    registers: Vec<u16>,
    /// How many SGPRs the shader declares, and how many more only the hardware fills.
    pub user_sgprs: u16,
    pub system_sgprs: u16,
    /// A bit for each of the latter that is loaded, and what the former hold if we placed them.
    pub system_enabled: u32,
    pub user_data: Vec<UserData>,
    pub vgprs: u16,
    /// `SPI_PS_INPUT_ENA` and `SPI_PS_INPUT_ADDR`.
    pub pixel_enabled: u32,
    pub pixel_addressed: u32,
}

impl Inputs {
    pub(super) fn lay_out(
        shader: &Shader,
        target: &crate::target::Target,
        needs_scratch: bool,
    ) -> Self {
        let (interface, arguments) = (&shader.interface, &shader.interface.arguments);
        let count = |source| {
            let own = arguments.iter().filter(|argument| argument.source == source);
            own.map(|argument| u16::from(argument.index) + 1).max().unwrap_or(0)
        };
        let used = shader.order.iter().filter(|&&value| shader[value].op == Op::Input);
        let (mut enabled, mut system_enabled, mut user_data) = (0, 0u32, Vec::new());
        for argument in used.map(|&value| arguments[shader[value].imm as usize]) {
            match argument.source {
                Source::PixelInput(input) => enabled |= 1 << input,
                Source::SystemSgpr => system_enabled |= 1 << argument.index,
                Source::User(kind) => user_data.push(kind),
                _ => {}
            }
        }
        let is_pal = interface.pal_address32_hi.is_some();
        user_data.extend(
            (is_pal && needs_scratch && !target.architected_scratch).then_some(UserData::Rings),
        );
        user_data.sort_unstable();
        user_data.dedup();
        let first_user_data = match interface.kind {
            StageKind::Gs if is_pal => MERGED_USER_DATA,
            _ => count(Source::Sgpr),
        };
        // A pixel shader always gets its primitive mask.
        system_enabled |= if is_pal {
            (interface.kind == StageKind::Ps).into()
        } else {
            (1 << count(Source::SystemSgpr)) - 1
        };
        let (mut user_sgprs, system_sgprs) =
            (first_user_data + user_data.len() as u16, system_enabled.count_ones() as u16);
        if interface.kind == StageKind::Kernel && target.needs_16_input_sgprs() {
            user_sgprs = 16 - system_sgprs;
        }
        let mut addressed = enabled | interface.reserved_pixel_inputs;
        // The hardware hangs without an interpolant, and the position's W needs a perspective one.
        let lacks_interpolant =
            addressed & 0x7f == 0 || addressed & 0xf == 0 && addressed & 1 << 11 != 0;
        let forces_first = interface.kind == StageKind::Ps && lacks_interpolant;
        (enabled, addressed) =
            (enabled | u32::from(forces_first), addressed | u32::from(forces_first));

        let mut starts = [0; 17];
        for input in 0..16 {
            let width = if is_pal || input == 0 && forces_first {
                PIXEL_INPUT_WIDTHS[input]
            } else {
                count(Source::PixelInput(input as u8))
            };
            starts[input + 1] = starts[input] + width * (addressed >> input & 1) as u16;
        }
        let place = |&Argument { source, index }: &Argument| match (source, u16::from(index)) {
            (Source::Sgpr, index) => index,
            (Source::User(kind), _) => {
                first_user_data + user_data.partition_point(|&other| other < kind) as u16
            }
            (Source::SystemSgpr, index) => {
                user_sgprs + (system_enabled % (1 << index)).count_ones() as u16
            }
            (Source::TrapRegister, index) => register::FIRST_TRAP + index,
            (Source::Vgpr, index) => register::FIRST_VGPR + starts[16] + index,
            (Source::PixelInput(input), index) => {
                register::FIRST_VGPR + starts[usize::from(input)] + index
            }
        };
        Self {
            registers: arguments.iter().map(place).collect(),
            system_enabled,
            user_data,
            user_sgprs,
            system_sgprs,
            vgprs: starts[16] + count(Source::Vgpr),
            pixel_enabled: enabled,
            pixel_addressed: addressed,
        }
    }
}

impl Selector<'_> {
    fn new_fixed(&mut self, number: u16) -> Operand {
        let is_vector = number >= register::FIRST_VGPR;
        let operand =
            self.code.new_register(if is_vector { Bank::Vector } else { Bank::Scalar }, 1);
        let data = self.code.register_mut(operand);
        (data.fixed, data.may_spill) = (Some(number), !is_vector);
        operand
    }

    pub(super) fn receive_inputs(&mut self, needs_scratch: bool) {
        let (shader, mut received) = (self.shader, Vec::<(u16, Operand)>::new());
        let mut receive = |s: &mut Self, number: u16| {
            if (register::FIRST_TRAP..register::FIRST_VGPR).contains(&number) {
                return Operand::Register { number, width: 1 };
            }
            received.iter().find(|known| known.0 == number).map(|known| known.1).unwrap_or_else(
                || {
                    let operand = s.new_fixed(number);
                    s.code.push(Opcode::define, &[operand], &[]);
                    received.push((number, operand));
                    operand
                },
            )
        };
        for &value in shader.order.iter().filter(|&&value| shader[value].op == Op::Input) {
            let number = self.selected.inputs.registers[shader[value].imm as usize];
            self.homes[value.index()] = (receive(self, number), 0);
        }
        if needs_scratch {
            let (inputs, kind) = (&self.selected.inputs, shader.interface.kind);
            let offset = match kind {
                StageKind::Gs | StageKind::Hs => MERGED_SCRATCH_OFFSET,
                _ => inputs.user_sgprs + inputs.system_sgprs,
            };
            // The ring table's address is the first of our user data.
            let low = if inputs.user_data.is_empty() {
                0
            } else {
                inputs.user_sgprs - inputs.user_data.len() as u16
            };
            let sources = (!self.target.architected_scratch).then(|| {
                let high = shader.interface.pal_address32_hi.map(Operand::constant);
                [
                    receive(self, low),
                    high.unwrap_or_else(|| receive(self, 1)),
                    receive(self, offset),
                ]
            });
            self.set_up_scratch(sources);
        }
        // Drivers learn the size of LDS from relocations, so every block needs one.
        for (index, symbol) in (0..).zip(&shader.interface.symbols) {
            if matches!(symbol, Symbol::Lds { size: 1.., .. }) {
                self.code.push(Opcode::s_mov_b32, &[Operand::None], &[Operand::Symbol(2 * index)]);
            }
        }
    }

    /// A shader with results has no end of its own: the driver appends code that takes them.
    pub(super) fn return_results(&mut self) {
        let results = &self.shader.interface.results;
        if results.is_empty() {
            return self.emit(Opcode::s_endpgm, 0);
        }
        self.leave_only_live_lanes();
        let (mut next, mut fixed) = ([0, register::FIRST_VGPR], Vec::new());
        for (phi, &in_vgpr) in self.shader.region(Region::ROOT).phis().zip(results) {
            let result = self.new_fixed(next[usize::from(in_vgpr)]);
            self.code.register_mut(result).may_spill = false;
            next[usize::from(in_vgpr)] += 1;
            self.copy(result, self.homes[phi.index()].0);
            fixed.push(result);
        }
        self.code.push(Opcode::keep_alive, &[], &fixed);
        self.emit(Opcode::drain, u32::MAX);
    }
}
