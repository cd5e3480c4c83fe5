//! Merges loads of constants, and loads and stores of other memory, that lie close in the code and in memory.
//!
//! Buffers check bounds for each dword, so a wider load of constants changes no result, and may even
//! span dwords that nobody asked for. Through a pointer it may not.

use std::ops::Range;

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
                let safe = &near[..merger.without_wrap(near)];
                let merged = match near[0].key.1 {
                    Space::Lds => merger.merge_lds(safe),
                    _ if merger.shader.access(near[0].value).constant => {
                        merger.merge_constants(safe, is_scalar)
                    }
                    _ => merger.merge_adjacent(safe),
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

/// Accesses of one kind of memory that may change places: loads, or stores with one address.
#[derive(Default)]
struct Run {
    number: u32,
    kind: Option<(Op, u8, [Value; 2])>,
    stored: Vec<Range<i32>>,
}

fn find_candidates(shader: &Shader) -> Vec<Candidate> {
    const MAX_STORES: usize = 64;
    let (mut candidates, mut straight, mut last_run) = (Vec::<Candidate>::new(), 0, 0);
    let mut runs = [Run::default(), Run::default()];
    for (position, &value) in shader.order.iter().enumerate() {
        let op = shader[value].op;
        let access = match op {
            Op::Load | Op::Store | Op::Atomic => shader.access(value),
            Op::Image if shader.image(value).constant => continue,
            // Even a discard changes which lanes a later store is for.
            _ if matches!(op.class(), Class::Effect | Class::Control) => {
                straight += u32::from(op.class() == Class::Control);
                runs.iter_mut().for_each(|run| run.kind = None);
                continue;
            }
            _ => continue,
        };
        let (address, offset) = (Address::from_args(shader.args(value)), access.offset);
        let candidate = |run| Candidate {
            key: (run, access.space, address.base, address.offset),
            offset,
            position,
            value,
        };
        if access.constant {
            candidates
                .extend((access.size <= 16 && offset % 4 == 0).then(|| candidate(2 * straight)));
            continue;
        }
        let run = match access.space {
            Space::Lds => &mut runs[0],
            Space::Buffer | Space::Global => &mut runs[1],
            Space::Flat => {
                runs.iter_mut().for_each(|run| run.kind = None);
                continue;
            }
            Space::Gds | Space::Private => continue,
        };
        let is_plain = !(access.volatile || access.formatted || access.indexed)
            && address.scalar_offset == Value::ZERO;
        let is_whole = offset % 4 == 0
            && (access.size == 4 || access.space != Space::Lds && access.size % 4 == 0);
        let kind = match op {
            Op::Load if !access.volatile => Some((op, access.policy, [Value::UNDEF; 2])),
            Op::Store if is_plain && is_whole => {
                Some((op, access.policy, [address.base, address.offset]))
            }
            _ => None,
        };
        let bytes = offset..offset + i32::from(access.size);
        let overlaps =
            |earlier: &Range<i32>| earlier.start < bytes.end && bytes.start < earlier.end;
        if kind.is_none()
            || kind != run.kind
            || run.stored.len() > MAX_STORES
            || run.stored.iter().any(overlaps)
        {
            last_run += 1;
            run.number = 2 * last_run + 1;
            run.stored.clear();
        }
        run.kind = kind;
        run.stored.extend((op == Op::Store).then_some(bytes));
        // A driver that lowers its own shaders has merged what may be.
        let is_ours = access.space == Space::Lds || shader.interface.pal_address32_hi.is_some();
        candidates.extend(
            (kind.is_some() && is_plain && is_whole && is_ours).then(|| candidate(run.number)),
        );
    }
    candidates
}

impl Merger<'_> {
    /// How many of `near` are on the same side of any wrap-around as the first. That matters
    /// where bounds are exact, and where the program might not have made the first access.
    fn without_wrap(&self, near: &[Candidate]) -> usize {
        let first = near[0].value;
        let matters = self.shader.interface.exact_bounds || self.shader.access(first).speculated;
        if !matters || !self.shader.may_wrap(first) {
            return near.len();
        }
        let possible = self.shader.possible_bits(near[0].key.3);
        let block = |offset: i32| offset >> possible.trailing_zeros();
        let last_byte = |candidate: &Candidate| {
            candidate.offset + i32::from(self.shader.access(candidate.value).size) - 1
        };
        near.iter()
            .take_while(|candidate| block(last_byte(candidate)) == block(near[0].offset))
            .count()
            .max(1)
    }

    fn merge_adjacent(&mut self, near: &[Candidate]) -> usize {
        let (model, mut size) = (*self.shader.access(near[0].value), 0);
        let follows = |candidate: &&Candidate| {
            let own = self.shader.access(candidate.value).size;
            let fits = candidate.offset == model.offset + i32::from(size) && size + own <= 16;
            size += if fits { own } else { 0 };
            fits
        };
        let count = near.iter().take_while(follows).count().max(1);
        self.replace(&near[..count], Access { size, ..model })
    }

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
        self.replace(&near[..count], access)
    }

    /// Makes one access of several loads or stores, and says how many they were.
    fn replace(&mut self, group: &[Candidate], access: Access) -> usize {
        let first = group[0];
        if group.len() == 1 {
            return 1;
        } else if self.shader[first.value].op == Op::Load {
            self.replace_loads(group, access, access.second.map(i32::from));
            return group.len();
        }
        let (last, mut data) =
            (*group.iter().max_by_key(|store| store.position).unwrap_or(&first), Vec::new());
        for store in group {
            let own = self.shader.args(store.value)[Address::ARGUMENTS];
            match (self.shader[own].op, self.shader[own].ty) {
                (_, Type::DWORD) => data.push(own),
                (Op::Collect, _) => data.extend_from_slice(self.shader.args(own)),
                (_, Type(count)) => data.extend((0..count).map(|index| {
                    let dword = self.shader.create(Op::Extract, Type::DWORD, &[own], index.into());
                    self.uniformity.set(dword, self.uniformity.place(own));
                    self.added.push((last.position, dword));
                    dword
                })),
            }
        }
        let tuple = self.shader.create(Op::Collect, Type(data.len() as u8), &data, 0);
        self.uniformity.set(tuple, Place::Divergent);
        self.added.push((last.position, tuple));
        let args = [&self.shader.args(first.value)[..Address::ARGUMENTS], &[tuple]].concat();
        group.iter().for_each(|store| self.shader.replace(store.value, Op::Undef, &[], 0));
        self.shader.replace(last.value, Op::Store, &args, self.shader.accesses.len() as u32);
        self.shader.accesses.push(access);
        group.len()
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
