//! Builds a function's control-flow graph, and translates its blocks in structured order.

use std::ops::Range;

use super::Translator;
use super::constants::signed;
use super::operands::{Cursor, Operand, require};
use crate::Result;
use crate::bitcode::codes::inst;
use crate::bitcode::{Instruction, malformed};
use crate::budget::limit;
use crate::ir::{Op, Region, Value};
use crate::structure::{self, Node, Step};

const MAX_NESTING: usize = 2000;
const MAX_PHI_DWORDS: usize = 4096;
pub const INTEGER_EQUAL: u64 = 32;

/// A switch is a chain of nodes, one for each case. The first of them is also its block's node.
#[derive(Clone, Copy)]
struct Origin {
    block: u32,
    case: usize,
}

#[derive(Default)]
struct Graph {
    blocks: Vec<Range<usize>>,
    nodes: Vec<Node>,
    origins: Vec<Origin>,
}

impl Graph {
    fn node(&self, number: u64) -> Result<u32> {
        let exists = number < self.blocks.len() as u64;
        exists.then_some(number as u32).ok_or_else(|| malformed("a branch has no target"))
    }
}

fn branch(taken: u32, other: u32, is_movable: bool) -> Node {
    Node { successors: [Some(taken), (other != taken).then_some(other)], is_movable }
}

impl<'a> Translator<'a> {
    fn graph(&self) -> Result<Graph> {
        let (instructions, mut graph) = (&self.module.instructions, Graph::default());
        let mut start = self.body.instructions.start;
        for index in self.body.instructions.clone() {
            if inst::TERMINATORS.contains(&instructions[index].record.code) {
                graph.blocks.push(start..index + 1);
                start = index + 1;
            }
        }
        if graph.blocks.is_empty() || start != self.body.instructions.end {
            return Err(malformed("a function does not end with a terminator"));
        }
        let mut cases = Vec::new();
        for (block, range) in (0..).zip(&graph.blocks) {
            let is_movable =
                instructions[range.clone()].iter().all(|i| i.record.code != inst::CALL);
            let record = &instructions[range.end - 1].record;
            let node = match (record.code, self.module.operands(record)) {
                (inst::BRANCH, &[to]) | (inst::SWITCH, &[_, _, to]) => {
                    branch(graph.node(to)?, graph.node(to)?, is_movable)
                }
                (inst::BRANCH, &[a, b, _]) => branch(graph.node(a)?, graph.node(b)?, is_movable),
                (inst::SWITCH, &[_, _, default, ref pairs @ ..]) if pairs.len() % 2 == 0 => {
                    let (mut node, pairs) = (None, pairs.as_chunks::<2>().0);
                    for (case, [_, to]) in pairs.iter().enumerate().rev() {
                        let other = match node {
                            Some(later) => {
                                cases.push((later, Origin { block, case: case + 1 }));
                                (graph.blocks.len() + cases.len() - 1) as u32
                            }
                            None => graph.node(default)?,
                        };
                        node = Some(branch(graph.node(*to)?, other, false));
                    }
                    node.expect("there is a case")
                }
                (inst::RETURN | inst::UNREACHABLE, _) => Node { successors: [None; 2], is_movable },
                _ => return Err(malformed("a branch is incomplete")),
            };
            graph.nodes.push(node);
            graph.origins.push(Origin { block, case: 0 });
        }
        graph.nodes.extend(cases.iter().map(|case| case.0));
        graph.origins.extend(cases.iter().map(|case| case.1));
        Ok(graph)
    }

    pub(super) fn translate_body(&mut self) -> Result<()> {
        let graph = self.graph()?;
        // The regions that each node follows and heads.
        let mut regions = vec![[Region::ROOT; 2]; graph.nodes.len()];
        // What the next node gets: the private frame if it is in registers, then its phis.
        let mut passed = self.frame.registers.clone();
        let mut frames = Vec::new();
        for step in structure::plan(&graph.nodes, self.budget)? {
            limit(self.b.depth(), MAX_NESTING, "levels of nested control flow")?;
            match step {
                Step::Block { follower } => {
                    regions[follower as usize][0] = self.b.begin(Op::Block, &[])
                }
                Step::Loop { header } => {
                    let region = self.b.begin(Op::Loop, &passed);
                    regions[header as usize][1] = region;
                    passed.clear();
                    passed.extend(self.b.shader.region(region).phis());
                }
                Step::Body(node) => self.translate_node(&graph, node, &passed)?,
                Step::If { node, negate, follower } => {
                    let condition = self.condition(&graph, node)?;
                    let condition =
                        if negate { self.b.op(Op::Not, &[condition]) } else { condition };
                    let region = self.b.begin(Op::If, &[condition]);
                    follower.into_iter().for_each(|node| regions[node as usize][0] = region);
                    frames.extend_from_slice(&self.frame.registers);
                }
                Step::Else => {
                    self.b.begin_else();
                    let start = frames.len() - self.frame.registers.len();
                    self.frame.registers.copy_from_slice(&frames[start..]);
                    frames.truncate(start);
                }
                Step::End => self.b.end(&mut passed),
                Step::Enter { from, to } => self.pass(&graph, from, to, &mut passed)?,
                Step::Leave { from, to } | Step::Repeat { from, to } => {
                    self.pass(&graph, from, to, &mut passed)?;
                    let repeats = matches!(step, Step::Repeat { .. });
                    self.b.jump(regions[to as usize][usize::from(repeats)], &passed);
                }
            }
        }
        self.b.end(&mut passed);
        Ok(())
    }

    /// A node's phis and its other instructions. A switch's later nodes have none.
    fn instructions_of(&self, graph: &Graph, node: u32) -> (&'a [Instruction], &'a [Instruction]) {
        let range = graph.blocks.get(node as usize).cloned().unwrap_or_default();
        let all = &self.module.instructions[range];
        all.split_at(all.iter().take_while(|i| i.record.code == inst::PHI).count())
    }

    fn translate_node(&mut self, graph: &Graph, node: u32, passed: &[Value]) -> Result<()> {
        let (phis, others) = self.instructions_of(graph, node);
        let (frame, mut passed) = passed.split_at(self.frame.registers.len());
        self.frame.registers.copy_from_slice(frame);
        for phi in phis {
            let shape = self.shape_at(&mut Cursor::new(self.module, phi))?;
            let parts = passed.split_off(..shape.parts()).unwrap_or_default();
            let operand = self.of_parts(shape, parts)?;
            self.define(phi.number, operand)?;
        }
        let Some((last, others)) = others.split_last() else { return Ok(()) };
        others.iter().try_for_each(|instruction| self.translate_instruction(instruction))?;
        let mut cursor = Cursor::new(self.module, last);
        match last.record.code {
            inst::RETURN if !cursor.rest.is_empty() => {
                let result = self.typed(&mut cursor)?;
                require(result.len() == self.b.shader.interface.results.len())?;
                self.b.jump(Region::ROOT, &self.parts[result.range()]);
            }
            inst::RETURN | inst::UNREACHABLE => self.b.leave_shader(),
            _ => {}
        }
        Ok(())
    }

    fn condition(&mut self, graph: &Graph, node: u32) -> Result<Value> {
        let Origin { block, case } = graph.origins[node as usize];
        let terminator = &self.module.instructions[graph.blocks[block as usize].end - 1];
        let Cursor { rest, number } = Cursor::new(self.module, terminator);
        let condition: Operand = if terminator.record.code == inst::BRANCH {
            self.operand(number.wrapping_sub(rest[2] as u32))?
        } else {
            let selector = self.operand(number.wrapping_sub(rest[1] as u32))?;
            let label = self.operand(rest[3 + 2 * case] as u32)?;
            self.compare(INTEGER_EQUAL, selector, label)?
        };
        self.single(condition)
    }

    /// Lists what an edge passes to its target.
    fn pass(&mut self, graph: &Graph, from: u32, to: u32, passed: &mut Vec<Value>) -> Result<()> {
        let from = u64::from(graph.origins[from as usize].block);
        passed.clone_from(&self.frame.registers);
        for phi in self.instructions_of(graph, to).0 {
            let mut cursor = Cursor::new(self.module, phi);
            let shape = self.shape_at(&mut cursor)?;
            let incoming = cursor.rest.as_chunks().0.iter().find(|[_, block]| *block == from);
            let [distance, _] = incoming.ok_or_else(|| malformed("a phi lacks a predecessor"))?;
            let operand = self.operand(phi.number.wrapping_sub(signed(*distance) as u32))?;
            require(operand.len() == shape.parts())?;
            passed.extend_from_slice(&self.parts[operand.range()]);
            self.budget.spend(cursor.rest.len())?;
        }
        self.budget.spend(8 * passed.len())?;
        limit(passed.len(), MAX_PHI_DWORDS, "dwords of phis in one block")
    }
}
