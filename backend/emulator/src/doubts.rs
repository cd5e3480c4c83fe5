//! Notes the events after which two correct implementations may give different results.
//!
//! Two accesses to global memory race if they start at one address, come from different threads, have no
//! barrier between them, and one changes the value. LDS and scalar loads are not watched.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

/// What a run did that Vulkan leaves open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Doubts {
    pub race: bool,
    /// Atomics of different threads met at an address, so what they return depends on their order.
    pub atomics_meet: bool,
    /// A descriptor's range check rejected an access.
    pub out_of_range: bool,
    /// Vector arithmetic gave an infinity or a NaN.
    pub not_finite: bool,
}

#[derive(Clone, Copy, Debug)]
struct Actor {
    group: u32,
    thread: u16,
    barriers: u16,
    is_atomic: bool,
}

impl Actor {
    fn is_unordered_with(self, other: Actor) -> bool {
        self.group != other.group
            || (self.thread != other.thread && self.barriers == other.barriers)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct History {
    writer: Option<Actor>,
    /// Two are enough for one of them to differ from the next writer.
    readers: [Option<Actor>; 2],
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Watch {
    pub is_on: bool,
    pub doubts: Cell<Doubts>,
    group: u32,
    actor: Option<Actor>,
    histories: RefCell<HashMap<u64, History>>,
}

impl Watch {
    pub fn doubt(&self, note: impl FnOnce(&mut Doubts)) {
        let mut doubts = self.doubts.get();
        note(&mut doubts);
        self.doubts.set(doubts);
    }

    pub fn start_group(&mut self) {
        self.group += 1;
    }

    pub fn act_for(&mut self, thread: usize, barriers: u64) {
        let (group, thread, barriers) = (self.group, thread as u16, barriers as u16);
        self.actor = self.is_on.then_some(Actor { group, thread, barriers, is_atomic: false });
    }

    pub fn act_atomically(&mut self) {
        self.actor = self.actor.map(|actor| Actor { is_atomic: true, ..actor });
    }

    pub fn stop_acting(&mut self) {
        self.actor = None;
    }

    fn meet(&self, actor: Actor, other: Option<Actor>) {
        match other.filter(|&other| actor.is_unordered_with(other)) {
            Some(other) if actor.is_atomic && other.is_atomic => {
                self.doubt(|doubts| doubts.atomics_meet = true);
            }
            Some(_) => self.doubt(|doubts| doubts.race = true),
            None => {}
        }
    }

    pub fn read(&self, address: u64) {
        let Some(actor) = self.actor else { return };
        let mut histories = self.histories.borrow_mut();
        let history = histories.entry(address).or_default();
        self.meet(actor, history.writer);
        let keeps_first = history.readers[0].is_some_and(|first| first.is_unordered_with(actor));
        history.readers[usize::from(keeps_first)] = Some(actor);
    }

    pub fn write(&self, address: u64, changes: bool) {
        let Some(actor) = self.actor else { return };
        let mut histories = self.histories.borrow_mut();
        let history = histories.entry(address).or_default();
        if changes {
            history.readers.into_iter().chain([history.writer]).for_each(|o| self.meet(actor, o));
        }
        history.writer = Some(actor);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is a thread, its count of barriers, and `r`, `w`, `s` (write the same) or `a`.
    fn doubts(steps: &[(usize, u64, char)]) -> (bool, bool) {
        let mut watch = Watch { is_on: true, ..Watch::default() };
        for &(thread, barriers, action) in steps {
            watch.act_for(thread, barriers);
            if action == 'a' {
                watch.act_atomically();
            }
            if action == 'r' { watch.read(0) } else { watch.write(0, action != 's') }
        }
        (watch.doubts.get().race, watch.doubts.get().atomics_meet)
    }

    #[test]
    fn only_unordered_changes_race() {
        assert_eq!(doubts(&[(0, 0, 'w'), (1, 0, 'r')]), (true, false));
        assert_eq!(doubts(&[(1, 0, 'r'), (0, 0, 'r'), (0, 0, 'w')]), (true, false));
        assert_eq!(doubts(&[(0, 0, 'w'), (1, 0, 'w')]), (true, false));
        assert_eq!(doubts(&[(0, 0, 'w'), (1, 0, 's')]), (false, false));
        assert_eq!(doubts(&[(0, 0, 'r'), (0, 0, 'w'), (1, 1, 'r')]), (false, false));
        assert_eq!(doubts(&[(0, 0, 'a'), (1, 0, 'a')]), (false, true));
    }
}
