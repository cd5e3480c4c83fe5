//! Follows lane masks through scalar logic, to tell when two instructions cannot share a lane.
//!
//! Of a set of lanes it knows only which masks hold all of it and which hold none of it.

use std::collections::BTreeMap;

use crate::listing::{Line, registers};

/// A mask is named by its first SGPR.
const EXEC: u32 = 126;

/// A bit for each mask.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Lanes {
    inside: u128,
    outside: u128,
}

#[derive(Clone, Copy)]
enum Term {
    Mask(u32),
    Empty,
    Unknown,
}

#[derive(Clone, Copy)]
enum Logic {
    And(Term, Term),
    AndNot(Term, Term),
    Or(Term, Term),
}

impl Lanes {
    pub fn are_inactive(self) -> bool {
        self.outside >> EXEC & 1 != 0
    }

    pub fn are_none(self) -> bool {
        self.inside & self.outside != 0
    }

    /// What holds of both.
    pub fn or(self, other: Self) -> Self {
        Self { inside: self.inside & other.inside, outside: self.outside & other.outside }
    }

    /// Notes that no lane is active.
    pub fn leave_exec(&mut self) {
        self.outside |= 1 << EXEC;
    }

    /// Whether they are all inside a term, and whether they are all outside it.
    fn against(self, term: Term) -> [bool; 2] {
        match term {
            Term::Mask(mask) => [self.inside, self.outside].map(|set| set >> mask & 1 != 0),
            Term::Empty => [false, true],
            Term::Unknown => [false; 2],
        }
    }

    fn after(self, mask: u32, logic: Logic) -> Self {
        let (Logic::And(a, b) | Logic::AndNot(a, b) | Logic::Or(a, b)) = logic;
        let ([in_a, out_a], [in_b, out_b]) = (self.against(a), self.against(b));
        let (inside, outside) = match logic {
            Logic::And(..) => (in_a && in_b, out_a || out_b),
            Logic::AndNot(..) => (in_a && out_b, out_a || in_b),
            Logic::Or(..) => (in_a || in_b, out_a && out_b),
        };
        let with = |set: u128, bit: bool| set & !(1 << mask) | u128::from(bit) << mask;
        Self { inside: with(self.inside, inside), outside: with(self.outside, outside) }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Masks {
    known: BTreeMap<u32, Lanes>,
    pub has_active_lane: bool,
}

impl Masks {
    fn of(&self, term: Term) -> Lanes {
        match term {
            Term::Mask(mask) => {
                let known = self.known.get(&mask).copied().unwrap_or_default();
                Lanes { inside: known.inside | 1 << mask, ..known }
            }
            Term::Empty => Lanes { inside: u128::MAX, outside: u128::MAX },
            Term::Unknown => Lanes::default(),
        }
    }

    pub fn active(&self) -> Lanes {
        self.of(Term::Mask(EXEC))
    }

    /// Keeps what another path knows too.
    pub fn join(&mut self, other: &Self) {
        self.has_active_lane &= other.has_active_lane;
        self.known
            .iter_mut()
            .for_each(|(&mask, lanes)| *lanes = lanes.or(other.of(Term::Mask(mask))));
    }

    fn write(&mut self, mask: u32, logic: Logic, others: &mut [&mut Lanes]) {
        self.has_active_lane &= mask != EXEC;
        let own = match logic {
            Logic::And(a, b) => {
                let (a, b) = (self.of(a), self.of(b));
                Lanes { inside: a.inside | b.inside, outside: a.outside | b.outside }
            }
            Logic::AndNot(a, Term::Mask(b)) => {
                Lanes { outside: self.of(a).outside | 1 << b, ..self.of(a) }
            }
            Logic::AndNot(a, _) => self.of(a),
            Logic::Or(a, b) => self.of(a).or(self.of(b)),
        };
        let (Logic::And(a, b) | Logic::AndNot(a, b) | Logic::Or(a, b)) = logic;
        for source in [a, b] {
            if let Term::Mask(number) = source {
                self.known.insert(number, self.of(source));
            }
        }
        let all = self.known.values_mut().chain(others.iter_mut().map(|lanes| &mut **lanes));
        all.for_each(|lanes| *lanes = lanes.after(mask, logic));
        let own = own.after(mask, logic);
        self.known.insert(mask, Lanes { inside: own.inside | 1 << mask, ..own });
    }

    /// Applies an instruction to the masks, and to `others`.
    pub fn step(&mut self, line: &Line<'_>, wave_size: usize, others: &mut [&mut Lanes]) {
        let width = wave_size / 32;
        let term = |text: &str| match (text.trim(), &registers(text)[..]) {
            ("exec", _) => Term::Mask(EXEC),
            ("exec_lo", _) if width == 1 => Term::Mask(EXEC),
            ("0", _) => Term::Empty,
            (_, all @ &[(b's', first), ..]) if all.len() == width => Term::Mask(first),
            _ => Term::Unknown,
        };
        let mut operands = line.text[line.name.len()..].split(',');
        let result = operands.next().unwrap_or_default();
        let [a, b] = [0; 2].map(|_| operands.next().map_or(Term::Unknown, term));
        let (exec, unknown) = (Term::Mask(EXEC), Logic::Or(Term::Unknown, Term::Unknown));
        let name = line.name.strip_suffix(if width == 2 { "_b64" } else { "_b32" });
        let logic = match name.unwrap_or(line.name) {
            name if name.starts_with("v_cmpx") => {
                return self.write(EXEC, Logic::And(exec, Term::Unknown), others);
            }
            name if name.starts_with("s_cmp") => return,
            name if name.starts_with("v_cmp") => Logic::And(exec, Term::Unknown),
            "s_mov" => Logic::Or(a, a),
            "s_and" => Logic::And(a, b),
            "s_andn2" | "s_and_not1" => Logic::AndNot(a, b),
            "s_or" => Logic::Or(a, b),
            name if name.contains("saveexec") => Logic::Or(exec, exec),
            _ => unknown,
        };
        // The result may take the place of a source, so the new EXEC goes through a spare name.
        const SPARE: u32 = 127;
        let new_exec = match name {
            Some("s_and_saveexec") => Some(Logic::And(a, exec)),
            Some("s_or_saveexec") => Some(Logic::Or(a, exec)),
            Some("s_andn2_wrexec" | "s_and_not1_wrexec") => Some(Logic::AndNot(a, exec)),
            _ if line.name.contains("exec_b") => Some(unknown),
            _ if result.contains("exec") && !matches!(term(result), Term::Mask(_)) => Some(unknown),
            _ => None,
        };
        new_exec.into_iter().for_each(|logic| self.write(SPARE, logic, others));
        if let Term::Mask(mask) = term(result) {
            self.write(mask, logic, others);
        } else {
            let has_carry = line.name.contains("_co_");
            let written =
                line.first.iter().chain(line.others.iter().filter(|_| has_carry).take(width));
            for &(_, number) in written.filter(|register| register.0 == b's') {
                self.write(number - number % width as u32, unknown, others);
            }
        }
        if new_exec.is_some() {
            self.write(EXEC, Logic::Or(Term::Mask(SPARE), Term::Mask(SPARE)), others);
        }
    }
}
