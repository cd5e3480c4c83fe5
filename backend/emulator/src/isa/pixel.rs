//! The fixed-function interfaces: attribute interpolation and exports.
//!
//! All of a workgroup's pixels belong to one primitive.

use super::alu::operation::types::{F16, F32};
use super::alu::ports::{Destination, Source};
use super::{Action, action, for_each_lane};
use crate::launch::PRIMITIVE_MASK;
use crate::machine::Machine;
use crate::syntax::{Decoded, Site, Statement};
use crate::value::{Value, set_bits};
use crate::wave::{M0, whole_quads};
use crate::workgroup::Issued;
use crate::{Export, Fault, Sink};

const P0: usize = 0;
const P10: usize = 1;
const P20: usize = 2;

pub(super) fn decode(name: &str, statement: &mut Statement, _: &Site) -> Decoded<Option<Action>> {
    match name {
        "exp" | "export" => export(statement),
        "lds_param_load" | "ds_param_load" => load_parameters(statement),
        "v_interp_mov_f32" => move_parameter(statement),
        "v_interp_p1_f32" => interpolate_from_attribute(P10, statement),
        "v_interp_p2_f32" if statement.operands.len() == 3 => {
            interpolate_from_attribute(P20, statement)
        }
        "v_interp_p10_f32" => interpolate_from_quad(P10, statement),
        "v_interp_p2_f32" => interpolate_from_quad(P20, statement),
        "v_interp_p1ll_f16" => interpolate_half(P10, true, statement),
        "v_interp_p2_f16" => interpolate_half(P20, true, statement),
        "v_interp_p10_f16_f32" => interpolate_half(P10, false, statement),
        "v_interp_p2_f16_f32" => interpolate_half(P20, false, statement),
        _ => Ok(None),
    }
}

/// An operand such as `attr2.y`.
#[derive(Clone, Copy)]
struct Channel {
    attribute: usize,
    component: usize,
}

impl Channel {
    fn take(statement: &mut Statement) -> Decoded<Channel> {
        let name = statement.name()?;
        let parse = || {
            let (attribute, component) = name.strip_prefix("attr")?.split_once('.')?;
            Some(Channel { attribute: attribute.parse().ok()?, component: "xyzw".find(component)? })
        };
        parse().ok_or_else(|| format!("`{name}` is not an attribute"))
    }

    /// P0, P10 and P20. An attribute that the test does not supply is undefined.
    fn parameters(self, machine: &Machine) -> Result<[Value; 3], Fault> {
        if machine.wave.scalar(M0, 1).require(Sink::Address)? != PRIMITIVE_MASK {
            return Err(Fault::PrimitiveMask);
        }
        if let Some(fixed) = &machine.arguments.fixed_function {
            let channels = fixed.attributes.get(self.attribute);
            return Ok(channels.map_or([Value::unknown(32); 3], |all| all[self.component]));
        }
        let supplied = machine
            .arguments
            .attributes
            .get(self.attribute)
            .map(|channels| channels[self.component]);
        let known = |number: f32| Value::known(number.to_bits().into());
        Ok(supplied.map_or([Value::unknown(32); 3], |channel| {
            [channel.p0, channel.p10, channel.p20].map(known)
        }))
    }
}

fn multiply_add(inputs: [Value; 3], clamp: bool) -> Value {
    let [Some(a), Some(b), Some(c)] =
        inputs.map(|input| input.get().map(|bits| f32::from_bits(bits as u32)))
    else {
        return Value::unknown(32);
    };
    let sum = a.mul_add(b, c);
    let limited = if sum > 0.0 { sum.min(1.0) } else { 0.0 };
    Value::known(if clamp { limited } else { sum }.to_bits().into())
}

fn move_parameter(statement: &mut Statement) -> Decoded<Option<Action>> {
    let (destination, name) = (statement.vgprs(1)?, statement.name()?);
    let parameter =
        ["p0", "p10", "p20"].iter().position(|known| *known == name).ok_or("unknown parameter")?;
    let channel = Channel::take(statement)?;
    for_each_lane(move |machine, lane| {
        let value = channel.parameters(machine)?[parameter];
        machine.wave.set_vector(destination, 1, lane, value);
        Ok(())
    })
}

/// Before gfx11: the first step starts from P0, and the second adds to the destination.
fn interpolate_from_attribute(step: usize, statement: &mut Statement) -> Decoded<Option<Action>> {
    let (destination, weight) = (statement.vgprs(1)?, Source::new(statement.operand()?, F32)?);
    let (channel, clamp) = (Channel::take(statement)?, statement.flag("clamp"));
    for_each_lane(move |machine, lane| {
        let parameters = channel.parameters(machine)?;
        let base =
            if step == P10 { parameters[P0] } else { machine.wave.vector(destination, 1, lane) };
        let value = multiply_add([parameters[step], weight.read(machine.wave, lane), base], clamp);
        machine.wave.set_vector(destination, 1, lane, value);
        Ok(())
    })
}

/// From gfx11: spreads the parameters over the first three lanes of every quad that has an active lane.
fn load_parameters(statement: &mut Statement) -> Decoded<Option<Action>> {
    let (destination, channel) = (statement.vgprs(1)?, Channel::take(statement)?);
    statement.ignore(&["wait_vdst", "wait_va_vdst", "wait_vm_vsrc"]);
    action(move |machine| {
        for lane in set_bits(whole_quads(machine.wave.exec()?)) {
            let value =
                channel.parameters(machine)?.get(lane % 4).copied().unwrap_or(Value::unknown(32));
            machine.wave.set_vector(destination, 1, lane, value);
        }
        Ok(())
    })
}

/// From gfx11: reads the parameters from the quad's lanes, active or not.
fn interpolate_from_quad(step: usize, statement: &mut Statement) -> Decoded<Option<Action>> {
    let destination = statement.vgprs(1)?;
    let mut source = || Source::new(statement.operand()?, F32);
    let (parameters, weight, base) = (source()?, source()?, source()?);
    let clamp = statement.flag("clamp");
    statement.ignore(&["wait_exp"]);
    action(move |machine| {
        let wave = &mut *machine.wave;
        let interpolate = |lane: usize| {
            let quad = lane & !3;
            let base = base.read(wave, if step == P10 { quad + P0 } else { lane });
            (
                lane,
                multiply_add(
                    [parameters.read(wave, quad + step), weight.read(wave, lane), base],
                    clamp,
                ),
            )
        };
        for (lane, value) in wave.active_lanes()?.map(interpolate).collect::<Vec<_>>() {
            wave.set_vector(destination, 1, lane, value);
        }
        Ok(())
    })
}

/// Each parameter is half of a dword. The first step gives a single, and the second a half.
fn interpolate_half(
    step: usize,
    reads_attribute: bool,
    statement: &mut Statement,
) -> Decoded<Option<Action>> {
    let mut destination =
        Destination::new(&statement.place()?, if step == P10 { F32 } else { F16 })?;
    let highs = statement.bit_list("op_sel")?.unwrap_or(0) | usize::from(statement.flag("high"));
    destination.field.shift |= 16 * (highs as u32 >> 3);
    let source = |statement: &mut Statement, is_half: bool, index: u32| {
        let mut source = Source::new(statement.operand()?, if is_half { F16 } else { F32 })?;
        source.field.shift |= 16 * (highs as u32 >> index & 1);
        Decoded::Ok(source)
    };
    let quad = (!reads_attribute).then(|| source(statement, true, 0)).transpose()?;
    let weight = source(statement, false, 1)?;
    let channel = reads_attribute.then(|| Channel::take(statement)).transpose()?;
    let base =
        (step == P20 || !reads_attribute).then(|| source(statement, step == P10, 2)).transpose()?;
    statement.ignore(&["wait_exp"]);
    let convert = |value: Value, change: fn(u64) -> u64| {
        value.get().map_or(Value::unknown(32), |bits| Value::known(change(bits)))
    };
    let widen = move |half| convert(half, |bits| F32.encode(F16.to_real(bits)));
    action(move |machine| {
        let attribute = channel.map(|channel| channel.parameters(machine)).transpose()?;
        let wave = &mut *machine.wave;
        let interpolate = |lane: usize| {
            let parameter = |source: Option<Source>, index: usize| {
                let in_attribute =
                    attribute.map(|words| words[index].field(16 * (highs as u32 & 1), 16));
                let in_quad = || source.map(|source| source.read(wave, (lane & !3) + index));
                widen(in_attribute.or_else(in_quad).unwrap_or(Value::unknown(16)))
            };
            let sum = base
                .filter(|_| step == P20)
                .map_or_else(|| parameter(base, P0), |sum| sum.read(wave, lane));
            let single = multiply_add([parameter(quad, step), weight.read(wave, lane), sum], false);
            (
                lane,
                if step == P10 {
                    single
                } else {
                    convert(single, |bits| F16.encode(F32.to_real(bits)))
                },
            )
        };
        for (lane, value) in wave.active_lanes()?.map(interpolate).collect::<Vec<_>>() {
            destination.write(wave, lane, value);
        }
        Ok(())
    })
}

fn export(statement: &mut Statement) -> Decoded<Option<Action>> {
    let target = statement.name()?;
    let mut registers = [None; 4];
    for register in &mut registers {
        *register = statement.optional_vgprs(1)?;
    }
    // A compressed export prints each of its two registers twice.
    let is_compressed = statement.flag("compr");
    if is_compressed {
        registers = [registers[0].or(registers[1]), registers[2].or(registers[3]), None, None];
    }
    let (done, has_valid_mask) = (statement.flag("done"), statement.flag("vm"));
    action(move |machine| {
        let (wave, target) = (&*machine.wave, target.clone());
        let read = |lane| registers.map(|register| register.map(|at| wave.vector(at, 1, lane)));
        if machine.arguments.fixed_function.is_some() {
            let lane = |lane| read(lane).map(|value| value.unwrap_or(Value::unknown(32)));
            machine.group.issued.push(Issued {
                wave: wave.index,
                target,
                exec: wave.exec()?,
                lanes: (0..wave.target.wave_size).map(lane).collect(),
                done,
                is_compressed,
                has_valid_mask,
            });
            return Ok(());
        }
        for lane in wave.active_lanes()? {
            let mut channels = [None; 4];
            for (channel, value) in channels.iter_mut().zip(read(lane)) {
                let bits = value.map(|value| value.require(Sink::Export)).transpose()?;
                *channel = bits.map(|bits| bits as u32);
            }
            let (target, thread) = (target.clone(), wave.thread(lane));
            machine.group.exports.push(Export { target, thread, channels, done });
        }
        Ok(())
    })
}
