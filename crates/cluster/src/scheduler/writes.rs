//! Makes the writes that a pod's reservations ask for before its bind.
//!
//! The scheduler describes each write as a path and a patch, so this module does not know which
//! kinds of object it changes.

#[cfg(test)]
mod tests;

use bytes::Bytes;
use http::Method;
use lodesman_scheduler::{Verb, Write, plan::PluginId, pre_bind_failure};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep_until;

use super::{
    bind::BindResult,
    writer::{Failure, Writer},
};

/// Stops at the first failure, and returns what that means for the pod's bind.
pub(super) async fn write_all(
    writer: &Writer,
    writes: &[(PluginId, Write)],
) -> Result<(), BindResult> {
    let mut stored = Bytes::new();
    for (plugin, each) in writes {
        stored = write(writer, each, &stored).await.map_err(|failure| match failure {
            Failure::NotSent => BindResult::Dropped,
            failure => BindResult::Failed(pre_bind_failure(*plugin, &failure.to_string())),
        })?;
    }
    Ok(())
}

/// Sends the write once, with `body` in place of its patch, and returns the answer.
pub(super) async fn send(writer: &Writer, write: &Write, body: &Value) -> Result<Bytes, Failure> {
    let path = write.path.as_str();
    let (method, path) = match write.verb {
        Verb::Patch | Verb::PatchAgain | Verb::PatchGated(_) => (Method::PATCH, path),
        Verb::Create => (Method::POST, path.rsplit_once('/').map_or(path, |(list, _)| list)),
        Verb::Delete => (Method::DELETE, path),
    };
    writer.exchange(method, path, body).await
}

/// Returns the object as it is stored after the write. `previous` is that of the write before.
async fn write(writer: &Writer, write: &Write, previous: &[u8]) -> Result<Bytes, Failure> {
    let Write { verb, path, patch, proof } = write;
    let again = (*verb == Verb::PatchAgain).then(|| based_on(previous, patch)).transpose()?;
    let failure = match send(writer, write, again.as_ref().unwrap_or(patch)).await {
        Ok(stored) => {
            return match verb {
                Verb::PatchGated(gate) if !shows(&stored, patch, proof) => Err(gate_is_off(gate)),
                _ => Ok(stored),
            };
        }
        Err(failure) => failure,
    };
    let is_gone = |failure: &Failure| *verb == Verb::Delete && failure.code() == Some(404);
    match failure {
        _ if is_gone(&failure) => return Ok(Bytes::new()),
        // Another pod that shares the object may have made the very same write.
        Failure::Refused { code: 409, .. } => {}
        // The write may still be applied, and the reservation must last until it no longer can.
        Failure::Unknown { over_at, .. } => sleep_until(over_at).await,
        _ => return Err(failure),
    }
    match writer.read(path).await {
        Ok(stored) if *verb != Verb::Delete && shows(&stored, patch, proof) => Ok(stored),
        Err(unread) if is_gone(&unread) => Ok(Bytes::new()),
        _ => Err(failure),
    }
}

fn gate_is_off(gate: &str) -> Failure {
    let message = format!("the API server ignored a write that needs the feature gate {gate}");
    Failure::Refused { code: 422, message }
}

/// The patch, made conditional on the object being as `stored` shows it.
fn based_on(stored: &[u8], patch: &Value) -> Result<Value, Failure> {
    let Stored { metadata } = serde_json::from_slice(stored).map_err(Failure::malformed)?;
    let mut patch = patch.clone();
    patch["metadata"]["uid"] = metadata.uid.into();
    patch["metadata"]["resourceVersion"] = metadata.resource_version.into();
    Ok(patch)
}

fn shows(stored: &[u8], patch: &Value, proof: &str) -> bool {
    let stored: Value = serde_json::from_slice(stored).unwrap_or_default();
    match (stored.pointer(proof), patch.pointer(proof)) {
        (Some(Value::Array(all)), Some(Value::Array(ours))) => {
            ours.iter().all(|it| all.contains(it))
        }
        (found, ours) => found == ours,
    }
}

#[derive(Deserialize)]
struct Stored {
    metadata: StoredMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredMetadata {
    uid: String,
    resource_version: String,
}
