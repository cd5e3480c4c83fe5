//! Remembers, for a short while, the compiles that are not worth repeating.

use std::time::Duration;

use tokio::time::Instant;
use wavesmith_core::{Cause, Error};

use crate::cache::Key;

const CAPACITY: usize = 4096;
const MEMORY_SPAN: Duration = Duration::from_secs(60);
/// One dead or timed-out worker may be bad luck. This many for one input is the input.
const STRIKES: u32 = 3;

#[derive(Clone)]
struct Failure {
    error: Error,
    strikes: u32,
    when: Instant,
}

pub struct Failures(quick_cache::sync::Cache<Key, Failure>);

impl Failures {
    pub fn new() -> Self {
        Self(quick_cache::sync::Cache::new(CAPACITY))
    }

    pub fn record(&self, key: Key, error: &Error) {
        if error.cause != Cause::Unavailable {
            let strikes = self.0.get(&key).map_or(0, |earlier| earlier.strikes) + 1;
            self.0.insert(key, Failure { error: error.clone(), strikes, when: Instant::now() });
        }
    }

    /// The error to give at once, in place of a compile.
    pub fn refusal(&self, key: &Key) -> Option<Error> {
        let Failure { error, strikes, when } = self.0.get(key)?;
        if when.elapsed() > MEMORY_SPAN {
            None
        } else if error.cause.is_permanent() {
            Some(error)
        } else {
            let note =
                format!("refused for {MEMORY_SPAN:?}, after it cost {strikes} workers: {error}");
            (strikes >= STRIKES).then(|| Error::new(error.cause, note))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_permanent_or_repeated_failures_are_remembered_and_not_for_ever() {
        let failures = Failures::new();
        let [bad, crashing, busy] = [b"a", b"b", b"c"].map(|name| blake3::hash(name));
        failures.record(bad, &Error::invalid("bad"));
        for _ in 0..STRIKES {
            assert_eq!(failures.refusal(&crashing), None);
            failures.record(crashing, &Error::internal("crash"));
            failures.record(busy, &Error::unavailable("full"));
        }
        assert_eq!(failures.refusal(&bad), Some(Error::invalid("bad")));
        assert!(failures.refusal(&crashing).unwrap().message.contains("cost 3 workers: crash"));
        assert_eq!(failures.refusal(&busy), None);

        tokio::time::advance(MEMORY_SPAN * 2).await;
        assert_eq!([failures.refusal(&bad), failures.refusal(&crashing)], [None, None]);
    }
}
