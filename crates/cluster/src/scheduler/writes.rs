//! Makes the writes that a pod's reservations ask for before its bind.
//!
//! The scheduler describes each write as a path and a patch, so this module does not know which
//! kinds of object it changes.

#[cfg(test)]
mod tests;

use http::Method;
use lodesman_scheduler::{Write, plan::PluginId, pre_bind_failure};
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
    for (plugin, each) in writes {
        write(writer, each).await.map_err(|failure| match failure {
            Failure::NotSent => BindResult::Dropped,
            failure => BindResult::Failed(pre_bind_failure(*plugin, &failure.to_string())),
        })?;
    }
    Ok(())
}

async fn write(writer: &Writer, Write { path, patch, proof }: &Write) -> Result<(), Failure> {
    let Err(failure) = writer.write(Method::PATCH, path, patch).await else { return Ok(()) };
    match failure {
        // Another pod that shares the object may have made the very same write.
        Failure::Refused { code: 409, .. } => {}
        // The write may still be applied, and the reservation must last until it no longer can.
        Failure::Unknown { over_at, .. } => sleep_until(over_at).await,
        _ => return Err(failure),
    }
    let stored = writer.read(path).await.ok();
    let stored: Value =
        stored.and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default();
    if stored.pointer(proof) == patch.pointer(proof) { Ok(()) } else { Err(failure) }
}
