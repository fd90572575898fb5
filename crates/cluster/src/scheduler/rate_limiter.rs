//! Limits the rate of requests to the API server, as `clientConnection.qps` and `burst` ask.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// Caps the intervals, so that no configured rate can overflow the clock.
const LONGEST_SPAN: Duration = Duration::from_hours(24 * 365);

/// A steady rate of requests, and how many may be sent at once after a pause.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// Any value other than a positive number means no limit.
    pub per_second: f64,
    pub burst: u32,
}

/// A token bucket that serves in order of arrival.
pub(super) struct RateLimiter {
    interval: Duration,
    /// How far requests may run ahead of the steady rate.
    credit: Duration,
    /// When the requests so far would have ended at the steady rate.
    paid_until: Mutex<Instant>,
}

impl RateLimiter {
    pub fn new(Rate { per_second, burst }: Rate) -> Self {
        let interval = match per_second > 0.0 {
            true => Duration::from_secs_f64(per_second.recip().min(LONGEST_SPAN.as_secs_f64())),
            false => Duration::ZERO,
        };
        let credit = interval.saturating_mul(burst.saturating_sub(1)).min(LONGEST_SPAN);
        Self { interval, credit, paid_until: Mutex::new(Instant::now()) }
    }

    pub async fn wait(&self) {
        let now = Instant::now();
        let delay = self.reserve(now);
        if !delay.is_zero() {
            sleep_until(now + delay).await;
        }
    }

    fn reserve(&self, now: Instant) -> Duration {
        let mut paid_until = self.paid_until.lock();
        let turn = now.max(*paid_until);
        *paid_until = turn + self.interval;
        (turn - now).saturating_sub(self.credit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays<const N: usize>(rate_limiter: &RateLimiter, now: Instant) -> [u128; N] {
        [(); N].map(|()| rate_limiter.reserve(now).as_millis())
    }

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate_however_long_the_pause_before() {
        let rate_limiter = RateLimiter::new(Rate { per_second: 10.0, burst: 3 });
        let start = Instant::now();
        assert_eq!(delays(&rate_limiter, start), [0, 0, 0, 100, 200]);
        assert_eq!(delays(&rate_limiter, start + Duration::from_secs(60)), [0, 0, 0, 100]);
    }

    #[test]
    fn odd_rates_neither_block_nor_overflow() {
        for per_second in [-1.0, 0.0, f64::NAN, f64::INFINITY] {
            let rate_limiter = RateLimiter::new(Rate { per_second, burst: 0 });
            assert_eq!(delays(&rate_limiter, Instant::now()), [0; 3]);
        }
        let slowest = RateLimiter::new(Rate { per_second: f64::MIN_POSITIVE, burst: u32::MAX });
        assert_eq!(delays(&slowest, Instant::now()), [0]);
    }
}
