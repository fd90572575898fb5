//! Walks a version through its steps, and promotes it or rolls it back.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Ingress, Name};
use lodesman_routing::figures::{Subject, Tally};
use tokio::time::{Instant, sleep};

use crate::{
    Finding, Limits, Next, Operator, Order, Pace, Percent, Plan, Site, Survey, Verdict, WriteError,
    judge,
    layout::{self, Group},
    meter::{Meter, sum},
    plan::State,
    replica,
};

/// A change is tried for this long, to outlast a restart of the API server.
const WRITE_PATIENCE: Duration = Duration::from_mins(2);

pub struct Run<'a, S> {
    pub operator: Operator<'a, S>,
    pub service: Name,
    /// Rising.
    pub steps: Vec<Percent>,
    pub limits: Limits,
    pub pace: Pace,
}

/// Steps count from 0.
pub enum Progress<'a> {
    Resumed { step: usize },
    Written(&'a Plan),
    Watching { step: usize, watched: Duration, tally: &'a Tally, verdict: &'a Verdict },
    Passed { step: usize, tally: &'a Tally },
    Failed { step: usize, evidence: &'a str },
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Promoted,
    /// With the evidence.
    RolledBack(String),
    /// The Service had everything before the run began.
    AlreadyPromoted,
}

/// What a run remembers as it goes.
struct Walk<'a, S> {
    run: &'a Run<'a, S>,
    show: &'a mut dyn FnMut(Progress),
    /// The Ingress as it was last written, and as a write of unknown outcome would leave it.
    ours: Vec<Arc<Ingress>>,
    groups: Vec<Group>,
    meter: Meter,
    started: Instant,
    others: Tally,
}

/// Where a run takes the Ingress up.
struct Opening {
    ingress: Arc<Ingress>,
    groups: Vec<Group>,
    /// The step that an earlier run had reached.
    resumed: Option<usize>,
}

impl<S: Site> Run<'_, S> {
    /// An error leaves the weights as they are.
    pub async fn walk(&self, show: &mut dyn FnMut(Progress)) -> Result<Ending, String> {
        let Some(Opening { ingress, groups, resumed }) = self.opening().await? else {
            return Ok(Ending::AlreadyPromoted);
        };
        resumed.inspect(|&step| show(Progress::Resumed { step }));
        let (meter, started, others) = (Meter::default(), Instant::now(), Tally::default());
        Walk { run: self, show, ours: vec![ingress], groups, meter, started, others }
            .from(resumed)
            .await
    }

    /// The first change that [`walk`](Self::walk) would make, if any.
    pub async fn rehearse(&self) -> Result<Option<Plan>, String> {
        let opening = self.opening().await?;
        let Some(&share) = opening.and_then(|it| self.steps.get(it.resumed.unwrap_or(0))) else {
            return Ok(None);
        };
        self.operator.rehearse(&Order::Step(self.service.clone(), share)).await.map(Some)
    }

    /// `None` when the Service has everything already.
    async fn opening(&self) -> Result<Option<Opening>, String> {
        let survey = self.operator.survey().await?;
        let ingress = &survey.ingress(self.operator.ingress)?.ingress;
        let at_ingress = |cause| format!("Ingress {}: {cause}", ingress.key);
        let state =
            State::read(ingress, &survey, self.operator.site.prefix()).map_err(at_ingress)?;
        let groups: Vec<_> =
            state.groups_of(&self.service).map_err(at_ingress)?.into_iter().cloned().collect();
        if groups.iter().all(|group| *state.stable(group, &[&self.service]) == self.service) {
            return match groups.iter().all(|group| state.share(group, &self.service) == 1.0) {
                true => Ok(None),
                false => Err(at_ingress(format!(
                    "{} is the stable Service of the release under way",
                    self.service
                ))),
            };
        }
        let reached = state.record.run.as_ref().filter(|step| step.service == self.service);
        let resumed = reached
            .map(|reached| self.steps.iter().rposition(|step| *step <= reached.share).unwrap_or(0));
        Ok(Some(Opening { ingress: ingress.clone(), groups, resumed }))
    }

    fn pause(&self) -> Duration {
        (self.pace.interval / 10).clamp(Duration::from_millis(100), Duration::from_secs(1))
    }
}

impl<S: Site> Walk<'_, S> {
    async fn from(mut self, resumed: Option<usize>) -> Result<Ending, String> {
        let Run { service, steps, operator, .. } = self.run;
        let mut has_begun = resumed.is_some();
        self.look("").await;
        for (step, share) in steps.iter().enumerate().skip(resumed.unwrap_or(0)) {
            // Once traffic flows, lost endpoints call for a rollback, not for a refusal.
            let is_forced = operator.is_forced || has_begun && self.lacks_endpoints().await;
            let plan = self.write(&Order::Step(service.clone(), *share), None, is_forced).await?;
            has_begun = true;
            if let Some(finding) = self.watch(step, &plan.revision).await? {
                return self.roll_back(step, format!("{service} at {share}: {finding}")).await;
            }
        }
        let plan = self.write(&Order::Promote(service.clone()), None, operator.is_forced).await?;
        operator.confirm(&plan).await.map(|_| Ending::Promoted)
    }

    /// Returns why the step failed, if it did.
    async fn watch(&mut self, step: usize, revision: &str) -> Result<Option<String>, String> {
        let Run { limits, pace, operator, .. } = self.run;
        let (started, mut followed, mut tally) = (Instant::now(), None, Tally::default());
        loop {
            let (growth, blindness) = self.look(revision).await;
            tally.add(&growth);
            let survey = operator.survey().await;
            if let Ok(survey) = &survey {
                self.check_is_ours(survey)?;
            }
            if blindness.is_none() {
                followed.get_or_insert_with(Instant::now);
            }
            let verdict = match (judge(limits, &tally, &self.others), &survey, blindness) {
                (breach @ Verdict::Breach(_), ..) => breach,
                (_, Ok(survey), _) if !self.has_endpoints(survey) => {
                    Verdict::Breach(Finding::NoEndpoints)
                }
                (_, _, Some(cause)) => Verdict::Unsure(Finding::Blind(cause)),
                (_, Err(cause), _) => Verdict::Unsure(Finding::Blind(cause.clone())),
                (verdict, ..) => verdict,
            };
            let watched = followed.map_or(Duration::ZERO, |since: Instant| since.elapsed());
            (self.show)(Progress::Watching { step, watched, tally: &tally, verdict: &verdict });
            match pace.next(&verdict, started.elapsed(), watched) {
                Next::Wait => sleep(self.run.pause()).await,
                Next::Pass => break,
                Next::RollBack(finding) if matches!(verdict, Verdict::Breach(_)) => {
                    return Ok(Some(finding.to_string()));
                }
                Next::RollBack(finding) => {
                    return Ok(Some(format!("no verdict within {:?}; {finding}", pace.deadline)));
                }
            }
        }
        (self.show)(Progress::Passed { step, tally: &tally });
        Ok(None)
    }

    /// What the version did since the last look, and why that may not be all.
    async fn look(&mut self, revision: &str) -> (Tally, Option<String>) {
        let Run { operator: Operator { site, ingress, .. }, service, .. } = self.run;
        let readings = match site.readings().await {
            Ok(readings) => readings,
            Err(cause) => return (Tally::default(), Some(cause)),
        };
        let replicas = replica::serving(&readings, ingress);
        let figures = replicas.iter().filter_map(|each| each.figures.as_ref().ok());
        let growth = self.meter.growth(figures, self.started.elapsed());
        let is_here = |subject: &Subject| {
            *subject.ingress == **ingress
                && self.groups.iter().any(|group| group.route == subject.route)
        };
        let others = sum([&growth], |subject| is_here(subject) && subject.service != *service);
        let own = sum([&growth], |subject| is_here(subject) && subject.service == *service);
        self.others.add(&others);
        let none = replicas.is_empty().then(|| replica::NONE_FOUND.into());
        (own, none.or_else(|| replica::lagging(&replicas, ingress, revision)))
    }

    async fn roll_back(&mut self, step: usize, evidence: String) -> Result<Ending, String> {
        (self.show)(Progress::Failed { step, evidence: &evidence });
        let operator = &self.run.operator;
        let written = self
            .write(&Order::Withdraw(self.run.service.clone()), Some(&evidence), operator.is_forced)
            .await;
        operator.confirm(&written.map_err(|cause| format!("cannot roll back: {cause}"))?).await?;
        Ok(Ending::RolledBack(evidence))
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
                    let mut plan =
                        Plan { cause: cause.map(Into::into), ..operator.plan(&survey, order)? };
                    self.ours.push(plan.result.clone());
                    match operator.site.write(survey.ingress(operator.ingress)?, &plan).await {
                        Ok(warning) => {
                            plan.warnings.extend(warning);
                            self.ours = vec![plan.result.clone()];
                            (self.show)(Progress::Written(&plan));
                            return Ok(plan);
                        }
                        Err(WriteError::Conflict) => "the Ingress keeps changing".into(),
                        Err(WriteError::Refused(cause)) => return Err(cause),
                        Err(WriteError::Failed(cause)) => cause,
                    }
                }
            };
            if started.elapsed() >= WRITE_PATIENCE {
                return Err(failure);
            }
            sleep(self.run.pause()).await;
        }
    }

    /// Annotations of other programs do not count: some write theirs all the time.
    fn check_is_ours(&self, survey: &Survey) -> Result<(), String> {
        let Operator { site, ingress, .. } = self.run.operator;
        let essence = |ingress: &Ingress| {
            let is_read = |name: &str| {
                name.split_once('/')
                    .is_some_and(|(prefix, _)| [site.prefix(), "lodesman"].contains(&prefix))
            };
            let annotations = ingress.annotations.iter().filter(|(name, _)| is_read(name));
            Ingress { annotations: annotations.cloned().collect(), ..ingress.clone() }
        };
        let found = &survey.ingress(ingress)?.ingress;
        match self.ours.iter().any(|ours| essence(ours) == essence(found)) {
            true => Ok(()),
            false => Err(format!(
                "someone else has edited the Ingress {}, so the run stops and leaves it as it is",
                found.key
            )),
        }
    }

    async fn lacks_endpoints(&self) -> bool {
        self.run.operator.survey().await.is_ok_and(|survey| !self.has_endpoints(&survey))
    }

    /// With `--force`, pods may still be on their way.
    fn has_endpoints(&self, survey: &Survey) -> bool {
        let Run { operator, service, .. } = self.run;
        let routes = layout::routes(
            self.ours.last().map(|ours| &**ours),
            &survey.backends,
            operator.site.prefix(),
        );
        operator.is_forced || routes.iter().any(|route| layout::ready_endpoints(route, service) > 0)
    }
}
