//! Keeps a fault that repeats from flooding the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Lets one line through in each interval. It can be a `static`, or a field of what it reports on.
#[derive(Debug)]
pub struct LogThrottle {
    interval: Duration,
    last_line: Mutex<Option<Instant>>,
}

impl LogThrottle {
    pub const fn new(interval: Duration) -> Self {
        Self { interval, last_line: Mutex::new(None) }
    }

    /// Whether to log now. After a yes, the answer is no until the interval has passed.
    pub fn allows(&self) -> bool {
        self.allows_at(Instant::now())
    }

    fn allows_at(&self, now: Instant) -> bool {
        let mut last_line = self.last_line.lock();
        let is_due = last_line.is_none_or(|last| now.duration_since(last) >= self.interval);
        if is_due {
            *last_line = Some(now);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_are_held_back_do_not_put_off_the_next() {
        let (throttle, start) = (LogThrottle::new(Duration::from_secs(10)), Instant::now());
        let allowed =
            [0, 9, 10, 19, 25].map(|at| throttle.allows_at(start + Duration::from_secs(at)));
        assert_eq!(allowed, [true, false, true, false, true]);
    }
}
