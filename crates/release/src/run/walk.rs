//! Carries a run out: writes each step, feeds the trial, and does what the trial says.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    Ending, Progress, Run,
    opening::{self, Opening},
    scope::Scope,
    watcher::Watcher,
};
use crate::{
    Action, Operator, Order, Percent, Plan, Reading, Site, Survey, Trial, Unconfirmed, WriteError,
};

/// A change is tried for this long, to outlast a restart of the API server.
const WRITE_PATIENCE: Duration = Duration::from_mins(2);
/// An Ingress that was applied just before the run may not have reached the replicas yet.
const REPLICA_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Walk<'a, S> {
    run: &'a Run<'a, S>,
    show: &'a mut dyn FnMut(Progress),
    opening: Opening,
    /// The routes as they were last written, and as a write of unknown outcome would leave them.
    ours: Vec<Scope>,
    /// The new version has a share from this run or an earlier one, or may have.
    is_live: bool,
}

/// Why the steps ended early.
enum Halt {
    RollBack(String),
    /// The version should go, but the stable one is worse.
    Hold(String),
    Failure(String),
}

impl From<String> for Halt {
    fn from(cause: String) -> Self {
        Self::Failure(cause)
    }
}

impl<'a, S: Site> Walk<'a, S> {
    pub fn new(run: &'a Run<'a, S>, opening: Opening, show: &'a mut dyn FnMut(Progress)) -> Self {
        let is_live = opening.resumed.is_some() || opening.outdated.is_some();
        Self { run, show, ours: vec![opening.scope.clone()], opening, is_live }
    }

    pub async fn finish(mut self) -> Ending {
        let service = &self.run.service;
        // A write that the signal cuts short is in `ours` already, and the rollback overwrites it.
        let walked = self.run.interrupt.run_until_cancelled(self.walk_steps()).await;
        let ended = match walked {
            Some(Ok(())) => self.conclude().await,
            Some(Err(Halt::RollBack(evidence))) => self.roll_back(evidence).await,
            Some(Err(Halt::Hold(evidence))) => self.hold(&evidence).await,
            Some(Err(Halt::Failure(cause))) => Err(cause),
            None if self.is_live => {
                self.roll_back(format!("the run of {service} was interrupted")).await
            }
            None => Err("the run was interrupted before it moved any traffic".into()),
        };
        ended.unwrap_or_else(|cause| match self.is_live {
            true => Ending::Stopped(cause),
            false => Ending::Refused(cause),
        })
    }

    async fn walk_steps(&mut self) -> Result<(), Halt> {
        let Run { service, terms, operator, .. } = self.run;
        if let Some(note) = self.opening.outdated.take() {
            (self.show)(Progress::Note(&note));
            self.take_share_back().await?;
        }
        self.wait_for_rollout().await?;
        let readings = self.wait_for_replicas().await?;
        let Opening { scope, survey, resumed, .. } = &self.opening;
        let (mut watcher, started) =
            (Watcher::new(self.run, scope, survey, &readings), Instant::now());
        let routes: Vec<_> = scope.0.iter().map(|route| route.name.clone()).collect();
        let (mut trial, first) =
            (Trial::new(terms.clone(), &routes, Duration::ZERO), resumed.unwrap_or(0));
        if terms.steps.get(first) == Some(&Percent::ALL) {
            trial.recall(watcher.stable_totals(&readings));
        }
        resumed.inspect(|&step| (self.show)(Progress::Resumed { step }));
        let mut has_warned = false;
        for (step, &share) in terms.steps.iter().enumerate().skip(first) {
            // Once traffic flows, lost endpoints call for a rollback, not for a refusal.
            let order = Order::Step(service.clone(), share);
            let plan = match self.write(&order, None, operator.is_forced).await {
                Err(_) if self.is_live && self.lacks_endpoints().await => {
                    return Err(Halt::RollBack(format!("{service} has no ready endpoint")));
                }
                written => written?,
            };
            watcher.expect(&plan.revision);
            trial.begin_step(step, started.elapsed());
            self.watch((step, share), &mut trial, &mut watcher, started, &mut has_warned).await?;
        }
        Ok(())
    }

    /// Returns when the step has passed.
    async fn watch(
        &mut self,
        (step, share): (usize, Percent),
        trial: &mut Trial,
        watcher: &mut Watcher<'_, S>,
        started: Instant,
        has_warned: &mut bool,
    ) -> Result<(), Halt> {
        let Run { service, terms, operator, .. } = self.run;
        let stable = &self.opening.scope.stable_name();
        loop {
            let readings = operator.site.readings(Some((operator.ingress, service))).await;
            let now = started.elapsed();
            let survey = operator.survey().await;
            if let Ok(survey) = &survey {
                self.check_is_ours(survey)?;
            }
            let action = trial.observe(&watcher.observe(&readings, &survey, now), now);
            if let Some(warning) = trial.thin_traffic(now).filter(|_| !*has_warned) {
                *has_warned = true;
                (self.show)(Progress::Warning(&warning));
            }
            let tallies = &trial.tallies();
            let (halt, finding, preface): (fn(_) -> _, _, _) = match action {
                Action::Watch(finding) => {
                    let (watched, finding) = (trial.watched(now), finding.as_ref());
                    (self.show)(Progress::Watching { step, watched, tallies, finding, stable });
                    sleep(self.run.pause()).await;
                    continue;
                }
                Action::Pass => {
                    (self.show)(Progress::Passed { step, tallies, stable });
                    return Ok(());
                }
                Action::RollBack(finding) => (Halt::RollBack, finding, String::new()),
                Action::Stop(finding) => (Halt::Hold, finding, String::new()),
                Action::GiveUp(finding) => {
                    (Halt::RollBack, finding, format!("no verdict within {:?}; ", terms.deadline))
                }
            };
            let evidence = format!("{service} at {share}: {preface}{}", finding.describe(stable));
            (self.show)(Progress::Failed { step, tallies, evidence: &evidence });
            return Err(halt(evidence));
        }
    }

    /// An untried build must not keep the share that an earlier build had earned.
    async fn take_share_back(&mut self) -> Result<(), String> {
        let order = Order::Shift(vec![(self.run.service.clone(), Percent::NONE)]);
        self.write(&order, None, self.run.operator.is_forced).await?;
        self.is_live = false;
        Ok(())
    }

    /// Until the pods are of one build, the answers may come from an older one.
    async fn wait_for_rollout(&mut self) -> Result<(), String> {
        let (started, deadline, mut told) = (Instant::now(), self.run.terms.deadline, None);
        while let Some(state) = opening::rollout(self.run, &self.opening.survey)? {
            if started.elapsed() >= deadline {
                return Err(format!("{state}. That has not changed within {deadline:?}"));
            }
            if told.as_ref() != Some(&state) {
                let left = deadline.saturating_sub(started.elapsed()).as_secs_f64().ceil();
                (self.show)(Progress::Note(&format!("waiting for up to {left}s for {state}")));
                told = Some(state);
            }
            sleep(self.run.pause()).await;
            if let Ok(survey) = self.run.operator.survey().await {
                self.check_is_ours(&survey)?;
                self.opening.survey = survey;
            }
        }
        Ok(())
    }

    async fn wait_for_replicas(&self) -> Result<Vec<Reading>, String> {
        let (started, patience) =
            (Instant::now(), REPLICA_PATIENCE.min(self.run.operator.patience));
        loop {
            match opening::ask_replicas(self.run).await {
                Err(_) if started.elapsed() < patience => sleep(self.run.pause()).await,
                Err(cause) => {
                    return Err(format!(
                        "no traffic was moved, as it could not be judged: {cause}"
                    ));
                }
                readings => return readings,
            }
        }
    }

    async fn conclude(&mut self) -> Result<Ending, String> {
        let Run { service, operator, promotes, .. } = self.run;
        if !promotes {
            self.write(&Order::Pass(service.clone()), None, true).await?;
            return Ok(Ending::Passed);
        }
        let plan = self.write(&Order::Promote(service.clone()), None, operator.is_forced).await?;
        self.confirm(&plan).await.map(|()| Ending::Promoted)
    }

    async fn roll_back(&mut self, evidence: String) -> Result<Ending, String> {
        let Run { service, operator, .. } = self.run;
        let order = Order::Withdraw(service.clone());
        let written = self.write(&order, Some(&evidence), operator.is_forced).await;
        self.confirm(&written.map_err(|cause| format!("cannot roll back: {cause}"))?).await?;
        Ok(Ending::RolledBack(evidence))
    }

    async fn hold(&mut self, evidence: &str) -> Result<Ending, String> {
        let (service, stable) = (&self.run.service, self.opening.scope.stable_name());
        let cause = format!(
            "{evidence}. But {stable} is clearly worse, so the run stops and the shares stay as they are"
        );
        if let Err(failure) = self.write(&Order::Hold(service.clone()), Some(&cause), true).await {
            (self.show)(Progress::Warning(&format!("the stop is not recorded: {failure}")));
        }
        Ok(Ending::Stopped(cause))
    }

    /// A replica that cannot be asked gets the change like any other, so it is only a warning.
    async fn confirm(&mut self, plan: &Plan) -> Result<(), String> {
        match self.run.operator.confirm(plan).await {
            Ok(_) => Ok(()),
            Err(Unconfirmed { cause, is_known_to_lag: true }) => Err(cause),
            Err(Unconfirmed { cause, .. }) => {
                (self.show)(Progress::Warning(&cause));
                Ok(())
            }
        }
    }

    async fn write(
        &mut self,
        order: &Order,
        cause: Option<&str>,
        is_forced: bool,
    ) -> Result<Plan, String> {
        let (operator, started) = (Operator { is_forced, ..self.run.operator }, Instant::now());
        loop {
            let failure = match operator.survey().await {
                Err(failure) => failure,
                Ok(survey) => {
                    self.check_is_ours(&survey)?;
                    let mut plan = operator.plan_for(&survey, order, cause)?;
                    let (prefix, was_live) = (operator.site.prefix(), self.is_live);
                    let scope = Scope::read(&plan.result, &survey, prefix, &self.run.service)?;
                    self.ours.push(scope.clone());
                    self.is_live = true;
                    match operator.site.write(survey.ingress(operator.ingress)?, &plan).await {
                        Ok(warning) => {
                            self.ours = vec![scope];
                            plan.warnings.extend(warning);
                            operator.name_what_is_left_behind(&mut plan).await;
                            (self.show)(Progress::Written(&plan));
                            return Ok(plan);
                        }
                        Err(WriteError::Failed(cause)) => cause,
                        Err(WriteError::Conflict) => {
                            self.is_live = was_live;
                            "the Ingress keeps changing".into()
                        }
                        Err(WriteError::Refused(cause)) => {
                            self.is_live = was_live;
                            return Err(cause);
                        }
                    }
                }
            };
            if started.elapsed() >= WRITE_PATIENCE {
                return Err(failure);
            }
            sleep(self.run.pause()).await;
        }
    }

    fn check_is_ours(&mut self, survey: &Survey) -> Result<(), String> {
        let Run { operator, service, .. } = self.run;
        let ingress =
            &survey.ingress(operator.ingress).inspect_err(|_| self.is_live = false)?.ingress;
        let what = match Scope::read(ingress, survey, operator.site.prefix(), service) {
            Ok(scope) if self.ours.contains(&scope) => return Ok(()),
            Ok(scope) => {
                self.is_live &= scope.leads_to(service);
                format!("the routes, weights or rules of {service}")
            }
            Err(cause) => cause,
        };
        Err(format!(
            "someone else has edited the Ingress {} ({what}), so the run stops and leaves it as it is",
            ingress.key
        ))
    }

    async fn lacks_endpoints(&self) -> bool {
        let Run { operator, service, .. } = self.run;
        let survey = operator.survey().await;
        survey.is_ok_and(|survey| {
            !survey.has_endpoints(operator.ingress, service, operator.site.prefix())
        })
    }
}
