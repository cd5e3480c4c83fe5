//! Runs one wave of a shader straight from its IR, as a second opinion on what the IR means.
//!
//! It shares nothing with the folder or the selector. Every value has a copy for each lane, so it
//! needs no uniformity. An operation that it does not know is an error, such as images and
//! interpolation, whose meaning lies in hardware.

mod arithmetic;
mod memory;

pub use memory::Memory;

use super::{Op, Region, Shader, Source, Type, Value};

type Result<T> = std::result::Result<T, String>;

const MAX_STEPS: u32 = 1 << 20;
/// What `Op::Undef` is, so that a result which depends on it stands out.
const JUNK: u32 = 0xbaad_f00d;

/// What a wave starts with.
#[derive(Clone, Debug, Default)]
pub struct Wave {
    /// The lowest lanes are active, up to 64.
    pub lanes: usize,
    pub sgprs: Vec<u32>,
    /// Each register's value in each lane.
    pub vgprs: Vec<Vec<u32>>,
}

struct Interpreter<'a> {
    shader: &'a Shader,
    wave: &'a Wave,
    memory: &'a mut Memory,
    /// A row of lanes for each dword of each value. A boolean is a dword of 0 or 1.
    rows: Vec<[u32; 64]>,
    first_row: Vec<usize>,
    active: u64,
}

fn lanes(mask: u64) -> impl Iterator<Item = usize> {
    (0..64 - mask.leading_zeros() as usize).filter(move |lane| mask >> lane & 1 != 0)
}

fn dwords(ty: Type) -> usize {
    ty.parts() as usize
}

pub fn interpret(shader: &Shader, wave: &Wave, memory: &mut Memory) -> Result<()> {
    if !(1..=64).contains(&wave.lanes) {
        return Err(format!("a wave cannot have {} lanes", wave.lanes));
    }
    let (mut rows, mut first_row) = (Vec::new(), Vec::new());
    for inst in &shader.insts {
        first_row.push(rows.len());
        let bits = if inst.op == Op::Const { inst.imm } else { JUNK };
        rows.resize(rows.len() + dwords(inst.ty), [bits; 64]);
    }
    let active = u64::MAX >> (64 - wave.lanes);
    Interpreter { shader, wave, memory, rows, first_row, active }.run()
}

impl Interpreter<'_> {
    /// Lanes that jump wait at their target, and the wave walks on through the text without them.
    fn run(&mut self) -> Result<()> {
        let (shader, count) = (self.shader, self.shader.regions.len());
        let (mut starts, mut in_else, mut arrived) =
            (vec![0; count], vec![0; count], vec![0; count]);
        let mut position = 0;
        for _ in 0..MAX_STEPS {
            let Some(&value) = shader.order.get(position) else { return Ok(()) };
            let region = Region(shader[value].imm);
            position += 1;
            match shader[value].op {
                Op::Block => {}
                Op::If => {
                    let taken = self.ballot(shader.args(value)[0]);
                    (in_else[region.index()], self.active) = (self.active & !taken, taken);
                }
                Op::Else => self.active = in_else[region.index()],
                Op::Loop => {
                    starts[region.index()] = position;
                    self.pass(value, region);
                }
                Op::Jump => {
                    self.pass(value, region);
                    arrived[region.index()] |= std::mem::take(&mut self.active);
                }
                Op::End => {
                    self.active = std::mem::take(&mut arrived[region.index()]);
                    if shader.is_loop(region) && self.active != 0 {
                        position = starts[region.index()];
                    }
                }
                _ if self.active == 0 => {}
                _ => self
                    .step(value)
                    .map_err(|fault| format!("{fault}: {}", shader.display(value)))?,
            }
        }
        Err(format!("the shader is still running after {MAX_STEPS} steps"))
    }

    fn row(&self, value: Value, dword: usize) -> &[u32; 64] {
        &self.rows[self.first_row[value.index()] + dword]
    }

    /// Up to two dwords as one number.
    fn number(&self, value: Value, lane: usize) -> u64 {
        let count = dwords(self.shader[value].ty).min(2);
        (0..count).map(|dword| u64::from(self.row(value, dword)[lane]) << (32 * dword)).sum()
    }

    fn set_row(&mut self, value: Value, dword: usize, row: [u32; 64]) {
        let own = &mut self.rows[self.first_row[value.index()] + dword];
        lanes(self.active).for_each(|lane| own[lane] = row[lane]);
    }

    fn set_number(&mut self, value: Value, lane: usize, number: u64) {
        for dword in 0..dwords(self.shader[value].ty).min(2) {
            self.rows[self.first_row[value.index()] + dword][lane] =
                (number >> (32 * dword)) as u32;
        }
    }

    fn ballot(&self, condition: Value) -> u64 {
        lanes(self.active).map(|lane| u64::from(self.row(condition, 0)[lane]) << lane).sum()
    }

    /// All phis change at once.
    fn pass(&mut self, jump: Value, region: Region) {
        let mut rows = Vec::new();
        for (phi, &arg) in self.shader.region(region).phis().zip(self.shader.args(jump)) {
            let own = 0..dwords(self.shader[phi].ty);
            rows.extend(own.map(|dword| (phi, dword, *self.row(arg, dword))));
        }
        rows.into_iter().for_each(|(phi, dword, row)| self.set_row(phi, dword, row));
    }

    fn step(&mut self, value: Value) -> Result<()> {
        let (inst, args) = (self.shader[value], self.shader.args(value));
        match inst.op {
            Op::Load | Op::Store | Op::Atomic => return self.access(value),
            // One wave's accesses happen in order here.
            Op::Barrier | Op::Fence | Op::Drain | Op::Sleep => {}
            Op::Collect => (0..args.len())
                .for_each(|dword| self.set_row(value, dword, *self.row(args[dword], 0))),
            Op::Extract | Op::Keep => {
                let first = if inst.op == Op::Extract { inst.imm as usize } else { 0 };
                for dword in 0..dwords(inst.ty) {
                    self.set_row(value, dword, *self.row(args[0], first + dword));
                }
            }
            _ => {
                let ballot = if inst.op == Op::Ballot { self.ballot(args[0]) } else { 0 };
                for lane in lanes(self.active) {
                    let number = self.compute(value, lane, ballot)?;
                    self.set_number(value, lane, number);
                }
            }
        }
        Ok(())
    }

    fn compute(&self, value: Value, lane: usize, ballot: u64) -> Result<u64> {
        let (inst, args) = (self.shader[value], self.shader.args(value));
        let mut numbers = [0; 4];
        numbers.iter_mut().zip(args).for_each(|(number, &arg)| *number = self.number(arg, lane));
        let [a, b, c, _] = numbers;
        let below = |mask: u64| u64::from((mask & ((1 << lane) - 1)).count_ones()) + b;
        Ok(match inst.op {
            Op::Input => {
                let argument = self.shader.interface.arguments[inst.imm as usize];
                let index = usize::from(argument.index);
                let given = match argument.source {
                    Source::Sgpr => self.wave.sgprs.get(index),
                    Source::Vgpr => self.wave.vgprs.get(index).and_then(|row| row.get(lane)),
                    _ => None,
                };
                (*given.ok_or("the wave lacks this input")?).into()
            }
            Op::Ballot => ballot,
            Op::FirstLanes => ((lane as u64) < a >> (inst.imm % 32) & 127).into(),
            Op::InverseBallot if inst.imm == 0 => a >> lane & 1,
            Op::InverseBallot => (a >> (lane & !3) & 15 != 0).into(),
            Op::CountBelowLo => below(a),
            Op::CountBelowHi => below(a << 32),
            Op::ReadFirstLane => self.number(args[0], self.active.trailing_zeros() as usize),
            Op::ReadLane => self.number(args[0], b as usize % 64),
            Op::WriteLane if b % 64 == lane as u64 => a,
            Op::WriteLane => c,
            op => arithmetic::compute(op, inst.imm, numbers, self.shader.interface.float_mode)
                .ok_or("the interpreter lacks this operation")?,
        })
    }
}
