//! Reorders instructions: interpolation moves down to its first use, which saves registers, and loads
//! move up as far as spare registers allow, which hides their latency.

use super::{Place, Uniformity};
use crate::ir::{Class, Op, Region, Shader, Type, Value};
use crate::target::Target;

/// The most instructions that a load moves past.
const REACH: usize = 32;
/// Room for what selection adds, and for the gaps between tuples.
const SPARE_VGPRS: u32 = 10;
const SGPRS_FOR_HOISTING: u32 = 64;

pub fn schedule(shader: &mut Shader, uniformity: &Uniformity, target: &Target) {
    if shader.interface.kind == wavesmith_core::StageKind::Ps {
        sink_interpolation(shader);
    }
    hoist_loads(shader, uniformity, target);
}

fn sink_interpolation(shader: &mut Shader) {
    use Op::*;
    let mut start_of = vec![0; shader.regions.len()];
    for (position, &value) in shader.order.iter().enumerate() {
        if matches!(shader[value].op, If | Block | Loop) {
            start_of[shader[value].imm as usize] = position;
        }
    }
    // Each value's first use so far, with the region around it.
    let mut first_use = vec![(usize::MAX, Region::ROOT); shader.value_count()];
    let (mut current, mut moved) = (Region::ROOT, Vec::with_capacity(shader.order.len()));
    for (position, &value) in shader.order.iter().enumerate().rev() {
        let (op, mut at) = (shader[value].op, position);
        match op {
            End => current = Region(shader[value].imm),
            If | Block | Loop => current = shader.region(current).parent,
            InterpP1 | InterpP2 | InterpMove | ParamLoad | InterpInRegisterP10
            | InterpInRegisterP2 => {
                // It stays outside the regions that it is outside of now.
                let mut region;
                (at, region) = first_use[value.index()];
                while region > current {
                    (at, region) = (start_of[region.index()], shader.region(region).parent);
                }
            }
            _ => {}
        }
        for &arg in shader.args(value) {
            first_use[arg.index()] = first_use[arg.index()].min((at, current));
        }
        moved.push((at, position, value));
    }
    moved.reverse();
    moved.sort();
    shader.order.clear();
    shader.order.extend(moved.into_iter().map(|entry| entry.2));
}

/// The bank of a value, SGPRs first, and how many of its registers it takes.
fn weight(shader: &Shader, uniformity: &Uniformity, value: Value) -> (usize, u32) {
    match (shader[value].op, shader[value].ty) {
        (Op::Collect | Op::Const | Op::Undef, _) => (0, 0),
        (_, Type::BOOL) => (0, 2),
        (_, Type(width)) => (usize::from(uniformity.place(value) != Place::Scalar), width.into()),
    }
}

/// An estimate of the registers of each bank that are taken after each instruction.
fn pressure(shader: &Shader, uniformity: &Uniformity) -> Vec<[u32; 2]> {
    let mut pressure = vec![[0; 2]; shader.order.len()];
    let (mut is_live, mut live) = (vec![false; shader.value_count()], [0; 2]);
    let mut set = |value: Value, now: bool, live: &mut [u32; 2]| {
        if std::mem::replace(&mut is_live[value.index()], now) != now {
            let (bank, width) = weight(shader, uniformity, value);
            live[bank] = if now { live[bank] + width } else { live[bank] - width };
        }
    };
    for (position, &value) in shader.order.iter().enumerate().rev() {
        pressure[position] = live;
        set(value, false, &mut live);
        let (op, region) = (shader[value].op, Region(shader[value].imm));
        if op == Op::Loop || op == Op::End && !shader.is_loop(region) {
            shader.region(region).phis().for_each(|phi| set(phi, false, &mut live));
        }
        shader.args(value).iter().for_each(|&arg| set(arg, true, &mut live));
        // What is live at a loop's start is live all through it, whatever the order of its uses.
        if op == Op::Loop {
            let inside = shader.order[position..]
                .iter()
                .take_while(|&&later| (shader[later].op, shader[later].imm) != (Op::End, region.0));
            let floor = pressure[position];
            for (_, entry) in inside.zip(&mut pressure[position..]).take(64 * REACH) {
                *entry = [0, 1].map(|bank| entry[bank].max(floor[bank]));
            }
        }
    }
    pressure
}

fn is_read(shader: &Shader, value: Value) -> bool {
    match shader[value].op {
        Op::Load => !shader.access(value).volatile,
        Op::Image => !shader.image(value).writes(),
        op => op == Op::ParamLoad,
    }
}

fn hoist_loads(shader: &mut Shader, uniformity: &Uniformity, target: &Target) {
    let mut pressure = pressure(shader, uniformity);
    let peak = pressure.iter().map(|entry| entry[1]).max().unwrap_or(0);
    let limits = [
        SGPRS_FOR_HOISTING,
        target.vgprs_for(target.waves_per_simd(peak)).saturating_sub(SPARE_VGPRS),
    ];
    for position in 0..shader.order.len() {
        let value = shader.order[position];
        // A tuple has no code of its own, and only has to get out of its user's way.
        let is_tuple = shader[value].op == Op::Collect;
        if !is_tuple && !is_read(shader, value) {
            continue;
        }
        let (bank, width) = weight(shader, uniformity, value);
        let is_constant = shader[value].op == Op::Load && shader.access(value).constant;
        let may_pass = |&at: &usize| {
            let other = shader.order[at];
            let is_independent = match shader[other].op {
                // Loads of one bank keep their order, so that they are waited for in it.
                _ if is_read(shader, other) => {
                    is_tuple || weight(shader, uniformity, other).0 != bank
                }
                Op::Store | Op::Export => is_tuple || is_constant,
                op => op.class() == Class::Pure,
            };
            is_independent
                && !shader.args(value).contains(&other)
                && (is_tuple || pressure[at][bank] + width <= limits[bank])
        };
        let Some(to) = (position.saturating_sub(REACH)..position).rev().take_while(may_pass).last()
        else {
            continue;
        };
        shader.order[to..=position].rotate_right(1);
        pressure.copy_within(to..position, to + 1);
        pressure[to..=position].iter_mut().for_each(|entry| entry[bank] += width);
    }
}
