//! What `check`, the webhook and the logs say about `service-match` and `service-weight`.

use lodesman_objects::{FieldPath, Name, Severity};
use lodesman_route::{TrafficSplit, condition::Test};

use super::{
    grammar::Entries,
    names::{Services, unknown_service},
    rules::Rules,
};
use crate::shared::report::Reporter;

const NOTHING_SHARED: &str = "no path has several Services, so it is ignored";

impl Rules {
    /// `effect` says what a broken entry leads to.
    pub fn report(&self, prefix: &str, services: &Services, effect: &str, report: &mut Reporter) {
        let match_field = FieldPath::annotation(format!("{prefix}/service-match"));
        report_entries(&self.matches, &match_field, services, effect, report);
        report_entries(&self.weights, &weight_field(prefix), services, effect, report);
        for entry in &self.matches.valid {
            let (message, help) = match &entry.value.test {
                Test::Contains(pattern) if pattern.is_match(b"") == Ok(true) => (
                    "this regular expression also matches a request that lacks the value",
                    "a missing value is read as empty",
                ),
                Test::Equals(value) if matches!(**value, [b'/', .., b'/']) => (
                    "this value is in quotes, so it is compared as it stands",
                    "for a regular expression, leave out the quotes",
                ),
                _ => continue,
            };
            let warning = report.warn(match_field.clone(), message);
            (warning.within, warning.help) = (Some(entry.position), Some(help.into()));
        }
    }

    /// Warns when every Service with a weight is gated, so that a Service of weight 0 gets all
    /// other requests.
    pub fn report_overruled_weights(
        &self,
        prefix: &str,
        traffic: &TrafficSplit,
        report: &mut Reporter,
    ) {
        let entry_of = |name: &Name| self.weights.valid.iter().find(|it| it.service == *name);
        let names = || traffic.members.iter().map(|member| &member.backend.service.name);
        let overruled = (names().zip(&traffic.otherwise.weights))
            .filter(|(_, drawn)| **drawn > 0)
            .find_map(|(name, _)| entry_of(name).filter(|entry| entry.value == 0));
        let Some(serving) = overruled else { return };
        let has_weight = |name: &&Name| entry_of(name).is_none_or(|entry| entry.value > 0);
        let Some(gated) = names().find(has_weight) else { return };
        let message = format!(
            "`{}` has the weight 0, but gets every request that matches no rule, because the rule \
             for `{gated}` is a gate",
            serving.service
        );
        let help = "for the weights to hold, remove the rule or set `lodesman/match-mode: pin`";
        let warning = report.warn(weight_field(prefix), message);
        (warning.within, warning.help) = (Some(serving.position), Some(help.into()));
    }
}

fn weight_field(prefix: &str) -> FieldPath {
    FieldPath::annotation(format!("{prefix}/service-weight"))
}

fn report_entries<T>(
    entries: &Entries<T>,
    field: &FieldPath,
    services: &Services,
    effect: &str,
    report: &mut Reporter,
) {
    let is_shared = services.has_shared_path();
    for broken in &entries.broken {
        let (severity, help) =
            if is_shared { (Severity::Error, effect) } else { (Severity::Warning, NOTHING_SHARED) };
        let fault = report.add(severity, field.clone(), &broken.message);
        (fault.within, fault.help) = (Some(broken.position), Some(help.into()));
    }
    for entry in entries.valid.iter().filter(|entry| !services.has_member(&entry.service)) {
        let name = &entry.service;
        let (message, help) = match (services.has(name), is_shared) {
            (true, false) => continue,
            (true, true) => (
                format!("`{name}` shares no path with another Service, so this entry is ignored"),
                "versions need the same host, path and path type",
            ),
            (false, false) => (unknown_service(name), NOTHING_SHARED),
            (false, true) => (
                unknown_service(name),
                "every Service has its own weight, so this entry can be removed",
            ),
        };
        let warning = report.warn(field.clone(), message);
        (warning.within, warning.help) = (Some(entry.position), Some(help.into()));
    }
}
