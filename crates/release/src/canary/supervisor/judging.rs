//! Turns the replicas' figures and the state of a Deployment's pods into what a [`Trial`] takes.

use std::{collections::BTreeSet, time::Duration};

use lodesman_compile::CanarySettings;
use lodesman_objects::{Name, count};
use lodesman_route::figures::{Figures, Subject, Tally};

use crate::{
    Finding, Limits, Measurement, Moment, Pair, Percent, Sample, Terms, Trial, Verdict,
    canary::{rollout::Rollout, state::Attempt},
    meter::{Meter, waiting},
    pods::Restarts,
};

pub(super) struct Judging {
    pub settings: CanarySettings,
    pub trial: Trial,
    /// The name under which the replicas count the new pods.
    name: Name,
    began: Duration,
    meter: Meter,
    /// The Services whose other pods are the baseline.
    services: BTreeSet<Name>,
    /// The new pods on each route, in the trial's order.
    subjects: Vec<Subject>,
    restarts: Pair<Restarts>,
    has_warned_of_thin_traffic: bool,
}

pub(super) fn terms(settings: &CanarySettings) -> Terms {
    let CanarySettings { interval, max_error_rate, max_p99, min_requests, .. } = *settings;
    Terms {
        steps: settings.steps.clone(),
        interval,
        deadline: settings.deadline.unwrap_or(Terms::default_deadline(interval)),
        limits: Limits { max_error_rate, max_p99, min_requests },
    }
}

impl Judging {
    /// What the replicas have counted so far is not held against the revision.
    pub fn new(
        settings: &CanarySettings,
        attempt: &Attempt,
        rollout: &Rollout,
        now: Moment,
    ) -> Self {
        let mut judging = Self {
            settings: settings.clone(),
            trial: Trial::new(terms(settings), &[], now.elapsed),
            name: format!("{}-{}", rollout.deployment.key.name, attempt.revision).into(),
            began: now.elapsed,
            meter: Meter::default(),
            services: rollout.services.iter().map(|service| service.key.name.clone()).collect(),
            subjects: Vec::new(),
            restarts: Pair::default(),
            has_warned_of_thin_traffic: false,
        };
        judging.trial.begin_step(attempt.step, now.elapsed);
        judging.measure(attempt, rollout, now.elapsed);
        judging
    }

    /// Replicas report this once they follow the attempt's current step.
    pub fn stamp(attempt: &Attempt) -> Name {
        let share = attempt.steps.get(attempt.step).copied().unwrap_or(Percent::NONE);
        format!("{}-{}-{}", attempt.revision, attempt.step, share.millionths()).into()
    }

    /// Whether any replica gave its figures.
    pub fn can_see(rollout: &Rollout) -> bool {
        rollout.readings.iter().flatten().any(|reading| reading.figures.is_ok())
    }

    pub fn why_blind(rollout: &Rollout) -> String {
        let mut readings = rollout.readings.iter().flatten();
        let silent = readings.find_map(|each| {
            Some(format!(
                "the replica {} cannot be asked: {}",
                each.replica,
                each.figures.as_ref().err()?
            ))
        });
        let cause = rollout.readings.as_ref().err().cloned().or(silent);
        cause.unwrap_or_else(|| "no replica of the proxy was found".into())
    }

    pub fn why_no_pod(rollout: &Rollout, attempt: &Attempt) -> String {
        let mut unready = rollout.pods_of(&attempt.revision).filter(|it| !it.are_containers_ready);
        match unready.find_map(|it| Some((&it.pod.name, it.pod.why_unready.as_ref()?))) {
            Some((name, why)) => format!("the pod {name} is not ready ({why})"),
            None => "no new pod is held".into(),
        }
    }

    pub fn observe(&mut self, attempt: &mut Attempt, rollout: &Rollout, now: Duration) -> Verdict {
        let mut seen = self.measure(attempt, rollout, now);
        let mut growth = seen.routes.iter().map(|route| &route.new.growth);
        attempt.has_failed_requests |= growth.any(|tally| tally.errors + tally.abandoned > 0);
        // The only new pod may have been evicted, which is no fault of its revision. So the step
        // waits for the next, and a crash loop is caught by its restarts.
        seen.obstacle = match attempt.ready_pods.new {
            0 => Some(Finding::Rollout(Self::why_no_pod(rollout, attempt))),
            _ => self.missing_figures(attempt, rollout).map(Finding::Blind),
        };
        self.trial.observe(&seen, now)
    }

    /// Says once that the release will fail for lack of requests.
    pub fn thin_traffic(&mut self, now: Duration) -> Option<String> {
        let CanarySettings { is_manual, promotes_when_idle, .. } = self.settings;
        if is_manual || promotes_when_idle || self.has_warned_of_thin_traffic {
            return None;
        }
        let warning = self.trial.thin_traffic_naming(now, "lodesman/canary-deadline")?;
        self.has_warned_of_thin_traffic = true;
        Some(warning)
    }

    pub fn describe_step(&self, stable: &str) -> String {
        let Pair { new, stable: others } =
            self.trial.tallies().map(|Tally { requests, errors, .. }| {
                format!(
                    "{}, {}",
                    count(*requests as usize, "request"),
                    count(*errors as usize, "error")
                )
            });
        format!("{new} ({stable}: {others})")
    }

    fn measure(&mut self, attempt: &Attempt, rollout: &Rollout, now: Duration) -> Measurement {
        let answers =
            || rollout.readings.iter().flatten().filter_map(|it| it.figures.as_ref().ok());
        let followed = answers().flat_map(|it| &it.canaries).filter(|it| it.revision == self.name);
        for subject in followed.flat_map(|followed| &followed.subjects) {
            if !self.subjects.contains(subject) {
                // Unlike a host and a path, the name of a rule says nothing without its route's.
                self.trial.add_route(match subject.ingress.contains('/') {
                    true => format!("{} {}", subject.ingress, subject.route),
                    false => subject.route.clone(),
                });
                self.services.insert(subject.service.clone());
                self.subjects.push(subject.clone());
            }
        }
        let figures: Vec<_> = answers().map(|figures| self.own_part(figures)).collect();
        let (growth, waiting) =
            (self.meter.growth(&figures, now.saturating_sub(self.began)), waiting(&figures));
        let sample = |subject: &Subject| Sample {
            growth: growth.get(subject).cloned().unwrap_or_default(),
            waiting: waiting.get(subject).cloned().unwrap_or_default(),
        };
        let both = |new: &Subject| Pair {
            new: sample(new),
            stable: sample(&Subject { revision: None, ..new.clone() }),
        };
        Measurement {
            routes: self.subjects.iter().map(both).collect(),
            obstacle: None,
            restarts: Pair {
                new: self.restarts.new.count(rollout.pods_of(&attempt.revision).map(|it| &it.pod)),
                stable: self
                    .restarts
                    .stable
                    .count(rollout.others_than(&attempt.revision).map(|it| &it.pod)),
            },
            is_stable_down: attempt.ready_pods.stable == 0,
        }
    }

    /// A namespace may have many releases, and each remembers only its own counts.
    fn own_part(&self, figures: &Figures) -> Figures {
        let is_own = |subject: &Subject| match &subject.revision {
            Some(revision) => *revision == self.name,
            None => self.services.contains(&subject.service),
        };
        Figures {
            process: figures.process.clone(),
            uptime_seconds: figures.uptime_seconds,
            versions: figures.versions.iter().filter(|it| is_own(&it.subject)).cloned().collect(),
            ..Figures::default()
        }
    }

    /// Says why the figures may not be all, or not be of this step.
    fn missing_figures(&self, attempt: &Attempt, rollout: &Rollout) -> Option<String> {
        let readings = rollout.readings.as_deref().unwrap_or_default();
        if readings.is_empty() || readings.iter().any(|each| each.figures.is_err()) {
            return Some(Self::why_blind(rollout));
        }
        let stamp = Some(Self::stamp(attempt));
        let late = readings.iter().find(|each| {
            !each
                .figures
                .iter()
                .flat_map(|it| &it.canaries)
                .any(|it| it.revision == self.name && it.stamp == stamp)
        });
        late.map(|late| format!("the replica {} sends the new pods no share yet", late.replica))
    }
}
