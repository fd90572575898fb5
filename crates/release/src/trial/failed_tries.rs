//! Decides when the failed tries that retries hide are held against the new version.
//!
//! A pod that is evicted refuses connections until its endpoint is removed, through no fault of
//! its version. Pods that crash again and again, or that stay listed and never answer, are a fault.

use std::time::Duration;

use lodesman_route::figures::Tally;

/// Every worker of every replica sees the same crash, so crashes are counted by the looks that
/// show one. With two, pods have failed three times.
const RELAPSES: u32 = 2;
/// Longer than Kubernetes takes to remove the endpoints of a node that has vanished.
const LONGEST_LOSS: Duration = Duration::from_secs(75);

#[derive(Clone, Debug, Default)]
pub(super) struct FailedTries {
    looks_with_relapses: u32,
    /// When the latest spell of them began, and when it was last seen.
    spell: Option<(Duration, Duration)>,
    has_lasted: bool,
}

impl FailedTries {
    /// A spell is over after `calm` without a failed try.
    pub fn observe(&mut self, growth: &Tally, now: Duration, calm: Duration) {
        self.looks_with_relapses += u32::from(growth.relapses > 0);
        if growth.retried > 0 {
            let ongoing = self.spell.filter(|_| self.are_ongoing(now, calm));
            let began = ongoing.map_or(now, |(began, _)| began);
            self.has_lasted |= now.saturating_sub(began) >= LONGEST_LOSS;
            self.spell = Some((began, now));
        }
    }

    pub fn are_a_fault(&self) -> bool {
        self.looks_with_relapses >= RELAPSES || self.has_lasted
    }

    pub fn are_ongoing(&self, now: Duration, calm: Duration) -> bool {
        self.spell.is_some_and(|(_, last)| now.saturating_sub(last) <= calm)
    }
}
