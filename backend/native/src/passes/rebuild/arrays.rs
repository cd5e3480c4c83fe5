//! Gives each array a home, once unrolling has shown which of its indices really vary.

use std::ops::Range;

use super::{Rebuilder, Round};
use crate::Result;
use crate::budget::limit;
use crate::ir::{
    Access, Address, Compare, Elements, MAX_PRIVATE_BYTES, Op, Space, Symbol, Type, Value, Variable,
};

/// An index that varies costs a select for each element that it may reach.
const MAX_DWORDS_IN_REGISTERS: u32 = 64;
/// Up to this many choices, selects beat a load at any size of array that fits the registers.
const FEW_CHOICES: u32 = 4;
const MAX_DWORDS_WITH_FEW_CHOICES: u32 = 192;

#[derive(Clone, Copy)]
pub enum Home {
    Registers(Variable),
    /// It only ever holds constants. The number is that of a symbol.
    Table(u32),
    /// At this offset in a lane's scratch memory.
    Scratch(u32),
}

struct Survey {
    most_choices: u32,
    /// The one constant that each dword is given, while that holds.
    constants: Option<Vec<Option<u32>>>,
}

/// The most dwords of an array in registers, if an index has this many choices.
fn room_in_registers(choices: u32) -> u32 {
    match choices {
        1 => u32::MAX,
        ..=FEW_CHOICES => MAX_DWORDS_WITH_FEW_CHOICES,
        _ => MAX_DWORDS_IN_REGISTERS,
    }
}

impl Rebuilder<'_> {
    fn survey(&self) -> Result<Vec<Survey>> {
        let old = self.old;
        self.budget.spend(old.arrays.iter().map(|&size| 4 * size as usize).sum())?;
        let survey =
            |&size: &u32| Survey { most_choices: 1, constants: Some(vec![None; size as usize]) };
        let mut surveys: Vec<_> = old.arrays.iter().map(survey).collect();
        let accesses =
            old.order.iter().filter(|&&v| matches!(old[v].op, Op::ElementLoad | Op::ElementStore));
        for &value in accesses {
            let at = old.elements[old[value].imm as usize];
            let survey = &mut surveys[at.array as usize];
            survey.most_choices = survey.most_choices.max(at.count);
            if let (Some([_, data]), Some(constants)) =
                (old.matches(value, Op::ElementStore), &mut survey.constants)
            {
                let known = &mut constants[at.first as usize];
                match old.constant(data).filter(|_| at.count == 1) {
                    Some(bits) if *known.get_or_insert(bits) == bits => {}
                    _ => survey.constants = None,
                }
            }
        }
        Ok(surveys)
    }

    /// What an access costs if its index varies: a select for each choice, or `None` for a trip to memory.
    pub(super) fn selects(&self, at: Elements) -> Option<usize> {
        (self.old.arrays[at.array as usize] <= room_in_registers(at.count))
            .then_some(at.count as usize)
    }

    pub(super) fn keep_arrays(&mut self) -> Result<()> {
        self.b.shader.arrays.clone_from(&self.old.arrays);
        self.t.is_table = self.survey()?.iter().map(|survey| survey.constants.is_some()).collect();
        Ok(())
    }

    pub(super) fn house_arrays(&mut self) -> Result<()> {
        let (old, surveys) = (self.old, self.survey()?);
        self.t.homes.clear();
        for (Survey { most_choices, constants }, &size) in surveys.into_iter().zip(&old.arrays) {
            let interface = &mut self.b.shader.interface;
            let room = room_in_registers(most_choices);
            let home = match constants.filter(|_| most_choices > FEW_CHOICES || size > room) {
                Some(constants) => {
                    let bytes = constants.iter().flat_map(|bits| bits.unwrap_or(0).to_le_bytes());
                    Home::Table(add_table(&mut interface.symbols, &interface.name, bytes.collect()))
                }
                None if size <= room => {
                    let first = self.b.variable_count();
                    (0..size).for_each(|_| _ = self.b.declare(Value::UNDEF));
                    Home::Registers(first)
                }
                None => {
                    interface.private_size += 4 * size;
                    limit(
                        interface.private_size as usize,
                        MAX_PRIVATE_BYTES,
                        "bytes of private arrays",
                    )?;
                    Home::Scratch(interface.private_size - 4 * size)
                }
            };
            self.t.homes.push(home);
        }
        Ok(())
    }

    /// Adds the variables of the array elements that these instructions may write.
    pub(super) fn add_written_elements(
        &self,
        body: Range<usize>,
        written: &mut Vec<Variable>,
    ) -> Result<()> {
        if !matches!(self.round, Round::Arrays) {
            return Ok(());
        }
        for &value in
            self.old.order[body].iter().filter(|&&value| self.old[value].op == Op::ElementStore)
        {
            let at = self.old.elements[self.old[value].imm as usize];
            if let Home::Registers(first) = self.t.homes[at.array as usize] {
                self.budget.spend(8 * at.count as usize)?;
                written.extend((0..at.count).map(|index| first + at.first + index * at.stride));
            }
        }
        written.sort_unstable();
        written.dedup();
        Ok(())
    }

    pub(super) fn element(&mut self, at: Elements, index: Value, data: Option<Value>) -> Value {
        let b = &mut *self.b;
        if !matches!(self.round, Round::Arrays) {
            return b.element(at, index, data);
        }
        // An index that is out of range may reach any element, but nothing else.
        let mut place = |space, base, start: u32| {
            let index = b.with(Op::UMin, index, at.count - 1);
            let access = Access { offset: (start + 4 * at.first) as i32, ..Access::new(space, 4) };
            (access, Address::new(base, b.with(Op::IMul, index, 4 * at.stride)))
        };
        match (self.t.homes[at.array as usize], data) {
            (Home::Scratch(start), _) => {
                let (access, address) = place(Space::Private, Value::UNDEF, start);
                let (op, ty) =
                    if data.is_some() { (Op::Store, Type::VOID) } else { (Op::Load, Type::DWORD) };
                b.memory(op, ty, access, address, data)
            }
            (Home::Table(_), Some(_)) => Value::UNDEF,
            (Home::Table(symbol), None) => {
                let (access, address) = place(Space::Global, Value::UNDEF, 0);
                if let (Some(offset), Symbol::Table { bytes, .. }) = (
                    b.shader.constant(address.offset),
                    &b.shader.interface.symbols[symbol as usize],
                ) {
                    let dword = bytes.as_chunks().0[(offset / 4 + at.first) as usize];
                    return b.constant(u32::from_le_bytes(dword));
                }
                let halves =
                    [0, 1].map(|half| b.emit(Op::Symbol, Type::DWORD, &[], 2 * symbol + half));
                let address = Address { base: b.collect(&halves), ..address };
                b.memory(
                    Op::Load,
                    Type::DWORD,
                    Access { constant: true, speculable: true, ..access },
                    address,
                    None,
                )
            }
            (Home::Registers(first), _) => (0..at.count).fold(Value::UNDEF, |loaded, choice| {
                let (variable, choice) =
                    (first + at.first + choice * at.stride, b.constant(choice));
                let (is_chosen, held) = (b.compare(Compare::Eq, index, choice), b.read(variable));
                let Some(data) = data else { return b.op(Op::Select, &[is_chosen, held, loaded]) };
                let now = b.op(Op::Select, &[is_chosen, data, held]);
                b.write(variable, now);
                loaded
            }),
        }
    }
}

/// The number of a table with these bytes. Each copy of an inlined function brings the same ones.
fn add_table(symbols: &mut Vec<Symbol>, stage: &str, bytes: Vec<u8>) -> u32 {
    let is_same =
        |symbol: &Symbol| matches!(symbol, Symbol::Table { bytes: known, .. } if *known == bytes);
    symbols.iter().position(is_same).unwrap_or_else(|| {
        symbols.push(Symbol::Table {
            name: format!("{stage}.table{}", symbols.len()),
            alignment: 16,
            bytes,
        });
        symbols.len() - 1
    }) as u32
}
