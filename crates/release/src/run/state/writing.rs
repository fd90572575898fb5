//! The part of a run that changes the Ingress: it plans a change from a fresh survey, has it
//! written, and tries again after a conflict or an outage.

use std::time::Duration;

use super::{Action, Moment, Phase, RunState, Show};
use crate::{
    Document, Ending, Order, Percent, Plan, Planner, Progress, RunSettings, Survey, WriteError,
    run::scope::Scope,
};

/// A change is tried for this long, to outlast a restart of the API server.
const WRITE_PATIENCE: Duration = Duration::from_mins(2);

#[derive(Clone)]
pub(super) enum Change {
    /// Sets the share to 0, since an untried build must not keep the share of an earlier build.
    Reset,
    Step(usize),
    /// Records that the last step has passed, for `--no-promote`.
    Pass,
    Promote,
    /// The text is the evidence.
    RollBack(String),
    /// Records why the run stops with the shares as they are.
    Hold(String),
}

#[derive(Clone)]
pub(super) struct Write {
    pub change: Change,
    /// When it was first tried.
    since: Duration,
}

impl RunState {
    pub(super) fn write(&mut self, change: Change, now: Moment) -> Action {
        self.phase = Phase::Planning(Write { change, since: now.elapsed });
        Action::Survey { after: Duration::ZERO }
    }

    pub(super) fn plan(
        &mut self,
        write: Write,
        survey: Result<Survey, String>,
        now: Moment,
        show: Show,
    ) -> Action {
        match survey {
            Ok(survey) => (self.accept(survey).and_then(|()| self.send(write.clone(), now)))
                .unwrap_or_else(|cause| self.give_up(write.change, cause, now, show)),
            Err(cause) => self.try_again(write, cause, now, show),
        }
    }

    pub(super) fn after_write(
        &mut self,
        change: Change,
        plan: Box<Plan>,
        now: Moment,
        show: Show,
    ) -> Action {
        let ending = match change {
            Change::Reset => {
                self.is_live = false;
                return self.await_rollout(now.elapsed, None, now, show);
            }
            Change::Step(step) => {
                if let Some((trial, watcher)) = &mut self.judging {
                    watcher.expect(&plan.revision);
                    trial.begin_step(step, now.elapsed);
                }
                self.phase = Phase::Watching { step };
                return Action::Measure { after: Duration::ZERO };
            }
            // These two move no traffic, so the replicas have nothing to follow.
            Change::Pass => return Action::End(Ending::Passed),
            Change::Hold(cause) => return Action::End(Ending::Stopped(cause)),
            Change::Promote => Ending::Promoted,
            Change::RollBack(evidence) => Ending::RolledBack(evidence),
        };
        self.phase = Phase::Confirming(ending);
        Action::Confirm(plan)
    }

    pub(super) fn after_failed_write(
        &mut self,
        write: Write,
        error: WriteError,
        was_live: bool,
        now: Moment,
        show: Show,
    ) -> Action {
        match error {
            // The write may have happened, so the new version must be taken to be live.
            WriteError::Failed(cause) => self.try_again(write, cause, now, show),
            WriteError::Conflict => {
                self.is_live = was_live;
                let (kind, _) = Document::identify(&self.settings.ingress);
                self.try_again(write, format!("the {kind} keeps changing"), now, show)
            }
            WriteError::Refused(cause) => {
                self.is_live = was_live;
                self.give_up(write.change, cause, now, show)
            }
        }
    }

    pub(super) fn share_of(&self, step: usize) -> Percent {
        self.settings.terms.steps.get(step).copied().unwrap_or_default()
    }

    fn send(&mut self, write: Write, now: Moment) -> Result<Action, String> {
        let RunSettings { ingress, service, prefix, is_forced, .. } = &self.settings;
        let (order, cause) = match &write.change {
            Change::Reset => (Order::Shift(vec![(service.clone(), Percent::NONE)]), None),
            Change::Step(step) => (Order::Step(service.clone(), self.share_of(*step)), None),
            Change::Pass => (Order::Pass(service.clone()), None),
            Change::Promote => (Order::Promote(service.clone()), None),
            Change::RollBack(evidence) => (Order::Withdraw(service.clone()), Some(&**evidence)),
            Change::Hold(cause) => (Order::Hold(service.clone()), Some(&**cause)),
        };
        let (survey, revision) = (&self.survey, format!("{:016x}", now.random));
        let planner = Planner {
            survey,
            ingress,
            prefix,
            is_forced: *is_forced,
            now: now.time,
            revision,
            cause,
        };
        let plan = Box::new(planner.plan(&order)?);
        let scope = Scope::read(&plan.result, survey, prefix, service)?;
        let over = survey.find(ingress)?.clone();
        // From here on the write may take effect, even if its answer never comes.
        self.expected.push(scope.clone());
        let was_live = std::mem::replace(&mut self.is_live, true);
        self.phase = Phase::Sending { write, plan: plan.clone(), scope, was_live };
        Ok(Action::Write { over, plan })
    }

    fn try_again(&mut self, write: Write, cause: String, now: Moment, show: Show) -> Action {
        if now.elapsed >= write.since + WRITE_PATIENCE {
            return self.give_up(write.change, cause, now, show);
        }
        self.phase = Phase::Planning(write);
        Action::Survey { after: self.settings.pause() }
    }

    fn give_up(&mut self, change: Change, cause: String, now: Moment, show: Show) -> Action {
        let RunSettings { ingress, service, prefix, .. } = &self.settings;
        match change {
            // Once traffic flows, lost endpoints call for a rollback and not just a refusal.
            Change::Step(_)
                if self.is_live && !self.survey.has_endpoints(ingress, service, prefix) =>
            {
                self.write(Change::RollBack(format!("{service} has no ready endpoint")), now)
            }
            Change::RollBack(_) => self.fail(format!("cannot roll back: {cause}")),
            Change::Hold(reason) => {
                show(Progress::Warning(&format!("the stop is not recorded: {cause}")));
                Action::End(Ending::Stopped(reason))
            }
            _ => self.fail(cause),
        }
    }
}
