//! Random compute shaders with divergent control flow, as LLVM IR and as a plain evaluation.
//!
//! Each lane works alone on a few variables, so the evaluation needs no notion of waves.

mod print;

use fastrand::Rng;

pub const VARIABLES: usize = 14;
const FLAGS: usize = 3;
pub const TABLE_WORDS: u32 = 64;
/// The words of output for each lane.
pub const SLOTS: usize = VARIABLES + 4;
const ARRAY_WORDS: u32 = 4;

const OPERATIONS: [&str; 13] = [
    "add", "sub", "mul", "and", "or", "xor", "shl", "lshr", "ashr", "udiv", "urem", "sdiv", "srem",
];
const PREDICATES: [&str; 10] = ["eq", "ne", "ult", "uge", "ugt", "ule", "slt", "sge", "sgt", "sle"];

#[derive(Clone, Copy)]
enum Term {
    Variable(usize),
    Constant(u32),
}

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Break(usize),
    Continue(usize),
    Return,
}

enum Statement {
    /// Computed in `bits` bits. The result's halves are folded into one dword.
    Compute {
        to: usize,
        operation: usize,
        bits: u32,
        signed: bool,
        terms: [Term; 2],
    },
    Compare {
        to: usize,
        predicate: usize,
        bits: u32,
        terms: [Term; 2],
    },
    Logic {
        to: usize,
        operation: usize,
        flags: [usize; 2],
    },
    Select {
        to: usize,
        flag: usize,
        terms: [Term; 2],
    },
    /// With a flag, through one of two buffers: the table, or its second half.
    Load {
        to: usize,
        index: Term,
        flag: Option<usize>,
    },
    Store {
        slot: usize,
        value: Term,
    },
    /// Writes one element of the lane's array, in private memory or in LDS, and reads another.
    Array {
        to: usize,
        in_lds: bool,
        terms: [Term; 3],
    },
    If {
        flag: usize,
        arms: [Vec<Statement>; 2],
    },
    Switch {
        selector: Term,
        arms: [Vec<Statement>; 3],
    },
    Loop {
        trips: Term,
        body: Vec<Statement>,
    },
    ExitIf {
        flag: usize,
        first: Vec<Statement>,
        exit: Exit,
    },
}

pub struct Program {
    body: Vec<Statement>,
    /// Large private arrays live in scratch memory, and small ones in registers.
    array_size: u32,
}

fn statements(rng: &mut Rng, depth: usize, loops: usize) -> Vec<Statement> {
    (0..rng.usize(..=if depth == 0 { 14 } else { 5 }))
        .map(|_| statement(rng, depth, loops))
        .collect()
}

fn statement(rng: &mut Rng, depth: usize, loops: usize) -> Statement {
    // The low variables start uniform, and a statement often keeps to them.
    let (variables, flags) = if rng.bool() { (VARIABLES / 2, 1) } else { (VARIABLES, FLAGS) };
    let (to, flag, other) = (rng.usize(..variables), rng.usize(..flags), rng.usize(..flags));
    let [a, b, c] = [0; 3].map(|_| match rng.u8(..12) {
        0 => Term::Constant(rng.u32(..)),
        1 => Term::Constant(rng.i32(-2..34) as u32),
        2 => Term::Constant((1u32 << rng.u32(..32)) - rng.u32(..2)),
        _ => Term::Variable(rng.usize(..variables)),
    });
    let bits = [32, 32, 32, 8, 16, 64][rng.usize(..6)];
    let inner = |rng: &mut Rng| statements(rng, depth + 1, loops);
    match rng.u8(..if depth < 3 { 28 } else { 19 }) {
        0..=7 => {
            let may_divide = rng.u8(..if bits < 64 { 4 } else { 12 }) == 0;
            let operation = rng.usize(..if may_divide { 13 } else { 9 });
            Statement::Compute { to, operation, bits, signed: rng.bool(), terms: [a, b] }
        }
        8..=11 => Statement::Compare { to: flag, predicate: rng.usize(..10), bits, terms: [a, b] },
        12 => Statement::Logic {
            to: flag,
            operation: rng.usize(3..6),
            flags: [other, rng.usize(..flags)],
        },
        13 | 14 => Statement::Select { to, flag, terms: [a, b] },
        15 | 16 => Statement::Load { to, index: a, flag: (rng.u8(..3) == 0).then_some(flag) },
        17 => Statement::Store { slot: rng.usize(VARIABLES..SLOTS), value: a },
        18 => Statement::Array { to, in_lds: rng.bool(), terms: [a, b, c] },
        19..=21 => Statement::If { flag, arms: [inner(rng), inner(rng)] },
        22 => Statement::Switch { selector: a, arms: [inner(rng), inner(rng), inner(rng)] },
        23 | 24 => Statement::Loop { trips: a, body: statements(rng, depth + 1, loops + 1) },
        _ => {
            let exit = match rng.u8(..5) {
                0 | 1 if loops > 0 => Exit::Break(rng.usize(..loops)),
                2 | 3 if loops > 0 => Exit::Continue(rng.usize(..loops)),
                4 => Exit::Return,
                _ => return Statement::Store { slot: VARIABLES, value: a },
            };
            Statement::ExitIf {
                flag,
                first: if rng.bool() { inner(rng) } else { Vec::new() },
                exit,
            }
        }
    }
}

pub fn table_word(index: u32) -> u32 {
    (index + 1).wrapping_mul(0x9e37_79b9) >> (index % 4 * 9)
}

struct Lane {
    variables: [u32; VARIABLES],
    flags: [bool; FLAGS],
    arrays: [[u32; ARRAY_WORDS as usize]; 2],
    output: [u32; SLOTS],
    loops: usize,
}

impl Lane {
    fn value(&self, term: Term) -> u32 {
        match term {
            Term::Variable(index) => self.variables[index],
            Term::Constant(bits) => bits,
        }
    }

    /// A term in `bits` bits, read without and with a sign.
    fn sized(&self, term: Term, bits: u32, signed: bool) -> (u64, i64) {
        let wide = if signed { self.value(term) as i32 as u64 } else { self.value(term).into() };
        let raised = wide << (64 - bits);
        (raised >> (64 - bits), raised as i64 >> (64 - bits))
    }

    fn run(&mut self, statements: &[Statement]) -> Result<(), Exit> {
        statements.iter().try_for_each(|statement| self.step(statement))
    }

    fn step(&mut self, statement: &Statement) -> Result<(), Exit> {
        match *statement {
            Statement::Compute { to, operation, bits, signed, terms } => {
                let [(a, x), (b, _)] = terms.map(|term| self.sized(term, bits, signed));
                let (shift, divisor) = (b % u64::from(bits), b >> 1 | 1);
                let result = match OPERATIONS[operation] {
                    "add" => a.wrapping_add(b),
                    "sub" => a.wrapping_sub(b),
                    "mul" => a.wrapping_mul(b),
                    "and" => a & b,
                    "or" => a | b,
                    "xor" => a ^ b,
                    "shl" => a << shift,
                    "lshr" => a >> shift,
                    "ashr" => (x >> shift) as u64,
                    "udiv" => a / divisor,
                    "urem" => a % divisor,
                    "sdiv" => (x / divisor as i64) as u64,
                    _ => (x % divisor as i64) as u64,
                } << (64 - bits);
                let result = if signed {
                    (result as i64 >> (64 - bits)) as u64
                } else {
                    result >> (64 - bits)
                };
                self.variables[to] =
                    (if bits == 64 { result ^ result >> 32 } else { result }) as u32;
            }
            Statement::Compare { to, predicate, bits, terms } => {
                let [(a, x), (b, y)] = terms.map(|term| self.sized(term, bits, true));
                self.flags[to] =
                    [a == b, a != b, a < b, a >= b, a > b, a <= b, x < y, x >= y, x > y, x <= y]
                        [predicate];
            }
            Statement::Logic { to, operation, flags } => {
                let [a, b] = flags.map(|flag| self.flags[flag]);
                self.flags[to] = [a & !b, a | !b, a ^ !b][operation - 3];
            }
            Statement::Select { to, flag, terms } => {
                self.variables[to] = self.value(terms[usize::from(!self.flags[flag])])
            }
            Statement::Load { to, index, flag } => {
                let half = TABLE_WORDS / 2;
                let start = if flag.is_some_and(|flag| self.flags[flag]) { half } else { 0 };
                self.variables[to] = table_word(start + self.value(index) % half);
            }
            Statement::Store { slot, value } => self.output[slot] = self.value(value),
            Statement::Array { to, in_lds, terms } => {
                let ([write, value, read], array) =
                    (terms.map(|term| self.value(term)), &mut self.arrays[usize::from(in_lds)]);
                array[(write % ARRAY_WORDS) as usize] = value;
                self.variables[to] = array[(read % ARRAY_WORDS) as usize];
            }
            Statement::If { flag, ref arms } => self.run(&arms[usize::from(!self.flags[flag])])?,
            Statement::Switch { selector, ref arms } => {
                self.run(&arms[(self.value(selector) as usize % 4).min(2)])?
            }
            Statement::Loop { trips, ref body } => {
                let own = self.loops;
                for _ in 0..self.value(trips) % 4 {
                    self.loops = own + 1;
                    match self.run(body) {
                        Err(exit) if exit == Exit::Break(own) => break,
                        Err(exit) if exit != Exit::Continue(own) => return Err(exit),
                        _ => {}
                    }
                }
                self.loops = own;
            }
            Statement::ExitIf { flag, ref first, exit } if self.flags[flag] => {
                return self.run(first).and(Err(exit));
            }
            Statement::ExitIf { .. } => {}
        }
        Ok(())
    }
}

impl Program {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        Self {
            body: statements(rng, 0, 0),
            array_size: if rng.u8(..4) == 0 { 64 } else { ARRAY_WORDS },
        }
    }

    /// The table's index of a variable's first value.
    fn first_index(variable: usize, lane: u32) -> u32 {
        (variable as u32 + if variable < VARIABLES / 2 { 0 } else { lane }) % TABLE_WORDS
    }

    pub fn evaluate(&self, lane: u32) -> [u32; SLOTS] {
        let variables = std::array::from_fn(|index| table_word(Self::first_index(index, lane)));
        let mut state = Lane {
            variables,
            flags: [true, lane % 2 == 1, lane < 21],
            arrays: Default::default(),
            output: [0; SLOTS],
            loops: 0,
        };
        if state.run(&self.body).is_ok() {
            state.output[..VARIABLES].copy_from_slice(&state.variables);
        }
        state.output
    }
}
