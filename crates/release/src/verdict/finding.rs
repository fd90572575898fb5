//! What was found against a version, and the words for it.

use std::{fmt, time::Duration};

use super::{Evidence, Pair, sequential::Rate};

/// A way in which the new version does badly, with the figures of both versions.
#[derive(Clone, Debug, PartialEq)]
pub struct Harm {
    pub kind: HarmKind,
    /// The route, or how many routes the figures are summed over.
    pub place: String,
    /// For each version, the requests of this kind, and all that were looked at.
    pub counts: Pair<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HarmKind {
    Errors,
    /// Errors, and the failed tries that retries hid.
    FailedTries,
    ClientErrors,
    Abandoned,
    /// More requests take over `threshold` than the stable version's latency at `quantile` allows.
    Slow {
        threshold: Duration,
        quantile: f64,
        stable: Duration,
    },
    /// `--max-error-rate`.
    OverErrorLimit(f64),
    /// `--max-p99`.
    OverP99Limit {
        limit: Duration,
        p99: Duration,
    },
    MostlyFailing,
}

/// Why a step cannot pass yet, or cannot pass at all.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Harm(Harm),
    /// The figures point to harm, but chance may explain them.
    Suspicion(Harm),
    /// It was slow for a while, and is being timed again.
    SlowSpell(Harm),
    TooFew {
        count: u64,
        needed: u64,
    },
    /// Figures are missing, for this reason.
    Blind(String),
    /// The Service's pods are not all of one build, as this says.
    Rollout(String),
    /// The Service now runs another build than the one that was being judged.
    BuildChanged(String),
    NoEndpoints,
    /// How often each version's containers restarted during the run.
    Restarts(Pair<u64>),
}

impl Harm {
    pub(super) fn new(kind: HarmKind, place: &str, rates: &Pair<Rate>) -> Self {
        let counts = rates.map(|rate| (rate.bad.round() as u64, rate.of.round() as u64));
        Self { kind, place: place.into(), counts }
    }

    /// Whether it is about time, which a warm-up can explain.
    pub(crate) fn is_slowness(&self) -> bool {
        matches!(self.kind, HarmKind::Slow { .. } | HarmKind::Abandoned)
    }

    /// Whether it holds whatever the stable version does.
    pub(crate) fn is_absolute(&self) -> bool {
        use HarmKind::*;
        matches!(self.kind, OverErrorLimit(_) | OverP99Limit { .. } | MostlyFailing)
    }

    /// How many of the new version's requests in `evidence` are of this kind.
    pub(crate) fn count_in(&self, evidence: &Evidence) -> u64 {
        use HarmKind::*;
        match self.kind {
            Errors | OverErrorLimit(_) | MostlyFailing => evidence.total(|it| it.errors).new,
            FailedTries => evidence.total(|it| it.errors.saturating_add(it.retried)).new,
            ClientErrors => evidence.total(|it| it.client_errors).new,
            Abandoned => evidence.total(|it| it.abandoned).new,
            Slow { threshold: limit, .. } | OverP99Limit { limit, .. } => {
                evidence.times().new.count_above(limit)
            }
        }
    }

    /// The sentence, with the stable version's name in it.
    pub fn describe(&self, stable: &str) -> String {
        use HarmKind::*;
        let what = match self.kind {
            Errors | OverErrorLimit(_) | MostlyFailing => "requests failed".into(),
            FailedTries => "requests failed at first or altogether".into(),
            ClientErrors => "requests got a 4xx, or a gRPC status that blames the client".into(),
            Abandoned => "clients left before any answer".into(),
            Slow { threshold: limit, .. } | OverP99Limit { limit, .. } => {
                format!("requests waited over {} for an answer", Time(limit))
            }
        };
        let remark = match self.kind {
            Errors | ClientErrors | Abandoned => String::new(),
            FailedTries => "; its pods keep failing, which retries hide from clients".into(),
            Slow { quantile, stable, .. } => {
                format!(", where p{:.0} is {}", 100.0 * quantile, Time(stable))
            }
            OverErrorLimit(limit) => format!("; the limit on errors is {}", percent(limit)),
            OverP99Limit { limit, p99 } => {
                format!("; p99 is {}, and the limit is {limit:?}", Time(p99))
            }
            MostlyFailing => "; a version that fails most of its requests is never promoted".into(),
        };
        let share = |(count, of): (u64, u64)| percent(count as f64 / of.max(1) as f64);
        let against = match self.counts.stable {
            (_, 0) => format!("and {stable} has no figures to compare"),
            (count, of) => format!("against {count} of {of} ({}) on {stable}", share((count, of))),
        };
        let (count, of) = self.counts.new;
        format!(
            "on {}, {count} of {of} {what} ({}), {against}{remark}",
            self.place,
            share((count, of))
        )
    }
}

impl Finding {
    /// The sentence, with the stable version's name in it.
    pub fn describe(&self, stable: &str) -> String {
        match self {
            Self::Harm(harm) => harm.describe(stable),
            Self::Suspicion(harm) => format!("it is not clear yet: {}", harm.describe(stable)),
            Self::SlowSpell(harm) => {
                format!("it may be warming up, so it is timed again: {}", harm.describe(stable))
            }
            Self::TooFew { count, needed } => {
                format!("too few requests: {count} of the {needed} needed")
            }
            Self::Blind(cause) => format!("figures are missing: {cause}"),
            Self::Rollout(state) => format!("its rollout is not finished: {state}"),
            Self::BuildChanged(builds) => format!("its pods changed during the run: {builds}"),
            Self::NoEndpoints => "it has no ready endpoint".into(),
            Self::Restarts(Pair { new, stable: others }) => format!(
                "its containers restarted {new} times during the run, against {others} on {stable}"
            ),
        }
    }
}

fn percent(rate: f64) -> String {
    format!("{}%", (rate * 1e4).round() / 100.0)
}

/// A latency, to about two digits.
struct Time(Duration);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_millis() {
            10..1000 => write!(f, "{:.0?}", self.0),
            _ => write!(f, "{:.1?}", self.0),
        }
    }
}
