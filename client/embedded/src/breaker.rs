//! Decides when to stop asking a service that fails, and when to try it again.

use std::time::{Duration, Instant};

use wavesmith_client::{Cause, Error};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(64);

#[derive(Default)]
pub struct Breaker {
    /// The last pause, or zero if the service has answered since.
    pause: Duration,
    outage: Option<Outage>,
}

struct Outage {
    until: Instant,
    reason: String,
}

#[derive(Debug, PartialEq)]
pub enum Permit {
    Call,
    /// The pause is over. This caller alone checks on the service, and reports back.
    Probe,
}

impl Breaker {
    pub fn check_pause(&self, now: Instant) -> Result<(), Error> {
        match self.outage.as_ref().filter(|outage| now < outage.until) {
            Some(outage) => {
                Err(Error::unavailable(format!("not asking for a while: {}", outage.reason)))
            }
            None => Ok(()),
        }
    }

    pub fn admit(&mut self, now: Instant) -> Result<Permit, Error> {
        self.check_pause(now)?;
        let Some(outage) = &mut self.outage else { return Ok(Permit::Call) };
        outage.until = now + self.pause;
        Ok(Permit::Probe)
    }

    /// A good probe ends the outage but keeps the pause, since calls may still fail.
    pub fn record_probe(&mut self, failure: Option<&Error>, now: Instant) {
        self.outage = None;
        if let Some(error) = failure {
            self.trip(error, now);
        }
    }

    pub fn record_call(&mut self, failure: Option<&Error>, now: Instant) {
        match failure.filter(|error| !is_about_one_shader(error)) {
            // Calls that were under way together count as one failure.
            Some(_) if self.outage.is_some() => {}
            Some(error) => self.trip(error, now),
            None => *self = Self::default(),
        }
    }

    fn trip(&mut self, error: &Error, now: Instant) {
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.outage = Some(Outage { until: now + self.pause, reason: error.to_string() });
    }
}

fn is_about_one_shader(error: &Error) -> bool {
    matches!(error.cause, Cause::Invalid | Cause::Unsupported | Cause::TooLarge | Cause::Internal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_that_stays_away_is_probed_ever_more_rarely_by_one_caller() {
        let (mut breaker, mut now) = (Breaker::default(), Instant::now());
        let gone = Error::timeout("no answer");
        for _thread in 0..8 {
            breaker.record_call(Some(&gone), now);
        }
        for seconds in [1, 2, 4, 8, 16, 32, 64, 64] {
            now += Duration::from_secs(seconds);
            let refusal = breaker.admit(now - Duration::from_millis(1)).unwrap_err();
            assert_eq!(refusal, Error::unavailable("not asking for a while: no answer"));
            assert_eq!(breaker.admit(now), Ok(Permit::Probe));
            assert!(breaker.admit(now).is_err());
            breaker.record_probe(Some(&gone), now);
        }
    }

    #[test]
    fn only_an_answered_call_forgives_earlier_failures() {
        let (mut breaker, now) = (Breaker::default(), Instant::now());
        let damaged = Error::unavailable("damaged");
        breaker.record_call(Some(&damaged), now);
        breaker.record_probe(None, now);
        assert_eq!(breaker.admit(now), Ok(Permit::Call));
        breaker.record_call(Some(&damaged), now);
        assert!(breaker.admit(now + FIRST_PAUSE).is_err());

        breaker.record_call(None, now);
        breaker.record_call(Some(&damaged), now);
        assert_eq!(breaker.admit(now + FIRST_PAUSE), Ok(Permit::Probe));
    }

    #[test]
    fn one_bad_shader_pauses_nothing() {
        let (mut breaker, now) = (Breaker::default(), Instant::now());
        for cause in [Cause::Invalid, Cause::Unsupported, Cause::TooLarge, Cause::Internal] {
            breaker.record_call(Some(&Error::new(cause, "this one")), now);
            assert_eq!(breaker.admit(now), Ok(Permit::Call));
        }
    }
}
