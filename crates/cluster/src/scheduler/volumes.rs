//! The writes that give a pod's claims their volumes, ahead of its bind.

#[cfg(test)]
mod tests;

use http::Method;
use lodesman_objects::Claim;
use lodesman_scheduler::VolumeWrite;
use serde_json::{Value, json};
use tokio::time::sleep_until;

use super::{
    bind::Verdict,
    writer::{Failure, Writer},
};

/// Stops at the first failure, and returns what that means for the pod's bind.
pub(super) async fn write_all(writer: &Writer, writes: &[VolumeWrite]) -> Result<(), Verdict> {
    for each in writes {
        write(writer, each).await.map_err(|failure| match failure {
            Failure::NotSent => Verdict::Dropped,
            failure => failed(&failure.to_string()),
        })?;
    }
    Ok(())
}

pub(super) fn failed(cause: &str) -> Verdict {
    Verdict::Failed(format!("running PreBind plugin \"VolumeBinding\": {cause}"))
}

async fn write(writer: &Writer, write: &VolumeWrite) -> Result<(), Failure> {
    let (path, patch, purpose) = request(write);
    let Err(failure) = writer.write(Method::PATCH, &path, &patch).await else { return Ok(()) };
    match failure {
        // Another pod of the same claim may have made the same write.
        Failure::Refused { code: 409, .. } => {}
        // The reservation must outlast a write that may yet land.
        Failure::Unknown { over_at, .. } => sleep_until(over_at).await,
        _ => return Err(failure),
    }
    let stored = writer.read(&path).await.ok();
    let stored: Value =
        stored.and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default();
    if stored.pointer(purpose) == patch.pointer(purpose) { Ok(()) } else { Err(failure) }
}

/// The object's path, the patch, and a pointer to the field that shows whether it was applied.
fn request(write: &VolumeWrite) -> (String, Value, &'static str) {
    match write {
        VolumeWrite::Bind { volume, claim } => {
            let reference = json!({
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "namespace": claim.key.namespace, "name": claim.key.name,
                "uid": claim.uid, "resourceVersion": claim.version,
            });
            let mut metadata = json!({"resourceVersion": volume.version});
            // With this mark the volume controller may free the volume again, which it must not do
            // to one that a person has set aside.
            if volume.claim.is_none() {
                metadata["annotations"] = json!({"pv.kubernetes.io/bound-by-controller": "yes"});
            }
            let patch = json!({"metadata": metadata, "spec": {"claimRef": reference}});
            (format!("/api/v1/persistentvolumes/{}", volume.key.name), patch, "/spec/claimRef/uid")
        }
        VolumeWrite::Provision { claim, node } => {
            let (namespace, name) = (&claim.key.namespace, &claim.key.name);
            let annotations = json!({Claim::SELECTED_NODE: node});
            (
                format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"),
                json!({"metadata": {"resourceVersion": claim.version, "annotations": annotations}}),
                "/metadata/annotations/volume.kubernetes.io~1selected-node",
            )
        }
    }
}
