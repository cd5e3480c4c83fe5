//! Judges a pipeline whose real inputs are unknown, in made-up worlds.
//!
//! Lavapipe alone picks the worlds: those in which it writes the most. So the code under test has no say in it.

use std::cell::OnceCell;
use std::cmp::Reverse;

use spirv::Capability;
use wavesmith_core::pipeline::Pipeline;
use wavesmith_emulator::{Error, Fault};

use crate::{
    Emulated, Interface, Lavapipe, Loaded, Results, Scene, Session, Style, Tolerance, compare,
};

/// After the usual count, worlds are made only until there are enough to try.
const USUAL_WORLDS: u64 = 12;
const MOST_WORLDS: u64 = 60;
/// Lavapipe must compile the pipeline again after each.
const MOST_FAILURES: usize = 2;
/// A pipeline is done after this many worlds agree, or this many are tried.
const ENOUGH_AGREEING: usize = 2;
const MOST_TRIED: usize = 6;

/// Why a world proves nothing. Of several worlds' reasons, the last in this order is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// It crashed, or ran out of time.
    LavapipeFails,
    /// Next to nothing is written.
    Trivial,
    TooLong,
    Race,
    /// The shader uses a value that it never wrote.
    Uninitialised,
    /// The results differ until a hash, which magnifies the error of a sine, is made exact.
    Hash,
    /// The results differ after an access out of bounds, with no promise of exact bounds. Or an index into
    /// shared or private memory is wild.
    OutOfRange,
    /// The results differ after arithmetic gave an infinity or a NaN.
    NotFinite,
    /// The results differ, and atomics met.
    AtomicOrder,
    /// The results differ, and the shader works with subgroups, which have 8 lanes on lavapipe.
    SubgroupSize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Agrees {
        /// How many written values were compared.
        values: usize,
        /// The share of the code's instructions that ran in the worlds that agree.
        coverage: f64,
    },
    /// With what was seen in that world.
    Undecided(Doubt, String),
    Differs(String),
}

struct World {
    seed: u64,
    scene: Scene,
    expected: Results,
    nudged: OnceCell<Vec<Results>>,
}

struct Trial<'a> {
    pipeline: &'a Pipeline,
    interface: Interface,
    session: Session<'a>,
    tolerance: Tolerance,
}

/// Gives a verdict on each compilation of one pipeline.
pub fn judge(lavapipe: &Lavapipe, pipeline: &Pipeline, compiled: &[Loaded]) -> Vec<Verdict> {
    let interface = Interface::of(pipeline);
    let tolerance = match interface.has(Capability::Float16) {
        true => Tolerance { relative: 2e-2, floor: 1.0, ..Tolerance::LOOSE },
        false => Tolerance::LOOSE,
    };
    let mut trial = Trial { pipeline, interface, session: lavapipe.session(pipeline), tolerance };
    match trial.find_worlds() {
        Ok(worlds) => compiled.iter().map(|loaded| trial.verdict(loaded, &worlds)).collect(),
        Err(verdict) => vec![verdict; compiled.len()],
    }
}

/// For an access past the allocated memory, whether it is far past. An allocation that is a little too
/// small is the compiler's fault. A wild index is not.
fn is_wild(error: &Error) -> Option<bool> {
    let Error::Fault { fault: Fault::NotAllocated { offset, allocated, .. }, .. } = error else {
        return None;
    };
    Some(*offset >= *allocated as u64 + 512)
}

fn overruns(loaded: &Loaded, world: &World) -> Option<bool> {
    is_wild(&loaded.run(&world.scene, false).err()?)
}

impl Trial<'_> {
    fn find_worlds(&mut self) -> Result<Vec<World>, Verdict> {
        let (mut worlds, mut failures) = (Vec::new(), Vec::new());
        for seed in 0..MOST_WORLDS {
            let scene = Scene::invent(self.pipeline, &self.interface, &Style::guess(seed));
            match self.session.run(&scene) {
                Ok(expected) => {
                    let own = compare(&scene, [&expected; 2], &[], &[], self.tolerance);
                    let world = World { seed, scene, expected, nudged: OnceCell::new() };
                    worlds.extend((!own.is_trivial()).then_some((own.distinct, world)));
                }
                Err(failure) => failures.push(failure),
            }
            if failures.len() == MOST_FAILURES || seed >= USUAL_WORLDS && worlds.len() >= MOST_TRIED
            {
                break;
            }
        }
        // Past some size, more values only cost time, and an earlier seed is tamer.
        worlds.sort_by_key(|(distinct, _)| Reverse(distinct.ilog2().min(7)));
        match failures.pop() {
            _ if !worlds.is_empty() => Ok(worlds.into_iter().map(|entry| entry.1).collect()),
            Some(failure) => Err(Verdict::Undecided(Doubt::LavapipeFails, failure)),
            None => Err(Verdict::Undecided(Doubt::Trivial, String::new())),
        }
    }

    fn verdict(&mut self, loaded: &Loaded, worlds: &[World]) -> Verdict {
        let (mut agreeing, mut values, mut visited) = (0, 0, Vec::new());
        let mut worst = (Doubt::Trivial, String::new());
        for world in worlds.iter().take(MOST_TRIED) {
            match self.try_world(loaded, world) {
                Ok((count, emulated)) => {
                    visited.resize(emulated.visited.len(), false);
                    visited.iter_mut().zip(emulated.visited).for_each(|(all, now)| *all |= now);
                    (agreeing, values) = (agreeing + 1, values + count);
                }
                Err((Some(doubt), seen)) => {
                    worst = worst.max((doubt, format!("world {}: {seen}", world.seed)))
                }
                // An index that is wild in one world may land just past its array in another.
                Err((None, seen))
                    if overruns(loaded, world).is_some()
                        && worlds.iter().any(|other| overruns(loaded, other) == Some(true)) =>
                {
                    worst = worst.max((Doubt::OutOfRange, format!("world {}: {seen}", world.seed)))
                }
                Err((None, seen)) => {
                    return Verdict::Differs(format!("world {}: {seen}", world.seed));
                }
            }
            if agreeing == ENOUGH_AGREEING {
                break;
            }
        }
        let coverage = visited.iter().filter(|&&ran| ran).count() as f64 / visited.len() as f64;
        if agreeing > 0 {
            Verdict::Agrees { values, coverage }
        } else {
            Verdict::Undecided(worst.0, worst.1)
        }
    }

    /// A failure with no doubt is the compiler's.
    fn try_world(
        &mut self,
        loaded: &Loaded,
        world: &World,
    ) -> Result<(usize, Emulated), (Option<Doubt>, String)> {
        let subgroups = [Capability::GroupNonUniform, Capability::SubgroupBallotKHR];
        let has_subgroups = subgroups.iter().any(|&capability| self.interface.has(capability));
        let emulated = loaded.run(&world.scene, false).map_err(|error| {
            let doubt = match error {
                Error::Fault { fault: Fault::StepLimit(_), .. } => Some(Doubt::TooLong),
                _ if is_wild(&error) == Some(true) => Some(Doubt::OutOfRange),
                Error::Fault { fault: Fault::Undefined(_), .. } => {
                    let again = loaded.run(&world.scene, true);
                    let stays =
                        matches!(again, Err(Error::Fault { fault: Fault::Undefined(_), .. }));
                    (!stays).then_some(Doubt::Uninitialised)
                }
                _ => None,
            };
            (doubt, error.to_string())
        })?;
        let doubts = emulated.doubts;
        if doubts.race {
            return Err((Some(Doubt::Race), String::new()));
        }
        let results = [&world.expected, &emulated.results];
        let against = |nudged: &[Results]| {
            compare(&world.scene, results, nudged, &emulated.is_near_edge, self.tolerance)
        };
        let mut comparison = against(&[]);
        if comparison.wrong > 0 {
            let nudge = |seed| self.session.run(&world.scene.nudged(seed)).ok();
            comparison = against(world.nudged.get_or_init(|| (0..6).filter_map(nudge).collect()));
        }
        let excuses = [
            (has_subgroups, Doubt::SubgroupSize),
            (doubts.atomics_meet, Doubt::AtomicOrder),
            (doubts.not_finite, Doubt::NotFinite),
            (doubts.out_of_range && !self.pipeline.exact_bounds, Doubt::OutOfRange),
        ];
        let excuse = excuses.into_iter().find_map(|(applies, doubt)| applies.then_some(doubt));
        match comparison.wrong {
            0 if comparison.is_trivial() => Err((Some(Doubt::Trivial), String::new())),
            0 => Ok((comparison.changed, emulated)),
            wrong => {
                let examples = comparison.examples.join("; ");
                Err((
                    excuse,
                    format!("{wrong} wrong, of {} written: {examples}", comparison.changed),
                ))
            }
        }
    }
}
