//! Judges a new version over the steps of one run.
//!
//! [`Trial::observe`] takes what the replicas have counted and the time, and gives a [`Verdict`].
//! `verdict` does the statistics. This module decides what follows from them: when a step passes,
//! what is forgiven, and when to give up. It does no I/O and reads no clock.

mod failed_tries;

use std::time::Duration;

use lodesman_route::figures::{Latencies, Tally};

use self::failed_tries::FailedTries;
use crate::{
    Percent,
    verdict::{Evidence, Finding, Harm, Judge, Limits, Pair, Sample, TestedHarm},
};

/// What a promotion needs over the whole run, unless the user sets a number for each step.
pub const PROMOTION_REQUESTS: u64 = 100;
/// Slowness is forgiven for this long after the run begins, or for half the deadline if that is less.
const WARM_UP: Duration = Duration::from_secs(30);
/// How long a slow spell or a lost pod is given to pass, or half the interval if that is less.
const CALM: Duration = Duration::from_secs(5);
/// The last step lasts up to this many intervals while the figures are suspicious.
const LONGEST_LAST_STEP: u32 = 3;
/// Restarts are a fault from this many up, if they are also twice the stable version's.
const RESTARTS: u64 = 3;

/// The steps of a run and what it allows.
#[derive(Clone, Debug)]
pub struct Terms {
    /// The new version's share in each step. They rise, and there is at least one.
    pub steps: Vec<Percent>,
    pub interval: Duration,
    /// How long a step may go without a verdict.
    pub deadline: Duration,
    pub limits: Limits,
}

/// What one look at the replicas and the cluster showed.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    /// In the order of the trial's routes.
    pub routes: Vec<Pair<Sample>>,
    /// Something other than the figures that stands in the way, such as a silent replica.
    pub obstacle: Option<Finding>,
    /// The restarts of containers since the run began.
    pub restarts: Pair<u64>,
    pub is_stable_down: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Look again soon. The finding, if any, is why the step could not pass even if it were over.
    Watch(Option<Finding>),
    /// The step has passed. Call [`Trial::begin_step`] for the next, if there is one.
    Pass,
    RollBack(Finding),
    /// The finding calls for a rollback, but the stable version is clearly worse.
    Stop(Finding),
    /// The deadline has come with this finding still open. Roll back.
    GiveUp(Finding),
}

/// All that is known about the two versions so far. The times that its methods take are counted
/// from any fixed moment before the trial.
#[derive(Clone, Debug)]
pub struct Trial {
    terms: Terms,
    /// Each route's name and evidence. It is empty with one route, whose evidence is the sum.
    routes: Vec<(String, Evidence)>,
    sum: (String, Evidence),
    route_count: usize,
    step: usize,
    began: Duration,
    step_began: Duration,
    /// When every replica was first seen to follow the step.
    followed: Option<Duration>,
    /// The new version's latencies count from here.
    timed_from: Duration,
    /// The last slowness that was forgiven, and the step that it came in.
    slow_spell: Option<(Harm, usize)>,
    failed_tries: FailedTries,
}

impl Terms {
    pub fn default_deadline(interval: Duration) -> Duration {
        interval.saturating_mul(10).max(Duration::from_secs(30))
    }
}

impl Trial {
    /// Call [`begin_step`](Self::begin_step) next.
    pub fn new(terms: Terms, routes: &[String], now: Duration) -> Self {
        let (place, apart) = match routes {
            [only] => (only.clone(), &[][..]),
            _ => (format!("all {} routes", routes.len()), routes),
        };
        Self {
            terms,
            routes: apart.iter().map(|route| (route.clone(), Evidence::default())).collect(),
            sum: (place, Evidence::default()),
            route_count: routes.len(),
            step: 0,
            began: now,
            step_began: now,
            followed: None,
            timed_from: now,
            slow_spell: None,
            failed_tries: FailedTries::default(),
        }
    }

    /// Judges one more route, from the current step on.
    pub fn add_route(&mut self, route: String) {
        self.route_count += 1;
        if self.route_count == 1 {
            return self.sum.0 = route;
        }
        if self.routes.is_empty() {
            self.routes.push(self.sum.clone());
        }
        self.routes.push_mut((route, Evidence::default())).1.begin_step();
        self.sum.0 = format!("all {} routes", self.route_count);
    }

    /// Gives the stable version figures from before the run, for a run in which it gets no traffic.
    pub fn recall(&mut self, stable: Vec<Tally>) {
        let sample =
            |growth| Pair { stable: Sample { growth, ..Sample::default() }, ..Pair::default() };
        let routes: Vec<_> = stable.into_iter().map(sample).collect();
        self.evidence_mut().for_each(Evidence::begin_step);
        self.add(&routes, &Pair { new: Duration::ZERO, stable: Duration::MAX });
    }

    /// Call it when the step's share has been written. Steps count from 0.
    pub fn begin_step(&mut self, step: usize, now: Duration) {
        (self.step, self.step_began, self.followed) = (step, now, None);
        self.evidence_mut().for_each(Evidence::begin_step);
    }

    pub fn observe(&mut self, seen: &Measurement, now: Duration) -> Verdict {
        let timed = Pair { new: self.timed_from, stable: self.began };
        let sum = self.add(&seen.routes, &timed.map(|from| now.saturating_sub(*from)));
        self.failed_tries.observe(&sum.new.growth, now, self.calm());
        if !matches!(seen.obstacle, Some(Finding::Blind(_))) {
            self.followed.get_or_insert(now);
        }
        let mut tested = self.test_all(seen, &sum.map(|sample| sample.waiting.clone()), now);
        let (slow, failing): (Vec<_>, Vec<_>) = (tested.iter().filter(|it| it.is_clear()))
            .map(|each| each.harm.clone())
            .partition(Harm::is_slowness);
        if let Some(harm) = failing.into_iter().next() {
            return self.reject(harm, seen, Verdict::RollBack);
        }
        if let Some(finding) = fatal(seen) {
            return Verdict::RollBack(finding);
        }
        if let Some(harm) = slow.into_iter().next() {
            if !self.may_forgive(now) {
                return self.reject(harm, seen, Verdict::RollBack);
            }
            self.forgive(harm, now);
            tested.retain(|each| !each.harm.is_slowness());
        }
        self.pass_or_wait(seen, &tested, now)
    }

    /// What each version has done in this step.
    pub fn tallies(&self) -> Pair<Tally> {
        self.sum.1.this_step()
    }

    /// How much of the step's interval is over.
    pub fn watched(&self, now: Duration) -> Duration {
        self.followed.map_or(Duration::ZERO, |from| now.saturating_sub(from.max(self.timed_from)))
    }

    /// If the traffic so far is too thin for the run ever to reach a verdict, says so. It waits for
    /// half an interval to have a rate to go by.
    pub fn thin_traffic(&self, now: Duration) -> Option<String> {
        self.thin_traffic_naming(now, "--deadline")
    }

    /// The same, where the user sets the deadline by `setting`.
    pub(crate) fn thin_traffic_naming(&self, now: Duration, setting: &str) -> Option<String> {
        let Terms { steps, interval, deadline, limits } = &self.terms;
        let (tallies, ahead) = (self.tallies(), steps.get(self.step..)?);
        let seconds = now.saturating_sub(self.step_began).as_secs_f64();
        if self.watched(now) < *interval / 2 || seconds <= 0.0 {
            return None;
        }
        let rate = (tallies.new.sent() + tallies.stable.sent()) as f64 / seconds;
        let (share, (last, earlier)) = (ahead.first()?, ahead.split_last()?);
        // Those who match a rule get the new version on top of its share.
        let testers = (tallies.new.sent() as f64 / seconds - rate * share.fraction()).max(0.0);
        let within = |share: &Percent, time: &Duration| {
            (rate * share.fraction() + testers).min(rate) * time.as_secs_f64()
        };
        let (expected, needed, when) = match limits.min_requests {
            Some(needed) => (within(share, deadline), needed, "in this step"),
            None => {
                let done = self.sum.1.total(|tally| tally.requests).new - tallies.new.requests;
                let passing: f64 = earlier.iter().map(|share| within(share, interval)).sum();
                (done as f64 + passing + within(last, deadline), PROMOTION_REQUESTS, "over the run")
            }
        };
        (expected < needed as f64).then(|| format!(
            "traffic is too thin for a verdict: at {rate:.2} requests a second, the new version gets about {expected:.0} \
             {when} and needs {needed}, so it will be rolled back; send more requests, or raise {setting}"
        ))
    }

    /// Returns the sum of the routes.
    fn add(&mut self, routes: &[Pair<Sample>], timed: &Pair<Duration>) -> Pair<Sample> {
        let mut sum = Pair::<Sample>::default();
        for samples in routes {
            sum.new.add(&samples.new);
            sum.stable.add(&samples.stable);
        }
        self.sum.1.add(&sum, timed);
        for ((_, evidence), samples) in self.routes.iter_mut().zip(routes) {
            evidence.add(samples, timed);
        }
        sum
    }

    /// Runs every test. The limits come first, then each route, then the sum of the routes. The
    /// first clear harm in that order is given as the evidence for a rollback.
    fn test_all(
        &self,
        seen: &Measurement,
        waiting: &Pair<Latencies>,
        now: Duration,
    ) -> Vec<TestedHarm> {
        let sum = self.judge(seen);
        let mut tested = sum.breaches(&self.terms.limits, waiting);
        for (place, evidence) in &self.routes {
            tested.extend(
                Judge { evidence, place, one_of: Some(self.routes.len()), ..sum }.compare(),
            );
        }
        tested.extend(sum.compare());
        // A short outage of something that both versions need may end before the interval does.
        if self.watched(now) >= self.terms.interval {
            tested.extend(sum.mostly_failing());
        }
        tested
    }

    /// Whether the step passes, waits or has run out of time, when there is no clear harm.
    fn pass_or_wait(&self, seen: &Measurement, tested: &[TestedHarm], now: Duration) -> Verdict {
        let Terms { interval, deadline, .. } = self.terms;
        let (age, watched) = (now.saturating_sub(self.step_began), self.watched(now));
        if let Some(finding) =
            seen.obstacle.clone().or_else(|| self.what_is_lacking(seen, tested, now))
        {
            return match finding {
                _ if age < deadline => Verdict::Watch(Some(finding)),
                Finding::Suspicion(harm) => self.reject(harm, seen, Verdict::GiveUp),
                _ => Verdict::GiveUp(finding),
            };
        }
        if watched < interval {
            let spell = self.slow_spell.as_ref().filter(|(_, step)| *step == self.step);
            return Verdict::Watch(spell.map(|(harm, _)| Finding::SlowSpell(harm.clone())));
        }
        // A promotion ends the run, so a suspicion in the last step is given more time to become
        // clear or go away.
        let has_time = self.is_last() && watched < LONGEST_LAST_STEP * interval && age < deadline;
        match tested.iter().find(|each| has_time && each.is_suspicious()) {
            Some(each) => Verdict::Watch(Some(Finding::Suspicion(each.harm.clone()))),
            None => Verdict::Pass,
        }
    }

    /// What the figures lack for the step to pass.
    fn what_is_lacking(
        &self,
        seen: &Measurement,
        tested: &[TestedHarm],
        now: Duration,
    ) -> Option<Finding> {
        let per_step = self.terms.limits.min_requests;
        let (count, needed) = match per_step {
            Some(needed) => (self.tallies().new.requests, needed),
            None if self.is_last() => (self.requests_that_count(), PROMOTION_REQUESTS),
            None => (0, 0),
        };
        if count < needed {
            return Some(Finding::TooFew { count, needed });
        }
        // A limit counts only once there are enough requests. Among a handful, a single error is
        // over any limit.
        let is_telling = |harm: &Harm| harm.counts.new.1 >= per_step.unwrap_or(PROMOTION_REQUESTS);
        let mut harms = tested.iter().map(|each| &each.harm);
        let over_limit = harms.find(|harm| harm.is_absolute() && is_telling(harm)).cloned();
        let losing_pods = || {
            let is_ongoing = self.failed_tries.are_ongoing(now, self.calm());
            let errors =
                is_ongoing.then(|| Judge { counts_retries: true, ..self.judge(seen) }.errors())?;
            errors.filter(TestedHarm::is_clear).map(|each| each.harm)
        };
        over_limit.or_else(losing_pods).map(Finding::Suspicion)
    }

    /// The requests that count towards a promotion. Those of a slow spell do not: they were
    /// forgiven, which is not the same as being found good.
    fn requests_that_count(&self) -> u64 {
        let answered = self.sum.1.total(|tally| tally.requests).new;
        if self.slow_spell.is_some() {
            answered.min(self.sum.1.times().new.count())
        } else {
            answered
        }
    }

    /// One stall, such as a long garbage collection, slows many requests at once and looks like
    /// clear evidence. So outside the warm-up too, slowness must be seen twice.
    fn may_forgive(&self, now: Duration) -> bool {
        self.slow_spell.is_none()
            || now.saturating_sub(self.began) < WARM_UP.min(self.terms.deadline / 2)
    }

    fn forgive(&mut self, harm: Harm, now: Duration) {
        (self.slow_spell, self.timed_from) = (Some((harm, self.step)), now + self.calm());
        self.evidence_mut().for_each(Evidence::forget_new_times);
    }

    fn reject(&self, harm: Harm, seen: &Measurement, verdict: fn(Finding) -> Verdict) -> Verdict {
        let verdict = if self.judge(seen).is_stable_worse(&harm) { Verdict::Stop } else { verdict };
        let worst = self.routes.iter().max_by_key(|(_, evidence)| harm.count_in(evidence));
        let place = match worst {
            Some((route, _)) if harm.place == self.sum.0 => {
                format!("{}, above all {route}", harm.place)
            }
            _ => harm.place.clone(),
        };
        verdict(Finding::Harm(Harm { place, ..harm }))
    }

    fn judge(&self, seen: &Measurement) -> Judge<'_> {
        Judge {
            evidence: &self.sum.1,
            place: &self.sum.0,
            one_of: None,
            counts_retries: self.failed_tries.are_a_fault(),
            is_stable_down: seen.is_stable_down,
        }
    }

    fn evidence_mut(&mut self) -> impl Iterator<Item = &mut Evidence> {
        self.routes.iter_mut().chain([&mut self.sum]).map(|(_, evidence)| evidence)
    }

    fn calm(&self) -> Duration {
        CALM.min(self.terms.interval / 2)
    }

    fn is_last(&self) -> bool {
        self.step + 1 >= self.terms.steps.len()
    }
}

/// What ends a run at once, whatever the figures say.
fn fatal(seen: &Measurement) -> Option<Finding> {
    let Pair { new, stable } = seen.restarts;
    match &seen.obstacle {
        Some(finding @ (Finding::NoEndpoints | Finding::BuildChanged(_))) => Some(finding.clone()),
        _ => {
            (new >= RESTARTS && new / 2 >= stable).then(|| Finding::Restarts(seen.restarts.clone()))
        }
    }
}
