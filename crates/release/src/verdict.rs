//! Judges a version by what its backends answered.

use std::{fmt, time::Duration};

use lodesman_routing::figures::Tally;

/// A breach is clear when a version right at the limit would do as badly less than once in this
/// many looks.
const ODDS: f64 = 10_000.0;
/// So that the first few requests of a cold pod decide nothing.
const LEAST_EVIDENCE: u64 = 5;
/// What a 99th percentile leaves above it.
const TAIL: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_error_rate: f64,
    pub max_p99: Option<Duration>,
    pub min_requests: u64,
}

/// How long a step takes.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub interval: Duration,
    pub deadline: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Sound,
    /// More figures may still turn it either way.
    Unsure(Finding),
    Breach(Finding),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Errors {
        count: u64,
        of: u64,
        limit: f64,
    },
    Slow {
        count: u64,
        of: u64,
        p99: Duration,
        limit: Duration,
    },
    Abandoned {
        count: u64,
        of: u64,
        usual: f64,
    },
    TooFew {
        count: u64,
        needed: u64,
    },
    /// Figures are missing, for this reason.
    Blind(String),
    NoEndpoints,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Wait,
    Pass,
    RollBack(Finding),
}

/// `others` is what the route's other versions did meanwhile.
pub fn judge(limits: &Limits, new: &Tally, others: &Tally) -> Verdict {
    let limit = limits.max_error_rate;
    let errors = (
        new.errors,
        new.requests,
        limit,
        Finding::Errors { count: new.errors, of: new.requests, limit },
    );
    let slow = limits.max_p99.zip(new.latencies.quantile(1.0 - TAIL)).map(|(limit, p99)| {
        let (count, of) = (new.latencies.count_above(limit), new.latencies.count());
        (count, of, TAIL, Finding::Slow { count, of, p99, limit })
    });
    // A version that hangs answers nothing wrong. But some clients leave any version.
    let (count, of, usual) =
        (new.abandoned, new.sent(), others.abandoned as f64 / others.sent().max(1) as f64);
    let abandoned =
        (count, of, 2.0 * usual + limit.max(TAIL), Finding::Abandoned { count, of, usual });

    let mut doubt = None;
    for (count, of, limit, finding) in [Some(errors), slow, Some(abandoned)].into_iter().flatten() {
        if count as f64 > limit * of as f64 {
            if is_clear(count, of, limit) {
                return Verdict::Breach(finding);
            }
            doubt.get_or_insert(finding);
        }
    }
    let needed = limits.min_requests.max(1);
    let too_few =
        (new.requests < needed).then_some(Finding::TooFew { count: new.requests, needed });
    too_few.or(doubt).map_or(Verdict::Sound, Verdict::Unsure)
}

/// Chernoff's bound on the chance of so many bad ones, at a true rate of `limit`.
fn is_clear(count: u64, of: u64, limit: f64) -> bool {
    let part = |count: u64, chance: f64| match count {
        0 => 0.0,
        _ => count as f64 * (count as f64 / (of as f64 * chance)).ln(),
    };
    let surprise = || part(count, limit) + part(of.saturating_sub(count), 1.0 - limit);
    limit <= 0.0 || count >= LEAST_EVIDENCE && surprise() > ODDS.ln()
}

impl Pace {
    /// `age` is the step's, and `watched` the time since every replica was found to follow it.
    pub fn next(&self, verdict: &Verdict, age: Duration, watched: Duration) -> Next {
        match verdict {
            Verdict::Breach(finding) => Next::RollBack(finding.clone()),
            Verdict::Sound if watched >= self.interval => Next::Pass,
            Verdict::Unsure(finding) if age >= self.deadline => Next::RollBack(finding.clone()),
            _ => Next::Wait,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |rate: f64| format!("{}%", (rate * 1e4).round() / 100.0);
        let rate = |count: &u64, of: &u64| percent(*count as f64 / (*of).max(1) as f64);
        match self {
            Self::Errors { count, of, limit } => {
                write!(
                    f,
                    "{count} of {of} requests failed ({}), and the limit on errors is {}",
                    rate(count, of),
                    percent(*limit)
                )
            }
            Self::Slow { count, of, p99, limit } => {
                write!(
                    f,
                    "p99 is {p99:.0?}, and the limit is {limit:?}: {count} of {of} requests took longer"
                )
            }
            Self::Abandoned { count, of, usual } => write!(
                f,
                "{count} of {of} clients ({}) left before any answer, against {} on the other versions",
                rate(count, of),
                percent(*usual)
            ),
            Self::TooFew { count, needed } => {
                write!(f, "too few requests: {count} of the {needed} needed")
            }
            Self::Blind(cause) => write!(f, "figures are missing: {cause}"),
            Self::NoEndpoints => f.write_str("it has no ready endpoint"),
        }
    }
}
