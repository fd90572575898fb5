//! Reads the `lodesman/canary*` annotations of a Deployment. `check` and the release controller
//! both use [`read_canary`], so they report the same errors and give the same advice.

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;
use lodesman_objects::{
    Deployment, Diagnostic, FieldPath, Kind, Percent, Service, Severity, parse_duration, parse_rate,
};

use crate::{
    ingress::split::grammar,
    shared::report::{Reporter, did_you_mean},
};

const MAX_STEPS: usize = 20;
const DEFAULT_STEPS: [Percent; 3] = [Percent::whole(5), Percent::whole(25), Percent::whole(50)];
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const MATCH: &str = "lodesman/canary-match";
const DEADLINE: &str = "lodesman/canary-deadline";

/// How a Deployment's new revisions are released.
#[derive(Clone, Debug, PartialEq)]
pub struct CanarySettings {
    pub steps: Vec<Percent>,
    pub interval: Duration,
    /// The text of `lodesman/canary-match`, or empty if it has no rule.
    pub testers: String,
    /// How many rules that text has.
    pub rules: usize,
    pub is_manual: bool,
    pub max_error_rate: Option<f64>,
    pub max_p99: Option<Duration>,
    pub min_requests: Option<u64>,
    pub deadline: Option<Duration>,
    pub promotes_when_idle: bool,
}

type Read = fn(&mut CanarySettings, &str) -> Result<(), String>;

/// Every annotation but [`MATCH`], whose errors have a line and column.
const SETTINGS: [(&str, Read); 8] = [
    (Deployment::CANARY, |it, text| steps(text).map(|steps| it.steps = steps)),
    ("lodesman/canary-interval", |it, text| parse_duration(text).map(|time| it.interval = time)),
    ("lodesman/canary-promote", |it, text| {
        is_second(text, ["auto", "manual"]).map(|is| it.is_manual = is)
    }),
    ("lodesman/canary-max-error-rate", |it, text| {
        parse_rate(text).map(|rate| it.max_error_rate = Some(rate)).map_err(Into::into)
    }),
    ("lodesman/canary-max-p99", |it, text| {
        parse_duration(text).map(|time| it.max_p99 = Some(time))
    }),
    ("lodesman/canary-min-requests", |it, text| {
        let number = text.parse().ok().filter(|number| *number > 0);
        it.min_requests = Some(number.ok_or("expected a whole number above 0")?);
        Ok(())
    }),
    (DEADLINE, |it, text| parse_duration(text).map(|time| it.deadline = Some(time))),
    ("lodesman/canary-when-idle", |it, text| {
        is_second(text, ["fail", "promote"]).map(|is| it.promotes_when_idle = is)
    }),
];

/// The settings are `None` if the Deployment asks for no canary, or if any diagnostic is an error.
/// `services` are those of its namespace.
pub fn read_canary(
    deployment: &Deployment,
    services: &[Arc<Service>],
) -> (Option<CanarySettings>, Vec<Diagnostic>) {
    let mut report = Reporter::new(Kind::Deployment, &deployment.key);
    for name in &deployment.misplaced {
        let template = FieldPath::root("spec").field("template").field("metadata");
        let field = template.field("annotations").field(name.clone());
        report.error(field, "this has no effect on the pod template").help =
            Some("move it to the Deployment's own metadata.annotations".into());
    }
    let settings = read_settings(deployment, &mut report);
    let is_valid =
        |report: &Reporter| report.diagnostics.iter().all(|it| it.severity != Severity::Error);
    if deployment.wants_canary() && is_valid(&report) {
        check_plan(&settings, &mut report);
        advise(deployment, &settings, services, &mut report);
    } else if let Some((name, _)) = deployment.annotations.first()
        && deployment.annotation(Deployment::CANARY).is_none()
    {
        let message = format!("this has no effect without {}", Deployment::CANARY);
        report.warn(FieldPath::annotation(name.clone()), message);
    }
    ((deployment.wants_canary() && is_valid(&report)).then_some(settings), report.diagnostics)
}

fn read_settings(deployment: &Deployment, report: &mut Reporter) -> CanarySettings {
    let mut settings = CanarySettings {
        steps: DEFAULT_STEPS.into(),
        interval: DEFAULT_INTERVAL,
        testers: String::new(),
        rules: 0,
        is_manual: false,
        max_error_rate: None,
        max_p99: None,
        min_requests: None,
        deadline: None,
        promotes_when_idle: false,
    };
    for (name, text) in &deployment.annotations {
        let field = FieldPath::annotation(name.clone());
        if let Some((_, read)) = SETTINGS.iter().find(|(known, _)| **known == **name) {
            if let Err(message) = read(&mut settings, text.trim()) {
                report.error(field, message);
            }
        } else if **name == *MATCH {
            match grammar::testers(text) {
                Ok(rules) if rules.is_empty() => {}
                Ok(rules) => (settings.testers, settings.rules) = (text.to_string(), rules.len()),
                Err((position, message)) => report.error(field, message).within = Some(position),
            }
        } else {
            let known = SETTINGS.iter().map(|(known, _)| *known).chain([MATCH]);
            report.error(field, "there is no such annotation").help = did_you_mean(name, known);
        }
    }
    settings
}

fn steps(text: &str) -> Result<Vec<Percent>, String> {
    if ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(DEFAULT_STEPS.into());
    }
    let steps: Result<Vec<Percent>, _> = text.split(',').map(str::parse).collect();
    let steps = steps
        .map_err(|cause| format!("{cause}; write shares such as 5,25,50, or true, or false"))?;
    if steps.len() > MAX_STEPS {
        return Err(format!("there are more than {MAX_STEPS} steps"));
    }
    let is_rising = steps.is_sorted_by(|a, b| a < b);
    is_rising.then_some(steps).ok_or_else(|| "each step must be above the one before".into())
}

fn is_second(text: &str, [first, second]: [&str; 2]) -> Result<bool, String> {
    match text == first || text == second {
        true => Ok(text == second),
        false => Err(format!("expected `{first}` or `{second}`, found {text:?}")),
    }
}

/// Refuses settings that are valid one by one, but under which no release could pass.
fn check_plan(settings: &CanarySettings, report: &mut Reporter) {
    if settings.steps == [Percent::NONE] && settings.rules == 0 && !settings.is_manual {
        let message =
            "with a share of 0 and no testers, the new pods get no request to be judged by";
        report.error(FieldPath::annotation(Deployment::CANARY), message).help =
            Some(format!("add a step, or {MATCH}, or `lodesman/canary-promote: manual`"));
    }
    if settings.deadline.is_some_and(|deadline| deadline < settings.interval) {
        let message = format!("this is shorter than the interval of {}", words(settings.interval));
        report.error(FieldPath::annotation(DEADLINE), message);
    }
}

fn advise(
    deployment: &Deployment,
    settings: &CanarySettings,
    services: &[Arc<Service>],
    report: &mut Reporter,
) {
    let strategy = FieldPath::root("spec").field("strategy");
    if deployment.is_recreate {
        let message = "Recreate stops the old pods first, so new revisions get no canary";
        report.warn(strategy.field("type"), message).help = Some("use RollingUpdate".into());
        return;
    }
    if !deployment.keeps_capacity {
        let message = "Kubernetes may stop some old pods while the new ones are still held";
        report.warn(strategy.field("rollingUpdate").field("maxUnavailable"), message).help =
            Some("set `maxUnavailable: 0`".into());
    }
    let plan = settings.interval * settings.steps.len() as u32;
    if plan >= deployment.progress_deadline {
        let (plan, deadline) = (words(plan), words(deployment.progress_deadline));
        let message = format!(
            "the steps take at least {plan}, but `kubectl rollout status` reports a failure at the progress deadline of {deadline}"
        );
        report.warn(FieldPath::root("spec").field("progressDeadlineSeconds"), message).help =
            Some("raise progressDeadlineSeconds, or shorten the steps".into());
    }
    for service in
        services.iter().filter(|it| it.publishes_unready && it.selects(&deployment.pod_labels))
    {
        let message = format!(
            "the Service {} has publishNotReadyAddresses, so its own clients reach the held pods",
            service.key.name
        );
        report.warn(FieldPath::annotation(Deployment::CANARY), message);
    }
}

fn words(time: Duration) -> String {
    format!("{:#}", SignedDuration::try_from(time).unwrap_or(SignedDuration::MAX))
}
