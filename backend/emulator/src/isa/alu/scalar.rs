//! Runs the table's operations on the scalar unit. They ignore the exec mask.

use super::operation::types::FLAG;
use super::operation::{Flag, Kind, Operation, OutputModifiers};
use super::ports::{Source, implied_shift, output_modifiers};
use super::table;
use crate::isa::{Action, action};
use crate::syntax::{Decoded, Operand, Place, Registers, Site, Statement};
use crate::value::Value;
use crate::wave::{EXEC, Wave};

pub(crate) fn decode(name: &str, statement: &mut Statement, _: &Site) -> Decoded<Option<Action>> {
    if let Some(operation) =
        name.strip_prefix("v_s_").and_then(|rest| table::find(&format!("v_{rest}")))
    {
        let output = output_modifiers(statement)?;
        return plain(name, operation, output, statement);
    }
    if !name.starts_with("s_") {
        return Ok(None);
    }
    for (marker, saves_old) in [("_saveexec", true), ("_wrexec", false)] {
        if let Some(operation) =
            table::find(&name.replace(marker, "")).filter(|_| name.contains(marker))
        {
            return on_exec(operation, saves_old, statement);
        }
    }
    let name = expand_short_form(name, statement)?;
    table::find(&name).map_or(Ok(None), |operation| {
        plain(&name, operation, OutputModifiers::default(), statement)
    })
}

/// Rewrites the forms with a 16-bit constant or an implied operand as their general counterparts.
fn expand_short_form(name: &str, statement: &mut Statement) -> Decoded<String> {
    let (general, has_constant, destination_as_source) = match name {
        "s_movk_i32" => ("s_mov_b32".into(), true, None),
        "s_addk_i32" | "s_addk_co_i32" => ("s_add_i32".into(), true, Some(1)),
        "s_mulk_i32" => ("s_mul_i32".into(), true, Some(1)),
        "s_cmovk_i32" => ("s_cselect_b32".into(), true, Some(2)),
        "s_cmov_b32" | "s_cmov_b64" => (name.replace("cmov", "cselect"), false, Some(2)),
        _ if name.starts_with("s_cmpk_") => (name.replace("cmpk", "cmp"), true, None),
        _ => return Ok(name.into()),
    };
    let first = statement.operand()?;
    let second = match has_constant {
        true if name.ends_with("u32") => {
            Operand::plain(Place::Integer(statement.integer()? & 0xffff))
        }
        true => Operand::plain(Place::Integer((statement.integer()? as i16).into())),
        false => statement.operand()?,
    };
    statement.operands.push_front(second);
    statement.operands.push_front(first.clone());
    if let Some(position) = destination_as_source {
        statement.operands.insert(position, first);
    }
    Ok(general)
}

fn plain(
    name: &str,
    operation: &'static Operation,
    output: OutputModifiers,
    statement: &mut Statement,
) -> Decoded<Option<Action>> {
    let result = operation.result;
    if operation.accumulates {
        statement.operands.extend(statement.operands.front().cloned());
    }
    let destination =
        if result == FLAG { None } else { statement.optional_sgprs(result.registers())? };
    if operation.sources.last() == Some(&FLAG) {
        statement.operands.push_back(Operand::plain(Place::Scc));
    }
    let sources =
        operation.sources.iter().map(|&source_type| Source::uniform(statement, source_type));
    let mut sources = sources.collect::<Decoded<Vec<_>>>()?;
    if sources
        .iter()
        .any(|source| (source.negate || source.absolute) && source.value_type.kind != Kind::Float)
    {
        return Err("a scalar integer takes no sign modifier".into());
    }
    sources[0].field.shift += implied_shift(name);
    action(move |machine| {
        let value = apply(operation, &sources, output, machine.wave);
        match destination {
            Some(first) => machine.wave.set_scalar(first, result.registers(), value),
            None if result == FLAG => machine.wave.scc = value,
            None => {}
        }
        Ok(())
    })
}

/// Combines a source with EXEC into EXEC, and leaves the old or the new mask in the destination.
fn on_exec(
    operation: &'static Operation,
    saves_old: bool,
    statement: &mut Statement,
) -> Decoded<Option<Action>> {
    let count = operation.result.registers();
    let destination = statement.sgprs(count)?;
    let exec = Operand::plain(Place::Scalar(Registers { first: EXEC, count }));
    let sources =
        [Source::uniform(statement, operation.result)?, Source::new(exec, operation.result)?];
    action(move |machine| {
        let old = machine.wave.scalar(EXEC, count);
        let new = apply(operation, &sources, OutputModifiers::default(), machine.wave);
        machine.wave.set_scalar(EXEC, count, new);
        machine.wave.set_scalar(destination, count, if saves_old { old } else { new });
        Ok(())
    })
}

/// Gives the result, and sets SCC if the operation has a flag.
fn apply(
    operation: &Operation,
    sources: &[Source],
    output: OutputModifiers,
    wave: &mut Wave,
) -> Value {
    let inputs = [0, 1, 2]
        .map(|index| sources.get(index).map_or(Value::ZERO, |source| source.read(wave, 0)));
    let (result, flag) = operation.apply(inputs, wave.mode, output);
    if !matches!(operation.flag, Flag::None) {
        wave.scc = flag;
    }
    result
}
