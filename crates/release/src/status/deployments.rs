//! The status of a Deployment's releases: the controller's stored state, beside the traffic that
//! the replicas have measured for each revision.

use std::collections::BTreeSet;

use jiff::Timestamp;
use lodesman_compile::Share;
use lodesman_objects::Name;
use lodesman_route::figures::{Followed, Subject};
use serde::Serialize;

use super::Measured;
use crate::{
    Mark, Percent, Reading,
    canary::{Attempt, CanaryState, Phase},
    meter::{Tallies, sum},
};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeploymentStatus {
    pub namespace: Name,
    pub deployment: Name,
    /// The release under way, or else the last one.
    #[serde(flatten)]
    pub latest: Option<AttemptStatus>,
    /// The routes that lead to the new pods.
    pub routes: Vec<String>,
    /// The window held no request, so the figures are those since the replicas started.
    pub is_idle: bool,
    /// The stable revision and the new one. It is empty once the release is over.
    pub versions: Vec<RevisionStatus>,
    /// The controller's errors and advice about the Deployment.
    pub findings: Vec<String>,
    /// The releases before the latest, newest last.
    pub history: Vec<AttemptStatus>,
    pub warnings: Vec<String>,
}

/// One release of one revision.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptStatus {
    pub revision: String,
    /// The revision's number in `kubectl rollout history`.
    pub number: u64,
    pub images: Vec<String>,
    pub phase: Phase,
    /// The step that was reached, counted from 1.
    pub step: usize,
    pub step_percents: Vec<f64>,
    pub share_percent: f64,
    /// The share is below the step's, because there are too few new pods for that.
    pub is_capped: bool,
    /// Why the step cannot pass yet.
    pub waiting: Option<String>,
    /// What has happened, newest last. The mark of a failure has the evidence as its cause.
    pub marks: Vec<Mark>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RevisionStatus {
    pub revision: String,
    pub is_stable: bool,
    /// Its share of the requests that match no rule.
    pub configured_percent: f64,
    /// How many rules send testers to it.
    pub rules: usize,
    #[serde(flatten)]
    pub measured: Measured,
    pub ready_pods: usize,
}

/// What the replicas have counted.
pub(super) struct Counts<'a> {
    pub readings: &'a [Reading],
    /// The growth within the window, which is `span` seconds long.
    pub recent: Vec<&'a Tallies>,
    pub span: f64,
    pub totals: &'a Tallies,
}

impl DeploymentStatus {
    pub(super) fn of(state: &CanaryState, counts: &Counts, now: Timestamp) -> Self {
        let attempts = state.history.iter().chain(&state.current);
        let mut history: Vec<_> = attempts.map(|each| AttemptStatus::of(state, each)).collect();
        let mut status = Self {
            namespace: state.namespace.clone(),
            deployment: state.deployment.clone(),
            latest: history.pop(),
            routes: Vec::new(),
            is_idle: false,
            versions: Vec::new(),
            findings: state.findings.clone(),
            history,
            warnings: Vec::new(),
        };
        if let Some(attempt) = &state.current {
            status.measure(state, attempt, counts, now);
        }
        status
    }

    fn measure(&mut self, state: &CanaryState, attempt: &Attempt, counts: &Counts, now: Timestamp) {
        let name = state.name_of(&attempt.revision);
        let answers = counts.readings.iter().filter_map(|each| each.figures.as_ref().ok());
        let followed: Vec<&Followed> =
            answers.flat_map(|it| &it.canaries).filter(|it| *it.revision == *name).collect();
        let new: BTreeSet<_> = followed.iter().flat_map(|it| it.subjects.clone()).collect();
        let stable: BTreeSet<_> =
            new.iter().map(|it| Subject { revision: None, ..it.clone() }).collect();
        let both = &new | &stable;
        let tally = |tallies: &[&Tallies], subjects: &BTreeSet<Subject>| {
            sum(tallies.iter().copied(), |it| subjects.contains(it))
        };
        self.routes = Vec::from_iter(BTreeSet::from_iter(new.iter().map(|it| it.route.clone())));
        self.is_idle = tally(&counts.recent, &both).sent() == 0;
        let (tallies, span) = match self.is_idle {
            true => (vec![counts.totals], None),
            false => (counts.recent.clone(), Some(counts.span)),
        };
        // The replicas are asked too, since this machine's clock may differ from the controller's.
        let has_lapsed = attempt.phase.is_active()
            && is_unattended(state, now)
            && followed.iter().all(|it| it.stamp.is_none());
        if has_lapsed {
            self.warnings.push(
                "no release controller attends to this release, so the new pods get no share"
                    .into(),
            );
            self.latest.iter_mut().for_each(|it| (it.share_percent, it.is_capped) = (0.0, false));
        }
        let (share, rules) =
            if has_lapsed { (0.0, 0) } else { (number(attempt.share), attempt.rules) };
        let all = tally(&tallies, &both);
        self.versions = vec![
            RevisionStatus {
                revision: state.name_of(&attempt.stable),
                is_stable: true,
                configured_percent: 100.0 - share,
                rules: 0,
                measured: Measured::of(&tally(&tallies, &stable), &all, span),
                ready_pods: attempt.ready_pods.stable,
            },
            RevisionStatus {
                revision: name,
                is_stable: false,
                configured_percent: share,
                rules,
                measured: Measured::of(&tally(&tallies, &new), &all, span),
                ready_pods: attempt.ready_pods.new,
            },
        ];
    }
}

impl AttemptStatus {
    pub fn of(state: &CanaryState, attempt: &Attempt) -> Self {
        let wanted = attempt.steps.get(attempt.step);
        Self {
            revision: state.name_of(&attempt.revision),
            number: attempt.number,
            images: attempt.images.clone(),
            phase: attempt.phase,
            step: attempt.step.saturating_add(1),
            step_percents: attempt.steps.iter().copied().map(number).collect(),
            share_percent: number(attempt.share),
            is_capped: attempt.phase.has_share() && wanted.is_some_and(|it| *it > attempt.share),
            waiting: attempt.waiting.clone(),
            marks: attempt.marks.clone(),
        }
    }
}

/// Whether the state was last renewed so long ago that its share has lapsed.
pub fn is_unattended(state: &CanaryState, now: Timestamp) -> bool {
    let lifetime = Share::LIFETIME.as_secs_f64();
    state.renewed.is_none_or(|renewed| now.duration_since(renewed).as_secs_f64() > lifetime)
}

fn number(share: Percent) -> f64 {
    share.millionths() as f64 / 1e4
}
