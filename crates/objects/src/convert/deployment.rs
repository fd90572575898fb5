//! Converts a Deployment for canaries. `simulate` does not use this: the `admission` crate turns a
//! Deployment into pods for it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{api::apps::v1 as apps, apimachinery::pkg::util::intstr::IntOrString};

use super::{Convert, FieldRef, Findings, labels};
use crate::{Deployment, Key, Kind, Name, Object};

const REVISION: &str = "deployment.kubernetes.io/revision";
/// The API server's default for `progressDeadlineSeconds`.
const PROGRESS_SECONDS: i32 = 600;
/// Its default for both `maxSurge` and `maxUnavailable`.
const DEFAULT_PERCENT: i32 = 25;

impl Convert for apps::Deployment {
    const AS: Kind = Kind::Deployment;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (spec, status) = (self.spec, self.status.unwrap_or_default());
        let (metadata, template) = (self.metadata, spec.template.metadata.unwrap_or_default());
        let strategy = spec.strategy.unwrap_or_default();
        let revision =
            metadata.annotations.as_ref().and_then(|all| all.get(REVISION)?.parse().ok());
        let is_observed = status.observed_generation >= metadata.generation;
        let progress_seconds = spec.progress_deadline_seconds.unwrap_or(PROGRESS_SECONDS);
        let selector = findings.selector(Some(&spec.selector), FieldRef::SPEC.field("selector"));
        Object::Deployment(Arc::new(Deployment {
            key,
            uid: metadata.uid.unwrap_or_default().into(),
            annotations: about_canaries(metadata.annotations).collect(),
            misplaced: about_canaries(template.annotations).map(|(name, _)| name).collect(),
            pod_labels: labels(&template.labels),
            selector: selector.unwrap_or_default(),
            replicas: spec.replicas.unwrap_or(1).try_into().unwrap_or(0),
            is_recreate: strategy.type_.as_deref() == Some("Recreate"),
            keeps_capacity: keeps_capacity(strategy.rolling_update, spec.replicas),
            progress_deadline: Duration::from_secs(progress_seconds.try_into().unwrap_or(0)),
            revision: revision.unwrap_or(0),
            is_observed,
            is_rolling: !is_observed
                || status.replicas.unwrap_or(0) > status.updated_replicas.unwrap_or(0),
            has_ready_pods: status.ready_replicas.unwrap_or(0) > 0,
        }))
    }
}

/// Whether `maxUnavailable` comes to no pod. Kubernetes rounds a percentage of it down, but lets
/// one pod go if `maxSurge` is 0 as well. A manifest without `replicas` is probably scaled by an
/// autoscaler, so no rounding is counted on there.
fn keeps_capacity(update: Option<apps::RollingUpdateDeployment>, replicas: Option<i32>) -> bool {
    let apps::RollingUpdateDeployment { max_surge, max_unavailable } = update.unwrap_or_default();
    let hundredths_of_a_pod = |amount: Option<IntOrString>| {
        let percent = match amount {
            Some(IntOrString::Int(pods)) => return Some(100 * i64::from(pods)),
            Some(IntOrString::String(text)) => text.strip_suffix('%')?.parse().ok()?,
            None => DEFAULT_PERCENT,
        };
        Some(i64::from(percent) * replicas.map_or(100, |count| i64::from(count.max(1))))
    };
    hundredths_of_a_pod(max_unavailable).is_some_and(|amount| amount < 100)
        && hundredths_of_a_pod(max_surge) != Some(0)
}

fn about_canaries(
    annotations: Option<BTreeMap<String, String>>,
) -> impl Iterator<Item = (Name, Name)> {
    let ours =
        annotations.into_iter().flatten().filter(|(name, _)| name.starts_with(Deployment::CANARY));
    ours.map(|(name, value)| (name.into(), value.into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn max_unavailable_is_rounded_as_kubernetes_rounds_it() {
        for (update, replicas, expected) in [
            (json!(null), Some(3), true),
            (json!(null), Some(4), false),
            (json!(null), None, false),
            (json!({"maxUnavailable": "10%"}), Some(9), true),
            (json!({"maxUnavailable": "10%", "maxSurge": 0}), Some(9), false),
            (json!({"maxUnavailable": "0%"}), None, true),
            (json!({"maxUnavailable": 0}), Some(50), true),
            (json!({"maxUnavailable": 1}), Some(2), false),
            (json!({"maxUnavailable": "few"}), Some(2), false),
        ] {
            let keeps = keeps_capacity(serde_json::from_value(update.clone()).unwrap(), replicas);
            assert_eq!(keeps, expected, "{update} of {replicas:?}");
        }
    }
}
