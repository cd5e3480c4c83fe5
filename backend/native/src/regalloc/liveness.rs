//! Finds where each virtual dword is live, by walking back from its uses to its definitions.
//!
//! There are two graphs. The wave follows the branches, and SGPRs live along those. Each lane follows
//! the `edge` marks, and VGPRs live along those only: one arm of a divergent `If` may use a register
//! whose other lanes hold a value for the other arm.
//!
//! Instruction `i` reads at position `2i` and writes at `2i + 1`.

use crate::Result;
use crate::budget::Budget;
use crate::machine::{Bank, Code, Opcode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

/// Items sorted by a key, in one array.
#[derive(Default)]
struct Buckets {
    ends: Vec<u32>,
    items: Vec<u32>,
}

impl Buckets {
    fn fill(&mut self, keys: usize, pairs: &[(u32, u32)]) {
        self.ends.clear();
        self.ends.resize(keys + 2, 0);
        pairs.iter().for_each(|&(key, _)| self.ends[key as usize + 2] += 1);
        (2..self.ends.len()).for_each(|key| self.ends[key] += self.ends[key - 1]);
        self.items.resize(pairs.len(), 0);
        for &(key, item) in pairs {
            self.items[self.ends[key as usize + 1] as usize] = item;
            self.ends[key as usize + 1] += 1;
        }
    }

    fn get(&self, key: usize) -> &[u32] {
        &self.items[self.ends[key] as usize..self.ends[key + 1] as usize]
    }
}

/// What is known of a block, for the dword that each stamp names.
#[derive(Clone, Copy)]
struct Block {
    span: Span,
    live_in: u32,
    live_out: u32,
    defined: u32,
    last_definition: u32,
}

#[derive(Default)]
pub struct Liveness {
    spans: Vec<Span>,
    span_ends: Vec<u32>,
    blocks: Vec<Block>,
    block_of: Vec<u32>,
    /// The positions at which each dword is read or written.
    mentions: Buckets,
    /// Each block's predecessors: for the wave, and for a lane.
    predecessors: [Buckets; 2],
    pairs: Vec<(u32, u32)>,
}

impl Liveness {
    /// Sorted, with gaps between them.
    pub fn spans(&self, dword: usize) -> &[Span] {
        &self.spans[self.span_ends[dword] as usize..self.span_ends[dword + 1] as usize]
    }

    pub fn mentions(&self, dword: usize) -> &[u32] {
        self.mentions.get(dword)
    }

    pub fn compute(&mut self, code: &Code, budget: &Budget) -> Result<()> {
        budget.spend(8 * code.insts.len())?;
        self.find_blocks(code);
        self.pairs.clear();
        for (position, inst) in (0..).step_by(2).zip(&code.insts) {
            for (operands, position) in
                [(code.uses(inst), position), (code.defs(inst), position + 1)]
            {
                for operand in operands {
                    self.pairs.extend(operand.dwords().map(|dword| (dword as u32, position)));
                }
            }
        }
        self.mentions.fill(code.owners.len(), &self.pairs);
        self.spans.clear();
        self.span_ends.clear();
        self.span_ends.push(0);
        let mut pending = Vec::new();
        for (dword, &owner) in (0..).zip(&code.owners) {
            let data = &code.registers[owner as usize];
            let graph = usize::from(data.bank == Bank::Vector && !data.is_read_across_lanes);
            self.trace(dword, graph, &mut pending, budget)?;
            self.span_ends.push(self.spans.len() as u32);
        }
        Ok(())
    }

    fn find_blocks(&mut self, code: &Code) {
        self.blocks.clear();
        self.block_of.clear();
        let (mut block_of_label, mut previous) =
            (vec![0; code.label_count as usize], Opcode::s_branch);
        let mut edges = [Vec::new(), Vec::new()];
        let mut falls = Vec::new();
        for (position, inst) in (0..).step_by(2).zip(&code.insts) {
            if inst.opcode == Opcode::label || previous.is_branch() || !previous.falls_through() {
                let (next, span, none) =
                    (self.blocks.len() as u32, Span { start: position, end: position }, u32::MAX);
                falls.extend(previous.falls_through().then(|| (next, next - 1)));
                self.blocks.push(Block {
                    span,
                    live_in: none,
                    live_out: none,
                    defined: none,
                    last_definition: 0,
                });
            }
            let block = self.blocks.len() - 1;
            self.blocks[block].span.end = position + 2;
            self.block_of.push(block as u32);
            match inst.opcode {
                Opcode::label => block_of_label[inst.imm as usize] = block as u32,
                Opcode::edge => edges[1].push((inst.imm, block as u32)),
                opcode if opcode.is_branch() => edges[0].push((inst.imm, block as u32)),
                _ => {}
            }
            previous = inst.opcode;
        }
        for (predecessors, mut edges) in self.predecessors.iter_mut().zip(edges) {
            edges.iter_mut().for_each(|edge| edge.0 = block_of_label[edge.0 as usize]);
            edges.extend_from_slice(&falls);
            predecessors.fill(self.blocks.len(), &edges);
        }
    }

    fn trace(
        &mut self,
        dword: u32,
        graph: usize,
        pending: &mut Vec<u32>,
        budget: &Budget,
    ) -> Result<()> {
        let first = self.spans.len();
        let mut current = u32::MAX;
        for &position in self.mentions.get(dword as usize) {
            let index = self.block_of[position as usize / 2];
            let block = &mut self.blocks[index as usize];
            if position % 2 == 1 {
                (block.defined, block.last_definition) = (dword, position);
                self.spans.push(Span { start: position, end: position + 1 });
            } else if let Some(span) = self.spans.last_mut().filter(|_| index == current) {
                span.end = position + 1;
            } else {
                block.live_in = dword;
                pending.push(index);
                self.spans.push(Span { start: block.span.start, end: position + 1 });
            }
            current = index;
        }
        while let Some(index) = pending.pop() {
            for &earlier in self.predecessors[graph].get(index as usize) {
                let block = &mut self.blocks[earlier as usize];
                if std::mem::replace(&mut block.live_out, dword) == dword {
                    continue;
                } else if block.defined == dword {
                    self.spans.push(Span { start: block.last_definition, ..block.span });
                    continue;
                }
                self.spans.push(block.span);
                if std::mem::replace(&mut block.live_in, dword) != dword {
                    pending.push(earlier);
                }
            }
        }
        if self.spans.len() - first > 1 {
            budget.spend(4 * (self.spans.len() - first))?;
            self.spans[first..].sort_unstable();
            let mut last = first;
            for index in first + 1..self.spans.len() {
                let span = self.spans[index];
                if span.start > self.spans[last].end {
                    last += 1;
                    self.spans[last] = span;
                }
                self.spans[last].end = self.spans[last].end.max(span.end);
            }
            self.spans.truncate(last + 1);
        }
        Ok(())
    }
}
