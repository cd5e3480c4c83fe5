//! What one line of a listing reads, writes and waits for, as far as hazards care.

use wavesmith_emulator::{Generation, Target};

use crate::listing::{Line, Register, registers};

pub const VCC: [Register; 2] = [(b's', 106), (b's', 107)];
/// EXEC has a bank of its own here, since the hazards of SGPRs leave it out.
pub const EXEC: [Register; 2] = [(b'e', 0), (b'e', 1)];

const TRANSCENDENTALS: [&str; 7] =
    ["v_rcp_", "v_rsq_", "v_sqrt_", "v_exp_", "v_log_", "v_sin_", "v_cos_"];
const VECTOR_MEMORY: [&str; 6] = ["buffer_", "tbuffer_", "global_", "flat_", "scratch_", "image_"];
/// The top nine bits of branches, waits and the like.
const PROGRAM_CONTROL: u32 = 0x17f;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Scalar,
    Vector,
    ScalarMemory,
    VectorMemory,
    Lds,
    Parameter,
    Export,
    Control,
}

/// The counters of `s_waitcnt_depctr`, as the bits of their fields.
#[derive(Clone, Copy, PartialEq)]
pub enum Counter {
    VectorToVgpr = 0xf000,
    VectorToSgpr = 0x0e00,
    MemorySources = 0x001c,
    VectorToVcc = 0x0002,
    ScalarToSgpr = 0x0001,
}

impl Counter {
    pub fn of_write(sgpr: Register, writer: Unit) -> Self {
        match writer {
            Unit::Scalar => Self::ScalarToSgpr,
            _ if VCC.contains(&sgpr) => Self::VectorToVcc,
            _ => Self::VectorToSgpr,
        }
    }
}

pub struct Effects<'a> {
    pub line: Line<'a>,
    pub unit: Unit,
    pub reads: Vec<Register>,
    pub writes: Vec<Register>,
    /// The SGPRs that it reads as one bit for each lane.
    pub mask: Vec<Register>,
    pub is_transcendental: bool,
    /// It waits until some kind of memory access has none left in flight.
    pub waits_for_memory: bool,
    pub falls_through: bool,
    pub is_branch_target: bool,
    /// In the form of the operand of `s_waitcnt_depctr`.
    counts: u32,
}

impl<'a> Effects<'a> {
    pub fn of(line: Line<'a>, target: Target) -> Self {
        let is_any = |prefixes: &[&str]| prefixes.iter().any(|start| line.name.starts_with(start));
        let unit = match () {
            _ if line.word >> 23 == PROGRAM_CONTROL || is_any(&["s_wait"]) => Unit::Control,
            _ if is_any(&["v_"]) => Unit::Vector,
            _ if is_any(&["s_load_", "s_buffer_"]) => Unit::ScalarMemory,
            _ if is_any(&["s_"]) => Unit::Scalar,
            _ if is_any(&VECTOR_MEMORY) => Unit::VectorMemory,
            _ if line.name.ends_with("param_load") => Unit::Parameter,
            _ if is_any(&["exp"]) => Unit::Export,
            _ => Unit::Lds,
        };
        let mut counts = u32::MAX;
        if is_any(&["s_waitcnt_depctr", "s_wait_alu"]) {
            counts = line.word;
        } else if unit == Unit::Parameter {
            let skips_memory = target.generation < Generation::Gfx12 || line.word >> 23 & 1 != 0;
            counts = line.word >> 4 & Counter::VectorToVgpr as u32
                | if skips_memory { 0xfff } else { 0xfff & !(Counter::MemorySources as u32) };
        }
        let mut effects = Self {
            unit,
            reads: Vec::new(),
            writes: Vec::new(),
            mask: Vec::new(),
            is_transcendental: is_any(&TRANSCENDENTALS),
            waits_for_memory: line.waits().iter().any(|&(name, left)| {
                left == 0 && name.ends_with("cnt") && !matches!(name, "expcnt" | "kmcnt")
            }),
            falls_through: line.falls_through(),
            is_branch_target: false,
            counts,
            line,
        };
        effects.line.text.split(" :: ").for_each(|half| effects.add_operands(half));
        effects.counts &= !effects.implied_waits();
        effects
    }

    /// Some instructions wait for writes of SGPRs by themselves.
    fn implied_waits(&self) -> u32 {
        let sgprs = self.reads.iter().chain(&self.writes).filter(|register| register.0 == b's');
        let of_vector_alu =
            sgprs.fold(0, |bits, &sgpr| bits | Counter::of_write(sgpr, Unit::Vector) as u32);
        let of_scalar_alu = Counter::ScalarToSgpr as u32;
        match self.unit {
            Unit::Scalar => of_vector_alu,
            Unit::Vector if self.writes.iter().any(|write| write.0 != b'v') => of_scalar_alu,
            Unit::Control if self.line.destination().is_some() => of_scalar_alu,
            Unit::VectorMemory | Unit::ScalarMemory => {
                of_scalar_alu | Counter::VectorToSgpr as u32 | Counter::VectorToVcc as u32
            }
            _ => 0,
        }
    }

    fn add_operands(&mut self, text: &str) {
        let (name, operands) = text.split_once(' ').unwrap_or((text, ""));
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let is_vector = self.unit == Unit::Vector;
        let results = match () {
            _ if has(&["s_cmp", "s_bitcmp", "v_cmpx", "_store", "s_setpc"]) => 0,
            _ if is_vector && has(&["_co_", "64_u32", "64_i32", "div_scale"]) && !has(&["cvt"]) => {
                2
            }
            _ => 1,
        };
        let takes_mask = is_vector && has(&["cndmask", "_co_ci_"]);
        for (index, operand) in operands.split(',').map(str::trim).enumerate() {
            let found = if operand.starts_with("exec") { EXEC.into() } else { registers(operand) };
            if takes_mask && index == results + 2 {
                self.mask.extend(found.iter().filter(|register| register.0 == b's'));
            }
            if index >= results || has(&["fmac", "dot2acc", "writelane", "s_addk", "s_mulk"]) {
                self.reads.extend(&found);
            }
            if index < results {
                self.writes.extend(found);
            }
        }
        if has(&["saveexec", "wrexec", "v_cmpx"]) {
            self.writes.extend(EXEC);
        } else if has(&["div_fmas"]) {
            self.mask.extend(VCC);
            self.reads.extend(VCC);
        } else if has(&["dual_cndmask"]) {
            self.reads.push(VCC[0]);
        }
    }

    pub fn waits_for(&self, counter: Counter) -> bool {
        self.counts & counter as u32 == 0
    }

    /// Memory instructions and exports start only when the vector ALU has written everything.
    pub fn drains_vector_alu(&self) -> bool {
        self.waits_for(Counter::VectorToVgpr)
            || matches!(self.unit, Unit::VectorMemory | Unit::Lds | Unit::Export)
    }

    pub fn touches(&self, register: Register) -> bool {
        self.reads.contains(&register) || self.writes.contains(&register)
    }

    pub fn reads_sgpr_or_literal(&self) -> bool {
        self.reads.iter().any(|read| read.0 == b's') || self.line.text.contains(" 0x")
    }
}
