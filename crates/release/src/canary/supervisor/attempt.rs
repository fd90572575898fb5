//! Moves one release through its phases, and works out what the proxies are to do meanwhile.

use std::time::Duration;

use lodesman_compile::{CanarySettings, Share};
use lodesman_objects::{Key, Name};

use super::{
    CAUSE_LIMIT, Supervisor, Turn,
    judging::{Judging, terms},
};
use crate::{
    Finding, Pair, Percent, Verdict,
    canary::{
        rollout::{Gate, RequestKind},
        state::{Attempt, Phase},
    },
};

const RENEWAL: Duration = Duration::from_secs(3);
/// An image may take long to pull. This is as long as a Deployment waits by default.
const START_DEADLINE: Duration = Duration::from_mins(10);
/// Once one new pod is ready, the others are given this long, or one interval if that is less.
const STRAGGLERS: Duration = Duration::from_secs(10);
const OBEYED_LIMIT: usize = 16;

impl Supervisor {
    pub(super) fn advance(&mut self, mut attempt: Attempt, turn: &mut Turn) {
        let (rollout, revision) = (turn.rollout, attempt.revision.clone());
        let ready = rollout.pods_of(&revision).filter(|pod| pod.are_containers_ready);
        let mut pods: Vec<Name> = ready.map(|pod| pod.pod.name.as_str().into()).collect();
        pods.sort();
        let stable = rollout.others_than(&revision).filter(|it| it.pod.why_unready.is_none());
        attempt.ready_pods = Pair { new: pods.len(), stable: stable.count() };
        self.obey(&mut attempt, turn);
        if !self.state.has_passed(&revision) {
            self.report_unheld_pods(&mut attempt, turn);
        }
        let waiting = match (attempt.phase, turn.settings.clone()) {
            (Phase::Promoting, _) if rollout.others_than(&revision).next().is_none() => {
                attempt.phase = Phase::Passed;
                None
            }
            (Phase::Promoting | Phase::Passed | Phase::Skipped | Phase::Withdrawn, _) => None,
            (Phase::Failed, _) | (Phase::Blocked, None) => None,
            (_, None) => {
                attempt.phase = Phase::Blocked;
                let cause = Some(self.state.findings.join("; "));
                turn.note(
                    &mut attempt,
                    "CanaryInvalid",
                    "stays held, and gets no traffic".into(),
                    cause,
                );
                None
            }
            (Phase::Blocked | Phase::Starting, Some(settings)) => {
                self.start(&mut attempt, &settings, turn)
            }
            (_, Some(settings)) => self.judge(&mut attempt, &settings, turn),
        };
        if attempt.phase != Phase::Starting {
            self.starting = None;
        }
        if matches!(attempt.phase, Phase::Passed | Phase::Skipped | Phase::Withdrawn) {
            self.share = None;
            return self.state.archive(attempt);
        }
        self.publish(&mut attempt, pods, waiting, turn);
        self.state.current = Some(attempt);
    }

    fn obey(&mut self, attempt: &mut Attempt, turn: &mut Turn) {
        let (rollout, obeyed) = (turn.rollout, &mut self.state.obeyed);
        let requests = rollout.pods_of(&attempt.revision).filter_map(|pod| pod.request.as_ref());
        let request = requests.max_by_key(|it| &it.id).filter(|it| !obeyed.contains(&it.id));
        obeyed.extend(request.map(|request| request.id.clone()));
        obeyed.drain(..obeyed.len().saturating_sub(OBEYED_LIMIT));
        let is_opened = rollout.has_gate(&attempt.revision, Gate::Open);
        let kind = is_opened.then_some(RequestKind::Promote).or(request.map(|it| it.kind));
        match (kind, attempt.phase) {
            (None, _) | (_, Phase::Promoting) | (Some(RequestKind::RollBack), Phase::Failed) => {}
            (Some(RequestKind::Promote), _) => {
                self.promote(attempt, "promoted by hand", None, turn);
                if attempt.ready_pods.new >= (rollout.deployment.replicas as usize).max(1) {
                    attempt.phase = Phase::Promoting;
                }
            }
            (Some(RequestKind::RollBack), _) => {
                fail(attempt, "it was rolled back by hand".into(), turn)
            }
            (Some(RequestKind::Retry), Phase::Failed) => {
                self.state.archive(attempt.clone());
                (attempt.phase, attempt.step, attempt.marks) = (Phase::Starting, 0, Vec::new());
                attempt.has_failed_requests = false;
                turn.note(attempt, "CanaryRetried", "tried again".into(), None);
            }
            (Some(RequestKind::Retry), _) => {}
        }
    }

    /// Pods without a gate roll out as they would without us. The others are still judged.
    fn report_unheld_pods(&mut self, attempt: &mut Attempt, turn: &mut Turn) {
        let (rollout, revision) = (turn.rollout, attempt.revision.clone());
        if !rollout.has_gate(&revision, Gate::Absent) {
            return;
        }
        if !std::mem::replace(&mut attempt.has_unheld_pods, true) {
            let cause = "they were created while no replica of the webhook answered".into();
            turn.note(attempt, "CanaryUnjudged", "has pods that are not held".into(), Some(cause));
        }
        if !rollout.has_gate(&revision, Gate::Shut)
            && rollout.others_than(&revision).next().is_none()
        {
            turn.conclude(attempt, Phase::Skipped);
            self.state.pass(&revision);
        }
    }

    /// Waits for the new pods and the replicas. Returns what is being waited for.
    fn start(
        &mut self,
        attempt: &mut Attempt,
        settings: &CanarySettings,
        turn: &mut Turn,
    ) -> Option<String> {
        let (rollout, now) = (turn.rollout, turn.now.elapsed);
        (attempt.phase, attempt.step, attempt.steps) = (Phase::Starting, 0, settings.steps.clone());
        let (began, first_ready) = self.starting.get_or_insert((now, None));
        let held = rollout.pods_of(&attempt.revision).filter(|pod| pod.gate == Gate::Shut);
        let cause = match held.filter(|pod| pod.are_containers_ready).count() {
            0 => Judging::why_no_pod(&rollout, attempt),
            _ if !Judging::can_see(&rollout) => Judging::why_blind(&rollout),
            _ => {
                let desired = rollout.current().map_or(0, |revision| revision.desired);
                let waited = now.saturating_sub(*first_ready.get_or_insert(now));
                if attempt.ready_pods.new < desired && waited < STRAGGLERS.min(settings.interval) {
                    return Some("not all new pods are ready yet".into());
                }
                self.judging = Some(Judging::new(settings, attempt, &rollout, turn.now));
                attempt.phase = Phase::Judging;
                announce_step(attempt, turn);
                return None;
            }
        };
        let deadline = settings.deadline.unwrap_or(terms(settings).deadline.max(START_DEADLINE));
        if now.saturating_sub(*began) >= deadline {
            fail(attempt, format!("it could not be judged within {deadline:?}: {cause}"), turn);
        }
        Some(cause)
    }

    /// Acts on the trial's verdict. Returns why the step cannot pass yet.
    fn judge(
        &mut self,
        attempt: &mut Attempt,
        settings: &CanarySettings,
        turn: &mut Turn,
    ) -> Option<String> {
        let (rollout, now) = (turn.rollout, turn.now);
        if attempt.steps != settings.steps {
            let reached = attempt.steps.get(attempt.step).copied().unwrap_or_default();
            attempt.step = settings.steps.iter().rposition(|step| *step <= reached).unwrap_or(0);
            (attempt.steps, attempt.phase) = (settings.steps.clone(), Phase::Judging);
            announce_step(attempt, turn);
        }
        if attempt.phase == Phase::Awaiting && !settings.is_manual {
            attempt.phase = Phase::Judging;
        }
        self.judging.take_if(|judging| judging.settings != *settings);
        let judging =
            self.judging.get_or_insert_with(|| Judging::new(settings, attempt, &rollout, now));
        let verdict = judging.observe(attempt, &rollout, now.elapsed);
        let stable = self.state.name_of(&attempt.stable);
        let is_last = attempt.step + 1 >= attempt.steps.len();
        // A person who promotes by hand decides how many requests are enough.
        let needs_no_count = settings.is_manual && is_last && settings.min_requests.is_none();
        let has_watched = judging.trial.watched(now.elapsed) >= settings.interval;
        let figures = judging.describe_step(&stable);
        match verdict {
            Verdict::RollBack(finding) => fail(attempt, finding.describe(&stable), turn),
            Verdict::Stop(finding) if attempt.phase != Phase::Undecided => {
                attempt.phase = Phase::Undecided;
                let cause = format!("{}. But {stable} is clearly worse", finding.describe(&stable));
                turn.note(attempt, "CanaryDoubtful", "waits for a decision".into(), Some(cause));
            }
            Verdict::Stop(_) => {}
            _ if attempt.phase != Phase::Judging => {}
            Verdict::Watch(Some(Finding::TooFew { .. }))
            | Verdict::GiveUp(Finding::TooFew { .. })
                if needs_no_count && has_watched =>
            {
                self.finish_steps(attempt, settings, figures, turn);
            }
            Verdict::Watch(finding) => {
                if let Some(warning) = judging.thin_traffic(now.elapsed) {
                    turn.note(
                        attempt,
                        "CanaryDoubtful",
                        "has too little traffic".into(),
                        Some(warning),
                    );
                }
                return finding.map(|finding| finding.describe(&stable));
            }
            Verdict::GiveUp(Finding::TooFew { .. })
                if settings.promotes_when_idle && !attempt.has_failed_requests =>
            {
                self.finish_steps(attempt, settings, "it was idle until its deadline".into(), turn);
            }
            Verdict::GiveUp(finding) => {
                let deadline = terms(settings).deadline;
                fail(
                    attempt,
                    format!("no verdict within {deadline:?}; {}", finding.describe(&stable)),
                    turn,
                );
            }
            Verdict::Pass if is_last => self.finish_steps(attempt, settings, figures, turn),
            Verdict::Pass => {
                turn.note(
                    attempt,
                    "CanaryStep",
                    format!("step {} passed", attempt.step + 1),
                    Some(figures),
                );
                attempt.step += 1;
                judging.trial.begin_step(attempt.step, now.elapsed);
                announce_step(attempt, turn);
            }
        }
        None
    }

    fn finish_steps(
        &mut self,
        attempt: &mut Attempt,
        settings: &CanarySettings,
        cause: String,
        turn: &mut Turn,
    ) {
        if !settings.is_manual {
            return self.promote(attempt, "passed, and rolls out", Some(cause), turn);
        }
        attempt.phase = Phase::Awaiting;
        let Key { namespace, name } = &turn.rollout.deployment.key;
        let cause =
            format!("{cause}. To go on: lodesman release promote deploy/{name} -n {namespace}");
        turn.note(attempt, "CanaryAwaitingPromotion", "waits for a promotion".into(), Some(cause));
    }

    fn promote(
        &mut self,
        attempt: &mut Attempt,
        what: &str,
        cause: Option<String>,
        turn: &mut Turn,
    ) {
        turn.conclude(attempt, Phase::Passed);
        turn.note(attempt, "CanaryPassed", what.into(), cause);
        self.state.pass(&attempt.revision);
    }

    /// Sets the share. It is renewed only while some replica's figures can be read, so that it lapses
    /// when nobody can judge it. Without a share the pods are still named, as a last resort.
    fn publish(
        &mut self,
        attempt: &mut Attempt,
        pods: Vec<Name>,
        waiting: Option<String>,
        turn: &Turn,
    ) {
        let (phase, now) = (attempt.phase, turn.now.time);
        let settings = turn.settings.as_ref().filter(|_| phase.has_share());
        attempt.rules = settings.map_or(0, |settings| settings.rules);
        attempt.share = match phase {
            Phase::Promoting => Percent::ALL,
            _ if phase.has_share() => capped_share(attempt),
            _ => Percent::NONE,
        };
        let age = self.state.renewed.map(|renewed| now.duration_since(renewed).unsigned_abs());
        let is_due = phase.is_active() && age.is_none_or(|age| age >= RENEWAL);
        // The text has counts in it, and storing each new one would cost a write for every look.
        if is_due || waiting.is_none() || !phase.is_active() {
            attempt.waiting = waiting.filter(|_| phase.is_active());
        }
        if is_due {
            self.state.renewed = Some(now);
        }
        let mut until = self.share.as_ref().and_then(|share| share.until);
        if (is_due || until.is_none())
            && (phase == Phase::Promoting || Judging::can_see(&turn.rollout))
        {
            until = now.checked_add(Share::LIFETIME).ok();
        }
        self.share = (!pods.is_empty()).then(|| Share {
            version: Share::VERSION,
            namespace: self.state.namespace.clone(),
            deployment: self.state.deployment.clone(),
            revision: attempt.revision.clone(),
            stable: attempt.stable.clone(),
            pods,
            percent: attempt.share,
            testers: settings.map(|settings| settings.testers.clone()).unwrap_or_default(),
            is_promoted: phase == Phase::Promoting,
            stamp: phase.has_share().then(|| Judging::stamp(attempt)),
            until: until.filter(|_| phase.has_share()),
        });
    }
}

fn capped_share(attempt: &Attempt) -> Percent {
    let wanted = attempt.steps.get(attempt.step).copied().unwrap_or_default();
    wanted.min(Share::cap(attempt.ready_pods.new, attempt.ready_pods.stable))
}

fn announce_step(attempt: &mut Attempt, turn: &mut Turn) {
    let (share, Pair { new, stable }) = (capped_share(attempt), attempt.ready_pods.clone());
    let wanted = attempt.steps.get(attempt.step).filter(|wanted| **wanted > share);
    let cause = wanted.map(|wanted| {
        format!(
            "{wanted} is capped, as only {new} of {} ready pods are new; raise maxSurge",
            new + stable
        )
    });
    let what = format!("step {} of {} at {share}", attempt.step + 1, attempt.steps.len());
    turn.note(attempt, "CanaryStep", what, cause);
}

fn fail(attempt: &mut Attempt, mut evidence: String, turn: &mut Turn) {
    let what = match attempt.phase.has_share() {
        true => format!("failed in step {} at {}", attempt.step + 1, attempt.share),
        false => "failed".into(),
    };
    let Key { namespace, name } = &turn.rollout.deployment.key;
    // A plain undo would return to the revision before, which may have failed too.
    let number = attempt.stable_number;
    let undo =
        format!("kubectl rollout undo deployment/{name} -n {namespace} --to-revision={number}");
    // Long evidence is cut here, so that the command after it stays whole.
    let ending = format!(". To go back: {undo}");
    evidence.truncate(evidence.floor_char_boundary(CAUSE_LIMIT.saturating_sub(ending.len())));
    turn.conclude(attempt, Phase::Failed);
    turn.note(attempt, "CanaryFailed", what, Some(evidence + &ending));
}
