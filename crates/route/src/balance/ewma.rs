//! Keeps a moving average of each endpoint's response time, for balancing by latency (EWMA).

use std::time::{Duration, Instant};

use foldhash::HashMap;

/// An average that is left alone fades, so that a slow endpoint gets another chance.
const DECAY: Duration = Duration::from_secs(10);
const FORGOTTEN: Duration = Duration::from_secs(120);
/// An endpoint that fails at once must not look like the fastest.
const FAILURE: Duration = Duration::from_secs(1);

/// One worker's averages, by a hash of the route's member and the endpoint.
#[derive(Default)]
pub(crate) struct MovingAverages {
    averages: HashMap<u64, (f64, Instant)>,
    sweep_at: usize,
}

impl MovingAverages {
    /// In seconds.
    pub fn average(&self, id: u64, now: Instant) -> Option<f64> {
        self.averages.get(&id).map(|(average, since)| average * weight(*since, now))
    }

    /// A quick 5xx must not attract traffic. But a penalty would hide the pod's errors from a
    /// release's verdict, so the pod loses its average, which leaves it an even share.
    pub fn add_server_error(&mut self, id: u64, time: Duration, now: Instant) {
        match time < FAILURE {
            true => drop(self.averages.remove(&id)),
            false => self.add(id, time, false, now),
        }
    }

    pub fn add(&mut self, id: u64, time: Duration, has_failed: bool, now: Instant) {
        if self.averages.len() > self.sweep_at {
            self.averages.retain(|_, (_, since)| now.duration_since(*since) < FORGOTTEN);
            self.sweep_at = self.averages.len() * 2 + 256;
        }
        let sample = time.as_secs_f64();
        let (average, since) = self.averages.entry(id).or_insert((sample, now));
        let kept = weight(std::mem::replace(since, now), now);
        *average = *average * kept + sample * (1.0 - kept);
        if has_failed {
            *average = average.max(time.max(FAILURE).as_secs_f64());
        }
    }
}

fn weight(since: Instant, now: Instant) -> f64 {
    (-now.duration_since(since).div_duration_f64(DECAY)).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_costs_more_than_a_slow_answer_and_fades() {
        let (mut latencies, start) = (MovingAverages::default(), Instant::now());
        latencies.add(1, Duration::ZERO, true, start);
        latencies.add(2, Duration::from_millis(100), false, start);
        assert!(latencies.average(1, start) > latencies.average(2, start));
        let later = start + 4 * DECAY;
        latencies.add(2, Duration::from_millis(100), false, later);
        assert!(latencies.average(1, later) < latencies.average(2, later));
    }

    #[test]
    fn endpoints_that_are_gone_are_forgotten() {
        let (mut latencies, start) = (MovingAverages::default(), Instant::now());
        for id in 0..5000 {
            latencies.add(id, Duration::ZERO, false, start + Duration::from_secs(id));
        }
        assert!(latencies.averages.len() < 600);
    }
}
