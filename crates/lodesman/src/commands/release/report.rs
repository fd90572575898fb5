//! Collects a run's progress into the JSON that `release run -o json` prints at the end.

use lodesman_release::{Ending, Pair, Percent, job::Entry};
use lodesman_route::figures::Tally;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    ingress: String,
    service: String,
    outcome: &'static str,
    /// The evidence of a rollback, or why the run was refused or stopped.
    cause: Option<String>,
    /// The steps that passed or failed.
    steps: Vec<Step>,
    warnings: Vec<String>,
    #[serde(skip)]
    shares: Vec<Percent>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    percent: f64,
    has_passed: bool,
    new: Figures,
    stable: Figures,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Figures {
    requests: u64,
    errors: u64,
    client_errors: u64,
    retried: u64,
    p50_seconds: Option<f64>,
    p99_seconds: Option<f64>,
}

impl Report {
    pub fn new(ingress: &str, service: &str, shares: &[Percent]) -> Self {
        Self {
            ingress: ingress.into(),
            service: service.into(),
            outcome: "",
            cause: None,
            steps: Vec::new(),
            warnings: Vec::new(),
            shares: shares.to_vec(),
        }
    }

    pub fn note(&mut self, entry: &Entry) {
        match entry {
            Entry::Passed { step, tallies, .. } => self.add_step(*step as usize, true, tallies),
            Entry::Failed { step, tallies, .. } => self.add_step(*step as usize, false, tallies),
            Entry::Warning(warning) => self.warn(warning),
            Entry::Written { warnings, .. } => {
                warnings.iter().for_each(|warning| self.warn(warning))
            }
            _ => {}
        }
    }

    pub fn end(self, ending: &Ending) -> Self {
        let (outcome, cause) = match ending {
            Ending::Promoted => ("promoted", None),
            Ending::Passed => ("passed", None),
            Ending::AlreadyPromoted => ("nothing-to-release", None),
            Ending::RolledBack(cause) => ("rolled-back", Some(cause)),
            Ending::Refused(cause) => ("refused", Some(cause)),
            Ending::Stopped(cause) => ("stopped", Some(cause)),
        };
        Self { outcome, cause: cause.cloned(), ..self }
    }

    fn add_step(&mut self, step: usize, has_passed: bool, tallies: &Pair<Tally>) {
        let percent = self.shares.get(step).map_or(0.0, |share| share.millionths() as f64 / 1e4);
        let Pair { new, stable } = tallies.map(Figures::of);
        self.steps.push(Step { percent, has_passed, new, stable });
    }

    fn warn(&mut self, warning: &str) {
        if !self.warnings.iter().any(|earlier| earlier == warning) {
            self.warnings.push(warning.into());
        }
    }
}

impl Figures {
    fn of(tally: &Tally) -> Self {
        let Tally { requests, errors, client_errors, retried, .. } = *tally;
        let [p50_seconds, p99_seconds] =
            [0.5, 0.99].map(|at| tally.latencies.quantile(at).map(|time| time.as_secs_f64()));
        Self { requests, errors, client_errors, retried, p50_seconds, p99_seconds }
    }
}
