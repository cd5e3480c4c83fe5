//! Removes what no effect depends on, counts the uses of the rest, and narrows loads to what is used.

use crate::ir::{Class, ImageKind, Op, Region, Shader, Space, Type, Value};

const NONE: u32 = u32::MAX;

#[derive(Default)]
pub struct Uses {
    counts: Vec<u32>,
    is_live: Vec<bool>,
    /// For each tuple, a bit for each dword that is used.
    used_dwords: Vec<u16>,
    /// The innermost region around each instruction.
    region_of: Vec<Region>,
    /// For each region its last jump, and for each jump the one before it with the same target.
    last_jump: Vec<u32>,
    earlier_jump: Vec<u32>,
    pending: Vec<Value>,
}

pub fn refill<T: Clone>(list: &mut Vec<T>, length: usize, item: T) {
    list.clear();
    list.resize(length, item);
}

impl Uses {
    /// Values made since the count are taken to have many uses.
    pub fn count(&self, value: Value) -> u32 {
        self.counts.get(value.index()).copied().unwrap_or(u32::MAX)
    }

    fn mark(&mut self, value: Value) {
        if !std::mem::replace(&mut self.is_live[value.index()], true) {
            self.pending.push(value);
        }
    }

    fn add(&mut self, value: Value, dwords: u16) {
        self.counts[value.index()] += 1;
        self.used_dwords[value.index()] |= dwords;
        self.mark(value);
    }
}

fn has_effect(shader: &Shader, value: Value) -> bool {
    match shader[value].op {
        Op::Image => shader.image(value).writes(),
        Op::Load => shader.access(value).volatile && shader.access(value).space != Space::Buffer,
        op => op.class() == Class::Effect,
    }
}

pub fn prune(shader: &mut Shader, uses: &mut Uses) {
    let count = shader.value_count();
    refill(&mut uses.counts, count, 0);
    refill(&mut uses.is_live, count, false);
    refill(&mut uses.used_dwords, count, 0);
    refill(&mut uses.region_of, count, Region::ROOT);
    refill(&mut uses.earlier_jump, count, NONE);
    refill(&mut uses.last_jump, shader.regions.len(), NONE);

    let mut current = Region::ROOT;
    for &value in &shader.order {
        let (op, region) = (shader[value].op, Region(shader[value].imm));
        uses.region_of[value.index()] = current;
        match op {
            Op::If | Op::Block | Op::Loop => current = region,
            Op::End => current = shader.region(region).parent,
            Op::Jump => {
                uses.earlier_jump[value.index()] =
                    std::mem::replace(&mut uses.last_jump[region.index()], value.0)
            }
            _ => {}
        }
        // A region with nothing in it but jumps to its own end can go.
        if op == Op::Loop || op == Op::Jump && region != current || has_effect(shader, value) {
            uses.mark(value);
        }
    }
    uses.mark(shader.region(Region::ROOT).opener);
    shader.region(Region::ROOT).phis().for_each(|phi| uses.add(phi, 1));

    while let Some(value) = uses.pending.pop() {
        let (inst, region) = (shader[value], Region(shader[value].imm));
        uses.mark(shader.region(uses.region_of[value.index()]).opener);
        match inst.op {
            Op::Phi => {
                let data = shader.region(region);
                let index = (value.0 - data.phis().next().unwrap_or(value).0) as usize;
                uses.mark(data.opener);
                if shader.is_loop(region) {
                    uses.add(shader.args(data.opener)[index], u16::MAX);
                }
                let mut jump = uses.last_jump[region.index()];
                while jump != NONE {
                    uses.add(shader.args(Value(jump))[index], u16::MAX);
                    jump = uses.earlier_jump[jump as usize];
                }
            }
            Op::Jump | Op::Loop => {}
            Op::Extract => {
                uses.add(shader.args(value)[0], (((1u32 << inst.ty.0) - 1) << inst.imm) as u16)
            }
            _ => shader.args(value).iter().for_each(|&arg| uses.add(arg, u16::MAX)),
        }
    }

    let mut order = std::mem::take(&mut shader.order);
    order.retain(|&value| match shader[value].op {
        Op::Else | Op::End | Op::Jump => {
            uses.is_live[shader.region(Region(shader[value].imm)).opener.index()]
        }
        _ => uses.is_live[value.index()],
    });
    // Backwards, so that an `Extract` still sees the old shape of its tuple.
    for &value in order.iter().rev() {
        narrow(shader, value, &uses.used_dwords);
        if matches!(shader[value].op, Op::Jump | Op::Loop) {
            let phis = shader.region(Region(shader[value].imm)).phis().enumerate();
            for (index, phi) in phis.filter(|&(_, phi)| uses.count(phi) == 0) {
                shader.args_mut(value)[index] =
                    if shader[phi].ty == Type::BOOL { Value::FALSE } else { Value::UNDEF };
            }
        }
    }
    shader.order = order;
}

fn is_narrowable_image(shader: &Shader, value: Value) -> bool {
    shader[value].op == Op::Image && {
        let image = shader.image(value);
        !image.half_data && !image.sparse && !image.writes() && image.kind != ImageKind::Gather
    }
}

fn narrow(shader: &mut Shader, value: Value, used_dwords: &[u16]) {
    let (inst, used) = (shader[value], used_dwords[value.index()]);
    match inst.op {
        Op::Extract if is_narrowable_image(shader, shader.args(value)[0]) => {
            let before = used_dwords[shader.args(value)[0].index()] & ((1 << inst.imm) - 1);
            shader.set_imm(value, before.count_ones());
        }
        Op::Image if used != u16::MAX && is_narrowable_image(shader, value) => {
            let components = &mut shader.images[inst.imm as usize].components;
            let present = (0..4).filter(|bit| *components >> bit & 1 != 0);
            *components =
                present.enumerate().map(|(index, bit)| (used as u8 >> index & 1) << bit).sum();
            shader.set_type(value, Type(used.count_ones() as u8));
        }
        Op::Load if inst.ty.0 > 1 && used != u16::MAX && used != 0 => {
            let (access, mut dwords) =
                (&mut shader.accesses[inst.imm as usize], used.ilog2() as u8 + 1);
            if access.constant {
                dwords = dwords.next_power_of_two().min(inst.ty.0);
            }
            if !(access.volatile || access.sparse || access.halves || access.second.is_some()) {
                access.size = if access.formatted { dwords } else { 4 * dwords };
                shader.set_type(value, Type(dwords));
            }
        }
        _ => {}
    }
}
