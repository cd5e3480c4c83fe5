//! Runs the waves of one workgroup to their end.
//!
//! A wave runs for a long turn, or until a barrier stops it, so a missing barrier shows as a stale or undefined
//! value. Memory operations finish at once: waits and hazards are for another judge.

use crate::isa::Step;
use crate::machine::{Group, Machine};
use crate::memory::Bytes;
use crate::value::Value;
use crate::wave::Wave;
use crate::{Arguments, Error, Fault, Images, Imagined, Launch, Memory, Program};

/// Turns end so that a wave which polls memory lets the others write it.
const TURN: u64 = 10_000;

/// Everything that outlives a workgroup.
#[derive(Default)]
pub struct World {
    pub memory: Memory,
    /// The dwords of the global data share. It is filled with zeros up to the launch's size.
    pub gds: Vec<u32>,
    pub images: Images,
    /// With this, no address and no buffer descriptor is a fault.
    pub imagined: Option<Imagined>,
}

/// What one thread sent to the fixed-function hardware with one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Export {
    /// As LLVM prints it: `mrt0`, `pos0`, `param3`, `prim`.
    pub target: String,
    pub thread: usize,
    /// `None` for a channel that is off. Packed halves fill the first two, on every generation.
    pub channels: [Option<u32>; 4],
    pub done: bool,
}

/// One export instruction, as the fixed-function hardware sees it.
#[derive(Clone, Debug)]
pub(crate) struct Issued {
    pub wave: usize,
    pub target: String,
    pub exec: u64,
    /// The channels of every lane, active or not. Those that are off are undefined.
    pub lanes: Vec<[Value; 4]>,
    pub done: bool,
    /// Before gfx11: the registers hold pairs of halves.
    pub is_compressed: bool,
    /// Before gfx11: `exec` says which pixels live.
    pub has_valid_mask: bool,
}

/// One `s_sendmsg`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub wave: usize,
    /// As LLVM prints it: `MSG_GS_ALLOC_REQ`.
    pub name: String,
    pub m0: Option<u32>,
}

/// What a finished workgroup leaves besides its changes to the [`World`].
#[derive(Debug)]
pub struct Outcome {
    pub exports: Vec<Export>,
    pub messages: Vec<Message>,
    /// Instructions executed, over all waves.
    pub steps: u64,
    /// The share of the program's instructions that ran at least once.
    pub coverage: f64,
    pub(crate) issued: Vec<Issued>,
    pub(crate) visited: Vec<bool>,
    waves: Vec<Wave>,
}

impl Outcome {
    /// What a thread left in a vector register, if that is defined.
    pub fn vgpr(&self, thread: usize, register: usize) -> Option<u32> {
        let size = self.waves[0].target.wave_size;
        let wave =
            self.waves.get(thread / size).filter(|wave| register < wave.allocated_vgprs())?;
        wave.vector(register, 1, thread % size).get().map(|bits| bits as u32)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running(usize),
    /// Goes on at this instruction once every other wave has reached the barrier or ended.
    Waiting(usize),
    Ended,
}

struct Scheduler<'a> {
    program: &'a Program,
    steps: u64,
    visited: Vec<bool>,
}

/// Runs one workgroup.
pub fn run(
    program: &Program,
    launch: &Launch,
    arguments: &Arguments,
    world: &mut World,
) -> Result<Outcome, Error> {
    let entry = program.index_of(launch.entry).ok_or_else(|| {
        Error::Launch(format!("there is no instruction at the entry, {:#x}", launch.entry))
    })?;
    let mut waves = launch.waves(program, arguments)?;
    let mut states = vec![State::Running(entry); waves.len()];

    let gds_words = launch.gds_bytes as usize / 4;
    world.gds.resize(world.gds.len().max(gds_words), 0);
    let gds: Vec<u8> = world.gds[..gds_words].iter().flat_map(|word| word.to_le_bytes()).collect();
    let lds = arguments.fresh_memory(launch.lds_bytes as usize);
    world.memory.watch.start_group();
    let mut group = Group {
        lds,
        gds: Bytes::known(&gds),
        exports: Vec::new(),
        issued: Vec::new(),
        messages: Vec::new(),
    };

    let mut scheduler =
        Scheduler { program, steps: 0, visited: vec![false; program.instructions.len()] };
    while states.iter().any(|&state| state != State::Ended) {
        for index in 0..waves.len() {
            let arrived = |(other, state): (&Wave, &State)| {
                *state == State::Ended || other.barriers >= waves[index].barriers
            };
            let next = match states[index] {
                State::Running(next) => next,
                State::Waiting(next) if waves.iter().zip(&states).all(arrived) => next,
                _ => continue,
            };
            let mut machine =
                Machine { wave: &mut waves[index], group: &mut group, world, arguments };
            states[index] = scheduler.take_turn(&mut machine, next)?;
        }
    }

    for (index, word) in world.gds[..gds_words].iter_mut().enumerate() {
        *word =
            group.gds.read(4 * index as u64, 4).expect("it was built from these words").bits as u32;
    }
    let visited = scheduler.visited.iter().filter(|&&visited| visited).count();
    let coverage = visited as f64 / scheduler.visited.len() as f64;
    Ok(Outcome {
        exports: group.exports,
        messages: group.messages,
        steps: scheduler.steps,
        coverage,
        issued: group.issued,
        visited: scheduler.visited,
        waves,
    })
}

impl Scheduler<'_> {
    fn take_turn(&mut self, machine: &mut Machine, mut next: usize) -> Result<State, Error> {
        for _ in 0..TURN {
            let instruction = &self.program.instructions[next];
            let state = self.step(machine, next).map_err(|fault| Error::Fault {
                wave: machine.wave.index,
                address: instruction.address,
                instruction: instruction.text.clone(),
                fault,
            })?;
            match state {
                State::Running(index) => next = index,
                stopped => return Ok(stopped),
            }
        }
        Ok(State::Running(next))
    }

    fn step(&mut self, machine: &mut Machine, index: usize) -> Result<State, Fault> {
        if self.steps == machine.arguments.step_limit {
            return Err(Fault::StepLimit(self.steps));
        }
        self.steps += 1;
        self.visited[index] = true;
        machine.world.memory.watch.stop_acting();

        let instruction = &self.program.instructions[index];
        machine.wave.check_allocation(instruction.sgprs, instruction.vgprs)?;
        let (address, state): (_, fn(usize) -> State) = match (instruction.action)(machine)? {
            Step::Next => (instruction.end, State::Running),
            Step::Jump(address) => (address, State::Running),
            Step::WaitAtBarrier => (instruction.end, State::Waiting),
            Step::End => return Ok(State::Ended),
        };
        match self.program.index_of(address) {
            Some(next) => Ok(state(next)),
            None if machine.arguments.has_epilogue && address == self.program.end() => {
                Ok(State::Ended)
            }
            None => Err(Fault::NoInstruction(address)),
        }
    }
}
