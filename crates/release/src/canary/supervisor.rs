//! Takes one Deployment through its releases, one look at a time.
//!
//! This file decides which revision is on trial. `attempt` moves that release through its phases,
//! and `judging` feeds its trial. Nothing here does I/O or reads a clock.

mod attempt;
mod judging;

use std::time::Duration;

use lodesman_compile::{CanarySettings, Share, read_canary};
use lodesman_objects::{Report, Severity};

use self::judging::Judging;
use super::{
    exemption::{Exemption, stable_beside},
    rollout::{Gate, Revision, Rollout, is_routed},
    state::{Attempt, CanaryState, Phase, fingerprint},
};
use crate::{Moment, record::Mark};

const MARK_LIMIT: usize = 64;
const CAUSE_LIMIT: usize = 700;

/// Call [`step`](Self::step) after each change, and every [`pause`](Self::pause). Then store `state`
/// and `share`, and only after that carry out the effects.
pub struct Supervisor {
    pub state: CanaryState,
    /// What the proxies are to do with the held pods.
    pub share: Option<Share>,
    /// A new leader has none of the evidence, and so judges the step that was reached afresh.
    judging: Option<Judging>,
    /// When the wait for the new pods began, and when the first was ready.
    starting: Option<(Duration, Option<Duration>)>,
    pause: Duration,
}

#[derive(Debug, Default)]
pub struct Effects {
    pub notices: Vec<Notice>,
    /// The pods whose gates are to be opened.
    pub gates: Vec<String>,
    /// How releases have ended, for the metrics.
    pub outcomes: Vec<Phase>,
}

/// An Event on the Deployment.
#[derive(Debug)]
pub struct Notice {
    pub reason: &'static str,
    pub message: String,
}

/// One call of [`Supervisor::step`].
struct Turn<'a> {
    rollout: Rollout<'a>,
    /// `None` if an annotation has an error.
    settings: Option<CanarySettings>,
    now: Moment,
    effects: Effects,
}

impl Supervisor {
    pub fn new(state: CanaryState) -> Self {
        Self { state, share: None, judging: None, starting: None, pause: Duration::from_secs(1) }
    }

    /// The time until the next look, or `None` if only a change calls for one.
    pub fn pause(&self) -> Option<Duration> {
        self.state.current.as_ref().filter(|it| it.phase.is_active()).map(|_| self.pause)
    }

    pub fn step(&mut self, rollout: &Rollout, now: Moment) -> Effects {
        let Some(current) = rollout.current() else { return Effects::default() };
        let mut turn = Turn { rollout: *rollout, settings: None, now, effects: Effects::default() };
        self.read_settings(&mut turn);
        let routed = is_routed(rollout.services, rollout.readings);
        self.state.is_routed = routed.unwrap_or(self.state.is_routed);
        if self.state.passed.is_empty() {
            self.adopt(rollout, |_| true);
        }
        if let Some(attempt) = self.state.current.take_if(|it| it.revision != current.hash) {
            self.withdraw(attempt, current, &mut turn);
        }
        if self.state.current.is_none() {
            self.begin(current, routed, &mut turn);
        }
        match self.state.current.take() {
            Some(attempt) => self.advance(Attempt { number: current.number, ..attempt }, &mut turn),
            None => self.share = None,
        }

        let shut = rollout.pods.iter().filter(|pod| pod.gate == Gate::Shut);
        let due = shut.filter(|pod| self.state.has_passed(&pod.revision));
        turn.effects.gates = due.map(|pod| pod.pod.name.clone()).collect();
        let is_settled = self.state.current.is_none()
            && (current.desired == 0 || self.state.has_passed(&current.hash));
        self.state.settled =
            if is_settled { fingerprint(rollout.deployment) } else { String::new() };
        self.state.seen = current.number;
        turn.effects
    }

    fn read_settings(&mut self, turn: &mut Turn) {
        let diagnostics;
        (turn.settings, diagnostics) = read_canary(turn.rollout.deployment, turn.rollout.services);
        let known = std::mem::take(&mut self.state.findings);
        for diagnostic in diagnostics {
            let is_error = diagnostic.severity == Severity::Error;
            let message = shortened(Report::from(diagnostic).to_string());
            if !known.contains(&message) {
                let reason = if is_error { "CanaryInvalid" } else { "CanaryAdvice" };
                turn.effects.notices.push(Notice { reason, message: message.clone() });
            }
            self.state.findings.push(message);
        }
        if let Some(settings) = &turn.settings {
            self.pause = (settings.interval / 4)
                .clamp(Duration::from_millis(100), Duration::from_millis(500));
        }
    }

    /// Counts the revisions that already serve as passed.
    fn adopt(&mut self, rollout: &Rollout, is_eligible: impl Fn(&Revision) -> bool) {
        let mut serving: Vec<_> = rollout.revisions.iter().filter(|it| it.ready > 0).collect();
        serving.retain(|it| is_eligible(it) && !self.state.has_passed(&it.hash));
        serving.sort_by_key(|revision| revision.number);
        serving.into_iter().for_each(|revision| self.state.pass(&revision.hash));
    }

    fn withdraw(&mut self, mut attempt: Attempt, current: &Revision, turn: &mut Turn) {
        let what = match self.state.has_passed(&current.hash) {
            true => format!("reverted to {}", self.state.name_of(&current.hash)),
            false => format!("replaced by {}", self.state.name_of(&current.hash)),
        };
        match attempt.phase {
            Phase::Promoting => attempt.phase = Phase::Passed,
            Phase::Failed => turn.note(&mut attempt, "CanaryWithdrawn", what, None),
            _ => {
                turn.conclude(&mut attempt, Phase::Withdrawn);
                turn.note(&mut attempt, "CanaryWithdrawn", what, None);
            }
        }
        self.state.archive(attempt);
    }

    /// Starts a release of the current revision, unless that is exempt.
    fn begin(&mut self, current: &Revision, routed: Option<bool>, turn: &mut Turn) {
        let (rollout, hash) = (turn.rollout, &current.hash);
        let stable = stable_beside(hash, &self.state, rollout.revisions);
        let mut attempt = Attempt {
            revision: hash.clone(),
            number: current.number,
            images: current.images.clone(),
            stable: stable.map(|stable| stable.hash.clone()).unwrap_or_default(),
            stable_number: stable.map_or(0, |stable| stable.number),
            ..Attempt::default()
        };
        let (known, is_held) =
            ((rollout.deployment, &self.state), rollout.has_gate(hash, Gate::Shut));
        let (reason, cause) = match Exemption::of(hash, known, rollout.revisions, routed) {
            None => {
                // A revision may have taken over, or been promoted, while no controller ran. A few
                // pods that the webhook missed do not make it stable.
                self.adopt(&rollout, |it| {
                    (it.hash == attempt.stable || rollout.has_gate(&it.hash, Gate::Open))
                        && it.hash != *hash
                        && !rollout.has_gate(&it.hash, Gate::Shut)
                });
                (self.judging, self.starting) = (None, None);
                let what = format!("held, with {}", attempt.images.join(", "));
                turn.note(&mut attempt, "CanaryStarted", what, None);
                return self.state.current = Some(attempt);
            }
            Some(Exemption::Passed) => return self.state.pass(hash),
            // A revision that has never served must not become the stable one.
            Some(Exemption::NothingToProtect) if current.ready == 0 && !is_held => return,
            // This is a first deployment, or a promotion that was made while no controller ran.
            _ if self.state.passed.is_empty() || rollout.has_gate(hash, Gate::Open) => {
                return self.state.pass(hash);
            }
            Some(Exemption::Recreate) => (
                "CanarySkipped",
                "the strategy is Recreate, which keeps no old pod to compare with",
            ),
            _ if routed == Some(false) => {
                ("CanarySkipped", "no route of Lodesman leads to its pods")
            }
            Some(_) => (
                "CanaryUnjudged",
                "its pods were created while no replica of the webhook answered, or while no old pod was left",
            ),
        };
        turn.conclude(&mut attempt, Phase::Skipped);
        turn.note(&mut attempt, reason, "rolls out unjudged".into(), Some(cause.into()));
        self.state.pass(hash);
        self.state.archive(attempt);
    }
}

impl Notice {
    pub fn is_warning(&self) -> bool {
        ["CanaryFailed", "CanaryInvalid", "CanaryUnjudged", "CanaryDoubtful"].contains(&self.reason)
    }
}

impl Turn<'_> {
    /// Adds a mark to the release's history, and an Event that says the same.
    fn note(
        &mut self,
        attempt: &mut Attempt,
        reason: &'static str,
        what: String,
        cause: Option<String>,
    ) {
        let (what, cause) = (shortened(what), cause.map(shortened));
        let because = cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        let name = &self.rollout.deployment.key.name;
        let message = format!("{name}-{}: {what}{because}", attempt.revision);
        self.effects.notices.push(Notice { reason, message });
        attempt.marks.push(Mark { at: self.now.time, what, cause });
        attempt.marks.drain(..attempt.marks.len().saturating_sub(MARK_LIMIT));
    }

    fn conclude(&mut self, attempt: &mut Attempt, outcome: Phase) {
        attempt.phase = outcome;
        self.effects.outcomes.push(outcome);
    }
}

fn shortened(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(CAUSE_LIMIT));
    text
}
