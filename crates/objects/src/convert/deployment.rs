//! Converts a Deployment for canaries. `simulate` does not use this: the `admission` crate turns a
//! Deployment into pods for it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{api::apps::v1 as apps, apimachinery::pkg::util::intstr::IntOrString};

use super::{Convert, FieldRef, Findings, labels};
use crate::{Deployment, Key, Kind, Name, Object};

const REVISION: &str = "deployment.kubernetes.io/revision";
/// The API server's default for `progressDeadlineSeconds`.
const PROGRESS_SECONDS: i32 = 600;

impl Convert for apps::Deployment {
    const AS: Kind = Kind::Deployment;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (spec, status) = (self.spec.unwrap_or_default(), self.status.unwrap_or_default());
        let (metadata, template) = (self.metadata, spec.template.metadata.unwrap_or_default());
        let strategy = spec.strategy.unwrap_or_default();
        let unavailable = strategy.rolling_update.and_then(|update| update.max_unavailable);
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
            keeps_capacity: unavailable.is_some_and(|most| match most {
                IntOrString::Int(pods) => pods == 0,
                IntOrString::String(percent) => percent == "0%",
            }),
            progress_deadline: Duration::from_secs(progress_seconds.try_into().unwrap_or(0)),
            revision: revision.unwrap_or(0),
            is_observed,
            is_rolling: !is_observed
                || status.replicas.unwrap_or(0) > status.updated_replicas.unwrap_or(0),
            has_ready_pods: status.ready_replicas.unwrap_or(0) > 0,
        }))
    }
}

fn about_canaries(
    annotations: Option<BTreeMap<String, String>>,
) -> impl Iterator<Item = (Name, Name)> {
    let ours =
        annotations.into_iter().flatten().filter(|(name, _)| name.starts_with(Deployment::CANARY));
    ours.map(|(name, value)| (name.into(), value.into()))
}
