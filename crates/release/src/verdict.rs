//! Judges the new version by comparing what it answered with what the stable one answered.
//!
//! Everything here is a pure function of the counts. [`Trial`](crate::Trial) decides what follows
//! from a finding, and when.

mod evidence;
mod finding;
mod sequential;

use std::time::Duration;

use lodesman_route::figures::{Latencies, Tally};

pub(crate) use self::evidence::Evidence;
use self::{evidence::Rates, sequential::Rate};
pub use self::{
    evidence::{Pair, Sample},
    finding::{Finding, Harm, HarmKind},
};

/// Harm is clear at these odds. A version right at a margin reaches them in one run of this many.
const CLEAR_ODDS: f64 = 200.0;
/// From these odds up, harm is the better explanation, and a promotion waits for more requests.
const SUSPICIOUS_ODDS: f64 = 1.0;
/// So that the first few requests of a cold pod decide nothing.
const LEAST_EVIDENCE: f64 = 5.0;

/// By how much a rate of the new version may exceed the stable one's.
const ERROR_MARGIN: f64 = 0.005;
const CLIENT_ERROR_MARGIN: f64 = 0.05;
const ABANDON_MARGIN: f64 = 0.01;
/// A latency is worse when it is this many times the stable one's, and this much longer.
const SLOW_FACTOR: u32 = 2;
const SLOW_MARGIN: Duration = Duration::from_millis(100);
/// Testing three quantiles makes a false alarm likelier. That is more than offset, because slowness
/// must be clear twice, in separate requests.
const QUANTILES: [f64; 3] = [0.5, 0.9, 0.99];
/// The real margin for latency is `SLOW_FACTOR` and `SLOW_MARGIN`. The sequential test needs a
/// small one of its own as well.
const QUANTILE_MARGIN: f64 = 0.001;

/// The error rate that a version may have when the stable one has no figures at all.
const UNCOMPARED_ERROR_RATE: f64 = 0.01;
const MOST: f64 = 0.5;
/// The part of all requests that lies above the 99th percentile.
const TAIL: f64 = 0.01;

/// What the user asks for, on top of the comparison.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub max_error_rate: Option<f64>,
    pub max_p99: Option<Duration>,
    /// For each step.
    pub min_requests: Option<u64>,
}

/// A harm that the figures show, and how sure that is.
#[derive(Clone, Debug)]
pub(crate) struct TestedHarm {
    pub harm: Harm,
    odds: f64,
}

/// Looks at the evidence of one route, or of all together.
pub(crate) struct Judge<'a> {
    pub evidence: &'a Evidence,
    pub place: &'a str,
    /// How many routes are judged apart beside this one; `None` for the sum. With more routes, one
    /// is more likely to look bad by chance, so each needs higher odds.
    pub one_of: Option<usize>,
    /// The new version's pods keep failing, so a try that a retry made good counts as an error.
    pub counts_retries: bool,
    /// The stable version has no pod, so the lack of its figures is no reason to expect better.
    pub is_stable_down: bool,
}

impl TestedHarm {
    pub fn is_clear(&self) -> bool {
        self.harm.kind == HarmKind::OverErrorLimit(0.0)
            || self.odds >= CLEAR_ODDS && self.harm.counts.new.0 as f64 >= LEAST_EVIDENCE
    }

    pub fn is_suspicious(&self) -> bool {
        self.odds >= SUSPICIOUS_ODDS
    }
}

impl Judge<'_> {
    /// Every way in which the new version has so far done worse than the stable one by more than
    /// the margin, clearly or not.
    pub fn compare(&self) -> Vec<TestedHarm> {
        let abandoned = self.evidence.rates(|counts, waiting, _| {
            Rate::new(counts.abandoned, counts.times.count().saturating_add(waiting.count()))
        });
        let abandoned = self.excess(HarmKind::Abandoned, &abandoned, ABANDON_MARGIN, None);
        let slow = self.slowness();
        [self.errors(), self.client_errors(), abandoned].into_iter().flatten().chain(slow).collect()
    }

    pub fn errors(&self) -> Option<TestedHarm> {
        let kind = if self.counts_retries { HarmKind::FailedTries } else { HarmKind::Errors };
        // One route may always have failed, so without figures to compare it is allowed more errors
        // than the sum is.
        let uncompared = if self.one_of.is_some() { MOST } else { UNCOMPARED_ERROR_RATE };
        self.excess(kind, &self.error_rates(), ERROR_MARGIN, Some(uncompared))
    }

    /// The limits that the figures are over, in this step or over the whole run. A breach that
    /// comes only with the load of a late step would be diluted by the earlier steps.
    pub fn breaches(&self, limits: &Limits, waiting: &Pair<Latencies>) -> Vec<TestedHarm> {
        let errors = limits
            .max_error_rate
            .map(|limit| (HarmKind::OverErrorLimit(limit), self.error_rates(), limit));
        let slow = limits.max_p99.map(|limit| {
            let rates = self.evidence.rates(|counts, _, _| above(&counts.tally.latencies, limit));
            let mut times = self.evidence.this_step().new.latencies;
            times.add(&waiting.new);
            let p99 = times.quantile(1.0 - TAIL).unwrap_or_default();
            let rates = rates.and_now(waiting.map(|waiting| above(waiting, limit)));
            (HarmKind::OverP99Limit { limit, p99 }, rates, TAIL)
        });
        let breaches = errors.into_iter().chain(slow).flat_map(|(kind, rates, limit)| {
            [rates.this_step(), rates.pooled()].map(|rates| self.over(kind, &rates, limit))
        });
        breaches.flatten().collect()
    }

    pub fn mostly_failing(&self) -> Option<TestedHarm> {
        let rates = self.rates(|tally| tally.errors).pooled();
        self.over(HarmKind::MostlyFailing, &rates, MOST)
    }

    /// Whether going back to the stable version because of `harm` would clearly do more harm.
    pub fn is_stable_worse(&self, harm: &Harm) -> bool {
        let is_clearly_above =
            |stable: Rate, new: Rate| stable.odds_above_other(new, ERROR_MARGIN) >= CLEAR_ODDS;
        let Pair { new, stable } = self.rates(|tally| tally.errors).pooled();
        let fails_more = is_clearly_above(stable, new);
        let counted = harm.counts.map(|&(count, of)| Rate::new(count, of));
        match harm.is_absolute() {
            true => fails_more || is_clearly_above(counted.stable, counted.new),
            false => fails_more && stable.value() > MOST,
        }
    }

    fn client_errors(&self) -> Option<TestedHarm> {
        let rates = self.rates(|tally| tally.client_errors);
        // A request that the stable version fails altogether is no worse off with a 4xx.
        let failures = self.rates(|tally| tally.client_errors.saturating_add(tally.errors));
        let judge =
            |rates| self.excess(HarmKind::ClientErrors, rates, CLIENT_ERROR_MARGIN, Some(MOST));
        let (own, all) = (judge(&rates)?, judge(&failures)?);
        Some(TestedHarm { odds: own.odds.min(all.odds), ..own })
    }

    /// Tests, for each quantile, whether the new version's is above the threshold that the stable
    /// one's sets. It is so if more of its requests are above that threshold than the stable
    /// version has above its own quantile.
    fn slowness(&self) -> Vec<TestedHarm> {
        let times = self.evidence.times();
        if times.new.count_above(SLOW_MARGIN) == 0 {
            return Vec::new();
        }
        // Failures are quick, and would make a broken stable version look fast.
        let failures = self.rates(|tally| tally.client_errors.saturating_add(tally.errors));
        let served = 1.0 - failures.pooled().stable.value();
        let tested = QUANTILES.into_iter().filter_map(|quantile| {
            let stable = times.stable.quantile(1.0 - served * (1.0 - quantile))?;
            let threshold = (stable * SLOW_FACTOR).max(stable + SLOW_MARGIN);
            let Pair { new, stable: usual } = self
                .evidence
                .rates(|counts, waiting, is_new| {
                    let limit = if is_new { threshold } else { stable };
                    let rate = above(&counts.times, limit).plus(above(waiting, limit));
                    let of = if is_new { rate.of } else { (rate.of * served).max(rate.bad) };
                    Rate { of, ..rate }
                })
                .matched();
            // Many requests may take exactly as long as the quantile, and so not be above it.
            let usual = Rate { bad: usual.bad.max(usual.of * (1.0 - quantile)), ..usual };
            let odds = new.odds_above_other(usual, QUANTILE_MARGIN);
            let kind = HarmKind::Slow { threshold, quantile, stable };
            self.tested_harm(kind, &times.map(|times| above(times, threshold)), odds)
        });
        tested.collect()
    }

    /// `uncompared` is the rate that is allowed when the stable version has no figures.
    fn excess(
        &self,
        kind: HarmKind,
        rates: &Rates,
        margin: f64,
        uncompared: Option<f64>,
    ) -> Option<TestedHarm> {
        let Pair { new, stable } = rates.matched();
        let odds = match stable.of > 0.0 {
            true => new.odds_above_other(stable, margin),
            false => new.odds_above(uncompared.filter(|_| !self.is_stable_down)?),
        };
        self.tested_harm(kind, &rates.pooled(), odds)
    }

    fn over(&self, kind: HarmKind, rates: &Pair<Rate>, limit: f64) -> Option<TestedHarm> {
        self.tested_harm(kind, rates, rates.new.odds_above(limit))
    }

    fn tested_harm(&self, kind: HarmKind, shown: &Pair<Rate>, odds: f64) -> Option<TestedHarm> {
        let odds = odds / self.one_of.unwrap_or(1) as f64;
        (odds > 0.0).then(|| TestedHarm { harm: Harm::new(kind, self.place, shown), odds })
    }

    fn error_rates(&self) -> Rates {
        let retried = |tally: &Tally| if self.counts_retries { tally.retried } else { 0 };
        self.rates(|tally| tally.errors.saturating_add(retried(tally)))
    }

    fn rates(&self, bad: impl Fn(&Tally) -> u64) -> Rates {
        self.evidence.rates(|counts, _, _| Rate::new(bad(&counts.tally), counts.tally.requests))
    }
}

fn above(times: &Latencies, limit: Duration) -> Rate {
    Rate::new(times.count_above(limit), times.count())
}
