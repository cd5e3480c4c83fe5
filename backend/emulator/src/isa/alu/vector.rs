//! Runs the table's operations on the vector unit, with `op_sel`, SDWA, DPP and dual issue.
//!
//! Every lane is computed before any is written, since DPP and dual issue read what they also overwrite.

use super::operation::types::FLAG;
use super::operation::{Flag, Operation, OutputModifiers};
use super::ports::{Destination, Rest, Source, implied_shift, output_modifiers, selected_field};
use super::table;
use crate::isa::lanes::{Dpp, Fetch};
use crate::isa::{Action, Step, action, names};
use crate::syntax::{Decoded, Operand, Place, Registers, Site, Statement};
use crate::value::{Value, set_bits};
use crate::wave::{EXEC, VCC, Wave};
use crate::{Fault, Generation, Target};

struct VectorInstruction {
    operation: &'static Operation,
    sources: Vec<Source>,
    destination: Option<Destination>,
    /// Where a comparison's results or a carry go. Inactive lanes get 0.
    masks: Vec<usize>,
    output: OutputModifiers,
    dpp: Option<Dpp>,
}

struct Results {
    lanes: Vec<(usize, Value)>,
    mask: Value,
}

pub(crate) fn decode(
    name: &str,
    statement: &mut Statement,
    site: &Site,
) -> Decoded<Option<Action>> {
    let Some(instruction) = VectorInstruction::decode(name, statement, site.target)? else {
        return Ok(None);
    };
    action(move |machine| {
        let results = instruction.compute(machine.wave)?;
        if results.lanes.iter().any(|&(_, value)| instruction.operation.is_not_finite(value)) {
            machine.world.memory.watch.doubt(|doubts| doubts.not_finite = true);
        }
        instruction.commit(results, machine.wave);
        Ok(())
    })
}

pub(crate) fn decode_dual(halves: &mut [Statement], site: &Site) -> Decoded<Action> {
    if site.target.wave_size != 32 {
        return Err("dual issue needs wave32".into());
    }
    let mut instructions = Vec::new();
    for half in halves {
        let name = names::canonical(&half.mnemonic, site.target.generation);
        if name == "v_cndmask_b32" {
            half.operands
                .push_back(Operand::plain(Place::Scalar(Registers { first: VCC, count: 1 })));
        }
        instructions.push(
            VectorInstruction::decode(&name, half, site.target)?.ok_or("unknown instruction")?,
        );
    }
    Ok(Box::new(move |machine| {
        let results = instructions
            .iter()
            .map(|half| half.compute(machine.wave))
            .collect::<Result<Vec<_>, _>>()?;
        instructions
            .iter()
            .zip(results)
            .for_each(|(half, results)| half.commit(results, machine.wave));
        Ok(Step::Next)
    }))
}

impl VectorInstruction {
    fn decode(name: &str, statement: &mut Statement, target: Target) -> Decoded<Option<Self>> {
        let key = match name {
            "v_dot4_i32_iu8" => format!("{name}/{}", statement.bit_list("neg_lo")?.unwrap_or(0)),
            _ => name.replace("v_cmpx_", "v_cmp_"),
        };
        let Some(operation) = table::find(&key).filter(|_| name.starts_with("v_")) else {
            return Ok(None);
        };

        let mut destination = None;
        if operation.result != FLAG {
            let place = statement.place()?;
            destination = Some(Destination::new(&place, operation.result)?);
            if operation.accumulates {
                statement.operands.push_back(Operand::plain(place));
            }
        }
        let writes_exec = name.starts_with("v_cmpx_");
        let mut masks = if writes_exec { vec![EXEC] } else { Vec::new() };
        let names_mask = match operation.result {
            FLAG => !writes_exec || target.generation < Generation::Gfx10,
            _ => matches!(operation.flag, Flag::Overflow),
        };
        if names_mask {
            masks.extend(statement.optional_sgprs(target.mask_registers())?);
        }
        let sources = operation.sources.iter().map(|&source_type| match source_type {
            FLAG => Source::mask(statement, target),
            _ => Source::new(statement.operand()?, source_type),
        });
        let sources = sources.collect::<Decoded<_>>()?;

        let (output, dpp) = (output_modifiers(statement)?, Dpp::decode(statement)?);
        let mut instruction =
            VectorInstruction { operation, sources, destination, masks, output, dpp };
        instruction.select_halves(name, statement, target)?;
        instruction.select_fields(statement)?;
        instruction.sources[0].field.shift += implied_shift(name);
        Ok(Some(instruction))
    }

    /// Applies `op_sel`, whose last item is for the destination. Operands such as `v1.h` repeat what it says.
    fn select_halves(
        &mut self,
        name: &str,
        statement: &mut Statement,
        target: Target,
    ) -> Decoded<()> {
        let selections = statement.list("op_sel")?.unwrap_or_default();
        let (destination_half, source_halves) = selections.split_last().unwrap_or((&0, &[]));
        for (source, _) in
            self.sources.iter_mut().zip(source_halves).filter(|(_, half)| **half == 1)
        {
            if source.value_type.width > 16 {
                return Err("`op_sel` picks half of a wider source".into());
            }
            source.field.shift = 16;
        }
        let Some(destination) =
            self.destination.as_mut().filter(|destination| destination.field.width == 16)
        else {
            return Ok(());
        };
        if *destination_half == 1 {
            destination.field.shift = 16;
            if let Some(accumulator) =
                self.sources.last_mut().filter(|_| self.operation.accumulates)
            {
                accumulator.field.shift = 16;
            }
        }
        // gfx9 keeps the other half only in the instructions that it added, which have three sources or `op_sel`.
        let is_new_in_gfx9 =
            (self.sources.len() == 3 || name == "v_add_i16" || name == "v_sub_i16")
                && !["dx9_zero", "_mac_", "_madak_", "_madmk_"]
                    .iter()
                    .any(|older| name.contains(older));
        if target.generation < Generation::Gfx10 && !is_new_in_gfx9 {
            destination.rest = Rest::Zero;
        }
        Ok(())
    }

    /// Applies SDWA.
    fn select_fields(&mut self, statement: &mut Statement) -> Decoded<()> {
        for (source, selector) in self.sources.iter_mut().zip(["src0_sel", "src1_sel"]) {
            source.field = selected_field(statement, selector)?.unwrap_or(source.field);
        }
        let Some(destination) = &mut self.destination else { return Ok(()) };
        destination.field = selected_field(statement, "dst_sel")?.unwrap_or(destination.field);
        destination.rest = match statement.modifier("dst_unused").as_deref() {
            None => destination.rest,
            Some("UNUSED_PAD") => Rest::Zero,
            Some("UNUSED_SEXT") => Rest::SignExtend,
            Some("UNUSED_PRESERVE") => Rest::Preserve,
            Some(other) => return Err(format!("unknown `dst_unused:{other}`")),
        };
        Ok(())
    }

    fn compute(&self, wave: &Wave) -> Result<Results, Fault> {
        let exec = wave.exec()?;
        let mut results = Results { lanes: Vec::with_capacity(64), mask: Value::ZERO };
        for lane in set_bits(exec) {
            let mut inputs = [0, 1, 2]
                .map(|at| self.sources.get(at).map_or(Value::ZERO, |from| from.read(wave, lane)));
            match self.dpp.as_ref().map(|dpp| dpp.fetch(lane, exec)) {
                None => {}
                Some(Fetch::Lane(other)) => inputs[0] = self.sources[0].read(wave, other),
                Some(Fetch::Zero) => inputs[0] = self.sources[0].shape(Value::ZERO, lane),
                Some(Fetch::Skip) => continue,
            }
            let (value, flag) = self.operation.apply(inputs, wave.mode, self.output);
            results.mask = results.mask.with_field(
                lane as u32,
                1,
                if self.destination.is_some() { flag } else { value },
            );
            results.lanes.push((lane, value));
        }
        Ok(results)
    }

    fn commit(&self, results: Results, wave: &mut Wave) {
        if let Some(destination) = &self.destination {
            results
                .lanes
                .into_iter()
                .for_each(|(lane, value)| destination.write(wave, lane, value));
        }
        for &first in &self.masks {
            wave.set_scalar(first, wave.target.mask_registers(), results.mask);
        }
    }
}
