//! Where a shader's regions start and end, and which values cross their borders.

use std::ops::Range;

use crate::ir::{Op, Region, Shader, Value};
use crate::passes::prune::refill;

/// Positions in the program.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: usize,
    /// Of the `Else`, or of the `End` if there is none.
    pub middle: usize,
    pub end: usize,
    /// Whether each arm has a jump to the region itself.
    pub reaches_end: [bool; 2],
    pub jump_count: u32,
    pub last_jump: usize,
}

impl Span {
    pub fn arm(&self, index: usize) -> Range<usize> {
        [self.start + 1..self.middle, self.middle + 1..self.end][index].clone()
    }
}

#[derive(Clone, Copy, Default)]
struct Facts {
    position: u32,
    /// The innermost loop around it. The root stands for none.
    in_loop: u32,
    is_used: bool,
    /// A loop's phi that gets something other than itself.
    varies: bool,
    escapes: bool,
}

#[derive(Default)]
pub struct Outline {
    spans: Vec<Span>,
    facts: Vec<Facts>,
    /// The values that are used after their loop.
    pub escaping: Vec<Value>,
    /// The positions of the last loop or subgroup operation, and of the last instruction that reads a
    /// pixel's neighbours.
    last_witness: usize,
    last_derivative: usize,
}

impl Outline {
    pub fn span(&self, region: Region) -> Span {
        self.spans[region.index()]
    }

    pub fn position(&self, value: Value) -> usize {
        self.facts[value.index()].position as usize
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.facts[value.index()].is_used
    }

    pub fn needs_phi(&self, phi: Value) -> bool {
        self.is_used(phi) && self.facts[phi.index()].varies
    }

    /// Whether lanes that are discarded here may go on as helpers. The discard may be all that ends a
    /// loop for them, and a subgroup would count them, so they stay for those only to help neighbours.
    pub fn lets_helpers_go_on(&self, value: Value) -> bool {
        let position = self.position(value);
        self.facts[value.index()].in_loop == 0
            && (self.last_witness < position || self.last_derivative > position)
    }

    pub fn find(&mut self, shader: &Shader) {
        (self.last_witness, self.last_derivative) = (0, 0);
        refill(&mut self.spans, shader.regions.len(), Span::default());
        refill(&mut self.facts, shader.value_count(), Facts::default());
        self.escaping.clear();
        let mut loops = vec![0];
        for (position, &value) in shader.order.iter().enumerate() {
            for &arg in shader.args(value) {
                let facts = &mut self.facts[arg.index()];
                facts.is_used = true;
                let has_ended = facts.in_loop != 0 && self.spans[facts.in_loop as usize].end != 0;
                if has_ended && !std::mem::replace(&mut facts.escapes, true) {
                    self.escaping.push(arg);
                }
            }
            let (op, region) = (shader[value].op, Region(shader[value].imm));
            match op {
                Op::If | Op::Block => self.spans[region.index()].start = position,
                Op::Loop => {
                    self.spans[region.index()].start = position;
                    loops.push(region.0);
                    self.last_witness = position;
                }
                Op::Image if shader.image(value).needs_helpers() => self.last_derivative = position,
                Op::WholeQuad => self.last_derivative = position,
                Op::Ballot | Op::ReadFirstLane | Op::SetInactive => self.last_witness = position,
                Op::Else => self.spans[region.index()].middle = position,
                Op::End => {
                    let span = &mut self.spans[region.index()];
                    span.end = position;
                    span.middle = if span.middle == 0 { position } else { span.middle };
                    loops.pop_if(|_| shader.is_loop(region));
                }
                Op::Jump => self.note_jump(shader, value, position),
                _ => {}
            }
            let mut place = |value: Value| {
                let facts = &mut self.facts[value.index()];
                (facts.position, facts.in_loop) = (position as u32, loops[loops.len() - 1]);
            };
            place(value);
            if op == Op::Loop || op == Op::End && !shader.is_loop(region) {
                shader.region(region).phis().for_each(place);
            }
        }
    }

    fn note_jump(&mut self, shader: &Shader, jump: Value, position: usize) {
        let region = Region(shader[jump].imm);
        let span = &mut self.spans[region.index()];
        span.reaches_end[usize::from(span.middle != 0)] = true;
        (span.jump_count, span.last_jump) = (span.jump_count + 1, position);
        for (phi, &arg) in shader.region(region).phis().zip(shader.args(jump)) {
            self.facts[phi.index()].varies |= arg != phi;
        }
    }
}
