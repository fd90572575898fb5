//! `release run`: raises a version's share step by step, then promotes it or rolls it back.
//!
//! Every decision is made by a [`RunState`], which is a plain value and does no I/O. [`Run`] is
//! its driver: it carries out each [`Action`] on a [`Site`], and reports back what it saw.

mod opening;
mod progress;
mod scope;
mod settings;
mod state;
mod watcher;

use jiff::Timestamp;
use lodesman_objects::Name;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::opening::Opening;
pub use self::{
    progress::{Ending, Progress},
    settings::RunSettings,
    state::{Action, Observation, RunState},
};
use crate::{Moment, Operator, Order, Plan, Site, Survey, Terms};

/// A run that this process drives from beginning to end.
pub struct Run<'a, S> {
    pub operator: Operator<'a, S>,
    /// The Service with the new version.
    pub service: Name,
    pub terms: Terms,
    /// Whether a promotion follows the last step.
    pub promotes: bool,
    /// Cancelling it rolls the version back.
    pub interrupt: CancellationToken,
}

impl<S: Site> Run<'_, S> {
    /// Takes the release through all its steps, and tells `show` of each thing that happens.
    pub async fn walk(&self, show: &mut dyn FnMut(Progress)) -> Ending {
        match self.survey().await {
            Ok(survey) => self.walk_from(survey, show).await,
            Err(cause) => Ending::Refused(cause),
        }
    }

    /// Like [`walk`](Self::walk), from a survey that the caller has examined. If the routes have
    /// changed since, the run stops.
    pub async fn walk_from(&self, survey: Survey, show: &mut dyn FnMut(Progress)) -> Ending {
        let started = Instant::now();
        let begun = RunState::begin(self.settings(), survey, moment(started), show);
        let (mut state, mut action) = match begun {
            Ok(begun) => begun,
            Err(ending) => return ending,
        };
        loop {
            // An ending must get through, even when it is the answer to an interruption.
            let is_interruptible = state.is_interruptible() && !matches!(action, Action::End(_));
            let performing = self.perform(action, started, show);
            let outcome = match is_interruptible {
                true => self.interrupt.run_until_cancelled(performing).await,
                false => Some(performing.await),
            };
            action = match outcome {
                Some(Ok((observation, now))) => state.step(observation, now, show),
                Some(Err(ending)) => return ending,
                None => state.step(Observation::Interrupted, moment(started), show),
            };
        }
    }

    /// The first change that [`walk`](Self::walk) would make, if any, for `--dry-run`. Whatever
    /// would hold the run up is among the plan's warnings.
    pub async fn rehearse(&self) -> Result<Option<Plan>, String> {
        let (settings, survey) = (self.settings(), self.survey().await?);
        let Some(opening) = Opening::read(&settings, &survey)? else { return Ok(None) };
        let Some(&share) = self.terms.steps.get(opening.resumed.unwrap_or(0)) else {
            return Ok(None);
        };
        let mut plan = self.operator.plan(&survey, &Order::Step(self.service.clone(), share))?;
        let rollout = opening::unfinished_rollout(&settings, &survey).unwrap_or_else(Some);
        let readings = self.operator.site.readings(Some(self.identity())).await;
        let obstacles =
            opening::check_replicas(&settings, readings).err().into_iter().chain(rollout);
        plan.warnings
            .extend(obstacles.map(|cause| format!("the run could not begin now: {cause}")));
        Ok(Some(plan))
    }

    /// Returns what was observed and when, or as an error the ending if the run is over.
    async fn perform(
        &self,
        action: Action,
        started: Instant,
        show: &mut dyn FnMut(Progress),
    ) -> Result<(Observation, Moment), Ending> {
        let operator = &self.operator;
        let observation = match action {
            Action::Survey { after } => {
                sleep(after).await;
                Observation::Surveyed(self.survey().await)
            }
            Action::Measure { after } => {
                sleep(after).await;
                let readings = operator.site.readings(Some(self.identity())).await;
                // The figures are as of now, however long the API server takes over the survey.
                let now = moment(started);
                let survey = self.survey().await;
                return Ok((Observation::Measured { readings, survey }, now));
            }
            Action::Write { over, mut plan } => {
                let written = operator.site.write(&over, &plan).await;
                if let Ok(warning) = &written {
                    plan.warnings.extend(warning.clone());
                    operator.warn_of_leftovers(&mut plan).await;
                    show(Progress::Written(&plan));
                }
                Observation::Written(written.map(drop))
            }
            Action::Confirm(plan) => {
                Observation::Confirmed(operator.confirm(&plan).await.map(drop))
            }
            Action::End(ending) => return Err(ending),
        };
        Ok((observation, moment(started)))
    }

    /// Reads the document and its Services, with the new one even if a route does not list it yet.
    pub async fn survey(&self) -> Result<Survey, String> {
        self.operator.survey(std::slice::from_ref(&self.service)).await
    }

    /// How the replicas know this run: by its Ingress and its Service.
    fn identity(&self) -> (&str, &str) {
        (self.operator.ingress, &self.service)
    }

    fn settings(&self) -> RunSettings {
        RunSettings {
            ingress: self.operator.ingress.into(),
            service: self.service.clone(),
            prefix: self.operator.site.prefix().into(),
            terms: self.terms.clone(),
            promotes: self.promotes,
            is_forced: self.operator.is_forced,
            patience: self.operator.patience,
        }
    }
}

fn moment(started: Instant) -> Moment {
    Moment { elapsed: started.elapsed(), time: Timestamp::now(), random: rand::random() }
}
