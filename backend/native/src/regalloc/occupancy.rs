//! Which registers are taken at which positions, with queries in logarithmic time.

use std::ops::Range;

use super::liveness::Span;

/// A bit for each of 256 registers.
#[derive(Clone, Copy, Default)]
pub struct Registers([u64; 4]);

impl Registers {
    pub fn contains(&self, number: u16) -> bool {
        self.0.get(usize::from(number / 64)).is_none_or(|word| word >> (number % 64) & 1 != 0)
    }

    fn insert(&mut self, number: u16) {
        self.0[usize::from(number / 64)] |= 1 << (number % 64);
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(word, more)| *word |= more);
    }

    /// Register `n` of the result is register `n + count` of this set.
    pub fn lowered(self, count: u8) -> Self {
        if count == 0 {
            return self;
        }
        let word = |index: usize| u128::from(self.0.get(index).copied().unwrap_or(0));
        Self([0, 1, 2, 3].map(|index| ((word(index + 1) << 64 | word(index)) >> count) as u64))
    }

    /// The lowest multiple of `alignment` that is not in the set.
    pub fn first_free(&self, alignment: u8) -> Option<u16> {
        let aligned = u64::MAX / ((1 << alignment) - 1);
        (0..).step_by(64).zip(self.0).find_map(|(first, word)| {
            (!word & aligned != 0).then(|| first + (!word & aligned).trailing_zeros() as u16)
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// Taken at every position below this node, and at some.
    everywhere: Registers,
    somewhere: Registers,
}

/// Most spans are short, so the tree is wide and shallow.
const FAN_OUT: usize = 16;

/// A segment tree over instructions. Its leaf `i` stands for the time from the write of
/// instruction `i - 1` to the read of the next, since nothing ends or starts in between.
#[derive(Default)]
pub struct Occupancy {
    leaves: Vec<Registers>,
    /// The levels above the leaves, one after the other, and the size of each.
    nodes: Vec<Node>,
    level_sizes: Vec<usize>,
}

/// The part of a range that no whole parent covers, at both ends, and the parents that it covers.
fn split(range: Range<usize>, is_top: bool) -> ([Range<usize>; 2], Range<usize>) {
    let parents = range.start.div_ceil(FAN_OUT)..range.end / FAN_OUT;
    if is_top || parents.is_empty() {
        return ([range, 0..0], 0..0);
    }
    ([range.start..parents.start * FAN_OUT, parents.end * FAN_OUT..range.end], parents)
}

fn leaves(span: Span) -> Range<usize> {
    let start = span.start.div_ceil(2) as usize;
    start..(span.end.div_ceil(2) as usize).max(start + 1)
}

/// Visits each node that lies inside a span, with true, and each one above its ends, with false.
fn visit(level_sizes: &[usize], span: Span, mut visit: impl FnMut(usize, bool)) {
    let (mut first, mut last) = (leaves(span).start, leaves(span).end - 1);
    let (mut inside, mut base) = (split(leaves(span), false).1, 0);
    for &size in level_sizes {
        (first, last) = (first / FAN_OUT, last / FAN_OUT);
        visit(base + first, false);
        if last != first {
            visit(base + last, false);
        }
        if !inside.is_empty() {
            let ends;
            (ends, inside) = split(inside, size <= FAN_OUT);
            ends.into_iter().for_each(|end| end.for_each(|index| visit(base + index, true)));
        }
        base += size;
    }
}

impl Occupancy {
    pub fn clear(&mut self, instructions: usize) {
        self.leaves.clear();
        self.leaves.resize(instructions + 2, Registers::default());
        self.level_sizes.clear();
        let above = |size: &usize| (*size > FAN_OUT).then(|| size.div_ceil(FAN_OUT));
        self.level_sizes
            .extend(std::iter::successors(Some(self.leaves.len().div_ceil(FAN_OUT)), above));
        self.nodes.clear();
        self.nodes.resize(self.level_sizes.iter().sum(), Node::default());
    }

    pub fn take(&mut self, span: Span, number: u16) {
        for end in split(leaves(span), false).0 {
            self.leaves[end].iter_mut().for_each(|leaf| leaf.insert(number));
        }
        visit(&self.level_sizes, span, |index, is_inside| {
            self.nodes[index].somewhere.insert(number);
            if is_inside {
                self.nodes[index].everywhere.insert(number);
            }
        });
    }

    pub fn taken(&self, span: Span) -> Registers {
        let mut taken = Registers::default();
        for end in split(leaves(span), false).0 {
            self.leaves[end].iter().for_each(|leaf| taken.add(leaf));
        }
        visit(&self.level_sizes, span, |index, is_inside| {
            let node = &self.nodes[index];
            taken.add(if is_inside { &node.somewhere } else { &node.everywhere });
        });
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_agrees_with_a_list_of_spans() {
        let mut rng = fastrand::Rng::with_seed(1);
        for instructions in [3, 14, 15, 254, 300, 5000] {
            let mut random_span = || {
                let start = rng.u32(..2 * instructions);
                let longest = 1 << rng.u32(..14);
                Span { start, end: (start + rng.u32(1..=longest)).min(2 * instructions) }
            };
            let (mut tree, spans) = (Occupancy::default(), [0; 256].map(|_| random_span()));
            tree.clear(instructions as usize);
            (0..).zip(spans).for_each(|(number, span)| tree.take(span, number));
            for asked in [0; 200].map(|_| random_span()) {
                for (number, span) in (0..).zip(spans) {
                    let (a, b) = (leaves(asked), leaves(span));
                    assert_eq!(
                        tree.taken(asked).contains(number),
                        a.start < b.end && b.start < a.end
                    );
                }
            }
        }
    }
}
