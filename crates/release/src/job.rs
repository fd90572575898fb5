//! A job is a `release run` that the command has handed to the release controller.
//!
//! Jobs are kept as JSON in the document's annotation `lodesman/runs`, one for each Service. The
//! command writes the [`Request`]. The controller adds its [`Claim`], a [`Log`] of the progress and
//! the ending. Anyone who may edit the Ingress can write there, so a job is checked when it is read.

mod aftermath;
mod log;

use std::{collections::BTreeMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use lodesman_objects::Name;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use self::{
    aftermath::last_ending,
    log::{Entry, Log, Patience, Reason, Watching},
};
use crate::{
    Document, Ending, Limits, Operator, Percent, Run, Site, Survey, Terms, record::Record,
};

pub const ANNOTATION: &str = "lodesman/runs";
const VERSION: u32 = 1;
/// The longest default deadline that the command's flags can lead to. Sums of such times cannot
/// overflow.
const LONGEST_TIME: Duration = Duration::from_secs(10 * u32::MAX as u64);
/// From this many jobs on one Ingress, a new one clears away the endings that nobody has read.
const CROWD: usize = 4;
/// A command withdraws an untaken job long before this, so an older one was left by a command that
/// was killed. The margin allows for clocks that disagree.
const UNTAKEN_LIMIT: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    version: u32,
    pub id: String,
    submitted: Timestamp,
    pub request: Request,
    /// `None` until a controller has taken the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    #[serde(default)]
    pub log: Log,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
}

/// The terms and flags of the command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    steps: Vec<Percent>,
    interval: Duration,
    deadline: Duration,
    /// Kept as text, because a JSON number may not be read back as exactly the same rate.
    max_error_rate: Option<String>,
    max_p99: Option<Duration>,
    min_requests: Option<u64>,
    promotes: bool,
    is_forced: bool,
    patience: Duration,
    pub prefix: String,
}

/// Says that a controller carries the job out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// New with each leader that takes the job, so that an earlier leader knows to stop.
    pub holder: String,
    /// Goes up with each write, so that the command can tell that the holder is alive.
    pub renewals: u32,
    /// The time of the record's last mark when the job was first taken. Later marks are found by
    /// their place in the list, so the clocks of their writers need not agree.
    last_mark: Option<Timestamp>,
}

/// The jobs of one Ingress, by Service. Those that cannot be read are kept as they are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Jobs(BTreeMap<Name, Value>);

impl Job {
    /// The job that would do what `run` does.
    pub fn new<S: Site>(run: &Run<'_, S>) -> Self {
        let Terms { steps, interval, deadline, limits } = run.terms.clone();
        let request = Request {
            steps,
            interval,
            deadline,
            max_error_rate: limits.max_error_rate.map(|rate| rate.to_string()),
            max_p99: limits.max_p99,
            min_requests: limits.min_requests,
            promotes: run.promotes,
            is_forced: run.operator.is_forced,
            patience: run.operator.patience,
            prefix: run.operator.site.prefix().into(),
        };
        let (id, submitted, log) = (random_id(), Timestamp::now(), Log::default());
        Self { version: VERSION, id, submitted, request, claim: None, log, ending: None }
    }

    /// Such a job must not start a release that nobody expects any more.
    pub fn is_abandoned(&self, now: Timestamp) -> bool {
        self.claim.is_none() && now.duration_since(self.submitted) > UNTAKEN_LIMIT
    }

    /// The run that the job asks for. The site must have the request's prefix.
    pub fn run<'a, S>(&self, site: &'a S, ingress: &'a str, service: Name) -> Run<'a, S> {
        let Request { interval, deadline, max_p99, min_requests, is_forced, patience, .. } =
            self.request;
        let max_error_rate = self.request.max_error_rate.as_ref().and_then(|it| it.parse().ok());
        let limits = Limits { max_error_rate, max_p99, min_requests };
        Run {
            operator: Operator { site, ingress, is_forced, patience },
            service,
            terms: Terms { steps: self.request.steps.clone(), interval, deadline, limits },
            promotes: self.request.promotes,
            interrupt: CancellationToken::new(),
        }
    }

    /// Claims the job for a new holder. `document` is as it stands before the holder's first change.
    pub fn take(&mut self, document: &Document) {
        let last_mark = match &self.claim {
            Some(claim) => claim.last_mark,
            None => Record::of(document).ok().and_then(|it| Some(it.marks.last()?.at)),
        };
        self.claim = Some(Claim { holder: random_id(), renewals: 0, last_mark });
    }

    /// How the run has ended since the job was taken, if the Ingress's record shows that it has.
    pub fn ending_in_record(
        &self,
        survey: &Survey,
        ingress: &str,
        service: &Name,
    ) -> Option<Ending> {
        let last_mark = self.claim.as_ref()?.last_mark;
        aftermath::ending_since(survey, ingress, service, &self.request.prefix, last_mark)
    }

    /// Holds the job to the limits that the command's flags have.
    pub fn check(&self, service: &str) -> Result<(), String> {
        let Request { steps, interval, deadline, max_p99, patience, prefix, .. } = &self.request;
        let is_name = |text: &str| {
            (1..=253).contains(&text.len())
                && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        let is_time = |time: &Duration| !time.is_zero() && *time <= LONGEST_TIME;
        let is_rate = |text: &str| text.parse().is_ok_and(|rate: f64| (0.0..1.0).contains(&rate));
        let is_rising = steps.first().is_some_and(|first| *first > Percent::NONE)
            && steps.is_sorted_by(|a, b| a < b);
        let rules = [
            (is_name(service), "it is not for a Service's name"),
            (is_name(&self.id), "its id is not a name"),
            (is_name(prefix), "its prefix is not a name"),
            (is_rising, "its steps do not rise from above 0"),
            (
                [interval, deadline, patience].into_iter().chain(max_p99).all(is_time),
                "one of its times is zero or too long",
            ),
            (deadline >= interval, "its deadline is shorter than its interval"),
            (
                self.request.max_error_rate.as_deref().is_none_or(is_rate),
                "its error rate is not from 0 to below 1",
            ),
            (self.request.min_requests != Some(0), "it asks for 0 requests"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, fault)| Err((*fault).into()))
    }

    fn read(service: &str, value: &Value) -> Result<Self, String> {
        if let Some(version) = value["version"].as_u64().filter(|it| *it != u64::from(VERSION)) {
            return Err(format!("it has version {version}, and this Lodesman reads {VERSION}"));
        }
        let job = Self::deserialize(value).map_err(|error| error.to_string())?;
        job.check(service).map(|()| job)
    }
}

impl Jobs {
    /// Reads the annotation's text.
    pub fn parse(text: &str) -> Result<Self, String> {
        serde_json::from_str(text).map(Self).map_err(|error| error.to_string())
    }

    /// The annotation's text, or `None` if it should be removed.
    pub fn text(&self) -> Option<String> {
        serde_json::to_string(&self.0).ok().filter(|_| !self.0.is_empty())
    }

    /// Each Service's job, or why it cannot be used.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, Result<Job, String>)> {
        self.0.iter().map(|(service, value)| (service, Job::read(service, value)))
    }

    pub fn get(&self, service: &str) -> Option<Job> {
        Job::read(service, self.0.get(service)?).ok()
    }

    pub fn set(&mut self, service: &Name, job: &Job) {
        self.0.insert(service.clone(), serde_json::to_value(job).unwrap_or_default());
    }

    pub fn remove(&mut self, service: &str) {
        self.0.remove(service);
    }

    /// Adds the job, unless an unfinished one asks for the same. Returns the one that stands.
    pub fn submit(&mut self, service: &Name, job: &Job) -> Job {
        let is_same = |other: &Job| {
            other.ending.is_none()
                && !other.is_abandoned(job.submitted)
                && other.request == job.request
        };
        self.get(service).filter(is_same).unwrap_or_else(|| {
            if self.0.len() >= CROWD {
                self.0.retain(|_, value| value["ending"].is_null());
            }
            self.set(service, job);
            job.clone()
        })
    }
}

fn random_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sample() -> Value {
        let minute = json!({"secs": 60, "nanos": 0});
        json!({"version": 1, "id": "a1", "submitted": "2026-01-01T00:00:00Z", "request": {
            "steps": ["5%", "50%"], "interval": minute, "deadline": minute, "patience": minute,
            "maxErrorRate": "0.01", "minRequests": 1, "promotes": true, "isForced": false, "prefix": "a.b",
        }})
    }

    #[test]
    fn a_job_that_the_flags_could_not_have_made_is_refused() {
        assert!(Job::read("new", &sample()).is_ok());
        assert!(Job::read("new?x=/", &sample()).is_err());
        for (place, value) in [
            ("", json!([1])),
            ("/version", json!(2)),
            ("/request/steps", json!([])),
            ("/request/steps", json!(["50%", "5%"])),
            ("/request/steps", json!(["0%"])),
            ("/request/interval/secs", json!(0)),
            ("/request/interval/secs", json!(61)),
            ("/request/deadline/secs", json!(u64::MAX)),
            ("/request/patience", json!({"secs": u64::MAX, "nanos": u32::MAX})),
            ("/request/maxErrorRate", json!("NaN")),
            ("/request/minRequests", json!(0)),
            ("/request/prefix", json!("")),
        ] {
            let mut job = sample();
            *job.pointer_mut(place).unwrap() = value;
            assert!(Job::read("new", &job).is_err(), "{job}");
        }
    }

    #[test]
    fn a_job_that_nobody_took_for_minutes_is_abandoned_and_not_joined() {
        let (service, old) = (Name::from("new"), Job::read("new", &sample()).unwrap());
        let after = |minutes| old.submitted + SignedDuration::from_mins(minutes);
        assert!(!old.is_abandoned(after(5)) && old.is_abandoned(after(6)));
        let claim = Some(Claim { holder: "h".into(), renewals: 0, last_mark: None });
        assert!(!Job { claim, ..old.clone() }.is_abandoned(after(600)));
        let (mut jobs, later) =
            (Jobs::default(), Job { id: "b2".into(), submitted: after(6), ..old.clone() });
        jobs.submit(&service, &old);
        assert_eq!(jobs.submit(&service, &later).id, "b2");
    }

    #[test]
    fn only_an_unfinished_job_with_the_same_terms_is_joined() {
        let (service, first) = (Name::from("new"), Job::read("new", &sample()).unwrap());
        let mut jobs = Jobs::default();
        jobs.submit(&service, &first);
        let mut second = Job { id: "b2".into(), ..first };
        assert_eq!(jobs.submit(&service, &second).id, "a1");
        second.request.promotes = false;
        assert_eq!(jobs.submit(&service, &second).id, "b2");
        jobs.set(&service, &Job { ending: Some(Ending::Passed), ..second.clone() });
        assert_eq!(jobs.submit(&service, &Job { id: "c3".into(), ..second }).id, "c3");
    }
}
