//! Binds a pod to its node, and finds out for certain whether that worked.
//!
//! If the answer is lost, the bind may still have been applied. Freeing the pod's room then could
//! overcommit the node, so we read the pod back first.

#[cfg(test)]
mod tests;

use std::time::Duration;

use http::Method;
use lodesman_objects::Pod;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, sleep_until};

use super::{
    extenders::Endpoint,
    tasks::catch_panic,
    writer::{Failure, LONGEST_WRITE, Writer, pod_path},
};

const READ_BACK_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
pub(super) enum BindResult {
    Bound,
    /// Someone else has bound the pod to another node. It stays assumed until the watch shows that.
    Taken,
    /// The pod was deleted, or this replica is stopping.
    Dropped,
    Failed(String),
}

/// Sends the pod's Binding. The pod keeps its room on the node until this returns, so it returns
/// only once the result is certain.
pub(super) async fn bind(writer: &Writer, pod: &Pod, node: &str) -> BindResult {
    let binding = json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.key.name, "uid": pod.uid},
        "target": {"kind": "Node", "name": node},
    });
    let failure = match writer.write(Method::POST, &pod_path(&pod.key, "/binding"), &binding).await
    {
        Ok(()) => return BindResult::Bound,
        Err(failure) => failure,
    };
    let failed = BindResult::Failed(format!("running Bind plugin \"DefaultBinder\": {failure}"));
    match failure {
        Failure::NotSent | Failure::Refused { code: 404, .. } => return BindResult::Dropped,
        Failure::Refused { code: 409, .. } => {}
        Failure::Refused { .. } => return failed,
        Failure::Unknown { over_at, .. } => sleep_until(over_at).await,
    }
    resolve_by_reading(writer, pod, node, failed).await
}

/// Has an extender bind the pod. An extender that reports a failure may have bound the pod before
/// it failed, so we read the pod back.
pub(super) async fn bind_through(
    binder: &Endpoint,
    writer: &Writer,
    pod: &Pod,
    node: &str,
) -> BindResult {
    if !writer.may_write() {
        return BindResult::Dropped;
    }
    match binder.bind(pod, node).await.unwrap_or_else(|fault| Err(fault.into())) {
        Ok(()) => BindResult::Bound,
        Err(cause) if binder.extender.is_ignorable => {
            tracing::warn!("binding {} without its extender: {cause:?}", pod.key);
            bind(writer, pod, node).await
        }
        Err(cause) => resolve_by_reading(writer, pod, node, BindResult::Failed(cause)).await,
    }
}

/// Finds out what became of a bind whose task panicked. The request may have been sent before the
/// panic, so we wait until it can no longer take effect and then read the pod.
pub(super) async fn after_panic(
    writer: &Writer,
    pod: &Pod,
    node: &str,
    cause: String,
) -> BindResult {
    sleep(LONGEST_WRITE).await;
    catch_panic(resolve_by_reading(writer, pod, node, BindResult::Failed(cause)))
        .await
        .unwrap_or_else(BindResult::Failed)
}

/// Reads the pod to learn what became of a bind that seems to have failed. Returns `failed` if the
/// pod is still unbound.
async fn resolve_by_reading(
    writer: &Writer,
    pod: &Pod,
    node: &str,
    failed: BindResult,
) -> BindResult {
    match read_back(writer, pod).await {
        None => BindResult::Dropped,
        Some(Stored { metadata, spec }) => match spec.node_name {
            Some(found) if found == node => BindResult::Bound,
            Some(_) => BindResult::Taken,
            None if metadata.deletion_timestamp.is_some() => BindResult::Dropped,
            None => failed,
        },
    }
}

/// Reads the pod, and tries again until the API server answers. `None` if the pod no longer exists.
async fn read_back(writer: &Writer, pod: &Pod) -> Option<Stored> {
    let mut has_complained = false;
    loop {
        let cause = match writer.read(&pod_path(&pod.key, "")).await {
            Ok(body) => match serde_json::from_slice::<Stored>(&body) {
                Ok(stored) => {
                    return (stored.metadata.uid.as_deref() == pod.uid.as_deref())
                        .then_some(stored);
                }
                Err(cause) => cause.to_string(),
            },
            Err(failure) if failure.code() == Some(404) => return None,
            Err(failure) => failure.to_string(),
        };
        if !std::mem::replace(&mut has_complained, true) {
            tracing::warn!(
                "cannot tell whether {} is bound, so it keeps its room: {cause:?}",
                pod.key
            );
        }
        sleep(READ_BACK_PAUSE).await;
    }
}

#[derive(Deserialize)]
struct Stored {
    metadata: StoredMetadata,
    spec: StoredSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredMetadata {
    uid: Option<String>,
    deletion_timestamp: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredSpec {
    node_name: Option<String>,
}
