//! Recovers nested regions from a reducible control-flow graph, for any front end.
//!
//! It follows the dominator tree, after Ramsey's "Beyond Relooper" (ICFP 2022). A node with one
//! predecessor is placed where that one branches to it. A node with several follows a region that
//! wraps its dominator's code. A node outside a loop follows a block that wraps the loop, so lanes
//! that leave at different times meet again before they go on.

use wavesmith_core::Error;

use crate::Result;
use crate::budget::Budget;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// None ends the shader. With two, which differ, the first is taken when the condition holds.
    pub successors: [Option<u32>; 2],
    /// It does not care which lanes run it together, so it may run on the way out of a loop.
    pub is_movable: bool,
}

/// What a front end does next. Each edge of the graph is one `Enter`, `Leave` or `Repeat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Opens a block that `follower` will follow.
    Block {
        follower: u32,
    },
    Loop {
        header: u32,
    },
    /// Translates a node's instructions.
    Body(u32),
    /// Branches on the node's condition, or on its opposite.
    If {
        node: u32,
        negate: bool,
        follower: Option<u32>,
    },
    Else,
    End,
    /// The target's steps come next.
    Enter {
        from: u32,
        to: u32,
    },
    /// Jumps to the end of the region that the target follows.
    Leave {
        from: u32,
        to: u32,
    },
    /// Jumps to the start of the target's loop.
    Repeat {
        from: u32,
        to: u32,
    },
}

/// Lists of nodes, one for each node, that share their memory. The last added comes first.
struct Lists {
    heads: Vec<u32>,
    links: Vec<(u32, u32)>,
}

impl Lists {
    fn new(count: usize) -> Self {
        Self { heads: vec![NONE; count], links: Vec::with_capacity(count) }
    }

    fn add(&mut self, owner: u32, item: u32) {
        self.links.push((item, self.heads[owner as usize]));
        self.heads[owner as usize] = self.links.len() as u32 - 1;
    }

    fn of(&self, owner: u32) -> impl Iterator<Item = u32> {
        let link = |index: u32| self.links.get(index as usize);
        std::iter::successors(link(self.heads[owner as usize]), move |entry| link(entry.1))
            .map(|entry| entry.0)
    }
}

/// Nodes are numbered in reverse postorder here, so every edge but a loop's goes to a higher number.
struct Graph<'a> {
    nodes: &'a [Node],
    /// The caller's number of each node, and the other way round.
    original: Vec<u32>,
    number: Vec<u32>,
    forward: Lists,
    backward: Lists,
    dominator: Vec<u32>,
    /// The header of the innermost loop around each node. A header is in its own loop.
    loop_of: Vec<u32>,
    outer_loop: Vec<u32>,
}

/// Node 0 is the entry. Nodes that it cannot reach get no steps.
pub fn plan(nodes: &[Node], budget: &Budget) -> Result<Vec<Step>> {
    let mut graph = Graph::new(nodes);
    graph.find_dominators(budget)?;
    graph.find_loops(budget)?;
    graph.adopt_exits(budget)?;
    graph.steps(budget)
}

impl<'a> Graph<'a> {
    fn new(nodes: &'a [Node]) -> Self {
        let (mut original, mut number) = (Vec::new(), vec![NONE; nodes.len()]);
        let mut path = vec![0];
        number[0] = 0;
        while let Some(&node) = path.last() {
            let mut successors = nodes[node as usize].successors.into_iter().rev().flatten();
            match successors.find(|&next| number[next as usize] == NONE) {
                Some(next) => {
                    number[next as usize] = 0;
                    path.push(next);
                }
                None => original.extend(path.pop()),
            }
        }
        original.reverse();
        (0..).zip(&original).for_each(|(index, &node)| number[node as usize] = index);
        let count = original.len();
        let mut graph = Self {
            nodes,
            original,
            number,
            forward: Lists::new(count),
            backward: Lists::new(count),
            dominator: vec![0; count],
            loop_of: vec![NONE; count],
            outer_loop: vec![NONE; count],
        };
        for from in 0..count as u32 {
            for to in graph.successors(from).into_iter().flatten() {
                if to > from { &mut graph.forward } else { &mut graph.backward }.add(to, from);
            }
        }
        graph
    }

    fn count(&self) -> u32 {
        self.original.len() as u32
    }

    fn successors(&self, node: u32) -> [Option<u32>; 2] {
        let successors = self.nodes[self.original[node as usize] as usize].successors;
        successors.map(|next| Some(self.number[next? as usize]))
    }

    fn common_dominator(&self, mut a: u32, mut b: u32, budget: &Budget) -> Result<u32> {
        while a != b {
            budget.spend(1)?;
            let later = if a > b { &mut a } else { &mut b };
            *later = self.dominator[*later as usize];
        }
        Ok(a)
    }

    fn find_dominators(&mut self, budget: &Budget) -> Result<()> {
        for node in 1..self.count() {
            let mut sources = self.forward.of(node);
            let first = sources.next().expect("the search came from somewhere");
            let common = sources.try_fold(first, |a, b| self.common_dominator(a, b, budget))?;
            drop(sources);
            self.dominator[node as usize] = common;
        }
        Ok(())
    }

    /// Inner loops have later headers, so they are found first.
    fn find_loops(&mut self, budget: &Budget) -> Result<()> {
        let mut pending = Vec::new();
        for header in (0..self.count()).rev() {
            for latch in self.backward.of(header) {
                if self.common_dominator(header, latch, budget)? != header {
                    return Err(Error::unsupported(
                        "the native compiler lacks loops with more than one entry",
                    ));
                }
                self.loop_of[header as usize] = header;
                pending.push(latch);
            }
            while let Some(node) = pending.pop() {
                let outermost = self.loops_around(node).last();
                budget.spend(self.loops_around(node).count() + 1)?;
                match outermost {
                    Some(inner) if inner == header => continue,
                    Some(inner) => self.outer_loop[inner as usize] = header,
                    None => self.loop_of[node as usize] = header,
                }
                pending.extend(self.forward.of(outermost.unwrap_or(node)));
            }
        }
        Ok(())
    }

    fn loops_around(&self, node: u32) -> impl Iterator<Item = u32> {
        let known = |header: u32| (header != NONE).then_some(header);
        std::iter::successors(known(self.loop_of[node as usize]), move |&header| {
            known(self.outer_loop[header as usize])
        })
    }

    /// The outermost loop that is left on the way between two nodes.
    fn loop_left(&self, from: u32, to: u32, budget: &Budget) -> Result<Option<u32>> {
        let (mut kept, mut left) = (self.loops_around(to).peekable(), None);
        for header in self.loops_around(from) {
            while kept.next_if(|&inner| inner > header).is_some() {
                budget.spend(1)?;
            }
            if kept.peek() == Some(&header) {
                break;
            }
            budget.spend(1)?;
            left = Some(header);
        }
        Ok(left)
    }

    /// Moves the small nodes of `if (..) break;` into their loop, which then has a single exit.
    fn adopt_exits(&mut self, budget: &Budget) -> Result<()> {
        for node in 1..self.count() {
            let source = self.dominator[node as usize];
            if let [Some(next), None] = self.successors(node)
                && next > node
                && self.nodes[self.original[node as usize] as usize].is_movable
                && self.forward.of(node).nth(1).is_none()
                && self.forward.of(next).nth(1).is_some()
                && let Some(left) = self.loop_left(source, node, budget)?
                && self.loop_left(self.dominator[next as usize], next, budget)? == Some(left)
            {
                self.loop_of[node as usize] = self.loop_of[source as usize];
            }
        }
        Ok(())
    }

    fn steps(&self, budget: &Budget) -> Result<Vec<Step>> {
        let count = self.original.len();
        let (mut after_loop, mut after_node) = (Lists::new(count), Lists::new(count));
        let mut is_follower = vec![true; count];
        for node in 1..self.count() {
            let dominator = self.dominator[node as usize];
            match self.loop_left(dominator, node, budget)? {
                Some(header) => after_loop.add(header, node),
                None if self.forward.of(node).nth(1).is_some() => after_node.add(dominator, node),
                None => is_follower[node as usize] = false,
            }
        }

        enum Task {
            Node(u32),
            Step(Step),
        }
        let name = |node: u32| self.original[node as usize];
        let (mut steps, mut tasks) = (Vec::with_capacity(4 * count), vec![Task::Node(0)]);
        while let Some(task) = tasks.pop() {
            let node = match task {
                Task::Node(node) => node,
                Task::Step(step) => {
                    steps.push(step);
                    continue;
                }
            };
            for follower in after_loop.of(node) {
                steps.push(Step::Block { follower: name(follower) });
                tasks.extend([Task::Node(follower), Task::Step(Step::End)]);
            }
            if self.loop_of[node as usize] == node {
                steps.push(Step::Loop { header: name(node) });
                tasks.push(Task::Step(Step::End));
            }
            steps.push(Step::Body(name(node)));
            let mut innermost = None;
            for follower in after_node.of(node) {
                steps.extend(innermost.map(|follower| Step::Block { follower }));
                innermost = Some(name(follower));
                tasks.extend([Task::Node(follower), Task::Step(Step::End)]);
            }
            let take = |next: u32, tasks: &mut Vec<Task>| {
                let (from, to) = (name(node), name(next));
                if next <= node {
                    tasks.push(Task::Step(Step::Repeat { from, to }));
                } else if is_follower[next as usize] {
                    tasks.push(Task::Step(Step::Leave { from, to }));
                } else {
                    tasks.extend([Task::Node(next), Task::Step(Step::Enter { from, to })]);
                }
            };
            match self.successors(node) {
                [Some(a), Some(b)] => {
                    // The arm that leaves goes first, so that the other need not wait for it.
                    let negate = self.leaves(node, b, budget)? && !self.leaves(node, a, budget)?;
                    steps.push(Step::If { node: name(node), negate, follower: innermost });
                    if innermost.is_none() {
                        tasks.push(Task::Step(Step::End));
                    }
                    take(if negate { a } else { b }, &mut tasks);
                    tasks.push(Task::Step(Step::Else));
                    take(if negate { b } else { a }, &mut tasks);
                }
                [next, _] => {
                    steps.extend(innermost.map(|follower| Step::Block { follower }));
                    next.into_iter().for_each(|next| take(next, &mut tasks));
                }
            }
        }
        Ok(steps)
    }

    /// Whether an edge leaves its loop, at once or after one node.
    fn leaves(&self, from: u32, to: u32, budget: &Budget) -> Result<bool> {
        let to = match self.successors(to) {
            [Some(next), None] if to > from && self.loop_left(from, to, budget)?.is_none() => next,
            _ => to,
        };
        Ok(self.loop_left(from, to, budget)?.is_some())
    }
}
