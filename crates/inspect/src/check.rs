//! Collects what `lodesman check` reports: every diagnostic, how each Ingress would behave
//! compared with ingress-nginx, and whether each object of Gateway API is accepted. These types
//! serialise to the JSON of `check -o json`.

mod gateway;

use lodesman_compile::{Compatibility, Example, GivenFlag, Router, Standing};
use lodesman_objects::{Diagnostic, Key, Kind, Name, Report, Severity};
use serde::Serialize;

pub use self::gateway::{Acceptance, GatewayResult, Problem};

/// Everything that `check` found.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckResult {
    pub diagnostics: Vec<Report>,
    pub errors: usize,
    pub warnings: usize,
    pub ingresses: Vec<IngressResult>,
    pub gateway_api: Vec<GatewayResult>,
    pub summary: Summary,
}

/// How one Ingress compares with ingress-nginx, which is the worst of its reasons.
#[derive(Serialize)]
pub struct IngressResult {
    pub namespace: Name,
    pub name: Name,
    pub verdict: Compatibility,
    pub reasons: Vec<Reason>,
}

/// One thing that makes an Ingress behave differently, or blocks it.
#[derive(Serialize)]
pub struct Reason {
    pub verdict: Compatibility,
    #[serde(flatten)]
    pub report: Report,
    /// A request that shows the difference. `None` for an Ingress that could not be read.
    pub request: Option<Example>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub same: usize,
    pub differs: usize,
    pub blocked: usize,
    pub annotations: AnnotationCounts,
    /// The keys of the ConfigMap that are not honoured as written.
    pub keys_not_honoured: usize,
}

/// How many annotations are supported and how many are not. One that is on two Ingresses counts
/// twice.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AnnotationCounts {
    pub supported: usize,
    pub no_op: usize,
    pub unsupported: usize,
    pub unknown: usize,
}

impl CheckResult {
    pub fn new(
        reports: Vec<Report>,
        router: &Router,
        flags: &[GivenFlag],
        locate: &dyn Fn(Diagnostic) -> Report,
    ) -> Self {
        let (mut ingresses, mut summary) = (unreadable(&reports, router), Summary::default());
        for audit in router.audit(flags) {
            audit.annotations.iter().for_each(|standing| summary.annotations.count(*standing));
            let reasons = audit.differences.into_iter().map(|reason| Reason {
                verdict: reason.compatibility,
                report: locate(reason.diagnostic),
                request: Some(reason.request),
            });
            ingresses.push(IngressResult::new(audit.ingress, reasons.collect()));
        }
        ingresses.sort_by_key(|each| (each.verdict, each.namespace.clone(), each.name.clone()));
        let with = |verdict| ingresses.iter().filter(|each| each.verdict == verdict).count();
        summary.same = with(Compatibility::Same);
        summary.differs = with(Compatibility::Differs);
        summary.blocked = with(Compatibility::Blocked);

        let mut keys: Vec<_> = (reports.iter())
            .filter(|report| key_of(report, Kind::ConfigMap).is_some())
            .filter(|report| key_of(report, Kind::ConfigMap) == router.options().configmap.as_ref())
            .filter(|report| report.field.segments().len() > 1)
            .map(|report| &report.field)
            .collect();
        keys.dedup();
        summary.keys_not_honoured = keys.len();
        let tally = |severity| reports.iter().filter(|report| report.severity == severity).count();
        let (errors, warnings) = (tally(Severity::Error), tally(Severity::Warning));
        let gateway_api = gateway::results(&reports, router);
        Self { diagnostics: reports, errors, warnings, ingresses, gateway_api, summary }
    }
}

impl IngressResult {
    fn new(key: Key, reasons: Vec<Reason>) -> Self {
        let verdict =
            reasons.iter().map(|reason| reason.verdict).max().unwrap_or(Compatibility::Same);
        Self { namespace: key.namespace, name: key.name, verdict, reasons }
    }
}

impl AnnotationCounts {
    fn count(&mut self, standing: Standing) {
        *match standing {
            Standing::Supported => &mut self.supported,
            Standing::Inert => &mut self.no_op,
            Standing::Unsupported => &mut self.unsupported,
            Standing::Unknown => &mut self.unknown,
        } += 1;
    }
}

/// The Ingresses that are so invalid that they were never compiled. They count as blocked.
fn unreadable(reports: &[Report], router: &Router) -> Vec<IngressResult> {
    let mut reasons = std::collections::BTreeMap::<_, Vec<_>>::new();
    for report in reports.iter().filter(|report| report.severity == Severity::Error) {
        if let Some(key) = key_of(report, Kind::Ingress).filter(|key| !router.serves(key)) {
            let reason =
                Reason { verdict: Compatibility::Blocked, report: report.clone(), request: None };
            reasons.entry(key.clone()).or_default().push(reason);
        }
    }
    reasons.into_iter().map(|(key, reasons)| IngressResult::new(key, reasons)).collect()
}

fn key_of(report: &Report, kind: Kind) -> Option<&Key> {
    report.object.as_ref().filter(|object| object.kind == kind).map(|object| &object.key)
}
