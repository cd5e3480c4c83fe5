//! The few workers that one thread keeps alive between jobs.

/// Bounds a thread's memory. Work for more keys than this, in turn, pays for restarts.
const MOST_KEPT: usize = 4;

/// The last used first.
pub struct Kept<K, W>(Vec<(K, W)>);

impl<K: PartialEq, W> Kept<K, W> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn get_or_make(&mut self, key: K, make: impl FnOnce(&K) -> W) -> &mut W {
        let worker = match self.0.iter().position(|(kept, _)| *kept == key) {
            Some(index) => self.0.remove(index).1,
            None => make(&key),
        };
        self.0.truncate(MOST_KEPT - 1);
        self.0.insert(0, (key, worker));
        &mut self.0[0].1
    }

    pub fn last_used(&mut self) -> Option<&mut W> {
        self.0.first_mut().map(|(_, worker)| worker)
    }
}
