//! Reads the pods behind a release's Services: which build each runs, and whether it is ready.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::{ResourceExt, api::ListParams};
use lodesman_objects::Name;
use lodesman_release::Build;

use crate::{Cluster, client::describe};

/// The labels under which Deployments, StatefulSets and DaemonSets, and Argo Rollouts put the hash
/// of a pod's template.
const TEMPLATE_LABELS: [&str; 3] =
    ["pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash"];

/// A Service without a selector is left out.
pub(crate) async fn of_services(
    cluster: &Cluster,
    services: &[Service],
    wanted: &BTreeSet<Name>,
) -> BTreeMap<Name, Result<Vec<lodesman_release::Pod>, String>> {
    let lists = services.iter().filter_map(|service| {
        let name = wanted.get(service.name_any().as_str())?.clone();
        let selector = service.spec.as_ref()?.selector.as_ref().filter(|it| !it.is_empty())?;
        let selector: Vec<_> =
            selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        Some(async move {
            let api = cluster.api::<Pod>(service.metadata.namespace.as_deref());
            let listed = api.list(&ListParams::default().labels(&selector.join(","))).await;
            let pods =
                listed.map(|pods| pods.iter().filter(|pod| is_alive(pod)).map(summary).collect());
            (name, pods.map_err(|error| describe(&error)))
        })
    });
    join_all(lists).await.into_iter().collect()
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|each| each.type_ == "Ready" && each.status == "True")
}

/// Why a pod is not ready: the scheduler's reason if it has no node yet, or else the kubelet's.
pub(crate) fn why_pending(pod: &Pod) -> String {
    let status = pod.status.clone().unwrap_or_default();
    let mut conditions = status.conditions.into_iter().flatten();
    let unscheduled =
        conditions.find(|each| each.type_ == "PodScheduled" && each.status == "False");
    let containers =
        status.init_container_statuses.into_iter().chain(status.container_statuses).flatten();
    let is_placed = pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
    (unscheduled.and_then(|condition| condition.message.or(condition.reason)))
        .or_else(|| containers.filter_map(|container| container.state?.waiting?.reason).next())
        .unwrap_or_else(|| {
            if is_placed { "it is starting" } else { "no scheduler has looked at it yet" }.into()
        })
}

/// A Job's pod may share the Service's labels, but it is no version of the application.
pub(crate) fn is_alive(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    pod.metadata.deletion_timestamp.is_none()
        && !matches!(phase, Some("Succeeded" | "Failed"))
        && pod.owner_references().iter().all(|owner| owner.kind != "Job")
}

pub(crate) fn summary(pod: &Pod) -> lodesman_release::Pod {
    let containers = pod
        .spec
        .iter()
        .flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()));
    let statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    lodesman_release::Pod {
        name: pod.name_any(),
        build: Build {
            images: containers.filter_map(|container| container.image.clone()).collect(),
            template: TEMPLATE_LABELS.iter().find_map(|label| pod.labels().get(*label)).cloned(),
        },
        created: pod.creation_timestamp().map(|time| time.0),
        why_unready: (!is_ready(pod)).then(|| why_pending(pod)),
        restarts: statuses.map(|status| u64::try_from(status.restart_count).unwrap_or(0)).sum(),
    }
}
