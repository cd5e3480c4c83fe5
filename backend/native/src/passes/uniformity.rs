//! Decides where each value lives, and which jumps can be real branches.
//!
//! A jump is a real branch when no other lane waits inside any region that it leaves or reaches.
//! Otherwise it *parks*: its lanes are switched off until the wave gets to the target. Lanes wait in
//! the first arm of a divergent `If`, and in any region that some jump parks at.
//!
//! Every fact only ever rises, so the sweep repeats until nothing changes; without loops, twice.

use super::prune::{Uses, refill};
use crate::Result;
use crate::budget::Budget;
use crate::ir::{Class, Float, Op, Region, Shader, Space, Type, Value};
use crate::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// The same in all active lanes, and computed by the scalar unit.
    Scalar,
    /// The same in all active lanes, but computed by the vector unit.
    Vector,
    Divergent,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Flow {
    /// Lanes wait at its end, or for a loop at its start.
    pub parks: bool,
    /// Some lanes leave it to park further out.
    pub leaks: bool,
    pub has_leaking_child: bool,
}

#[derive(Default)]
pub struct Uniformity {
    places: Vec<Place>,
    flows: Vec<Flow>,
    must_repeat: bool,
}

struct Open {
    region: Region,
    /// The other arm's lanes are waiting.
    is_split: bool,
}

impl Uniformity {
    pub fn place(&self, value: Value) -> Place {
        self.places.get(value.index()).copied().unwrap_or(Place::Scalar)
    }

    /// For a value that a later pass makes.
    pub fn set(&mut self, value: Value, place: Place) {
        self.places.resize(self.places.len().max(value.index() + 1), Place::Scalar);
        self.places[value.index()] = place;
    }

    pub fn flow(&self, region: Region) -> Flow {
        self.flows[region.index()]
    }

    pub fn analyze(
        &mut self,
        shader: &Shader,
        uses: &Uses,
        target: &Target,
        budget: &Budget,
    ) -> Result<()> {
        refill(&mut self.places, shader.value_count(), Place::Scalar);
        refill(&mut self.flows, shader.regions.len(), Flow::default());
        let mut open = Vec::<Open>::new();
        self.must_repeat = true;
        while std::mem::take(&mut self.must_repeat) {
            budget.spend(shader.order.len())?;
            for &value in &shader.order {
                let (op, region) = (shader[value].op, Region(shader[value].imm));
                match op {
                    Op::If | Op::Block | Op::Loop => {
                        let is_split =
                            op == Op::If && self.place(shader.args(value)[0]) == Place::Divergent;
                        open.push(Open { region, is_split });
                        if op == Op::Loop {
                            self.pass_to_phis(shader, uses, value);
                        }
                    }
                    Op::Else => open.last_mut().into_iter().for_each(|open| open.is_split = false),
                    Op::End => drop(open.pop()),
                    Op::Jump => {
                        let path = &open[open.partition_point(|open| open.region < region)..];
                        budget.spend(path.len() + shader.args(value).len())?;
                        self.follow_jump(path);
                        self.must_repeat |=
                            self.pass_to_phis(shader, uses, value) && shader.is_loop(region);
                    }
                    Op::Keep => {
                        let leaks = open.iter().any(|open| {
                            open.region >= region
                                && shader.is_loop(open.region)
                                && self.flow(open.region).leaks
                        });
                        budget.spend(open.len())?;
                        let own = self.place(shader.args(value)[0]);
                        self.places[value.index()] = if leaks { Place::Divergent } else { own };
                    }
                    _ => self.places[value.index()] = self.compute(shader, value, target),
                }
            }
        }
        Ok(())
    }

    /// `path` runs from the target to the region around the jump.
    fn follow_jump(&mut self, path: &[Open]) {
        if !path.iter().any(|open| open.is_split || self.flow(open.region).parks) {
            return;
        }
        let mut rose = !std::mem::replace(&mut self.flows[path[0].region.index()].parks, true);
        for pair in path.windows(2) {
            self.flows[pair[0].region.index()].has_leaking_child = true;
            rose |= !std::mem::replace(&mut self.flows[pair[1].region.index()].leaks, true);
        }
        self.must_repeat |= rose;
    }

    /// Says whether any phi rose.
    fn pass_to_phis(&mut self, shader: &Shader, uses: &Uses, jump: Value) -> bool {
        let region = Region(shader[jump].imm);
        let least = if self.flow(region).parks { Place::Divergent } else { Place::Scalar };
        let mut rose = false;
        for (phi, &arg) in shader.region(region).phis().zip(shader.args(jump)) {
            let place = self.place(arg).max(least);
            if place > self.place(phi) && uses.count(phi) > 0 {
                (self.places[phi.index()], rose) = (place, true);
            }
        }
        rose
    }

    fn compute(&self, shader: &Shader, value: Value, target: &Target) -> Place {
        use Op::*;
        let (inst, args) = (shader[value], shader.args(value));
        let highest = args.iter().map(|&arg| self.place(arg)).max().unwrap_or(Place::Scalar);
        match inst.op {
            Input if shader.interface.arguments[inst.imm as usize].source.is_vector() => {
                Place::Divergent
            }
            Ballot | ReadFirstLane | ReadLane | Clock => Place::Scalar,
            Load => {
                let access = shader.access(value);
                match access.space {
                    Space::Private | Space::Flat => Place::Divergent,
                    // A swizzled descriptor may add the lane's number to the index.
                    Space::Buffer if access.volatile => Place::Divergent,
                    _ if access.constant && highest != Place::Divergent => Place::Scalar,
                    _ => highest.max(Place::Vector),
                }
            }
            Image if !shader.image(value).writes() => highest.max(Place::Vector),
            WholeQuad | WholeWave => highest,
            CountBelowLo | CountBelowHi | InverseBallot | FirstLanes | InterpP1 | InterpP2
            | InterpMove | ParamLoad => Place::Divergent,
            op if op.class() != Class::Pure => Place::Divergent,
            Input | Symbol | Extract | Collect | Select | And | Or | Xor | Not | ICmp | IAdd
            | ISub | IMul | UMulHi | SMulHi | Shl | LShr | AShr | SMin | SMax | UMin | UMax
            | BitCount | BitReverse | TrailingZeros | LeadingZeros | LeadingSigns | Pack
            | Add64 | Sub64 | Shl64 | LShr64 | AShr64 | FNeg | FAbs => highest,
            UBfe | SBfe if args[1..].iter().all(|&arg| shader.constant(arg).is_some()) => highest,
            FAdd | FSub | FMul | FMin | FMax | Floor | Ceil | Trunc | Round | FromSigned
            | FromUnsigned | ToSigned | ToUnsigned
                if target.has_scalar_floats
                    && inst.imm == Float::Single as u32
                    && inst.ty == Type::DWORD =>
            {
                highest
            }
            _ => highest.max(Place::Vector),
        }
    }
}
