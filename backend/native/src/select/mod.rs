//! Instruction selection: one walk over the IR that emits machine code on virtual registers.
//!
//! A boolean is always a mask in SGPRs, whose bits for inactive lanes mean nothing. SCC never lives
//! past the next instruction or two. Tuples, negations and scalar comparisons get no code of their
//! own; each user asks for the form that suits it.

mod alu;
mod control;
mod counters;
mod image;
mod inputs;
mod lanes;
mod memory;
mod opcodes;
mod operands;
mod pixel;
mod scratch;
mod synchronize;

pub use inputs::Inputs;
pub use scratch::Scratch;

use crate::Result;
use crate::ir::{Class, Op, Shader, Value};
use crate::machine::{Code, Opcode, Operand};
use crate::passes::{Place, Uniformity, Uses};
use crate::target::Target;

/// What the later stages need to know besides the code.
pub struct Selected {
    pub inputs: Inputs,
    pub scratch: Option<Scratch>,
}

struct Selector<'a> {
    shader: &'a Shader,
    uses: &'a Uses,
    uniformity: &'a Uniformity,
    target: &'a Target,
    code: &'a mut Code,
    /// Where each value is, and the arm that must still be open for that to hold.
    homes: Vec<(Operand, u32)>,
    arm_is_open: Vec<bool>,
    arm: u32,
    /// Recent results of instructions that only prepare an operand, in this run of straight code.
    prepared: Vec<operands::Prepared>,
    /// The first instruction since which EXEC has been the same.
    exec_since: usize,
    open: Vec<control::Open>,
    lone_jumps: Vec<Option<Value>>,
    /// The last tuple of constants that was put in VGPRs, in this run of straight code.
    constant_tuple: Option<(Value, Operand, usize)>,
    whole_wave: lanes::WholeWave,
    helpers: pixel::Helpers,
    m0: Option<(Operand, u32)>,
    /// M0 never holds anything but the primitive mask.
    m0_is_stable: bool,
    selected: Selected,
}

/// `may_spill` sets up scratch memory even if the shader has no arrays there.
pub fn select(
    shader: &Shader,
    (uses, uniformity): (&Uses, &Uniformity),
    target: &Target,
    may_spill: bool,
    code: &mut Code,
) -> Result<Selected> {
    code.clear();
    let needs_scratch = may_spill || shader.interface.private_size > 0;
    let mut selector = Selector {
        shader,
        uses,
        uniformity,
        target,
        code,
        homes: vec![(Operand::None, 0); shader.value_count()],
        arm_is_open: vec![true],
        arm: 0,
        prepared: Vec::new(),
        exec_since: 0,
        open: Vec::new(),
        lone_jumps: control::find_lone_jumps(shader),
        constant_tuple: None,
        whole_wave: lanes::WholeWave::find(shader),
        helpers: pixel::Helpers::find(shader),
        m0: None,
        m0_is_stable: pixel::has_one_m0(shader),
        selected: Selected {
            inputs: Inputs::lay_out(shader, target, needs_scratch),
            scratch: None,
        },
    };
    selector.receive_inputs(needs_scratch);
    selector.enter_whole_quads();
    for (position, &value) in shader.order.iter().enumerate() {
        selector.drop_helpers_if_done(position);
        selector.select(value)?;
    }
    selector.return_results();
    selector.emit_discard_exit();
    Ok(selector.selected)
}

impl Selector<'_> {
    fn select(&mut self, value: Value) -> Result<()> {
        let op = self.shader[value].op;
        let is_whole = self.whole_wave.contains(value);
        if self.is_lazy(value) || op == Op::Input {
            return Ok(());
        }
        if op.class() != Class::Pure || op != Op::Extract && self.place(value) != Place::Scalar {
            self.set_whole_wave(is_whole);
        }
        let home = match op {
            _ if op.class() == Class::Control => {
                self.control(value);
                return Ok(());
            }
            Op::Load | Op::Store | Op::Atomic => self.memory(value)?,
            Op::Image => self.image(value)?,
            Op::Fence | Op::Barrier | Op::Drain | Op::Sleep | Op::SendMessage => {
                self.synchronize(value)
            }
            Op::Clock => self.clock(self.shader[value].imm == 1),
            Op::OrderedCount | Op::StreamCount => self.stream_counter(value),
            Op::InterpP1
            | Op::InterpP2
            | Op::InterpMove
            | Op::ParamLoad
            | Op::InterpInRegisterP10
            | Op::InterpInRegisterP2
            | Op::Export
            | Op::Demote
            | Op::IsLive
            | Op::IsQuadLive => self.pixel(value),
            _ if op.class() != Class::Pure || op == Op::InverseBallot => self.lanes(value)?,
            _ => self.alu(value)?,
        };
        self.homes[value.index()] = (home, 0);
        Ok(())
    }

    fn place(&self, value: Value) -> Place {
        self.uniformity.place(value)
    }

    fn emit(&mut self, opcode: Opcode, imm: u32) {
        self.code.push(opcode, &[], &[]).imm = imm;
    }
}
