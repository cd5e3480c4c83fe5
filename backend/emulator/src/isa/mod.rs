//! Turns a statement into an action, by asking each family of instructions in turn.
//!
//! A family's `decode` gives `None` for a mnemonic that is not its own. Otherwise it takes the operands and
//! modifiers that it understands and returns a closure, so that no text is read while the program runs.

mod alu;
mod clock;
mod control;
mod lanes;
mod memory;
mod names;
mod pixel;

use crate::Fault;
use crate::machine::Machine;
use crate::syntax::{Decoded, Site, Statement};

/// What a wave does after an instruction.
pub(crate) enum Step {
    Next,
    Jump(u64),
    WaitAtBarrier,
    End,
}

pub(crate) type Action = Box<dyn Fn(&mut Machine) -> Result<Step, Fault> + Send + Sync>;

/// Gets the statement's name in its canonical spelling.
type Family = fn(&str, &mut Statement, &Site) -> Decoded<Option<Action>>;

const FAMILIES: [Family; 12] = [
    alu::packed::decode,
    alu::vector::decode,
    alu::scalar::decode,
    clock::decode,
    control::decode,
    lanes::decode,
    pixel::decode,
    memory::scalar::decode,
    memory::buffer::decode,
    memory::flat::decode,
    memory::shared::decode,
    memory::image::decode,
];

/// Decodes one instruction, or the two halves of a dual-issue one.
pub(crate) fn decode(mut statements: Vec<Statement>, site: &Site) -> Decoded<Action> {
    let action = match &mut statements[..] {
        [single] => decode_single(single, site)?,
        halves => alu::vector::decode_dual(halves, site)?,
    };
    statements.into_iter().try_for_each(Statement::finish)?;
    Ok(action)
}

fn decode_single(statement: &mut Statement, site: &Site) -> Decoded<Action> {
    let name = names::canonical(&statement.mnemonic, site.target.generation);
    for family in FAMILIES {
        if let Some(action) = family(&name, statement, site)? {
            return Ok(action);
        }
    }
    Err("unknown instruction".into())
}

/// An action that decides where the wave goes next.
fn steering(
    run: impl Fn(&mut Machine) -> Result<Step, Fault> + Send + Sync + 'static,
) -> Decoded<Option<Action>> {
    Ok(Some(Box::new(run)))
}

/// An action after which the wave goes on to the next instruction.
fn action(
    run: impl Fn(&mut Machine) -> Result<(), Fault> + Send + Sync + 'static,
) -> Decoded<Option<Action>> {
    steering(move |machine| run(machine).map(|()| Step::Next))
}

/// An action that runs for each active lane, lowest first.
fn for_each_lane(
    run: impl Fn(&mut Machine, usize) -> Result<(), Fault> + Send + Sync + 'static,
) -> Decoded<Option<Action>> {
    action(move |machine| {
        machine.wave.active_lanes()?.try_for_each(|lane| {
            machine.act_for(lane);
            run(machine, lane)
        })
    })
}
