//! The whole state of a run as a value, with a pure step from one observation to the next action.
//!
//! A run waits until the new pods are rolled out and every replica answers. For each step it then
//! writes the share, and watches until its [`Trial`] gives a verdict. It ends with a promotion or a
//! rollback. Nothing here does I/O or reads a clock, so a command, a controller and a test can all
//! drive the same code.

mod watching;
mod writing;

use std::time::Duration;

use self::writing::{Change, Write};
use super::{
    Ending, Progress, RunSettings,
    opening::{self, Opening},
    scope::Scope,
    watcher::Watcher,
};
use crate::{Moment, Plan, Reading, Stored, Survey, Trial, Unconfirmed, WriteError};

/// An Ingress that was applied just before the run may not have reached the replicas yet.
const REPLICA_PATIENCE: Duration = Duration::from_secs(5);

/// Call [`begin`](Self::begin), then carry out each [`Action`] and pass its result to
/// [`step`](Self::step), until the action is [`Action::End`].
#[derive(Clone)]
pub struct RunState {
    settings: RunSettings,
    opening: Opening,
    phase: Phase,
    /// The last survey that could be read.
    survey: Survey,
    /// The routes as this run last wrote them, and as each write of unknown outcome would leave
    /// them. Routes in any other state were edited by someone else.
    expected: Vec<Scope>,
    /// The new version has a share from this run or an earlier one, or may have.
    is_live: bool,
    /// `None` until the replicas have been read for the first time.
    judging: Option<(Trial, Watcher)>,
    has_warned_of_thin_traffic: bool,
}

/// What the driver must do next.
#[derive(Debug)]
pub enum Action {
    /// Wait, then read the Ingress and its Services. Answer with [`Observation::Surveyed`].
    Survey {
        after: Duration,
    },
    /// Wait, then ask the replicas and read the Ingress. Answer with [`Observation::Measured`].
    Measure {
        after: Duration,
    },
    /// Write the plan unless the Ingress has changed. Answer with [`Observation::Written`].
    Write {
        over: Stored,
        plan: Box<Plan>,
    },
    /// Wait until every replica follows the plan. Answer with [`Observation::Confirmed`].
    Confirm(Box<Plan>),
    End(Ending),
}

/// What came of the last [`Action`].
#[derive(Debug)]
pub enum Observation {
    Surveyed(Result<Survey, String>),
    Measured {
        readings: Result<Vec<Reading>, String>,
        survey: Result<Survey, String>,
    },
    Written(Result<(), WriteError>),
    Confirmed(Result<(), Unconfirmed>),
    /// The user has stopped the run, and the last action was abandoned. It may be given only while
    /// [`RunState::is_interruptible`].
    Interrupted,
}

#[derive(Clone)]
enum Phase {
    /// The Service's pods are not all of one build yet. `told` is what the user last heard of that.
    AwaitingRollout {
        since: Duration,
        told: Option<String>,
    },
    AwaitingReplicas {
        since: Duration,
    },
    /// A change is due, and needs a fresh survey to be planned from.
    Planning(Write),
    /// The change has been sent, and would leave the routes as in `scope`.
    Sending {
        write: Write,
        plan: Box<Plan>,
        scope: Scope,
        was_live: bool,
    },
    Watching {
        step: usize,
    },
    /// The last change is written, and the run ends so once the replicas follow it.
    Confirming(Ending),
}

type Show<'a> = &'a mut dyn FnMut(Progress);

impl RunState {
    /// Takes the Ingress up as `survey` shows it. An error is a run that ends before it begins.
    pub fn begin(
        settings: RunSettings,
        survey: Survey,
        now: Moment,
        show: Show,
    ) -> Result<(Self, Action), Ending> {
        let opening = Opening::read(&settings, &survey).map_err(Ending::Refused)?;
        let opening = opening.ok_or(Ending::AlreadyPromoted)?;
        let mut state = Self {
            settings,
            phase: Phase::AwaitingRollout { since: now.elapsed, told: None },
            survey,
            expected: vec![opening.scope.clone()],
            is_live: opening.resumed.is_some() || opening.outdated.is_some(),
            opening,
            judging: None,
            has_warned_of_thin_traffic: false,
        };
        let action = match &state.opening.outdated {
            Some(note) => {
                show(Progress::Note(note));
                state.write(Change::Reset, now)
            }
            None => state.await_rollout(now.elapsed, None, now, show),
        };
        Ok((state, action))
    }

    /// Takes what came of the last action, and gives the next.
    pub fn step(&mut self, observation: Observation, now: Moment, show: Show) -> Action {
        match (self.phase.clone(), observation) {
            (_, Observation::Interrupted) if self.is_live => {
                let evidence = format!("the run of {} was interrupted", self.settings.service);
                self.write(Change::RollBack(evidence), now)
            }
            (_, Observation::Interrupted) => {
                self.fail("the run was interrupted before it moved any traffic".into())
            }
            (Phase::AwaitingRollout { since, told }, Observation::Surveyed(survey)) => {
                match survey.map(|survey| self.accept(survey)) {
                    Ok(Err(edit)) => self.fail(edit),
                    _ => self.await_rollout(since, told, now, show),
                }
            }
            (Phase::AwaitingReplicas { since }, Observation::Measured { readings, .. }) => {
                self.await_replicas(since, readings, now, show)
            }
            (Phase::Planning(write), Observation::Surveyed(survey)) => {
                self.plan(write, survey, now, show)
            }
            (Phase::Sending { write, plan, scope, was_live }, Observation::Written(outcome)) => {
                match outcome {
                    Ok(()) => {
                        self.expected = vec![scope];
                        self.after_write(write.change, plan, now, show)
                    }
                    Err(error) => self.after_failed_write(write, error, was_live, now, show),
                }
            }
            (Phase::Watching { step }, Observation::Measured { readings, survey }) => {
                self.watch(step, &readings, survey, now, show)
            }
            (Phase::Confirming(ending), Observation::Confirmed(outcome)) => match outcome {
                Ok(()) => Action::End(ending),
                Err(Unconfirmed { cause, is_known_to_lag: true }) => self.fail(cause),
                // A replica that cannot be asked still gets the change, like any other.
                Err(Unconfirmed { cause, .. }) => {
                    show(Progress::Warning(&cause));
                    Action::End(ending)
                }
            },
            _ => self.fail("the run was given an observation that it had not asked for".into()),
        }
    }

    /// Once the last change is decided, it is carried out even if the user stops the run.
    pub fn is_interruptible(&self) -> bool {
        match &self.phase {
            Phase::Planning(write) | Phase::Sending { write, .. } => {
                matches!(write.change, Change::Reset | Change::Step(_))
            }
            Phase::Confirming(_) => false,
            _ => true,
        }
    }

    /// Until all pods are of one build, some answers may come from an older build.
    fn await_rollout(
        &mut self,
        since: Duration,
        told: Option<String>,
        now: Moment,
        show: Show,
    ) -> Action {
        let rollout = match opening::unfinished_rollout(&self.settings, &self.survey) {
            Ok(Some(rollout)) => rollout,
            Ok(None) => {
                self.phase = Phase::AwaitingReplicas { since: now.elapsed };
                return Action::Measure { after: Duration::ZERO };
            }
            Err(cause) => return self.fail(cause),
        };
        let deadline = self.settings.terms.deadline;
        let left = deadline.saturating_sub(now.elapsed.saturating_sub(since));
        if left.is_zero() {
            return self.fail(format!("{rollout}. That has not changed within {deadline:?}"));
        }
        if told.as_ref() != Some(&rollout) {
            let left = left.as_secs_f64().ceil();
            show(Progress::Note(&format!("waiting for up to {left}s for {rollout}")));
        }
        self.phase = Phase::AwaitingRollout { since, told: Some(rollout) };
        Action::Survey { after: self.settings.pause() }
    }

    fn await_replicas(
        &mut self,
        since: Duration,
        readings: Result<Vec<Reading>, String>,
        now: Moment,
        show: Show,
    ) -> Action {
        let patience = REPLICA_PATIENCE.min(self.settings.patience);
        match opening::check_replicas(&self.settings, readings) {
            Ok(readings) => self.begin_trial(&readings, now, show),
            Err(_) if now.elapsed < since + patience => {
                Action::Measure { after: self.settings.pause() }
            }
            Err(cause) => {
                self.fail(format!("no traffic was moved, as it could not be judged: {cause}"))
            }
        }
    }

    /// Takes a new survey. It is an error if someone else has edited the run's routes.
    fn accept(&mut self, survey: Survey) -> Result<(), String> {
        self.survey = survey;
        let RunSettings { ingress, service, prefix, .. } = &self.settings;
        let stored = self.survey.find(ingress).inspect_err(|_| self.is_live = false)?;
        let what = match Scope::read(&stored.document, &self.survey, prefix, service) {
            Ok(scope) if self.expected.contains(&scope) => return Ok(()),
            Ok(scope) => {
                self.is_live &= scope.leads_to(service);
                format!("the routes, weights or rules of {service}")
            }
            Err(cause) => cause,
        };
        Err(format!(
            "someone else has edited the {} ({what}), so the run stops and leaves it as it is",
            stored.document
        ))
    }

    fn fail(&self, cause: String) -> Action {
        Action::End(if self.is_live { Ending::Stopped(cause) } else { Ending::Refused(cause) })
    }
}
