//! Which registers are taken at which positions, with queries in logarithmic time.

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

/// A segment tree over instructions. Its leaf `i` stands for the time from the write of
/// instruction `i - 1` to the read of the next, since nothing ends or starts in between.
#[derive(Default)]
pub struct Occupancy {
    nodes: Vec<Node>,
}

impl Occupancy {
    pub fn clear(&mut self, instructions: usize) {
        self.nodes.clear();
        self.nodes.resize(2 * (instructions + 2), Node::default());
    }

    fn leaves(&self, span: Span) -> (usize, usize) {
        let first_leaf = self.nodes.len() / 2;
        let start = first_leaf + span.start.div_ceil(2) as usize;
        (start, (first_leaf + span.end.div_ceil(2) as usize).max(start + 1))
    }

    /// Visits the nodes that make up a span exactly, and then those above its ends.
    fn visit((mut low, mut high): (usize, usize), mut visit: impl FnMut(usize, bool)) {
        let (mut first, mut last) = (low / 2, (high - 1) / 2);
        while low < high {
            if low % 2 == 1 {
                visit(low, true);
            }
            if high % 2 == 1 {
                visit(high - 1, true);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
        while last > 0 {
            visit(last, false);
            if first != last {
                visit(first, false);
            }
            (first, last) = (first / 2, last / 2);
        }
    }

    pub fn take(&mut self, span: Span, number: u16) {
        Self::visit(self.leaves(span), |index, is_inside| {
            self.nodes[index].somewhere.insert(number);
            if is_inside {
                self.nodes[index].everywhere.insert(number);
            }
        });
    }

    pub fn add_taken(&self, span: Span, taken: &mut Registers) {
        Self::visit(self.leaves(span), |index, is_inside| {
            let node = &self.nodes[index];
            taken.add(if is_inside { &node.somewhere } else { &node.everywhere });
        });
    }
}
