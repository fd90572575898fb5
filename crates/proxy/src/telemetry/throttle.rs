//! Keeps a flood of one kind of line from filling the error log, and from hiding any other kind.
//!
//! Each topic, such as one cause at one Ingress, has an allowance that all workers share. A worker
//! that finds it spent remembers until when, so a flood takes no shared lock.

use std::{
    cell::RefCell,
    hash::Hash,
    sync::LazyLock,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use lodesman_route::hash::identity;
use parking_lot::Mutex;

/// How often a topic may be logged: `burst` lines at once, and then one in each `interval`.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    burst: u32,
    interval: Duration,
}

/// A time for each topic. Times that have passed mean nothing, and are dropped now and then.
#[derive(Default)]
struct Times(HashMap<u64, Instant>);

impl Pace {
    /// The burst lets a person who tries a few requests find each of them.
    pub const ERRORS: Self = Self { burst: 10, interval: Duration::from_secs(10) };
    /// For what is as it should be, such as a redirect.
    pub const ROUTINE: Self = Self { burst: 1, interval: Duration::from_mins(1) };

    /// Whether a line about `topic` may be logged now. A yes uses up some of its allowance.
    pub fn allows(self, topic: impl Hash) -> bool {
        thread_local!(static SILENT_UNTIL: RefCell<Times> = RefCell::default());
        static RESTED_AT: LazyLock<Mutex<Times>> = LazyLock::new(Mutex::default);
        let (topic, now) = (identity((topic, self.burst)), Instant::now());
        SILENT_UNTIL.with_borrow_mut(|silent| {
            if silent.0.get(&topic).is_some_and(|until| now < *until) {
                return false;
            }
            let taken = self.take(&mut RESTED_AT.lock(), topic, now);
            taken.inspect_err(|until| silent.set(topic, *until, now)).is_ok()
        })
    }

    /// `rested_at` says when each topic will have its whole burst again. An error is the time at
    /// which this one may next be logged.
    fn take(self, rested_at: &mut Times, topic: u64, now: Instant) -> Result<(), Instant> {
        let owed = rested_at.0.get(&topic).map_or(Duration::ZERO, |at| at.duration_since(now));
        let wait = owed.saturating_sub(self.interval * (self.burst - 1));
        if !wait.is_zero() {
            return Err(now + wait);
        }
        rested_at.set(topic, now + owed + self.interval, now);
        Ok(())
    }
}

impl Times {
    fn set(&mut self, topic: u64, time: Instant, now: Instant) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, time| now < *time);
            // With as much room again, the next sweep is far off.
            self.0.reserve(self.0.len());
        }
        self.0.insert(topic, time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_its_burst_and_then_its_pace_and_hides_no_other_topic() {
        let (mut times, start) = (Times::default(), Instant::now());
        let mut lines = |topic, second| {
            let now = start + Duration::from_secs(second);
            (0..100).filter(|_| Pace::ERRORS.take(&mut times, topic, now).is_ok()).count()
        };
        assert_eq!([0, 9, 10, 19, 40].map(|second| lines(1, second)), [10, 0, 1, 0, 3]);
        assert!((2..1000).all(|topic| lines(topic, 40) == 10));
        assert_eq!([41, 1000].map(|second| lines(1, second)), [0, 10]);
    }
}
