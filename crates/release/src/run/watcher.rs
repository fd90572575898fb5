//! Turns the replicas' figures and the state of the pods into the [`Measurement`] that a trial
//! takes.

use std::{collections::BTreeSet, time::Duration};

use lodesman_objects::Name;
use lodesman_route::figures::{Figures, Subject, Tally};

use super::{RunSettings, scope::Scope};
use crate::{
    Finding, Measurement, Pair, Reading, Sample, Survey,
    meter::{Meter, totals, waiting},
    pods::{self, Builds, Restarts},
    record::Record,
    replica,
};

#[derive(Clone)]
pub(super) struct Watcher {
    run: RunSettings,
    /// When the replicas were first read.
    began: Duration,
    /// For each route, the keys under which replicas count the two versions.
    subjects: Vec<Pair<Subject>>,
    stable: Vec<Name>,
    meter: Meter,
    restarts: Pair<Restarts>,
    /// The builds that are being judged. It is empty until a pod is known.
    builds: Builds,
    /// Every revision that the Ingress has had since the step was written. Another release on the
    /// same Ingress writes new ones, and they all hold this step's weights.
    revisions: BTreeSet<Option<String>>,
}

impl Watcher {
    /// `readings` are the baseline: only what is counted after them belongs to the run.
    pub fn new(
        run: RunSettings,
        scope: &Scope,
        survey: &Survey,
        readings: &[Reading],
        began: Duration,
    ) -> Self {
        let subjects = scope.0.iter().map(|route| {
            Pair { new: &run.service, stable: &route.stable }.map(|&service| Subject {
                revision: None,
                ingress: run.ingress.clone(),
                route: route.name.clone(),
                service: service.clone(),
            })
        });
        let mut watcher = Self {
            began,
            subjects: subjects.collect(),
            stable: scope.stable_services().into_iter().cloned().collect(),
            meter: Meter::default(),
            restarts: Pair::default(),
            builds: pods::builds(survey.pods_of(&run.service).unwrap_or_default()),
            revisions: BTreeSet::new(),
            run,
        };
        watcher.meter.growth(watcher.figures(readings), Duration::ZERO);
        watcher.count_restarts(survey);
        watcher
    }

    /// What the stable version has done on each route since the replicas started.
    pub fn stable_totals(&self, readings: &[Reading]) -> Vec<Tally> {
        let totals = totals(self.figures(readings));
        self.subjects.iter().map(|it| totals.get(&it.stable).cloned().unwrap_or_default()).collect()
    }

    pub fn expect(&mut self, revision: &str) {
        self.revisions = [Some(revision.into())].into();
    }

    /// What has happened since the last call.
    pub fn measure(
        &mut self,
        readings: &Result<Vec<Reading>, String>,
        survey: Result<&Survey, String>,
        now: Duration,
    ) -> Measurement {
        let age = now.saturating_sub(self.began);
        let figures = self.figures(readings.as_deref().unwrap_or_default());
        let (growth, waiting) = (self.meter.growth(figures.clone(), age), waiting(figures));
        let sample = |subject: &Subject| Sample {
            growth: growth.get(subject).cloned().unwrap_or_default(),
            waiting: waiting.get(subject).cloned().unwrap_or_default(),
        };
        let mut seen = Measurement {
            routes: self.subjects.iter().map(|subjects| subjects.map(sample)).collect(),
            ..Measurement::default()
        };
        seen.obstacle = match survey {
            Ok(survey) => {
                self.inspect(survey, &mut seen).unwrap_or_else(|it| Some(Finding::Blind(it)))
            }
            Err(cause) => Some(Finding::Blind(cause)),
        };
        seen.obstacle =
            seen.obstacle.or_else(|| self.missing_figures(readings).map(Finding::Blind));
        seen
    }

    /// Reads the pods and endpoints.
    fn inspect(
        &mut self,
        survey: &Survey,
        seen: &mut Measurement,
    ) -> Result<Option<Finding>, String> {
        self.revisions.insert(Record::revision_of(&survey.find(&self.run.ingress)?.document));
        seen.restarts = self.count_restarts(survey);
        let RunSettings { ingress, service, prefix, is_forced, .. } = &self.run;
        let is_up = |service: &Name| survey.has_endpoints(ingress, service, prefix);
        seen.is_stable_down = !self.stable.iter().any(is_up);
        // With `--force`, pods may still be on their way.
        if *is_forced {
            return Ok(None);
        }
        if !is_up(service) {
            return Ok(Some(Finding::NoEndpoints));
        }
        let pods = survey.pods_of(service)?;
        let ready = pods::ready_builds(pods);
        if self.builds.is_empty() {
            self.builds = ready;
        } else if !ready.is_subset(&self.builds) {
            let (before, now) = (pods::list(&self.builds), pods::list(&(&ready - &self.builds)));
            return Ok(Some(Finding::BuildChanged(format!("from {before} to {now}"))));
        }
        let coming = &pods::builds(pods) - &self.builds;
        let coming = (!coming.is_empty()).then(|| format!("{} is starting", pods::list(&coming)));
        Ok(pods::rollout(pods).or(coming).map(Finding::Rollout))
    }

    /// Says why the figures may not be all, or not be of this step.
    fn missing_figures(&self, readings: &Result<Vec<Reading>, String>) -> Option<String> {
        let ingress = &self.run.ingress;
        let replicas = match readings {
            Ok(readings) => replica::serving(readings, ingress),
            Err(cause) => return Some(cause.clone()),
        };
        let follows = |revision: Option<&str>| self.revisions.contains(&revision.map(Into::into));
        let none = replicas.is_empty().then(|| replica::none_found(ingress));
        none.or_else(|| replica::lagging(&replicas, ingress, follows))
    }

    fn count_restarts(&mut self, survey: &Survey) -> Pair<u64> {
        let pods_of = |service: &Name| survey.pods_of(service).unwrap_or_default();
        Pair {
            new: self.restarts.new.count(pods_of(&self.run.service)),
            stable: self.restarts.stable.count(self.stable.iter().flat_map(pods_of)),
        }
    }

    fn figures<'r>(&self, readings: &'r [Reading]) -> Vec<&'r Figures> {
        let replicas = replica::serving(readings, &self.run.ingress);
        replicas.into_iter().filter_map(|each| each.figures.as_ref().ok()).collect()
    }
}
