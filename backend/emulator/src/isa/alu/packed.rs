//! Instructions that work on both halves of a register, or mix halves with whole floats.

use super::operation::types::{B32, F16, F32};
use super::operation::{Flow, Function, Kind, Operation, OutputModifiers};
use super::ports::{Destination, Source};
use super::table;
use crate::isa::{Action, for_each_lane};
use crate::syntax::{Decoded, Operand, Site, Statement};
use crate::value::Value;

pub(crate) fn decode(name: &str, statement: &mut Statement, _: &Site) -> Decoded<Option<Action>> {
    if let Some(rest) = name.strip_prefix("v_pk_") {
        let operation =
            table::find(&format!("v_{rest}")).filter(|operation| operation.result.width == 16);
        return operation.map_or(Ok(None), |operation| pairwise(operation, statement));
    }
    match name {
        "v_fma_mix_f32" | "v_fma_mixlo_f16" | "v_fma_mixhi_f16" => {
            mixed(name, "v_fma_f32", statement)
        }
        "v_mad_mix_f32" | "v_mad_mixlo_f16" | "v_mad_mixhi_f16" => {
            mixed(name, "v_mad_f32", statement)
        }
        "v_dot2_f32_f16" => half_dot_product(false, statement),
        "v_dot2c_f32_f16" | "v_dot2acc_f32_f16" => half_dot_product(true, statement),
        _ => Ok(None),
    }
}

/// Gives the sources as they feed the low result and the high one, after `op_sel` and `neg` and their `_hi` forms.
fn both_halves(statement: &mut Statement, sources: &[Source]) -> Decoded<[Vec<Source>; 2]> {
    let mut half = |select, default, negate| {
        let selects = statement.bit_list(select)?.unwrap_or(default);
        let negates = statement.bit_list(negate)?.unwrap_or(0);
        let mut sources = sources.to_vec();
        for (index, source) in sources.iter_mut().enumerate() {
            source.negate = negates >> index & 1 != 0;
            if source.negate && source.value_type.kind != Kind::Float {
                return Err(format!("`{negate}` on an integer"));
            }
            if source.value_type.width <= 16 {
                source.field.shift = 16 * (selects >> index & 1) as u32;
            }
        }
        Ok(sources)
    };
    Ok([half("op_sel", 0, "neg_lo")?, half("op_sel_hi", 7, "neg_hi")?])
}

fn destination(statement: &mut Statement, accumulates: bool) -> Decoded<Destination> {
    let place = statement.place()?;
    if accumulates {
        statement.operands.push_back(Operand::plain(place.clone()));
    }
    Destination::new(&place, B32)
}

fn pairwise(operation: &'static Operation, statement: &mut Statement) -> Decoded<Option<Action>> {
    let destination = destination(statement, operation.accumulates)?;
    let sources =
        operation.sources.iter().map(|&source_type| Source::new(statement.operand()?, source_type));
    let sources = sources.collect::<Decoded<Vec<_>>>()?;
    let halves = both_halves(statement, &sources)?;
    let output = OutputModifiers { clamp: statement.flag("clamp"), scale: None };
    for_each_lane(move |machine, lane| {
        let wave = &mut *machine.wave;
        let [low, high] = halves.each_ref().map(|sources| {
            let inputs = [0, 1, 2]
                .map(|at| sources.get(at).map_or(Value::ZERO, |source| source.read(wave, lane)));
            operation.apply(inputs, wave.mode, output).0
        });
        destination.write(wave, lane, low.with_field(16, 16, high));
        Ok(())
    })
}

/// Here `op_sel_hi` says which sources are halves, and `op_sel` which half.
fn mixed(name: &str, base: &str, statement: &mut Statement) -> Decoded<Option<Action>> {
    let result = if name.ends_with("f32") { F32 } else { F16 };
    let mut destination = Destination::new(&statement.place()?, result)?;
    if name.contains("mixhi") {
        destination.field.shift = 16;
    }
    let (are_halves, are_high) =
        (statement.bit_list("op_sel_hi")?.unwrap_or(0), statement.bit_list("op_sel")?.unwrap_or(0));
    let mut sources = Vec::new();
    for index in 0..3 {
        let mut source = Source::new(
            statement.operand()?,
            if are_halves >> index & 1 != 0 { F16 } else { F32 },
        )?;
        source.field.shift = 16 * ((are_halves & are_high) >> index & 1) as u32;
        sources.push(source);
    }
    let types = sources.iter().map(|source| source.value_type).collect();
    let operation = Operation {
        result,
        sources: types,
        ..table::find(base).expect("the table has it").clone()
    };
    let output = OutputModifiers { clamp: statement.flag("clamp"), scale: None };
    for_each_lane(move |machine, lane| {
        let inputs = [0, 1, 2].map(|index| sources[index].read(machine.wave, lane));
        destination.write(machine.wave, lane, operation.apply(inputs, machine.wave.mode, output).0);
        Ok(())
    })
}

fn half_dot_product(accumulates: bool, statement: &mut Statement) -> Decoded<Option<Action>> {
    let destination = destination(statement, accumulates)?;
    let sources = [F16, F16, F32].map(|source_type| Source::new(statement.operand()?, source_type));
    let [low, high] = both_halves(statement, &sources.into_iter().collect::<Decoded<Vec<_>>>()?)?;
    let step = Operation {
        result: F32,
        sources: vec![F16, F16, F32],
        flow: Flow::All,
        function: Function::Real(f64::mul_add),
        flag: super::operation::Flag::None,
        accumulates: false,
        always_flushes: false,
    };
    let output = OutputModifiers { clamp: statement.flag("clamp"), scale: None };
    for_each_lane(move |machine, lane| {
        let wave = &mut *machine.wave;
        let inputs = [0, 1, 2].map(|index| low[index].read(wave, lane));
        let partial = step.apply(inputs, wave.mode, OutputModifiers::default()).0;
        let sum = step
            .apply([high[0].read(wave, lane), high[1].read(wave, lane), partial], wave.mode, output)
            .0;
        destination.write(wave, lane, sum);
        Ok(())
    })
}
