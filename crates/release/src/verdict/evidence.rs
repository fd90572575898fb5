//! What both versions have done so far, step by step, on one route or on all together.

use std::time::Duration;

use lodesman_route::figures::{Latencies, Tally};

use super::sequential::Rate;

/// One of the stable version's requests stands for at most this many of the new one's in the same
/// step. Otherwise the few that it gets in a step at 99% would decide everything.
const MOST_WEIGHT: f64 = 4.0;

/// One value for the new version, and one for the stable version.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Pair<T> {
    pub new: T,
    pub stable: T,
}

/// What one version did on one route.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// Since the last look.
    pub growth: Tally,
    /// How long each request that has no answer yet has been waiting.
    pub waiting: Latencies,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    /// The counts of each step so far. The last is the current step.
    steps: Vec<Pair<Counts>>,
    waiting: Pair<Latencies>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Counts {
    pub tally: Tally,
    /// The latencies that are compared. They leave out a slow spell that was forgiven.
    pub times: Latencies,
    /// The clients that left before any answer, outside such a spell.
    pub abandoned: u64,
}

impl Sample {
    pub fn add(&mut self, other: &Self) {
        self.growth.add(&other.growth);
        self.waiting.add(&other.waiting);
    }
}

impl<T> Pair<T> {
    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Pair<U> {
        Pair { new: convert(&self.new), stable: convert(&self.stable) }
    }
}

impl Evidence {
    pub fn begin_step(&mut self) {
        self.steps.push(Pair::default());
    }

    /// `timed` is how long each version's latencies have been collected. A request that took longer
    /// began before that, and is left out like the quick ones that began with it.
    pub fn add(&mut self, samples: &Pair<Sample>, timed: &Pair<Duration>) {
        let Some(step) = self.steps.last_mut() else { return };
        for (counts, waiting, sample, &timed) in [
            (&mut step.new, &mut self.waiting.new, &samples.new, &timed.new),
            (&mut step.stable, &mut self.waiting.stable, &samples.stable, &timed.stable),
        ] {
            counts.tally.add(&sample.growth);
            *waiting = Latencies::default();
            if !timed.is_zero() {
                counts.times.add_up_to(&sample.growth.latencies, timed);
                counts.abandoned = counts.abandoned.saturating_add(sample.growth.abandoned);
                waiting.add_up_to(&sample.waiting, timed);
            }
        }
    }

    /// Drops the new version's latencies, so that it is timed afresh.
    pub fn forget_new_times(&mut self) {
        self.waiting.new = Latencies::default();
        for step in &mut self.steps {
            (step.new.times, step.new.abandoned) = (Latencies::default(), 0);
        }
    }

    pub fn this_step(&self) -> Pair<Tally> {
        self.steps.last().map(|step| step.map(|counts| counts.tally.clone())).unwrap_or_default()
    }

    /// Sums a count over the run.
    pub fn total(&self, count: impl Fn(&Tally) -> u64) -> Pair<u64> {
        self.steps.iter().fold(Pair::default(), |sum, step| Pair {
            new: count(&step.new.tally).saturating_add(sum.new),
            stable: count(&step.stable.tally).saturating_add(sum.stable),
        })
    }

    /// The latencies that are compared, with the requests that still wait.
    pub fn times(&self) -> Pair<Latencies> {
        let mut times = self.waiting.clone();
        for step in &self.steps {
            times.new.add(&step.new.times);
            times.stable.add(&step.stable.times);
        }
        times
    }

    /// A rate for each step. `rate` gets a version's counts, its waiting requests if the step is
    /// the current one, and whether it is the new version.
    pub(super) fn rates(&self, rate: impl Fn(&Counts, &Latencies, bool) -> Rate) -> Rates {
        let nobody = Pair::default();
        let rates = self.steps.iter().enumerate().map(|(index, step)| {
            let waiting = if index + 1 == self.steps.len() { &self.waiting } else { &nobody };
            Pair {
                new: rate(&step.new, &waiting.new, true),
                stable: rate(&step.stable, &waiting.stable, false),
            }
        });
        Rates(rates.collect())
    }
}

/// Both versions' rates of one kind of bad request, step by step.
pub(super) struct Rates(Vec<Pair<Rate>>);

impl Rates {
    pub fn pooled(&self) -> Pair<Rate> {
        self.0.iter().fold(Pair::default(), |sum, step| Pair {
            new: step.new.plus(sum.new),
            stable: step.stable.plus(sum.stable),
        })
    }

    /// Adds to the current step.
    pub fn and_now(mut self, more: Pair<Rate>) -> Self {
        if let Some(Pair { new, stable }) = self.0.last_mut() {
            (*new, *stable) = (new.plus(more.new), stable.plus(more.stable));
        }
        self
    }

    pub fn this_step(&self) -> Pair<Rate> {
        self.0.last().cloned().unwrap_or_default()
    }

    /// Like [`pooled`](Self::pooled), with the stable version's steps weighted by the new one's
    /// traffic in them. An outage that hits both versions late in the run would otherwise fill more
    /// of the new version's figures than of the stable one's. Traffic of the new version that has
    /// no counterpart, as at 100%, is set against all of the stable version's.
    pub fn matched(&self) -> Pair<Rate> {
        let pooled = self.pooled();
        if pooled.new.of <= 0.0 || pooled.stable.of <= 0.0 {
            return pooled;
        }
        let unmatched = |step: &Pair<Rate>| (step.new.of - MOST_WEIGHT * step.stable.of).max(0.0);
        let spread = self.0.iter().map(unmatched).sum::<f64>() / pooled.stable.of;
        let (mut bad, mut squares) = (0.0, 0.0);
        for step in self.0.iter().filter(|step| step.stable.of > 0.0) {
            let weight = (step.new.of / step.stable.of).min(MOST_WEIGHT) + spread;
            bad += weight * step.stable.bad;
            squares += weight * weight * step.stable.of;
        }
        // Unequal weights make a sample worth fewer requests (Kish's effective size).
        let of = pooled.new.of * pooled.new.of / squares;
        Pair { stable: Rate { bad: of * (bad / pooled.new.of).min(1.0), of }, ..pooled }
    }
}
