//! The state of a run as a value: [`Trial::observe`] takes what the replicas counted and the time,
//! and gives the next action. It does no I/O and reads no clock, so the command and the simulation
//! drive the same code.

mod failed_tries;

use std::time::Duration;

use lodesman_routing::figures::{Latencies, Tally};

use self::failed_tries::FailedTries;
use crate::{
    Percent,
    verdict::{Charge, Evidence, Finding, Harm, Judge, Limits, Pair, Sample},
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
    /// Rising, and not empty.
    pub steps: Vec<Percent>,
    pub interval: Duration,
    /// How long a step may go without a verdict.
    pub deadline: Duration,
    pub limits: Limits,
}

/// What one look at the replicas and the cluster showed.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// In the order of the trial's routes.
    pub routes: Vec<Pair<Sample>>,
    /// Something other than the figures that stands in the way, such as a silent replica.
    pub obstacle: Option<Finding>,
    /// The restarts of containers since the run began.
    pub restarts: Pair<u64>,
    pub is_stable_down: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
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

/// Times are from any fixed moment before the trial.
#[derive(Clone, Debug)]
pub struct Trial {
    terms: Terms,
    /// Each route's name and evidence. It is empty with one route, whose evidence is the sum.
    routes: Vec<(String, Evidence)>,
    sum: (String, Evidence),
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
            step: 0,
            began: now,
            step_began: now,
            followed: None,
            timed_from: now,
            slow_spell: None,
            failed_tries: FailedTries::default(),
        }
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

    pub fn observe(&mut self, seen: &Observation, now: Duration) -> Action {
        let timed = Pair { new: self.timed_from, stable: self.began };
        let sum = self.add(&seen.routes, &timed.map(|from| now.saturating_sub(*from)));
        self.failed_tries.observe(&sum.new.growth, now, self.calm());
        if !matches!(seen.obstacle, Some(Finding::Blind(_))) {
            self.followed.get_or_insert(now);
        }
        let mut charges = self.charges(seen, &sum.map(|sample| sample.waiting.clone()), now);
        let (slow, failing): (Vec<_>, Vec<_>) = (charges.iter().filter(|it| it.is_clear()))
            .map(|charge| charge.harm.clone())
            .partition(Harm::is_slowness);
        if let Some(harm) = failing.into_iter().next() {
            return self.condemn(harm, seen, Action::RollBack);
        }
        if let Some(finding) = fatal(seen) {
            return Action::RollBack(finding);
        }
        if let Some(harm) = slow.into_iter().next() {
            if !self.may_forgive(now) {
                return self.condemn(harm, seen, Action::RollBack);
            }
            self.forgive(harm, now);
            charges.retain(|charge| !charge.harm.is_slowness());
        }
        self.pace(seen, &charges, now)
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
             {when} and needs {needed}, so it will be rolled back; send more requests, or raise --deadline"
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

    /// Limits come first, then each route, then the sum, which is the order of preference for the
    /// evidence of a rollback.
    fn charges(&self, seen: &Observation, waiting: &Pair<Latencies>, now: Duration) -> Vec<Charge> {
        let sum = self.judge(seen);
        let mut charges = sum.breaches(&self.terms.limits, waiting);
        for (place, evidence) in &self.routes {
            charges.extend(
                Judge { evidence, place, one_of: Some(self.routes.len()), ..sum }.compare(),
            );
        }
        charges.extend(sum.compare());
        // A short outage of something that both versions need may end before the interval does.
        if self.watched(now) >= self.terms.interval {
            charges.extend(sum.mostly_failing());
        }
        charges
    }

    /// Whether the step passes, waits or has run out of time, when there is no clear harm.
    fn pace(&self, seen: &Observation, charges: &[Charge], now: Duration) -> Action {
        let Terms { interval, deadline, .. } = self.terms;
        let (age, watched) = (now.saturating_sub(self.step_began), self.watched(now));
        if let Some(finding) = seen.obstacle.clone().or_else(|| self.lack(seen, charges, now)) {
            return match finding {
                _ if age < deadline => Action::Watch(Some(finding)),
                Finding::Suspicion(harm) => self.condemn(harm, seen, Action::GiveUp),
                _ => Action::GiveUp(finding),
            };
        }
        if watched < interval {
            let spell = self.slow_spell.as_ref().filter(|(_, step)| *step == self.step);
            return Action::Watch(spell.map(|(harm, _)| Finding::SlowSpell(harm.clone())));
        }
        // A promotion is the one step that no later look can take back.
        let has_time = self.is_last() && watched < LONGEST_LAST_STEP * interval && age < deadline;
        match charges.iter().find(|charge| has_time && charge.is_suspicious()) {
            Some(charge) => Action::Watch(Some(Finding::Suspicion(charge.harm.clone()))),
            None => Action::Pass,
        }
    }

    /// What the figures lack for the step to pass.
    fn lack(&self, seen: &Observation, charges: &[Charge], now: Duration) -> Option<Finding> {
        let per_step = self.terms.limits.min_requests;
        let (count, needed) = match per_step {
            Some(needed) => (self.tallies().new.requests, needed),
            None if self.is_last() => (self.requests_that_count(), PROMOTION_REQUESTS),
            None => (0, 0),
        };
        if count < needed {
            return Some(Finding::TooFew { count, needed });
        }
        // One error among a quiet step's few requests is over any limit, and says little.
        let is_telling = |harm: &Harm| harm.counts.new.1 >= per_step.unwrap_or(PROMOTION_REQUESTS);
        let mut harms = charges.iter().map(|charge| &charge.harm);
        let over_limit = harms.find(|harm| harm.is_absolute() && is_telling(harm)).cloned();
        let losing_pods = || {
            let is_ongoing = self.failed_tries.are_ongoing(now, self.calm());
            let charge =
                is_ongoing.then(|| Judge { counts_retries: true, ..self.judge(seen) }.errors())?;
            charge.filter(Charge::is_clear).map(|charge| charge.harm)
        };
        over_limit.or_else(losing_pods).map(Finding::Suspicion)
    }

    /// Those from a slow spell do not count, since they were forgiven and not found good.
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

    fn condemn(&self, harm: Harm, seen: &Observation, action: fn(Finding) -> Action) -> Action {
        let action = if self.judge(seen).is_stable_worse(&harm) { Action::Stop } else { action };
        let worst = self.routes.iter().max_by_key(|(_, evidence)| harm.count_in(evidence));
        let place = match worst {
            Some((route, _)) if harm.place == self.sum.0 => {
                format!("{}, above all {route}", harm.place)
            }
            _ => harm.place.clone(),
        };
        action(Finding::Harm(Harm { place, ..harm }))
    }

    fn judge(&self, seen: &Observation) -> Judge<'_> {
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
fn fatal(seen: &Observation) -> Option<Finding> {
    let Pair { new, stable } = seen.restarts;
    match &seen.obstacle {
        Some(finding @ (Finding::NoEndpoints | Finding::BuildChanged(_))) => Some(finding.clone()),
        _ => {
            (new >= RESTARTS && new / 2 >= stable).then(|| Finding::Restarts(seen.restarts.clone()))
        }
    }
}
