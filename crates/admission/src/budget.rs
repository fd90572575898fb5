//! Works out how many evictions a PodDisruptionBudget allows, as the disruption controller would.
//! Preemption and `simulate --drain` need that number.

use std::sync::Arc;

use k8s_openapi::{api::policy::v1 as api, apimachinery::pkg::util::intstr::IntOrString};
use lodesman_objects::{
    Life, Pod,
    convert::{FieldRef, Findings},
};

/// Fills in the budget's status, unless the manifest has one. Every pod that has a node counts as
/// healthy.
pub(crate) fn with_status(
    mut budget: api::PodDisruptionBudget,
    pods: &[Arc<Pod>],
    findings: &mut Findings,
) -> api::PodDisruptionBudget {
    let (None, Some(spec)) = (&budget.status, &budget.spec) else { return budget };
    let namespace = findings.reference.key.namespace.clone();
    // The conversion that follows reports a bad selector.
    let mut ignored = Findings::new(findings.reference.clone());
    let Some(selector) = ignored.selector(spec.selector.as_ref(), FieldRef::SPEC) else {
        return budget;
    };
    let (mut expected, mut healthy) = (0, 0);
    for pod in pods.iter().filter(|pod| pod.key.namespace == namespace) {
        if pod.life == Life::Active && selector.matches(&pod.labels) {
            expected += 1;
            healthy += i64::from(pod.node.is_some());
        }
    }
    let needed = match (&spec.min_available, &spec.max_unavailable) {
        (Some(_), Some(_)) => {
            findings.error(FieldRef::SPEC, "give either minAvailable or maxUnavailable, not both");
            return budget;
        }
        (Some(least), None) => amount(least, expected, "minAvailable", findings),
        (None, Some(most)) => expected - amount(most, expected, "maxUnavailable", findings),
        (None, None) => healthy,
    };
    let disruptions_allowed = Some((healthy - needed.max(0)).max(0).try_into().unwrap_or(i32::MAX));
    budget.status = Some(api::PodDisruptionBudgetStatus { disruptions_allowed, ..<_>::default() });
    budget
}

/// Turns a number or a percentage of `total` into a number of pods, rounded up.
fn amount(written: &IntOrString, total: i64, field: &str, findings: &mut Findings) -> i64 {
    let amount = match written {
        IntOrString::Int(number) => (*number >= 0).then_some(i64::from(*number)),
        IntOrString::String(text) => (text.strip_suffix('%').and_then(|text| text.parse().ok()))
            .filter(|percent| (0..=100).contains(percent))
            .map(|percent: i64| (total * percent + 99) / 100),
    };
    amount.unwrap_or_else(|| {
        findings.error(FieldRef::SPEC.field(field), "give a number of pods, or 0% to 100%");
        0
    })
}
