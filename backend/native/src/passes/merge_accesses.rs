//! Merges loads of constants, and loads and stores of LDS, that lie close in the code and in memory.
//!
//! Buffers check bounds for each dword, so a wider load of constants changes no result, and may even
//! span dwords that nobody asked for. Through a pointer it may not.

use super::{Place, Uniformity};
use crate::ir::{Access, Address, Class, Op, Shader, Space, Type, Value};

/// How many instructions a load may move up, to join an earlier one.
const SCALAR_REACH: usize = 160;
const VECTOR_REACH: usize = 48;
/// A pair in LDS has two offsets of eight bits, counted in dwords.
const PAIR_WINDOW: i32 = 1024;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// Equal for accesses that differ only in their offset, and that nothing keeps apart.
    key: (u32, Space, Value, Value),
    offset: i32,
    position: usize,
    value: Value,
}

struct Merger<'a> {
    shader: &'a mut Shader,
    uniformity: &'a mut Uniformity,
    /// New instructions, each with the position that it goes before.
    added: Vec<(usize, Value)>,
}

pub fn merge_accesses(shader: &mut Shader, uniformity: &mut Uniformity) {
    let mut candidates = find_candidates(shader);
    if candidates.len() < 2 {
        return;
    }
    candidates.sort_unstable_by_key(|candidate| (candidate.key, candidate.position));
    let mut merger = Merger { shader, uniformity, added: Vec::new() };
    for mut rest in candidates.chunk_by_mut(|a, b| a.key == b.key) {
        let is_scalar = merger.uniformity.place(rest[0].value) == Place::Scalar;
        while let Some(first) = rest.first() {
            let end = first.position + if is_scalar { SCALAR_REACH } else { VECTOR_REACH };
            let count = rest.partition_point(|candidate| candidate.position <= end);
            let mut near = rest.split_off_mut(..count).unwrap_or_default();
            near.sort_unstable();
            while !near.is_empty() {
                let merged = match near[0].key.1 {
                    Space::Lds => merger.merge_lds(near),
                    _ => merger.merge_constants(near, is_scalar),
                };
                near = &mut near[merged..];
            }
        }
    }

    let Merger { shader, mut added, .. } = merger;
    added.sort_unstable();
    let mut added = added.into_iter().peekable();
    for (position, value) in std::mem::take(&mut shader.order).into_iter().enumerate() {
        shader.order.extend(std::iter::from_fn(|| {
            added.next_if(|entry| entry.0 == position).map(|entry| entry.1)
        }));
        shader.order.extend((shader[value].op != Op::Undef).then_some(value));
    }
}

fn find_candidates(shader: &Shader) -> Vec<Candidate> {
    let (mut candidates, mut run, mut lds_run) = (Vec::<Candidate>::new(), 0, 0);
    // What the LDS accesses of this run are: loads, or stores with one address.
    let (mut lds_kind, mut lds_start) = (None, 0);
    for (position, &value) in shader.order.iter().enumerate() {
        let op = shader[value].op;
        let access = matches!(op, Op::Load | Op::Store | Op::Atomic).then(|| shader.access(value));
        let is_barrier = matches!(op, Op::Barrier | Op::Fence | Op::Drain);
        if op.class() == Class::Control
            || is_barrier
            || access.is_some_and(|access| access.space == Space::Flat)
        {
            run += u32::from(op.class() == Class::Control);
            lds_kind = None;
        }
        let Some(access) = access else { continue };
        let (address, offset) = (Address::from_args(shader.args(value)), access.offset);
        if access.constant && access.size <= 16 && offset % 4 == 0 {
            candidates.push(Candidate {
                key: (run, access.space, address.base, address.offset),
                offset,
                position,
                value,
            });
        } else if access.space == Space::Lds {
            let is_plain = access.size == 4 && offset % 4 == 0 && !access.volatile;
            let kind = match op {
                Op::Load if !access.volatile => Some(Value::UNDEF),
                Op::Store if is_plain => Some(address.offset),
                _ => None,
            };
            let overwrites = op == Op::Store
                && (candidates.len() - lds_start > 32
                    || candidates[lds_start..].iter().any(|earlier| earlier.offset == offset));
            if kind.is_none() || Some(op).zip(kind) != lds_kind || overwrites {
                (lds_run, lds_start) = (lds_run + 1, candidates.len());
            }
            lds_kind = Some(op).zip(kind);
            if kind.is_some() && is_plain {
                candidates.push(Candidate {
                    key: (lds_run, Space::Lds, address.base, address.offset),
                    offset,
                    position,
                    value,
                });
            }
        }
    }
    candidates
}

impl Merger<'_> {
    /// Merges the first few of `near`, which are sorted by offset, and says how many.
    fn merge_constants(&mut self, near: &[Candidate], is_scalar: bool) -> usize {
        let (first, model) = (near[0].offset, *self.shader.access(near[0].value));
        let may_span_gaps = is_scalar && model.space == Space::Buffer;
        let (mut used, mut best) = (0u32, (1, 0));
        for (index, candidate) in near.iter().enumerate() {
            let (start, width) =
                ((candidate.offset - first) / 4, i32::from(self.shader[candidate.value].ty.0));
            if start + width > if is_scalar { 16 } else { 4 } || width == 4 && start % 4 != 0 {
                break;
            }
            used |= ((1 << width) - 1) << start;
            let dwords =
                if is_scalar { (used.ilog2() + 1).next_power_of_two() } else { used.ilog2() + 1 };
            if used.count_ones() == dwords || may_span_gaps && used.count_ones() * 2 >= dwords {
                best = (index + 1, dwords as u8);
            }
        }
        let (count, dwords) = best;
        if count > 1 {
            self.replace_loads(&near[..count], Access { size: 4 * dwords, ..model }, None);
        }
        count
    }

    fn merge_lds(&mut self, near: &[Candidate]) -> usize {
        let (first, model) = (near[0], *self.shader.access(near[0].value));
        let alignment =
            1u64 << (self.shader.possible_bits(first.key.3) | first.offset as u32).trailing_zeros();
        let in_a_row = near
            .iter()
            .zip((first.offset..).step_by(4))
            .take_while(|(c, at)| c.offset == *at)
            .count();
        let (count, access) = match (in_a_row, near.get(1)) {
            (3.., _) if alignment >= 16 => {
                (in_a_row.min(4), Access { size: 4 * in_a_row.min(4) as u8, ..model })
            }
            (2.., _) if alignment >= 8 => (2, Access { size: 8, ..model }),
            (_, Some(second))
                if second.offset != first.offset
                    && second.offset / PAIR_WINDOW == first.offset / PAIR_WINDOW =>
            {
                (
                    2,
                    Access {
                        size: 8,
                        second: Some((second.offset - first.offset) as u16),
                        ..model
                    },
                )
            }
            _ => return 1,
        };
        let group = &near[..count];
        if self.shader[first.value].op == Op::Load {
            self.replace_loads(group, access, access.second.map(i32::from));
            return count;
        }
        let data: Vec<_> =
            group.iter().map(|store| self.shader.args(store.value)[Address::ARGUMENTS]).collect();
        let last = *group.iter().max_by_key(|store| store.position).unwrap_or(&first);
        let tuple = self.shader.create(Op::Collect, Type(count as u8), &data, 0);
        self.uniformity.set(tuple, Place::Divergent);
        self.added.push((last.position, tuple));
        let args = [&self.shader.args(first.value)[..Address::ARGUMENTS], &[tuple]].concat();
        group.iter().for_each(|store| self.shader.replace(store.value, Op::Undef, &[], 0));
        self.shader.replace(last.value, Op::Store, &args, self.shader.accesses.len() as u32);
        self.shader.accesses.push(access);
        count
    }

    /// `step` is the distance in memory between the merged load's dwords, if it is not four.
    fn replace_loads(&mut self, group: &[Candidate], access: Access, step: Option<i32>) {
        let args = Address::from_args(self.shader.args(group[0].value)).to_args();
        let merged = self.shader.create(
            Op::Load,
            Type(access.size / 4),
            &args,
            self.shader.accesses.len() as u32,
        );
        self.shader.accesses.push(access);
        self.uniformity.set(merged, self.uniformity.place(group[0].value));
        self.added.push((group.iter().map(|load| load.position).min().unwrap_or(0), merged));
        for load in group {
            let index = (load.offset - access.offset) / step.unwrap_or(4);
            self.shader.replace(load.value, Op::Extract, &[merged], index as u32);
        }
    }
}
