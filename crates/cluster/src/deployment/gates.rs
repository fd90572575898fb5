//! Writes the condition of a held pod's readiness gate: to open the gate, or to leave a request for
//! the controller in it.

use futures_util::{StreamExt, stream};
use k8s_openapi::{
    api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use lodesman_objects::Key;
use lodesman_release::canary::{GATE, Gate, Request};
use serde_json::{Value, json};

use super::workload;
use crate::{
    Cluster,
    client::{describe, unless_gone},
    watch::key_of,
};

/// The webhook puts its own namespace in this label of each pod that it holds. So a controller
/// finds those pods without watching all others, and leaves another installation's alone.
pub(crate) const HOLDER_LABEL: &str = "lodesman/held-by";
/// How the names of the chart's webhooks end.
const WEBHOOK_SUFFIX: &str = ".pods.lodesman";
const CONCURRENT_WRITES: usize = 8;

/// A pod that is gone needs no opening, so that is no error.
async fn open(cluster: &Cluster, pod: &Key) -> kube::Result<()> {
    let patch = json!({ "status": status("True", "Released", "") });
    unless_gone(write(cluster, pod, patch).await)
}

/// Fails with 409 if the pod has changed since it was read, so an open gate is never shut again.
pub(crate) async fn order(cluster: &Cluster, pod: &Pod, request: &Request) -> kube::Result<()> {
    let patch = json!({
        "metadata": { "resourceVersion": pod.metadata.resource_version },
        "status": status("False", request.kind.reason(), &request.id),
    });
    write(cluster, &key_of(&pod.metadata), patch).await
}

/// Opens every gate that the controller in `holder` has shut, and returns how many those were. The
/// webhook's configuration is deleted first, so that no further pod is held.
pub async fn open_all_gates(
    cluster: &Cluster,
    holder: &str,
    scope: Option<&str>,
    webhook: Option<&str>,
) -> Result<usize, String> {
    if let Some(name) = webhook {
        let api = cluster.global::<MutatingWebhookConfiguration>();
        unless_gone(api.delete(name, &DeleteParams::default()).await)
            .map_err(|error| format!("cannot delete the webhook {name}: {}", describe(&error)))?;
    }
    let mut opened = 0;
    // The API server may have been creating a held pod meanwhile, so the search is repeated.
    loop {
        let pods = held(cluster, holder, scope).await;
        let pods = pods.map_err(|error| format!("cannot list the pods: {}", describe(&error)))?;
        let pods: Vec<_> = pods.iter().map(|pod| key_of(&pod.metadata)).collect();
        if pods.is_empty() {
            return Ok(opened);
        }
        open_each(cluster, &pods)
            .await
            .map_err(|error| format!("cannot open a gate: {}", describe(&error)))?;
        opened += pods.len();
    }
}

/// A pod that cannot be written does not keep the others shut.
pub(crate) async fn open_each(cluster: &Cluster, pods: &[Key]) -> kube::Result<()> {
    let writes = stream::iter(pods).map(|pod| open(cluster, pod));
    writes.buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await.into_iter().collect()
}

pub(crate) async fn held(
    cluster: &Cluster,
    holder: &str,
    scope: Option<&str>,
) -> kube::Result<Vec<Pod>> {
    let params = ListParams::default().labels(&format!("{HOLDER_LABEL}={holder}"));
    Ok(cluster.api::<Pod>(scope).list(&params).await?.into_iter().filter(is_shut).collect())
}

/// The namespaces of the controllers that the API server asks about new pods.
pub(crate) async fn holders(cluster: &Cluster) -> kube::Result<Vec<String>> {
    let all = cluster.global::<MutatingWebhookConfiguration>().list(&ListParams::default()).await?;
    let webhooks = all.into_iter().flat_map(|it| it.webhooks).flatten();
    let own = webhooks.filter(|webhook| webhook.name.ends_with(WEBHOOK_SUFFIX));
    Ok(own.filter_map(|webhook| Some(webhook.client_config.service?.namespace)).collect())
}

pub(crate) fn is_shut(pod: &Pod) -> bool {
    workload::summary(pod).is_some_and(|pod| pod.gate == Gate::Shut)
}

fn status(status: &str, reason: &str, message: &str) -> Value {
    let now = Time(jiff::Timestamp::now());
    json!({ "conditions": [
        { "type": GATE, "status": status, "reason": reason, "message": message, "lastTransitionTime": now },
    ] })
}

async fn write(cluster: &Cluster, pod: &Key, patch: Value) -> kube::Result<()> {
    // A strategic patch merges conditions by their type, so the kubelet's stay as they are.
    let api = cluster.api::<Pod>(Some(&pod.namespace));
    api.patch_status(&pod.name, &PatchParams::default(), &Patch::Strategic(patch)).await.map(drop)
}
