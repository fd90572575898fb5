//! Tells a pod that keeps crashing from one that was evicted. Both fail some tries, which retries
//! hide from clients. But the evicted pod stays away, and the crashing one returns and fails again.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use lodesman_route::Endpoint;

/// Longer than the kubelet's longest pause between two restarts of a container.
const MEMORY: Duration = Duration::from_mins(10);

/// Holds only the pods that have failed lately, so it is nearly always empty.
#[derive(Default)]
pub(super) struct Relapses(HashMap<Endpoint, LastFailure>);

struct LastFailure {
    at: Instant,
    has_recovered: bool,
}

impl Relapses {
    /// Returns whether the pod had recovered from an earlier failure.
    pub fn failed(&mut self, endpoint: &Endpoint, at: Instant) -> bool {
        let earlier = self.0.insert(endpoint.clone(), LastFailure { at, has_recovered: false });
        earlier.is_some_and(|earlier| earlier.has_recovered)
    }

    /// Call it when the pod answers on a new connection. A pod that is shutting down still answers
    /// on those that it had accepted before, which is no recovery.
    #[inline]
    pub fn accepted(&mut self, endpoint: &Endpoint, dialled_at: Instant) {
        if !self.0.is_empty()
            && let Some(failure) = self.0.get_mut(endpoint)
        {
            failure.has_recovered |= dialled_at > failure.at;
        }
    }

    pub fn forget_old(&mut self) {
        self.0.retain(|_, failure| failure.at.elapsed() < MEMORY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_after_a_recovery_is_a_relapse() {
        let (pod, start) = (Endpoint::Address(([192, 0, 2, 1], 80).into()), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut relapses = Relapses::default();
        relapses.accepted(&pod, at(0));
        assert!(!relapses.failed(&pod, at(2)));
        relapses.accepted(&pod, at(1));
        assert!(!relapses.failed(&pod, at(3)));
        relapses.accepted(&pod, at(4));
        assert!(relapses.failed(&pod, at(5)));
        assert!(!relapses.failed(&pod, at(6)));
    }
}
