//! Reads a Deployment, its ReplicaSets and its pods into the types that the supervisor takes.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        apps::v1::{self as apps, ReplicaSet},
        core::v1::{Pod, PodCondition},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{ResourceExt, api::ListParams};
use lodesman_objects::{Deployment, Key, Name, Object, Operator, Requirement};
use lodesman_release::canary::{GATE, Gate, Request, Revision, RolloutPod};

use crate::{Cluster, pods as plain, watch::domain_object};

const HASH_LABEL: &str = "pod-template-hash";
const REVISION_ANNOTATION: &str = "deployment.kubernetes.io/revision";

pub(crate) async fn deployment(
    cluster: &Cluster,
    key: &Key,
) -> kube::Result<Option<Arc<Deployment>>> {
    let api = cluster.api::<apps::Deployment>(Some(&key.namespace));
    Ok(api.get_opt(&key.name).await?.and_then(read_deployment))
}

pub(crate) async fn revisions(cluster: &Cluster, of: &Deployment) -> kube::Result<Vec<Revision>> {
    let api = cluster.api::<ReplicaSet>(Some(&of.key.namespace));
    let sets = api.list(&ListParams::default().labels(&selector(of))).await?;
    Ok(sets.iter().filter_map(|set| revision(set, &of.uid)).collect())
}

pub(crate) async fn pods(cluster: &Cluster, of: &Deployment) -> kube::Result<Vec<Pod>> {
    let api = cluster.api::<Pod>(Some(&of.key.namespace));
    let pods = api.list(&ListParams::default().labels(&selector(of))).await?;
    Ok(pods.into_iter().filter(|pod| is_pod_of(pod, &of.key.name)).collect())
}

/// `None` for a pod that has finished, is being deleted, or belongs to no Deployment.
pub(crate) fn summary(pod: &Pod) -> Option<RolloutPod> {
    let (_, hash) = origin(&pod.metadata).filter(|_| plain::is_alive(pod))?;
    let is_true = |type_| condition(pod, type_).is_some_and(|each| each.status == "True");
    let mut gates = pod.spec.iter().flat_map(|spec| spec.readiness_gates.iter().flatten());
    Some(RolloutPod {
        pod: plain::summary(pod),
        revision: hash.into(),
        gate: match gates.any(|gate| gate.condition_type == GATE) {
            false => Gate::Absent,
            true if is_true(GATE) => Gate::Open,
            true => Gate::Shut,
        },
        are_containers_ready: is_true("ContainersReady") || is_true("Ready"),
        request: condition(pod, GATE)
            .and_then(|each| Request::parse(each.reason.as_ref()?, each.message.as_ref()?)),
    })
}

pub(crate) fn read_deployment(deployment: apps::Deployment) -> Option<Arc<Deployment>> {
    match domain_object(deployment)? {
        Object::Deployment(deployment) => Some(deployment),
        _ => None,
    }
}

/// `None` if the ReplicaSet belongs to another Deployment.
pub(crate) fn revision(set: &ReplicaSet, deployment_uid: &str) -> Option<Revision> {
    set.owner_references().iter().find(|owner| owner.uid == deployment_uid)?;
    let spec = &set.spec;
    let containers = spec.template.iter().flat_map(|it| &it.spec).flat_map(|it| &it.containers);
    let count = |count: Option<i32>| usize::try_from(count.unwrap_or(0)).unwrap_or(0);
    Some(Revision {
        hash: set.labels().get(HASH_LABEL)?.as_str().into(),
        number: set.annotations().get(REVISION_ANNOTATION)?.parse().ok()?,
        desired: count(spec.replicas),
        ready: count(set.status.as_ref().and_then(|status| status.ready_replicas)),
        images: containers.filter_map(|container| container.image.clone()).collect(),
    })
}

/// The name of a pod's Deployment, and its revision's hash. Kubernetes names a ReplicaSet after
/// both, so they are known before any watch has shown the ReplicaSet.
pub(crate) fn origin(pod: &ObjectMeta) -> Option<(&str, &str)> {
    let hash = pod.labels.as_ref()?.get(HASH_LABEL)?;
    let owner = pod.owner_references.iter().flatten().find(|owner| owner.kind == "ReplicaSet")?;
    Some((owner.name.strip_suffix(hash)?.strip_suffix('-')?, hash))
}

/// Two Deployments' selectors may overlap, so the labels alone do not tell.
pub(crate) fn is_pod_of(pod: &Pod, deployment: &str) -> bool {
    origin(&pod.metadata).is_some_and(|(name, _)| name == deployment)
}

/// The Deployment's selector, as the API server takes it in a query.
pub(crate) fn selector(deployment: &Deployment) -> String {
    let term = |Requirement { key, operator }: &Requirement| {
        let list = |values: &[Name]| values.iter().map(|it| &**it).collect::<Vec<_>>().join(",");
        match operator {
            Operator::In(values) if values.len() == 1 => format!("{key}={}", list(values)),
            Operator::In(values) => format!("{key} in ({})", list(values)),
            Operator::NotIn(values) => format!("{key} notin ({})", list(values)),
            Operator::Exists => key.to_string(),
            Operator::DoesNotExist => format!("!{key}"),
            Operator::GreaterThan(bound) => format!("{key}>{bound}"),
            Operator::LessThan(bound) => format!("{key}<{bound}"),
        }
    };
    deployment.selector.0.iter().map(term).collect::<Vec<_>>().join(",")
}

fn condition<'p>(pod: &'p Pod, type_: &str) -> Option<&'p PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|each| each.type_ == type_)
}
