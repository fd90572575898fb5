//! What the tasks that write to the cluster share: how many may run, and what follows a panic.
//!
//! The driver keeps state for each task until the task reports back. A pod that is being bound, for
//! example, holds its room on a node. So a task must report back even if it panics.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::writer::{Failure, LONGEST_WRITE};

/// How many binds and preemptions may run at once. Further pods wait in the scheduling queue, where
/// a later pod of higher priority can still pass them.
pub(super) const CONCURRENT_TASKS: usize = 32;

/// Runs `work`, and turns a panic into a message for the pod's status and the log.
pub(super) async fn catch_panic<T>(work: impl Future<Output = T>) -> Result<T, String> {
    // The tasks own none of the scheduler's state, so a panic cannot leave that half changed.
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        format!("a bug in Lodesman stopped a write: {}", text.unwrap_or("it panicked"))
    })
}

/// Runs a write, and treats a panic like a lost answer: the request may or may not have been sent.
pub(super) async fn guard_write(
    write: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let unknown = |message| Failure::Unknown { over_at: Instant::now() + LONGEST_WRITE, message };
    catch_panic(write).await.map_err(unknown)?
}
